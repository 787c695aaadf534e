//! What fused programs allocate.

use crate::{allocations, matrix, on_threads, vector};
use shapewise::prelude::*;

/// The bytes that a first call allocates, its results included.
fn allocated<R>(call: impl FnOnce() -> Result<R, shapewise::Error> + Send) -> usize {
    on_threads(1, || allocations::of(|| assert!(call().is_ok())).total)
}

graph! {
    fn gated<N, D>(x: f32[N, D], a: f32[D]) -> f32[N, D] {
        let z = x * a;
        z * (1.0 + tanh(z + z * z * z)) * x
    }

    fn normalised<N, D>(x: f32[N, D], gain: f32[D]) -> f32[N, D] {
        softmax(layer_norm(x + exp(x), gain, gain))
    }

    fn loss<N, C>(logits: f32[N, C], labels: i64[N]) -> f32[] {
        -mean(take_along_axis(log_softmax(logits), expand_dims(labels, 1), 1))
    }

    fn moments<N, C>(x: f32[N, C]) -> (f32[C], f32[C], f32[C]) {
        let z = tanh(x);
        (sum(z, axis = 0), sum(z * z, axis = 0), max(z, axis = 0))
    }

    fn nearest<N, K, D>(x: f32[N, D], centroids: f32[K, D]) -> i64[N] {
        argmin(sum(square(expand_dims(x, 1) - centroids), axis = 2), 1)
    }

    fn pull<N, D>(position: f32[N, D]) -> f32[N, D] {
        let d = expand_dims(position, 0) - expand_dims(position, 1);
        sum(d * expand_dims(pow(rsqrt(sum(d * d, axis = 2) + 0.01), 3.0), 2), axis = 1)
    }

    fn attend<T, D>(q: f32[T, D], k: f32[T, D]) -> f32[T, D] {
        matmul(softmax(matmul(q, transpose(k))), k) + attention(q, k, q, causal = true)
    }

    fn descend<N, D>(w: &mut f32[N, D], m: &mut f32[N, D], v: &mut f32[N, D], g: f32[N, D]) {
        m = 0.9 * m + 0.1 * g;
        v = 0.99 * v + 0.01 * g * g;
        w -= 0.001 * m / (sqrt(abs(v)) + 1e-8);
    }
}

const ROWS: usize = 2048;
const COLS: usize = 256;
const INPUT: usize = 4 * ROWS * COLS;
/// Far less than any temporary of the input's size.
const LITTLE: usize = INPUT / 8;

#[test]
fn maps_and_norms_allocate_only_their_result() {
    let (x, a) = (matrix(ROWS, COLS, 0), vector(COLS, 1));
    for bytes in [allocated(|| gated(&x, &a)), allocated(|| normalised(&x, &a))] {
        assert!((INPUT..INPUT + LITTLE).contains(&bytes), "{bytes}");
    }
}

#[test]
fn what_is_reduced_is_never_stored() {
    let (x, labels) = (matrix(ROWS, COLS, 0), vec![3i64; ROWS]);
    let (points, centroids) = (matrix(ROWS, 8, 0), matrix(COLS, 8, 1));
    assert!(allocated(|| loss(&x, &labels)) < LITTLE);
    assert!(allocated(|| moments(&x)) < LITTLE);
    assert!(allocated(|| nearest(&points, &centroids)) < LITTLE);
    assert!(allocated(|| pull(&points)) < ROWS * ROWS / 4);
}

#[test]
fn attention_takes_memory_linear_in_the_sequence() {
    let [short, long] = [1024, 4096].map(|length| {
        let (q, k) = (matrix(length, 4, 0), matrix(length, 4, 1));
        allocated(|| attend(&q, &k))
    });
    assert!(long < 5 * short && long < 4096 * 4096 / 4, "{short} and {long}");
}

#[test]
fn an_optimiser_updates_in_place_in_one_sweep() {
    let [mut w, mut m, mut v, g] = [0, 1, 2, 3].map(|seed| matrix(ROWS, COLS, seed));
    assert!(allocated(|| descend(&mut w, &mut m, &mut v, &g)) < LITTLE);
    let plan = explain!(descend);
    assert_eq!([plan.matches("sweep:").count(), plan.matches("kernel:").count()], [1, 0], "{plan}");
}
