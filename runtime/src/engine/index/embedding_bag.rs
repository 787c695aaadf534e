//! Sums of gathered rows, as in PyTorch's `EmbeddingBag`. Rows are added straight from the table.

use super::embedding_bag_kernels::{BLOCK, Bags};
use super::gather::gather;
use super::ids::row_nanoseconds;
use crate::Element;
use crate::element::is_type;
use crate::engine::array::elements;
use crate::engine::cpu::{CACHE_LINE, caches};
use crate::engine::memory::Scratch;
use crate::engine::threads::for_rows;
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use ndarray::NdFloat;
use std::mem::MaybeUninit;

/// `gather(x, ids, axis = 0)` summed over the last axis of `ids`, and divided by the scalar
/// `divisor`, for floats. The shape of `out` is that of `ids` without its last axis, and then
/// that of `x` without its first.
pub fn embedding_bag<'o, T: Element + NdFloat>(
    x: &Array<'_>,
    ids: &Array<'_>,
    divisor: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (&bag_len, bags) = ids.shape().split_last().expect("an axis to sum over");
    assert!(bags.iter().chain(&x.shape()[1..]).eq(out.shape()));
    assert_eq!(x.dtype(), out.dtype());
    if x.layout().len() == 0 || ids.layout().len() == 0 {
        out.as_uninit().fill(MaybeUninit::new(T::zero() / divisor.item()));
        // SAFETY: it has just been filled.
        return Ok(unsafe { out.assume_filled() });
    }
    let (height, ids) = (x.shape()[0], ids.row_major(site)?);
    let (len, width) = (ids.layout().len(), x.layout().len() / height);
    if !x.layout().is_row_major() && len < height {
        // Only the rows that are used are copied.
        let rows = gather(x, &ids.reshape(&[len as i64], site)?, 0, rows_of(x, len, site)?, site)?;
        return sum_consecutive::<T>(&rows, bags, divisor, out, site);
    }
    let aligned = (len >= height && x.layout().is_row_major() && is_misaligned(x, width))
        .then(|| x.kept_aligned(site))
        .flatten();
    let table = aligned.map_or_else(|| x.row_major(site), Ok)?;
    if bag_len <= BLOCK {
        sum_blocks::<T>(&table, elements(&ids), bag_len, divisor, &mut out);
        // SAFETY: each bag is one block, whose row has been written.
        return Ok(unsafe { out.assume_filled() });
    }
    let mut sums = rows_of(x, len / bag_len * bag_len.div_ceil(BLOCK), site)?;
    sum_blocks::<T>(&table, elements(&ids), bag_len, &Array::scalar(&T::one()), &mut sums);
    // SAFETY: each block's row has been written.
    sum_consecutive::<T>(&unsafe { sums.assume_filled() }, bags, divisor, out, site)
}

/// Whether the rows of `x` would touch fewer cache lines if it started on one, and it is too large
/// for the L1 cache. An aligned copy measured 1.4 times as fast for rows of 64 and 256 bytes.
#[inline]
fn is_misaligned(x: &Array<'_>, width: usize) -> bool {
    let best_alignment = 1 << ((width * x.dtype().width()) | CACHE_LINE).trailing_zeros();
    x.bytes() > caches().l1 && !x.data().addr().get().is_multiple_of(best_alignment)
}

/// Room for `count` rows like those of `x`.
fn rows_of(x: &Array<'_>, count: usize, site: &Site) -> Result<Out<'static>> {
    let (rank, mut shape) = (x.shape().len(), [count as i64; MAX_RANK]);
    (1..rank).for_each(|axis| shape[axis] = x.extent(axis));
    Out::temporary(x.dtype(), &shape[..rank], site)
}

/// Sums consecutive `rows`, an equal number for each bag. `bags` is the shape of the bags.
fn sum_consecutive<'o, T: Element + NdFloat>(
    rows: &Array<'_>,
    bags: &[usize],
    divisor: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let len = rows.shape()[0];
    let mut ids = Scratch::with_capacity(len, site)?;
    ids.extend(0..len as i64);
    let mut shape = [len / bags.iter().product::<usize>(); MAX_RANK];
    shape[..bags.len()].copy_from_slice(bags);
    embedding_bag::<T>(rows, &Array::from_slice(&ids, &shape[..=bags.len()]), divisor, out, site)
}

/// Writes a row of `out` for each block of each bag.
fn sum_blocks<T: Element>(
    table: &Array<'_>,
    ids: &[i64],
    bag_len: usize,
    divisor: &Array<'_>,
    out: &mut Out<'_>,
) {
    let width = table.layout().len() / table.shape()[0];
    // Rows are read but not written, so they move half the bytes of a copy.
    let time = row_nanoseconds(ids.len(), width * size_of::<T>() / 2);
    // Each entry is the widest row for a number of chunks and lanes. Registers measured 1.2 to 3.4
    // times as fast as memory up to 80 `f32`s, level from 128, and slower from 200 with AVX2.
    macro_rules! by_width {
        ($T:ty: $($most:literal => $chunks:literal x $lanes:literal),*) => {{
            let divisor = divisor.item();
            let bags = Bags::<$T> { table: elements(table), width, ids, bag_len, divisor };
            let sum = match width {
                $(_ if width <= $most => Bags::sum_in_registers::<$chunks, $lanes>,)*
                _ => Bags::sum_in_memory,
            };
            for_rows(out.as_uninit(), width, time, |first, out| sum(bags, first, out));
        }};
    }
    if is_type!(T, F32) {
        by_width!(f32: 1 => 1 x 1, 3 => 2 x 2, 7 => 2 x 4, 15 => 2 x 8, 16 => 1 x 16,
            32 => 2 x 16, 48 => 3 x 16, 64 => 4 x 16, 96 => 6 x 16, 128 => 8 x 16)
    } else {
        by_width!(f64: 1 => 1 x 1, 3 => 2 x 2, 8 => 2 x 4, 16 => 2 x 8, 24 => 3 x 8, 32 => 4 x 8)
    }
}
