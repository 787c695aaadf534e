//! The gradient of a max pool goes to the first greatest of each window, whatever that holds.

use shapewise::Error;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};

graph! {
    fn slopes<H, W>(x: f32[H, W], window: usize) -> _ {
        (
            grad(sum(max_pool2d(x, 2)), x),
            grad(sum(max_pool2d(x, 2, 1, 1)), x),
            grad(sum(max_pool2d(x, 3)), x),
            grad(sum(max_pool2d(x, 3, 2, 1)), x),
            grad(sum(max_pool2d(x, 12, 1, 5)), x),
            grad(sum(max_pool2d(x, window, 2, window / 2)), x),
        )
    }

    // The second derivative picks the element of `tags` at each winner.
    fn winners(x: f32[2, 6], tags: f32[2, 6], weights: f32[1, 3]) -> f32[1, 3] {
        grad(sum(grad(sum(max_pool2d(x, 2) * weights), x) * tags), weights)
    }
}

const SHAPE: [usize; 2] = [7, 26];

/// How many windows each element wins.
fn wins(x: &[f32], [size, stride, padding]: [usize; 3]) -> Vec<f32> {
    let windows = |len: usize| {
        let starts = (0..=len + 2 * padding - size).step_by(stride);
        starts.map(move |start| start.saturating_sub(padding)..len.min(start + size - padding))
    };
    let mut wins = vec![0.0; x.len()];
    for rows in windows(SHAPE[0]) {
        for columns in windows(SHAPE[1]) {
            let places = rows.clone().flat_map(|i| columns.clone().map(move |j| i * SHAPE[1] + j));
            let beats = |new: f32, best: f32| !best.is_nan() && (new.is_nan() || new > best);
            let winner = places.reduce(|best, new| if beats(x[new], x[best]) { new } else { best });
            wins[winner.unwrap()] += 1.0;
        }
    }
    wins
}

#[test]
fn nans_infinities_and_ties_go_to_the_first_greatest() -> Result<(), Error> {
    let (rng, infinity) = (&mut StdRng::seed_from_u64(0), f32::INFINITY);
    let values = [-infinity, -infinity, -infinity, -1.0, 0.0, 2.0, infinity, f32::NAN];
    for kinds in 3..=values.len() {
        let x =
            Tensor::<f32, shape![?, ?]>::from_fn(SHAPE, |_| *values[..kinds].choose(rng).unwrap())?;
        let (a, b, c, d, e, f) = slopes(&x, 4)?;
        let pools = [[2, 2, 0], [2, 1, 1], [3, 3, 0], [3, 2, 1], [12, 1, 5], [4, 2, 2]];
        for (found, pool) in [a, b, c, d, e, f].iter().zip(pools) {
            assert_eq!(found.to_vec(), wins(x.as_slice(), pool), "{pool:?} of {x}");
        }
    }
    Ok(())
}

#[test]
fn a_second_derivative_has_the_same_winners() -> Result<(), Error> {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let x = [[1.0, nan, nan, 5.0, 0.0, infinity], [9.0, 3.0, nan, 6.0, infinity, 1.0]];
    let tags = [[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [6.0, 7.0, 8.0, 9.0, 10.0, 11.0]];
    assert_eq!(winners(&x, &tags, &[[1.0; 3]])?.to_vec(), [1.0, 2.0, 5.0]);
    Ok(())
}
