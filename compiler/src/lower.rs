//! The stages between checking and emitting, in order.

use crate::check::{Checked, Entry};
use crate::diagnostic::Result;
use crate::find_nan::NanFinder;
use crate::ir::{Inliner, callees_first};
use crate::plan::Planned;
use crate::{differentiate, plan};
use std::collections::HashSet;

/// Inlines, differentiates and plans these entries, and every function that they reach.
pub(crate) fn lower(checked: &Checked, entries: &[&Entry]) -> Result<Planned> {
    let graph = &checked.program.graph;
    let mut inliner = Inliner::new(graph);
    let mut differentiator = differentiate::Differentiator::new(graph, &checked.functions);
    let roots = entries.iter().flat_map(|entry| entry.function.body.callees());
    for id in callees_first(&checked.functions, roots).expect("checking refuses recursion") {
        let function = differentiator.function(&mut inliner, id)?;
        inliner.add(id, function);
    }
    let mut finder = NanFinder::new(graph);
    let entries: Vec<_> = entries
        .iter()
        .map(|entry| {
            let function = inliner.inline(entry.function.clone());
            let function = finder.entry(&mut inliner, function);
            plan::plan(graph, &inliner, function, Some(entry.returned))
        })
        .collect();
    let mut wanted: Vec<_> = entries.iter().flat_map(|plan| plan.function.body.callees()).collect();
    let (mut callees, mut seen) = (Vec::new(), HashSet::new());
    while let Some(id) = wanted.pop() {
        if seen.insert(id) {
            let function = finder.callee(&mut inliner, id);
            let plan = plan::plan(graph, &inliner, function, None);
            wanted.extend(plan.function.body.callees());
            callees.push((id, plan));
        }
    }
    Ok(Planned { entries, callees })
}
