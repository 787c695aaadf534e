//! Accurate sums for the places that a scatter adds to many times.
//!
//! Adding in place rounds once for each update, so its error grows with their number. A place that
//! gets more than a few is *crowded*, and is summed in a [`Total`] with more digits.

use crate::engine::math::{Number, two_sum};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use std::ops::Range;

/// The most updates that are added in place.
pub(super) const FEW: usize = 32;

/// A running sum of `T`s, whose error does not grow with their number.
pub(super) trait Total<T>: Copy {
    fn of(first: T) -> Self;
    fn add(&mut self, term: T);
    fn rounded(self) -> T;
}

impl Total<f32> for f64 {
    #[inline(always)]
    fn of(first: f32) -> Self {
        first.into()
    }

    #[inline(always)]
    fn add(&mut self, term: f32) {
        *self += f64::from(term);
    }

    #[inline(always)]
    fn rounded(self) -> f32 {
        self as f32
    }
}

/// A sum, and the sum of what its roundings lost.
#[derive(Clone, Copy)]
pub(super) struct Compensated<T>(T, T);

impl<T: Number> Total<T> for Compensated<T> {
    #[inline(always)]
    fn of(first: T) -> Self {
        Self(first, T::ZERO)
    }

    #[inline(always)]
    fn add(&mut self, term: T) {
        let (sum, lost) = two_sum(self.0, term);
        *self = Self(sum, self.1.plus(lost));
    }

    #[inline(always)]
    fn rounded(self) -> T {
        self.0.plus(self.1)
    }
}

/// How many of `places` leave each remainder by `len`, which is a power of two.
fn tally(places: impl Iterator<Item = usize>, len: usize, site: &Site) -> Result<Scratch<u32>> {
    let mut counts = Scratch::filled(0u32, len, site)?;
    places.for_each(|place| {
        let count = &mut counts[place & (len - 1)];
        *count = count.saturating_add(1);
    });
    Ok(counts)
}

/// Whether `count` updates to these of `len` places may crowd one. Its time follows `count` alone.
pub(super) fn may_crowd(
    places: impl Iterator<Item = usize>,
    [count, len]: [usize; 2],
    site: &Site,
) -> Result<bool> {
    let counts = tally(places, count.min(len).next_power_of_two(), site)?;
    Ok(counts.iter().fold(0, |most, &count| count.max(most)) as usize > FEW)
}

/// The crowded rows of a target. Each has a slot, which is its place among them.
pub(super) struct Crowded {
    /// In ascending order.
    pub rows: Scratch<usize>,
    /// For each row of the target, its slot or `u32::MAX`.
    slots: Scratch<u32>,
}

impl Crowded {
    /// `None` if `ids` crowd none of so many rows.
    pub fn find(ids: &[i64], height: usize, site: &Site) -> Result<Option<Self>> {
        let places = || ids.iter().map(|&id| id as usize);
        if height > 2 * ids.len() && !may_crowd(places(), [ids.len(), height], site)? {
            return Ok(None);
        }
        // Where the average row is crowded, all are taken to be.
        let mut slots = match ids.len() / FEW > height {
            true => Scratch::filled(u32::MAX, height, site)?,
            false => tally(places(), height.next_power_of_two(), site)?,
        };
        let mut rows = Scratch::with_capacity(height.min(ids.len() / FEW), site)?;
        for (row, slot) in slots[..height].iter_mut().enumerate() {
            let is_crowded = *slot as usize > FEW;
            *slot = if is_crowded { rows.len() as u32 } else { u32::MAX };
            if is_crowded {
                rows.push(row);
            }
        }
        Ok((!rows.is_empty()).then_some(Self { rows, slots }))
    }

    /// The slots of the crowded ones among `rows`.
    pub fn among(&self, rows: &Range<usize>) -> Range<usize> {
        let before = |end: usize| self.rows.partition_point(|&row| row < end);
        before(rows.start)..before(rows.end)
    }

    #[inline(always)]
    pub fn slot(&self, row: usize) -> Option<usize> {
        Some(self.slots[row]).filter(|&slot| slot != u32::MAX).map(|slot| slot as usize)
    }
}
