//! Working memory from the pool.

use crate::engine::memory::Buffer;
use crate::engine::{Result, Site};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A vector of fixed capacity that is under the allocation limit, and free once the pool is warm.
pub(super) struct Scratch<T> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    _memory: Buffer,
}

impl<T: Copy> Scratch<T> {
    pub fn with_capacity(capacity: usize, site: &Site) -> Result<Self> {
        const { assert!(align_of::<T>() <= 64) };
        let memory = Buffer::pooled(capacity.saturating_mul(size_of::<T>()), site)?;
        Ok(Self { start: memory.start().cast(), len: 0, capacity, _memory: memory })
    }

    pub fn filled(value: T, len: usize, site: &Site) -> Result<Self> {
        let mut scratch = Self::with_capacity(len, site)?;
        // SAFETY: the memory has room for `len` elements.
        (0..len).for_each(|i| unsafe { scratch.start.add(i).write(value) });
        scratch.len = len;
        Ok(scratch)
    }

    /// Appends as many of `values` as there is room for.
    #[inline(always)]
    pub fn extend(&mut self, values: impl Iterator<Item = T>) {
        let mut len = self.len;
        for value in values.take(self.capacity - len) {
            // SAFETY: `take` keeps it within the capacity.
            unsafe { self.start.add(len).write(value) };
            len += 1;
        }
        self.len = len;
    }

    /// Panics if it is full.
    #[inline]
    pub fn push(&mut self, value: T) {
        assert!(self.len < self.capacity);
        // SAFETY: checked just above.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
    }
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Sync> Sync for Scratch<T> {}

impl<T> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements have been written.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and nothing else sees the buffer.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
