//! Writing and adding by ids.
//!
//! Updates are seen as `[outer, count, width]` and the target as `[outer, height, width]`. A task
//! owns a [`ScatterTile`] of the target and applies all of its updates in order, so the result is
//! the same for any number of threads.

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

/// Each band of rows reads all ids, and mispredicts which are its own. Two bands measured slower
/// than one for rows of 256 bytes, and faster for 512. Such rows get a band for each cache line.
const SHORTEST_SHARED_ROW: usize = 512;
/// The columns in a strip. This measured 1.5 to 2 times as fast as 32, for `f32`.
const STRIP_COLUMNS: usize = 64;

/// How the target is cut into tiles, at each outer index.
enum Cut {
    /// Into bands of whole rows, one for each thread. Threads that shared rows would prefetch each
    /// other's cache lines, which measured up to four times as slow.
    Bands,
    /// Into strips of columns, which do not depend on the threads. For one id per element.
    Strips,
}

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

    /// Calls `apply` for tiles that cover the target.
    fn for_tiles<T: Element>(
        &self,
        how: Cut,
        apply: impl Fn(ScatterTile<'_, T>) -> Result<()> + Sync,
    ) -> Result<()> {
        let &Self { updates, count, height, width, .. } = self;
        assert_eq!(size_of::<T>(), updates.dtype().width());
        let (outer, row_bytes) = (updates.shape()[0], width * size_of::<T>());
        let (time, bands, strips) = match how {
            Cut::Bands => {
                let time = row_nanoseconds(outer * count, row_bytes);
                let most = if row_bytes < SHORTEST_SHARED_ROW { 1 } else { row_bytes / CACHE_LINE };
                (time, team_size(time).div_ceil(outer).min(most), 1)
            }
            Cut::Strips => {
                let time =
                    row_nanoseconds(updates.layout().len(), size_of::<T>() + size_of::<i64>());
                (time, 1, (width / STRIP_COLUMNS).max(1))
            }
        };
        try_for_chunks(outer * bands * strips, time, &|mut tasks| {
            tasks.try_for_each(|task| {
                let (index, rows, columns) = match (bands, strips) {
                    (1, 1) => (task, 0..height, 0..width),
                    (_, 1) => (task / bands, cut(height, 1, bands, task % bands), 0..width),
                    _ => {
                        (task / strips, 0..height, cut(width, STRIP_COLUMNS, strips, task % strips))
                    }
                };
                let first = index as isize * updates.layout().strides()[0] + columns.start as isize;
                let updates = updates.data().cast::<T>().as_ptr().wrapping_offset(first);
                let target = self.target.data().cast::<T>().as_ptr();
                let target = target.wrapping_add(index * height * width + columns.start);
                apply(ScatterTile { scatter: self, index, rows, columns, updates, target })
            })
        })
    }

    /// Combines each row of updates with the row of the target that its id names.
    fn combine_rows<T: Element>(self, combine: impl Fn(T, T) -> T + Copy + Sync) -> Result<()> {
        self.for_tiles(Cut::Bands, |mut tile| {
            if self.width == 1 {
                let (updates, column) = (tile.updates(), tile.band());
                update_column(column, self.ids, updates, |old, new| *old = combine(*old, new));
            } else if is_type!(T, F32) {
                vectorized(
                    #[inline(always)]
                    |_| tile.combine_rows(combine, |_, _| false),
                );
            } else {
                tile.combine_rows(combine, |_, _| false);
            }
            Ok(())
        })
    }

    /// As [`Self::combine_rows`] with addition, but hot rows are summed in accumulators.
    fn add_rows<T: Number, A: Accumulator<T>>(self) -> Result<()> {
        let Self { ids, count, height, width, site, .. } = self;
        if width == 1 && count > MOST_PLAIN_ADDS && height <= 2 * count {
            return self.for_tiles(Cut::Bands, |tile| tile.add_column::<A>(ids));
        }
        let Some(hot) = HotRows::find(ids, height, site)? else {
            return self.combine_rows(T::plus);
        };
        self.for_tiles(Cut::Bands, |mut tile: ScatterTile<'_, T>| {
            let before = |end: usize| hot.rows.partition_point(|&row| row < end);
            let own = before(tile.rows.start)..before(tile.rows.end);
            let rows = hot.rows[own.clone()].iter().copied();
            let mut sums = tile.load::<A>(rows.clone())?;
            vectorized(
                #[inline(always)]
                |_| {
                    tile.combine_rows(
                        T::plus,
                        #[inline(always)]
                        |row, update| {
                            let Some(rank) = hot.rank(row) else { return false };
                            let sums = &mut sums[(rank - own.start) * width..][..width];
                            sums.iter_mut().zip(update).for_each(|(sum, &term)| sum.add(term));
                            true
                        },
                    )
                },
            );
            tile.store(rows, &sums);
            Ok(())
        })
    }

    /// Adds, with one id for each update. Whether sums are accumulated is decided for each strip.
    fn add_elements<T: Number, A: Accumulator<T>>(self) -> Result<()> {
        let Self { count, height, width, site, .. } = self;
        self.for_tiles(Cut::Strips, |mut tile: ScatterTile<'_, T>| {
            let ids = &self.ids[tile.index * count * width..][..count * width];
            let (columns, len) = (tile.columns.clone(), tile.columns.len());
            let rows = ids.chunks_exact(width).zip(tile.updates());
            let terms = rows.flat_map(|(ids, updates)| {
                let pairs = ids[columns.clone()].iter().zip(updates).enumerate();
                pairs.map(|(column, (&id, &term))| (clamp(id, height - 1), column, term))
            });
            let places = terms.clone().map(|(row, column, _)| row + column * height);
            let accumulates = T::IS_FLOAT
                && count > MOST_PLAIN_ADDS
                && (height <= 2 * count || may_have_hot(places, count * len, height * len, site)?);
            match (accumulates, width) {
                (true, 1) => tile.add_column::<A>(ids)?,
                (true, _) => {
                    let mut sums = tile.load::<A>(0..height)?;
                    terms.for_each(|(row, column, term)| sums[row * len + column].add(term));
                    tile.store(0..height, &sums);
                }
                (false, _) => terms.for_each(|(row, column, term)| {
                    let sum = &mut tile.row(row)[column];
                    *sum = sum.plus(term);
                }),
            }
            Ok(())
        })
    }
}

/// Some rows and columns of the target at one outer index, and the same columns of the updates. No
/// two tiles overlap.
struct ScatterTile<'a, T> {
    scatter: &'a Scatter<'a>,
    index: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    /// The first of the columns in row 0, of each.
    updates: *const T,
    target: *mut T,
}

impl<'a, T: Element> ScatterTile<'a, T> {
    #[inline(always)]
    fn updates(&self) -> impl Iterator<Item = &'a [T]> + Clone + use<'a, T> {
        let (start, len) = (self.updates, self.columns.len());
        let stride = self.scatter.updates.layout().strides()[1];
        // SAFETY: there are `count` rows, each of which is contiguous.
        (0..self.scatter.count as isize)
            .map(move |row| unsafe { std::slice::from_raw_parts(start.offset(row * stride), len) })
    }

    /// The tile's part of a row of the target.
    #[inline(always)]
    fn row(&mut self, row: usize) -> &mut [T] {
        assert!(self.rows.contains(&row));
        let start = self.target.wrapping_add(row * self.scatter.width);
        // SAFETY: the elements are initialised, and belong to this tile alone.
        unsafe { std::slice::from_raw_parts_mut(start, self.columns.len()) }
    }

    /// All elements of a tile of whole rows.
    #[inline(always)]
    fn band(&mut self) -> &mut [T] {
        let (rows, width) = (&self.rows, self.scatter.width);
        assert_eq!(self.columns.len(), width);
        // SAFETY: as for `row`, and whole rows are adjacent.
        unsafe {
            std::slice::from_raw_parts_mut(self.target.add(rows.start * width), rows.len() * width)
        }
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
        sums.extend(self.band().iter().map(|&first| A::of(first)));
        update_column(&mut sums, ids, self.updates(), A::add);
        round(&sums, self.band());
        Ok(())
    }

    /// Applies each row of updates that belongs here, unless `intercepts` takes it and returns
    /// true.
    #[inline(always)]
    fn combine_rows(
        &mut self,
        combine: impl Fn(T, T) -> T,
        mut intercepts: impl FnMut(usize, &[T]) -> bool,
    ) {
        let (&Scatter { ids, width, .. }, rows) = (self.scatter, self.rows.clone());
        let own = |id: &i64| Some(*id as usize).filter(|row| rows.contains(row));
        let (updates, band) = (self.updates(), self.band());
        let (start, prefetches) =
            (|row: usize| (row - rows.start) * width, needs_prefetch(size_of_val(band)));
        for (i, (id, update)) in ids.iter().zip(updates).enumerate() {
            if prefetches && let Some(later) = ids.get(i + PREFETCH_IDS).and_then(own) {
                prefetch_row(band[start(later)..].as_ptr().cast(), size_of_val(update));
            }
            let Some(row) = own(id) else { continue };
            if intercepts(row, update) {
                continue;
            }
            // Groups of 8 vectorise even short rows, which the optimiser's unrolled loop would not.
            let (groups, rest) = band[start(row)..][..width].as_chunks_mut::<8>();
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
