//! Rotary position embedding.

use super::Call;
use crate::check::expressions::operator::Domain::{Floats, Integers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Type};

pub(super) fn rotary_angles<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (positions, width) = (c.x("positions", Integers)?, c.count("width", 0)?);
    let (pairs, base) = (c.divided(&width, &2.into(), "`width`")?, c.scalar("base", DType::F32)?);
    c.require_value(base, MapFn::Gt, 0.0, "positive")?;
    let exponents =
        c.graph.iota(pairs.clone()).cast(DType::F32) / c.graph.size_value(pairs).cast(DType::F32);
    let frequencies = base.like(1.0) / base.binary(MapFn::Pow, exponents);
    Ok((positions.cast(DType::F32).insert_axis(positions.rank(), 1) * frequencies).into())
}

pub(super) fn rotary<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [x, angles] = c.xs(["x", "angles"], Floats)?;
    c.require_rank(x, 1..)?;
    let (last, shape) = (x.rank() - 1, x.shape());
    let subject = format!("the last axis of {}", c.label(x));
    let pairs = c.divided(&shape[last], &2.into(), &subject)?;
    let halved = [&shape[..last], std::slice::from_ref(&pairs)].concat();
    let like_pairs = c.graph.declare(Type::tensor(x.dtype(), &halved[..]));
    let label = format!("the pairs of {}", c.label(x));
    c.labels.insert(like_pairs.value, label);
    c.require_stretches(angles, like_pairs)?;

    let (cos, sin) = (angles.unary(MapFn::Cos), angles.unary(MapFn::Sin));
    let turned = |a, b| [cos * a - sin * b, cos * b + sin * a];
    let joined = if c.switch("interleaved")? {
        let by_pairs = x.reshape(&[&halved[..], &[2.into()]].concat());
        let parts = turned(by_pairs.at(last + 1, 0), by_pairs.at(last + 1, 1));
        c.graph.concat(&parts.map(|part| part.insert_axis(last + 1, 1)), last + 1).reshape(&shape)
    } else {
        c.graph.concat(&turned(x.slice(last, 0, &pairs), x.slice(last, &pairs, &pairs)), last)
    };
    Ok(joined.assume(&shape).into())
}
