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
    // From each width on, the half that lets one strip cover a row, as far as registers allow.
    macro_rules! by_strips {
        ($T:ty: $($from:literal => $half:literal),*) => {{
            let bags = Bags::<$T> { table: elements(&table), width, ids, bag_len };
            match width {
                $($from.. => bags.sum::<$half>(out.as_uninit()),)*
                0 => unreachable!("`x` is not empty"),
            }
        }};
    }
    match x.dtype {
        DType::F32 => by_strips!(f32: 65 => 64, 33 => 32, 17 => 16, 8 => 8, 4 => 4, 1 => 1),
        _ => by_strips!(f64: 33 => 32, 8 => 8, 1 => 1),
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

/// The sums of a strip of columns, as two halves that overlap if the rows are narrower.
type Strip<T, const HALF: usize> = [[T; HALF]; 2];

impl<T: Element + Add<Output = T>> Bags<'_, T> {
    fn sum<const HALF: usize>(self, out: &mut [MaybeUninit<T>]) {
        let Self { width, bag_len, .. } = self;
        let cost = bag_len.saturating_mul(1000 + 30 * width * size_of::<T>());
        let (span, last) = (width.min(2 * HALF), self.table.len() / width - 1);
        for_rows(out, width, cost, |first, out| {
            vectorized(
                #[inline(always)]
                move |_| {
                    for (bag, out) in (first..).zip(out.chunks_exact_mut(width)) {
                        // The last strip may overlap the one before, and writes the same sums there.
                        for left in (0..width).step_by(2 * HALF).map(|at| at.min(width - span)) {
                            let (ids, place) = ((bag * bag_len, bag_len), (left, span, last));
                            let [low, high] = match bag_len <= BLOCK {
                                true => self.add_rows::<HALF>(ids, place),
                                false => self.add_halves::<HALF>(ids, place),
                            };
                            for (at, sums) in [(left, low), (left + span - HALF, high)] {
                                let out = &mut out[at..][..HALF];
                                (0..HALF).for_each(|column| _ = out[column].write(sums[column]));
                            }
                        }
                    }
                },
            );
        });
    }

    /// As [`Self::add_rows`], but pairwise.
    #[inline(never)]
    fn add_halves<const HALF: usize>(
        self,
        (start, len): (usize, usize),
        place: (usize, usize, usize),
    ) -> Strip<T, HALF> {
        if len <= BLOCK {
            return vectorized(
                #[inline(always)]
                move |_| self.add_rows((start, len), place),
            );
        }
        let halves = [(start, len / 2), (start + len / 2, len - len / 2)];
        let [a, b] = halves.map(|ids| self.add_halves::<HALF>(ids, place));
        [0, 1].map(|half| std::array::from_fn(|column| a[half][column] + b[half][column]))
    }

    /// The sum of `span` columns from `left` of the rows at `len` ids from `start`. The table's
    /// rows go up to `last`.
    #[inline(always)]
    fn add_rows<const HALF: usize>(
        self,
        (start, len): (usize, usize),
        (left, span, last): (usize, usize, usize),
    ) -> Strip<T, HALF> {
        let Self { table, width, ids, .. } = self;
        assert!(HALF <= span && left + span <= width && (last + 1) * width <= table.len());
        let far = size_of_val(table) > CACHED_BYTES;
        let strip_at = |id: i64| table.as_ptr().wrapping_add(clamp(id, last) * width + left);
        let starts = table.as_ptr().addr() | ((width | left) * size_of::<T>());
        let (mut low, mut high) = ([T::default(); HALF], [T::default(); HALF]);
        for (i, &id) in (start..).zip(&ids[start..start + len]) {
            if far && let Some(&coming) = ids.get(i + LOOKAHEAD) {
                let strip = strip_at(coming);
                prefetch_lines(strip.cast(), HALF * size_of::<T>());
                prefetch_lines(strip.wrapping_add(span - HALF).cast(), HALF * size_of::<T>());
                if !starts.is_multiple_of(LINE) {
                    prefetch(strip.wrapping_add(span - 1));
                }
            }
            // SAFETY: the id is clamped to a row of the table, and both halves are within it.
            let half = |at: usize| unsafe { &*strip_at(id).add(at).cast::<[T; HALF]>() };
            let (first, second) = (half(0), half(span - HALF));
            for column in 0..HALF {
                low[column] = low[column] + first[column];
            }
            for column in 0..HALF {
                high[column] = high[column] + second[column];
            }
        }
        [low, high]
    }
}
