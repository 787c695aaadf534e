//! The state of checking one function, and how it words mistakes.

use super::items::batch::BatchProof;
use super::items::program::Program;
use super::types::annotations::Generic;
use super::types::float_inference::Floats;
use super::types::ty::{Element, ListKind, Ty};
use super::values::value::Val;
use super::variables::scope::Scope;
use crate::diagnostic::{Diagnostic, Loc};
use crate::ir::{Graph, Node, Region, Site, Value};
use crate::parse::ast::{self, Name};
use crate::size::{Facts, Size, Symbol, SymbolKind};
use proc_macro2::Span;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

/// Something worked out from a value, which must not be worked out twice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Derived {
    /// One element, as a size.
    Entry(usize),
    Nonzero,
    Partition(usize),
    RepeatIds,
    /// The constant that a frozen field is read as.
    Frozen,
    /// The rank that it had before `leaves` flattened it.
    Rank,
}

pub(crate) struct Checker<'g> {
    pub(crate) program: &'g Program,
    pub(crate) graph: &'g Graph,
    pub(crate) unit: usize,
    /// The item being checked.
    pub(crate) name: &'g Name,
    pub(crate) facts: Facts,
    pub(crate) scope: Scope<'g>,
    pub(crate) generics: HashMap<Rc<str>, Generic>,
    /// What `Self` means.
    pub(crate) own: Option<Ty>,
    /// The declared result, and the names that the body binds in it.
    pub(crate) promise: Option<(Ty, Vec<Symbol>)>,
    /// The type that the result of the current closure is wanted as.
    pub(crate) result_hint: Option<Ty>,
    /// The type that the next expression is wanted as, from which `Linear::init` learns its sizes.
    pub(crate) hint: Option<Ty>,
    /// The operation that errors blame.
    pub(crate) loc: Loc,
    /// How the current operation's operands are spoken of.
    pub(crate) labels: HashMap<Value, String>,
    pub(crate) floats: Floats,
    pub(crate) batch_proof: BatchProof,
    /// Whether `leaves` has flattened some tensors here, whose true rank is then unknown.
    pub(crate) sees_flattened: bool,
    /// Whether the function has `#[find_nan]`.
    pub(crate) finds_nan: bool,
    /// What `show_shape` has to say.
    pub(crate) notices: Vec<(Loc, String)>,
    /// The types that an editor shows, in the order that they were seen.
    pub(crate) observed: Vec<(Span, Ty)>,
    /// Whether it goes on after a statement that has a mistake, to see more types.
    pub(crate) is_lenient: bool,
    derived: HashMap<(Value, Derived), Val<'g>>,
    derived_order: Vec<(Value, Derived)>,
}

impl<'g> Checker<'g> {
    /// Runs `work` in a new region.
    pub(crate) fn run<T>(
        program: &'g Program,
        unit: usize,
        name: &'g Name,
        work: impl FnOnce(&mut Self) -> T,
    ) -> (Region, T) {
        let graph = &program.graph;
        let mut checker = Self {
            program,
            graph,
            unit,
            name,
            facts: Facts::default(),
            scope: Scope::new(),
            generics: HashMap::new(),
            own: None,
            promise: None,
            result_hint: None,
            hint: None,
            loc: name.loc,
            labels: HashMap::new(),
            floats: Floats::default(),
            batch_proof: BatchProof::default(),
            sees_flattened: false,
            finds_nan: false,
            notices: Vec::new(),
            observed: Vec::new(),
            is_lenient: false,
            derived: HashMap::new(),
            derived_order: Vec::new(),
        };
        let site = graph.site();
        checker.blame(name.loc, name);
        let done = checker.region(work);
        graph.set_site(site);
        done
    }

    /// Builds a region. What is learned inside it stays there.
    pub(crate) fn region<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (Region, T) {
        let (facts, derived) = (self.facts.mark(), self.derived_order.len());
        let (graph, mut region) = (self.graph, Region::default());
        let done = graph.extend(&mut region, || work(self));
        self.facts.forget_since(facts);
        for key in self.derived_order.drain(derived..) {
            self.derived.remove(&key);
        }
        (region, done)
    }

    /// Runs `work` to learn types, and takes back all that it did.
    pub(crate) fn rehearse<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, guesses) = (self.scope.mark(), self.floats.counts.clone());
        let (_, done) = self.region(work);
        self.scope.rewind(mark);
        self.floats.counts = guesses;
        done
    }

    /// What `work` gave the last time that it was asked of `node`, so that sizes stay tied.
    pub(crate) fn once(
        &mut self,
        node: Node<'g>,
        what: Derived,
        work: impl FnOnce(&mut Self) -> Val<'g>,
    ) -> Val<'g> {
        let key = (node.unnamed().value, what);
        if !self.derived.contains_key(&key) {
            let value = work(self);
            self.derived.insert(key, value);
            self.derived_order.push(key);
        }
        self.derived[&key].clone()
    }

    /// What [`Self::once`] has worked out from `node`, if anything.
    pub(crate) fn derived(&self, node: Node<'g>, what: Derived) -> Option<Val<'g>> {
        self.derived.get(&(node.unnamed().value, what)).cloned()
    }

    /// Attributes what follows, and its errors, to this operation.
    pub(crate) fn blame(&mut self, loc: Loc, operation: impl Display) {
        self.loc = loc;
        self.labels.clear();
        self.graph.set_site(self.site_at(loc, operation));
    }

    pub(crate) fn site_at(&self, loc: Loc, operation: impl Display) -> Rc<Site> {
        Rc::new(Site {
            operation: operation.to_string(),
            file: self.program.units[self.unit].file.clone(),
            line: loc.line,
            loc: (self.unit == 0).then_some(loc),
            is_foreign: self.program.units[self.unit].is_foreign,
            finds_nan: self.finds_nan,
            ..Site::default()
        })
    }

    pub(crate) fn operation(&self) -> String {
        self.graph.site().operation.clone()
    }

    /// An error of the current operation. `predicate` continues a sentence begun by its name.
    pub(crate) fn error(&self, predicate: impl Display) -> Diagnostic {
        self.error_at(self.loc, predicate)
    }

    pub(crate) fn error_at(&self, loc: Loc, predicate: impl Display) -> Diagnostic {
        loc.error(format!("`{}` {predicate}", self.operation()))
    }

    pub(crate) fn label(&self, node: Node) -> String {
        self.labels.get(&node.value).cloned().unwrap_or_else(|| "its operand".into())
    }

    /// A new size that is known only at run time. `origin` continues "this size ...".
    pub(crate) fn unknown(&self, origin: impl Into<Rc<str>>) -> Symbol {
        self.graph.symbol(SymbolKind::Unknown, origin)
    }

    pub(crate) fn through_data(&self) -> String {
        format!("depends on the data, through `{}`", self.operation())
    }

    pub(crate) fn show_size(&self, size: &Size) -> String {
        self.program.show_size(&self.facts.resolve(size))
    }

    pub(crate) fn show_type(&self, ty: &Ty) -> String {
        self.program.show_type(&ty.map_sizes(&mut |size| self.facts.resolve(size)))
    }

    /// Completes "but it is ...".
    pub(crate) fn show(&self, value: &Val<'g>) -> String {
        match value {
            Val::Literal(literal) => format!("the number {}", literal.number),
            Val::DType(dtype) => format!("the type `{dtype}`"),
            Val::Text(_) => "a string".into(),
            Val::Callable(_) => "a function".into(),
            Val::Word(word) => format!("`{word}`"),
            Val::Any | Val::Mistake(_) => "`?`".into(),
            _ => self.show_type(&self.type_of(value)),
        }
    }
}

impl Program {
    pub fn show_size(&self, size: &Size) -> String {
        if size.is_nameable() {
            size.display(&|symbol| self.graph.describe(symbol).to_string())
        } else {
            "?".into()
        }
    }

    pub fn show_element(&self, element: Element) -> String {
        match element {
            Element::Known(dtype) => dtype.to_string(),
            Element::Variable(name, _) => self.graph.describe(name).to_string(),
        }
    }

    /// As users write it.
    pub fn show_type(&self, ty: &Ty) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        let all = |parts: &[Ty]| joined(parts.iter().map(|part| self.show_type(part)).collect());
        match ty {
            Ty::Tensor { shape, bare, .. } | Ty::Generic { shape, bare, .. } => {
                let element = self.show_element(ty.element().expect("it is a tensor"));
                let sizes = joined(shape.iter().map(|size| self.show_size(size)).collect());
                if *bare { element } else { format!("{element}[{sizes}]") }
            }
            Ty::Element(element) => self.show_element(*element),
            Ty::Size(size) if size.is_nameable() => format!("dim<{}>", self.show_size(size)),
            Ty::Size(_) => "usize".into(),
            Ty::Tuple(parts) if parts.len() == 1 => format!("({},)", all(parts)),
            Ty::Tuple(parts) => format!("({})", all(parts)),
            Ty::Struct(id, arguments) if arguments.is_empty() => {
                self.structure(*id).name.to_string()
            }
            Ty::Struct(id, arguments) => {
                let is_default = |(argument, generic): &(&Ty, &ast::Generic)| {
                    generic
                        .default
                        .is_some_and(|dtype| **argument == Ty::Element(Element::Known(dtype)))
                };
                let pairs = arguments.iter().zip(&self.structure(*id).generics);
                let shown = (arguments.len() - pairs.rev().take_while(is_default).count()).max(1);
                let arguments = arguments[..shown].iter().map(|argument| match argument {
                    Ty::Size(size) => self.show_size(size),
                    tree => self.show_type(tree),
                });
                format!("{}<{}>", self.structure(*id).name, joined(arguments.collect()))
            }
            Ty::List(kind, element) => match (kind, self.show_type(element)) {
                (ListKind::Array(len), element) => format!("[{element}; {}]", self.show_size(len)),
                (ListKind::Vec, element) => format!("Vec<{element}>"),
                (ListKind::Option, element) => format!("Option<{element}>"),
                (ListKind::Packed, element) => element,
            },
            Ty::Opaque(symbol) => self.graph.describe(*symbol).to_string(),
            Ty::Generator => "&mut Rng".into(),
            Ty::Function(parts) => match parts.split_last().expect("a function has a result") {
                (result, parameters) if *result == Ty::unit() => format!("fn({})", all(parameters)),
                (result, parameters) => {
                    format!("fn({}) -> {}", all(parameters), self.show_type(result))
                }
            },
            Ty::Never => "_".into(),
        }
    }
}
