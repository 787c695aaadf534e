//! Sorting. Every type is sorted as unsigned keys, with its index packed below a key for `argsort`.
//! Many short lanes go through a `network`, and the others are sorted by `quick` or `radix`.

use super::network::Lanes;
use super::order::Order;
use super::radix::{bit_len, extremes, sort_keys};
use crate::Element;
use crate::engine::array::{Word, uninit_words, words};
use crate::engine::cpu::has_widest_vectors;
use crate::engine::memory::Scratch;
use crate::engine::threads::try_for_rows;
use crate::engine::{Array, Axis, MAX_RANK, Out, Result, Site, array};
use std::mem::MaybeUninit;

/// Picoseconds to sort one element, roughly.
const COST: usize = 10_000;
/// The shortest lanes that are sorted one by one, where vectors allow it.
const QUICK_FROM: usize = 32;

/// `x` sorted along `axis`. NaN is greatest.
pub fn sort<'o, T: Element>(
    x: &Array<'_>,
    axis: usize,
    descending: bool,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.dtype(), T::DTYPE);
    assert_eq!((x.dtype(), x.shape()), (out.dtype(), out.shape()));
    // A network must transpose lanes along the last axis, which costs more than it gains.
    let is_quick =
        axis == x.shape().len() - 1 && x.shape()[axis] >= QUICK_FROM && has_widest_vectors();
    if let Some(lanes) = Lanes::along(x.shape(), axis).filter(|_| !is_quick) {
        let (x, len) = (x.row_major(site)?, x.shape()[axis]);
        let (x, out_words) = (words(&x), (uninit_words::<T::Word>(&mut out), len));
        let order = Order::<T::Word>::new(T::DTYPE, descending);
        let key = move |bits, _| order.encode(bits).into();
        let element = move |key: u64| order.decode(Word::truncate(key));
        if const { size_of::<T>() <= 4 } {
            let narrow_key = move |bits, id| u32::truncate(key(bits, id));
            lanes.sort(x, out_words, narrow_key, move |key| element(key.into()), site)?;
        } else {
            lanes.sort(x, out_words, key, element, site)?;
        }
        // SAFETY: each lane was filled with the elements of that lane of `x`.
        return Ok(unsafe { out.assume_filled() });
    }
    along(x, axis, out, site, &|lanes, mut out| {
        sort_lanes::<T::Word>(lanes, descending, uninit_words(&mut out), site)?;
        // SAFETY: each lane was filled with the elements of that lane of `x`.
        Ok(unsafe { out.assume_filled() })
    })
}

/// The ids that sort `x` along `axis`. Equal elements keep their order, also when descending.
pub fn argsort<'o, T: Element>(
    x: &Array<'_>,
    axis: usize,
    descending: bool,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.shape(), out.shape());
    first_ids::<T::Word>(x, axis, descending, out, site)
}

/// Fills each lane of `out` along `axis` with the first ids that sort that lane of `x`. Only along
/// the last axis may `out` be shorter.
pub(super) fn first_ids<'o, W: Word>(
    x: &Array<'_>,
    axis: usize,
    descending: bool,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    // A network's keys have an element in one half, and its id in the other.
    let Some(lanes) = Lanes::along(x.shape(), axis).filter(|_| size_of::<W>() <= 4) else {
        return along(x, axis, out, site, &|lanes, out| {
            rank_lanes::<W>(lanes, descending, out, site)
        });
    };
    let (x, kept) = (x.row_major(site)?, out.shape()[axis]);
    let order = Order::<W>::new(x.dtype(), descending);
    let key = move |bits, id| order.key(bits).into() << 32 | id as u64;
    let id = |key: u64| i64::from(key as u32);
    lanes.sort::<W, u64, i64, 8>(words(&x), (out.as_uninit(), kept), key, id, site)?;
    // SAFETY: each lane was filled.
    Ok(unsafe { out.assume_filled() })
}

/// As [`first_ids`], along the last axis of the row-major `lanes`.
fn rank_lanes<'o, W: Word>(
    lanes: &Array<'_>,
    descending: bool,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (len, kept) = (lane_len(lanes.shape()), lane_len(out.shape()));
    assert!(kept <= len);
    try_for_rows(out.as_uninit::<i64>(), kept, len.saturating_mul(COST), |first, out| {
        let mut sorter = Sorter::new(len, site)?;
        for (lane, out) in (first..).zip(out.chunks_exact_mut(kept)) {
            let lane = &words::<W>(lanes)[lane * len..][..len];
            sorter.rank(lane, Order::new(lanes.dtype(), descending), out);
        }
        Ok(())
    })?;
    // SAFETY: `rank` filled each lane.
    Ok(unsafe { out.assume_filled() })
}

pub(super) fn lane_len(shape: &[usize]) -> usize {
    *shape.last().expect("an axis to sort along")
}

/// Fills an `Out` from row-major lanes along the last axis.
type LaneKernel<'k> = dyn for<'o> Fn(&Array<'_>, Out<'o>) -> Result<Array<'o>> + 'k;

/// Runs `kernel` along any axis, by swapping that with the last.
fn along<'o>(
    x: &Array<'_>,
    axis: usize,
    out: Out<'o>,
    site: &Site,
    kernel: &LaneKernel<'_>,
) -> Result<Array<'o>> {
    let rank = x.shape().len();
    if axis == rank - 1 {
        return kernel(&x.row_major(site)?, out);
    }
    let mut axes: [Axis; MAX_RANK] = std::array::from_fn(Axis::Whole);
    axes[..rank].swap(axis, rank - 1);
    let lanes = x.view(&[], &axes[..rank]);
    let shape = axes.map(|axis| {
        if let Axis::Whole(i) = axis
            && i < rank
        {
            x.extent(i)
        } else {
            1
        }
    });
    let swapped = Out::temporary(out.dtype(), &shape[..rank], site)?;
    let sorted = kernel(&lanes.row_major(site)?, swapped)?;
    Ok(array::copy(&sorted.view(&[], &axes[..rank]), out))
}

fn sort_lanes<W: Word>(
    lanes: &Array<'_>,
    descending: bool,
    out: &mut [MaybeUninit<W>],
    site: &Site,
) -> Result<()> {
    let (len, order) = (lane_len(lanes.shape()), Order::<W>::new(lanes.dtype(), descending));
    #[cfg(target_arch = "x86_64")]
    if let crate::engine::cpu::Compiled::Avx512(simd) = crate::engine::cpu::Compiled::best() {
        use super::quick::sort_lanes;
        return match const { size_of::<W>() <= 4 } {
            true => sort_lanes::<W, u32>(simd, (words(lanes), len), order, out, site),
            false => sort_lanes::<W, u64>(simd, (words(lanes), len), order, out, site),
        };
    }
    try_for_rows(out, len, len.saturating_mul(COST), |first, out| {
        let Sorter { mut keys, mut spare } = Sorter::new(len, site)?;
        let lanes = words::<W>(lanes)[first * len..].chunks_exact(len);
        for (out, lane) in out.chunks_exact_mut(len).zip(lanes) {
            keys.iter_mut().zip(lane).for_each(|(key, &bits)| *key = order.encode(bits).into());
            sort_keys(&mut keys, &mut spare, 0);
            for (out, &key) in out.iter_mut().zip(keys.iter()) {
                out.write(order.decode(W::truncate(key)));
            }
        }
        Ok(())
    })
}

/// The memory for sorting lanes of one length.
struct Sorter {
    keys: Scratch<u64>,
    spare: Scratch<u64>,
}

impl Sorter {
    fn new(len: usize, site: &Site) -> Result<Self> {
        Ok(Self { keys: Scratch::filled(0, len, site)?, spare: Scratch::filled(0, len, site)? })
    }

    /// Fills `out` with the first ids that sort `lane`.
    fn rank<W: Word>(&mut self, lane: &[W], order: Order<W>, out: &mut [MaybeUninit<i64>]) {
        let keys = &mut *self.keys;
        keys.iter_mut().zip(lane).for_each(|(key, &bits)| *key = order.key(bits).into());
        let id_bits = bit_len(lane.len() as u64 - 1);
        let id_of = |packed: u64| packed & ((1 << id_bits) - 1);
        // Wide keys give up their lowest bits to the id, and the ties that makes are settled later.
        let (mut least, mut dropped) = (0, 0);
        if 8 * size_of::<W>() as u32 + id_bits > 64 {
            let greatest;
            (least, greatest) = extremes(keys);
            dropped = (bit_len(greatest - least) + id_bits).saturating_sub(64);
        }
        for (id, key) in keys.iter_mut().enumerate() {
            *key = (*key - least) >> dropped << id_bits | id as u64;
        }
        sort_keys(keys, &mut self.spare, id_bits);
        if dropped > 0 {
            let full_key = |packed: &u64| (order.key(lane[id_of(*packed) as usize]), *packed);
            for tied in keys.chunk_by_mut(|a, b| (a ^ b) >> id_bits == 0) {
                settle(tied, &|a, b| full_key(a).cmp(&full_key(b)));
            }
        }
        for (out, &packed) in out.iter_mut().zip(keys.iter()) {
            out.write(id_of(packed) as i64);
        }
    }
}

/// Not generic, so that the library's sort is compiled once for it.
#[inline]
fn settle(tied: &mut [u64], compare: &dyn Fn(&u64, &u64) -> std::cmp::Ordering) {
    if tied.len() > 1 {
        tied.sort_unstable_by(compare);
    }
}
