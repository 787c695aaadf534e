//! How the window of a convolution or a pool moves along each spatial axis.

use crate::error::{Result, refusal};
use crate::node::Node;
use crate::scalar::Scalar::{self, Int};
use crate::source::code::list;

pub struct Window {
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    /// Before and after.
    pub pads: [Scalar; 2],
}

impl Window {
    /// The elements from its first to its last.
    pub fn span(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The padding, if it is one number for both ends.
    pub fn even_pad(&self) -> Option<i64> {
        self.pads[0].int().filter(|_| self.pads[0] == self.pads[1])
    }
}

/// A window for each of these sizes, with the `pads` that are written out.
pub fn written(n: &Node<'_, '_>, kernel: &[Scalar]) -> Result<Vec<Window>> {
    let count = kernel.len();
    let (strides, dilations) = (n.counts("strides", count, 1)?, n.counts("dilations", count, 1)?);
    let pads = n.counts("pads", 2 * count, 0)?;
    let window = |axis: usize| {
        let kernel = kernel[axis].int().filter(|size| (1..1 << 20).contains(size));
        let kernel =
            kernel.ok_or_else(|| refusal!("the kernel's sizes must be known and positive"))?;
        let pads = [Int(pads[axis]), Int(pads[count + axis])];
        Ok(Window { kernel, stride: strides[axis], dilation: dilations[axis], pads })
    };
    (0..count).map(window).collect()
}

pub fn automatic_padding(n: &Node<'_, '_>) -> Result<&'static str> {
    n.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// A total of padding, in two halves. The odd element goes after, or else before.
pub fn halves(total: Scalar, is_odd_after: bool) -> [Scalar; 2] {
    let (less, more) = (total.floor_div(2), total.ceil_div(2));
    if is_odd_after { [less, more] } else { [more, less] }
}

/// As [`written`], with the padding that `auto_pad` asks for on an input of these sizes.
pub fn sliding(n: &mut Node<'_, '_>, kernel: &[Scalar], sizes: &[Scalar]) -> Result<Vec<Window>> {
    let (mut windows, padding) = (written(n, kernel)?, automatic_padding(n)?);
    for (window, size) in windows.iter_mut().zip(sizes).filter(|_| padding != "NOTSET") {
        let total = match window.stride {
            _ if padding == "VALID" => Int(0),
            1 => Int(window.span() - 1),
            stride => (size.ceil_div(stride) * stride + (window.span() - stride) - size).max(0),
        };
        window.pads = halves(n.size(total), padding == "SAME_UPPER");
    }
    Ok(windows)
}

/// An option of a convolution or a pool, such as `, stride = 2`. It is empty at its default.
pub fn option(name: &str, default: i64, values: impl IntoIterator<Item = i64>) -> String {
    match &Vec::from_iter(values)[..] {
        all if all.iter().all(|&value| value == default) => String::new(),
        all @ [first, ..] if all.iter().all(|value| value == first) => {
            format!(", {name} = {first}")
        }
        all => format!(", {name} = {}", list(all)),
    }
}
