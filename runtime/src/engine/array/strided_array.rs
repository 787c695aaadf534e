//! The value that generated code passes around.

use super::layout::Layout;
use crate::engine::cpu::CACHE_LINE;
use crate::engine::memory::{Buffer, Origin, PackedKey, Packing, WeightCache, vec_with_capacity};
use crate::engine::{DType, Destination, MAX_RANK, Out, Result, Site, copy};
use crate::{Element, Storage};
use arrayvec::ArrayVec;
use ndarray::{ArrayView, ArrayViewMut, Dimension};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// What all zeros are views of. Only its address tells a blank array from the others.
static ZERO: u64 = 0;
static BLANK: u64 = 0;

/// An immutable strided view that either shares ownership of its memory or borrows it for `'a`.
///
/// Invariants:
/// - `data` is aligned, and every index within `layout` leads from it to a valid `dtype` value
///   that nothing writes while this array lives.
/// - The product of the nonzero sizes fits an `isize`.
/// - If `buffer` is unique, nothing else can see that memory.
#[derive(Clone)]
pub struct Array<'a> {
    pub(super) data: NonNull<u8>,
    pub(super) dtype: DType,
    pub(super) layout: Layout,
    pub(super) buffer: Buffer,
    /// Where the tensor that this is a view of keeps its packed copy.
    pub(super) cache: Option<&'a WeightCache>,
    pub(super) borrow: PhantomData<&'a [u8]>,
}

// SAFETY: an array is a shared borrow or an `Arc` of plain numbers.
unsafe impl Send for Array<'_> {}
// SAFETY: as above.
unsafe impl Sync for Array<'_> {}

impl<'a> Array<'a> {
    /// # Safety
    /// The invariants of the type must hold, or come to hold before anything reads it.
    #[inline]
    pub(crate) unsafe fn new(
        data: NonNull<u8>,
        dtype: DType,
        layout: Layout,
        buffer: Buffer,
    ) -> Self {
        Self { data, dtype, layout, buffer, cache: None, borrow: PhantomData }
    }

    /// Borrows row-major elements.
    #[inline(always)]
    pub fn from_slice<T: Storage>(elements: &'a [T], shape: &[usize]) -> Self {
        let layout = Layout::row_major(shape.iter().copied());
        assert_eq!(layout.len(), elements.len());
        // SAFETY: the layout covers exactly the slice, which is borrowed for `'a`.
        unsafe { Self::new(NonNull::from(elements).cast(), T::DTYPE, layout, Buffer::BORROWED) }
    }

    /// Borrows row-major elements, and lets kernels overwrite them once no other array sees them.
    pub(crate) fn lend<T: Storage>(elements: &'a mut [T], shape: &[usize]) -> Self {
        let layout = Layout::row_major(shape.iter().copied());
        assert_eq!(layout.len(), elements.len());
        let data = NonNull::from(elements).cast();
        // SAFETY: the layout covers exactly the slice, which is borrowed exclusively for `'a`.
        unsafe { Self::new(data, T::DTYPE, layout, Buffer::lent(data)) }
    }

    /// Borrows an ndarray view, whatever its strides.
    #[inline]
    pub(crate) fn from_view<T: Element, D: Dimension>(view: ArrayView<'a, T, D>) -> Self {
        let layout = view.shape().iter().copied().zip(view.strides().iter().copied()).collect();
        let data = NonNull::new(view.as_ptr().cast_mut()).expect("ndarray's pointers are not null");
        // SAFETY: ndarray keeps the same invariants for the view's lifetime.
        unsafe { Self::new(data.cast(), T::DTYPE, layout, Buffer::BORROWED) }
    }

    /// Borrows a mutable ndarray view, and [lends](Self::lend) it if it is row-major.
    #[inline]
    pub(crate) fn lend_view<T: Element, D: Dimension>(view: ArrayViewMut<'a, T, D>) -> Self {
        if !view.is_standard_layout() {
            // SAFETY: the view is given up here, so nothing writes its elements for `'a`.
            return Self::from_view(unsafe { view.raw_view().deref_into_view() });
        }
        let shape: ArrayVec<_, MAX_RANK> = view.shape().iter().copied().collect();
        Self::lend(view.into_slice().expect("row-major"), &shape)
    }

    /// Borrows one number as an array of rank 0.
    #[inline]
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        Self::from_slice(std::slice::from_ref(value), &[])
    }

    /// Zeros of any checked shape, which take no memory.
    pub fn zeros(dtype: DType, shape: &[i64]) -> Self {
        Self::repeating(&ZERO, dtype, shape)
    }

    /// Zeros that go on taking no memory in a `Tensor`, and no room in a file.
    pub fn blank(dtype: DType, shape: &[i64]) -> Self {
        Self::repeating(&BLANK, dtype, shape)
    }

    fn repeating(zero: &'static u64, dtype: DType, shape: &[i64]) -> Self {
        let dense = Layout::row_major(shape.iter().map(|&size| size as usize));
        let layout = dense.axes().map(|(size, _)| (size, 0)).collect();
        // SAFETY: every index leads to `zero`, which is a valid and aligned value of any type.
        unsafe { Self::new(NonNull::from(zero).cast(), dtype, layout, Buffer::BORROWED) }
    }

    /// Whether it is a view of [`blank`](Self::blank) zeros.
    #[inline]
    pub(crate) fn is_blank(&self) -> bool {
        self.data == NonNull::from(&BLANK).cast()
    }

    /// Lets kernels keep a packed copy of this array in `cache`.
    #[inline]
    pub(crate) fn with_cache(self, cache: &'a WeightCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// The same view, without touching the count of owners.
    #[inline]
    pub fn borrowed(&self) -> Array<'_> {
        Array { buffer: Buffer::BORROWED, ..*self }
    }

    /// The address of the first element.
    #[inline]
    pub(crate) fn data(&self) -> NonNull<u8> {
        self.data
    }

    /// The type of the elements.
    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn cache(&self) -> Option<&'a WeightCache> {
        self.cache
    }

    /// The bytes that a contiguous copy would take.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.layout.len().saturating_mul(self.dtype.width())
    }

    /// Whether it is in the memory of a `&mut` argument.
    pub(crate) fn is_lent(&self) -> bool {
        self.buffer.origin() == Some(Origin::Lent)
    }

    /// The same elements, copied unless the array owns them.
    pub(crate) fn into_owned(self, site: &Site) -> Result<Array<'static>> {
        if !matches!(self.buffer.origin(), Some(Origin::Pool | Origin::Vec)) {
            return self.copied(site);
        }
        let Self { data, dtype, layout, buffer, .. } = self;
        Ok(Array { data, dtype, layout, buffer, cache: None, borrow: PhantomData })
    }

    /// A copy of this weight that starts on a cache line, from its tensor's [`WeightCache`]. `None` if
    /// the array is aligned already, is neither row-major nor column-major, or the cache keeps no copy.
    pub(crate) fn kept_aligned(&self, site: &Site) -> Option<Array<'static>> {
        let (address, bytes) = (self.data.addr().get(), self.bytes());
        let is_dense = || {
            self.layout.is_row_major() || Layout::from_iter(self.layout.axes().rev()).is_row_major()
        };
        let cache = self.cache.filter(|_| address % CACHE_LINE != 0 && is_dense())?;
        let fill = |buffer: &Buffer| {
            // SAFETY: the elements are so many consecutive bytes, and the buffer is new and as long.
            unsafe { self.data.copy_to_nonoverlapping(buffer.start(), bytes) };
            Ok(())
        };
        let key = PackedKey::new(Packing::Aligned, address, [(bytes, 1)]);
        let buffer = cache.get_or_pack(key, bytes, &fill, site)?;
        // SAFETY: the buffer has a copy of the bytes that this layout covers.
        Some(unsafe { Array::new(buffer.start(), self.dtype, self.layout, buffer) })
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.sizes()
    }

    /// The shape as users see it. The last axis of a quantised array counts words, and not elements.
    #[inline]
    pub(crate) fn logical_shape(&self) -> ArrayVec<usize, MAX_RANK> {
        let mut shape: ArrayVec<_, MAX_RANK> = self.shape().iter().copied().collect();
        shape.last_mut().into_iter().for_each(|last| *last = self.dtype.logical_size(*last));
        shape
    }

    /// The size of one axis. The mask tells LLVM that it is not negative, so that arithmetic on
    /// it needs fewer checks for overflow.
    #[inline]
    pub fn extent(&self, axis: usize) -> i64 {
        self.shape()[axis] as i64 & i64::MAX
    }

    /// The elements, if they lie in row-major order. Panics if they are not `T`s.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        assert_eq!(self.dtype, T::DTYPE);
        // SAFETY: a row-major layout covers `len` consecutive elements, which are `T`s.
        self.layout.is_row_major().then(|| unsafe {
            std::slice::from_raw_parts(self.data.cast().as_ptr(), self.layout.len())
        })
    }

    /// The elements of a matrix of this shape, if they lie column after column.
    #[inline]
    pub(crate) fn as_column_major<T: Storage>(&self, [rows, cols]: [usize; 2]) -> Option<&[T]> {
        assert_eq!(self.dtype, T::DTYPE);
        let is_dense = self.shape() == [rows, cols] && self.layout.strides() == [1, rows as isize];
        // SAFETY: those strides cover `rows * cols` consecutive elements, which are `T`s.
        is_dense
            .then(|| unsafe { std::slice::from_raw_parts(self.data.cast().as_ptr(), rows * cols) })
    }

    /// The only element.
    #[inline]
    pub fn item<T: Element>(&self) -> T {
        self.as_slice().expect("one element")[0]
    }

    /// Whether a kernel may write over it, for an output with this destination.
    #[inline]
    pub(crate) fn can_overwrite(&mut self, destination: Destination) -> bool {
        let suits = match destination {
            Destination::Temporary => self.buffer.origin() != Some(Origin::Lent),
            Destination::Argument => true,
            Destination::Result => self.buffer.origin() == Some(Origin::Vec),
        };
        suits && self.buffer.is_unique() && self.layout.is_row_major()
    }

    /// The same elements, copied if they are in the memory of a `&mut` argument.
    pub fn unlent(self, site: &Site) -> Result<Self> {
        if self.is_lent() { self.copied(site) } else { Ok(self) }
    }

    /// A row-major copy in a temporary buffer.
    pub fn copied(&self, site: &Site) -> Result<Array<'static>> {
        Ok(copy(self, Out::like(self, Destination::Temporary, site)?))
    }

    /// The same array in row-major order, copied only if it must be.
    #[inline]
    pub fn row_major(&self, site: &Site) -> Result<Array<'_>> {
        if self.layout.is_row_major() { Ok(self.borrowed()) } else { self.copied(site) }
    }

    /// The elements in row-major order, without a copy if [`Out::result`] made them.
    pub(crate) fn into_vec<T: Storage>(mut self, site: &Site) -> Result<Vec<T>> {
        assert_eq!(self.dtype, T::DTYPE);
        let len = self.layout.len();
        if self.layout.is_row_major()
            && let Some(block) = self.buffer.release(self.data, align_of::<T>())
        {
            // SAFETY: the global allocator made this memory for so many elements of this alignment,
            // the first `len` are initialised, and the buffer has just given it up.
            return Ok(unsafe {
                Vec::from_raw_parts(self.data.cast().as_ptr(), len, block.size() / size_of::<T>())
            });
        }
        let mut vec = vec_with_capacity::<T>(len, site)?;
        copy(&self, Out::from_uninit(&mut vec.spare_capacity_mut()[..len], self.shape()));
        // SAFETY: `copy` returned, so it filled all `len` elements.
        unsafe { vec.set_len(len) };
        Ok(vec)
    }
}
