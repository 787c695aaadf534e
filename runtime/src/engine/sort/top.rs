//! The greatest few elements of each lane.

use super::lanes::{first_ids, lane_len};
use super::order::Order;
use crate::Element;
use crate::engine::array::{Word, words};
use crate::engine::memory::Scratch;
use crate::engine::threads::try_for_rows;
use crate::engine::{Array, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;

/// How many elements one vector test passes over.
const GROUP: usize = 32;

/// The ids of the greatest elements along the last axis, as many as `out` has room for: greatest
/// first, and the lower id first on a tie. NaN is greatest.
pub fn top_ids<'o, T: Element>(x: &Array<'_>, mut out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (len, kept, last) = (lane_len(x.shape()), lane_len(out.shape()), x.shape().len() - 1);
    assert!(kept <= len && x.shape()[..last].iter().chain([&kept]).eq(out.shape()));
    let x = x.row_major(site)?;
    // A heap that would take in much of the lane is slower than sorting it.
    let is_short = len <= 64 && x.layout().len() >= 8 * len && x.dtype().width() <= 4;
    if is_short || (kept > 8 && kept > len / 32) {
        return first_ids::<T::Word>(&x, last, true, out, site);
    }
    let cost = len.saturating_mul(300).saturating_add(kept * 50_000);
    try_for_rows(out.as_uninit::<i64>(), kept, cost, |first, out| {
        let mut heap = Scratch::filled(0, kept, site)?;
        for (lane, out) in (first..).zip(out.chunks_exact_mut(kept)) {
            select(
                &words::<T::Word>(&x)[lane * len..][..len],
                Order::new(x.dtype(), true),
                &mut heap,
            );
            drain(&mut heap, out);
        }
        Ok(())
    })?;
    // SAFETY: `drain` filled each lane.
    Ok(unsafe { out.assume_filled() })
}

/// A descending key above an id, so that the least is the best.
type Entry = u128;

/// Fills `heap` with the best entries of `lane`, the worst of them at the root.
fn select<W: Word>(lane: &[W], order: Order<W>, heap: &mut [Entry]) {
    let entry = |key: W, id: usize| Entry::from(key.into()) << 64 | id as Entry;
    let seeded = heap.len();
    for id in (0..seeded).rev() {
        sink(heap, id, entry(order.key(lane[id]), id));
    }
    vectorized(
        #[inline(always)]
        |_| {
            let bar = |heap: &[Entry]| W::truncate((heap[0] >> 64) as u64);
            let mut offer = |id: usize| {
                let key = order.key(lane[id]);
                if key < bar(heap) {
                    sink(heap, 0, entry(key, id));
                }
                bar(heap)
            };
            let (groups, rest) = lane[seeded..].as_chunks::<GROUP>();
            let mut bar = !W::default();
            for (group, start) in groups.iter().zip((seeded..).step_by(GROUP)) {
                let mut better = 0u32;
                for (i, &bits) in group.iter().enumerate() {
                    better |= u32::from(order.key(bits) < bar) << i;
                }
                while better != 0 {
                    bar = offer(start + better.trailing_zeros() as usize);
                    better &= better - 1;
                }
            }
            for id in lane.len() - rest.len()..lane.len() {
                offer(id);
            }
        },
    );
}

/// Puts `entry` in place of `heap[at]`, whose children are heaps, and restores the heap.
fn sink(heap: &mut [Entry], mut at: usize, entry: Entry) {
    while let Some(&left) = heap.get(2 * at + 1) {
        let right = heap.get(2 * at + 2).copied().unwrap_or(0);
        let child = 2 * at + 1 + usize::from(right > left);
        if heap[child] < entry {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = entry;
}

/// Writes the ids in `heap`, best first.
fn drain(heap: &mut [Entry], out: &mut [MaybeUninit<i64>]) {
    for (last, out) in out.iter_mut().enumerate().rev() {
        out.write(heap[0] as i64);
        let entry = heap[last];
        sink(&mut heap[..last.max(1)], 0, entry);
    }
}
