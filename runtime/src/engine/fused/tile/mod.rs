//! Kernels with one result, which maps and reductions run on one tile of their loops at a time.
//!
//! This file has a kernel's signature and arguments. `loops` has the inner loops, which are compiled
//! for each kernel. `packing` presents any strided inputs as the contiguous rows that those read.

mod loops;
mod packing;

pub(super) use packing::{InputFormat, PACKED_BYTES, TilePacker, flattening_pays, packable_len};

use super::call::{Call, KnownKernel};
use super::combine::{FoldFloat, Reduction};
use super::inputs::{InputPtrs, Inputs, StridedPtr, append_type};
use crate::Element;
use crate::engine::array::{MAX_INPUTS, StridedAxis, stride_along};
use crate::engine::cpu::{has_widest_vectors, with_simd};
use crate::engine::{Array, DType, Math};
use loops::{add_up_rows, map_rows, sum_rows};
use std::mem::MaybeUninit;
use std::ops::Range;

/// The bytes of each row of accumulators in [`Tile::sum`]. With AVX2 they are eight vectors, which
/// keep two multiply-add units with a latency of four cycles busy.
pub(super) const ACCUMULATOR_BYTES: usize = 256;
/// The `f32`s in an AVX2 vector. A shorter row is left to scalar code.
pub(super) const SHORT_ROW: usize = 8;

/// A piece of a loop. A kernel applies its arithmetic to it through one of the methods.
pub type Tile<'a> = Call<'a, TileSignature, TileArgs>;
pub(super) type TileKernel = KnownKernel<TileSignature, TileArgs>;

#[derive(PartialEq)]
pub struct TileSignature {
    input_types: u64,
    pub(super) output: DType,
    /// Whether the kernel calls [`Tile::sum`].
    pub(super) sums: bool,
    /// Whether it calls [`Tile::terms`].
    adds_up: bool,
    /// The inputs that have one element.
    pub(super) scalars: u32,
    /// The sets of inputs that the kernel can broadcast along a row. Each includes the scalars.
    pub(super) broadcast: [u32; 2],
}

impl TileSignature {
    const fn of<I: Inputs, O: Element>(sums: bool, scalars: u32, [a, b]: [u32; 2]) -> Self {
        let broadcast = [a | scalars, b | scalars];
        Self { input_types: I::TYPES, output: O::DTYPE, sums, adds_up: false, scalars, broadcast }
    }

    /// The most inputs that the kernel can broadcast along a row when it maps.
    pub(super) fn map_broadcast(&self) -> u32 {
        if self.sums { self.scalars } else { self.broadcast[0] }
    }
}

/// One tile of a kernel's operands. To run the kernel on it:
/// - It must have rows and columns, with elements of the signature's types at each position.
/// - Nothing else may use the output, and no input may overlap it.
/// - With no depth, `broadcast` must be the signature's `scalars` or its `map_broadcast`.
/// - With a depth, it must be one of the signature's sets. Each row of the output must then have
///   [`ACCUMULATOR_BYTES`], and each row of an input that is not broadcast as many columns.
/// - To add up, each row must have at least [`ACCUMULATOR_BYTES`] of values.
#[derive(Clone, Copy)]
pub struct TileArgs {
    pub(super) inputs: InputPtrs,
    pub(super) out: *mut u8,
    pub(super) out_row: isize,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// The number of terms in each sum, or 0 to map.
    pub(super) depth: usize,
    /// The inputs that have one element for all columns.
    pub(super) broadcast: u32,
    /// Whether a map may use non-temporal stores. Its rows must then start on cache lines.
    pub(super) non_temporal: bool,
    /// Whether a map may prefetch its inputs, which must then be read in order to gain from it.
    pub(super) prefetches: bool,
    /// Whether each row of the output is just one 512-bit vector of partial sums.
    pub(super) adds_up: bool,
}

impl TileArgs {
    #[inline]
    pub(super) fn new(broadcast: u32) -> Self {
        let (inputs, out) = ([MaybeUninit::uninit(); MAX_INPUTS], std::ptr::null_mut());
        let (non_temporal, prefetches) = (false, false);
        Self {
            inputs,
            out,
            out_row: 0,
            rows: 0,
            cols: 0,
            depth: 0,
            broadcast,
            non_temporal,
            prefetches,
            adds_up: false,
        }
    }

    /// Makes all of `shape` one tile, with the axes from `split` on as its columns. It fails unless
    /// the strides of each input allow that without packing.
    #[inline]
    pub(super) fn cover(
        &mut self,
        inputs: &[&Array<'_>],
        shape: &[usize],
        split: usize,
    ) -> Option<()> {
        for (input, array) in inputs.iter().enumerate() {
            let merged_stride = |mut axes: Range<usize>, default: isize| {
                let none = StridedAxis { size: 1, strides: [default] };
                let merged = axes.try_fold(none, |outer, axis| {
                    let strides = [stride_along(array.layout(), shape, axis)];
                    outer.merged(StridedAxis { size: shape[axis], strides })
                });
                merged.map(|axis| axis.strides[0])
            };
            let wanted = isize::from(self.broadcast >> input & 1 == 0);
            merged_stride(split..shape.len(), wanted).filter(|&stride| stride == wanted)?;
            let row = merged_stride(0..split, 0)?;
            self.inputs[input].write(StridedPtr { start: array.data().as_ptr(), row, depth: 0 });
        }
        (self.rows, self.cols) = (shape[..split].iter().product(), shape[split..].iter().product());
        Some(())
    }

    /// Moves the inputs on by so many rows and columns.
    ///
    /// # Safety
    /// Each of `inputs` must have its pointer.
    #[inline]
    pub(super) unsafe fn skip_inputs(&mut self, rows: usize, cols: usize, inputs: &[&Array<'_>]) {
        for (input, (pointer, array)) in self.inputs.iter_mut().zip(inputs).enumerate() {
            // SAFETY: the input has its pointer.
            let StridedPtr { start, row, .. } = unsafe { pointer.assume_init_mut() };
            let cols = if self.broadcast >> input & 1 == 0 { cols } else { 0 };
            let skipped = rows as isize * *row + cols as isize;
            *start = start.wrapping_offset(skipped * array.dtype().width() as isize);
        }
    }
}

impl TileKernel {
    /// Panics unless the kernel takes such inputs.
    #[inline]
    pub fn checked(function: fn(&mut Tile<'_>), inputs: &[&Array<'_>]) -> Self {
        Self::of_types(function, inputs.iter().map(|input| input.dtype()))
    }

    /// Panics unless the kernel takes inputs of these types.
    #[inline]
    pub fn of_types(
        function: fn(&mut Tile<'_>),
        types: impl ExactSizeIterator<Item = DType>,
    ) -> Self {
        let kernel = Self::new(function);
        let is_match =
            types.len() <= MAX_INPUTS && types.fold(0, append_type) == kernel.signature.input_types;
        assert!(is_match, "a kernel's input types");
        kernel
    }

    /// Has the kernel add up the rows of `args` itself, if that is what `reduction` of each row
    /// needs, and it pays. Gives the terms that it then leaves in each row.
    #[inline]
    pub fn add_up(&self, reduction: Option<Reduction>, args: &mut TileArgs) -> Option<usize> {
        let step = ACCUMULATOR_BYTES / self.signature.output.width();
        // The last step computes some values again, which must be a small part of the row.
        let is_long = args.cols >= 3 * step || args.cols.is_multiple_of(step);
        args.adds_up = self.signature.adds_up && reduction == Some(Reduction::Sum) && is_long;
        args.adds_up.then_some(step / 4)
    }

    /// Whether these rows are better run as they lie than packed end to end.
    #[inline]
    pub fn suits_rows(&self, &TileArgs { rows, cols, .. }: &TileArgs) -> bool {
        /// Estimates, in instructions, of planning a packed loop and of starting one row.
        const PACKING_SETUP: usize = 1200;
        const ROW_START: usize = 4;
        let scalar_tail = if has_widest_vectors() { 0 } else { cols % SHORT_ROW };
        let overhead = rows * (scalar_tail + ROW_START) * (self.cost + 2);
        rows == 1 || overhead < PACKING_SETUP || !flattening_pays(self.cost, cols, 1)
    }
}

impl Tile<'_> {
    /// Computes `f` of each element. Bit `i` of `SCALARS` says that input `i` has one element, and
    /// of `BROADCAST` that it is likely to be broadcast along the last axis. `cost` is roughly the
    /// vector instructions in `f`. If `f` takes a sine, cosine or tangent, `HAS_ANGLES` makes it quicker.
    #[inline(always)]
    pub fn map<
        const SCALARS: u32,
        const BROADCAST: u32,
        const HAS_ANGLES: bool,
        I: Inputs,
        O: Element,
    >(
        &mut self,
        cost: u32,
        f: impl Fn(Math, I) -> O,
    ) {
        let signature = &const { TileSignature::of::<I, O>(false, SCALARS, [BROADCAST, 0]) };
        let Some(args) = self.begin(signature, cost) else { return };
        // SAFETY: the arguments were made for this signature, and each loop suits their mask.
        unsafe {
            if const { BROADCAST & !SCALARS != 0 } && args.broadcast != SCALARS {
                map_rows::<SCALARS, BROADCAST, HAS_ANGLES, I, O>(args, f);
            } else {
                map_rows::<SCALARS, 0, HAS_ANGLES, I, O>(args, f);
            }
        }
        self.finish();
    }

    /// As [`Self::map`], for values that are likely to be summed along the last axis. Those are
    /// then added up in registers, and never stored.
    #[inline(always)]
    pub fn terms<const SCALARS: u32, I: Inputs, O: FoldFloat + Element>(
        &mut self,
        cost: u32,
        f: impl Fn(Math, I) -> O,
    ) {
        let signature = &const {
            TileSignature { adds_up: true, ..TileSignature::of::<I, O>(false, SCALARS, [0, 0]) }
        };
        let Some(args) = self.begin(signature, cost) else { return };
        // SAFETY: the arguments were made for this signature, which broadcasts only the scalars.
        unsafe {
            if args.adds_up {
                with_simd!(|simd, math| add_up_rows::<_, SCALARS, I, O>(simd, math, args, f));
            } else {
                map_rows::<SCALARS, 0, false, I, O>(args, f);
            }
        }
        self.finish();
    }

    /// Sums terms over all pairs of two sets of rows, as in a matrix of distances. `f` adds one term
    /// to an accumulator. `A` marks the inputs that are broadcast along one axis of the result, and
    /// `B` those that are broadcast along another.
    #[inline(always)]
    pub fn sum<const SCALARS: u32, const A: u32, const B: u32, I: Inputs, O: Element>(
        &mut self,
        cost: u32,
        f: impl Fn(Math, O, I) -> O,
    ) {
        let signature = &const { TileSignature::of::<I, O>(true, SCALARS, [A, B]) };
        let Some(args) = self.begin(signature, cost) else { return };
        // SAFETY: the arguments were made for this signature, and each loop suits their mask.
        unsafe {
            if args.depth == 0 {
                map_rows::<SCALARS, 0, false, I, O>(
                    args,
                    #[inline(always)]
                    |math, inputs| f(math, O::default(), inputs),
                );
            } else if const { A != B } && args.broadcast != SCALARS | A {
                sum_rows::<SCALARS, B, A, I, O>(args, f);
            } else {
                sum_rows::<SCALARS, A, B, I, O>(args, f);
            }
        }
        self.finish();
    }
}
