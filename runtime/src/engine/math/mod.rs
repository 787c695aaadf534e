//! The arithmetic of one element, written so that loops over it vectorise.
//!
//! The methods of [`Math`] are inlined into plain loops, so they hold no calls and no panics, and
//! each `if` in them chooses between two values that are already computed.
//!
//! | File | What it does |
//! |---|---|
//! | `number` | Arithmetic that floats and integers share |
//! | `float` | Rounding, bit operations, polynomials, and error-free sums and products |
//! | `cast`, `half_precision` | Conversions between element types |
//! | `narrow` | Vectors of `f32` from weights that are stored narrow |
//! | `exponential`, `logarithm` | `exp`, the hyperbolic functions, `sigmoid` and `erf`; `log`, the inverse hyperbolic functions and `pow` |
//! | `trigonometry`, `trigonometry_f64` | `sin`, `cos`, `tan`, their inverses and `hypot` |
//! | `moderate_angles` | Quicker `sin`, `cos` and `tan`, for a loop that can run again if an angle is huge |
//! | `gamma` | `lgamma` and its derivatives |
//! | `coefficients` | Minimax polynomials, written by `coefficients.py` |
//!
//! Errors are stated in units in the last place (ULP) of the true result. They hold for every
//! argument, subnormals included, with and without fused multiply-adds.

/// Marks each of a list of short functions `#[inline(always)]`.
macro_rules! inlined {
    ($($function:item)*) => { $(#[inline(always)] $function)* };
}

mod cast;
mod coefficients;
mod exponential;
mod float;
mod gamma;
#[cfg(feature = "half")]
mod half_precision;
mod logarithm;
mod moderate_angles;
mod narrow;
mod number;
#[cfg(test)]
mod tests;
mod trigonometry;
mod trigonometry_f64;

pub(crate) use super::Math;
pub use narrow::{Narrow, widen};
pub(crate) use {cast::Cast, float::Float, number::Number, number::two_sum};
