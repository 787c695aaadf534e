//! `resize` of extreme pixels and of long axes.

use crate::Outcome;
use shapewise::prelude::*;

graph! {
    fn linear<N>(x: f32[N], len: usize) -> f32[?] {
        resize(x, [len], axes = [0])
    }
    fn nearest<N>(x: f32[N], len: usize) -> f32[?] {
        resize(x, [len], [0], method = nearest)
    }
    fn same<H, W>(x: f32[H, W]) -> f32[H, W] {
        resize(x, [H, W])
    }
}

const INF: f32 = f32::INFINITY;

#[test]
fn an_extreme_pixel_reaches_only_what_it_has_weight_in() -> Outcome {
    assert_eq!(same(&[[1.0, INF], [2.0, -INF]])?.to_vec(), [1.0, INF, 2.0, -INF]);
    assert_eq!(linear(&[INF, 1.0], 4)?.to_vec(), [INF, INF, INF, 1.0]);
    assert_eq!(linear(&[f32::NAN, 5.0, INF], 1)?.to_vec(), [5.0]);
    assert_eq!(linear(&[-f32::MAX, f32::MAX], 1)?.to_vec(), [0.0]);
    assert_eq!(linear(&[0.3; 7], 23)?.to_vec(), [0.3; 23]);
    assert_eq!(linear(&[1.0], 0)?.shape(), [0]);
    Ok(())
}

#[test]
fn positions_are_exact_on_a_long_axis() -> Outcome {
    let x: Vec<f32> = (0..9_000_000).map(|i| (i % 3) as f32).collect();
    assert!(linear(&x, x.len())?.as_slice() == x && nearest(&x, x.len())?.as_slice() == x);
    // Each centre falls on the middle one of three pixels.
    for third in [linear(&x, 3_000_000)?, nearest(&x, 3_000_000)?] {
        assert!(third.as_slice().iter().all(|&value| value == 1.0));
    }
    Ok(())
}
