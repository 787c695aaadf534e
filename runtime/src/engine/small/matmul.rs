//! Matmul of small matrices, without packing, and with the accumulators in registers.
//!
//! Floats use explicit vectors, since LLVM finds them only by luck in fully unrolled code.

use super::tile::{IN_FLIGHT, MAX_ACCUMULATORS, RegisterTile, splits, tile_height, tile_width};
use crate::engine::cpu::baseline;
use crate::engine::{Math, math::Number};
use fearless_simd::{Simd, SimdBase, SimdFloat, f32x4, f64x2};
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
use fearless_simd::{f32x8, f32x16, f64x4, f64x8};
use std::ops::Add;

/// Repeats `$body` for each `$at` below a constant of at most [`MAX_ACCUMULATORS`]. LLVM may keep a loop, and
/// the sums that it indexes would then live in memory.
macro_rules! unroll {
    ($at:ident < $count:expr => $body:block) => {
        unroll!($at, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($at:ident, $count:expr, $body:block, $($index:literal)*) => {{
        $(if const { $count > $index } {
            let $at: usize = $index;
            $body
        })*
    }};
}

/// The products of `LEN / (M * N)` pairs of matrices, `[M, K]` in `a` and `[K, N]` in `b`.
#[inline(always)]
pub fn matmul<T: Multiply, const M: usize, const K: usize, const N: usize, const LEN: usize>(
    m: Math,
    a: &[T],
    b: &[T],
) -> [T; LEN] {
    let mut out = [T::ZERO; LEN];
    for i in 0..LEN / (M * N) {
        let operands =
            SmallMatmul::<T, M, K, N> { a: &a[i * M * K..][..M * K], b: &b[i * K * N..][..K * N] };
        T::multiply(m, operands, &mut out[i * M * N..][..M * N]);
    }
    out
}

/// The operands of one matmul.
#[derive(Clone, Copy)]
pub struct SmallMatmul<'a, T, const M: usize, const K: usize, const N: usize> {
    a: &'a [T],
    b: &'a [T],
}

/// A number type, with its way to multiply matrices.
pub trait Multiply: Number {
    /// Puts the product in `out`, which holds zeros.
    #[inline(always)]
    fn multiply<const M: usize, const K: usize, const N: usize>(
        m: Math,
        operands: SmallMatmul<Self, M, K, N>,
        out: &mut [Self],
    ) {
        operands.in_scalars(m, out);
    }
}

macro_rules! multiply {
    ($($integer:ident)*; $($float:ident $narrow:ident $wide:ident $widest:ident),*) => {
        $(impl Multiply for $integer {})*
        $(impl Multiply for $float {
            #[inline(always)]
            fn multiply<const M: usize, const K: usize, const N: usize>(
                m: Math,
                operands: SmallMatmul<Self, M, K, N>,
                out: &mut [Self],
            ) {
                // A dot product that does not fill an AVX2 vector is quicker in scalars.
                if const { N == 1 && K * size_of::<Self>() < 32 } {
                    return operands.in_scalars(m, out);
                }
                #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
                if const { (if N == 1 { K } else { N } * size_of::<Self>()).is_multiple_of(64) }
                    && let Some(avx512) = m.level.as_avx512()
                {
                    return operands.in_vectors::<_, $wide<_>, $widest<_>>(avx512, out);
                }
                #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
                if let Some(avx2) = m.level.as_avx2() {
                    return operands.in_vectors::<_, $narrow<_>, $wide<_>>(avx2, out);
                }
                operands.in_vectors::<_, $narrow<_>, $narrow<_>>(baseline(), out);
            }
        })*
    };
}
multiply!(i8 i16 i32 i64 u8 u16 u32 u64; f32 f32x4 f32x8 f32x16, f64 f64x2 f64x4 f64x8);

impl<T: Number, const M: usize, const K: usize, const N: usize> SmallMatmul<'_, T, M, K, N> {
    #[inline(always)]
    fn in_scalars(self, m: Math, out: &mut [T]) {
        for i in 0..M {
            for k in 0..K {
                for j in 0..N {
                    out[i * N + j] =
                        m.mul_add(self.a[i * K + k], self.b[k * N + j], out[i * N + j]);
                }
            }
        }
    }

    #[inline(always)]
    fn in_vectors<S: Simd, Narrow, Wide>(self, simd: S, out: &mut [T])
    where
        Narrow: SimdFloat<S, Element = T>,
        Wide: SimdFloat<S, Element = T>,
    {
        if const { N == 1 } {
            self.gemv::<S, Wide>(simd, out);
        } else if const { N <= Narrow::LEN } {
            self.gemm::<S, Narrow>(simd, out);
        } else {
            // An `a` of up to four AVX2 vectors fits the spare registers. A larger one is reloaded.
            let a = if const { Wide::LEN > Narrow::LEN && M * K > 32 } {
                in_memory(self.a)
            } else {
                self.a
            };
            Self { a, ..self }.gemm::<S, Wide>(simd, out);
        }
    }

    /// GEMV: a dot product for each row, with vectors along `K`.
    #[inline(always)]
    fn gemv<S: Simd, V: SimdFloat<S, Element = T>>(self, simd: S, out: &mut [T]) {
        // The processor overlaps the work of several rows, so only a matrix with few rows needs
        // more than one accumulator for each.
        let splits = const { splits(M.div_ceil(4), K / V::LEN) };
        let stride = splits * V::LEN;
        for (i, result) in out.iter_mut().enumerate() {
            let row = &self.a[i * K..][..K];
            let mut sums = [V::splat(simd, T::ZERO); IN_FLIGHT];
            for step in 0..K / stride {
                for (split, sum) in sums[..splits].iter_mut().enumerate() {
                    let k = step * stride + split * V::LEN;
                    let (a, b): (V, V) =
                        (load(simd, row, k, V::LEN), load(simd, self.b, k, V::LEN));
                    *sum = a.mul_add(b, *sum);
                }
            }
            for (split, sum) in sums[..(K % stride).div_ceil(V::LEN)].iter_mut().enumerate() {
                let k = K / stride * stride + split * V::LEN;
                let (a, b): (V, V) = (load(simd, row, k, K - k), load(simd, self.b, k, K - k));
                *sum = a.mul_add(b, *sum);
            }
            *result = pairwise_sum(&sums, 0, 1, splits).reduce_sum();
        }
    }

    /// Covers the result with tiles of nearly equal size, with vectors along `N`.
    #[inline(always)]
    fn gemm<S: Simd, V: SimdFloat<S, Element = T>>(self, simd: S, out: &mut [T]) {
        let width = const { tile_width(M, N, V::LEN) };
        for tile in 0..N / width {
            self.strip::<S, V, false>(simd, tile * width, out);
        }
        if const { !N.is_multiple_of(tile_width(M, N, V::LEN)) } {
            self.strip::<S, V, true>(simd, N / width * width, out);
        }
    }

    /// The tiles that start at one column; `RIGHT` says that the edge cuts them short.
    #[inline(always)]
    fn strip<S: Simd, V: SimdFloat<S, Element = T>, const RIGHT: bool>(
        self,
        simd: S,
        left: usize,
        out: &mut [T],
    ) {
        let height = const { tile_height(M, N, V::LEN) };
        for tile in 0..M / height {
            self.tile::<S, V, RIGHT, false>(simd, tile * height, left, out);
        }
        if const { !M.is_multiple_of(tile_height(M, N, V::LEN)) } {
            self.tile::<S, V, RIGHT, true>(simd, M / height * height, left, out);
        }
    }

    #[inline(always)]
    fn tile<S: Simd, V: SimdFloat<S, Element = T>, const RIGHT: bool, const BOTTOM: bool>(
        self,
        simd: S,
        top: usize,
        left: usize,
        out: &mut [T],
    ) {
        macro_rules! shape {
            () => {
                RegisterTile::new(M, K, N, V::LEN, RIGHT, BOTTOM)
            };
        }
        let RegisterTile { width, columns, size, splits } = const { shape!() };
        let (a, b) = (&self.a[top * K..], &self.b[left..]);
        // Adding to -0 changes nothing, so the first step of an unrolled sum is just a product.
        let mut sums = [V::splat(simd, T::ZERO.times(T::ZERO.minus(T::ONE))); MAX_ACCUMULATORS];
        macro_rules! accumulate {
            ($first:expr, $count:expr) => {
                unroll!(at < $count * shape!().size => {
                    let (i, j) = (at % size / columns, at % columns * V::LEN);
                    let k = $first + at / size;
                    let row: V = load(simd, b, k * N + j, width - j);
                    sums[at] = V::splat(simd, a[i * K + k]).mul_add(row, sums[at]);
                })
            };
        }
        for step in 0..K / splits {
            accumulate!(step * splits, shape!().splits);
        }
        accumulate!(K / splits * splits, K % shape!().splits);
        unroll!(at < shape!().size => {
            let (i, j) = (at / columns, at % columns * V::LEN);
            let (sum, len) = (pairwise_sum(&sums, at, size, splits), V::LEN.min(width - j));
            out[(top + i) * N + left + j..][..len].copy_from_slice(&sum.as_slice()[..len]);
        });
    }
}

/// The sum, pairwise, of 1, 2, 4 or 8 vectors that are `step` apart.
#[inline(always)]
fn pairwise_sum<V: Copy + Add<Output = V>>(
    sums: &[V],
    first: usize,
    step: usize,
    count: usize,
) -> V {
    let mut terms = [sums[first]; IN_FLIGHT];
    for i in 1..count {
        terms[i] = sums[first + i * step];
    }
    for half in [4, 2, 1] {
        if half < count {
            for i in 0..half {
                terms[i] = terms[i] + terms[i + half];
            }
        }
    }
    terms[0]
}

/// Up to `len` elements from `start` on, then zeros. Reading no further than the row lets the
/// processor forward the stores that have just written it.
#[inline(always)]
fn load<S: Simd, V: SimdBase<S, Element: Number>>(
    simd: S,
    x: &[V::Element],
    start: usize,
    len: usize,
) -> V {
    if len >= V::LEN {
        return V::from_slice(simd, &x[start..][..V::LEN]);
    }
    V::from_fn(
        simd,
        #[inline(always)]
        |lane| if lane < len { x[start + lane] } else { Number::ZERO },
    )
}

/// `x`, with its origin hidden from LLVM, which would otherwise keep the elements in registers.
/// Broadcasting one from there takes two shuffles, and from memory none. Unlike `black_box`, this
/// lets other loads move past it. Without it, two chained 8x8 matmuls took 1.3 times as long in `f32`
/// and 1.4 times in `f64`, with AVX2.
#[inline(always)]
fn in_memory<T>(x: &[T]) -> &[T] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the assembly is empty, so the address and length are those of `x`.
    unsafe {
        let mut address = x.as_ptr().expose_provenance();
        std::arch::asm!(
            "/* {} */",
            inout(reg) address,
            options(pure, nomem, nostack, preserves_flags),
        );
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), x.len())
    }
    #[cfg(not(target_arch = "x86_64"))]
    x
}
