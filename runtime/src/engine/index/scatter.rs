//! Writing and adding by ids.
//!
//! Updates are seen as `[outer, count, width]` and the target as `[outer, height, width]`. A task
//! owns a [`Band`] of the target and applies all of its updates in order, so the result is the same
//! for any number of threads.

use super::accurate_sum::{Accumulator, Compensated, Hot, MOST_PLAIN_ADDS};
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

/// Each band of rows reads all ids, and mispredicts which are its own. Two bands measured slower
/// than one for rows of 256 bytes, and faster for 512. Such rows get a band for each cache line.
const SHORTEST_SHARED_ROW: usize = 512;

/// The transpose of `gather`: adds slices of `updates` to `out` at `ids` along `axis`. `out` comes
/// from [`Out::over`].
pub fn scatter_add<'o, T: Number>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_spliced(out.shape(), axis, ids.shape(), updates.shape());
    let add = |scatter: &Scatter<'_>| scatter.add::<T>(scatter.count);
    Scatter::run(updates, elements(&ids.row_major(site)?), axis..axis + 1, out, site, &add)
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
    let overwrite = |scatter: &Scatter<'_>| scatter.combine(|_, new: T| new);
    Scatter::run(updates, elements(&ids.row_major(site)?), 0..1, out, site, &overwrite)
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
    assert_eq!(updates.shape(), ids.shape());
    assert_spliced(out.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    let (ids, axes) = (ids.row_major(site)?, axis..out.shape().len());
    let add = |scatter: &Scatter<'_>| scatter.add::<T>(ids.shape()[axis]);
    let (last, columns) =
        (out.shape()[axis].saturating_sub(1), ids.shape()[axis + 1..].iter().product());
    if columns <= 1 {
        return Scatter::run(updates, elements(&ids), axes, out, site, &add);
    }
    // The later axes count as a part of the indexed one, so that each element is a row.
    let mut flat_ids = Scratch::with_capacity(ids.layout().len(), site)?;
    for ids in elements::<i64>(&ids).chunks_exact(columns) {
        let flatten = |(column, &id)| (clamp(id, last) * columns + column) as i64;
        flat_ids.extend(ids.iter().enumerate().map(flatten));
    }
    Scatter::run(updates, &flat_ids, axes, out, site, &add)
}

/// One scatter, in which no size is 0.
struct Scatter<'a> {
    /// Of rank 3, with contiguous rows.
    updates: &'a Array<'a>,
    /// Either `count` for all outer indices, or as many for each.
    ids: &'a [i64],
    /// Initialised, and of the type of `updates`.
    target: &'a Out<'a>,
    count: usize,
    height: usize,
    width: usize,
    site: &'a Site,
}

impl Scatter<'_> {
    /// Calls `kernel` with a scatter whose ids count through these `axes` of `out`.
    fn run<'o>(
        updates: &Array<'_>,
        ids: &[i64],
        axes: Range<usize>,
        out: Out<'o>,
        site: &Site,
        kernel: &dyn Fn(&Scatter<'_>) -> Result<()>,
    ) -> Result<Array<'o>> {
        assert!(out.initialised() && out.dtype() == updates.dtype());
        if updates.layout().len() > 0 && out.layout().len() > 0 {
            let len = |axes: Range<usize>| out.shape()[axes].iter().product::<usize>();
            let (outer, width) = (len(0..axes.start), len(axes.end..out.shape().len()));
            let (count, height) = (updates.layout().len() / (outer * width), len(axes));
            // Gradients and counts are often broadcast, and such updates are not copied.
            let mut updates = updates.reshape(&[outer, count, width].map(|n| n as i64), site)?;
            if width > 1 && updates.layout().strides()[2] != 1 {
                updates = updates.copied(site)?;
            }
            kernel(&Scatter { updates: &updates, ids, target: &out, count, height, width, site })?;
        }
        Ok(out.into_array())
    }

    /// Calls `apply` for bands that cover the target, and with their elements. Threads that shared
    /// rows would prefetch each other's cache lines, which measured up to four times as slow.
    fn for_bands<T: Element>(
        &self,
        apply: impl Fn(&Band<'_, T>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let &Self { updates, ids, count, height, width, .. } = self;
        assert_eq!(updates.dtype(), T::DTYPE);
        let (outer, strides) = (updates.shape()[0], updates.layout().strides());
        let row_bytes = width * size_of::<T>();
        let time = row_nanoseconds(outer * count, row_bytes);
        let most = if row_bytes < SHORTEST_SHARED_ROW { 1 } else { row_bytes / CACHE_LINE };
        let bands = team_size(time).div_ceil(outer).min(most);
        try_for_chunks(outer * bands, time, &|mut tasks| {
            tasks.try_for_each(|task| {
                let (index, rows) = match bands {
                    1 => (task, 0..height),
                    _ => (task / bands, cut(height, 1, bands, task % bands)),
                };
                let ids = if ids.len() == count { ids } else { &ids[index * count..][..count] };
                // SAFETY: the index and the rows are within the arrays, which hold `T`s. The target
                // is initialised, and no two bands overlap.
                let (updates, target) = unsafe {
                    let first =
                        self.target.data().cast().add((index * height + rows.start) * width);
                    let target = std::slice::from_raw_parts_mut(first.as_ptr(), rows.len() * width);
                    (updates.data().cast().offset(index as isize * strides[0]).as_ptr(), target)
                };
                apply(&Band { rows, width, ids, updates, stride: strides[1] }, target)
            })
        })
    }

    /// Combines each row of updates with the row of the target that its id names.
    fn combine<T: Element>(&self, combine: impl Fn(T, T) -> T + Copy + Sync) -> Result<()> {
        self.for_bands(|band, target| {
            band.combine(target, combine);
            Ok(())
        })
    }

    /// Adds the updates, of which no element of the target gets more than `most`.
    fn add<T: Number>(&self, most: usize) -> Result<()> {
        if const { !T::IS_FLOAT } || most <= MOST_PLAIN_ADDS {
            self.combine(T::plus)
        } else if is_type!(T, F32) {
            self.add_accurately::<f32, f64>()
        } else {
            self.add_accurately::<f64, Compensated<f64>>()
        }
    }

    fn add_accurately<T: Number, A: Accumulator<T>>(&self) -> Result<()> {
        let find = |ids: &[i64]| Hot::find(ids, self.height, self.width, self.site);
        let shared = (self.ids.len() == self.count).then(|| find(self.ids)).transpose()?;
        self.for_bands(|band: &Band<'_, T>, target| match &shared {
            Some(hot) => band.add::<A>(target, hot, self.site),
            None => band.add::<A>(target, &find(band.ids)?, self.site),
        })
    }
}

/// Some rows of the target at one outer index, and all the updates at that index.
struct Band<'a, T> {
    rows: Range<usize>,
    width: usize,
    ids: &'a [i64],
    /// There is a contiguous row for each id, and they are `stride` apart.
    updates: *const T,
    stride: isize,
}

impl<T: Number> Band<'_, T> {
    /// Adds to the band's elements, by way of accumulators for those that are `hot`.
    fn add<A: Accumulator<T>>(&self, target: &mut [T], hot: &Hot, site: &Site) -> Result<()> {
        let (start, width) = (self.rows.start, self.width);
        let round = |sums: &[A], elements: &mut [T]| {
            elements.iter_mut().zip(sums).for_each(|(element, sum)| *element = sum.rounded());
        };
        match hot {
            Hot::None => self.combine(target, T::plus),
            Hot::All => {
                let mut sums = Scratch::with_capacity(target.len(), site)?;
                sums.extend(target.iter().copied().map(A::of));
                self.combine(&mut sums, A::add);
                round(&sums, target);
            }
            Hot::Some(hot) => {
                let before = |end: usize| hot.rows.partition_point(|&row| row < end);
                let own = before(start)..before(self.rows.end);
                let offsets = hot.rows[own.clone()].iter().map(|row| (row - start) * width);
                let mut sums = Scratch::with_capacity(own.len() * width, site)?;
                for offset in offsets.clone() {
                    sums.extend(target[offset..][..width].iter().copied().map(A::of));
                }
                self.for_each(
                    target,
                    #[inline(always)]
                    |row, elements, update| match hot.rank(row) {
                        Some(rank) => {
                            combine_row(&mut sums[(rank - own.start) * width..], update, A::add)
                        }
                        None => combine_row(elements, update, T::plus),
                    },
                );
                for (offset, sums) in offsets.zip(sums.chunks_exact(width)) {
                    round(sums, &mut target[offset..]);
                }
            }
        }
        Ok(())
    }
}

impl<T: Element> Band<'_, T> {
    /// Applies the updates of the band's rows to `target`, which has all of those rows.
    fn combine<A: Copy>(&self, target: &mut [A], combine: impl Fn(A, T) -> A) {
        self.for_each(
            target,
            #[inline(always)]
            |_, row, update| combine_row(row, update, &combine),
        );
    }

    /// Calls `apply` for each update of one of the band's rows, with the row's index, its elements
    /// in `target`, and the update.
    #[inline]
    fn for_each<A>(&self, target: &mut [A], mut apply: impl FnMut(usize, &mut [A], &[T])) {
        let (&Self { width, ids, updates, stride, .. }, rows) = (self, self.rows.clone());
        // SAFETY: there is a row of updates for each id, and `len` is its width.
        let update = move |i: usize, len| unsafe {
            std::slice::from_raw_parts(updates.offset(i as isize * stride), len)
        };
        let prefetches = needs_prefetch(size_of_val(target));
        if width == 1 && rows.start == 0 {
            for (i, &id) in ids.iter().enumerate() {
                // An element takes less time than a row, so the prefetch runs further ahead.
                if prefetches && let Some(&later) = ids.get(i + 2 * PREFETCH_IDS) {
                    prefetch(target.as_ptr().wrapping_add(later as usize));
                }
                if let Some(element) = target.get_mut(id as usize) {
                    apply(id as usize, std::slice::from_mut(element), update(i, 1));
                }
            }
            return;
        }
        vectorized(
            #[inline(always)]
            move |_| {
                let own = |id: &i64| Some(*id as usize).filter(|row| rows.contains(row));
                let start = |row: usize| (row - rows.start) * width;
                for (i, id) in ids.iter().enumerate() {
                    if prefetches && let Some(later) = ids.get(i + PREFETCH_IDS).and_then(own) {
                        prefetch_row(
                            target[start(later)..].as_ptr().cast(),
                            width * size_of::<A>(),
                        );
                    }
                    if let Some(row) = own(id) {
                        apply(row, &mut target[start(row)..][..width], update(i, width));
                    }
                }
            },
        );
    }
}

/// Combines `update` with as many elements at the start of `row`.
#[inline(always)]
fn combine_row<A: Copy, T: Copy>(row: &mut [A], update: &[T], combine: impl Fn(A, T) -> A) {
    // Groups of 8 vectorise even short rows, which the optimiser's unrolled loop would not.
    let (groups, rest) = row[..update.len()].as_chunks_mut::<8>();
    let (update_groups, update_rest) = update.as_chunks::<8>();
    for (group, update) in groups.iter_mut().zip(update_groups) {
        *group = std::array::from_fn(|lane| combine(group[lane], update[lane]));
    }
    rest.iter_mut().zip(update_rest).for_each(|(old, &new)| *old = combine(*old, new));
}
