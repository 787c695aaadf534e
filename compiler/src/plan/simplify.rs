//! Constant folding and common subexpression elimination, in one pass that rebuilds a function.

use crate::ir::{
    Graph, Instruction, ListOp, Node, Number, Op, Region, Relation, Requirement, Type, Value,
    static_len,
};
use crate::size::{Facts, Size, Symbol, Verdict};
use std::collections::HashMap;

type Key = (Op, Vec<Value>, Option<Type>);

pub(super) struct Simplifier<'g> {
    pub graph: &'g Graph,
    facts: Facts,
    pub values: HashMap<Value, Node<'g>>,
    /// Nothing can fail or branch between a value from this one on and the current instruction.
    pub first_unchecked: Value,
    /// Symbols whose definitions were dropped.
    symbols: HashMap<Symbol, Size>,
    /// What has been done in the open regions, and its output if it has one.
    done: HashMap<Key, Option<Node<'g>>>,
    done_order: Vec<Key>,
}

/// The rest of the region is never reached, since a check always fails. Its sizes may be nonsense.
struct Unreachable;

/// The parameters stay the same values.
pub(super) fn simplify(graph: &Graph, body: &Region) -> Region {
    let (facts, values, symbols, done, done_order) = Default::default();
    let first_unchecked = Value(0);
    let mut simplifier =
        Simplifier { graph, facts, values, first_unchecked, symbols, done, done_order };
    simplifier.region(body, graph.nodes(&body.parameters))
}

/// Once nothing more is merged, a `Recall` is only another name.
pub(super) fn end_recalls(region: &mut Region) {
    let recalls = region.instructions.iter_mut().filter(|step| step.op == Op::Recall);
    recalls.for_each(|recall| recall.op = Op::Alias);
}

impl<'g> Simplifier<'g> {
    fn size(&self, size: &Size) -> Size {
        self.facts.resolve(&size.substitute(&mut |symbol| self.symbols.get(&symbol).cloned()))
    }

    fn type_of(&self, value: Value) -> Type {
        self.graph.type_of(value).map_sizes(&mut |size| self.size(size))
    }

    fn declare(&self, values: &[Value]) -> Vec<Node<'g>> {
        values.iter().map(|&value| self.graph.declare(self.type_of(value))).collect()
    }

    fn pass_check(&mut self) {
        self.first_unchecked = Value(self.graph.value_count() as u32);
    }

    fn region(&mut self, region: &Region, parameters: Vec<Node<'g>>) -> Region {
        let (graph, facts, done) = (self.graph, self.facts.mark(), self.done_order.len());
        let mut new = Region { parameters: Node::values(&parameters), ..Region::default() };
        self.values.extend(region.parameters.iter().copied().zip(parameters));
        self.pass_check();
        new.results = Node::values(&graph.extend(&mut new, || {
            let stand_ins = |this: &Self| {
                region
                    .results
                    .iter()
                    .map(|&result| graph.placeholder(&this.type_of(result)))
                    .collect()
            };
            self.instructions(region).unwrap_or_else(|Unreachable| stand_ins(self))
        }));
        self.facts.forget_since(facts);
        self.done_order.drain(done..).for_each(|key| _ = self.done.remove(&key));
        new
    }

    /// Adds a region's instructions to the open one, and returns its results.
    fn instructions(&mut self, region: &Region) -> Result<Vec<Node<'g>>, Unreachable> {
        for instruction in &region.instructions {
            self.graph.set_site(instruction.site.clone());
            let mut outputs = self.instruction(instruction)?;
            if let (&[written], [output]) = (&instruction.outputs[..], &mut outputs[..]) {
                *output = self.assigned(written, *output);
            }
            self.values.extend(instruction.outputs.iter().copied().zip(outputs));
        }
        Ok(region.results.iter().map(|result| self.values[result]).collect())
    }

    fn instruction(&mut self, instruction: &Instruction) -> Result<Vec<Node<'g>>, Unreachable> {
        let inputs: Vec<_> = instruction.inputs.iter().map(|input| self.values[input]).collect();
        let mut op = instruction.op.clone();
        op.sizes_mut(&mut |size| *size = self.size(size));
        let known_flag = inputs.first().and_then(|input| input.number());
        match (&op, &instruction.outputs[..]) {
            (Op::Require(requirement), _) => self.require(requirement)?,
            (Op::RequireShape(dtype, shape), _) => {
                self.require_shape(&Type::Tensor(*dtype, shape.clone()))?
            }
            (Op::RequireIds(_), _) => _ = self.once(op, &inputs, None),
            (Op::Measure(..) | Op::Read(_) | Op::Let(..), _) => self.define(op, &inputs),
            (Op::BeginCheckpoint | Op::EndCheckpoint, _) => {}
            (Op::Attention(_), _) => return self.instructions(&instruction.regions[0]),
            (Op::Recall, _) => return Ok(vec![self.graph.apply(op, &inputs, inputs[0].ty())]),
            (Op::If, _) if known_flag.is_some() => {
                return self.instructions(
                    &instruction.regions[usize::from(known_flag == Some(Number::Bool(false)))],
                );
            }
            (Op::Loop, _) if matches!(inputs[1].number(), Some(Number::Integer(..=0))) => {
                return Ok(inputs[2..].to_vec());
            }
            (_, &[output]) if !op.has_effect() && instruction.regions.is_empty() => {
                let ty = self.type_of(output);
                if !is_within_inputs(&op, &inputs, &ty) {
                    self.require_shape(&ty)?;
                }
                return Ok(vec![self.apply(op, &inputs, ty)]);
            }
            _ => {
                let regions = instruction
                    .regions
                    .iter()
                    .map(|region| self.region(region, self.declare(&region.parameters)))
                    .collect();
                let outputs = self.declare(&instruction.outputs);
                self.graph.set_site(instruction.site.clone());
                self.graph.add(op, &inputs, &outputs, regions);
                self.pass_check();
                return Ok(outputs);
            }
        }
        Ok(Vec::new())
    }

    /// Adds an instruction, unless an equal one is in scope.
    pub fn once(&mut self, op: Op, inputs: &[Node<'g>], ty: Option<Type>) -> Option<Node<'g>> {
        let key = (op, Node::values(inputs), ty);
        if let Some(&output) = self.done.get(&key) {
            return output;
        }
        let output = key.2.clone().map(|ty| self.graph.declare(ty));
        self.graph.add(key.0.clone(), inputs, output.as_slice(), Vec::new());
        if key.0.has_effect() {
            self.pass_check();
        }
        self.done_order.push(key.clone());
        self.done.insert(key, output);
        output
    }

    fn define(&mut self, op: Op, inputs: &[Node<'g>]) {
        let symbol = op.defined_symbol().expect("a definition");
        let known = match (&op, inputs.first().and_then(|input| input.producer())) {
            (Op::Measure(_, axis), _) => {
                Some(self.size(&inputs[0].size(*axis))).filter(|size| size.symbol() != Some(symbol))
            }
            (Op::Let(_, size), _) => size.constant().map(Size::from),
            (_, Some((Op::SizeValue(size), _))) => Some(size),
            _ => inputs[0].number().and_then(|number| match number {
                Number::Integer(number) => Some((number as i64).into()),
                _ => None,
            }),
        };
        match known {
            Some(size) => _ = self.symbols.insert(symbol, size),
            None => self.graph.perform(op, inputs),
        }
    }

    fn require(&mut self, requirement: &Requirement) -> Result<(), Unreachable> {
        let Requirement { left, right, relation, .. } = requirement;
        let verdict = match relation {
            Relation::Equal => self.facts.equal(left, right),
            Relation::AtMost => self.facts.at_most(left, right),
            Relation::IndexBelow => self.facts.index_below(left, right),
        };
        if verdict != Verdict::Proved {
            self.graph.perform(Op::Require(requirement.clone().into()), &[]);
            self.pass_check();
        }
        match (verdict, relation) {
            (Verdict::Proved, _) => Ok(()),
            (Verdict::Refuted, _) => Err(Unreachable),
            (_, Relation::Equal) => {
                self.facts.learn_equal(left, right, true).map_err(|_| Unreachable)
            }
            (_, Relation::AtMost) => {
                self.facts.learn_natural(&(right - left));
                Ok(())
            }
            (_, Relation::IndexBelow) => {
                self.facts.learn_index_below(left, right);
                Ok(())
            }
        }
    }

    /// Even a tensor that is fused away must have sizes that could be addressed.
    fn require_shape(&mut self, ty: &Type) -> Result<(), Unreachable> {
        let Type::Tensor(dtype, shape) = ty else { return Ok(()) };
        let nonempty: Vec<Size> =
            shape.iter().map(|size| if size.is(0) { 1.into() } else { size.clone() }).collect();
        if static_len(&nonempty, i64::from(i32::MAX) / dtype.width()).is_none() {
            self.once(Op::RequireShape(*dtype, shape.clone()), &[], None);
        }
        let numbers: Vec<_> =
            nonempty.into_iter().filter(|size| !size.mentions(|_| true)).collect();
        static_len(&numbers, i64::MAX / dtype.width()).map(drop).ok_or(Unreachable)
    }

    /// The fields of each row, if the list was built here from nothing.
    pub fn rows(&self, mut list: Node<'g>) -> Option<Vec<Vec<Node<'g>>>> {
        const MOST: usize = 64;
        let mut rows = Vec::new();
        loop {
            match list.producer()? {
                (Op::List(ListOp::New), _) => return Some(rows),
                (Op::List(ListOp::Push(_)), mut fields) if rows.len() < MOST => {
                    list = fields.remove(0);
                    rows.insert(0, fields);
                }
                _ => return None,
            }
        }
    }
}

/// Whether a result's shape needs no check: it is allocated, or no larger than an input's.
fn is_within_inputs(op: &Op, inputs: &[Node], ty: &Type) -> bool {
    let covers = |input: &Node| {
        let mut spare = input.shape().to_vec();
        let mut take = |size: &Size| {
            spare.iter().position(|other| other == size).map(|at| spare.swap_remove(at)).is_some()
        };
        ty.shape().iter().all(|size| size.is(1) || take(size))
    };
    match op {
        Op::View(view) if !view.repeats() => true,
        Op::Map(_) | Op::View(_) | Op::Reshape | Op::Iota => inputs.iter().any(covers),
        _ => true,
    }
}
