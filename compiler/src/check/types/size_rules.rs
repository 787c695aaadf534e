//! The four shape rules: prove, refute, refuse to pin a name, or check at run time.

use crate::check::advice::code;
use crate::check::checker::Checker;
use crate::diagnostic::{Diagnostic, Result, counted};
use crate::ir::{
    DType, ErrorKind, MapFn, Message, Node, Number, Op, Piece, Relation, Requirement, message,
};
use crate::size::{Size, SymbolKind, Verdict};
use std::rc::Rc;

impl<'g> Checker<'g> {
    pub(crate) fn require_equal(
        &mut self,
        a: &Size,
        b: &Size,
        message: impl FnOnce(&Self) -> Message,
    ) -> Result<()> {
        self.equate(a, b, false, message)
    }

    /// Only with `pin` may a declared name be tied to a number or to another name.
    pub(crate) fn equate(
        &mut self,
        a: &Size,
        b: &Size,
        pin: bool,
        message: impl FnOnce(&Self) -> Message,
    ) -> Result<()> {
        let verdict = self.facts.equal(a, b);
        if verdict == Verdict::Proved {
            return Ok(());
        }
        let message = message(self);
        let unmet = |this: &Self| this.unmet(&message, [a, b]);
        match verdict {
            Verdict::Refuted => return Err(unmet(self)),
            Verdict::PinsName if !pin => {
                return Err(unmet(self).note("a declared name stands for any size").help(
                    "give both one name in the signature, or check it at run time with `set_shape`",
                ));
            }
            _ => {}
        }
        let mark = self.facts.mark();
        if let Err((left, right)) = self.facts.learn_equal(a, b, pin) {
            self.facts.forget_since(mark);
            let (left, right) = (self.program.show_size(&left), self.program.show_size(&right));
            return Err(unmet(self)
                .note(format!("an earlier check would then need {left} to equal {right}")));
        }
        self.check(a, Relation::Equal, b, ErrorKind::Shape, message);
        Ok(())
    }

    pub(crate) fn require_at_most(
        &mut self,
        (a, b): (&Size, &Size),
        kind: ErrorKind,
        message: impl FnOnce(&Self) -> Message,
    ) -> Result<()> {
        match self.facts.at_most(a, b) {
            Verdict::Proved => {}
            Verdict::Refuted => return Err(self.unmet(&message(self), [a, b])),
            _ => {
                self.check(a, Relation::AtMost, b, kind, message(self));
                self.facts.learn_natural(&(b - a));
            }
        }
        Ok(())
    }

    /// Requires `0 <= index < len`.
    pub(crate) fn require_index(
        &mut self,
        [index, len]: [&Size; 2],
        message: impl FnOnce() -> Message,
    ) -> Result<()> {
        match self.facts.index_below(index, len) {
            Verdict::Proved => {}
            Verdict::Refuted => return Err(self.unmet(&message(), [index, len])),
            _ => {
                self.check(index, Relation::IndexBelow, len, ErrorKind::Index, message());
                self.facts.learn_index_below(index, len);
            }
        }
        Ok(())
    }

    /// Requires `size >= least`. `subject` is what the size is to the user.
    pub(crate) fn require_at_least(
        &mut self,
        size: &Size,
        least: i64,
        subject: &str,
    ) -> Result<()> {
        self.require_at_most((&least.into(), size), ErrorKind::Shape, |_| {
            message![format!("needs {subject} to be at least {least}, but it is "), size]
        })
    }

    fn check(
        &self,
        left: &Size,
        relation: Relation,
        right: &Size,
        kind: ErrorKind,
        message: Message,
    ) {
        let (left, right) = (left.clone(), right.clone());
        let requirement = Requirement { left, relation, right, kind, message, is_assertion: false };
        self.graph.perform(Op::Require(Rc::new(requirement)), &[]);
    }

    /// The compile error for a check that cannot pass.
    fn unmet(&self, message: &Message, sizes: [&Size; 2]) -> Diagnostic {
        let text = message.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Size(size) => self.show_size(size),
        });
        sizes.into_iter().fold(self.error(text.collect::<String>()), |error, size| {
            let learned = size.find_symbol(|symbol| {
                symbol.kind != SymbolKind::Declared
                    && self.facts.resolve(&symbol.into()).is_nameable()
            });
            error.note(learned.map_or_else(String::new, |symbol| {
                let (origin, now) = (self.graph.describe(symbol), self.show_size(&symbol.into()));
                format!("one size {origin}, and an earlier check made it {now}")
            }))
        })
    }

    /// Fails at run time if any element of `bad` is true.
    pub(crate) fn forbid(&mut self, bad: Node<'g>, message: Message) {
        let any = bad.any().cast(DType::I64);
        let count = self.read(any, SymbolKind::Unknown);
        self.check(&count, Relation::Equal, &0.into(), ErrorKind::Value, message);
    }

    /// Requires `x` to compare with `bound` as `relation` says, at once if it is a constant.
    pub(crate) fn require_value(
        &mut self,
        x: Node<'g>,
        relation: MapFn,
        bound: f64,
        what: &str,
    ) -> Result<()> {
        let predicate = format!("needs {} to be {what}", self.label(x));
        let Some(number) = x.number() else {
            self.forbid(!x.binary(relation, bound), message![predicate]);
            return Ok(());
        };
        match relation.fold(None, &[Number::float(number.as_f64()), Number::float(bound)]) {
            Some(Number::Bool(true)) => Ok(()),
            _ => Err(self.error(format!("{predicate}, but it is {number}"))),
        }
    }

    /// The ids as `i64`s, once each is known to be an index below `limit`.
    pub(crate) fn checked_ids(&mut self, ids: Node<'g>, limit: &Size) -> Node<'g> {
        self.graph.perform(Op::RequireIds(limit.clone()), &[ids]);
        ids.cast(DType::I64)
    }

    pub(crate) fn same_size(
        &mut self,
        (a, i): (Node<'g>, usize),
        (b, j): (Node<'g>, usize),
    ) -> Result<()> {
        let (left, right) = (a.size(i), b.size(j));
        self.require_equal(&left, &right, |this| {
            let (a, b) = (this.label(a), this.label(b));
            let needs = format!("needs axis {i} of {a} to equal axis {j} of {b}, but they are ");
            message![needs, &left, " and ", &right]
        })
    }

    pub(crate) fn require_size(&mut self, (x, axis): (Node<'g>, usize), size: &Size) -> Result<()> {
        let found = x.size(axis);
        self.require_equal(&found, size, |this| {
            message![
                format!("needs axis {axis} of {} to be ", this.label(x)),
                size,
                ", but it is ",
                &found
            ]
        })
    }

    pub(crate) fn same_rank(&self, a: Node<'g>, b: Node<'g>) -> Result<()> {
        if a.rank() == b.rank() {
            return Ok(());
        }
        let ranks = format!("but they have {} and {}", a.rank(), b.rank());
        Err(self.error(format!(
            "needs {} and {} to have equally many axes, {ranks}",
            self.label(a),
            self.label(b)
        )))
    }

    pub(crate) fn same_shape(&mut self, a: Node<'g>, b: Node<'g>) -> Result<()> {
        self.same_rank(a, b)?;
        (0..a.rank()).try_for_each(|axis| self.same_size((a, axis), (b, axis)))
    }

    /// Requires the axes of `x` from `first` on to begin with those of `inner`.
    pub(crate) fn same_axes(&mut self, x: Node<'g>, first: usize, inner: Node<'g>) -> Result<()> {
        self.require_rank(x, first + inner.rank()..)?;
        (0..inner.rank()).try_for_each(|axis| self.same_size((x, first + axis), (inner, axis)))
    }

    pub(crate) fn require_rank(
        &self,
        x: Node<'g>,
        ranks: impl std::ops::RangeBounds<usize>,
    ) -> Result<()> {
        use std::ops::Bound::{Included, Unbounded};
        let (Included(&least), false) = (ranks.start_bound(), ranks.contains(&x.rank())) else {
            return Ok(());
        };
        let bound = if ranks.end_bound() == Unbounded { "at least " } else { "" };
        let axes = counted(least, "axis", "axes");
        Err(self.error(format!(
            "needs {} to have {bound}{axes}, but it has {}",
            self.label(x),
            x.rank()
        )))
    }

    /// Checks that tensors broadcast together, leaving out the last `kept` axes of each. Returns
    /// the shape that they reach.
    pub(crate) fn broadcast(&mut self, operands: &[Node<'g>], kept: usize) -> Result<Vec<Size>> {
        self.refuse_stretched_columns(operands, kept)?;
        self.common_shape(operands, kept)
    }

    fn common_shape(&mut self, operands: &[Node<'g>], kept: usize) -> Result<Vec<Size>> {
        let rank = operands.iter().map(|operand| operand.rank() - kept).max().unwrap_or(0);
        let mut shape = Vec::new();
        for from_end in (kept + 1..=kept + rank).rev() {
            let axes = operands.iter().filter_map(|&x| Some((x, x.rank().checked_sub(from_end)?)));
            let firm: Vec<_> = axes.filter(|(x, axis)| !x.size(*axis).is(1)).collect();
            for &other in firm.iter().skip(1) {
                self.same_size(firm[0], other)?;
            }
            let sizes = firm.iter().map(|(x, axis)| x.size(*axis));
            shape.push(sizes.min_by_key(Size::vagueness).unwrap_or(1.into()));
        }
        Ok(shape)
    }

    /// As `broadcast`, and also refuses a shape against itself with a trailing 1.
    pub(crate) fn elementwise(&mut self, operands: &[Node<'g>]) -> Result<Vec<Size>> {
        let is_column =
            |(long, short): &(Node, Node)| self.is_column_of(&long.shape(), &short.shape());
        if let Some((long, short)) = pairs(operands).find(is_column) {
            return Err(self.pairs_every_row(long, short, short.rank()));
        }
        self.refuse_stretched_columns(operands, 0)?;
        self.common_shape(operands, 0).map_err(|error| self.advise_on_broadcast(error, operands))
    }

    /// Refuses a first axis that would stretch a 1 in an operand of higher rank, if the axis before
    /// that 1 may be the one that it was meant for, as in `f32[B, 1, H, W] - f32[B, H, W]`. A
    /// third operand that has both axes shows that they are meant to differ.
    pub(crate) fn refuse_stretched_columns(
        &self,
        operands: &[Node<'g>],
        kept: usize,
    ) -> Result<()> {
        for (long, short) in pairs(operands) {
            if short.rank() <= kept || short.rank() >= long.rank() {
                continue;
            }
            let axis = long.rank() - short.rank();
            let (before, first) = (long.size(axis - 1), short.size(0));
            let has_both = |x: &Node| {
                let own = x.rank().checked_sub(short.rank() + 1);
                own.is_some_and(|own| !x.size(own).is(1) && !x.size(own + 1).is(1))
            };
            let stretches = long.size(axis).is(1)
                && !before.is(1)
                && !first.is(1)
                && !operands.iter().any(has_both);
            let [before, first] = [before, first].map(|size| self.facts.resolve(&size));
            if stretches && (before == first || !before.is_nameable() || !first.is_nameable()) {
                return Err(self.pairs_every_row(long, short, axis));
            }
        }
        Ok(())
    }

    fn is_column_of(&self, long: &[Size], short: &[Size]) -> bool {
        let alike = |(a, b): (&Size, &Size)| {
            let (a, b) = (self.facts.resolve(a), self.facts.resolve(b));
            a == b || !(a.is_nameable() || b.is_nameable())
        };
        long.len() == short.len() + 1
            && long[short.len()].is(1)
            && short.last().is_some_and(|size| !size.is(1))
            && long.iter().zip(short).all(alike)
    }

    /// The error for `short` against `long`, which has one more axis of size 1 at `axis`.
    fn pairs_every_row(&self, long: Node, short: Node, axis: usize) -> Diagnostic {
        let is_last = axis + 1 == long.rank();
        let (long, short) = (self.label(long), self.label(short));
        let (column, row) = (code(&long), code(&short));
        let (part, [removed, added]) =
            if is_last { ("element", [-1, -1]) } else { ("row", [axis as i64, 1]) };
        self.error(format!("would pair every {part} of {long} with every {part} of {short}")).help(
            format!(
                "write `squeeze({column}, {removed})` or `expand_dims({row}, {added})`; \
                 for every pair, `expand_dims({row}, 0)`"
            ),
        )
    }

    /// `value` stretched to the shape of `target`, which does not stretch.
    pub(crate) fn broadcast_like(&mut self, value: Node<'g>, target: Node<'g>) -> Result<Node<'g>> {
        self.require_stretches(value, target).map(|()| value.broadcast(&target.shape()))
    }

    /// Requires that `value` could be stretched to the shape of `target`.
    pub(crate) fn require_stretches(&mut self, value: Node<'g>, target: Node<'g>) -> Result<()> {
        self.require_rank(target, value.rank()..)?;
        let missing = target.rank() - value.rank();
        for axis in (0..value.rank()).filter(|&axis| !value.size(axis).is(1)) {
            self.same_size((target, missing + axis), (value, axis))?;
        }
        Ok(())
    }
}

/// Each operand with each, in both orders.
pub(crate) fn pairs<'g>(operands: &[Node<'g>]) -> impl Iterator<Item = (Node<'g>, Node<'g>)> {
    operands.iter().flat_map(move |&a| operands.iter().map(move |&b| (a, b)))
}
