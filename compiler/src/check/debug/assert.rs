//! `assert!` and its family, and `panic!`. Each ends the call with an `Error`.
//!
//! An assertion is an `If` around its message, which so costs nothing unless it fails. One that
//! compares sizes and shows only sizes is an ordinary `Require`, which planning can prove or learn
//! from, and which does not keep the steps around it from fusing.

use super::require_unnamed;
use super::template::Text;
use crate::check::checker::Checker;
use crate::check::expressions::operator::Domain;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{
    DType, ErrorKind, Form, MapFn, Message, Node, Op, Piece, Region, Relation, Requirement,
    Segment, Spec,
};
use crate::parse::ast::{self, Name};
use crate::size::{Size, SymbolKind};

impl<'g> Checker<'g> {
    pub(super) fn panic(&mut self, name: &Name, arguments: &'g [ast::Argument]) -> Result<Val<'g>> {
        let mut text =
            Text::from(if arguments.is_empty() { "was reached" } else { "was reached: " });
        self.add_formatted(&mut text, name, arguments)?;
        self.fail(name, ErrorKind::Value, text);
        Ok(Val::Never)
    }

    pub(super) fn assert(
        &mut self,
        name: &Name,
        arguments: &'g [ast::Argument],
        texts: &[String],
    ) -> Result<Val<'g>> {
        let (comparison, between, labels) = match name.text.rsplit('_').next() {
            Some("eq") => (Some(MapFn::Eq), " == ", &["the left side", "the right side"][..]),
            Some("ne") => (Some(MapFn::Ne), " != ", &["the left side", "the right side"][..]),
            _ => (None, "", &["the condition"][..]),
        };
        let Some((operands, message)) = arguments.split_at_checked(labels.len()) else {
            let wanted = if comparison.is_some() { "two values to compare" } else { "a condition" };
            return Err(name.loc.error(format!("`{name}!` needs {wanted}")));
        };
        require_unnamed(name, operands)?;
        let operands =
            operands.iter().zip(labels).map(|(own, label)| self.evaluate(&own.value, label));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        self.blame_macro(name);
        let holds = self.asserted(comparison, &operands)?;
        let sizes = self.compared_sizes(holds);

        let (mark, first_local) = (self.scope.mark(), self.graph.next_symbol());
        let (failure, in_sizes) = self.region(|this| {
            let mut text = Text::from("failed: ");
            if message.is_empty() {
                text.add(&texts.join(between));
            }
            this.add_formatted(&mut text, name, message)?;
            if let [left, right] = &operands[..] {
                for (before, side) in [(" (left: ", left), (", right: ", right)] {
                    text.add(before);
                    this.add_value(&mut text, side, Spec::plain("", "?"))?;
                }
                text.add(")");
            }
            let in_sizes = sizes.as_ref().and_then(|_| this.in_sizes(&text, first_local));
            this.fail(
                name,
                if sizes.is_some() { ErrorKind::Shape } else { ErrorKind::Value },
                text,
            );
            Ok::<_, Diagnostic>(in_sizes)
        });
        self.scope.rewind(mark);
        let (_, before_failing) = failure.instructions.split_last().unzip();
        let is_pure = before_failing
            .into_iter()
            .flatten()
            .all(|step| !step.op.has_effect() && step.regions.is_empty());
        match (sizes.and_then(as_relation), in_sizes?.filter(|_| is_pure)) {
            (Some((left, relation, right)), Some(message)) => {
                let (kind, is_assertion) = (ErrorKind::Shape, true);
                let requirement =
                    Requirement { left, relation, right, kind, message, is_assertion };
                self.graph.perform(Op::Require(requirement.into()), &[]);
            }
            _ => self.graph.add(Op::If, &[(!holds).any()], &[], vec![failure, Region::default()]),
        }
        Ok(Val::unit())
    }

    /// The tensor of which every element must be true.
    fn asserted(
        &mut self,
        comparison: Option<MapFn>,
        operands: &[Argument<'g>],
    ) -> Result<Node<'g>> {
        let holds = self.operate(operands, |this| {
            let mut condition = operands[0].clone();
            if let Some(comparison) = comparison {
                condition.value = this.apply(comparison, operands)?;
            }
            let holds = this.tensor(&condition)?;
            this.require_domain(holds, Domain::Bools).map(Val::Tensor)
        })?;
        Ok(holds.leaves()[0])
    }

    fn fail(&mut self, name: &Name, kind: ErrorKind, Text { template, inputs }: Text<'g>) {
        self.blame_macro(name);
        self.graph.perform(Op::Fail(kind, template.into()), &inputs);
    }

    /// The two sides and the comparison, if `condition` compares two sizes.
    fn compared_sizes(&mut self, condition: Node<'g>) -> Option<(Size, MapFn, Size)> {
        use MapFn::{Eq, Ge, Gt, Le, Lt, Ne};
        let (Op::Map(comparison @ (Eq | Ne | Lt | Le | Gt | Ge)), sides) = condition.producer()?
        else {
            return None;
        };
        let first_local = self.graph.next_symbol();
        let [left, right] = [sides[0], sides[1]].map(|side| self.known_size(side, first_local));
        Some((left?, comparison, right?))
    }

    /// The number as a size, unless it is data, or has a symbol from `first_local` on.
    fn known_size(&mut self, number: Node<'g>, first_local: u32) -> Option<Size> {
        if number.rank() > 0 || number.dtype() != DType::I64 {
            return None;
        }
        let (_, size) = self.region(|this| this.size_of(number));
        let is_data =
            size.mentions(|symbol| symbol.id >= first_local || symbol.kind == SymbolKind::Signed);
        (!is_data).then_some(size)
    }

    /// The text as the message of a check, if it is one line that shows nothing but sizes.
    fn in_sizes(&mut self, text: &Text<'g>, first_local: u32) -> Option<Message> {
        let mut inputs = text.inputs.iter();
        let piece = |segment: &Segment| match segment {
            Segment::Text(text) if !text.contains(char::is_control) => {
                Some(Piece::Text(text.clone()))
            }
            Segment::Value(Form::Tensor(_), spec)
                if [Spec::plain("", ""), Spec::plain("", "?")].contains(spec) =>
            {
                self.known_size(*inputs.next()?, first_local).map(Piece::Size)
            }
            _ => None,
        };
        text.template.iter().map(piece).collect::<Option<_>>().map(Message)
    }
}

fn as_relation((left, comparison, right): (Size, MapFn, Size)) -> Option<(Size, Relation, Size)> {
    match comparison {
        MapFn::Eq => Some((left, Relation::Equal, right)),
        MapFn::Le => Some((left, Relation::AtMost, right)),
        MapFn::Lt => Some((left + 1, Relation::AtMost, right)),
        MapFn::Ge => Some((right, Relation::AtMost, left)),
        MapFn::Gt => Some((right + 1, Relation::AtMost, left)),
        _ => None,
    }
}
