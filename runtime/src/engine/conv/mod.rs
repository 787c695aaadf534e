//! Convolutions over `[N, C, H, W]`, and their gradients.
//!
//! A *window* is one position of a filter, and so one pixel of the result. A *tap* is one position
//! within a filter. A kernel computes a block of windows at a time. Unless it can read the
//! block's input in place, it first *stages* that: it copies it, with its padding, to scratch memory.
//!
//! | Kernels | For |
//! |---|---|
//! | `winograd` | Filters of 3 by 3 or of one row, with many channels |
//! | `depthwise`, `depthwise_channels` | One filter for each channel, in `f32` and `f64` |
//! | `im2col` | Windows that lie side by side, as in 1 by 1 filters, and the rest of `f64` |
//! | `direct` | All others |
//! | `gradient` | The gradients by the input and by the weights |
//!
//! | Shared parts | What they do |
//! |---|---|
//! | `shape`, `choose` | Check the sizes, and pick a kernel from them |
//! | `blocks` | Cuts the result into blocks for the cache and for threads |
//! | `job`, `region` | Find a block's part of each array, and run the blocks |
//! | `channels_last`, `output` | The entry point for results of `[N, H, W, O]`, and their epilogue |
//! | `staging`, `filters` | Lay the input and the filters out for the kernels |
//! | `indirect` | Runs matmul's microkernel on windows without copying them |
//! | `widening` | Reads filters that are stored narrow |
//!
//! The timings that comments here quote are from one AMD Zen 3 core, with AVX2.

mod blocks;
mod channels_last;
mod choose;
mod depthwise;
mod depthwise_channels;
mod direct;
mod filters;
mod gradient;
mod im2col;
mod indirect;
mod job;
mod output;
mod region;
mod shape;
mod staging;
#[cfg(test)]
mod tests;
mod widening;
mod winograd;

pub use channels_last::{Epilogue, conv2d_channels_last};
pub use gradient::{conv2d_input_gradient, conv2d_weight_gradient};
pub use shape::Convolution;
pub use widening::Filters;

use crate::engine::cpu::Real;
use crate::engine::threads::loop_nanoseconds;
use crate::engine::{Array, DType, Out, Result, Site};
use blocks::{BlockGrid, BlockLimits, ConvBlock};
use choose::ConvMethod;
use filters::PackedFilters;
use job::{ConvJob, StagedInput};
use output::ConvOutput;
use region::Region;
use shape::{ConvAxis, ConvShape};
use staging::{PixelGrid, PixelInput, PlanarInput};
use widening::Widening;
use winograd::{Line, Squares};

/// Slides `w`, which is `[O, C / groups, KH, KW]`, over `x`, which is `[N, C, H, W]` and padded
/// with zeros, to fill `[N, O, OH, OW]`. The operands are `f32` or `f64`, with any strides.
///
/// The bits of a result do not depend on threads or on any [`super::WeightCache`]. An element's
/// rounding error is relative to the largest pixel in its own window, and an infinity or a NaN
/// reaches only the windows that hold it.
pub fn conv2d<'o>(
    x: &Array<'_>,
    w: Filters<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let shapes = [x.shape(), w.array.shape(), out.shape()];
    match &ConvShape::checked([x.dtype(), w.dtype(), out.dtype()], shapes, geometry) {
        Some(shape) => {
            ForwardConv { x, w, shape, site }.run(ConvMethod::choose(shape, x.dtype()), out)
        }
        // An operand is empty, so every element is a sum of no terms.
        None => Ok(out.zeroed().into_array()),
    }
}

/// The operands of a forward convolution.
#[derive(Clone, Copy)]
struct ForwardConv<'a> {
    x: &'a Array<'a>,
    w: Filters<'a>,
    shape: &'a ConvShape,
    site: &'a Site,
}

impl ForwardConv<'_> {
    /// Fills `[N, O, OH, OW]`. Panics unless the arrays have the shape, and the method can compute it
    /// in their type.
    fn run<'o>(self, method: ConvMethod, mut out: Out<'o>) -> Result<Array<'o>> {
        fn all<T: Real>(out: &mut Out<'_>) -> ConvOutput<'static, T> {
            let sizes = out.shape().try_into().expect("four axes");
            ConvOutput::plain(Region::row_major(out.as_uninit::<T>().as_mut_ptr().cast(), sizes))
        }
        // SAFETY: `out` is exclusive, and a kernel that succeeds has written every element.
        unsafe {
            match (method, out.dtype()) {
                (ConvMethod::Im2col, _) => return im2col::forward(self, out),
                (ConvMethod::DepthwiseRows, DType::F64) => {
                    self.fill::<f64>(depthwise::along_rows, method, all(&mut out))
                }
                (ConvMethod::DepthwiseChannels, DType::F64) => {
                    self.fill::<f64>(depthwise_channels::across_channels, method, all(&mut out))
                }
                _ => self.write(method, all(&mut out)),
            }?;
            Ok(out.assume_filled())
        }
    }

    /// Writes all of `output`, by a method other than im2col.
    ///
    /// # Safety
    /// The result must be exclusive, and the operands of its epilogue readable.
    unsafe fn write(self, method: ConvMethod, output: ConvOutput<'_>) -> Result<()> {
        let kernel: ConvKernel<f32> = match method {
            ConvMethod::Im2col => unreachable!("a matmul fills only a whole array"),
            ConvMethod::DepthwiseRows => depthwise::along_rows,
            ConvMethod::DepthwiseChannels => depthwise_channels::across_channels,
            ConvMethod::DirectFilters => direct::across_filters,
            ConvMethod::DirectWindows => direct::across_windows,
            ConvMethod::Winograd2 => winograd::forward::<Squares<2>>,
            ConvMethod::Winograd4 => winograd::forward::<Squares<4>>,
            ConvMethod::WinogradLine => winograd::forward::<Line>,
        };
        // SAFETY: the caller's conditions are the same.
        unsafe { self.fill(kernel, method, output) }
    }

    /// # Safety
    /// As for [`Self::write`].
    unsafe fn fill<T: Real>(
        self,
        kernel: ConvKernel<T>,
        method: ConvMethod,
        output: ConvOutput<'_, T>,
    ) -> Result<()> {
        let Self { x, w, shape, site } = self;
        assert_eq!(w.array.shape(), shape.weight_sizes());
        let x =
            if job::channels_last::<T>(x).is_some() { x.borrowed() } else { x.row_major(site)? };
        let epilogue = loop_nanoseconds(output.region.sizes.iter().product(), output.cost(), 0);
        let nanoseconds = method.nanoseconds(shape, [false; 2]).saturating_add(epilogue);
        // SAFETY: it is a forward job, which has its result to itself.
        unsafe { kernel(&ConvJob::forward(self, &x, output, nanoseconds), w.array) }
    }
}

type ConvKernel<T> = unsafe fn(&ConvJob<'_, T>, &Array<'_>) -> Result<()>;
