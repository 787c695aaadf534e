//! The arguments of `grad` and `stop_gradient`.

use super::Call;
use crate::check::expressions::operator::Domain::{Any, Floats};
use crate::check::types::ty::Ty;
use crate::check::types::unify::within;
use crate::check::values::structs::FROZEN;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Gradient, GradientLeaf, GradientOptions, ListOp, Node, Op, Role, Value};
use std::collections::{HashMap, HashSet};

pub(super) fn stop_gradient<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let value = match c.get("x").value {
        tree @ (Val::Struct(..) | Val::Tuple(_) | Val::List(..)) => tree,
        list @ Val::Items(..) if !list.is_scalars() => list,
        _ => c.x("x", Any)?.into(),
    };
    Ok(value.map_leaves(&Node::detached))
}

pub(super) fn grad<'g>(c: &mut Call<'_, 'g>) -> Result<Val<'g>> {
    let (loss, wrt) = (c.x("loss", Floats)?, c.get("wrt"));
    c.require_rank(loss, 0..=0)
        .map_err(|error| error.help("reduce it to one number with `sum` or `mean`"))?;
    let through_updates = c.switch("through_updates")?;
    Ok(Variables::of(c, &wrt)?.gradient(
        c,
        loss,
        GradientOptions { through_updates, ..Default::default() },
    ))
}

/// The variables that a gradient is taken by.
pub(super) struct Variables<'g> {
    wrt: Argument<'g>,
    /// The values that some variable in scope holds.
    held: HashSet<Value>,
    inputs: Vec<Node<'g>>,
    leaves: Vec<GradientLeaf>,
    positions: HashMap<Value, usize>,
    has_frozen: bool,
}

/// The gradient by each variable.
type Outputs<'g> = HashMap<Value, Node<'g>>;

impl<'g> Variables<'g> {
    pub fn of(c: &Call<'_, 'g>, wrt: &Argument<'g>) -> Result<Self> {
        let held = c.scope.values().flat_map(Val::leaves).map(|leaf| leaf.value).collect();
        let (inputs, leaves, positions, has_frozen) = Default::default();
        let mut variables = Self { wrt: wrt.clone(), held, inputs, leaves, positions, has_frozen };
        variables.collect(c, &wrt.value, GradientLeaf::whole(&wrt.label), true)?;
        if variables.has_frozen && variables.inputs.is_empty() {
            return Err(variables.frozen(c, &format!("every field of {}", wrt.label)));
        }
        Ok(variables)
    }

    fn frozen(&self, c: &Call<'_, 'g>, subject: &str) -> Diagnostic {
        c.error_at(self.wrt.loc, format!("has nothing to give, since {subject} is `{FROZEN}`"))
            .help(
                "remove the mark, or to ask for this gradient all the same, name a copy with `let`",
            )
    }

    /// The gradient of `loss`, as a value like the one that these came from.
    pub fn gradient(&self, c: &Call<'_, 'g>, loss: Node<'g>, options: GradientOptions) -> Val<'g> {
        let gradient = Gradient { leaves: self.leaves.clone(), options };
        let outputs: Vec<_> = self.inputs.iter().map(|input| c.graph.declare(input.ty())).collect();
        c.graph.add(
            Op::Gradient(gradient.into()),
            &[&[loss], &self.inputs[..]].concat(),
            &outputs,
            Vec::new(),
        );
        gradient_like(
            c,
            &self.wrt.value,
            &Node::values(&self.inputs).into_iter().zip(outputs).collect(),
        )
    }

    fn collect(
        &mut self,
        c: &Call<'_, 'g>,
        wrt: &Val<'g>,
        leaf: GradientLeaf,
        must_be_float: bool,
    ) -> Result<()> {
        let part = |step: String, is_buffer: bool| GradientLeaf {
            label: within(&leaf.label, &step),
            is_buffer: leaf.is_buffer || is_buffer,
            parts: Vec::new(),
        };
        match wrt {
            Val::Tensor(node) | Val::List(.., node) if self.is_read_frozen(*node) => {
                Err(self.frozen(c, &leaf.label))
            }
            Val::Tensor(node)
                if !must_be_float || node.dtype().is_float() || node.dtype().is_half() =>
            {
                self.add(c, *node, leaf)
            }
            Val::List(_, element, node) if **element != Ty::Never => self.add(c, *node, leaf),
            Val::Struct(id, _, fields) => {
                let (written, roles) =
                    (&c.program.structure(*id).fields, &c.program.known_struct(*id).roles);
                let fields = fields.iter().zip(written).zip(roles);
                self.has_frozen |= roles.contains(&Role::Frozen);
                fields.filter(|(_, role)| **role < Role::Frozen).try_for_each(
                    |((field, own), _)| {
                        self.collect(c, field, part(format!(".{}", own.name), own.buffer), false)
                    },
                )
            }
            Val::Tuple(parts) | Val::Items(_, parts) => {
                parts.iter().enumerate().try_for_each(|(index, value)| {
                    let is_tuple = matches!(wrt, Val::Tuple(_));
                    let step = if is_tuple { format!(".{index}") } else { format!("[{index}]") };
                    self.collect(c, value, part(step, false), must_be_float)
                })
            }
            other => Err(c.error_at(
                self.wrt.loc,
                format!("can be taken only with respect to float tensors, not {}", c.show(other)),
            )),
        }
    }

    /// Whether `node` is a frozen field or a part of one, and no variable that holds a copy.
    fn is_read_frozen(&self, mut node: Node) -> bool {
        while let Some((_, inputs)) = selection(node).filter(|_| !self.held.contains(&node.value)) {
            node = inputs[0];
        }
        !self.held.contains(&node.value) && node.site().operation == FROZEN
    }

    /// An element that is named in the call itself, as in `grad(loss, layers[1])`, is a
    /// new value that the loss cannot have read. So the gradient is taken by the whole variable.
    fn add(&mut self, c: &Call<'_, 'g>, mut node: Node<'g>, leaf: GradientLeaf) -> Result<()> {
        let mut gets = Vec::new();
        while node.ty().is_tracked() && !self.held.contains(&node.value) {
            let Some((op, inputs)) = selection(node) else {
                let needs = format!(
                    "needs {} to be a variable, a field or an element of a list",
                    leaf.label
                );
                let (error, result) =
                    (c.error_at(self.wrt.loc, needs), c.graph.site().differentiated());
                return Err(
                    error.help(format!("name it with `let`, and compute {result} from that name"))
                );
            };
            gets.splice(0..0, (op != Op::Alias).then_some(node.value));
            node = inputs[0];
        }
        let position = *self.positions.entry(node.value).or_insert_with(|| {
            self.inputs.push(node);
            self.leaves.push(leaf);
            self.leaves.len() - 1
        });
        self.leaves[position].parts.push(gets);
        Ok(())
    }
}

/// The instruction that made `node`, if it only takes an element of a list or renames one.
fn selection(node: Node) -> Option<(Op, Vec<Node>)> {
    node.producer().filter(|(op, _)| matches!(op, Op::Alias | Op::List(ListOp::Get(_))))
}

/// A value like `wrt` that holds its gradients, given the `outputs` for whole variables.
fn gradient_like<'g>(c: &Call<'_, 'g>, wrt: &Val<'g>, outputs: &Outputs<'g>) -> Val<'g> {
    fn selected<'g>(node: Node<'g>, outputs: &Outputs<'g>) -> Node<'g> {
        outputs.get(&node.value).copied().unwrap_or_else(|| {
            let (op, mut inputs) = selection(node).expect("it led to a variable");
            inputs[0] = selected(inputs[0], outputs);
            node.graph.apply(op, &inputs, node.ty())
        })
    }
    let part = |(position, part): (usize, &Val<'g>)| match c.role_of_part(wrt, position) {
        Role::Data | Role::Buffer => gradient_like(c, part, outputs),
        role => c.zeros_in_field(part, role),
    };
    match wrt.parts() {
        [] => wrt.map_leaves(&|leaf| selected(leaf, outputs)),
        parts => wrt.with_parts(parts.iter().enumerate().map(part).collect()),
    }
}
