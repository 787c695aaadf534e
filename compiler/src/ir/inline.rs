//! Replacing calls with copies of their bodies, within a budget.

use super::{Function, FunctionId, Graph, Instruction, Node, Op, Region, Site, Value};
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// A function of at most this many instructions is inlined wherever it is called.
const SMALL: usize = 400;
/// And one of at most this many where a function calls it only once.
const CALLED_ONCE: usize = 2500;
/// How many levels of calls one body may hold. Rust can call every function of a chain, so without
/// this each would hold a copy of all the rest.
const MOST_LEVELS: usize = 12;
/// How much a function may grow by inlining.
const MOST_GROWTH: usize = 20_000;
/// How far a function is inlined only to be analysed: far beyond any model, and under a second.
const MOST_FLATTENED: usize = 100_000;
const MOST_FLATTENED_LEVELS: usize = 64;
/// A call that stays counts as this many instructions.
const CALL: usize = 8;
/// A longer size is passed by name, so that nested calls cannot multiply its length.
pub(super) const MAX_WEIGHT: usize = 16;

/// The functions that have had their own calls inlined, with their lengths.
pub(crate) struct Inliner<'g> {
    graph: &'g Graph,
    done: HashMap<FunctionId, (Function, usize)>,
    /// How many levels of calls have been inlined into each.
    levels: HashMap<FunctionId, usize>,
    /// Those that print or assert, themselves or in a callee.
    ordered: HashSet<FunctionId>,
}

/// New names for the values and symbols of one copy.
#[derive(Default)]
pub(super) struct Copy {
    pub values: HashMap<Value, Value>,
    pub symbols: HashMap<Symbol, Size>,
    /// The call that becomes the outermost caller of each site, if one does.
    call: Option<Rc<Site>>,
    sites: HashMap<*const Site, Rc<Site>>,
}

/// Whether the user wrote the calls that are inlined, so that errors name them.
#[derive(Clone, Copy, PartialEq)]
enum Calls {
    Written,
    Hidden,
}

impl<'g> Inliner<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, done: HashMap::new(), levels: HashMap::new(), ordered: HashSet::new() }
    }

    /// Makes a function available to those that call it.
    pub fn add(&mut self, id: FunctionId, function: Function) {
        let mut length = 0;
        function.body.walk(&mut |Instruction { op, outputs, .. }| {
            length += match op {
                Op::Call(..) => CALL,
                Op::Alias if self.graph.node(outputs[0]).is_variable() => 0,
                _ => 1,
            }
        });
        if function.body.instructions.iter().any(|instruction| self.is_ordered(instruction)) {
            self.ordered.insert(id);
        }
        self.done.insert(id, (function, length));
    }

    /// Whether it prints or asserts, itself or in what it runs.
    pub fn is_ordered(&self, Instruction { op, regions, .. }: &Instruction) -> bool {
        match op {
            Op::Call(callee, _) => self.ordered.contains(callee),
            _ => {
                let mut inner = regions.iter().flat_map(|region| &region.instructions);
                op.is_ordered() || inner.any(|inner| self.is_ordered(inner))
            }
        }
    }

    /// Adds a function again, under a new id. Differentiation must be over, since it gives out ids.
    pub fn duplicate(&mut self, id: FunctionId) -> FunctionId {
        let new = FunctionId(self.done.keys().map(|id| id.0 + 1).max().unwrap_or(0));
        self.add(new, self.get(id).clone());
        new
    }

    pub fn get(&self, id: FunctionId) -> &Function {
        &self.done[&id].0
    }

    /// Inlines the calls of the function `id` that are within the budget.
    pub fn inline_within_budget(&mut self, id: FunctionId, function: Function) -> Function {
        let mut calls: HashMap<FunctionId, usize> = HashMap::new();
        for callee in function.body.callees() {
            *calls.entry(callee).or_default() += 1;
        }
        let (mut growth, mut levels) = (0, 0);
        let function = inline_where(self.graph, function, Calls::Written, |callee| {
            let (length, below) = (self.done[&callee].1, *self.levels.get(&callee).unwrap_or(&0));
            let longest = if calls[&callee] == 1 { CALLED_ONCE } else { SMALL };
            let fits = length <= longest && growth < MOST_GROWTH && below < MOST_LEVELS;
            if fits {
                (growth, levels) = (growth + length, levels.max(below + 1));
            }
            fits.then(|| self.get(callee))
        });
        self.levels.insert(id, levels);
        function
    }

    /// Inlines all of the calls in `function`, which the compiler made.
    pub fn inline(&self, function: Function) -> Function {
        inline_where(self.graph, function, Calls::Hidden, |callee| Some(self.get(callee)))
    }
}

/// `function` with its calls inlined at every depth, as far as it stays of a size to analyse.
pub(crate) fn flattened(graph: &Graph, functions: &[Function], mut function: Function) -> Function {
    let mut growth = 0;
    for _ in 0..MOST_FLATTENED_LEVELS {
        let before = growth;
        function = inline_where(graph, function, Calls::Hidden, |callee| {
            let callee = Some(&functions[callee.0]).filter(|_| growth < MOST_FLATTENED)?;
            growth += CALL;
            callee.body.walk(&mut |_| growth += 1);
            Some(callee)
        });
        if growth == before {
            break;
        }
    }
    function
}

/// Adds a copy of a body that reads the open region's own sizes, and returns the copy's results.
pub(crate) fn append_copy<'g>(
    graph: &'g Graph,
    function: &Function,
    arguments: &[Node],
) -> Vec<Node<'g>> {
    let mut copy = Copy::default();
    copy.symbols.extend(function.sizes.iter().map(|&symbol| (symbol, symbol.into())));
    copy.values.extend(function.body.parameters.iter().copied().zip(Node::values(arguments)));
    copy.instructions(graph, &function.body);
    function.body.results.iter().map(|result| graph.node(copy.values[result])).collect()
}

/// Inlines each call for which `body` gives the callee.
fn inline_where<'f>(
    graph: &Graph,
    mut function: Function,
    calls: Calls,
    mut body: impl FnMut(FunctionId) -> Option<&'f Function>,
) -> Function {
    function.body.rewrite(&mut |region| {
        let instructions = std::mem::take(&mut region.instructions);
        graph.extend(region, || {
            for instruction in instructions {
                if let Op::Call(callee, sizes) = &instruction.op
                    && let Some(callee) = body(*callee)
                {
                    expand(graph, &instruction, callee, sizes, calls);
                } else {
                    graph.append(instruction);
                }
            }
        });
    });
    function
}

/// Arguments and results pass through aliases, which give them the types of the other side.
fn expand(graph: &Graph, call: &Instruction, callee: &Function, sizes: &[Size], calls: Calls) {
    let mut copy =
        Copy { call: (calls == Calls::Written).then(|| call.site.clone()), ..Copy::default() };
    graph.set_site(call.site.clone());
    for (&name, size) in callee.sizes.iter().zip(sizes) {
        if size.weight() > MAX_WEIGHT {
            graph.perform(Op::Let(copy.symbol(graph, name), size.clone()), &[]);
        } else {
            copy.symbols.insert(name, size.clone());
        }
    }
    let alias = |from: Value, to: Value| {
        graph.add(Op::Alias, &[graph.node(from)], &[graph.node(to)], Vec::new())
    };
    for (&argument, &parameter) in call.inputs.iter().zip(&callee.body.parameters) {
        match graph.type_of(argument) {
            super::Type::Generator => _ = copy.values.insert(parameter, argument),
            _ => alias(argument, copy.define(graph, parameter)),
        }
    }
    copy.instructions(graph, &callee.body);
    for (result, &output) in callee.body.results.iter().zip(&call.outputs) {
        alias(copy.values[result], output);
    }
}

impl Copy {
    /// The copy's name for a symbol that the body defines.
    pub fn symbol(&mut self, graph: &Graph, symbol: Symbol) -> Symbol {
        let kind =
            if symbol.kind == SymbolKind::Signed { symbol.kind } else { SymbolKind::Unknown };
        let size = self
            .symbols
            .entry(symbol)
            .or_insert_with(|| graph.symbol(kind, graph.describe(symbol)).into());
        size.symbol().expect("a symbol is defined once")
    }

    fn size(&mut self, graph: &Graph, size: &Size) -> Size {
        size.substitute(&mut |symbol| {
            Some(
                self.symbols
                    .get(&symbol)
                    .cloned()
                    .unwrap_or_else(|| self.symbol(graph, symbol).into()),
            )
        })
    }

    fn site(&mut self, site: &Rc<Site>) -> Rc<Site> {
        let Some(call) = self.call.clone() else { return site.clone() };
        if let Some(copy) = self.sites.get(&Rc::as_ptr(site)) {
            return copy.clone();
        }
        let caller = site.caller.as_ref().map_or(call, |caller| self.site(caller));
        let finds_nan = site.finds_nan || caller.finds_nan;
        let copy = Rc::new(Site { caller: Some(caller), finds_nan, ..Site::clone(site) });
        self.sites.insert(Rc::as_ptr(site), copy.clone());
        copy
    }

    /// A new value of the same type, which no variable names.
    pub fn declare(&mut self, graph: &Graph, value: Value) -> Value {
        let Node { value: new, .. } =
            graph.declare(graph.type_of(value).map_sizes(&mut |size| self.size(graph, size)));
        self.values.insert(value, new);
        new
    }

    pub fn define(&mut self, graph: &Graph, value: Value) -> Value {
        let new = self.declare(graph, value);
        if let Some(handover) = graph.handover(value) {
            graph.set_handover(new, handover.renamed(&self.values));
        }
        new
    }

    pub fn instructions(&mut self, graph: &Graph, region: &Region) {
        for Instruction { op, inputs, outputs, regions, site } in &region.instructions {
            let mut op = op.clone();
            op.sizes_mut(&mut |size| *size = self.size(graph, size));
            if let Op::Measure(symbol, _) | Op::Read(symbol) | Op::Let(symbol, _) = &mut op {
                *symbol = self.symbol(graph, *symbol);
            }
            if let Op::Gradient(gradient) = &mut op {
                let parts =
                    Rc::make_mut(gradient).leaves.iter_mut().flat_map(|leaf| &mut leaf.parts);
                parts.flatten().for_each(|element| *element = self.values[element]);
            }
            let inputs = inputs.iter().map(|input| self.values[input]).collect();
            let regions = regions.iter().map(|region| self.region(graph, region)).collect();
            let outputs = outputs.iter().map(|&output| self.define(graph, output)).collect();
            graph.append(Instruction { op, inputs, outputs, regions, site: self.site(site) });
        }
    }

    pub fn region(&mut self, graph: &Graph, region: &Region) -> Region {
        let parameters =
            region.parameters.iter().map(|&parameter| self.define(graph, parameter)).collect();
        let mut new = Region { parameters, ..Region::default() };
        graph.extend(&mut new, || self.instructions(graph, region));
        new.results = region.results.iter().map(|result| self.values[result]).collect();
        new
    }
}
