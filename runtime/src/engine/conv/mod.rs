//! Convolutions over `[N, C, H, W]`, and their gradients.
//!
//! `method` picks a kernel, which computes one `patch` of the result at a time. It first stages the
//! pixels that the patch reads, with their padding, in memory that stays in cache.
//!
//! | Convolutions | Kernel | Staged by |
//! |---|---|---|
//! | 3 by 3, with 16 or more channels and filters | `winograd`, with `passing` for small images | `pixels` |
//! | One filter for each channel | `depthwise` | `frame` or `pixels` |
//! | 1 by 1 over large images, and all in `f64` | `unfold`, a contraction | a padded copy |
//! | Others | `direct` | `frame` |
//! | The gradient by the filters | `correlate`, with `transformed` for 3 by 3 | `frame` or `pixels` |
//!
//! `winograd` and `transformed` give way to the others wherever `outliers` finds them inaccurate.

mod choose;
mod correlate;
mod depthwise;
mod direct;
mod filters;
mod frame;
mod gathered;
mod gradient;
mod im2col;
mod outliers;
mod passing;
mod patch;
mod peaks;
mod pixels;
mod shape;
#[cfg(test)]
mod tests;
mod transformed;
mod transforms;
mod unpool;
mod winograd;

pub use gradient::{convolve_input_gradient, convolve_weight_gradient};
pub use shape::Convolution;
pub use unpool::unpool;

use crate::engine::cpu::Widths;
use crate::engine::{Array, DType, Out, Result, Site};
use choose::Method;
use patch::Job;
use shape::Shape;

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
    match Shape::checked(
        [x.dtype(), w.dtype(), out.dtype()],
        [x.shape(), w.shape(), out.shape()],
        geometry,
    ) {
        Some(shape) => forward(x, w, &shape, out, site),
        None => Ok(out.zeroed().into_array()),
    }
}

/// [`convolve`], for arrays that `shape` describes.
fn forward<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    shape: &Shape,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let widths = Widths::of::<f32>();
    let (mut method, cycles) = Method::choose(shape, widths, true);
    if x.dtype() != DType::F32 {
        method = Method::Unfold;
    }
    let x = x.row_major(site)?;
    let (input, y) = (x.data().cast().as_ptr(), out.data().cast().as_ptr());
    let nanoseconds = (cycles / 4.0) as usize;
    let job = &Job { shape: *shape, x: input, y, widths, nanoseconds, only: None, site };
    // SAFETY: the arrays have the job's shape, `x` is row-major and `out` is exclusive. The method
    // was chosen for that shape, and fills the result.
    unsafe {
        loop {
            let mut is_filled = true;
            match method {
                Method::Unfold => return im2col::forward(&x, w, shape, out, site),
                Method::Depthwise => depthwise::run(job, elements(&w.row_major(site)?))?,
                Method::AcrossFilters => direct::across_filters(job, w)?,
                Method::AcrossWindows => {
                    direct::across_windows(job, elements(&w.row_major(site)?))?
                }
                Method::Winograd2 => is_filled = winograd::run::<2, false>(job, w)?,
                Method::Winograd4 => is_filled = winograd::run::<4, false>(job, w)?,
                Method::Passing => is_filled = winograd::run::<4, true>(job, w)?,
            }
            if is_filled {
                return Ok(out.assume_filled());
            }
            method = Method::choose(shape, widths, false).0;
        }
    }
}

fn elements<'a>(array: &'a Array<'_>) -> &'a [f32] {
    array.as_slice().expect("a row-major array")
}
