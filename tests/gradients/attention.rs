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

    /// The greatest difference from the gradients of the textbook's formula, with every option.
    fn error_of_options<T, S>(rng: &mut Rng, _queries: dim<T>, _keys: dim<S>) -> f64 {
        let q = random_normal(rng, [2, T, 2], dtype = f64);
        let kv = random_normal(rng, [2, 1, S, 2], dtype = f64);
        let (bias, scale) = (random_normal(rng, [T, S], dtype = f64), 0.7f64);
        let mask = random_uniform(rng, [S]) < 0.8;
        let found =
            attention(q, kv[0], kv[1], mask, true, bias = bias, scale = scale, grouped = true);
        let is_seen = mask & (range(S) <= expand_dims(range(T) + S - T, 1));
        let weights = select(is_seen, exp(matmul(q, transpose(kv[0, 0])) * scale + bias), 0.0);
        let expected = matmul(weights, kv[1, 0]) / maximum(sum(weights, -1, true), 1e-30);
        let (a, b, c, d) = grad(sum(sin(found)) - sum(sin(expected)), (q, kv, bias, scale));
        sum(abs(a)) + sum(abs(b)) + sum(abs(c)) + abs(d)
    }

    /// The same for a derivative along a direction, which is the gradient of a gradient.
    fn error_of_tangent(rng: &mut Rng) -> f64 {
        let x = random_normal(rng, [520, 2], dtype = f64);
        let expected = matmul(softmax(matmul(x, transpose(x)) / sqrt(2.0f64)), x);
        max(abs(jvp(attention(x, x, x) - expected, x, cos(x))))
    }

    fn in_layers<T>(x: f32[T, 2], layers: usize) -> f32[T, 2] {
        let mut h = x;
        for _ in 0..layers {
            h = attention(h, h, h, causal = true);
        }
        grad(sum(h), x)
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

#[test]
fn short_and_long_sequences_agree_with_the_formula() -> Result<(), Error> {
    let rng = &mut StdRng::seed_from_u64(2);
    // In the last, a whole block of queries sees no key.
    for (queries, keys) in [(5, 7), (513, 530), (600, 513)] {
        let error = error_of_options(rng, queries, keys)?;
        assert!(error < 1e-9, "{queries} by {keys}: {error}");
    }
    assert!(error_of_tangent(rng)? < 1e-10);
    Ok(())
}

#[test]
fn memory_is_linear_in_the_length() {
    let [short, long] = [520, 1300].map(|tokens| {
        // Equal keys make each result a mean of values, so the gradients sum to their count.
        let x = Tensor::<f32, shape![?, 2]>::zeros([tokens, 2]).unwrap();
        let run = || {
            let total: f32 = in_layers(&x, 2).unwrap().as_slice().iter().sum();
            assert!((total / (2 * tokens) as f32 - 1.0).abs() < 1e-3, "{total}");
        };
        crate::allocations::of_cold(run).largest
    });
    assert!(long < 4 * short, "{short} bytes, and then {long}");
}
