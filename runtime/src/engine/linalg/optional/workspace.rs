//! Matrices and stacks for faer in scratch memory, and copies to and from them.

use crate::engine::array::chunks;
use crate::engine::cpu::{CACHE_LINE, Real};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use faer::dyn_stack::{MemStack, StackReq};
use faer::traits::RealField;
use faer::{MatMut, MatRef};
use std::mem::MaybeUninit;

/// The side of the squares in which a matrix is transposed. Their rows may all fall in one set of
/// the L1 cache, so more would evict each other.
const COPY_TILE: usize = 8;
/// The rows that a transposing copy finishes together, which stay in the L2 cache meanwhile.
const COPY_BAND: usize = 256;

/// `f32` or `f64`.
pub(super) trait Field: Real + RealField {}

impl Field for f32 {}
impl Field for f64 {}

/// A column-major matrix, which faer prefers. It starts as zeros.
pub(super) struct Columns<T> {
    elements: Scratch<T>,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<T: Field> Columns<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        // An odd number of cache lines keeps long columns from competing for sets of the cache.
        let line = CACHE_LINE / size_of::<T>();
        let stride = if rows < 4 * line { rows } else { (rows.div_ceil(line) | 1) * line };
        let elements = Scratch::zeroed(stride.saturating_mul(columns), site)?;
        Ok(Self { elements, rows, columns, stride })
    }

    pub fn view(&self) -> MatRef<'_, T> {
        let Self { elements, rows, columns, stride } = self;
        MatRef::from_column_major_slice_with_stride(elements, *rows, *columns, *stride)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let Self { elements, rows, columns, stride } = self;
        MatMut::from_column_major_slice_with_stride_mut(elements, *rows, *columns, *stride)
    }

    /// The elements from one column to the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    pub fn elements_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }

    pub fn column(&self, j: usize) -> &[T] {
        &self.elements[j * self.stride..][..self.rows]
    }

    pub fn column_mut(&mut self, j: usize) -> &mut [T] {
        &mut self.elements[j * self.stride..][..self.rows]
    }

    /// It must not be wide.
    pub fn set_identity(&mut self) {
        self.elements.fill(T::default());
        (0..self.columns).for_each(|j| self.column_mut(j)[j] = T::nearest(1.0));
    }

    /// Whether the first of a column's elements of greatest magnitude is negative.
    pub fn leans_negative(&self, j: usize) -> bool {
        let greater = |best: T, &x: &T| if x.magnitude() > best.magnitude() { x } else { best };
        self.column(j).iter().fold(T::default(), greater) < T::default()
    }

    /// It subtracts from 0, so that no element becomes a negative zero.
    pub fn negate(&mut self, j: usize) {
        self.column_mut(j).iter_mut().for_each(|x| *x = T::default() - *x);
    }

    /// Multiplies by the power of two that brings the largest element near 1, so that no square
    /// overflows or vanishes. Gives that power, or `None` if an element is not finite.
    pub fn normalise(&mut self) -> Option<f64> {
        let mut largest = [T::default(); 16];
        // An infinity or a NaN makes its lane NaN, where it stays.
        let mut faults = largest;
        let mut visit = |group: &[T]| {
            for ((&x, largest), fault) in group.iter().zip(&mut largest).zip(&mut faults) {
                *largest = if x.magnitude() > *largest { x.magnitude() } else { *largest };
                *fault += x * T::default();
            }
        };
        let (groups, rest) = self.elements.as_chunks::<16>();
        groups.iter().for_each(|group| visit(group));
        visit(rest);
        if faults.iter().any(|fault| fault.widened().is_nan()) {
            return None;
        }
        let largest = largest.iter().map(|x| x.widened()).fold(0.0, f64::max);
        let least = if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let scale = 1.0 / power_of_two_below(largest.clamp(least, 1.0 / least));
        self.elements.iter_mut().for_each(|x| *x *= T::nearest(scale));
        Some(scale)
    }
}

/// The working memory of faer's functions.
pub(super) struct Stack {
    memory: Scratch<u8>,
    bytes: usize,
}

impl Stack {
    pub fn new(needed: StackReq, site: &Site) -> Result<Self> {
        let bytes = needed.unaligned_bytes_required();
        Ok(Self { memory: Scratch::with_capacity(bytes, site)?, bytes })
    }

    pub fn get(&mut self) -> &mut MemStack {
        let data = self.memory.data().cast::<MaybeUninit<u8>>();
        // SAFETY: the scratch memory has this capacity, and is borrowed mutably.
        MemStack::new(unsafe { std::slice::from_raw_parts_mut(data, self.bytes) })
    }
}

/// One item's part of a result, as a matrix.
pub(super) fn result<T>(elements: &mut [T], rows: usize, columns: usize) -> MatMut<'_, T> {
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

/// Copies between matrices of any layouts and types. Panics unless their shapes agree.
pub(super) fn copy<S: Real, T: Real>(from: MatRef<'_, S>, to: MatMut<'_, T>) {
    assert_eq!(from.shape(), to.shape());
    // The inner loop goes down columns, so those must be the lines of `to`, unless there is one.
    let is_by_rows = to.nrows() == 1 || (to.ncols() > 1 && to.row_stride() != 1);
    let (from, mut to) =
        if is_by_rows { (from.transpose(), to.transpose_mut()) } else { (from, to) };
    let (rows, columns) = to.shape();
    let convert = |x: S| T::nearest(x.widened());
    if let (Some(from), Some(mut to)) =
        (from.try_as_col_major(), to.as_mut().try_as_col_major_mut())
    {
        for j in 0..columns {
            let target = to.as_mut().col_mut(j).as_slice_mut();
            target.iter_mut().zip(from.col(j).as_slice()).for_each(|(y, &x)| *y = convert(x));
        }
        return;
    }
    for band in chunks(0..rows, COPY_BAND) {
        for group in chunks(0..columns, COPY_TILE) {
            for tile in chunks(band.clone(), COPY_TILE) {
                for j in group.clone() {
                    for i in tile.clone() {
                        // SAFETY: the index is within both matrices.
                        unsafe { *to.as_mut().ptr_at_mut(i, j) = convert(*from.ptr_at(i, j)) };
                    }
                }
            }
        }
    }
}

/// Clears the elements below the diagonal.
pub(super) fn keep_upper<T: Field>(mut matrix: MatMut<'_, T>) {
    for j in 0..matrix.ncols().min(matrix.nrows()) {
        matrix.as_mut().get_mut(j + 1.., j).fill(T::default());
    }
}

/// The greatest power of two that is at most `x`, within the range where it has a reciprocal.
pub(super) fn power_of_two_below(x: f64) -> f64 {
    f64::from_bits((x.to_bits() >> 52).clamp(1, 2045) << 52)
}

pub(super) fn multiply<T: Field>(matrix: MatMut<'_, T>, factor: f64) {
    for column in matrix.col_iter_mut() {
        column.iter_mut().for_each(|x| *x = T::nearest(x.widened() * factor));
    }
}

/// The results for a matrix that has an element that is not finite.
pub(super) fn fill_with_nan<T: Field, const N: usize>(results: [&mut [T]; N]) -> Result<()> {
    results.into_iter().for_each(|result| result.fill(T::nearest(f64::NAN)));
    Ok(())
}
