//! Sorting, and the kernels that rank or compare elements: `top_k`, `unique` and box suppression.

#[cfg(target_arch = "x86_64")]
mod bitonic;
mod lanes;
mod network;
mod order;
#[cfg(target_arch = "x86_64")]
mod quick;
mod radix;
mod suppress;
mod table;
mod top;
mod unique;

pub use lanes::{argsort, sort};
pub use suppress::non_max_suppression;
pub use top::top_ids;
pub use unique::unique;
