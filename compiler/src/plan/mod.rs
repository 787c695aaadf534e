//! From checked IR to the loops that will run. No pass here loses a check, or changes a result by
//! more than its rounding.
//!
//! | Pass | What it does |
//! |---|---|
//! | `lent` | Finds the assignments that may overwrite the memory of a `&mut` argument |
//! | `simplify` | Folds, merges equal values, and drops the checks that inlining has proved |
//! | `prune` | Drops what nothing reads |
//! | `sink` | Moves views and concatenations past the maps that they would keep apart |
//! | `hoist` | Moves checks early |
//! | `deal` | Makes a partition's positions, and the gathers by them, one pass |
//! | `fuse` | Joins maps and a reduction into one kernel |
//! | `sweeps` | Joins kernels that walk the same rows into `passes`, and cuts those into `stages` |
//! | `rows` | Runs chains of kernels and products on one block of rows at a time |

mod algebra;
mod chain;
mod deal;
mod fuse;
mod hoist;
mod lent;
mod passes;
mod prune;
mod rows;
mod simplify;
mod sink;
mod split;
mod stages;
mod sweeps;

use crate::ir::{Function, FunctionId, Graph, Inliner};

/// A block's functions, ready to be written.
#[derive(Default)]
pub(crate) struct Planned {
    /// One for each function that Rust can call, or none if the block has a mistake.
    pub entries: Vec<Function>,
    /// The functions that stay calls.
    pub callees: Vec<(FunctionId, Function)>,
}

/// `inliner` has the functions that it calls. An entry is one that Rust calls.
pub(crate) fn plan(
    graph: &Graph,
    inliner: &Inliner,
    mut function: Function,
    is_entry: bool,
) -> Function {
    // Any parameter of a callee may hold memory that was lent to its caller.
    if !is_entry || !function.lent.is_empty() {
        lent::mark(graph, inliner, &mut function);
    }
    let mut body = simplify::simplify(graph, &function.body);
    prune::prune(graph, &mut body);
    body.rewrite(&mut |region| {
        sink::sink(graph, region);
        hoist::hoist_checks(region);
    });
    body = simplify::simplify(graph, &body);
    body.rewrite(&mut |region| deal::deal_rows(graph, region));
    prune::prune(graph, &mut body);
    body.rewrite(&mut |region| fuse::fuse(graph, region));
    body.rewrite(&mut |region| sweeps::join(graph, region));
    let lent = function.lent_parameters();
    body.rewrite(&mut |region| rows::group(graph, region, &lent));
    Function { body, ..function }
}
