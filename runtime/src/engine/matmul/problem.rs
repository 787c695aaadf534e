//! A contraction, seen as a batch of matrix products `c = a b`.

use crate::engine::array::Axes;
use crate::engine::{Array, Out};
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
        operand.push_axes(array, 0, summed);
        operand
    }

    /// The matrices in the last two axes of `array`.
    pub fn of_matrices(array: &Array<'_>) -> Self {
        let batch = array.shape().len().checked_sub(2).expect("matrices");
        let mut operand = Self::at(array.data().as_ptr());
        array
            .layout()
            .axes()
            .take(batch)
            .for_each(|(size, stride)| operand.batch.push(size, stride));
        operand.push_axes(array, batch, batch + 1);
        operand
    }

    /// Takes the axes of `array` from `start` to `split` as rows, and the rest as columns.
    #[inline]
    fn push_axes(&mut self, array: &Array<'_>, start: usize, split: usize) {
        for (axis, (size, stride)) in array.layout().axes().enumerate().skip(start) {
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
        std::array::from_fn(|i| self.data.wrapping_offset(self.rows.offset(first + i.min(len - 1))))
    }

    /// Whether the columns are every other element, and those between belong to the matrix too.
    /// That is so for windows that move two at a time, and lets whole vectors be loaded.
    #[inline]
    pub fn has_readable_gaps(&self) -> bool {
        self.columns.step == 2 && self.rows.has_runs_of(2)
    }
}

/// The three operands. No two indices of `c` share an element, and its columns are dense for every
/// kernel but `stream`.
///
/// The kernels' contract is that the problem is *live*: no size is 0, `a` and `b` can be read at
/// every index, and nothing else touches the elements of `c` that the kernel is to write.
pub(crate) struct Problem {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
}

// SAFETY: an operand only describes memory. Using it is `unsafe`, under the contract above.
unsafe impl Sync for Operand {}

/// The part of a problem that one call of a kernel computes.
#[derive(Clone)]
pub(crate) struct Piece<T> {
    pub items: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The terms of each sum.
    pub depth: Range<usize>,
    /// Stands in for the `data` of `c`.
    pub c: *mut T,
}

impl<T> Piece<T> {
    /// The corner whose sides are multiples of `units`, what is beside it, and what is below both.
    pub fn cut_to(&self, [height, width]: [usize; 2]) -> [Option<Self>; 3] {
        let Self { rows, columns, .. } = self;
        let (bottom, right) = (rows.end - rows.len() % height, columns.end - columns.len() % width);
        [
            (rows.start..bottom, columns.start..right),
            (rows.start..bottom, right..columns.end),
            (bottom..rows.end, columns.clone()),
        ]
        .map(|(rows, columns)| {
            let is_empty = rows.is_empty() || columns.is_empty();
            (!is_empty).then(|| Self { rows, columns, ..self.cast() })
        })
    }

    pub fn cast<U>(&self) -> Piece<U> {
        let [items, rows, columns, depth] =
            [&self.items, &self.rows, &self.columns, &self.depth].map(Range::clone);
        Piece { items, rows, columns, depth, c: self.c.cast() }
    }
}

impl Problem {
    #[inline(always)]
    pub fn at(a: &Array<'_>, b: &Array<'_>, out: &Out<'_>) -> Self {
        let (a, b, c) = (a.data().as_ptr(), b.data().as_ptr(), out.data().as_ptr());
        Self { a: Operand::at(a), b: Operand::at(b), c: Operand::at(c) }
    }

    /// Groups the axes of `a` and `b`, whose shapes have been checked to agree.
    #[inline]
    pub fn group(&mut self, a: &Array<'_>, b: &Array<'_>, batch: usize, summed: usize) {
        let split = a.shape().len() - summed;
        self.b.push_axes(b, batch, batch + summed);
        let (m, n) = (a.shape()[batch..split].iter().product::<usize>(), self.b.columns.len);
        for (axis, (size, stride)) in a.layout().axes().enumerate().take(batch) {
            let inner: usize = a.shape()[axis + 1..split].iter().product();
            let (b_stride, c_stride) = (b.layout().strides()[axis], (inner * n) as isize);
            if b_stride == 0 {
                // These products share `b`, so they are one product with more rows.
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

    /// The number of products, and the rows, depth and columns of each.
    #[inline]
    pub fn sizes(&self) -> [usize; 4] {
        [self.c.batch.len, self.a.rows.len, self.b.rows.len, self.b.columns.len]
    }

    /// Whether this is a column-major matrix times a vector.
    #[inline]
    pub fn sums_columns(&self) -> bool {
        self.c.columns.len == 1 && self.c.rows.is_dense() && self.a.rows.has_runs_of(4)
    }

    /// Makes this the product of the transposes, in the other order.
    #[inline]
    pub fn transpose(&mut self) {
        std::mem::swap(&mut self.a, &mut self.b);
        [&mut self.a, &mut self.b, &mut self.c].into_iter().for_each(Operand::transpose);
    }

    /// The three matrices of one product.
    #[inline]
    pub fn matrices<T>(&self, piece: &Piece<T>, item: usize) -> [Matrix<'_, T>; 3] {
        let data = piece.c.wrapping_offset(self.c.batch.offset(item));
        let c = Matrix { data, rows: &self.c.rows, columns: &self.c.columns };
        [self.a.matrix(item), self.b.matrix(item), c]
    }
}
