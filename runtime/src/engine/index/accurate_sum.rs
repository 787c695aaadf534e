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
    fn add(self, term: T) -> Self;
    fn rounded(self) -> T;
}

impl Accumulator<f32> for f64 {
    #[inline(always)]
    fn of(first: f32) -> Self {
        first.into()
    }

    #[inline(always)]
    fn add(self, term: f32) -> Self {
        self + f64::from(term)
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
    fn add(self, term: T) -> Self {
        let (sum, lost) = two_sum(self.0, term);
        Self(sum, self.1.plus(lost))
    }

    #[inline(always)]
    fn rounded(self) -> T {
        self.0.plus(self.1)
    }
}

/// Which rows of a target are summed in accumulators.
pub(super) enum Hot {
    None,
    All,
    Some(HotRows),
}

/// The rows whose counters are hot. The counter of a row is its low bits.
pub(super) struct HotRows {
    /// In ascending order.
    pub rows: Scratch<usize>,
    /// For each counter, how many hot ones come before it, or `u32::MAX` if it is not hot.
    ranks: Scratch<u32>,
    hot_counters: usize,
}

impl Hot {
    /// For updates at `ids` to a target of `height` rows of `width` elements.
    pub fn find(ids: &[i64], height: usize, width: usize, site: &Site) -> Result<Self> {
        // Counting is wasted if the average row is hot. For single elements, an accumulator for each
        // measured 1.5 to 8 times as fast as counting.
        if ids.len() / MOST_PLAIN_ADDS > height || (width == 1 && height <= 2 * ids.len()) {
            return Ok(Self::All);
        }
        // The rows of a tall target share counters, so that counting takes less time than adding.
        // A row may then pass for hot though it is not.
        let len =
            height.min((2 * ids.len()).saturating_mul(width.div_ceil(16))).next_power_of_two();
        let mut counts = Scratch::filled(0u32, len, site)?;
        for &id in ids {
            let count = &mut counts[id as usize & (len - 1)];
            *count = count.saturating_add(1);
        }
        let is_hot = |count: u32| count > MOST_PLAIN_ADDS as u32;
        let hot_counters = counts.iter().filter(|&&count| is_hot(count)).count();
        if hot_counters == 0 {
            return Ok(Self::None);
        }
        let mut rows = Scratch::with_capacity(hot_counters * height.div_ceil(len), site)?;
        for (row, count) in counts.iter_mut().enumerate() {
            *count = if is_hot(*count) { rows.len() as u32 } else { u32::MAX };
            if *count != u32::MAX {
                rows.push(row);
            }
        }
        // Each counter serves a row in every `len`.
        (0..hot_counters * (height.div_ceil(len) - 1)).for_each(|at| rows.push(rows[at] + len));
        Ok(Self::Some(HotRows { rows, ranks: counts, hot_counters }))
    }
}

impl HotRows {
    /// The index of a row in `rows`, if it is hot.
    #[inline(always)]
    pub fn rank(&self, row: usize) -> Option<usize> {
        let len = self.ranks.len();
        let rank = Some(self.ranks[row & (len - 1)]).filter(|&rank| rank != u32::MAX)?;
        Some((row >> len.trailing_zeros()) * self.hot_counters + rank as usize)
    }
}
