//! Reading one element for each id.

use super::ids::{assert_spliced, clamp, row_nanoseconds};
use crate::Element;
use crate::engine::array::{Axes, elements};
use crate::engine::threads::for_rows;
use crate::engine::{Array, Out, Result, Site};

/// NumPy's `take_along_axis`. `ids` has the shape of `out`, and so has `x` except along `axis`.
pub fn gather_along<'o, T: Element>(
    x: &Array<'_>,
    ids: &Array<'_>,
    axis: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!((x.dtype(), ids.shape()), (out.dtype(), out.shape()));
    assert_eq!(x.dtype(), T::DTYPE);
    assert_spliced(x.shape(), axis, &ids.shape()[axis..=axis], ids.shape());
    if x.layout().len() == 0 || ids.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }
    let ids = ids.row_major(site)?;
    // For each id, where the element would be if the id were 0.
    let strides = (0..).zip(x.layout().strides()).map(|(at, &s)| if at == axis { 0 } else { s });
    let origins: Axes = ids.shape().iter().copied().zip(strides).collect();
    let time = row_nanoseconds(origins.len, size_of::<T>() + size_of::<i64>());
    for_rows(out.as_uninit::<T>(), 1, time, |first, out| {
        let (last, stride) = (x.shape()[axis] - 1, x.layout().strides()[axis]);
        let (ids, data, step) =
            (&elements::<i64>(&ids)[first..], x.data().cast::<T>(), origins.step);
        // SAFETY: `x` holds `T`s, and each offset below is within it along every axis.
        let read = move |offset: isize| unsafe { data.offset(offset).read() };
        for run in origins.runs(first..first + out.len()) {
            let pairs = out[run.position..][..run.len].iter_mut().zip(&ids[run.position..]);
            // Along a contiguous last axis, a loop of its own measured 1.15 to 1.3 times as fast.
            if (step, stride) == (0, 1) {
                pairs.for_each(|(out, &id)| {
                    _ = out.write(read(run.offset + clamp(id, last) as isize))
                });
                continue;
            }
            for (i, (out, &id)) in (0..).zip(pairs) {
                out.write(read(run.offset + i * step + clamp(id, last) as isize * stride));
            }
        }
    });
    // SAFETY: the tasks covered it.
    Ok(unsafe { out.assume_filled() })
}
