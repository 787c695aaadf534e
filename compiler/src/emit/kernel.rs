//! A kernel's arithmetic, and the function that the runtime's loops call for it.

use super::text::{element, joined, literal};
use crate::ir::{DType, Kernel, MapFn, Node, Reduction, Term, cost, static_len};
use std::fmt::Write;

/// So few elements are computed one at a time, since they would fill less than half of a vector.
const MOST_SCALARS: i64 = 3;

/// The statements for these terms, and the name of each. `input` gives each input's element.
pub(super) fn statements(
    terms: &[(Term, DType)],
    input: &dyn Fn(usize) -> String,
) -> (String, Vec<String>) {
    let (mut code, mut names) = (String::new(), Vec::<String>::new());
    for (index, (term, dtype)) in terms.iter().enumerate() {
        names.push(match term {
            Term::Input(position) => input(*position),
            Term::Number(number) => literal(*number, *dtype),
            Term::Apply(function, operands) => {
                let names: Vec<_> = operands.iter().map(|&operand| &*names[operand]).collect();
                let _ = write!(
                    code,
                    "let t{index} = {};",
                    apply(*function, terms[operands[0]].1, &names)
                );
                format!("t{index}")
            }
        });
    }
    (code, names)
}

/// The expression for one element. `m` is the `Math` in scope.
pub(super) fn arithmetic(kernel: &Kernel, input: &dyn Fn(usize) -> String) -> String {
    let (code, names) = statements(&kernel.terms, input);
    let is_scalar = static_len(&kernel.shape, MOST_SCALARS).is_some()
        && cost(&kernel.terms) >= MapFn::Div.cost();
    let math = if is_scalar { "let m = m.scalar();" } else { "" };
    format!("{{ {math} {code} {} }}", names[names.len() - 1])
}

pub(super) fn apply(function: MapFn, dtype: DType, operands: &[&str]) -> String {
    use MapFn::*;
    let infix = |operator: &str| operands.join(operator);
    let a = operands[0];
    match function {
        Cast(to) => format!("m.cast::<{}, {}>({a})", element(dtype), element(to)),
        Detach => a.into(),
        Select => format!("if {a} {{ {} }} else {{ {} }}", operands[1], operands[2]),
        Neg | Add | Sub | Mul if dtype.is_integer() => {
            format!("{dtype}::wrapping_{}({})", snake_case(function), infix(", "))
        }
        Shl | Shr => {
            format!("{dtype}::wrapping_{}({a}, {} as u32)", snake_case(function), operands[1])
        }
        Neg => format!("-{a}"),
        Not => format!("!{a}"),
        Add => infix(" + "),
        Sub => infix(" - "),
        Mul => infix(" * "),
        Div if dtype.is_float() => infix(" / "),
        And => infix(" & "),
        Or => infix(" | "),
        Xor => infix(" ^ "),
        Eq => infix(" == "),
        Ne => infix(" != "),
        Lt => infix(" < "),
        Le => infix(" <= "),
        Gt => infix(" > "),
        Ge => infix(" >= "),
        _ => format!("m.{}({})", snake_case(function), infix(", ")),
    }
}

/// The runtime's name for a function or a reduction.
pub(super) fn snake_case(name: impl std::fmt::Debug) -> String {
    let words = format!("{name:?}")
        .chars()
        .map(|c| if c.is_uppercase() { format!("_{c}") } else { c.into() })
        .collect::<String>();
    words[1..].to_lowercase()
}

/// The inputs that do not vary along one axis of the kernel, as bits.
fn broadcast_along(kernel: &Kernel, inputs: &[Node], axis: usize) -> u32 {
    let is_broadcast = |input: &Node| {
        (axis + input.rank())
            .checked_sub(kernel.shape.len())
            .is_none_or(|own| input.size(own).is(1))
    };
    mask(inputs, is_broadcast)
}

fn mask(inputs: &[Node], wanted: impl Fn(&Node) -> bool) -> u32 {
    inputs.iter().enumerate().map(|(position, input)| u32::from(wanted(input)) << position).sum()
}

/// For a sum over all pairs of two sets of rows, the inputs that are broadcast along each set.
fn pairwise_masks(kernel: &Kernel, inputs: &[Node], scalars: u32) -> Option<[u32; 2]> {
    let (Reduction::Sum, axes) = kernel.reduction? else { return None };
    let kept = (0..kernel.shape.len())
        .rev()
        .filter(|&axis| !axes.contains(axis) && !kernel.shape[axis].is(1));
    let masks: Vec<_> = kept
        .map(|axis| broadcast_along(kernel, inputs, axis) & !scalars)
        .filter(|&mask| mask != 0)
        .collect();
    let (&first, dtype) = (masks.first()?, kernel.terms[kernel.terms.len() - 1].1);
    masks
        .iter()
        .find(|&&other| other != first)
        .filter(|_| dtype.is_float())
        .map(|&second| [first, second])
}

/// Whether it takes a sine, a cosine or a tangent.
pub(super) fn has_angles(terms: &[(Term, DType)]) -> bool {
    terms
        .iter()
        .any(|(term, _)| matches!(term, Term::Apply(MapFn::Sin | MapFn::Cos | MapFn::Tan, _)))
}

/// The body of the kernel's function.
pub(super) fn function(kernel: &Kernel, inputs: &[Node]) -> String {
    let names = joined((0..inputs.len()).map(|position| format!("a{position}")));
    let types = joined(inputs.iter().map(|input| element(input.dtype())));
    let (input, cost) = (|position| format!("a{position}"), cost(&kernel.terms));
    let (last, dtype) = &kernel.terms[kernel.terms.len() - 1];
    let (output, scalars) =
        (element(*dtype), mask(inputs, |input| input.shape().iter().all(|size| size.is(1))));
    let generics = format!("({types}), {output}");
    if let Some([a, b]) = pairwise_masks(kernel, inputs, scalars) {
        let skipped = usize::from(matches!(last, Term::Apply(MapFn::Mul, _)));
        let (code, terms) = statements(&kernel.terms[..kernel.terms.len() - skipped], &input);
        let sum = match last {
            Term::Apply(MapFn::Mul, factors) => {
                format!("m.mul_add({}, {}, sum)", terms[factors[0]], terms[factors[1]])
            }
            _ => format!("sum + {}", terms[terms.len() - 1]),
        };
        return format!(
            "tile.sum::<{scalars}, {a}, {b}, {generics}>({cost}, #[inline(always)] |m, sum, ({names})| {{ {code} {sum} }})"
        );
    }
    let innermost = kernel.shape.iter().rposition(|size| !size.is(1));
    let broadcast = innermost.map_or(0, |axis| broadcast_along(kernel, inputs, axis)) & !scalars;
    let sums_rows = matches!((kernel.reduction, innermost), (Some((Reduction::Sum, axes)), Some(axis)) if axes.contains(axis));
    let has_angles = has_angles(&kernel.terms);
    let method = match dtype {
        DType::F32 | DType::F64 if sums_rows && broadcast == 0 && !has_angles => {
            format!("terms::<{scalars}")
        }
        _ => format!("map::<{scalars}, {broadcast}, {has_angles}"),
    };
    format!(
        "tile.{method}, {generics}>({cost}, #[inline(always)] |m, ({names})| {})",
        arithmetic(kernel, &input)
    )
}
