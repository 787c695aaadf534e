//! The gradients that are compile errors.

use super::flow::{Barrier, BarrierKind, Flow, is_real};
use super::versions::{Versions, is_same_index};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{Gradient, Graph, Handover, Instruction, ListOp, Node, Op, Site, Type, Value};
use proc_macro2::Span;
use std::collections::HashSet;

/// An error on an operation, or on the `grad` if the operation is in imported code.
pub(super) fn error(site: &Site, gradient: &Site, message: String) -> Diagnostic {
    match site.loc {
        Some(loc) => loc.error(message),
        None => (gradient.loc.unwrap_or(Loc::from(Span::call_site())).error(message))
            .note(format!("that is at {}:{}", site.file, site.line)),
    }
}

/// Refuses a part of `wrt` that the loss read before it was assigned, since the paths through that
/// read would be left out. `earlier` has what each part held before.
pub(super) fn assigned(
    graph: &Graph,
    flow: &Flow,
    useful: &HashSet<Value>,
    (wrt, earlier): (&[Value], &[HashSet<Value>]),
    gradient: &Instruction,
) -> Result<()> {
    let described = description(gradient);
    let assigned: Vec<_> = (0..wrt.len())
        .filter(|&i| !earlier[i].is_empty() && !described.leaves[i].is_buffer)
        .collect();
    if assigned.is_empty() {
        return Ok(());
    }
    // Where the loss reads the new values, what they were computed from is no read of its own, and
    // neither is a copy of an old value, which is another variable.
    let current: HashSet<_> = assigned.iter().map(|&i| wrt[i]).collect();
    let old: HashSet<_> = assigned.iter().flat_map(|&i| &earlier[i]).collect();
    let is_copy = |value: Value| {
        graph.handover(value) == Some(Handover::Declared)
            && graph.node(value).producer().is_some_and(|(_, from)| old.contains(&from[0].value))
    };
    let beside = flow.reaching_until(gradient.inputs[0], |x| current.contains(&x) || is_copy(x));
    let is_stale = |&&i: &&usize| {
        !earlier[i].is_disjoint(if useful.contains(&wrt[i]) { &beside } else { useful })
    };
    let Some(&stale) = assigned.iter().find(is_stale) else { return Ok(()) };
    let label = &described.leaves[stale].label;
    let (name, result) = (&gradient.site.operation, gradient.site.differentiated());
    let message = format!(
        "`{name}` is taken by {label}, which may have been assigned since {result} read it"
    );
    Err(error(&gradient.site, &gradient.site, message).help(
        "to count the old value, take the gradient before the assignment; to leave it out, pass \
         what was computed from it through `stop_gradient`; mark a field that is no weight `#[buffer]`",
    ))
}

/// The error for a `grad` that would go back through an update by an earlier gradient.
pub(super) fn through_update(update: &Site, gradient: &Site) -> Diagnostic {
    let name = &gradient.operation;
    let message = format!("`{name}` would go back through an update by an earlier gradient");
    error(gradient, gradient, message)
        .note(format!(
            "the update is the `{}` at {}:{}",
            update.operation, update.file, update.line
        ))
        .help(format!(
            "to keep that gradient constant, as a GAN does, update by `stop_gradient(g)`; \
             to differentiate it, as in meta-learning or through Newton's method, write \
             `{name}(.., through_updates = true)`"
        ))
}

/// Refuses a `wrt` that no gradient reaches, and a part of one that the loss sees only in steps.
pub(super) fn unreached(
    graph: &Graph,
    flow: &Flow,
    active: &HashSet<Value>,
    wrt: &[Value],
    gradient: &Instruction,
) -> Result<()> {
    let wrt: Vec<_> = wrt.iter().copied().filter(|&leaf| is_real(&graph.type_of(leaf))).collect();
    let missed: Vec<_> = wrt.iter().copied().filter(|leaf| !active.contains(leaf)).collect();
    if missed.is_empty() || description(gradient).options.may_be_zero {
        return Ok(());
    }
    let (is_whole, site) = (missed.len() == wrt.len(), &gradient.site);
    let (name, result) = (&site.operation, site.differentiated());
    let reached = flow.reached(&missed);
    let counts = |barrier: &Barrier| is_whole || barrier.kind != BarrierKind::Deliberate;
    let influencing = flow.influencing(gradient.inputs[0], counts);
    let barrier = flow.barriers.iter().find(|barrier| {
        (is_whole || barrier.kind == BarrierKind::Steps)
            && reached.contains(&barrier.from)
            && influencing.contains(&barrier.to)
    });
    let Some(barrier) = barrier else {
        let unused =
            format!("`{name}` is taken with respect to a value that {result} does not use");
        let unused = error(site, site, unused).help(format!(
            "pass the very variable that {result} was computed from, not another name for it"
        ));
        let is_mistake = is_whole && !description(gradient).options.may_be_ignored;
        return if is_mistake { Err(unused) } else { Ok(()) };
    };
    let (operation, subject) = (&barrier.site.operation, if is_whole { "" } else { "a part of " });
    let variable = variable_name(site);
    let blocked = error(&barrier.site, site, format!("`{name}` cannot pass through `{operation}`"))
        .note(format!("{result} depends on {subject}{variable} in no way that has a gradient"));
    Err(match (is_whole, barrier.kind) {
        (false, _) => blocked.help("to give that part zeros, read it through `stop_gradient`, or mark its field `#[frozen]`"),
        (_, BarrierKind::Steps) if ["round", "floor", "ceil", "sign"].contains(&&**operation) => {
            blocked.help(format!(
                "use a smooth loss, or step over rounding with `x + stop_gradient({operation}(x) - x)`"
            ))
        }
        (_, BarrierKind::Steps) => blocked.help("use a smooth loss"),
        _ => blocked,
    })
}

/// Refuses a gradient by a list in which one element was computed from another. The paths from the
/// one to the other lie in an earlier version of the list, and would be left out.
pub(super) fn derived_element(
    graph: &Graph,
    flow: &Flow,
    versions: &Versions,
    (wrt, earlier): (&[Value], &[HashSet<Value>]),
    gradient: &Instruction,
) -> Result<()> {
    let is_list = |value: Value| graph.type_of(value) == Type::List;
    for (i, leaf) in
        description(gradient).leaves.iter().enumerate().filter(|&(i, _)| is_list(wrt[i]))
    {
        let is_own = |list: Value| {
            versions.first(list) == wrt[i] || earlier[i].contains(&versions.first(list))
        };
        for &list in earlier[i].iter().chain([&wrt[i]]) {
            let (row, fields) = match graph.node(list).producer() {
                Some((Op::List(ListOp::Push(_)), inputs)) => (None, inputs[1..].to_vec()),
                Some((Op::List(ListOp::Set(_)), inputs)) => (Some(inputs[1]), inputs[2..].to_vec()),
                _ => continue,
            };
            let is_changed = |field: Node| {
                let first = graph.node(versions.first(field.value));
                !matches!(first.producer(), Some((Op::List(ListOp::Get(_)), _)))
            };
            // A field that this very step replaces is no longer an element.
            let reads_element = |value: Value| match graph.node(value).producer() {
                Some((Op::List(ListOp::Get(field)), from)) if is_own(from[0].value) => {
                    !row.is_some_and(|row| is_same_index(row, from[1]) && is_changed(fields[field]))
                }
                _ => false,
            };
            let changed = fields.iter().filter(|&&field| is_changed(field));
            let mut read = changed.flat_map(|field| flow.reaching_until(field.value, is_list));
            if !leaf.is_buffer && read.any(reads_element) {
                let message = format!(
                    "`grad` is taken by {}, where one element of a list was computed from another",
                    leaf.label
                );
                return Err(error(&gradient.site, &gradient.site, message).help(
                    "to count the paths between them, hold them in variables or fields of their own; \
                     to leave those out, copy the list with `let` before the loss reads it",
                ));
            }
        }
    }
    Ok(())
}

/// Refuses a gradient, inside a loop, that would have to go back through the earlier passes.
/// `reached` is what depends on the values of `wrt` in those passes, and `read` is what the loss
/// depends on within this one.
pub(super) fn carried_over(
    reached: &HashSet<Value>,
    read: &HashSet<Value>,
    is_wrt: impl Fn(&Value) -> bool,
    repetition: &Instruction,
    gradient: &Instruction,
) -> Result<()> {
    let is_missed =
        |carried| reached.contains(carried) && read.contains(carried) && !is_wrt(carried);
    if !repetition.regions[0].parameters.iter().any(is_missed) {
        return Ok(());
    }
    let site = &gradient.site;
    let message = format!(
        "`{}` inside a loop cannot go back through the loop's earlier passes",
        site.operation
    );
    Err(error(site, site, message)
        .note(format!(
            "{} reads a variable that the loop changes, and that depends on {}",
            site.differentiated(),
            variable_name(site)
        ))
        .help("take the gradient after the loop, or read that variable through `stop_gradient`"))
}

/// The parameter that names what a derivative is taken by.
fn variable_name(site: &Site) -> &'static str {
    if site.operation == "grad" { "`wrt`" } else { "`x`" }
}

pub(super) fn description(gradient: &Instruction) -> &Gradient {
    let Op::Gradient(described) = &gradient.op else { unreachable!("it is a `grad`") };
    described
}
