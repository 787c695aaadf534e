//! The drivers of fused loops.

pub(crate) mod parallel;

use super::{Array, Out};

/// Copies `source` in row-major order. `out` has as many elements.
pub fn copy<'o>(source: &Array<'_>, out: Out<'o>) -> Array<'o> {
    assert_eq!((source.dtype, source.layout.len()), (out.target.dtype, out.target.layout.len()));
    let width = source.dtype.width();
    for index in 0..source.layout.len() {
        let (mut rest, mut offset) = (index, 0);
        for (size, stride) in source.layout.axes().rev() {
            offset += (rest % size) as isize * stride;
            rest /= size;
        }
        // SAFETY: both indices are within their layouts.
        unsafe {
            let from = source.data.offset(offset * width as isize);
            from.copy_to_nonoverlapping(out.target.data.add(index * width), width);
        }
    }
    // SAFETY: the loop wrote every element.
    unsafe { out.assume_filled() }
}
