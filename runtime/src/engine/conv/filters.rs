//! Packing filters as the right operand of a matmul, so that each lane of a vector has one filter.

use super::{ConvBlock, ConvJob, ConvShape, Widening};
use crate::engine::array::chunks;
use crate::engine::cpu::{TILE_ROWS, Widths, caches};
use crate::engine::matmul::{Operand, Panels, PrefetchRegion, Prefetcher, RhsBlock, pack};
use crate::engine::memory::{Buffer, HUGE_PAGE, PackedKey, Packing, Scratch};
use crate::engine::threads::{loop_nanoseconds, try_for_each};
use crate::engine::{Array, DType, Result, Site};
use std::ops::Range;

/// The channels of a panel that one task packs. With 3 by 3 filters they take 36 KiB at most, so a
/// transform finds them in the first-level cache or near it.
const CHANNELS_PER_TASK: usize = 16;

/// The copy of `w` that `fill` makes, from its weight cache if that keeps one.
pub(super) fn kept_or_fresh(
    w: &Array<'_>,
    packing: Packing,
    bytes: usize,
    fill: &dyn Fn(&Buffer) -> Result<()>,
    site: &Site,
) -> Result<Buffer> {
    let key = PackedKey::new(packing, w.data().addr().get(), w.layout().axes());
    let kept = w.cache().and_then(|cache| {
        // Large filters are cached at their first use. Otherwise the pool would go on holding
        // the copy from that call as well.
        if bytes >= HUGE_PAGE {
            cache.note_request(&key);
        }
        cache.get_or_pack(key, bytes, fill, site)
    });
    let fresh = || Buffer::pooled(bytes, site).and_then(|new| fill(&new).map(|()| new));
    kept.map_or_else(fresh, Ok)
}

/// Each group's filters in panels of the microkernel's width. Zeros fill out a group's last panel.
pub(super) struct PackedFilters<'a> {
    job: &'a ConvJob<'a>,
    w: &'a Array<'a>,
    transform: Option<FilterTransform>,
    panels_per_group: usize,
    panel_len: usize,
    /// All the panels. Narrow filters have none, and each block packs the panel that it is to use.
    whole: Option<Buffer>,
}

/// The packed filters of one block.
pub(super) struct FilterPanel<'a> {
    packed: &'a PackedFilters<'a>,
    start: *mut f32,
    filters: usize,
    _own: Option<Scratch<f32>>,
}

/// Turns the packed `[channel, tap, filter]` of some channels into their rows of a panel. It is
/// given the sizes, the packed taps, those channels, and the start of the panel.
pub(super) type FilterTransform = unsafe fn(&ConvShape, *mut f32, Range<usize>, *mut f32);

impl<'a> PackedFilters<'a> {
    /// Panels with `rows` rows for each channel: its taps, or what `transform` makes of them. They
    /// come from the weight cache of `w` if they are there.
    ///
    /// # Safety
    /// The transform must write those rows and no others. It must be the only one that is used with
    /// this count of rows, which is all that tells them apart in the cache.
    pub unsafe fn new(
        job: &'a ConvJob<'a>,
        w: &'a Array<'a>,
        rows: usize,
        transform: Option<FilterTransform>,
    ) -> Result<Self> {
        let (shape, width) = (job.shape, job.widths.panel);
        assert!(Widening::dtype_read(job.widening, w) == DType::F32);
        assert!(w.shape() == shape.weight_sizes() && (transform.is_some() || rows == shape.taps()));
        let (panels_per_group, panel_len) =
            (shape.filters.div_ceil(width), (shape.channels * rows).saturating_mul(width));
        let filters = Self { job, w, transform, panels_per_group, panel_len, whole: None };
        let whole = job.widening.is_none().then(|| filters.pack_whole(rows)).transpose()?;
        Ok(Self { whole, ..filters })
    }

    fn pack_whole(&self, rows: usize) -> Result<Buffer> {
        let Self { job, w, panel_len, .. } = *self;
        let (shape, width) = (job.shape, job.widths.panel);
        let (panels, parts) =
            (shape.groups * self.panels_per_group, shape.channels.div_ceil(CHANNELS_PER_TASK));
        let bytes = panels.saturating_mul(panel_len).saturating_mul(size_of::<f32>());
        let fill = |buffer: &Buffer| {
            // Packing transposes and perhaps transforms, so it is counted as four plain copies.
            try_for_each(panels * parts, loop_nanoseconds(bytes, 0, 8), &|task| {
                let (panel, channel) = (task / parts, task % parts * CHANNELS_PER_TASK);
                let channels = channel..shape.channels.min(channel + CHANNELS_PER_TASK);
                let start = buffer.start().cast::<f32>().as_ptr().wrapping_add(panel * panel_len);
                // SAFETY: the panel is within the buffer, and no other task has these channels of it.
                unsafe { self.pack(panel, channels, start) }
            })
        };
        let packing = Packing::Filters { rows, width, groups: shape.groups };
        kept_or_fresh(w, packing, bytes, &fill, job.site)
    }

    /// Writes some channels of the panel with this number, which is to begin at `start`.
    ///
    /// # Safety
    /// The filters must have that panel and those channels, whose rows of it must be exclusive.
    unsafe fn pack(&self, panel: usize, channels: Range<usize>, start: *mut f32) -> Result<()> {
        let Self { job, transform, panels_per_group, .. } = *self;
        let (shape, width, taps) = (job.shape, job.widths.panel, job.shape.taps());
        let (group, first) = (panel / panels_per_group, panel % panels_per_group * width);
        let before = group * shape.filters;
        let filters = before + first..before + shape.filters.min(first + width);
        let terms = channels.start * taps..channels.end * taps;
        let (weights, len) = (Operand::of_weights(self.w, 1), terms.len() * width);
        let room = Scratch::with_capacity(transform.map_or(0, |_| len), job.site)?;
        // SAFETY: the ranges are within `w`, which is read as the type that it holds.
        unsafe {
            let data = transform.map_or_else(|| start.add(terms.start * width), |_| room.data());
            if filters.len() < width {
                data.write_bytes(0, len);
            }
            let to = Panels { data, width, stride: 0 };
            match job.widening {
                Some(widening) => (widening.pack_transposed)(&weights, terms, filters, to),
                None => pack(weights.matrix(0).transposed(), terms, filters, to),
            }
            if let Some(transform) = transform {
                transform(shape, data, channels, start);
            }
        }
        Ok(())
    }

    /// Whether all the panels stay in the second-level cache beside a block.
    pub fn stay_in_cache(&self) -> bool {
        let shape = self.job.shape;
        (self.panel_len / self.job.widths.panel * shape.filters * shape.groups) * size_of::<f32>()
            <= caches().l2 / 4
    }

    /// The panel that holds the block's filters.
    pub fn panel(&self, block: &ConvBlock) -> Result<FilterPanel<'_>> {
        let (shape, width, filters) = (self.job.shape, self.job.widths.panel, &block.filters);
        assert!(filters.start.is_multiple_of(width) && filters.len() <= width);
        assert!(block.group < shape.groups && filters.start < shape.filters);
        let panel = block.group * self.panels_per_group + filters.start / width;
        let (start, _own) = match &self.whole {
            Some(whole) => {
                (whole.start().cast::<f32>().as_ptr().wrapping_add(panel * self.panel_len), None)
            }
            None => {
                let own = Scratch::with_capacity(self.panel_len, self.job.site)?;
                for channels in chunks(0..shape.channels, CHANNELS_PER_TASK) {
                    // SAFETY: the panel exists, and the scratch is new and as long as it.
                    unsafe { self.pack(panel, channels, own.data())? };
                }
                (own.data(), Some(own))
            }
        };
        Ok(FilterPanel { packed: self, start, filters: filters.len(), _own })
    }
}

impl FilterPanel<'_> {
    /// Some of its rows. The prefetcher brings in the rows that follow while `lhs_rows` rows of the
    /// left operand are multiplied by these.
    pub fn rhs(&self, rows: Range<usize>, lhs_rows: usize) -> (RhsBlock<f32>, Prefetcher) {
        let Widths { lanes, panel: width } = self.packed.job.widths;
        assert!(rows.end * width <= self.packed.panel_len);
        let row = |row: usize| self.start.wrapping_add(row * width);
        let sizes = [rows.len(), self.filters.next_multiple_of(lanes)];
        let prefetcher = if lhs_rows <= TILE_ROWS {
            // One strip reads each row once, so it streams them.
            Prefetcher::along_panel()
        } else {
            let next = PrefetchRegion::new(row(rows.end), 1, rows.len() * width, 0);
            Prefetcher::covering(next, rows.len() * lhs_rows.div_ceil(TILE_ROWS))
        };
        (RhsBlock::packed(row(rows.start), sizes, width, 0), prefetcher)
    }
}
