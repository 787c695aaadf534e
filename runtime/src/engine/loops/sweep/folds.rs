//! The sinks that join values along rows or down columns. NaN propagates.

use super::super::Reduction;
use super::super::across::join;
use super::super::number::{Join, MAX, Number, SUM};
use super::pass::LANES;
use super::sink::{Chunk, Ending, Role, Sink};
use crate::Element;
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
    ending: Option<Ending>,
) -> [T::Vector<S>; 2] {
    // SAFETY: the caller has filled it.
    let chunk = unsafe { &*chunk.as_ptr().cast::<[T; LANES]>() };
    let a = T::Vector::<S>::from_slice(simd, &chunk[first..][..T::LEN]);
    let b = T::Vector::<S>::from_slice(simd, &chunk[first + T::LEN..][..T::LEN]);
    let Some(Ending { fresh, .. }) = ending else { return [a, b] };
    let identity = T::Vector::<S>::splat(simd, T::IDENTITIES[JOIN as usize]);
    let mask = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask;
    let a = mask(simd, (fresh >> first).into()).select(a, identity);
    [a, mask(simd, (fresh >> (first + T::LEN)).into()).select(b, identity)]
}

impl<T: Foldable, const JOIN: Join> Sink for Across<T, JOIN> {
    type Element = T;
    /// The lanes so far, those that have met NaN, and the sum of earlier segments.
    type State<S: Simd> = (T::Vector<S>, <T::Vector<S> as SimdBase<S>>::Mask, f64);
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
    unsafe fn take<S: Simd>(
        simd: S,
        (lanes, nan, total): &mut Self::State<S>,
        chunk: &Chunk<T>,
        (result, at, _): (*mut T, usize, bool),
        ending: Option<Ending>,
    ) {
        let mut first = 0;
        while first < LANES {
            // SAFETY: the caller has filled the chunk.
            let [a, b] = unsafe { pair::<S, T, JOIN>(simd, chunk, first, ending) };
            if const { JOIN != SUM } {
                *nan |= a.is_nan() | b.is_nan();
            }
            *lanes = join::<S, _, JOIN>(*lanes, join::<S, _, JOIN>(a, b));
            first += 2 * T::LEN;
        }
        if ending.is_some() {
            let value = match JOIN {
                SUM if at < SEGMENT - LANES => lanes.reduce_sum(),
                SUM => T::narrowed(*total + lanes.reduce_sum().into()),
                _ if nan.any_true() => T::narrowed(f64::NAN),
                MAX => lanes.reduce_max(),
                _ => lanes.reduce_min(),
            };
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
    unsafe fn take<S: Simd>(
        simd: S,
        _: &mut (),
        chunk: &Chunk<T>,
        (row, at, _): (*mut T, usize, bool),
        ending: Option<Ending>,
    ) {
        // SAFETY: the caller vouches for the partial results.
        let (partials, mut first) = (unsafe { &mut *row.add(at).cast::<[T; LANES]>() }, 0);
        while first < LANES {
            // SAFETY: the caller has filled the chunk.
            for new in unsafe { pair::<S, T, JOIN>(simd, chunk, first, ending) } {
                let place = &mut partials[first..][..T::LEN];
                let old = T::Vector::<S>::from_slice(simd, place);
                let joined = match JOIN {
                    SUM => old + new,
                    MAX => (new.simd_gt(old) | new.is_nan()).select(new, old),
                    _ => (new.simd_lt(old) | new.is_nan()).select(new, old),
                };
                joined.store_slice(place);
                first += T::LEN;
            }
        }
    }
}
