//! Bare numbers, which take the type of what they meet.

use crate::diagnostic::{Loc, Result};
use crate::ir::{MapFn, Number};
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct Literal {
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
        if numbers.iter().any(|number| matches!(number, Number::Float(_))) {
            operands.iter().try_for_each(|operand| operand.require_unrounded())?;
        }
        let Some(number) = function.fold(None, &numbers) else { return Ok(None) };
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
