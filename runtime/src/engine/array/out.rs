//! Where a kernel writes.

use super::layout::Layout;
use super::word::uninit_words;
use crate::Storage;
use crate::engine::cpu::CACHE_LINE;
use crate::engine::memory::Buffer;
use crate::engine::threads::{for_rows, loop_nanoseconds};
use crate::engine::{Array, DType, Result, Site, copy, require_shape};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

/// Exclusive row-major memory that may be uninitialised. Only filling it yields an [`Array`], so
/// generated code needs neither `unsafe` nor a pass that zeroes it.
pub struct Out<'a> {
    /// Not to be read unless `initialised`.
    pub(super) target: Array<'a>,
    pub(super) initialised: bool,
}

/// What a kernel's output is for, which decides whose memory it may take over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// A temporary. It must not overwrite a `&mut` argument, which the caller sees after an error.
    Temporary,
    /// The new value of a `&mut` argument, which may overwrite the old value.
    Argument,
    /// A result, which must be in memory that can be handed to the caller without a copy.
    Result,
}

impl<'a> Out<'a> {
    /// Memory from the pool.
    pub fn temporary(dtype: DType, shape: &[i64], site: &Site) -> Result<Self> {
        require_shape(dtype, shape, site)?;
        Self::allocate(dtype, shape.iter().map(|&size| size as usize), Destination::Temporary, site)
    }

    /// Memory that can be handed to the caller without a copy.
    pub fn result(dtype: DType, shape: &[i64], site: &Site) -> Result<Self> {
        require_shape(dtype, shape, site)?;
        Self::allocate(dtype, shape.iter().map(|&size| size as usize), Destination::Result, site)
    }

    /// New memory of the same type and shape as `array`.
    pub(super) fn like(array: &Array<'_>, destination: Destination, site: &Site) -> Result<Self> {
        Self::allocate(array.dtype, array.shape().iter().copied(), destination, site)
    }

    #[inline]
    fn allocate(
        dtype: DType,
        sizes: impl Iterator<Item = usize>,
        destination: Destination,
        site: &Site,
    ) -> Result<Self> {
        let layout = Layout::row_major(sizes);
        let bytes = layout.len().saturating_mul(dtype.width());
        let buffer = match destination {
            Destination::Result => Buffer::for_vec(bytes, dtype.width(), site)?,
            Destination::Temporary | Destination::Argument => Buffer::pooled(bytes, site)?,
        };
        // SAFETY: the buffer has the bytes of this layout, and nothing reads it unfilled.
        let target = unsafe { Array::new(buffer.start(), dtype, layout, buffer) };
        Ok(Self { target, initialised: false })
    }

    /// Memory that holds the elements of `array`: the array's own if `destination` allows
    /// that, or else a copy.
    pub fn over(mut array: Array<'a>, destination: Destination, site: &Site) -> Result<Self> {
        if !array.can_overwrite(destination) {
            array = copy(&array, Self::like(&array, destination, site)?);
        }
        array.cache = None;
        Ok(Self { target: array, initialised: true })
    }

    /// Memory for what replaces `old` without reading it: its own, if `destination` and `shape` allow.
    pub fn instead_of(
        mut old: Array<'a>,
        destination: Destination,
        shape: &[i64],
        site: &Site,
    ) -> Result<Self> {
        let sizes = shape.iter().map(|&size| size as usize);
        if old.shape().iter().copied().eq(sizes.clone()) && old.can_overwrite(destination) {
            return Ok(Self { target: Array { cache: None, ..old }, initialised: false });
        }
        require_shape(old.dtype, shape, site)?;
        Self::allocate(old.dtype, sizes, destination, site)
    }

    pub(crate) fn from_uninit<T: Storage>(
        memory: &'a mut [MaybeUninit<T>],
        shape: &[usize],
    ) -> Self {
        let layout = Layout::row_major(shape.iter().copied());
        assert_eq!(layout.len(), memory.len());
        let data = NonNull::from(memory).cast();
        // SAFETY: the layout covers exactly `memory`, and nothing reads it before it is filled.
        let target = unsafe { Array::new(data, T::DTYPE, layout, Buffer::BORROWED) };
        Self { target, initialised: false }
    }

    #[inline]
    pub(crate) fn data(&self) -> NonNull<u8> {
        self.target.data
    }

    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.target.dtype
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.target.layout
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        self.target.shape()
    }

    #[inline]
    pub(crate) fn extent(&self, axis: usize) -> i64 {
        self.target.extent(axis)
    }

    /// Whether it holds old elements, as it does after [`over`](Self::over).
    #[inline]
    pub(crate) fn initialised(&self) -> bool {
        self.initialised
    }

    /// The memory as an array, for code that writes through an array's address and layout.
    ///
    /// # Safety
    /// Nothing may read an element of it that is not initialised.
    #[inline]
    pub(crate) unsafe fn target(&self) -> &Array<'a> {
        &self.target
    }

    /// A part of the memory, which starts `offset` elements in.
    ///
    /// # Safety
    /// The part must lie within the memory, and nothing else may use it while the result lives.
    /// Unless its layout is row-major, it may only be written through that layout.
    #[inline]
    pub(crate) unsafe fn part(&self, offset: isize, layout: Layout) -> Out<'_> {
        // SAFETY: the caller keeps the part within the memory.
        let data = unsafe { self.data().offset(offset * self.dtype().width() as isize) };
        Out {
            target: Array { data, layout, ..self.target.borrowed() },
            initialised: self.initialised,
        }
    }

    /// Memory for what replaces `array` in a loop that reads each element before it writes it. That
    /// is the array's own memory if `destination` allows that.
    ///
    /// # Safety
    /// `array` may then change, so only that loop may read it.
    pub(crate) unsafe fn replacing(
        array: &mut Array<'a>,
        destination: Destination,
        site: &Site,
    ) -> Result<Self> {
        match array.can_overwrite(destination) {
            true => Ok(Self { target: Array { cache: None, ..array.clone() }, initialised: true }),
            false => Self::like(array, destination, site),
        }
    }

    /// The same memory, holding zeros.
    pub(crate) fn zeroed(mut self) -> Self {
        let bytes = uninit_words::<u8>(&mut self);
        let time = loop_nanoseconds(bytes.len(), 0, 1);
        // Zero bytes are a value of every type.
        for_rows(bytes, CACHE_LINE, time, |_, lines| lines.fill(MaybeUninit::new(0)));
        Self { initialised: true, ..self }
    }

    /// The elements. Panics unless they are [`initialised`](Self::initialised).
    pub(crate) fn into_array(self) -> Array<'a> {
        assert!(self.initialised);
        self.target
    }

    /// The memory. Panics if it is not for `T`s.
    #[inline]
    pub(crate) fn as_uninit<T: Storage>(&mut self) -> &mut [MaybeUninit<T>] {
        assert_eq!(self.target.dtype, T::DTYPE);
        // The caller could write uninitialised values.
        self.initialised = false;
        let Array { data, layout, .. } = &self.target;
        // SAFETY: the memory is exclusive and row-major.
        unsafe { std::slice::from_raw_parts_mut(data.cast().as_ptr(), layout.len()) }
    }

    /// # Safety
    /// Every element must have been written, unless the memory was `initialised` already.
    #[inline]
    pub(crate) unsafe fn assume_filled(self) -> Array<'a> {
        self.target
    }
}
