//! Divide and conquer, for the tridiagonal and bidiagonal matrices that a matrix is reduced to.
//!
//! faer 0.24 has solvers for these too. But for singular values, its divide and conquer can be wrong
//! in the fourth digit at a low rank, and its QR iteration can stall on repeated values. Neither
//! vectorises its secular equation, which then takes half of a decomposition's time.

use super::iterate::{MOST_ITERATED, iterate};
use super::merge::{Blocks, Entry, Merge, Support, rotate};
use super::secular::Poles;
use super::workspace::{Columns, Field, power_of_two_below};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use faer::{MatMut, MatRef};
use std::ops::Range;

/// What stands in for a 0 in `z` that cannot be deflated. Its powers stay in the range of `f64`.
const NEARLY_ZERO: f64 = 1e-40;

/// The memory for decomposing matrices of one size, whose elements are at most near 1.
pub(super) struct Band<T> {
    /// The diagonal, which becomes the values.
    values: Scratch<f64>,
    /// The elements just above the diagonal.
    above: Scratch<f64>,
    /// The columns of the vectors, by rising value.
    order: Scratch<usize>,
    right: Columns<T>,
    /// Only singular values have these.
    left: Option<Columns<T>>,
    merge: Merge<T>,
    /// The vectors of a block that is iterated on.
    iterated: Scratch<[T; MOST_ITERATED]>,
}

impl<T: Field> Band<T> {
    pub fn new(poles: Poles, n: usize, site: &Site) -> Result<Self> {
        let iterated = if poles == Poles::Eigenvalues { n.min(MOST_ITERATED) } else { 0 };
        Ok(Self {
            values: Scratch::zeroed(n, site)?,
            above: Scratch::zeroed(n, site)?,
            order: Scratch::filled(0, n, site)?,
            right: Columns::new(n, n, site)?,
            left: (poles == Poles::SingularValues).then(|| Columns::new(n, n, site)).transpose()?,
            merge: Merge::new(poles, n, site)?,
            iterated: Scratch::filled([T::default(); MOST_ITERATED], iterated, site)?,
        })
    }

    /// Decomposes the diagonal of `a` and the one above it, which for eigenvalues is also below it.
    pub fn decompose(&mut self, a: MatRef<'_, T>) -> Result<()> {
        let n = self.values.len();
        for i in 0..n {
            (self.values[i], self.order[i]) = (a[(i, i)].widened(), i);
            self.above[i] = if i + 1 < n { a[(i, i + 1)].widened() } else { 0.0 };
        }
        self.left.iter_mut().chain([&mut self.right]).for_each(Columns::set_identity);
        if self.left.is_some() {
            self.bidiagonal(0..n)?
        } else {
            self.tridiagonal(0..n)?
        }
        let values = &*self.values;
        self.order.sort_unstable_by(|&i, &j| values[i].total_cmp(&values[j]));
        Ok(())
    }

    /// The value that has so many below it, with its right vector and its left one.
    pub fn nth(&self, rank: usize) -> (f64, &[T], &[T]) {
        let (j, left) = (self.order[rank], self.left.as_ref().unwrap_or(&self.right));
        (self.values[j], self.right.column(j), left.column(j))
    }

    /// Without the element that joins its halves, and with that taken from the diagonal beside it,
    /// the matrix lacks only a product `z z^T`.
    fn tridiagonal(&mut self, rows: Range<usize>) -> Result<()> {
        if rows.len() < 2 || (rows.len() <= MOST_ITERATED && self.try_iterating(rows.clone())) {
            return Ok(());
        }
        let (top, middle) = (rows.len() / 2, rows.start + rows.len() / 2);
        let joint = self.above[middle - 1];
        self.values[middle - 1..=middle].iter_mut().for_each(|value| *value -= joint.abs());
        self.tridiagonal(rows.start..middle)?;
        self.tridiagonal(middle..rows.end)?;

        let values = &mut self.values[rows.clone()];
        let unit = unit(values, joint);
        let (right, weight) =
            (self.right.view_mut().get_mut(rows.clone(), rows), joint.abs() / unit);
        let root = weight.sqrt();
        for (j, entry) in self.merge.entries[..values.len()].iter_mut().enumerate() {
            let (z, support) = match j < top {
                true => (right[(top - 1, j)].widened(), Support::Top),
                false => (right[(top, j)].widened() * joint.signum(), Support::Bottom),
            };
            let z = if (weight * z).abs() > Merge::<T>::NEGLIGIBLE { root * z } else { 0.0 };
            *entry = Entry { column: j, value: values[j] / unit, z, support };
        }
        self.merge.run(Blocks { right, left: None, top }, values)?;
        values.iter_mut().for_each(|value| *value *= unit);
        Ok(())
    }

    /// Decomposes a small tridiagonal block, or else leaves it as it was.
    fn try_iterating(&mut self, rows: Range<usize>) -> bool {
        let (n, mut band) = (rows.len(), [[0.0; MOST_ITERATED]; 2]);
        band[0][..n].copy_from_slice(&self.values[rows.clone()]);
        band[1][..n - 1].copy_from_slice(&self.above[rows.start..rows.end - 1]);
        let unit = unit(&band[0][..n], 0.0).max(unit(&band[1][..n], 0.0));
        band.iter_mut().flat_map(|numbers| &mut numbers[..n]).for_each(|x| *x /= unit);
        let ([diagonal, above], vectors) = (&mut band, &mut self.iterated[..n]);
        if !iterate(&mut diagonal[..n], &mut above[..n - 1], Merge::<T>::NEGLIGIBLE, vectors) {
            return false;
        }
        for ((j, value), vector) in rows.clone().zip(diagonal).zip(vectors) {
            self.values[j] = *value * unit;
            self.right.column_mut(j)[rows.clone()].copy_from_slice(&vector[..n]);
        }
        true
    }

    /// Rows other than the matrix's last have one more column than their number, which ends up as the
    /// vector that they map to zero. In the halves' vectors, the middle row is `z`, and has the value 0.
    fn bidiagonal(&mut self, rows: Range<usize>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let (n, own, middle) = (rows.len(), rows.len() / 2, rows.start + rows.len() / 2);
        self.bidiagonal(rows.start..middle)?;
        self.bidiagonal(middle + 1..rows.end)?;

        let columns = rows.start..self.values.len().min(rows.end + 1);
        let (values, above) = (&mut self.values[rows.clone()], self.above[middle]);
        let unit = unit(values, above);
        let row = [std::mem::take(&mut values[own]) / unit, above / unit];
        let mut right = self.right.view_mut().get_mut(columns.clone(), columns);
        let entry = |j: usize, right: &MatMut<'_, T>| {
            let (half, value) = (usize::from(j > own), values.get(j).map_or(0.0, |x| x / unit));
            let z = row[half] * right[(own + half, j)].widened();
            Entry { column: j, value, z, support: [Support::Top, Support::Bottom][half] }
        };
        let mut zero = entry(own, &right);
        for j in (0..right.ncols()).filter(|&j| j != own) {
            let mut other = entry(j, &right);
            if other.z.abs() <= if j < n { Merge::<T>::NEGLIGIBLE } else { NEARLY_ZERO } {
                other.z = 0.0;
            } else if other.value <= Merge::<T>::NEGLIGIBLE {
                // Its row is as good as zero, so only the right vectors turn.
                other.value = 0.0;
                rotate(&mut zero, &mut other, [Some(&mut right), None]);
            }
            self.merge.entries[..n].get_mut(j).into_iter().for_each(|slot| *slot = other);
        }
        let is_singular = zero.z.abs() < NEARLY_ZERO;
        self.merge.entries[own] =
            Entry { z: if is_singular { NEARLY_ZERO } else { zero.z }, ..zero };
        let left = self.left.as_mut().map(|left| left.view_mut().get_mut(rows.clone(), rows));
        self.merge.run(Blocks { right, left, top: own + 1 }, values)?;
        if is_singular {
            values[0] = 0.0;
        }
        values.iter_mut().for_each(|value| *value *= unit);
        Ok(())
    }
}

/// A power of two near the norm of a block with these values and one more element.
fn unit(values: &[f64], element: f64) -> f64 {
    power_of_two_below(values.iter().fold(element.abs(), |most, x| most.max(x.abs())))
}
