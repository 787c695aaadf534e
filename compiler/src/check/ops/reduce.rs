//! Reductions. `axis` is one axis or a list, and `keepdims` leaves each with size 1.

use super::integers::without_wrapping;
use super::moments::{standard_deviation, variance};
use super::{Call, integers, operations};
use crate::check::expressions::operator::Domain;
use crate::check::expressions::operator::Domain::{Bools, Floats, Numbers, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Axes, DType, ErrorKind, MapFn, Node, Op, Reduction, message};

operations! {
    "sum(x, axis = all, keepdims = false)"
        "The sum. The reduced axes go, or stay as 1 with `keepdims`. A sum of 8- or 16-bit integers that does not fit their type is an error, here and in `cumsum`, `matmul`, `einsum`, `scatter_add` and `unsorted_segment_sum`."
        => sum;
    "prod(x, axis = all, keepdims = false)" "The product. One of 8- or 16-bit integers must fit their type too." => prod;
    "mean(x, axis = all, keepdims = false)" "The mean, which for integers is rounded towards 0 and never overflows." => mean;
    "max(x, *, axis = all, keepdims = false, initial = none)"
        "The greatest, or NaN. Over no elements it is an error, unless `initial` joins them."
        => |c| extreme(c, Reduction::Max, MapFn::Maximum);
    "min(x, *, axis = all, keepdims = false, initial = none)" "The least, likewise."
        => |c| extreme(c, Reduction::Min, MapFn::Minimum);
    "any(x, axis = all, keepdims = false)" "Whether any element is true." => |c| logical(c, Reduction::Max);
    "all(x, axis = all, keepdims = false)" "Whether every element is true." => |c| logical(c, Reduction::Min);
    "var(x, axis = all, keepdims = false)" "The mean squared distance from the mean." => |c| spread(c, variance);
    "std(x, axis = all, keepdims = false)" "The square root of `var`." => |c| spread(c, standard_deviation);
    "logsumexp(x, axis = all, keepdims = false)" "`log(sum(exp(x)))`, without overflow." => logsumexp;
    "argmax(x, axis, keepdims = false)" "Where the first greatest element stands, as `i64`. A NaN wins."
        => |c| position(c, Reduction::ArgMax);
    "argmin(x, axis, keepdims = false)" "Where the first least element stands, likewise." => |c| position(c, Reduction::ArgMin);
    "cumsum(x, axis)" "The running sum, in the shape of `x`. It is as accurate as `sum`." => cumsum;
}

fn operands<'g>(c: &mut Call<'_, 'g>, domain: Domain) -> Result<(Node<'g>, Axes, bool)> {
    let x = c.x("x", domain)?;
    Ok((x, c.axes("axis", x.rank())?, c.switch("keepdims")?))
}

fn require_elements<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, axes: Axes) -> Result<()> {
    axes.iter().try_for_each(|axis| {
        c.require_at_most((&1.into(), &x.size(axis)), ErrorKind::Shape, |c| {
            message![format!(
                "needs at least one element, but axis {axis} of {} is empty",
                c.label(x)
            )]
        })
    })
}

fn logical<'g>(c: &mut Call<'_, 'g>, reduction: Reduction) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Bools)?;
    Ok(x.reduce(reduction, axes, keep).into())
}

fn sum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Numbers)?;
    Ok(without_wrapping(c, x.dtype(), DType::I64, |wide| x.cast(wide).sum(axes, keep)).into())
}

fn prod<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Numbers)?;
    // Any integer type could wrap. An `f64` is exact for every product that fits 16 bits.
    let product = without_wrapping(c, x.dtype(), DType::F64, |wide| {
        let product = x.cast(wide).reduce(Reduction::Prod, axes, keep);
        // Only an overflow times 0 makes a NaN of integers.
        if wide == x.dtype() {
            product
        } else {
            product.unary(MapFn::IsNan).select(product.like(0.0), product)
        }
    });
    Ok(product.into())
}

fn mean<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Numbers)?;
    if x.dtype().is_float() {
        return Ok(x.mean(axes, keep).into());
    }
    require_elements(c, x, axes)?;
    Ok(integers::mean(x, axes, keep).into())
}

fn extreme<'g>(c: &mut Call<'_, 'g>, reduction: Reduction, pairwise: MapFn) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Ordered)?;
    if c.is("initial", "none") {
        require_elements(c, x, axes)?;
        return Ok(x.reduce(reduction, axes, keep).into());
    }
    Ok(x.reduce(reduction, axes, keep).binary(pairwise, c.scalar("initial", x.dtype())?).into())
}

fn spread<'g>(c: &mut Call<'_, 'g>, measure: fn(Node<'g>, Axes) -> Node<'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Floats)?;
    Ok(without_axes(measure(x, axes), axes, keep).into())
}

/// Drops the axes that a reduction left with size 1, unless they are to be kept.
fn without_axes(reduced: Node, axes: Axes, keep: bool) -> Node {
    reduced.permute((0..reduced.rank()).filter(|&axis| keep || !axes.contains(axis)))
}

/// The greatest element along `axes`, through which no gradient passes.
pub(super) fn peak(x: Node, axes: Axes) -> Node {
    x.unary(MapFn::Detach).reduce(Reduction::Max, axes, true)
}

fn logsumexp<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Floats)?;
    let peak = peak(x, axes);
    let shift = peak.binary(MapFn::Eq, f64::NEG_INFINITY).select(x.like(0.0), peak);
    let total = (x - shift).unary(MapFn::ExpNonpositive).sum(axes, true);
    let value = peak.unary(MapFn::IsFinite).select(total, 1.0).unary(MapFn::Log) + peak;
    Ok(without_axes(value, axes, keep).into())
}

fn position<'g>(c: &mut Call<'_, 'g>, reduction: Reduction) -> Result<Val<'g>> {
    let x = c.x("x", Ordered)?;
    let axes = Axes::one(c.axis("axis", x.rank())?);
    require_elements(c, x, axes)?;
    Ok(x.reduce(reduction, axes, c.switch("keepdims")?).into())
}

fn cumsum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Numbers)?;
    let scan = Op::Scan(c.axis("axis", x.rank())?);
    // A running sum leaves the narrow type long before it could wrap in an `i32`.
    Ok(without_wrapping(c, x.dtype(), DType::I32, |wide| x.cast(wide).update(scan, &[])).into())
}
