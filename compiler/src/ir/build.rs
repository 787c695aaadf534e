//! Appending instructions.

use super::{DType, Handover, Instruction, Number, Op, Region, Site, Type, Value};
use crate::size::{Size, Symbol, SymbolKind};
use std::cell::RefCell;
use std::rc::Rc;

/// The values and symbols of one `graph!` block, and the regions being built.
///
/// It is changed through `&self`, so that compositions can be written as nested expressions.
#[derive(Default)]
pub(crate) struct Graph(RefCell<State>);

#[derive(Default)]
struct State {
    values: Vec<Definition>,
    /// How each symbol is described to users: its name, or where it came from.
    symbols: Vec<Rc<str>>,
    open: Vec<Region>,
    site: Rc<Site>,
    highest_rank: usize,
    has_quantised: bool,
}

struct Definition {
    ty: Type,
    producer: Option<Rc<(Op, Vec<Value>)>>,
    site: Rc<Site>,
    handover: Option<Handover>,
    /// The value of a `&mut` argument whose memory it may take over. Only planning sets it.
    overwrites: Option<Value>,
}

/// A value, with the graph that operations on it are added to.
#[derive(Clone, Copy)]
pub(crate) struct Node<'g> {
    pub graph: &'g Graph,
    pub value: Value,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Graph {
    pub fn node(&self, value: Value) -> Node<'_> {
        Node { graph: self, value }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.0.borrow().values[value.0 as usize].ty.clone()
    }

    pub fn nodes(&self, values: &[Value]) -> Vec<Node<'_>> {
        values.iter().map(|&value| self.node(value)).collect()
    }

    /// Whether any value so far has a quantised type.
    pub fn has_quantised(&self) -> bool {
        self.0.borrow().has_quantised
    }

    /// A value that the caller will make a parameter or an output.
    pub fn declare(&self, ty: Type) -> Node<'_> {
        let State { values, highest_rank, has_quantised, site, .. } = &mut *self.0.borrow_mut();
        *highest_rank = ty.shape().len().max(*highest_rank);
        *has_quantised |= ty.dtype().is_some_and(DType::is_quantised);
        values.push(Definition {
            ty,
            producer: None,
            site: site.clone(),
            handover: None,
            overwrites: None,
        });
        self.node(Value(values.len() as u32 - 1))
    }

    pub fn set_handover(&self, value: Value, handover: Handover) {
        self.0.borrow_mut().values[value.0 as usize].handover = Some(handover);
    }

    pub fn handover(&self, value: Value) -> Option<Handover> {
        self.0.borrow().values[value.0 as usize].handover.clone()
    }

    pub fn set_overwrites(&self, value: Value, old: Value) {
        self.0.borrow_mut().values[value.0 as usize].overwrites = Some(old);
    }

    /// The values of a `&mut` argument whose memory `value` may take over, latest first.
    pub fn overwrites(&self, value: Value) -> impl Iterator<Item = Value> {
        let before = |value: &Value| self.0.borrow().values[value.0 as usize].overwrites;
        std::iter::successors(before(&value), before)
    }

    /// The highest rank of any value made since this was last asked.
    pub fn take_highest_rank(&self) -> usize {
        std::mem::take(&mut self.0.borrow_mut().highest_rank)
    }

    pub fn value_count(&self) -> usize {
        self.0.borrow().values.len()
    }

    pub fn symbol(&self, kind: SymbolKind, description: impl Into<Rc<str>>) -> Symbol {
        let symbols = &mut self.0.borrow_mut().symbols;
        symbols.push(description.into());
        Symbol { id: symbols.len() as u32 - 1, kind }
    }

    /// The id that the next symbol will have.
    pub fn next_symbol(&self) -> u32 {
        self.0.borrow().symbols.len() as u32
    }

    pub fn describe(&self, symbol: Symbol) -> Rc<str> {
        self.0.borrow().symbols[symbol.id as usize].clone()
    }

    pub fn site(&self) -> Rc<Site> {
        self.0.borrow().site.clone()
    }

    /// Attributes what follows to `site`. Returns the site before.
    pub fn set_site(&self, site: Rc<Site>) -> Rc<Site> {
        std::mem::replace(&mut self.0.borrow_mut().site, site)
    }

    /// Adds what `build` makes to the end of `region`.
    pub fn extend<T>(&self, region: &mut Region, build: impl FnOnce() -> T) -> T {
        self.0.borrow_mut().open.push(std::mem::take(region));
        let built = build();
        *region = self.0.borrow_mut().open.pop().expect("the region opened above");
        built
    }

    pub fn append(&self, instruction: Instruction) {
        let state = &mut *self.0.borrow_mut();
        if let [output] = instruction.outputs[..] {
            let producer = (instruction.op.clone(), instruction.inputs.clone());
            state.values[output.0 as usize].producer = Some(Rc::new(producer));
        }
        state.open.last_mut().expect("an open region").instructions.push(instruction);
    }

    pub fn add(&self, op: Op, inputs: &[Node], outputs: &[Node], regions: Vec<Region>) {
        let (inputs, outputs) = (Node::values(inputs), Node::values(outputs));
        self.append(Instruction { op, inputs, outputs, regions, site: self.site() });
    }

    /// An instruction with one output.
    pub fn apply(&self, op: Op, inputs: &[Node], ty: Type) -> Node<'_> {
        let output = self.declare(ty);
        self.add(op, inputs, &[output], Vec::new());
        output
    }

    /// An instruction with no output.
    pub fn perform(&self, op: Op, inputs: &[Node]) {
        self.add(op, inputs, &[], Vec::new());
    }

    /// A new symbol for the value of an `i64[]`.
    pub fn read(&self, number: Node, kind: SymbolKind, description: impl Into<Rc<str>>) -> Size {
        let symbol = self.symbol(kind, description);
        self.perform(Op::Read(symbol), &[number]);
        symbol.into()
    }
}

impl<'g> Node<'g> {
    pub fn values(nodes: &[Node]) -> Vec<Value> {
        nodes.iter().map(|node| node.value).collect()
    }

    pub fn ty(self) -> Type {
        self.graph.type_of(self.value)
    }

    /// Panics unless it is a tensor.
    pub fn dtype(self) -> DType {
        self.ty().dtype().expect("a tensor")
    }

    pub fn shape(self) -> Rc<[Size]> {
        match self.ty() {
            Type::Tensor(_, shape) => shape,
            _ => Rc::new([]),
        }
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    pub fn size(self, axis: usize) -> Size {
        self.shape()[axis].clone()
    }

    /// Its value, if it is a constant of rank 0.
    pub fn number(self) -> Option<Number> {
        let value = self.unnamed().value;
        let Definition { ty, producer, .. } = &self.graph.0.borrow().values[value.0 as usize];
        match &producer.as_ref()?.0 {
            Op::Constant(numbers) if ty.shape().is_empty() => Some(numbers[0]),
            _ => None,
        }
    }

    /// The operation that the user wrote, of which it is a part.
    pub fn site(self) -> Rc<Site> {
        self.graph.0.borrow().values[self.value.0 as usize].site.clone()
    }

    /// The operation that made it, and its inputs, if it is that operation's only output.
    pub fn producer(self) -> Option<(Op, Vec<Node<'g>>)> {
        let producer = self.graph.0.borrow().values[self.value.0 as usize].producer.clone()?;
        Some((producer.0.clone(), producer.1.iter().map(|&input| self.graph.node(input)).collect()))
    }
}
