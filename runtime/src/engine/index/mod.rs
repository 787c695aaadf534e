//! Kernels that index by data, or whose sizes depend on it.
//!
//! Ids are `i64`s that have passed [`require_ids`]. Given one that has not, a kernel stays within
//! its arrays and does not panic, but its result is unspecified.

mod across;
mod along;
mod bag;
mod bag_rows;
mod gather;
mod ids;
mod partition;
mod positions;
mod rows;
mod scatter;
mod totals;
mod walk;

#[cfg(test)]
mod tests;

pub use along::gather_along;
pub use bag::gather_sum;
pub use gather::gather;
pub use ids::require_ids;
pub use partition::partition;
pub(crate) use positions::counts_to_starts;
pub use positions::{partition_ids, repeat_ids, true_ids};
pub use scatter::{scatter, scatter_add, scatter_add_along};
