//! Padding an array with its own elements, in one pass over the result.

use crate::Element;
use crate::engine::array::{RowAddresses, copy_rows, elements};
use crate::engine::memory::Scratch;
use crate::engine::threads::{for_rows, loop_nanoseconds};
use crate::engine::{Array, Out, Result, Site};

/// What stands outside an axis, as NumPy's `pad` names it.
#[derive(Clone, Copy, Debug)]
pub enum Border {
    /// The nearest element.
    Edge,
    /// The mirror image about the nearest element.
    Reflect,
    /// The mirror image that repeats the nearest element.
    Symmetric,
    /// The other end.
    Wrap,
}

impl Border {
    /// The index of what stands at `position` of an axis of `size` elements that has `before` in front.
    #[inline]
    fn source(self, position: usize, before: usize, size: usize) -> usize {
        let (at, size) = (position as i64 - before as i64, size as i64);
        let mirrored = |period: i64, turn: i64| {
            let phase = at.rem_euclid(period.max(1));
            phase.min(turn - phase)
        };
        (match self {
            _ if (0..size).contains(&at) => at,
            Self::Edge => at.clamp(0, size - 1),
            Self::Reflect => mirrored(2 * size - 2, 2 * size - 2),
            Self::Symmetric => mirrored(2 * size, 2 * size - 1),
            Self::Wrap => at.rem_euclid(size),
        }) as usize
    }
}

/// `x` with a border, which is as wide before each axis as `befores` says, and fills the rest of
/// `out` after it. If `x` is empty, so must `out` be.
pub fn pad<'o, T: Element>(
    x: &Array<'_>,
    befores: &Array<'_>,
    border: Border,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    if out.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let (x, befores, layout) = (x.row_major(site)?, befores.row_major(site)?, *out.layout());
    let (shape, last) = (layout.sizes(), layout.sizes().len() - 1);
    let before = |axis: usize| elements::<i64>(&befores)[axis] as usize;
    let source = |axis: usize, position| border.source(position, before(axis), x.shape()[axis]);
    let (len, start, width) = (x.shape()[last], before(last), shape[last]);
    assert!(x.layout().len() > 0 && start.checked_add(len).is_some_and(|end| end <= width));
    // Every row takes its border from the same columns.
    let mut columns = Scratch::with_capacity(width - len, site)?;
    columns.extend((0..start).chain(start + len..width).map(|position| source(last, position)));
    let (lefts, rights) = columns.split_at(start);
    let time = loop_nanoseconds(layout.len(), 0, 2 * size_of::<T>()) + 2 * layout.len() / width;
    for_rows(out.as_uninit::<T>(), width, time, |mut row, mut rows| {
        while !rows.is_empty() {
            // Rows that are neighbours in `x` too are copied together.
            let (mut rest, mut first, mut count) = (row, 0, 1);
            for axis in (0..last).rev() {
                let (position, inside) =
                    (rest % shape[axis], before(axis)..before(axis) + x.shape()[axis]);
                first += source(axis, position) * x.layout().strides()[axis] as usize;
                if axis + 1 == last && inside.contains(&position) {
                    count = (inside.end.min(shape[axis]) - position).min(rows.len() / width);
                }
                rest /= shape[axis];
            }
            let to = rows.split_off_mut(..count * width).expect("whole rows").as_mut_ptr().cast();
            let from = &elements::<T>(&x)[first..][..count * len];
            // SAFETY: `to` has a row of the result for each row of `from`.
            unsafe { copy_rows(&Rows { from, to, len, lefts, rights }, len * size_of::<T>()) };
            row += count;
        }
    });
    // SAFETY: each row was filled.
    Ok(unsafe { out.assume_filled() })
}

/// Rows of `len` elements, which go between their own columns `lefts` and `rights`.
struct Rows<'a, T> {
    from: &'a [T],
    /// Exclusive for as many padded rows.
    to: *mut T,
    len: usize,
    lefts: &'a [usize],
    rights: &'a [usize],
}

impl<T: Copy> RowAddresses for Rows<'_, T> {
    /// It writes the borders on its way, so that the result is written in order.
    #[inline(always)]
    fn for_each(&self, _: usize, mut copy: impl FnMut(*const u8, *mut u8)) {
        let &Self { from, mut to, len, lefts, rights } = self;
        let write = |to: *mut T, row: &[T], columns: &[usize]| {
            // SAFETY: the padded row has room for each column.
            (0..).zip(columns).for_each(|(i, &at)| unsafe { to.add(i).write(row[at]) });
            to.wrapping_add(columns.len())
        };
        for row in from.chunks_exact(len) {
            let middle = write(to, row, lefts);
            copy(row.as_ptr().cast(), middle.cast());
            to = write(middle.wrapping_add(len), row, rights);
        }
    }
}
