//! The greatest few elements along the last axis.

use super::keys::KeyOrder;
use super::network::Network;
use super::segmented::first_ids;
use crate::Element;
use crate::engine::array::{Word, words};
use crate::engine::threads::for_rows;
use crate::engine::{Array, Out, Result, Site, vectorized};
use std::collections::BinaryHeap;

/// How many elements are compared with the heap's worst at once, which gives a `u32` of bits.
const GROUP: usize = u32::BITS as usize;
/// A heap of `k` replaces its worst about `k ln(len / k)` times, at the cost of sorting several
/// elements each time. So it takes at most this fraction of a segment, or else only a few.
const LARGEST_HEAP_FRACTION: usize = 32;
const SMALL_HEAP: usize = 8;

/// The ids of the greatest elements along the last axis, as many as `out` has room for: greatest
/// first, and the lower id first on a tie. NaN is greatest.
pub fn top_k_ids<'o, T: Element>(
    x: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let last = x.shape().len() - 1;
    let (len, k) = (x.shape()[last], out.shape()[last]);
    assert!(k <= len && x.shape()[..last].iter().chain([&k]).eq(out.shape()));
    let x = x.row_major(site)?;
    let suits_network = size_of::<T>() <= 4 && Network::along(x.shape(), last).is_some();
    if suits_network || k > SMALL_HEAP.max(len / LARGEST_HEAP_FRACTION) {
        return first_ids::<T::Word>(&x, last, true, out, site);
    }
    // The scan measured a quarter of a nanosecond for each element, and the heap 100 for each id.
    let time = x.layout().len() / 4 + out.layout().len().saturating_mul(100);
    for_rows(out.as_uninit::<i64>(), k, time, |first, out| {
        let (mut heap, order) = (BinaryHeap::with_capacity(k), KeyOrder::new(x.dtype(), true));
        let segments = words::<T::Word>(&x)[first * len..].chunks_exact(len);
        for (segment, out) in segments.zip(out.chunks_exact_mut(k)) {
            select(segment, k, order, &mut heap);
            out.iter_mut().rev().for_each(|id| _ = id.write(heap.pop().expect("k entries") as i64));
        }
    });
    // SAFETY: each segment was filled.
    Ok(unsafe { out.assume_filled() })
}

/// Fills the empty `heap` with the `k` least entries. An entry is a key above a 64-bit id.
fn select<W: Word>(segment: &[W], k: usize, order: KeyOrder<W>, heap: &mut BinaryHeap<u128>) {
    let entry = |id: usize| u128::from(order.key(segment[id]).into()) << 64 | id as u128;
    heap.extend((0..k).map(entry));
    // Returns the worst key that is then in the heap.
    let mut offer = |id: usize| {
        let mut worst = heap.peek_mut().expect("k is not 0");
        if entry(id) < *worst {
            *worst = entry(id);
        }
        drop(worst);
        W::truncate((heap.as_slice()[0] >> 64) as u64)
    };
    vectorized(
        #[inline(always)]
        |_| {
            let (groups, rest) = segment[k..].as_chunks::<GROUP>();
            let mut worst = !W::default();
            for (group, start) in groups.iter().zip((k..).step_by(GROUP)) {
                let mut better = 0u32;
                for (i, &bits) in group.iter().enumerate() {
                    better |= u32::from(order.key(bits) < worst) << i;
                }
                while better != 0 {
                    worst = offer(start + better.trailing_zeros() as usize);
                    better &= better - 1;
                }
            }
            (segment.len() - rest.len()..segment.len()).for_each(|id| _ = offer(id));
        },
    );
}
