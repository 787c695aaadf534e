//! The operations that fusion makes.

use super::{Axes, DType, MapFn, Number, Reduction};
use crate::size::{Size, Symbol};

/// One loop that computes an expression of its inputs at each index of `shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    /// In order of evaluation. The last is the expression's value.
    pub terms: Vec<(Term, DType)>,
    /// The inputs broadcast to it.
    pub shape: Vec<Size>,
    pub reduction: Option<(Reduction, Axes)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Input(usize),
    Number(Number),
    /// A function of earlier terms.
    Apply(MapFn, Vec<usize>),
}

impl Kernel {
    /// Roughly how many vector instructions one index takes.
    pub fn cost(&self) -> u32 {
        let cost = |(term, _): &(Term, DType)| match term {
            Term::Apply(function, _) => function.cost(),
            _ => 0,
        };
        self.terms.iter().map(cost).sum()
    }
}

/// Several steps that run on one cache-sized block of rows at a time.
///
/// The region has a parameter for each input, and a result for each output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rows {
    /// The leading sizes of every output.
    pub domain: Vec<Size>,
    /// Defined within the region as the block's sizes along the domain.
    pub block: Vec<Symbol>,
    /// What the region sees of each input.
    pub parts: Vec<Part>,
    /// The bytes that one row takes in each array.
    pub bytes: Vec<Size>,
    /// Roughly, the scalar operations for one row.
    pub work: Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// Cut along the domain's axes `missing..count`, which are its own first ones.
    Cut { missing: usize, count: usize },
    /// All of the right operand of a product that sums over this many axes, packed once.
    Weights { summed: usize },
}
