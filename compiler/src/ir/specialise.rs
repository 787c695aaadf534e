//! Removes functions that are values, so that no later stage sees one.
//!
//! A closure is *lifted* to an ordinary function, whose last parameters and whose sizes are what it
//! captures, and an `Apply` of it becomes a `Call`. A function that is passed one is copied for that
//! call, with the call's own sizes, and the copy is lifted in the same way.

use super::inline::{Copy, MAX_WEIGHT};
use super::{Function, FunctionId, Graph, Instruction, Op, Region, Site, Type, Value};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::size::{Size, Symbol};
use proc_macro2::Span;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

/// How many instructions the copies of one block may have in all.
const MOST_COPIED: usize = 200_000;
/// How long a chain of calls may be in which each passes a function to the next.
const MOST_LEVELS: usize = 64;

/// A function, and what a call passes to it besides its own arguments.
#[derive(Clone)]
struct Lifted {
    id: FunctionId,
    sizes: Vec<Size>,
    captures: Vec<Value>,
}

struct Specialiser<'a> {
    graph: &'a Graph,
    functions: &'a mut Vec<Function>,
    /// The functions that take a function, as they were checked.
    templates: HashMap<FunctionId, Function>,
    closures: HashMap<Value, Lifted>,
    /// The copy of each template, by the sizes and the functions that it was given.
    copies: HashMap<(FunctionId, Vec<Size>, Vec<Value>), Lifted>,
    copied: usize,
    /// The call in the user's block that is being worked on.
    loc: Option<Loc>,
}

/// Adds the new functions to `functions`, which must not be recursive, and empties each that takes
/// a function.
pub(crate) fn specialise(graph: &Graph, functions: &mut Vec<Function>) -> Result<()> {
    let mut templates = HashMap::new();
    for (id, function) in functions.iter_mut().enumerate() {
        if function.body.parameters.iter().any(|&value| is_function(graph, value)) {
            mark_ignorable(graph, &mut function.body);
            templates.insert(FunctionId(id), std::mem::take(function));
        }
    }
    let (closures, copies) = Default::default();
    let mut specialiser =
        Specialiser { graph, functions, templates, closures, copies, copied: 0, loc: None };
    for id in 0..specialiser.functions.len() {
        let mut body = std::mem::take(&mut specialiser.functions[id].body);
        specialiser.region(&mut body, 0)?;
        specialiser.functions[id].body = body;
    }
    Ok(())
}

fn is_function(graph: &Graph, value: Value) -> bool {
    graph.type_of(value) == Type::Function
}

/// Marks each gradient that goes through a function argument. The body is right for any function
/// of that type, so one that ignores a parameter must give zeros, and not an error in the body.
fn mark_ignorable(graph: &Graph, region: &mut Region) {
    for position in 0..region.instructions.len() {
        let (earlier, rest) = region.instructions.split_at_mut(position);
        let Instruction { op, inputs, regions, .. } = &mut rest[0];
        regions.iter_mut().for_each(|inner| mark_ignorable(graph, inner));
        if let Op::Gradient(gradient) = op {
            Rc::make_mut(gradient).options.may_be_ignored =
                made_by_functions(graph, earlier, &inputs[1..]).contains(&inputs[0]);
        }
    }
}

/// The values that depend on `sources` by way of a function that is a value.
fn made_by_functions(graph: &Graph, steps: &[Instruction], sources: &[Value]) -> HashSet<Value> {
    let (mut reached, mut made) =
        (HashSet::<Value>::from_iter(sources.iter().copied()), HashSet::new());
    for Instruction { inputs, outputs, regions, .. } in steps {
        let reads = || inputs.iter().chain(regions.iter().flat_map(Region::captured));
        if reads().any(|value| reached.contains(value)) {
            reached.extend(outputs);
            if reads().any(|value| made.contains(value) || is_function(graph, *value)) {
                made.extend(outputs);
            }
        }
    }
    made
}

impl Specialiser<'_> {
    /// `level` counts the copies that `region` is inside.
    fn region(&mut self, region: &mut Region, level: usize) -> Result<()> {
        for mut instruction in std::mem::take(&mut region.instructions) {
            instruction.regions.iter_mut().try_for_each(|inner| self.region(inner, level))?;
            let callee = match &instruction.op {
                Op::Closure => {
                    let lifted = self.lift(&instruction.regions[0], Vec::new());
                    self.closures.insert(instruction.outputs[0], lifted);
                    continue;
                }
                Op::Apply => Some(self.closures[&instruction.inputs[0]].clone()),
                Op::Call(id, sizes) if self.templates.contains_key(id) => {
                    Some(self.copy_for(*id, sizes, &instruction, level)?)
                }
                _ => None,
            };
            if let Some(Lifted { id, sizes, captures }) = callee {
                instruction.op = Op::Call(id, sizes);
                instruction.inputs.retain(|&input| !is_function(self.graph, input));
                instruction.inputs.extend(captures);
            }
            region.instructions.push(instruction);
        }
        region.forget_uses();
        Ok(())
    }

    fn copy_for(
        &mut self,
        id: FunctionId,
        sizes: &[Size],
        call: &Instruction,
        level: usize,
    ) -> Result<Lifted> {
        let graph = self.graph;
        let passed = call.inputs.iter().copied().filter(|&input| is_function(graph, input));
        let key = (id, sizes.to_vec(), passed.collect());
        if let Some(known) = self.copies.get(&key) {
            return Ok(known.clone());
        }
        self.templates[&id].body.walk(&mut |_| self.copied += 1);
        self.require_within_limits(&call.site, level)?;

        let (template, mut copy) = (&self.templates[&id], Copy::default());
        let (mut body, mut lent) = (Region::default(), Vec::new());
        let mut long_sizes = Vec::new();
        for (&name, size) in template.sizes.iter().zip(sizes) {
            match size.weight() > MAX_WEIGHT {
                true => long_sizes.push((Size::from(copy.symbol(graph, name)), size)),
                false => _ = copy.symbols.insert(name, size.clone()),
            }
        }
        for (position, (&own, &given)) in
            template.body.parameters.iter().zip(&call.inputs).enumerate()
        {
            if is_function(graph, own) {
                copy.values.insert(own, given);
                continue;
            }
            lent.extend(template.lent.contains(&position).then_some(body.parameters.len()));
            body.parameters.push(copy.define(graph, own));
        }
        graph.extend(&mut body, || copy.instructions(graph, &template.body));
        body.results = template.body.results.iter().map(|result| copy.values[result]).collect();
        self.region(&mut body, level + 1)?;
        let mut lifted = self.lift(&body, lent);
        for (name, long) in long_sizes {
            lifted
                .sizes
                .iter_mut()
                .filter(|size| **size == name)
                .for_each(|size| *size = long.clone());
        }
        self.copies.insert(key, lifted.clone());
        Ok(lifted)
    }

    fn require_within_limits(&mut self, call: &Site, level: usize) -> Result<()> {
        self.loc = if level == 0 { call.loc.or(self.loc) } else { self.loc };
        let error = |message| self.loc.unwrap_or(Span::call_site().into()).error(message);
        let excess: Diagnostic = if level == MOST_LEVELS {
            error(format!("a function is passed on through more than {MOST_LEVELS} calls"))
        } else if self.copied > MOST_COPIED {
            error(format!("passing functions copies more than {MOST_COPIED} instructions"))
                .note("a function that takes a function is compiled for each closure that it gets")
                .help("call it in a loop, or move functions to a block of their own")
        } else {
            return Ok(());
        };
        Err(excess)
    }

    /// Makes a function of a region. `lent` are the positions of its `&mut` parameters.
    fn lift(&mut self, region: &Region, lent: Vec<usize>) -> Lifted {
        let (graph, mut copy) = (self.graph, Copy::default());
        let captures = Vec::from_iter(BTreeSet::from_iter(region.captured().iter().copied()));
        let parameters: Vec<_> = captures.iter().map(|&outer| copy.declare(graph, outer)).collect();
        let mut body = copy.region(graph, region);
        body.parameters.extend(parameters);

        let mut defined = HashSet::new();
        region.walk(&mut |instruction| defined.extend(instruction.op.defined_symbol()));
        let outer: BTreeSet<Symbol> =
            copy.symbols.keys().copied().filter(|symbol| !defined.contains(symbol)).collect();
        let sizes = outer.iter().map(|&symbol| copy.symbol(graph, symbol)).collect();
        self.functions.push(Function { sizes, lent, body });
        let sizes = outer.into_iter().map(Size::from).collect();
        Lifted { id: FunctionId(self.functions.len() - 1), sizes, captures }
    }
}
