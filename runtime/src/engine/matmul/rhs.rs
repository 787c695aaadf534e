//! The right operand, as the float kernels read it.
//!
//! They compute in `f32` or `f64`, but `b` may be stored in any form that can be widened to that:
//! half floats, or small integers with a scale for each block of terms. Such a form implements
//! [`Rhs`], and is widened in registers or a block at a time, so it is never copied whole. Its
//! sizes and strides, counted in elements, stay in the `b` of the `Problem`, which picks the
//! kernel. `gemm` and `skinny` read `a` through the same trait.

use super::pack::{Panels, pack};
use super::prefetch::PrefetchRegion;
use super::problem::Matrix;
use crate::engine::cpu::{Real, load, prefetch};
use fearless_simd::Simd;
use std::ops::Range;

/// One matrix whose elements can be read as `T`s.
pub(crate) trait Rhs<T: Real>: Copy {
    type Row: RhsRow<T>;
    /// Whether it is stored as `T`s.
    const IS_PLAIN: bool = false;

    /// The same memory, with rows and columns exchanged.
    fn transposed(self) -> Self;

    /// A row from `column` on. It can be read only if the columns are contiguous.
    fn row(self, row: usize, column: usize) -> Self::Row;

    /// Widens a block into the start of `to`.
    ///
    /// # Safety
    /// The block must be within the matrix, and its place in `to` writable.
    unsafe fn pack(self, rows: Range<usize>, columns: Range<usize>, to: Panels<T>);

    /// How many elements are stored in so many bytes.
    fn elements_in(self, bytes: usize) -> usize {
        bytes / size_of::<T>()
    }

    /// The memory that holds a block, if it is regular enough to prefetch.
    fn region(self, rows: Range<usize>, columns: Range<usize>) -> Option<PrefetchRegion>;

    /// The matrix itself, if it is stored as `T`s. Kernels then skip some packing. The `batched`
    /// kernel, whose matrices are too small to be weights, takes nothing else.
    fn as_plain(&self) -> Option<Matrix<'_, T>> {
        None
    }
}

/// Contiguous elements of an [`Rhs`], which `gemv` and `skinny` read in place.
pub(crate) trait RhsRow<T: Real>: Copy {
    /// Widens the vector that starts `at` elements on.
    ///
    /// # Safety
    /// All of its elements must be within the row.
    unsafe fn load<S: Simd>(self, simd: S, at: usize) -> T::Wide<S>;

    /// Prefetches the memory `at` elements on, which may be past the row.
    fn prefetch(self, at: isize);
}

impl<T: Real> Rhs<T> for Matrix<'_, T> {
    type Row = *const T;
    const IS_PLAIN: bool = true;

    #[inline(always)]
    fn transposed(self) -> Self {
        Matrix::transposed(self)
    }

    #[inline(always)]
    fn row(self, row: usize, column: usize) -> *const T {
        self.data.wrapping_offset(self.rows.offset(row)).wrapping_add(column)
    }

    #[inline]
    unsafe fn pack(self, rows: Range<usize>, columns: Range<usize>, to: Panels<T>) {
        // SAFETY: `pack` has the same conditions.
        unsafe { pack(self, rows, columns, to) }
    }

    fn region(self, rows: Range<usize>, columns: Range<usize>) -> Option<PrefetchRegion> {
        let start = self.address(rows.start, columns.start);
        match [self.rows.step, self.columns.step] {
            _ if !(self.rows.is_single() && self.columns.is_single()) => None,
            [step, 1] => Some(PrefetchRegion::new(start, rows.len(), columns.len(), step)),
            [1, step] => Some(PrefetchRegion::new(start, columns.len(), rows.len(), step)),
            _ => None,
        }
    }

    #[inline(always)]
    fn as_plain(&self) -> Option<Matrix<'_, T>> {
        Some(*self)
    }
}

impl<T: Real> RhsRow<T> for *const T {
    #[inline(always)]
    unsafe fn load<S: Simd>(self, simd: S, at: usize) -> T::Wide<S> {
        // SAFETY: the vector is within the row.
        unsafe { load(simd, self.add(at)) }
    }

    #[inline(always)]
    fn prefetch(self, at: isize) {
        prefetch(self.wrapping_offset(at));
    }
}
