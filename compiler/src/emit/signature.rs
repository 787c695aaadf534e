//! The Rust signature of a graph function.
//!
//! Every axis of every argument is a type parameter of its own, so that `Dyn` can stand beside a
//! static size. One bound compares them all, and words the error if two static sizes disagree.

use super::text::{element, joined};
use super::types::{DYN, Names, identifier, number, owned};
use crate::Reader;
use crate::check::{Instance, Program, Ty};
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::HashSet;

/// A size is compared with at most this many earlier ones of its name. Entry checks the rest.
const MAX_COMPARED: usize = 6;

/// The word for the module through which a signature names the traits of its bounds.
pub(super) const BOUNDS: &str = "__bounds";

/// A place in the arguments where a size stands.
struct Occurrence {
    wanted: Size,
    /// The type parameter that is there.
    given: String,
    /// What an error calls it: its parameter, or for `self` the size's own name.
    subject: String,
    /// `None` for an argument of a struct.
    axis: Option<usize>,
}

pub(super) struct Signature {
    /// Those of the `impl`, and of the function.
    pub impl_generics: String,
    pub generics: String,
    pub own: Option<String>,
    pub parameters: Vec<String>,
    /// `None` if it could not be inferred.
    pub result: Option<String>,
    pub bounds: String,
    /// The names that a compile error may show, which the bounds refer to by position.
    pub blamed: Vec<String>,
    pub names: Names,
}

struct Builder<'a> {
    program: &'a Program,
    /// Whether each size is to be spelled as it was written, although a call may give it as `Dyn`.
    is_as_written: bool,
    /// The names of the `impl` that no argument has yet stood for.
    unplaced: Vec<Symbol>,
    /// The names that the user declared, which a made-up one must not repeat.
    declared: HashSet<String>,
    generics: Vec<String>,
    occurrences: Vec<Occurrence>,
}

/// The comparisons of static sizes at a call.
struct Checks<'a> {
    marker: &'a str,
    bounds: Vec<String>,
    blamed: Vec<String>,
}

impl Checks<'_> {
    fn add(&mut self, kind: &str, [a, b]: [&str; 2], places: [(&str, Option<usize>); 2]) {
        let [p, q] = places.map(|(subject, axis)| {
            let position =
                self.blamed.iter().position(|known| known == subject).unwrap_or_else(|| {
                    self.blamed.push(subject.into());
                    self.blamed.len() - 1
                });
            format!("{position}, {}", axis.unwrap_or(0))
        });
        self.bounds
            .push(format!("rt::dims::{kind}<{a}, {b}, rt::dims::At<{}, {p}, {q}>>", self.marker));
    }
}

/// `marker` is the type through which errors find the names of the function's parameters.
pub(super) fn signature(
    program: &Program,
    instance: &Instance,
    static_only: &[Symbol],
    marker: &str,
    reader: Reader,
) -> Signature {
    let (function, name) = (program.function(instance.item), |symbol: Symbol| {
        identifier(&program.graph.describe(symbol))
    });
    let inherited = instance.own.as_ref().map(Ty::symbols).unwrap_or_default();
    let exact = Names(inherited.iter().map(|&symbol| (symbol, name(symbol))).collect());
    let is_inherited = |&tree: &Symbol| {
        instance.own.as_ref().is_some_and(|own| own.contains(&|ty| *ty == Ty::Opaque(tree)))
    };
    let (impl_trees, trees): (Vec<_>, Vec<_>) =
        instance.trees.iter().partition(|tree| is_inherited(tree));
    let bounded = |dims: Vec<String>, trees: Vec<&Symbol>| {
        joined(
            dims.into_iter()
                .map(|dim| format!("{dim}: rt::Dim"))
                .chain(trees.into_iter().map(|&tree| format!("{}: rt::Tree", name(tree)))),
        )
    };
    let mut builder = Builder {
        program,
        is_as_written: reader == Reader::Rustdoc,
        unplaced: inherited.clone(),
        declared: instance
            .sizes
            .iter()
            .chain(&instance.trees)
            .filter(|symbol| symbol.kind == SymbolKind::Declared)
            .map(|&symbol| name(symbol))
            .collect(),
        generics: Vec::new(),
        occurrences: Vec::new(),
    };
    let mut parameters = Vec::new();
    for (parameter, ty) in function.parameters.iter().zip(&instance.written) {
        let borrow = if parameter.in_place { "&mut " } else { "&" };
        parameters.push(if &*parameter.name.text == "self" {
            builder.occurrences.extend(builder.unplaced.drain(..).map(|symbol| Occurrence {
                wanted: symbol.into(),
                given: name(symbol),
                subject: name(symbol),
                axis: None,
            }));
            borrow.into()
        } else {
            builder.parameter(ty, &parameter.name.ident.to_string(), parameter.in_place)
        });
    }
    let names = builder.names(&exact);
    let mut checks = builder.checks(&names, marker);
    let result = instance.result.get().map(|(ty, _)| {
        owned(program, ty, &mut |size, axis| {
            if let (Some(axis), true, (sum, Some(taken))) =
                (axis, size.is_nameable(), names.sides(size))
            {
                checks.add("CanSub", [&sum, &taken], [("result", Some(axis)); 2]);
            }
            // `Self` must be the very type of the `impl`.
            let is_own = axis.is_none() && !size.mentions(|symbol| !inherited.contains(&symbol));
            if is_own { exact.size(size) } else { names.size(size) }
        })
    });
    if reader != Reader::Compiler {
        // Only rustc reports a bound that fails, and they are slow to analyse and hard to read.
        checks = Checks { marker, bounds: Vec::new(), blamed: Vec::new() };
    }
    let Checks { bounds: checks, blamed, .. } = checks;
    let statics = static_only
        .iter()
        .map(|&symbol| format!("{}: {BOUNDS}::Static", names.size(&symbol.into())));
    let bounds = joined(
        chained(&checks)
            .map(|checks| format!("{checks}: {BOUNDS}::Holds"))
            .into_iter()
            .chain(statics),
    );
    let mut declared: Vec<_> = exact.0.values().cloned().collect();
    declared.sort();
    let own = instance.own.as_ref().map(|own| owned(program, own, &mut |size, _| exact.size(size)));
    Signature {
        impl_generics: bounded(declared, impl_trees),
        generics: bounded(builder.generics, trees),
        own,
        parameters,
        result,
        bounds,
        blamed,
        names,
    }
}

/// The first check that fails. The tree is balanced, which keeps it within rustc's recursion limit.
fn chained(checks: &[String]) -> Option<String> {
    match checks.split_at(checks.len() / 2) {
        ([], only) => only.first().cloned(),
        (first, rest) => Some(format!("rt::dims::Then<{}, {}>", chained(first)?, chained(rest)?)),
    }
}

impl Builder<'_> {
    fn parameter(&mut self, ty: &Ty, subject: &str, in_place: bool) -> String {
        let program = self.program;
        // Inside a list a number is exact, since nothing checks it at run time.
        let is_nested = matches!(ty, Ty::List(..) | Ty::Tuple(_));
        let mut dim = |size: &Size, axis| match size.constant() {
            Some(value) if is_nested => number(value.into()),
            _ if in_place && size.has_holes() => DYN.into(),
            _ => self.occurrence(size, subject, axis),
        };
        match ty {
            _ if in_place || *ty == Ty::Generator => {
                format!("&mut {}", owned(program, ty, &mut dim))
            }
            Ty::Tensor { bare: true, .. } | Ty::Size(_) => owned(program, ty, &mut dim),
            Ty::Tensor { dtype, shape, .. } => {
                format!(
                    "impl {BOUNDS}::Input<{}, ({})>",
                    element(*dtype),
                    joined(shape.iter().enumerate().map(|(axis, size)| dim(size, Some(axis))))
                )
            }
            Ty::Tuple(parts) => format!(
                "({})",
                joined(parts.iter().map(|part| self.parameter(part, subject, false)))
            ),
            _ => format!("&{}", owned(program, ty, &mut dim)),
        }
    }

    /// The type parameter for one size of an argument.
    fn occurrence(&mut self, size: &Size, subject: &str, axis: Option<usize>) -> String {
        if self.is_as_written {
            return self.as_written(size);
        }
        let name = size
            .symbol()
            .filter(|_| !size.has_holes())
            .map(|symbol| identifier(&self.program.graph.describe(symbol)));
        let is_first = self.occurrences.iter().all(|earlier| earlier.wanted != *size);
        let mut given = match &name {
            Some(name) if is_first => name.clone(),
            _ => format!("{}_{}", name.as_deref().unwrap_or("Size"), self.occurrences.len()),
        };
        while name.as_ref() != Some(&given) && self.declared.contains(&given) {
            given.push('_');
        }
        // A function without `self` takes the sizes of its `impl` from its first arguments.
        match self.unplaced.iter().position(|&symbol| size.symbol() == Some(symbol)) {
            Some(position) => _ = self.unplaced.remove(position),
            None => self.generics.push(given.clone()),
        }
        self.occurrences.push(Occurrence {
            wanted: size.clone(),
            given: given.clone(),
            subject: subject.into(),
            axis,
        });
        given
    }

    /// A size for rustdoc, in which each name is one type parameter.
    fn as_written(&mut self, size: &Size) -> String {
        let name = |symbol| identifier(&self.program.graph.describe(symbol));
        let placed = self.occurrences.iter().filter_map(|earlier| earlier.wanted.symbol());
        let mut names =
            Names(placed.chain(self.unplaced.clone()).map(|at| (at, name(at))).collect());
        while let Some(new) = size.find_symbol(|symbol| {
            symbol.kind == SymbolKind::Declared && !names.0.contains_key(&symbol)
        }) {
            names.0.insert(new, name(new));
            self.generics.push(name(new));
            let (wanted, subject) = (new.into(), String::new());
            self.occurrences.push(Occurrence { wanted, given: name(new), subject, axis: None });
        }
        names.size(size)
    }

    /// Each name is static if any of the places where it stands is.
    fn names(&self, exact: &Names) -> Names {
        let mut names =
            Names(self.unplaced.iter().map(|symbol| (*symbol, exact.0[symbol].clone())).collect());
        let sized = || self.occurrences.iter().filter(|occurrence| !occurrence.wanted.has_holes());
        for Occurrence { wanted, given, .. } in sized().take(64) {
            if let Some(name) = wanted.symbol() {
                let unified = names
                    .0
                    .get(&name)
                    .map_or(given.clone(), |known| format!("rt::dims::Unify<{known}, {given}>"));
                names.0.insert(name, unified);
            }
        }
        for Occurrence { wanted, given, .. } in sized() {
            let Some(name) = wanted.find_symbol(|symbol| !names.0.contains_key(&symbol)) else {
                continue;
            };
            let actual = self.program.graph.symbol(SymbolKind::Declared, "");
            names.0.insert(actual, given.clone());
            if let Some(solved) = wanted.solve(name, &actual.into()) {
                names.0.insert(name, names.size(&solved));
            }
        }
        names
    }

    fn checks<'a>(&self, names: &Names, marker: &'a str) -> Checks<'a> {
        let mut checks = Checks { marker, bounds: Vec::new(), blamed: Vec::new() };
        for (index, this) in self
            .occurrences
            .iter()
            .enumerate()
            .filter(|(_, occurrence)| !occurrence.wanted.has_holes())
        {
            if this.wanted.symbol().is_none() {
                let kind = if this.axis.is_some() { "Is" } else { "IsField" };
                checks.add(
                    kind,
                    [&this.given, &names.size(&this.wanted)],
                    [(&this.subject, this.axis); 2],
                );
                continue;
            }
            for earlier in self.occurrences[..index]
                .iter()
                .filter(|earlier| earlier.wanted == this.wanted)
                .take(MAX_COMPARED)
            {
                let (kind, pair) = match (earlier.axis, this.axis) {
                    (Some(_), Some(_)) => ("Same", [earlier, this]),
                    (None, Some(_)) => ("SameAxis", [earlier, this]),
                    (Some(_), None) => ("SameAxis", [this, earlier]),
                    (None, None) => ("SameField", [earlier, this]),
                };
                checks.add(kind, pair.map(|at| &*at.given), pair.map(|at| (&*at.subject, at.axis)));
            }
        }
        checks
    }
}
