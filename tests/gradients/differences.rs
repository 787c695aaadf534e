//! Compares a gradient with central differences of its loss.

use shapewise::Error;
use shapewise::prelude::*;
use shapewise::rand::rngs::StdRng;
use shapewise::rand::{RngExt, SeedableRng};

pub type Block = Tensor<f64, shape![?, ?, ?]>;
pub type Evaluated = Result<(f64, (Block, Block)), Error>;

graph! {
    /// A number that depends on every element, each in its own way.
    pub fn weighed<..S>(x: f64[..S]) -> f64 {
        let flat = reshape(x, [-1]);
        sum(flat * (((range(0, size(flat)) * 7 + 3) % 11) as f64 - 4.5))
    }
}

/// Makes a test of each expression in `x` and `y`, which are `f64[A, B, C]` with sizes from 2 to 5.
/// The items in braces join the same block.
macro_rules! cases {
    ({ $($items:tt)* } $($name:ident { $($body:tt)* })*) => {
        shapewise::graph! {
            use crate::differences::weighed;
            $($items)*
            $(fn $name<A, B, C>(x: f64[A, B, C], y: f64[A, B, C]) -> (f64, (f64[A, B, C], f64[A, B, C])) {
                let loss = weighed({ $($body)* });
                (loss, grad(loss, (x, y), through_updates = true))
            })*
        }

        mod matches_differences {
            $(#[test]
            fn $name() {
                crate::differences::check(&|x, y| super::$name(x, y));
            })*
        }
    };
}
pub(crate) use cases;

pub fn check(function: &dyn Fn(&Block, &Block) -> Evaluated) {
    const STEP: f64 = 1e-6;
    let (mut rng, mut is_zero) = (StdRng::seed_from_u64(6), true);
    for _ in 0..4 {
        let shape = [(); 3].map(|()| rng.random_range(2..=5));
        let inputs =
            [(); 2].map(|()| Block::from_fn(shape, |_| rng.random_range(-1.0..1.0)).unwrap());
        let (loss, (dx, dy)) = function(&inputs[0], &inputs[1]).unwrap();
        for (which, gradient) in [dx, dy].iter().enumerate() {
            assert_eq!(gradient.shape(), shape);
            for (position, &found) in gradient.as_slice().iter().enumerate() {
                let moved = |step: f64| {
                    let mut inputs = inputs.clone();
                    inputs[which].as_mut_slice()[position] += step;
                    function(&inputs[0], &inputs[1]).unwrap().0
                };
                let expected = (moved(STEP) - moved(-STEP)) / (2.0 * STEP);
                assert!(
                    (found - expected).abs() <= 1e-6 * (1.0 + expected.abs()) + 1e-8 * loss.abs(),
                    "input {which} of shape {shape:?}, element {position}: {found}, not {expected}"
                );
                is_zero &= found == 0.0;
            }
        }
    }
    assert!(!is_zero, "the case shows nothing");
}
