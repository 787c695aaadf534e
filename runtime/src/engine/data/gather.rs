//! Reading by ids. The source is read where it lies, whatever its strides.

use super::ids::{assert_spliced, clamp};
use super::tasks::{Shared, for_rows, for_tiles};
use super::walk::{CACHED_BYTES, LOOKAHEAD, Run, Walk, prefetch_row};
use super::word::{Word, elements, uninit_words, with_word};
use crate::engine::{Array, MAX_RANK, Out, Result, Site, loops, vectorized};
use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

/// The slices of `x` at `ids` along `axis`. In the shape of `out`, `ids` replaces that axis.
pub fn gather<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.dtype, out.target.dtype);
    assert_spliced(x.shape(), axis, ids.shape(), out.target.shape());
    if x.layout.len() == 0 || out.target.layout.len() == 0 {
        return Ok(zeroed(out));
    }
    let (sizes, strides) = (x.shape(), x.layout.strides());
    let inner = Walk::new(&sizes[axis + 1..], &strides[axis + 1..]);
    if !inner.is_contiguous() && ids.layout.len() > sizes[axis] {
        // Slices are taken more than once on average, so it pays to straighten each just once.
        return gather(&x.copied(site)?, ids, axis, out, site);
    }
    let outer = Walk::new(&sizes[..axis], &strides[..axis]);
    let ids = ids.row_major(site)?;
    let ids = elements::<i64>(&ids);
    let width = x.dtype.width();
    let row_bytes = inner.len() * width;
    let copy = row_copier(&inner, width);
    let far = x.layout.len().saturating_mul(width) > CACHED_BYTES;
    let target = Shared::new(uninit_words::<u8>(&mut out));
    for_tiles((outer.len(), ids.len()), 500 + 60 * row_bytes, &|sheets, picks| {
        outer.for_runs(sheets, |run| {
            let first = run.positions.start * ids.len() + picks.start;
            let end = first + run.positions.len() * picks.len();
            let rows = Rows {
                source: x.data.as_ptr().wrapping_offset(run.offset * width as isize),
                sheets: run.positions.len(),
                sheet_stride: outer.stride().wrapping_mul(width as isize),
                ids: &ids[picks.clone()],
                last: sizes[axis] - 1,
                stride: strides[axis].wrapping_mul(width as isize),
                far,
                inner: &inner,
                bytes: row_bytes,
            };
            // SAFETY: tiles do not overlap, and `rows` describes a part of `x` that fills this one.
            unsafe {
                copy(&rows, target.part(first * row_bytes..end * row_bytes).as_mut_ptr().cast())
            };
        });
    });
    // SAFETY: the tiles covered it with elements of `x`.
    Ok(unsafe { out.assume_filled() })
}

/// NumPy's `take_along_axis`. `ids` has the shape of `out`, and so has `x` but along `axis`.
pub fn gather_along<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!((x.dtype, ids.shape()), (out.target.dtype, out.target.shape()));
    assert_spliced(x.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    if x.layout.len() == 0 || ids.layout.len() == 0 {
        return Ok(zeroed(out));
    }
    let ids = ids.row_major(site)?;
    with_word!(x.dtype, W => pick_along::<W>(x, &ids, axis, uninit_words(&mut out)));
    // SAFETY: `pick_along` covered it with elements of `x`.
    Ok(unsafe { out.assume_filled() })
}

fn pick_along<W: Word>(x: &Array<'_>, ids: &Array<'_>, axis: usize, out: &mut [MaybeUninit<W>]) {
    let mut strides = [0; MAX_RANK];
    strides[..x.shape().len()].copy_from_slice(x.layout.strides());
    let (last, stride) = (x.shape()[axis] - 1, std::mem::take(&mut strides[axis]));
    let lanes = Walk::new(ids.shape(), &strides[..x.shape().len()]);
    let ids = elements::<i64>(ids);
    for_rows(out, 1, 1000, |first, out| {
        let (source, lane_stride) = (x.data.cast::<W>(), lanes.stride());
        // SAFETY: each offset below is within `x` along every axis, and `W` is as wide as its type.
        let read = move |offset: isize| unsafe { source.offset(offset).read() };
        let (last, stride) = (last, stride);
        lanes.for_runs(first..first + out.len(), |Run { positions, mut offset }| {
            let out = &mut out[positions.start - first..positions.end - first];
            let picks = out.iter_mut().zip(&ids[positions]);
            if (lane_stride, stride) == (0, 1) {
                return picks
                    .for_each(|(out, &id)| _ = out.write(read(offset + clamp(id, last) as isize)));
            }
            for (out, &id) in picks {
                out.write(read(offset + clamp(id, last) as isize * stride));
                offset = offset.wrapping_add(lane_stride);
            }
        });
    });
}

/// The result where there is nothing to take, or nothing to take it from.
pub(super) fn zeroed(out: Out<'_>) -> Array<'_> {
    let zero = Array::zeros(out.target.dtype, &[out.target.layout.len() as i64]);
    loops::copy(&zero, out)
}

/// The rows at `ids` in each of several evenly spaced sheets. Strides are in bytes.
#[derive(Clone, Copy)]
struct Rows<'a> {
    source: *const u8,
    sheets: usize,
    sheet_stride: isize,
    ids: &'a [i64],
    last: usize,
    stride: isize,
    /// Whether rows should be prefetched.
    far: bool,
    /// The elements of one row.
    inner: &'a Walk,
    bytes: usize,
}

impl Rows<'_> {
    /// Calls `copy(from, to)` for each row. `bytes` is `self.bytes`, as a constant if possible.
    #[inline(always)]
    fn for_each(&self, mut to: *mut u8, bytes: usize, copy: impl Fn(*const u8, *mut u8)) {
        let Self { mut source, ids, last, stride, .. } = *self;
        let ahead = if self.far && bytes > 8 { LOOKAHEAD.min(ids.len()) } else { 0 };
        let (early, late) = ids.split_at(if ahead > 0 { ids.len() - ahead } else { 0 });
        for _ in 0..self.sheets {
            let row = |id: i64| source.wrapping_offset(clamp(id, last) as isize * stride);
            for &id in &ids[..ahead] {
                prefetch_row(row(id), bytes);
            }
            for (&id, &coming) in early.iter().zip(&ids[ahead..]) {
                prefetch_row(row(coming), bytes);
                copy(row(id), to);
                to = to.wrapping_add(bytes);
            }
            for &id in late {
                copy(row(id), to);
                to = to.wrapping_add(bytes);
            }
            source = source.wrapping_offset(self.sheet_stride);
        }
    }
}

/// Copies rows to consecutive memory.
///
/// # Safety
/// The rows must be readable and of the kind given to [`row_copier`], and must fit the memory.
type RowCopier = unsafe fn(&Rows<'_>, *mut u8);

/// Short rows are moved by a few instructions, since a call to `memcpy` would cost more.
fn row_copier(inner: &Walk, width: usize) -> RowCopier {
    if !inner.is_contiguous() {
        return [copy_strided::<1>, copy_strided::<2>, copy_strided::<4>, copy_strided::<8>]
            [width.ilog2() as usize];
    }
    match inner.len() * width {
        1 => copy_exact::<1>,
        2 => copy_exact::<2>,
        3 => copy_exact::<3>,
        4 => copy_exact::<4>,
        5..8 => copy_ends::<4>,
        8 => copy_exact::<8>,
        9..=16 => copy_ends::<8>,
        17..=32 => copy_ends::<16>,
        33..=64 => copy_ends::<32>,
        _ => copy_long,
    }
}

unsafe fn copy_exact<const BYTES: usize>(rows: &Rows<'_>, to: *mut u8) {
    // SAFETY: a row has `BYTES`.
    rows.for_each(to, BYTES, |from, to| unsafe { copy_nonoverlapping(from, to, BYTES) });
}

unsafe fn copy_ends<const END: usize>(rows: &Rows<'_>, to: *mut u8) {
    let tail = rows.bytes - END;
    // SAFETY: a row has from one to two times `END` bytes, so both moves lie within it.
    rows.for_each(to, rows.bytes.min(2 * END), |from, to| unsafe {
        copy_nonoverlapping(from, to, END);
        copy_nonoverlapping(from.add(tail), to.add(tail), END);
    });
}

unsafe fn copy_long(rows: &Rows<'_>, to: *mut u8) {
    const STEP: usize = 64;
    let (bytes, tail) = (rows.bytes, rows.bytes - STEP);
    if bytes > 1024 {
        // SAFETY: a row has `bytes`.
        return rows
            .for_each(to, bytes, |from, to| unsafe { copy_nonoverlapping(from, to, bytes) });
    }
    vectorized(
        #[inline(always)]
        |_| {
            rows.for_each(
                to,
                bytes,
                #[inline(always)]
                |from, to| {
                    for offset in (0..bytes).step_by(STEP).map(|offset| offset.min(tail)) {
                        // SAFETY: the last move ends where the row does.
                        unsafe { copy_nonoverlapping(from.add(offset), to.add(offset), STEP) };
                    }
                },
            );
        },
    );
}

unsafe fn copy_strided<const WIDTH: usize>(rows: &Rows<'_>, to: *mut u8) {
    let (len, stride) = (rows.inner.len(), rows.inner.stride());
    Rows { far: false, ..*rows }.for_each(to, rows.bytes, |from, to| {
        let (from, to) = (from.cast::<[u8; WIDTH]>(), to.cast::<[u8; WIDTH]>());
        rows.inner.for_runs(0..len, |run| {
            for (i, position) in run.positions.enumerate() {
                // SAFETY: `inner` leads to the elements of a row, and `to` has room for them.
                unsafe { *to.add(position) = *from.offset(run.offset + i as isize * stride) };
            }
        });
    });
}
