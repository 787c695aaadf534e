//! Sums, products and means of integers that do not wrap.

use super::Call;
use crate::ir::MapFn::{FloorDiv, Lt, Ne};
use crate::ir::{Axes, DType, Node, message};
use crate::size::Size;

/// What `compute` makes in the type that it is given. For 8- and 16-bit integers that
/// type is `wide`, and a result that does not fit `dtype` is an error. Otherwise it is `dtype`.
pub(super) fn without_wrapping<'g>(
    c: &mut Call<'_, 'g>,
    dtype: DType,
    wide: DType,
    compute: impl FnOnce(DType) -> Node<'g>,
) -> Node<'g> {
    if !dtype.is_integer() || dtype.width() > 2 {
        return compute(dtype);
    }
    let exact = compute(wide);
    let narrow = exact.cast(dtype);
    let advice = "cast its input to a wider type first, as in `x as i64`";
    c.forbid(
        narrow.cast(wide).binary(Ne, exact),
        message![format!("gives a result that does not fit {dtype}: {advice}")],
    );
    narrow
}

/// Whether a sum of `count` terms, each below `2^term_bits` in magnitude, is known to fit `total`.
fn always_fits(term_bits: i64, count: &Size, total: DType) -> bool {
    let spare_bits = 8 * total.width() - 1 - term_bits;
    spare_bits >= 0 && count.constant().is_some_and(|count| count <= 1 << spare_bits)
}

/// A type that holds any sum of `count` products of two 8- or 16-bit integers.
pub(super) fn product_type(dtype: DType, count: &Size) -> DType {
    if always_fits(16 * dtype.width(), count, DType::I32) { DType::I32 } else { DType::I64 }
}

/// The exact mean, rounded towards 0. There must be at least one element along `axes`.
pub(super) fn mean(x: Node, axes: Axes, keep: bool) -> Node {
    let (dtype, count) = (x.dtype(), x.count(axes));
    if dtype.width() <= 2 || always_fits(8 * dtype.width(), &count, DType::I64) {
        return x.cast(DType::I64).mean(axes, keep).cast(dtype);
    }
    // The sum may wrap. But its distance from `count` times an estimate of the mean is small, so
    // wrapping arithmetic gives that distance exactly.
    let count = x.graph.size_value(count);
    let estimate = x.cast(DType::F64).mean(axes, keep).cast(dtype).cast(DType::I64);
    let excess = x.cast(DType::I64).sum(axes, keep) - estimate * count;
    let correction = excess.binary(FloorDiv, count);
    let floor = (estimate + correction).cast(dtype);
    let rounds_up = floor.binary(Lt, 0.0) & excess.binary(Ne, correction * count);
    floor + rounds_up.cast(dtype)
}
