//! The variance, by the corrected two-pass algorithm. Every result keeps its reduced axes as 1.
//!
//! The first pass finds the mean. The second sums the distances from it as well as their squares,
//! which measures how the mean was rounded. Otherwise a norm would magnify that rounding: in a row
//! of equal elements it is all that is left.

use crate::ir::MapFn::{Abs, Detach, Eq, Gt, IsFinite, Lt, Sqrt};
use crate::ir::{Axes, DType, Node};

/// A bound on the rounding error of two means, in units of the type's `EPSILON`.
const ROUNDING: f64 = 8.0;

/// The mean as it was rounded. The results are the same for any shift, so it needs no gradient.
fn rough_mean(x: Node, axes: Axes) -> Node {
    x.unary(Detach).mean(axes, true)
}

/// `x` less its mean, and its variance.
pub(super) fn centred_with_variance(x: Node, axes: Axes) -> (Node, Node) {
    let distances = x - rough_mean(x, axes);
    let (error, variance) = mean_and_variance(distances, axes);
    (distances - error, variance)
}

/// Of distances from a number near the mean.
fn mean_and_variance(distances: Node, axes: Axes) -> (Node, Node) {
    let (error, squares) = (distances.mean(axes, true), (distances * distances).mean(axes, true));
    let variance = squares.unary(IsFinite).select(squares - error * error, squares);
    let epsilon = distances.dtype().constant("EPSILON").expect("a float").as_f64();
    // Subtracting the noise, where selecting 0 would do, keeps the second derivative.
    let noise = variance.binary(Lt, squares * (ROUNDING * epsilon)).select(variance, 0.0);
    (error, variance - noise.unary(Detach))
}

/// The variance in some unit, and that unit, as `f64`s. They are not to be differentiated: the
/// unit's square can overflow, and the backward pass would keep `x` as `f64`s.
fn scaled_variance(x: Node, axes: Axes) -> (Node, Node) {
    let wide = x.cast(DType::F64);
    let (mean, one) = (rough_mean(wide, axes), wide.like(1.0));
    let distances = wide - mean;
    // For `f32`s this type has the digits and the range to need no correction, which saves a sum.
    if x.dtype() == DType::F32 {
        return ((distances * distances).mean(axes, true), one);
    }
    // The rounding error of a large mean could overflow when squared. Beside a mean above 2^400, a
    // distance is 0 or at least 2^346, whose square does not underflow in this unit.
    let unit = mean.unary(Abs).binary(Gt, 2f64.powi(400)).select(x.like(2f64.powi(512)), one);
    (mean_and_variance(distances * (one / unit), axes).1, unit)
}

/// `x` less its mean, for gradients. The backward pass centres them, which undoes its rounding.
fn centred(x: Node, axes: Axes) -> Node {
    x - x.mean(axes, true).with_value(rough_mean(x.cast(DType::F64), axes).cast(x.dtype()))
}

pub(super) fn variance(x: Node, axes: Axes) -> Node {
    let ((variance, unit), centred) = (scaled_variance(x, axes), centred(x, axes));
    (centred * centred).mean(axes, true).with_value((variance * unit * unit).cast(x.dtype()))
}

/// Its gradient is 0 where all elements are equal, although that of `sqrt` is infinite at 0.
pub(super) fn standard_deviation(x: Node, axes: Axes) -> Node {
    let ((variance, unit), one) = (scaled_variance(x, axes), x.like(1.0));
    let deviation = (variance.unary(Sqrt) * unit).cast(x.dtype()).unary(Detach);
    // It is differentiated in units of itself, where the variance is 1 and nothing leaves the range.
    let scores = centred(x, axes) / deviation.binary(Eq, 0.0).select(one, deviation);
    (scores * scores).mean(axes, true).with_value(one).unary(Sqrt) * deviation
}
