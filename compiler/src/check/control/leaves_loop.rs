//! `for (p, g) in leaves(&mut model, &grads)`: one pass for each float tensor of like values.

use crate::check::checker::{Checker, Derived};
use crate::check::types::annotations::Generic;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::Val;
use crate::check::variables::place::{Place, Step};
use crate::check::variables::scope::{Access, Slot};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, ErrorKind, ListOp, Node, Op, Role, Type, message};
use crate::parse::ast::{Argument, Block, ExprKind, Pattern};
use crate::size::Size;
use std::rc::Rc;

/// The types that the leaves of an unknown tree may have.
pub(crate) const FLOATS: &[DType] = match cfg!(feature = "half") {
    true => &[DType::F32, DType::F64, DType::F16, DType::BF16],
    false => &[DType::F32, DType::F64],
};

/// A part of one of the values being walked. A place is one that the body may change.
#[derive(Clone)]
enum Branch<'g> {
    Value(Val<'g>),
    Place(Place),
}

#[derive(Clone, Copy)]
struct Walk<'a, 'g> {
    patterns: &'a [Pattern],
    body: &'g Block,
    /// The variables that the body mentions.
    slots: &'a [Slot],
    /// If the tensors are flattened, the list of their true ranks, and then the current one's.
    ranks: Option<Node<'g>>,
    loc: Loc,
}

impl<'g> Checker<'g> {
    pub(crate) fn for_leaves(
        &mut self,
        pattern: &Pattern,
        trees: &'g [Argument],
        body: &'g Block,
        slots: &[Slot],
        loc: Loc,
    ) -> Result<Val<'g>> {
        let patterns = match pattern {
            _ if trees.len() == 1 => std::slice::from_ref(pattern),
            Pattern::Parts { patterns, .. }
                if patterns.len() == trees.len() && !trees.is_empty() =>
            {
                patterns
            }
            _ => return Err(loc.error(
                "`leaves` needs a name for each argument, as in `for (p, g) in leaves(&mut a, &b)`",
            )),
        };
        let mut branches = Vec::new();
        for Argument { value, .. } in trees {
            let variable = value.as_name().and_then(|name| self.scope.find(&name.text));
            let is_borrowed =
                variable.is_some_and(|slot| self.scope.variable(slot).access == Access::Borrowed);
            branches.push(match value.kind {
                ExprKind::Borrow { mutable: true, .. } => Branch::Place(self.place(value)?.0),
                _ if is_borrowed => Branch::Place(self.place(value)?.0),
                _ => {
                    let value = self.expr(value)?;
                    Branch::Value(self.with_default_types(value)?)
                }
            });
            if matches!(branches.last(), Some(Branch::Place(Place { view: Some(_), .. }))) {
                return Err(value.loc.error("`leaves` takes whole tensors, not slices"));
            }
        }
        self.walk(Walk { patterns, body, slots, ranks: None, loc }, branches).map(|()| Val::unit())
    }

    /// Whether a tensor of this shape may be one that `leaves` has flattened. Its length is a `?`, or
    /// in a function that it was passed to, the one axis of a `..S`.
    pub(crate) fn may_be_flattened(&self, shape: &[Size]) -> bool {
        let ([len], true) = (shape, self.sees_flattened) else { return false };
        let is_its_axis = |generic: &Generic| matches!(generic, Generic::Axes(axes) if axes.iter().copied().eq(len.symbol()));
        len.constant().is_none() && (!len.is_nameable() || self.generics.values().any(is_its_axis))
    }

    fn branch_value(&mut self, branch: &Branch<'g>) -> Result<Val<'g>> {
        let value = match branch {
            Branch::Value(value) => value.clone(),
            Branch::Place(place) => self.fetch(place)?.0,
        };
        self.unpacked(value)
    }

    fn walk(&mut self, walk: Walk<'_, 'g>, branches: Vec<Branch<'g>>) -> Result<()> {
        self.blame(walk.loc, "leaves");
        let values =
            branches.iter().map(|branch| self.branch_value(branch)).collect::<Result<Vec<_>>>()?;
        // What has no type would pass for alike with anything.
        match values.iter().find(|value| matches!(self.type_of(value), Ty::Never)) {
            Some(Val::Never) => return Ok(()),
            Some(Val::Mistake(mistake)) => return Err(mistake.clone()),
            Some(odd) => {
                return Err(
                    self.error(format!("needs values with tensors, not {}", self.show(odd)))
                );
            }
            None => {}
        }
        let form = self.type_of(&values[0]);
        if let Some(odd) =
            values.iter().find(|value| self.common_type(&form, &self.type_of(value)).is_none())
        {
            return Err(self.error(format!(
                "needs values that are alike, but they are {} and {}",
                self.show(&values[0]),
                self.show(odd)
            )));
        }
        if let Some(first) = values.first().filter(|value| matches!(value, Val::Items(..))) {
            let len = self.length(first);
            values.iter().try_for_each(|value| self.require_length(value, &len))?;
        }
        match &values[0] {
            Val::Tensor(node) if node.dtype().is_float() || node.dtype().is_half() => {
                self.visit_leaf(walk, &branches, &values)
            }
            Val::List(ListKind::Packed, ..) => self.walk_opaque(walk, &branches, &values),
            Val::List(..) => self.walk_rows(walk, &branches, &values),
            first => (0..first.parts().len())
                .try_for_each(|position| self.walk_part(walk, &branches, &values, position)),
        }
    }

    /// Walks one field or element of each value, unless it is a `#[buffer]` or `#[frozen]`.
    fn walk_part(
        &mut self,
        walk: Walk<'_, 'g>,
        branches: &[Branch<'g>],
        values: &[Val<'g>],
        position: usize,
    ) -> Result<()> {
        let index = Size::from(position as i64);
        let step = match values[0] {
            _ if self.role_of_part(&values[0], position) != Role::Data => return Ok(()),
            Val::Items(..) => Step::Row(index.clone()),
            _ => Step::Field(position),
        };
        let part = |(branch, value): (&Branch<'g>, &Val<'g>)| match branch {
            Branch::Place(place) => Ok(Branch::Place(place.then(step.clone()))),
            Branch::Value(_) => self.row(value, &index).map(Branch::Value),
        };
        let parts = branches.iter().zip(values).map(part).collect::<Result<_>>()?;
        self.nested(walk.loc, |this| this.walk(walk, parts))
    }

    fn visit_leaf(
        &mut self,
        walk: Walk<'_, 'g>,
        branches: &[Branch<'g>],
        values: &[Val<'g>],
    ) -> Result<()> {
        let (mark, mut loans) = (self.scope.mark(), Vec::new());
        let first = values[0].leaves()[0];
        for ((pattern, branch), value) in walk.patterns.iter().zip(branches).zip(values) {
            let leaf =
                self.tensor(&self.argument(value.clone(), "each tensor".into(), walk.loc))?;
            self.same_shape(first, leaf)?;
            if let Some(rank) = walk.ranks {
                self.once(leaf, Derived::Rank, |_| rank.into());
            }
            match branch {
                Branch::Place(place) => self.lend(pattern, place.clone(), &mut loans)?,
                Branch::Value(value) => self.bind(pattern, value.clone(), None)?,
            }
        }
        self.pass(walk.body, None)?;
        if !self.scope.is_live() {
            return Err(walk.body.loc.error("a loop over `leaves` cannot be left early"));
        }
        self.blame(walk.loc, "leaves");
        for loan in &loans {
            let changed = self.tensor(&self.argument(
                self.scope.get(loan.slot),
                "its new value".into(),
                walk.loc,
            ))?;
            self.same_shape(first, changed)?;
        }
        self.give_back(loans)?;
        self.scope.close(mark);
        Ok(())
    }

    /// Holds each place in a variable of its own while `work` runs, so that paths stay short.
    fn holding(
        &mut self,
        branches: &[Branch<'g>],
        work: impl FnOnce(&mut Self, Vec<Branch<'g>>) -> Result<()>,
    ) -> Result<()> {
        let (mark, mut loans, mut held) = (self.scope.mark(), Vec::new(), branches.to_vec());
        for branch in &mut held {
            if let Branch::Place(place) = branch {
                let loan = self.lend_as(None, place.clone())?;
                *place = Place::variable(loan.slot, place.label.clone());
                loans.push(loan);
            }
        }
        work(self, held)?;
        self.give_back(loans)?;
        self.scope.close(mark);
        Ok(())
    }

    fn require_length(&mut self, list: &Val<'g>, len: &Size) -> Result<()> {
        let other = self.length(list);
        self.require_equal(len, &other, |_| {
            message!["needs lists of one length, but they have ", len, " and ", &other]
        })
    }

    fn walk_rows(
        &mut self,
        walk: Walk<'_, 'g>,
        branches: &[Branch<'g>],
        values: &[Val<'g>],
    ) -> Result<()> {
        let len = self.length(&values[0]);
        values.iter().try_for_each(|value| self.require_length(value, &len))?;
        self.holding(branches, |this, lists| {
            let held = lists.iter().filter_map(|list| {
                if let Branch::Place(place) = list { Some(place.slot) } else { None }
            });
            let slots: Vec<_> = walk.slots.iter().copied().chain(held).collect();
            let mut pass = |this: &mut Self, index: &Size| {
                let row = |list: &Branch<'g>| match list {
                    Branch::Place(place) => Ok(Branch::Place(place.then(Step::Row(index.clone())))),
                    Branch::Value(list) => this.row(list, index).map(Branch::Value),
                };
                let rows = lists.iter().map(row).collect::<Result<Vec<_>>>()?;
                let ranks = walk.ranks.map(|list| {
                    let inputs = [list, this.graph.size_value(index)];
                    this.graph.apply(Op::List(ListOp::Get(0)), &inputs, Type::scalar(DType::I64))
                });
                let walk = Walk { ranks, ..walk };
                this.holding(&rows, |this, rows| this.walk(walk, rows)).map(|()| None)
            };
            this.repeat(&len, &slots, walk.loc, &mut pass).map(drop)
        })
    }

    /// Walks values of an unknown type. The body sees their tensors flattened, one type at a time.
    fn walk_opaque(
        &mut self,
        walk: Walk<'_, 'g>,
        branches: &[Branch<'g>],
        values: &[Val<'g>],
    ) -> Result<()> {
        for other in &values[1..] {
            self.graph.perform(
                Op::List(ListOp::RequireLike),
                &[values[0].leaves()[0], other.leaves()[0]],
            );
        }
        let (mut errors, mut passes): (Vec<Diagnostic>, _) = (Vec::new(), Vec::new());
        for &dtype in FLOATS {
            let (mark, observed) = (self.scope.mark(), self.observed.len());
            let (region, walked) = self.region(|this| this.walk_flattened(walk, branches, dtype));
            // An editor shows the body as it is for the commonest type.
            if dtype != DType::F32 {
                self.observed.truncate(observed);
            }
            let Err(error) = walked else {
                passes.extend(region.instructions);
                continue;
            };
            self.scope.rewind(mark);
            errors.push(error);
            // This comes before every pass, so that a refusal changes nothing.
            self.blame(walk.loc, "leaves");
            self.require_no_leaves(&values[0], dtype)?;
        }
        passes.into_iter().for_each(|instruction| self.graph.append(instruction));
        if errors.len() == FLOATS.len() { Err(errors.swap_remove(0)) } else { Ok(()) }
    }

    /// For a type that the body does not compile for.
    fn require_no_leaves(&mut self, whole: &Val<'g>, dtype: DType) -> Result<()> {
        let (_, leaves) = self.split_leaves(whole, dtype);
        let count = self.length(&leaves);
        let advice = match dtype.is_half() {
            true => ", which is for storage only: hold them as f32, or mark them `#[frozen]`",
            false => "",
        };
        self.require_at_most((&count, &0.into()), ErrorKind::Value, |this| {
            let needs = format!("in `{}` has a body that does not work on ", this.name);
            message![needs, &count, format!(" of the tensors, as they hold {dtype}{advice}")]
        })
    }

    /// The skeleton of a packed value, and the list of its tensors of one type.
    pub(crate) fn split_leaves(&self, whole: &Val<'g>, dtype: DType) -> (Node<'g>, Val<'g>) {
        let outputs = [Type::List, Type::List].map(|ty| self.graph.declare(ty));
        self.graph.add(Op::List(ListOp::SplitLeaves(dtype)), &whole.leaves(), &outputs, Vec::new());
        (
            outputs[0],
            Val::List(ListKind::Vec, Rc::new(Ty::tensor(dtype, [Size::hole()])), outputs[1]),
        )
    }

    fn walk_flattened(
        &mut self,
        mut walk: Walk<'_, 'g>,
        branches: &[Branch<'g>],
        dtype: DType,
    ) -> Result<()> {
        let (mark, mut lists, mut skeletons) = (self.scope.mark(), Vec::new(), Vec::new());
        for branch in branches {
            let whole = self.branch_value(branch)?;
            let (skeleton, leaves) = self.split_leaves(&whole, dtype);
            walk.ranks
                .get_or_insert_with(|| self.graph.list(ListOp::LeafRanks(dtype), &[skeleton]));
            lists.push(match branch {
                Branch::Value(_) => Branch::Value(leaves),
                Branch::Place(place) => {
                    self.release(place, &whole)?;
                    let slot = self.scope.declare(None, leaves, Access::Write, None);
                    self.scope.lent.push((slot, place.clone()));
                    skeletons.push((place, whole, skeleton, slot));
                    Branch::Place(Place::variable(slot, place.label.clone()))
                }
            });
        }
        let outer = std::mem::replace(&mut self.sees_flattened, true);
        let walked = self.walk(walk, lists);
        self.sees_flattened = outer;
        walked?;
        for (place, whole, skeleton, slot) in skeletons {
            let joined = self
                .graph
                .list(ListOp::JoinLeaves(dtype), &[skeleton, self.scope.get(slot).leaves()[0]]);
            let joined = self.assemble(&self.type_of(&whole), &mut [joined].into_iter());
            self.store(place, &whole, self.argument(joined, place.label.clone(), walk.loc), None)?;
        }
        self.scope.close(mark);
        Ok(())
    }
}
