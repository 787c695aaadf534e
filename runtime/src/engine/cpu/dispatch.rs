//! Choosing vector instructions at run time.

use fearless_simd::{Level, Simd};
use std::cell::Cell;

/// What the instructions in use can do. It is a constant wherever [`vectorized`] inlines its
/// closure, so branching on it costs nothing, and kernels need not be generic.
#[derive(Clone, Copy, Debug)]
pub struct Math<'a> {
    /// Whether a multiply-add is one instruction. Where it is, so is rounding to an integer.
    pub(crate) has_fma: bool,
    /// Whether the arithmetic is on single numbers, where a branch or a call costs no vectorisation.
    pub(crate) is_scalar: bool,
    /// The proof that explicit vector code needs.
    #[cfg_attr(not(any(target_arch = "x86", target_arch = "x86_64")), allow(dead_code))]
    pub(crate) level: Level,
    pub(crate) angles: Angles<'a>,
}

/// The arguments that `sin`, `cos` and `tan` are ready for.
///
/// Most of their time goes to reducing an angle of any size, and a branch around that would stop a loop
/// from vectorising. So a loop may first run as if no angle were huge, and run again only if one was.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Angles<'a> {
    /// Every angle gets the whole reduction.
    Any,
    /// For the first run. The result for a huge angle is wrong, and sets this flag.
    Moderate(&'a Cell<bool>),
    /// For the second run. Every result is right, and a moderate angle gets the same bits as in the first.
    Either,
}

impl Math<'_> {
    /// For code outside [`vectorized`].
    pub const BASELINE: Self = Self {
        has_fma: cfg!(target_arch = "aarch64"),
        is_scalar: false,
        level: Level::baseline(),
        angles: Angles::Any,
    };

    /// The same instructions, for arithmetic on single numbers.
    #[inline(always)]
    pub fn scalar(self) -> Self {
        Self { is_scalar: true, ..self }
    }

    /// Whether vectors have 512 bits.
    #[inline(always)]
    pub(crate) fn is_widest(self) -> bool {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        return self.level.as_avx512().is_some();
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        false
    }
}

/// The best instructions that this CPU has.
#[inline]
pub(crate) fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = super::tests::forced_level() {
        return level;
    }
    // The flag is `fearless_simd`'s own. It lets a machine with AVX-512 time the level below.
    #[cfg(all(disable_dispatch_avx512, target_arch = "x86_64"))]
    if let Some(token) = Level::new().as_avx2() {
        return Level::Avx2(token);
    }
    Level::new()
}

/// [`Math::is_widest`] for this CPU, for code outside [`vectorized`].
#[inline]
pub(crate) fn has_widest_vectors() -> bool {
    Math { level: level(), ..Math::BASELINE }.is_widest()
}

/// The token for the instructions that every CPU of the target has.
#[inline(always)]
pub(crate) fn baseline() -> impl Simd {
    #[cfg(target_arch = "x86_64")]
    return Level::baseline().as_sse2().expect("x86-64 includes SSE2");
    #[cfg(target_arch = "aarch64")]
    return Level::baseline().as_neon().expect("AArch64 includes NEON");
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    return Level::baseline().as_wasm_simd128().expect("the build has SIMD128");
    #[cfg(not(any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        all(target_arch = "wasm32", target_feature = "simd128")
    )))]
    fearless_simd::Fallback::new()
}

/// Runs `body` as a function of its own. That keeps the baseline's registers and stack frame out of the
/// function that dispatches, and the stages of a very long graph function apart.
///
/// WebAssembly cannot detect SIMD128 at run time, and Rust leaves it off unless a flag asks for it.
/// Every current engine has it, so it is turned on here, and LLVM vectorises the portable code.
#[inline(never)]
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn outlined<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The levels that are worth the time to compile each kernel for.
pub(crate) enum Compiled {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx512(fearless_simd::Avx512),
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx2(fearless_simd::Avx2),
    Baseline,
}

impl Compiled {
    /// It asks what the CPU's level includes, and not which it is. So a level that `fearless_simd`
    /// adds later runs as the best of ours that it includes, and not as the baseline.
    #[inline(always)]
    pub fn best() -> Self {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        {
            let level = level();
            let wide = level.as_avx512().map(Self::Avx512).or(level.as_avx2().map(Self::Avx2));
            wide.unwrap_or(Self::Baseline)
        }
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        Self::Baseline
    }
}

/// Evaluates `$body` with a `fearless_simd` token and a [`Math`], once for each [`Compiled`] level.
macro_rules! with_simd {
    (|$simd:pat_param, $math:pat_param| $body:expr) => {
        match $crate::engine::cpu::Compiled::best() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::engine::cpu::Compiled::Avx512(token) => {
                $crate::engine::cpu::with_simd!(@wide token, $simd, $math, $body)
            }
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            $crate::engine::cpu::Compiled::Avx2(token) => {
                $crate::engine::cpu::with_simd!(@wide token, $simd, $math, $body)
            }
            $crate::engine::cpu::Compiled::Baseline => $crate::engine::cpu::outlined(#[inline(always)] || {
                let $simd = $crate::engine::cpu::baseline();
                let $math = $crate::engine::Math::BASELINE;
                $body
            }),
        }
    };
    (@wide $token:ident, $simd:pat_param, $math:pat_param, $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || {
            let level = fearless_simd::Simd::level($token);
            let $simd = $token;
            let $math = $crate::engine::Math { has_fma: true, level, ..$crate::engine::Math::BASELINE };
            $body
        })
    };
}
pub(crate) use with_simd;

/// Runs a loop with this [`Math`], and if it `$has_angles`, perhaps twice, as [`Angles`] describes. It is
/// a macro because a closure would borrow the loop's chunks, which LLVM then keeps out of registers.
macro_rules! with_angles {
    ($has_angles:expr, |$math:ident| $body:expr) => {
        if const { $has_angles } {
            use $crate::engine::cpu::{Angles, Math};
            // It is a local of the loop's own function, so that LLVM keeps it in a register.
            let met_huge = std::cell::Cell::new(false);
            let $math = Math { angles: Angles::Moderate(&met_huge), ..$math };
            $body;
            if met_huge.get() {
                let $math = Math { angles: Angles::Either, ..$math };
                $body;
            }
        } else {
            $body;
        }
    };
}
pub(crate) use with_angles;

/// Runs `body` compiled for this CPU. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce(Math) -> R) -> R {
    with_simd!(|_, math| body(math))
}
