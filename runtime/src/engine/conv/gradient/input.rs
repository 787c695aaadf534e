//! The gradient by the input, which is a transposed convolution.

use crate::engine::Axis::{Walk, Whole};
use crate::engine::conv::{ConvAxis, ConvMethod, ConvShape, Convolution, ForwardConv, Widening};
use crate::engine::math::Narrow;
use crate::engine::{Array, Destination, Out, Result, Site, assign};

/// The gradient of [`conv2d`](crate::engine::conv2d) by `x`, whose shape `out` has.
///
/// Pixels that lie whole strides apart are read by the same taps. So the gradient of each such
/// phase is a convolution of `gradient` with those taps, reversed, and with a stride of 1.
pub fn conv2d_input_gradient<'o>(
    gradient: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    by_phases(gradient, (w, None), geometry, out, site)
}

/// As [`conv2d_input_gradient`] in `f32`, where `w` holds `W`s.
pub fn conv2d_input_gradient_widening<'o, W: Narrow>(
    gradient: &Array<'_>,
    w: &Array<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    by_phases(gradient, (w, Some(Widening::of::<W>())), geometry, out, site)
}

fn by_phases<'o>(
    gradient: &Array<'_>,
    (w, widening): (&Array<'_>, Option<Widening>),
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (dtype, shapes) = (out.dtype(), [out.shape(), w.shape(), gradient.shape()]);
    let dtypes = [dtype, Widening::dtype_read(widening, w), gradient.dtype()];
    let Some(shape) = ConvShape::checked(dtypes, shapes, geometry) else {
        return Ok(out.zeroed().into_array());
    };
    let ConvShape { groups, channels, filters, axes: [down, across], .. } = shape;
    let convolve_phase = |phases: [InputPhase; 2], out: Out<'o>| {
        let [g, c, f] = [groups, channels, filters].map(|size| size as i64);
        let [rows, columns] =
            [0, 1].map(|i| Walk(i + 2, phases[i].axis.taps as i64, -(phases[i].tap_step as i64)));
        let starts = [0, 1].map(|i| (i + 2, phases[i].last_tap as i64));
        let w = w.view(&starts, &[Walk(0, g, f), Whole(1), Walk(0, f, 1), rows, columns]);
        let w = w.reshape(&[g * c, f, w.extent(3), w.extent(4)], site)?;
        let axes = phases.map(|phase| phase.axis);
        let shape = ConvShape { channels: filters, filters: channels, axes, ..shape };
        let conv =
            ForwardConv { x: gradient, w: &w, widening, shape: &shape, epilogue: None, site };
        conv.run(ConvMethod::choose(&shape, dtype), out)
    };
    if down.stride == 1 && across.stride == 1 {
        let phases = shape.axes.map(|axis| InputPhase::all(axis).next().expect("a first tap"));
        return convolve_phase(phases, out);
    }
    // Some pixels may be read by no tap. Zeroing all costs 1% of a dense layer's time.
    let (images, planes, mut out) = (out.extent(0), out.extent(1), out.zeroed());
    for rows in InputPhase::all(down) {
        for columns in InputPhase::all(across) {
            let [height, width] = [rows, columns].map(|phase| phase.axis.output as i64);
            let part = Out::temporary(dtype, &[images, planes, height, width], site)?;
            let part = convolve_phase([rows, columns], part)?;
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
struct InputPhase {
    first: usize,
    /// The taps lie `tap_step` apart, and end with `last_tap`.
    last_tap: usize,
    tap_step: usize,
    /// The convolution that leads from the gradient of the result to that of these pixels.
    axis: ConvAxis,
}

impl InputPhase {
    /// The phases that have both pixels and taps.
    fn all(axis: ConvAxis) -> impl Iterator<Item = Self> {
        let ConvAxis { input, output, taps, stride, dilation, padding } = axis;
        let repeats = |step: &usize| (step * dilation).is_multiple_of(stride);
        let tap_step = (1..taps).find(repeats).unwrap_or(taps);
        (taps - tap_step..taps).filter_map(move |last_tap| {
            let position = (last_tap * dilation) as isize - padding;
            let first = position.rem_euclid(stride as isize) as usize;
            let taps = last_tap / tap_step + 1;
            let axis = ConvAxis {
                input: output,
                output: input.saturating_sub(first).div_ceil(stride),
                taps,
                stride: 1,
                dilation: if taps == 1 { 1 } else { tap_step * dilation / stride },
                padding: position.div_euclid(stride as isize),
            };
            (first < input).then_some(Self { first, last_tap, tap_step, axis })
        })
    }
}
