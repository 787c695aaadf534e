//! What this CPU has: vector instructions, caches, prefetches and non-temporal stores.

mod caches;
mod dispatch;
pub(crate) mod non_temporal;
mod prefetch;
mod prefetch_queue;
#[cfg(test)]
mod tests;
mod vector;

pub(crate) use caches::{CACHE_LINE, caches};
pub(crate) use dispatch::{Angles, Compiled, baseline, has_widest_vectors, with_angles, with_simd};
pub use dispatch::{Math, outlined, vectorized};
#[cfg(feature = "half")]
pub(crate) use prefetch::prefetch_to_write;
pub(crate) use prefetch::{prefetch, prefetch_lines, prefetch_row};
pub(crate) use prefetch_queue::PrefetchQueue;
#[cfg(test)]
pub(crate) use tests::{at_this_level, for_each_level};
pub(crate) use vector::{
    MAX_LANES, Real, TILE_ROWS, Widths, array_of, load, magnitude_bits, store, tile_vectors,
    transpose, transpose_rows,
};
