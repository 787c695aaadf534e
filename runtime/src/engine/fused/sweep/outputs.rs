//! What a pass does with the values that it computes. It stores them, or `folds` reduces them.

use super::pass::{CHUNK, MAX_OUTPUTS};
use crate::engine::DType;
use crate::engine::cpu::non_temporal;
use crate::engine::fused::Reduction;
use crate::engine::fused::inputs::StridedPtr;
use crate::{Element, Storage};
use fearless_simd::Simd;
use std::mem::MaybeUninit;

pub(super) type Chunk<T> = [MaybeUninit<T>; CHUNK];
pub(super) type OutputPtrs = [MaybeUninit<StridedPtr>; MAX_OUTPUTS];
/// The type and kind of each of a pass's outputs.
pub type OutputTypes = [Option<(DType, OutputKind)>; MAX_OUTPUTS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputKind {
    Stored,
    RowFold(Reduction),
    ColumnFold(Reduction),
}

/// How the last chunk of a row differs from the others.
#[derive(Clone, Copy)]
pub struct ChunkEnd {
    /// The lanes that are in the row and in no earlier chunk.
    pub(super) new_lanes: u32,
    /// Whether the other lanes are wrong, because the pass has already overwritten their inputs.
    pub(super) stores_only_new: bool,
}

/// Where a chunk goes.
#[derive(Clone, Copy)]
pub struct ChunkTarget<T> {
    pub(super) row: *mut T,
    /// The chunk's first column.
    pub(super) at: usize,
    pub(super) is_first_row: bool,
    pub(super) non_temporal: bool,
    pub(super) end: Option<ChunkEnd>,
}

/// One output of a pass. Nothing outside this crate can name it.
pub trait Output {
    type Element: Element;
    /// What it remembers along a row.
    type State<S: Simd>: Copy;
    const KIND: OutputKind;

    fn value(self) -> Self::Element;
    fn start<S: Simd>(simd: S) -> Self::State<S>;

    /// Stores or folds the next chunk of a row.
    ///
    /// # Safety
    /// The chunk must be filled. The target's row must meet the conditions of `PassArgs`.
    unsafe fn write<S: Simd, const TRANSPOSED: bool>(
        simd: S,
        state: &mut Self::State<S>,
        chunk: &Chunk<Self::Element>,
        target: ChunkTarget<Self::Element>,
    );
}

/// A value to store.
pub struct Stored<T>(pub T);

impl<T: Element> Output for Stored<T> {
    type Element = T;
    type State<S: Simd> = ();
    const KIND: OutputKind = OutputKind::Stored;

    #[inline(always)]
    fn value(self) -> T {
        self.0
    }

    #[inline(always)]
    fn start<S: Simd>(_: S) {}

    #[inline(always)]
    unsafe fn write<S: Simd, const TRANSPOSED: bool>(
        simd: S,
        _: &mut (),
        chunk: &Chunk<T>,
        target: ChunkTarget<T>,
    ) {
        // SAFETY: the row is exclusive, and has room for the chunk.
        let place = unsafe { &mut *target.row.add(target.at).cast::<Chunk<T>>() };
        match target.end {
            Some(end) if end.stores_only_new => store_lanes(end.new_lanes, *chunk, place),
            // SAFETY: such a row is aligned, and a fence follows the batches.
            _ if const { size_of::<T>() >= 4 && !TRANSPOSED } && target.non_temporal => unsafe {
                non_temporal::store::<false, _, _>(simd, chunk, place)
            },
            _ => *place = *chunk,
        }
    }
}

/// Stores the lanes in a mask, which are consecutive.
#[inline(never)]
fn store_lanes<T: Copy>(mask: u32, chunk: Chunk<T>, place: &mut Chunk<T>) {
    let lanes = mask.trailing_zeros() as usize..CHUNK - mask.leading_zeros() as usize;
    if mask != 0 {
        place[lanes.clone()].copy_from_slice(&chunk[lanes]);
    }
}

/// A tuple of [`Output`]s. Nothing outside this crate can name it.
pub trait Outputs {
    const TYPES: OutputTypes;
    const FOLDS_ROWS: bool;
    type Chunks;
    const UNINIT: Self::Chunks;
    type States<S: Simd>;

    fn set_lane(self, chunks: &mut Self::Chunks, lane: usize);
    fn start<S: Simd>(simd: S) -> Self::States<S>;

    /// Writes each chunk at a row and column. The pointers come with a mask of the non-temporal ones.
    ///
    /// # Safety
    /// As for [`Output::write`], and each output must have a pointer.
    unsafe fn write<S: Simd, const TRANSPOSED: bool>(
        simd: S,
        states: &mut Self::States<S>,
        chunks: &Self::Chunks,
        outputs: (&OutputPtrs, u32),
        at: [usize; 2],
        end: Option<ChunkEnd>,
    );
}

macro_rules! tuples {
    ($(($($T:ident $i:tt)*))*) => {$(
        impl<$($T: Output),*> Outputs for ($($T,)*) {
            const TYPES: OutputTypes = {
                let mut types = [None; MAX_OUTPUTS];
                $(types[$i] = Some(($T::Element::DTYPE, $T::KIND));)*
                types
            };
            const FOLDS_ROWS: bool = $(matches!($T::KIND, OutputKind::RowFold(_)))||*;
            type Chunks = ($(Chunk<$T::Element>,)*);
            const UNINIT: Self::Chunks = ($([MaybeUninit::<$T::Element>::uninit(); CHUNK],)*);
            type States<S: Simd> = ($($T::State<S>,)*);

            #[inline(always)]
            fn set_lane(self, chunks: &mut Self::Chunks, lane: usize) {
                $(chunks.$i[lane] = MaybeUninit::new(self.$i.value());)*
            }

            #[inline(always)]
            fn start<S: Simd>(simd: S) -> Self::States<S> {
                ($($T::start(simd),)*)
            }

            #[inline(always)]
            unsafe fn write<S: Simd, const TRANSPOSED: bool>(
                simd: S,
                states: &mut Self::States<S>,
                chunks: &Self::Chunks,
                (pointers, non_temporal): (&OutputPtrs, u32),
                [row, at]: [usize; 2],
                end: Option<ChunkEnd>,
            ) {
                // SAFETY: each output has a pointer, and this row of it exists.
                $(unsafe {
                    let pointer = pointers[$i].assume_init_ref();
                    let start = pointer.start.cast::<$T::Element>().cast_mut();
                    let (is_first_row, non_temporal) = (row == 0, non_temporal >> $i & 1 != 0);
                    let row = start.offset(row as isize * pointer.row);
                    let target = ChunkTarget { row, at, is_first_row, non_temporal, end };
                    $T::write::<S, TRANSPOSED>(simd, &mut states.$i, &chunks.$i, target);
                })*
            }
        }
    )*};
}

tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4));
