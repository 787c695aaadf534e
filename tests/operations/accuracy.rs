//! Results that rounding could spoil. Expected values are exact, or Python's.

use super::{Outcome, failure, text};
use shapewise::prelude::*;

graph! {
    fn totals<N>(x: f32[N]) -> f32[6] {
        let (ids, table) = (zeros([N], dtype = i32), x[..1]);
        stack([
            unsorted_segment_sum(x, ids, 1)[0],
            cumsum(x, 0)[-1],
            cumsum(broadcast_to(expand_dims(x, 1), [N, 9]), 0)[-1, 8],
            sum(gather(table, ids)),
            grad(sum(gather(table, ids) * x), table)[0],
            grad(sum(take_along_axis(table, ids, 0) * x), table)[0],
        ])
    }

    fn convolved(x: f32[1, 32, 32, 32], w: f32[32, 32, 3, 3]) -> f32[1, 32, 32, 32] {
        conv2d(x, w, padding = 1)
    }

    fn solved(a: f64[?, ?], b: f64[?, 1]) -> f64[?, 1] {
        solve(a, b)
    }
    fn factored(a: f32[3, 3]) -> f32[3, 3] {
        cholesky(a)
    }

    fn floored<N>(a: f64[N], b: f64[N]) -> (f64[N], f64[N]) {
        (floor_div(a, b), floor_mod(a, b))
    }
    fn floored_constants() -> (f64, f64, f32, f32) {
        (
            floor_div(1.0f64, 0.1),
            floor_mod(1.0f64, 0.1),
            floor_div(1.0f32, 0.1),
            floor_mod(-1.0, 4.0),
        )
    }
}

#[test]
fn every_long_sum_is_accurate() -> Outcome {
    let found = totals(&vec![0.1; 1_000_000])?;
    assert!(found.as_slice().iter().all(|total| (total - 1e5).abs() < 0.2), "{found}");
    Ok(())
}

#[test]
fn a_pixel_with_no_data_changes_only_the_windows_that_hold_it() -> Outcome {
    let noise = |[a, b, c, d]: [usize; 4]| ((a * 7919 + b * 613 + c * 37 + d * 11) as f32).sin();
    let w = Tensor::<f32, shape![32, 32, 3, 3]>::from_fn([32, 32, 3, 3], noise)?;
    let mut x = Tensor::<f32, shape![1, 32, 32, 32]>::from_fn([1, 32, 32, 32], noise)?;
    let clean = convolved(&x, &w)?;
    for marker in [-9999.0, 1e20, f32::INFINITY, f32::NAN] {
        x[[0, 0, 9, 9]] = marker;
        let marked = convolved(&x, &w)?;
        for (at, (marked, clean)) in marked.as_slice().iter().zip(clean.as_slice()).enumerate() {
            let holds_it = (at / 32 % 32).abs_diff(9) <= 1 && (at % 32).abs_diff(9) <= 1;
            assert!(holds_it || (marked - clean).abs() < 3e-4, "{marked} for {clean} by {marker}");
        }
    }
    Ok(())
}

#[test]
fn a_singular_matrix_is_an_error_and_a_badly_scaled_one_is_not() -> Outcome {
    let counting = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
    assert!(failure(solved(&counting, &[[1.0], [0.0], [0.0]])).contains("is singular"));
    let gram = [[66.0, 78.0, 90.0], [78.0, 93.0, 108.0], [90.0, 108.0, 126.0]];
    assert!(failure(factored(&gram)).contains("is not positive definite"));
    let x = solved(&[[1e-30, 2e-30], [3e30, 4e30]], &[[3e-30], [7e30]])?;
    assert!(x.as_slice().iter().all(|x| (x - 1.0).abs() < 1e-14), "{x}");
    Ok(())
}

#[test]
fn floats_divide_and_round_down_as_in_python() -> Outcome {
    let (whole, rest) = floored(&[1.0, -1.0, 6.0, -1.0], &[0.1, -0.1, -2.0, f64::INFINITY])?;
    assert_eq!(text(&whole), "[9.0, 9.0, -3.0, -1.0]");
    assert_eq!(text(&rest), "[0.09999999999999995, -0.09999999999999995, -0.0, inf]");
    assert_eq!(floored_constants()?, (9.0, 0.09999999999999995, 9.0, 3.0));
    Ok(())
}
