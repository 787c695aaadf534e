//! Writing by ids. One task applies all of an element's updates, in order, so that the result is
//! the same for any number of threads.

use super::ids::{assert_spliced, clamp};
use super::tasks::{Shared, for_ranges, for_tiles};
use super::walk::{CACHED_BYTES, LOOKAHEAD, prefetch_row};
use super::word::elements;
use crate::Element;
use crate::element::is_type;
use crate::engine::loops::parallel;
use crate::engine::math::Number;
use crate::engine::memory::prefetch;
use crate::engine::{Array, Out, Result, Site, vectorized};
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
    assert_eq!(updates.dtype, T::DTYPE);
    assert_spliced(out.target.shape(), axis, ids.shape(), updates.shape());
    run(updates, ids, axis, out, site, |job| job.by_rows(T::plus))
}

/// Overwrites slices of `out` at `ids` along axis 0, the last winning. `out` comes from
/// [`Out::over`].
pub fn scatter<'o, T: Element>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_spliced(out.target.shape(), 0, ids.shape(), updates.shape());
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
    assert_eq!((updates.dtype, updates.shape()), (T::DTYPE, ids.shape()));
    assert_spliced(out.target.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    run(updates, ids, axis, out, site, |job| job.by_elements(T::plus))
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
}

fn run<'o>(
    updates: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
    kernel: fn(Job<'_>),
) -> Result<Array<'o>> {
    assert!(out.initialised && out.target.dtype == updates.dtype);
    let (target, shape) = (&out.target, out.target.shape());
    if updates.layout.len() > 0 && target.layout.len() > 0 {
        let (sheets, width): (usize, usize) =
            (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let count = updates.layout.len() / (sheets * width);
        // Gradients and counts are often broadcast, and need not be written out.
        let mut updates =
            updates.borrowed().reshape(&[sheets, count, width].map(|n| n as i64), site)?;
        if width > 1 && updates.layout.strides()[2] != 1 {
            updates = updates.copied(site)?;
        }
        let ids = ids.row_major(site)?;
        let (ids, height) = (elements(&ids), shape[axis]);
        kernel(Job { updates: &updates, ids, target, sheets, count, height, width });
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
        assert!(index < self.sheets && size_of::<T>() == self.updates.dtype.width());
        let strides = self.updates.layout.strides();
        let start = self.updates.data.cast::<T>().as_ptr();
        Sheet {
            start: start.wrapping_offset(index as isize * strides[0]),
            stride: strides[1],
            job: self,
        }
    }

    /// # Safety
    /// To be called once for a job, with a `T` for which any bits are valid.
    unsafe fn target<T: Element>(&self) -> Shared<'_, T> {
        assert_eq!(size_of::<T>(), self.target.dtype.width());
        let (start, len) = (self.target.data.cast().as_ptr(), self.target.layout.len());
        // SAFETY: the job has the memory to itself, and it is initialised.
        Shared::new(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    /// With one id for each row of a sheet.
    fn by_rows<T: Element>(self, combine: impl Fn(T, T) -> T + Copy + Sync) {
        // SAFETY: the job is used up, and `T` is a number.
        let target = unsafe { self.target::<T>() };
        let row_bytes = self.width * size_of::<T>();
        let cost = self.count.saturating_mul(1000 + 80 * row_bytes);
        // With few sheets, tasks share one by bands of its rows. Each reads every id, and
        // mispredicts which are its own, so short rows are left to one task.
        let splits = self.sheets < 8 && row_bytes >= 512 && cost > 100_000_000;
        let bands = if splits { parallel::threads().min(row_bytes / 64) } else { 1 };
        let band_height = self.height.div_ceil(bands);
        for_ranges(self.sheets * bands, cost / bands, &|tasks| {
            for task in tasks {
                let (sheet, band) =
                    if bands == 1 { (task, 0) } else { (task / bands, task % bands) };
                let [top, bottom] = [band, band + 1].map(|b| self.height.min(b * band_height));
                let [start, end] =
                    [top, bottom].map(|row| (sheet * self.height + row) * self.width);
                // SAFETY: each band of each sheet belongs to one task.
                let band = unsafe { target.part(start..end) };
                let updates = self.sheet::<T>(sheet);
                if self.width == 1 {
                    combine_items(updates, self.ids, band, combine);
                } else if is_type!(T, F32) {
                    vectorized(
                        #[inline(always)]
                        |_| combine_rows(updates, band, top..bottom, combine),
                    );
                } else {
                    combine_rows(updates, band, top..bottom, combine);
                }
            }
        });
    }

    /// With one id for each update.
    fn by_elements<T: Element>(self, combine: impl Fn(T, T) -> T + Copy + Sync) {
        // SAFETY: the job is used up, and `T` is a number.
        let target = unsafe { self.target::<T>() };
        let Self { count, height, width, .. } = self;
        // Tasks take strips of columns, each wide enough to use whole cache lines.
        const STRIP: usize = 64;
        let cost = count.saturating_mul(1500 * width.min(STRIP));
        for_tiles((self.sheets, width.div_ceil(STRIP)), cost, &|sheets, strips| {
            let columns = strips.start * STRIP..width.min(strips.end * STRIP);
            for sheet in sheets {
                let ids = &self.ids[sheet * count * width..][..count * width];
                let corner = sheet * height * width + columns.start;
                if width == 1 {
                    // SAFETY: a sheet of one column belongs to one task.
                    let lane = unsafe { target.part(corner..corner + height) };
                    combine_items(self.sheet(sheet), ids, lane, combine);
                    continue;
                }
                let ids = ids.chunks_exact(width);
                for (ids, updates) in ids.zip(self.sheet::<T>(sheet).rows(width)) {
                    let updates = ids[columns.clone()].iter().zip(&updates[columns.clone()]);
                    for (column, (&id, &update)) in updates.enumerate() {
                        // SAFETY: each column of each sheet belongs to one task.
                        let item =
                            unsafe { target.item(corner + clamp(id, height - 1) * width + column) };
                        *item = combine(*item, update);
                    }
                }
            }
        });
    }
}

/// Applies a sheet of one column.
#[inline(always)]
fn combine_items<T: Copy>(
    updates: Sheet<'_, T>,
    ids: &[i64],
    target: &mut [T],
    combine: impl Fn(T, T) -> T,
) {
    let far = size_of_val(target) > CACHED_BYTES;
    for (i, (&id, update)) in ids.iter().zip(updates.rows(1)).enumerate() {
        if far && let Some(&coming) = ids.get(i + 2 * LOOKAHEAD) {
            prefetch(target.as_ptr().wrapping_add(coming as usize));
        }
        if let Some(item) = target.get_mut(id as usize) {
            *item = combine(*item, update[0]);
        }
    }
}

/// Applies the updates whose ids are among `rows`, which `band` holds.
#[inline(always)]
fn combine_rows<T: Copy>(
    updates: Sheet<'_, T>,
    band: &mut [T],
    rows: Range<usize>,
    combine: impl Fn(T, T) -> T,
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
