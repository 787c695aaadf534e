//! Indexing and slicing.

use crate::check::checker::Checker;
use crate::check::types::ty::ListKind;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Loc, Result, counted};
use crate::ir::{DType, ErrorKind, MapFn, Node, View, ViewAxis, message};
use crate::parse::ast::{Expr, ExprKind, Subscript};
use crate::size::Size;

/// A bound or a step, and whether it was written with a minus.
pub(crate) struct Signed {
    magnitude: Size,
    minus: bool,
}

/// A subscript whose expressions have been evaluated.
pub(crate) enum Position {
    At(Signed),
    Slice([Option<Signed>; 3]),
}

impl Signed {
    fn within(&self, len: &Size) -> Size {
        if self.minus { len - &self.magnitude } else { self.magnitude.clone() }
    }

    fn written(&self) -> Size {
        if self.minus { -&self.magnitude } else { self.magnitude.clone() }
    }
}

impl<'g> Checker<'g> {
    pub(crate) fn index(
        &mut self,
        base: &'g Expr,
        subscripts: &'g [Subscript],
        loc: Loc,
    ) -> Result<Val<'g>> {
        let base = [self.evaluate(base, "the tensor")?];
        let positions = self.positions(&base[0], subscripts, loc)?;
        self.operate(&base, |this| {
            if let Some(index) = this.row_index(&base[0], &positions)? {
                return this.row(&base[0].value, &index);
            }
            let tensor = this.tensor(&base[0])?;
            Ok(tensor.view(this.view_of(tensor, &positions)?).into())
        })
    }

    /// Evaluates subscripts, and makes the indexing of `base` the current operation.
    pub(crate) fn positions(
        &mut self,
        base: &Argument<'g>,
        subscripts: &'g [Subscript],
        loc: Loc,
    ) -> Result<Vec<Position>> {
        let name = format!(
            "{}[..]",
            base.label.strip_prefix('`').map_or("", |name| name.trim_end_matches('`'))
        );
        let mut signed = |expr: &'g Expr| {
            let (expr, beyond) = expr.as_end();
            let (magnitude, minus) = match &expr.kind {
                ExprKind::Unary(MapFn::Neg, magnitude) => (&**magnitude, true),
                _ => (expr, false),
            };
            if expr.as_name().is_some_and(|name| &*name.text == "None") {
                return Err(expr
                    .loc
                    .error("`None` does not add an axis here")
                    .help("write `expand_dims(x, axis)`"));
            }
            let argument = self.evaluate(magnitude, "an index")?;
            self.blame(loc, &name);
            let magnitude = self.size(&argument).map_err(|error| match argument.value.dtype() {
                Some(DType::Bool) => error.help(
                    "to keep the elements where a mask is true, write `boolean_mask(x, mask, axis)`, and to replace them, `select(mask, new, x)` with a mask of the rank of `x`",
                ),
                _ if matches!(argument.value, Val::Literal(_)) => error,
                _ if matches!(magnitude.kind, ExprKind::Array(_)) => error.help(
                    "write `x[i, j]` for one element, or `gather(x, [i, j], axis)` for several slices",
                ),
                _ => error.help("to index one axis by a tensor of ids, write `gather(x, ids, axis)`, and to index two by pairs, `gather_nd(x, stack([rows, columns], -1))`"),
            })?;
            Ok(Signed { magnitude: magnitude + beyond, minus })
        };
        let mut positions = Vec::new();
        for subscript in subscripts {
            positions.push(match subscript {
                Subscript::At(index) => Position::At(signed(index)?),
                Subscript::Slice(bounds) => {
                    let [start, end, step] = bounds
                        .each_ref()
                        .map(|bound| bound.as_deref().map(&mut signed).transpose());
                    Position::Slice([start?, end?, step?])
                }
            });
        }
        self.blame(loc, name);
        Ok(positions)
    }

    /// The checked index, if `base` is indexed as a list and not as a tensor.
    pub(crate) fn row_index(
        &mut self,
        base: &Argument<'g>,
        positions: &[Position],
    ) -> Result<Option<Size>> {
        let is_list = base.value.elements().is_some()
            || matches!(base.value, Val::List(ListKind::Array(_) | ListKind::Vec, ..));
        match positions {
            [Position::At(index)]
                if is_list
                    && (!base.value.is_scalars() || index.magnitude.constant().is_some()) =>
            {
                let len = self.length(&base.value);
                self.checked_index(index, &len, "the list has length ").map(Some)
            }
            _ if is_list && !base.value.is_scalars() => {
                Err(self.error("takes one index, since this is a list").help(
                    "for a part of it, count the positions, as in `for i in 0..2 { .. list[i] .. }`; \
                     to train only some layers, keep the others in a `#[frozen]` list",
                ))
            }
            _ => Ok(None),
        }
    }

    fn checked_index(&mut self, index: &Signed, len: &Size, limit: &str) -> Result<Size> {
        let (at, written) = (index.within(len), index.written());
        let message = || message!["has the index ", &written, format!(", but {limit}"), len];
        self.require_index([&at, len], message)?;
        Ok(at)
    }

    pub(crate) fn view_of(&mut self, x: Node<'g>, positions: &[Position]) -> Result<View> {
        if positions.len() > x.rank() {
            let (given, rank) =
                (counted(positions.len(), "index", "indices"), counted(x.rank(), "axis", "axes"));
            return Err(self.error(format!("has {given}, but {} has {rank}", self.label(x))));
        }
        let mut view = View::new([]);
        for (source, len) in x.shape().iter().enumerate() {
            let limit = format!("axis {source} has size ");
            match positions.get(source) {
                None | Some(Position::Slice([None, None, None])) => {
                    view.axes.push(ViewAxis::Whole(source))
                }
                Some(Position::At(index)) => {
                    view.starts.push((source, self.checked_index(index, len, &limit)?))
                }
                Some(Position::Slice(bounds)) => {
                    let (start, size, step) = self.slice(bounds, len, &limit)?;
                    view.starts.push((source, start));
                    view.axes.push(ViewAxis::Walk { source, size, step });
                }
            }
        }
        Ok(view)
    }

    /// The first index, size and step of a slice. A negative step takes the same range backwards.
    fn slice(
        &mut self,
        [start, end, step]: &[Option<Signed>; 3],
        len: &Size,
        limit: &str,
    ) -> Result<(Size, Size, Size)> {
        let from = start.as_ref().map_or(0.into(), |start| start.within(len));
        let to = end.as_ref().map_or(len.clone(), |end| end.within(len));
        let range = |ending: crate::ir::Message| {
            let bound =
                |bound: &Option<Signed>| bound.as_ref().map(|bound| (&bound.written()).into());
            let range = ["has the range ".into()]
                .into_iter()
                .chain(bound(start))
                .chain(["..".into()])
                .chain(bound(end));
            crate::ir::Message(range.chain(ending.0).collect())
        };
        let outside = |_: &Self| range(message![format!(", but {limit}"), len]);
        self.require_at_most((&0.into(), &from), ErrorKind::Index, outside)?;
        self.require_at_most((&to, len), ErrorKind::Index, outside)?;
        self.require_at_most((&from, &to), ErrorKind::Index, |this| match (start, end) {
            (Some(_), Some(_)) => {
                range(message![format!(", which ends before it starts where {limit}"), len])
            }
            _ => outside(this),
        })?;
        let Some(step) = step else {
            return Ok((from.clone(), self.named_if_long(to - from), 1.into()));
        };
        self.require_at_least(&step.magnitude, 1, "the size of a step")?;
        let size =
            self.named_if_long((&to - &from + &step.magnitude - 1).floor_div(&step.magnitude));
        Ok((if step.minus { to - 1 } else { from }, size, step.written()))
    }
}
