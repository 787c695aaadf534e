//! A number while importing: a constant, or the source that computes it.

use crate::source::code::grouped;
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    /// Also a `bool`.
    Int(i64),
    Float(f64),
    /// An `i64` that is not negative. Two sizes of tensors that have the same text are equal.
    Size(Rc<str>),
    /// Any other `i64`.
    Signed(Rc<str>),
}

use Scalar::{Float, Int, Signed, Size};

impl Scalar {
    pub fn int(&self) -> Option<i64> {
        if let Int(number) = self { Some(*number) } else { None }
    }

    pub fn float(&self) -> Option<f64> {
        if let Float(number) = self { Some(*number) } else { self.int().map(|n| n as f64) }
    }

    pub fn is(&self, number: i64) -> bool {
        self.int() == Some(number)
    }

    pub fn is_natural(&self) -> bool {
        matches!(self, Size(_) | Int(0..))
    }

    pub fn computed(text: String, is_natural: bool) -> Self {
        if is_natural { Size(text.into()) } else { Signed(text.into()) }
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Self>) -> Self {
        factors.into_iter().fold(Int(1), |product, factor| product * factor)
    }

    /// Its text, in parentheses if an operator would bind part of it.
    pub fn operand(&self) -> String {
        grouped(&self.to_string())
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        match (self, &other.into()) {
            (Int(a), Int(b)) => Int(*a.min(b)),
            (Size(_), least @ Int(..=0)) | (least @ Int(..=0), Size(_)) => least.clone(),
            (a, b) if a == b => a.clone(),
            (a, b) => {
                Self::computed(format!("minimum({a}, {b})"), a.is_natural() && b.is_natural())
            }
        }
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        match (self, &other.into()) {
            (Int(a), Int(b)) => Int(*a.max(b)),
            (size @ Size(_), Int(..=0)) | (Int(..=0), size @ Size(_)) => size.clone(),
            (a, b) if a == b => a.clone(),
            (a, b) => {
                Self::computed(format!("maximum({a}, {b})"), a.is_natural() || b.is_natural())
            }
        }
    }

    /// Rounded down, for a positive divisor.
    pub fn floor_div(&self, divisor: i64) -> Self {
        match self {
            _ if divisor == 1 => self.clone(),
            Int(a) => Int(a.div_euclid(divisor)),
            Size(_) => Size(format!("{} / {divisor}", self.operand()).into()),
            _ => Signed(format!("floor_div({self}, {divisor})").into()),
        }
    }

    pub fn ceil_div(&self, divisor: i64) -> Self {
        (self.clone() + (divisor - 1)).floor_div(divisor)
    }
}

impl From<i64> for Scalar {
    fn from(number: i64) -> Self {
        Int(number)
    }
}

impl From<&Scalar> for Scalar {
    fn from(scalar: &Scalar) -> Self {
        scalar.clone()
    }
}

impl<T: Into<Scalar>> Add<T> for Scalar {
    type Output = Self;

    fn add(self, other: T) -> Self {
        match (self, other.into()) {
            (Int(a), Int(b)) => Int(a.wrapping_add(b)),
            (Int(0), other) | (other, Int(0)) => other,
            (a, Int(b)) if (-i64::MAX..0).contains(&b) => a - -b,
            (a, b) => {
                Self::computed(format!("{a} + {}", b.operand()), a.is_natural() && b.is_natural())
            }
        }
    }
}

impl<T: Into<Scalar>> Sub<T> for Scalar {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        match (self, other.into()) {
            (Int(a), Int(b)) => Int(a.wrapping_sub(b)),
            (a, Int(0)) => a,
            (a, b) if a == b => Int(0),
            (a, b) => Signed(format!("{a} - {}", b.operand()).into()),
        }
    }
}

impl<T: Into<Scalar>> Mul<T> for Scalar {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        match (self, other.into()) {
            (Int(a), Int(b)) => Int(a.wrapping_mul(b)),
            (Int(0), _) | (_, Int(0)) => Int(0),
            (Int(1), other) | (other, Int(1)) => other,
            (a, b) => {
                let text = format!("{} * {}", a.operand(), b.operand());
                Self::computed(text, a.is_natural() && b.is_natural())
            }
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Int(i64::MIN) => f.write_str("i64::MIN"),
            Int(number) => write!(f, "{number}"),
            Float(number) => write!(f, "{number:?}"),
            Size(text) | Signed(text) => f.write_str(text),
        }
    }
}
