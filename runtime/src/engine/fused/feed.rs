//! Presenting any strided inputs as the dense rows that inner loops read.

use super::masked::{MASKED, Mask};
use super::tile::{Described, Operand, Work};
use crate::engine::array::{MAX_INPUTS, Nest, Patch, Spans, Transfer};
use crate::engine::cpu::CACHE_LINE;
use crate::engine::{Array, MAX_RANK};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The bytes of packed inputs that a tile may have.
pub(super) const PACKED_BYTES: usize = 32 << 10;
const SCRATCH_BYTES: usize = PACKED_BYTES + MAX_INPUTS * CACHE_LINE;

/// Stack memory that starts on a cache line.
#[repr(align(64))]
pub(super) struct Aligned<const BYTES: usize>(#[allow(dead_code)] [u8; BYTES]);

/// The most elements in a tile, such that all of these inputs could be packed.
#[inline]
pub(super) fn capacity(inputs: &[&Array<'_>], scalars: u32) -> usize {
    let varying = inputs.iter().enumerate().filter(|(input, _)| scalars >> input & 1 == 0);
    let bytes: usize = varying.map(|(_, input)| input.dtype().width()).sum();
    PACKED_BYTES >> bytes.max(4).next_power_of_two().trailing_zeros()
}

/// Whether a kernel is quicker over rows of `cols` elements when they are packed end to end,
/// which leaves no remainders, but takes so many `copies` of each row.
#[inline]
pub(super) fn flattening_pays(cost: usize, cols: usize, copies: usize) -> bool {
    const ROW_OVERHEAD: usize = 12;
    const COPY: usize = 10;
    if Mask::exists() {
        let idle = cols.next_multiple_of(MASKED) - cols;
        return cols < 3 * MASKED && idle * (cost + 4) / MASKED + ROW_OVERHEAD / 2 > copies * COPY;
    }
    cols < 16 || cols % 8 * (cost + 2) > ROW_OVERHEAD + cols / 2
}

/// How an input reaches the kernel.
#[derive(Clone, Copy, Default)]
struct Route {
    /// Whether it varies along the rows, the depth and the columns. Only those are packed.
    varies: [bool; 3],
    /// Where in the scratch it is packed.
    slot: u32,
}

/// One thread's view of the inputs, a tile at a time.
pub(super) struct Feed<'a> {
    nest: &'a Nest,
    inputs: &'a [&'a Array<'a>],
    /// The loops that make up a tile's rows, depth and columns.
    groups: [Range<usize>; 3],
    /// Packed rows are padded with zeros to this many columns.
    pitch: usize,
    /// The inputs that go through the scratch.
    packed: u32,
    routes: [Route; MAX_INPUTS],
    scratch: *mut u8,
    /// What each slot was last packed from, and the extents of that tile.
    sources: [*const u8; MAX_INPUTS],
    extents: [usize; MAX_RANK],
    /// The tile last loaded, but for its output.
    pub work: Work,
}

/// What a kernel needs of its inputs.
#[derive(Default)]
pub(super) struct Demand {
    /// The loops that make up a tile's rows, depth and columns.
    pub groups: [Range<usize>; 3],
    /// The inputs of which the kernel reads one element for all columns.
    pub held: u32,
    /// The columns that the kernel reads however few the tile has, which takes packing, or 0.
    pub pitch: usize,
}

impl Demand {
    /// For a map whose columns are the loops from `split` on.
    #[inline]
    pub fn map(nest: &Nest, split: usize, kernel: Option<&Described>) -> Self {
        let cols = split..nest.loops.len();
        let held = kernel.map_or(0, |Described { signature, .. }| {
            let steady = signature.steady[0];
            let holds = |input| nest.stride(cols.clone(), input, 0) == Some(0);
            if !signature.sums && bits(steady).all(holds) { steady } else { signature.scalars }
        });
        Self { groups: [0..split, split..split, cols], held, pitch: 0 }
    }

    /// An input's strides along the rows and the depth, if it can be read where it is.
    #[inline]
    pub fn direct(&self, nest: &Nest, input: usize) -> Option<(isize, isize)> {
        let [rows, depth, cols] = self.groups.clone();
        let wanted = isize::from(self.held >> input & 1 == 0);
        if (self.pitch > 0 && wanted == 1) || nest.stride(cols, input, wanted)? != wanted {
            return None;
        }
        Some((nest.stride(rows, input, 0)?, nest.stride(depth, input, 0)?))
    }

    fn varies(&self, nest: &Nest, input: usize) -> [bool; 3] {
        let moves = |group: usize| nest.stride(self.groups[group].clone(), input, 0) != Some(0);
        [moves(0), moves(1), self.held >> input & 1 == 0]
    }

    /// The scratch that an input takes when it is packed.
    pub fn packed_bytes(&self, nest: &Nest, input: usize, width: usize) -> usize {
        let [rows, depth, cols] = self.groups.clone().map(|group| nest.tile_len(group));
        let lens = [rows, depth, cols.max(self.pitch)].into_iter().zip(self.varies(nest, input));
        lens.filter(|&(_, varies)| varies).map(|(len, _)| len).product::<usize>() * width
    }
}

/// The inputs in a mask.
#[inline]
pub(super) fn bits(mask: u32) -> impl Iterator<Item = usize> {
    let mut left = mask & ((1 << MAX_INPUTS) - 1);
    std::iter::from_fn(move || {
        let bit = (left != 0).then(|| left.trailing_zeros() as usize)?;
        left &= left - 1;
        Some(bit)
    })
}

impl Feed<'_> {
    /// Runs `body` with a feed of `inputs`, which `nest` was made from.
    #[inline]
    pub fn with(nest: &Nest, inputs: &[&Array<'_>], demand: &Demand, body: impl FnOnce(&mut Feed)) {
        let mut scratch = MaybeUninit::<Aligned<SCRATCH_BYTES>>::uninit();
        let mut feed = Feed {
            nest,
            inputs,
            groups: demand.groups.clone(),
            pitch: demand.pitch,
            packed: 0,
            routes: [Route::default(); MAX_INPUTS],
            scratch: scratch.as_mut_ptr().cast(),
            sources: [std::ptr::null(); MAX_INPUTS],
            extents: [0; MAX_RANK],
            work: Work::new(demand.held),
        };
        feed.route(demand);
        body(&mut feed);
    }

    #[inline]
    fn route(&mut self, demand: &Demand) {
        let mut used = 0;
        for (input, array) in self.inputs.iter().enumerate() {
            if let Some((row, depth)) = demand.direct(self.nest, input) {
                self.work.inputs[input].write(Operand { start: std::ptr::null(), row, depth });
            } else {
                self.packed |= 1 << input;
                let varies = demand.varies(self.nest, input);
                self.routes[input] = Route { varies, slot: used as u32 };
                let bytes = demand.packed_bytes(self.nest, input, array.dtype().width());
                used += bytes.next_multiple_of(CACHE_LINE);
            }
        }
        assert!(used <= SCRATCH_BYTES, "a tile fits the scratch");
    }

    /// Points `work` at a tile of the inputs.
    ///
    /// # Safety
    /// `patch` must be a tile of the nest, and nothing may be writing that tile of the inputs.
    #[inline]
    pub unsafe fn load(&mut self, patch: &Patch) {
        self.work.rows = patch.len(self.groups[0].clone());
        self.work.cols = patch.len(self.groups[2].clone());
        if self.packed != 0 && self.extents != patch.extents {
            (self.extents, self.sources) = (patch.extents, [std::ptr::null(); MAX_INPUTS]);
        }
        for (input, array) in self.inputs.iter().enumerate() {
            let source = self.nest.address(patch, input, array).cast_const();
            if self.packed >> input & 1 == 0 {
                // SAFETY: `route` has set the operand.
                unsafe { self.work.inputs[input].assume_init_mut().start = source };
            } else if std::mem::replace(&mut self.sources[input], source) != source {
                // SAFETY: the source is this tile's.
                self.work.inputs[input] = MaybeUninit::new(unsafe { self.pack(input, source) });
            }
        }
    }

    /// # Safety
    /// `source` must start a tile of this input that has the current extents.
    unsafe fn pack(&self, input: usize, source: *const u8) -> Operand {
        let (Route { varies, slot }, dtype) = (self.routes[input], self.inputs[input].dtype());
        let (mut spans, mut strides, mut len) = (Spans::default(), [0; 3], 1);
        for group in (0..3).rev().filter(|&group| varies[group]) {
            strides[group] = len as isize;
            for at in self.groups[group].clone().rev() {
                let (size, from) = (self.extents[at], self.nest.loops[at].strides[input]);
                spans.wrap(size, [from, len as isize]);
                len *= size;
            }
            if group == 2 {
                len = len.max(self.pitch);
            }
        }
        // SAFETY: `route` gave the slot room for a whole tile, laid out in this way.
        unsafe {
            let start = self.scratch.add(slot as usize);
            if self.work.cols < self.pitch {
                start.write_bytes(0, len * dtype.width());
            }
            Transfer::copy(dtype).run(source, start, &mut spans);
            Operand { start, row: strides[0], depth: strides[1] }
        }
    }
}
