//! The Rust signature of a graph function.
//!
//! Every axis of every argument is a type parameter of its own, so that `Dyn` can stand beside a
//! static size. One bound compares them all, and words the error if two static sizes disagree.

use super::text::joined;
use super::types::{
    DYN, Names, Spelling, element_name, generic_name, identifier, number, owned, pack_axis, trimmed,
};
use crate::Reader;
use crate::check::{Export, Instance, Program, Ty};
use crate::ir::MAX_RANK;
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::HashSet;
use std::ops::RangeInclusive;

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
    axis: Option<isize>,
}

/// A tensor among the arguments that has a `..S`. Its whole shape is one type parameter.
struct PackOccurrence {
    pack: Symbol,
    given: String,
    subject: String,
    /// How many axes it has before the `..S`, and after.
    before: usize,
    after: usize,
}

impl PackOccurrence {
    fn axes(&self) -> String {
        trimmed(&self.given, self.before, self.after)
    }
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
    instance: &'a Instance,
    /// Whether each size is to be spelled as it was written, although a call may give it as `Dyn`.
    is_as_written: bool,
    /// The names of the `impl` that no argument has yet stood for.
    unplaced: Vec<Symbol>,
    /// The names that the user declared, which a made-up one must not repeat.
    declared: HashSet<String>,
    generics: Vec<String>,
    occurrences: Vec<Occurrence>,
    packs: Vec<PackOccurrence>,
}

/// Spells the sizes of one parameter.
struct Parameter<'b, 'a> {
    builder: &'b mut Builder<'a>,
    subject: &'b str,
    in_place: bool,
    /// Inside a list a number is exact, since nothing checks it at run time.
    is_nested: bool,
}

impl Spelling for Parameter<'_, '_> {
    fn size(&mut self, size: &Size, axis: Option<isize>) -> String {
        match size.constant() {
            Some(value) if self.is_nested => number(value.into()),
            _ if self.in_place && size.has_holes() => DYN.into(),
            _ => self.builder.occurrence(size, self.subject, axis),
        }
    }

    fn shape(&mut self, shape: &[Size]) -> String {
        let Some(position) = shape.iter().position(|size| self.builder.instance.is_pack(size))
        else {
            return self.fixed_shape(shape);
        };
        let given = self.builder.pack_occurrence(shape, position, self.subject);
        if self.builder.is_as_written { self.shape_around(shape, position, given) } else { given }
    }
}

/// Spells the sizes of the result.
struct Output<'b, 'a> {
    instance: &'b Instance,
    names: &'b Names,
    /// The names of the `impl`, as it declares them.
    exact: &'b Names,
    checks: &'b mut Checks<'a>,
}

impl Spelling for Output<'_, '_> {
    fn size(&mut self, size: &Size, axis: Option<isize>) -> String {
        if let (Some(axis), true, (sum, Some(taken))) =
            (axis, size.is_nameable(), self.names.sides(size))
        {
            self.checks.add("CanSub", [&sum, &taken], [("result", Some(axis)); 2]);
        }
        // `Self` must be the very type of the `impl`.
        let is_own = axis.is_none() && !size.mentions(|symbol| !self.exact.0.contains_key(&symbol));
        Names::size(if is_own { self.exact } else { self.names }, size)
    }

    fn shape(&mut self, shape: &[Size]) -> String {
        match shape.iter().position(|size| self.instance.is_pack(size)) {
            Some(position) => {
                self.shape_around(shape, position, Names::size(self.names, &shape[position]))
            }
            None => self.fixed_shape(shape),
        }
    }
}

/// The comparisons of static sizes at a call.
struct Checks<'a> {
    marker: &'a str,
    bounds: Vec<String>,
    blamed: Vec<String>,
}

impl Checks<'_> {
    fn add(&mut self, kind: &str, [a, b]: [&str; 2], places: [(&str, Option<isize>); 2]) {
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
    export: &Export,
    marker: &str,
    reader: Reader,
) -> Signature {
    let (instance, name) = (&*export.declared, |symbol: Symbol| generic_name(program, symbol));
    let function = program.function(instance.item);
    let inherited = instance.own.as_ref().map(Ty::symbols).unwrap_or_default();
    let exact = Names::as_declared(program, &inherited);
    // Element types come first, so that `::<f64, _>` begins as the graph's generics do.
    let bounded = |sizes: Vec<String>, of_impl: bool| {
        let is_here = |symbol: Symbol| {
            instance.own.as_ref().is_some_and(|own| own.mentions(symbol)) == of_impl
        };
        let elements = instance.variables.iter().filter(|(element, _)| is_here(*element));
        let elements = elements
            .map(|(element, bound)| format!("{}: {BOUNDS}::bounds::{bound:?}", name(*element)));
        let trees = instance.trees.iter().filter(|&&tree| is_here(tree));
        joined(elements.chain(sizes).chain(trees.map(|&tree| format!("{}: rt::Tree", name(tree)))))
    };
    let mut builder = Builder {
        program,
        instance,
        packs: Vec::new(),
        is_as_written: reader == Reader::Rustdoc,
        unplaced: inherited.clone(),
        declared: instance
            .sizes
            .iter()
            .chain(&instance.trees)
            .chain(instance.variables.iter().map(|(element, _)| element))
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
    let mut checks = Checks { marker, bounds: Vec::new(), blamed: Vec::new() };
    builder.check_packs(&export.ranks, &mut checks);
    builder.check_sizes(&names, &mut checks);
    let mut output = Output { instance, names: &names, exact: &exact, checks: &mut checks };
    let result = export.result.as_ref().map(|ty| owned(program, ty, &mut output));
    if reader != Reader::Compiler {
        // Only rustc reports a bound that fails, and they are slow to analyse and hard to read.
        checks = Checks { marker, bounds: Vec::new(), blamed: Vec::new() };
    }
    let Checks { bounds: checks, blamed, .. } = checks;
    let variant = export.variants.first().filter(|_| reader == Reader::Compiler);
    let statics =
        variant.into_iter().flat_map(|variant| &variant.entry.static_only).map(|&symbol| {
            format!("{}: {BOUNDS}::Static", names.size(&export.declared_size(program, symbol)))
        });
    let bounds = joined(
        chained(&checks)
            .map(|checks| format!("{checks}: {BOUNDS}::Holds"))
            .into_iter()
            .chain(statics),
    );
    let mut declared: Vec<_> = exact.0.values().map(|size| format!("{size}: rt::Dim")).collect();
    declared.sort();
    let own = instance.own.as_ref().map(|own| owned(program, own, &mut &exact));
    Signature {
        impl_generics: bounded(declared, true),
        generics: bounded(builder.generics, false),
        own,
        parameters,
        result,
        bounds,
        blamed,
        names,
    }
}

/// Whether a `&mut` parameter of this type takes any `InputMut`. With a `?` it takes only a `Tensor`,
/// which alone can change its size, and so it does with a `..S`, whose rank `InputMut` cannot check.
pub(super) fn is_input_mut(instance: &Instance, ty: &Ty) -> bool {
    let is_fixed = |size: &Size| !size.has_holes() && !instance.is_pack(size);
    matches!(ty, Ty::Tensor { shape, bare: false, .. } | Ty::Generic { shape, bare: false, .. }
        if shape.iter().all(is_fixed))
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
        let is_nested = matches!(ty, Ty::List(..) | Ty::Tuple(_));
        let is_input_mut = in_place && is_input_mut(self.instance, ty);
        let mut dim = Parameter { builder: self, subject, in_place, is_nested };
        match ty {
            // The `&mut` stands outside the bound, so that Rust reborrows the argument.
            Ty::Tensor { shape, .. } | Ty::Generic { shape, .. } if is_input_mut => {
                let element = element_name(program, ty.element().expect("it is a tensor"));
                format!(
                    "&mut (impl {BOUNDS}::InputMut<{element}, {}> + ?::core::marker::Sized)",
                    dim.shape(shape)
                )
            }
            _ if in_place || *ty == Ty::Generator => {
                format!("&mut {}", owned(program, ty, &mut dim))
            }
            Ty::Tensor { bare: true, .. } | Ty::Generic { bare: true, .. } | Ty::Size(_) => {
                owned(program, ty, &mut dim)
            }
            Ty::Tensor { shape, .. } | Ty::Generic { shape, .. } => {
                let element = element_name(program, ty.element().expect("it is a tensor"));
                format!("impl {BOUNDS}::Input<{element}, {}>", dim.shape(shape))
            }
            Ty::Tuple(parts) => format!(
                "({})",
                joined(parts.iter().map(|part| self.parameter(part, subject, false)))
            ),
            _ => format!("&{}", owned(program, ty, &mut dim)),
        }
    }

    /// The type parameter for a shape whose axis at `position` is a `..S`. For rustdoc it stands
    /// for the `..S` alone.
    fn pack_occurrence(&mut self, shape: &[Size], position: usize, subject: &str) -> String {
        let pack = shape[position].symbol().expect("it is a `..S`");
        let is_first = self.packs.iter().all(|earlier| earlier.pack != pack);
        let mut given = generic_name(self.program, pack);
        if self.is_as_written {
            self.generics.extend(is_first.then(|| format!("{given}: rt::Shape")));
            let (given, subject) = (given.clone(), subject.into());
            self.packs.extend(is_first.then_some(PackOccurrence {
                pack,
                given,
                subject,
                before: 0,
                after: 0,
            }));
            return generic_name(self.program, pack);
        }
        if !is_first {
            given += &format!("_{}", self.packs.len());
            while self.declared.contains(&given) {
                given.push('_');
            }
        }
        self.generics.push(format!("{given}: rt::Shape"));
        let (before, after) = (position, shape.len() - position - 1);
        for (axis, size) in shape.iter().enumerate().filter(|&(axis, _)| axis != position) {
            let (given, axis) = match axis < position {
                true => (pack_axis(&given, axis), axis as isize),
                false => (
                    format!("rt::dims::Last<{}>", trimmed(&given, 0, shape.len() - axis - 1)),
                    axis as isize - shape.len() as isize,
                ),
            };
            let (wanted, subject) = (size.clone(), subject.into());
            self.occurrences.push(Occurrence { wanted, given, subject, axis: Some(axis) });
        }
        self.packs.push(PackOccurrence {
            pack,
            given: given.clone(),
            subject: subject.into(),
            before,
            after,
        });
        given
    }

    /// The type parameter for one size of an argument.
    fn occurrence(&mut self, size: &Size, subject: &str, axis: Option<isize>) -> String {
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
            None => self.generics.push(format!("{given}: rt::Dim")),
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
            self.generics.push(format!("{}: rt::Dim", name(new)));
            let (wanted, subject) = (new.into(), String::new());
            self.occurrences.push(Occurrence { wanted, given: name(new), subject, axis: None });
        }
        names.size(size)
    }

    /// Each name is static if any of the places where it stands is.
    fn names(&self, exact: &Names) -> Names {
        let mut names =
            Names(self.unplaced.iter().map(|symbol| (*symbol, exact.0[symbol].clone())).collect());
        for this in &self.packs {
            let unify = |known| format!("rt::dims::UnifyShapes<{known}, {}>", this.axes());
            names.0.insert(this.pack, names.0.get(&this.pack).map_or(this.axes(), unify));
        }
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

    /// Each `..S` must have one of `ranks`, and the same axes wherever it stands.
    fn check_packs(&self, ranks: &RangeInclusive<usize>, checks: &mut Checks) {
        let rank = |shape: &str| format!("rt::dims::Rank<{shape}>");
        for this in &self.packs {
            let (given, fixed) = (rank(&this.given), this.before + this.after);
            let place = [(&*this.subject, None); 2];
            let first = self.packs.iter().find(|first| first.pack == this.pack).unwrap_or(this);
            let (least, most) = (ranks.start() + fixed, ranks.end() + fixed);
            if std::ptr::eq(first, this) {
                if least > 0 {
                    checks.add("RankAtLeast", [&given, &number(least as i128)], place);
                }
                if most < MAX_RANK {
                    checks.add("RankAtMost", [&given, &number(most as i128)], place);
                }
                continue;
            }
            let wanted = match fixed {
                0 => rank(&first.axes()),
                _ => format!("rt::dims::Sum<{}, {}>", rank(&first.axes()), number(fixed as i128)),
            };
            checks.add("RankIs", [&given, &wanted], place);
            for axis in 0..*ranks.end() {
                let [a, b] = [first, this].map(|at| pack_axis(&at.axes(), axis));
                let places =
                    [first, this].map(|at| (&*at.subject, Some((at.before + axis) as isize)));
                checks.add("Same", [&a, &b], places);
            }
        }
    }

    fn check_sizes(&self, names: &Names, checks: &mut Checks) {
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
    }
}
