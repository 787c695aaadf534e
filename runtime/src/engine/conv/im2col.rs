//! Convolutions as one matmul over a strided view of the windows. The matmul copies the windows a
//! block at a time as it packs them, so the whole im2col matrix is never stored.

use super::{ConvShape, Filters, ForwardConv};
use crate::engine::Axis::{Repeat, Walk, Whole};
use crate::engine::{Array, Out, Result, Site, assign, matmul};

/// A view `[N, groups, channels, KH, KW, OH, OW]` of `x`, or of a padded copy if windows need one.
fn windows<'a>(x: &'a Array<'_>, shape: &ConvShape, site: &Site) -> Result<Array<'a>> {
    let [height, width] = shape.axes.map(|axis| axis.span(axis.output));
    let [rows, columns] = shape.axes.map(|axis| axis.unpadded(0, 1, axis.span(axis.output)));
    let [real_height, real_width] = [rows.positions.len(), columns.positions.len()];
    let walk = |axis, size: usize, step: usize| Walk(axis, size as i64, step as i64);
    let axes = [Whole(0), Whole(1), walk(2, real_height, 1), walk(3, real_width, 1)];
    let mut padded =
        x.view(&[(2, rows.first_pixel as i64), (3, columns.first_pixel as i64)], &axes);
    if [real_height, real_width] != [height, width] {
        let sizes = [x.extent(0), x.extent(1), height as i64, width as i64];
        let corner = [(2, rows.positions.start as i64), (3, columns.positions.start as i64)];
        padded = assign(&corner, &axes, &padded, Out::temporary(x.dtype(), &sizes, site)?.zeroed());
    }
    let [down, across] = shape.axes;
    Ok(padded.view(
        &[],
        &[
            Whole(0),
            walk(1, shape.groups, shape.channels),
            walk(1, shape.channels, 1),
            walk(2, down.taps, down.dilation),
            walk(3, across.taps, across.dilation),
            walk(2, down.output, down.stride),
            walk(3, across.output, across.stride),
        ],
    ))
}

pub(super) fn forward<'o>(conv: ForwardConv<'_>, out: Out<'o>) -> Result<Array<'o>> {
    let ForwardConv { x, w: Filters { array: w, widening }, shape, site } = conv;
    assert_eq!(w.shape(), shape.weight_sizes());
    let [images, groups, filters] = [shape.images, shape.groups, shape.filters].map(|n| n as i64);
    let (groups, filters) = (Walk(0, groups, filters), Walk(0, filters, 1));
    let w = w.view(&[], &[Repeat(images), groups, filters, Whole(1), Whole(2), Whole(3)]);
    let multiply = widening.map_or(matmul as _, |widening| widening.matmul);
    multiply(&w, &windows(x, shape, site)?, 2, 3, out, site)
}

pub(super) fn weight_gradient<'o>(
    x: &Array<'_>,
    gradient: &Array<'_>,
    shape: &ConvShape,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let [groups, filters] = [shape.groups, shape.filters].map(|n| n as i64);
    let (groups, filters) = (Walk(1, groups, filters), Walk(1, filters, 1));
    let gradient = gradient.view(&[], &[groups, filters, Whole(0), Whole(2), Whole(3)]);
    let windows = windows(x, shape, site)?.view(&[], &[1, 0, 5, 6, 2, 3, 4].map(Whole));
    matmul(&gradient, &windows, 1, 3, out, site)
}
