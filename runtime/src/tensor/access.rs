//! Indexing, iteration, and the way to ndarray's methods.

use crate::{Dim, Element, Shape, Tensor};
use ndarray::ArrayRef;
use ndarray::linalg::Dot;
use std::ops::{Deref, Index, IndexMut};
use std::slice;

/// There is no `DerefMut`, since ndarray could then permute the axes. Use [`Tensor::view_mut`].
impl<T: Element, S: Shape> Deref for Tensor<T, S> {
    type Target = ArrayRef<T, S::Ix>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.array
    }
}

/// The argument of ndarray's `dot` is generic, so Rust does not dereference a tensor there.
impl<T: Element, D, S: Shape> Dot<Tensor<T, S>> for ArrayRef<T, D>
where
    Self: Dot<ArrayRef<T, S::Ix>>,
{
    type Output = <Self as Dot<ArrayRef<T, S::Ix>>>::Output;

    fn dot(&self, tensor: &Tensor<T, S>) -> <Self as Dot<Tensor<T, S>>>::Output {
        <Self as Dot<ArrayRef<T, S::Ix>>>::dot(self, tensor)
    }
}

impl<T: Element, S: Shape> Tensor<T, S> {
    /// The elements in row-major order, to change.
    pub fn iter_mut(&mut self) -> slice::IterMut<'_, T> {
        self.as_mut_slice().iter_mut()
    }

    /// The element at `index` to change, or `None` if that is out of range.
    pub fn get_mut(&mut self, index: S::Index) -> Option<&mut T> {
        self.offset_within(index).map(|offset| &mut self.as_mut_slice()[offset])
    }

    #[inline]
    fn offset_within(&self, index: S::Index) -> Option<usize> {
        let shape = self.shape();
        let mut axes = index.as_ref().iter().zip(shape.as_ref());
        axes.try_fold(0, |offset, (position, size)| {
            (position < size).then(|| offset * size + position)
        })
    }

    #[inline]
    #[track_caller]
    fn offset(&self, index: S::Index) -> usize {
        let Some(offset) = self.offset_within(index) else {
            panic!("index {index:?} is outside a tensor of shape {:?}", self.shape())
        };
        offset
    }
}

/// Implements indexing by `$index`, which `$whole` turns into an array of positions.
macro_rules! indexed {
    ($([$($generics:tt)*] $shape:ty, |$name:ident: $index:ty| $whole:expr;)*) => {$(
        impl<T: Element, $($generics)*> Index<$index> for Tensor<T, $shape> {
            type Output = T;

            #[inline]
            fn index(&self, $name: $index) -> &T {
                &self.as_slice()[self.offset($whole)]
            }
        }

        impl<T: Element, $($generics)*> IndexMut<$index> for Tensor<T, $shape> {
            #[inline]
            fn index_mut(&mut self, $name: $index) -> &mut T {
                let offset = self.offset($whole);
                &mut self.as_mut_slice()[offset]
            }
        }
    )*};
}

indexed! {
    [S: Shape<Index = [usize; R]>, const R: usize] S, |index: [usize; R]| index;
    [N: Dim] (N,), |position: usize| [position];
}

/// The elements in row-major order, whatever the rank.
impl<T: Element, S: Shape> IntoIterator for Tensor<T, S> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.into_vec().into_iter()
    }
}

impl<'a, T: Element, S: Shape> IntoIterator for &'a Tensor<T, S> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.as_slice().iter()
    }
}

impl<'a, T: Element, S: Shape> IntoIterator for &'a mut Tensor<T, S> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}
