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

/// The variance in some unit, and that unit. It is 1 unless the mean is so large that even its
/// rounding error could overflow when squared.
fn scaled_variance(x: Node, axes: Axes) -> (Node, Node) {
    // Beside a mean above `large`, a distance is 0 or at least `large * EPSILON / 4`. Its square
    // does not underflow in this unit.
    let (large, unit) = if x.dtype() == DType::F32 { (40, 64) } else { (400, 512) };
    let mean = rough_mean(x, axes);
    let is_large = mean.unary(Abs).binary(Gt, 2f64.powi(large));
    let power = |exponent: i32| is_large.select(x.like(2f64.powi(exponent)), 1.0);
    (mean_and_variance((x - mean) * power(-unit), axes).1, power(unit))
}

pub(super) fn variance(x: Node, axes: Axes) -> Node {
    let (variance, unit) = scaled_variance(x, axes);
    variance * unit * unit
}

/// Its gradient is 0 where all elements are equal, although that of `sqrt` is infinite at 0.
pub(super) fn standard_deviation(x: Node, axes: Axes) -> Node {
    let (variance, unit) = scaled_variance(x, axes);
    let is_zero = variance.binary(Eq, 0.0);
    is_zero.select(x.like(0.0), is_zero.select(x.like(1.0), variance).unary(Sqrt) * unit)
}
