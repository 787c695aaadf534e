//! Jacobians, Jacobian-vector products and Hessians, composed of gradients.
//!
//! Forward mode needs no rules of its own. The gradient of `sum(y * u)` by `x` is linear in `u`, so
//! its own gradient by `u` applies the Jacobian to a tangent. Planning then drops the first of the
//! two passes, since the second reads none of its values.

use super::gradient::Variables;
use super::{Call, operations};
use crate::check::expressions::operator::Domain::Floats;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Gradient, GradientLeaf, GradientOptions, Handover, MapFn, Node, Op, Type};
use crate::size::{Size, Verdict};

operations! {
    "jacobian(y, x, through_updates = false)"
        "The derivative of each element of `y` by each of the variable `x`, with shape `[..Y, ..X]`. It takes one pass for each element of whichever has fewer."
        => |c| derivative(c, 1);
    "jvp(y, x, v, through_updates = false)"
        "The derivative of `y` as the variable `x` moves along `v`, in one forward pass. `x` may be a tuple or a struct of tensors, and `v` has its type."
        => jvp;
    "hessian(y, x, through_updates = false)"
        "The second derivatives of `y` by the variable `x`, with shape `[..Y, ..X, ..X]`."
        => |c| derivative(c, 2);
}

fn derivative<'g>(c: &mut Call<'_, 'g>, order: usize) -> Result<Val<'g>> {
    let (mut y, x) = (c.x("y", Floats)?, c.x("x", Floats)?);
    let variables = Variables::of(c, &c.get("x"))?;
    let through_updates = c.switch("through_updates")?;
    for round in 0..order {
        let options =
            GradientOptions { through_updates, may_be_zero: round > 0, ..Default::default() };
        // A variable such as `[a, b]` holds its elements apart.
        let by_x = |loss| {
            let leaves = variables.gradient(c, loss, options).leaves();
            let parts: Vec<_> = leaves.into_iter().map(Node::flatten).collect();
            if let [whole] = parts[..] { whole } else { c.graph.concat(&parts, 0) }
        };
        let (rows, columns) = (Size::product(&*y.shape()), Size::product(&*x.shape()));
        let backward = || [jacobian_rows(y, by_x)];
        let forward = || {
            let (cotangent, loss) = weighted(y);
            [jacobian_rows(by_x(loss), |loss| by_cotangent(loss, cotangent).flatten())
                .transposed()
                .cast(x.dtype())]
        };
        let [matrix] = match c.facts.at_most(&rows, &columns) {
            Verdict::Proved => backward(),
            _ if rows.is(1) => backward(),
            Verdict::Refuted => forward(),
            _ => c
                .graph
                .size_value(&rows)
                .binary(MapFn::Le, c.graph.size_value(&columns))
                .branch(backward, forward),
        };
        y = matrix.reshape(&[y.shape(), x.shape()].concat());
    }
    Ok(y.into())
}

/// The matrix with one row for each element of `y`, which is that element's flattened `gradient`.
fn jacobian_rows<'g>(y: Node<'g>, gradient: impl FnOnce(Node<'g>) -> Node<'g>) -> Node<'g> {
    if y.rank() == 0 {
        return gradient(y).insert_axis(0, 1);
    }
    let elements = y.flatten();
    y.graph.stack_rows(&elements.size(0), |row| gradient(elements.at(0, row)))
}

fn jvp<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (y, x, v) = (c.x("y", Floats)?, c.get("x"), c.get("v"));
    let variables = Variables::of(c, &x)?;
    let through_updates = c.switch("through_updates")?;
    let (cotangent, loss) = weighted(y);
    let options = GradientOptions { through_updates, ..Default::default() };
    let gradient = variables.gradient(c, loss, options);
    if gradient.leaves().iter().any(|leaf| leaf.ty() == Type::List) {
        let error =
            c.error_at(x.loc, format!("needs {} to hold only tensors, but it has a list", x.label));
        return Err(error.help("name the tensors to move, as in `jvp(y, (a, b), (va, vb))`"));
    }
    // A variable such as `[a, b]` holds its elements apart.
    let gradient = match gradient {
        Val::Items(..) => {
            let parts = c.argument(gradient, x.label.clone(), x.loc);
            c.tensor(&parts)?.into()
        }
        tree => tree,
    };
    let ty = c.type_of(&gradient);
    let tangents = c.conform(v.value, &ty, &v.label)?.leaves();
    let pairs: Vec<_> = gradient.leaves().into_iter().zip(tangents).collect();
    // The type of a struct does not tell its `?` sizes.
    for &(gradient, tangent) in &pairs {
        c.labels.extend([(gradient.value, x.label.clone()), (tangent.value, v.label.clone())]);
        (0..gradient.rank()).try_for_each(|axis| c.same_size((gradient, axis), (tangent, axis)))?;
    }
    let floats = pairs.into_iter().filter(|(gradient, _)| gradient.dtype().is_float());
    let terms = floats.map(|(gradient, tangent)| dot(gradient, tangent).cast(y.dtype()));
    Ok(by_cotangent(terms.fold(y.like(0.0), |sum, term| sum + term), cotangent).into())
}

fn dot<'g>(a: Node<'g>, b: Node<'g>) -> Node<'g> {
    (a * b).sum(a.all_axes(), false)
}

/// A new variable like `y`, and the sum of `y` weighted by it. Its value does not matter.
fn weighted(y: Node) -> (Node, Node) {
    let cotangent = y.like(1.0).broadcast(&y.shape()).handed_over(Handover::Declared);
    (cotangent, dot(y, cotangent))
}

/// The gradient by the variable that [`weighted`] made.
fn by_cotangent<'g>(loss: Node<'g>, cotangent: Node<'g>) -> Node<'g> {
    let leaf = GradientLeaf { parts: vec![Vec::new()], ..GradientLeaf::whole("`y`") };
    let options =
        GradientOptions { through_updates: true, may_be_zero: true, ..Default::default() };
    let gradient = Gradient { leaves: vec![leaf], options };
    loss.graph.apply(Op::Gradient(gradient.into()), &[loss, cotangent], cotangent.ty())
}
