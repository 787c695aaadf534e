//! Arrays as bytes, for files.

use crate::engine::{Array, DType, Out, Result, threads};
use std::mem::MaybeUninit;
use std::sync::Mutex;

/// A piece stays in cache between being zeroed and being filled.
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
    /// Has `fill` write the memory piece by piece. Most of the time goes to touching fresh pages,
    /// which several threads do at once. A `bool` is true for any byte but 0.
    pub(crate) fn fill_bytes(self, fill: &Fill<'_>) -> Result<Array<'static>> {
        let Array { data, dtype, layout, .. } = self.target;
        // SAFETY: the memory is exclusive and row-major, and `self` owns it, so nothing reads it
        // after a failure.
        let memory: &mut [MaybeUninit<u8>] = unsafe {
            std::slice::from_raw_parts_mut(data.cast().as_ptr(), layout.len() * dtype.width())
        };
        let fill_piece = |number: usize, piece: &mut [MaybeUninit<u8>]| {
            piece.fill(MaybeUninit::new(0));
            // SAFETY: the piece has just been initialised.
            let piece = unsafe { &mut *(std::ptr::from_mut(piece) as *mut [u8]) };
            let failure = fill(number * PIECE_ELEMENTS, piece).err();
            if dtype == DType::Bool {
                piece.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            failure
        };
        let pieces = memory.chunks_mut(PIECE_ELEMENTS * dtype.width());
        let pieces: Vec<_> = pieces.map(|piece| Mutex::new((piece, None))).collect();
        threads::for_each(pieces.len(), layout.len(), &|number| {
            let (piece, failure) = &mut *pieces[number].lock().expect("one task for each piece");
            *failure = fill_piece(number, piece);
        });
        let failure = pieces.into_iter().find_map(|piece| piece.into_inner().expect("no panic").1);
        match failure {
            Some(error) => Err(error),
            // SAFETY: every piece was written, and any bytes are a number.
            None => Ok(unsafe { self.assume_filled() }),
        }
    }
}
