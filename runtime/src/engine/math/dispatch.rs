//! Choosing vector instructions at run time.

use fearless_simd::Level;

/// What the instructions in use can do. It is a constant wherever [`vectorized`] inlines its
/// closure, so branching on it costs nothing, and kernels need not be generic.
#[derive(Clone, Copy, Debug)]
pub struct Math {
    /// Whether a multiply-add is one instruction.
    pub(crate) fused: bool,
    /// The bytes in a vector register.
    pub(crate) vector_bytes: usize,
}

impl Math {
    /// For code outside [`vectorized`].
    pub const BASELINE: Self = Self { fused: cfg!(target_arch = "aarch64"), vector_bytes: 16 };
}

/// The best instructions that this CPU has.
#[inline]
pub(crate) fn level() -> Level {
    Level::new()
}

/// Evaluates `$body` with a `fearless_simd` token and a [`Math`], compiled once for each level
/// that is worth its build time: AVX-512, AVX2 and the target's baseline.
macro_rules! with_simd {
    (|$simd:pat_param, $math:pat_param| $body:expr) => {
        match $crate::engine::math::level() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            fearless_simd::Level::Avx512(token) => {
                $crate::engine::math::with_simd!(@wide token, 64, $simd, $math, $body)
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            fearless_simd::Level::Avx2(token) => {
                $crate::engine::math::with_simd!(@wide token, 32, $simd, $math, $body)
            }
            _ => fearless_simd::dispatch!(fearless_simd::Level::baseline(), token => {
                let ($simd, $math) = (token, $crate::engine::Math::BASELINE);
                $body
            }),
        }
    };
    (@wide $token:ident, $bytes:literal, $simd:pat_param, $math:pat_param, $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || {
            let ($simd, $math) = ($token, $crate::engine::Math { fused: true, vector_bytes: $bytes });
            $body
        })
    };
}
pub(crate) use with_simd;

/// Runs `body` compiled for this CPU. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce(Math) -> R) -> R {
    with_simd!(|_, math| body(math))
}
