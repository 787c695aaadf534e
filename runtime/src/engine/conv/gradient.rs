//! The gradients of a convolution.

use super::patch::Job;
use super::shape::{Convolution, Shape, Side};
use super::{correlate, forward, im2col};
use crate::engine::Axis::{Walk, Whole};
use crate::engine::cpu::Widths;
use crate::engine::{Array, DType, Destination, Out, Result, Site, assign};

/// The gradient of [`convolve`](super::convolve) by `w`, whose shape `out` has. A tap's rounding
/// error is relative to the products that it sums, taking each pixel at its largest channel.
pub fn convolve_weight_gradient<'o>(
    x: &Array<'_>,
    gradient: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let Some(shape) = Shape::checked(
        [x.dtype(), out.dtype(), gradient.dtype()],
        [x.shape(), out.shape(), gradient.shape()],
        geometry,
    ) else {
        return Ok(out.zeroed().into_array());
    };
    if x.dtype() == DType::F32 {
        let (x, y) = (x.row_major(site)?, gradient.row_major(site)?);
        let nanoseconds = y.layout().len().saturating_mul(shape.channels * shape.taps() + 16) / 64;
        let (x, y) = (x.data().cast().as_ptr(), y.data().cast().as_ptr());
        let job = Job { shape, x, y, widths: Widths::of::<f32>(), nanoseconds, only: None, site };
        // SAFETY: the arrays are row-major and have the job's shape. Success fills the result.
        unsafe {
            if correlate::run(&job, out.data().cast().as_ptr())? {
                return Ok(out.assume_filled());
            }
        }
    }
    im2col::weight_gradient(x, gradient, &shape, out, site)
}

/// The gradient of [`convolve`](super::convolve) by `x`, whose shape `out` has.
///
/// Pixels that lie whole strides apart are read by the same taps. So each such set of them is a
/// convolution of `gradient` with those taps, reversed, and with a stride of 1.
pub fn convolve_input_gradient<'o>(
    gradient: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let Some(shape) = Shape::checked(
        [out.dtype(), w.dtype(), gradient.dtype()],
        [out.shape(), w.shape(), gradient.shape()],
        geometry,
    ) else {
        return Ok(out.zeroed().into_array());
    };
    let Shape { groups, channels, filters, sides: [down, across], .. } = shape;
    let fill = |phases: [Phase; 2], out: Out<'o>| {
        let [g, c, f] = [groups, channels, filters].map(|size| size as i64);
        let [rows, columns] = [0, 1].map(|axis| {
            Walk(axis + 2, phases[axis].side.taps as i64, -(phases[axis].tap_step as i64))
        });
        let starts = [0, 1].map(|axis| (axis + 2, phases[axis].last_tap as i64));
        let w = w.view(&starts, &[Walk(0, g, f), Whole(1), Walk(0, f, 1), rows, columns]);
        let w = w.reshape(&[g * c, f, w.extent(3), w.extent(4)], site)?;
        let sides = phases.map(|phase| phase.side);
        forward(
            gradient,
            &w,
            &Shape { channels: filters, filters: channels, sides, ..shape },
            out,
            site,
        )
    };
    if down.stride == 1 && across.stride == 1 {
        let phases = shape.sides.map(|side| Phase::all(side).next().expect("a first tap"));
        return fill(phases, out);
    }
    let (dtype, images, planes) = (w.dtype(), out.extent(0), out.extent(1));
    let mut out = out.zeroed();
    for rows in Phase::all(down) {
        for columns in Phase::all(across) {
            let [height, width] = [rows, columns].map(|phase| phase.side.output as i64);
            let part = Out::temporary(dtype, &[images, planes, height, width], site)?;
            let part = fill([rows, columns], part)?;
            let starts = [(2, rows.first as i64), (3, columns.first as i64)];
            let steps = [Walk(2, height, down.stride as i64), Walk(3, width, across.stride as i64)];
            let target = assign(&starts, &[Whole(0), Whole(1), steps[0], steps[1]], &part, out);
            out = Out::over(target, Destination::Temporary, site)?;
        }
    }
    Ok(out.into_array())
}

/// Along one axis, the pixels that lie whole strides after `first`, and the taps that read them.
#[derive(Clone, Copy)]
struct Phase {
    first: usize,
    last_tap: usize,
    tap_step: usize,
    /// From the gradient of the result to that of these pixels.
    side: Side,
}

impl Phase {
    /// The phases that have both pixels and taps.
    fn all(side: Side) -> impl Iterator<Item = Self> {
        let Side { input, output, taps, stride, dilation, padding } = side;
        let repeats = |step: &usize| (step * dilation).is_multiple_of(stride);
        let tap_step = (1..taps).find(repeats).unwrap_or(taps);
        (taps - tap_step..taps).filter_map(move |last_tap| {
            let position = (last_tap * dilation) as isize - padding;
            let first = position.rem_euclid(stride as isize) as usize;
            let taps = last_tap / tap_step + 1;
            let side = Side {
                input: output,
                output: input.saturating_sub(first).div_ceil(stride),
                taps,
                stride: 1,
                dilation: if taps == 1 { 1 } else { tap_step * dilation / stride },
                padding: position.div_euclid(stride as isize),
            };
            (first < input).then_some(Self { first, last_tap, tap_step, side })
        })
    }
}
