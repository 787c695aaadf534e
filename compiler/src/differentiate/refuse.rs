//! The gradients that are compile errors.

use super::defined_in;
use super::flow::{Barrier, BarrierKind, Flow};
use super::versions::{Change, Version};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{Instruction, Site, Value};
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

/// Refuses a list that the loss read only before some of its floats changed. The rest of them would
/// get zeros.
pub(super) fn outdated(
    useful: &HashSet<Value>,
    wrt: &[(Value, Version)],
    gradient: &Instruction,
) -> Result<()> {
    let is_outdated = |(value, Version { first, change }): &(Value, Version)| {
        *change == Change::SomeWeights && useful.contains(first) && !useful.contains(value)
    };
    if !wrt.iter().any(is_outdated) {
        return Ok(());
    }
    let message = "`grad` is taken with respect to a list that has changed since the loss read it";
    Err(error(&gradient.site, &gradient.site, message.into())
        .help("mark the fields that change `#[buffer]`, or pass a copy made before the change"))
}

/// Refuses a `wrt` that no gradient reaches, and a part of one that the loss sees only in steps.
pub(super) fn unreached(
    flow: &Flow,
    active: &HashSet<Value>,
    wrt: &[Value],
    gradient: &Instruction,
) -> Result<()> {
    let missed: Vec<_> = wrt.iter().copied().filter(|leaf| !active.contains(leaf)).collect();
    if missed.is_empty() {
        return Ok(());
    }
    let (is_whole, site) = (missed.len() == wrt.len(), &gradient.site);
    let reached = flow.reached(&missed);
    let counts = |barrier: &Barrier| is_whole || barrier.kind != BarrierKind::Deliberate;
    let influencing = flow.influencing(gradient.inputs[0], counts);
    let barrier = flow.barriers.iter().find(|barrier| {
        (is_whole || barrier.kind == BarrierKind::Steps)
            && reached.contains(&barrier.from)
            && influencing.contains(&barrier.to)
    });
    let Some(barrier) = barrier else {
        let unused = "`grad` is taken with respect to a value that the loss does not use";
        let unused = error(site, site, unused.into())
            .help("pass the very value that the loss was computed from, not one made later");
        return if is_whole { Err(unused) } else { Ok(()) };
    };
    let (operation, subject) = (&barrier.site.operation, if is_whole { "" } else { "a part of " });
    let blocked = error(&barrier.site, site, format!("`grad` cannot pass through `{operation}`"))
        .note(format!("the loss depends on {subject}`wrt` in no way that has a gradient"));
    Err(match (is_whole, barrier.kind) {
        (false, _) => blocked.help("to give that part zeros, read it through `stop_gradient`"),
        (_, BarrierKind::Steps) if ["round", "floor", "ceil", "sign"].contains(&&**operation) => {
            blocked.help(format!(
                "use a smooth loss, or step over rounding with `x + stop_gradient({operation}(x) - x)`"
            ))
        }
        (_, BarrierKind::Steps) => blocked.help("use a smooth loss"),
        _ => blocked,
    })
}

/// Refuses a gradient, inside a loop, that would have to go back through the earlier passes.
/// `flow` includes the whole loop, and `useful` is what the loss depends on within one pass.
pub(super) fn carried_over(
    flow: &Flow,
    useful: &HashSet<Value>,
    wrt: &[Value],
    repetition: &Instruction,
    gradient: &Instruction,
) -> Result<()> {
    let local = defined_in(&repetition.regions);
    let is_outer = |leaf: &Value| !local.contains(leaf);
    let reached = flow.reached(&wrt.iter().copied().filter(is_outer).collect::<Vec<_>>());
    let is_missed =
        |carried| reached.contains(carried) && useful.contains(carried) && !wrt.contains(carried);
    if !repetition.regions[0].parameters.iter().any(is_missed) {
        return Ok(());
    }
    let message = "`grad` inside a loop cannot go back through the loop's earlier passes";
    Err(error(&gradient.site, &gradient.site, message.into())
        .note("the loss reads a variable that the loop changes, and that depends on `wrt`")
        .help("take the gradient after the loop, or read that variable through `stop_gradient`"))
}
