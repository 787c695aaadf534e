//! Whole random programs, each with the texts from which its expected results come.

use super::arguments::{Extent, Parameter, parameters, signature};
use super::blanks::{Variable, pick};
use super::draft::{Draft, Purpose};
use super::gradients;
use super::templates::UPDATES;
use crate::ir::DType;
use fastrand::Rng;

pub(super) struct Program {
    /// The block that rustc compiles. Its last function is `f`.
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub results: usize,
    /// The block that the interpreter runs. In place of a gradient it returns the variable, and it
    /// passes each value that is assigned to a `&mut` parameter to `stop_gradient`, to record it.
    pub reference: String,
    /// If `f` returns gradients, the block from which finite differences are taken.
    pub perturbed: Option<String>,
}

/// Of every four seeds, two give programs that take gradients, and one has `&mut` parameters.
pub(super) fn program(rng: &mut Rng, seed: u64) -> Program {
    let mut parameters = parameters(rng);
    let items = if rng.bool() { helper(rng, &parameters) } else { String::new() };
    if seed % 2 == 1 {
        return gradients::program(rng, items, parameters);
    }
    let has_lent = seed % 4 == 2;
    parameters[0].is_lent = has_lent;
    parameters[2].is_lent = has_lent && rng.bool();
    let mut draft = Draft::new(rng, Purpose::Values, items, &parameters, "_");
    grow(&mut draft, 6..16);
    if has_lent {
        draft.add_one_of(UPDATES, "{}", false);
    }
    let is_wanted = |x: &&Variable| x.is_mutable || draft.is_unread(x);
    let unread = draft.scope[parameters.len()..].iter().rev().filter(is_wanted);
    let results: Vec<_> = unread.take(7).map(|x| format!("{}, ", x.name)).collect();
    let (Draft { items, body, .. }, signature) = (draft, signature("pub fn f", &parameters, "_"));
    let source = format!("{items}{signature} {{\n{body}({}total, k)\n}}\n", results.concat());
    let reference = source.lines().map(with_assignment_recorded).collect();
    Program { source, parameters, results: results.len() + 2, reference, perturbed: None }
}

/// Writes the statements of a main function. `total` sums the variables that blocks leave unread.
pub(super) fn grow(draft: &mut Draft, statements: std::ops::Range<u8>) {
    draft.body += "let mut total = 0f64;\n";
    // Straight-line code gives the planner most to do.
    draft.deepest = pick(draft.rng, &[0, 0, 1, 2]);
    for _ in 0..draft.rng.u8(statements) {
        draft.statement();
    }
}

/// Only an assignment begins with a variable, and only `p0` and `p2` are ever `&mut` parameters.
fn with_assignment_recorded(line: &str) -> String {
    match ["p0", "p2"].into_iter().find(|name| line.starts_with(name) && line.ends_with(';')) {
        Some(name) => format!("{line} let _ = stop_gradient({name});\n"),
        None => format!("{line}\n"),
    }
}

/// A function that may return early, and may change its first argument.
fn helper(rng: &mut Rng, outer: &[Parameter]) -> String {
    use Extent::{Named, Unknown};
    let dtype = outer[0].dtype;
    let second = pick(rng, &[&[Named(1)][..], &[Unknown(1)], &[Named(0), Unknown(1)]]);
    let mut parameters = [(dtype, &[Named(0), Named(1)][..]), (dtype, second), (DType::I64, &[])]
        .map(|(dtype, extents)| Parameter::new(dtype, extents));
    parameters[0].is_lent = rng.u8(..3) == 0;
    let result = format!("{dtype}[{}]", pick(rng, &["N, M", "?, ?", "?, M"]));
    let result = if rng.u8(..4) == 0 { "_" } else { &result };
    let mut draft = Draft::new(rng, Purpose::Helper, String::new(), &parameters, result);
    for _ in 0..draft.rng.u8(3..7) {
        draft.statement();
    }
    draft.add("return $a;", false);
    let signature = signature("fn helper", &parameters, result);
    format!("{}{signature} {{\n{}p0\n}}\n", draft.items, draft.body)
}
