//! Dividing sizes.

use super::{Factor, Size, Symbol, Term};

/// Polynomial division gives up after this many steps.
const MAX_STEPS: usize = 64;

impl Size {
    /// The `q` with `q * divisor == self` as polynomials, if there is one.
    pub fn exact_div(&self, divisor: &Size) -> Option<Size> {
        let lead = divisor.leading_term()?;
        let (mut quotient, mut rest) = (Size::from(0), self.clone());
        for _ in 0..MAX_STEPS {
            let Some(term) = rest.leading_term() else { return Some(quotient) };
            let step = Size::sum(vec![term.exact_div(lead)?]);
            rest = rest - &step * divisor;
            quotient = quotient + step;
        }
        None
    }

    /// The value of `symbol` at which `self` can be `target`, if `self` is linear in it.
    pub fn solve(&self, symbol: Symbol, target: &Size) -> Option<Size> {
        let rest = self.substitute(&mut |other| (other == symbol).then(|| 0.into()));
        let slope = (self - &rest).exact_div(&symbol.into())?;
        if slope.is(0) || slope.mentions(|other| other == symbol) {
            None
        } else if slope.is_plainly_natural() {
            Some((target - &rest).floor_div(&slope))
        } else {
            (-&slope).is_plainly_natural().then(|| (&rest - target).floor_div(&-&slope))
        }
    }

    /// The greatest term in an order that multiplication keeps: by degree, then by factors.
    fn leading_term(&self) -> Option<&Term> {
        self.terms().iter().max_by_key(|term| (term.factors.len(), &term.factors))
    }

    /// `self / divisor` rounded down, wherever `divisor` is positive.
    pub fn floor_div(&self, divisor: &Size) -> Size {
        let unreduced = || Size::factor(Factor::Quotient(self.clone(), divisor.clone()));
        let Some(number) = divisor.constant() else {
            return self.exact_div(divisor).unwrap_or_else(unreduced);
        };
        if number <= 0 {
            return unreduced();
        }
        let number = i128::from(number);
        // Multiples of the divisor come out whole, which leaves one form for equal quotients.
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for term in self.terms() {
            let taken = match term.factors.is_empty() || term.coefficient % number == 0 {
                true => term.coefficient.div_euclid(number),
                false => 0,
            };
            let left = term.coefficient.saturating_sub(taken.saturating_mul(number));
            whole.push(Term { coefficient: taken, ..term.clone() });
            rest.push(Term { coefficient: left, ..term.clone() });
        }
        Size::sum(whole) + Size::sum(rest).proper_quotient(number)
    }

    /// `self / number`, where no coefficient is a multiple of `number` and the constant is below it.
    fn proper_quotient(&self, number: i128) -> Size {
        let (terms, constant) = self.split_constant();
        if terms.is_empty() {
            return 0.into();
        }
        let common = terms.iter().fold(number, |common, term| gcd(common, term.coefficient));
        let shrink = |term: &Term| Term { coefficient: term.coefficient / common, ..term.clone() };
        let numerator = Size::sum(self.terms().iter().map(shrink).collect());
        let divisor = Size::integer(number / common);
        // `(a / b + c) / d` is `(a + b * c) / (b * d)`.
        if let [Term { factors, coefficient: 1 }] = numerator.split_constant().0
            && let [Factor::Quotient(a, b)] = &factors[..]
            && b.constant().is_some_and(|b| b > 0)
            && (b * &divisor).constant().is_some()
        {
            return (a + &(b * &Size::integer(constant / common))).floor_div(&(b * &divisor));
        }
        Size::factor(Factor::Quotient(numerator, divisor))
    }
}

impl Term {
    fn exact_div(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|other| other == factor)?);
        }
        let divides = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        divides.then(|| Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

pub(super) fn gcd(a: i128, b: i128) -> i128 {
    match a.checked_rem(b) {
        Some(remainder) => gcd(b, remainder),
        None if b == 0 => a.saturating_abs(),
        None => 1,
    }
}
