//! Lists of positions whose length depends on data. A `gather` by them moves the data itself.

use super::ids::clamp;
use crate::engine::array::{elements, words};
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, for_chunks, for_rows};
use crate::engine::{Array, Axis, DType, Error, ErrorKind, Out, Result, Site, vectorized};
use std::mem::MaybeUninit;

/// Input is counted in sections of this many elements, so that each knows where to write.
const SECTION: usize = 1 << 14;

/// The row-major positions of the trues in `mask`.
pub fn true_ids(mask: &Array<'_>, site: &Site) -> Result<Array<'static>> {
    assert_eq!(mask.dtype(), DType::Bool);
    let mask = mask.row_major(site)?;
    let mask = words::<u8>(&mask);
    let sections = mask.len().div_ceil(SECTION);
    let mut starts = Scratch::filled(0, sections + 1, site)?;
    for_rows(&mut starts[..sections], 1, 30 * SECTION, |first, counts| {
        for (count, mask) in counts.iter_mut().zip(mask[first * SECTION..].chunks(SECTION)) {
            // Bytes add up a vector at a time, as long as no sum overflows.
            *count = mask.chunks(224).map(|run| usize::from(run.iter().sum::<u8>())).sum();
        }
    });
    let total = counts_to_starts(&mut starts);
    let mut out = Out::temporary(DType::I64, &[total as i64], site)?;
    let (target, starts) = (SharedSlice::new(out.as_uninit()), &*starts);
    for_chunks(sections, 400 * SECTION, &|run| {
        let (first, end) = (run.start * SECTION, mask.len().min(run.end * SECTION));
        // SAFETY: `starts` ascends, so the parts of different sections do not overlap.
        let out = unsafe { target.part(starts[run.start]..starts[run.end]) };
        vectorized(
            #[inline(always)]
            |_| list_trues(&mask[first..end], first as i64, out),
        );
    });
    // SAFETY: each section wrote as many positions as it had counted.
    Ok(unsafe { out.assume_filled() })
}

/// For each byte, the places of its set bits, and how many they are.
static SET_BITS: [([u8; 8], u8); 256] = {
    let mut table = [([0; 8], 0); 256];
    let mut i = 0;
    while i < 256 * 8 {
        let (byte, bit) = (i / 8, i % 8);
        if byte >> bit & 1 == 1 {
            table[byte].0[table[byte].1 as usize] = bit as u8;
            table[byte].1 += 1;
        }
        i += 1;
    }
    table
};

/// Fills `out`, which is as long as `mask` has ones, with their positions counted from `first`.
#[inline(always)]
fn list_trues(mask: &[u8], first: i64, out: &mut [MaybeUninit<i64>]) {
    let mut written = 0;
    let (groups, rest) = mask.as_chunks::<64>();
    let mut padded = [0; 64];
    padded[..rest.len()].copy_from_slice(rest);
    for (group, first) in groups.iter().chain([&padded]).zip((first..).step_by(64)) {
        if group.iter().fold(0, |any, flag| any | flag) == 0 {
            continue;
        }
        for (flags, first) in group.as_chunks().0.iter().zip((first..).step_by(8)) {
            // The product gathers the low bit of each byte into the top byte.
            let byte = u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            let (places, count) = &SET_BITS[byte as usize];
            let position = |place: u8| MaybeUninit::new(first + i64::from(place));
            // All eight are written if they fit, and those past the count are overwritten later.
            match out[written..].first_chunk_mut() {
                Some(eight) => *eight = places.map(position),
                None => {
                    (0..usize::from(*count)).for_each(|i| out[written + i] = position(places[i]))
                }
            }
            written += usize::from(*count);
        }
    }
}

/// For each part below `N`, the positions at which the vector `ids` names it.
pub fn partition_ids<const N: usize>(ids: &Array<'_>, site: &Site) -> Result<[Array<'static>; N]> {
    let mut starts = [0; N];
    let grouped = group_by_id(ids, &mut starts, site)?;
    Ok(std::array::from_fn(|part| {
        let end = starts.get(part + 1).copied().unwrap_or(grouped.extent(0));
        grouped.view(&[(0, starts[part])], &[Axis::Walk(0, end - starts[part], 1)])
    }))
}

/// Every position, in order of its id and then of itself. Notes where each id's positions start.
fn group_by_id(ids: &Array<'_>, part_starts: &mut [i64], site: &Site) -> Result<Array<'static>> {
    let parts = part_starts.len();
    if parts == 0 {
        return Ok(Array::zeros(DType::I64, &[0]));
    }
    let ids = ids.row_major(site)?;
    let ids = elements::<i64>(&ids);
    let section = SECTION.max(parts);
    // Sections' counters lie on separate cache lines, since different threads update them.
    let (row, cost) = (parts.next_multiple_of(16), 1500 * section);
    let mut cursors = Scratch::filled(0, ids.len().div_ceil(section) * row, site)?;
    for_rows(&mut cursors, row, cost, |first, rows| {
        for (counts, ids) in rows.chunks_mut(row).zip(ids[first * section..].chunks(section)) {
            deal(ids, &mut counts[..parts], |_, _| {});
        }
    });
    let mut total = 0;
    for (part, start) in part_starts.iter_mut().enumerate() {
        *start = total as i64;
        for cursors in cursors.chunks_mut(row) {
            total += std::mem::replace(&mut cursors[part], total);
        }
    }
    let mut out = Out::temporary(DType::I64, &[total as i64], site)?;
    let target = SharedSlice::new(out.as_uninit());
    for_rows(&mut cursors, row, cost, |first, rows| {
        for (cursors, start) in rows.chunks_mut(row).zip((first * section..).step_by(section)) {
            let ids = &ids[start..ids.len().min(start + section)];
            // SAFETY: each cursor runs over the stretch that was counted for it alone.
            let out = |place: usize| unsafe { target.item(place) };
            deal(ids, &mut cursors[..parts], |i, place| _ = out(place).write((start + i) as i64));
        }
    });
    // SAFETY: the cursors' stretches cover it.
    Ok(unsafe { out.assume_filled() })
}

/// Calls `visit(i, cursor)` with the cursor that `ids[i]` names, and then advances that cursor.
#[inline(always)]
fn deal(ids: &[i64], cursors: &mut [usize], visit: impl Fn(usize, usize)) {
    let last = cursors.len() - 1;
    if last >= 8 {
        for (i, &id) in ids.iter().enumerate() {
            let cursor = &mut cursors[clamp(id, last)];
            visit(i, *cursor);
            *cursor += 1;
        }
        return;
    }
    // Among few cursors, each load would wait for a recent store. Their steps fit one register.
    const RUN: usize = u8::MAX as usize;
    for (run, start) in ids.chunks(RUN).zip((0..).step_by(RUN)) {
        let mut steps = 0u64;
        for (i, &id) in run.iter().enumerate() {
            let part = clamp(id, last);
            visit(start + i, cursors[part] + usize::from((steps >> (8 * part)) as u8));
            steps += 1 << (8 * part);
        }
        cursors
            .iter_mut()
            .zip(steps.to_le_bytes())
            .for_each(|(cursor, step)| *cursor += usize::from(step));
    }
}

/// Each position `i`, `counts[i]` times.
pub fn repeat_ids(counts: &Array<'_>, site: &Site) -> Result<Array<'static>> {
    let counts = counts.row_major(site)?;
    let counts = elements::<i64>(&counts);
    let total = counts.iter().map(|&count| u128::from(count as u64)).sum::<u128>();
    // Negative counts are vast as bare bits, so they too end here.
    let total = i64::try_from(total).map_err(|_| bad_counts(counts, site))?;
    let mut out = Out::temporary(DType::I64, &[total], site)?;
    let mut rest = out.as_uninit();
    vectorized(
        #[inline(always)]
        move |_| {
            for (position, &count) in (0i64..).zip(counts) {
                let (position, count) = (MaybeUninit::new(position), count as usize);
                // Writing more than a short count needs spares a branch that is hard to predict.
                match rest.first_chunk_mut::<8>() {
                    Some(short) if count <= short.len() => *short = [position; 8],
                    _ => rest[..count].fill(position),
                }
                rest = &mut rest[count..];
            }
        },
    );
    // SAFETY: the counts add up to its length.
    Ok(unsafe { out.assume_filled() })
}

#[cold]
fn bad_counts(counts: &[i64], site: &Site) -> Error {
    match counts.iter().find(|&&count| count < 0) {
        Some(count) => {
            let message = format!("got the count {count}, but counts cannot be negative");
            Error::at(site, ErrorKind::Value, message)
        }
        None => {
            Error::at(site, ErrorKind::Memory, "got counts whose total is too large to address")
        }
    }
}

/// Replaces each count with the sum of those before it, and returns the sum of all.
pub(crate) fn counts_to_starts(counts: &mut [usize]) -> usize {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start))
}
