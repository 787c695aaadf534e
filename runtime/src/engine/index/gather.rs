//! Reading by ids. The source is read where it lies, whatever its strides.

use super::across::{SLICES, gather_across};
use super::ids::{assert_spliced, clamp};
use super::rows::{Moves, copy_rows};
use super::walk::{CACHED_BYTES, LOOKAHEAD, Run, Walk};
use crate::engine::array::{Word, elements, sort_axes, uninit_words, with_word};
use crate::engine::cpu::prefetch_row;
use crate::engine::threads::{SharedSlice, for_tiles};
use crate::engine::{Array, Axis, MAX_RANK, Out, Result, Site, array};
use arrayvec::ArrayVec;

/// The slices of `x` at `ids` along `axis`. In the shape of `out`, `ids` replaces that axis.
pub fn gather<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.dtype(), out.dtype());
    assert_spliced(x.shape(), axis, ids.shape(), out.shape());
    if x.layout().len() == 0 || out.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let (sizes, strides) = (x.shape(), x.layout().strides());
    let inner = Walk::new(&sizes[axis + 1..], &strides[axis + 1..]);
    // Straightening each slice once pays if they are taken again, or if each element is a miss.
    let gain = if inner.stride().unsigned_abs() * x.dtype().width() < 64 { 1 } else { 4 };
    if !inner.is_contiguous() && ids.layout().len() > sizes[axis] / gain {
        return gather(&x.copied(site)?, ids, axis, out, site);
    }
    let far = x.layout().len().saturating_mul(x.dtype().width()) > CACHED_BYTES;
    let is_dense = |(size, stride): (usize, isize)| size >= 16 && stride == 1;
    let misses = far && inner.len() == 1 && strides[axis].abs() >= 16;
    if misses && x.layout().axes().any(is_dense) {
        return gather_transposed(x, ids, axis, out, site);
    }
    let outer = Walk::new(&sizes[..axis], &strides[..axis]);
    let ids = ids.row_major(site)?;
    let ids = elements::<i64>(&ids);
    if misses && ids.len().min(outer.len()) >= SLICES {
        with_word!(x.dtype(), W => gather_across::<W>(x, ids, axis, &mut out));
        // SAFETY: it has been filled with elements of `x`.
        return Ok(unsafe { out.assume_filled() });
    }
    let width = x.dtype().width();
    let row_bytes = inner.len() * width;
    let target = SharedSlice::new(uninit_words::<u8>(&mut out));
    for_tiles((outer.len(), ids.len()), 500 + 60 * row_bytes, &|sheets, picks| {
        outer.for_runs(sheets, |run| {
            let first = run.positions.start * ids.len() + picks.start;
            let end = first + run.positions.len() * picks.len();
            // SAFETY: tiles do not overlap.
            let target = unsafe { target.part(first * row_bytes..end * row_bytes) };
            let rows = Rows {
                source: x.data().as_ptr().wrapping_offset(run.offset * width as isize),
                sheets: run.positions.len(),
                sheet_stride: outer.stride().wrapping_mul(width as isize),
                ids: &ids[picks.clone()],
                last: sizes[axis] - 1,
                stride: strides[axis].wrapping_mul(width as isize),
                far,
                target: target.as_mut_ptr().cast(),
            };
            // SAFETY: `rows` describes a part of `x` that fills this tile.
            unsafe {
                match inner.is_contiguous() {
                    true => copy_rows(&rows, row_bytes),
                    false => with_word!(x.dtype(), W => copy_strided::<W>(&rows, &inner)),
                }
            }
        });
    });
    // SAFETY: the tiles covered it with elements of `x`.
    Ok(unsafe { out.assume_filled() })
}

/// Takes whole slices in the order of the memory, where single elements would each miss the cache,
/// and then transposes what was taken.
fn gather_transposed<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (rank, count) = (x.shape().len(), ids.layout().len() as i64);
    let mut order: ArrayVec<usize, MAX_RANK> = (0..rank).collect();
    sort_axes(&mut order, |axis| x.layout().strides()[axis].unsigned_abs());
    let place = |axis: usize| order.iter().position(|&other| other == axis).expect("an axis");
    let there: ArrayVec<_, MAX_RANK> = order.iter().map(|&source| Axis::Whole(source)).collect();
    let back: ArrayVec<_, MAX_RANK> = (0..rank).map(|own| Axis::Whole(place(own))).collect();
    let mut shape: ArrayVec<_, MAX_RANK> = order.iter().map(|&source| x.extent(source)).collect();
    shape[place(axis)] = count;
    let (ids, taken) = (ids.reshape(&[count], site)?, Out::temporary(x.dtype(), &shape, site)?);
    let taken = gather(&x.view(&[], &there), &ids, place(axis), taken, site)?;
    Ok(array::copy(&taken.view(&[], &back), out))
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
    /// Where they go, one after another.
    target: *mut u8,
}

impl Moves for Rows<'_> {
    #[inline(always)]
    fn for_each(&self, bytes: usize, copy: impl Fn(*const u8, *mut u8)) {
        let Self { mut source, ids, last, stride, target: mut to, .. } = *self;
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

/// # Safety
/// `inner` must lead to the elements of each row, and the target must have room for them all.
unsafe fn copy_strided<W: Word>(rows: &Rows<'_>, inner: &Walk) {
    let (len, stride) = (inner.len(), inner.stride());
    let copy_run = move |from: *const W, to: *mut W, len: usize| {
        // SAFETY: each run is a part of a row.
        (0..len).for_each(|i| unsafe { *to.add(i) = *from.offset(i as isize * stride) });
    };
    let rows = Rows { far: rows.far && (1..=4).contains(&stride), ..*rows };
    rows.for_each(len * size_of::<W>(), move |from, to| {
        let (from, to) = (from.cast::<W>(), to.cast::<W>());
        if inner.is_straight() {
            return copy_run(from, to, len);
        }
        inner.for_runs(0..len, |Run { positions, offset }| {
            copy_run(
                from.wrapping_offset(offset),
                to.wrapping_add(positions.start),
                positions.len(),
            );
        });
    });
}
