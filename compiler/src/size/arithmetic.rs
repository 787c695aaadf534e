//! Adding and multiplying sizes.

use super::{Factor, Size, Term};
use std::ops::{Add, Mul, Neg, Sub};

/// A product of two sums is left unexpanded past this many terms.
const MAX_EXPANSION: usize = 64;

impl Add for &Size {
    type Output = Size;
    fn add(self, other: &Size) -> Size {
        Size::sum([self.terms(), other.terms()].concat())
    }
}

impl Neg for &Size {
    type Output = Size;
    fn neg(self) -> Size {
        let negate =
            |term: &Term| Term { coefficient: term.coefficient.saturating_neg(), ..term.clone() };
        Size(self.terms().iter().map(negate).collect())
    }
}

impl Sub for &Size {
    type Output = Size;
    fn sub(self, other: &Size) -> Size {
        self + &-other
    }
}

impl Mul for &Size {
    type Output = Size;
    fn mul(self, other: &Size) -> Size {
        let times = |a: &Term, b: &Term| {
            let mut factors = [&a.factors[..], &b.factors[..]].concat();
            factors.sort();
            Some(Term { factors, coefficient: a.coefficient.checked_mul(b.coefficient)? })
        };
        let (a, b) = (self.terms(), other.terms());
        let small = a.len().min(b.len()) <= 1 || a.len() * b.len() <= MAX_EXPANSION;
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| times(a, b)));
        match small.then(|| pairs.collect()).flatten() {
            Some(terms) => Size::sum(terms),
            None => Size::factor(Factor::Product(self.min(other).clone(), self.max(other).clone())),
        }
    }
}

macro_rules! by_value_too {
    ($($Trait:ident $method:ident),*) => {$(
        impl<T: Into<Size>> $Trait<T> for Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                (&self).$method(&other.into())
            }
        }
        impl $Trait<i64> for &Size {
            type Output = Size;
            fn $method(self, other: i64) -> Size {
                self.$method(&Size::from(other))
            }
        }
    )*};
}
by_value_too!(Add add, Sub sub, Mul mul);
