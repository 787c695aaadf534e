//! Kernels that index by data, or whose sizes depend on it.
//!
//! | File | What it does |
//! |---|---|
//! | `ids` | The bounds check of ids, and when to prefetch what they point to |
//! | `gather`, `gather_along` | PyTorch's `index_select` and `take_along_dim` |
//! | `scatter` | Their transposes, `index_add` and `scatter_add`, and `index_copy` |
//! | `accurate_sum` | Wider accumulators, for rows that a scatter adds to many times |
//! | `embedding_bag`, `embedding_bag_kernels` | Sums and means of gathered rows |
//! | `diagonal`, `pad` | Gathers whose ids follow from the shapes, and so are never stored |
//! | `positions` | `nonzero`, the ids of `repeat_interleave`, and a counting sort by id |
//! | `partition` | TensorFlow's `dynamic_partition` into a few parts |
//!
//! Ids are `i64`s that have passed [`require_ids`]. Given one that has not, a kernel stays within
//! its arrays and does not panic, but its result is unspecified.

mod accurate_sum;
mod diagonal;
mod embedding_bag;
mod embedding_bag_kernels;
mod gather;
mod gather_along;
mod ids;
mod pad;
mod partition;
mod positions;
mod scatter;
#[cfg(test)]
mod tests;

pub use diagonal::diagonal;
pub use embedding_bag::embedding_bag;
pub use gather::gather;
pub use gather_along::gather_along;
pub use ids::require_ids;
pub use pad::{Border, pad};
pub use partition::partition;
pub use positions::{nonzero, partition_ids, repeat_ids};
pub use scatter::{scatter, scatter_add, scatter_add_along};
