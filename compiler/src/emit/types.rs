//! Types as Rust spells them, where each size is a `typenum` integer or `Dyn`.

use super::text::{element, joined};
use crate::check::{Element, ItemId, ListKind, Program, Ty};
use crate::size::{Factor, Size, Symbol, Term};
use crate::static_size::LARGEST_NAMED;
use std::collections::HashMap;

pub(super) const DYN: &str = "rt::Dyn";

/// The Rust type that each name stands for. That of a `..S` is a shape. Any other symbol is `Dyn`.
#[derive(Default)]
pub(super) struct Names(pub HashMap<Symbol, String>);

/// Begins the word that stands for a number with no name in typenum, until it is replaced.
pub(super) const LARGE_NUMBER: &str = "__number_";

pub(super) fn number(value: i128) -> String {
    if value > LARGEST_NAMED.into() {
        format!("{LARGE_NUMBER}{value}")
    } else {
        binary_number(value)
    }
}

pub(super) fn binary_number(value: i128) -> String {
    match value {
        ..=0 => "rt::dims::UTerm".into(),
        _ if value <= LARGEST_NAMED.into() => format!("rt::typenum::U{value}"),
        _ => format!("rt::dims::UInt<{}, rt::dims::B{}>", binary_number(value / 2), value % 2),
    }
}

/// The word that stands for a struct's path, until it is replaced with the user's own tokens.
pub(super) fn struct_word(id: ItemId) -> String {
    format!("__struct_{}_{}", id.unit, id.index)
}

/// How the sizes in a type are spelled.
pub(super) trait Spelling {
    /// `axis` is `None` for an argument of a struct, and negative after a `..S`.
    fn size(&mut self, size: &Size, axis: Option<isize>) -> String;

    /// The type of all the axes of a tensor.
    fn shape(&mut self, shape: &[Size]) -> String {
        self.fixed_shape(shape)
    }

    /// The same for a shape without `..S`.
    fn fixed_shape(&mut self, shape: &[Size]) -> String {
        format!("({})", joined((0..).zip(shape).map(|(axis, size)| self.size(size, Some(axis)))))
    }

    /// The same where the axis at `position` is a `..S`, whose type is `pack`.
    fn shape_around(&mut self, shape: &[Size], position: usize, mut pack: String) -> String {
        for (axis, size) in shape[..position].iter().enumerate().rev() {
            pack = format!("rt::dims::Prepend<{pack}, {}>", self.size(size, Some(axis as isize)));
        }
        for (axis, size) in shape.iter().enumerate().skip(position + 1) {
            let from_end = axis as isize - shape.len() as isize;
            pack = format!("rt::dims::Append<{pack}, {}>", self.size(size, Some(from_end)));
        }
        pack
    }
}

impl Spelling for &Names {
    fn size(&mut self, size: &Size, _: Option<isize>) -> String {
        Names::size(self, size)
    }
}

/// A shape without its first `before` axes and its last `after`.
pub(super) fn trimmed(shape: &str, before: usize, after: usize) -> String {
    let cuts = std::iter::repeat_n("Tail", before).chain(std::iter::repeat_n("Init", after));
    cuts.fold(shape.into(), |shape, cut| format!("rt::dims::{cut}<{shape}>"))
}

/// The size of one axis of a shape, or `Dyn` if it has no such axis.
pub(super) fn pack_axis(shape: &str, axis: usize) -> String {
    format!("rt::dims::First<{}>", trimmed(shape, axis, 0))
}

/// The type parameter for a name that the user declared.
pub(super) fn generic_name(program: &Program, name: Symbol) -> String {
    // The one axis of a `..S` is described as `S[0]`.
    identifier(program.graph.describe(name).trim_end_matches("[0]"))
}

pub(super) fn element_name(program: &Program, of: Element) -> String {
    match of {
        Element::Known(dtype) => element(dtype),
        Element::Variable(name, _) => generic_name(program, name),
    }
}

impl Names {
    /// Each name stands for the type parameter of that name.
    pub fn as_declared(program: &Program, names: &[Symbol]) -> Self {
        Self(names.iter().map(|&name| (name, generic_name(program, name))).collect())
    }

    pub fn size(&self, size: &Size) -> String {
        if size.mentions(|symbol| !self.0.contains_key(&symbol)) {
            return DYN.into();
        }
        match self.sides(size) {
            (sum, None) => sum,
            (sum, Some(taken)) => format!("rt::dims::Diff<{sum}, {taken}>"),
        }
    }

    /// What a size adds, and what it subtracts if anything.
    pub fn sides(&self, size: &Size) -> (String, Option<String>) {
        let combine = |operator: &'static str| {
            move |a: String, b: String| format!("rt::dims::{operator}<{a}, {b}>")
        };
        let term = |Term { factors, coefficient }: &Term| {
            let factors = factors.iter().map(|factor| match factor {
                Factor::Symbol(symbol) => self.0.get(symbol).map_or(DYN.into(), String::clone),
                Factor::Quotient(a, b) => combine("Quot")(self.size(a), self.size(b)),
                Factor::Product(a, b) => combine("Prod")(self.size(a), self.size(b)),
            });
            let magnitude = coefficient.saturating_abs();
            factors
                .chain((magnitude != 1).then(|| number(magnitude)))
                .reduce(combine("Prod"))
                .unwrap_or_else(|| number(1))
        };
        let side = |sign: i128| {
            size.terms()
                .iter()
                .filter(|term| term.coefficient.signum() == sign)
                .map(term)
                .reduce(combine("Sum"))
        };
        (side(1).unwrap_or_else(|| number(0)), side(-1))
    }
}

/// The type of an owned value.
pub(super) fn owned(program: &Program, ty: &Ty, dim: &mut dyn Spelling) -> String {
    match ty {
        Ty::Tensor { shape, bare, .. } | Ty::Generic { shape, bare, .. } => {
            let element = element_name(program, ty.element().expect("it is a tensor"));
            if *bare { element } else { format!("rt::Tensor<{element}, {}>", dim.shape(shape)) }
        }
        Ty::Element(element) => element_name(program, *element),
        Ty::Size(_) => "::core::primitive::usize".into(),
        Ty::Tuple(parts) => {
            format!("({})", joined(parts.iter().map(|part| owned(program, part, dim))))
        }
        Ty::Struct(id, arguments) => {
            let argument = |argument: &Ty| match argument {
                Ty::Size(size) => dim.size(size, None),
                tree => owned(program, tree, dim),
            };
            format!("{}<{}>", struct_word(*id), joined(arguments.iter().map(argument)))
        }
        Ty::List(kind, element) => {
            let element = owned(program, element, dim);
            match kind {
                ListKind::Packed => element,
                ListKind::Option => format!("::core::option::Option<{element}>"),
                ListKind::Array(len) if len.constant().is_some() => {
                    format!("[{element}; {}]", program.show_size(len))
                }
                _ => format!("::std::vec::Vec<{element}>"),
            }
        }
        Ty::Opaque(name) => generic_name(program, *name),
        Ty::Generator => "(impl rt::Rng + ?::core::marker::Sized)".into(),
        // Only an alias has one.
        Ty::Function(parts) => {
            let spell = |part: &Ty| match part {
                Ty::Generator => "&mut dyn rt::Rng".into(),
                _ => owned(program, part, dim),
            };
            let mut parts: Vec<_> = parts.iter().map(spell).collect();
            let result = parts.pop().unwrap_or_default();
            format!("fn({}) -> {result}", joined(parts))
        }
        Ty::Never => "()".into(),
    }
}

/// A user's name as an identifier, even if it is a keyword or the runtime's.
pub(super) fn identifier(name: &str) -> String {
    if name.starts_with(char::is_uppercase) {
        name.into()
    } else {
        format!("{}_", name.to_uppercase())
    }
}
