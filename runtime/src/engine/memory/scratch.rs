//! Working memory from the pool.

use super::Buffer;
use crate::Element;
use crate::engine::{Result, Site};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A vector of fixed capacity that is under the allocation limit, and free once the pool is warm.
pub(crate) struct Scratch<T> {
    data: NonNull<T>,
    len: usize,
    capacity: usize,
    _memory: Buffer,
}

impl<T: Copy> Scratch<T> {
    pub fn with_capacity(capacity: usize, site: &Site) -> Result<Self> {
        const { assert!(align_of::<T>() <= 64) };
        let bytes = capacity.saturating_mul(size_of::<T>());
        let memory = if bytes == 0 { Buffer::BORROWED } else { Buffer::pooled(bytes, site)? };
        let data = if bytes == 0 { NonNull::dangling() } else { memory.start().cast() };
        Ok(Self { data, len: 0, capacity, _memory: memory })
    }

    /// The start of its whole capacity, for a kernel to write through.
    #[inline]
    pub fn data(&self) -> *mut T {
        self.data.as_ptr()
    }

    /// So much of the room after its elements. Panics if there is less.
    #[cfg(feature = "fft")]
    pub fn spare(&mut self, len: usize) -> &mut [std::mem::MaybeUninit<T>] {
        assert!(len <= self.capacity - self.len);
        // SAFETY: it is within the capacity, and nothing else sees the buffer.
        unsafe { std::slice::from_raw_parts_mut(self.data().add(self.len).cast(), len) }
    }

    pub fn filled(value: T, len: usize, site: &Site) -> Result<Self> {
        let mut scratch = Self::with_capacity(len, site)?;
        scratch.extend((0..len).map(|_| value));
        Ok(scratch)
    }

    /// Appends as many of `values` as there is room for.
    #[inline(always)]
    pub fn extend(&mut self, values: impl Iterator<Item = T>) {
        let mut len = self.len;
        for value in values.take(self.capacity - len) {
            // SAFETY: `take` keeps it within the capacity.
            unsafe { self.data.add(len).write(value) };
            len += 1;
        }
        self.len = len;
    }

    /// Panics if it is full.
    #[inline]
    pub fn push(&mut self, value: T) {
        assert!(self.len < self.capacity);
        self.extend(std::iter::once(value));
    }
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Sync> Sync for Scratch<T> {}

impl<T> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements have been written.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and nothing else sees the buffer.
        unsafe { std::slice::from_raw_parts_mut(self.data.as_ptr(), self.len) }
    }
}

impl<T: Element> Scratch<T> {
    pub fn zeroed(len: usize, site: &Site) -> Result<Self> {
        Self::filled(T::default(), len, site)
    }
}
