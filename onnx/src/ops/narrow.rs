//! `--precision`: matmuls and convolutions by float weights, as `linear` on `bf16` or `q8`.

use super::blocks::{is_whole_blocks, q8};
use super::shape::joined_along;
use super::slice::{padded, strided};
use super::window::Window;
use crate::Precision;
use crate::error::Result;
use crate::file::{BLOCK, DType, Stored};
use crate::graph::Origin;
use crate::node::Node;
use crate::operands::bind;
use crate::scalar::Scalar::Int;
use crate::value::Value;
use half::{bf16, f16};
use std::rc::Rc;

/// A smaller matrix saves little time or memory, and often decides much, as a gate does.
const FEWEST_WEIGHTS: usize = 1024;
/// The windows of a convolution are copied, once for each tap. With more, that would take too much memory.
const MOST_TAPS: i64 = 16;
/// In floats, a 3 by 3 convolution with a stride of 1 uses Winograd's method, and copies no window. A narrow
/// one gains only from this many filters on, where images are small and the time goes to reading weights.
const FEWEST_FILTERS_TO_BEAT_WINOGRAD: i64 = 256;

/// `x` times a matrix, or its transpose. `None` if that stays in floats.
pub fn matmul(
    n: &mut Node<'_, '_>,
    x: &Value,
    w: &Value,
    is_transposed: bool,
) -> Result<Option<Value>> {
    let origin = n.walker.origins.get(&w.code).filter(|origin| origin.operator == "Transpose");
    let swaps = |origin: &&Rc<Origin<'_>>| {
        origin.attributes.iter().all(|(name, order)| *name == "perm" && order.ints == [1, 0])
    };
    let (w, is_transposed) = match origin.filter(swaps) {
        Some(origin) => (origin.inputs[0].clone(), !is_transposed),
        None => (w.clone(), is_transposed),
    };
    let order = if is_transposed { [0, 1] } else { [1, 0] };
    let fits = w.rank() == 2
        && w.shape[order[1]].int().is_some_and(|depth| is_whole_blocks(x, depth as usize));
    fits.then(|| narrowed(n, &w, &order)).flatten().map(|w| linear(n, x, &w)).transpose()
}

/// A convolution of one group, without its bias. Each window's pixels are joined along the channels,
/// which makes it a 1 by 1 convolution, and so a matmul. `None` if it stays in floats.
pub fn convolution(
    n: &mut Node<'_, '_>,
    x: &Value,
    w: &Value,
    windows: &[Window],
) -> Result<Option<Value>> {
    let (rank, taps) = (x.rank(), windows.iter().map(|window| window.kernel).product::<i64>());
    let has_blocks =
        w.shape[1].int().is_some_and(|channels| (channels as usize).is_multiple_of(BLOCK));
    // The axis that is joined last is the outermost of the new channels.
    let order = Vec::from_iter([0].into_iter().chain((1..rank).rev()));
    let is_plain = |window: &Window| [window.kernel, window.stride, window.dilation] == [3, 1, 1];
    let is_quicker_in_floats = windows.len() == 2
        && windows.iter().all(is_plain)
        && w.shape[0].int().is_some_and(|filters| filters < FEWEST_FILTERS_TO_BEAT_WINOGRAD);
    let fits = x.dtype == DType::F32 && has_blocks && taps <= MOST_TAPS && !is_quicker_in_floats;
    let Some(w) = fits.then(|| narrowed(n, w, &order)).flatten() else { return Ok(None) };
    let mut x =
        padded(n, x, &Vec::from_iter(windows.iter().map(|window| window.pads.clone())), "0.0")?;
    for (axis, window) in (2..).zip(windows) {
        let tap = |at: i64| {
            let first = at * window.dilation;
            strided(
                n,
                &x,
                axis,
                [Int(first), x.shape[axis].clone() - (window.span() - 1 - first)],
                window.stride,
            )
        };
        let mut taps = (0..window.kernel).map(tap).collect::<Result<Vec<_>>>()?;
        x = if taps.len() == 1 { taps.remove(0) } else { joined_along(n, &taps, 1)? };
    }
    let pixels = n.permute(&x, &Vec::from_iter([0].into_iter().chain(2..rank).chain([1])))?;
    let sums = linear(n, &pixels, &w)?;
    n.permute(&sums, &Vec::from_iter([0, rank - 1].into_iter().chain(1..rank - 1))).map(Some)
}

fn linear(n: &mut Node<'_, '_>, x: &Value, w: &Value) -> Result<Value> {
    bind!(n, "linear({x}, {w}{})", if w.dtype == DType::BF16 { ", autocast = true" } else { "" })
}

/// A field in the import's precision that has the axes of `w` in this order, with all but the first
/// as one. `None` unless `w` is a large weight, whose numbers that precision can hold.
fn narrowed(n: &mut Node<'_, '_>, w: &Value, order: &[usize]) -> Option<Value> {
    let (precision, key) = (n.walker.precision, (w.code.clone(), order.to_vec()));
    if precision == Precision::F32 || !w.is_parameter || w.dtype != DType::F32 {
        return None;
    }
    if let Some(known) = n.walker.narrowed.get(&key) {
        return Some(known.clone());
    }
    let (name, stored) =
        n.walker.builder.stored(w).filter(|(_, stored)| stored.len() >= FEWEST_WEIGHTS)?;
    let floats = ndarray::Array::from_shape_vec(&*stored.sizes, stored.floats()?).ok()?;
    let floats = Vec::from_iter(floats.permuted_axes(order));
    let sizes @ [_, depth] = [stored.sizes[order[0]], floats.len() / stored.sizes[order[0]]];
    let stored = if precision == Precision::Bf16 {
        let rounded = floats.iter().map(|&x| bf16::from_f32(x));
        rounded
            .clone()
            .zip(&floats)
            .all(|(new, old)| new.is_finite() || !old.is_finite())
            .then_some(())?;
        Stored {
            dtype: DType::BF16,
            sizes: sizes.into(),
            bytes: rounded.flat_map(bf16::to_le_bytes).collect(),
        }
    } else {
        let peak =
            |block: &[f32]| block.iter().map(|x| x.abs()).max_by(f32::total_cmp).unwrap_or(0.0);
        let scales =
            Vec::from_iter(floats.chunks(BLOCK).map(|block| f16::from_f32(peak(block) / 127.0)));
        scales.iter().all(|scale| scale.is_finite()).then_some(())?;
        let scale = |row: usize, at: usize| scales[(row * depth + at) / BLOCK];
        let code = |row, at| {
            (floats[row * depth + at] / scale(row, at).to_f32()).round().clamp(-127.0, 127.0) as i8
                as u8
        };
        q8(sizes, code, scale)
    };
    let field = n.walker.builder.quantised(&name, stored);
    n.walker.narrowed.insert(key, field.clone());
    Some(field)
}
