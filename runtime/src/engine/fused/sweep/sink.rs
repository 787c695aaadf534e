//! What a pass does with the values that it computes: it keeps them, or has `folds` join them.

use super::pass::{CHUNKS, Gait, LANES, MAX_SINKS};
use crate::Element;
use crate::engine::DType;
use crate::engine::cpu::non_temporal;
use crate::engine::fused::Reduction;
use crate::engine::fused::masked::Mask;
use crate::engine::fused::tile::Operand;
use fearless_simd::Simd;
use std::mem::MaybeUninit;

pub(super) type Chunk<T> = [MaybeUninit<T>; LANES];
pub(super) type Targets = [MaybeUninit<Operand>; MAX_SINKS];

/// The type and role of each of a pass's results.
pub type Kinds = [Option<(DType, Role)>; MAX_SINKS];

/// What becomes of a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Keep,
    /// Each row is folded to one value.
    Across,
    /// Each row is joined into a row of partial results for the columns.
    Down(Reduction),
}

/// How a chunk at the end of a row differs from the others.
#[derive(Clone, Copy)]
pub enum Ending {
    None,
    Last {
        /// A bit for each lane that is in the row and in no earlier chunk.
        fresh: u32,
        /// Whether the others must not be stored, since the pass reads what it overwrites.
        only_fresh: bool,
    },
    /// Only these columns are in the row, and there is no room for the others. Earlier strips
    /// have left their fold as the result.
    Masked(Mask),
}

impl Ending {
    /// A bit for each lane that counts, unless all do.
    #[inline(always)]
    pub(super) fn fresh(self) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Last { fresh, .. } => Some(fresh),
            Self::Masked(columns) => Some(columns.bits()),
        }
    }
}

/// Where a chunk goes.
#[derive(Clone, Copy)]
pub struct Spot<T> {
    pub(super) row: *mut T,
    /// The chunk's first column.
    pub(super) at: usize,
    /// Whether the row is its batch's first.
    pub(super) is_top: bool,
    pub(super) uncached: bool,
}

/// A value to store.
pub struct Keep<T>(pub T);

/// One result of a pass. Nothing outside this crate can name it.
pub trait Sink {
    type Element: Element;
    /// What it remembers along a row.
    type State<S: Simd>: Copy;
    const ROLE: Role;

    fn value(self) -> Self::Element;
    fn start<S: Simd>(simd: S) -> Self::State<S>;

    /// Takes the next chunk of a row.
    ///
    /// # Safety
    /// The chunk must be filled. The row must be exclusive, and have room for it or for the fold,
    /// and be initialised if it holds partial results.
    /// If it is `uncached`, the chunk's place must be aligned to 16 bytes.
    unsafe fn take<S: Simd, const GAIT: Gait>(
        simd: S,
        state: &mut Self::State<S>,
        chunk: &Chunk<Self::Element>,
        spot: Spot<Self::Element>,
        ending: Ending,
    );
}

impl<T: Element> Sink for Keep<T> {
    type Element = T;
    type State<S: Simd> = ();
    const ROLE: Role = Role::Keep;

    #[inline(always)]
    fn value(self) -> T {
        self.0
    }

    #[inline(always)]
    fn start<S: Simd>(_: S) {}

    #[inline(always)]
    unsafe fn take<S: Simd, const GAIT: Gait>(
        simd: S,
        _: &mut (),
        chunk: &Chunk<T>,
        Spot { row, at, uncached, .. }: Spot<T>,
        ending: Ending,
    ) {
        if let Ending::Masked(columns) = ending {
            // SAFETY: the caller vouches for those columns.
            return unsafe { columns.store(chunk, row.add(at)) };
        }
        // SAFETY: the caller vouches for the room.
        let place = unsafe { &mut *row.add(at).cast::<Chunk<T>>() };
        match ending {
            Ending::Last { fresh, only_fresh: true } => keep_some(fresh, *chunk, place),
            // SAFETY: the caller vouches for the alignment.
            _ if const { size_of::<T>() >= 4 && GAIT == CHUNKS } && uncached => unsafe {
                non_temporal::store::<false, _, _>(simd, chunk, place)
            },
            _ => *place = *chunk,
        }
    }
}

#[inline(never)]
fn keep_some<T: Copy>(fresh: u32, chunk: Chunk<T>, place: &mut Chunk<T>) {
    let lanes = fresh.trailing_zeros() as usize..LANES - fresh.leading_zeros() as usize;
    if fresh != 0 {
        place[lanes.clone()].copy_from_slice(&chunk[lanes]);
    }
}

/// A tuple of sinks. Nothing outside this crate can name it.
pub trait Sinks {
    const KINDS: Kinds;
    /// Whether any of them folds across.
    const FOLDS: bool;
    type Chunks;
    const EMPTY: Self::Chunks;
    const ZEROS: Self::Chunks;
    type States<S: Simd>;

    fn put(self, chunks: &mut Self::Chunks, lane: usize);
    fn start<S: Simd>(simd: S) -> Self::States<S>;

    /// # Safety
    /// As for [`Sink::take`], with this row of each target.
    unsafe fn take<S: Simd, const GAIT: Gait>(
        simd: S,
        states: &mut Self::States<S>,
        chunks: &Self::Chunks,
        targets: (&Targets, u32),
        at: [usize; 2],
        ending: Ending,
    );
}

macro_rules! tuples {
    ($(($($T:ident $i:tt)*))*) => {$(
        impl<$($T: Sink),*> Sinks for ($($T,)*) {
            const KINDS: Kinds = {
                let mut types = [None; MAX_SINKS];
                $(types[$i] = Some(($T::Element::DTYPE, $T::ROLE));)*
                types
            };
            const FOLDS: bool = $(matches!($T::ROLE, Role::Across))||*;
            type Chunks = ($(Chunk<$T::Element>,)*);
            const EMPTY: Self::Chunks = ($([MaybeUninit::<$T::Element>::uninit(); LANES],)*);
            const ZEROS: Self::Chunks = ($([MaybeUninit::<$T::Element>::zeroed(); LANES],)*);
            type States<S: Simd> = ($($T::State<S>,)*);

            #[inline(always)]
            fn put(self, chunks: &mut Self::Chunks, lane: usize) {
                $(chunks.$i[lane] = MaybeUninit::new(self.$i.value());)*
            }

            #[inline(always)]
            fn start<S: Simd>(simd: S) -> Self::States<S> {
                ($($T::start(simd),)*)
            }

            #[inline(always)]
            unsafe fn take<S: Simd, const GAIT: Gait>(
                simd: S,
                states: &mut Self::States<S>,
                chunks: &Self::Chunks,
                (targets, uncached): (&Targets, u32),
                [row, at]: [usize; 2],
                ending: Ending,
            ) {
                // SAFETY: the caller's promise is passed on.
                $(unsafe {
                    let target = targets[$i].assume_init_ref();
                    let start = target.start.cast::<$T::Element>().cast_mut();
                    let (is_top, uncached) = (row == 0, uncached >> $i & 1 != 0);
                    let row = start.offset(row as isize * target.row);
                    let spot = Spot { row, at, is_top, uncached };
                    $T::take::<S, GAIT>(simd, &mut states.$i, &chunks.$i, spot, ending);
                })*
            }
        }
    )*};
}

tuples!((A 0) (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4));
