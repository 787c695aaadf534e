//! Packed copies of weights, kept from one call to the next.

use super::pack::{Panels, pack_for_tiles};
use super::problem::Operand;
use crate::engine::cpu::{Real, Widths};
use crate::engine::memory::{Buffer, LARGEST_PACKED, PackedKey, Packing, WeightCache};
use crate::engine::{Result, Site, threads};

/// From this many rows on, packing afresh is too small a share of a matmul to spend memory on.
const MANY_ROWS: usize = 512;

/// Notes a use of `b` in a matmul of `rows` rows, and returns its packed copy if it has earned one.
///
/// # Safety
/// `b` must be a readable view of the cache's tensor, with single rows and columns.
pub(crate) unsafe fn packed_and_kept<T: Real>(
    cache: &WeightCache,
    b: &Operand,
    rows: usize,
    widths: Widths,
    site: &Site,
) -> Option<Buffer> {
    let axes = [b.rows, b.columns].map(|axes| (axes.len, axes.step));
    let fill = |packed: &Buffer| {
        // SAFETY: `b` is readable, and the buffer has the size asked for.
        unsafe { pack_whole::<T>(b, packed, widths) };
        Ok(())
    };
    let key = PackedKey::new(Packing::Matmul, b.data.addr(), axes);
    cache.get_or_pack(key, (packed_bytes::<T>(b, widths), rows < MANY_ROWS), &fill, site)
}

/// A copy of `b` in pooled memory, unless it is too large to be worth its room.
///
/// # Safety
/// `b` must be readable.
pub(crate) unsafe fn packed_for_now<T: Real>(
    b: &Operand,
    widths: Widths,
    site: &Site,
) -> Result<Option<Buffer>> {
    let bytes = packed_bytes::<T>(b, widths);
    if bytes > LARGEST_PACKED.min(crate::allocation_limit()) / 2 {
        return Ok(None);
    }
    let packed = Buffer::pooled(bytes, site)?;
    // SAFETY: the caller's promise. The buffer has the size asked for.
    unsafe { pack_whole::<T>(b, &packed, widths) };
    Ok(Some(packed))
}

fn packed_bytes<T>(b: &Operand, widths: Widths) -> usize {
    (b.columns.len.next_multiple_of(widths.panel) * size_of::<T>()).saturating_mul(b.rows.len)
}

unsafe fn pack_whole<T: Real>(b: &Operand, packed: &Buffer, widths: Widths) {
    const COLUMNS: usize = 256;
    let (k, n) = (b.rows.len, b.columns.len);
    threads::for_each(n.div_ceil(COLUMNS), k * n / 4, &|index| {
        let whole = Panels::<T>::for_tiles(packed.start().cast().as_ptr(), k, widths);
        let columns = index * COLUMNS..n.min((index + 1) * COLUMNS);
        let to = Panels { data: whole.address(0, columns.start), ..whole };
        // SAFETY: `b` is readable, the buffer has `packed_bytes`, and each task has its own panels.
        unsafe { pack_for_tiles(b.matrix(0), 0..k, columns, to, widths) };
    });
}
