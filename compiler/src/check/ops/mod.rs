//! The operations. Each has its signature, its line in the manual, its shape rule and its lowering
//! in one place, and most are a few lines over the primitives.

mod arguments;
mod arrange;
mod attention;
mod call;
mod create;
mod decompose;
mod dependent;
mod derivatives;
mod diagonals;
mod einsum;
mod einsum_order;
mod elementwise;
pub(crate) mod foreign;
mod fourier;
mod gradient;
pub(super) mod habits;
mod image;
mod index;
mod integers;
mod join;
mod linear;
mod losses;
mod moments;
mod neural;
mod pad;
mod pattern;
mod pool;
mod program;
mod random;
mod rearrange;
mod reduce;
mod rotary;
mod series;
mod shape;
mod statistics;

pub(super) use arguments::arrange;
pub(crate) use arguments::{WORDS, parameters};
pub(super) use call::Call;
pub(super) use habits::unknown;

use super::values::value::Val;
use crate::diagnostic::Result;

pub(crate) struct Operation {
    /// As the manual shows it. Parameters and their defaults are read from it.
    pub signature: &'static str,
    /// What it does, and the shape that it gives.
    pub summary: &'static str,
    /// The feature that brings its kernel, if it needs one.
    pub feature: Option<Feature>,
    lower: for<'a, 'g> fn(&mut Call<'a, 'g>) -> Result<Val<'g>>,
}

/// A Cargo feature of the runtime, which turns on one of the same name here.
#[derive(Clone, Copy)]
pub(crate) struct Feature {
    pub name: &'static str,
    is_on: bool,
}

impl Operation {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }
}

/// Declares a family's table. Each row is `"signature" "summary" => lowering;`. A first line of
/// `feature = "name";` is for all of them.
macro_rules! operations {
    (feature = $name:literal; $($rows:tt)*) => {
        operations!(@ Some(super::Feature { name: $name, is_on: cfg!(feature = $name) }); $($rows)*);
    };
    (@ $feature:expr; $($signature:literal $summary:literal => $lower:expr;)*) => {
        pub(super) const OPERATIONS: &[super::Operation] = &[$(super::Operation {
            signature: $signature,
            summary: $summary,
            feature: $feature,
            lower: $lower,
        }),*];
    };
    ($($rows:tt)*) => { operations!(@ None; $($rows)*); };
}
use operations;

pub(crate) const FAMILIES: [(&str, &[&[Operation]]); 14] = [
    ("Shape", &[shape::OPERATIONS]),
    ("Create", &[create::OPERATIONS]),
    ("Random", &[random::OPERATIONS]),
    ("Elementwise", &[elementwise::OPERATIONS]),
    ("Reduce", &[reduce::OPERATIONS, statistics::OPERATIONS]),
    ("Linear", &[linear::OPERATIONS, einsum::OPERATIONS]),
    ("Decompositions and systems", &[decompose::OPERATIONS]),
    ("Fourier transforms", &[fourier::OPERATIONS]),
    (
        "Arrange",
        &[
            arrange::OPERATIONS,
            rearrange::OPERATIONS,
            pad::OPERATIONS,
            diagonals::OPERATIONS,
            join::OPERATIONS,
        ],
    ),
    ("Index", &[index::OPERATIONS, series::OPERATIONS]),
    ("Data-dependent", &[dependent::OPERATIONS]),
    ("Neural", &[neural::OPERATIONS]),
    ("Image", &[image::OPERATIONS]),
    ("Gradients and lists", &[program::OPERATIONS, derivatives::OPERATIONS]),
];

pub(crate) fn all() -> impl Iterator<Item = &'static Operation> {
    FAMILIES.into_iter().flat_map(|(_, tables)| tables.iter().copied().flatten())
}

pub(crate) fn is_elementwise(name: &str) -> bool {
    elementwise::OPERATIONS.iter().any(|operation| operation.name() == name)
}

pub(crate) fn find(name: &str) -> Option<&'static Operation> {
    thread_local! {
        static BY_NAME: std::collections::HashMap<&'static str, &'static Operation> =
            all().map(|operation| (operation.name(), operation)).collect();
    }
    BY_NAME.with(|by_name| by_name.get(name).copied())
}
