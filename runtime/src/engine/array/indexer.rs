//! Reading and writing a few elements of an array at a time, as a loop in generated code does.
//!
//! The type, the rank and the layout are checked once, before the loop. What is left for each pass
//! is a bounds check and a load or a store.

use crate::Element;
use crate::engine::{Array, DType, Destination, Out, Result, Site};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// The elements of an array of rank `R`, with any strides.
///
/// Invariant: every index below `sizes` leads from `data` to a `T` that is borrowed for `'a`.
#[derive(Clone, Copy)]
pub struct Indexer<'a, T, const R: usize> {
    data: NonNull<T>,
    sizes: [u64; R],
    strides: [isize; R],
    borrow: PhantomData<&'a [T]>,
}

/// One axis of a part: the axis of the array that it walks, its size, and its step.
pub type PartAxis = (usize, usize, i64);

impl<'a> Array<'a> {
    /// Panics unless it holds `T`s and has these sizes. The caller's own numbers are kept, so that
    /// LLVM can drop a bounds check that the caller has made already.
    #[inline(always)]
    pub fn indexer<T: Element, const R: usize>(&self, sizes: [i64; R]) -> Indexer<'_, T, R> {
        assert!(self.dtype == T::DTYPE && self.shape().len() == R);
        let (mut checked, mut strides) = ([0; R], [0; R]);
        for axis in 0..R {
            assert!(sizes[axis] >= 0 && self.shape()[axis] as u64 == sizes[axis] as u64);
            (checked[axis], strides[axis]) = (sizes[axis] as u64, self.layout.strides()[axis]);
        }
        Indexer { data: self.data.cast(), sizes: checked, strides, borrow: PhantomData }
    }

    /// The same elements in row-major memory that nothing else sees: its own if `destination`
    /// allows that, or else a copy.
    pub fn exclusive(self, destination: Destination, site: &Site) -> Result<Self> {
        Out::over(self, destination, site).map(Out::into_array)
    }

    /// The `len` elements of an [`exclusive`](Self::exclusive) array. Panics if it is not one.
    #[inline(always)]
    pub fn as_mut_slice<T: Element>(&mut self, len: i64) -> &mut [T] {
        let data = self.exclusive_data(T::DTYPE, len);
        // SAFETY: these are `len` consecutive `T`s, which only this array sees. It is borrowed
        // mutably for as long as the slice lives, so it cannot be read or shared meanwhile.
        unsafe { std::slice::from_raw_parts_mut(data.cast().as_ptr(), len as usize) }
    }

    fn exclusive_data(&mut self, dtype: DType, len: i64) -> NonNull<u8> {
        assert!(self.dtype == dtype && self.layout.len() as u64 == len as u64);
        assert!(len == 0 || self.can_overwrite(Destination::Argument), "an exclusive array");
        self.cache = None;
        self.data
    }
}

impl<T: Element, const R: usize> Indexer<'_, T, R> {
    /// One element. Panics if the index is out of bounds.
    #[inline(always)]
    pub fn get(self, index: [i64; R]) -> T {
        let mut offset = 0;
        #[allow(clippy::needless_range_loop, reason = "a counted loop unrolls most surely")]
        for axis in 0..R {
            assert!((index[axis] as u64) < self.sizes[axis]);
            offset += index[axis] as isize * self.strides[axis];
        }
        // SAFETY: the index is below `sizes`.
        unsafe { self.data.offset(offset).read() }
    }

    /// A row-major copy of the `N` elements that `axes` walk from `start`. Panics if any is out
    /// of bounds.
    #[inline(always)]
    pub fn part<const N: usize, const P: usize>(
        self,
        start: [i64; R],
        axes: [PartAxis; P],
    ) -> [T; N] {
        // How far the part reaches before and after its start, along each axis of the array.
        let mut reach = [[0u64; 2]; R];
        let (mut strides, mut count) = ([0isize; P], 1usize);
        for (position, (axis, size, step)) in axes.into_iter().enumerate() {
            let side = &mut reach[axis][usize::from(step > 0)];
            let steps = size.saturating_sub(1) as u64;
            *side = side.saturating_add(steps.saturating_mul(step.unsigned_abs()));
            strides[position] = self.strides[axis].wrapping_mul(step as isize);
            count = count.saturating_mul(size);
        }
        assert!(count == N && N > 0 && P > 0);
        let mut first = 0;
        for axis in 0..R {
            let (at, size, [before, after]) = (start[axis] as u64, self.sizes[axis], reach[axis]);
            assert!(at < size && before <= at && after < size - at);
            first += at as isize * self.strides[axis];
        }
        let (mut out, len, step) = ([T::default(); N], axes[P - 1].1, strides[P - 1]);
        for row in 0..N / len {
            let (mut offset, mut rest) = (first, row);
            for position in (0..P - 1).rev() {
                offset += (rest % axes[position].1) as isize * strides[position];
                rest /= axes[position].1;
            }
            // SAFETY: the part stays within `sizes`, and this is one of its elements.
            let element =
                |i: usize, step| unsafe { self.data.offset(offset + i as isize * step).read() };
            let line = &mut out[row * len..][..len];
            // With a constant step, a row is loaded as vectors. A shorter one is not worth the branch.
            // These are plain loops, since `for_each` may stay a call that knows neither constant.
            if len >= 4 && step == 1 {
                for (i, place) in line.iter_mut().enumerate() {
                    *place = element(i, 1);
                }
            } else {
                for (i, place) in line.iter_mut().enumerate() {
                    *place = element(i, step);
                }
            }
        }
        out
    }
}
