//! What checks already made have taught about sizes.

use super::quotient::gcd;
use super::{Size, Symbol, SymbolKind, Term};
use std::collections::HashMap;

/// Resolving stops here and keeps what is left, which loses proofs but never makes a wrong one.
const MAX_SUBSTITUTIONS: u32 = 256;
const MAX_RESOLVED_WEIGHT: usize = 256;

/// What can be said of a claim about sizes while compiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Proved,
    Refuted,
    /// True only if a declared name is one number, or tied to another name.
    PinsName,
    Open,
}

/// Equalities and bounds, which can be taken back when their branch ends.
#[derive(Default)]
pub(crate) struct Facts {
    replacements: HashMap<Symbol, Size>,
    /// For a sum of terms without a constant, the least it can be.
    lower_bounds: HashMap<Vec<Term>, i128>,
    /// Pairs known to be equal that no replacement expresses, under each symbol they mention.
    unsolved: HashMap<Symbol, Vec<(Size, Size)>>,
    undo: Vec<Undo>,
}

enum Undo {
    Replacement(Symbol),
    LowerBound(Vec<Term>, Option<i128>),
    Unsolved(Symbol),
}

impl Facts {
    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for step in self.undo.drain(mark..).rev() {
            match step {
                Undo::Replacement(symbol) => _ = self.replacements.remove(&symbol),
                Undo::LowerBound(terms, Some(old)) => _ = self.lower_bounds.insert(terms, old),
                Undo::LowerBound(terms, None) => _ = self.lower_bounds.remove(&terms),
                Undo::Unsolved(symbol) => _ = self.unsolved.entry(symbol).or_default().pop(),
            }
        }
    }

    /// `size` with all that has been learned put in.
    pub fn resolve(&self, size: &Size) -> Size {
        if self.replacements.is_empty() {
            return size.clone();
        }
        self.resolve_within(size, &mut { MAX_SUBSTITUTIONS })
    }

    fn resolve_within(&self, size: &Size, fuel: &mut u32) -> Size {
        let resolved = size.substitute(&mut |symbol| {
            let replacement = self.replacements.get(&symbol)?;
            *fuel = fuel.checked_sub(1)?;
            Some(self.resolve_within(replacement, fuel))
        });
        if resolved.weight() > MAX_RESOLVED_WEIGHT { size.clone() } else { resolved }
    }

    pub fn is_natural(&self, size: &Size) -> bool {
        let bounded = |size: &Size| {
            let (terms, constant) = size.split_constant();
            size.is_plainly_natural()
                || self.lower_bounds.get(terms).is_some_and(|low| low.saturating_add(constant) >= 0)
        };
        bounded(size) || bounded(&self.resolve(size))
    }

    pub fn at_most(&self, a: &Size, b: &Size) -> Verdict {
        let slack = b - a;
        if self.is_natural(&slack) {
            Verdict::Proved
        } else if (-&self.resolve(&slack) - 1).is_plainly_natural() {
            Verdict::Refuted
        } else {
            Verdict::Open
        }
    }

    /// Whether `0 <= index < len`.
    pub fn index_below(&self, index: &Size, len: &Size) -> Verdict {
        match [self.at_most(&0.into(), index), self.at_most(index, &(len - 1))] {
            [Verdict::Proved, Verdict::Proved] => Verdict::Proved,
            both if both.contains(&Verdict::Refuted) => Verdict::Refuted,
            _ => Verdict::Open,
        }
    }

    pub fn learn_index_below(&mut self, index: &Size, len: &Size) {
        self.learn_natural(index);
        self.learn_natural(&(len - index - 1));
    }

    pub fn equal(&self, a: &Size, b: &Size) -> Verdict {
        if a == b {
            return Verdict::Proved;
        }
        let difference = self.resolve(&(a - b));
        let verdict = judge_zero(&difference);
        let known = |(a, b): &(Size, Size)| {
            let other = self.resolve(&(a - b));
            other == difference || other == -&difference
        };
        let candidates =
            difference.find_symbol(|_| true).and_then(|symbol| self.unsolved.get(&symbol));
        match candidates.is_some_and(|pairs| pairs.iter().any(known)) {
            true => Verdict::Proved,
            false => verdict,
        }
    }

    pub fn learn_natural(&mut self, size: &Size) {
        let size = self.resolve(size);
        if !self.is_natural(&size) {
            let (terms, constant) = size.split_constant();
            let old = self.lower_bounds.insert(terms.to_vec(), constant.saturating_neg());
            self.undo.push(Undo::LowerBound(terms.to_vec(), old));
        }
    }

    /// Records that `a == b`. A declared name is replaced only if `pin` is set. Fails with an
    /// earlier pair that can then no longer be equal.
    pub fn learn_equal(&mut self, a: &Size, b: &Size, pin: bool) -> Result<(), (Size, Size)> {
        let mut pending = vec![(a.clone(), b.clone(), pin)];
        while let Some((a, b, pin)) = pending.pop() {
            let difference = self.resolve(&(&a - &b));
            match judge_zero(&difference) {
                Verdict::Proved => continue,
                Verdict::PinsName if pin => {}
                Verdict::Open => {}
                Verdict::Refuted | Verdict::PinsName => {
                    return Err((self.resolve(&a), self.resolve(&b)));
                }
            }
            let mut symbols = Vec::new();
            difference.visit_symbols(&mut |symbol| symbols.push(symbol));
            // Replace what says least: data before `?` before names, and the newest of those.
            symbols.sort_by_key(|symbol| std::cmp::Reverse((symbol.kind, symbol.id)));
            symbols.dedup();
            let solution = symbols.iter().find_map(|&symbol| {
                let free = pin || symbol.kind != SymbolKind::Declared;
                let (coefficient, rest) = difference.isolate(symbol)?;
                let value = (-&rest).exact_div(&coefficient.into())?;
                (free && !self.replacements.contains_key(&symbol)).then_some((symbol, value))
            });
            if let Some((symbol, value)) = solution {
                if self.is_natural(&symbol.into()) {
                    self.learn_natural(&value);
                }
                self.replacements.insert(symbol, value);
                self.undo.push(Undo::Replacement(symbol));
                let affected = self.unsolved.get(&symbol).into_iter().flatten();
                pending.extend(affected.map(|(a, b)| (a.clone(), b.clone(), pin)));
            } else {
                for symbol in symbols {
                    let pairs = self.unsolved.entry(symbol).or_default();
                    if !pairs.contains(&(a.clone(), b.clone())) {
                        pairs.push((a.clone(), b.clone()));
                        self.undo.push(Undo::Unsolved(symbol));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether `difference` is 0, from its form alone.
fn judge_zero(difference: &Size) -> Verdict {
    if difference.is(0) {
        return Verdict::Proved;
    }
    let (terms, constant) = difference.split_constant();
    let step = terms.iter().fold(0, |step, term| gcd(step, term.coefficient));
    let is_name = |term: &Term| term.symbol().is_some_and(|s| s.kind == SymbolKind::Declared);
    if step == 0
        || constant % step != 0
        || (difference - 1).is_plainly_natural()
        || (-difference - 1).is_plainly_natural()
    {
        Verdict::Refuted
    } else if terms.len() <= 2 && terms.iter().all(is_name) {
        Verdict::PinsName
    } else {
        Verdict::Open
    }
}
