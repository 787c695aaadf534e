//! Stored arguments and results. Every element is a word: an `f64`'s bits, or a widened integer.

use shapewise::ndarray::{ArrayD, ArrayView, Axis, Dimension, Slice};
use shapewise::{Element, ErrorKind, Shape, Tensor};

pub struct Run {
    pub seed: u64,
    pub arguments: Vec<Stored>,
    /// The call must give an `Error` of one of these kinds, or succeed if there are none.
    pub errors: Vec<ErrorKind>,
    /// Each result and then each `&mut` argument, with its tolerance. If the call must fail, these
    /// are the values that a `&mut` argument may be left with.
    pub expected: Vec<(f64, Stored)>,
    pub probes: Vec<Probe>,
}

/// The derivative of the first result in one direction, by finite differences.
pub struct Probe {
    pub derivative: f64,
    pub tolerance: f64,
    /// One part for each of the other results, which are the gradients. An empty part is all zeros.
    pub direction: Vec<Stored>,
}

#[derive(PartialEq)]
pub struct Stored {
    is_float: bool,
    pub words: ArrayD<u64>,
}

pub fn read(path: &str) -> Vec<Run> {
    let bytes = std::fs::read(path).unwrap();
    let words = &mut bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let next = |words: &mut dyn Iterator<Item = u64>| words.next().unwrap();
    let tensor = |words: &mut dyn Iterator<Item = u64>| {
        let (is_float, rank) = (next(words) == 1, next(words));
        let shape: Vec<_> = (0..rank).map(|_| next(words) as usize).collect();
        Stored { is_float, words: ArrayD::from_shape_simple_fn(shape, || next(words)) }
    };
    let mut runs = Vec::new();
    while let Some(seed) = words.next() {
        let kinds = [(1, ErrorKind::Shape), (2, ErrorKind::Index), (4, ErrorKind::Value)];
        let bits = next(words);
        let errors = kinds.iter().filter(|(bit, _)| bits & bit != 0).map(|x| x.1).collect();
        let (arguments, results, probes) = (next(words), next(words), next(words));
        let arguments = (0..arguments).map(|_| tensor(words)).collect();
        let expected = (0..results).map(|_| (f64::from_bits(next(words)), tensor(words))).collect();
        let probe = |_| Probe {
            derivative: f64::from_bits(next(words)),
            tolerance: f64::from_bits(next(words)),
            direction: (0..next(words)).map(|_| tensor(words)).collect(),
        };
        runs.push(Run {
            seed,
            arguments,
            errors,
            expected,
            probes: (0..probes).map(probe).collect(),
        });
    }
    runs
}

impl Stored {
    pub fn dot(&self, other: &Self) -> f64 {
        let pairs = self.words.iter().zip(&other.words);
        pairs.map(|(&a, &b)| f64::from_bits(a) * f64::from_bits(b)).sum()
    }

    pub fn compare(&self, expected: &Self, tolerance: f64) -> Result<(), String> {
        let (shape, wanted) = (self.words.shape(), expected.words.shape());
        if (self.is_float, shape) != (expected.is_float, wanted) {
            return Err(format!("has the wrong type, or shape {shape:?} for {wanted:?}"));
        }
        for (at, (&got, &expected)) in self.words.iter().zip(&expected.words).enumerate() {
            let (a, b) = (f64::from_bits(got), f64::from_bits(expected));
            if got == expected {
            } else if !self.is_float {
                return Err(format!("has {} at {at}, not {}", got as i64, expected as i64));
            } else if !((a - b).abs() <= tolerance || a.is_nan() && b.is_nan()) {
                return Err(format!("has {a} at {at}, not within {tolerance:e} of {b}"));
            }
        }
        Ok(())
    }
}

/// The sign and payload of a NaN are not defined.
fn float_word(x: impl Into<f64>) -> u64 {
    Some(x.into()).filter(|x| !x.is_nan()).unwrap_or(f64::NAN).to_bits()
}

pub trait Word: Element {
    const IS_FLOAT: bool;
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! words {
    ($($T:ty),* => $is_float:literal, $to:expr, $from:expr) => {$(
        impl Word for $T {
            const IS_FLOAT: bool = $is_float;
            fn to_word(self) -> u64 {
                $to(self)
            }
            fn from_word(word: u64) -> Self {
                $from(word) as Self
            }
        }
    )*};
}
words!(f32, f64 => true, float_word, f64::from_bits);
words!(i16, i32, i64, u8, u64 => false, |x| i128::from(x) as u64, u64::from);
words!(bool => false, u64::from, |word| word != 0);

impl<T: Word, S: Shape> From<Tensor<T, S>> for Stored {
    fn from(tensor: Tensor<T, S>) -> Self {
        Self { is_float: T::IS_FLOAT, words: tensor.view().into_dyn().mapv(T::to_word) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Contiguous,
    Transposed,
    Reversed,
    /// With a stride of 0 along each axis whose slices are all the same.
    Broadcast,
}

impl Layout {
    pub const ALL: [Self; 4] =
        [Self::Contiguous, Self::Transposed, Self::Reversed, Self::Broadcast];

    /// A view through which the same elements are read in another order. It undoes itself.
    fn turn<T, D: Dimension>(self, mut view: ArrayView<T, D>) -> ArrayView<T, D> {
        match self {
            Self::Transposed => view = view.reversed_axes(),
            Self::Reversed => view.slice_each_axis_inplace(|_| Slice::new(0, None, -1)),
            _ => {}
        }
        view
    }
}

pub struct Argument<'a>(pub &'a Stored, pub Layout);

/// An argument's elements, in memory as its layout wants them.
pub struct Held<T> {
    memory: ArrayD<T>,
    shape: Vec<usize>,
    layout: Layout,
}

impl Argument<'_> {
    /// A `&mut` argument is a `Tensor`, which has only one layout.
    pub fn owned<T: Word, S: Shape<Index = [usize; R]>, const R: usize>(&self) -> Tensor<T, S> {
        let words = &self.0.words;
        let elements = words.iter().map(|&word| T::from_word(word)).collect();
        Tensor::from_vec(words.shape().try_into().unwrap(), elements).unwrap()
    }

    pub fn held<T: Word>(&self) -> Held<T> {
        let Self(Stored { words, .. }, layout) = *self;
        let mut kept = layout.turn(words.view());
        for axis in (0..words.ndim()).map(Axis) {
            if matches!(layout, Layout::Broadcast)
                && kept.len_of(axis) > 1
                && kept.axis_iter(axis).all(|slice| slice == kept.index_axis(axis, 0))
            {
                kept.collapse_axis(axis, 0);
            }
        }
        let memory = kept.as_standard_layout().mapv(T::from_word);
        Held { memory, shape: words.shape().to_vec(), layout }
    }
}

impl<T> Held<T> {
    pub fn view<D: Dimension>(&self) -> ArrayView<'_, T, D> {
        let view = match self.layout {
            Layout::Broadcast => self.memory.broadcast(&*self.shape).unwrap(),
            layout => layout.turn(self.memory.view()),
        };
        view.into_dimensionality().unwrap()
    }
}
