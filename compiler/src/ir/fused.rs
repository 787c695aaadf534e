//! The operations that fusion makes.

use super::{Axes, DType, MapFn, Number, Reduction, Source, Value};
use crate::size::{Size, Symbol};

/// One loop that computes an expression of its inputs at each index of `shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    /// In order of evaluation. The last is the expression's value.
    pub terms: Vec<(Term, DType)>,
    /// The inputs broadcast to it.
    pub shape: Vec<Size>,
    pub reduction: Option<(Reduction, Axes)>,
    /// The operations that were fused into it, in order.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Input(usize),
    Number(Number),
    /// A function of earlier terms.
    Apply(MapFn, Vec<usize>),
}

/// Roughly how many vector instructions these terms take.
pub(crate) fn cost<'a>(terms: impl IntoIterator<Item = &'a (Term, DType)>) -> u32 {
    let cost = |(term, _): &(Term, DType)| match term {
        Term::Apply(function, _) => function.cost(),
        _ => 0,
    };
    terms.into_iter().map(cost).sum()
}

/// Kernels of one shape, run as a few passes over each row while it is in cache.
///
/// Its arrays are numbered, and the number of one is its slot. The inputs come first, then the
/// outputs, and then the temporaries between passes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sweep {
    /// The inputs broadcast to this shape. An output has it too, or has one element for each row or column.
    pub shape: Vec<Size>,
    pub passes: Vec<Pass>,
    /// A bit for each slot that is constant along a row. Unless rows are folded, only scalars count.
    pub broadcast: u64,
    /// If its only output is several results concatenated along the last axis, how many.
    pub joined: Option<usize>,
    /// Those of all its kernels.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    /// The slot of each `Term::Input`.
    pub reads: Vec<usize>,
    pub terms: Vec<(Term, DType)>,
    pub outputs: Vec<PassOutput>,
}

/// Along the last axis, or down all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Across,
    Down,
}

/// A term that a pass stores or reduces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PassOutput {
    pub term: usize,
    pub fold: Option<(Reduction, Direction)>,
    pub slot: usize,
}

impl Pass {
    /// Roughly how many vector instructions one element takes.
    pub fn cost(&self, broadcast: u64) -> u32 {
        cost(
            self.terms
                .iter()
                .zip(self.varying(broadcast))
                .filter_map(|(term, varies)| varies.then_some(term)),
        )
    }

    /// Whether each term changes along a row. The others are computed once a row.
    pub fn varying(&self, broadcast: u64) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::new();
        for (term, _) in &self.terms {
            varies.push(match term {
                Term::Input(position) => broadcast >> self.reads[*position] & 1 == 0,
                Term::Number(_) => false,
                Term::Apply(_, operands) => operands.iter().any(|&operand| varies[operand]),
            });
        }
        varies
    }
}

impl Sweep {
    pub fn folds(&self, direction: Direction) -> bool {
        self.passes
            .iter()
            .flat_map(|pass| &pass.outputs)
            .any(|output| output.fold.is_some_and(|(_, own)| own == direction))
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
    /// All of the right operand of a matmul that sums over this many axes, packed once.
    Weights { summed: usize },
}

/// Whether an operand that broadcasts to `whole` has all of it. It compares only which sizes
/// are 1, since a parameter keeps its own names for sizes that are equal.
pub(crate) fn spans(operand: &[Size], whole: &[Size]) -> bool {
    operand.len() == whole.len() && operand.iter().zip(whole).all(|(a, b)| a.is(1) == b.is(1))
}

impl Kernel {
    /// Whether it is a map whose last input is there only to give its memory.
    pub fn leaves_last_unread(&self, inputs: &[Value]) -> bool {
        let is_unread = |last| self.terms.iter().all(|(term, _)| *term != Term::Input(last));
        self.reduction.is_none() && inputs.len().checked_sub(1).is_some_and(is_unread)
    }

    /// Makes one of its inputs the first, by a swap.
    pub fn move_to_front(&mut self, inputs: &mut [Value], position: usize) {
        inputs.swap(0, position);
        for (term, _) in &mut self.terms {
            if let Term::Input(index) = term
                && (*index == 0 || *index == position)
            {
                *index = position - *index;
            }
        }
    }

    /// Whether it has a function that is much slower on a processor without FMA, where rounding to an
    /// integer is no single instruction either.
    pub fn needs_fma(&self) -> bool {
        self.terms.iter().any(|(term, dtype)| match term {
            Term::Apply(MapFn::Floor | MapFn::Ceil | MapFn::Round, _) => true,
            Term::Apply(function, _) => dtype.is_float() && function.cost() > MapFn::Div.cost(),
            _ => false,
        })
    }
}
