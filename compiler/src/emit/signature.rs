//! The Rust signature of a graph function.
//!
//! Every axis of every argument is a type parameter of its own, so that `Dyn` can stand beside a
//! static size. One bound compares them all, and words the error if two static sizes disagree.

use super::text::{element, joined};
use super::types::{DYN, Names, identifier, number, owned};
use crate::check::{Instance, Program, Ty};
use crate::size::{Size, Symbol, SymbolKind};

/// A size is compared with at most this many earlier ones of its name. Entry checks the rest.
const MAX_COMPARED: usize = 6;

/// A place in the arguments where a size stands.
struct Occurrence {
    wanted: Size,
    /// The type parameter that is there.
    given: String,
    parameter: usize,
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
    /// The parameters that a compile error may name. One past the last is the result.
    pub blamed: Vec<usize>,
    pub names: Names,
}

struct Builder<'a> {
    program: &'a Program,
    /// The names of the `impl` that no argument has yet stood for.
    unplaced: Vec<Symbol>,
    generics: Vec<String>,
    occurrences: Vec<Occurrence>,
}

/// `marker` is the type through which errors find the names of the function's parameters.
pub(super) fn signature(
    program: &Program,
    instance: &Instance,
    static_only: &[Symbol],
    marker: &str,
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
        unplaced: inherited.clone(),
        generics: Vec::new(),
        occurrences: Vec::new(),
    };
    let mut parameters = Vec::new();
    for (position, (parameter, ty)) in function.parameters.iter().zip(&instance.written).enumerate()
    {
        let borrow = if parameter.in_place { "&mut " } else { "&" };
        parameters.push(if &*parameter.name.text == "self" {
            builder.occurrences.extend(builder.unplaced.drain(..).map(|symbol| Occurrence {
                wanted: symbol.into(),
                given: name(symbol),
                parameter: position,
                axis: None,
            }));
            borrow.into()
        } else {
            builder.parameter(ty, position, parameter.in_place)
        });
    }
    let names = builder.names(&exact);
    let mut checks = builder.checks(&names, marker);
    let result = instance.result.get().map(|(ty, _)| {
        owned(program, ty, &mut |size, axis| {
            if let (Some(axis), true, (sum, Some(taken))) = (axis, size.is_nameable(), names.sides(size)) {
                let position = parameters.len();
                checks.push((format!("rt::dims::CanSub<{sum}, {taken}, rt::dims::At<{marker}, {position}, {axis}, {position}, 0>>"), [position; 2]));
            }
            // `Self` must be the very type of the `impl`.
            let is_own = axis.is_none() && !size.mentions(|symbol| !inherited.contains(&symbol));
            if is_own { exact.size(size) } else { names.size(size) }
        })
    });
    let (checks, blamed): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
    let mut blamed: Vec<_> = blamed.into_iter().flatten().collect();
    blamed.sort_unstable();
    blamed.dedup();
    let statics =
        static_only.iter().map(|&symbol| format!("{}: rt::Static", names.size(&symbol.into())));
    let bounds = joined(
        chained(&checks)
            .map(|checks| format!("{checks}: rt::dims::Holds"))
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
    fn parameter(&mut self, ty: &Ty, position: usize, in_place: bool) -> String {
        let program = self.program;
        // Inside a list a number is exact, since nothing checks it at run time.
        let is_nested = matches!(ty, Ty::List(..) | Ty::Tuple(_));
        let mut dim = |size: &Size, axis| match size.constant() {
            Some(value) if is_nested => number(value.into()),
            _ if in_place && size.has_holes() => DYN.into(),
            _ => self.occurrence(size, position, axis),
        };
        match ty {
            _ if in_place || *ty == Ty::Generator => {
                format!("&mut {}", owned(program, ty, &mut dim))
            }
            Ty::Tensor { bare: true, .. } | Ty::Size(_) => owned(program, ty, &mut dim),
            Ty::Tensor { dtype, shape, .. } => {
                format!(
                    "impl rt::Input<{}, ({})>",
                    element(*dtype),
                    joined(shape.iter().enumerate().map(|(axis, size)| dim(size, Some(axis))))
                )
            }
            Ty::Tuple(parts) => format!(
                "({})",
                joined(parts.iter().map(|part| self.parameter(part, position, false)))
            ),
            _ => format!("&{}", owned(program, ty, &mut dim)),
        }
    }

    /// The type parameter for one size of an argument.
    fn occurrence(&mut self, size: &Size, parameter: usize, axis: Option<usize>) -> String {
        let name = size
            .symbol()
            .filter(|_| !size.has_holes())
            .map(|symbol| identifier(&self.program.graph.describe(symbol)));
        let is_first = self.occurrences.iter().all(|earlier| earlier.wanted != *size);
        let given = match &name {
            Some(name) if is_first => name.clone(),
            _ => format!("{}_{}", name.as_deref().unwrap_or("Size"), self.occurrences.len()),
        };
        // A function without `self` takes the sizes of its `impl` from its first arguments.
        match self.unplaced.iter().position(|&symbol| size.symbol() == Some(symbol)) {
            Some(position) => _ = self.unplaced.remove(position),
            None => self.generics.push(given.clone()),
        }
        self.occurrences.push(Occurrence {
            wanted: size.clone(),
            given: given.clone(),
            parameter,
            axis,
        });
        given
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

    /// Each comparison, with the two parameters that it names.
    fn checks(&self, names: &Names, marker: &str) -> Vec<(String, [usize; 2])> {
        let mut checks = Vec::new();
        for (index, this) in self
            .occurrences
            .iter()
            .enumerate()
            .filter(|(_, occurrence)| !occurrence.wanted.has_holes())
        {
            let mut check = |kind: &str, first: &Occurrence, a: &str, b: &str| {
                let field = if first.axis.and(this.axis).is_none() { "Field" } else { "" };
                let [p, q] =
                    [first, this].map(|at| format!("{}, {}", at.parameter, at.axis.unwrap_or(0)));
                checks.push((
                    format!("rt::dims::{kind}{field}<{a}, {b}, rt::dims::At<{marker}, {p}, {q}>>"),
                    [first.parameter, this.parameter],
                ));
            };
            if this.wanted.symbol().is_none() {
                check("Is", this, &this.given, &names.size(&this.wanted));
                continue;
            }
            for earlier in self.occurrences[..index]
                .iter()
                .filter(|earlier| earlier.wanted == this.wanted)
                .take(MAX_COMPARED)
            {
                check("Same", earlier, &earlier.given, &this.given);
            }
        }
        checks
    }
}
