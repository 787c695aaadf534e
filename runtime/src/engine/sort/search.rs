//! Finding the places of values in a sorted table, and counting the values of each place.

use crate::engine::array::elements;
use crate::engine::math::{Cast, Float};
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, cut, for_chunks, for_rows, task_count};
use crate::engine::{Array, Math, Out, Result, Site, vectorized};
use std::hint::select_unpredictable;

/// The values that are searched for at once. What is decided for each block is paid for by these.
const BLOCK: usize = 128;
/// The searches that take their steps together, so that their loads overlap.
const CHAINS: usize = 8;
/// A table is taken for evenly spaced if so many of its entries are where that would put them.
const PROBES: usize = 8;
/// In a shorter table, to search is as quick as to guess and check.
const SHORTEST_GUESSED: usize = 8;

/// NumPy's `searchsorted` along the last axes, which gives the leftmost place or the rightmost.
/// `sorted` is one vector, or has the leading axes of `values`. NaN is greatest.
fn search_sorted<'o, T: Cast, const RIGHT: bool>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(values.shape(), out.shape());
    let (&len, batch) = sorted.shape().split_last().expect("an axis to search");
    assert!(values.shape().starts_with(batch));
    let (sorted, values) = (sorted.row_major(site)?, values.row_major(site)?);
    let (tables, values) = (elements::<T>(&sorted), elements::<T>(&values));
    let rows: usize = batch.iter().product();
    let count = values.len().checked_div(rows).unwrap_or(0);
    let (blocks, places) = (count.div_ceil(BLOCK), SharedSlice::new(out.as_uninit::<i64>()));
    for_chunks(rows * blocks, nanoseconds(values.len(), len), &|tasks| {
        let mut found = [0; BLOCK];
        for row in tasks.start / blocks..tasks.end.div_ceil(blocks) {
            let table = Table::<T, RIGHT>::new(&tables[row * len..][..len], count);
            for task in tasks.start.max(row * blocks)..tasks.end.min((row + 1) * blocks) {
                let start = row * count + (task - row * blocks) * BLOCK;
                let block = start..(start + BLOCK).min((row + 1) * count);
                let found = table.locate(&values[block.clone()], &mut found);
                // SAFETY: each block belongs to one task.
                let places = unsafe { places.part(block) };
                places.iter_mut().zip(found).for_each(|(out, &place)| _ = out.write(place as i64));
            }
        }
    });
    // SAFETY: the blocks cover every value.
    Ok(unsafe { out.assume_filled() })
}

/// [`search_sorted`] for the leftmost places.
pub fn search_left<'o, T: Cast>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    search_sorted::<T, false>(sorted, values, out, site)
}

/// [`search_sorted`] for the rightmost places.
pub fn search_right<'o, T: Cast>(
    sorted: &Array<'_>,
    values: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    search_sorted::<T, true>(sorted, values, out, site)
}

/// How many elements along the last axis of `x` are in each bin. A bin has its left edge, and the
/// last has its right edge too.
pub fn histogram<'o, T: Cast>(
    x: &Array<'_>,
    edges: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (x, edges) = (x.row_major(site)?, edges.row_major(site)?);
    let (&len, batch) = x.shape().split_last().expect("an axis to count along");
    let (&end, starts) = elements::<T>(&edges).split_last().expect("an edge");
    assert!(batch.iter().chain([&starts.len()]).eq(out.shape()));
    let (values, rows, bins) = (elements::<T>(&x), batch.iter().product::<usize>(), starts.len());
    if values.is_empty() || bins == 0 {
        return Ok(out.zeroed().into_array());
    }
    // Each piece of a row has counts of its own. The first is of the values in no bin.
    let (table, time) =
        (Table::<T, true>::new(starts, values.len()), nanoseconds(values.len(), bins));
    let pieces = task_count(time).div_ceil(rows).min(len.div_ceil(bins));
    let mut counts = Scratch::<i64>::zeroed(rows * pieces * (bins + 1), site)?;
    for_rows(&mut counts, bins + 1, time, |first, counts| {
        let mut found = [0; BLOCK];
        for (task, counts) in (first..).zip(counts.chunks_exact_mut(bins + 1)) {
            let piece = &values[task / pieces * len..][cut(len, 1, pieces, task % pieces)];
            for block in piece.chunks(BLOCK) {
                for (&place, &value) in table.locate(block, &mut found).iter().zip(block) {
                    counts[select_unpredictable(value <= end, place, 0)] += 1;
                }
            }
        }
    });
    let outs = out.as_uninit::<i64>().chunks_exact_mut(bins);
    for (out, counts) in outs.zip(counts.chunks_exact(pieces * (bins + 1))) {
        for (bin, out) in out.iter_mut().enumerate() {
            out.write(counts[bin + 1..].iter().step_by(bins + 1).sum());
        }
    }
    // SAFETY: each row was filled.
    Ok(unsafe { out.assume_filled() })
}

/// Roughly how long it takes to search for so many values in a table of this length.
#[inline]
fn nanoseconds(values: usize, len: usize) -> usize {
    values.saturating_mul(2 + len.max(1).ilog2() as usize) / 3
}

/// Sorted entries. A value's place is the number of entries below it, or if `RIGHT`, not above it.
struct Table<'a, T, const RIGHT: bool> {
    entries: &'a [T],
    /// If they seem evenly spaced, the first entry and the number of steps in a unit.
    spacing: Option<(f64, f64)>,
}

impl<'a, T: Cast, const RIGHT: bool> Table<'a, T, RIGHT> {
    /// For so many `searches`.
    fn new(entries: &'a [T], searches: usize) -> Self {
        let spacing = || {
            let (entry, last) =
                (|at| Math::BASELINE.cast::<T, f64>(entries[at]), entries.len() - 1);
            let (first, density) = (entry(0), last as f64 / (entry(last) - entry(0)));
            let is_even = |at: usize| ((entry(at) - first) * density - at as f64).abs() < 0.05;
            (0..PROBES).all(|probe| is_even(probe * last / PROBES + 1)).then_some((first, density))
        };
        let is_worth_it = entries.len() >= SHORTEST_GUESSED && searches >= 2 * PROBES;
        Self { entries, spacing: is_worth_it.then(spacing).flatten() }
    }

    #[inline(always)]
    fn precedes(entry: T, value: T) -> bool {
        if RIGHT { entry <= value } else { entry < value }
    }

    /// The place of each of at most a [`BLOCK`] of values.
    fn locate<'p>(&self, values: &[T], places: &'p mut [usize; BLOCK]) -> &'p [usize] {
        let places = &mut places[..values.len()];
        match self.spacing {
            Some(spacing) => self.guess(spacing, values, places),
            None => self.search(values, places),
        }
        places
    }

    /// The place of one value, which may be NaN.
    #[inline(never)]
    fn place(&self, value: T) -> usize {
        let is_nan = |x: T| Math::BASELINE.is_nan(x);
        match is_nan(value) {
            true if RIGHT => self.entries.len(),
            true => self.entries.partition_point(|&entry| !is_nan(entry)),
            false => self.entries.partition_point(|&entry| Self::precedes(entry, value)),
        }
    }

    /// Computes each place from the spacing, and searches only where the entries beside it disagree.
    fn guess(&self, (first, density): (f64, f64), values: &[T], places: &mut [usize]) {
        let (entries, len) = (self.entries, self.entries.len());
        vectorized(
            #[inline(always)]
            |m| {
                for (place, &value) in places.iter_mut().zip(values) {
                    let steps = (m.cast::<T, f64>(value) - first) * density;
                    let guess = if RIGHT { m.floor(steps) + 1.0 } else { m.ceil(steps) };
                    let whole = guess.at_least(0.0).at_most(len as f64) + f64::WHOLE;
                    *place = (whole.to_bits().wrapping_sub(f64::WHOLE.to_bits()) as usize).min(len);
                }
            },
        );
        for (place, &value) in places.iter_mut().zip(values) {
            let (below, above) = (entries[place.saturating_sub(1)], entries[(*place).min(len - 1)]);
            let is_right = (Self::precedes(below, value) == (*place > 0))
                & (Self::precedes(above, value) == (*place == len));
            if !is_right | Math::BASELINE.is_nan(value) {
                *place = self.place(value);
            }
        }
    }

    /// Binary searches without branches.
    fn search(&self, values: &[T], places: &mut [usize]) {
        // Values in order, such as a grid to interpolate on, lie among few entries.
        let (mut start, mut end) = (0, self.entries.len());
        if let (BLOCK, [first, .., last]) = (values.len(), values)
            && values.is_sorted()
        {
            start = self.place(*first);
            end = self.place(*last).max(start);
        }
        let entries = &self.entries[start..end];
        let (groups, rest) = values.as_chunks::<CHAINS>();
        let (place_groups, rest_places) = places.as_chunks_mut::<CHAINS>();
        for (values, places) in groups.iter().zip(place_groups) {
            let (mut bases, mut len) = ([0; CHAINS], entries.len());
            while len > 0 {
                let half = len.div_ceil(2);
                for (base, &value) in bases.iter_mut().zip(values) {
                    // SAFETY: `base + len` is at most the number of entries, and `half` is from 1 to `len`.
                    let entry = unsafe { *entries.get_unchecked(*base + half - 1) };
                    *base = select_unpredictable(Self::precedes(entry, value), *base + half, *base);
                }
                len -= half;
            }
            for ((place, base), &value) in places.iter_mut().zip(bases).zip(values) {
                *place =
                    if Math::BASELINE.is_nan(value) { self.place(value) } else { start + base };
            }
        }
        rest_places.iter_mut().zip(rest).for_each(|(place, &value)| *place = self.place(value));
    }
}
