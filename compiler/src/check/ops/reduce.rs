//! Reductions. `axis` is one axis or a list, and `keepdims` leaves each with size 1.

use super::{Call, operations};
use crate::check::operator::Domain::{self, Bools, Floats, Numbers, Ordered};
use crate::check::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Axes, DType, ErrorKind, MapFn, Node, Op, Reduction, message};

operations! {
    "sum(x, axis = all, keepdims = false)" "The sum. The reduced axes go, or stay as 1 with `keepdims`."
        => |c| plain(c, Numbers, Reduction::Sum);
    "prod(x, axis = all, keepdims = false)" "The product." => |c| plain(c, Numbers, Reduction::Prod);
    "mean(x, axis = all, keepdims = false)" "The mean, which for integers is rounded towards 0." => mean;
    "max(x, *, axis = all, keepdims = false, initial = none)"
        "The greatest, or NaN. Over no elements it is an error, unless `initial` joins them."
        => |c| extreme(c, Reduction::Max, MapFn::Maximum);
    "min(x, *, axis = all, keepdims = false, initial = none)" "The least, likewise."
        => |c| extreme(c, Reduction::Min, MapFn::Minimum);
    "any(x, axis = all, keepdims = false)" "Whether any element is true." => |c| plain(c, Bools, Reduction::Max);
    "all(x, axis = all, keepdims = false)" "Whether every element is true." => |c| plain(c, Bools, Reduction::Min);
    "var(x, axis = all, keepdims = false)" "The mean squared distance from the mean." => |c| variance(c).map(Val::Tensor);
    "std(x, axis = all, keepdims = false)" "The square root of `var`." => |c| Ok(variance(c)?.unary(MapFn::Sqrt).into());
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

fn plain<'g>(c: &mut Call<'_, 'g>, domain: Domain, reduction: Reduction) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, domain)?;
    Ok(x.reduce(reduction, axes, keep).into())
}

fn mean<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Numbers)?;
    if x.dtype().is_float() {
        return Ok(x.mean(axes, keep).into());
    }
    require_elements(c, x, axes)?;
    let wide = if x.dtype() == DType::U64 { DType::U64 } else { DType::I64 };
    Ok(x.cast(wide).mean(axes, keep).cast(x.dtype()).into())
}

fn extreme<'g>(c: &mut Call<'_, 'g>, reduction: Reduction, pairwise: MapFn) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Ordered)?;
    if c.is("initial", "none") {
        require_elements(c, x, axes)?;
        return Ok(x.reduce(reduction, axes, keep).into());
    }
    Ok(x.reduce(reduction, axes, keep).binary(pairwise, c.scalar("initial", x.dtype())?).into())
}

fn variance<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let (x, axes, keep) = operands(c, Floats)?;
    let centred = x - x.mean(axes, true);
    Ok((centred * centred).mean(axes, keep))
}

/// The greatest element along `axes`, through which no gradient passes.
pub(super) fn peak(x: Node, axes: Axes) -> Node {
    x.unary(MapFn::Detach).reduce(Reduction::Max, axes, true)
}

fn logsumexp<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, axes, keep) = operands(c, Floats)?;
    let peak = peak(x, axes);
    let is_finite = peak.unary(MapFn::IsFinite);
    let total = (x - is_finite.select(peak, 0.0)).unary(MapFn::ExpNonpositive).sum(axes, true);
    let value = is_finite.select(total, 1.0).unary(MapFn::Log) + peak;
    let kept = (0..x.rank()).filter(|&axis| keep || !axes.contains(axis));
    Ok(value.permute(kept).into())
}

fn position<'g>(c: &mut Call<'_, 'g>, reduction: Reduction) -> Result<Val<'g>> {
    let x = c.x("x", Ordered)?;
    let axes = Axes::one(c.axis("axis", x.rank())?);
    require_elements(c, x, axes)?;
    Ok(x.reduce(reduction, axes, c.switch("keepdims")?).into())
}

fn cumsum<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Numbers)?;
    Ok(x.update(Op::Scan(c.axis("axis", x.rank())?), &[]).into())
}
