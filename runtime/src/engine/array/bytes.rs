//! Arrays as bytes, for files.

use super::word::uninit_words;
use crate::element::BLOCK;
use crate::engine::threads::try_for_rows;
use crate::engine::{Array, DType, Out, Result};
use std::mem::MaybeUninit;

/// A piece is long enough to pay for a system call, and short enough to stay in the L2 cache
/// between being zeroed and being filled.
const PIECE_ELEMENTS: usize = 1 << 16;

/// Fills the bytes of the elements that begin at an index.
type Fill<'f> = dyn Fn(usize, &mut [u8]) -> Result<()> + Sync + 'f;

impl Array<'_> {
    /// The elements, in the machine's byte order. Panics unless they are row-major.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        assert!(self.layout.is_row_major());
        let len = self.layout.len() * self.dtype.width();
        // SAFETY: the elements are consecutive, and no element type has padding.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), len) }
    }
}

impl Out<'static> {
    /// Has `fill` write the memory piece by piece, on several threads unless `in_order`. A `bool`
    /// is true for any byte but 0.
    pub(crate) fn fill_bytes(mut self, in_order: bool, fill: &Fill<'_>) -> Result<Array<'static>> {
        let (dtype, piece_bytes) =
            (self.dtype(), PIECE_ELEMENTS / BLOCK * self.dtype().block_bytes());
        // Most of the time goes to page faults, at about a nanosecond for each element.
        let time = if in_order { 0 } else { dtype.logical_size(self.layout().len()) };
        try_for_rows(uninit_words::<u8>(&mut self), piece_bytes, time, |first, pieces| {
            for (number, piece) in (first..).zip(pieces.chunks_mut(piece_bytes)) {
                piece.fill(MaybeUninit::new(0));
                // SAFETY: the piece has just been initialised.
                let piece = unsafe { &mut *(std::ptr::from_mut(piece) as *mut [u8]) };
                fill(number * PIECE_ELEMENTS, piece)?;
                if dtype == DType::Bool {
                    piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                }
            }
            Ok(())
        })?;
        // SAFETY: every piece was written, and any bytes are a number.
        Ok(unsafe { self.assume_filled() })
    }
}
