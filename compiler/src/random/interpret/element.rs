//! Arithmetic on single elements, written apart from the compiler's folding and the runtime.

use super::relative_error;
use crate::ir::{DType, MapFn, Number, Reduction};
use std::cmp::Ordering;

pub(super) fn integer(number: Number) -> i128 {
    match number {
        Number::Integer(value) => value,
        Number::Bool(value) => value.into(),
        Number::Float(_) => panic!("a float is used as an integer"),
    }
}

fn compare(a: Number, b: Number) -> Option<Ordering> {
    match a {
        Number::Float(_) => a.as_f64().partial_cmp(&b.as_f64()),
        _ => Some(integer(a).cmp(&integer(b))),
    }
}

fn is_nan(x: Number) -> bool {
    x.as_f64().is_nan()
}

/// The order of sorting, in which NaN is greatest.
pub(super) fn order(a: Number, b: Number) -> Ordering {
    compare(a, b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// Whether `new` takes the place of `best` as the greatest or least. The first NaN wins.
fn beats(new: Number, best: Number, wanted: Ordering) -> bool {
    !is_nan(best) && (is_nan(new) || compare(new, best) == Some(wanted))
}

pub(super) fn rounded(number: Number, dtype: DType) -> Number {
    match dtype {
        DType::F16 => Number::float(half::f16::from_f64(number.as_f64()).to_f64()),
        DType::BF16 => Number::float(half::bf16::from_f64(number.as_f64()).to_f64()),
        _ => number.cast(dtype),
    }
}

pub(super) struct Arithmetic {
    noise: Option<fastrand::Rng>,
    /// Whether an `f32` result keeps the digits of an `f64`.
    is_wide: bool,
}

impl Arithmetic {
    pub fn new(noise: Option<u64>, is_wide: bool) -> Self {
        Self { noise: noise.map(fastrand::Rng::with_seed), is_wide }
    }

    fn stored(&self, number: Number, dtype: DType) -> Number {
        rounded(number, if self.is_wide && dtype == DType::F32 { DType::F64 } else { dtype })
    }

    /// A result that other code may get slightly otherwise, from terms as large as `scale`.
    fn inexact(&mut self, value: f64, scale: f64, dtype: DType) -> Number {
        let error = match &mut self.noise {
            Some(rng) if scale.is_finite() => (0.5 + rng.f64()) * [-1.0, 1.0][rng.usize(..2)],
            _ => return self.stored(Number::float(value), dtype),
        };
        // Equal arguments err alike, so real errors need not average out in a long sum.
        let error = error + 0.25;
        self.stored(Number::float(value + error * scale * relative_error(dtype)), dtype)
    }

    /// `dtype` is the result's type.
    pub fn apply(&mut self, function: MapFn, x: &[Number], dtype: DType) -> Number {
        use {MapFn::*, Ordering::*};
        let (a, b) = (x[0], x[x.len() - 1]);
        let holds = |orders: &[_]| Number::Bool(compare(a, b).is_some_and(|o| orders.contains(&o)));
        match function {
            Cast(_) | Detach => self.stored(a, dtype),
            StraightThrough => b,
            Gate => self.apply(Sigmoid, x, dtype),
            Scale => self.apply(Mul, x, dtype),
            Select => x[if integer(a) == 1 { 1 } else { 2 }],
            Maximum => x[usize::from(beats(b, a, Greater))],
            Minimum => x[usize::from(beats(b, a, Less))],
            Eq => holds(&[Equal]),
            Ne => Number::Bool(compare(a, b) != Some(Equal)),
            Lt => holds(&[Less]),
            Le => holds(&[Less, Equal]),
            Gt => holds(&[Greater]),
            Ge => holds(&[Greater, Equal]),
            IsNan => Number::Bool(is_nan(a)),
            IsFinite => Number::Bool(a.as_f64().is_finite()),
            Not if dtype == DType::Bool => Number::Bool(integer(a) == 0),
            _ if dtype.is_float() => self.floats(function, a.as_f64(), b.as_f64(), dtype),
            _ => Number::Integer(integers(function, integer(a), integer(b))).cast(dtype),
        }
    }

    fn floats(&mut self, function: MapFn, a: f64, b: f64, dtype: DType) -> Number {
        use MapFn::*;
        // Whether rounding the quotient down differs from rounding it towards zero.
        let is_below = || a % b != 0.0 && (a < 0.0) != (b < 0.0);
        let value = match function {
            Neg => -a,
            Abs => a.abs(),
            Sign if a == 0.0 => a,
            Sign => a.signum(),
            Floor => a.floor(),
            Ceil => a.ceil(),
            Round => a.round_ties_even(),
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            FloorDiv if b == 0.0 => a / b,
            FloorDiv => (((a - a % b) / b).round() - f64::from(is_below())).copysign(a / b),
            FloorMod => if is_below() { a % b + b } else { a % b }.copysign(b),
            Pow => a.powf(b),
            Atan2 => a.atan2(b),
            Sqrt => a.sqrt(),
            Rsqrt => 1.0 / a.sqrt(),
            Exp | ExpNonpositive => a.exp(),
            Expm1 => a.exp_m1(),
            Log => a.ln(),
            Log1p => a.ln_1p(),
            Log2 => a.log2(),
            Log10 => a.log10(),
            Hypot => a.hypot(b),
            Asin => a.asin(),
            Acos => a.acos(),
            Atan => a.atan(),
            Sinh => a.sinh(),
            Cosh => a.cosh(),
            Asinh => libm::asinh(a),
            Acosh => libm::acosh(a),
            Atanh => libm::atanh(a),
            Lgamma => libm::lgamma(a),
            Digamma => digamma(a),
            Sin => a.sin(),
            Cos => a.cos(),
            Tanh => a.tanh(),
            Erf => libm::erf(a),
            Erfc => libm::erfc(a),
            NormalCdf => libm::erfc(-a / 2f64.sqrt()) / 2.0,
            Sigmoid => 1.0 / (1.0 + (-a).exp()),
            _ => unimplemented!("no random program has {function:?} of floats"),
        };
        let is_exact =
            matches!(function, Neg | Abs | Sign | Floor | Ceil | Round | FloorDiv | FloorMod)
                || (function == Add && b == 0.0);
        self.inexact(value, if is_exact { 0.0 } else { value.abs() }, dtype)
    }

    /// The sum of `a * b` over the pairs.
    pub fn dot(&mut self, pairs: impl Iterator<Item = [Number; 2]>, dtype: DType) -> Number {
        if !dtype.is_float() {
            let products = pairs.map(|[a, b]| integer(a).wrapping_mul(integer(b)));
            return Number::Integer(products.fold(0, i128::wrapping_add)).cast(dtype);
        }
        // A plain running sum would be less accurate than the code that it judges.
        let (mut sum, mut lost, mut scale) = (0.0f64, 0.0, 0.0);
        for term in pairs.map(|[a, b]| a.as_f64() * b.as_f64()) {
            let (large, small) = if sum.abs() >= term.abs() { (sum, term) } else { (term, sum) };
            sum += term;
            lost += large - sum + small;
            scale += term.abs();
        }
        self.inexact(if sum.is_finite() { sum + lost } else { sum }, scale, dtype)
    }

    /// `dtype` is the elements' type.
    pub fn reduce(&mut self, reduction: Reduction, lane: &[Number], dtype: DType) -> Number {
        use Reduction::*;
        let (one, greatest) = (Number::Integer(1), matches!(reduction, Max | ArgMax));
        let wanted = if greatest { Ordering::Greater } else { Ordering::Less };
        let better =
            |best: usize, new| if beats(lane[new], lane[best], wanted) { new } else { best };
        match (reduction, (0..lane.len()).reduce(better)) {
            (Sum, _) => self.dot(lane.iter().map(|&x| [x, one]), dtype),
            (Prod, _) => {
                lane.iter().fold(one.cast(dtype), |a, &b| self.apply(MapFn::Mul, &[a, b], dtype))
            }
            (Max | Min, Some(best)) => lane[best],
            (Max | Min, None) if dtype == DType::Bool => Number::Bool(!greatest),
            (Max | Min, None) => {
                Number::float(if greatest { f64::NEG_INFINITY } else { f64::INFINITY }).cast(dtype)
            }
            (_, best) => Number::Integer(best.expect("an axis that was checked") as i128),
        }
    }
}

/// For a positive argument, by its recurrence and its asymptotic series.
fn digamma(x: f64) -> f64 {
    let (far, steps) = (x + 200.0, (0..200).rev().map(|k| 1.0 / (x + f64::from(k))));
    let series = 0.5 / far + far.powi(-2) / 12.0 - far.powi(-4) / 120.0 + far.powi(-6) / 252.0;
    far.ln() - series - steps.sum::<f64>()
}

fn integers(function: MapFn, a: i128, b: i128) -> i128 {
    use MapFn::*;
    let floor_div = || (a * b.signum()).div_euclid(b.abs());
    match function {
        Neg => -a,
        Not => !a,
        Abs => a.abs(),
        Sign => a.signum(),
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div => a / b,
        Rem => a % b,
        FloorDiv => floor_div(),
        FloorMod => a - b * floor_div(),
        Pow => a.wrapping_pow(b.try_into().expect("a small exponent")),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << b,
        Shr => a >> b,
        _ => unimplemented!("no random program has {function:?} of integers"),
    }
}
