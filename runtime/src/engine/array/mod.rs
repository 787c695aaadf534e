//! Strided arrays, and moving their elements about.
//!
//! An [`Array`] is always initialised. An [`Out`] may not be, and becomes an `Array` only by being
//! filled. Their fields are private to this folder, so no safe code elsewhere can break that.
//!
//! | File | What it does |
//! |---|---|
//! | `strided_array`, `out` | The two types |
//! | `layout`, `view` | Sizes and strides, and views that change them |
//! | `indexer` | Single elements and small parts, for the loops of generated code |
//! | `word` | Elements as unsigned integers, for kernels that only move or compare them |
//! | `axes` | The rule for merging axes, and the offsets of one array's elements |
//! | `nest` | Loops over several arrays at once, cut into tiles |
//! | `copy` | `copy`, `concat` and `assign`, which share tiles among threads |
//! | `transfer` | The strided copy of one tile, which calls `rows` and `interleave` |
//! | `bytes`, `decode` | Arrays from and to raw bytes |

mod axes;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod bytes;
mod copy;
mod decode;
mod indexer;
mod interleave;
mod layout;
mod nest;
mod out;
mod rows;
mod strided_array;
#[cfg(test)]
pub(crate) mod tests;
mod transfer;
mod view;
mod word;

pub(crate) use axes::{Axes, StridedAxis, TABLE, Table, chunks, even_chunk};
pub use copy::{assign, concat, copy};
pub(crate) use copy::{update_view, write};
pub use decode::decode_raw;
pub(crate) use layout::{Layout, sort_axes};
pub(crate) use nest::{Loop, MAX_INPUTS, Nest, OUT, Patch, assert_broadcasts, stride_along};
pub use out::{Destination, Out};
pub(crate) use rows::{RowAddresses, copy_rows};
pub use strided_array::Array;
pub(crate) use transfer::{Spans, Transfer};
pub use view::Axis;
pub use word::Word;
pub(crate) use word::{elements, uninit_words, with_word, words};
