//! Sums of gathered rows. Adding each row where it lies takes half the time of copying it first.

use super::gather::{gather, zeroed};
use super::ids::clamp;
use super::scratch::Scratch;
use super::tasks::for_rows;
use super::walk::{CACHED_BYTES, prefetch_lines};
use super::word::elements;
use crate::Element;
use crate::engine::memory::prefetch;
use crate::engine::{Array, DType, MAX_RANK, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;
use std::ops::Add;

/// The most rows that are added one after another. Longer sums are combined pairwise.
const BLOCK: usize = 256;
/// How many ids ahead of its use a row is asked for.
const LOOKAHEAD: usize = 32;
const LINE: usize = 64;

/// `gather(x, ids, axis = 0)` summed over the last axis of `ids`, for floats. The shape of `out`
/// is that of `ids` without its last axis, and then that of `x` without its first.
pub fn gather_sum<'o>(
    x: &Array<'_>,
    ids: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (&bag_len, bags) = ids.shape().split_last().expect("an axis to sum over");
    assert!(bags.iter().chain(&x.shape()[1..]).eq(out.target.shape()));
    assert_eq!(x.dtype, out.target.dtype);
    if x.layout.len() == 0 || ids.layout.len() == 0 {
        return Ok(zeroed(out));
    }
    let (height, ids) = (x.shape()[0], ids.row_major(site)?);
    let width = x.layout.len() / height;
    if !x.layout.is_row_major() && ids.layout.len() < height {
        return sum_few(x, &ids, out, site);
    }
    // A short row that starts within a cache line takes one line more. If most rows are read, it
    // pays to keep a copy of the table without that fault.
    let row_bytes = width * x.dtype.width();
    let is_far = height.saturating_mul(row_bytes) > 4 * CACHED_BYTES;
    let gains = row_bytes.is_multiple_of(LINE) && row_bytes <= 8 * LINE && is_far;
    let aligned = (gains && ids.layout.len() >= height).then(|| x.kept_aligned(site)).flatten();
    let table = aligned.map_or_else(|| x.row_major(site), Ok)?;
    let ids = elements(&ids);
    // The widest strip that a row has room for, up to eight 256-bit registers.
    macro_rules! by_strips {
        ($T:ty: $($strip:literal)*) => {{
            let bags = Bags::<$T> { table: elements(&table), width, ids, bag_len };
            match width {
                $($strip.. => bags.sum::<$strip>(out.as_uninit()),)*
                0 => unreachable!("`x` is not empty"),
            }
        }};
    }
    match x.dtype {
        DType::F32 => by_strips!(f32: 64 16 4 1),
        _ => by_strips!(f64: 32 4 1),
    }
    // SAFETY: the strips covered each row.
    Ok(unsafe { out.assume_filled() })
}

/// Copies only the rows of a strided `x` that are used, and sums those.
fn sum_few<'o>(x: &Array<'_>, ids: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (len, rank) = (ids.layout.len(), x.shape().len());
    let mut shape = [len as i64; MAX_RANK];
    (1..rank).for_each(|axis| shape[axis] = x.extent(axis));
    let rows = Out::temporary(x.dtype, &shape[..rank], site)?;
    let rows = gather(x, &ids.reshape(&[len as i64], site)?, 0, rows, site)?;
    let mut in_order = Scratch::with_capacity(len, site)?;
    (0..len as i64).for_each(|id| in_order.push(id));
    gather_sum(&rows, &Array::from_slice(&in_order, ids.shape()), out, site)
}

#[derive(Clone, Copy)]
struct Bags<'a, T> {
    table: &'a [T],
    width: usize,
    ids: &'a [i64],
    bag_len: usize,
}

impl<T: Element + Add<Output = T>> Bags<'_, T> {
    fn sum<const STRIP: usize>(self, out: &mut [MaybeUninit<T>]) {
        let cost = self.bag_len.saturating_mul(1000 + 30 * self.width * size_of::<T>());
        let last = self.table.len() / self.width - 1;
        for_rows(out, self.width, cost, |first, out| {
            for (bag, out) in (first..).zip(out.chunks_exact_mut(self.width)) {
                // The last strip may overlap the one before, and writes the same sums there.
                for left in (0..self.width).step_by(STRIP).map(|left| left.min(self.width - STRIP))
                {
                    let sums =
                        self.sum_strip::<STRIP>(bag * self.bag_len, self.bag_len, left, last);
                    out[left..][..STRIP].copy_from_slice(&sums.map(MaybeUninit::new));
                }
            }
        });
    }

    /// The sum of the columns from `left` of the rows at `len` ids from `start`.
    fn sum_strip<const STRIP: usize>(
        &self,
        start: usize,
        len: usize,
        left: usize,
        last: usize,
    ) -> [T; STRIP] {
        assert!(left + STRIP <= self.width && (last + 1) * self.width <= self.table.len());
        if len > BLOCK {
            let halves = [(start, len / 2), (start + len / 2, len - len / 2)];
            let [a, b] = halves.map(|(start, len)| self.sum_strip::<STRIP>(start, len, left, last));
            return std::array::from_fn(|i| a[i] + b[i]);
        }
        vectorized(
            #[inline(always)]
            move |_| {
                let Self { table, width, ids, .. } = *self;
                let far = size_of_val(table) > CACHED_BYTES;
                let strip_at =
                    |id: i64| table.as_ptr().wrapping_add(clamp(id, last) * width + left);
                let starts =
                    table.as_ptr().addr() | (width * size_of::<T>()) | (left * size_of::<T>());
                let mut sums = [T::default(); STRIP];
                for (i, &id) in (start..).zip(&ids[start..start + len]) {
                    if far && let Some(&coming) = ids.get(i + LOOKAHEAD) {
                        prefetch_lines(strip_at(coming).cast(), STRIP * size_of::<T>());
                        if !starts.is_multiple_of(LINE) {
                            prefetch(strip_at(coming).wrapping_add(STRIP - 1));
                        }
                    }
                    // SAFETY: the id is clamped to a row of the table, and the strip is within it.
                    let strip = unsafe { &*strip_at(id).cast::<[T; STRIP]>() };
                    for column in 0..STRIP {
                        sums[column] = sums[column] + strip[column];
                    }
                }
                sums
            },
        )
    }
}
