//! The `help:` lines that spell out a repair in the user's own names.

use super::checker::Checker;
use super::ty::{ListKind, Ty};
use super::value::{Argument, Val};
use crate::diagnostic::Diagnostic;
use crate::ir::{DType, Node};
use crate::parse::ast::Expr;
use crate::size::{Size, Verdict};

/// The code that a label quotes, or else `x`.
pub(super) fn code(label: &str) -> &str {
    let quoted = label.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    quoted.filter(|code| !code.contains('`')).unwrap_or("x")
}

/// "`ids as i64`".
pub(super) fn cast_text(label: &str, dtype: DType) -> String {
    match code(label) {
        code if code.contains(' ') => format!("`({code}) as {dtype}`"),
        code => format!("`{code} as {dtype}`"),
    }
}

/// For a value that holds tensors, where one tensor is needed.
pub(super) fn advise_on_container(error: Diagnostic, argument: &Argument) -> Diagnostic {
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
        _ => return error,
    };
    error.help(help)
}

impl<'g> Checker<'g> {
    pub(super) fn is_same_size(&self, a: &Size, b: &Size) -> bool {
        self.facts.equal(a, b) == Verdict::Proved
    }

    /// For two operands, by label, whose element types differ. The advice loses no digits.
    pub(super) fn advise_on_types(&self, [a, b]: [(&str, DType); 2]) -> String {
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
        let room = |dtype: DType| (dtype.is_float(), dtype != DType::Bool, dtype.width());
        let ((label, _), (_, wider)) = if room(a.1) < room(b.1) { (a, b) } else { (b, a) };
        format!("types never convert by themselves: cast one, as in {}", cast_text(label, wider))
    }

    /// For operands that do not broadcast: one may have lost its last axes in a reduction.
    pub(super) fn advise_on_broadcast(&self, error: Diagnostic, operands: &[Node]) -> Diagnostic {
        let pairs = operands.iter().flat_map(|a| operands.iter().map(move |b| (*a, *b)));
        let mut shorter = pairs.filter(|(long, short)| (1..long.rank()).contains(&short.rank()));
        let leading = shorter.find(|(long, short)| {
            long.shape().iter().zip(&*short.shape()).all(|(a, b)| self.is_same_size(a, b))
        });
        let Some((_, short)) = leading else { return error };
        error.help(format!(
            "axes line up from the last: reduce with `keepdims = true`, or write `expand_dims({}, -1)`",
            code(&self.label(short))
        ))
    }

    /// For a tensor that is claimed to have sizes which only a run-time check could give it.
    pub(super) fn advise_on_claim(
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
            return error
                .help(format!("types never convert by themselves: cast it with `as {dtype}`"));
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
