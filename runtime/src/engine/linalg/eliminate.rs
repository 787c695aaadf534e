//! Factoring one matrix in place. Each step halves its range again and again, so that nearly all
//! of the arithmetic is done by matmuls.

use super::pivots::Factors;
use crate::engine::array::{Axes, chunks};
use crate::engine::cpu::Real;
use crate::engine::matmul::{Operand, Panels, pack, subtract_matmul};
use crate::engine::{Error, Site};
use std::ops::Range;

/// Up to this many rows or columns are eliminated one by one, since a matmul would not fill a
/// vector.
const LEAF: usize = 8;
/// Cholesky updates this many rows at a time. Fewer would skip more of the lower triangle, but pack
/// the other operand more often.
const BAND_ROWS: usize = 96;

pub(super) enum Failure {
    /// The matrix has no such factor.
    Pivot,
    /// A matmul was refused memory.
    Matmul(Error),
}

pub(super) type Outcome = Result<(), Failure>;

/// A row-major matrix that is being factored: a square, and beside it any right-hand sides.
pub(super) struct Factorisation<'a, T> {
    pub elements: &'a mut [T],
    pub rows: usize,
    pub width: usize,
    pub site: &'a Site,
}

/// The two halves of a range, unless it is a leaf.
fn bisect(range: &Range<usize>) -> Option<[Range<usize>; 2]> {
    let middle = range.start + (range.len() / 2).next_multiple_of(LEAF);
    (range.len() > LEAF).then_some([range.start..middle, middle..range.end])
}

impl<T: Real> Factorisation<'_, T> {
    #[inline]
    pub fn at(&self, row: usize, column: usize) -> T {
        self.elements[row * self.width + column]
    }

    /// Copies in one of `matrices`, or its transpose, starting at `column`.
    ///
    /// # Safety
    /// The item must be readable, and hold `T`s.
    #[inline]
    pub unsafe fn load(
        &mut self,
        matrices: &Operand,
        item: usize,
        column: usize,
        transposed: bool,
    ) {
        let matrix = matrices.matrix::<T>(item);
        let matrix = if transposed { matrix.transposed() } else { matrix };
        let (rows, columns) = (0..self.rows, 0..matrix.columns.len);
        assert!(matrix.rows.len == self.rows && column + columns.end <= self.width);
        let data = self.elements[..self.rows * self.width][column..].as_mut_ptr();
        // SAFETY: the matrix is readable, and fits from `column` on.
        unsafe {
            if self.rows > LEAF {
                return pack(matrix, rows, columns, Panels { data, width: self.width, stride: 0 });
            }
            for i in rows {
                columns.clone().for_each(|j| *data.add(i * self.width + j) = *matrix.address(i, j));
            }
        }
    }

    /// Replaces `columns`, which lie beside the square, with the solution for them.
    pub fn solve(&mut self, columns: Range<usize>) -> Outcome {
        self.decompose(0..self.rows)?;
        self.require_pivots(Factors::Lu)?;
        self.substitute_forward(0..self.rows, &columns)?;
        self.substitute_back(0..self.rows, &columns)
    }

    /// Turns `columns` into their part of the LU factors, swapping whole rows to pivot.
    pub fn decompose(&mut self, columns: Range<usize>) -> Outcome {
        if let Some([left, right]) = bisect(&columns) {
            self.decompose(left.clone())?;
            self.substitute_forward(left.clone(), &right)?;
            self.subtract_block(&(right.start..self.rows), &left, &right, false)?;
            return self.decompose(right);
        }
        let width = self.width;
        for j in columns.clone() {
            let (mut best, mut largest) = (j, self.at(j, j).magnitude());
            for i in j + 1..self.rows {
                let size = self.at(i, j).magnitude();
                // A NaN is taken as the pivot, so that it spreads rather than seem singular.
                if size > largest || size.partial_cmp(&size).is_none() {
                    (best, largest) = (i, size);
                }
            }
            if largest == T::default() {
                return Err(Failure::Pivot);
            }
            let (row, below) = self.elements[j * width..].split_at_mut(width);
            if best != j {
                row.swap_with_slice(&mut below[(best - j - 1) * width..][..width]);
            }
            let (pivot, rest) = (row[j], &row[j + 1..columns.end]);
            for i in 0..self.rows - j - 1 {
                let other = &mut below[i * width + j..][..=rest.len()];
                let factor = other[0] / pivot;
                other[0] = factor;
                other[1..].iter_mut().zip(rest).for_each(|(x, &y)| *x -= factor * y);
            }
        }
        Ok(())
    }

    /// Divides `columns` by the lower triangle on `rows`, whose diagonal is taken as ones.
    pub fn substitute_forward(&mut self, rows: Range<usize>, columns: &Range<usize>) -> Outcome {
        if let Some([upper, lower]) = bisect(&rows) {
            self.substitute_forward(upper.clone(), columns)?;
            self.subtract_block(&lower, &upper, columns, false)?;
            return self.substitute_forward(lower, columns);
        }
        for i in rows.clone() {
            self.subtract_rows(i, rows.start..i, columns, false);
        }
        Ok(())
    }

    /// Divides `columns` by the upper triangle on `rows`.
    pub fn substitute_back(&mut self, rows: Range<usize>, columns: &Range<usize>) -> Outcome {
        if let Some([upper, lower]) = bisect(&rows) {
            self.substitute_back(lower.clone(), columns)?;
            self.subtract_block(&upper, &lower, columns, false)?;
            return self.substitute_back(upper, columns);
        }
        for i in rows.clone().rev() {
            self.subtract_rows(i, i + 1..rows.end, columns, false);
            self.divide_row(i, self.at(i, i), columns);
        }
        Ok(())
    }

    /// Turns `rows` into their part of the upper Cholesky factor, using the upper triangle alone.
    pub fn cholesky(&mut self, rows: Range<usize>) -> Outcome {
        if let Some([upper, lower]) = bisect(&rows) {
            self.cholesky(upper.clone())?;
            // Bands of rows skip most of the lower triangle.
            for band in chunks(lower.clone(), BAND_ROWS) {
                self.subtract_block(&band, &upper, &(band.start..self.rows), true)?;
            }
            return self.cholesky(lower);
        }
        for i in rows.clone() {
            self.subtract_rows(i, rows.start..i, &(i..self.rows), true);
            let square = Some(self.at(i, i)).filter(|&square| square > T::default());
            let root = square.ok_or(Failure::Pivot)?.root();
            self.elements[i * self.width + i] = root;
            self.divide_row(i, root, &(i + 1..self.rows));
        }
        Ok(())
    }

    /// [`Self::subtract_block`] for one row and a few terms.
    #[inline(always)]
    fn subtract_rows(
        &mut self,
        row: usize,
        terms: Range<usize>,
        columns: &Range<usize>,
        transposed: bool,
    ) {
        for p in terms {
            let span =
                |row: usize| row * self.width + columns.start..row * self.width + columns.end;
            let factor = if transposed { self.at(p, row) } else { self.at(row, p) };
            let rows = self.elements.get_disjoint_mut([span(row), span(p)]);
            let [target, source] = rows.expect("two different rows");
            target.iter_mut().zip(source).for_each(|(x, y)| *x -= factor * *y);
        }
    }

    #[inline]
    fn divide_row(&mut self, row: usize, divisor: T, columns: &Range<usize>) {
        self.elements[row * self.width..][columns.clone()].iter_mut().for_each(|x| *x /= divisor);
    }

    /// Subtracts from the block `[rows, columns]` the product of `[rows, terms]`, or if
    /// `transposed` of the transpose of `[terms, rows]`, and `[terms, columns]`. Panics if a block
    /// is out of bounds, or if the one that is written overlaps another.
    fn subtract_block(
        &mut self,
        rows: &Range<usize>,
        terms: &Range<usize>,
        columns: &Range<usize>,
        transposed: bool,
    ) -> Outcome {
        if rows.is_empty() || terms.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let is_apart = |other: &Range<usize>| terms.end <= other.start || other.end <= terms.start;
        assert!(is_apart(rows) && is_apart(columns));
        assert!(rows.end.max(terms.end) <= self.rows && self.rows.max(columns.end) <= self.width);
        assert!(self.rows.checked_mul(self.width).is_some_and(|len| len <= self.elements.len()));
        let (data, width, site) = (self.elements.as_mut_ptr(), self.width, self.site);
        let block = |rows: &Range<usize>, columns: &Range<usize>| Operand {
            data: data.wrapping_add(rows.start * width + columns.start).cast(),
            batch: Axes::none(),
            rows: Axes::single(rows.len(), width as isize),
            columns: Axes::single(columns.len(), 1),
        };
        let mut a = if transposed { block(terms, rows) } else { block(rows, terms) };
        if transposed {
            a.transpose();
        }
        // SAFETY: the blocks are within the matrix, and `terms` meets neither of the other ranges,
        // so the block that is written is apart from those that are read.
        unsafe { subtract_matmul::<T>([a, block(terms, columns), block(rows, columns)], site) }
            .map_err(Failure::Matmul)
    }
}
