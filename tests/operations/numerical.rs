//! What the conformance cases of the numerical operations cannot show: sizes by name, messages,
//! and where the result is better than NumPy's.

use super::{Outcome, failure, text};
use shapewise::prelude::*;

graph! {
    fn heads<B, T, H, D>(x: f32[B, T, H, D]) -> (f32[B, H, T, D], f32[B * T, H * D]) {
        let joined = rearrange(x, "b t h d -> b t (h d)");
        let split = joined.rearrange("b t (h d) -> b h t d", h = H);
        (split, rearrange(joined, "b t c -> (b t) c"))
    }

    fn thirds<N>(x: f32[N]) -> f32[3, N / 3] {
        rearrange(x, "(parts rest) -> parts rest", parts = 3)
    }

    fn named<N, K>(m: f64[N, N], q: f64[K], bins: dim<K>) -> (f64[N - 1], f64[N - 1, N], f64[K, N], i64[K], f64[N + 2]) {
        let wider = pad(roll(diag(m), 1), [[1, 1]], mode = "edge");
        (diag(m, 1), diff(m, axis = 0), quantile(m, q, 1, method = "lower"), histogram(m, bins).0, wider)
    }

    fn quartiles<N>(x: f32[N]) -> f32[5] {
        quantile(x, linspace(0.0, 1.0, 5))
    }

    fn slopes<N>(a: f32[N], b: f32[N]) -> (f32[N], f32[N], f32[N]) {
        (grad(sum(hypot(a, b)), a), grad(sum(asinh(b)), b), grad(sum(cumprod(a, 0)), a))
    }
}

#[test]
fn sizes_keep_their_names() -> Outcome {
    let x = tensor![[[[1f32, 2.0], [3.0, 4.0]], [[5.0, 6.0], [7.0, 8.0]]]];
    let (split, rows) = heads(&x)?;
    assert_eq!(split, tensor![[[[1.0, 2.0], [5.0, 6.0]], [[3.0, 4.0], [7.0, 8.0]]]]);
    assert_eq!(rows, tensor![[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]);
    let (above, steps, lows, counts, wider) = named(&[[1.0, 2.0], [7.0, 4.0]], &[0.5, 1.0], 2)?;
    assert_eq!((above, steps), (tensor![2.0], tensor![[6.0, 2.0]]));
    assert_eq!((lows, counts), (tensor![[1.0, 4.0], [2.0, 7.0]], tensor![2, 2]));
    assert_eq!(wider, tensor![4.0, 4.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn an_error_at_run_time_quotes_the_pattern() {
    let message = failure(thirds(&vec![0f32; 7]));
    let expected = "axis 0 of `x`, which is `(parts rest)` in \"(parts rest) -> parts rest\", to be \
                    a multiple of 3, but it is 7";
    assert!(message.contains(expected), "{message}");
}

#[test]
fn quantiles_survive_infinities_and_a_gap_that_overflows() -> Outcome {
    assert_eq!(text(&quartiles(&[1.0, f32::INFINITY, 2.0])?), "[1.0, 1.5, 2.0, inf, inf]");
    let far = 2f32.powi(127);
    assert_eq!(quartiles(&[far, -far])?.to_vec(), [-far, -far / 2.0, 0.0, far / 2.0, far]);
    Ok(())
}

#[test]
fn gradients_are_right_at_the_origin_and_beside_an_overflow() -> Outcome {
    let (huge, tiny) = (2f32.powi(125), f32::from_bits(1));
    let (a, b) =
        ([0.0, 6.0 * huge, 3.0 * tiny, f32::NEG_INFINITY], [0.0, 6.0 * huge, 4.0 * tiny, 1.0]);
    let (of_hypot, of_asinh, _) = slopes(&a, &b)?;
    for (found, expected) in of_hypot.to_vec().into_iter().zip([0.0, 0.5f32.sqrt(), 0.6, -1.0]) {
        assert!((found - expected).abs() < 2e-7, "{found} is not {expected}");
    }
    assert_eq!(of_asinh.to_vec()[..3], [1.0, 1.0 / b[1], 1.0]);
    // Every product is 0, and only the first element can change one.
    let (.., of_cumprod) = slopes(&[0.0, huge, huge, huge], &[0.0; 4])?;
    assert_eq!(of_cumprod.to_vec(), [f32::INFINITY, 0.0, 0.0, 0.0]);
    Ok(())
}
