//! Packing the whole of `b` ahead of GEMM, for one call or to keep between calls.

use super::choose::gains_by_prepacking;
use super::pack::{Panels, pack_padded};
use super::problem::Operand;
use super::schedule::PACK_NANOSECONDS;
use crate::engine::cpu::{Real, Widths};
use crate::engine::fused::reads_weights_once;
use crate::engine::memory::{Buffer, LARGEST_PACKED, PackedKey, Packing, WeightCache};
use crate::engine::{Result, Site, threads};

/// A row group of fewer rows is one block, so each part of `b` is best packed just before its use.
const SEVERAL_BLOCKS_ROWS: usize = 96;
/// A packing task takes this many rows and columns of a row-major `b`, and the reverse of a
/// column-major one. That is a few microseconds of long reads, and whole panels on any CPU.
const TASK_SHAPE: [usize; 2] = [64, 512];

/// Notes a use of `b` in a matmul of `rows` rows, and returns its packed copy if the cache keeps one.
///
/// # Safety
/// `b` must be a readable view of `T`s in the cache's tensor.
pub(super) unsafe fn kept<T: Real>(
    cache: Option<&WeightCache>,
    b: &Operand,
    rows: usize,
    site: &Site,
) -> Option<Buffer> {
    let cache = cache.filter(|_| gains_by_prepacking::<T>(b, rows, Widths::of::<T>()))?;
    let fill = |packed: &Buffer| {
        // SAFETY: `b` is readable, and the buffer has the size asked for.
        unsafe { pack_whole::<T>(b, packed) };
        Ok(())
    };
    let axes = [&b.rows, &b.columns].map(|axes| (axes.len, axes.step));
    let key = PackedKey::new(Packing::Matmul, b.data.addr(), axes);
    cache.get_or_pack(key, packed_bytes::<T>(b), &fill, site)
}

/// The kept copy of `b` or a temporary one, if blocks of `rows` rows in all would gain by it.
///
/// # Safety
/// As for [`kept`].
pub(super) unsafe fn for_row_blocks<T: Real>(
    cache: Option<&WeightCache>,
    b: &Operand,
    rows: usize,
    site: &Site,
) -> Result<Option<Buffer>> {
    // SAFETY: the caller's conditions are the same.
    let kept = unsafe { kept::<T>(cache, b, rows, site) };
    let bytes = packed_bytes::<T>(b);
    let has_blocks = rows >= SEVERAL_BLOCKS_ROWS && !reads_weights_once(rows, bytes);
    let gains = has_blocks && gains_by_prepacking::<T>(b, rows, Widths::of::<T>());
    if kept.is_some() || !gains || bytes > LARGEST_PACKED.min(crate::allocation_limit()) / 2 {
        return Ok(kept);
    }
    let packed = Buffer::pooled(bytes, site)?;
    // SAFETY: `b` is readable, and the buffer has the size asked for.
    unsafe { pack_whole::<T>(b, &packed) };
    Ok(Some(packed))
}

/// The panels in a packed copy of `b`.
pub(super) fn panels<T: Real>(packed: &Buffer, b: &Operand, widths: Widths) -> Panels<T> {
    Panels::for_tiles(packed.start().cast().as_ptr(), b.rows.len, widths)
}

fn packed_bytes<T: Real>(b: &Operand) -> usize {
    let columns = b.columns.len.next_multiple_of(Widths::of::<T>().panel);
    columns.saturating_mul(size_of::<T>()).saturating_mul(b.rows.len)
}

/// # Safety
/// `b` must be readable as `T`s, and `packed` must have [`packed_bytes`] that nothing else uses.
unsafe fn pack_whole<T: Real>(b: &Operand, packed: &Buffer) {
    let (k, n, widths) = (b.rows.len, b.columns.len, Widths::of::<T>());
    let ([short, long], whole) = (TASK_SHAPE, panels::<T>(packed, b, widths));
    let [height, width] = if b.rows.step == 1 { [long, short] } else { [short, long] };
    assert!(width.is_multiple_of(widths.panel));
    let (down, nanoseconds) = (k.div_ceil(height), ((k * n) as f32 * PACK_NANOSECONDS) as usize);
    threads::for_each(down * n.div_ceil(width), nanoseconds, &|task| {
        let (row, column) = (task % down * height, task / down * width);
        let to = Panels { data: whole.address(row, column), ..whole };
        let (rows, columns) = (row..k.min(row + height), column..n.min(column + width));
        // SAFETY: the block is within `b`, and each task has its own rows of its own panels.
        unsafe { pack_padded(b.matrix(0), rows, columns, to, widths) };
    });
}
