//! Reading one element for each id.

use super::ids::{assert_spliced, clamp};
use super::walk::{CACHED_BYTES, Run, Walk};
use crate::Element;
use crate::engine::array::{Word, elements, uninit_words};
use crate::engine::threads::{SharedSlice, for_chunks};
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use std::mem::MaybeUninit;
use std::ops::Range;

/// A strip of columns has at least this many.
const NARROWEST_STRIP: usize = 64;

/// NumPy's `take_along_axis`. `ids` has the shape of `out`, and so has `x` but along `axis`.
pub fn gather_along<'o, T: Element>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!((x.dtype(), ids.shape()), (out.dtype(), out.shape()));
    assert_eq!(x.dtype(), T::DTYPE);
    assert_spliced(x.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    if x.layout().len() == 0 || ids.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let ids = ids.row_major(site)?;
    pick_along::<T::Word>(x, &ids, axis, uninit_words(&mut out));
    // SAFETY: `pick_along` covered it with elements of `x`.
    Ok(unsafe { out.assume_filled() })
}

fn pick_along<W: Word>(x: &Array<'_>, ids: &Array<'_>, axis: usize, out: &mut [MaybeUninit<W>]) {
    let mut strides = [0; MAX_RANK];
    strides[..x.shape().len()].copy_from_slice(x.layout().strides());
    let (last, stride) = (x.shape()[axis] - 1, std::mem::take(&mut strides[axis]));
    let lanes = Walk::new(ids.shape(), &strides[..x.shape().len()]);
    let (count, columns) = (ids.shape()[axis], ids.shape()[axis + 1..].iter().product::<usize>());
    let (ids, out) = (elements::<i64>(ids), SharedSlice::new(out));
    let pick = |range: Range<usize>| {
        // SAFETY: the ranges below do not overlap.
        let (first, out) = (range.start, unsafe { out.part(range) });
        let (source, lane_stride) = (x.data().cast::<W>(), lanes.stride());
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
    };
    // Every row of ids reads the same columns of `x`, so they go in strips that stay in cache.
    let strip = (CACHED_BYTES / size_of::<W>() / (last + 1)).max(NARROWEST_STRIP);
    if columns <= strip || count == 1 {
        return for_chunks(ids.len(), 1000, &pick);
    }
    let (sheets, strips) = (ids.len() / (count * columns), columns.div_ceil(strip));
    for_chunks(sheets * strips, (count * strip).saturating_mul(1000), &|tasks| {
        for (sheet, left) in tasks.map(|task| (task / strips, task % strips * strip)) {
            for row in (sheet * count..).take(count).map(|row| row * columns) {
                pick(row + left..row + columns.min(left + strip));
            }
        }
    });
}
