//! Sizes as values: reading an integer tensor as expressions, where every step to it was exact.

use super::value::{Argument, Val};
use crate::check::checker::{Checker, Derived};
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Node, Number, Op, Reduction, View, ViewAxis, static_len};
use crate::size::{Size, SymbolKind, Verdict};

/// Longer vectors are data, not lists of sizes.
const MAX_ENTRIES: i64 = 1024;
/// How far back an expression is followed.
const MAX_STEPS: usize = 64;
/// A longer expression is named by a symbol.
const MAX_WEIGHT: usize = 48;

impl<'g> Checker<'g> {
    /// An argument that is one integer.
    pub(crate) fn size(&mut self, argument: &Argument<'g>) -> Result<Size> {
        if argument.value.is_scalars() && !argument.value.has_float_literal() {
            let node = self.tensor(argument)?;
            if node.rank() == 0 && node.dtype().is_integer() {
                return Ok(self.size_of(node));
            }
        }
        let (label, found) = (&argument.label, self.show(&argument.value));
        Err(self
            .error_at(argument.loc, format!("needs {label} to be one integer, but it is {found}")))
    }

    /// The elements of `[a, b]`, or of an integer vector of static length.
    pub(crate) fn entries(&mut self, argument: &Argument<'g>) -> Result<Vec<Argument<'g>>> {
        let values = match (&argument.value, argument.value.elements()) {
            (_, Some(elements)) => elements.to_vec(),
            (&Val::Tensor(node), _) if node.rank() > 0 => {
                let Some(len) = static_len(&[self.facts.resolve(&node.size(0))], MAX_ENTRIES)
                else {
                    let what = format!("needs the length of {} while compiling", argument.label);
                    return Err(self
                        .error_at(argument.loc, what)
                        .help("fix it with `set_shape`, or write `[a, b]`"));
                };
                let entry = |index| match node.rank() == 1 && node.dtype().is_integer() {
                    true => self.graph.size_value(self.entry(node, index as usize, 0)),
                    false => node.at(0, index),
                };
                (0..len).map(entry).map(Val::Tensor).collect()
            }
            (other, _) => {
                let what = format!(
                    "needs {} to be a list such as `[2, 3]`, but it is {}",
                    argument.label,
                    self.show(other)
                );
                return Err(self.error_at(argument.loc, what));
            }
        };
        Ok(values.iter().enumerate().map(|(index, value)| argument.part(value, index)).collect())
    }

    /// An integer that must be known while compiling.
    pub(crate) fn constant(&mut self, argument: &Argument<'g>) -> Result<i64> {
        let size = self.size(argument)?;
        self.facts.resolve(&size).constant().ok_or_else(|| {
            self.error_at(
                argument.loc,
                format!("needs {} to be a constant, known while compiling", argument.label),
            )
        })
    }

    /// An integer of rank 0, as a size.
    pub(crate) fn size_of(&mut self, node: Node<'g>) -> Size {
        self.entry(node, 0, 0)
    }

    /// A new symbol for an `i64[]`.
    pub(crate) fn read(&mut self, node: Node<'g>, kind: SymbolKind) -> Size {
        self.graph.read(node, kind, "is computed at run time")
    }

    /// The lesser of two sizes that are not negative. It is a new symbol unless one is known to be.
    pub(crate) fn lesser(&mut self, a: &Size, b: &Size) -> Size {
        let mut known = [a, b];
        known.sort_by_key(|size| size.vagueness());
        self.exactly(MapFn::Minimum, &known.map(Size::clone)).unwrap_or_else(|| {
            let least = self.graph.size_value(a).binary(MapFn::Minimum, self.graph.size_value(b));
            let least = self.graph.read(least, SymbolKind::Unknown, "is the lesser of two others");
            known.into_iter().for_each(|size| self.facts.learn_natural(&(size - &least)));
            least
        })
    }

    /// `size`, or a symbol for it if it has grown long.
    pub(crate) fn named_if_long(&mut self, size: Size) -> Size {
        if size.weight() <= MAX_WEIGHT {
            return size;
        }
        let kind =
            if self.facts.is_natural(&size) { SymbolKind::Unknown } else { SymbolKind::Signed };
        let symbol = self.graph.symbol(kind, "is computed at run time");
        self.graph.perform(Op::Let(symbol, size), &[]);
        symbol.into()
    }

    /// One element of an integer tensor of rank 0 or 1.
    fn entry(&mut self, node: Node<'g>, index: usize, steps: usize) -> Size {
        if let Some(size) = plain_size(node) {
            return size;
        }
        let value = self.once(node, Derived::Entry(index), |this| {
            let size =
                match (steps < MAX_STEPS).then(|| this.follow(node, index, steps + 1)).flatten() {
                    Some(size) => this.named_if_long(size),
                    None => this.read_entry(node, index),
                };
            this.graph.size_value(size).into()
        });
        plain_size(value.leaves()[0]).expect("a size")
    }

    fn read_entry(&mut self, node: Node<'g>, index: usize) -> Size {
        let mut element = if node.rank() == 0 { node } else { node.at(0, index as i64) };
        if node.dtype() == DType::U64 {
            let most = self.graph.number(DType::U64, Number::Integer(i64::MAX.into()));
            element = element.binary(MapFn::Minimum, most);
        }
        let signed = node.dtype().range().is_some_and(|(low, _)| low < 0);
        self.read(
            element.cast(DType::I64),
            if signed { SymbolKind::Signed } else { SymbolKind::Unknown },
        )
    }

    fn follow(&mut self, node: Node<'g>, index: usize, steps: usize) -> Option<Size> {
        let (op, inputs) = node.producer()?;
        let len = |input: &Node| static_len(&input.shape(), MAX_ENTRIES).map(|len| len as usize);
        let followed =
            |input: &Node| input.rank() <= 1 && input.dtype().is_integer() && len(input).is_some();
        if !inputs.iter().all(|input| input.ty().dtype().is_some() && followed(input)) {
            return None;
        }
        let mut entry = |input: Node<'g>, index: usize| {
            let len = len(&input)?;
            (len == 1 || index < len).then(|| self.entry(input, index % len, steps))
        };
        let size = match op {
            Op::Constant(numbers) => integer(*numbers.get(index)?)?,
            Op::Iota => (index as i64).into(),
            Op::Alias | Op::Reshape => entry(inputs[0], index)?,
            Op::View(view) => entry(inputs[0], source_index(&view, index)?)?,
            Op::Concat(_) => {
                let mut positions = inputs
                    .iter()
                    .flat_map(|&part| (0..len(&part).unwrap_or(0)).map(move |i| (part, i)));
                positions.nth(index).and_then(|(part, index)| entry(part, index))?
            }
            Op::Reduce(reduction @ (Reduction::Sum | Reduction::Prod), _) => {
                let sizes = (0..len(&inputs[0])?)
                    .map(|i| entry(inputs[0], i))
                    .collect::<Option<Vec<_>>>()?;
                let (function, identity) =
                    if reduction == Reduction::Sum { (MapFn::Add, 0) } else { (MapFn::Mul, 1) };
                sizes.into_iter().try_fold(identity.into(), |total: Size, size| {
                    self.exactly(function, &[total, size]).map(|total| self.named_if_long(total))
                })?
            }
            Op::Map(function) => {
                let sizes =
                    inputs.iter().map(|&input| entry(input, index)).collect::<Option<Vec<_>>>()?;
                let (from, to) = (inputs[0].dtype().range()?, node.dtype().range()?);
                if matches!(function, MapFn::Cast(_)) && to.0 <= from.0 && from.1 <= to.1 {
                    return sizes.into_iter().next();
                }
                self.exactly(function, &sizes)?
            }
            _ => return None,
        };
        // Narrower arithmetic may wrap, so it is followed only where it plainly does not.
        let (low, high) = node.dtype().range()?;
        let fits = size.constant().is_some_and(|number| (low..=high).contains(&number.into()));
        (fits
            || (node.dtype() == DType::I64 && size.mentions(|_| true))
            || !matches!(node.producer()?.0, Op::Map(_) | Op::Reduce(..)))
        .then_some(size)
    }

    fn exactly(&self, function: MapFn, operands: &[Size]) -> Option<Size> {
        let natural = |size| self.facts.is_natural(size);
        Some(match (function, operands) {
            (MapFn::Cast(DType::I64), [a]) => a.constant().filter(|&n| n < i64::MAX)?.into(),
            (MapFn::Cast(_), [a]) => a.clone(),
            (MapFn::Neg, [a]) => -a,
            (MapFn::Add, [a, b]) => a + b,
            (MapFn::Sub, [a, b]) => a - b,
            (MapFn::Mul, [a, b]) => a * b,
            (MapFn::Div | MapFn::Rem, [a, _]) if !natural(a) => return None,
            (MapFn::Div | MapFn::FloorDiv, [a, b]) if natural(b) => a.floor_div(b),
            (MapFn::Rem | MapFn::FloorMod, [a, b]) if natural(b) => a - &(b * &a.floor_div(b)),
            (MapFn::Minimum | MapFn::Maximum, [a, b]) => {
                let proved = |&(low, high): &(&Size, &Size)| {
                    self.facts.at_most(low, high) == Verdict::Proved
                };
                let (low, high) = [(a, b), (b, a)].into_iter().find(proved)?;
                if function == MapFn::Minimum { low } else { high }.clone()
            }
            _ => return None,
        })
    }
}

fn integer(number: Number) -> Option<Size> {
    let Number::Integer(value) = number else { return None };
    i64::try_from(value).ok().map(Size::from)
}

fn plain_size(node: Node) -> Option<Size> {
    match node.producer()?.0 {
        Op::SizeValue(size) => Some(size),
        _ => integer(node.number()?),
    }
}

/// Which element of a vector or scalar stands at `index` of a view of it.
fn source_index(view: &View, index: usize) -> Option<usize> {
    let start = view.starts.first().map_or(Some(0), |(_, start)| start.constant())?;
    let step = match view.axes.first() {
        Some(ViewAxis::Whole(_)) => 1,
        Some(ViewAxis::Walk { step, .. }) => step.constant()?,
        _ => 0,
    };
    start.checked_add(step.checked_mul(index as i64)?)?.try_into().ok()
}
