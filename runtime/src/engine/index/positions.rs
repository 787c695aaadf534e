//! Lists of positions whose length depends on data. A `gather` by them moves the data itself.

use super::ids::clamp;
use crate::engine::array::{elements, words};
use crate::engine::cpu::with_simd;
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, for_chunks, for_rows, loop_nanoseconds};
use crate::engine::{Array, Axis, DType, Error, ErrorKind, Out, Result, Site};
use fearless_simd::{SimdBase, SimdMask, u8x64};
use std::mem::MaybeUninit;

/// Input is counted in chunks of this many elements, so that each chunk knows where its output
/// starts. A chunk takes several microseconds, and so is just worth a thread.
const CHUNK: usize = 1 << 14;

/// The row-major positions of the trues in `mask`.
pub fn nonzero(mask: &Array<'_>, site: &Site) -> Result<Array<'static>> {
    assert_eq!(mask.dtype(), DType::Bool);
    let mask = mask.row_major(site)?;
    let mask = words::<u8>(&mask);
    let chunks = mask.len().div_ceil(CHUNK);
    let mut starts = Scratch::filled(0, chunks + 1, site)?;
    for_rows(&mut starts[..chunks], 1, loop_nanoseconds(mask.len(), 1, 1), |first, counts| {
        for (count, mask) in counts.iter_mut().zip(mask[first * CHUNK..].chunks(CHUNK)) {
            // Sums of bytes vectorise best. 224 is the last multiple of 32 that cannot overflow.
            *count = mask.chunks(224).map(|run| usize::from(run.iter().sum::<u8>())).sum();
        }
    });
    let total = starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut out = Out::temporary(DType::I64, &[total as i64], site)?;
    let (target, starts) = (SharedSlice::new(out.as_uninit()), &*starts);
    // Listing measured up to half a nanosecond for each element of the mask.
    for_chunks(chunks, mask.len() / 2, &|run| {
        let (first, end) = (run.start * CHUNK, mask.len().min(run.end * CHUNK));
        // SAFETY: `starts` ascends, so the parts of different chunks do not overlap.
        let out = unsafe { target.part(starts[run.start]..starts[run.end]) };
        write_nonzero(&mask[first..end], first, out);
    });
    // SAFETY: each chunk wrote as many positions as it had counted.
    Ok(unsafe { out.assume_filled() })
}

/// Fills `out`, which is as long as `mask` has ones, with their positions counted from `first`.
fn write_nonzero(mask: &[u8], first: usize, out: &mut [MaybeUninit<i64>]) {
    with_simd!(|simd, _| {
        let ((groups, rest), mut padded, mut out) =
            (mask.as_chunks::<64>(), [0; 64], out.iter_mut());
        padded[..rest.len()].copy_from_slice(rest);
        for (group, first) in groups.iter().chain([&padded]).zip((first as i64..).step_by(64)) {
            let mut bits =
                u8x64::load_array_ref(simd, group).simd_eq(u8x64::splat(simd, 1)).to_bitmask();
            for out in out.by_ref().take(bits.count_ones() as usize) {
                out.write(first + i64::from(bits.trailing_zeros()));
                bits &= bits - 1;
            }
        }
    });
}

/// For each part below `N`, the positions at which the vector `ids` names it.
pub fn partition_ids<const N: usize>(ids: &Array<'_>, site: &Site) -> Result<[Array<'static>; N]> {
    let ids = ids.row_major(site)?;
    // A counting sort. Each part's cursor goes from its count to its start, and then to its end.
    let (ids, mut cursors) = (elements::<i64>(&ids), [0; N]);
    ids.iter().for_each(|&id| cursors[clamp(id, N - 1)] += 1);
    let total = cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let (starts, mut out) = (cursors, Out::temporary(DType::I64, &[total], site)?);
    let sorted = out.as_uninit::<i64>();
    for (position, &id) in (0..).zip(ids) {
        let cursor = &mut cursors[clamp(id, N - 1)];
        sorted[*cursor as usize].write(position);
        *cursor += 1;
    }
    // SAFETY: the cursors' ranges cover it.
    let sorted = unsafe { out.assume_filled() };
    Ok(std::array::from_fn(|part| {
        sorted.view(&[(0, starts[part])], &[Axis::Walk(0, cursors[part] - starts[part], 1)])
    }))
}

/// Each position `i`, `counts[i]` times, as PyTorch's `repeat_interleave(counts)` gives them.
pub fn repeat_ids(counts: &Array<'_>, site: &Site) -> Result<Array<'static>> {
    let counts = counts.row_major(site)?;
    let counts = elements::<i64>(&counts);
    let total = counts.iter().map(|&count| u128::from(count as u64)).sum::<u128>();
    // A negative count is huge as a `u64`, so it fails this test too.
    let total = i64::try_from(total).map_err(|_| bad_counts(counts, site))?;
    let mut out = Out::temporary(DType::I64, &[total], site)?;
    let mut rest = out.as_uninit();
    for (position, &count) in (0i64..).zip(counts) {
        let (position, count) = (MaybeUninit::new(position), count as usize);
        // A short count writes eight, since a loop of its length would be mispredicted.
        match rest.first_chunk_mut::<8>() {
            Some(short) if count <= short.len() => *short = [position; 8],
            _ => rest[..count].fill(position),
        }
        rest = &mut rest[count..];
    }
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
