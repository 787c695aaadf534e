//! Accurate sums for the rows that a scatter adds to many times.
//!
//! Adding in place rounds once for each update, so the error grows with their number. A row that
//! gets more than a few updates is *hot*, and is summed in [`Accumulator`]s with more precision.

use crate::engine::math::{Number, two_sum};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};

/// The most updates that are added in place. Their error is then at most 16 ULP.
pub(super) const MOST_PLAIN_ADDS: usize = 32;

/// A running sum of `T`s, whose error does not grow with their number.
pub(super) trait Accumulator<T>: Copy {
    fn of(first: T) -> Self;
    fn add(&mut self, term: T);
    fn rounded(self) -> T;
}

impl Accumulator<f32> for f64 {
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

/// Compensated summation: a sum, and the sum of its rounding errors.
#[derive(Clone, Copy)]
pub(super) struct Compensated<T>(T, T);

impl<T: Number> Accumulator<T> for Compensated<T> {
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

/// Counts `places` modulo `len`, which is a power of two.
fn histogram(places: impl Iterator<Item = usize>, len: usize, site: &Site) -> Result<Scratch<u32>> {
    let mut counts = Scratch::filled(0u32, len, site)?;
    places.for_each(|place| {
        let count = &mut counts[place & (len - 1)];
        *count = count.saturating_add(1);
    });
    Ok(counts)
}

/// Whether any of `len` places may be hot, given the `places` of `count` updates. Places share
/// counters, so that the time does not grow with `len`, and there can be false positives.
pub(super) fn may_have_hot(
    places: impl Iterator<Item = usize>,
    count: usize,
    len: usize,
    site: &Site,
) -> Result<bool> {
    let counts = histogram(places, count.min(len).next_power_of_two(), site)?;
    Ok(counts.iter().fold(0, |most, &count| count.max(most)) as usize > MOST_PLAIN_ADDS)
}

/// The hot rows of a target.
pub(super) struct HotRows {
    /// In ascending order.
    pub rows: Scratch<usize>,
    /// For each row of the target, its index in `rows`, or `u32::MAX` if it is not hot.
    ranks: Scratch<u32>,
}

impl HotRows {
    /// `None` if none of so many rows is hot.
    pub fn find(ids: &[i64], height: usize, site: &Site) -> Result<Option<Self>> {
        let places = || ids.iter().map(|&id| id as usize);
        let is_sparse = height > 2 * ids.len();
        if ids.len() <= MOST_PLAIN_ADDS
            || is_sparse && !may_have_hot(places(), ids.len(), height, site)?
        {
            return Ok(None);
        }
        // If the average row is hot, all rows count as hot, which saves counting them.
        let mut ranks = match ids.len() / MOST_PLAIN_ADDS > height {
            true => Scratch::filled(u32::MAX, height, site)?,
            false => histogram(places(), height.next_power_of_two(), site)?,
        };
        let mut rows = Scratch::with_capacity(height.min(ids.len() / MOST_PLAIN_ADDS), site)?;
        for (row, rank) in ranks[..height].iter_mut().enumerate() {
            let is_hot = *rank as usize > MOST_PLAIN_ADDS;
            *rank = if is_hot { rows.len() as u32 } else { u32::MAX };
            if is_hot {
                rows.push(row);
            }
        }
        Ok((!rows.is_empty()).then_some(Self { rows, ranks }))
    }

    #[inline(always)]
    pub fn rank(&self, row: usize) -> Option<usize> {
        Some(self.ranks[row]).filter(|&rank| rank != u32::MAX).map(|rank| rank as usize)
    }
}
