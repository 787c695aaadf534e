//! A tensor's elements, whose memory returns to the pool if it came from there.

use crate::engine::memory::recycle_vec;
use ndarray::{Array, Dimension};
use std::ops::{Deref, DerefMut};

pub(super) struct Elements<T, D: Dimension> {
    /// `None` only once it has been taken.
    array: Option<Array<T, D>>,
    /// Whether a graph function made it, and so is likely to want as much memory again.
    pub is_result: bool,
}

impl<T, D: Dimension> Elements<T, D> {
    #[inline]
    pub fn into_inner(mut self) -> Array<T, D> {
        self.array.take().expect("it is taken once")
    }
}

impl<T, D: Dimension> From<Array<T, D>> for Elements<T, D> {
    #[inline]
    fn from(array: Array<T, D>) -> Self {
        Self { array: Some(array), is_result: false }
    }
}

impl<T, D: Dimension> Deref for Elements<T, D> {
    type Target = Array<T, D>;

    #[inline]
    fn deref(&self) -> &Array<T, D> {
        self.array.as_ref().expect("it has not been taken")
    }
}

impl<T, D: Dimension> DerefMut for Elements<T, D> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Array<T, D> {
        self.array.as_mut().expect("it has not been taken")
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
