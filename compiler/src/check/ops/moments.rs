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

/// The variance of distances from `mean` in some unit, and that unit. It is 1 unless squares could
/// overflow or underflow. Neither result is to be differentiated, since the unit's square can too.
fn scaled_variance<'g>(x: Node<'g>, mean: Node<'g>, axes: Axes) -> (Node<'g>, Node<'g>) {
    let power = |exponent: i32| x.like(2f64.powi(exponent));
    // Beside elements above a bound, a distance is 0 or at least `bound * EPSILON / 4`. Its square
    // does not underflow in the unit for that bound.
    let unit = if x.dtype() == DType::F32 {
        let size = x.unary(Abs).mean(axes, true);
        let unless_large = size.binary(Lt, power(-32)).select(power(-64), 1.0);
        size.binary(Gt, power(40)).select(power(64), unless_large)
    } else {
        // An `f64` has range to spare, so this saves a sum and guards only the mean's own rounding.
        mean.unary(Abs).binary(Gt, power(400)).select(power(512), 1.0)
    };
    (mean_and_variance((x - mean) * (x.like(1.0) / unit), axes).1, unit)
}

fn centred<'g>(x: Node<'g>, mean: Node<'g>, axes: Axes) -> Node<'g> {
    let distances = x - mean;
    distances - distances.mean(axes, true)
}

pub(super) fn variance(x: Node, axes: Axes) -> Node {
    let mean = rough_mean(x, axes);
    let ((variance, unit), centred) = (scaled_variance(x, mean, axes), centred(x, mean, axes));
    (centred * centred).mean(axes, true).with_value(variance * unit * unit)
}

/// Its gradient is 0 where all elements are equal, although that of `sqrt` is infinite at 0.
pub(super) fn standard_deviation(x: Node, axes: Axes) -> Node {
    let (mean, one) = (rough_mean(x, axes), x.like(1.0));
    let (variance, unit) = scaled_variance(x, mean, axes);
    let deviation = (variance.unary(Sqrt) * unit).unary(Detach);
    // It is differentiated in units of itself, where the variance is 1 and nothing leaves the range.
    let scores = centred(x, mean, axes) / deviation.binary(Eq, 0.0).select(one, deviation);
    (scores * scores).mean(axes, true).with_value(one).unary(Sqrt) * deviation
}
