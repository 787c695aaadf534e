//! Cutting the result into blocks that fit the cache and keep all threads busy.

use super::ConvShape;
use crate::engine::cpu::MAX_LANES;
use crate::engine::threads::{task_count, team_size};
use std::ops::Range;

/// Staging a block's input takes about as long as multiplying it by this many filters.
const STAGING_FILTERS: usize = 16;
/// Threads share a staged input only if this many read it. On two cores, passing it between their
/// caches made layers up to 30% slower than staging it twice did.
const FEWEST_SHARERS: usize = 4;

/// A box of the result. No forward kernel lets its bounds affect the bits of an element.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ConvBlock {
    pub group: usize,
    pub images: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Counted within the group.
    pub filters: Range<usize>,
}

impl ConvBlock {
    /// How many images, rows and columns it has.
    pub fn sizes(&self) -> [usize; 3] {
        [self.images.len(), self.rows.len(), self.columns.len()]
    }

    pub fn with_filters(&self, filters: Range<usize>) -> Self {
        Self { filters, ..self.clone() }
    }
}

/// What a kernel asks of its blocks.
#[derive(Clone, Copy)]
pub(crate) struct BlockLimits {
    /// Blocks are made of tiles of so many rows and columns of windows. Both are 1 except for Winograd.
    pub tile: [usize; 2],
    /// About the most tiles that a block may have, if it is to stay in cache.
    pub most_tiles: usize,
    /// A block's filters start at a multiple of this.
    pub filter_unit: usize,
}

/// Blocks that cover the result once.
#[derive(Clone, Copy)]
pub(super) struct BlockGrid<'a> {
    shape: &'a ConvShape,
    limits: BlockLimits,
    /// How many images, rows of tiles, columns of tiles and units of filters a group has.
    units: [usize; 4],
    /// How many blocks there are along each of those axes.
    counts: [usize; 4],
}

impl<'a> BlockGrid<'a> {
    /// The fewest blocks that stay in cache, whatever the threads. Each has all its group's filters.
    pub fn for_cache(shape: &'a ConvShape, limits: BlockLimits) -> Self {
        Self::with_columns(shape, limits, 1)
    }

    /// Likewise, with at least so many blocks across an image if it is wide enough.
    fn with_columns(shape: &'a ConvShape, limits: BlockLimits, across: usize) -> Self {
        let (BlockLimits { tile, most_tiles, filter_unit }, down) = (limits, shape.axes[0]);
        let [rows, columns] = [0, 1].map(|i| shape.axes[i].output.div_ceil(tile[i]));
        let units = [shape.images, rows, columns, shape.filters.div_ceil(filter_unit)];
        let mut grid = Self { shape, limits, units, counts: [1; 4] };
        // Neighbouring blocks stage some of the same rows. This keeps those to a third of them.
        let fewest_rows = (2 * down.reach() / down.stride).div_ceil(tile[0]).clamp(1, rows);
        let fitting = |others: usize| (most_tiles / others).max(1);
        grid.counts[2] = columns.div_ceil(fitting(fewest_rows)).max(across).min(grid.most_parts(2));
        grid.counts[1] = rows.div_ceil(fitting(grid.largest(2)).max(fewest_rows));
        grid.counts[0] = shape.images.div_ceil(fitting(rows * columns));
        grid
    }

    /// Cuts further if there are too few blocks for the threads. Tries each multiple of the team
    /// size as the number of blocks, with more and more of the cuts going through the filters.
    pub fn for_threads(shape: &'a ConvShape, limits: BlockLimits, nanoseconds: usize) -> Self {
        let (mut best, team) = (Self::for_cache(shape, limits), team_size(nanoseconds));
        // Whole rows are the quickest to stage, but halves of them may divide more evenly.
        let halved = Self::with_columns(shape, limits, 2);
        let starts = [Some(best), (halved.counts != best.counts).then_some(halved)];
        let mut shortest = best.duration(team);
        for tasks in (team..=task_count(nanoseconds)).step_by(team).filter(|&tasks| tasks > 1) {
            let before = shortest;
            for coarsest in starts.into_iter().flatten() {
                let most_filter_parts = (tasks / coarsest.len()).min(coarsest.units[3]);
                let halves = |&parts: &usize| (parts > 1).then(|| parts.div_ceil(2));
                for parts in std::iter::successors(Some(most_filter_parts.max(1)), halves) {
                    let grid = coarsest.divided(parts, tasks);
                    let duration = grid.duration(team);
                    if duration < shortest {
                        (best, shortest) = (grid, duration);
                    }
                }
            }
            // The search is a serial step, so it stops once more blocks no longer help.
            if shortest == before && tasks > best.len() {
                break;
            }
        }
        best
    }

    /// Cuts the filters into so many parts, and then the images into at most `blocks` in all.
    fn divided(mut self, filter_parts: usize, blocks: usize) -> Self {
        self.counts[3] = filter_parts;
        for axis in 0..3 {
            let room = blocks / (self.len() / self.counts[axis]);
            self.counts[axis] = room.clamp(self.counts[axis], self.most_parts(axis));
        }
        self
    }

    /// How finely an axis can be cut. A row of a block keeps a vector's worth of windows.
    fn most_parts(&self, axis: usize) -> usize {
        let fewest =
            if axis == 2 { MAX_LANES.div_ceil(self.limits.tile.iter().product()) } else { 1 };
        (self.units[axis] / fewest).max(1)
    }

    /// The most units that a block has along `axis`.
    fn largest(&self, axis: usize) -> usize {
        self.units[axis].div_ceil(self.counts[axis])
    }

    /// A measure of how long `team` threads take over the blocks, for comparing grids.
    fn duration(&self, team: usize) -> f32 {
        // Small blocks waste work, since each is set up and reads its filters afresh. That is
        // counted as an eighth of a full block's tiles. Reading a shared input is an eighth of
        // staging it.
        let BlockLimits { most_tiles, filter_unit, .. } = self.limits;
        let tiles = self.largest(0) * self.largest(1) * self.largest(2) + most_tiles / 8;
        let (staging, sharers) = (STAGING_FILTERS.min(filter_unit), self.sharers(team));
        let staging = if sharers > 1 { staging / sharers + staging / 8 } else { staging };
        let filters = self.shape.filters.min(self.largest(3) * filter_unit) + staging;
        // Large blocks waste time, since threads differ in speed and wait for the last. That is
        // counted as a quarter of a block. These shares come from simulating ResNet-18 on 16 cores.
        (self.len().div_ceil(team) as f32 + 0.25) * tiles as f32 * filters as f32
    }

    pub fn len(&self) -> usize {
        self.shape.groups * self.counts.iter().product::<usize>()
    }

    /// How many consecutive blocks share one staged input. They differ only in their filters.
    /// Threads divide the staging by channels, so there must be enough of those.
    pub fn sharers(&self, team: usize) -> usize {
        let threads = (team * self.counts[3] / self.len()).min(self.counts[3]);
        if threads.min(self.shape.channels) >= FEWEST_SHARERS { self.counts[3] } else { 1 }
    }

    /// Blocks are in the order of their group, images, rows, columns and filters.
    pub fn block(&self, mut index: usize) -> ConvBlock {
        let Self { shape, limits, units, counts } = self;
        let mut next = |axis: usize, unit: usize, len: usize| {
            // The larger blocks are spread out, since each thread starts with consecutive ones.
            let start = |i: usize| (units[axis] as u64 * i as u64 / counts[axis] as u64) as usize;
            let position = index % counts[axis];
            index /= counts[axis];
            start(position) * unit..len.min(start(position + 1) * unit)
        };
        let filters = next(3, limits.filter_unit, shape.filters);
        let columns = next(2, limits.tile[1], shape.axes[1].output);
        let rows = next(1, limits.tile[0], shape.axes[0].output);
        let images = next(0, 1, shape.images);
        ConvBlock { group: index, images, rows, columns, filters }
    }
}
