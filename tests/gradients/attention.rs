//! What a mask hides stays out of the gradients.

use shapewise::Error;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    use shapewise::nn::MultiheadAttention;

    fn weight_slopes<S>(rng: &mut Rng, context: f32[1, S, 2], mask: bool[1, S]) -> f32[6, 2] {
        let layer = MultiheadAttention::<2, 1>::init(rng);
        grad(sum(layer.forward(ones([1, 1, 2]), context, mask)), layer.in_proj_weight)
    }

    /// Attention and `einsum` both branch at run time, here on a loop's tape.
    fn repeated<T, D>(x: f64[T, D], passes: usize) -> (f64, f64[T, D]) {
        let mut y = x;
        for _ in 0..passes {
            y = attention(y, y, einsum("ab,cb,cd->ad", y, x, y), causal = true);
        }
        let loss = sum(y);
        (loss, grad(loss, x))
    }

    /// Of the first `counted` results.
    fn slopes<T>(x: f64[3, T, 2], mask: bool[T, T], counted: usize) -> f64[3, T, 2] {
        grad(sum(attention(x[0], x[1], x[2], mask)[..counted]), x)
    }

    fn causal_slopes<T>(x: f64[3, T, 2], counted: usize) -> f64[3, T, 2] {
        grad(sum(attention(x[0], x[1], x[2], causal = true)[..counted]), x)
    }
}

/// Queries, keys and values for three tokens.
const CLEAN: [[[f64; 2]; 3]; 3] = [
    [[0.1, 0.7], [-0.4, 0.2], [0.9, 0.3]],
    [[0.5, -0.6], [0.8, 0.1], [0.2, 0.4]],
    [[1.0, 2.0], [-3.0, 0.5], [0.6, 1.5]],
];

/// `CLEAN`, with one number of the last token's query, key or value replaced.
fn spoiled() -> impl Iterator<Item = [[[f64; 2]; 3]; 3]> {
    [f64::NAN, f64::INFINITY].into_iter().flat_map(|bad| {
        (0..3).map(move |part| {
            let mut x = CLEAN;
            x[part][2][0] = bad;
            x
        })
    })
}

#[test]
fn what_the_loss_does_not_see_changes_no_gradient() -> Result<(), Error> {
    let padded = [[true, true, false], [true, true, false], [false; 3]];
    for x in spoiled() {
        assert_eq!(slopes(&x, &padded, 3)?, slopes(&CLEAN, &padded, 3)?);
        assert_eq!(causal_slopes(&x, 2)?, causal_slopes(&CLEAN, 2)?);
    }
    Ok(())
}

#[test]
fn what_is_attended_spoils_only_its_own_sequence() -> Result<(), Error> {
    let packed = [[true, true, false], [true, true, false], [false, false, true]];
    let expected = slopes(&CLEAN, &packed, 3)?;
    for x in spoiled() {
        let got = slopes(&x, &packed, 3)?;
        for (part, token) in (0..3).flat_map(|part| [(part, 0), (part, 1)]) {
            assert_eq!(got[[part, token, 0]], expected[[part, token, 0]]);
        }
        assert!(!got[[0, 2, 0]].is_finite() && !got[[1, 2, 1]].is_finite(), "{got:?}");
    }
    Ok(())
}

#[test]
fn a_hidden_token_stays_out_of_the_gradient_of_a_layer() -> Result<(), Error> {
    let slopes = |hidden| {
        let context = [[[0.5, -1.0], [2.0, 0.3], [hidden; 2]]];
        weight_slopes(&mut StdRng::seed_from_u64(1), &context, &[[true, true, false]])
    };
    assert_eq!(slopes(f32::NAN)?, slopes(7.0)?);
    Ok(())
}

#[test]
fn a_loop_agrees_with_finite_differences() -> Result<(), Error> {
    for shape in [[6, 1], [3, 2], [1, 6]] {
        let run = |step: f64| {
            let x = vec![0.1 + step, 0.7, -0.4, 0.2, 0.9, 0.3];
            repeated(&Tensor::<f64, shape![?, ?]>::from_vec(shape, x)?, 2)
        };
        let expected = (run(1e-6)?.0 - run(-1e-6)?.0) / 2e-6;
        assert!((run(0.0)?.1[[0, 0]] / expected - 1.0).abs() < 1e-6, "{shape:?}");
    }
    Ok(())
}
