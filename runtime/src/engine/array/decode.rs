//! Bytes as numbers.

use super::word::uninit_words;
use crate::engine::{Array, DType, Out, Result, Site, copy};

/// Reads `bytes`, in row-major order, as the little-endian elements of `out`.
pub fn decode_raw<'o>(bytes: &Array<'_>, mut out: Out<'o>, _site: &Site) -> Result<Array<'o>> {
    assert_ne!(out.target.dtype, DType::Bool, "not every byte is a bool");
    let width = out.target.dtype.width();
    let memory = uninit_words::<u8>(&mut out);
    copy(bytes, Out::from_uninit(memory, bytes.shape()));
    if cfg!(target_endian = "big") {
        memory.chunks_exact_mut(width).for_each(<[_]>::reverse);
    }
    // SAFETY: `copy` wrote every byte, and any bits are a number.
    Ok(unsafe { out.assume_filled() })
}
