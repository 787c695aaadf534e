//! The outputs that reduce values along rows or down columns. NaN propagates.

use super::outputs::{Chunk, ChunkEnd, ChunkTarget, Output, OutputKind};
use super::pass::CHUNK;
use crate::engine::fused::Reduction;
use crate::engine::fused::combine::{FoldFloat, FoldOp, LaneFold, MAX, SUM};
use fearless_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};

/// A row's sum moves to an `f64` total after this many terms, which are 128 additions for each
/// lane. That keeps long rows accurate, at the cost of one horizontal sum.
const SEGMENT: usize = 128 * CHUNK;

/// A value that is reduced with the rest of its row, by [`SUM`], [`MAX`] or [`MIN`](crate::engine::MIN).
pub struct RowFold<T, const OP: FoldOp>(pub T);
/// A value that is reduced with the rest of its column, likewise.
pub struct ColumnFold<T, const OP: FoldOp>(pub T);

impl<T: FoldFloat, const OP: FoldOp> Output for RowFold<T, OP> {
    type Element = T;
    /// The fold of this segment, and the sum of earlier ones.
    type State<S: Simd> = (LaneFold<S, T::Vector<S>, OP>, f64);
    const KIND: OutputKind = OutputKind::RowFold(Reduction::ALL[OP as usize]);

    #[inline(always)]
    fn value(self) -> T {
        self.0
    }

    #[inline(always)]
    fn start<S: Simd>(simd: S) -> Self::State<S> {
        (LaneFold::new(simd), 0.0)
    }

    #[inline(always)]
    unsafe fn write<S: Simd, const TRANSPOSED: bool>(
        simd: S,
        (fold, total): &mut Self::State<S>,
        chunk: &Chunk<T>,
        ChunkTarget { row, at, is_first_row, end, .. }: ChunkTarget<T>,
    ) {
        if const { TRANSPOSED } {
            // SAFETY: all rows share one row of results, which the first of them initialises.
            return unsafe {
                fold_columns::<S, T, OP>(simd, chunk, row.add(at), is_first_row, end)
            };
        }
        let mut first = 0;
        while first < CHUNK {
            // SAFETY: the chunk is filled.
            let [a, b] = unsafe { load_pair::<S, T, OP>(simd, chunk, first, end) };
            fold.push(a, b);
            first += 2 * T::LANES;
        }
        if end.is_some() {
            let mut value = fold.finish();
            if const { OP == SUM } && at >= SEGMENT - CHUNK {
                value = add_in_f64(*total, value);
            }
            // SAFETY: the row has room for one result.
            unsafe { row.write(value) };
        } else if const { OP == SUM } && at % SEGMENT == SEGMENT - CHUNK {
            *total += std::mem::replace(fold, LaneFold::new(simd)).finish().into();
        }
    }
}

impl<T: FoldFloat, const OP: FoldOp> Output for ColumnFold<T, OP> {
    type Element = T;
    type State<S: Simd> = ();
    const KIND: OutputKind = OutputKind::ColumnFold(Reduction::ALL[OP as usize]);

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
        ChunkTarget { row, at, end, .. }: ChunkTarget<T>,
    ) {
        // SAFETY: the chunk is filled, and the row holds initialised partial results.
        unsafe { fold_columns::<S, T, OP>(simd, chunk, row.add(at), false, end) }
    }
}

/// A function of its own, or LLVM would compute it for every row and then select.
#[cold]
#[inline(never)]
fn add_in_f64<T: FoldFloat>(total: f64, value: T) -> T {
    T::of(total + value.into())
}

/// Two vectors of a chunk from lane `first` on, with the identity in the lanes that are not new.
///
/// # Safety
/// The chunk must be filled.
#[inline(always)]
unsafe fn load_pair<S: Simd, T: FoldFloat, const OP: FoldOp>(
    simd: S,
    chunk: &Chunk<T>,
    first: usize,
    end: Option<ChunkEnd>,
) -> [T::Vector<S>; 2] {
    // SAFETY: the chunk is filled.
    let chunk = unsafe { &*chunk.as_ptr().cast::<[T; CHUNK]>() };
    let a = T::Vector::<S>::from_slice(simd, &chunk[first..][..T::LANES]);
    let b = T::Vector::<S>::from_slice(simd, &chunk[first + T::LANES..][..T::LANES]);
    let Some(ChunkEnd { new_lanes, .. }) = end else { return [a, b] };
    let identity = T::Vector::<S>::splat(simd, T::IDENTITIES[OP as usize]);
    let mask = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask;
    let a = mask(simd, (new_lanes >> first).into()).select(a, identity);
    [a, mask(simd, (new_lanes >> (first + T::LANES)).into()).select(b, identity)]
}

/// Combines a chunk into as many partial results, or initialises them if it `is_first`.
///
/// # Safety
/// The chunk must be filled. `partials` must be exclusive, and initialised unless it is the first.
#[inline(always)]
unsafe fn fold_columns<S: Simd, T: FoldFloat, const OP: FoldOp>(
    simd: S,
    chunk: &Chunk<T>,
    partials: *mut T,
    is_first: bool,
    end: Option<ChunkEnd>,
) {
    // A repeated lane of the first row is initialised again, so it needs its value again.
    let end = end.map(|end| if is_first { ChunkEnd { new_lanes: u32::MAX, ..end } } else { end });
    // SAFETY: the chunk is filled, and the partial results are read only if they are initialised.
    unsafe {
        let partials = partials.cast::<[T; CHUNK]>();
        let mut all = if is_first { [T::IDENTITIES[OP as usize]; CHUNK] } else { *partials };
        let mut first = 0;
        while first < CHUNK {
            for new in load_pair::<S, T, OP>(simd, chunk, first, end) {
                let place = &mut all[first..][..T::LANES];
                let old = T::Vector::<S>::from_slice(simd, place);
                // Selecting `old` would become a masked store, which is slow.
                let (is_nan, nan) =
                    (old.is_nan() | new.is_nan(), SimdBase::splat(simd, T::of(f64::NAN)));
                match OP {
                    SUM => old + new,
                    MAX => is_nan.select(nan, new.max(old)),
                    _ => is_nan.select(nan, new.min(old)),
                }
                .store_slice(place);
                first += T::LANES;
            }
        }
        partials.write(all);
    }
}
