//! Datasets of what is in memory or comes from an iterator.

use crate::datasets::elements::for_tuples;
use crate::datasets::pipe::{Item, Origin, Source, Stage};
use crate::datasets::{Dataset, IntoElement};
use crate::engine::{Error, ErrorKind, Result, Site};
use crate::{Dim, Element, Shape, Tensor};
use std::sync::Arc;

const FROM_SLICES: &Site = &Site::library("from_slices");

impl<T: Send + 'static> Dataset<T> {
    /// The slices along the first axis of a tensor, or of each tensor in a tuple. A borrowed tensor
    /// is copied.
    ///
    /// # Errors
    /// If the first axes differ in size.
    pub fn from_slices<S: Slices<Slice = T>>(tensors: S) -> Result<Self> {
        let (count, slice) = tensors.slicer()?;
        let slice = Arc::new(slice);
        Ok(Self::from_generator(move || {
            let slice = slice.clone();
            (0..count).map(move |index| slice(index))
        }))
    }

    /// The items of an iterator, which are elements or `Result`s, read as they are needed.
    ///
    /// It lasts for one pass, and a second is an error: see
    /// [`from_generator`](Self::from_generator).
    #[expect(clippy::should_implement_trait, reason = "`FromIterator` could not be lazy")]
    pub fn from_iter<I>(items: I) -> Self
    where
        I: IntoIterator<Item: IntoElement<T>, IntoIter: Send + 'static>,
    {
        let mut items = Some(items.into_iter());
        Self::generated(move || items.take())
    }

    /// The items of the iterator that `generator` makes, anew for each pass.
    pub fn from_generator<I>(mut generator: impl FnMut() -> I + Send + 'static) -> Self
    where
        I: IntoIterator<Item: IntoElement<T>, IntoIter: Send + 'static>,
    {
        Self::generated(move || Some(generator().into_iter()))
    }

    fn generated<I>(generator: impl FnMut() -> Option<I> + Send + 'static) -> Self
    where
        I: Iterator<Item: IntoElement<T>> + Send + 'static,
    {
        Self::new(Source::default(), Generated { generator, items: None, count: 0 })
    }
}

struct Generated<G, I> {
    /// Gives `None` if it has no further pass.
    generator: G,
    items: Option<I>,
    count: u64,
}

impl<T, G, I> Stage<T> for Generated<G, I>
where
    G: FnMut() -> Option<I> + Send,
    I: Iterator<Item: IntoElement<T>> + Send,
{
    fn next(&mut self, _: &Source) -> Option<Item<T>> {
        let origin = Origin { number: self.count, ..Origin::default() };
        self.count += 1;
        if origin.number == 0 {
            self.items = (self.generator)();
            if self.items.is_none() {
                let predicate = "can be read only once; to repeat, use `Dataset::from_generator`";
                let site = Site::library("Dataset::from_iter");
                return Some(Err(Error::at(&site, ErrorKind::Value, predicate)));
            }
        }
        Some(self.items.as_mut()?.next()?.into_element().map(|element| (element, origin)))
    }

    fn rewind(&mut self, _: u64) {
        (self.items, self.count) = (None, 0);
    }
}

/// Makes the slice at an index.
type Slicer<T> = Box<dyn Fn(usize) -> Result<T> + Send + Sync>;

/// What [`Dataset::from_slices`] takes: a tensor of rank 1 or more, or a tuple of them.
#[diagnostic::on_unimplemented(
    message = "`from_slices` cannot slice `{Self}`",
    note = "it takes a tensor of rank 1 or more, or a tuple of them"
)]
pub trait Slices {
    /// The same without the first axis.
    type Slice: 'static;

    #[doc(hidden)]
    fn slicer(self) -> Result<(usize, Slicer<Self::Slice>)>;
}

macro_rules! tensors {
    ($(($($axis:ident)*))*) => {$(
        impl<T: Element, N: Dim, $($axis: Dim),*> Slices for Tensor<T, (N, $($axis),*)> {
            type Slice = Tensor<T, ($($axis,)*)>;

            fn slicer(self) -> Result<(usize, Slicer<Self::Slice>)> {
                Ok(rows(self))
            }
        }
    )*};
}

tensors!(()(A)(A B)(A B C)(A B C D)(A B C D E)(A B C D E F)(A B C D E F G));

fn rows<T: Element, S: Shape, Row: Shape>(tensor: Tensor<T, S>) -> (usize, Slicer<Tensor<T, Row>>) {
    let shape = tensor.shape();
    let len: usize = shape.as_ref()[1..].iter().product();
    let row = move |index: usize| {
        let elements = tensor.as_slice()[index * len..][..len].to_vec();
        Tensor::checked(&tensor.shape().as_ref()[1..], elements, FROM_SLICES)
    };
    (shape.as_ref()[0], Box::new(row))
}

impl<S: Slices + Clone> Slices for &S {
    type Slice = S::Slice;

    fn slicer(self) -> Result<(usize, Slicer<S::Slice>)> {
        S::clone(self).slicer()
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        impl<$($member: Slices),*> Slices for ($($member,)*) {
            type Slice = ($($member::Slice,)*);

            fn slicer(self) -> Result<(usize, Slicer<Self::Slice>)> {
                let members = ($(self.$index.slicer()?,)*);
                let count = common_count(&[$(members.$index.0),*])?;
                Ok((count, Box::new(move |index| Ok(($((members.$index.1)(index)?,)*)))))
            }
        }
    };
}

for_tuples!(tuple);

fn common_count(counts: &[usize]) -> Result<usize> {
    let first = counts[0];
    let Some(other) = counts.iter().find(|&&count| count != first) else { return Ok(first) };
    let predicate = format!("needs axis 0 of each tensor to agree, but has {first} and {other}");
    Err(Error::at(FROM_SLICES, ErrorKind::Shape, predicate))
}
