//! The safe entry point.

use super::dot::{self, Dot};
use super::outputs::Output;
use super::{gemm, gemv};
use crate::element::{BLOCK, is_type};
use crate::engine::array::elements;
use crate::engine::cpu::{Compiled, baseline};
use crate::engine::math::Narrow;
use crate::engine::{Array, Axis, DType, Out, Result, Site, matmul_widening, vectorized};
use arrayvec::ArrayVec;
use half::bf16;

/// Multiplies `x`, which is `f32[.., I]`, by the transpose of each of `weights`, which are
/// `W[O, I]`. It is first rounded to `bf16` if `W` is that, and else to blocks of 8 bits.
///
/// The bits of a result depend on the sizes and the CPU, but not on threads or on the other weights.
pub fn linear<'o, W: Narrow, const N: usize>(
    x: &Array<'_>,
    weights: [&Array<'_>; N],
    outs: [Out<'o>; N],
    site: &Site,
) -> Result<[Array<'o>; N]> {
    let (&depth, leading) = x.shape().split_last().expect("a last axis");
    assert!(x.dtype() == DType::F32 && (is_type!(W, BF16) || W::DTYPE.is_quantised()));
    assert!(!W::DTYPE.is_quantised() || depth.is_multiple_of(BLOCK), "whole blocks");
    for (w, out) in weights.iter().zip(&outs) {
        assert!(w.dtype() == W::DTYPE && w.shape()[1..] == [W::DTYPE.stored_size(depth)]);
        assert!(
            out.dtype() == DType::F32 && out.shape().split_last() == Some((&w.shape()[0], leading))
        );
    }
    if x.layout().len() == 0 {
        return Ok(outs.map(|out| out.zeroed().into_array()));
    }

    let x = x.row_major(site)?;
    let is_by_rows = |w: &Array<'_>| w.layout().strides()[1] == 1;
    if is_type!(W, BF16) && !(depth.is_multiple_of(BLOCK) && weights.into_iter().all(is_by_rows)) {
        return in_f32(&x, weights, outs, site);
    }
    let (mut copies, mut outputs) = (ArrayVec::<_, N>::new(), ArrayVec::<_, N>::new());
    for (w, out) in weights.iter().zip(&outs) {
        // Only the zeros that stand for a gradient are not stored by rows.
        copies.push(if is_by_rows(w) { w.borrowed() } else { w.row_major(site)? });
        let w = &copies[copies.len() - 1];
        outputs.push(Output {
            weights: w.data().as_ptr(),
            stride: w.layout().strides()[0] * W::DTYPE.width() as isize,
            rows: w.shape()[0],
            result: out.data().as_ptr().cast(),
        });
    }
    let call = Call { x: elements(&x), depth, outputs: &outputs, site };
    // SAFETY: the checks above make each output valid.
    let is_filled = unsafe { call.run_on_this_cpu::<W>()? };
    if is_type!(W, BF16) && !is_filled {
        return in_f32(&x, weights, outs, site);
    }
    assert!(is_filled);
    // SAFETY: the kernel has written each row's result for each token.
    Ok(outs.map(|out| unsafe { out.assume_filled() }))
}

/// The operands of a kernel. `x` has whole tokens of `depth` floats, which are whole blocks.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub x: &'a [f32],
    pub depth: usize,
    pub outputs: &'a [Output],
    pub site: &'a Site,
}

impl Call<'_> {
    pub fn tokens(&self) -> usize {
        self.x.len() / self.depth
    }

    /// The blocks in each token.
    pub fn blocks(&self) -> usize {
        self.depth / BLOCK
    }

    #[inline(always)]
    pub fn token(&self, token: usize) -> &[[f32; BLOCK]] {
        self.x[token * self.depth..][..self.depth].as_chunks().0
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn run_on_this_cpu<W: Narrow>(&self) -> Result<bool> {
        // SAFETY: the caller's conditions are the same.
        unsafe {
            match Compiled::best() {
                #[cfg(target_arch = "x86_64")]
                Compiled::Avx512(token) => self.run::<W>(dot::Avx512(token)),
                #[cfg(target_arch = "x86_64")]
                Compiled::Avx2(token) => match dot::Avx2::<true>::new(token) {
                    Some(dot) => self.run::<W>(dot),
                    None => {
                        self.run::<W>(dot::Avx2::<false>::new(token).expect("it needs only AVX2"))
                    }
                },
                _ => {
                    #[cfg(target_arch = "aarch64")]
                    if let Some(dot) = dot::Neon::new() {
                        return self.run::<W>(dot);
                    }
                    self.run::<W>(dot::Portable(baseline()))
                }
            }
        }
    }

    /// Fills the results. It does not if they are many, and the CPU cannot multiply `W`s.
    ///
    /// # Safety
    /// Each output must be valid, and hold `W`s.
    pub unsafe fn run<W: Narrow>(&self, dot: impl Dot) -> Result<bool> {
        // SAFETY: the caller's conditions are the same.
        unsafe {
            if gemv::suits::<W, _>(dot, self) {
                gemv::run::<W, _>(dot, self)?;
            } else if W::DTYPE.is_quantised() || dot.has_bf16() {
                gemm::run::<W, _>(dot, self)?;
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The product of two `bf16`s is exact in `f32`, so a matmul of floats can stand in for the kernels.
fn in_f32<'o, const N: usize>(
    x: &Array<'_>,
    weights: [&Array<'_>; N],
    outs: [Out<'o>; N],
    site: &Site,
) -> Result<[Array<'o>; N]> {
    let shape: Vec<_> = x.shape().iter().map(|&size| size as i64).collect();
    let mut rounded = Out::temporary(DType::F32, &shape, site)?;
    let pairs = rounded.as_uninit::<f32>().iter_mut().zip(elements::<f32>(x));
    vectorized(
        #[inline(always)]
        |math| pairs.for_each(|(to, &x)| _ = to.write(math.cast(math.cast::<_, bf16>(x)))),
    );
    // SAFETY: `x` has the same shape, so every element has been written.
    let (rounded, mut results) = (unsafe { rounded.assume_filled() }, ArrayVec::<_, N>::new());
    for (w, out) in weights.into_iter().zip(outs) {
        let w = w.view(&[], &[Axis::Whole(1), Axis::Whole(0)]);
        results.push(matmul_widening::<bf16, false>(&rounded, &w, 0, 1, out, site)?);
    }
    Ok(results.into_inner().ok().expect("a result for each matrix"))
}
