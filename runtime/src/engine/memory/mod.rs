//! Where memory comes from, and how much of it is kept between calls.
//!
//! | File | What it does |
//! |---|---|
//! | `limit` | Refuses an allocation that is too large, and words the error |
//! | `buffer` | Counts the owners of a block, which tells when it may be written in place |
//! | `pool` | Keeps each thread's idle blocks, so that the next call finds them warm |
//! | `packed` | Keeps copies of a tensor that are packed for kernels |
//! | `plans` | Keeps each thread's FFT plans |
//! | `store` | Holds those three kinds of memory under one bound, and evicts them |
//! | `scratch` | A kernel's working memory |

mod buffer;
mod limit;
mod packed;
#[cfg(feature = "fft")]
mod plans;
mod pool;
mod scratch;
mod store;

pub(crate) use buffer::{Buffer, HUGE_PAGE, Origin, recycle_vec, vec_with_capacity};
pub(crate) use limit::{admit, refusal};
pub use limit::{allocation_limit, set_allocation_limit};
pub use packed::WeightCache;
pub(crate) use packed::{LARGEST_PACKED, PackedKey, Packing};
#[cfg(feature = "fft")]
pub(crate) use plans::kept_plan;
pub(crate) use scratch::Scratch;
pub use store::{kept_memory, release_memory, set_kept_memory_limit};
