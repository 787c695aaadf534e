//! Binary search in sorted tables, for many values at once.

use crate::engine::math::{Cast, Float};
use crate::engine::memory::Scratch;
use crate::engine::{Math, Result, Site, vectorized};
use std::hint::select_unpredictable;

/// The values that are searched for at once. What is decided for each block is paid for by these.
pub(super) const BLOCK: usize = 128;
/// The searches that take their steps together, so that their loads overlap.
const CHAINS: usize = 8;
/// The cells of a [`Grid`] for each entry. More would leave fewer entries in each, but fill the cache.
const CELLS_PER_ENTRY: usize = 4;
/// A grid pays for its making with so many searches for each entry.
const SEARCHES_PER_ENTRY: usize = 8;

/// Rows of sorted entries. A value's place is the number of entries below it, or if `RIGHT`, not
/// above it. NaN is greatest.
pub(super) struct Tables<'a, T, const RIGHT: bool> {
    entries: &'a [T],
    len: usize,
    /// One for each row, or none.
    grids: Scratch<Grid>,
    /// For each cell of each grid, where its window begins.
    starts: Scratch<u32>,
}

/// Equal cells over the range of a table. The entries of earlier cells are less than a value, and
/// those of later cells greater, so a search needs only a window around its cell. In an evenly
/// spaced table that is one entry.
#[derive(Clone, Copy)]
struct Grid {
    first: f64,
    /// The cells in a unit.
    density: f64,
    cells: usize,
    /// The most entries in a cell.
    window: usize,
}

impl Grid {
    /// Fills `starts`, which holds a zero for each cell.
    fn new<T: Cast>(entries: &[T], starts: &mut [u32]) -> Self {
        let [first, last] =
            [0, entries.len() - 1].map(|at| Math::BASELINE.cast::<T, f64>(entries[at]));
        let (cells, density) = (starts.len(), (starts.len() - 1) as f64 / (last - first));
        if !(density > 0.0 && density.is_finite()) {
            return Self { first: 0.0, density: 0.0, cells, window: entries.len() };
        }
        let grid = Self { first, density, cells, window: 0 };
        entries.iter().for_each(|&entry| starts[grid.cell(Math::BASELINE, entry)] += 1);
        let window = starts.iter().copied().max().unwrap_or(0);
        let (mut before, latest) = (0, entries.len() as u32 - window);
        for start in starts {
            before += std::mem::replace(start, latest.min(before));
        }
        Self { window: window as usize, ..grid }
    }

    /// It never falls as the value grows.
    #[inline(always)]
    fn cell<T: Cast>(&self, m: Math, value: T) -> usize {
        let position = (m.cast::<T, f64>(value) - self.first) * self.density;
        let rounded = (position.at_least(0.0) + f64::WHOLE).to_bits();
        rounded.wrapping_sub(f64::WHOLE.to_bits()).min(self.cells as u64 - 1) as usize
    }
}

impl<'a, T: Cast, const RIGHT: bool> Tables<'a, T, RIGHT> {
    /// For so many `searches` in each row.
    pub fn new(
        entries: &'a [T],
        [rows, len]: [usize; 2],
        searches: usize,
        site: &Site,
    ) -> Result<Self> {
        let has_grids =
            (4..=u32::MAX as usize).contains(&len) && searches / len >= SEARCHES_PER_ENTRY;
        let (count, cells) = if has_grids { (rows, len * CELLS_PER_ENTRY) } else { (0, 0) };
        let (mut grids, mut starts) =
            (Scratch::with_capacity(count, site)?, Scratch::zeroed(count * cells, site)?);
        for row in 0..count {
            grids
                .push(Grid::new(&entries[row * len..][..len], &mut starts[row * cells..][..cells]));
        }
        Ok(Self { entries, len, grids, starts })
    }

    #[inline(always)]
    fn precedes(entry: T, value: T) -> bool {
        if RIGHT { entry <= value } else { entry < value }
    }

    /// The place of one value, which may be NaN.
    #[inline(never)]
    fn place(entries: &[T], value: T) -> usize {
        let is_nan = |x: T| Math::BASELINE.is_nan(x);
        match is_nan(value) {
            true if RIGHT => entries.len(),
            true => entries.partition_point(|&entry| !is_nan(entry)),
            false => entries.partition_point(|&entry| Self::precedes(entry, value)),
        }
    }

    /// Sets each of `places` to the start of a window of the row that holds its value's place, and
    /// returns the length of those windows. Each is within the row.
    fn windows(&self, row: usize, values: &[T], places: &mut [usize]) -> usize {
        let entries = &self.entries[row * self.len..][..self.len];
        // Values in order, such as the times to interpolate at, often lie among few entries.
        let (mut start, mut window) = (0, self.len);
        if let (BLOCK, [first, .., last]) = (values.len(), values)
            && values.is_sorted()
        {
            start = Self::place(entries, *first);
            window = Self::place(entries, *last).saturating_sub(start);
        }
        let Some(grid) = self.grids.get(row).filter(|grid| grid.window < window) else {
            places.fill(start);
            return window;
        };
        vectorized(
            #[inline(always)]
            |m| {
                places
                    .iter_mut()
                    .zip(values)
                    .for_each(|(place, &value)| *place = grid.cell(m, value))
            },
        );
        let starts = &self.starts[row * grid.cells..][..grid.cells];
        places.iter_mut().for_each(|place| *place = starts[*place] as usize);
        grid.window
    }

    /// The place in a row of each of at most a [`BLOCK`] of values.
    pub fn locate<'p>(
        &self,
        row: usize,
        values: &[T],
        places: &'p mut [usize; BLOCK],
    ) -> &'p [usize] {
        let (entries, places) =
            (&self.entries[row * self.len..][..self.len], &mut places[..values.len()]);
        let window = self.windows(row, values, places);
        let (groups, rest) = values.as_chunks::<CHAINS>();
        let (place_groups, rest_places) = places.as_chunks_mut::<CHAINS>();
        for (values, places) in groups.iter().zip(place_groups) {
            let (mut bases, mut len) = (*places, window);
            while len > 0 {
                let half = len.div_ceil(2);
                for (base, &value) in bases.iter_mut().zip(values) {
                    // SAFETY: `base + len` is within the window, and `half` is from 1 to `len`.
                    let entry = unsafe { *entries.get_unchecked(*base + half - 1) };
                    *base = select_unpredictable(Self::precedes(entry, value), *base + half, *base);
                }
                len -= half;
            }
            *places = bases;
        }
        rest_places
            .iter_mut()
            .zip(rest)
            .for_each(|(place, &value)| *place = Self::place(entries, value));
        if values.iter().fold(false, |has_nan, &value| has_nan | Math::BASELINE.is_nan(value)) {
            let nans =
                places.iter_mut().zip(values).filter(|(_, value)| Math::BASELINE.is_nan(**value));
            nans.for_each(|(place, &value)| *place = Self::place(entries, value));
        }
        places
    }
}
