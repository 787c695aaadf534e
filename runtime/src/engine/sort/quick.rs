//! Quicksort in vectors. It beats counting digits where they have 512 bits.

use super::bitonic::sort_vectors;
use super::order::Order;
use crate::engine::array::Word;
use crate::engine::memory::Scratch;
use crate::engine::threads::{for_rows, try_for_rows};
use crate::engine::{Result, Site, threads};
use fearless_simd::{Simd, SimdBase, SimdInt, SimdIntElement, SimdMask, u32x16, u64x8};
use std::mem::MaybeUninit;

/// The most vectors that are sorted in registers.
const VECTORS: usize = 16;
/// The most keys in a vector.
const LANES: usize = 16;
/// A piece that has been split this often has had bad pivots, and goes to the library's sort.
const MOST_SPLITS: u32 = 64;
/// Fewer keys are not worth sharing among threads.
const SHARED_FROM: usize = 1 << 15;
/// Picoseconds to sort one key, roughly.
const COST: usize = 1500;

/// Keys that fill vectors.
pub(super) trait Key: Word + SimdIntElement {
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
}

impl Key for u32 {
    type Vector<S: Simd> = u32x16<S>;
}

impl Key for u64 {
    type Vector<S: Simd> = u64x8<S>;
}

/// Fills `out` with each lane of `len` elements of `x`, sorted.
pub(super) fn sort_lanes<W: Word, K: Key>(
    simd: impl Simd,
    (x, len): (&[W], usize),
    order: Order<W>,
    out: &mut [MaybeUninit<W>],
    site: &Site,
) -> Result<()> {
    try_for_rows(out, len, len.saturating_mul(COST), |first, out| {
        let mut memory = Scratch::filled(K::default(), 2 * len, site)?;
        let (keys, spare) = memory.split_at_mut(len);
        for (out, lane) in out.chunks_exact_mut(len).zip(x[first * len..].chunks_exact(len)) {
            simd.vectorize(
                #[inline(always)]
                || {
                    let (order, keys) = (order, &mut *keys);
                    for (key, &bits) in keys.iter_mut().zip(lane) {
                        *key = K::truncate(order.encode(bits).into());
                    }
                },
            );
            let element = move |key: K| order.decode(W::truncate(key.into()));
            Piece { keys, spare, out, splits: 0 }.sort(simd, element);
        }
        Ok(())
    })
}

/// Keys, as much room to work in, and the place for their results.
struct Piece<'a, K, T> {
    keys: &'a mut [K],
    spare: &'a mut [K],
    out: &'a mut [MaybeUninit<T>],
    splits: u32,
}

impl<'a, K: Key, T: Send> Piece<'a, K, T> {
    /// Fills `out` with the `result` of each key, in order.
    fn sort(self, simd: impl Simd, result: impl Fn(K) -> T + Copy + Sync) {
        let len = self.keys.len();
        if len < SHARED_FROM || threads::available() == 1 {
            return self.sort_alone(simd, result);
        }
        let longest = (len / (2 * threads::available())).max(SHARED_FROM / 4);
        let mut pieces = vec![Some(self)];
        let is_long = |piece: &Self| piece.keys.len() > longest && piece.splits < MOST_SPLITS;
        // Each round splits every long piece, and the last sorts them all.
        while pieces.iter().flatten().any(is_long) {
            pieces = pieces.into_iter().flatten().flat_map(|piece| [Some(piece), None]).collect();
            for_rows(&mut pieces, 2, 100 * longest, |_, pairs| {
                for pair in pairs.chunks_exact_mut(2) {
                    if let Some(piece) = pair[0].take_if(|piece| is_long(piece)) {
                        (pair[0], pair[1]) = piece.split(simd, result);
                    }
                }
            });
        }
        for_rows(&mut pieces, 1, COST * longest, |_, pieces| {
            pieces.iter_mut().flat_map(Option::take).for_each(|own| own.sort_alone(simd, result));
        });
    }

    fn sort_alone<S: Simd>(self, simd: S, result: impl Fn(K) -> T + Copy) {
        if self.keys.len() <= VECTORS * K::Vector::<S>::LEN {
            self.sort_short(simd, result);
        } else if self.splits >= MOST_SPLITS {
            self.keys.sort_unstable();
            write(self.keys, self.out, result);
        } else {
            let (low, high) = self.split(simd, result);
            [low, high].into_iter().flatten().for_each(|piece| piece.sort_alone(simd, result));
        }
    }

    #[inline(never)]
    fn sort_short<S: Simd>(self, simd: S, result: impl Fn(K) -> T) {
        simd.vectorize(
            #[inline(always)]
            || {
                let len = self.keys.len();
                let mut padded = [!K::default(); VECTORS * LANES];
                padded[..len].copy_from_slice(self.keys);
                match len.div_ceil(K::Vector::<S>::LEN) {
                    ..=2 => sort_vectors::<S, K::Vector<S>, 2>(simd, &mut padded),
                    3..=4 => sort_vectors::<S, K::Vector<S>, 4>(simd, &mut padded),
                    5..=8 => sort_vectors::<S, K::Vector<S>, 8>(simd, &mut padded),
                    _ => sort_vectors::<S, K::Vector<S>, VECTORS>(simd, &mut padded),
                }
                write(&padded, self.out, result);
            },
        );
    }

    /// The keys below a pivot, and the others. A side whose keys are all equal is written at once.
    #[inline(never)]
    fn split<S: Simd>(self, simd: S, result: impl Fn(K) -> T) -> (Option<Self>, Option<Self>) {
        simd.vectorize(
            #[inline(always)]
            || {
                let Self { keys, spare, out, splits } = self;
                let (len, lanes) = (keys.len(), K::Vector::<S>::LEN);
                let mut sample = [K::default(); LANES];
                for at in 0..lanes {
                    sample[at] = keys[at * (len / lanes) + len / lanes / 2];
                }
                sort_vectors::<S, K::Vector<S>, 1>(simd, &mut sample);
                let pivot = sample[lanes / 2];
                let mut count = keep_up_to(simd, keys, spare, pivot);
                let mut is_level = false;
                if count == len {
                    // Nothing is above the pivot, so its equals are set apart.
                    is_level = true;
                    count = match pivot == K::default() {
                        true => 0,
                        false => keep_up_to(simd, keys, spare, pivot.wrapping_sub(K::truncate(1))),
                    };
                }
                let ((low, high_spare), (high, low_spare)) =
                    (keys.split_at_mut(count), spare.split_at_mut(len - count));
                let ((low_out, out), splits) = (out.split_at_mut(count), splits + 1);
                let low = Some(Self { keys: low, spare: low_spare, out: low_out, splits });
                if is_level {
                    for out in out {
                        out.write(result(pivot));
                    }
                    return (low, None);
                }
                (low, Some(Self { keys: high, spare: high_spare, out, splits }))
            },
        )
    }
}

/// Moves the keys up to `pivot` to the front, and counts them. The others go to the front of `rest`.
#[inline(always)]
fn keep_up_to<S: Simd, K: Key>(simd: S, keys: &mut [K], rest: &mut [K], pivot: K) -> usize {
    let (lanes, pivots) = (K::Vector::<S>::LEN, K::Vector::<S>::splat(simd, pivot));
    let (mut read, mut kept) = (0, 0);
    while read + lanes <= keys.len() {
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
fn write<K: Copy, T>(keys: &[K], out: &mut [MaybeUninit<T>], result: impl Fn(K) -> T) {
    for (out, &key) in out.iter_mut().zip(keys) {
        out.write(result(key));
    }
}
