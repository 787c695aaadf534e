//! Writing and adding by ids.
//!
//! Updates are seen as `[outer, count, width]` and the target as `[outer, height, width]`. A task
//! takes a [`Strip`] of columns and applies all of its updates in order. So tasks are even whatever
//! the ids are, and the result is the same for any number of threads.

use super::accurate_sum::{Accumulator, Compensated, HotRows, MOST_PLAIN_ADDS, may_have_hot};
use super::ids::{PREFETCH_IDS, assert_spliced, clamp, needs_prefetch, row_nanoseconds};
use crate::Element;
use crate::element::is_type;
use crate::engine::array::elements;
use crate::engine::cpu::{CACHE_LINE, prefetch, prefetch_row};
use crate::engine::math::Number;
use crate::engine::memory::Scratch;
use crate::engine::threads::{cut, team_size, try_for_chunks};
use crate::engine::{Array, Out, Result, Site, vectorized};
use std::ops::Range;

/// A strip is a multiple of this many bytes wide. CPUs fetch cache lines in pairs, so threads would
/// contend for narrower ones.
const STRIP_BYTES: usize = 2 * CACHE_LINE;

/// The transpose of `gather`: adds slices of `updates` to `out` at `ids` along `axis`. `out` comes
/// from [`Out::over`].
pub fn scatter_add<'o, T: Number>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(updates.dtype(), T::DTYPE);
    assert_spliced(out.shape(), axis, ids.shape(), updates.shape());
    Scatter::run(updates, ids, axis, out, site, |scatter| {
        if is_type!(T, F32) {
            scatter.add_rows::<f32, f64>()
        } else if is_type!(T, F64) {
            scatter.add_rows::<f64, Compensated<f64>>()
        } else {
            scatter.combine_rows(T::plus)
        }
    })
}

/// Overwrites slices of `out` at `ids` along axis 0. The last update of a slice wins. `out` comes
/// from [`Out::over`].
pub fn scatter<'o, T: Element>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_spliced(out.shape(), 0, ids.shape(), updates.shape());
    Scatter::run(updates, ids, 0, out, site, |scatter| scatter.combine_rows(|_, new: T::Word| new))
}

/// The transpose of `gather_along`: adds each of `updates` to `out` at its own id along `axis`.
/// `out` comes from [`Out::over`].
pub fn scatter_add_along<'o, T: Number>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!((updates.dtype(), updates.shape()), (T::DTYPE, ids.shape()));
    assert_spliced(out.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    Scatter::run(updates, ids, axis, out, site, |scatter| match is_type!(T, F32) {
        true => scatter.add_elements::<f32, f64>(),
        false => scatter.add_elements::<T, Compensated<T>>(),
    })
}

/// One scatter, in which no size is 0.
struct Scatter<'a> {
    /// Of rank 3, with contiguous rows.
    updates: &'a Array<'a>,
    ids: &'a [i64],
    /// Initialised, and of the type of `updates`.
    target: &'a Out<'a>,
    count: usize,
    height: usize,
    width: usize,
    site: &'a Site,
}

impl Scatter<'_> {
    fn run<'o>(
        updates: &Array<'_>,
        ids: &Array<'_>,
        axis: usize,
        out: Out<'o>,
        site: &Site,
        kernel: fn(Scatter<'_>) -> Result<()>,
    ) -> Result<Array<'o>> {
        assert!(out.initialised() && out.dtype() == updates.dtype());
        if updates.layout().len() > 0 && out.layout().len() > 0 {
            let (outer, inner) = (&out.shape()[..axis], &out.shape()[axis + 1..]);
            let [outer, width] = [outer, inner].map(|sizes| sizes.iter().product::<usize>());
            let (count, height) = (updates.layout().len() / (outer * width), out.shape()[axis]);
            // Gradients and counts are often broadcast, and such updates are not copied.
            let mut updates = updates.reshape(&[outer, count, width].map(|n| n as i64), site)?;
            if width > 1 && updates.layout().strides()[2] != 1 {
                updates = updates.copied(site)?;
            }
            let ids = ids.row_major(site)?;
            let (updates, ids) = (&updates, elements(&ids));
            kernel(Scatter { updates, ids, target: &out, count, height, width, site })?;
        }
        Ok(out.into_array())
    }

    /// Calls `apply` for strips that cover the target. Each strip reads all ids again, so there is
    /// only one for each thread, unless `fixed_cuts` asks for cuts that ignore the threads.
    fn for_strips<T: Element>(
        &self,
        fixed_cuts: bool,
        apply: impl Fn(Strip<'_, T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let &Self { updates, target, count, height, width, .. } = self;
        assert_eq!(size_of::<T>(), updates.dtype().width());
        let (outer, unit) = (updates.shape()[0], STRIP_BYTES / size_of::<T>());
        let time = match fixed_cuts {
            true => row_nanoseconds(updates.layout().len(), size_of::<T>() + size_of::<i64>()),
            false => row_nanoseconds(outer * count, width * size_of::<T>()),
        };
        // With one id for each element, strips of two units measured 1.5 to 2 times as fast as one.
        let shares =
            if fixed_cuts { width.div_ceil(2 * unit) } else { team_size(time).div_ceil(outer) };
        let strips = shares.min(width / unit).max(1);
        try_for_chunks(outer * strips, time, &|mut tasks| {
            tasks.try_for_each(|task| {
                let (index, columns) = match strips {
                    1 => (task, 0..width),
                    _ => (task / strips, cut(width, unit, strips, task % strips)),
                };
                let first = index as isize * updates.layout().strides()[0] + columns.start as isize;
                let corner = index * height * width + columns.start;
                let updates = updates.data().cast::<T>().as_ptr().wrapping_offset(first);
                let target = target.data().cast::<T>().as_ptr().wrapping_add(corner);
                apply(Strip { scatter: self, index, columns, updates, target })
            })
        })
    }

    /// Combines each row of updates with the row of the target that its id names.
    fn combine_rows<T: Element>(self, combine: impl Fn(T, T) -> T + Copy + Sync) -> Result<()> {
        self.for_strips(false, |mut strip| {
            if self.width == 1 {
                let (updates, column) = (strip.updates(), strip.only_column());
                update_column(column, self.ids, updates, |old, new| *old = combine(*old, new));
            } else if is_type!(T, F32) {
                vectorized(
                    #[inline(always)]
                    |_| strip.combine_rows(combine, |_, _| false),
                );
            } else {
                strip.combine_rows(combine, |_, _| false);
            }
            Ok(())
        })
    }

    /// As [`Self::combine_rows`] with addition, but hot rows are summed in accumulators.
    fn add_rows<T: Number, A: Accumulator<T>>(self) -> Result<()> {
        let Self { ids, count, height, width, site, .. } = self;
        if width == 1 && count > MOST_PLAIN_ADDS && height <= 2 * count {
            return self.for_strips(false, |strip| strip.add_column::<A>(ids));
        }
        let Some(hot) = HotRows::find(ids, height, site)? else {
            return self.combine_rows(T::plus);
        };
        self.for_strips(false, |mut strip: Strip<'_, T>| {
            let (mut sums, len) = (strip.load::<A>(hot.rows.iter().copied())?, strip.columns.len());
            vectorized(
                #[inline(always)]
                |_| {
                    strip.combine_rows(
                        T::plus,
                        #[inline(always)]
                        |row, update| {
                            let Some(rank) = hot.rank(row) else { return false };
                            let sums = &mut sums[rank * len..][..len];
                            sums.iter_mut().zip(update).for_each(|(sum, &term)| sum.add(term));
                            true
                        },
                    )
                },
            );
            strip.store(hot.rows.iter().copied(), &sums);
            Ok(())
        })
    }

    /// Adds, with one id for each update. Whether sums are accumulated is decided for each strip.
    fn add_elements<T: Number, A: Accumulator<T>>(self) -> Result<()> {
        let Self { count, height, width, site, .. } = self;
        self.for_strips(true, |mut strip: Strip<'_, T>| {
            let ids = &self.ids[strip.index * count * width..][..count * width];
            let (columns, len) = (strip.columns.clone(), strip.columns.len());
            let rows = ids.chunks_exact(width).zip(strip.updates());
            let terms = rows.flat_map(|(ids, updates)| {
                let pairs = ids[columns.clone()].iter().zip(updates).enumerate();
                pairs.map(|(column, (&id, &term))| (clamp(id, height - 1), column, term))
            });
            let places = terms.clone().map(|(row, column, _)| row + column * height);
            let accumulates = T::IS_FLOAT
                && count > MOST_PLAIN_ADDS
                && (height <= 2 * count || may_have_hot(places, count * len, height * len, site)?);
            let add = |sum: &mut T, term| *sum = sum.plus(term);
            match (accumulates, width) {
                (true, 1) => strip.add_column::<A>(ids)?,
                (true, _) => {
                    let mut sums = strip.load::<A>(0..height)?;
                    terms.for_each(|(row, column, term)| sums[row * len + column].add(term));
                    strip.store(0..height, &sums);
                }
                (false, _) => terms.for_each(|(row, at, term)| add(&mut strip.row(row)[at], term)),
            }
            Ok(())
        })
    }
}

/// Some columns of the updates and of the target, at one outer index. No two strips overlap.
struct Strip<'a, T> {
    scatter: &'a Scatter<'a>,
    index: usize,
    columns: Range<usize>,
    /// The first column of the first row, in each.
    updates: *const T,
    target: *mut T,
}

impl<'a, T: Element> Strip<'a, T> {
    #[inline(always)]
    fn updates(&self) -> impl Iterator<Item = &'a [T]> + Clone + use<'a, T> {
        let (start, len) = (self.updates, self.columns.len());
        let stride = self.scatter.updates.layout().strides()[1];
        // SAFETY: there are `count` rows, each of which is contiguous.
        (0..self.scatter.count as isize)
            .map(move |row| unsafe { std::slice::from_raw_parts(start.offset(row * stride), len) })
    }

    /// The strip's part of a row of the target.
    #[inline(always)]
    fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.scatter.height);
        let start = self.target.wrapping_add(row * self.scatter.width);
        // SAFETY: the elements are initialised, and belong to this strip alone.
        unsafe { std::slice::from_raw_parts_mut(start, self.columns.len()) }
    }

    /// The whole strip, in a target that is one column wide.
    fn only_column(&mut self) -> &mut [T] {
        assert_eq!(self.scatter.width, 1);
        // SAFETY: as for `row`, and the rows are adjacent.
        unsafe { std::slice::from_raw_parts_mut(self.target, self.scatter.height) }
    }

    /// An accumulator for each element of these rows.
    fn load<A: Accumulator<T>>(
        &mut self,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Scratch<A>> {
        let mut sums = Scratch::with_capacity(rows.len() * self.columns.len(), self.scatter.site)?;
        rows.for_each(|row| sums.extend(self.row(row).iter().map(|&first| A::of(first))));
        Ok(sums)
    }

    fn store<A: Accumulator<T>>(&mut self, rows: impl Iterator<Item = usize>, sums: &[A]) {
        rows.zip(sums.chunks_exact(self.columns.len()))
            .for_each(|(row, sums)| round(sums, self.row(row)));
    }

    /// Adds to a target of one column, with an accumulator for every element. This measured 1.5 to
    /// 8 times as fast as finding the hot rows.
    fn add_column<A: Accumulator<T>>(mut self, ids: &[i64]) -> Result<()> {
        let mut sums = Scratch::with_capacity(self.scatter.height, self.scatter.site)?;
        sums.extend(self.only_column().iter().map(|&first| A::of(first)));
        update_column(&mut sums, ids, self.updates(), A::add);
        round(&sums, self.only_column());
        Ok(())
    }

    /// Applies each row of updates, unless `intercepts` takes it and returns true.
    #[inline(always)]
    fn combine_rows(
        &mut self,
        combine: impl Fn(T, T) -> T,
        mut intercepts: impl FnMut(usize, &[T]) -> bool,
    ) {
        let Scatter { ids, height, width, .. } = *self.scatter;
        let bytes = self.columns.len() * size_of::<T>();
        let prefetches = needs_prefetch(height * bytes);
        for (i, (&id, update)) in ids.iter().zip(self.updates()).enumerate() {
            if prefetches && let Some(&later) = ids.get(i + PREFETCH_IDS) {
                prefetch_row(
                    self.target.wrapping_add(clamp(later, height - 1) * width).cast(),
                    bytes,
                );
            }
            let row = clamp(id, height - 1);
            if intercepts(row, update) {
                continue;
            }
            // Groups of 8 vectorise even short rows, which the optimiser's unrolled loop would not.
            let (groups, rest) = self.row(row).as_chunks_mut::<8>();
            let (update_groups, update_rest) = update.as_chunks::<8>();
            for (group, update) in groups.iter_mut().zip(update_groups) {
                *group = std::array::from_fn(|lane| combine(group[lane], update[lane]));
            }
            rest.iter_mut().zip(update_rest).for_each(|(old, &new)| *old = combine(*old, new));
        }
    }
}

fn round<T, A: Accumulator<T>>(sums: &[A], elements: &mut [T]) {
    elements.iter_mut().zip(sums).for_each(|(element, sum)| *element = sum.rounded());
}

/// Applies rows of one update each.
#[inline(always)]
fn update_column<'a, T: Element, A>(
    column: &mut [A],
    ids: &[i64],
    updates: impl Iterator<Item = &'a [T]>,
    apply: impl Fn(&mut A, T),
) {
    let prefetches = needs_prefetch(size_of_val(column));
    for (i, (&id, update)) in ids.iter().zip(updates).enumerate() {
        // An element takes less time than a row, so the prefetch runs further ahead.
        if prefetches && let Some(&later) = ids.get(i + 2 * PREFETCH_IDS) {
            prefetch(column.as_ptr().wrapping_add(later as usize));
        }
        if let Some(old) = column.get_mut(id as usize) {
            apply(old, update[0]);
        }
    }
}
