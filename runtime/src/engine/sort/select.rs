//! The elements that would stand at given ranks after a sort, by quickselect.

use super::keys::KeyOrder;
use super::network::Network;
use super::quicksort::{FEWEST_LANES, Key, MOST_PARTITIONS, sort_in_registers, split};
use super::segmented::for_segments;
use crate::engine::array::{Word, elements, uninit_words, words};
use crate::engine::cpu::with_simd;
use crate::engine::math::Float;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Out, Result, Site, vectorized};
use fearless_simd::{Simd, SimdBase};
use std::mem::MaybeUninit;

/// A piece of at most this many vectors is sorted, which is quicker than to partition it further.
const SORTED_VECTORS: usize = 8;

/// Up to this length, a network sorts segments more quickly than a vector does.
const NETWORK_LEN: usize = 10;

/// A rank, and where its element goes in a segment of the result.
type Wanted = (usize, usize);

/// For each segment along the last axis, its elements of these `ranks`, counted from the least.
/// One that has a NaN gives only NaNs.
pub fn order_statistics<'o, T: Float>(
    x: &Array<'_>,
    ranks: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let last = x.shape().len() - 1;
    assert!(x.dtype() == T::DTYPE && out.dtype() == T::DTYPE);
    assert!(x.shape()[..last].iter().chain(ranks.shape()).eq(out.shape()));
    if x.layout().len() == 0 || out.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let ranks = ranks.row_major(site)?;
    let mut wanted = Scratch::with_capacity(ranks.layout().len(), site)?;
    let within = |&rank: &i64| (rank as usize).min(x.shape()[last] - 1);
    wanted.extend(elements::<i64>(&ranks).iter().map(within).zip(0..));
    wanted.sort_unstable();
    match const { size_of::<T>() == 4 } {
        true => select_as::<u32>(x, &wanted, out, site),
        false => select_as::<u64>(x, &wanted, out, site),
    }
}

/// [`order_statistics`] for floats that are as wide as `K`.
fn select_as<'o, K: Key>(
    x: &Array<'_>,
    wanted: &[Wanted],
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (last, order) = (x.shape().len() - 1, KeyOrder::<K>::new(x.dtype(), false));
    let (key, element) = (move |bits| order.encode(bits), move |key| order.decode(key));
    let Some(network) = Network::along(x.shape(), last).filter(|_| x.shape()[last] <= NETWORK_LEN)
    else {
        // SAFETY: `wanted` has each position of the segment, and any bits are a float.
        return unsafe {
            for_segments(x, last, out, site, &key, &|_, keys: &mut [K], spare, out| {
                let greatest = vectorized(
                    #[inline(always)]
                    |_| keys.iter().fold(K::default(), |greatest, &key| Ord::max(greatest, key)),
                );
                if order.is_nan(element(greatest)) {
                    out.fill(MaybeUninit::new(element(greatest)));
                    return Ok(());
                }
                let found = &mut |position: usize, key| _ = out[position].write(element(key));
                with_simd!(|simd, _| select(simd, [keys, spare], (0, 0), wanted, found));
                Ok(())
            })
        };
    };
    let (x, len) = (x.row_major(site)?, x.shape()[last]);
    let mut sorted = Scratch::filled(MaybeUninit::uninit(), x.layout().len(), site)?;
    network.sort(words::<K>(&x), &mut sorted, move |bits, _| key(bits), element);
    let outs = uninit_words::<K>(&mut out).chunks_exact_mut(wanted.len());
    for (sorted, out) in sorted.chunks_exact(len).zip(outs) {
        // SAFETY: the network filled each segment.
        let has_nan = order.is_nan(unsafe { sorted[len - 1].assume_init() });
        for &(rank, position) in wanted {
            out[position] = sorted[if has_nan { len - 1 } else { rank }];
        }
    }
    // SAFETY: `wanted` has each position of a segment.
    Ok(unsafe { out.assume_filled() })
}

/// Calls `found` with the position and the key of each of `wanted`, which is in order. The least of
/// `keys` has the rank `first`, and they have been through so many `partitions`.
fn select<S: Simd, K: Key>(
    simd: S,
    [keys, spare]: [&mut [K]; 2],
    (first, partitions): (usize, u32),
    wanted: &[Wanted],
    found: &mut dyn FnMut(usize, K),
) {
    let (len, lanes) = (keys.len(), K::Vector::<S>::LEN);
    if wanted.is_empty() {
    } else if const { K::Vector::<S>::LEN < FEWEST_LANES } || partitions >= MOST_PARTITIONS {
        select_in_place(keys, first, wanted, found);
    } else if len > SORTED_VECTORS * lanes {
        let (count, high_key) = split(simd, keys, spare);
        let ((low, high_spare), (high, low_spare)) =
            (keys.split_at_mut(count), spare.split_at_mut(len - count));
        let (below, above) =
            wanted.split_at(wanted.partition_point(|&(rank, _)| rank < first + count));
        select(simd, [low, low_spare], (first, partitions + 1), below, found);
        match high_key {
            Some(key) => above.iter().for_each(|&(_, position)| found(position, key)),
            None => select(simd, [high, high_spare], (first + count, partitions + 1), above, found),
        }
    } else if const { K::Vector::<S>::LEN >= FEWEST_LANES } {
        sort_in_registers(simd, keys, |sorted| {
            wanted.iter().for_each(|&(rank, position)| found(position, sorted[rank - first]))
        });
    }
}

/// As [`select`], with the standard library's selection, which is never quadratic.
fn select_in_place<K: Word>(
    keys: &mut [K],
    first: usize,
    wanted: &[Wanted],
    found: &mut dyn FnMut(usize, K),
) {
    let Some(&(middle, _)) = wanted.get(wanted.len() / 2) else { return };
    let (low, &mut key, high) = keys.select_nth_unstable(middle - first);
    let [start, end] = [middle, middle + 1].map(|end| wanted.partition_point(|own| own.0 < end));
    wanted[start..end].iter().for_each(|&(_, position)| found(position, key));
    select_in_place(low, first, &wanted[..start], found);
    select_in_place(high, middle + 1, &wanted[end..], found);
}
