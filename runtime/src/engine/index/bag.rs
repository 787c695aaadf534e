//! Sums of gathered rows. Adding each row where it lies takes half the time of copying it first.

use super::bag_rows::{BLOCK, Bags};
use super::gather::gather;
use super::walk::CACHED_BYTES;
use crate::Element;
use crate::element::is_type;
use crate::engine::array::elements;
use crate::engine::cpu::CACHE_LINE;
use crate::engine::memory::Scratch;
use crate::engine::threads::for_rows;
use crate::engine::{Array, MAX_RANK, Out, Result, Site};
use ndarray::NdFloat;
use std::mem::MaybeUninit;

/// `gather(x, ids, axis = 0)` summed over the last axis of `ids`, and divided by the scalar
/// `divisor`, for floats. The shape of `out` is that of `ids` without its last axis, and then
/// that of `x` without its first.
pub fn gather_sum<'o, T: Element + NdFloat>(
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
        return sum_in_order::<T>(&rows, bags, divisor, out, site);
    }
    let aligned = (len >= height && straddles(x, width)).then(|| x.kept_aligned(site)).flatten();
    let table = aligned.map_or_else(|| x.row_major(site), Ok)?;
    if bag_len <= BLOCK {
        sum_blocks::<T>(&table, elements(&ids), bag_len, divisor, &mut out);
        // SAFETY: each bag is one block, whose row has been written.
        return Ok(unsafe { out.assume_filled() });
    }
    let mut sums = rows_of(x, len / bag_len * bag_len.div_ceil(BLOCK), site)?;
    sum_blocks::<T>(&table, elements(&ids), bag_len, &Array::scalar(&T::one()), &mut sums);
    // SAFETY: each block's row has been written.
    sum_in_order::<T>(&unsafe { sums.assume_filled() }, bags, divisor, out, site)
}

/// Whether the rows of `x` would lie on fewer cache lines if it started on one.
#[inline]
fn straddles(x: &Array<'_>, width: usize) -> bool {
    let row_bytes = width * x.dtype().width();
    let grain = 1 << (row_bytes | CACHE_LINE).trailing_zeros();
    let is_large = x.layout().len().saturating_mul(x.dtype().width()) > CACHED_BYTES / 4;
    is_large && !x.data().addr().get().is_multiple_of(grain)
}

/// Room for `count` rows like those of `x`.
fn rows_of(x: &Array<'_>, count: usize, site: &Site) -> Result<Out<'static>> {
    let (rank, mut shape) = (x.shape().len(), [count as i64; MAX_RANK]);
    (1..rank).for_each(|axis| shape[axis] = x.extent(axis));
    Out::temporary(x.dtype(), &shape[..rank], site)
}

/// Sums `rows`, of which each of the `bags` takes as many in turn.
fn sum_in_order<'o, T: Element + NdFloat>(
    rows: &Array<'_>,
    bags: &[usize],
    divisor: &Array<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let len = rows.shape()[0];
    let mut ids = Scratch::with_capacity(len, site)?;
    (0..len as i64).for_each(|id| ids.push(id));
    let mut shape = [len / bags.iter().product::<usize>(); MAX_RANK];
    shape[..bags.len()].copy_from_slice(bags);
    gather_sum::<T>(rows, &Array::from_slice(&ids, &shape[..=bags.len()]), divisor, out, site)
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
    // Up to each width, the fewest vectors that cover a row.
    macro_rules! by_width {
        ($T:ty, $line:literal: $($most:literal => $count:literal x $lanes:literal),*) => {{
            let divisor = divisor.item();
            let bags = Bags::<$T> { table: elements(table), width, ids, bag_len, divisor };
            let sum = match width {
                $(_ if width <= $most => Bags::sum_narrow::<$count, $lanes>,)*
                _ => Bags::sum_wide::<$line>,
            };
            let cost = bag_len.min(BLOCK).saturating_mul(500 + 10 * width * size_of::<$T>());
            for_rows(out.as_uninit(), width, cost, |first, out| sum(bags, first, out));
        }};
    }
    if is_type!(T, F32) {
        by_width!(f32, 16: 1 => 1 x 1, 3 => 2 x 2, 7 => 2 x 4, 15 => 2 x 8, 16 => 1 x 16,
            32 => 2 x 16, 48 => 3 x 16, 64 => 4 x 16, 80 => 5 x 16, 96 => 6 x 16, 112 => 7 x 16,
            128 => 8 x 16, 144 => 9 x 16, 192 => 12 x 16, 256 => 16 x 16, 320 => 20 x 16,
            384 => 24 x 16)
    } else {
        by_width!(f64, 8: 1 => 1 x 1, 3 => 2 x 2, 7 => 2 x 4, 16 => 2 x 8, 24 => 3 x 8, 32 => 4 x 8)
    }
}
