//! The inner loop of a pass: the only part of a sweep that is compiled for each kernel.

use super::outputs::{ChunkEnd, OutputPtrs, OutputTypes, Outputs};
use crate::engine::Math;
use crate::engine::array::MAX_INPUTS;
use crate::engine::cpu::{prefetch, with_angles, with_simd};
use crate::engine::fused::call::{Call, KnownKernel};
use crate::engine::fused::inputs::{InputPtrs, Inputs};
use fearless_simd::Simd;
use std::mem::MaybeUninit;

/// The elements that are computed at a time: two AVX-512 vectors of `f32`, whose steps overlap.
/// Shorter rows are padded. A set of a chunk's lanes is a `u32`.
pub(super) const CHUNK: usize = 32;
pub(super) const MAX_OUTPUTS: usize = shapewise_macros::capacity!(MAX_PASS_OUTPUTS);
const MAX_PREFETCHES: usize = shapewise_macros::capacity!(MAX_PREFETCHES);
/// A pass with more outputs has no non-temporal stores. Those can use only 16 of AVX-512's 32
/// registers, which would slow its ordinary stores too.
pub(super) const MOST_NON_TEMPORAL_OUTPUTS: usize = 2;

/// One walk along each row. It names operands by number: the sweep's inputs come first, then the
/// arrays that it overwrites, then its results, and then the values that only passes see.
pub struct Pass<'a> {
    /// Generated arithmetic. It calls `Batch::run`, the same way each time.
    pub kernel: fn(&mut Batch<'_>),
    /// The operand for each input.
    pub reads: &'a [u8],
    /// The operand for each output.
    pub writes: &'a [u8],
    /// The operands whose next batch it prefetches.
    pub prefetches: &'a [u8],
}

/// Rows to which a [`Pass`] applies its arithmetic.
pub type Batch<'a> = Call<'a, PassSignature, PassArgs>;
pub(super) type PassKernel = KnownKernel<PassSignature, PassArgs>;

#[derive(PartialEq)]
pub struct PassSignature {
    pub(super) input_types: u64,
    pub(super) outputs: OutputTypes,
    /// The inputs of which it reads one element for each row.
    pub(super) broadcast: u32,
    pub(super) can_transpose: bool,
}

/// Memory that the next batch needs. The strides count bytes.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    pub start: *const u8,
    pub row: isize,
    pub half_chunk: usize,
}

/// One batch of a pass's operands. To run the pass on it:
/// - Each operand must have its signature's type, and rows of at least [`CHUNK`] elements with
///   padding. Unless it is transposed, a broadcast input or a row fold has one element a row.
/// - Inputs and column folds must be initialised.
/// - Nothing else may use an output, except as an input at the same address if it is `in_place`.
/// - It may be transposed only if the signature allows that.
pub struct PassArgs {
    pub(super) inputs: InputPtrs,
    pub(super) outputs: OutputPtrs,
    pub(super) prefetches: [Prefetch; MAX_PREFETCHES],
    pub(super) rows: usize,
    pub(super) cols: usize,
    is_transposed: bool,
    pub(super) in_place: bool,
    /// The outputs that get non-temporal stores. Their rows must be aligned to 16 bytes.
    pub(super) non_temporal: u32,
}

impl PassArgs {
    #[inline]
    pub(super) fn new(is_transposed: bool) -> Self {
        let nothing = Prefetch { start: std::ptr::null(), row: 0, half_chunk: 0 };
        Self {
            inputs: [MaybeUninit::uninit(); MAX_INPUTS],
            outputs: [MaybeUninit::uninit(); MAX_OUTPUTS],
            prefetches: [nothing; MAX_PREFETCHES],
            rows: 0,
            cols: 0,
            is_transposed,
            in_place: false,
            non_temporal: 0,
        }
    }
}

impl Batch<'_> {
    /// Stores or folds the outputs of `f` for each element. Bit `i` of `BROADCAST` says that input
    /// `i` is constant along a row, so LLVM computes what depends only on those once for each row.
    /// `PREFETCHES` counts [`Pass::prefetches`]. `TRANSPOSES` asks for a loop for short folded rows.
    /// `HAS_ANGLES` is as for a map.
    #[inline(always)]
    pub fn run<
        const BROADCAST: u32,
        const PREFETCHES: usize,
        const TRANSPOSES: bool,
        const HAS_ANGLES: bool,
        I,
        O,
    >(
        &mut self,
        cost: u32,
        f: impl Fn(Math, I) -> O,
    ) where
        I: Inputs,
        O: Outputs,
    {
        let signature = &const {
            let (broadcast, can_transpose) = (BROADCAST, TRANSPOSES);
            PassSignature { input_types: I::TYPES, outputs: O::TYPES, broadcast, can_transpose }
        };
        let Some(args) = self.begin(signature, cost) else { return };
        // SAFETY: the arguments were made for this signature. A pass that neither broadcasts nor
        // folds is elementwise, so its ordinary loop also serves a transposed batch.
        unsafe {
            if const { TRANSPOSES && (BROADCAST != 0 || O::FOLDS_ROWS) } && args.is_transposed {
                with_simd!(|simd, math| run_rows::<_, 0, 0, true, HAS_ANGLES, I, O>(
                    simd, math, args, f
                ))
            } else {
                with_simd!(|simd, math| {
                    run_rows::<_, BROADCAST, PREFETCHES, false, HAS_ANGLES, I, O>(
                        simd, math, args, f,
                    )
                })
            }
        }
        self.finish();
    }
}

/// # Safety
/// `args` must meet its type's conditions, and must broadcast just the inputs in `BROADCAST`.
#[inline(always)]
unsafe fn run_rows<
    S,
    const BROADCAST: u32,
    const PREFETCHES: usize,
    const TRANSPOSED: bool,
    const HAS_ANGLES: bool,
    I,
    O,
>(
    simd: S,
    math: Math,
    args: &PassArgs,
    f: impl Fn(Math, I) -> O,
) where
    S: Simd,
    I: Inputs,
    O: Outputs,
{
    let PassArgs { inputs, outputs, rows, cols, non_temporal, .. } = *args;
    let has_few_outputs = const { O::TYPES[MOST_NON_TEMPORAL_OUTPUTS].is_none() };
    let outputs = (&outputs, if has_few_outputs { non_temporal } else { 0 });
    // The last chunk ends with the row, so it repeats some elements, or else runs into padding.
    let last = cols.saturating_sub(CHUNK);
    let (repeated, filled) = (last.next_multiple_of(CHUNK) - last, cols.min(CHUNK));
    let new_lanes = (u32::MAX << repeated) & ((1u64 << filled) - 1) as u32;
    let end = ChunkEnd { new_lanes, stores_only_new: args.in_place && new_lanes != u32::MAX };
    let mut prefetched = [std::ptr::null(); PREFETCHES];
    for row in 0..rows {
        for (address, next) in prefetched.iter_mut().zip(&args.prefetches) {
            *address = next.start.wrapping_offset(row as isize * next.row);
        }
        // SAFETY: every position is within the batch, and each chunk is filled before it is written.
        unsafe {
            let broadcast = I::read(&inputs, [row, 0, 0], 0, I::ZERO);
            let (mut states, mut chunks, mut next) = (O::start(simd), O::UNINIT, 0);
            loop {
                // Clamping the counter itself would make each iteration wait three cycles for it.
                let at = last.min(next);
                // A chunk of `f32`s has two cache lines, and one of `f64`s has four.
                for (address, next) in prefetched.iter_mut().zip(&args.prefetches) {
                    prefetch(*address);
                    prefetch(address.wrapping_add(next.half_chunk));
                    if const { size_of::<I>() >= 8 * I::COUNT as usize } {
                        prefetch(address.wrapping_add(next.half_chunk / 2));
                        prefetch(address.wrapping_add(3 * next.half_chunk / 2));
                    }
                    *address = address.wrapping_add(2 * next.half_chunk);
                }
                with_angles!(HAS_ANGLES, |math| for lane in 0..CHUNK {
                    let values = I::read(&inputs, [row, 0, at + lane], BROADCAST, broadcast);
                    f(math, values).set_lane(&mut chunks, lane);
                });
                if next >= last {
                    break;
                }
                O::write::<S, TRANSPOSED>(simd, &mut states, &chunks, outputs, [row, at], None);
                next += CHUNK;
            }
            O::write::<S, TRANSPOSED>(simd, &mut states, &chunks, outputs, [row, last], Some(end));
        }
    }
}
