//! The sinks that join values along rows or down columns. NaN propagates.

use super::pass::{Gait, LANES, SHORT, TURNED};
use super::sink::{Chunk, Ending, Role, Sink, Spot};
use crate::Element;
use crate::engine::fused::Reduction;
use crate::engine::fused::across::join;
use crate::engine::fused::masked::MASKED;
use crate::engine::fused::number::{Join, MAX, Number, SUM};
use fearless_simd::{Select, Simd, SimdBase, SimdFloat, SimdFloatElement, SimdMask, f32x16, f64x8};

/// A sum moves to a wider total after this many terms, which keeps long rows accurate.
const SEGMENT: usize = 4096;

/// A value that is joined with the rest of its row, by [`SUM`], [`MAX`] or [`MIN`](crate::engine::MIN).
pub struct Across<T, const JOIN: Join>(pub T);
/// A value that is joined with the rest of its column, likewise.
pub struct Down<T, const JOIN: Join>(pub T);

/// A float, with the vector that folds it. That has 512 bits on every CPU.
pub trait Foldable: Element + SimdFloatElement + Into<f64> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    const IDENTITIES: [Self; 4];
    const LEN: usize = 64 / size_of::<Self>();
    fn narrowed(wide: f64) -> Self;
    fn joined<const JOIN: Join>(self, other: Self) -> Self;
}

macro_rules! foldable {
    ($($T:ident $Vector:ident),*) => {$(
        impl Foldable for $T {
            type Vector<S: Simd> = $Vector<S>;
            const IDENTITIES: [Self; 4] = <$T as Number>::IDENTITIES;

            #[inline(always)]
            fn narrowed(wide: f64) -> Self {
                wide as $T
            }

            #[inline(always)]
            fn joined<const JOIN: Join>(self, other: Self) -> Self {
                self.join::<JOIN>(other)
            }
        }
    )*};
}
foldable!(f32 f32x16, f64 f64x8);

/// Two vectors of a chunk from lane `first`, with the identity in the lanes that do not count.
///
/// # Safety
/// The chunk must be filled.
#[inline(always)]
unsafe fn pair<S: Simd, T: Foldable, const JOIN: Join>(
    simd: S,
    chunk: &Chunk<T>,
    first: usize,
    fresh: Option<u32>,
) -> [T::Vector<S>; 2] {
    // SAFETY: the caller has filled it.
    let chunk = unsafe { &*chunk.as_ptr().cast::<[T; LANES]>() };
    let a = T::Vector::<S>::from_slice(simd, &chunk[first..][..T::LEN]);
    let b = T::Vector::<S>::from_slice(simd, &chunk[first + T::LEN..][..T::LEN]);
    let Some(fresh) = fresh else { return [a, b] };
    let identity = T::Vector::<S>::splat(simd, T::IDENTITIES[JOIN as usize]);
    let mask = Flags::<S, T>::from_bitmask;
    let a = mask(simd, (fresh >> first).into()).select(a, identity);
    [a, mask(simd, (fresh >> (first + T::LEN)).into()).select(b, identity)]
}

/// A flag for each lane of a vector.
type Flags<S, T> = <<T as Foldable>::Vector<S> as SimdBase<S>>::Mask;

/// A function of its own, or LLVM would compute it for every row and then choose.
#[cold]
#[inline(never)]
fn widely_added<T: Foldable>(total: f64, value: T) -> T {
    T::narrowed(total + value.into())
}

/// Joins the lanes. Vectors' own maximum and minimum forget which have met `nan`.
#[inline(always)]
fn collapse<S: Simd, T: Foldable, const JOIN: Join>(lanes: T::Vector<S>, nan: Flags<S, T>) -> T {
    match JOIN {
        SUM => lanes.reduce_sum(),
        _ if nan.any_true() => T::narrowed(f64::NAN),
        MAX => lanes.reduce_max(),
        _ => lanes.reduce_min(),
    }
}

impl<T: Foldable, const JOIN: Join> Sink for Across<T, JOIN> {
    type Element = T;
    /// The lanes so far, those that have met NaN, and the sum of earlier segments.
    type State<S: Simd> = (T::Vector<S>, Flags<S, T>, f64);
    const ROLE: Role = Role::Across;

    #[inline(always)]
    fn value(self) -> T {
        self.0
    }

    #[inline(always)]
    fn start<S: Simd>(simd: S) -> Self::State<S> {
        (SimdBase::splat(simd, T::IDENTITIES[JOIN as usize]), SimdMask::splat(simd, false), 0.0)
    }

    #[inline(always)]
    unsafe fn take<S: Simd, const GAIT: Gait>(
        simd: S,
        (lanes, nan, total): &mut Self::State<S>,
        chunk: &Chunk<T>,
        Spot { row: result, at, is_top, .. }: Spot<T>,
        ending: Ending,
    ) {
        if const { GAIT == TURNED } {
            // SAFETY: the batch's top row begins the results, and the others find them.
            return unsafe { join_down::<S, T, JOIN>(simd, chunk, result.add(at), is_top, ending) };
        }
        if const { GAIT == SHORT } {
            // SAFETY: the caller's promise is passed on.
            return unsafe { join_strip::<S, T, JOIN>(simd, chunk, result, at == 0, ending) };
        }
        let mut first = 0;
        while first < LANES {
            // SAFETY: the caller has filled the chunk.
            let [a, b] = unsafe { pair::<S, T, JOIN>(simd, chunk, first, ending.fresh()) };
            if const { JOIN != SUM } {
                *nan |= a.is_nan() | b.is_nan();
            }
            *lanes = join::<S, _, JOIN>(*lanes, join::<S, _, JOIN>(a, b));
            first += 2 * T::LEN;
        }
        if ending.fresh().is_some() {
            let mut value = collapse::<S, T, JOIN>(*lanes, *nan);
            if const { JOIN == SUM } && at >= SEGMENT - LANES {
                value = widely_added(*total, value);
            }
            // SAFETY: the caller vouches for the room.
            unsafe { result.write(value) };
        } else if const { JOIN == SUM } && at % SEGMENT == SEGMENT - LANES {
            *total += std::mem::replace(lanes, Self::start(simd).0).reduce_sum().into();
        }
    }
}

impl<T: Foldable, const JOIN: Join> Sink for Down<T, JOIN> {
    type Element = T;
    type State<S: Simd> = ();
    const ROLE: Role = Role::Down(match JOIN {
        SUM => Reduction::Sum,
        MAX => Reduction::Max,
        _ => Reduction::Min,
    });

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
        Spot { row, at, .. }: Spot<T>,
        ending: Ending,
    ) {
        // SAFETY: the caller's promise is passed on.
        unsafe { join_down::<S, T, JOIN>(simd, chunk, row.add(at), false, ending) }
    }
}

/// Joins a chunk into partial results, which it `begins` if there are none yet.
///
/// # Safety
/// The chunk must be filled. `partials` must be exclusive, and initialised unless it begins them.
#[inline(always)]
unsafe fn join_down<S: Simd, T: Foldable, const JOIN: Join>(
    simd: S,
    chunk: &Chunk<T>,
    partials: *mut T,
    begins: bool,
    ending: Ending,
) {
    // Lanes that are begun twice get the same value twice.
    let fresh = ending.fresh().map(|fresh| if begins { u32::MAX } else { fresh });
    // SAFETY: the caller vouches for the chunk and for the partial results.
    unsafe {
        let partials = partials.cast::<[T; LANES]>();
        let mut joined = if begins { [T::IDENTITIES[JOIN as usize]; LANES] } else { *partials };
        let mut first = 0;
        while first < LANES {
            for new in pair::<S, T, JOIN>(simd, chunk, first, fresh) {
                let place = &mut joined[first..][..T::LEN];
                let old = T::Vector::<S>::from_slice(simd, place);
                match JOIN {
                    SUM => old + new,
                    MAX => (new.simd_gt(old) | new.is_nan()).select(new, old),
                    _ => (new.simd_lt(old) | new.is_nan()).select(new, old),
                }
                .store_slice(place);
                first += T::LEN;
            }
        }
        partials.write(joined);
    }
}

/// Folds a row's part of a strip into its result, which it `begins` if there is none yet.
///
/// # Safety
/// The chunk must be filled. `result` must be exclusive, and initialised unless it is begun.
#[inline(always)]
unsafe fn join_strip<S: Simd, T: Foldable, const JOIN: Join>(
    simd: S,
    chunk: &Chunk<T>,
    result: *mut T,
    begins: bool,
    ending: Ending,
) {
    // SAFETY: the caller vouches for the chunk and for the result.
    unsafe {
        let [a, b] = pair::<S, T, JOIN>(simd, chunk, 0, ending.fresh());
        let is_pair = T::LEN < MASKED;
        let lanes = if is_pair { join::<S, _, JOIN>(a, b) } else { a };
        let value = collapse::<S, T, JOIN>(lanes, a.is_nan() | b.is_nan());
        result.write(if begins { value } else { T::joined::<JOIN>(*result, value) });
    }
}
