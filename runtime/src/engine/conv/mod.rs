//! Convolutions over `[N, C, H, W]`, and their gradients.
//!
//! A *window* is one position of a filter, and so one pixel of the result. A *tap* is one position
//! within a filter. A kernel computes a block of windows at a time. It first *stages* the input
//! that the block reads: it copies it, with its padding, to scratch memory that stays in cache.
//!
//! | Kernels | For |
//! |---|---|
//! | `winograd` | 3 by 3 filters with many channels |
//! | `depthwise` | One filter for each channel |
//! | `im2col` | Windows that do not overlap, as in 1 by 1 filters, and everything in `f64` |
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
mod winograd;

pub use gradient::{convolve_input_gradient, convolve_weight_gradient};
pub use shape::Convolution;

use crate::engine::array::chunks;
use crate::engine::{Array, Epilogue, Out, OutputBlock, Result, Site};
use blocks::{BlockGrid, BlockLimits, ConvBlock};
use choose::ConvMethod;
use filters::PackedFilters;
use job::{ConvJob, StagedInput};
use region::Region;
use shape::{ConvAxis, ConvShape};
use staging::{PixelGrid, PlanarInput};

/// Slides `w`, which is `[O, C / groups, KH, KW]`, over `x`, which is `[N, C, H, W]` and padded
/// with zeros, to fill `[N, O, OH, OW]`. The operands are `f32` or `f64`, with any strides.
///
/// The bits of a result do not depend on threads or on any [`super::WeightCache`]. An element's
/// rounding error is relative to the largest pixel in its own window, and an infinity or a NaN
/// reaches only the windows that hold it.
pub fn convolve<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    convolve_then(x, w, geometry, None, out, site)
}

/// As [`convolve`], and hands each block of the result to `epilogue` as soon as it is final.
pub fn convolve_then<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    epilogue: Option<Epilogue<'_>>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let dtypes = [x.dtype(), w.dtype(), out.dtype()];
    if let Some(shape) = ConvShape::checked(dtypes, [x.shape(), w.shape(), out.shape()], geometry) {
        return forward(ConvMethod::choose(&shape, x.dtype()), x, w, &shape, epilogue, out, site);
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

/// Convolves by `method`. Panics unless the arrays have `shape` and the method can compute it.
fn forward<'o>(
    method: ConvMethod,
    x: &Array<'_>,
    w: &Array<'_>,
    shape: &ConvShape,
    epilogue: Option<Epilogue<'_>>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let kernel = match method {
        ConvMethod::Im2col => return im2col::forward(x, w, shape, epilogue, out, site),
        ConvMethod::DepthwiseRows => depthwise::along_rows,
        ConvMethod::DepthwiseChannels => depthwise::across_channels,
        ConvMethod::DirectFilters => direct::across_filters,
        ConvMethod::DirectWindows => direct::across_windows,
        ConvMethod::Winograd2 => winograd::forward::<2>,
        ConvMethod::Winograd4 => winograd::forward::<4>,
    };
    assert_eq!(w.shape(), shape.weight_sizes());
    let x = x.row_major(site)?;
    let job = ConvJob::forward(shape, &x, &mut out, method.nanoseconds(shape), epilogue, site);
    // SAFETY: the job has `out` to itself, and a kernel that succeeds has written every element.
    unsafe {
        kernel(&job, w)?;
        Ok(out.assume_filled())
    }
}
