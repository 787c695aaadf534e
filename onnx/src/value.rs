//! A tensor while importing: the source that names it, its type, and perhaps its elements.

use crate::file::DType;
use crate::scalar::Scalar;
use crate::source::code::{grouped, list};
use ndarray::ArrayD;
use std::fmt;
use std::rc::Rc;

/// The most elements that are followed while importing. A list of pads has up to 16.
pub const MOST_KNOWN: usize = 32;

#[derive(Clone)]
pub struct Value {
    /// It binds as tightly as a name does.
    pub code: Rc<str>,
    /// Never a 16-bit float.
    pub dtype: DType,
    /// The 16-bit float that the model means, if this `f32` stands for one.
    pub half: Option<DType>,
    pub shape: Rc<[Scalar]>,
    pub known: Option<Rc<ArrayD<Scalar>>>,
    /// Whether it can be trained. Nothing is then computed from its elements ahead of time.
    pub is_parameter: bool,
}

impl Value {
    pub fn new(code: &str, dtype: DType, shape: Rc<[Scalar]>) -> Self {
        Self {
            code: grouped(code).into(),
            dtype,
            half: None,
            shape,
            known: None,
            is_parameter: false,
        }
    }

    /// A tensor that is written out wherever it is used.
    pub fn literal(dtype: DType, elements: ArrayD<Scalar>) -> Self {
        let shape: Rc<[_]> = elements.shape().iter().map(|&n| Scalar::Int(n as i64)).collect();
        let entries = || list(elements.iter().map(|element| untyped(element, dtype)));
        let code = match (elements.ndim(), elements.first()) {
            (_, None) => format!("zeros({}, {dtype})", list(&*shape)),
            (0, Some(only)) => untyped(only, dtype),
            (1, _) => entries(),
            _ => format!("reshape({}, {})", entries(), list(&*shape)),
        };
        let has_type = dtype.is_float() || matches!(dtype, DType::I64 | DType::Bool);
        let code = if has_type { code } else { format!("{} as {dtype}", grouped(&code)) };
        Self { known: Some(elements.into()), ..Self::new(&code, dtype, shape) }
    }

    pub fn scalar(dtype: DType, element: Scalar) -> Self {
        Self::literal(dtype, ndarray::arr0(element).into_dyn())
    }

    pub fn vector(dtype: DType, elements: Vec<Scalar>) -> Self {
        Self::literal(dtype, ndarray::Array1::from(elements).into_dyn())
    }

    /// A number of the same element type.
    pub fn number(&self, number: f64) -> Self {
        let element = match self.dtype.is_float() {
            true => Scalar::Float(number),
            false => Scalar::Int(number as i64),
        };
        Self::scalar(self.dtype, element)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The type that the model gives it.
    pub fn declared(&self) -> DType {
        self.half.unwrap_or(self.dtype)
    }

    pub fn type_text(&self) -> String {
        format!("{}{}", self.dtype, list(&*self.shape))
    }

    /// Its elements, if what is computed from them may be a literal too.
    pub fn foldable(&self) -> Option<&ArrayD<Scalar>> {
        self.known.as_deref().filter(|_| !self.is_parameter)
    }

    /// The sizes, if they are numbers and it is small enough to be [`known`](Self::known).
    pub fn small_shape(&self) -> Option<Vec<usize>> {
        let small = |size: &Scalar| usize::try_from(size.int()?).ok().filter(|&n| n <= MOST_KNOWN);
        let sizes: Vec<_> = self.shape.iter().map(small).collect::<Option<_>>()?;
        (sizes.iter().product::<usize>() <= MOST_KNOWN).then_some(sizes)
    }

    /// The same tensor as a literal, if it is small and `fold` gives its elements for its shape.
    pub fn folded(self, fold: impl FnOnce(&[usize]) -> Option<Vec<Scalar>>) -> Self {
        let elements = |sizes: Vec<usize>| ArrayD::from_shape_vec(&*sizes, fold(&sizes)?).ok();
        self.small_shape()
            .and_then(elements)
            .map_or(self.clone(), |all| Self::literal(self.dtype, all))
    }

    pub fn floats(&self) -> Option<Vec<f64>> {
        self.known.as_ref()?.iter().map(Scalar::float).collect()
    }

    pub fn ints(&self) -> Option<Vec<i64>> {
        self.known.as_ref()?.iter().map(Scalar::int).collect()
    }

    /// Its only element, if that is a constant.
    pub fn constant(&self) -> Option<f64> {
        self.foldable().filter(|all| all.len() == 1)?.first()?.float()
    }
}

/// An element, of which only an integer lacks its type.
fn untyped(element: &Scalar, dtype: DType) -> String {
    match *element {
        Scalar::Int(number) if dtype == DType::Bool => (number != 0).to_string(),
        Scalar::Float(number) if number.is_nan() => format!("{dtype}::NAN"),
        Scalar::Float(f64::INFINITY) => format!("{dtype}::INFINITY"),
        Scalar::Float(f64::NEG_INFINITY) => format!("{dtype}::NEG_INFINITY"),
        Scalar::Float(number) if dtype == DType::F32 => format!("{:?}f32", number as f32),
        Scalar::Float(number) => format!("{number:?}f64"),
        _ => element.to_string(),
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.code)
    }
}
