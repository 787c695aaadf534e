//! The inner loop of a pass: the only part of a sweep that is compiled for each kernel.

use super::sink::{Ending, Kinds, Sinks, Targets};
use crate::engine::Math;
use crate::engine::array::MAX_INPUTS;
use crate::engine::cpu::{prefetch, with_simd};
use crate::engine::fused::inputs::Inputs;
use crate::engine::fused::masked::{MASKED, Mask};
use crate::engine::fused::tile::Operands;
use fearless_simd::Simd;
use std::mem::MaybeUninit;

/// The elements that are computed at a time. Shorter rows are padded.
pub(super) const LANES: usize = 32;
/// The most results that a pass can have.
pub(super) const MAX_SINKS: usize = shapewise_macros::capacity!(MAX_SINKS);
/// The most arrays that a pass prefetches.
pub(super) const MAX_STREAMS: usize = shapewise_macros::capacity!(MAX_STREAMS);

/// A pass with more results writes none past the cache. Those stores can use only half of the
/// registers, which would slow its other stores too.
pub(super) const MOST_UNCACHED_SINKS: usize = 2;

/// How a pass walks a batch.
pub type Gait = u8;
/// In whole chunks, so rows must have [`LANES`] elements or padding.
pub(super) const CHUNKS: Gait = 0;
/// Likewise, but no input is held, and what would be folded across is folded down.
pub(super) const TURNED: Gait = 1;
/// Down strips that a [`Mask`] covers, through rows of fewer than [`LANES`] elements. Nothing is
/// folded down.
pub(super) const SHORT: Gait = 2;

/// One walk along each row. It names arrays by slot: the sweep's inputs come first, then the
/// arrays that it overwrites, then its outs, and then what only passes see.
pub struct Pass<'a> {
    /// Generated arithmetic. It calls [`Batch::run`], the same way each time.
    pub kernel: fn(&mut Batch<'_>),
    /// The slot of each input.
    pub reads: &'a [u8],
    /// The slot of each result.
    pub writes: &'a [u8],
    /// The slots whose next batch it prefetches.
    pub ahead: &'a [u8],
}

/// What a pass says of itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    /// The inputs' types, packed.
    pub inputs: u64,
    pub results: Kinds,
    /// The inputs of which it reads one element a row.
    pub held: u32,
    /// Whether it takes turned batches.
    pub turns: bool,
}

/// Memory that a later batch needs. Strides count bytes.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub start: *const u8,
    pub row: isize,
    pub half_chunk: usize,
}

/// A few rows' worth of work for a pass.
pub(super) struct Work {
    pub inputs: Operands,
    pub targets: Targets,
    pub streams: [Stream; MAX_STREAMS],
    pub rows: usize,
    pub cols: usize,
    pub gait: Gait,
    /// Whether a target is also an input.
    pub in_place: bool,
    /// A bit for each target that is written past the cache. Its rows are aligned to 16 bytes.
    pub uncached: u32,
}

impl Work {
    #[inline]
    pub fn new(gait: Gait) -> Self {
        Self {
            inputs: [MaybeUninit::uninit(); MAX_INPUTS],
            targets: [MaybeUninit::uninit(); MAX_SINKS],
            streams: [Stream { start: std::ptr::null(), row: 0, half_chunk: 0 }; MAX_STREAMS],
            rows: 0,
            cols: 0,
            gait,
            in_place: false,
            uncached: 0,
        }
    }
}

/// Rows that a [`Pass`] applies its arithmetic to.
pub struct Batch<'a> {
    /// `None` while the pass is only asked to describe itself, and once the work is taken.
    work: Option<&'a Work>,
    signature: Option<&'static Signature>,
    cost: u32,
}

impl Pass<'_> {
    /// Its signature, and roughly its vector instructions for each element.
    #[inline]
    pub(super) fn describe(&self) -> (&'static Signature, usize) {
        let mut batch = Batch { work: None, signature: None, cost: 0 };
        (self.kernel)(&mut batch);
        (batch.signature.expect("a pass uses its batch"), batch.cost as usize)
    }

    /// Fills the targets of `work`.
    ///
    /// # Safety
    /// `work` must describe memory of the signature's types, in rows that suit its gait. That can
    /// be [`TURNED`] only if the signature `turns`. Targets must be exclusive, but for an input in
    /// the very same place if `in_place`.
    #[inline]
    pub(super) unsafe fn run(&self, signature: &'static Signature, work: &Work) {
        let mut batch = Batch { work: Some(work), signature: Some(signature), cost: 0 };
        (self.kernel)(&mut batch);
        assert!(batch.work.is_none(), "a pass uses its batch");
    }
}

impl<'a> Batch<'a> {
    #[inline]
    fn begin(&mut self, signature: &'static Signature, cost: u32) -> Option<&'a Work> {
        let known = *self.signature.get_or_insert(signature);
        assert!(std::ptr::eq(known, signature) || known == signature, "a pass never changes");
        self.cost = cost;
        self.work.take()
    }

    /// Hands `f` of each element to its sinks. Bit `i` of `HELD` says that input `i` is constant
    /// along a row: what `f` computes from those, LLVM computes once a row. `STREAMS` counts the
    /// slots that are prefetched, and `TURNS` says that rows may be short and folded.
    #[inline(always)]
    pub fn run<const HELD: u32, const STREAMS: usize, const TURNS: bool, I: Inputs, O: Sinks>(
        &mut self,
        cost: u32,
        f: impl Fn(Math, I) -> O,
    ) {
        let signature =
            &const { Signature { inputs: I::TYPES, results: O::KINDS, held: HELD, turns: TURNS } };
        let Some(work) = self.begin(signature, cost) else { return };
        // SAFETY: the work was made for this signature.
        unsafe {
            if const { TURNS && (HELD != 0 || O::FOLDS) } && work.gait == TURNED {
                with_simd!(|simd, math| walk::<_, 0, 0, TURNED, I, O>(simd, math, work, f))
            } else {
                with_simd!(|simd, math| if math.is_widest() && work.gait == SHORT {
                    walk_short::<_, HELD, I, O>(simd, math, work, f)
                } else {
                    walk::<_, HELD, STREAMS, CHUNKS, I, O>(simd, math, work, f)
                })
            }
        }
    }
}

/// # Safety
/// As for [`Pass::run`].
#[inline(always)]
unsafe fn walk<
    S: Simd,
    const HELD: u32,
    const STREAMS: usize,
    const GAIT: Gait,
    I: Inputs,
    O: Sinks,
>(
    simd: S,
    math: Math,
    work: &Work,
    f: impl Fn(Math, I) -> O,
) {
    let Work { inputs, targets, rows, cols, uncached, .. } = *work;
    let uncached = if const { O::KINDS[MOST_UNCACHED_SINKS].is_none() } { uncached } else { 0 };
    // The last chunk ends with the row, so it repeats some elements, or else runs into padding.
    let last = cols.saturating_sub(LANES);
    let (repeated, filled) = (last.next_multiple_of(LANES) - last, cols.min(LANES));
    let fresh = (u32::MAX << repeated) & ((1u64 << filled) - 1) as u32;
    let ending = Ending::Last { fresh, only_fresh: work.in_place && fresh != u32::MAX };
    let mut ahead = [std::ptr::null(); STREAMS];
    for row in 0..rows {
        for (ahead, stream) in ahead.iter_mut().zip(&work.streams) {
            *ahead = stream.start.wrapping_offset(row as isize * stream.row);
        }
        // SAFETY: every position is within the work, and each chunk is filled before it is taken.
        unsafe {
            let held = I::read(&inputs, [row, 0, 0], 0, I::ZERO);
            let (mut states, mut chunks, mut next) = (O::start(simd), O::EMPTY, 0);
            loop {
                // A counter that is itself clamped would take three cycles a turn.
                let at = last.min(next);
                // Memory is kept busy while the arithmetic is.
                for (ahead, stream) in ahead.iter_mut().zip(&work.streams) {
                    prefetch(*ahead);
                    prefetch(ahead.wrapping_add(stream.half_chunk));
                    if const { size_of::<I>() >= 8 * I::COUNT as usize } {
                        prefetch(ahead.wrapping_add(stream.half_chunk / 2));
                        prefetch(ahead.wrapping_add(3 * stream.half_chunk / 2));
                    }
                    *ahead = ahead.wrapping_add(2 * stream.half_chunk);
                }
                for lane in 0..LANES {
                    f(math, I::read(&inputs, [row, 0, at + lane], HELD, held))
                        .put(&mut chunks, lane);
                }
                if next >= last {
                    break;
                }
                O::take::<S, GAIT>(
                    simd,
                    &mut states,
                    &chunks,
                    (&targets, uncached),
                    [row, at],
                    Ending::None,
                );
                next += LANES;
            }
            O::take::<S, GAIT>(
                simd,
                &mut states,
                &chunks,
                (&targets, uncached),
                [row, last],
                ending,
            );
        }
    }
}

/// # Safety
/// As for [`Pass::run`], and the CPU must have masks.
#[inline(always)]
unsafe fn walk_short<S: Simd, const HELD: u32, I: Inputs, O: Sinks>(
    simd: S,
    math: Math,
    work: &Work,
    f: impl Fn(Math, I) -> O,
) {
    let Work { inputs, targets, rows, cols, .. } = *work;
    let mut at = 0;
    while at < cols {
        let columns = Mask::first(math, cols - at);
        for row in 0..rows {
            // SAFETY: each mask ends with the row, and the lanes that it covers are filled.
            unsafe {
                let held = I::read(&inputs, [row, 0, 0], 0, I::ZERO);
                let lanes = I::load(&inputs, [row, 0, at], columns, HELD);
                let (mut states, mut chunks) = (O::start(simd), O::ZEROS);
                for lane in 0..MASKED {
                    f(math, I::lane(&lanes, lane, HELD, held)).put(&mut chunks, lane);
                }
                let ending = Ending::Masked(columns);
                O::take::<S, SHORT>(simd, &mut states, &chunks, (&targets, 0), [row, at], ending);
            }
        }
        at += MASKED;
    }
}
