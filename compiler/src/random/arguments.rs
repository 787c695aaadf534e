//! Random parameters, and random arguments for them.

use super::blanks::pick;
use super::interpret::Tensor;
use crate::ir::DType::{self, *};
use crate::ir::Number;
use fastrand::Rng;

#[derive(Clone, Copy)]
pub(super) enum Extent {
    Fixed(usize),
    /// `N` or `M`.
    Named(usize),
    /// A `?`, which is usually given the size of `N` or of `M`.
    Unknown(usize),
}

#[derive(Clone)]
pub(super) struct Parameter {
    pub dtype: DType,
    pub extents: Vec<Extent>,
}

impl Parameter {
    pub fn sizes(&self) -> Vec<String> {
        let size = |extent: &Extent| match *extent {
            Extent::Fixed(size) => size.to_string(),
            Extent::Named(name) => ["N", "M"][name].into(),
            Extent::Unknown(_) => "?".into(),
        };
        self.extents.iter().map(size).collect()
    }

    pub fn written_type(&self) -> String {
        format!("{}[{}]", self.dtype, self.sizes().join(", "))
    }
}

/// Parameters that share sizes, so that many pairs fit together. The last is an `i64[]`.
pub(super) fn parameters(rng: &mut Rng) -> Vec<Parameter> {
    use Extent::*;
    let mut fixed = || Fixed(pick(rng, &[2, 3, 4, 5, 6, 8, 16, 17, 33]));
    let (a, b, c) = (fixed(), fixed(), fixed());
    let (rows, width) = match rng.u8(..8) {
        0 | 1 => (b, c),
        2 | 3 => (Named(0), b),
        4 => (Unknown(0), Unknown(1)),
        _ => (Named(0), Named(1)),
    };
    let (float, integer) = (pick(rng, &[F32, F32, F32, F64]), pick(rng, &[I64, I64, I32, U8]));
    let any = [rows, width, a, Fixed(1), Unknown(0), Unknown(1)];
    let shapes = [
        (float, vec![rows, width]),
        (float, vec![width, pick(rng, &[a, width])]),
        (float, vec![width]),
        (integer, vec![pick(rng, &[rows, rows, width, Unknown(0)])]),
        (float, vec![pick(rng, &[Fixed(2), rows]), pick(rng, &[a, Fixed(1)]), width]),
        (pick(rng, &[Bool, integer, float]), (0..rng.u8(..3)).map(|_| pick(rng, &any)).collect()),
        // Gives both names a size, even where nothing else has them.
        (Bool, vec![Named(0), Named(1)]),
        (I64, vec![]),
    ];
    shapes.into_iter().map(|(dtype, extents)| Parameter { dtype, extents }).collect()
}

/// What is odd about the arguments of one run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Oddity {
    None,
    WrongSize,
    WrongId,
    NotANumber,
}

/// `named` are the sizes of `N` and `M`.
pub(super) fn arguments(
    rng: &mut Rng,
    parameters: &[Parameter],
    named: [usize; 2],
    oddity: Oddity,
) -> Vec<Tensor> {
    let odd_one = rng.usize(..parameters.len());
    let argument = |(position, parameter): (usize, &Parameter)| {
        let size = |extent: &Extent| match *extent {
            Extent::Fixed(size) => size,
            Extent::Named(name) | Extent::Unknown(name) => named[name],
        };
        let mut shape: Vec<_> = parameter.extents.iter().map(size).collect();
        if let Some(size) = rng.choice(&mut shape)
            && (oddity, position) == (Oddity::WrongSize, odd_one)
        {
            *size = pick(rng, &[1, *size + 1]);
        }
        tensor(rng, parameter.dtype, shape, oddity)
    };
    parameters.iter().enumerate().map(argument).collect()
}

/// Floats are eighths, so that there are ties. Some tensors repeat along an axis, so that they can
/// be passed as broadcast views.
fn tensor(rng: &mut Rng, dtype: DType, shape: Vec<usize>, oddity: Oddity) -> Tensor {
    let len = shape.iter().product();
    let mut data: Vec<_> = (0..len)
        .map(|_| match dtype {
            F32 | F64 => Number::float(f64::from(rng.i8(-16..=16)) / 8.0),
            _ if shape.is_empty() => Number::Integer(rng.i128(0..3)).cast(dtype),
            _ => Number::Integer(rng.i128(0..2)).cast(dtype),
        })
        .collect();
    if let Some(element) = rng.choice(&mut data).filter(|_| rng.bool()) {
        match oddity {
            Oddity::WrongId if dtype.is_integer() => {
                *element = Number::Integer(pick(rng, &[-1, 7, 100])).cast(dtype)
            }
            Oddity::NotANumber if dtype.is_float() => *element = Number::float(f64::NAN),
            _ => {}
        }
    }
    if let Some(axis) = rng.choice(0..shape.len()).filter(|_| rng.u8(..4) == 0) {
        let stride: usize = shape[axis + 1..].iter().product();
        (0..len).for_each(|at| data[at] = data[at - at / stride % shape[axis] * stride]);
    }
    Tensor::new(dtype, shape, data)
}
