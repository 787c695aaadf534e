//! `sort` and `argsort`. Every type is sorted as unsigned keys, and `argsort` packs each element's
//! id into the low bits of its key, which also makes it stable.

use super::keys::{KeyOrder, min_and_max};
use super::network::Network;
use super::quicksort::{KEY_NANOSECONDS, Key, quicksort};
use crate::Element;
use crate::engine::array::{self, Word, uninit_words, words};
use crate::engine::memory::Scratch;
use crate::engine::threads::try_for_rows;
use crate::engine::{Array, Axis, MAX_RANK, Out, Result, Site, vectorized};
use arrayvec::ArrayVec;
use std::mem::MaybeUninit;

/// `x` sorted along `axis`. NaN is greatest.
pub fn sort<'o, T: Element>(
    x: &Array<'_>,
    axis: usize,
    descending: bool,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert!(x.dtype() == T::DTYPE && (x.dtype(), x.shape()) == (out.dtype(), out.shape()));
    let order = KeyOrder::<T::Word>::new(T::DTYPE, descending);
    match const { size_of::<T>() <= 4 } {
        true => sort_as::<_, u32>(x, axis, order, out, site),
        false => sort_as::<_, u64>(x, axis, order, out, site),
    }
}

/// [`sort`] with keys of type `K`.
fn sort_as<'o, W: Word, K: Key>(
    x: &Array<'_>,
    axis: usize,
    order: KeyOrder<W>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let key = move |bits| K::truncate(order.encode(bits).into());
    let element = move |key: K| order.decode(W::truncate(key.into()));
    let Some(network) = Network::along(x.shape(), axis) else {
        // SAFETY: `quicksort` fills the segment, with elements of `x`.
        return unsafe {
            for_segments(x, axis, out, site, &key, &|_, keys, spare, out| {
                quicksort(keys, spare, out, move |key| MaybeUninit::new(element(key)));
                Ok(())
            })
        };
    };
    let (x, key) = (x.row_major(site)?, move |bits, _| key(bits));
    network.sort(words(&x), uninit_words(&mut out), key, element);
    // SAFETY: the network filled each segment, with elements of `x`.
    Ok(unsafe { out.assume_filled() })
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

/// As [`argsort`], but `out` may be shorter than `x` along `axis`, and then gets the first ids.
pub(super) fn first_ids<'o, W: Word>(
    x: &Array<'_>,
    axis: usize,
    descending: bool,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(out.dtype(), crate::engine::DType::I64);
    let order = KeyOrder::<W>::new(x.dtype(), descending);
    // A network's keys have the element in one half, and its id in the other.
    let Some(network) = Network::along(x.shape(), axis).filter(|_| size_of::<W>() <= 4) else {
        let key = move |bits| order.key(bits).into();
        // SAFETY: `argsort_segment` fills the segment, and any bits are an `i64`.
        return unsafe {
            for_segments(x, axis, out, site, &key, &|x, keys, spare, out| {
                argsort_segment(keys, spare, out, &|id| key(x[id]), site)
            })
        };
    };
    let key = move |bits, id| order.key(bits).into() << 32 | id as u64;
    let id = |key: u64| i64::from(key as u32);
    network.sort(words(&x.row_major(site)?), out.as_uninit(), key, id);
    // SAFETY: the network filled each segment.
    Ok(unsafe { out.assume_filled() })
}

/// Takes a segment of `x`, its keys, as many spare keys, and a segment of the output to fill.
type SegmentKernel<'k, W, K, O> =
    dyn Fn(&[W], &mut [K], &mut [K], &mut [MaybeUninit<O>]) -> Result<()> + Sync + 'k;

/// Runs `kernel` on each segment along `axis`, which is first transposed to be the last.
///
/// # Safety
/// `kernel` must fill its segment of the output with valid elements, which are as wide as `O`.
pub(super) unsafe fn for_segments<'o, W: Word, K: Key, O: Word>(
    x: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
    key: &(impl Fn(W) -> K + Copy + Sync),
    kernel: &SegmentKernel<'_, W, K, O>,
) -> Result<Array<'o>> {
    let (last, len, kept) = (x.shape().len() - 1, x.shape()[axis], out.shape()[axis]);
    if axis != last {
        let mut axes: ArrayVec<_, MAX_RANK> = (0..=last).map(Axis::Whole).collect();
        let mut shape: ArrayVec<_, MAX_RANK> = (0..=last).map(|axis| out.extent(axis)).collect();
        axes.swap(axis, last);
        shape.swap(axis, last);
        let sorted = Out::temporary(out.dtype(), &shape, site)?;
        // SAFETY: the caller vouches for the kernel.
        let sorted = unsafe { for_segments(&x.view(&[], &axes), last, sorted, site, key, kernel) }?;
        return Ok(array::copy(&sorted.view(&[], &axes), out));
    }
    let (x, time) = (x.row_major(site)?, x.layout().len().saturating_mul(KEY_NANOSECONDS));
    try_for_rows(uninit_words::<O>(&mut out), kept, time, |first, out| {
        let mut memory = Scratch::filled(K::default(), 2 * len, site)?;
        let (keys, spare) = memory.split_at_mut(len);
        for (index, out) in (first..).zip(out.chunks_exact_mut(kept)) {
            let (segment, key) = (&words::<W>(&x)[index * len..][..len], *key);
            vectorized(
                #[inline(always)]
                |_| keys.iter_mut().zip(segment).for_each(move |(to, &bits)| *to = key(bits)),
            );
            kernel(segment, keys, spare, out)?;
        }
        Ok(())
    })?;
    // SAFETY: the kernel filled each segment.
    Ok(unsafe { out.assume_filled() })
}

/// Fills `out` with the first ids that sort `keys`. `key_of` computes the key of an id again.
#[inline]
fn argsort_segment(
    keys: &mut [u64],
    spare: &mut [u64],
    out: &mut [MaybeUninit<u64>],
    key_of: &dyn Fn(usize) -> u64,
    site: &Site,
) -> Result<()> {
    let bit_len = |value: u64| u64::BITS - value.leading_zeros();
    let (id_bits, (least, greatest)) =
        (bit_len(keys.len() as u64 - 1), min_and_max(keys.iter().copied()));
    // Keys that leave no room for an id drop their lowest bits.
    let dropped = (bit_len(greatest - least) + id_bits).saturating_sub(u64::BITS);
    for (id, key) in keys.iter_mut().enumerate() {
        *key = (*key - least) >> dropped << id_bits | id as u64;
    }
    let id_of = move |packed: u64| packed & ((1 << id_bits) - 1);
    if dropped == 0 {
        quicksort(keys, spare, out, move |packed| MaybeUninit::new(id_of(packed)));
        return Ok(());
    }
    // Ties may reach past the end of `out`, so all keys are sorted.
    let mut sorted = Scratch::filled(0, keys.len(), site)?;
    quicksort(keys, spare, &mut sorted, |packed| packed);
    // Dropping bits made some keys tie that differ.
    for tied in sorted.chunk_by_mut(|a, b| (a ^ b) >> id_bits == 0).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|&packed| (key_of(id_of(packed) as usize), packed));
    }
    out.iter_mut().zip(&*sorted).for_each(|(out, &packed)| _ = out.write(id_of(packed)));
    Ok(())
}
