//! Types as Rust spells them, where each size is a `typenum` integer or `Dyn`.

use super::text::{element, joined};
use crate::check::{ItemId, ListKind, Program, Ty};
use crate::size::{Factor, Size, Symbol, Term};
use crate::static_size::LARGEST_NAMED;
use std::collections::HashMap;

pub(super) const DYN: &str = "rt::Dyn";

/// The Rust type that each name stands for. Any other symbol is `Dyn`.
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

impl Names {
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

/// The type of an owned value. `dim` spells each size, given its axis if it is a tensor's.
pub(super) fn owned(
    program: &Program,
    ty: &Ty,
    dim: &mut dyn FnMut(&Size, Option<usize>) -> String,
) -> String {
    match ty {
        Ty::Tensor { dtype, bare: true, .. } => element(*dtype),
        Ty::Tensor { dtype, shape, .. } => {
            format!(
                "rt::Tensor<{}, ({})>",
                element(*dtype),
                joined(shape.iter().enumerate().map(|(axis, size)| dim(size, Some(axis))))
            )
        }
        Ty::Size(_) => "::core::primitive::usize".into(),
        Ty::Tuple(parts) => {
            format!("({})", joined(parts.iter().map(|part| owned(program, part, dim))))
        }
        Ty::Struct(id, arguments) => {
            let argument = |argument: &Ty| match argument {
                Ty::Size(size) => dim(size, None),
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
        Ty::Opaque(name) => identifier(&program.graph.describe(*name)),
        Ty::Generator => "(impl rt::Rng + ?::core::marker::Sized)".into(),
        Ty::Function(_) | Ty::Never => "()".into(),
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
