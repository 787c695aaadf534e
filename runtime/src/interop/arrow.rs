//! Arrow's columns as tensors. Axis 0 counts the rows, and each level of lists adds an axis.
//!
//! ```
//! use shapewise::arrow::Column;
//! use shapewise::prelude::*;
//!
//! let points = tensor![[3.0f32, 4.0], [5.0, 12.0]].into_arrow()?;
//! assert_eq!(points.data_type().to_string(), "FixedSizeList(2 x Float32)");
//! let column = Column::<f32, shape![?, 2]>::new(&points)?;
//! assert_eq!(column.view()[[1, 1]], 12.0);
//! # Ok::<(), shapewise::Error>(())
//! ```

use crate::engine::{Array, Error, ErrorKind, Result, Site, borrowed};
use crate::{Element, Shape, Tensor};
use arrow_array::cast::AsArray;
use arrow_array::{Array as _, ArrayRef, BooleanArray, FixedSizeListArray, GenericListArray};
use arrow_array::{ArrowPrimitiveType, OffsetSizeTrait, PrimitiveArray, types};
use arrow_buffer::ScalarBuffer;
use arrow_schema::{DataType, Field};
use ndarray::ArrayView;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

const NEW: &Site = &Site::library("Column::new");
const INTO_ARROW: &Site = &Site::library("into_arrow");

/// An element type that Arrow has, which is any but `bf16`.
#[diagnostic::on_unimplemented(message = "an Arrow column cannot hold `{Self}`")]
pub trait ArrowElement: Element {
    /// Arrow's name for it.
    const DATA_TYPE: DataType;
    #[doc(hidden)]
    type Values: Deref<Target = [Self]> + Clone + Send + Sync;

    /// Panics unless the column has the type [`DATA_TYPE`](Self::DATA_TYPE).
    #[doc(hidden)]
    fn values(column: &ArrayRef) -> Self::Values;
    #[doc(hidden)]
    fn column(values: Vec<Self>) -> ArrayRef;
}

macro_rules! primitives {
    ($($element:ty: $arrow:ident),*) => {$(
        impl ArrowElement for $element {
            const DATA_TYPE: DataType = types::$arrow::DATA_TYPE;
            type Values = ScalarBuffer<Self>;

            fn values(column: &ArrayRef) -> Self::Values {
                column.as_primitive::<types::$arrow>().values().clone()
            }

            fn column(values: Vec<Self>) -> ArrayRef {
                Arc::new(PrimitiveArray::<types::$arrow>::new(values.into(), None))
            }
        }
    )*};
}

primitives!(
    half::f16: Float16Type, f32: Float32Type, f64: Float64Type,
    i8: Int8Type, i16: Int16Type, i32: Int32Type, i64: Int64Type,
    u8: UInt8Type, u16: UInt16Type, u32: UInt32Type, u64: UInt64Type
);

/// Arrow packs these into bits, so they are copied.
impl ArrowElement for bool {
    const DATA_TYPE: DataType = DataType::Boolean;
    type Values = Arc<[bool]>;

    fn values(column: &ArrayRef) -> Self::Values {
        column.as_boolean().values().iter().collect()
    }

    fn column(values: Vec<Self>) -> ArrayRef {
        Arc::new(BooleanArray::from(values))
    }
}

/// An Arrow column that has been checked to be a tensor of `T`s with the static shape `S`. It shares
/// the column's memory, and a graph function takes a `&` to it.
#[derive(Clone)]
pub struct Column<T: ArrowElement, S: Shape> {
    /// As many as `shape` has.
    values: T::Values,
    shape: S::Index,
    axes: PhantomData<S>,
}

impl<T: ArrowElement, S: Shape> Column<T, S> {
    /// Checks a column of numbers, or of lists of them. Lists of variable length, which is how
    /// Parquet files often hold vectors, serve if their lengths are equal.
    ///
    /// # Errors
    /// If the column has another element type or shape. For a null, or a list of another length,
    /// the error names the row.
    pub fn new(column: &dyn arrow_array::Array) -> Result<Self> {
        let (element, rank) = element_and_rank(column.data_type());
        let (kind, needed) = match (*element == T::DATA_TYPE, rank == S::STATIC.rank()) {
            (false, _) => (ErrorKind::Format, format!("elements of type {}", T::DATA_TYPE)),
            (true, false) => (ErrorKind::Shape, format!("rank {}", S::STATIC.rank())),
            (true, true) => return Self::checked(column),
        };
        Err(Error::at(
            NEW,
            kind,
            format!("needs {needed}, but the column is {}", column.data_type()),
        ))
    }

    /// Checks the rows of a column that has the right type.
    fn checked(column: &dyn arrow_array::Array) -> Result<Self> {
        let (values, sizes) = flatten(column, S::STATIC.0)?;
        S::STATIC.require(&sizes, NEW)?;
        let mut shape = S::Index::default();
        shape.as_mut().copy_from_slice(&sizes);
        Ok(Self { values: T::values(&values), shape, axes: PhantomData })
    }

    /// The size of each axis.
    pub fn shape(&self) -> S::Index {
        self.shape
    }

    /// An ndarray view of the elements.
    pub fn view(&self) -> ArrayView<'_, T, S::Ix> {
        let view = ArrayView::from_shape(self.shape.as_ref(), &self.values);
        view.and_then(ArrayView::into_dimensionality).expect("the column's own shape")
    }

    /// A copy as a tensor.
    pub fn to_tensor(&self) -> Tensor<T, S> {
        Tensor::from_vec(self.shape, self.values.to_vec()).expect("the column's own shape")
    }
}

impl<T: ArrowElement, S: Shape> fmt::Debug for Column<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::tensor::debug_elements(self.view(), f)
    }
}

borrowed! {
    [T: ArrowElement, S: Shape] &Column<T, S> => T, S, |x, shape| {
        array: Array::from_slice(&x.values, x.shape.as_ref()),
        row_major: x.shape.as_ref() == shape,
        slice: &x.values,
    }
}

fn element_and_rank(column: &DataType) -> (&DataType, usize) {
    let (DataType::FixedSizeList(inner, _) | DataType::List(inner) | DataType::LargeList(inner)) =
        column
    else {
        return (column, 1);
    };
    let (element, rank) = element_and_rank(inner.data_type());
    (element, rank + 1)
}

/// The elements inside all the lists of a column, and the size of each axis.
fn flatten(
    column: &dyn arrow_array::Array,
    known: &[Option<usize>],
) -> Result<(ArrayRef, Vec<usize>)> {
    let (mut level, mut sizes) = (column.slice(0, column.len()), vec![column.len()]);
    loop {
        let row = |position: usize| position / (level.len() / column.len());
        if let Some(nulls) = level.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            let row = row(nulls.iter().position(|is_valid| !is_valid).expect("it has a null"));
            return Err(Error::at(
                NEW,
                ErrorKind::Value,
                format!("finds a null in row {row} (from 0)"),
            ));
        }
        let known = known.get(sizes.len()).copied().flatten();
        let (values, start, size) = match level.data_type() {
            DataType::FixedSizeList(_, size) => {
                (level.as_fixed_size_list().values(), 0, *size as usize)
            }
            DataType::List(_) => equal_lists(level.as_list::<i32>(), known, row)?,
            DataType::LargeList(_) => equal_lists(level.as_list::<i64>(), known, row)?,
            _ => return Ok((level, sizes)),
        };
        level = values.slice(start, level.len() * size);
        sizes.push(size);
    }
}

/// The elements of `lists`, where the first list starts in them, and the length that all have.
fn equal_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    known: Option<usize>,
    row: impl Fn(usize) -> usize,
) -> Result<(&ArrayRef, usize, usize)> {
    let lengths = || lists.offsets().lengths();
    let size = known.or_else(|| lengths().next()).unwrap_or(0);
    let Some((position, found)) = lengths().enumerate().find(|&(_, length)| length != size) else {
        return Ok((lists.values(), lists.offsets()[0].as_usize(), size));
    };
    let row = row(position);
    let predicate =
        format!("needs lists of {size} elements, but row {row} (from 0) has one of {found}");
    Err(Error::at(NEW, ErrorKind::Shape, predicate))
}

impl<T: ArrowElement, S: Shape> Tensor<T, S> {
    /// The column with a row for each index of axis 0, without a copy. Each further axis is a level of
    /// fixed-size lists.
    ///
    /// # Errors
    /// If the tensor has rank 0, or such an axis is too long for Arrow's `i32`.
    pub fn into_arrow(self) -> Result<ArrayRef> {
        let shape = self.shape();
        nest(T::column(self.into_vec()), shape.as_ref())
    }
}

fn nest(mut column: ArrayRef, shape: &[usize]) -> Result<ArrayRef> {
    let unfit = || {
        Error::at(INTO_ARROW, ErrorKind::Shape, format!("cannot make rows of the shape {shape:?}"))
    };
    for axis in (1..=shape.len().checked_sub(1).ok_or_else(unfit)?).rev() {
        let field = Arc::new(Field::new_list_field(column.data_type().clone(), true));
        let (size, len) =
            (shape[axis].try_into().map_err(|_| unfit())?, shape[..axis].iter().product());
        let lists = FixedSizeListArray::try_new_with_length(field, size, column, None, len);
        column = Arc::new(lists.expect("the lists hold all the elements"));
    }
    Ok(column)
}
