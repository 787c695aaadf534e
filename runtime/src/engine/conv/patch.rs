//! Cutting a convolution into parts that fit the cache, for threads to share.

use super::shape::Shape;
use crate::engine::cpu::Widths;
use crate::engine::threads::{cut, try_for_each};
use crate::engine::{Result, Site, threads};
use std::ops::Range;

/// A convolution of row-major `f32` images.
///
/// The kernels' contract is that the job is *live*: `x` can be read, and nothing else touches the
/// elements of `y` that the kernel is to write.
pub(super) struct Job<'a> {
    pub shape: Shape,
    pub x: *const f32,
    pub y: *mut f32,
    pub widths: Widths,
    /// A rough time on one thread.
    pub nanoseconds: usize,
    /// The parts of the result that [`Job::run`] covers, if not the whole.
    pub only: Option<&'a [Patch]>,
    pub site: &'a Site,
}

// SAFETY: a job only describes memory. Using it is `unsafe`, under the contract above.
unsafe impl Sync for Job<'_> {}

/// A box of the result. No kernel lets its bounds affect the bits of an element.
pub(super) struct Patch {
    pub images: Range<usize>,
    pub group: usize,
    /// Counted within the group.
    pub filters: Range<usize>,
    /// The rows and the columns.
    pub sides: [Range<usize>; 2],
}

impl Patch {
    /// The images, rows and columns.
    pub fn sizes(&self) -> [usize; 3] {
        [self.images.len(), self.sides[0].len(), self.sides[1].len()]
    }
}

/// How a kernel's work may be cut.
pub(super) struct Cuts {
    /// Rows and columns start at multiples of this, which is the side of a cell.
    pub cell: usize,
    /// The cells that a patch should have at most.
    pub cells: usize,
    /// Filters start at multiples of this.
    pub filters: usize,
    /// Whether threads had better divide the filters between them than the image.
    pub heavy_filters: bool,
}

impl Job<'_> {
    /// The first element of a channel of `x`.
    pub fn input(&self, image: usize, group: usize, channel: usize) -> *const f32 {
        let Shape { groups, channels, .. } = self.shape;
        let plane = (image * groups + group) * channels + channel;
        self.x.wrapping_add(plane * self.shape.input_plane())
    }

    /// The first element of a channel of `y`.
    pub fn output(&self, image: usize, group: usize, filter: usize) -> *mut f32 {
        let Shape { groups, filters, .. } = self.shape;
        let plane = (image * groups + group) * filters + filter;
        self.y.wrapping_add(plane * self.shape.output_plane())
    }

    /// Calls `kernel` on patches that cover the result once.
    pub fn run(&self, cuts: Cuts, kernel: &(dyn Fn(&Patch) -> Result<()> + Sync)) -> Result<()> {
        if let Some(patches) = self.only {
            return try_for_each(patches.len(), self.nanoseconds, &|index| kernel(&patches[index]));
        }
        let mut patches = Patches::new(&self.shape, cuts);
        patches.even_out(threads::available().min(self.nanoseconds / 5000).max(1));
        try_for_each(patches.len(), self.nanoseconds, &|index| kernel(&patches.get(index)))
    }
}

/// Patches that cover the result once.
pub(super) struct Patches<'a> {
    shape: &'a Shape,
    cuts: Cuts,
    /// Along the filters, images, rows and columns: the most parts there could be, and are.
    units: [usize; 4],
    counts: [usize; 4],
}

impl<'a> Patches<'a> {
    /// The fewest that are small enough. Each has all the filters of its group.
    pub fn new(shape: &'a Shape, cuts: Cuts) -> Self {
        let Shape { images, filters, sides, .. } = *shape;
        let [rows, columns] = sides.map(|side| side.output.div_ceil(cuts.cell));
        // Neighbouring patches stage some of the same rows, which should be a small share.
        let fewest_rows =
            (2 * sides[0].reach() / sides[0].stride).div_ceil(cuts.cell).clamp(1, rows);
        let across = columns.div_ceil((cuts.cells / fewest_rows).max(16));
        let down = rows.div_ceil((cuts.cells / columns.div_ceil(across)).max(fewest_rows));
        let batches = images.div_ceil((cuts.cells / (rows * columns)).max(1));
        let units = [filters.div_ceil(cuts.filters), images, rows, columns];
        Self { shape, cuts, units, counts: [1, batches, down, across] }
    }

    pub fn len(&self) -> usize {
        self.shape.groups * self.counts.iter().product::<usize>()
    }

    /// Cuts further, until so many threads have like shares.
    fn even_out(&mut self, threads: usize) {
        let order = if self.cuts.heavy_filters { [0, 1, 2, 3] } else { [1, 2, 3, 0] };
        while self.len() < 8 * threads && !self.len().is_multiple_of(threads) {
            let Some(&axis) = order.iter().find(|&&axis| self.counts[axis] < self.units[axis])
            else {
                break;
            };
            self.counts[axis] += 1;
        }
    }

    /// The patches of each group are consecutive.
    pub fn get(&self, mut index: usize) -> Patch {
        let Self { shape, cuts, units, counts } = self;
        let mut next = |axis: usize, unit: usize, len: usize| {
            let range = cut(units[axis], 1, counts[axis], index % counts[axis]);
            index /= counts[axis];
            range.start * unit..len.min(range.end * unit)
        };
        let columns = next(3, cuts.cell, shape.sides[1].output);
        let sides = [next(2, cuts.cell, shape.sides[0].output), columns];
        let (images, filters) = (next(1, 1, shape.images), next(0, cuts.filters, shape.filters));
        Patch { images, group: index, filters, sides }
    }
}
