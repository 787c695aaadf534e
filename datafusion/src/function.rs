//! A Rust function on batches of rows, as DataFusion's scalar function.

use crate::Arguments;
use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::error::{DataFusionError, GenericError, Result};
use datafusion::common::{exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use shapewise::arrow::ArrowElement;
use shapewise::{Shape, Tensor};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// An error shows so many characters of each value in its row.
const MOST_SHOWN: usize = 60;

/// The function, with its model loaded.
type Loaded = Arc<dyn Fn(&[ArrayRef]) -> Result<ArrayRef, GenericError> + Send + Sync>;

/// A function from columns to a tensor with one row for each of theirs. Register it with
/// `context.register_udf(function.into())`.
///
/// Each row of the result must depend only on the same row of the arguments, since DataFusion cuts a
/// table into batches as it likes.
pub struct SqlFunction {
    name: String,
    signature: Signature,
    coercions: &'static [fn(&DataType) -> Option<DataType>],
    result: DataType,
    batch_size: usize,
    load: Box<dyn Fn() -> Result<Loaded, GenericError> + Send + Sync>,
    loaded: Mutex<Option<Loaded>>,
}

impl SqlFunction {
    /// A function that needs no model. Every axis of its result but the first must be static, since
    /// SQL plans with the type of a column.
    pub fn new<A: Arguments, T: ArrowElement, S: Shape, E: Into<GenericError>>(
        name: &str,
        function: impl Fn(A) -> Result<Tensor<T, S>, E> + Send + Sync + 'static,
    ) -> Self {
        Self::with_model(
            name,
            || Ok::<_, GenericError>(()),
            move |(), arguments| function(arguments),
        )
    }

    /// A function of a model, which `load` makes when this process first computes a row. So a
    /// scheduler never loads it, and each executor does so once.
    pub fn with_model<M, A, T, S, E, LoadError>(
        name: &str,
        load: impl Fn() -> Result<M, LoadError> + Send + Sync + 'static,
        function: impl Fn(&M, A) -> Result<Tensor<T, S>, E> + Send + Sync + 'static,
    ) -> Self
    where
        M: Send + Sync + 'static,
        A: Arguments,
        T: ArrowElement,
        S: Shape,
        E: Into<GenericError>,
        LoadError: Into<GenericError>,
    {
        let function = Arc::new(function);
        let load = move || -> Result<Loaded, GenericError> {
            let (model, function) = (load().map_err(Into::into)?, function.clone());
            Ok(Arc::new(move |columns: &[ArrayRef]| {
                Ok(function(&model, A::from_columns(columns)?).map_err(Into::into)?.into_arrow()?)
            }))
        };
        Self {
            name: name.into(),
            signature: Signature::user_defined(Volatility::Immutable),
            coercions: A::COERCIONS,
            result: row_type::<T, S>(),
            batch_size: usize::MAX,
            load: Box::new(load),
            loaded: Mutex::default(),
        }
    }

    /// Gives the function at most so many rows at a time, which bounds a large model's memory.
    /// Otherwise it gets DataFusion's whole batch, which is 8,192 rows by default.
    #[must_use]
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: rows.max(1), ..self }
    }

    fn loaded(&self) -> Result<Loaded> {
        // The lock makes the other partitions wait for this one's model.
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(function) = &*loaded {
            return Ok(function.clone());
        }
        let function = (self.load)().map_err(|cause| {
            exec_datafusion_err!("`{}` cannot load its model: {cause}", self.name)
        })?;
        Ok(loaded.insert(function).clone())
    }
}

/// The type of a column whose rows are those of a `Tensor<T, S>`.
fn row_type<T: ArrowElement, S: Shape>() -> DataType {
    const {
        assert!(S::STATIC.rank() > 0, "the result of a SQL function needs an axis for its rows");
        let mut axis = 1;
        while axis < S::STATIC.rank() {
            let fits = matches!(S::STATIC.size(axis), Some(size) if size <= i32::MAX as usize);
            assert!(fits, "every axis of a SQL function's result but the first must be static");
            axis += 1;
        }
    };
    let sizes = S::STATIC.as_list().into_iter().skip(1).flatten();
    sizes.rfold(T::DATA_TYPE, |inner, size| DataType::new_fixed_size_list(inner, size as i32, true))
}

/// One call by DataFusion.
struct Call<'a> {
    name: &'a str,
    function: Loaded,
    columns: Vec<ArrayRef>,
    fields: &'a [FieldRef],
    results: Vec<ArrayRef>,
}

impl Call<'_> {
    /// A batch that fails is tried again in halves. That ends at the row which causes it, or else
    /// gives the results of rows that fail only together, such as lists of different lengths.
    fn compute(&mut self, rows: Range<usize>) -> Result<()> {
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len()));
        match (self.function)(&Vec::from_iter(columns)) {
            Ok(result) if result.len() == rows.len() => self.results.push(result),
            Ok(result) => {
                return exec_err!("`{}` gives {} rows for {}", self.name, result.len(), rows.len());
            }
            Err(cause) if rows.len() == 1 => {
                return exec_err!(
                    "`{}` fails for the row where {}: {cause}",
                    self.name,
                    self.show(rows.start)?
                );
            }
            Err(_) => {
                let middle = rows.start + rows.len() / 2;
                self.compute(rows.start..middle)?;
                self.compute(middle..rows.end)?;
            }
        }
        Ok(())
    }

    /// A position would mean nothing outside this batch, so a row is named by its values.
    fn show(&self, row: usize) -> Result<String> {
        let options = FormatOptions::new().with_null("NULL");
        let show = |(field, column): (&FieldRef, &ArrayRef)| {
            let value = ArrayFormatter::try_new(column, &options)?.value(row).to_string();
            let start = String::from_iter(value.chars().take(MOST_SHOWN));
            let rest = if start.len() < value.len() { ".." } else { "" };
            Ok::<_, DataFusionError>(format!("{} = {}{rest}", field.name(), start.escape_debug()))
        };
        let values = self.fields.iter().zip(&self.columns).map(show);
        Ok(values.collect::<Result<Vec<_>>>()?.join(" and "))
    }
}

impl ScalarUDFImpl for SqlFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// It only checks the types. Arguments after the function's own serve to name a row that fails.
    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let (name, needed) = (&self.name, self.coercions.len());
        if given.len() < needed {
            return plan_err!("`{name}` needs {needed} arguments, but gets {}", given.len());
        }
        match given.iter().zip(self.coercions).position(|(given, coerced)| coerced(given).is_none())
        {
            Some(at) => plan_err!("argument {} of `{name}` cannot be {}", at + 1, given[at]),
            None => Ok(given.to_vec()),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ScalarFunctionArgs { args, arg_fields, number_rows: rows, .. } = arguments;
        if rows == 0 {
            return Ok(new_empty_array(&self.result).into());
        }
        let columns =
            args.into_iter().map(|value| value.into_array(rows)).collect::<Result<_>>()?;
        let (name, function) = (&self.name, self.loaded()?);
        let mut call = Call { name, function, columns, fields: &arg_fields, results: Vec::new() };
        for start in (0..rows).step_by(self.batch_size) {
            call.compute(start..rows.min(start.saturating_add(self.batch_size)))?;
        }
        Ok(concat(&Vec::from_iter(call.results.iter().map(AsRef::as_ref)))?.into())
    }
}

/// Closures cannot be compared, so a function equals only itself.
impl PartialEq for SqlFunction {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for SqlFunction {}

impl Hash for SqlFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for SqlFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlFunction").field("name", &self.name).finish_non_exhaustive()
    }
}
