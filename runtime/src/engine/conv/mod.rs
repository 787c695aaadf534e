//! Convolutions over `[N, C, H, W]`, and their gradients.
//!
//! A *window* is one position of a filter, and so one pixel of the result. A *tap* is one position
//! within a filter. A kernel computes a block of windows at a time. It first *stages* the input
//! that the block reads: it copies it, with its padding, to scratch memory that stays in cache.
//!
//! | Kernels | For |
//! |---|---|
//! | `winograd` | 3 by 3 filters with many channels |
//! | `depthwise` | One filter for each channel, in `f32` and `f64` |
//! | `im2col` | Windows that lie side by side, as in 1 by 1 filters, and the rest of `f64` |
//! | `direct` | All others |
//! | `gradient` | The gradients by the input and by the weights |
//!
//! | Shared parts | What they do |
//! |---|---|
//! | `shape`, `choose` | Check the sizes, and pick a kernel from them |
//! | `blocks` | Cuts the result into blocks for the cache and for threads |
//! | `job`, `region` | Find a block's part of each array, run the blocks and call the epilogue |
//! | `staging`, `filters` | Lay the input and the filters out for the kernels |
//! | `indirect` | Runs matmul's microkernel on windows without copying them |
//! | `widening` | Reads filters that are stored narrow |
//!
//! The timings that comments here quote are from one AMD Zen 3 core, with AVX2.

mod blocks;
mod choose;
mod depthwise;
mod direct;
mod filters;
mod gradient;
mod im2col;
mod indirect;
mod job;
mod region;
mod shape;
mod staging;
#[cfg(test)]
mod tests;
mod widening;
mod winograd;

pub use gradient::{conv2d_input_gradient, conv2d_input_gradient_widening, conv2d_weight_gradient};
pub use shape::Convolution;

use crate::engine::array::chunks;
use crate::engine::cpu::Real;
use crate::engine::math::Narrow;
use crate::engine::{Array, DType, Epilogue, Out, OutputBlock, Result, Site};
use blocks::{BlockGrid, BlockLimits, ConvBlock};
use choose::ConvMethod;
use filters::PackedFilters;
use job::{ConvJob, StagedInput};
use region::Region;
use shape::{ConvAxis, ConvShape};
use staging::{PixelGrid, PlanarInput};
use widening::Widening;

/// Slides `w`, which is `[O, C / groups, KH, KW]`, over `x`, which is `[N, C, H, W]` and padded
/// with zeros, to fill `[N, O, OH, OW]`. The operands are `f32` or `f64`, with any strides.
///
/// The bits of a result do not depend on threads or on any [`super::WeightCache`]. An element's
/// rounding error is relative to the largest pixel in its own window, and an infinity or a NaN
/// reaches only the windows that hold it.
pub fn conv2d<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    conv2d_then(x, w, geometry, None, out, site)
}

/// As [`conv2d`], and hands each block of the result to `epilogue` as soon as it is final.
pub fn conv2d_then<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    epilogue: Option<Epilogue<'_>>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    convolve(x, (w, None), geometry, epilogue, out, site)
}

/// As [`conv2d`] in `f32`, where `w` holds `W`s.
pub fn conv2d_widening<'o, W: Narrow>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    convolve(x, (w, Some(Widening::of::<W>())), geometry, None, out, site)
}

fn convolve<'o>(
    x: &Array<'_>,
    (w, widening): (&Array<'_>, Option<Widening>),
    geometry: Convolution,
    epilogue: Option<Epilogue<'_>>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let dtypes = [x.dtype(), Widening::dtype_read(widening, w), out.dtype()];
    if let Some(shape) = ConvShape::checked(dtypes, [x.shape(), w.shape(), out.shape()], geometry) {
        let conv = ForwardConv { x, w, widening, shape: &shape, epilogue, site };
        return conv.run(ConvMethod::choose(&shape, x.dtype()), out);
    }
    // An operand is empty, so every element is a sum of no terms.
    let out = out.zeroed();
    if let Some(epilogue) = epilogue.filter(|_| out.layout().len() > 0) {
        let planes = &mut chunks(0..out.layout().len(), out.shape()[2] * out.shape()[3]);
        // SAFETY: the planes are disjoint parts of `out`, which is exclusive and holds zeros.
        epilogue(unsafe { OutputBlock::new(out.data().as_ptr(), out.dtype(), planes) });
    }
    Ok(out.into_array())
}

/// The operands of a forward convolution.
#[derive(Clone, Copy)]
struct ForwardConv<'a> {
    x: &'a Array<'a>,
    w: &'a Array<'a>,
    widening: Option<Widening>,
    shape: &'a ConvShape,
    epilogue: Option<Epilogue<'a>>,
    site: &'a Site,
}

impl ForwardConv<'_> {
    /// Panics unless the arrays have the shape, and the method can compute it in their type.
    fn run<'o>(self, method: ConvMethod, out: Out<'o>) -> Result<Array<'o>> {
        use ConvMethod::*;
        assert_eq!(self.w.shape(), self.shape.weight_sizes());
        let (time, is_f64) = (method.nanoseconds(self.shape), self.x.dtype() == DType::F64);
        match method {
            Im2col => im2col::forward(self, out),
            DepthwiseRows if is_f64 => self.fill::<f64>(depthwise::along_rows, time, out),
            DepthwiseChannels if is_f64 => self.fill::<f64>(depthwise::across_channels, time, out),
            DepthwiseRows => self.fill::<f32>(depthwise::along_rows, time, out),
            DepthwiseChannels => self.fill::<f32>(depthwise::across_channels, time, out),
            DirectFilters => self.fill(direct::across_filters, time, out),
            DirectWindows => self.fill(direct::across_windows, time, out),
            Winograd2 => self.fill(winograd::forward::<2>, time, out),
            Winograd4 => self.fill(winograd::forward::<4>, time, out),
        }
    }

    /// Fills `out` by one of this folder's kernels, each of which writes all of a job's result.
    fn fill<'o, T: Real>(
        self,
        kernel: ConvKernel<T>,
        nanoseconds: usize,
        mut out: Out<'o>,
    ) -> Result<Array<'o>> {
        let x = self.x.row_major(self.site)?;
        // SAFETY: the job has `out` to itself, and a kernel that succeeds has written every
        // element.
        unsafe {
            kernel(&ConvJob::forward(self, &x, &mut out, nanoseconds), self.w)?;
            Ok(out.assume_filled())
        }
    }
}

type ConvKernel<T> = unsafe fn(&ConvJob<'_, T>, &Array<'_>) -> Result<()>;
