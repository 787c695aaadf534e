//! Bare numbers, which take the type of what they meet.

use crate::check::expressions::operator::Domain;
use crate::diagnostic::{Loc, Result};
use crate::ir::{MapFn, Number};
use std::rc::Rc;

#[derive(Clone)]
pub(crate) struct Literal {
    pub number: Number,
    /// A division on the way to it that dropped a remainder. It follows the number through
    /// variables, tuples and arithmetic, since `x * (1 / 2)` is never meant to be `x * 0`.
    rounding: Option<Rc<Division>>,
}

struct Division {
    dividend: i128,
    divisor: i128,
    loc: Loc,
}

impl From<Number> for Literal {
    fn from(number: Number) -> Self {
        Self { number, rounding: None }
    }
}

impl Literal {
    /// The result of the operation at `loc`, if it can be worked out without a type.
    pub fn fold(function: MapFn, operands: &[&Self], loc: Loc) -> Result<Option<Self>> {
        let numbers: Vec<_> = operands.iter().map(|operand| operand.number).collect();
        let has_float = numbers.iter().any(|number| matches!(number, Number::Float(_)));
        let is_float = has_float || Domain::of(function) == Domain::Floats;
        if is_float {
            operands.iter().try_for_each(|operand| operand.require_unrounded())?;
        }
        let folded = function.fold(None, &numbers).or_else(|| match is_float {
            true => float_function(function, &numbers).map(Number::float),
            false => integer_function(function, &numbers).map(Number::Integer),
        });
        let Some(number) = folded else { return Ok(None) };
        let own = match (function, &numbers[..]) {
            (MapFn::Div, &[Number::Integer(dividend), Number::Integer(divisor)]) => {
                (dividend % divisor != 0).then(|| Rc::new(Division { dividend, divisor, loc }))
            }
            _ => None,
        };
        let inherited = operands.iter().find_map(|operand| operand.rounding.clone());
        Ok(Some(Self { number, rounding: inherited.or(own) }))
    }

    /// One literal for two that have the same number.
    pub fn join(&self, other: &Self) -> Self {
        if self.rounding.is_some() { self } else { other }.clone()
    }

    /// For a number that is about to be a float.
    pub fn require_unrounded(&self) -> Result<()> {
        let Some(Division { dividend: a, divisor: b, loc }) = self.rounding.as_deref() else {
            return Ok(());
        };
        Err(loc
            .error(format!(
                "`{a} / {b}` divides integers and gives {}, but a float is needed",
                a / b
            ))
            .finalized()
            .help(format!(
                "write `{a}.0 / {b}.0`, or to keep the rounding, cast the result with `as`"
            )))
    }
}

/// In full precision, so that `sqrt(2.0)` suits an `f64` as `2.0` does.
fn float_function(function: MapFn, numbers: &[Number]) -> Option<f64> {
    use MapFn::*;
    let floats = numbers.iter().map(|x| (!matches!(x, Number::Bool(_))).then(|| x.as_f64()));
    Some(match (function, &floats.collect::<Option<Vec<_>>>()?[..]) {
        (Abs, [x]) => x.abs(),
        (Sqrt, [x]) => x.sqrt(),
        (Rsqrt, [x]) => x.sqrt().recip(),
        (Exp, [x]) => x.exp(),
        (Expm1, [x]) => x.exp_m1(),
        (Log, [x]) => x.ln(),
        (Log1p, [x]) => x.ln_1p(),
        (Log2, [x]) => x.log2(),
        (Log10, [x]) => x.log10(),
        (Asin, [x]) => x.asin(),
        (Acos, [x]) => x.acos(),
        (Atan, [x]) => x.atan(),
        (Sinh, [x]) => x.sinh(),
        (Cosh, [x]) => x.cosh(),
        (Hypot, &[a, b]) => a.hypot(b),
        (Sin, [x]) => x.sin(),
        (Cos, [x]) => x.cos(),
        (Tan, [x]) => x.tan(),
        (Tanh, [x]) => x.tanh(),
        (Floor, [x]) => x.floor(),
        (Ceil, [x]) => x.ceil(),
        (Round, [x]) => x.round_ties_even(),
        (Rem, [a, b]) => a % b,
        (Pow, &[a, b]) => a.powf(b),
        (Atan2, &[a, b]) => a.atan2(b),
        (Minimum | Maximum, [a, b]) if a.is_nan() || b.is_nan() => f64::NAN,
        (Minimum, &[a, b]) => a.min(b),
        (Maximum, &[a, b]) => a.max(b),
        _ => return None,
    })
}

fn integer_function(function: MapFn, numbers: &[Number]) -> Option<i128> {
    use {MapFn::*, Number::Integer};
    match (function, numbers) {
        (Abs, &[Integer(x)]) => x.checked_abs(),
        (And, &[Integer(a), Integer(b)]) => Some(a & b),
        (Or, &[Integer(a), Integer(b)]) => Some(a | b),
        (Xor, &[Integer(a), Integer(b)]) => Some(a ^ b),
        (FloorDiv, &[Integer(a), Integer(b @ 1..)]) => Some(a.div_euclid(b)),
        (FloorMod, &[Integer(a), Integer(b @ 1..)]) => Some(a.rem_euclid(b)),
        // A power that no type holds is left to wrap as an `i64`.
        (Pow, &[Integer(a), Integer(b)]) => {
            a.checked_pow(b.try_into().ok()?).filter(|&power| i64::try_from(power).is_ok())
        }
        _ => None,
    }
}
