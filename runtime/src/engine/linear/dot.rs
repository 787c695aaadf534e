//! The instructions that multiply four bytes, or two `bf16`s, in each lane.
//!
//! Some are written as assembly. That needs no `target_feature` beyond those of the token, so they
//! inline into code that is compiled for it.

use crate::Storage;
use crate::element::is_type;
use crate::engine::cpu::load;
use crate::engine::math::{Math, Narrow};
use crate::engine::quantised::{Q4_OFFSET, SCALE_BYTES};
use fearless_simd::{Bytes, Simd, SimdBase, SimdIntWiden};
use half::{bf16, f16};

pub(super) type Ints<D> = <<D as Dot>::S as Simd>::i32s;
pub(super) type Floats<D> = <<D as Dot>::S as Simd>::f32s;

/// A proof that the CPU has some dot-product instructions.
pub(super) trait Dot: Copy + Sync {
    type S: Simd;
    const LANES: usize = Floats::<Self>::LEN;
    /// Whether `bytes` takes its weights as unsigned.
    const IS_UNSIGNED: bool = false;
    /// Whether there are 32 vector registers, and not 16.
    const HAS_MANY_REGISTERS: bool = Self::LANES == 16 || cfg!(target_arch = "aarch64");

    fn simd(self) -> Self::S;

    /// Adds four products to each lane. The bytes of `x` are from -127 to 127, and those of
    /// `weights` are codes of `Q` plus its [`offset`].
    fn bytes<Q: Storage>(self, sums: Ints<Self>, weights: Ints<Self>, x: Ints<Self>) -> Ints<Self>;

    /// Whether `bf16_pairs` may be called.
    #[inline(always)]
    fn has_bf16(self) -> bool {
        false
    }

    /// Adds two products of `bf16`s to each lane.
    ///
    /// # Safety
    /// [`has_bf16`](Self::has_bf16) must be true.
    #[inline(always)]
    unsafe fn bf16_pairs(self, _: Floats<Self>, _: Ints<Self>, _: Ints<Self>) -> Floats<Self> {
        unreachable!("this CPU cannot multiply `bf16`s")
    }

    /// `LANES / 4` consecutive blocks, each in four lanes: the first 16 bytes of their codes, the
    /// next 16 if `Q` has them, and their scales.
    ///
    /// # Safety
    /// The blocks must be readable, and aligned as an `f16` is.
    #[inline(always)]
    unsafe fn blocks<Q: Storage>(self, at: *const u8) -> ([Ints<Self>; 2], Floats<Self>) {
        assert_eq!(Self::LANES, 4);
        let simd = self.simd();
        // SAFETY: both vectors are within the block.
        unsafe {
            let first: <Self::S as Simd>::u8s = load(simd, at.add(SCALE_BYTES));
            let last: <Self::S as Simd>::u8s = load(simd, at.add(Q::DTYPE.block_bytes() - 16));
            ([first.bitcast(), last.bitcast()], Floats::<Self>::splat(simd, f16::get(at.cast(), 0)))
        }
    }
}

/// What is added to each code of `Q` before it goes to [`Dot::bytes`].
pub(super) const fn offset<D: Dot, Q: Storage>() -> i32 {
    match (is_type!(Q, Q4), D::IS_UNSIGNED) {
        (true, _) => Q4_OFFSET,
        (false, true) => 128,
        (false, false) => 0,
    }
}

/// The bits of the nearest `bf16`.
#[inline(always)]
pub(super) fn bf16_bits(x: f32) -> i32 {
    Math::BASELINE.cast::<_, bf16>(x).to_bits().into()
}

/// The two halves of some blocks as [`Dot::bytes`] takes them, given them as they are stored.
#[inline(always)]
pub(super) fn unpack<D: Dot, Q: Storage, V>([first, last]: [V; 2]) -> [V; 2]
where
    V: fearless_simd::SimdInt<D::S, Element = i32>,
{
    const EACH_BYTE: i32 = 0x0101_0101;
    if is_type!(Q, Q4) {
        return [first & (15 * EACH_BYTE), (first >> 4) & (15 * EACH_BYTE)];
    }
    let top_bits = offset::<D, Q>().wrapping_mul(EACH_BYTE);
    [first ^ top_bits, last ^ top_bits]
}

/// Any CPU: each byte is widened to 16 bits.
#[derive(Clone, Copy)]
pub(super) struct Portable<S>(pub S);

impl<S: Simd> Dot for Portable<S> {
    type S = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn bytes<Q: Storage>(self, sums: S::i32s, weights: S::i32s, x: S::i32s) -> S::i32s {
        let (weights, x): (S::i16s, S::i16s) = (weights.bitcast(), x.bitcast());
        let even = (weights << 8 >> 8).pairwise_dot_product(x << 8 >> 8);
        sums + even + (weights >> 8).pairwise_dot_product(x >> 8)
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Dot, Floats, Ints, SCALE_BYTES, Storage, is_type};
    use fearless_simd::SimdInto;
    use std::arch::{asm, x86_64::*};

    /// Our level of AVX-512 includes VNNI.
    #[derive(Clone, Copy)]
    pub struct Avx512(pub fearless_simd::Avx512);

    /// For each of 32 words, where it is to come from. Each of four blocks fills `each` of them.
    const fn word_indices(each: usize, block_words: usize, first: usize, step: usize) -> [u16; 32] {
        let (mut indices, mut at) = ([0; 32], 0);
        while at < 4 * each {
            indices[at] = (at / each * block_words + first + at % each * step) as u16;
            at += 1;
        }
        indices
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn vdpbf16ps(mut sums: __m512, a: __m512i, b: __m512i) -> __m512 {
        // SAFETY: the caller has found the instruction, which touches only these registers.
        unsafe {
            asm!("vdpbf16ps {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
                options(pure, nomem, nostack, preserves_flags));
        }
        sums
    }

    impl Dot for Avx512 {
        type S = fearless_simd::Avx512;
        const IS_UNSIGNED: bool = true;

        #[inline(always)]
        fn simd(self) -> Self::S {
            self.0
        }

        #[inline(always)]
        fn bytes<Q: Storage>(
            self,
            sums: Ints<Self>,
            weights: Ints<Self>,
            x: Ints<Self>,
        ) -> Ints<Self> {
            // SAFETY: the token proves that the CPU has it.
            unsafe { _mm512_dpbusd_epi32(sums.into(), weights.into(), x.into()) }.simd_into(self.0)
        }

        #[inline(always)]
        fn has_bf16(self) -> bool {
            is_x86_feature_detected!("avx512bf16")
        }

        #[inline(always)]
        unsafe fn bf16_pairs(
            self,
            sums: Floats<Self>,
            a: Ints<Self>,
            b: Ints<Self>,
        ) -> Floats<Self> {
            // SAFETY: the caller has found the instruction.
            unsafe { vdpbf16ps(sums.into(), a.into(), b.into()) }.simd_into(self.0)
        }

        #[inline(always)]
        unsafe fn blocks<Q: Storage>(self, at: *const u8) -> ([Ints<Self>; 2], Floats<Self>) {
            // SAFETY: the token proves that the CPU has these, and each load is within the blocks.
            unsafe {
                let load = |from: *const u8| _mm512_loadu_si512(from.cast());
                let indices = |table: &[u16; 32]| load(table.as_ptr().cast());
                let scale_words =
                    indices(const { &word_indices(4, Q::DTYPE.block_bytes() / 2, 0, 0) });
                let (first, last, scales) = if is_type!(Q, Q8) {
                    let codes =
                        |block: usize| _mm256_loadu_si256(at.add(block * 34 + SCALE_BYTES).cast());
                    let low = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(codes(0)), codes(1));
                    let high = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(codes(2)), codes(3));
                    (
                        _mm512_shuffle_i64x2::<0b10_00_10_00>(low, high),
                        _mm512_shuffle_i64x2::<0b11_01_11_01>(low, high),
                        _mm512_permutex2var_epi16(load(at), scale_words, load(at.add(64))),
                    )
                } else {
                    // The four blocks have 36 words. The second load ends with them, so the last
                    // four have the indices 60 to 63.
                    const CODE_WORDS: [u16; 32] = {
                        let mut words = word_indices(8, 9, 1, 1);
                        [words[28], words[29], words[30], words[31]] = [60, 61, 62, 63];
                        words
                    };
                    let (head, tail) = (load(at), load(at.add(8)));
                    let codes = _mm512_permutex2var_epi16(head, indices(&CODE_WORDS), tail);
                    (codes, codes, _mm512_permutexvar_epi16(scale_words, head))
                };
                let scales = _mm512_cvtph_ps(_mm512_castsi512_si256(scales));
                ([first.simd_into(self.0), last.simd_into(self.0)], scales.simd_into(self.0))
            }
        }
    }

    /// AVX2, and AVX-VNNI if `HAS_VNNI`.
    #[derive(Clone, Copy)]
    pub struct Avx2<const HAS_VNNI: bool>(fearless_simd::Avx2);

    impl<const HAS_VNNI: bool> Avx2<HAS_VNNI> {
        #[inline]
        pub fn new(token: fearless_simd::Avx2) -> Option<Self> {
            (!HAS_VNNI || is_x86_feature_detected!("avxvnni")).then_some(Self(token))
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn vpdpbusd(mut sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
        // SAFETY: the caller has found the instruction, which touches only these registers.
        unsafe {
            asm!("{{vex}} vpdpbusd {}, {}, {}", inout(ymm_reg) sums, in(ymm_reg) unsigned,
                in(ymm_reg) signed, options(pure, nomem, nostack, preserves_flags));
        }
        sums
    }

    impl<const HAS_VNNI: bool> Dot for Avx2<HAS_VNNI> {
        type S = fearless_simd::Avx2;
        const IS_UNSIGNED: bool = HAS_VNNI;

        #[inline(always)]
        fn simd(self) -> Self::S {
            self.0
        }

        #[inline(always)]
        fn bytes<Q: Storage>(
            self,
            sums: Ints<Self>,
            weights: Ints<Self>,
            x: Ints<Self>,
        ) -> Ints<Self> {
            let (sums, weights, x) = (sums.into(), weights.into(), x.into());
            // SAFETY: the token proves that the CPU has AVX2, and `new` has looked for VNNI.
            unsafe {
                if HAS_VNNI {
                    return vpdpbusd(sums, weights, x).simd_into(self.0);
                }
                // Two products must fit 16 bits, so a signed weight gives its sign to `x`.
                let pairs = match is_type!(Q, Q8) {
                    true => {
                        _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(x, weights))
                    }
                    false => _mm256_maddubs_epi16(weights, x),
                };
                _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                    .simd_into(self.0)
            }
        }

        #[inline(always)]
        unsafe fn blocks<Q: Storage>(self, at: *const u8) -> ([Ints<Self>; 2], Floats<Self>) {
            let bytes = Q::DTYPE.block_bytes();
            // SAFETY: the token proves that the CPU has these, and each load is within the blocks.
            unsafe {
                let both = |offset| {
                    _mm256_loadu2_m128i(at.add(bytes + offset).cast(), at.add(offset).cast())
                };
                let scale = |offset| _mm_set1_epi16(*at.add(offset).cast());
                let scales = _mm256_cvtph_ps(_mm_blend_epi32::<0b1100>(scale(0), scale(bytes)));
                let halves =
                    [both(SCALE_BYTES).simd_into(self.0), both(bytes - 16).simd_into(self.0)];
                (halves, scales.simd_into(self.0))
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub(super) use arm::Neon;

#[cfg(target_arch = "aarch64")]
mod arm {
    use super::{Dot, Ints, Storage};
    use fearless_simd::{Level, SimdInto};
    use std::arch::aarch64::int32x4_t;
    use std::arch::{asm, is_aarch64_feature_detected};

    /// NEON with the dot-product extension.
    #[derive(Clone, Copy)]
    pub struct Neon(fearless_simd::Neon);

    impl Neon {
        #[inline]
        pub fn new() -> Option<Self> {
            Level::baseline()
                .as_neon()
                .filter(|_| is_aarch64_feature_detected!("dotprod"))
                .map(Self)
        }
    }

    impl Dot for Neon {
        type S = fearless_simd::Neon;

        #[inline(always)]
        fn simd(self) -> Self::S {
            self.0
        }

        #[inline(always)]
        fn bytes<Q: Storage>(
            self,
            sums: Ints<Self>,
            weights: Ints<Self>,
            x: Ints<Self>,
        ) -> Ints<Self> {
            let [mut sums, weights, x]: [int32x4_t; 3] = [sums.into(), weights.into(), x.into()];
            // SAFETY: `new` has found the instruction, which touches only these registers.
            unsafe {
                asm!(".arch_extension dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums,
                    in(vreg) weights, in(vreg) x, options(pure, nomem, nostack, preserves_flags));
            }
            sums.simd_into(self.0)
        }
    }
}
