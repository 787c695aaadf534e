//! `for`: what can be walked, and how each pass gets its elements.

use super::loops::Collect;
use crate::check::checker::Checker;
use crate::check::types::ty::ListKind;
use crate::check::values::value::Val;
use crate::check::variables::place::{Place, Step};
use crate::check::variables::references::Loan;
use crate::check::variables::scope::Slot;
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, MapFn, message};
use crate::parse::ast::{Argument, Block, Expr, ExprKind, Pattern};
use crate::size::{Size, SymbolKind, Term};

enum Source<'g> {
    Range {
        start: Size,
        len: Size,
        dtype: DType,
    },
    /// A list, tuple or tensor, and where it is if its elements may change.
    Rows(Val<'g>, Option<Place>),
    Zip(Vec<Source<'g>>),
    /// `.rev()`, of a source with this length.
    Reversed(Box<Source<'g>>, Size),
    /// `.step_by(..)`, with the step and the length of the source.
    Stepped(Box<Source<'g>>, Size, Size),
}

impl Source<'_> {
    /// Whether its elements may differ in type, so that the body is checked for each.
    fn is_unrolled(&self) -> bool {
        match self {
            Self::Range { .. } => false,
            Self::Rows(value, _) => value.elements().is_some(),
            Self::Zip(sources) => sources.iter().any(Self::is_unrolled),
            Self::Reversed(source, _) | Self::Stepped(source, ..) => source.is_unrolled(),
        }
    }
}

impl<'g> Checker<'g> {
    /// The name and arguments of `f(a, b)` or `a.f(b)`, unless the block has an `f` of its own.
    fn built_in(&self, expr: &'g Expr) -> Option<(&'g str, &'g [Argument])> {
        let (name, arguments) = match &expr.kind {
            ExprKind::Call(path, arguments) if path.member.is_none() => (&path.name, arguments),
            ExprKind::Method(name, arguments) => (name, arguments),
            _ => return None,
        };
        self.program.item(self.unit, &name.text).is_none().then_some((&name.text, arguments))
    }

    pub(crate) fn for_loop(
        &mut self,
        pattern: &Pattern,
        source: &'g Expr,
        body: &'g Block,
        (slots, loc): (&[Slot], Loc),
        collect: Option<Collect>,
    ) -> Result<Val<'g>> {
        if let Some(("leaves", trees)) = self.built_in(source) {
            if collect.is_some() {
                return Err(source
                    .loc
                    .error("`leaves` cannot be collected into a list")
                    .help("use a plain `for`"));
            }
            return self.for_leaves(pattern, trees, body, slots, source.loc);
        }
        let (source, len) = self.source(source)?;
        let mut pass = |this: &mut Self, index: &Size| {
            let (mark, mut loans) = (this.scope.mark(), Vec::new());
            this.blame(loc, "for");
            this.bind_source(pattern, &source, index, &mut loans)?;
            let value = this.pass(body, collect.clone())?;
            this.blame(loc, "for");
            this.give_back(loans)?;
            this.scope.close(mark);
            Ok(value)
        };
        self.blame(loc, "for");
        let Some(count) = self.facts.resolve(&len).constant().filter(|_| source.is_unrolled())
        else {
            let is_stacked = matches!(collect, Some(Collect::Rows));
            let rows = is_stacked.then(|| self.row_count(&len)).transpose()?;
            return Ok(match self.repeat_stacking(&len, rows, (slots, loc), &mut pass)? {
                Val::List(_, element, list) if self.facts.is_natural(&len) => {
                    Val::List(ListKind::Array(len), element, list)
                }
                value => value,
            });
        };
        let mut values = Vec::new();
        for index in 0..count {
            self.while_live(loc, |this| {
                pass(this, &index.into()).map(|value| values.extend(value)).map(|()| Val::unit())
            })?;
        }
        self.end_loop();
        Ok(if collect.is_some() { Val::array(values) } else { Val::unit() })
    }

    /// How many rows a stacked loop of this length makes. It stops at 0, unless it is made of
    /// declared names: `N - 1` is then kept for the type, and an `N` of 0 is an error, as for `x[1..]`.
    fn row_count(&mut self, len: &Size) -> Result<Size> {
        let resolved = self.facts.resolve(len);
        if resolved.is_nameable() && resolved.constant().is_none() {
            self.require_at_least(len, 0, "the length of a range that is stacked")?;
        } else if !self.facts.is_natural(len) {
            return Ok(self.graph.pass_count(self.graph.size_value(len)));
        }
        Ok(len.clone())
    }

    /// What `for` walks, and its length, which is negative for a range that ends before it starts.
    fn source(&mut self, expr: &'g Expr) -> Result<(Source<'g>, Size)> {
        match (&expr.kind, self.built_in(expr)) {
            (ExprKind::Range(start, stop), _) => {
                let (stop, beyond) = stop.as_end();
                let bounds = [self.evaluate(start, "its start")?, self.evaluate(stop, "its end")?];
                self.blame(expr.loc, "..");
                let (start, stop) = (self.size(&bounds[0])?, self.size(&bounds[1])?);
                let dtype =
                    bounds.iter().rev().find_map(|bound| bound.value.dtype()).unwrap_or(DType::I64);
                let len = stop + beyond - &start;
                Ok((Source::Range { start, len: len.clone(), dtype }, len))
            }
            (_, Some(("zip", lists))) if lists.len() > 1 => {
                let (sources, lens): (Vec<_>, Vec<_>) =
                    lists.iter().map(|list| self.source(&list.value)).collect::<Result<_>>()?;
                self.blame(expr.loc, "zip");
                for len in &lens[1..] {
                    self.require_equal(&lens[0], len, |_| {
                        message![
                            "needs lists of one length, but they have ",
                            &lens[0],
                            " and ",
                            len
                        ]
                    })?;
                }
                Ok((
                    Source::Zip(sources),
                    lens.into_iter().min_by_key(Size::vagueness).expect("two lists"),
                ))
            }
            (_, Some(("enumerate", [list]))) => {
                let (source, len) = self.source(&list.value)?;
                Ok((
                    Source::Zip(vec![
                        Source::Range { start: 0.into(), len: len.clone(), dtype: DType::I64 },
                        source,
                    ]),
                    len,
                ))
            }
            (_, Some(("rev", [list]))) => self
                .source(&list.value)
                .map(|(source, len)| (Source::Reversed(Box::new(source), len.clone()), len)),
            (_, Some(("step_by", [list, step]))) => {
                let ((source, len), step) =
                    (self.source(&list.value)?, self.evaluate(&step.value, "its step")?);
                self.blame(step.loc, "step_by");
                let step = self.size(&step)?;
                self.require_at_least(&step, 1, "its step")?;
                let count = self.named_if_long((&len + &step - 1).floor_div(&step));
                Ok((Source::Stepped(Box::new(source), step, len), count))
            }
            (_, Some(("iter" | "into_iter", [list]))) => self.source(&list.value),
            (_, Some(("iter_mut", [list]))) => self.rows(&list.value, true),
            (_, Some((name @ ("skip" | "take" | "chunks" | "windows" | "chain"), _))) => Err(expr
                .loc
                .error(format!("`for` has no `{name}`"))
                .help("walk the indices, as in `for i in 1..len(list)`")),
            (kind, _) => self.rows(expr, matches!(kind, ExprKind::Borrow { mutable: true, .. })),
        }
    }

    fn rows(&mut self, expr: &'g Expr, mutable: bool) -> Result<(Source<'g>, Size)> {
        let (place, value) = if mutable {
            self.place(expr).map(|(place, value)| (Some(place), value))?
        } else {
            (None, self.expr(expr)?)
        };
        self.blame(expr.loc, "for");
        match &value {
            Val::Tensor(node) if node.rank() > 0 && !mutable => {}
            Val::Tuple(_) | Val::Items(ListKind::Array(_) | ListKind::Vec, _) => {}
            Val::List(kind, ..) if *kind != ListKind::Packed => {}
            other => {
                let error = self.error(format!("cannot walk {}", self.show(other)));
                return Err(error.help(
                    "it walks a range such as `0..n`, a list, the rows of a tensor, or `leaves(..)`",
                ));
            }
        }
        let len = self.length(&value);
        Ok((Source::Rows(value, place), len))
    }

    fn element(&mut self, source: &Source<'g>, index: &Size) -> Result<Val<'g>> {
        match source {
            Source::Range { start, len, dtype } => {
                let counter = self.counter(start, len, index);
                Ok(self.graph.size_value(counter).cast(*dtype).into())
            }
            Source::Rows(rows, None) => self.row(rows, index),
            Source::Rows(_, Some(_)) => {
                Err(self.error("needs a name of its own in the pattern for each `&mut` list"))
            }
            Source::Zip(sources) => Ok(Val::Tuple(
                sources.iter().map(|source| self.element(source, index)).collect::<Result<_>>()?,
            )),
            Source::Reversed(source, len) => self.element(source, &(len - index - 1)),
            Source::Stepped(source, step, len) => {
                let index = self.stepped(step, len, index);
                self.element(source, &index)
            }
        }
    }

    /// `start + index`, in a range of this length.
    fn counter(&mut self, start: &Size, len: &Size, index: &Size) -> Size {
        let is_plain = |term: &Term| {
            term.factors.is_empty() || term.symbol().is_some_and(|s| s.kind != SymbolKind::Signed)
        };
        if index.constant().is_some() || start.terms().iter().all(is_plain) {
            return start + index;
        }
        self.in_range([start, index], MapFn::Add, start, len)
    }

    /// `index * step`, which is a position in a source of this length.
    fn stepped(&mut self, step: &Size, len: &Size, index: &Size) -> Size {
        if index.constant().is_some() {
            index * step
        } else {
            self.in_range([index, step], MapFn::Mul, &0.into(), len)
        }
    }

    /// A symbol for a sum or a product that is known to be among the `len` numbers from `first`.
    /// It cannot overflow, and as a symbol it is not tested for that at each use.
    fn in_range(&mut self, [a, b]: [&Size; 2], function: MapFn, first: &Size, len: &Size) -> Size {
        let kind =
            if self.facts.is_natural(first) { SymbolKind::Unknown } else { SymbolKind::Signed };
        let symbol =
            self.read(self.graph.size_value(a).binary(function, self.graph.size_value(b)), kind);
        self.facts.learn_index_below(&(&symbol - first), len);
        symbol
    }

    fn bind_source(
        &mut self,
        pattern: &Pattern,
        source: &Source<'g>,
        index: &Size,
        loans: &mut Vec<Loan<'g>>,
    ) -> Result<()> {
        match (pattern, source) {
            (Pattern::Parts { patterns, .. }, Source::Zip(sources))
                if patterns.len() == sources.len() =>
            {
                patterns.iter().zip(sources).try_for_each(|(pattern, source)| {
                    self.bind_source(pattern, source, index, loans)
                })
            }
            (_, Source::Reversed(source, len)) => {
                self.bind_source(pattern, source, &(len - index - 1), loans)
            }
            (_, Source::Stepped(source, step, len)) => {
                let index = self.stepped(step, len, index);
                self.bind_source(pattern, source, &index, loans)
            }
            (_, Source::Rows(_, Some(place))) => {
                self.lend(pattern, place.then(Step::Row(index.clone())), loans)
            }
            _ => self.element(source, index).and_then(|element| self.bind(pattern, element, None)),
        }
    }
}
