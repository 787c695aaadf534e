//! The algebra of sizes. It knows no stage.

mod arithmetic;
mod facts;
mod quotient;
#[cfg(test)]
mod tests;

pub(crate) use facts::{Facts, Verdict};

use std::rc::Rc;

/// An integer that is fixed for as long as it is in scope. Later symbols have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Symbol {
    pub id: u32,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SymbolKind {
    /// A name in `fn f<N>`: the signature promises that any size will do.
    Declared,
    /// The size of an axis written `?`, or one that depends on data.
    Unknown,
    /// An integer read from data or computed, which may be negative.
    Signed,
    /// A `?` in a type, which matches any size. It never reaches the IR.
    Hole,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Factor {
    Symbol(Symbol),
    /// Rounded down. Only meaningful for a positive divisor.
    Quotient(Size, Size),
    /// A product too large to expand.
    Product(Size, Size),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term {
    /// Sorted. Empty for the constant term.
    pub factors: Vec<Factor>,
    pub coefficient: i128,
}

/// A sum of products in normal form, so that `==` proves equality.
///
/// Terms are sorted by their factors, no two have the same factors, and no coefficient is 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Size(Rc<[Term]>);

impl Size {
    fn sum(mut terms: Vec<Term>) -> Self {
        terms.sort_by(|a, b| a.factors.cmp(&b.factors));
        terms.dedup_by(|next, kept| {
            let alike = next.factors == kept.factors;
            if alike {
                kept.coefficient = kept.coefficient.saturating_add(next.coefficient);
            }
            alike
        });
        terms.retain(|term| term.coefficient != 0);
        Self(terms.into())
    }

    fn factor(factor: Factor) -> Self {
        Self(Rc::new([Term { factors: vec![factor], coefficient: 1 }]))
    }

    fn integer(coefficient: i128) -> Self {
        Self::sum(vec![Term { factors: Vec::new(), coefficient }])
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn constant(&self) -> Option<i64> {
        match self.terms() {
            [] => Some(0),
            [term] if term.factors.is_empty() => term.coefficient.try_into().ok(),
            _ => None,
        }
    }

    pub fn is(&self, number: i64) -> bool {
        self.constant() == Some(number)
    }

    /// The symbol, if that is all there is to this size.
    pub fn symbol(&self) -> Option<Symbol> {
        match self.terms() {
            [term] if term.coefficient == 1 => term.symbol(),
            _ => None,
        }
    }

    /// The terms with factors, and the constant.
    fn split_constant(&self) -> (&[Term], i128) {
        match self.terms() {
            [first, rest @ ..] if first.factors.is_empty() => (rest, first.coefficient),
            terms => (terms, 0),
        }
    }

    /// Roughly the length of the expression. Callers name a heavy size with a symbol, which keeps
    /// repeated arithmetic from growing without bound.
    pub fn weight(&self) -> usize {
        let factor = |factor: &Factor| match factor {
            Factor::Symbol(_) => 1,
            Factor::Quotient(a, b) | Factor::Product(a, b) => a.weight() + b.weight(),
        };
        let term = |term: &Term| match i64::try_from(term.coefficient) {
            Ok(_) => 1 + term.factors.iter().map(factor).sum::<usize>(),
            Err(_) => 1000,
        };
        self.terms().iter().map(term).sum()
    }

    pub fn visit_symbols(&self, visit: &mut dyn FnMut(Symbol)) {
        for factor in self.terms().iter().flat_map(|term| &term.factors) {
            match factor {
                Factor::Symbol(symbol) => visit(*symbol),
                Factor::Quotient(a, b) | Factor::Product(a, b) => {
                    a.visit_symbols(visit);
                    b.visit_symbols(visit);
                }
            }
        }
    }

    pub fn find_symbol(&self, wanted: impl Fn(Symbol) -> bool) -> Option<Symbol> {
        let mut found = None;
        self.visit_symbols(&mut |symbol| found = found.or(wanted(symbol).then_some(symbol)));
        found
    }

    pub fn mentions(&self, wanted: impl Fn(Symbol) -> bool) -> bool {
        self.find_symbol(wanted).is_some()
    }

    /// What `?` means in a type: any size at all.
    pub fn hole() -> Self {
        Symbol { id: u32::MAX, kind: SymbolKind::Hole }.into()
    }

    pub fn has_holes(&self) -> bool {
        self.mentions(|symbol| symbol.kind == SymbolKind::Hole)
    }

    /// Whether users can write this size: it has only numbers and declared names.
    pub fn is_nameable(&self) -> bool {
        !self.mentions(|symbol| symbol.kind != SymbolKind::Declared)
    }

    /// Orders equal sizes from the one that says most: numbers, then names, then the rest.
    pub fn vagueness(&self) -> u8 {
        u8::from(self.constant().is_none()) + u8::from(!self.is_nameable())
    }

    /// Replaces each symbol for which `replacement` gives a size.
    pub fn substitute(&self, replacement: &mut dyn FnMut(Symbol) -> Option<Size>) -> Size {
        if let Some(symbol) = self.symbol() {
            return replacement(symbol).unwrap_or_else(|| self.clone());
        }
        if self.split_constant().0.is_empty() {
            return self.clone();
        }
        let mut terms = Vec::new();
        for term in self.terms() {
            let mut product = Size::integer(term.coefficient);
            for factor in &term.factors {
                let factor = match factor {
                    Factor::Symbol(symbol) => replacement(*symbol).unwrap_or((*symbol).into()),
                    Factor::Quotient(a, b) => {
                        a.substitute(replacement).floor_div(&b.substitute(replacement))
                    }
                    Factor::Product(a, b) => a.substitute(replacement) * b.substitute(replacement),
                };
                product = product * factor;
            }
            terms.extend_from_slice(product.terms());
        }
        Size::sum(terms)
    }

    /// Whether the form alone shows that it is at least 0.
    pub fn is_plainly_natural(&self) -> bool {
        let natural = |factor: &Factor| match factor {
            Factor::Symbol(symbol) => symbol.kind != SymbolKind::Signed,
            Factor::Quotient(a, b) | Factor::Product(a, b) => {
                a.is_plainly_natural() && b.is_plainly_natural()
            }
        };
        self.terms().iter().all(|term| term.coefficient > 0 && term.factors.iter().all(natural))
    }

    /// Writes `self` as `coefficient * symbol + rest`, if `rest` is then free of `symbol`.
    pub fn isolate(&self, symbol: Symbol) -> Option<(i64, Size)> {
        let term = self.terms().iter().find(|term| term.symbol() == Some(symbol))?;
        let rest = self - &Size(Rc::new([term.clone()]));
        let coefficient = term.coefficient.try_into().ok()?;
        (!rest.mentions(|other| other == symbol)).then_some((coefficient, rest))
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(1.into(), |product, size| &product * size)
    }

    /// As users write it, given how they write each symbol.
    pub fn display(&self, name: &dyn Fn(Symbol) -> String) -> String {
        let grouped = |size: &Size| match size.symbol().is_some() || size.constant().is_some() {
            true => size.display(name),
            false => format!("({})", size.display(name)),
        };
        let mut terms: Vec<_> = self.terms().iter().collect();
        terms.sort_by_key(|term| (term.coefficient < 0, term.factors.is_empty()));
        let mut text = String::new();
        for term in terms {
            text += match (text.is_empty(), term.coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let magnitude = term.coefficient.unsigned_abs();
            let number = (magnitude != 1 || term.factors.is_empty()).then(|| magnitude.to_string());
            let alone = number.is_none() && term.factors.len() == 1;
            let factors = term.factors.iter().map(|factor| match factor {
                Factor::Symbol(symbol) => name(*symbol),
                Factor::Quotient(a, b) if alone => format!("{} / {}", grouped(a), grouped(b)),
                Factor::Quotient(a, b) => format!("({} / {})", grouped(a), grouped(b)),
                Factor::Product(a, b) => format!("{} * {}", grouped(a), grouped(b)),
            });
            text += &number.into_iter().chain(factors).collect::<Vec<_>>().join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

impl Term {
    pub fn symbol(&self) -> Option<Symbol> {
        match self.factors[..] {
            [Factor::Symbol(symbol)] => Some(symbol),
            _ => None,
        }
    }
}

impl From<i64> for Size {
    fn from(number: i64) -> Self {
        Self::integer(number.into())
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Self {
        Self::factor(Factor::Symbol(symbol))
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}
