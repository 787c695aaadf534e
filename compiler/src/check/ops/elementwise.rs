//! Functions of each element. Their operands broadcast.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Bools, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn;
use crate::ir::MapFn::*;

operations! {
    "abs(x)" "The magnitude." => |c| unary(c, Abs);
    "sign(x)" "-1, 0 or 1, and NaN for NaN." => |c| unary(c, Sign);
    "square(x)" "`x * x`." => |c| c.x("x", Numbers).map(|x| (x * x).into());
    "sqrt(x)" "The square root." => |c| unary(c, Sqrt);
    "rsqrt(x)" "`1 / sqrt(x)`." => |c| unary(c, Rsqrt);
    "exp(x)" "e to the power `x`." => |c| unary(c, Exp);
    "expm1(x)" "`exp(x) - 1`, accurate near 0." => |c| unary(c, Expm1);
    "log(x)" "The natural logarithm." => |c| unary(c, Log);
    "log1p(x)" "`log(1 + x)`, accurate near 0." => |c| unary(c, Log1p);
    "log2(x)" "The logarithm to base 2, exact for a power of 2." => |c| unary(c, Log2);
    "log10(x)" "The logarithm to base 10, exact for a power of 10." => |c| unary(c, Log10);
    "sin(x)" "The sine, of radians." => |c| unary(c, Sin);
    "cos(x)" "The cosine, of radians." => |c| unary(c, Cos);
    "tan(x)" "The tangent, of radians." => |c| unary(c, Tan);
    "asin(x)" "The inverse sine, from -π/2 to π/2." => |c| unary(c, Asin);
    "acos(x)" "The inverse cosine, from 0 to π." => |c| unary(c, Acos);
    "atan(x)" "The inverse tangent, from -π/2 to π/2." => |c| unary(c, Atan);
    "sinh(x)" "The hyperbolic sine." => |c| unary(c, Sinh);
    "cosh(x)" "The hyperbolic cosine." => |c| unary(c, Cosh);
    "tanh(x)" "The hyperbolic tangent." => |c| unary(c, Tanh);
    "asinh(x)" "The inverse hyperbolic sine." => |c| unary(c, Asinh);
    "acosh(x)" "The inverse hyperbolic cosine, which is NaN below 1." => |c| unary(c, Acosh);
    "atanh(x)" "The inverse hyperbolic tangent." => |c| unary(c, Atanh);
    "erf(x)" "The error function." => |c| unary(c, Erf);
    "erfc(x)" "`1 - erf(x)`, accurate however small it is." => |c| unary(c, Erfc);
    "lgamma(x)" "The logarithm of the gamma function's magnitude." => |c| unary(c, Lgamma);
    "digamma(x)" "The derivative of `lgamma`." => |c| unary(c, Digamma);
    "floor(x)" "Rounded down." => |c| unary(c, Floor);
    "ceil(x)" "Rounded up." => |c| unary(c, Ceil);
    "round(x)" "Rounded to the nearest integer, and to the even one on a tie." => |c| unary(c, Round);
    "is_nan(x)" "Whether it is NaN." => |c| unary(c, IsNan);
    "is_finite(x)" "Whether it is neither NaN nor infinite." => |c| unary(c, IsFinite);
    "pow(a, b)" "`a` to the power `b`. A negative power of an integer is an error." => |c| binary(c, Pow);
    "minimum(a, b)" "The lesser, or NaN if either is." => |c| binary(c, Minimum);
    "maximum(a, b)" "The greater, or NaN if either is." => |c| binary(c, Maximum);
    "atan2(a, b)" "The angle of the point at height `a` and distance `b`." => |c| binary(c, Atan2);
    "hypot(a, b)" "`sqrt(a * a + b * b)`, without overflow or underflow of the squares." => |c| binary(c, Hypot);
    "floor_div(a, b)" "The exact `a / b` rounded down, as in Python: `floor_div(1.0f64, 0.1)` is 9." => |c| binary(c, FloorDiv);
    "floor_mod(a, b)" "The remainder that has the sign of `b`." => |c| binary(c, FloorMod);
    "clip(x, low, high)" "`x`, kept between two bounds. Where they cross, it is `low`." => clip;
    "select(cond, a, b)" "`a` where `cond` is true, and `b` elsewhere. Both are evaluated." => select;
}

fn unary<'g>(c: &mut Call<'_, 'g>, function: MapFn) -> Result<Val<'g>> {
    let operands = c.all(&["x"]);
    c.apply(function, &operands)
}

fn binary<'g>(c: &mut Call<'_, 'g>, function: MapFn) -> Result<Val<'g>> {
    let operands = c.all(&["a", "b"]);
    c.apply(function, &operands)
}

fn clip<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, low, high] = c.xs(["x", "low", "high"], Numbers)?;
    c.elementwise(&[x, low, high])?;
    Ok(x.binary(Minimum, high).binary(Maximum, low).into())
}

fn select<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (cond, [a, b]) = (c.x("cond", Bools)?, c.xs(["a", "b"], Any)?);
    c.elementwise(&[cond, a, b])?;
    Ok(cond.select(a, b).into())
}
