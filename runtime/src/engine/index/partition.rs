//! Partitioning rows into a few parts, in one pass over them. This measured 1.3 to 2.4 times as
//! fast as sorting their positions and gathering.
//!
//! Rows go in groups of 64, with a bit mask for each part that says which rows it takes. The rows
//! of one part are then written one after another, so its write position stays in a register.

use super::ids::row_nanoseconds;
use crate::Element;
use crate::engine::array::{RowAddresses, Word, copy_rows, uninit_words, words};
use crate::engine::cpu::{prefetch_lines, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, for_chunks, for_rows, loop_nanoseconds};
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use arrayvec::ArrayVec;
use fearless_simd::{SimdBase, SimdMask, u8x64};
use std::mem::MaybeUninit;
use std::slice::from_raw_parts;

const GROUP: usize = u64::BITS as usize;
/// Each part costs a mask in every group, so more parts are left to `partition_ids`. The compiler,
/// which chooses between the two, has the same limit.
const MOST_PARTS: usize = 64;
/// A task takes chunks of about this many bytes, each of which is just worth a thread.
const CHUNK_BYTES: usize = 128 << 10;
/// How far ahead each part's output is prefetched. A CPU follows only a few streams by itself.
const OUTPUT_PREFETCH_BYTES: usize = 1024;
/// Rows of these bytes are prefetched. Shorter ones share cache lines; the CPU follows longer ones.
const PREFETCHED_ROWS: std::ops::RangeInclusive<usize> = 16..=512;

/// For each part below `N`, the rows of `x` for which the vector `ids`, of any integer type, names
/// it. There may be up to 64 parts.
pub fn partition<Id: Element, const N: usize>(
    ids: &Array<'_>,
    x: &Array<'_>,
    site: &Site,
) -> Result<[Array<'static>; N]> {
    const { assert!(0 < N && N <= MOST_PARTS) };
    let mut parts = [const { None }; N];
    partition_rows::<Id::Word>(ids, x, &mut parts, site)?;
    // SAFETY: `partition_rows` filled each.
    Ok(parts.map(|part| unsafe { part.expect("a part").assume_filled() }))
}

fn partition_rows<W: Word>(
    ids: &Array<'_>,
    x: &Array<'_>,
    outs: &mut [Option<Out<'_>>],
    site: &Site,
) -> Result<()> {
    assert_eq!(ids.shape(), &x.shape()[..1]);
    let (ids, x) = (ids.row_major(site)?, x.row_major(site)?);
    let (parts, groups) = (outs.len(), x.shape()[0].div_ceil(GROUP));
    let mut masks = Scratch::filled(0u64, groups * parts, site)?;
    // Making a mask, or counting its bits, takes roughly 2 ns.
    let time = 2 * masks.len();
    for_rows(
        &mut masks,
        parts,
        time + loop_nanoseconds(x.shape()[0], 4, size_of::<W>()),
        |first, masks| {
            build_masks(&words::<W>(&ids)[first * GROUP..], masks, parts);
        },
    );

    let row_bytes =
        x.shape()[1..].iter().fold(x.dtype().width(), |n, &size| n.saturating_mul(size));
    let chunk = (CHUNK_BYTES / GROUP / row_bytes.max(16)).max(1);
    let chunks = groups.div_ceil(chunk);
    // For each chunk, and for the end, how many rows of each part come before it.
    let mut starts = Scratch::filled(0, (chunks + 1) * parts, site)?;
    for_rows(&mut starts[parts..], parts, time, |first, counts| {
        let chunks = masks[first * chunk * parts..].chunks(chunk * parts);
        for (counts, masks) in counts.chunks_mut(parts).zip(chunks) {
            for (part, count) in counts.iter_mut().enumerate() {
                *count = masks.chunks(parts).map(|group| group[part].count_ones() as usize).sum();
            }
        }
    });
    (parts..starts.len()).for_each(|at| starts[at] += starts[at - parts]);

    let mut shape: ArrayVec<i64, MAX_RANK> = x.shape().iter().map(|&size| size as i64).collect();
    let mut targets = ArrayVec::<_, MOST_PARTS>::new();
    for (out, &total) in outs.iter_mut().zip(&starts[chunks * parts..]) {
        shape[0] = total as i64;
        let out = out.insert(Out::result(x.dtype(), &shape, site)?);
        targets.push(SharedSlice::new(uninit_words::<u8>(out)));
    }
    // SAFETY: `x` is row-major, and its elements have no padding.
    let rows = unsafe { from_raw_parts(x.data().as_ptr(), x.shape()[0] * row_bytes) };
    for_chunks(chunks, row_nanoseconds(x.shape()[0], row_bytes), &|run| {
        let target = |(part, target): (usize, &SharedSlice<'_, MaybeUninit<u8>>)| {
            let [start, end] = [run.start, run.end].map(|at| starts[at * parts + part] * row_bytes);
            // SAFETY: `starts` ascends, so the ranges of different chunks do not overlap.
            unsafe { target.part(start..end) }.as_mut_ptr().cast()
        };
        let (first, end) = (run.start * chunk, groups.min(run.end * chunk));
        let rows_to_move = PartitionedRows {
            source: rows[first * GROUP * row_bytes..].as_ptr(),
            masks: &masks[first * parts..end * parts],
            targets: targets.iter().enumerate().map(target).collect(),
        };
        // SAFETY: each bit is that of a row of `x`, and each range has a row for each of its bits.
        unsafe { copy_rows(&rows_to_move, row_bytes) };
    });
    Ok(())
}

/// Fills `masks` for the groups at the start of `ids`.
fn build_masks<W: Word>(ids: &[W], masks: &mut [u64], parts: usize) {
    with_simd!(|simd, _| {
        for (masks, ids) in masks.chunks_exact_mut(parts).zip(ids.chunks(GROUP)) {
            // The padding after the last row is the id of no part.
            let mut bytes = [u8::MAX; GROUP];
            match ids.first_chunk::<GROUP>() {
                Some(ids) => (0..GROUP).for_each(|row| bytes[row] = ids[row].into() as u8),
                None => bytes.iter_mut().zip(ids).for_each(|(byte, &id)| *byte = id.into() as u8),
            }
            let ids = u8x64::load_array(simd, bytes);
            for (part, mask) in masks.iter_mut().enumerate() {
                *mask = ids.simd_eq(u8x64::splat(simd, part as u8)).to_bitmask();
            }
        }
    });
}

/// Consecutive groups of rows, and where each part's share of them begins.
struct PartitionedRows<'a> {
    source: *const u8,
    masks: &'a [u64],
    targets: ArrayVec<*mut u8, MOST_PARTS>,
}

impl RowAddresses for PartitionedRows<'_> {
    #[inline(always)]
    fn for_each(&self, bytes: usize, mut copy: impl FnMut(*const u8, *mut u8)) {
        let (mut source, mut targets) = (self.source, self.targets.clone());
        for masks in self.masks.chunks_exact(targets.len()) {
            // The CPU cannot predict the order of the reads, so the next group is prefetched.
            let mut later = source.wrapping_add(GROUP * bytes);
            for (target, &mask) in targets.iter_mut().zip(masks) {
                let (mut to, mut mask) = (*target, mask);
                while mask != 0 {
                    if PREFETCHED_ROWS.contains(&bytes) {
                        prefetch_lines(later, bytes);
                        prefetch_lines(to.wrapping_add(OUTPUT_PREFETCH_BYTES), bytes);
                    }
                    copy(source.wrapping_add(mask.trailing_zeros() as usize * bytes), to);
                    (to, later) = (to.wrapping_add(bytes), later.wrapping_add(bytes));
                    mask &= mask - 1;
                }
                *target = to;
            }
            source = source.wrapping_add(GROUP * bytes);
        }
    }
}
