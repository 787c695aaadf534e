//! Kernels that index by data, or whose sizes depend on it.
//!
//! Ids are `i64`s that have passed [`require_ids`]. Given one that has not, a kernel stays within
//! its arrays and does not panic, but its result is unspecified.

mod across;
mod along;
mod bag;
mod bag_rows;
#[cfg(target_arch = "x86_64")]
mod bitonic;
mod decode;
mod gather;
mod ids;
mod network;
mod order;
mod partition;
mod philox;
mod positions;
#[cfg(target_arch = "x86_64")]
mod quick;
mod radix;
mod random;
mod rows;
mod scatter;
mod scratch;
mod sort;
mod suppress;
mod table;
mod tasks;
mod top;
mod totals;
mod unique;
mod unpool;
mod walk;
mod word;

#[cfg(test)]
mod tests;

pub use along::gather_along;
pub use bag::gather_sum;
pub use decode::decode_raw;
pub use gather::gather;
pub use ids::require_ids;
pub use partition::partition;
pub use positions::{partition_ids, repeat_ids, true_ids};
pub use rand::Rng;
pub use random::{Generator, permutation, random_gamma, random_normal, random_uniform};
pub use scatter::{scatter, scatter_add, scatter_add_along};
pub use sort::{argsort, sort};
pub use suppress::non_max_suppression;
pub use top::top_ids;
pub use unique::unique;
pub use unpool::unpool;
pub use word::Word;
