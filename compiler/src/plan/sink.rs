//! Moving views and concatenations past the maps that they would keep apart.

use crate::ir::{Graph, Instruction, Node, Op, Region, Site, Type, Value, View, small_len, spans};
use crate::size::Size;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How many consecutive maps one view is moved past. It bounds the depth of the recursion.
const MAX_SINKING: usize = 32;
/// A map is repeated for at most so many parts, since each copy is compiled. A rotary embedding has
/// two, and an LSTM four.
const MAX_PARTS: usize = 4;

/// The maps that may be moved, and where each was written.
type Maps = HashMap<Value, Rc<Site>>;

/// Who reads each value of a region.
struct Readers<'a> {
    graph: &'a Graph,
    instructions: &'a [Instruction],
    users: HashMap<Value, Vec<usize>>,
}

impl Readers<'_> {
    /// `None` stands for the region's results.
    fn of(&self, value: Value) -> impl Iterator<Item = Option<&Instruction>> {
        self.users.get(&value).into_iter().flatten().map(|&at| self.instructions.get(at))
    }

    fn is_private(&self, value: Value) -> bool {
        self.users.get(&value).is_some_and(|all| all.iter().all(|&at| at == all[0]))
    }

    /// Whether it is a view that only loops read.
    fn feeds_loops(&self, view: &Instruction) -> bool {
        let is_loop = |user: &Instruction| matches!(user.op, Op::Map(_) | Op::Reduce(..));
        moves(view) && self.of(view.outputs[0]).all(|user| user.is_some_and(is_loop))
    }

    /// Whether a few views divide a value among them, so that none would repeat another's work.
    fn is_divided(&self, value: Value) -> bool {
        let len = |value: Value| Size::product(&*self.graph.node(value).shape());
        let add = |total: Size, view: Option<&Instruction>| {
            Some(total + len(view.filter(|view| self.feeds_loops(view))?.outputs[0]))
        };
        self.of(value).count() <= MAX_PARTS
            && self.of(value).try_fold(0.into(), add) == Some(len(value))
    }

    /// The maps that feed only one expression, so that to move them repeats no work.
    fn movable_maps(&self) -> Maps {
        // For each of them, the last map of the expression that it is part of.
        let mut roots = HashMap::new();
        for map in self.instructions.iter().rev().filter(|map| matches!(map.op, Op::Map(_))) {
            let root = |user: Option<&Instruction>| {
                let output = user.filter(|user| matches!(user.op, Op::Map(_)))?.outputs[0];
                Some(*roots.get(&output).unwrap_or(&output))
            };
            let map = map.outputs[0];
            let first = self.of(map).next().and_then(root);
            let shared = first.filter(|_| self.of(map).all(|user| root(user) == first));
            let own = || (self.is_private(map) || self.is_divided(map)).then_some(map);
            roots.extend(shared.or_else(own).map(|root| (map, root)));
        }
        self.sites(|map| roots.contains_key(map))
    }

    fn sites(&self, is_wanted: impl Fn(&Value) -> bool) -> Maps {
        let outputs = self.instructions.iter().filter_map(|own| Some((own.outputs.first()?, own)));
        outputs
            .filter(|(map, _)| is_wanted(map))
            .map(|(&map, own)| (map, own.site.clone()))
            .collect()
    }

    /// The last map of each expression that starts at a concatenation of equal parts, with the
    /// number of those parts.
    fn ends_of_rearrangements(&self) -> HashMap<Value, usize> {
        let mut ends = HashMap::new();
        for Instruction { op, inputs, outputs, .. } in self.instructions {
            let [output] = outputs[..] else { continue };
            let shape = self.graph.node(output).shape();
            let is_link = |input: &&Value| {
                ends.contains_key(*input)
                    && self.is_private(**input)
                    && self.graph.node(**input).shape() == shape
            };
            let parts = match op {
                Op::Concat(axis) if axis + 1 == shape.len() && small_len(&shape).is_none() => {
                    is_rearrangement(&self.graph.nodes(inputs)).then_some(inputs.len())
                }
                Op::Map(_) => inputs.iter().find(is_link).and_then(|link| ends.remove(link)),
                _ => None,
            };
            ends.extend(parts.map(|parts| (output, parts)));
        }
        ends.retain(|&end, _| matches!(self.graph.node(end).producer(), Some((Op::Map(_), _))));
        ends
    }
}

fn moves(view: &Instruction) -> bool {
    match &view.op {
        Op::View(view) => !view.repeats(),
        op => *op == Op::Reshape,
    }
}

/// Whether the parts have one shape, and each is a view or a function of one.
fn is_rearrangement(parts: &[Node]) -> bool {
    let is_view = |x: Node| matches!(x.producer(), Some((Op::View(_), _)));
    let is_plain = |&part: &Node| match part.producer() {
        Some((Op::Map(_), operands)) => operands.len() == 1 && is_view(operands[0]),
        _ => is_view(part),
    };
    parts.len() <= MAX_PARTS
        && parts.iter().all(|part| part.shape() == parts[0].shape() && is_plain(part))
}

/// Rewrites a view of a map as a map of views, and a map of a concatenation, as in a rotary
/// embedding, as a concatenation of maps.
pub(super) fn sink(graph: &Graph, region: &mut Region) {
    let readers = Readers { graph, instructions: &region.instructions, users: region.users() };
    let (mut maps, ends) = (readers.movable_maps(), readers.ends_of_rearrangements());
    let sinks = |view: &&Instruction| {
        // A view that is returned is copied, which a map of one array can do on its way.
        let is_returned = || readers.of(view.outputs[0]).all(|user| user.is_none());
        let is_copy =
            || view.op != Op::Reshape && has_one_source(graph.node(view.inputs[0]), &maps);
        moves(view)
            && maps.contains_key(&view.inputs[0])
            && (readers.feeds_loops(view) || (is_returned() && is_copy()))
    };
    let views: HashSet<_> =
        region.instructions.iter().filter(sinks).map(|view| view.outputs[0]).collect();
    maps.extend(readers.sites(|map| ends.contains_key(map)));
    let instructions = std::mem::take(&mut region.instructions);
    graph.extend(region, || {
        for mut instruction in instructions {
            let output = instruction.outputs.first().map(|&output| graph.node(output));
            graph.set_site(instruction.site.clone());
            let sunk = match output.map(|output| (output, ends.get(&output.value))) {
                Some((output, _)) if views.contains(&output.value) => {
                    let x = graph.node(instruction.inputs[0]);
                    Some(Sinker::new(instruction.op.clone(), x, output.shape(), &maps).sink(x, 0))
                }
                Some((output, Some(&count))) => Some(by_parts(output, count, &maps)),
                _ => None,
            };
            if let Some(sunk) = sunk {
                (instruction.op, instruction.inputs) = (Op::Alias, vec![sunk.value]);
            }
            graph.append(instruction);
        }
    });
}

/// Whether a short expression of movable maps reads only one array of its own size.
fn has_one_source(map: Node, maps: &Maps) -> bool {
    let (mut seen, mut next, mut sources) = (vec![map], 0, 0);
    while let Some(x) = seen.get(next).filter(|_| next < MAX_SINKING) {
        match x.producer() {
            Some((Op::Map(_), operands)) if maps.contains_key(&x.value) => {
                for operand in operands.into_iter().filter(|x| spans(&x.shape(), &map.shape())) {
                    seen.extend((!seen.contains(&operand)).then_some(operand));
                }
            }
            _ => sources += 1,
        }
        next += 1;
    }
    next == seen.len() && sources == 1
}

/// A map as the concatenation of `count` equal parts of its last axis.
fn by_parts<'g>(map: Node<'g>, count: usize, maps: &Maps) -> Node<'g> {
    let (whole, last) = (map.shape(), map.rank() - 1);
    let width = whole[last].floor_div(&(count as i64).into());
    let part = |index: usize| {
        let view = View::slice(whole.len(), last, &width * index as i64, width.clone());
        let shape = view.shape(&whole).into();
        Sinker::new(Op::View(view), map, shape, maps).sink(map, 0)
    };
    map.graph.concat(&(0..count).map(part).collect::<Vec<_>>(), last)
}

/// Takes one view of a map to that map's operands.
struct Sinker<'a, 'g> {
    view: Op,
    before: Rc<[Size]>,
    after: Rc<[Size]>,
    maps: &'a Maps,
    done: HashMap<Value, Node<'g>>,
}

impl<'a, 'g> Sinker<'a, 'g> {
    fn new(view: Op, x: Node<'g>, after: Rc<[Size]>, maps: &'a Maps) -> Self {
        Self { view, before: x.shape(), after, maps, done: HashMap::new() }
    }

    /// What the view makes of `x`, which broadcasts to the shape of its input.
    fn sink(&mut self, x: Node<'g>, depth: usize) -> Node<'g> {
        // A reshape of a broadcast operand would have to copy it.
        let can_follow = |operand: &Node| {
            self.view != Op::Reshape || operand.rank() == 0 || operand.shape() == self.before
        };
        let sunk = match (self.done.get(&x.value), x.producer()) {
            (Some(&sunk), _) => sunk,
            _ if x.rank() == 0 && !self.before.is_empty() => x,
            (_, Some((Op::Map(function), operands)))
                if self.maps.contains_key(&x.value)
                    && x.shape() == self.before
                    && depth < MAX_SINKING
                    && operands.iter().all(can_follow) =>
            {
                let operands: Vec<_> =
                    operands.into_iter().map(|operand| self.sink(operand, depth + 1)).collect();
                let ty = Type::Tensor(x.dtype(), self.after.clone());
                x.graph.set_site(self.maps[&x.value].clone());
                x.graph.apply(Op::Map(function), &operands, ty)
            }
            _ => x.broadcast(&self.before).derive(self.view.clone(), &[], self.after.clone()),
        };
        self.done.insert(x.value, sunk);
        sunk
    }
}
