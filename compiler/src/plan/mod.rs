//! From checked IR to the loops that will run. No pass here loses a check, or changes a result by
//! more than its rounding.
//!
//! | Pass | What it does |
//! |---|---|
//! | `lent` | Finds the assignments that may overwrite the memory of a `&mut` argument |
//! | `simplify` | Folds, merges equal values, and drops the checks that inlining has proved |
//! | `prune` | Drops what nothing reads |
//! | `columns` | Holds the lists of small tensors that loops fill as tensors |
//! | `layout` | Keeps images channels-last from one convolution to the next |
//! | `sink` | Moves views and concatenations past the maps that they would keep apart |
//! | `hoist` | Moves checks early |
//! | `partition` | Makes a partition's positions, and the gathers by them, one pass |
//! | `narrow` | Lets kernels read narrow weights in place, and joins the `linear`s of one input |
//! | `fuse` | Joins maps and a reduction into one kernel |
//! | `epilogue` | Gives a channels-last convolution the kernel that follows it |
//! | `sweeps` | Joins kernels that walk the same rows into `passes`, and cuts those into `stages` |
//! | `rows` | Runs chains of kernels and matmuls on one block of rows at a time |
//! | `stores` | Makes the updates of small parts in a loop plain stores |
//! | `liveness` | Finds where each array is released |
//! | `buffers` | Chooses what is written in place, and what is allocated as a result |
//! | `small_lists` | Finds the lists that can be plain vectors |
//! | `prefetch` | Gives each large array of a sweep to a pass that prefetches it |

mod algebra;
mod buffers;
mod chain;
mod columns;
mod epilogue;
mod fuse;
mod hoist;
mod layout;
mod lent;
mod liveness;
mod narrow;
mod partition;
mod passes;
mod prefetch;
mod prune;
mod rows;
mod simplify;
mod sink;
mod small_lists;
mod split;
mod stages;
mod stores;
mod sweeps;

pub(crate) use buffers::{Buffers, InPlace};
pub(crate) use liveness::{LastUses, Liveness};
pub(crate) use prefetch::prefetches;
pub(crate) use small_lists::SmallLists;

use crate::ir::{Function, FunctionId, Graph, Inliner};

/// A block's functions, ready to be written.
#[derive(Default)]
pub(crate) struct Planned {
    /// One for each function that Rust can call, or none if the block has a mistake.
    pub entries: Vec<Plan>,
    /// The functions that stay calls.
    pub callees: Vec<(FunctionId, Plan)>,
}

/// One function's steps, and what becomes of their memory.
pub(crate) struct Plan {
    pub function: Function,
    pub liveness: Liveness,
    pub buffers: Buffers,
    pub small_lists: SmallLists,
}

/// `inliner` has the functions that it calls. If Rust calls it, `returned` is the number of its
/// results that Rust gets. The others are the new values of `&mut` arguments.
pub(crate) fn plan(
    graph: &Graph,
    inliner: &Inliner,
    mut function: Function,
    returned: Option<usize>,
) -> Plan {
    // Any parameter of a callee may hold memory that was lent to its caller.
    if returned.is_none() || !function.lent.is_empty() {
        lent::mark(graph, inliner, &mut function);
    }
    let mut body = simplify::simplify(graph, &function.body);
    prune::prune(graph, &mut body);
    if layout::keep_channels_last(graph, &mut body) {
        body = simplify::simplify(graph, &body);
        prune::prune(graph, &mut body);
    }
    columns::store_as_columns(graph, &mut body);
    body.rewrite(&mut |region| {
        sink::sink(graph, region);
        hoist::hoist_checks(inliner, region);
    });
    body = simplify::simplify(graph, &body);
    body.rewrite(&mut simplify::end_recalls);
    body.rewrite(&mut |region| partition::join_gathers(graph, region));
    prune::prune(graph, &mut body);
    body.rewrite(&mut |region| narrow::join_linears(graph, region));
    body.rewrite(&mut |region| fuse::fuse(graph, region));
    body.rewrite(&mut |region| epilogue::attach(graph, region));
    body.rewrite(&mut |region| sweeps::join(graph, region));
    let lent = function.lent_parameters();
    body.rewrite(&mut |region| rows::group(graph, region, &lent));
    stores::store_in_place(graph, &mut body);
    lent::offer_unread(graph, &mut body, &lent);
    let function = Function { body, ..function };
    let liveness = Liveness::of(graph, &function.body, &function.body.parameters);
    let buffers = Buffers::assign(graph, &function, &liveness, returned);
    let small_lists = small_lists::find(graph, &function.body);
    Plan { function, liveness, buffers, small_lists }
}
