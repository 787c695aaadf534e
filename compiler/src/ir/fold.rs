//! Evaluating maps of constants, where the compiler gets exactly the runtime's result.

use super::{DType, Graph, Instruction, MapFn, Number, Op, Region, Value};
use std::collections::HashMap;

impl Region {
    /// Those of its values that can be worked out as single numbers.
    pub fn folded(&self, graph: &Graph) -> HashMap<Value, Number> {
        let mut known = HashMap::new();
        for Instruction { op, inputs, outputs, .. } in &self.instructions {
            let &[output] = &outputs[..] else { continue };
            let operand = |&x: &Value| known.get(&x).copied().or_else(|| graph.node(x).number());
            let number = match (op, inputs.iter().map(operand).collect::<Option<Vec<_>>>()) {
                (Op::Map(function), Some(operands)) => {
                    function.fold(Some(graph.node(inputs[inputs.len() - 1]).dtype()), &operands)
                }
                (Op::Alias, Some(source)) => Some(source[0]),
                _ => graph.node(output).number(),
            };
            known.extend(number.map(|number| (output, number)));
        }
        known
    }
}

impl MapFn {
    /// The result for operands of type `dtype`, or for bare literals, which keep all their digits.
    pub fn fold(self, dtype: Option<DType>, operands: &[Number]) -> Option<Number> {
        use Number::{Bool, Integer};
        if dtype.is_some_and(DType::is_half) {
            return None;
        }
        let exact = match (self, operands) {
            (Self::Cast(to), &[x]) => return (!to.is_half()).then(|| x.cast(to)),
            (Self::Detach, &[x]) => x,
            (Self::Select, &[Bool(condition), yes, no]) => [no, yes][usize::from(condition)],
            (Self::Not, &[Bool(x)]) => Bool(!x),
            (Self::And, &[Bool(a), Bool(b)]) => Bool(a & b),
            (Self::Or, &[Bool(a), Bool(b)]) => Bool(a | b),
            (Self::Xor, &[Bool(a), Bool(b)]) => Bool(a ^ b),
            (_, [Bool(_), ..] | [.., Bool(_)]) => return None,
            (Self::Neg, &[Integer(x)]) => Integer(x.checked_neg()?),
            (Self::Neg, &[x]) => Number::float(-x.as_f64()),
            (Self::Abs, &[x @ Number::Float(_)]) => Number::float(x.as_f64().abs()),
            (Self::Ceil, &[x @ Number::Float(_)]) => Number::float(x.as_f64().ceil()),
            (Self::Sqrt, &[x]) if dtype.is_some() => Number::float(x.as_f64().sqrt()),
            (_, &[Integer(a), Integer(b)]) => self.fold_integers(a, b)?,
            (_, &[a, b]) => self.fold_floats(a.as_f64(), b.as_f64())?,
            _ => return None,
        };
        Some(dtype.map_or(exact, |dtype| exact.cast(self.result_type(dtype))))
    }

    fn fold_integers(self, a: i128, b: i128) -> Option<Number> {
        Some(Number::Integer(match self {
            Self::Add => a.checked_add(b)?,
            Self::Sub => a.checked_sub(b)?,
            Self::Mul => a.checked_mul(b)?,
            Self::Div => a.checked_div(b)?,
            Self::Rem => a.checked_rem(b)?,
            Self::Minimum => a.min(b),
            Self::Maximum => a.max(b),
            _ => return self.compare(a, b),
        }))
    }

    fn fold_floats(self, a: f64, b: f64) -> Option<Number> {
        Some(Number::float(match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::FloorDiv => floor_div(a, b)?,
            Self::FloorMod => (a % b + if opposes(a % b, b) { b } else { 0.0 }).copysign(b),
            _ => return self.compare(a, b),
        }))
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> Option<Number> {
        Some(Number::Bool(match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
            _ => return None,
        }))
    }
}

/// Whether a remainder is nonzero and differs in sign from its divisor.
fn opposes(remainder: f64, divisor: f64) -> bool {
    remainder != 0.0 && (remainder < 0.0) != (divisor < 0.0)
}

/// The exact quotient rounded down, if it is a whole number that even an `f32` holds.
fn floor_div(a: f64, b: f64) -> Option<f64> {
    let whole = (a / b).floor();
    let rounded_up = opposes(whole.mul_add(-b, a), b);
    (b.is_finite() && whole.abs() < f64::from(1 << f32::MANTISSA_DIGITS))
        .then(|| whole - f64::from(rounded_up))
}
