//! Which values depend on which. A loop is only a cycle here, so nothing is iterated.

use crate::ir::{
    DType, Edges, FunctionId, Graph, Inliner, Instruction, ListOp, MapFn, Op, Site, Type, Value,
};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// For each function, the `(parameter, result)` positions that a gradient passes between.
pub(super) type Summaries = HashMap<FunctionId, Rc<[(usize, usize)]>>;

#[derive(Default)]
pub(super) struct Flow {
    /// The dependences that a gradient passes along, in both directions.
    forward: Edges,
    backward: Edges,
    /// The others, in the order of the program.
    pub barriers: Vec<Barrier>,
    /// Whether the results of a `grad` count as constants.
    holds_gradients: bool,
}

/// A dependence that no gradient passes along.
pub(super) struct Barrier {
    pub from: Value,
    pub to: Value,
    pub kind: BarrierKind,
    pub site: Rc<Site>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BarrierKind {
    /// `stop_gradient`.
    Deliberate,
    /// A comparison, or a call that may hold any barrier or not use the value at all.
    Decision,
    /// A result that moves in steps, such as a rounded number or an index.
    Steps,
}

/// Whether a value of this type can have a cotangent.
pub(super) fn is_real(ty: &Type) -> bool {
    *ty == Type::List || ty.dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_half())
}

impl Flow {
    pub fn holding_gradients() -> Self {
        Self { holds_gradients: true, ..Self::default() }
    }

    pub fn add(
        &mut self,
        graph: &Graph,
        inliner: &Inliner,
        summaries: &mut Summaries,
        instructions: &[Instruction],
    ) {
        for instruction in instructions {
            for region in &instruction.regions {
                self.add(graph, inliner, summaries, &region.instructions);
            }
            self.add_one(graph, inliner, summaries, instruction);
        }
    }

    /// Leaves out the instructions in its regions.
    pub fn add_one(
        &mut self,
        graph: &Graph,
        inliner: &Inliner,
        summaries: &mut Summaries,
        Instruction { op, inputs, outputs, regions, site }: &Instruction,
    ) {
        use MapFn::{Ceil, Detach, Floor, FloorDiv, Round, Sign};
        if self.holds_gradients && op.is_gradient() {
            return;
        }
        let mut link = |from: &[Value], to: &[Value], barrier: Option<BarrierKind>| {
            for (&from, &to) in from.iter().flat_map(|a| to.iter().map(move |b| (a, b))) {
                self.link(graph, from, to, barrier, site);
            }
        };
        match op {
            Op::If => {
                link(inputs, outputs, None);
                for (&result, &output) in regions.iter().flat_map(|r| r.results.iter().zip(outputs))
                {
                    link(&[result], &[output], None);
                }
            }
            Op::Loop => {
                let body = &regions[0];
                link(&[inputs[1], body.results[0]], outputs, None);
                for (i, &output) in outputs.iter().enumerate() {
                    let sources = [inputs[i + 2], body.results[i + 1]];
                    link(&sources, &[body.parameters[i + 1], output], None);
                }
            }
            Op::Call(callee, _) => {
                link(inputs, outputs, Some(BarrierKind::Decision));
                for &(from, to) in &*summary(graph, inliner, summaries, *callee) {
                    link(&[inputs[from]], &[outputs[to]], None);
                }
            }
            Op::List(ListOp::ZerosLike(_) | ListOp::LeafRanks(_) | ListOp::Len) => {}
            Op::List(ListOp::Densify) | Op::Gradient(_) => link(&inputs[..1], outputs, None),
            Op::Map(Detach) | Op::List(ListOp::Detach) => {
                link(inputs, outputs, Some(BarrierKind::Deliberate))
            }
            Op::Map(Floor | Ceil | Round | Sign | FloorDiv) => {
                link(inputs, outputs, Some(BarrierKind::Steps))
            }
            _ => link(inputs, outputs, None),
        }
    }

    fn link(
        &mut self,
        graph: &Graph,
        from: Value,
        to: Value,
        barrier: Option<BarrierKind>,
        site: &Rc<Site>,
    ) {
        let (source, target) = (graph.type_of(from), graph.type_of(to));
        let kind = match barrier {
            Some(kind) => kind,
            None if is_real(&source) && is_real(&target) => {
                self.forward.add(from, to);
                return self.backward.add(to, from);
            }
            // An integer in a list was never computed from the floats beside it.
            None if source == Type::List || target.dtype() == Some(DType::Bool) => {
                BarrierKind::Decision
            }
            None => BarrierKind::Steps,
        };
        self.barriers.push(Barrier { from, to, kind, site: site.clone() });
    }

    /// `sources`, and the values that depend on them differentiably.
    pub fn reached(&self, sources: &[Value]) -> HashSet<Value> {
        self.forward.closure(sources)
    }

    /// `sinks`, and the values that they depend on differentiably.
    pub fn reaching(&self, sinks: &[Value]) -> HashSet<Value> {
        self.backward.closure(sinks)
    }

    /// As `reaching`, but it goes no further back than the values where `stops` is true.
    pub fn reaching_until(&self, sink: Value, stops: impl Fn(Value) -> bool) -> HashSet<Value> {
        self.backward.closure_until(&[sink], stops)
    }

    /// The values on some path from a source to a sink.
    pub fn between(&self, sources: &[Value], sinks: &[Value]) -> HashSet<Value> {
        &self.reached(sources) & &self.reaching(sinks)
    }

    /// The values that `sink` depends on, through the barriers that `crosses` admits too.
    pub fn influencing(&self, sink: Value, crosses: impl Fn(&Barrier) -> bool) -> HashSet<Value> {
        let mut edges = self.backward.clone();
        for barrier in self.barriers.iter().filter(|barrier| crosses(barrier)) {
            edges.add(barrier.to, barrier.from);
        }
        edges.closure(&[sink])
    }
}

fn summary(
    graph: &Graph,
    inliner: &Inliner,
    summaries: &mut Summaries,
    callee: FunctionId,
) -> Rc<[(usize, usize)]> {
    if !summaries.contains_key(&callee) {
        let (body, mut flow, mut pairs) = (&inliner.get(callee).body, Flow::default(), Vec::new());
        flow.add(graph, inliner, summaries, &body.instructions);
        for (to, &result) in body.results.iter().enumerate() {
            let sources = flow.reaching(&[result]);
            let used =
                (0..body.parameters.len()).filter(|&i| sources.contains(&body.parameters[i]));
            pairs.extend(used.map(|from| (from, to)));
        }
        summaries.insert(callee, pairs.into());
    }
    summaries[&callee].clone()
}
