//! Writing by ids. One task applies all of an element's updates, in order, so that the result is
//! the same for any number of threads.

use super::ids::{assert_spliced, clamp};
use super::totals::{Compensated, Crowded, FEW, Total, may_crowd};
use super::walk::{CACHED_BYTES, LOOKAHEAD};
use crate::Element;
use crate::element::is_type;
use crate::engine::array::elements;
use crate::engine::cpu::{prefetch, prefetch_row};
use crate::engine::math::Number;
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, try_for_chunks};
use crate::engine::{Array, Out, Result, Site, threads, vectorized};
use std::ops::Range;

/// The transpose of `gather`: adds slices of `updates` to `out` at `ids` along
/// `axis`. `out` comes from [`Out::over`].
pub fn scatter_add<'o, T: Number>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(updates.dtype(), T::DTYPE);
    assert_spliced(out.shape(), axis, ids.shape(), updates.shape());
    run(updates, ids, axis, out, site, |job| {
        if is_type!(T, F32) && job.count > FEW {
            job.sum_rows::<f32, f64>()
        } else if is_type!(T, F64) && job.count > FEW {
            job.sum_rows::<f64, Compensated<f64>>()
        } else {
            job.by_rows(T::plus)
        }
    })
}

/// Overwrites slices of `out` at `ids` along axis 0, the last winning. `out` comes from
/// [`Out::over`].
pub fn scatter<'o, T: Element>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_spliced(out.shape(), 0, ids.shape(), updates.shape());
    run(updates, ids, 0, out, site, |job| job.by_rows(|_, new: T::Word| new))
}

/// The transpose of [`gather_along`](super::gather_along): adds each of `updates` to `out` at its
/// own id along `axis`. `out` comes from [`Out::over`].
pub fn scatter_add_along<'o, T: Number>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!((updates.dtype(), updates.shape()), (T::DTYPE, ids.shape()));
    assert_spliced(out.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    run(updates, ids, axis, out, site, |job| {
        if is_type!(T, F32) {
            job.sum_elements::<f32, f64>()
        } else {
            job.sum_elements::<T, Compensated<T>>()
        }
    })
}

/// Updates of shape `[sheets, count, width]`, bound for a target of `[sheets, height, width]`.
/// No size is 0, and each row of updates is contiguous.
struct Job<'a> {
    updates: &'a Array<'a>,
    ids: &'a [i64],
    /// Exclusive, initialised, row-major, and of the type of `updates`.
    target: &'a Array<'a>,
    sheets: usize,
    count: usize,
    height: usize,
    width: usize,
    site: &'a Site,
}

fn run<'o>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
    kernel: fn(Job<'_>) -> Result<()>,
) -> Result<Array<'o>> {
    assert!(out.initialised() && out.dtype() == updates.dtype());
    // SAFETY: it is initialised.
    let (target, shape) = (unsafe { out.target() }, out.shape());
    if updates.layout().len() > 0 && target.layout().len() > 0 {
        let (sheets, width): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let count = updates.layout().len() / (sheets * width);
        // Gradients and counts are often broadcast, and need not be written out.
        let mut updates =
            updates.borrowed().reshape(&[sheets, count, width].map(|n| n as i64), site)?;
        if width > 1 && updates.layout().strides()[2] != 1 {
            updates = updates.copied(site)?;
        }
        let ids = ids.row_major(site)?;
        let (ids, height) = (elements(&ids), shape[axis]);
        kernel(Job { updates: &updates, ids, target, sheets, count, height, width, site })?;
    }
    // SAFETY: it was initialised, and holds its own elements, those of `updates`, or their sums.
    Ok(unsafe { out.assume_filled() })
}

/// The rows of one sheet of updates.
#[derive(Clone, Copy)]
struct Sheet<'a, T> {
    start: *const T,
    stride: isize,
    job: &'a Job<'a>,
}

impl<'a, T: 'a> Sheet<'a, T> {
    #[inline(always)]
    fn rows(self, width: usize) -> impl Iterator<Item = &'a [T]> {
        assert!(width <= self.job.width);
        // SAFETY: a sheet has `count` rows, each of which is contiguous.
        (0..self.job.count).map(move |row| unsafe {
            std::slice::from_raw_parts(self.start.offset(row as isize * self.stride), width)
        })
    }
}

impl Job<'_> {
    fn sheet<T: Element>(&self, index: usize) -> Sheet<'_, T> {
        assert!(index < self.sheets && size_of::<T>() == self.updates.dtype().width());
        let strides = self.updates.layout().strides();
        let start = self.updates.data().cast::<T>().as_ptr();
        Sheet {
            start: start.wrapping_offset(index as isize * strides[0]),
            stride: strides[1],
            job: self,
        }
    }

    /// # Safety
    /// To be called once for a job, with a `T` for which any bits are valid.
    unsafe fn target<T: Element>(&self) -> SharedSlice<'_, T> {
        assert_eq!(size_of::<T>(), self.target.dtype().width());
        let (start, len) = (self.target.data().cast().as_ptr(), self.target.layout().len());
        // SAFETY: the job has the memory to itself, and it is initialised.
        SharedSlice::new(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    /// Calls `apply` with each band of each sheet: its updates, its elements and its rows.
    fn for_bands<T: Element>(
        self,
        apply: impl Fn(Sheet<'_, T>, &mut [T], Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        // SAFETY: the job is used up, and `T` is a number.
        let target = unsafe { self.target::<T>() };
        let row_bytes = self.width * size_of::<T>();
        let cost = self.count.saturating_mul(1000 + 80 * row_bytes);
        // With few sheets, tasks share one by bands of its rows. Each reads every id, and
        // mispredicts which are its own, so short rows are left to one task.
        let splits = self.sheets < 8 && row_bytes >= 512 && cost > 100_000_000;
        let bands = if splits { threads::available().min(row_bytes / 64) } else { 1 };
        let band_height = self.height.div_ceil(bands);
        try_for_chunks(self.sheets * bands, cost / bands, &|mut tasks| {
            tasks.try_for_each(|task| {
                let (sheet, band) =
                    if bands == 1 { (task, 0) } else { (task / bands, task % bands) };
                let [top, bottom] = [band, band + 1].map(|b| self.height.min(b * band_height));
                let [start, end] =
                    [top, bottom].map(|row| (sheet * self.height + row) * self.width);
                // SAFETY: each band of each sheet belongs to one task.
                apply(self.sheet(sheet), unsafe { target.part(start..end) }, top..bottom)
            })
        })
    }

    /// With one id for each row of a sheet.
    fn by_rows<T: Element>(self, combine: impl Fn(T, T) -> T + Copy + Sync) -> Result<()> {
        let Self { ids, width, .. } = self;
        self.for_bands(|updates, band, rows| {
            if width == 1 {
                combine_items(updates, ids, band, |item, update| *item = combine(*item, update));
            } else if is_type!(T, F32) {
                vectorized(
                    #[inline(always)]
                    |_| combine_rows(updates, band, rows, combine, |_, _| false),
                );
            } else {
                combine_rows(updates, band, rows, combine, |_, _| false);
            }
            Ok(())
        })
    }

    /// Like [`Self::by_rows`], for more than a few floats to add.
    fn sum_rows<T: Number, S: Total<T>>(self) -> Result<()> {
        let Self { ids, height, width, site, .. } = self;
        if width == 1 && height <= 2 * ids.len() {
            return self.for_bands(|updates, lane, _| sum_items::<T, S>(updates, ids, lane));
        }
        let Some(crowded) = Crowded::find(ids, height, site)? else { return self.by_rows(T::plus) };
        self.for_bands(|updates, band: &mut [T], rows| {
            let (slots, top) = (crowded.among(&rows), rows.start);
            let starts = crowded.rows[slots.clone()].iter().map(|row| (row - top) * width);
            let mut totals = Scratch::with_capacity(slots.len() * width, site)?;
            for start in starts.clone() {
                totals.extend(band[start..start + width].iter().map(|&first| S::of(first)));
            }
            vectorized(
                #[inline(always)]
                |_| {
                    combine_rows(
                        updates,
                        band,
                        rows,
                        T::plus,
                        #[inline(always)]
                        |row, update| {
                            let Some(slot) = crowded.slot(row) else { return false };
                            let totals = &mut totals[(slot - slots.start) * width..][..width];
                            totals.iter_mut().zip(update).for_each(|(sum, &term)| sum.add(term));
                            true
                        },
                    )
                },
            );
            for (start, totals) in starts.zip(totals.chunks_exact(width)) {
                round(totals, &mut band[start..start + width]);
            }
            Ok(())
        })
    }

    /// Adds, with one id for each update.
    fn sum_elements<T: Number, S: Total<T>>(self) -> Result<()> {
        // SAFETY: the job is used up, and `T` is a number.
        let target = unsafe { self.target::<T>() };
        let Self { count, height, width, site, .. } = self;
        let sum_strip = |sheet: usize, columns: Range<usize>| {
            let ids = &self.ids[sheet * count * width..][..count * width];
            let (updates, len) = (self.sheet::<T>(sheet), columns.len());
            let corner = sheet * height * width + columns.start;
            // SAFETY: each column of each sheet belongs to one task, which holds one part at a time.
            let part =
                |start: usize, len| unsafe { target.part(corner + start..corner + start + len) };
            let strip_ids = || ids.chunks_exact(width).map(|ids| &ids[columns.clone()]);
            let places = strip_ids().flat_map(|ids| {
                ids.iter().enumerate().map(|(column, &id)| clamp(id, height - 1) + column * height)
            });
            let needs_totals = T::IS_FLOAT
                && count > FEW
                && (height <= 2 * count || may_crowd(places, [count * len, height * len], site)?);
            if width == 1 {
                if needs_totals {
                    return sum_items::<T, S>(updates, ids, part(0, height));
                }
                combine_items(updates, ids, part(0, height), |item, term| *item = item.plus(term));
                return Ok(());
            }
            let terms = strip_ids().zip(updates.rows(width)).flat_map(|(ids, updates)| {
                let pairs = ids.iter().zip(&updates[columns.clone()]).enumerate();
                pairs.map(|(column, (&id, &term))| (clamp(id, height - 1), column, term))
            });
            if !needs_totals {
                terms.for_each(|(row, column, term)| {
                    // SAFETY: each column of each sheet belongs to one task.
                    let item = unsafe { target.item(corner + row * width + column) };
                    *item = item.plus(term);
                });
                return Ok(());
            }
            let mut totals = Scratch::with_capacity(height * len, site)?;
            for row in 0..height {
                totals.extend(part(row * width, len).iter().map(|&first| S::of(first)));
            }
            terms.for_each(|(row, column, term)| totals[row * len + column].add(term));
            for (row, totals) in totals.chunks_exact(len).enumerate() {
                round(totals, part(row * width, len));
            }
            Ok(())
        };
        // Tasks take strips of columns, each wide enough to use whole cache lines.
        const STRIP: usize = 64;
        let (strips, cost) = (width.div_ceil(STRIP), count.saturating_mul(1500 * width.min(STRIP)));
        try_for_chunks(self.sheets * strips, cost, &|mut tasks| {
            tasks.try_for_each(|task| {
                let (sheet, strip) =
                    if strips == 1 { (task, 0) } else { (task / strips, task % strips) };
                sum_strip(sheet, strip * STRIP..width.min(strip * STRIP + STRIP))
            })
        })
    }
}

/// Adds a sheet of one column, with a total for every item of `lane`.
fn sum_items<T: Copy, S: Total<T>>(
    updates: Sheet<'_, T>,
    ids: &[i64],
    lane: &mut [T],
) -> Result<()> {
    let mut totals = Scratch::with_capacity(lane.len(), updates.job.site)?;
    totals.extend(lane.iter().map(|&first| S::of(first)));
    combine_items(updates, ids, &mut totals, S::add);
    round(&totals, lane);
    Ok(())
}

fn round<T, S: Total<T>>(totals: &[S], items: &mut [T]) {
    items.iter_mut().zip(totals).for_each(|(item, total)| *item = total.rounded());
}

/// Applies a sheet of one column.
#[inline(always)]
fn combine_items<T: Copy, S>(
    updates: Sheet<'_, T>,
    ids: &[i64],
    target: &mut [S],
    apply: impl Fn(&mut S, T),
) {
    let far = size_of_val(target) > CACHED_BYTES;
    for (i, (&id, update)) in ids.iter().zip(updates.rows(1)).enumerate() {
        if far && let Some(&coming) = ids.get(i + 2 * LOOKAHEAD) {
            prefetch(target.as_ptr().wrapping_add(coming as usize));
        }
        if let Some(item) = target.get_mut(id as usize) {
            apply(item, update[0]);
        }
    }
}

/// Applies the updates whose ids are among `rows`, which `band` holds, except those that `diverts`
/// takes for itself.
#[inline(always)]
fn combine_rows<T: Copy>(
    updates: Sheet<'_, T>,
    band: &mut [T],
    rows: Range<usize>,
    combine: impl Fn(T, T) -> T,
    mut diverts: impl FnMut(usize, &[T]) -> bool,
) {
    let Job { ids, width, .. } = *updates.job;
    let far = size_of_val(band) > CACHED_BYTES;
    let start_of =
        |id: i64| rows.contains(&(id as usize)).then(|| (id as usize - rows.start) * width);
    for (i, (&id, update)) in ids.iter().zip(updates.rows(width)).enumerate() {
        if far && let Some(start) = ids.get(i + LOOKAHEAD).and_then(|&id| start_of(id)) {
            prefetch_row(band[start..].as_ptr().cast(), width * size_of::<T>());
        }
        let Some(start) = start_of(id) else { continue };
        if diverts(id as usize, update) {
            continue;
        }
        // Fixed groups fill vectors from the first, where a plain loop would need a long row.
        let (groups, rest) = band[start..start + width].as_chunks_mut::<8>();
        let (update_groups, update_rest) = update.as_chunks::<8>();
        for (group, update) in groups.iter_mut().zip(update_groups) {
            *group = std::array::from_fn(|lane| combine(group[lane], update[lane]));
        }
        for (item, &update) in rest.iter_mut().zip(update_rest) {
            *item = combine(*item, update);
        }
    }
}
