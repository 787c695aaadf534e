//! Comparing types: which sizes must agree, and what each name stands for.

use super::instantiate::Choices;
use super::ty::{Bindings, ListKind, Ty};
use crate::check::checker::Checker;
use crate::check::values::value::Val;
use crate::ir::DType;
use crate::size::{Size, Symbol, Verdict};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// Several values being matched at once, against types that share names.
#[derive(Default)]
pub(crate) struct Matching<'g> {
    /// The names that may be bound.
    pub open: BTreeSet<Symbol>,
    pub bindings: Bindings,
    /// Where each name got its size.
    pub sources: HashMap<Symbol, String>,
    /// The axes that each stand for all of a `..S`. Messages count later axes from the end.
    pub merged: Vec<Symbol>,
    pub pairs: Vec<Pair>,
    /// Values that must not be negative, as each is a `usize`.
    pub naturals: Vec<(Size, String)>,
    /// Lists whose rows have sizes of their own where this type wants one for all.
    pub loose: Vec<(Val<'g>, Ty, String)>,
    /// The type of the function that is being fitted, with its element types still variables.
    pub declared_function: Option<(Ty, Choices)>,
    /// The parameters and results of the functions that have been fitted, with such types.
    pub function_ends: Vec<(Ty, Val<'g>)>,
}

pub(crate) struct Pair {
    pub wanted: Size,
    pub found: Size,
    /// Such as "axis 0 of `x`".
    pub subject: String,
}

impl Matching<'_> {
    pub fn new(open: &[Symbol]) -> Self {
        Self { open: open.iter().copied().collect(), ..Self::default() }
    }

    pub fn is_unbound(&self, symbol: Symbol) -> bool {
        let Bindings { sizes, trees } = &self.bindings;
        self.open.contains(&symbol) && !sizes.contains_key(&symbol) && !trees.contains_key(&symbol)
    }

    pub fn unbound(&self) -> Vec<Symbol> {
        self.open.iter().copied().filter(|&symbol| self.is_unbound(symbol)).collect()
    }

    /// A name in `ty` that nothing has bound yet.
    pub fn first_unbound(&self, ty: &Ty) -> Option<Symbol> {
        self.unbound().into_iter().find(|&name| ty.mentions(name))
    }

    /// Returns whether `found` says too little to tell.
    pub fn pair(&mut self, wanted: &Size, found: &Size, subject: impl FnOnce() -> String) -> bool {
        if !wanted.has_holes() && !found.has_holes() && wanted != found {
            self.pairs.push(Pair {
                wanted: wanted.clone(),
                found: found.clone(),
                subject: subject(),
            });
        }
        !wanted.has_holes() && found.has_holes()
    }

    /// Binds every name that can be, each from the size that says most.
    pub fn solve(&mut self) {
        self.bind_lone_names();
        while let Some((name, size, subject)) = self.implied_name() {
            self.naturals.push((size.clone(), format!("the size that {subject} implies")));
            self.bindings.sizes.insert(name, size);
        }
    }

    /// Binds the names that stand alone on some axis.
    fn bind_lone_names(&mut self) {
        let mut pairs: Vec<_> = self.pairs.iter().collect();
        pairs.sort_by_key(|pair| pair.found.vagueness());
        for Pair { wanted, found, subject } in pairs {
            if let Some(name) = wanted.symbol().filter(|&name| self.is_unbound(name)) {
                self.sources.insert(name, subject.clone());
                self.bindings.sizes.insert(name, found.clone());
            }
        }
    }

    /// A name that arithmetic such as `2 * N + 1` gives, with its size and where that is from.
    fn implied_name(&self) -> Option<(Symbol, Size, String)> {
        let solutions = self.pairs.iter().filter_map(|Pair { wanted, found, subject }| {
            let name = wanted.find_symbol(|symbol| self.is_unbound(symbol))?;
            let is_last = !wanted.mentions(|other| other != name && self.is_unbound(other));
            let size = is_last.then(|| self.bindings.apply(wanted).solve(name, found))??;
            Some((name, size, subject.clone()))
        });
        solutions.min_by_key(|(_, size, _)| size.vagueness())
    }

    /// `ty` with names replaced, and holes for those that nothing has bound.
    pub fn apply(&self, ty: &Ty) -> Ty {
        ty.forget(|size| size.mentions(|symbol| self.is_unbound(symbol))).substitute(&self.bindings)
    }

    /// Finds the sizes that two types must share. Returns whether a list's rows need checking, or
    /// `None` if the types differ in more than sizes.
    pub fn relate(&mut self, wanted: &Ty, found: &Ty, label: &str) -> Option<bool> {
        let mut all = |wanted: &[Ty], found: &[Ty]| {
            (wanted.len() == found.len()).then_some(())?;
            wanted
                .iter()
                .zip(found)
                .try_fold(false, |loose, (a, b)| Some(loose | self.relate(a, b, label)?))
        };
        match (wanted, found) {
            (_, Ty::Never) | (Ty::Generator, Ty::Generator) => Some(false),
            (Ty::Tuple(a), Ty::Tuple(b)) => all(a, b),
            (Ty::Struct(a, wanted), Ty::Struct(b, found)) if a == b => all(wanted, found),
            (Ty::Opaque(name), _) if self.open.contains(name) => {
                let bound =
                    self.bindings.trees.entry(*name).or_insert_with(|| found.clone()).clone();
                if bound == *found { Some(false) } else { self.relate(&bound, found, label) }
            }
            (Ty::Opaque(a), Ty::Opaque(b)) if a == b => Some(false),
            (Ty::Element(a), Ty::Element(b)) if a == b => Some(false),
            (Ty::Size(a), Ty::Size(b)) => Some(self.pair(a, b, || format!("a size of {label}"))),
            (Ty::Size(_), Ty::Tensor { dtype: DType::I64, shape, .. }) if shape.is_empty() => {
                Some(true)
            }
            (Ty::Tensor { dtype: DType::I64, shape, .. }, Ty::Size(_)) if shape.is_empty() => {
                Some(false)
            }
            (
                Ty::Tensor { dtype: a, shape: wanted, .. },
                Ty::Tensor { dtype: b, shape: found, .. },
            ) => {
                (a == b && wanted.len() == found.len()).then_some(())?;
                let is_merged =
                    |size: &Size| size.symbol().is_some_and(|axis| self.merged.contains(&axis));
                let merged = wanted.iter().position(is_merged).unwrap_or(wanted.len());
                let number =
                    |axis| axis as isize - if axis > merged { wanted.len() as isize } else { 0 };
                let axes = (0..wanted.len()).map(number).zip(wanted.iter().zip(found.iter()));
                Some(axes.fold(false, |loose, (axis, (a, b))| {
                    loose | self.pair(a, b, || format!("axis {axis} of {label}"))
                }))
            }
            (Ty::List(kind, wanted), Ty::List(other, found)) => Some(
                self.relate_lengths(kind, other, label)?
                    | self.relate(wanted, found, &within(label, "[..]"))?,
            ),
            _ => None,
        }
    }

    pub fn relate_lengths(
        &mut self,
        wanted: &ListKind,
        found: &ListKind,
        label: &str,
    ) -> Option<bool> {
        match (wanted, found) {
            (ListKind::Array(a), ListKind::Array(b)) => {
                Some(self.pair(a, b, || format!("the length of {label}")))
            }
            (ListKind::Vec, ListKind::Array(_)) => Some(false),
            _ => (wanted == found).then_some(false),
        }
    }
}

/// The label of a part: "`x`" becomes "`x.weight`".
pub(crate) fn within(label: &str, step: &str) -> String {
    match label.strip_suffix('`') {
        Some(name) => format!("{name}{step}`"),
        None => format!("`{step}` of {label}"),
    }
}

impl Checker<'_> {
    /// The type that covers both, with `?` where their sizes differ.
    pub(crate) fn common_type(&self, a: &Ty, b: &Ty) -> Option<Ty> {
        let size = |a: &Size, b: &Size| match !a.has_holes()
            && self.facts.equal(a, b) == Verdict::Proved
        {
            true => a.clone(),
            false => Size::hole(),
        };
        let all = |a: &[Ty], b: &[Ty]| {
            (a.len() == b.len()).then(|| {
                a.iter().zip(b).map(|(a, b)| self.common_type(a, b)).collect::<Option<Vec<_>>>()
            })?
        };
        Some(match (a, b) {
            (Ty::Never, only) | (only, Ty::Never) => only.clone(),
            (Ty::Tensor { dtype, shape: a, .. }, Ty::Tensor { dtype: other, shape: b, .. }) => {
                let shape = a.iter().zip(b.iter()).map(|(a, b)| size(a, b));
                (dtype == other && a.len() == b.len())
                    .then(|| Ty::tensor(*dtype, shape.collect::<Vec<_>>()))?
            }
            (Ty::Size(a), Ty::Size(b)) => Ty::Size(size(a, b)),
            (Ty::Tuple(a), Ty::Tuple(b)) => Ty::Tuple(all(a, b)?),
            (Ty::Struct(id, a), Ty::Struct(other, b)) if id == other => {
                Ty::Struct(*id, all(a, b)?.into())
            }
            (Ty::List(kind, a), Ty::List(other, b)) => {
                let grows = |kind: &ListKind| matches!(kind, ListKind::Array(_) | ListKind::Vec);
                let kind = if kind == other {
                    kind.clone()
                } else {
                    (grows(kind) && grows(other)).then_some(ListKind::Vec)?
                };
                Ty::List(kind, Rc::new(self.common_type(a, b)?))
            }
            _ => (a == b).then(|| a.clone())?,
        })
    }
}
