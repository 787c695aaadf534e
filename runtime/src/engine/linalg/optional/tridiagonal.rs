//! Householder's reduction of a symmetric matrix to a tridiagonal one.
//!
//! Each reflector `v` changes the rest of the matrix by `v w^T + w v^T`. That change is put off until
//! the pass that multiplies by the next reflector, so the lower triangle is read once for each.
//!
//! The squares on the diagonal that are a cache line wide are kept whole, and the vectors are zero
//! outside the rest of the matrix. So each loop covers whole lines.

use super::workspace::{Columns, Field, copy, keep_upper};
use crate::engine::cpu::{CACHE_LINE, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::threads::{self, SharedSlice};
use crate::engine::{Result, Site};
use faer::linalg::householder::{make_householder_in_place, upgrade_householder_factor};
use faer::{ColMut, MatMut, MatRef, Par};
use fearless_simd::{Simd, SimdFloat};

/// The columns that share each load of the vectors. More would not fit in AVX2's registers.
const GROUP: usize = 4;
/// Each task has a partial product, and one thread adds those up for each reflector.
const MOST_TASKS: usize = 8;

/// The memory for reducing matrices of one size.
pub(super) struct Reduction<T> {
    n: usize,
    /// It is padded with zeros to whole lines and groups.
    matrix: Columns<T>,
    /// The last reflector and its `w`, the next reflector, and each task's partial product.
    vectors: Scratch<T>,
}

impl<T: Field> Reduction<T> {
    const LINE: usize = CACHE_LINE / size_of::<T>();

    pub fn new(n: usize, site: &Site) -> Result<Self> {
        let rows = n.next_multiple_of(Self::LINE);
        let matrix = Columns::new(rows, n.next_multiple_of(GROUP), site)?;
        Ok(Self { n, matrix, vectors: Scratch::zeroed((3 + Self::tasks(n)) * rows, site)? })
    }

    /// Once it is reduced, the band is on and just below the diagonal, with the reflectors below that.
    pub fn view(&self) -> MatRef<'_, T> {
        self.matrix.view().get(..self.n, ..self.n)
    }

    /// Takes the lower triangle of `a`, and gives what [`Columns::normalise`] does.
    pub fn load(&mut self, a: MatRef<'_, T>) -> Option<f64> {
        let mut own = self.matrix.view_mut().get_mut(..self.n, ..self.n);
        copy(a, own.as_mut());
        keep_upper(own.as_mut().transpose_mut());
        for j in 0..self.n {
            (j / Self::LINE * Self::LINE..j).for_each(|i| own[(i, j)] = own[(j, i)]);
        }
        self.matrix.normalise()
    }

    /// Reduces the matrix, and fills in the triangles of its `n - 1` reflectors.
    pub fn run(&mut self, mut triangles: MatMut<'_, T>) {
        let (n, rows, block) = (self.n, self.matrix.view().nrows(), triangles.nrows());
        let (zero, one) = (T::default(), T::nearest(1.0));
        self.vectors.fill(zero);
        let (last, rest) = self.vectors.split_at_mut(rows);
        let (w, rest) = rest.split_at_mut(rows);
        let (next, partials) = rest.split_at_mut(rows);
        for k in 0..n {
            let (column, (own_v, own_w)) = (&mut self.matrix.column_mut(k)[k..n], (last[k], w[k]));
            for ((x, &v), &w) in column.iter_mut().zip(&last[k..]).zip(&w[k..]) {
                *x -= v * own_w + w * own_v;
            }
            let [_, head, tail @ ..] = column else { break };
            let tau = make_householder_in_place(head, ColMut::from_slice_mut(tail)).tau;
            triangles[(k % block, k)] = tau;
            (last[k], w[k], next[k], next[k + 1]) = (zero, zero, zero, one);
            next[k + 2..n].copy_from_slice(tail);

            let partials = &mut partials[..Self::tasks(n - k) * rows];
            Self::pass(&mut self.matrix, k + 1, [last, w, next], partials);
            let (w, v, scale) = (&mut w[k + 1..n], &next[k + 1..n], one / tau);
            w.fill(zero);
            for partial in partials.chunks_exact(rows) {
                w.iter_mut().zip(&partial[k + 1..]).for_each(|(w, &part)| *w += part);
            }
            let along = faer::ColRef::from_slice(v).transpose() * faer::ColRef::from_slice(w);
            let along = along * scale * T::nearest(0.5);
            w.iter_mut().zip(v).for_each(|(w, &v)| *w = (*w - along * v) * scale);
            last[k + 1..n].copy_from_slice(v);
        }
        for first in (0..n - 1).step_by(block) {
            let end = (first + block).min(n - 1);
            let triangle = triangles.as_mut().get_mut(..end - first, first..end);
            let reflectors = self.view().get(first + 1.., first..end);
            upgrade_householder_factor(triangle, reflectors, end - first, 1, Par::Seq);
        }
    }

    /// The time of a pass over a triangle of this side.
    fn nanoseconds(side: usize) -> usize {
        side.saturating_mul(side) / 128 * size_of::<T>()
    }

    /// A power of two, so that a column seldom moves to another thread's cache.
    fn tasks(side: usize) -> usize {
        1 << threads::fixed_task_count(Self::nanoseconds(side), MOST_TASKS).ilog2()
    }

    /// Makes the change that was put off to the columns from `first` on, and multiplies them by the
    /// next reflector.
    fn pass(matrix: &mut Columns<T>, first: usize, vectors: [&[T]; 3], partials: &mut [T]) {
        let ((rows, columns), stride) = (matrix.view().shape(), matrix.stride());
        let (tasks, time) = (partials.len() / rows, Self::nanoseconds(rows - first));
        let (elements, partials) =
            (SharedSlice::new(matrix.elements_mut()), SharedSlice::new(partials));
        threads::for_each(tasks, time, &|task| {
            // SAFETY: each task has a partial product of its own.
            let product = unsafe { partials.part(task * rows..(task + 1) * rows) };
            product[first / Self::LINE * Self::LINE..].fill(T::default());
            with_simd!(|simd, _| {
                for index in
                    (first / GROUP..columns / GROUP).filter(|index| index & (tasks - 1) == task)
                {
                    let j = index * GROUP;
                    // SAFETY: each group of columns is in one task only.
                    let group = std::array::from_fn(|at| unsafe {
                        elements.part((j + at) * stride..(j + at) * stride + rows)
                    });
                    pass_over_group::<_, T, T::Wide<_>>(simd, group, j, vectors, product);
                }
            });
        });
    }
}

/// The pass, for the columns from `j` on. Below its square, a column also stands for a row.
#[inline(always)]
fn pass_over_group<S: Simd, T: Field, V: SimdFloat<S, Element = T>>(
    simd: S,
    columns: [&mut [T]; GROUP],
    j: usize,
    [last, w, next]: [&[T]; 3],
    product: &mut [T],
) {
    let line = Reduction::<T>::LINE;
    let (top, zero) = (j / line * line, V::splat(simd, T::default()));
    let mut factors = [[zero; 3]; GROUP];
    for (j, factors) in (j..).zip(&mut factors) {
        *factors = [V::splat(simd, -w[j]), V::splat(simd, -last[j]), V::splat(simd, next[j])];
    }
    let mut sums = [zero; GROUP];
    for rows in [top..top + line, top + line..product.len()] {
        sums = [zero; GROUP];
        for start in rows.step_by(V::LEN) {
            let at = start..start + V::LEN;
            let (last, w) =
                (V::from_slice(simd, &last[at.clone()]), V::from_slice(simd, &w[at.clone()]));
            let next = V::from_slice(simd, &next[at.clone()]);
            let mut total = V::from_slice(simd, &product[at.clone()]);
            for index in 0..GROUP {
                let (part, [by_last, by_w, by_column]) =
                    (&mut columns[index][at.clone()], factors[index]);
                let new = last.mul_add(by_last, w.mul_add(by_w, V::from_slice(simd, part)));
                new.store_slice(part);
                (total, sums[index]) =
                    (new.mul_add(by_column, total), new.mul_add(next, sums[index]));
            }
            total.store_slice(&mut product[at]);
        }
    }
    for (total, sum) in product[j..].iter_mut().zip(sums) {
        *total += sum.reduce_sum();
    }
}
