//! A tensor's elements, whose memory returns to the pool if it came from there.

use crate::engine::memory::recycle_vec;
use ndarray::{Array, Dimension};
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

pub(super) struct Elements<T, D: Dimension> {
    /// `None` if they are blank, or once it has been taken.
    array: Option<Array<T, D>>,
    blank: Option<Box<Blank<T, D>>>,
    /// Whether a graph function made it, and so is likely to want as much memory again.
    pub is_result: bool,
}

/// Zeros that get memory only when Rust code asks for them, such as a frozen field's gradient.
struct Blank<T, D: Dimension> {
    sizes: D,
    zeros: OnceLock<Array<T, D>>,
}

impl<T: Clone + Default, D: Dimension> Elements<T, D> {
    pub fn blank(sizes: D) -> Self {
        let blank = Some(Box::new(Blank { sizes, zeros: OnceLock::new() }));
        Self { array: None, blank, is_result: false }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.array.is_none()
    }

    /// The size of each axis. Blank elements stay without memory.
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        self.array.as_ref().map_or_else(|| self.unwrap_blank().sizes.slice(), Array::shape)
    }

    #[inline]
    pub fn into_inner(mut self) -> Array<T, D> {
        self.array.take().unwrap_or_else(|| take_zeros(&mut self.blank))
    }

    #[inline]
    fn unwrap_blank(&self) -> &Blank<T, D> {
        self.blank.as_ref().expect("they have not been taken")
    }
}

impl<T: Clone + Default, D: Dimension> Blank<T, D> {
    #[cold]
    fn zeros(&self) -> &Array<T, D> {
        self.zeros.get_or_init(|| Array::from_elem(self.sizes.clone(), T::default()))
    }
}

#[cold]
fn take_zeros<T: Clone + Default, D: Dimension>(
    blank: &mut Option<Box<Blank<T, D>>>,
) -> Array<T, D> {
    let Blank { sizes, zeros } = *blank.take().expect("they are taken once");
    zeros.into_inner().unwrap_or_else(|| Array::from_elem(sizes, T::default()))
}

impl<T, D: Dimension> From<Array<T, D>> for Elements<T, D> {
    #[inline]
    fn from(array: Array<T, D>) -> Self {
        Self { array: Some(array), blank: None, is_result: false }
    }
}

impl<T: Clone + Default, D: Dimension> Clone for Elements<T, D> {
    fn clone(&self) -> Self {
        self.array
            .clone()
            .map_or_else(|| Self::blank(self.unwrap_blank().sizes.clone()), Self::from)
    }
}

impl<T: Clone + Default, D: Dimension> Deref for Elements<T, D> {
    type Target = Array<T, D>;

    #[inline]
    fn deref(&self) -> &Array<T, D> {
        self.array.as_ref().unwrap_or_else(|| self.unwrap_blank().zeros())
    }
}

impl<T: Clone + Default, D: Dimension> DerefMut for Elements<T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Array<T, D> {
        self.array.get_or_insert_with(|| take_zeros(&mut self.blank))
    }
}

impl<T, D: Dimension> Drop for Elements<T, D> {
    #[inline]
    fn drop(&mut self) {
        if let Some(array) = self.array.take_if(|_| self.is_result) {
            recycle_vec(array.into_raw_vec_and_offset().0);
        }
    }
}
