//! Copying the diagonals of matrices that have any strides.

use crate::Element;
use crate::engine::array::Axes;
use crate::engine::threads::for_rows;
use crate::engine::{Array, Out, Result, Site};

/// The main diagonal of each square matrix along the last two axes.
pub fn diagonal<'o, T: Element>(x: &Array<'_>, mut out: Out<'o>, _: &Site) -> Result<Array<'o>> {
    let (last, strides) = (out.shape().len() - 1, x.layout().strides());
    assert!(x.dtype() == T::DTYPE && out.shape().iter().chain([&out.shape()[last]]).eq(x.shape()));
    let mut axes: Axes = x.layout().axes().take(last).collect();
    axes.push(out.shape()[last], strides[last].wrapping_add(strides[last + 1]));
    // Each element has a cache line of its own, which takes about a nanosecond.
    for_rows(out.as_uninit::<T>(), 1, axes.len, |first, out| {
        for run in axes.runs(first..first + out.len()) {
            for (at, out) in (0..).zip(&mut out[run.position..][..run.len]) {
                // SAFETY: `x` holds `T`s, and the offset is that of an element of a diagonal.
                out.write(unsafe {
                    x.data().cast::<T>().offset(run.offset + at * axes.step).read()
                });
            }
        }
    });
    // SAFETY: the tasks covered it.
    Ok(unsafe { out.assume_filled() })
}
