//! A NaN or an infinity reaches only the queries that attend to it.

use crate::{Outcome, text};
use shapewise::prelude::*;

graph! {
    fn masked<B, T, S>(k: f32[B, S, 1], v: f32[B, S, 1], mask: bool[B, T, S]) -> f32[B, T, 1] {
        attention(ones([T, 1]), k, v, mask)
    }

    fn causal<T, S>(q: f32[T, 1], k: f32[S, 1], v: f32[S, 1]) -> f32[T, 1] {
        attention(q, k, v, causal = true)
    }

    // In `f32` this has a kernel of its own.
    fn causal_f64<T, S>(q: f64[T, 1], k: f64[S, 1], v: f64[S, 1]) -> f64[T, 1] {
        attention(q, k, v, causal = true)
    }

    fn small(k: f32[2, 1], v: f32[2, 2], mask: bool[2]) -> f32[1, 2] {
        attention(ones([1, 1]), k, v, mask)
    }
}

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

#[test]
fn a_mask_hides_keys_and_values() -> Outcome {
    for bad in [NAN, INF, -INF] {
        assert_eq!(
            small(&[[0.0], [bad]], &[[3.0, 4.0], [bad; 2]], &[true, false])?.to_vec(),
            [3.0, 4.0]
        );
        let mask = [[[true, false, true], [false; 3], [true; 3]], [[true; 3]; 3]];
        let v = [[[1.0], [bad], [3.0]], [[0.0]; 3]];
        let got = masked(&[[[0.0]; 3]; 2], &v, &mask)?;
        assert_eq!(text(&got), format!("{:?}", [2.0, 0.0, bad, 0.0, 0.0, 0.0]));
    }
    let mask = [[[false, true], [true, true]]];
    for bad in [NAN, INF] {
        assert_eq!(text(&masked(&[[[bad], [0.0]]], &[[[1.0], [2.0]]], &mask)?), "[2.0, NaN]");
    }
    Ok(())
}

#[test]
fn the_future_is_hidden() -> Outcome {
    let (zeros, v) = ([[0.0]; 4], [[1.0], [3.0], [INF], [-INF]]);
    assert_eq!(text(&causal(&zeros, &zeros, &v)?), "[1.0, 2.0, inf, NaN]");
    assert_eq!(text(&causal(&[[0.0]; 2], &zeros, &[[0.0], [0.0], [0.0], [NAN]])?), "[0.0, NaN]");
    assert_eq!(text(&causal(&[[0.0]], &zeros, &v)?), "[NaN]");
    assert_eq!(text(&causal(&[[0.0]; 3], &[[0.0]; 2], &[[INF], [1.0]])?), "[0.0, inf, inf]");
    assert_eq!(text(&causal(&[[1.0]; 2], &[[0.0], [NAN]], &[[5.0], [6.0]])?), "[5.0, NaN]");
    Ok(())
}

#[test]
fn both_matmuls_share_one_row_group() {
    for plan in [explain!(masked), explain!(causal_f64)] {
        let group = plan.rsplit("for each part").next().expect("a last piece");
        assert!(plan.contains("for each part") && group.matches("matmul:").count() == 2, "{plan}");
    }
}
