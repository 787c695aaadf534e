//! A contraction, seen as a batch of matmuls `c = a b`.

use crate::engine::array::{Axes, Layout};
use crate::engine::cpu::array_of;
use crate::engine::{Array, DType, Out};
use std::ops::Range;

/// A batch of matrices in memory.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub data: *mut u8,
    pub batch: Axes,
    pub rows: Axes,
    pub columns: Axes,
}

impl Operand {
    #[inline(always)]
    pub fn at(data: *mut u8) -> Self {
        Self { data, batch: Axes::none(), rows: Axes::none(), columns: Axes::none() }
    }

    /// One matrix, whose rows are the first `summed` axes of `array`.
    pub fn of_weights(array: &Array<'_>, summed: usize) -> Self {
        let mut operand = Self::at(array.data().as_ptr());
        operand.push_axes(array.layout(), 0, summed);
        operand
    }

    /// The matrices in the last two axes of `array`.
    pub fn of_matrices(array: &Array<'_>) -> Self {
        let batch = array.shape().len().checked_sub(2).expect("matrices");
        let mut operand = Self::at(array.data().as_ptr());
        operand.batch = array.layout().axes().take(batch).collect();
        operand.push_axes(array.layout(), batch, batch + 1);
        operand
    }

    /// Takes the axes from `start` to `split` as rows, and the rest as columns.
    #[inline]
    fn push_axes(&mut self, layout: &Layout, start: usize, split: usize) {
        for (axis, (size, stride)) in layout.axes().enumerate().skip(start) {
            if axis < split { &mut self.rows } else { &mut self.columns }.push(size, stride);
        }
    }

    #[inline]
    pub fn matrix<T>(&self, item: usize) -> Matrix<'_, T> {
        let data = self.data.cast::<T>().wrapping_offset(self.batch.offset(item));
        Matrix { data, rows: &self.rows, columns: &self.columns }
    }

    pub fn transpose(&mut self) {
        std::mem::swap(&mut self.rows, &mut self.columns);
    }
}

/// One matrix of an [`Operand`].
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    pub data: *mut T,
    pub rows: &'a Axes,
    pub columns: &'a Axes,
}

impl<T> Matrix<'_, T> {
    #[inline]
    pub fn transposed(self) -> Self {
        Self { data: self.data, rows: self.columns, columns: self.rows }
    }

    #[inline]
    pub fn address(&self, row: usize, column: usize) -> *mut T {
        self.data.wrapping_offset(self.rows.offset(row) + self.columns.offset(column))
    }

    /// Where `len` rows from `first` on begin. The last is repeated to fill the array.
    #[inline(always)]
    pub fn row_starts<const N: usize>(&self, first: usize, len: usize) -> [*mut T; N] {
        array_of(|i| self.data.wrapping_offset(self.rows.offset(first + i.min(len - 1))))
    }
}

/// The three operands.
///
/// The kernels need it to be *valid*: their sizes agree, and none but the depth is 0; `a` and `b`
/// can be read at every index; no two indices of `c` share an element; and nothing else touches the
/// elements of `c` that a kernel is to write.
pub(super) struct Problem {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    /// The type of the elements of `a` and `c`.
    pub dtype: DType,
    /// Whether `c` is the transpose of the result. If not, its columns are contiguous.
    pub is_swapped: bool,
}

// SAFETY: an operand only describes memory. Reading or writing that memory is `unsafe`.
unsafe impl Sync for Operand {}

/// The share of a problem that one call of a kernel computes. Only its depth may be empty.
pub(super) struct Piece {
    pub items: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The terms of each sum.
    pub depth: Range<usize>,
    /// The `data` of `c`, or of the partial sums that stand in for it.
    pub c: *mut u8,
}

impl Problem {
    #[inline(always)]
    pub fn at(a: &Array<'_>, b: &Array<'_>, out: &Out<'_>) -> Self {
        let (a, b, c) = (a.data().as_ptr(), b.data().as_ptr(), out.data().as_ptr());
        let (dtype, is_swapped) = (out.dtype(), false);
        Self { a: Operand::at(a), b: Operand::at(b), c: Operand::at(c), dtype, is_swapped }
    }

    /// Groups the axes of `a` and `b`, whose shapes have been checked to agree.
    #[inline]
    pub fn group(&mut self, a: &Layout, b: &Layout, batch: usize, summed: usize) {
        let split = a.sizes().len() - summed;
        self.b.push_axes(b, batch, batch + summed);
        let (m, n) = (a.sizes()[batch..split].iter().product::<usize>(), self.b.columns.len);
        for (axis, (size, stride)) in a.axes().enumerate().take(batch) {
            let inner: usize = a.sizes()[axis + 1..split].iter().product();
            let (b_stride, c_stride) = (b.strides()[axis], (inner * n) as isize);
            if b_stride == 0 {
                // These items share `b`, so they are one matmul with more rows.
                self.a.rows.push(size, stride);
                self.c.rows.push(size, c_stride);
            } else {
                self.a.batch.push(size, stride);
                self.b.batch.push(size, b_stride);
                self.c.batch.push(size, c_stride);
            }
        }
        self.a.push_axes(a, batch, split);
        self.c.rows.push(m, n as isize);
        self.c.columns.push(n, 1);
    }

    /// The number of items, and the rows, depth and columns of each.
    #[inline]
    pub fn sizes(&self) -> [usize; 4] {
        [self.c.batch.len, self.a.rows.len, self.b.rows.len, self.b.columns.len]
    }

    /// Makes this the matmul of the transposes in the other order, which gives the transpose of
    /// `c`.
    pub fn swap_operands(&mut self) {
        std::mem::swap(&mut self.a, &mut self.b);
        [&mut self.a, &mut self.b, &mut self.c].into_iter().for_each(Operand::transpose);
        self.is_swapped = !self.is_swapped;
    }

    /// The matrix to which a piece writes one item.
    #[inline]
    pub fn result<T>(&self, piece: &Piece, item: usize) -> Matrix<'_, T> {
        let data = piece.c.cast::<T>().wrapping_offset(self.c.batch.offset(item));
        Matrix { data, rows: &self.c.rows, columns: &self.c.columns }
    }

    #[inline]
    pub fn result_start<T>(&self) -> *mut T {
        self.c.data.cast()
    }
}
