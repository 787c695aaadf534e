//! The `help:` lines that spell out a repair in the user's own names.

use super::checker::Checker;
use super::expressions::integer_loss::{Loss, losses};
use super::expressions::operator::Domain;
use super::types::annotations::Generic;
use super::types::ty::{Element, ListKind, Ty};
use super::values::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, listed};
use crate::ir::{DType, Node};
use crate::parse::ast::Expr;
use crate::size::{Size, Verdict};
use std::fmt::Display;

/// The code that a label quotes, or else `x`.
pub(crate) fn code(label: &str) -> &str {
    let quoted = label.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    quoted.filter(|code| !code.contains('`')).unwrap_or("x")
}

/// `code` in a form that an operator can take.
pub(crate) fn operand(code: &str) -> String {
    if code.contains(' ') { format!("({code})") } else { code.into() }
}

/// "`ids as i64`".
fn cast_text(label: &str, dtype: impl Display) -> String {
    match label.starts_with('`') {
        true => format!("`{} as {dtype}`", operand(code(label))),
        false => format!("`(..) as {dtype}` for {label}"),
    }
}

/// The integers up to which `f32` holds every one.
const EXACT_IN_F32: &str = "16,777,216";

/// "`x as f32`", with a warning if that may round.
pub(crate) fn float_cast_text(label: &str, from: DType) -> String {
    let cast = cast_text(label, DType::F32);
    match holds(DType::F32, from) {
        true => cast,
        false => format!("{cast}, or use f64 if it may pass {EXACT_IN_F32}, where f32 rounds"),
    }
}

/// Whether every value of `from` is one of `to`.
fn holds(to: DType, from: DType) -> bool {
    match (to.range(), from.range()) {
        _ if to == from || from == DType::Bool => true,
        _ if to == DType::Bool => false,
        (Some((low, high)), Some((least, most))) => low <= least && most <= high,
        (Some(_), None) => false,
        (None, _) => to.width() > from.width(),
    }
}

/// For integers that are needed as `to`, if a cast would come after arithmetic has lost their value.
pub(crate) fn advise_on_early_cast(node: Node, to: DType) -> Option<String> {
    let from = node.dtype();
    let causes = losses(node).into_iter().filter_map(|(operation, loss)| match loss {
        Loss::Rounds => to.is_float().then(|| format!("`{operation}` rounds integers")),
        Loss::Overflows => {
            (to.is_float() || holds(to, from)).then(|| format!("`{operation}` may overflow {from}"))
        }
    });
    let causes: Vec<_> = causes.collect();
    if causes.is_empty() {
        return None;
    }
    let mut help = format!(
        "{}, so cast the operands with `as {to}` before that, and not the result",
        listed(causes)
    );
    if to == DType::F32 && !holds(to, from) {
        help += &format!("; use f64 if they may pass {EXACT_IN_F32}, where f32 rounds");
    }
    Some(help)
}

/// For a tensor of another type than `to`, which is needed. It says what a cast would lose.
pub(crate) fn advise_on_cast(node: Node, to: DType) -> String {
    if let Some(help) = advise_on_early_cast(node, to) {
        return help;
    }
    let from = node.dtype();
    let loss = match to {
        _ if holds(to, from) => {
            return format!("types never convert by themselves: cast it with `as {to}`");
        }
        DType::Bool => "make every number but 0 true".into(),
        _ if !to.is_integer() => "round it".into(),
        _ if from.is_integer() => format!("wrap what does not fit {to}"),
        _ => "drop its fractions".into(),
    };
    format!(
        "types never convert by themselves: cast it only if you mean to, since `as {to}` would {loss}"
    )
}

/// For a tensor, with its label, that `operation` cannot take since it needs `domain`.
pub(crate) fn advise_on_domain(operation: &str, label: &str, node: Node, domain: Domain) -> String {
    if domain == Domain::Floats
        && let Some(help) = advise_on_early_cast(node, DType::F32)
    {
        return help;
    }
    let dtype = node.dtype();
    let (x, is_bool) = (operand(code(label)), dtype == DType::Bool);
    let (as_integer, as_float) = (cast_text(label, DType::I64), float_cast_text(label, dtype));
    match (operation, domain) {
        ("^", _) => "for a power, write `pow(a, b)` or `square(a)`".into(),
        ("attention", Domain::Bools) => format!(
            "a mask is true where attended: write `{x} == 0` for an additive mask of 0 and \
             -infinity, or `{x} == 1` if 1 marks what is attended; no mask can add other biases"
        ),
        ("boolean_mask", Domain::Bools) if dtype.is_integer() => {
            format!("for ids, use `gather`; if every number but 0 means true, write `{x} != 0`")
        }
        (_, Domain::Bools | Domain::Bits) => {
            format!("compare it: if every number but 0 means true, write `{x} != 0`")
        }
        (
            "gather" | "gather_nd" | "take_along_axis" | "embedding_lookup" | "scatter_add",
            Domain::Integers,
        ) if is_bool => {
            format!(
                "a mask is not ids: `boolean_mask` keeps the slices where it is true, and \
                 `nonzero({x})` gives their ids"
            )
        }
        (_, Domain::Integers) if is_bool => format!("convert it, as in {as_integer}"),
        (_, Domain::Integers) => {
            format!("if it holds only whole numbers, write {as_integer}, which drops any fraction")
        }
        // The mean of integers is rounded, so a share of trues would come out as 0.
        (_, Domain::Numbers) if is_bool && operation != "mean" => format!(
            "to count, write {as_integer}; to divide too, write {as_float}, since `/` rounds integers"
        ),
        _ => format!("convert it, as in {as_float}"),
    }
}

/// The narrowest type with arithmetic that holds the values of both.
fn common_type(a: DType, b: DType) -> Option<DType> {
    let wider = [DType::I16, DType::I32, DType::I64, DType::F32, DType::F64];
    wider.into_iter().find(|&to| holds(to, a) && holds(to, b))
}

/// The casts that give two operands, by label, one type that holds the values of both.
fn advise_on_promotion([a, b]: [(&str, DType); 2]) -> String {
    for ((label, own), (_, other)) in [(a, b), (b, a)] {
        if other == DType::F32 && own.is_integer() {
            return format!("cast one, as in {}", float_cast_text(label, own));
        }
        if (own, other) == (DType::F32, DType::F64) {
            let cast = cast_text(label, other);
            return format!(
                "cast one, as in {cast}; to keep the digits of a constant, \
                 make it as f64, as in `0.1f64` or `dtype = f64`"
            );
        }
        // Nothing is wider than f64, and half floats have no arithmetic.
        if other == DType::F64 || holds(other, own) && !other.is_half() {
            return format!("cast one, as in {}", cast_text(label, other));
        }
    }
    let both = |to| format!("cast both, as in {} and {}", cast_text(a.0, to), cast_text(b.0, to));
    match common_type(a.1, b.1) {
        Some(to) => both(to),
        None if a.1.is_half() || b.1.is_half() => both(DType::F64),
        None => {
            let unsigned = if a.1 == DType::U64 { a.0 } else { b.0 };
            let cast = cast_text(unsigned, DType::I64);
            format!("no type holds both, but below 2^63 you can write {cast}")
        }
    }
}

/// For a value that holds or makes tensors, where one tensor is needed.
pub(crate) fn advise_on_container(error: Diagnostic, argument: &Argument) -> Diagnostic {
    let x = code(&argument.label);
    let help = match &argument.value {
        Val::Tuple(parts) if !parts.is_empty() => format!("take one of its parts, as in `{x}.0`"),
        Val::Items(ListKind::Option, _) | Val::List(ListKind::Option, ..) => {
            format!("take its value with `if let Some(value) = {x} {{ .. }}`")
        }
        Val::Items(..) | Val::List(..) => format!("join its elements with `stack({x})`"),
        Val::Struct(..) => {
            "take one of its fields, or walk them all with `for .. in leaves(..)`".into()
        }
        function if function.is_function() => "call it, and pass its result".into(),
        _ => return error,
    };
    error.help(help)
}

impl<'g> Checker<'g> {
    pub(crate) fn is_same_size(&self, a: &Size, b: &Size) -> bool {
        self.facts.equal(a, b) == Verdict::Proved
    }

    /// For two operands, by label, whose element types differ. The advice loses no digits.
    pub(crate) fn advise_on_types(&self, operands: [(&str, Node); 2]) -> String {
        let [a, b] = operands.map(|(label, node)| (label, node.dtype()));
        for ((label, own), (_, other)) in [(a, b), (b, a)] {
            let slot = self.scope.find(code(label)).filter(|_| label.starts_with('`'));
            if slot.is_some_and(|slot| self.scope.variable(slot).is_defaulted)
                && own.is_integer()
                && other.is_integer()
            {
                return format!(
                    "{label} began as a bare number, which is {own}: give that a type, as in `0{other}`"
                );
            }
        }
        let early =
            [(operands[0].1, b.1), (operands[1].1, a.1)].into_iter().find_map(|(node, other)| {
                let own = node.dtype();
                let fits = other.is_float() || other.is_integer() && holds(other, own);
                let to = if fits {
                    other
                } else {
                    common_type(own, other).filter(|_| !holds(own, other))?
                };
                advise_on_early_cast(node, to)
            });
        let help = early.or_else(|| self.advise_on_generic_cast([a, b]));
        let help = help.unwrap_or_else(|| advise_on_promotion([a, b]));
        format!("types never convert by themselves: {help}")
    }

    /// Where one operand has the type of a generic, a cast to a fixed type would suit only this body.
    fn advise_on_generic_cast(&self, [a, b]: [(&str, DType); 2]) -> Option<String> {
        [(a, b), (b, a)].into_iter().find_map(|((_, dtype), (other, _))| {
            let names = self.generics.iter().filter(
                |(_, generic)| matches!(generic, Generic::Element(Element::Known(own)) if *own == dtype),
            );
            let name = names.map(|(name, _)| name).min()?;
            Some(format!("cast one, as in {}", cast_text(other, name)))
        })
    }

    /// For operands that do not broadcast: one may have lost its last axes in a reduction.
    pub(crate) fn advise_on_broadcast(&self, error: Diagnostic, operands: &[Node]) -> Diagnostic {
        let pairs = operands.iter().flat_map(|a| operands.iter().map(move |b| (*a, *b)));
        let mut shorter = pairs.filter(|(long, short)| (1..long.rank()).contains(&short.rank()));
        let leading = shorter.find(|(long, short)| {
            long.shape().iter().zip(&*short.shape()).all(|(a, b)| self.is_same_size(a, b))
        });
        let Some((long, short)) = leading else { return error };
        let expanded = (short.rank()..long.rank())
            .fold(code(&self.label(short)).to_owned(), |x, _| format!("expand_dims({x}, -1)"));
        error.help(format!(
            "axes line up from the last: reduce with `keepdims = true`, or write `{expanded}`"
        ))
    }

    /// For a tensor that is claimed to have sizes which only a run-time check could give it.
    pub(crate) fn advise_on_claim(
        &self,
        error: Diagnostic,
        value: &Val<'g>,
        claimed: &Ty,
        expr: Option<&Expr>,
    ) -> Diagnostic {
        let (Val::Tensor(node), Ty::Tensor { dtype, shape, .. }) = (value, claimed) else {
            return error;
        };
        if node.dtype() != *dtype && node.rank() == shape.len() {
            return error.help(advise_on_cast(*node, *dtype));
        }
        let is_unknown = |size: &Size| !self.facts.resolve(size).is_nameable();
        let may_hold = |(a, b): (&Size, &Size)| is_unknown(a) || self.is_same_size(a, b);
        if node.rank() != shape.len() || !node.shape().iter().zip(&**shape).all(may_hold) {
            return error;
        }
        let sizes: Vec<_> = shape.iter().map(|size| self.program.show_size(size)).collect();
        error.help(format!(
            "write `{}`, or check it at run time with `set_shape({}, [{}])`",
            self.show(value),
            expr.and_then(Expr::snippet).unwrap_or("..".into()),
            sizes.join(", ")
        ))
    }
}
