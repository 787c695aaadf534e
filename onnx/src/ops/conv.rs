//! Convolutions.

use super::narrow;
use super::shape::joined_along;
use super::slice::{padded, strided};
use super::window::{self, Window, option};
use crate::error::{Result, require};
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::source::code::list;
use crate::value::Value;

/// A convolution in three dimensions is a sum of one in two for each plane of its kernel.
const MOST_PLANES: i64 = 32;

pub fn conv(n: &mut Node<'_, '_>) -> Result<Value> {
    convolved(n, &n.input(0)?, &n.input(1)?, n.optional(2))
}

/// A convolution with the node's attributes.
pub fn convolved(n: &mut Node<'_, '_>, x: &Value, w: &Value, bias: Option<Value>) -> Result<Value> {
    require!(
        (3..=5).contains(&x.rank()) && w.rank() == x.rank(),
        "it takes one to three spatial axes"
    );
    n.ignore(&["kernel_shape"]);
    let (windows, groups) =
        (window::sliding(n, &w.shape[2..], &x.shape[2..])?, n.count("group", 1)?);
    let channels = w.shape[1].clone() * groups;
    let sizes = Vec::from_iter((0..x.rank()).map(|axis| (axis == 1).then_some(&channels)));
    let mut x = n.agreeing(x, &sizes)?;
    if let Some(sums) =
        (groups == 1).then(|| narrow::convolution(n, &x, w, &windows)).transpose()?.flatten()
    {
        let Some(bias) = bias else { return Ok(sums) };
        return bind!(n, "{sums} + {}", n.along(&bias, 1, x.rank())?);
    }
    let mut pads: Option<Vec<_>> = windows.iter().map(Window::even_pad).collect();
    if pads.is_none() || windows.len() == 3 {
        x = padded(
            n,
            &x,
            &Vec::from_iter(windows.iter().map(|window| window.pads.clone())),
            "0.0",
        )?;
        pads = None;
    }
    let call = |x: &Value, w: &Value, bias: &Option<Value>, windows: &[Window]| {
        let bias = bias.as_ref().map_or(String::new(), |bias| format!(", {bias}"));
        let options = option("stride", 1, windows.iter().map(|window| window.stride))
            + &option("padding", 0, pads.iter().flatten().copied())
            + &option("dilation", 1, windows.iter().map(|window| window.dilation))
            + &option("groups", 1, [groups]);
        format!("conv{}d({x}, {w}{bias}{options})", windows.len())
    };
    let [depth, plane @ ..] = &windows[..] else { unreachable!("there is a spatial axis") };
    if windows.len() < 3 {
        return n.bind(call(&x, w, &bias, &windows));
    }
    require!(depth.kernel <= MOST_PLANES, "its kernel may be at most {MOST_PLANES} deep");
    let (mut terms, mut planes) = (Vec::new(), Int(0));
    for at in 0..depth.kernel {
        let first = at * depth.dilation;
        let slab = strided(
            n,
            &x,
            2,
            [Int(first), x.shape[2].clone() - (depth.span() - 1 - first)],
            depth.stride,
        )?;
        planes = slab.shape[2].clone();
        let (images, filter) = (
            bind!(n, "rearrange({slab}, \"n c d h w -> (n d) c h w\")")?,
            n.sliced(w, 2, &at.to_string())?,
        );
        terms.push(
            n.bind(call(&images, &filter, &bias.clone().filter(|_| at == 0), plane))?.to_string(),
        );
    }
    bind!(n, "rearrange({}, \"(n d) c h w -> n c d h w\", d = {planes})", terms.join(" + "))
}

pub fn transposed(n: &mut Node<'_, '_>) -> Result<Value> {
    n.ignore(&["kernel_shape"]);
    let (x, bias) = (n.ranked(0, 3..=5)?, n.optional(2));
    let (w, count) = (n.ranked(1, x.rank()..=x.rank())?, x.rank() - 2);
    let (mut windows, padding) =
        (window::written(n, &w.shape[2..])?, window::automatic_padding(n)?);
    let extra = n.counts("output_padding", count, 0)?;
    let wanted =
        n.ints("output_shape").map(|sizes| sizes[sizes.len().saturating_sub(count)..].to_vec());
    for (axis, window) in windows.iter_mut().enumerate() {
        let total = match wanted.as_ref().and_then(|sizes| sizes.get(axis)) {
            Some(&size) => {
                (x.shape[2 + axis].clone() - 1) * window.stride + (extra[axis] + window.span())
                    - size
            }
            None if padding.starts_with("SAME") => Int(extra[axis] + window.span() - window.stride),
            None => continue,
        };
        // A result that is to be longer than the windows reach is padded at its end.
        let [before, _] = window::halves(total.max(0), padding == "SAME_UPPER");
        window.pads = [before.clone(), total - before];
    }
    let (call, plane) =
        (format!("conv_transpose{count}d({x}, {w}"), &windows[count.saturating_sub(2)..]);
    let options = option("stride", 1, plane.iter().map(|window| window.stride))
        + &option("dilation", 1, plane.iter().map(|window| window.dilation))
        + &option("groups", 1, [n.count("group", 1)?]);
    let plain_pad = |(window, &extra): (&Window, &i64)| {
        window.even_pad().filter(|&pad| count < 3 && pad >= 0 && extra < window.stride)
    };
    if let Some(pads) = windows.iter().zip(&extra).map(plain_pad).collect::<Option<Vec<_>>>() {
        let bias = bias.map_or(String::new(), |bias| format!(", {bias}"));
        return bind!(
            n,
            "{call}{bias}{options}{}{})",
            option("padding", 0, pads),
            option("output_padding", 0, extra)
        );
    }
    let whole = if count < 3 {
        bind!(n, "{call}{options})")?
    } else {
        spread_planes(n, &x, &w, &windows[0], &options)?
    };
    let widths =
        |(window, extra): (&Window, i64)| [Int(0) - &window.pads[0], Int(extra) - &window.pads[1]];
    let result = padded(n, &whole, &Vec::from_iter(windows.iter().zip(extra).map(widths)), "0.0")?;
    let Some(bias) = bias else { return Ok(result) };
    bind!(n, "{result} + {}", n.along(&bias, 1, x.rank())?)
}

/// A transposed convolution in three dimensions without padding, as a sum over its kernel's planes.
fn spread_planes(
    n: &mut Node<'_, '_>,
    x: &Value,
    w: &Value,
    depth: &Window,
    options: &str,
) -> Result<Value> {
    require!(depth.kernel <= MOST_PLANES, "its kernel may be at most {MOST_PLANES} deep");
    let (images, planes) = (bind!(n, "rearrange({x}, \"n c d h w -> (n d) c h w\")")?, &x.shape[2]);
    let mut terms = Vec::new();
    for at in 0..depth.kernel {
        let filter = n.sliced(w, 2, &at.to_string())?;
        let spread = bind!(
            n,
            "rearrange(conv_transpose2d({images}, {filter}{options}), \"(n d) c h w -> n c d h w\", d = {planes})"
        )?;
        let mut shape = spread.shape.to_vec();
        shape[2] = n.size((planes.clone() - 1) * depth.stride + depth.span());
        let ids = format!("range({planes}) * {} + {}", depth.stride, at * depth.dilation);
        terms.push(
            bind!(n, "scatter(fill({}, {}), {ids}, {spread}, 2)", list(shape), x.number(0.0))?
                .to_string(),
        );
    }
    n.bind(terms.join(" + "))
}

/// A depthwise convolution that goes on from the last elements of an earlier call.
pub fn causal(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (x, w, dilation) = (n.ranked(0, 3..=3)?, n.ranked(1, 3..=3)?, n.count("dilation", 1)?);
    let (length, kept) = (&x.shape[2], (w.shape[2].clone() - 1) * dilation);
    let whole = match n.optional(3) {
        Some(state) => joined_along(n, &[state, x.clone()], 2)?,
        None => padded(n, &x, &[[kept, Int(0)]], "0.0")?,
    };
    let bias = n.optional(2).map_or(String::new(), |bias| format!(", {bias}"));
    let mut result = match length {
        Int(0) => x.clone(),
        _ => {
            bind!(n, "conv1d({whole}, {w}{bias}, dilation = {dilation}, groups = {})", w.shape[0])?
        }
    };
    if n.choice("activation", &["none", "silu", "swish"])? != "none" {
        result = bind!(n, "silu({result})")?;
    }
    Ok(vec![result, strided(n, &whole, 2, [length.clone(), whole.shape[2].clone()], 1)?])
}
