use crate::{Outcome, message};
use nalgebra::{DMatrix, DVector, Matrix2x3, Matrix3xX, RowVector3, Vector2, Vector3};
use shapewise::prelude::*;

graph! {
    fn apply<R, C>(m: f64[R, C], v: f64[C]) -> f64[R] {
        matmul(m, v)
    }

    fn first_row(m: f64[2, 3]) -> f64[3] {
        m[0]
    }

    fn transposed<R, C>(m: f64[R, C]) -> f64[C, R] {
        transpose(m)
    }

    fn add_to_rows<R, C>(m: &mut f64[R, C], row: f64[C]) {
        m += row;
    }

    fn double_first_row(m: &mut f64[2, 3]) {
        m[0] *= 2.0;
    }
}

#[test]
fn rows_are_rows_and_static_sizes_stay_static() -> Outcome {
    let (m, v) = (Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0), Vector3::new(1.0, 10.0, 100.0));
    let product: Tensor<f64, shape![2]> = apply(&m, &v)?;
    assert_eq!(Vector2::from(product), m * v);
    assert_eq!(first_row(&m)?, [1.0, 2.0, 3.0]);
    assert_eq!(Tensor::from(&m), [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(Matrix2x3::from(transposed(&m.transpose())?), m);
    assert_eq!(Tensor::from(&RowVector3::new(1, 2, 3)), [[1, 2, 3]]);
    assert_eq!(transposed(&Matrix3xX::zeros(5))?.get_shape().to_string(), "(?, 3)");
    Ok(())
}

#[test]
fn dynamic_matrices_and_their_views_agree_with_nalgebra() -> Outcome {
    for (rows, cols) in [(0, 0), (0, 3), (3, 0), (1, 1), (1, 5), (5, 1), (37, 70)] {
        let m = DMatrix::from_fn(2 * rows, cols, |i, j| (i * 7 + j * j) as f64);
        let v = DVector::from_fn(cols, |j, _| j as f64 - 3.0);
        assert_eq!(DVector::from(apply(&m, &v)?), &m * &v);
        assert_eq!(DMatrix::from(Tensor::from(&m)), m);
        let even = m.rows_with_step(0, rows, 1);
        assert_eq!(DMatrix::from(transposed(&even)?), even.transpose());

        let mut changed = m.clone();
        add_to_rows(&mut changed.rows_mut(rows, rows), &v)?;
        assert_eq!(changed, m.map_with_location(|i, j, x| if i < rows { x } else { x + v[j] }));
    }
    let error = message(first_row(&DMatrix::zeros(3, 2)));
    assert!(error.contains("needs axis 0 of `m` to be 2, but it is 3"), "{error}");
    Ok(())
}

#[test]
fn a_small_matrix_is_updated_in_place() -> Outcome {
    let mut m = Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0);
    double_first_row(&mut m)?;
    assert_eq!(m, Matrix2x3::new(2.0, 4.0, 6.0, 4.0, 5.0, 6.0));
    Ok(())
}
