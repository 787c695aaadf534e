//! The gradient by the input, which is a transposed convolution.

use crate::engine::Axis::{Walk, Whole};
use crate::engine::conv::{ConvAxis, ConvMethod, ConvShape, Convolution, Filters, ForwardConv};
use crate::engine::{Array, Destination, Out, Result, Site, assign};

/// The gradient of [`conv2d`](crate::engine::conv2d) by `x`, whose shape `out` has.
pub fn conv2d_input_gradient<'o>(
    gradient: &Array<'_>,
    w: Filters<'_>,
    geometry: Convolution,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let (dtype, shapes) = (out.dtype(), [out.shape(), w.array.shape(), gradient.shape()]);
    let Some(shape) = &ConvShape::checked([dtype, w.dtype(), gradient.dtype()], shapes, geometry)
    else {
        return Ok(out.zeroed().into_array());
    };
    let run = |conv: ForwardConv<'_>, out| conv.run(ConvMethod::choose(conv.shape, dtype), out);
    let ([down, across], images, planes) = (shape.axes, out.extent(0), out.extent(1));
    let is_whole = down.stride == 1 && across.stride == 1;
    // Some pixels may be read by no tap. Zeroing all costs 1% of a dense layer's time.
    let (mut out, mut result) = (Some(if is_whole { out } else { out.zeroed() }), None);
    Phases(shape).for_each(gradient, w, site, |conv, [top, left]| {
        let whole = out.take().expect("only a stride makes several phases");
        if is_whole {
            return run(conv, whole).map(|filled| result = Some(filled));
        }
        let [height, width] = conv.shape.axes.map(|axis| axis.output as i64);
        let part = run(conv, Out::temporary(dtype, &[images, planes, height, width], site)?)?;
        let steps = [Walk(2, height, down.stride as i64), Walk(3, width, across.stride as i64)];
        let starts = [(2, top as i64), (3, left as i64)];
        let target = assign(&starts, &[Whole(0), Whole(1), steps[0], steps[1]], &part, whole);
        Out::over(target, Destination::Temporary, site).map(|whole| out = Some(whole))
    })?;
    Ok(result.or_else(|| out.map(Out::into_array)).expect("one of the two"))
}

/// The parts of the gradient by the input of this convolution.
///
/// Pixels that lie whole strides apart are read by the same taps. So the gradient of each such
/// *phase* is a convolution of the result's gradient with those taps, reversed, and with a stride of 1.
pub(in crate::engine::conv) struct Phases<'a>(pub &'a ConvShape);

impl Phases<'_> {
    /// Whether every pixel is in a phase that has taps.
    pub fn cover_the_input(&self) -> bool {
        self.0.axes.iter().all(|&axis| InputPhase::all(axis).count() == axis.stride.min(axis.input))
    }

    /// Calls `visit` with each phase's convolution, and its first row and column.
    pub fn for_each(
        &self,
        gradient: &Array<'_>,
        w: Filters<'_>,
        site: &Site,
        mut visit: impl FnMut(ForwardConv<'_>, [usize; 2]) -> Result<()>,
    ) -> Result<()> {
        let ConvShape { groups, channels, filters, axes: [down, across], .. } = *self.0;
        let [g, c, f] = [groups, channels, filters].map(|size| size as i64);
        for rows in InputPhase::all(down) {
            for phases in InputPhase::all(across).map(|columns| [rows, columns]) {
                let taps = |i: usize| {
                    Walk(i + 2, phases[i].axis.taps as i64, -(phases[i].tap_step as i64))
                };
                let starts = [0, 1].map(|i| (i + 2, phases[i].last_tap as i64));
                let array = w
                    .array
                    .view(&starts, &[Walk(0, g, f), Whole(1), Walk(0, f, 1), taps(0), taps(1)]);
                let array = &array.reshape(&[g * c, f, array.extent(3), array.extent(4)], site)?;
                let axes = phases.map(|phase| phase.axis);
                let shape = &ConvShape { channels: filters, filters: channels, axes, ..*self.0 };
                let conv = ForwardConv { x: gradient, w: Filters { array, ..w }, shape, site };
                visit(conv, phases.map(|phase| phase.first))?;
            }
        }
        Ok(())
    }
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
