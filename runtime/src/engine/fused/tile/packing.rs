//! Presenting any strided inputs as the contiguous rows that inner loops read.

use super::loops::AVX512_LANES;
use super::{SHORT_ROW, TileArgs, TileKernel};
use crate::engine::array::{MAX_INPUTS, Nest, Patch, Spans, Transfer};
use crate::engine::cpu::{CACHE_LINE, has_widest_vectors};
use crate::engine::fused::Aligned;
use crate::engine::fused::inputs::{StridedPtr, set_bits};
use crate::engine::{Array, MAX_RANK};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most bytes of packed inputs in a tile. They are on the stack, so this is a constant: the
/// smallest L1 cache of current CPUs.
pub const PACKED_BYTES: usize = 32 << 10;
/// Each packed input starts on a cache line.
const BUFFER_BYTES: usize = PACKED_BYTES + MAX_INPUTS * CACHE_LINE;

/// The most elements in a tile, such that all inputs but the scalars could be packed.
#[inline]
pub fn packable_len(inputs: &[&Array<'_>], scalars: u32) -> usize {
    let varying = inputs.iter().enumerate().filter(|(input, _)| scalars >> input & 1 == 0);
    let bytes: usize = varying.map(|(_, input)| input.dtype().width()).sum();
    PACKED_BYTES >> bytes.max(size_of::<f32>()).next_power_of_two().trailing_zeros()
}

/// Whether a kernel is quicker over rows of `cols` elements when they are packed end to end. That
/// saves the partial vector at the end of each row, but takes so many `copies` of the row.
#[inline]
pub fn flattening_pays(cost: usize, cols: usize, copies: usize) -> bool {
    /// Estimates, in instructions, of the loop around one row and of copying a short one.
    const ROW_LOOP: usize = 12;
    const ROW_COPY: usize = 10;
    if has_widest_vectors() {
        // The end of a row is one masked vector, so only its idle lanes are lost.
        let idle = (cols.next_multiple_of(AVX512_LANES) - cols) * (cost + 4) / AVX512_LANES;
        return cols < 3 * AVX512_LANES && idle + ROW_LOOP / 2 > copies * ROW_COPY;
    }
    cols < 2 * SHORT_ROW || cols % SHORT_ROW * (cost + 2) > ROW_LOOP + cols / 2
}

/// The form in which a kernel needs its inputs.
#[derive(Default)]
pub struct InputFormat {
    /// The loops that make up a tile's rows, depth and columns.
    pub groups: [Range<usize>; 3],
    /// The inputs of which the kernel reads one element for all columns.
    pub broadcast: u32,
    /// Unless this is 0, the other inputs are packed, and padded with zeros to so many columns.
    pub padded_cols: usize,
}

impl InputFormat {
    /// For a map whose columns are the loops from `split` on.
    #[inline]
    pub fn for_map(nest: &Nest, split: usize, kernel: Option<&TileKernel>) -> Self {
        let cols = split..nest.loops.len();
        let broadcast = kernel.map_or(0, |TileKernel { signature, .. }| {
            let is_broadcast = |input| nest.stride(cols.clone(), input, 0) == Some(0);
            let most = signature.map_broadcast();
            if set_bits(most).all(is_broadcast) { most } else { signature.scalars }
        });
        Self { groups: [0..split, split..split, cols], broadcast, padded_cols: 0 }
    }

    /// An input's strides, with no address yet, if the kernel can read it without packing.
    #[inline]
    pub fn unpacked(&self, nest: &Nest, input: usize) -> Option<StridedPtr> {
        let [rows, depth, cols] = self.groups.clone();
        let wanted = isize::from(self.broadcast >> input & 1 == 0);
        if (self.padded_cols > 0 && wanted == 1) || nest.stride(cols, input, wanted)? != wanted {
            return None;
        }
        let (row, depth) = (nest.stride(rows, input, 0)?, nest.stride(depth, input, 0)?);
        Some(StridedPtr { start: std::ptr::null(), row, depth })
    }

    /// Whether an input varies along the rows, the depth and the columns. Only those are packed.
    fn varies(&self, nest: &Nest, input: usize) -> [bool; 3] {
        let moves = |group: usize| nest.stride(self.groups[group].clone(), input, 0) != Some(0);
        [moves(0), moves(1), self.broadcast >> input & 1 == 0]
    }

    /// The elements of a tile of an input, once it is packed.
    pub fn packed_len(&self, nest: &Nest, input: usize) -> usize {
        let [rows, depth, cols] = self.groups.clone().map(|group| nest.tile_len(group));
        let lens = [rows, depth, cols.max(self.padded_cols)].into_iter();
        lens.zip(self.varies(nest, input))
            .map(|(len, varies)| if varies { len } else { 1 })
            .product()
    }
}

/// One thread's view of the inputs, a tile at a time.
pub struct TilePacker<'a> {
    nest: &'a Nest,
    inputs: &'a [&'a Array<'a>],
    format: &'a InputFormat,
    /// For each input that is packed, where its copy goes.
    copies: [Option<PackedInput>; MAX_INPUTS],
    /// The extents of the last tile.
    extents: [usize; MAX_RANK],
    /// The last tile, but for its output.
    pub args: TileArgs,
}

#[derive(Clone, Copy)]
struct PackedInput {
    buffer: *mut u8,
    /// What the buffer was last filled from. A tile that repeats that is not packed again.
    source: *const u8,
    varies: [bool; 3],
}

impl TilePacker<'_> {
    /// Runs `body` with a packer of `inputs`, from which `nest` was made.
    #[inline]
    pub fn with(
        nest: &Nest,
        inputs: &[&Array<'_>],
        format: &InputFormat,
        body: impl FnOnce(&mut TilePacker),
    ) {
        let (mut memory, mut used) = (MaybeUninit::<Aligned<BUFFER_BYTES>>::uninit(), 0);
        let memory = memory.as_mut_ptr().cast::<u8>();
        let (copies, args) = ([None; MAX_INPUTS], TileArgs::new(format.broadcast));
        let mut packer = TilePacker { nest, inputs, format, copies, extents: [0; MAX_RANK], args };
        for (input, array) in inputs.iter().enumerate() {
            if let Some(strides) = format.unpacked(nest, input) {
                packer.args.inputs[input].write(strides);
                continue;
            }
            let (buffer, varies) = (memory.wrapping_add(used), format.varies(nest, input));
            packer.copies[input] = Some(PackedInput { buffer, source: std::ptr::null(), varies });
            let bytes = format.packed_len(nest, input) * array.dtype().width();
            used += bytes.next_multiple_of(CACHE_LINE);
        }
        assert!(used <= BUFFER_BYTES, "a tile's packed inputs fit their buffer");
        body(&mut packer);
    }

    /// Points `args` at a tile of the inputs.
    ///
    /// # Safety
    /// `patch` must be a tile of the nest, and nothing may be writing that tile of the inputs.
    #[inline]
    pub unsafe fn load(&mut self, patch: &Patch) {
        self.args.rows = patch.len(self.format.groups[0].clone());
        self.args.cols = patch.len(self.format.groups[2].clone());
        let is_resized = std::mem::replace(&mut self.extents, patch.extents) != patch.extents;
        for (input, array) in self.inputs.iter().enumerate() {
            let source = self.nest.address(patch, input, array).cast_const();
            let Some(copy) = &mut self.copies[input] else {
                // SAFETY: `with` has written the strides of each input that is not packed.
                unsafe { self.args.inputs[input].assume_init_mut().start = source };
                continue;
            };
            if std::mem::replace(&mut copy.source, source) != source || is_resized {
                let copy = *copy;
                // SAFETY: the source and the extents are this tile's.
                self.args.inputs[input] = MaybeUninit::new(unsafe { self.pack(input, copy) });
            }
        }
    }

    /// # Safety
    /// The source must start a readable tile of this input that has the current extents.
    unsafe fn pack(&self, input: usize, copy: PackedInput) -> StridedPtr {
        let (InputFormat { groups, padded_cols, .. }, dtype) =
            (self.format, self.inputs[input].dtype());
        let (mut spans, mut strides, mut len) = (Spans::default(), [0; 3], 1);
        for group in (0..3).rev().filter(|&group| copy.varies[group]) {
            strides[group] = len as isize;
            for at in groups[group].clone().rev() {
                spans.wrap(self.extents[at], [self.nest.loops[at].strides[input], len as isize]);
                len *= self.extents[at];
            }
            if group == 2 {
                len = len.max(*padded_cols);
            }
        }
        // SAFETY: `with` has checked that the buffer holds a whole tile in this layout.
        unsafe {
            if self.args.cols < *padded_cols {
                copy.buffer.write_bytes(0, len * dtype.width());
            }
            Transfer::copy(dtype).run(copy.source, copy.buffer, &mut spans);
        }
        StridedPtr { start: copy.buffer, row: strides[0], depth: strides[1] }
    }
}
