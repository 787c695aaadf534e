//! Matmuls and factorisations.

use super::integers::{product_type, without_wrapping};
use super::{Call, operations};
use crate::check::expressions::operator::Domain::{Any, Floats, Numbers};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, Node, Op, Routine};

operations! {
    "matmul(a, b)" "`[.., M, K]` by `[.., K, N]` gives `[.., M, N]`. Leading axes broadcast, and a vector is a row or a column."
        => matmul;
    "linear(x, w, bias = none, autocast = false)"
        "`[.., I]` by the transpose of `[O, I]` gives `[.., O]`, plus an `[O]` bias. Beside an `f32`, the weights may be [narrow](weights.md). `autocast` rounds `x` to `bf16` if they are that."
        => linear;
    "solve(a, b)" "The `x` of `matmul(a, x) = b`, for `[.., N, N]` and either `[.., N, K]` or one vector `[N]`. A singular matrix is an error, and so is one with a pivot that is only rounding noise. Scaling rows or columns does not make a matrix singular." => solve;
    "cholesky(a)" "The lower factor of each `[.., N, N]`. A matrix that is not positive definite by more than rounding noise is an error." => cholesky;
}

fn matmul<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [a, b] = c.xs(["a", "b"], Numbers)?;
    [a, b].into_iter().try_for_each(|x| c.require_rank(x, 1..))?;
    c.same_size((a, a.rank() - 1), (b, b.rank().saturating_sub(2)))?;
    let (dtype, wide) = (a.dtype(), product_type(a.dtype(), &a.size(a.rank() - 1)));
    if b.rank() <= 2 {
        return Ok(without_wrapping(c, dtype, wide, |wide| {
            a.cast(wide).contract(b.cast(wide), 0, 1)
        })
        .into());
    }
    let rows = if a.rank() == 1 { a.insert_axis(0, 1) } else { a };
    let batch = c.broadcast(&[rows, b], 2)?;
    let product = without_wrapping(c, dtype, wide, |wide| {
        rows.cast(wide).batched(&batch).matmul(b.cast(wide).batched(&batch))
    });
    Ok(if a.rank() == 1 { product.at(batch.len(), 0) } else { product }.into())
}

fn linear<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let given = |name| c.get(name).value.dtype();
    let is_rounded = [given("x"), given("w")] == [Some(DType::BF16); 2];
    let [x, w] = match given("w") {
        _ if is_rounded => [c.x("x", Any)?.cast(DType::F32), c.x("w", Any)?],
        Some(dtype) if dtype.is_narrow() || dtype.is_quantised() => {
            [c.typed("x", DType::F32)?, c.x("w", Any)?]
        }
        _ => c.xs(["x", "w"], Floats)?,
    };
    c.require_rank(x, 1..)?;
    c.require_rank(w, 2..=2)?;
    c.same_size((x, x.rank() - 1), (w, 1))?;
    let is_rounded = is_rounded | (c.switch("autocast")? && w.dtype() == DType::BF16);
    let product = if is_rounded || w.dtype().is_quantised() {
        let shape = [&x.shape()[..x.rank() - 1], &[w.size(0)]].concat();
        x.derive(Op::Routine(Routine::Linear), &[w], shape)
    } else {
        x.contract(w.cast(x.dtype()).transposed(), 0, 1)
    };
    let Some(bias) = c.optional("bias", x.dtype())? else { return Ok(product.into()) };
    c.require_rank(bias, 1..=1)?;
    c.same_size((w, 0), (bias, 0))?;
    Ok((product + bias).into())
}

pub(super) fn require_square<'g>(c: &mut Call<'_, 'g>, a: Node<'g>) -> Result<()> {
    c.require_rank(a, 2..)?;
    c.same_size((a, a.rank() - 2), (a, a.rank() - 1))
}

/// Runs `solver` on the arguments `a` and `b` of a linear system, stretched to one batch. As in
/// NumPy, `b` is a vector only if it has a single axis.
pub(super) fn solve_with<'g>(
    c: &mut Call<'_, 'g>,
    [a, b]: [Node<'g>; 2],
    solver: impl FnOnce(Node<'g>, Node<'g>) -> Node<'g>,
) -> Result<Val<'g>> {
    c.require_rank(b, 1..)?;
    c.same_size((a, a.rank() - 2), (b, b.rank().saturating_sub(2))).map_err(|error| {
        match b.rank() > 1 && b.rank() + 1 == a.rank() {
            true => error.help("make each vector of a batch a column with `expand_dims(b, -1)`"),
            false => error,
        }
    })?;
    let columns = if b.rank() == 1 { b.insert_axis(1, 1) } else { b };
    let batch = c.broadcast(&[a, columns], 2)?;
    let x = solver(a.batched(&batch), columns.batched(&batch));
    Ok(if b.rank() == 1 { x.at(x.rank() - 1, 0) } else { x }.into())
}

fn solve<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let [a, b] = c.xs(["a", "b"], Floats)?;
    require_square(c, a)?;
    solve_with(c, [a, b], |a, b| a.solve_by(Routine::Solve, b))
}

fn cholesky<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let a = c.x("a", Floats)?;
    require_square(c, a)?;
    Ok(a.update(Op::Routine(Routine::Cholesky), &[]).into())
}
