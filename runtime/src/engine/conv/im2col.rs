//! Convolutions as contractions over a view of the windows of a padded copy.

use super::shape::Shape;
use crate::engine::Axis::{Repeat, Walk, Whole};
use crate::engine::{Array, Out, Result, Site, assign, contract};

/// `[N, groups, channels, KH, KW, OH, OW]`.
fn windows<'a>(x: &'a Array<'_>, shape: &Shape, site: &Site) -> Result<Array<'a>> {
    let [(rows, top), (columns, left)] =
        shape.sides.map(|side| side.inside(0, 1, side.span(side.output)));
    let walk = |axis, size: usize, step: usize| Walk(axis, size as i64, step as i64);
    let axes = [Whole(0), Whole(1), walk(2, rows.len(), 1), walk(3, columns.len(), 1)];
    let mut padded = x.view(&[(2, top as i64), (3, left as i64)], &axes);
    let [height, width] = shape.sides.map(|side| side.span(side.output));
    if [rows.len(), columns.len()] != [height, width] {
        let sizes = [x.extent(0), x.extent(1), height as i64, width as i64];
        let zeros = Out::temporary(x.dtype(), &sizes, site)?.zeroed();
        padded =
            assign(&[(2, rows.start as i64), (3, columns.start as i64)], &axes, &padded, zeros);
    }
    let [down, across] = shape.sides;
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

pub(super) fn forward<'o>(
    x: &Array<'_>,
    w: &Array<'_>,
    shape: &Shape,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let [images, groups, filters] = [shape.images, shape.groups, shape.filters].map(|n| n as i64);
    let (groups, filters) = (Walk(0, groups, filters), Walk(0, filters, 1));
    let w = w.view(&[], &[Repeat(images), groups, filters, Whole(1), Whole(2), Whole(3)]);
    contract(&w, &windows(x, shape, site)?, 2, 3, out, site)
}

pub(super) fn weight_gradient<'o>(
    x: &Array<'_>,
    gradient: &Array<'_>,
    shape: &Shape,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let [groups, filters] = [shape.groups, shape.filters].map(|n| n as i64);
    let (groups, filters) = (Walk(1, groups, filters), Walk(1, filters, 1));
    let gradient = gradient.view(&[], &[groups, filters, Whole(0), Whole(2), Whole(3)]);
    let windows = windows(x, shape, site)?.view(&[], &[1, 0, 5, 6, 2, 3, 4].map(Whole));
    contract(&gradient, &windows, 1, 3, out, site)
}
