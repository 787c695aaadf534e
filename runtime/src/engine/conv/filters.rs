//! Packing filters as the right operand of a matmul, so that each lane of a vector has one filter.

use super::{ConvBlock, ConvJob};
use crate::engine::cpu::{TILE_ROWS, Widths};
use crate::engine::matmul::{Operand, Panels, PrefetchRegion, Prefetcher, RhsBlock, pack};
use crate::engine::memory::{Buffer, HUGE_PAGE, PackedKey, Packing, Scratch};
use crate::engine::threads::{loop_nanoseconds, try_for_each};
use crate::engine::{Array, DType, Result};
use std::ops::Range;

/// The channels of a panel that one task packs. With 3 by 3 filters they take 36 KiB at most, so a
/// transform finds them in the first-level cache or near it.
const CHANNELS_PER_TASK: usize = 16;

/// Each group's filters in panels of the microkernel's width. Zeros fill out a group's last panel.
pub(super) struct PackedFilters {
    buffer: Buffer,
    widths: Widths,
    panels_per_group: usize,
    panel_len: usize,
}

/// Turns the packed `[channel, tap, filter]` of some channels into their rows of a panel. It is
/// given the packed taps, those channels, the count of all channels, and the start of the panel.
pub(super) type FilterTransform = unsafe fn(*mut f32, Range<usize>, usize, *mut f32);

impl PackedFilters {
    /// Panels with `rows` rows for each channel: its taps, or what `transform` makes of them. They
    /// come from the weight cache of `w` if they are there.
    ///
    /// # Safety
    /// The transform must write those rows and no others. It must be the only one that is used with
    /// this count of rows, which is all that tells them apart in the cache.
    pub unsafe fn new(
        job: &ConvJob<'_>,
        w: &Array<'_>,
        rows: usize,
        transform: Option<FilterTransform>,
    ) -> Result<Self> {
        let (shape, width, taps) = (job.shape, job.widths.panel, job.shape.taps());
        assert!(w.dtype() == DType::F32 && w.shape() == shape.weight_sizes());
        assert!(transform.is_some() || rows == taps);
        let (panels_per_group, parts) =
            (shape.filters.div_ceil(width), shape.channels.div_ceil(CHANNELS_PER_TASK));
        let (panels, panel_len) =
            (shape.groups * panels_per_group, (shape.channels * rows).saturating_mul(width));
        let bytes = panels.saturating_mul(panel_len).saturating_mul(size_of::<f32>());
        let fill = |buffer: &Buffer| {
            let weights = Operand::of_weights(w, 1);
            // Packing transposes and perhaps transforms, so it is counted as four plain copies.
            try_for_each(panels * parts, loop_nanoseconds(bytes, 0, 8), &|task| {
                let (panel, channel) = (task / parts, task % parts * CHANNELS_PER_TASK);
                let channels = channel..shape.channels.min(channel + CHANNELS_PER_TASK);
                let (group, first) = (panel / panels_per_group, panel % panels_per_group * width);
                let before = group * shape.filters;
                let filters = before + first..before + shape.filters.min(first + width);
                let terms = channels.start * taps..channels.end * taps;
                let len = terms.len() * width;
                let room = Scratch::with_capacity(transform.map_or(0, |_| len), job.site)?;
                // SAFETY: the ranges are within `w`. The panel is within the buffer, and no other
                // task has these channels of it.
                unsafe {
                    let panel = buffer.start().cast::<f32>().as_ptr().add(panel * panel_len);
                    let data =
                        transform.map_or_else(|| panel.add(terms.start * width), |_| room.data());
                    if filters.len() < width {
                        data.write_bytes(0, len);
                    }
                    let to = Panels { data, width, stride: 0 };
                    pack(weights.matrix(0).transposed(), terms, filters, to);
                    if let Some(transform) = transform {
                        transform(data, channels, shape.channels, panel);
                    }
                }
                Ok(())
            })
        };
        let packing = Packing::Filters { rows, width, groups: shape.groups };
        let key = PackedKey::new(packing, w.data().addr().get(), w.layout().axes());
        let cached = w.cache().and_then(|cache| {
            // Large filters are cached at their first use. Otherwise the pool would go on holding
            // the copy from that call as well.
            if bytes >= HUGE_PAGE {
                cache.note_request(&key);
            }
            cache.get_or_pack(key, (bytes, true), &fill, job.site)
        });
        let fresh = || Buffer::pooled(bytes, job.site).and_then(|new| fill(&new).map(|()| new));
        let buffer = cached.map_or_else(fresh, Ok)?;
        Ok(Self { buffer, widths: job.widths, panels_per_group, panel_len })
    }

    /// Some rows of the panel that holds the block's filters. The prefetcher brings in the rows
    /// that follow while `lhs_rows` rows of the left operand are multiplied by these.
    pub fn rhs(
        &self,
        block: &ConvBlock,
        rows: Range<usize>,
        lhs_rows: usize,
    ) -> (RhsBlock<f32>, Prefetcher) {
        let (Widths { lanes, panel: width }, filters) = (self.widths, &block.filters);
        assert!(filters.start.is_multiple_of(width) && filters.len() <= width);
        assert!(rows.end * width <= self.panel_len);
        let panel = block.group * self.panels_per_group + filters.start / width;
        let start = self.buffer.start().cast::<f32>().as_ptr().wrapping_add(panel * self.panel_len);
        let row = |row: usize| start.wrapping_add(row * width);
        let sizes = [rows.len(), filters.len().next_multiple_of(lanes)];
        let next = PrefetchRegion::new(row(rows.end), 1, rows.len() * width, 0);
        let prefetcher = Prefetcher::covering(next, rows.len() * lhs_rows.div_ceil(TILE_ROWS));
        (RhsBlock::packed(row(rows.start), sizes, width, 0), prefetcher)
    }
}
