//! Pooling, one axis at a time: a window of `h` by `w` then costs `h + w` steps, and not `h * w`.

use super::Call;
use super::image::{pair, window_count};
use super::pad::padded;
use crate::check::expressions::operator::Domain::{Floats, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{
    Axes, ErrorKind, MapFn, Node, Number, Op, Reduction, View, ViewAxis, message, static_len,
};
use crate::size::Size;

/// Up to this many elements along an axis are combined by one map over shifted views.
const MOST_SHIFTS: i64 = 11;
/// A window with at most this many elements is not worth a second pass.
const MOST_AT_ONCE: i64 = 4;

/// The windows along one axis.
struct Windows {
    axis: usize,
    size: Size,
    stride: Size,
    count: Size,
}

impl Windows {
    /// The first element of each.
    fn firsts(&self, rank: usize) -> View {
        let mut view = View::identity(rank);
        let (size, step) = (self.count.clone(), self.stride.clone());
        view.axes[self.axis] = ViewAxis::Walk { source: self.axis, size, step };
        view
    }

    /// For each place in a window, that element of every window. `None` if they are many.
    fn shifts<'g>(&self, x: Node<'g>) -> Option<impl Iterator<Item = Node<'g>>> {
        let size = self.size.constant().filter(|&size| size <= MOST_SHIFTS)?;
        let shift =
            move |at: i64| View { starts: vec![(self.axis, at.into())], ..self.firsts(x.rank()) };
        Some((0..size).map(move |at| x.view(shift(at))))
    }

    /// `function` is `Add` or `Maximum`, which gives a tie's whole gradient to its first element.
    fn combined<'g>(&self, x: Node<'g>, function: MapFn) -> Node<'g> {
        if let Some(shifts) = self.shifts(x) {
            return fold(shifts, function);
        }
        let (mut view, last) = (self.firsts(x.rank()), x.rank());
        view.axes.push(ViewAxis::Walk {
            source: self.axis,
            size: self.size.clone(),
            step: 1.into(),
        });
        let windows = x.view(view);
        if function == MapFn::Add {
            return windows.sum(Axes::one(last), false);
        }
        let greatest = windows.reduce(Reduction::ArgMax, Axes::one(last), true);
        windows.gather_along(greatest, last).at(last, 0)
    }
}

fn fold<'g>(parts: impl Iterator<Item = Node<'g>>, function: MapFn) -> Node<'g> {
    parts.reduce(|total, next| total.binary(function, next)).expect("a window is not empty")
}

/// Fills the padding before the image with the image's edge. That changes no maximum.
fn edge_repeated<'g>(x: Node<'g>, axis: usize, width: &Size) -> Node<'g> {
    if width.is(0) {
        return x;
    }
    let edge = x.graph.size_value(width.clone()).broadcast(std::slice::from_ref(width));
    let padding = View::slice(x.rank(), axis, 0.into(), width.clone());
    x.update(Op::Assign(padding), &[x.gather(edge, axis)])
}

/// Each window of `x` combined, and the number of elements in one.
fn pool<'g>(
    c: &mut Call<'_, 'g>,
    x: Node<'g>,
    function: MapFn,
    filler: Node<'g>,
) -> Result<(Node<'g>, Size)> {
    c.require_rank(x, 2..)?;
    let (sizes, padding, first) = (pair(c, "size", 2, 1)?, pair(c, "padding", 2, 0)?, x.rank() - 2);
    let is_default = c.is("stride", "size") || c.is("stride", "none");
    let strides = if is_default { sizes.clone() } else { pair(c, "stride", 2, 1)? };
    let mut widths = vec![[0.into(), 0.into()]; first];
    let mut along = |side: usize| -> Result<Windows> {
        let (axis, size, stride) = (first + side, sizes[side].clone(), strides[side].clone());
        let padding = &padding[side];
        c.require_at_most((&(padding + 1), &size), ErrorKind::Value, |_| {
            let needs = "needs `padding` to be less than the window ";
            message![needs, &size, ", but it is ", padding]
        })?;
        widths.push([padding.clone(), padding.clone()]);
        let count = window_count(c, (x, axis), &size, padding, &stride)?;
        Ok(Windows { axis, size, stride, count })
    };
    let (down, across) = (along(0)?, along(1)?);
    let mut x = padded(x, &widths, filler);
    if function == MapFn::Maximum && x.dtype().is_float() && !padding.iter().all(|p| p.is(0)) {
        // Padding wins a tie with a window of `-inf`, and must hand its gradient on to the image.
        let twin = (first..).zip(&padding).fold(x, |x, (axis, p)| edge_repeated(x, axis, p));
        x = twin.with_value(x);
    }
    let pooled = if static_len(&sizes, MOST_AT_ONCE).is_some() {
        let rows = down.shifts(x).into_iter().flatten();
        fold(rows.flat_map(|row| across.shifts(row).into_iter().flatten()), function)
    } else if function == MapFn::Add {
        // Whole rows are the quickest to read, so they go first and leave less.
        across.combined(down.combined(x, function), function)
    } else {
        // This way round, the first of a tie is the first in row-major order.
        down.combined(across.combined(x, function), function)
    };
    Ok((pooled, Size::product(&sizes)))
}

pub(super) fn max_pool<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Numbers)?;
    let least = c.graph.number(x.dtype(), Number::float(f64::NEG_INFINITY));
    Ok(pool(c, x, MapFn::Maximum, least)?.0.into())
}

pub(super) fn average_pool<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Floats)?;
    let (total, count) = pool(c, x, MapFn::Add, x.like(0.0))?;
    Ok((total / c.graph.size_value(count).cast(x.dtype())).into())
}
