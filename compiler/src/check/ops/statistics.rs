//! Quantiles and histograms.

use super::create::evenly_spaced;
use super::index::merged;
use super::integers::without_wrapping;
use super::reduce::require_elements;
use super::series::places;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Floats, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::MapFn::{Ceil, Detach, Eq, Floor, Ge, IsFinite, Le, Lt, Round};
use crate::ir::{Axes, DType, Node, Op, Reduction, Routine, Type, message};
use crate::size::Size;

operations! {
    "quantile(x, q, axis = all, keepdims = false, method = \"linear\")"
        "The value that a share `q` of the elements lie below, or NaN if one is NaN. The axes of `q` come first. Between two elements, `method` may also be `\"lower\"`, `\"higher\"`, `\"nearest\"` or `\"midpoint\"`. Over no elements it is an error."
        => quantile;
    "histogram(x, bins = 10, range = none, density = false, weights = none, axis = all)"
        "`(counts, edges)`, as `i64[.., bins]` and `[bins + 1]`. `bins` is a vector of edges, or a number of equal bins over `range`, which is `(low, high)` or else that of all of `x`. A bin has its left edge, and the last has both. `weights` are summed in place of ones, and a `density` integrates to 1. The edges of integers are `f64`."
        => histogram;
}

#[derive(Clone, Copy)]
enum Method {
    Linear,
    Lower,
    Higher,
    Nearest,
    Midpoint,
}

const METHODS: [(&str, Method); 5] = [
    ("linear", Method::Linear),
    ("lower", Method::Lower),
    ("higher", Method::Higher),
    ("nearest", Method::Nearest),
    ("midpoint", Method::Midpoint),
];

/// `x` with these axes made into one, which is the last.
fn as_rows(x: Node, axes: Axes) -> Node {
    let kept: Vec<_> = (0..x.rank()).filter(|&axis| !axes.contains(axis)).collect();
    merged(x.permute(kept.iter().copied().chain(axes.iter())), kept.len(), x.rank() - kept.len())
}

fn quantile<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (x, method) = (c.x("x", Floats)?, c.choice("method", &METHODS)?);
    let (axes, keep) = (c.axes("axis", x.rank())?, c.switch("keepdims")?);
    // Bare numbers keep all their digits, which a rank among millions needs.
    let q = if c.get("q").value.dtype().is_none() {
        c.typed("q", DType::F64)
    } else {
        c.x("q", Floats)
    }?;
    c.require_value(q, Ge, 0.0, "at least 0")?;
    c.require_value(q, Le, 1.0, "at most 1")?;
    require_elements(c, x, axes)?;

    let (graph, rows) = (c.graph, as_rows(x, axes));
    let (last, count) = (rows.rank() - 1, q.count(q.all_axes()));
    let position =
        q.flatten().cast(DType::F64) * graph.size_value(x.count(axes) - 1).cast(DType::F64);
    let rounded = |function| position.unary(Detach).unary(function);
    let select = |ranks: Node<'g>| {
        let shape = [&rows.shape()[..last], &ranks.shape()].concat();
        rows.derive(Op::Routine(Routine::OrderStatistics), &[ranks.cast(DType::I64)], shape)
    };
    let between = |share: Node<'g>| {
        let both = select(graph.concat(&[rounded(Floor), rounded(Ceil)], 0));
        let [low, high] =
            [0.into(), count.clone()].map(|start: Size| both.slice(last, start, &count));
        blend(low, high, share.cast(x.dtype()))
    };
    let values = match method {
        Method::Linear => between(position - rounded(Floor)),
        Method::Midpoint => between(x.like(0.5)),
        Method::Lower => select(rounded(Floor)),
        Method::Higher => select(rounded(Ceil)),
        Method::Nearest => select(rounded(Round)),
    };
    let size = |axis| if axes.contains(axis) { keep.then(|| 1.into()) } else { Some(x.size(axis)) };
    let shape: Vec<_> = q.shape().iter().cloned().chain((0..x.rank()).filter_map(size)).collect();
    Ok(values.move_axis(last, 0).reshape(&shape).into())
}

/// The point that is a `share` of the way from `low` to `high`. It is measured from the nearer of
/// them, so it never leaves their range.
fn blend<'g>(low: Node<'g>, high: Node<'g>, share: Node<'g>) -> Node<'g> {
    let (gap, rest) = (high - low, share.like(1.0) - share);
    let near = share.binary(Lt, 0.5).select(low + gap * share, high - gap * rest);
    let weighed = low * rest + high * share;
    let unbounded = low.binary(Eq, high).select(low, weighed);
    weighed.with_value(gap.unary(IsFinite).select(near, unbounded))
}

fn histogram<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let source = c.x("x", Numbers)?;
    let (axes, label) = (c.axes("axis", source.rank())?, c.label(source));
    let x = if source.dtype().is_float() { source } else { source.cast(DType::F64) };
    c.labels.insert(x.value, label);
    let edges = match c.get("bins").value {
        Val::Literal(_) => equal_bins(c, x)?,
        Val::Tensor(count) if count.rank() == 0 => equal_bins(c, x)?,
        _ => given_bins(c, x.dtype(), source.dtype().is_integer())?,
    };
    let (rows, bins) = (as_rows(x, axes), edges.size(0) - 1);
    let (last, [starts, ends]) = (rows.rank() - 1, neighbours(edges));
    let shape = |len: Size| [&rows.shape()[..last], &[len]].concat();
    let mut counts = if c.is("weights", "none") {
        let ty = Type::tensor(DType::I64, shape(bins));
        c.graph.apply(Op::Routine(Routine::Histogram), &[rows, edges], ty)
    } else {
        let weights = c.x("weights", Numbers)?;
        c.same_shape(source, weights)?;
        // The first sum is of the weights in no bin.
        let is_inside = rows.binary(Le, edges.at(0, &bins));
        let ids = is_inside.select(places(Routine::SearchRight, starts, rows), 0.0);
        without_wrapping(c, weights.dtype(), DType::I64, |wide| {
            let (zeros, terms) = (x.graph.zeros(wide, &shape(&bins + 1)), as_rows(weights, axes));
            zeros.update(Op::ScatterAddAlong(last), &[terms.cast(wide), ids]).slice(last, 1, &bins)
        })
    };
    if c.switch("density")? {
        let sums = counts.cast(x.dtype());
        counts = sums / (ends - starts) / sums.sum(Axes::one(last), true);
    }
    Ok(Val::tuple([counts, edges]))
}

/// An argument as floats of this type. Where `x` holds integers, it may too.
fn floats<'g>(
    c: &mut Call<'_, 'g>,
    name: &str,
    dtype: DType,
    takes_integers: bool,
) -> Result<Node<'g>> {
    match c.get(name).value.dtype() {
        Some(own) if own.is_integer() && takes_integers => Ok(c.typed(name, own)?.cast(dtype)),
        _ => c.typed(name, dtype),
    }
}

/// Each edge but the last, and each but the first.
fn neighbours(edges: Node) -> [Node; 2] {
    [0, 1].map(|first| edges.slice(0, first, edges.size(0) - 1))
}

fn given_bins<'g>(c: &mut Call<'_, 'g>, dtype: DType, takes_integers: bool) -> Result<Node<'g>> {
    if !c.is("range", "none") {
        return Err(c.error_at(c.get("range").loc, "takes a `range` only if `bins` is a number"));
    }
    let edges = floats(c, "bins", dtype, takes_integers)?;
    c.require_rank(edges, 1..=1)?;
    c.require_at_least(&edges.size(0), 2, "the number of edges")?;
    let [starts, ends] = neighbours(edges);
    c.forbid(!starts.binary(Le, ends), message!["needs edges that never decrease"]);
    Ok(edges)
}

fn equal_bins<'g>(c: &mut Call<'_, 'g>, x: Node<'g>) -> Result<Node<'g>> {
    let bins = c.count("bins", 1)?;
    c.graph.perform(Op::RequireShape(DType::F64, [&bins + 1].into()), &[]);
    let [low, high] =
        if c.is("range", "none") { own_range(c, x) } else { given_range(c, x.dtype())? };
    let margin = low.binary(Eq, high).select(low.like(0.5), 0.0);
    let edges = evenly_spaced(low - margin, high + margin, bins + 1).cast(x.dtype());
    let [starts, ends] = neighbours(edges);
    let complaint = format!("cannot divide its range into so many bins in {}", x.dtype());
    c.forbid(!starts.binary(Lt, ends), message![complaint]);
    Ok(edges)
}

/// From the least element to the greatest, or from 0 to 1 if there is none.
fn own_range<'g>(c: &mut Call<'_, 'g>, x: Node<'g>) -> [Node<'g>; 2] {
    let is_empty = c.graph.size_value(x.count(x.all_axes())).binary(Eq, 0.0);
    let [low, high] = [(Reduction::Min, 0.0), (Reduction::Max, 1.0)].map(|(extreme, otherwise)| {
        is_empty.select(x.like(otherwise), x.reduce(extreme, x.all_axes(), false))
    });
    let complaint = format!("needs a `range`, since {} has a NaN or an infinity", c.label(x));
    c.forbid(!(low.unary(IsFinite) & high.unary(IsFinite)), message![complaint]);
    [low, high]
}

/// As in NumPy, the edges between bare numbers are found in `f64`.
fn given_range<'g>(c: &mut Call<'_, 'g>, dtype: DType) -> Result<[Node<'g>; 2]> {
    let (range, ends) = (c.get("range"), c.list("range")?);
    let ends = match range.value.dtype() {
        None => ends.iter().map(|end| c.tensor_as(end, DType::F64)).collect(),
        Some(_) => c.alike(&ends, dtype),
    }?;
    let (&[low, high], true) = (&ends[..], ends.iter().all(|end| end.rank() == 0)) else {
        return Err(c.error_at(range.loc, "needs `range` to be two numbers, `(low, high)`"));
    };
    c.require_domain(low, Numbers)?;
    let [low, high] =
        [low, high].map(|end| if end.dtype() == dtype { end } else { end.cast(DType::F64) });
    let complaint = "needs a `range` that is finite, with its low end first";
    match [low, high].map(|end| end.number().map(|number| number.as_f64())) {
        [Some(low), Some(high)] if low.is_finite() && high.is_finite() && low <= high => {}
        [Some(_), Some(_)] => return Err(c.error_at(range.loc, complaint)),
        _ => {
            let is_sound = low.unary(IsFinite) & high.unary(IsFinite) & low.binary(Le, high);
            c.forbid(!is_sound, message![complaint]);
        }
    }
    Ok([low, high])
}
