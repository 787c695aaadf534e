//! A loop that takes the sine of a huge angle runs again. That must go unseen.

use crate::{Vector, noise, on_threads};
use shapewise::prelude::*;

graph! {
    fn in_a_map<N, C>(x: f32[N, C], scale: f32[N, 1]) -> f32[N, C] {
        sin(x * scale)
    }

    fn in_a_sweep<N>(x: f32[N]) -> (f32[N], f32[N]) {
        (cos(x), tan(x))
    }

    fn in_place<N>(x: &mut f32[N]) {
        x = sin(x);
    }

    /// The wrong sine of a huge angle would leave no trace in this result.
    fn compared<N>(x: f32[N]) -> bool[N] {
        sin(x) > 0.0
    }

    fn doubled<N>(x: f64[N]) -> f64[N] {
        cos(x)
    }
}

/// Mostly moderate angles, with a few of every greater size.
fn angles(len: usize) -> Vector {
    let scale = |at: usize| if at % 1009 == 5 { 2f32.powi((at % 109) as i32 + 18) } else { 100.0 };
    Tensor::from_fn([len], |[at]| noise(at + 1) * scale(at)).unwrap()
}

#[track_caller]
fn assert_matches(got: &[f32], angles: &[f32], function: fn(f64) -> f64) {
    assert_eq!(got.len(), angles.len());
    for (&got, &angle) in got.iter().zip(angles) {
        let expected = function(angle.into());
        assert!((f64::from(got) - expected).abs() <= 5e-7 * expected.abs(), "{angle}: {got}");
    }
}

#[test]
fn huge_angles_among_moderate_ones_are_reduced_exactly() {
    for len in [6, 33, 1200, 120_001] {
        let (x, mut updated) = (angles(len), angles(len));
        let row = x.view().into_shape_with_order([1, len]).unwrap();
        let (cosines, tangents) = in_a_sweep(&x).unwrap();
        in_place(&mut updated).unwrap();
        let x = x.as_slice();
        assert_matches(in_a_map(row, &[[1.0]]).unwrap().as_slice(), x, f64::sin);
        assert_matches(cosines.as_slice(), x, f64::cos);
        assert_matches(tangents.as_slice(), x, f64::tan);
        assert_matches(updated.as_slice(), x, f64::sin);
        let signs = Vec::from_iter(x.iter().map(|&x| f64::from(x).sin() > 0.0));
        assert_eq!(compared(x).unwrap().as_slice(), signs);

        let wide = Vec::from_iter(x.iter().map(|&x| f64::from(x)));
        for (got, angle) in doubled(&wide).unwrap().as_slice().iter().zip(wide) {
            assert!((got / angle.cos() - 1.0).abs() < 1e-15, "{angle}: {got}");
        }
    }
}

#[test]
fn a_huge_angle_changes_no_bit_of_its_neighbours() {
    let x = angles(300_000);
    let tamed = x.view().mapv(|angle| if angle.abs() > 200.0 { 0.0 } else { angle });
    let run = |x: &[f32]| {
        let rows = shapewise::ndarray::ArrayView2::from_shape([300, 1000], x).unwrap();
        let scale = shapewise::ndarray::Array2::ones([300, 1]);
        [
            in_a_map(rows, &scale).unwrap().as_slice().to_vec(),
            in_a_sweep(x).unwrap().0.as_slice().to_vec(),
        ]
    };
    let with_huge = on_threads(3, || run(x.as_slice()));
    for (with_huge, without) in with_huge.iter().zip(run(tamed.as_slice().unwrap())) {
        assert!((0..tamed.len()).all(|at| tamed[at] == 0.0 || with_huge[at] == without[at]));
    }
}
