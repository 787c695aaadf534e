//! Convolutions over `[N, C, H, W]`, and their gradients.

mod gradient;
mod shape;
#[cfg(test)]
mod tests;
mod unfold;

pub use gradient::{convolve_input_gradient, convolve_weight_gradient};
pub use shape::Convolution;

use crate::engine::{Array, Out, Result, Site};
use shape::Shape;

/// Slides `w`, which is `[O, C / groups, KH, KW]`, over `x`, which is `[N, C, H, W]` and padded
/// with zeros, to fill `[N, O, OH, OW]`. The operands are `f32` or `f64`, with any strides.
///
/// The bits of a result do not depend on threads or on any [`super::WeightCache`].
pub fn convolve<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    match Shape::checked(x, w, &out.target, geometry) {
        Some(shape) => forward(x, w, &shape, out, site),
        None => Ok(zeroed(out)),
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
    unfold::forward(x, w, shape, out, site)
}

fn zeroed(out: Out<'_>) -> Array<'_> {
    let Array { data, dtype, layout, .. } = out.target;
    // SAFETY: an `Out` is exclusive and row-major, and zero bytes are a value of every type.
    unsafe {
        data.write_bytes(0, layout.len() * dtype.width());
        out.assume_filled()
    }
}
