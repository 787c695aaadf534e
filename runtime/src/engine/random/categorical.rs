//! Drawing an id by its weight, from among the heaviest ones, without a sort.
//!
//! Ids *rank* by falling weight, and the lower one first on a tie. An id is in the *nucleus* if those
//! that rank before it have less than `top_p` of the weight. A draw that misses the nucleus is
//! repeated among the ids before it, which takes `ln(1 / top_p)` more passes on average.

use super::distributions::{stream, unit_f64};
use crate::engine::array::elements;
use crate::engine::math::Float;
use crate::engine::memory::Scratch;
use crate::engine::threads::try_for_rows;
use crate::engine::{Array, Out, Result, Site, vectorized};
use rand::Rng;

/// A pass keeps the sum of each block of this many weights, so that a draw walks only one of them.
const BLOCK: usize = 512;
const LANES: usize = 32;

/// For each row of `weights`, none of which is negative, an id from its nucleus.
pub fn categorical<'o, T: Float>(
    weights: &Array<'_>,
    key: u64,
    top_p: f64,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (&len, batch) = weights.shape().split_last().expect("an axis");
    assert!(batch == out.shape());
    let weights = weights.row_major(site)?;
    let weights = elements::<T>(&weights);
    // Seeding a row's stream, and walking a block, take longer than the passes over a short row.
    let time = out.layout().len().saturating_mul(50 + len.min(BLOCK) + len / 8);
    try_for_rows(out.as_uninit::<i64>(), 1, time, |first, out| {
        let mut sums = Scratch::zeroed(len.div_ceil(BLOCK), site)?;
        for (row, id) in (first..).zip(out) {
            let mut rng = stream(key, row as u64);
            id.write(draw(&weights[row * len..][..len], top_p, &mut sums, &mut rng) as i64);
        }
        Ok(())
    })?;
    // SAFETY: each row wrote its id.
    Ok(unsafe { out.assume_filled() })
}

fn draw<T: Float>(weights: &[T], top_p: f64, sums: &mut [f64], rng: &mut impl Rng) -> usize {
    // At first, every id with some weight ranks before it.
    let mut last = Rank { id: 0, weight: T::ZERO };
    let mut mass = last.sum_before(weights, sums);
    let nucleus = top_p * mass;
    while mass > 0.0 {
        let target = unit_f64(rng.next_u32(), rng.next_u32()) * mass;
        let (block, target) = find(sums.iter().copied().enumerate(), target);
        let ids = block * BLOCK..weights.len().min((block + 1) * BLOCK);
        let before = ids.filter(|&id| last.follows(id, weights[id]));
        let (id, _) = find(before.map(|id| (id, weights[id].into())), target);
        last = Rank { id, weight: weights[id] };
        if top_p >= 1.0 {
            break;
        }
        mass = last.sum_before(weights, sums);
        if mass < nucleus {
            break;
        }
    }
    last.id
}

/// The part in which the running sum passes `target`, and how far into it. If rounding leaves the
/// sum short, it is the last part that has any weight.
fn find(parts: impl Iterator<Item = (usize, f64)>, mut target: f64) -> (usize, f64) {
    let mut found = (0, target);
    for (index, weight) in parts.filter(|&(_, weight)| weight > 0.0) {
        found = (index, target);
        if target < weight {
            break;
        }
        target -= weight;
    }
    found
}

#[derive(Clone, Copy)]
struct Rank<T> {
    id: usize,
    weight: T,
}

impl<T: Float> Rank<T> {
    fn follows(self, id: usize, weight: T) -> bool {
        weight > self.weight || weight == self.weight && id < self.id
    }

    /// The weight of the ids before this one. `sums` gets that of each block.
    fn sum_before(self, weights: &[T], sums: &mut [f64]) -> f64 {
        vectorized(
            #[inline(always)]
            |_| {
                for (index, (block, sum)) in weights.chunks(BLOCK).zip(&mut *sums).enumerate() {
                    let cut = self.id.saturating_sub(index * BLOCK).min(block.len());
                    *sum = sum_if(&block[..cut], |weight| weight >= self.weight)
                        + sum_if(&block[cut..], |weight| weight > self.weight);
                }
            },
        );
        sums.iter().sum()
    }
}

#[inline(always)]
fn sum_if<T: Float>(weights: &[T], is_kept: impl Fn(T) -> bool) -> f64 {
    let kept = |weight| if is_kept(weight) { weight } else { T::ZERO };
    let (vectors, rest) = weights.as_chunks::<LANES>();
    let mut sum = rest.iter().map(|&weight| kept(weight).into()).sum::<f64>();
    if !vectors.is_empty() {
        let mut lanes = [T::ZERO; LANES];
        for vector in vectors {
            (0..LANES).for_each(|lane| lanes[lane] = lanes[lane] + kept(vector[lane]));
        }
        sum += lanes.into_iter().fold(T::ZERO, |sum, lane| sum + lane).into();
    }
    sum
}
