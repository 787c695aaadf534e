//! Quicksort of one segment, in vectors where they hold enough keys.
//!
//! Elsewhere it only partitions a long segment among threads, and leaves the pieces to the
//! standard library's sort.

use super::bitonic::sort_vectors;
use crate::engine::array::Word;
use crate::engine::cpu::with_simd;
use crate::engine::threads::{for_rows, task_count};
use fearless_simd::{Simd, SimdBase, SimdInt, SimdIntElement, SimdMask};

/// A piece of at most this many vectors is sorted in registers.
const VECTORS: usize = 16;
/// The most keys in a vector.
const MOST_LANES: usize = 16;
/// With AVX2, vectors of 8 keys measured twice as fast as scalar code, and vectors of 4 slower.
pub(super) const FEWEST_LANES: usize = 8;
/// A piece that has been partitioned this often has had bad pivots, and goes to the standard
/// library's sort, which is never quadratic.
pub(super) const MOST_PARTITIONS: u32 = 64;
/// Roughly how long sorting takes for each key. It measured 3 to 20 ns.
pub(super) const KEY_NANOSECONDS: usize = 5;

/// `u32` or `u64`.
pub(super) trait Key: Word + SimdIntElement {
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
}

impl Key for u32 {
    type Vector<S: Simd> = S::u32s;
}

impl Key for u64 {
    type Vector<S: Simd> = S::u64s;
}

/// Fills `out` with the `result` of the least `keys` in order, as many as it has room for. It
/// overwrites `keys`, and as many `spare` ones.
pub(super) fn quicksort<K: Key, T: Send>(
    keys: &mut [K],
    spare: &mut [K],
    out: &mut [T],
    result: impl Fn(K) -> T + Copy + Sync,
) {
    assert!(out.len() <= keys.len() && spare.len() == keys.len());
    with_simd!(|simd, _| SortPiece { keys, spare, out, partitions: 0 }.sort(simd, result));
}

/// Keys, as much room to work in, and the place for the results of the least of them.
struct SortPiece<'a, K, T> {
    keys: &'a mut [K],
    spare: &'a mut [K],
    out: &'a mut [T],
    partitions: u32,
}

impl<K: Key, T: Send> SortPiece<'_, K, T> {
    /// Partitions in rounds until there are enough pieces for all threads, and then sorts those.
    fn sort(self, simd: impl Simd, result: impl Fn(K) -> T + Copy + Sync) {
        let (len, time) = (self.keys.len(), self.keys.len().saturating_mul(KEY_NANOSECONDS));
        let longest = len.div_ceil(task_count(time));
        if len <= longest {
            return self.sort_serially(simd, result);
        }
        let mut pieces = vec![Some(self)];
        let is_long =
            |piece: &Self| piece.keys.len() > longest && piece.partitions < MOST_PARTITIONS;
        while pieces.iter().flatten().any(is_long) {
            pieces = pieces.into_iter().flatten().flat_map(|piece| [Some(piece), None]).collect();
            // A round is one of the sort's `log2(len)` passes.
            for_rows(&mut pieces, 2, time / len.ilog2() as usize, |_, pairs| {
                for pair in pairs.as_chunks_mut().0 {
                    if let Some(piece) = pair[0].take_if(|piece| is_long(piece)) {
                        *pair = piece.partition(simd, result);
                    }
                }
            });
        }
        pieces.retain(Option::is_some);
        for_rows(&mut pieces, 1, time, |_, pieces| {
            pieces
                .iter_mut()
                .flat_map(Option::take)
                .for_each(|own| own.sort_serially(simd, result));
        });
    }

    fn sort_serially<S: Simd>(self, simd: S, result: impl Fn(K) -> T + Copy) {
        if const { K::Vector::<S>::LEN < FEWEST_LANES } || self.partitions >= MOST_PARTITIONS {
            if self.out.len() < self.keys.len() {
                self.keys.select_nth_unstable(self.out.len());
            }
            self.keys[..self.out.len()].sort_unstable();
            write_results(self.keys, self.out, result);
        } else if self.keys.len() > VECTORS * K::Vector::<S>::LEN {
            let sides = self.partition(simd, result);
            sides.into_iter().flatten().for_each(|piece| piece.sort_serially(simd, result));
        } else if const { K::Vector::<S>::LEN >= FEWEST_LANES } {
            sort_in_registers(
                simd,
                self.keys,
                #[inline(always)]
                |sorted| write_results(sorted, self.out, result),
            );
        }
    }

    /// The keys up to a pivot, and those above it. A side that needs no more work is `None`.
    #[inline(never)]
    fn partition<S: Simd>(self, simd: S, result: impl Fn(K) -> T) -> [Option<Self>; 2] {
        let Self { keys, spare, out, partitions } = self;
        let (len, (count, high_key)) = (keys.len(), split(simd, keys, spare));
        let ((low, high_spare), (high, low_spare)) =
            (keys.split_at_mut(count), spare.split_at_mut(len - count));
        let (low_out, mut out) = out.split_at_mut(count.min(out.len()));
        if let Some(key) = high_key {
            std::mem::take(&mut out).fill_with(|| result(key));
        }
        let partitions = partitions + 1;
        let low = Self { keys: low, spare: low_spare, out: low_out, partitions };
        let high = Self { keys: high, spare: high_spare, out, partitions };
        [low, high].map(|side| (!side.out.is_empty()).then_some(side))
    }
}

/// Hands `read` the keys in order, and padding after them. There are at most [`VECTORS`] vectors.
#[inline(never)]
pub(super) fn sort_in_registers<S: Simd, K: Key>(simd: S, keys: &[K], read: impl FnOnce(&[K])) {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut padded = [!K::default(); VECTORS * MOST_LANES];
            padded[..keys.len()].copy_from_slice(keys);
            match keys.len().div_ceil(K::Vector::<S>::LEN) {
                ..=2 => sort_vectors::<S, K::Vector<S>, 2>(simd, &mut padded),
                3..=4 => sort_vectors::<S, K::Vector<S>, 4>(simd, &mut padded),
                5..=8 => sort_vectors::<S, K::Vector<S>, 8>(simd, &mut padded),
                _ => sort_vectors::<S, K::Vector<S>, VECTORS>(simd, &mut padded),
            }
            read(&padded);
        },
    );
}

/// Moves the lesser keys to the front, and the others to the front of `spare`. Returns how many
/// the first are, and the key of the others if they are known to be equal.
#[inline(always)]
pub(super) fn split<S: Simd, K: Key>(
    simd: S,
    keys: &mut [K],
    spare: &mut [K],
) -> (usize, Option<K>) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (len, samples) = (keys.len(), K::Vector::<S>::LEN.max(FEWEST_LANES));
            let mut sample = [K::default(); MOST_LANES];
            for at in 0..samples {
                sample[at] = keys[at * (len / samples) + len / samples / 2];
            }
            if const { K::Vector::<S>::LEN >= FEWEST_LANES } {
                sort_vectors::<S, K::Vector<S>, 1>(simd, &mut sample);
            } else {
                sample[..samples].sort_unstable();
            }
            let pivot = sample[samples / 2];
            match keep_up_to(simd, keys, spare, pivot) {
                count if count < len => (count, None),
                // If no key is above the pivot, those that equal it make the high side.
                _ if pivot == K::default() => (0, Some(pivot)),
                _ => {
                    (keep_up_to(simd, keys, spare, pivot.wrapping_sub(K::truncate(1))), Some(pivot))
                }
            }
        },
    )
}

/// Moves the keys up to `pivot` to the front, and counts them. The others go to `rest`.
#[inline(always)]
fn keep_up_to<S: Simd, K: Key>(simd: S, keys: &mut [K], rest: &mut [K], pivot: K) -> usize {
    let (lanes, pivots) = (K::Vector::<S>::LEN, K::Vector::<S>::splat(simd, pivot));
    let (mut read, mut kept) = (0, 0);
    while lanes >= FEWEST_LANES && read + lanes <= keys.len() {
        let vector = K::Vector::<S>::from_slice(simd, &keys[read..][..lanes]);
        let is_low = vector.simd_le(pivots);
        // Whole vectors are written, and the next ones cover their unused lanes.
        vector.compress(is_low).store_slice(&mut keys[kept..][..lanes]);
        vector.compress(!is_low).store_slice(&mut rest[read - kept..][..lanes]);
        (read, kept) = (read + lanes, kept + is_low.to_bitmask().count_ones() as usize);
    }
    for read in read..keys.len() {
        let key = keys[read];
        (keys[kept], rest[read - kept]) = (key, key);
        kept += usize::from(key <= pivot);
    }
    kept
}

#[inline(always)]
fn write_results<K: Copy, T>(keys: &[K], out: &mut [T], result: impl Fn(K) -> T) {
    for (out, &key) in out.iter_mut().zip(keys) {
        *out = result(key);
    }
}
