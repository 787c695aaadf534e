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
    /// Whether it is a `&mut`.
    pub is_lent: bool,
}

impl Parameter {
    pub fn new(dtype: DType, extents: impl Into<Vec<Extent>>) -> Self {
        Self { dtype, extents: extents.into(), is_lent: false }
    }

    pub fn sizes(&self) -> Vec<String> {
        let size = |extent: &Extent| match *extent {
            Extent::Fixed(size) => size.to_string(),
            Extent::Named(name) => ["N", "M"][name].into(),
            Extent::Unknown(_) => "?".into(),
        };
        self.extents.iter().map(size).collect()
    }
}

/// The last scalar `i64` is `k`, and the others are named by their positions, in one hexadecimal
/// digit so that no name contains another.
pub(super) fn names(parameters: &[Parameter]) -> impl Iterator<Item = String> {
    let counter = parameters.iter().rposition(|x| x.dtype == I64 && x.extents.is_empty());
    (0..parameters.len())
        .map(move |i| if Some(i) == counter { "k".into() } else { format!("p{i:X}") })
}

/// `start` is what stands before the generics, such as `pub fn f`.
pub(super) fn signature(start: &str, parameters: &[Parameter], result: &str) -> String {
    let written = names(parameters).zip(parameters).map(|(name, parameter)| {
        let borrow = if parameter.is_lent { "&mut " } else { "" };
        format!("{name}: {borrow}{}[{}]", parameter.dtype, parameter.sizes().join(", "))
    });
    format!("{start}<N, M>({}) -> {result}", written.collect::<Vec<_>>().join(", "))
}

/// Parameters that share sizes, so that many pairs fit together.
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
    let mut shapes = vec![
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
    if rng.u8(..3) == 0 {
        let mut fixed = |choices: &[usize]| Fixed(pick(rng, choices));
        let (channels, filters) = (fixed(&[1, 2, 3, 4]), fixed(&[2, 4, 5]));
        let images = vec![fixed(&[1, 2]), channels, fixed(&[3, 4, 5]), width];
        let (height, length) = (fixed(&[1, 2, 3, 3]), fixed(&[1, 2, 3, 3]));
        // With as many filters as channels, one convolution can follow another.
        let filters = vec![pick(rng, &[filters, channels]), channels, height, length];
        shapes.extend([(float, images), (float, filters)]);
    }
    shapes.into_iter().map(|(dtype, extents)| Parameter::new(dtype, extents)).collect()
}

/// What is odd about the arguments of one run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Oddity {
    None,
    WrongSize,
    WrongId,
    NotANumber,
    /// The floats are not round numbers, so that few of them lie on a kink.
    NoTies,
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
            F32 | F64 if oddity == Oddity::NoTies => Number::float((rng.f32() * 4.0 - 2.0).into()),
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
