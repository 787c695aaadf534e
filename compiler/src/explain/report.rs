//! The explanation as text.

use super::memory::peaks;
use super::names::Names;
use super::steps::step;
use crate::check::Entry;
use crate::ir::{
    ErrorKind, Function, Instruction, ListOp, Op, Piece, Region, Relation, Site, Value,
    static_shape,
};
use crate::plan::{Buffers, Planned};
use crate::size::SymbolKind;
use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

/// `written` is the function as it was checked, before any planning.
pub(super) fn report(
    names: &Names,
    written: &Function,
    entry: &Entry,
    planned: &Planned,
) -> String {
    let (function, graph) = (names.program.function(names.instance.item), &names.program.graph);
    let plans = || planned.entries.iter().chain(planned.callees.iter().map(|(_, callee)| callee));
    let elements: Vec<_> = names.instance.key.elements.iter().map(ToString::to_string).collect();
    let elements =
        if elements.is_empty() { String::new() } else { format!("::<{}>", elements.join(", ")) };
    let mut text = format!(
        "`{}{elements}`, at {}:{}\n",
        function.name, names.program.units[0].file, function.name.loc.line
    );
    let mut section = |title: &str, lines: Vec<String>| {
        let _ = writeln!(text, "\n{title}");
        lines.iter().for_each(|line| _ = writeln!(text, "  {line}"));
        text += if lines.is_empty() { "  none\n" } else { "" };
    };
    section("Values", aligned(values(names, written)));
    let in_bodies = plans().flat_map(|plan| checks(names, &plan.function.body));
    section(
        "Checks left for run time",
        aligned(static_arguments(names).chain(in_bodies).collect()),
    );
    let mut steps = Vec::new();
    for (index, plan) in plans().enumerate() {
        steps.extend(
            (index > 0)
                .then(|| [String::new(), format!("called function {index}:"), String::new()]),
        );
        list_steps(names, &plan.buffers, &plan.function.body, usize::from(index > 0), &mut steps);
    }
    section("Steps", aligned(steps));

    let (plan, threads) =
        (&planned.entries[0], graph.symbol(SymbolKind::Declared, "threads").into());
    let totals: Vec<_> = peaks(graph, plan, entry.returned, &threads)
        .iter()
        .map(|total| names.size(total))
        .collect();
    let mut memory = vec![match &totals[..] {
        [] => "0".into(),
        [only] => only.clone(),
        several => format!("max({})", several.join(", ")),
    }];
    let mut holds_more = !planned.callees.is_empty();
    plan.function
        .body
        .walk(&mut |instruction| holds_more |= matches!(instruction.op, Op::List(ListOp::Push(_))));
    memory.extend(holds_more.then(|| "and what lists and called functions hold".into()));
    section("Temporary memory in bytes, at most, besides the packed operands of matmuls", memory);
    if !names.legend().is_empty() {
        section("Sizes known only at run time", names.legend());
    }
    text
}

fn aligned(rows: Vec<[String; 3]>) -> Vec<String> {
    let [first, second] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.into_iter()
        .map(|[a, b, c]| format!("{a:first$}  {b:second$}  {c}").trim_end().into())
        .collect()
}

/// Each parameter, and what each operation gives: the last tensors that it makes.
fn values(names: &Names, written: &Function) -> Vec<[String; 3]> {
    let parameters = names.parameters.iter().zip(&written.body.parameters);
    let mut rows: Vec<_> = parameters
        .map(|((_, path), &value)| ["argument".into(), path.clone(), names.type_of(value)])
        .collect();
    let (graph, mut read, mut made) = (&names.program.graph, HashMap::new(), Vec::new());
    let mut yielded_to = HashMap::new();
    written.body.walk(&mut |instruction| {
        let results = instruction.regions.iter().flat_map(|region| &region.results);
        yielded_to.extend(results.map(|&result| (result, instruction.site.clone())));
        instruction.inputs.iter().for_each(|&input| {
            *read.entry(input).or_insert(false) |= !is_from(&made, input, instruction)
        });
        let is_plumbing =
            matches!(instruction.op, Op::SizeValue(_) | Op::List(_) | Op::Placeholder);
        let outputs = instruction
            .outputs
            .iter()
            .filter(|&&output| !is_plumbing && graph.node(output).number().is_none());
        made.extend(outputs.map(|&output| (output, instruction.site.clone())));
    });
    // What only its own operation reads is a part of that operation, and no value of the user's.
    made.retain(|(value, site)| {
        let is_yielded = yielded_to.get(value).is_some_and(|branch| Rc::ptr_eq(branch, site));
        (read.get(value) != Some(&false) && !is_yielded) || written.body.results.contains(value)
    });
    for same in made.chunk_by(|a, b| Rc::ptr_eq(&a.1, &b.1)) {
        let types: Vec<_> = same.iter().map(|(value, _)| names.type_of(*value)).collect();
        rows.push([
            format!("line {}", same[0].1.line),
            same[0].1.operation.clone(),
            types.join(", "),
        ]);
    }
    rows
}

fn is_from(made: &[(Value, Rc<Site>)], value: Value, reader: &Instruction) -> bool {
    made.iter()
        .rev()
        .take_while(|(_, site)| Rc::ptr_eq(site, &reader.site))
        .any(|(other, _)| *other == value)
}

/// A wholly static argument is checked before the plan begins.
fn static_arguments<'a>(names: &'a Names) -> impl Iterator<Item = [String; 3]> + 'a {
    let name = &names.program.function(names.instance.item).name;
    names.parameters.iter().filter_map(move |(value, path)| {
        let ty = names.program.graph.type_of(*value);
        let is_static = static_shape(ty.shape()).is_some_and(|shape| !shape.is_empty());
        is_static.then(|| {
            let claim = format!("needs `{path}` to be {}", names.type_of(*value));
            [
                format!("line {}", name.loc.line),
                name.to_string(),
                format!("{claim}, if Rust passes a `Dyn`"),
            ]
        })
    })
}

fn checks(names: &Names, body: &Region) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    body.walk(&mut |Instruction { op, site, .. }| {
        let reason = match op {
            Op::Require(requirement) => {
                let piece = |piece: &Piece| match piece {
                    Piece::Text(text) => text.clone(),
                    Piece::Size(size) => names.size(size),
                };
                let message: String = requirement.message.0.iter().map(piece).collect();
                let claim = message.split(", but ").next().unwrap_or_default();
                let sides = [&requirement.left, &requirement.right];
                let open = sides.iter().filter(|side| side.constant().is_none());
                let is_argument =
                    site.operation == *names.program.function(names.instance.item).name.text;
                if requirement.is_assertion {
                    let [left, right] = sides.map(|side| names.size(side));
                    let relation =
                        if requirement.relation == Relation::Equal { "==" } else { "<=" };
                    format!("needs {left} {relation} {right}, which is not proved")
                } else if is_argument {
                    format!("{claim}, if Rust passes a `Dyn`")
                } else if requirement.relation == Relation::AtMost {
                    let [left, right] = sides.map(|side| names.size(side));
                    format!("{claim}, and {left} <= {right} is not proved")
                } else if requirement.relation == Relation::IndexBelow {
                    let [index, len] = sides.map(|side| names.size(side));
                    let lower = if requirement.left.is_plainly_natural() { "" } else { "0 <= " };
                    format!("{claim}, and {lower}{index} < {len} is not proved")
                } else if requirement.kind == ErrorKind::Value {
                    format!("{claim}, which depends on the data")
                } else {
                    let open: Vec<_> = open.map(|side| names.size(side)).collect();
                    format!("{claim}, which depends on {}", open.join(" and "))
                }
            }
            Op::RequireIds(limit) => {
                format!("needs ids below {}, which depends on the data", names.size(limit))
            }
            Op::RequireShape(dtype, shape) => {
                format!("needs {dtype}{} not to be too large to address", names.shape(shape))
            }
            Op::RequireFinite => "must make no NaN or infinity, for `#[find_nan]`".into(),
            Op::Fail(..) => "makes a check of the program's own".into(),
            Op::List(ListOp::RequireLike) => "needs values of the same lengths and shapes".into(),
            Op::Routine(routine) => match routine.call().demand {
                Some(demand) => format!("needs {demand}, which depends on the data"),
                None => return,
            },
            _ => return,
        };
        rows.push([format!("line {}", site.own().line), site.operation.clone(), reason]);
    });
    rows
}

fn list_steps(
    names: &Names,
    buffers: &Buffers,
    region: &Region,
    depth: usize,
    rows: &mut Vec<[String; 3]>,
) {
    let indent = "  ".repeat(depth);
    for instruction in &region.instructions {
        if let Some(step) = step(&names.program.graph, instruction) {
            let described = |&output: &Value| {
                let place = if buffers.in_place(output).is_some() { " in place" } else { "" };
                names.type_of(output) + place
            };
            let types: Vec<_> = instruction.outputs.iter().map(described).collect();
            rows.push([
                step.place(),
                format!("{indent}{}: {}", step.kind, step.operations.join(" ")),
                types.join(", "),
            ]);
        }
        for (arm, inner) in instruction.regions.iter().enumerate() {
            let title = match &instruction.op {
                Op::Rows(rows) => {
                    format!("for each part of {}, on all threads:", names.shape(&rows.domain))
                }
                Op::If => ["if true:", "if false:"][arm].into(),
                _ => "loop:".into(),
            };
            let start = rows.len();
            list_steps(names, buffers, inner, depth + 1, rows);
            if rows.len() > start {
                rows.insert(start, [String::new(), format!("{indent}{title}"), String::new()]);
            }
        }
    }
}
