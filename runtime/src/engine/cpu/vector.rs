//! The vector types and tile sizes that every kernel shares.

use super::with_simd;
use crate::Element;
use fearless_simd::{Bytes, Simd, SimdBase, SimdFloat, SimdFloatElement};

/// `f32` or `f64`.
pub(crate) trait Real: Element + SimdFloatElement {
    /// A whole register.
    type Wide<S: Simd>: SimdFloat<S, Element = Self>;
    /// The distance from 1 to the next number.
    const EPSILON: f64;

    fn nearest(x: f64) -> Self;
    fn widened(self) -> f64;
    fn magnitude(self) -> Self;
    fn root(self) -> Self;
}

macro_rules! real {
    ($ty:ty, $wide:ident) => {
        impl Real for $ty {
            type Wide<S: Simd> = S::$wide;
            const EPSILON: f64 = <$ty>::EPSILON as f64;

            #[inline(always)]
            fn nearest(x: f64) -> Self {
                x as $ty
            }

            #[inline(always)]
            fn widened(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn root(self) -> Self {
                self.sqrt()
            }
        }
    };
}
real!(f32, f32s);
real!(f64, f64s);

/// The most lanes that a vector has on any CPU.
pub(crate) const MAX_LANES: usize = 16;

/// The rows of a tile of the result that is summed in registers.
pub(crate) const TILE_ROWS: usize = 6;

/// The vectors across a tile: as many as leave registers for a row of `b` and an element of `a`.
pub(crate) const fn tile_vectors<V>() -> usize {
    let registers = if size_of::<V>() == 64 || cfg!(target_arch = "aarch64") { 32 } else { 16 };
    (registers - 1) / (TILE_ROWS + 1)
}

/// The widths, in elements, that this CPU works in.
#[derive(Clone, Copy)]
pub(crate) struct Widths {
    /// Of a vector.
    pub lanes: usize,
    /// Of a tile, and so of a packed panel of `b`. It is a power of two.
    pub panel: usize,
}

impl Widths {
    #[inline]
    pub fn of<T: Real>() -> Self {
        with_simd!(|simd, _| Self::at::<_, T>(simd))
    }

    #[inline(always)]
    fn at<S: Simd, T: Real>(_: S) -> Self {
        let lanes = T::Wide::<S>::LEN;
        Self { lanes, panel: lanes * tile_vectors::<T::Wide<S>>() }
    }
}

/// # Safety
/// A vector's worth of elements must be readable.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise. The array is aligned as its elements are.
    V::load_array_ref(simd, unsafe { &*from.cast() })
}

/// # Safety
/// A vector's worth of elements must be writable.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: the caller's promise. The array is aligned as its elements are.
    unsafe { to.cast::<V::Array>().write(vector.to_array()) }
}

/// A vector whose greatest lane has the bits of the greatest magnitude among `len` floats. As integers
/// magnitudes keep their order, and NaN is the greatest.
///
/// # Safety
/// So many elements must be readable.
#[inline(always)]
pub(crate) unsafe fn magnitude_bits<S: Simd>(simd: S, from: *const f32, len: usize) -> S::i32s {
    let lanes = S::f32s::LEN;
    // SAFETY: each element and vector is among those. The last vector overlaps the one before.
    unsafe {
        if len < lanes {
            let most = (0..len).fold(0, |most, at| most.max((*from.add(at)).abs().to_bits()));
            return S::i32s::splat(simd, most as i32);
        }
        let last: S::f32s = load(simd, from.add(len - lanes));
        let (mut most, mut at) = (last.abs().bitcast::<S::i32s>(), 0);
        while at + lanes < len {
            most = most.max(load::<S, S::f32s>(simd, from.add(at)).abs().bitcast::<S::i32s>());
            at += lanes;
        }
        most
    }
}

/// Transposes the first `V::LEN` vectors.
#[inline(always)]
pub(crate) fn transpose<S: Simd, V: SimdBase<S>>(square: &mut [V; MAX_LANES]) {
    transpose_rows(square, V::LEN);
}

/// Transposes a matrix whose rows are the first `count` vectors, and stores the result in the same
/// vectors in row-major order. `count` is a constant power of two, and at most 16.
#[inline(always)]
pub(crate) fn transpose_rows<S: Simd, V: SimdBase<S>, const N: usize>(
    rows: &mut [V; N],
    count: usize,
) {
    // Written out, since the optimiser leaves a loop over the stages rolled.
    macro_rules! stages {
        ($($lanes:literal)*) => {$(
            if count >= $lanes {
                let before = *rows;
                for i in 0..count / 2 {
                    (rows[2 * i], rows[2 * i + 1]) = before[i].interleave(before[i + count / 2]);
                }
            }
        )*};
    }
    stages!(2 4 8 16);
}

/// `std::array::from_fn` for `Copy` elements, of which there is at least one. That function's guards
/// against a panic would be compiled for every kernel at every level, which is slow.
#[inline(always)]
pub(crate) fn array_of<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    let (mut array, mut at) = ([element(0); N], 1);
    while at < N {
        array[at] = element(at);
        at += 1;
    }
    array
}
