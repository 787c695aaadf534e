//! Random tensors. Each operation draws one key, and its elements are a function of that key.

use super::{Call, operations};
use crate::check::expressions::operator::Domain::Floats;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Axes, DType, MapFn, Node, Op, Reduction, Routine, Type, message};
use crate::size::{Size, SymbolKind};

operations! {
    "random_uniform(rng, dims, low = 0, high = 1, dtype = f32)"
        "Floats or integers from `low` up to but without `high`, which broadcast to `dims`." => uniform;
    "random_normal(rng, dims, mean = 0, std = 1, dtype = f32)" "Normally distributed floats. `mean` and `std` broadcast to `dims`." => normal;
    "random_gamma(rng, dims, alpha, beta = 1, dtype = f32)" "Gamma-distributed floats of shape `alpha` and rate `beta`." => gamma;
    "dropout(rng, x, rate)" "Zeroes each element with probability `rate`, and scales the rest by `1 / (1 - rate)`." => dropout;
    "permutation(rng, n)" "The integers below `n` in a random order: `i64[n]`." => permutation;
    "categorical(rng, logits, temperature = 1, top_k = none, top_p = 1)"
        "Draws an id from `softmax(logits / temperature)` for each row: `[.., V]` gives `i64[..]`. `top_k` keeps the `k` greatest logits and any that tie with them. Of those, `top_p` keeps the fewest whose chances reach that share, the lower id first on a tie. A temperature of 0 gives `argmax`. A logit of minus infinity is never drawn; a NaN, plus infinity, or a row with no finite logit is an error."
        => categorical;
}

fn key<'g>(c: &mut Call<'_, 'g>) -> Result<Node<'g>> {
    let rng = c.get("rng");
    let Val::Generator(generator) = rng.value else {
        let error = c.error_at(
            rng.loc,
            format!("needs a generator first, but {} is {}", rng.label, c.show(&rng.value)),
        );
        return Err(error.help("add a parameter `rng: &mut Rng`, and pass that"));
    };
    Ok(c.graph.apply(Op::DrawKey, &[generator], Type::scalar(DType::U64)))
}

fn draw<'g>(
    c: &mut Call<'_, 'g>,
    routine: Routine,
    dtype: DType,
    shape: &[Size],
    more: &[Node<'g>],
) -> Result<Node<'g>> {
    let key = key(c)?;
    Ok(c.graph.apply(Op::Routine(routine), &[&[key], more].concat(), Type::tensor(dtype, shape)))
}

/// The shape, and two parameters of the element type, which broadcast to that shape.
fn settings<'g>(
    c: &mut Call<'_, 'g>,
    names: [&str; 2],
    integers: bool,
) -> Result<(Vec<Size>, [Node<'g>; 2])> {
    let dtype = c.dtype("dtype")?;
    if !(dtype.is_float() || integers && dtype.is_integer()) {
        return Err(c.error(format!("cannot make {dtype}")).help(match dtype {
            DType::Bool => "for true with chance `p`, write `random_uniform(rng, dims) < p`".into(),
            _ if dtype.is_integer() => format!("make f32, and write `round(x) as {dtype}`"),
            _ => format!("make f32, and cast it with `as {dtype}`"),
        }));
    }
    let shape = c.dims("dims", dtype)?;
    let parameters = [c.typed(names[0], dtype)?, c.typed(names[1], dtype)?];
    for parameter in parameters.into_iter().filter(|parameter| parameter.rank() > 0) {
        let result = c.graph.zeros(dtype, &shape);
        c.labels.insert(result.value, "the result".into());
        c.broadcast_like(parameter, result)?;
    }
    Ok((shape, parameters))
}

fn uniform<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (shape, [low, high]) = settings(c, ["low", "high"], true)?;
    let dtype = low.dtype();
    if dtype.is_integer() {
        c.forbid(low.binary(MapFn::Ge, high), message!["needs `low` to be below `high`"]);
        // The span may not fit the type, so it is found, and added, modulo 2^64.
        let span = high.cast(DType::U64) - low.cast(DType::U64);
        let offset = high_product(draw(c, Routine::Uniform, DType::U64, &shape, &[])?, span);
        return Ok((offset.cast(dtype) + low).into());
    }
    let span = high - low;
    c.forbid(
        !(low.binary(MapFn::Le, high) & span.unary(MapFn::IsFinite)),
        message!["needs finite bounds, with `low` below `high`"],
    );
    let value = draw(c, Routine::Uniform, dtype, &shape, &[])? * span + low;
    // Rounding can reach `high`.
    Ok(value.binary(MapFn::Lt, high).select(value, low).into())
}

/// The upper half of the 128-bit product of two `u64`s.
fn high_product<'g>(a: Node<'g>, b: Node<'g>) -> Node<'g> {
    let high = |x: Node<'g>| x / (1u64 << 32) as f64;
    let low = |x: Node<'g>| x & f64::from(u32::MAX);
    let middle = high(a) * low(b) + high(low(a) * low(b));
    high(a) * high(b) + high(middle) + high(low(a) * high(b) + low(middle))
}

fn normal<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (shape, [mean, std]) = settings(c, ["mean", "std"], false)?;
    c.require_value(std, MapFn::Ge, 0.0, "at least 0")?;
    Ok((draw(c, Routine::Normal, mean.dtype(), &shape, &[])? * std + mean).into())
}

fn gamma<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (shape, [alpha, beta]) = settings(c, ["alpha", "beta"], false)?;
    c.require_rank(alpha, 0..=0)?;
    [alpha, beta].into_iter().try_for_each(|x| c.require_value(x, MapFn::Gt, 0.0, "positive"))?;
    Ok((draw(c, Routine::Gamma, beta.dtype(), &shape, &[alpha.cast(DType::F64)])? / beta).into())
}

fn dropout<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let x = c.x("x", Floats)?;
    let rate = c.scalar("rate", x.dtype())?;
    c.require_value(rate, MapFn::Ge, 0.0, "at least 0")?;
    c.require_value(rate, MapFn::Lt, 1.0, "below 1")?;
    let kept = draw(c, Routine::Uniform, x.dtype(), &x.shape(), &[])?.binary(MapFn::Ge, rate);
    Ok(kept.select(x * (x.like(1.0) / (x.like(1.0) - rate)), 0.0).into())
}

fn permutation<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let n = c.count("n", 0)?;
    draw(c, Routine::Permutation, DType::I64, &[n], &[]).map(Val::Tensor)
}

fn categorical<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (key, logits) = (key(c)?, c.x("logits", Floats)?);
    c.require_rank(logits, 1..)?;
    let (graph, last, label) = (c.graph, logits.rank() - 1, c.label(logits));
    c.require_source((logits, last), &1.into())?;
    let temperature = c.scalar("temperature", logits.dtype())?;
    c.require_value(temperature, MapFn::Ge, 0.0, "at least 0")?;
    c.require_value(temperature, MapFn::Lt, f64::INFINITY, "finite")?;
    let top_p = c.scalar("top_p", logits.dtype())?;
    c.require_value(top_p, MapFn::Ge, 0.0, "at least 0")?;
    c.require_value(top_p, MapFn::Le, 1.0, "at most 1")?;
    let top_k = if c.is("top_k", "none") { None } else { Some(c.count("top_k", 1)?) };
    // A `top_k` that keeps everything must not cost a sort.
    let top_k = top_k.map(|k| {
        let cuts = graph.size_value(&k).binary(MapFn::Lt, graph.size_value(logits.size(last)));
        (cuts, c.read(cuts.select(graph.size_value(k), 1.0), SymbolKind::Unknown))
    });

    let (logits, axes) = (logits.unary(MapFn::Detach), Axes::one(last));
    let peak = logits.peak(axes);
    c.forbid(peak.unary(MapFn::IsNan), message![format!("was given a NaN in {label}")]);
    c.forbid(
        !peak.unary(MapFn::IsFinite),
        message![format!("needs the greatest of each row of {label} to be finite")],
    );
    let batch = &logits.shape()[..last];
    let drawn = || {
        let mut weights = ((logits - peak) / temperature).unary(MapFn::ExpNonpositive);
        if let Some((cuts, k)) = top_k {
            let ty = Type::tensor(DType::I64, [batch, std::slice::from_ref(&k)].concat());
            let ids = graph.apply(Op::Routine(Routine::TopKIds), &[logits], ty);
            let least = logits.gather_along(ids.slice(last, k - 1, 1), last);
            weights = logits
                .binary(MapFn::Ge, cuts.select(least, f64::NEG_INFINITY))
                .select(weights, 0.0);
        }
        let inputs = [weights, key, top_p.cast(DType::F64)];
        [graph.apply(Op::Routine(Routine::Categorical), &inputs, Type::tensor(DType::I64, batch))]
    };
    let greatest = || [logits.reduce(Reduction::ArgMax, axes, false)];
    Ok(temperature.binary(MapFn::Eq, 0.0).branch(greatest, drawn)[0].into())
}
