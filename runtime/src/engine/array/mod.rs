//! Strided arrays, and moving their elements about.
//!
//! An [`Array`] is always initialised. An [`Out`] may not be, and becomes an `Array` only by being
//! filled. Their fields are private to this folder, so no safe code elsewhere can break that.

mod axes;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod bytes;
mod copy;
mod decode;
mod interleave;
mod layout;
mod nest;
mod out;
mod strided_array;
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
pub use strided_array::Array;
pub(crate) use transfer::{Spans, Transfer};
pub use view::Axis;
pub use word::Word;
pub(crate) use word::{elements, uninit_words, with_word, words};
