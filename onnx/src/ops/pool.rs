//! Pools.

use super::slice::padded;
use super::window::{self, Window, option};
use crate::error::{Result, require};
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::{self, Int};
use crate::source::code::list;
use crate::value::Value;

pub fn global(n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.ranked(0, 2..)?;
    let over = format!("axis = {}, keepdims = true", list(2..x.rank()));
    match &*n.proto.operator {
        "GlobalAveragePool" => bind!(n, "mean({x}, {over})"),
        "GlobalMaxPool" => bind!(n, "max({x}, {over})"),
        _ => bind!(n, "pow(sum(pow(abs({x}), {0}.0), {over}), 1.0 / {0}.0)", n.count("p", 2)?),
    }
}

pub fn pool(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let is_column_major = n.flag("storage_order");
    let x = n.ranked(0, 3..)?;
    require!(n.attribute("kernel_shape").is_some(), "`kernel_shape` is missing");
    let kernel = Vec::from_iter(n.counts("kernel_shape", x.rank() - 2, 1)?.into_iter().map(Int));
    let (windows, rounds_up) = (window::sliding(n, &kernel, &x.shape[2..])?, n.flag("ceil_mode"));
    let overhang = |(window, size): (&Window, &Scalar)| {
        if rounds_up { overhang(window, size) } else { Int(0) }
    };
    let overhangs = Vec::from_iter(windows.iter().zip(&x.shape[2..]).map(overhang));
    let widths = |(window, overhang): (&Window, &Scalar)| {
        [window.pads[0].clone(), window.pads[1].clone() + overhang]
    };
    let widths = Vec::from_iter(windows.iter().zip(&overhangs).map(widths));
    Ok(match &*n.proto.operator {
        "MaxPool" if n.wants(1) => peaks(n, &x, &windows, &widths, is_column_major)?.into(),
        "MaxPool" => vec![pooled(n, &x, &windows, &widths, "max")?],
        _ => vec![averaged(n, &x, &windows, widths, overhangs)?],
    })
}

fn averaged(
    n: &mut Node<'_, '_>,
    x: &Value,
    windows: &[Window],
    widths: Vec<[Scalar; 2]>,
    overhangs: Vec<Scalar>,
) -> Result<Value> {
    if n.is("LpPool") {
        let (p, count) =
            (n.count("p", 2)?, windows.iter().fold(Int(1), |count, window| count * window.kernel));
        let powers = bind!(n, "pow(abs({x}), {p}.0)")?;
        let means = pooled(n, &powers, windows, &widths, "mean")?;
        return bind!(n, "pow({means} * {count}.0, 1.0 / {p}.0)");
    }
    let (means, counts_pads) =
        (pooled(n, x, windows, &widths, "mean")?, n.flag("count_include_pad"));
    // ONNX's tests count the overhang of such a window, and ONNX Runtime does not.
    let is_disputed = |(window, overhang): (&Window, &Scalar)| {
        counts_pads && window.dilation > 1 && !overhang.is(0)
    };
    require!(
        !windows.iter().zip(&overhangs).any(is_disputed),
        "`count_include_pad` is ambiguous for a dilated window that passes the end"
    );
    let uncounted = if counts_pads {
        Vec::from_iter(overhangs.into_iter().map(|after| [Int(0), after]))
    } else {
        widths
    };
    if uncounted.iter().flatten().all(|width| width.is(0)) {
        return Ok(means);
    }
    let counted = |(window, size): (&Window, &Scalar)| match counts_pads {
        true => size.clone() + &window.pads[0] + &window.pads[1],
        false => size.clone(),
    };
    let sizes = [Int(1), Int(1)].into_iter().chain(windows.iter().zip(&x.shape[2..]).map(counted));
    let ones = bind!(n, "fill({}, {})", list(sizes), x.number(1.0))?;
    let shares = pooled(n, &ones, windows, &uncounted, "mean")?;
    n.binary(&means, "/", &shares)
}

/// How far the last window passes the padding if the count of windows is rounded up. A window
/// that would start in the padding at the end is left out.
fn overhang(window: &Window, size: &Scalar) -> Scalar {
    let Window { stride, pads: [before, after], .. } = window;
    let room = size.clone() + before + after - window.span();
    let last = room.ceil_div(*stride).min((size.clone() + before - 1).floor_div(*stride));
    if *stride == 1 { Int(0) } else { (last * *stride - room).max(0) }
}

/// The `"max"` or the `"mean"` of each window, after padding with what adds nothing to either.
fn pooled(
    n: &mut Node<'_, '_>,
    x: &Value,
    windows: &[Window],
    widths: &[[Scalar; 2]],
    reduction: &str,
) -> Result<Value> {
    let is_plain = windows.len() == 2
        && windows.iter().all(|window| window.dilation == 1)
        && x.dtype.is_float();
    let own_pad = |(window, [before, after]): (&Window, &[Scalar; 2])| {
        before.int().filter(|&pad| before == after && pad < window.kernel)
    };
    let pads: Option<Vec<_>> = windows.iter().zip(widths).map(own_pad).collect();
    let filling = if reduction == "mean" { "0.0".into() } else { least(x) };
    let pads = pads.filter(|_| is_plain);
    let mut x = if pads.is_some() { x.clone() } else { padded(n, x, widths, &filling)? };
    if is_plain {
        let options = option("size", 0, windows.iter().map(|window| window.kernel))
            + &option("stride", 0, windows.iter().map(|window| window.stride))
            + &option("padding", 0, pads.into_iter().flatten());
        return bind!(n, "{}_pool2d({x}{options})", if reduction == "max" { "max" } else { "avg" });
    }
    // Both reductions can go one axis at a time.
    for (axis, window) in (2..).zip(windows) {
        x = bind!(n, "{reduction}({}, axis = {})", unfolded(n, &x, axis, window)?, axis + 1)?;
    }
    Ok(x)
}

fn least(x: &Value) -> String {
    format!("{}::{}", x.dtype, if x.dtype.is_float() { "NEG_INFINITY" } else { "MIN" })
}

/// `x` with two axes in the place of `axis`: the windows, and the elements of each.
fn unfolded(n: &mut Node<'_, '_>, x: &Value, axis: usize, window: &Window) -> Result<Value> {
    let Window { kernel, stride, dilation, .. } = window;
    let count = n.size((x.shape[axis].clone() - window.span()).floor_div(*stride) + 1);
    let ids = bind!(
        n,
        "expand_dims(range({count}) * {stride}, 1) + expand_dims(range({kernel}) * {dilation}, 0)"
    )?;
    bind!(n, "gather({x}, {ids}, {axis})")
}

/// The maximum of each window, and the flat position of the first element that has it.
fn peaks(
    n: &mut Node<'_, '_>,
    x: &Value,
    windows: &[Window],
    widths: &[[Scalar; 2]],
    is_column_major: bool,
) -> Result<[Value; 2]> {
    let mut order = Vec::from_iter(0..x.rank());
    if is_column_major {
        order[2..].reverse();
    }
    let counted =
        bind!(n, "reshape(range(size({x})), {})", list(order.iter().map(|&axis| &x.shape[axis])))?;
    let places = n.permute(&counted, &order)?;
    let (mut x, mut places) = (padded(n, x, widths, &least(x))?, padded(n, &places, widths, "-1")?);
    // The last axis goes first, so that a tie is settled in row-major order.
    for (axis, window) in (2..x.rank()).zip(windows).rev() {
        let (values, own, inner) =
            (unfolded(n, &x, axis, window)?, unfolded(n, &places, axis, window)?, axis + 1);
        let best = bind!(n, "max({values}, axis = {inner}, keepdims = true)")?;
        // Padding may tie with the least number, but has no position.
        let first =
            bind!(n, "argmax((({values} == {best}) & ({own} >= 0)) as i32, {inner}, true)")?;
        x = bind!(n, "squeeze({best}, {inner})")?;
        places = bind!(n, "squeeze(take_along_axis({own}, {first}, {inner}), {inner})")?;
    }
    Ok([x, places])
}
