use crate::{Outcome, message};
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{
    BooleanArray, FixedSizeListArray, Float32Array, LargeListArray, ListArray, StringArray,
};
use shapewise::{arrow::Column, prelude::*};

graph! {
    fn row_sums<N, D>(x: f32[N, D]) -> f32[N] {
        sum(x, 1)
    }
}

type Matrix = Column<f32, shape![?, ?]>;
type Rows = Vec<Option<Vec<Option<f32>>>>;

fn rows() -> Rows {
    (0..4).map(|row| Some(vec![Some(row as f32), Some(10.0)])).collect()
}

/// The rows from the second on, as each kind of list.
fn columns(rows: Rows) -> [arrow_array::ArrayRef; 3] {
    let whole: [&dyn arrow_array::Array; 3] = [
        &FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(rows.clone(), 2),
        &ListArray::from_iter_primitive::<Float32Type, _, _>(rows.clone()),
        &LargeListArray::from_iter_primitive::<Float32Type, _, _>(rows),
    ];
    whole.map(|column| column.slice(1, 3))
}

#[test]
fn a_slice_of_any_kind_of_list_is_a_matrix() -> Outcome {
    let mut rows = rows();
    // What lies outside the slice does not count.
    rows[0] = Some(vec![None, None]);
    for column in columns(rows) {
        let sums = row_sums(&Matrix::new(&column)?)?.into_arrow()?;
        assert_eq!(sums.as_primitive(), &Float32Array::from(vec![11.0, 12.0, 13.0]));
        assert_eq!(Column::<f32, shape![?, 2]>::new(&column.slice(1, 0))?.shape(), [0, 2]);
    }
    Ok(())
}

#[test]
fn a_null_or_a_ragged_list_names_its_row() {
    for bad in [None, Some(vec![Some(1.0), None])] {
        let mut rows = rows();
        rows[3] = bad;
        for column in columns(rows) {
            assert_eq!(
                message(Matrix::new(&column)),
                "`Column::new` finds a null in row 2 (from 0)"
            );
        }
    }
    let flat = Float32Array::from(vec![Some(1.0), None]);
    assert!(message(Column::<f32, shape![?]>::new(&flat)).contains("null in row 1"));
    let mut rows = rows();
    rows[2] = Some(vec![Some(1.0)]);
    let error = message(Matrix::new(&ListArray::from_iter_primitive::<Float32Type, _, _>(rows)));
    assert!(
        error.ends_with("needs lists of 2 elements, but row 2 (from 0) has one of 1"),
        "{error}"
    );
}

#[test]
fn another_type_or_shape_is_an_error() {
    let [fixed, ..] = columns(rows());
    assert!(message(Column::<f64, shape![?, 2]>::new(&fixed)).contains("of type Float64, but"));
    assert!(
        message(Column::<f32, shape![?, 3]>::new(&fixed)).contains("axis 1 to be 3, but it is 2")
    );
    assert!(message(Column::<f32, shape![?]>::new(&fixed)).contains("needs rank 1"));
    assert!(message(Matrix::new(&StringArray::from(vec!["1"]))).contains("the column is Utf8"));
    assert!(message(Tensor::scalar(1.0).into_arrow()).contains("cannot make rows"));
}

#[test]
fn a_tensor_becomes_a_column_and_back_without_a_copy() -> Outcome {
    for shape in [[2, 3, 4], [0, 3, 4], [2, 0, 4], [2, 3, 0]] {
        let tensor = Tensor::<i16, shape![?, ?, ?]>::from_fn(shape, |[i, j, k]| {
            (i * 100 + j * 10 + k) as i16
        })?;
        let (copy, memory) = (tensor.clone(), tensor.as_ptr());
        let array = tensor.into_arrow()?;
        let column = Column::<i16, shape![?, ?, ?]>::new(&array)?;
        assert_eq!((array.len(), column.to_tensor()), (shape[0], copy.clone()));
        assert!(copy.is_empty() || column.view().as_ptr() == memory);
    }
    let flags = BooleanArray::from(vec![true, false, true]).slice(1, 2);
    assert_eq!(Column::<bool, shape![2]>::new(&flags)?.to_tensor(), [false, true]);
    assert_eq!(tensor![false, true].into_arrow()?.as_boolean(), &flags);
    Ok(())
}
