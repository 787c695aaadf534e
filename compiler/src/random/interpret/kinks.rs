//! Which side of each kink or jump a run is on.
//!
//! Comparing one-sided differences would miss two kinks that cancel, as in `relu(x) - relu(-x)` at 0,
//! where the rules for ties rightly give another number than the derivative.

use super::element::order;
use super::primitives::argsort;
use super::tensor::Tensor;
use crate::ir::MapFn::{Abs, Ceil, Floor, FloorDiv, Maximum, Minimum, Round, Sign};
use crate::ir::{Number, Op, Reduction, Routine};
use std::hash::{Hash, Hasher};

/// Adds to the hash each choice that one primitive made by looking at floats.
pub(super) fn note_sides(hash: &mut impl Hasher, op: &Op, x: &[&Tensor], result: &Tensor) {
    if !x.iter().any(|x| x.dtype.is_float()) {
        return;
    }
    match *op {
        _ if !result.dtype.is_float() => result.data.hash(hash),
        Op::Map(Floor | Ceil | Round | Sign | FloorDiv) => result.data.hash(hash),
        Op::Map(Abs) => x[0].data.iter().for_each(|&a| order(a, Number::float(0.0)).hash(hash)),
        Op::Map(Maximum | Minimum) => {
            let [first, second] = [x[0], x[1]].map(|x| x.stretched(&result.shape));
            for (i, j) in first.into_iter().zip(second) {
                order(x[0].data[i], x[1].data[j]).hash(hash);
            }
        }
        Op::Reduce(Reduction::Max | Reduction::Min, axes) => {
            for (lane, &best) in x[0].lanes(|axis| axes.contains(axis)).iter().zip(&result.data) {
                lane.iter().for_each(|&at| order(x[0].data[at], best).hash(hash));
            }
        }
        Op::Routine(Routine::Sort { axis, descending }) => {
            argsort(x[0], axis, descending).data.hash(hash)
        }
        Op::Routine(Routine::OrderStatistics) => {
            argsort(x[0], x[0].shape.len() - 1, false).data.hash(hash)
        }
        _ => {}
    }
}
