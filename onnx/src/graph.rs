//! Walking the nodes of a graph. A refusal is recorded and the walk goes on, so that all are listed.

use crate::Precision;
use crate::builder::Builder;
use crate::error::{Fault, Result, quoted, refusal, require};
use crate::file::{Stored, proto};
use crate::node::Node;
use crate::ops;
use crate::source::names;
use crate::value::Value;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

pub const NEWEST_OPSET: i64 = 29;
/// The most nodes that are lowered. A function's count for each call.
const MOST_NODES: usize = 100_000;
/// How deep subgraphs and functions may nest.
const DEEPEST: usize = 16;
/// How many of the nodes that have one fault are named.
const NAMED_NODES: usize = 3;

#[derive(Clone)]
enum Slot<'m> {
    /// An initializer, which is named after the first node that reads it if it has no name of its own.
    Unread(&'m proto::Tensor),
    Value(Value),
    Refused,
}

/// The node that computed a variable, for patterns to look back at.
pub struct Origin<'m> {
    pub operator: &'m str,
    pub attributes: Vec<(&'m str, &'m proto::Attribute)>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// The names that a node can read, and what else a function keeps from its caller.
struct Frame<'m> {
    scopes: Vec<HashMap<&'m str, Slot<'m>>>,
    opset: Option<i64>,
    /// The attributes of the call.
    attributes: Vec<(&'m str, &'m proto::Attribute)>,
}

pub struct Walker<'m> {
    pub builder: Builder,
    pub folder: &'m Path,
    pub precision: Precision,
    /// The narrow field that has been made of a weight, with its axes in some order.
    pub narrowed: HashMap<(Rc<str>, Vec<usize>), Value>,
    pub origins: HashMap<Rc<str>, Rc<Origin<'m>>>,
    functions: HashMap<[&'m str; 3], &'m proto::Function>,
    frame: Frame<'m>,
    /// The nodes for each operator and cause.
    refusals: BTreeMap<(String, String), Vec<String>>,
    lowered: usize,
    depth: usize,
}

fn opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().find(|opset| matches!(&*opset.domain, "" | "ai.onnx")).map(|opset| opset.version)
}

impl<'m> Walker<'m> {
    pub fn new(model: &'m proto::Model, folder: &'m Path, precision: Precision) -> Result<Self> {
        require!(!model.opsets.is_empty(), "it names no opset, so it is cut short or damaged");
        let keyed = |f: &'m proto::Function| ([&*f.domain, &*f.name, &*f.overload], f);
        Ok(Self {
            builder: Builder::default(),
            folder,
            precision,
            narrowed: HashMap::new(),
            origins: HashMap::new(),
            functions: model.functions.iter().map(keyed).collect(),
            frame: Frame {
                scopes: Vec::new(),
                opset: opset(&model.opsets),
                attributes: Vec::new(),
            },
            refusals: BTreeMap::new(),
            lowered: 0,
            depth: 0,
        })
    }

    pub fn record(&mut self, subject: String, name: String, cause: Fault) {
        if !matches!(cause, Fault::Consequence) {
            let names = self.refusals.entry((subject, cause.to_string())).or_default();
            names.extend((names.last() != Some(&name)).then_some(name));
        }
    }

    pub fn require_no_refusals(&self) -> Result<()> {
        self.require_few_nodes()?;
        let line = |((subject, cause), names): (&(String, String), &Vec<String>)| {
            let (named, others) = names.split_at(names.len().min(NAMED_NODES));
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {} more", others.len())
            };
            format!("\n  {subject}: {cause} (at {}{more})", named.join(", "))
        };
        let lines: String = self.refusals.iter().map(line).collect();
        require!(lines.is_empty(), "these parts are refused:{lines}");
        Ok(())
    }

    fn require_few_nodes(&self) -> Result<()> {
        require!(self.lowered <= MOST_NODES, "a model may have at most {MOST_NODES} nodes");
        Ok(())
    }

    /// Counts one more lowering against the limit.
    pub fn count_node(&mut self) -> Result<()> {
        self.lowered += 1;
        self.require_few_nodes()
    }

    /// Lowers a graph, and gives its outputs. An argument is `None` if it has been refused.
    pub fn graph(
        &mut self,
        graph: &'m proto::Graph,
        arguments: Vec<(&'m str, Option<Value>)>,
    ) -> Result<Vec<Value>> {
        require!(graph.sparse_initializers.is_empty(), "sparse initializers are not supported");
        let constants =
            graph.initializers.iter().map(|tensor| (&*tensor.name, Slot::Unread(tensor)));
        let given = arguments
            .into_iter()
            .map(|(name, value)| (name, value.map_or(Slot::Refused, Slot::Value)));
        let outputs = Vec::from_iter(graph.outputs.iter().map(|output| &*output.name));
        self.body(constants.chain(given).collect(), &graph.nodes, &outputs)
    }

    fn body(
        &mut self,
        scope: HashMap<&'m str, Slot<'m>>,
        nodes: &'m [proto::Node],
        outputs: &[&str],
    ) -> Result<Vec<Value>> {
        require!(self.depth < DEEPEST, "subgraphs and functions may nest at most {DEEPEST} deep");
        require!(nodes.len() <= MOST_NODES, "a model may have at most {MOST_NODES} nodes");
        let order = in_order(nodes, outputs)?;
        self.frame.scopes.push(scope);
        self.depth += 1;
        let walked =
            order.into_iter().try_for_each(|node| self.count_node().map(|()| self.node(node)));
        let values = walked.and_then(|()| outputs.iter().map(|name| self.read(name, "")).collect());
        self.depth -= 1;
        self.frame.scopes.pop();
        values
    }

    fn read(&mut self, name: &str, reader: &str) -> Result<Value> {
        let slot = self.frame.scopes.iter_mut().rev().find_map(|scope| scope.get_mut(name));
        let slot = slot.ok_or_else(|| refusal!("nothing makes {}", quoted(name)))?;
        if let Slot::Unread(tensor) = *slot {
            *slot = Slot::Refused;
            let stored = Stored::read(tensor, self.folder)?;
            *slot = Slot::Value(self.builder.constant(
                &names::of_constant(name, reader),
                stored,
                true,
            )?);
        }
        if let Slot::Value(value) = slot { Ok(value.clone()) } else { Err(Fault::Consequence) }
    }

    fn node(&mut self, node: &'m proto::Node) {
        let values = self.lower(node).map_err(|cause| {
            let dot = if node.domain.is_empty() { "" } else { "." };
            let name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
            let subject = quoted(&format!("{}{dot}{}", node.domain, node.operator));
            self.record(subject, quoted(name.unwrap_or(&node.name)), cause);
        });
        let (mut values, scope) = (values.into_iter().flatten(), self.frame.scopes.last_mut());
        let slots = node
            .outputs
            .iter()
            .map(|name| (&**name, values.next().map_or(Slot::Refused, Slot::Value)));
        scope.expect("a graph is open").extend(slots);
    }

    fn lower(&mut self, node: &'m proto::Node) -> Result<Vec<Value>> {
        let function =
            self.functions.get(&[&*node.domain, &*node.operator, &*node.overload]).copied();
        let lowering = ops::find(&node.domain, &node.operator);
        require!(function.is_some() || lowering.is_some(), "the operator is not supported");
        let read =
            |name: &String| (!name.is_empty()).then(|| self.read(name, &node.name)).transpose();
        let inputs: Vec<_> = node.inputs.iter().map(read).collect::<Result<_>>()?;
        let resolve = |own: &'m proto::Attribute| match &*own.reference {
            "" => Some((&*own.name, own)),
            outer => {
                Some((&*own.name, self.frame.attributes.iter().find(|(name, _)| *name == outer)?.1))
            }
        };
        let attributes: Vec<_> = node.attributes.iter().filter_map(resolve).collect();
        let Some(lowering) = lowering.filter(|_| function.is_none()) else {
            return self.call(function.expect("one of the two was found"), inputs, attributes);
        };
        let is_standard = matches!(&*node.domain, "" | "ai.onnx");
        let opset = if is_standard { self.frame.opset.unwrap_or(0) } else { NEWEST_OPSET };
        require!(
            (1..=NEWEST_OPSET).contains(&opset),
            "opset {opset} is not supported; the newest is {NEWEST_OPSET}"
        );

        let values =
            Node::new(self, node, opset, inputs.clone(), attributes.clone()).lower(lowering)?;
        // Patterns take inputs by their places, so those after one that is left out are not kept.
        let inputs: Vec<_> = inputs.into_iter().map_while(|input| input).collect();
        if let Some(first) = values.first().filter(|first| first.known.is_none())
            && inputs.iter().all(|input| input.code != first.code)
        {
            let origin =
                Origin { operator: &node.operator, attributes, inputs, outputs: values.clone() };
            self.origins.entry(first.code.clone()).or_insert(origin.into());
        }
        Ok(values)
    }

    /// Lowers the body of one of the model's own functions in the place of a call.
    fn call(
        &mut self,
        function: &'m proto::Function,
        inputs: Vec<Option<Value>>,
        mut attributes: Vec<(&'m str, &'m proto::Attribute)>,
    ) -> Result<Vec<Value>> {
        attributes.extend(function.defaults.iter().map(|default| (&*default.name, default)));
        let frame = Frame {
            scopes: Vec::new(),
            opset: opset(&function.opsets).or(self.frame.opset),
            attributes,
        };
        let caller = std::mem::replace(&mut self.frame, frame);
        let given = function
            .inputs
            .iter()
            .zip(inputs)
            .filter_map(|(name, value)| Some((&**name, Slot::Value(value?))));
        let outputs = Vec::from_iter(function.outputs.iter().map(String::as_str));
        let values = self.body(given.collect(), &function.nodes, &outputs);
        self.frame = caller;
        values
    }
}

/// The nodes that `outputs` need, depth first. Whatever order the file has, the nodes of one layer
/// then stand together.
fn in_order<'m>(nodes: &'m [proto::Node], outputs: &[&str]) -> Result<Vec<&'m proto::Node>> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Unseen,
        Waiting,
        Placed,
    }
    let mut makers = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            require!(makers.insert(&**name, index).is_none(), "two nodes make {}", quoted(name));
        }
    }
    // The input that was made last has the longest history, so it is visited first.
    let made_for = |index: usize| {
        let mut made = Vec::from_iter(
            reads(&nodes[index]).into_iter().filter_map(|name| makers.get_key_value(name)),
        );
        made.sort_by_key(|&(_, maker)| maker);
        (index, made)
    };
    let (mut states, mut order) = (vec![State::Unseen; nodes.len()], Vec::new());
    for &root in outputs.iter().filter_map(|name| makers.get(name)) {
        let mut path = Vec::from_iter((states[root] == State::Unseen).then(|| made_for(root)));
        while let Some((index, unread)) = path.last_mut() {
            states[*index] = State::Waiting;
            match unread.pop().map(|(name, &maker)| (name, maker, states[maker])) {
                Some((_, maker, State::Unseen)) => path.push(made_for(maker)),
                Some((name, _, State::Waiting)) => {
                    return Err(refusal!("it has a cycle through {}", quoted(name)));
                }
                Some(_) => {}
                None => {
                    states[*index] = State::Placed;
                    order.push(&nodes[*index]);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}

/// The names that a node reads, with those that its subgraphs take from around them.
fn reads(node: &proto::Node) -> Vec<&str> {
    let mut names = Vec::from_iter(node.inputs.iter().map(String::as_str));
    for graph in node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
        let made = graph.nodes.iter().flat_map(|node| &node.outputs);
        let given = graph
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(graph.initializers.iter().map(|tensor| &tensor.name));
        let own: HashSet<&str> = made.chain(given).map(String::as_str).collect();
        let read = graph
            .nodes
            .iter()
            .flat_map(reads)
            .chain(graph.outputs.iter().map(|output| &*output.name));
        names.extend(read.filter(|name| !own.contains(name)));
    }
    names
}
