//! The QR of a matrix whose rows each fit a few vectors.
//!
//! A column has a lane, so a reflector is applied to all of them at once, and no sum goes across a
//! vector. At these sizes a block of reflectors spends most of its time on setting up its matmuls.

use super::workspace::Field;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site, vectorized};
use faer::linalg::householder::make_householder_in_place;
use faer::{ColMut, MatRef};

/// The most columns. Each row is padded to this, so that it has no loop.
const WIDTH: usize = 32;
/// The most rows. With more, the matrix and its reflectors would leave the L1 cache.
const MOST_ROWS: usize = 96;
/// A matrix with fewer columns would be mostly padding.
const FEWEST_COLUMNS: usize = 6;

/// The memory for factoring matrices of one size.
pub(super) struct NarrowQr<T> {
    rows: Scratch<[T; WIDTH]>,
    /// One after another, each as long as a column. Reflector `j` starts with a 1 in row `j`.
    vectors: Scratch<T>,
}

pub(super) fn is_narrow(rows: usize, columns: usize) -> bool {
    rows <= MOST_ROWS && (FEWEST_COLUMNS..=WIDTH).contains(&columns)
}

impl<T: Field> NarrowQr<T> {
    pub fn new(rows: usize, columns: usize, site: &Site) -> Result<Self> {
        Ok(Self {
            rows: Scratch::filled([T::default(); WIDTH], rows, site)?,
            vectors: Scratch::zeroed(rows * rows.min(columns), site)?,
        })
    }

    /// Writes the factors of `a` in row-major order, over zeros.
    pub fn factor(&mut self, a: MatRef<'_, T>, [q, r]: [&mut [T]; 2]) {
        let ((m, n), rows, one) = (a.shape(), &mut *self.rows, T::nearest(1.0));
        for (row, given) in rows.iter_mut().zip(a.row_iter()) {
            *row = [T::default(); WIDTH];
            row.iter_mut().zip(given.iter()).for_each(|(to, &x)| *to = x);
        }
        let mut scales = [T::default(); WIDTH];
        for (j, (vector, r)) in
            self.vectors.chunks_exact_mut(m).zip(r.chunks_exact_mut(n)).enumerate()
        {
            let (vector, rows) = (&mut vector[j..], &mut rows[j..]);
            vector.iter_mut().zip(&*rows).for_each(|(to, row)| *to = row[j]);
            r[j] = std::mem::replace(&mut vector[0], one);
            let tail = ColMut::from_slice_mut(&mut vector[1..]);
            scales[j] = one / make_householder_in_place(&mut r[j], tail).tau;
            reflect(vector, scales[j], rows, j);
            r[j + 1..].copy_from_slice(&rows[0][j + 1..n]);
        }
        let k = m.min(n);
        rows.fill([T::default(); WIDTH]);
        (0..k).for_each(|j| rows[j][j] = one);
        for (j, vector) in self.vectors.chunks_exact(m).enumerate().rev() {
            reflect(&vector[j..], scales[j], &mut rows[j..], j);
        }
        q.chunks_exact_mut(k).zip(rows).for_each(|(to, row)| to.copy_from_slice(&row[..k]));
    }
}

/// Multiplies the columns from `first` on by `1 - scale v v^T`. A NaN in `v` spares the earlier ones.
#[inline(never)]
#[allow(clippy::needless_range_loop)]
fn reflect<T: Field>(v: &[T], scale: T, rows: &mut [[T; WIDTH]], first: usize) {
    vectorized(
        #[inline(always)]
        |_| {
            let mut sums = [T::default(); WIDTH];
            for (row, &v) in rows.iter().zip(v) {
                for lane in 0..WIDTH {
                    sums[lane] += v * row[lane];
                }
            }
            sums.iter_mut().for_each(|sum| *sum *= scale);
            for (row, &v) in rows.iter_mut().zip(v) {
                let mut new = *row;
                for lane in 0..WIDTH {
                    let change = v * sums[lane];
                    new[lane] -= if lane >= first { change } else { T::default() };
                }
                *row = new;
            }
        },
    );
}
