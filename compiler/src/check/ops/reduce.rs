//! Reductions. `axis` is one axis or a list, and `keepdims` leaves each with size 1.

use super::integers::without_wrapping;
use super::moments::{standard_deviation, variance};
use super::{Call, integers, operations};
use crate::check::expressions::operator::Domain;
use crate::check::expressions::operator::Domain::{Bools, Floats, Numbers, Ordered};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Axes, DType, MapFn, Node, Op, Reduction, Routine};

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
    "nansum(x, axis = all, keepdims = false)" "The sum of the elements that are not NaN." => |c| without_nan(c, false);
    "nanmean(x, axis = all, keepdims = false)" "Their mean, which is NaN if there are none." => |c| without_nan(c, true);
    "var(x, axis = all, keepdims = false, *, ddof = 0)"
        "The sum of the squared distances from the mean, over `n - ddof` or 0, whichever is greater."
        => |c| spread(c, false);
    "std(x, axis = all, keepdims = false, *, ddof = 0)" "The square root of `var`." => |c| spread(c, true);
    "logsumexp(x, axis = all, keepdims = false)" "`log(sum(exp(x)))`, without overflow." => logsumexp;
    "argmax(x, axis, keepdims = false)" "Where the first greatest element stands, as `i64`. A NaN wins."
        => |c| position(c, Reduction::ArgMax);
    "argmin(x, axis, keepdims = false)" "Where the first least element stands, likewise." => |c| position(c, Reduction::ArgMin);
    "cumsum(x, axis = none)" "The running sum, in the shape of `x`, or without an axis as one vector. It is as accurate as `sum`." => cumsum;
    "cumprod(x, axis = none)" "The running product, likewise. One of 8- or 16-bit integers must fit their type." => cumprod;
}

fn operands<'g>(c: &mut Call<'_, 'g>, domain: Domain) -> Result<(Node<'g>, Axes, bool)> {
    let x = c.x("x", domain)?;
    Ok((x, c.axes("axis", x.rank())?, c.switch("keepdims")?))
}

pub(super) fn require_elements<'g>(c: &mut Call<'_, 'g>, x: Node<'g>, axes: Axes) -> Result<()> {
    axes.iter().try_for_each(|axis| c.require_source((x, axis), &1.into()))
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

fn without_nan<'g>(c: &mut Call<'_, 'g>, is_mean: bool) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Numbers)?;
    if !x.dtype().is_float() {
        return if is_mean { mean(c) } else { sum(c) };
    }
    let total = |of: Node<'g>| x.unary(MapFn::IsNan).select(x.like(0.0), of).sum(axes, keep);
    Ok(if is_mean { total(x) / total(x.like(1.0)) } else { total(x) }.into())
}

fn spread<'g>(c: &mut Call<'_, 'g>, is_root: bool) -> Result<Val<'g>> {
    let ((x, axes, keep), ddof) = (operands(c, Floats)?, c.integer("ddof")?);
    let mut spread = if is_root { standard_deviation(x, axes) } else { variance(x, axes) };
    if !ddof.is(0) {
        let [count, ddof] = [x.count(axes), ddof].map(|n| c.graph.size_value(n).cast(DType::F64));
        let factor = count / (count - ddof).binary(MapFn::Maximum, 0.0);
        spread = spread * if is_root { factor.unary(MapFn::Sqrt) } else { factor }.cast(x.dtype());
    }
    Ok(without_axes(spread, axes, keep).into())
}

/// Drops the axes that a reduction left with size 1, unless they are to be kept.
fn without_axes(reduced: Node, axes: Axes, keep: bool) -> Node {
    reduced.permute((0..reduced.rank()).filter(|&axis| keep || !axes.contains(axis)))
}

fn logsumexp<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Floats)?;
    let peak = x.peak(axes);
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

/// `x` and its axis, or if there is none, `x` as a vector.
fn scanned<'g>(c: &mut Call<'_, 'g>) -> Result<(Node<'g>, usize)> {
    let x = c.x("x", Numbers)?;
    Ok(if c.is("axis", "none") { (x.flatten(), 0) } else { (x, c.axis("axis", x.rank())?) })
}

fn cumsum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axis) = scanned(c)?;
    // A running sum leaves the narrow type long before it could wrap in an `i32`.
    let sums = |wide| x.cast(wide).update(Op::Scan(axis), &[]);
    Ok(without_wrapping(c, x.dtype(), DType::I32, sums).into())
}

fn cumprod<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axis) = scanned(c)?;
    // The first product that leaves the narrow type is exact in an `i64`.
    let products = |wide| x.cast(wide).update(Op::Routine(Routine::Cumprod { axis }), &[]);
    Ok(without_wrapping(c, x.dtype(), DType::I64, products).into())
}
