//! Dealing rows into a few parts, in one pass over them.
//!
//! Rows go in groups of 64, with a word for each part whose bits say which rows it takes. A part's
//! rows are then written one after another, and no store waits for a cursor in memory.

use super::rows::{Moves, copy_rows};
use crate::Element;
use crate::engine::array::{Word, uninit_words, words};
use crate::engine::cpu::{prefetch_lines, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, for_chunks, for_rows};
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use arrayvec::ArrayVec;
use fearless_simd::{SimdBase, SimdMask, u8x64};
use std::mem::MaybeUninit;
use std::slice::from_raw_parts;

const GROUP: usize = u64::BITS as usize;
/// Each part costs a word in every group, so with more a sort of the positions is quicker.
const MOST_PARTS: usize = 64;
/// A task takes sections of about this many bytes.
const SECTION_BYTES: usize = 128 << 10;
/// How far ahead of its writing a part's memory is asked for.
const WRITE_AHEAD: usize = 1024;

/// For each part below `N`, the rows of `x` for which the vector `ids`, of any integer type, names
/// it. There may be up to 64 parts.
pub fn partition<Id: Element, const N: usize>(
    ids: &Array<'_>,
    x: &Array<'_>,
    site: &Site,
) -> Result<[Array<'static>; N]> {
    const { assert!(0 < N && N <= MOST_PARTS) };
    let mut parts = [const { None }; N];
    deal::<Id::Word>(ids, x, &mut parts, site)?;
    // SAFETY: `deal` filled each.
    Ok(parts.map(|part| unsafe { part.expect("a part").assume_filled() }))
}

fn deal<W: Word>(
    ids: &Array<'_>,
    x: &Array<'_>,
    outs: &mut [Option<Out<'_>>],
    site: &Site,
) -> Result<()> {
    assert_eq!(ids.shape(), &x.shape()[..1]);
    let (ids, x) = (ids.row_major(site)?, x.row_major(site)?);
    let (parts, groups) = (outs.len(), x.shape()[0].div_ceil(GROUP));
    let mut takers = Scratch::filled(0u64, groups * parts, site)?;
    for_rows(&mut takers, parts, 4000 + 1000 * parts, |first, takers| {
        mark(&words::<W>(&ids)[first * GROUP..], takers, parts);
    });

    let row_bytes =
        x.shape()[1..].iter().fold(x.dtype().width(), |n, &size| n.saturating_mul(size));
    let section = (SECTION_BYTES / GROUP / row_bytes.max(16)).max(1);
    let sections = groups.div_ceil(section);
    // For each section, and for the end, how many rows of each part come before it.
    let mut starts = Scratch::filled(0, (sections + 1) * parts, site)?;
    for (index, takers) in takers.chunks(section * parts).enumerate() {
        for part in 0..parts {
            let taken = takers.chunks(parts).map(|group| group[part].count_ones() as usize);
            starts[(index + 1) * parts + part] =
                starts[index * parts + part] + taken.sum::<usize>();
        }
    }

    let mut shape: ArrayVec<i64, MAX_RANK> = x.shape().iter().map(|&size| size as i64).collect();
    let mut targets = ArrayVec::<_, MOST_PARTS>::new();
    for (out, &total) in outs.iter_mut().zip(&starts[sections * parts..]) {
        shape[0] = total as i64;
        let out = out.insert(Out::result(x.dtype(), &shape, site)?);
        targets.push(SharedSlice::new(uninit_words::<u8>(out)));
    }
    // SAFETY: `x` is row-major, and its elements have no padding.
    let rows = unsafe { from_raw_parts(x.data().as_ptr(), x.shape()[0] * row_bytes) };
    let cost = (section * GROUP).saturating_mul(row_bytes.saturating_mul(25).saturating_add(400));
    for_chunks(sections, cost, &|run| {
        let target = |(part, target): (usize, &SharedSlice<'_, MaybeUninit<u8>>)| {
            let [start, end] = [run.start, run.end].map(|at| starts[at * parts + part] * row_bytes);
            // SAFETY: `starts` ascends, so the stretches of different sections do not overlap.
            unsafe { target.part(start..end) }.as_mut_ptr().cast()
        };
        let (first, end) = (run.start * section, groups.min(run.end * section));
        let hand = Hand {
            source: rows[first * GROUP * row_bytes..].as_ptr(),
            takers: &takers[first * parts..end * parts],
            targets: targets.iter().enumerate().map(target).collect(),
        };
        // SAFETY: each bit is that of a row of `x`, and each stretch has a row for each of its bits.
        unsafe { copy_rows(&hand, row_bytes) };
    });
    Ok(())
}

/// Fills `takers` for the groups at the start of `ids`.
fn mark<W: Word>(ids: &[W], takers: &mut [u64], parts: usize) {
    with_simd!(|simd, _| {
        for (takers, ids) in takers.chunks_exact_mut(parts).zip(ids.chunks(GROUP)) {
            // The padding after the last row is the id of no part.
            let mut bytes = [u8::MAX; GROUP];
            match ids.first_chunk::<GROUP>() {
                Some(ids) => (0..GROUP).for_each(|row| bytes[row] = ids[row].into() as u8),
                None => bytes.iter_mut().zip(ids).for_each(|(byte, &id)| *byte = id.into() as u8),
            }
            let ids = u8x64::load_array(simd, bytes);
            for (part, taken) in takers.iter_mut().enumerate() {
                *taken = ids.simd_eq(u8x64::splat(simd, part as u8)).to_bitmask();
            }
        }
    });
}

/// Consecutive groups of rows, and where each part's share of them begins.
struct Hand<'a> {
    source: *const u8,
    takers: &'a [u64],
    targets: ArrayVec<*mut u8, MOST_PARTS>,
}

impl Moves for Hand<'_> {
    #[inline(always)]
    fn for_each(&self, bytes: usize, copy: impl Fn(*const u8, *mut u8)) {
        let (mut source, mut targets) = (self.source, self.targets.clone());
        for takers in self.takers.chunks_exact(targets.len()) {
            // Rows are read out of order, so the next group's are asked for meanwhile.
            let mut coming = source.wrapping_add(GROUP * bytes);
            for (target, &taken) in targets.iter_mut().zip(takers) {
                let (mut to, mut taken) = (*target, taken);
                while taken != 0 {
                    if (16..=512).contains(&bytes) {
                        prefetch_lines(coming, bytes);
                        prefetch_lines(to.wrapping_add(WRITE_AHEAD), bytes);
                    }
                    copy(source.wrapping_add(taken.trailing_zeros() as usize * bytes), to);
                    (to, coming) = (to.wrapping_add(bytes), coming.wrapping_add(bytes));
                    taken &= taken - 1;
                }
                *target = to;
            }
            source = source.wrapping_add(GROUP * bytes);
        }
    }
}
