//! The Rust values that a function gets for the columns of a batch.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::error::GenericError;
use shapewise::arrow::{ArrowElement, Column};
use shapewise::{ErrorKind, Shape};
use std::sync::Arc;

/// One argument of a SQL function, for a batch of rows: a [`Column`], or `Vec<String>` for text.
pub trait Argument: Sized {
    /// The type to which a column of the type `given` is cast, or `None` if it does not fit.
    fn coerced(given: &DataType) -> Option<DataType>;

    /// Converts a column that has been cast so.
    ///
    /// # Errors
    /// If a row does not fit, as a null never does.
    fn from_column(column: &ArrayRef) -> Result<Self, GenericError>;
}

/// Any number becomes a float, and an integer any integer type that holds it. Lists stay as they
/// are, so that a list of the wrong length is an error that can name its row.
impl<T: ArrowElement, S: Shape> Argument for Column<T, S> {
    fn coerced(given: &DataType) -> Option<DataType> {
        with_elements(given, &T::DATA_TYPE, S::STATIC.rank().checked_sub(1)?)
    }

    fn from_column(column: &ArrayRef) -> Result<Self, GenericError> {
        // Its own message counts rows from the start of the batch, which nobody can see.
        Self::new(column).map_err(|error| match error.kind() {
            ErrorKind::Value => "it holds a null".into(),
            ErrorKind::Shape => format!("its lists do not fit the shape {}", S::STATIC).into(),
            _ => error.into(),
        })
    }
}

/// `given` with `element` inside its lists, of which there must be `depth` levels.
fn with_elements(given: &DataType, element: &DataType, depth: usize) -> Option<DataType> {
    let inside = |field: &FieldRef| {
        let data_type = with_elements(field.data_type(), element, depth.checked_sub(1)?)?;
        Some(Arc::new(field.as_ref().clone().with_data_type(data_type)))
    };
    match given {
        DataType::List(field) => inside(field).map(DataType::List),
        DataType::LargeList(field) => inside(field).map(DataType::LargeList),
        DataType::FixedSizeList(field, size) => {
            Some(DataType::FixedSizeList(inside(field)?, *size))
        }
        _ => {
            let converts = given == element
                || given.is_numeric() && element.is_floating()
                || given.is_integer() && element.is_integer();
            (converts && depth == 0).then(|| element.clone())
        }
    }
}

impl Argument for Vec<String> {
    fn coerced(given: &DataType) -> Option<DataType> {
        match given {
            DataType::Dictionary(_, values) => Self::coerced(values),
            _ => given.is_string().then_some(DataType::Utf8View),
        }
    }

    fn from_column(column: &ArrayRef) -> Result<Self, GenericError> {
        let texts = column.as_string_view_opt();
        let texts =
            texts.ok_or_else(|| format!("it needs text, but gets {}", column.data_type()))?;
        texts.iter().map(|text| Ok(text.ok_or("its text is null")?.into())).collect()
    }
}

/// The cast happens here and not in the plan, so that a value which does not fit is a bad row too.
fn converted<A: Argument>(column: &ArrayRef) -> Result<A, GenericError> {
    let given = column.data_type();
    let needed = A::coerced(given).ok_or_else(|| format!("an argument cannot be {given}"))?;
    A::from_column(&cast_with_options(
        column,
        &needed,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

/// All the arguments of a SQL function: one [`Argument`], or a tuple of up to six.
pub trait Arguments: Sized {
    /// [`Argument::coerced`] of each.
    const COERCIONS: &[fn(&DataType) -> Option<DataType>];

    /// Converts the first columns.
    ///
    /// # Errors
    /// If a row does not fit.
    fn from_columns(columns: &[ArrayRef]) -> Result<Self, GenericError>;
}

impl<A: Argument> Arguments for A {
    const COERCIONS: &[fn(&DataType) -> Option<DataType>] = &[A::coerced];

    fn from_columns(columns: &[ArrayRef]) -> Result<Self, GenericError> {
        converted(&columns[0])
    }
}

macro_rules! tuples {
    ($(($($A:ident $position:tt),+))*) => {$(
        impl<$($A: Argument),+> Arguments for ($($A,)+) {
            const COERCIONS: &[fn(&DataType) -> Option<DataType>] = &[$($A::coerced),+];

            fn from_columns(columns: &[ArrayRef]) -> Result<Self, GenericError> {
                Ok(($(converted::<$A>(&columns[$position])?,)+))
            }
        }
    )*};
}

tuples! {
    (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
