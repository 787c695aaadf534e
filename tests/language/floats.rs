//! Bare floats, `zeros` and the like take their type from their uses, with all of its digits.

use super::{Outcome, is};
use shapewise::prelude::*;

graph! {
    fn through_let_and_if(x: f64, c: bool) -> (f64, f64) {
        let w = if c { 0.1 } else { 0.3 };
        let (a, b) = if c { (0.1, 1) } else { (0.3, 2) };
        (w * x, x * a * b as f64)
    }

    fn made<N>(x: f64[N]) -> (f64[N], f64[N], f64[N], f64[N]) {
        let (t, tenth) = (linspace(0.0, 1.0, N), 0.1 * eye(N));
        (select(x > 0.0, 0.1, 0.3) * x, t, matmul(tenth, x), fill([N], 0.1) * ones([N]))
    }

    fn summed<N>(x: f64[N]) -> (f64, f64) {
        let (mut total, mut best) = (0.1, 0.1);
        for v in x {
            total += v;
            if v > 5.0 {
                best = v;
            }
        }
        (total, best)
    }

    struct State {
        mean: f64[2],
        steps: Vec<f64>,
    }

    fn double(x: f64[2]) -> f64[2] {
        2.0 * x
    }

    fn stored(n: usize) -> State {
        let start = zeros([2]) + 0.1;
        State { mean: double(start), steps: [for _ in 0..n { 0.1 }] }
    }

    fn listed(x: f64[1], n: usize) -> f64[?] {
        let mut rows = Vec::new();
        for _ in 0..n {
            rows.push(fill([1], 0.1));
        }
        concat(rows) * x
    }

    /// One line of source makes an `f32` in one pass and an `f64` in the other.
    fn each_its_own(mut pair: (f32[1], f64[1])) -> _ {
        for p in leaves(&mut pair) {
            p += fill([1], 0.1);
        }
        pair
    }

    fn cast(x: f32[1], c: bool) -> _ {
        let (free, tied) = (if c { 0.1 } else { 0.3 }, if c { 0.1 } else { 0.3 });
        ([free as f64], (tied * x) as f64, (0.1 * eye(1)) as f64, zeros([1]))
    }

    fn narrowed(x: f64, y: f32) -> f32 {
        let mut total = 0.0;
        total += x;
        total as f32 * y
    }

    fn drawn(rng: &mut Rng, x: f64[64]) -> f64[64] {
        x + random_uniform(rng, [64])
    }

    fn ticks(start: f64, stop: f64, step: f64) -> (f64[?], f32[?]) {
        (range(start, stop, step), range(start as f32, stop as f32, step as f32))
    }

    fn fixed_ticks() -> _ {
        range(0.2, 0.6, 0.1)
    }
}

#[test]
fn a_bare_float_keeps_its_digits() -> Outcome {
    assert_eq!(through_let_and_if(1.0, true)?, (0.1, 0.1));
    assert_eq!(summed(&[1.0])?, (1.1, 0.1));
    assert_eq!(narrowed(0.5, 3.0)?, 1.5);
    let State { mean, steps } = stored(2)?;
    assert_eq!((mean, steps), (tensor![0.2, 0.2], vec![0.1; 2]));
    is(listed(&[1.0], 2)?, "(?,)", &[0.1; 2]);
    assert_eq!(each_its_own((&[0.0], &[0.0]))?, (tensor![0.1f32], tensor![0.1f64]));
    Ok(())
}

#[test]
fn a_new_tensor_has_the_type_of_its_use() -> Outcome {
    let (chosen, grid, scaled, filled) = made(&[1.0; 4])?;
    assert_eq!([chosen, scaled, filled], [(); 3].map(|()| tensor![0.1, 0.1, 0.1, 0.1]));
    assert_eq!(grid[[1]], 1.0 / 3.0);
    let noise = drawn(&mut shapewise::rand::rng(), &[0.0; 64])?;
    assert!(noise.as_slice().iter().any(|&x| f64::from(x as f32) != x));
    Ok(())
}

#[test]
fn a_cast_widens_only_what_no_f32_is_tied_to() -> Outcome {
    let expected = (tensor![0.1], tensor![f64::from(0.1f32)], tensor![[0.1]], tensor![0.0f32]);
    assert_eq!(cast(&[1.0], true)?, expected);
    Ok(())
}

#[test]
fn a_float_range_stops_short_of_its_end() -> Outcome {
    assert_eq!(fixed_ticks()?.get_shape().to_string(), "(4,)");
    for (start, count, step) in (-30..30).flat_map(|start| {
        (0..12).flat_map(move |count| [1, 3, 7, -1, -7].map(|step| (start, count, step)))
    }) {
        let tenths = |n: i32| f64::from(n) / 10.0;
        let (wide, narrow) = ticks(tenths(start), tenths(start + count * step), tenths(step))?;
        assert_eq!([wide.shape(), narrow.shape()], [[count as usize]; 2], "{start} by {step}");
    }
    assert_eq!(ticks(16_777_000.0, 16_777_216.0, 1.0)?.1.shape(), [216]);
    assert_eq!(ticks(0.0, 1.001, 0.5)?.1.to_vec(), [0.0, 0.5, 1.0]);
    Ok(())
}
