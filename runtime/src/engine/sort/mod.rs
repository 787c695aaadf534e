//! Sorting, and the kernels that rank or compare elements.
//!
//! A *segment* is the elements along the sorted axis, at one index of the other axes.
//!
//! | File | What it does |
//! |---|---|
//! | `keys` | Turns elements of any type into unsigned keys with the same order |
//! | `segmented` | `sort` and `argsort`, which choose one of the next two |
//! | `network` | Sorts many short segments at once, one in each lane of a vector |
//! | `quicksort` | Sorts one segment, on several threads if it is long |
//! | `bitonic` | Sorts the short pieces of a quicksort in registers |
//! | `small` | Sorts a small static tensor on the stack |
//! | `select` | Finds the elements of given ranks, without a sort |
//! | `search` | `searchsorted`, `interp`, and the counts of a histogram |
//! | `table` | The binary searches of those three |
//! | `top_k` | Finds the greatest elements with a heap |
//! | `unique`, `hash_table` | Number distinct values |
//! | `non_max_suppression` | Chooses among overlapping boxes |

mod bitonic;
mod hash_table;
mod keys;
mod network;
mod non_max_suppression;
mod quicksort;
mod search;
mod segmented;
mod select;
mod small;
mod table;
#[cfg(test)]
mod tests;
mod top_k;
mod unique;

pub use non_max_suppression::non_max_suppression;
pub use search::{histogram, interp, search_left, search_right};
pub use segmented::{argsort, sort};
pub use select::order_statistics;
pub use small::{small_argsort, small_sort};
pub use top_k::top_k_ids;
pub use unique::unique;
