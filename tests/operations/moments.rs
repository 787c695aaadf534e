//! Variances and norms, where the mean is large beside the spread.

use crate::{Outcome, failure};
use shapewise::nn::BatchNorm;
use shapewise::prelude::*;

graph! {
    use shapewise::nn::BatchNorm;

    fn norm<B, D>(x: f32[B, D]) -> f32[B, D] {
        layer_norm(x, ones([D]), zeros([D]), 1e-12)
    }
    fn of_rows<B, D>(x: f32[B, D]) -> (f32[B], f32[B]) {
        (var(x, 1), std(x, 1))
    }
    fn of_columns<B, D>(x: f64[B, D]) -> (f64[D], f64[D]) {
        (mean(x, 0), std(x, 0))
    }
    fn train<B>(norm: &mut BatchNorm<2>, x: f32[B, 2]) -> f32[B, 2] {
        norm.train(x)
    }
}

type Matrix = Tensor<f32, shape![?, ?]>;

#[test]
fn a_constant_row_normalises_to_zero() -> Outcome {
    for value in [0.3, -2.3, 7.7, 1e-20, 123_456.7, 1.1e15, -3.3e30] {
        for len in [3, 7, 100, 768, 5001] {
            let x = Matrix::fill([3, len], value)?;
            assert_eq!(norm(&x)?.to_vec(), vec![0.0; 3 * len], "{len} of {value}");
            let (var, std) = of_rows(&x)?;
            assert_eq!([var.to_vec(), std.to_vec()], [[0.0; 3]; 2], "{len} of {value}");
            let columns = Tensor::<f64, shape![?, ?]>::fill([len, 2], f64::from(value) * 1.1e200)?;
            assert_eq!(of_columns(&columns)?.1.to_vec(), [0.0; 2], "{len} of {value}");
            let batch = Tensor::<f32, shape![?, 2]>::fill([len, 2], value)?;
            assert_eq!(train(&mut BatchNorm::<U2>::init()?, &batch)?.to_vec(), vec![0.0; 2 * len]);
        }
    }
    for value in [0.3, f32::MIN] {
        assert_eq!(of_rows(&Matrix::fill([1, 3_000_017], value)?)?.1.to_vec(), [0.0]);
    }
    Ok(())
}

#[test]
fn a_large_mean_or_an_outlier_costs_no_accuracy() -> Outcome {
    for (first, rest, step) in [(1e7, 1e7, 1.0), (1e8, 0.0, 1.0), (1e15, 1e15, 1e9)] {
        let row: Vec<f32> =
            (0..1000).map(|i| if i == 0 { first } else { rest + step * (i % 3) as f32 }).collect();
        let mean = row.iter().map(|&x| f64::from(x)).sum::<f64>() / 1000.0;
        let var = row.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / 1000.0;
        let x = Matrix::from_vec([1, 1000], row.clone())?;
        assert!((f64::from(of_rows(&x)?.0[[0]]) / var - 1.0).abs() < 1e-5);
        for (&got, &x) in norm(&x)?.as_slice().iter().zip(&row) {
            let expected = (f64::from(x) - mean) / var.sqrt();
            assert!((f64::from(got) / expected - 1.0).abs() < 1e-3, "{got}, not {expected}");
        }
    }
    Ok(())
}

#[test]
fn a_deviation_may_have_a_square_out_of_range() -> Outcome {
    for scale in [2f32.powi(-100), 2f32.powi(100)] {
        let (_, std) = of_rows(&[[scale, 3.0 * scale], [-scale, scale]])?;
        assert_eq!(std.to_vec(), [scale; 2]);
    }
    Ok(())
}

#[test]
fn an_empty_axis_has_no_variance() -> Outcome {
    let empty = Matrix::zeros([1, 0])?;
    let (var, std) = of_rows(&empty)?;
    assert!(var[[0]].is_nan() && std[[0]].is_nan() && norm(&empty)?.shape() == [1, 0]);
    Ok(())
}

#[test]
fn moments_store_nothing_as_large_as_their_input() {
    for plan in [explain!(norm), explain!(of_columns)] {
        let (_, memory) = plan.split_once("Temporary memory").expect("a section");
        assert!(!memory.contains('B'), "{plan}");
    }
}

#[test]
fn a_batch_norm_cannot_train_on_one_value() -> Outcome {
    let mut norm = BatchNorm::<U2>::init()?;
    let message = failure(train(&mut norm, &[[3.0, 4.0]]));
    assert!(message.contains("more than one value for each channel"), "{message}");
    assert_eq!([norm.running_mean.to_vec(), norm.running_var.to_vec()], [[0.0; 2], [1.0; 2]]);
    Ok(())
}
