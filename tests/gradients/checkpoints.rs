//! A checkpoint changes what a gradient stores, and nothing else.

use crate::allocations;
use shapewise::Error;
use shapewise::prelude::*;
use shapewise::rand::SeedableRng;
use shapewise::random::Philox;

graph! {
    struct Cell {
        weight: f64[?],
        #[buffer]
        seen: f64[?],
        calls: i64,
    }

    impl Cell {
        /// How many keys it draws depends on its data.
        fn forward(&mut self, rng: &mut Rng, mut x: f64[?]) -> f64[?] {
            assert!(self.calls < 9);
            self.seen += x;
            self.calls += 1;
            while sum(abs(x)) > 2.0 {
                x = dropout(rng, x * 0.5, 0.25);
            }
            sin(x * self.weight + self.seen)
        }

        fn twice(&mut self, rng: &mut Rng, x: f64[?]) -> f64[?] {
            let y = checkpoint(self.forward(rng, x));
            dropout(rng, y * x, 0.5) + y
        }
    }

    fn stored(rng: &mut Rng, cells: &mut Vec<Cell>, x: f64[?]) -> (Vec<Cell>, f64[?]) {
        let mut h = x;
        for cell in &mut cells {
            let y = cell.forward(rng, h);
            h = dropout(rng, y * h, 0.5) + y;
        }
        grad(sum(h), (cells, x))
    }

    fn repeated(rng: &mut Rng, cells: &mut Vec<Cell>, x: f64[?]) -> (Vec<Cell>, f64[?]) {
        let mut h = x;
        for cell in &mut cells {
            h = checkpoint(cell.twice(rng, h));
        }
        grad(sum(h), (cells, x))
    }

    /// The second derivative of a cube, and the first of one whose variable is made inside.
    fn cubes(x: f64) -> (f64, f64) {
        let mut y = x;
        let cube = checkpoint({
            y *= y;
            y * y * y
        });
        (grad(grad(checkpoint(x * x * x), x), x), grad(cube + y, y))
    }

    fn block<N>(x: f32[N]) -> f32[N] {
        x + sum(tanh(sin(expand_dims(x, 0) * expand_dims(x, 1))), 1) / N as f32
    }

    fn deep<N>(x: f32[N], layers: usize) -> f32[N] {
        let mut h = x;
        for _ in 0..layers {
            h = checkpoint(block(h));
        }
        grad(sum(h), x)
    }

    fn unrolled<N>(x: f32[N]) -> f32[N] {
        let mut h = x;
        for _ in [0, 1, 2, 3] {
            h = checkpoint(block(h));
        }
        grad(sum(h), x)
    }
}

#[test]
fn gradients_updates_and_random_numbers_are_the_same() -> Result<(), Error> {
    let vector = |scale: f64| Tensor::from_fn([20], |[i]| scale * (i as f64).cos());
    let cells = vec![Cell { weight: vector(1.5)?, seen: vector(0.2)?, calls: 0 }; 3];
    let [mut a, mut b] = [0; 2].map(|_| (Philox::seed_from_u64(5), cells.clone()));
    let x: Tensor<f64, shape![?]> = vector(1.0)?;
    let (plain, again) = (stored(&mut a.0, &mut a.1, &x)?, repeated(&mut b.0, &mut b.1, &x)?);
    assert!(a.0 == b.0 && a.0.drawn > 6);
    assert_eq!((&plain.1, &plain.0[1].weight), (&again.1, &again.0[1].weight));
    assert_eq!((&a.1[2].seen, b.1[2].calls), (&b.1[2].seen, 1));
    Ok(())
}

#[test]
fn derivatives_of_any_order_and_by_any_variable() -> Result<(), Error> {
    assert_eq!(cubes(2.0)?, (12.0, 49.0));
    Ok(())
}

#[test]
fn only_one_call_holds_its_inner_values() {
    let x = Tensor::<f32, shape![?]>::fill([128], 0.5).unwrap();
    let [one, many] =
        [1, 16].map(|layers| allocations::of_cold(|| drop(deep(&x, layers).unwrap())).peak);
    let four = allocations::of_cold(|| drop(unrolled(&x).unwrap())).peak;
    assert!(many.max(four) < 2 * one, "{one}, {four} and {many} bytes");
}
