//! Filters, packed so that vectors run across them.

use super::patch::Job;
use crate::engine::array::Axes;
use crate::engine::matmul::{Matrix, Panels, pack};
use crate::engine::memory::{Buffer, HUGE_PAGE, PackedKey, Packing};
use crate::engine::threads::try_for_each;
use crate::engine::{Array, Result};
use std::ops::Range;

/// The channels that one task packs.
pub(super) const CHANNELS: usize = 16;

/// For each group, panels of filters. Zeros fill out the last of each group.
pub(super) struct Filters {
    buffer: Buffer,
    panels: usize,
    /// The elements in a panel.
    len: usize,
    width: usize,
}

/// Some channels of the filters of one panel.
pub(super) struct Part<'a> {
    job: &'a Job<'a>,
    w: &'a Array<'a>,
    filters: Range<usize>,
    width: usize,
    pub channels: Range<usize>,
    /// The start of the whole panel.
    pub panel: *mut f32,
}

impl Filters {
    /// Panels of `width` filters, with a row for each tap of each channel.
    ///
    /// # Safety
    /// `w` must be the job's filters.
    pub unsafe fn of_taps(job: &Job<'_>, w: &Array<'_>, width: usize) -> Result<Self> {
        let taps = job.shape.taps();
        Self::new(job, w, [taps, width], &|part| {
            // SAFETY: these rows of the panel are the part's own.
            unsafe { part.pack(part.panel.add(part.channels.start * taps * width)) };
            Ok(())
        })
    }

    /// Panels with `rows` for each channel, from the cache of `w` or else written by `fill`, which
    /// must be the same function whenever `rows` and `w` are the same.
    pub fn new(
        job: &Job<'_>,
        w: &Array<'_>,
        [rows, width]: [usize; 2],
        fill: &(dyn Fn(&Part<'_>) -> Result<()> + Sync),
    ) -> Result<Self> {
        let shape = &job.shape;
        let (panels, len) =
            (shape.filters.div_ceil(width), (shape.channels * rows).saturating_mul(width));
        let bytes = (shape.groups * panels).saturating_mul(len).saturating_mul(size_of::<f32>());
        let parts = shape.channels.div_ceil(CHANNELS);
        let fill_all = |buffer: &Buffer| {
            try_for_each(shape.groups * panels * parts, bytes / 16, &|index| {
                let (panel, channel) = (index / parts, index % parts * CHANNELS);
                let (group, first) = (panel / panels * shape.filters, panel % panels * width);
                fill(&Part {
                    job,
                    w,
                    width,
                    filters: group + first..group + shape.filters.min(first + width),
                    channels: channel..shape.channels.min(channel + CHANNELS),
                    panel: buffer.start().cast::<f32>().as_ptr().wrapping_add(panel * len),
                })
            })
        };
        let packing = Packing::Filters { rows, width, groups: shape.groups };
        let key = PackedKey::new(packing, w.data().addr().get(), w.layout().axes());
        // Large filters are kept at once, or the pool would go on holding their first copy too.
        if let Some(cache) = w.cache().filter(|_| bytes >= HUGE_PAGE) {
            cache.note_request(&key);
        }
        let buffer = match w
            .cache()
            .and_then(|cache| cache.get_or_pack(key, (bytes, true), &fill_all, job.site))
        {
            Some(kept) => kept,
            None => {
                let buffer = Buffer::pooled(bytes, job.site)?;
                fill_all(&buffer)?;
                buffer
            }
        };
        Ok(Self { buffer, panels, len, width })
    }

    /// The panel that begins with `filter`.
    pub fn panel(&self, group: usize, filter: usize) -> *const f32 {
        let index = group * self.panels + filter / self.width;
        self.buffer.start().cast::<f32>().as_ptr().wrapping_add(index * self.len)
    }
}

impl Part<'_> {
    /// Writes a row of the panel's width for each tap of each channel.
    ///
    /// # Safety
    /// `to` must have room for them, and `w` must be the job's filters.
    pub unsafe fn pack(&self, to: *mut f32) {
        let (taps, width) = (self.job.shape.taps(), self.width);
        let (mut rows, columns) =
            (Axes::none(), Axes::single(self.w.shape()[0], self.w.layout().strides()[0]));
        self.w.layout().axes().skip(1).for_each(|(size, stride)| rows.push(size, stride));
        let matrix = Matrix { data: self.w.data().cast().as_ptr(), rows: &rows, columns: &columns };
        let terms = self.channels.start * taps..self.channels.end * taps;
        // SAFETY: the caller's promise.
        unsafe {
            if self.filters.len() < width {
                to.write_bytes(0, terms.len() * width);
            }
            pack(matrix, terms, self.filters.clone(), Panels { data: to, width, stride: 0 });
        }
    }
}
