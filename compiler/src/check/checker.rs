//! The state of checking one function, and how it words mistakes.

use super::floats::Floats;
use super::program::Program;
use super::scope::Scope;
use super::ty::{ListKind, Ty};
use super::value::Val;
use super::written::Generic;
use crate::diagnostic::{Diagnostic, Loc};
use crate::ir::{Graph, Node, Region, Site, Value};
use crate::parse::ast::Name;
use crate::size::{Facts, Size, Symbol, SymbolKind};
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

/// Something worked out from a value, which must not be worked out twice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Derived {
    /// One element, as a size.
    Entry(usize),
    TrueIds,
    Partition(usize),
    RepeatIds,
}

pub(crate) struct Checker<'g> {
    pub(super) program: &'g Program,
    pub(super) graph: &'g Graph,
    pub(super) unit: usize,
    /// The item being checked.
    pub(super) name: &'g Name,
    pub(super) facts: Facts,
    pub(super) scope: Scope<'g>,
    pub(super) generics: HashMap<Rc<str>, Generic>,
    /// What `Self` means.
    pub(super) own: Option<Ty>,
    /// The declared result, and the names that the body binds in it.
    pub(super) promise: Option<(Ty, Vec<Symbol>)>,
    /// The type that the next expression is wanted as, from which `Linear::init` learns its sizes.
    pub(super) hint: Option<Ty>,
    /// The operation that errors blame.
    pub(super) loc: Loc,
    /// How the current operation's operands are spoken of.
    pub(super) labels: HashMap<Value, String>,
    pub(super) floats: Floats,
    /// Whether `leaves` has flattened some tensors here, whose true rank is then unknown.
    pub(super) sees_flattened: bool,
    /// What `show_shape` has to say.
    pub(super) notices: Vec<(Loc, String)>,
    derived: HashMap<(Value, Derived), Val<'g>>,
    derived_order: Vec<(Value, Derived)>,
}

impl<'g> Checker<'g> {
    /// Runs `work` in a new region.
    pub(super) fn run<T>(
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
            hint: None,
            loc: name.loc,
            labels: HashMap::new(),
            floats: Floats::default(),
            sees_flattened: false,
            notices: Vec::new(),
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
    pub(super) fn region<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (Region, T) {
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
    pub(super) fn rehearse<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, guesses) = (self.scope.mark(), self.floats.counts.clone());
        let (_, done) = self.region(work);
        self.scope.rewind(mark);
        self.floats.counts = guesses;
        done
    }

    /// What `work` gave the last time that it was asked of `node`, so that sizes stay tied.
    pub(super) fn once(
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

    /// Attributes what follows, and its errors, to this operation.
    pub(super) fn blame(&mut self, loc: Loc, operation: impl Display) {
        self.loc = loc;
        self.labels.clear();
        self.graph.set_site(Rc::new(Site {
            operation: operation.to_string(),
            file: self.program.units[self.unit].file.clone(),
            line: loc.line,
            loc: (self.unit == 0).then_some(loc),
        }));
    }

    pub(super) fn operation(&self) -> String {
        self.graph.site().operation.clone()
    }

    /// An error of the current operation. `predicate` continues a sentence begun by its name.
    pub(super) fn error(&self, predicate: impl Display) -> Diagnostic {
        self.error_at(self.loc, predicate)
    }

    pub(super) fn error_at(&self, loc: Loc, predicate: impl Display) -> Diagnostic {
        loc.error(format!("`{}` {predicate}", self.operation()))
    }

    pub(super) fn label(&self, node: Node) -> String {
        self.labels.get(&node.value).cloned().unwrap_or_else(|| "its operand".into())
    }

    /// A new size that is known only at run time. `origin` continues "this size ...".
    pub(super) fn unknown(&self, origin: impl Into<Rc<str>>) -> Symbol {
        self.graph.symbol(SymbolKind::Unknown, origin)
    }

    pub(super) fn through_data(&self) -> String {
        format!("depends on the data, through `{}`", self.operation())
    }

    pub(super) fn show_size(&self, size: &Size) -> String {
        self.program.show_size(&self.facts.resolve(size))
    }

    pub(super) fn show_type(&self, ty: &Ty) -> String {
        self.program.show_type(&ty.map_sizes(&mut |size| self.facts.resolve(size)))
    }

    /// Completes "but it is ...".
    pub(super) fn show(&self, value: &Val<'g>) -> String {
        match value {
            Val::Literal(literal) => format!("the number {}", literal.number),
            Val::DType(dtype) => format!("the type `{dtype}`"),
            Val::Text(_) => "a string".into(),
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

    /// As users write it.
    pub fn show_type(&self, ty: &Ty) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        let all = |parts: &[Ty]| joined(parts.iter().map(|part| self.show_type(part)).collect());
        match ty {
            Ty::Tensor { dtype, bare: true, .. } => dtype.to_string(),
            Ty::Tensor { dtype, shape, .. } => {
                format!(
                    "{dtype}[{}]",
                    joined(shape.iter().map(|size| self.show_size(size)).collect())
                )
            }
            Ty::Size(size) if size.is_nameable() => format!("dim<{}>", self.show_size(size)),
            Ty::Size(_) => "usize".into(),
            Ty::Tuple(parts) if parts.len() == 1 => format!("({},)", all(parts)),
            Ty::Tuple(parts) => format!("({})", all(parts)),
            Ty::Struct(id, arguments) if arguments.is_empty() => {
                self.structure(*id).name.to_string()
            }
            Ty::Struct(id, arguments) => {
                let arguments = arguments.iter().map(|argument| match argument {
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
            Ty::Never => "_".into(),
        }
    }
}
