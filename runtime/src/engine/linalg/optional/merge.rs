//! The step that divide and conquer repeats: from the decompositions of two halves to that of the
//! whole, which differs from them by one vector `z`.

use super::batch::for_column_groups;
use super::secular::{Equation, Poles, Root};
use super::workspace::{Columns, Field};
use crate::engine::cpu::Real;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, Par};

/// The rows of a block in which a column is not zero, in the order in which columns are gathered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    Top,
    Both,
    Bottom,
}

/// One value of a half, with its element of `z`. Where that is 0, the value and its vectors are
/// already those of the whole, which is called deflation.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub column: usize,
    pub value: f64,
    pub z: f64,
    pub support: Support,
}

/// The block of each set of vectors that is merged: the right ones, and any left ones.
pub(super) struct Blocks<'a, T> {
    pub right: MatMut<'a, T>,
    pub left: Option<MatMut<'a, T>>,
    /// The rows of the first half.
    pub top: usize,
}

/// The memory for merges of up to some size.
pub(super) struct Merge<T> {
    poles: Poles,
    /// The caller fills the first of these, scaled so that the matrix has a norm near 1.
    pub entries: Scratch<Entry>,
    roots: Scratch<Root>,
    /// Three vectors: the values, `z`, and one more.
    numbers: Scratch<f64>,
    gathered: Columns<T>,
    mixing: Columns<T>,
}

impl<T: Field> Merge<T> {
    /// A change of this size, to a matrix of norm 1, is no more than rounding.
    pub const NEGLIGIBLE: f64 = <T as Real>::EPSILON;

    pub fn new(poles: Poles, n: usize, site: &Site) -> Result<Self> {
        let entry = Entry { column: 0, value: 0.0, z: 0.0, support: Support::Top };
        Ok(Self {
            poles,
            entries: Scratch::filled(entry, n, site)?,
            roots: Scratch::filled(Root::default(), n, site)?,
            numbers: Scratch::zeroed(3 * n, site)?,
            gathered: Columns::new(n, n, site)?,
            mixing: Columns::new(n, n, site)?,
        })
    }

    /// Merges as many entries as there are `values`. The new values come in no order, except that
    /// the least root is first.
    pub fn run(&mut self, mut blocks: Blocks<'_, T>, values: &mut [f64]) -> Result<()> {
        let (n, poles) = (values.len(), self.poles);
        let entries = &mut self.entries[..n];
        entries.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let count = deflate_ties(entries, &mut blocks);
        let (roots, kept) = (&mut self.roots[..count], &mut entries[..count]);
        let (known, rest) = self.numbers.split_at_mut(count);
        let (z, rest) = rest.split_at_mut(count);
        let spare = &mut rest[..count];
        let unzip = |kept: &[Entry], known: &mut [f64], z: &mut [f64]| {
            kept.iter()
                .enumerate()
                .for_each(|(i, entry)| (known[i], z[i]) = (entry.value, entry.z));
        };
        unzip(kept, known, z);
        let tolerance = (Self::NEGLIGIBLE / 16.0).max(2.0 * f64::EPSILON);
        Equation { poles, values: known, z }.solve(tolerance, roots, spare);
        kept.iter_mut().zip(&*spare).for_each(|(entry, &z)| entry.z = z);

        // In this order, each half of the rows is a product that skips the other half's zeros.
        kept.sort_unstable_by_key(|entry| entry.support);
        unzip(kept, known, z);
        let upper = 0..kept.partition_point(|entry| entry.support != Support::Bottom);
        let lower = kept.partition_point(|entry| entry.support == Support::Top)..count;
        let equation = Equation { poles, values: known, z };
        for (block, is_left) in [(Some(blocks.right), false), (blocks.left, true)] {
            let Some(mut block) = block else { continue };
            let rows = block.nrows();
            for (j, &root) in roots.iter().enumerate() {
                let scale = 1.0 / equation.vector(root, is_left, spare);
                let column = self.mixing.column_mut(j);
                column.iter_mut().zip(&*spare).for_each(|(y, x)| *y = T::nearest(x * scale));
            }
            for (j, entry) in entries.iter().enumerate() {
                self.gathered.column_mut(j)[..rows]
                    .copy_from_slice(column(&mut block, entry.column));
            }
            for j in count..n {
                column(&mut block, j).copy_from_slice(&self.gathered.column_mut(j)[..rows]);
            }
            let (gathered, mixing) = (self.gathered.view(), self.mixing.view());
            for_column_groups(block.get_mut(.., ..count), count / 2, &|first, mut group| {
                for (rows, terms) in [(0..blocks.top, &upper), (blocks.top..rows, &lower)] {
                    let a = gathered.get(rows.clone(), terms.clone());
                    let b = mixing.get(terms.clone(), first..first + group.ncols());
                    let target = group.as_mut().get_mut(rows, ..);
                    matmul(target, Accum::Replace, a, b, T::nearest(1.0), Par::Seq);
                }
                Ok(())
            })?;
        }
        for (j, value) in values.iter_mut().enumerate() {
            *value = roots.get(j).map_or(entries[j].value, |&root| poles.value(root));
        }
        Ok(())
    }
}

fn column<'a, T>(block: &'a mut MatMut<'_, T>, j: usize) -> &'a mut [T] {
    block.as_mut().col_mut(j).try_as_col_major_mut().expect("column-major").as_slice_mut()
}

/// Of values that are equal but for rounding, it leaves only one in the equation. Those that are left
/// move to the front, and it gives their number.
fn deflate_ties<T: Field>(entries: &mut [Entry], blocks: &mut Blocks<'_, T>) -> usize {
    let mut count = 0;
    for i in 0..entries.len() {
        if entries[i].z == 0.0 {
            continue;
        }
        if count > 0 && entries[i].value - entries[count - 1].value <= Merge::<T>::NEGLIGIBLE {
            let [tied, own] = entries.get_disjoint_mut([count - 1, i]).expect("two entries");
            rotate(own, tied, [Some(&mut blocks.right), blocks.left.as_mut()]);
            count -= 1;
        }
        entries.swap(count, i);
        count += 1;
    }
    count
}

/// Turns the columns of two entries in each block, so that `keeper` has all of their `z`.
pub(super) fn rotate<T: Field>(
    keeper: &mut Entry,
    cleared: &mut Entry,
    blocks: [Option<&mut MatMut<'_, T>>; 2],
) {
    let length = (keeper.z * keeper.z + cleared.z * cleared.z).sqrt();
    let (cosine, sine) = (keeper.z / length, cleared.z / length);
    for block in blocks.into_iter().flatten() {
        let (first, second) = block.as_mut().two_cols_mut(keeper.column, cleared.column);
        for (x, y) in first.iter_mut().zip(second.iter_mut()) {
            let (a, b) = (x.widened(), y.widened());
            (*x, *y) = (T::nearest(cosine * a + sine * b), T::nearest(cosine * b - sine * a));
        }
    }
    (keeper.z, cleared.z) = (length, 0.0);
    if keeper.support != cleared.support {
        keeper.support = Support::Both;
    }
}
