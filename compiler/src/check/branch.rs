//! `if`: checking each arm apart, and joining what they leave.

use super::checker::Checker;
use super::scope::{RESULT, Slot};
use super::ty::{ListKind, Ty};
use super::value::{Val, shared_dtype};
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, MapFn, Node, Op, Region, Type};
use crate::parse::ast::If;
use crate::size::{Size, SymbolKind};
use std::collections::{BTreeMap, BTreeSet, HashMap};

const ORIGIN: &str = "depends on which arm of an `if` runs";

struct Arm<'g> {
    region: Region,
    value: Val<'g>,
    changes: BTreeMap<Slot, Val<'g>>,
    /// What the arm had learned about the sizes in its value and changes.
    learned: HashMap<Size, Size>,
}

struct Join<'g> {
    arms: [Arm<'g>; 2],
    outputs: Vec<Node<'g>>,
    /// Symbols from here on are defined inside an arm.
    first_local: u32,
    /// Axes that are equal within each arm stay equal after it.
    merged: HashMap<[Option<Size>; 2], Size>,
    /// Struct arguments that differ, with the outputs that carry them.
    arguments: Vec<(crate::size::Symbol, Node<'g>)>,
}

impl<'g> Checker<'g> {
    pub(super) fn if_expr(
        &mut self,
        branch: &'g If,
        loc: Loc,
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        let subject = self.evaluate(&branch.condition, "the condition")?;
        self.blame(loc, "if");
        let then = |this: &mut Self| {
            let mark = this.scope.mark();
            if let Some(pattern) = &branch.some {
                let inner = this.row(&subject.value, &0.into())?;
                this.bind(pattern, inner, None)?;
            }
            let value = this.block(&branch.then, hint.clone());
            this.scope.close(mark);
            value
        };
        let otherwise = |this: &mut Self| {
            this.hint = hint.clone().filter(|_| branch.otherwise.is_some());
            branch.otherwise.as_ref().map_or(Ok(Val::unit()), |expr| this.outermost(expr))
        };
        let condition = match (&branch.some, &subject.value) {
            (None, _) => self.condition(&subject)?,
            (_, Val::Items(ListKind::Option, items)) => {
                return if items.is_empty() { otherwise(self) } else { then(self) };
            }
            (_, Val::List(ListKind::Option, _, list)) => list.len().binary(MapFn::Gt, 0.0),
            (_, other) => {
                return Err(self.error_at(
                    subject.loc,
                    format!("needs an `Option`, but {} is {}", subject.label, self.show(other)),
                ));
            }
        };
        self.branch(condition, loc, then, otherwise)
    }

    pub(super) fn branch(
        &mut self,
        condition: Node<'g>,
        loc: Loc,
        then: impl FnOnce(&mut Self) -> Result<Val<'g>>,
        otherwise: impl FnOnce(&mut Self) -> Result<Val<'g>>,
    ) -> Result<Val<'g>> {
        let (first_local, site) = (self.graph.next_symbol(), self.graph.site());
        let arms = [self.arm(then)?, self.arm(otherwise)?];
        let first_output = self.graph.next_symbol();
        let mut join = Join {
            arms,
            outputs: Vec::new(),
            first_local,
            merged: HashMap::new(),
            arguments: Vec::new(),
        };
        self.blame(loc, "if");
        let values = join.arms.each_ref().map(|arm| arm.value.clone());
        let value = self.join(&mut join, values.clone())?.ok_or_else(|| {
            self.error(format!(
                "gives {} in one arm and {} in the other",
                self.show(&values[0]),
                self.show(&values[1])
            ))
        })?;
        let slots: BTreeSet<Slot> =
            join.arms.iter().flat_map(|arm| arm.changes.keys().copied()).collect();
        for slot in slots {
            let values = join
                .arms
                .each_ref()
                .map(|arm| arm.changes.get(&slot).cloned().unwrap_or_else(|| self.scope.get(slot)));
            let joined = self.join(&mut join, values.clone())?.ok_or_else(|| {
                let name = self.scope.variable(slot).name.as_ref().map(|name| format!("`{name}`"));
                let name = name.filter(|_| slot != RESULT).unwrap_or("the result".into());
                loc.error(format!(
                    "{name} is {} on one path and {} on another",
                    self.show(&values[0]),
                    self.show(&values[1])
                ))
            })?;
            self.scope.set(slot, joined);
        }
        self.graph.add(Op::If, &[condition], &join.outputs, join.arms.map(|arm| arm.region).into());
        join.arguments
            .iter()
            .for_each(|&(symbol, output)| self.graph.perform(Op::Read(symbol), &[output]));
        self.measure(&join.outputs, first_output);
        self.graph.set_site(site);
        Ok(value)
    }

    fn arm(&mut self, work: impl FnOnce(&mut Self) -> Result<Val<'g>>) -> Result<Arm<'g>> {
        let mark = self.scope.mark();
        let (region, arm) = self.region(|this| {
            let (value, changes) = (work(this), this.scope.rewind(mark));
            let mut arm =
                Arm { region: Region::default(), value: value?, changes, learned: HashMap::new() };
            let leaves = [&arm.value].into_iter().chain(arm.changes.values()).flat_map(Val::leaves);
            let sizes = leaves.flat_map(|leaf| leaf.shape().to_vec());
            arm.learned = sizes.map(|size| (size.clone(), this.facts.resolve(&size))).collect();
            Ok(arm)
        });
        arm.map(|arm| Arm { region, ..arm })
    }

    /// Goes on building one arm.
    fn resume<T>(
        &mut self,
        join: &mut Join<'g>,
        arm: usize,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (more, done) = self.region(work);
        join.arms[arm].region.instructions.extend(more.instructions);
        done
    }

    /// One value for both arms' values, or `None` if their types differ in more than sizes.
    fn join(&mut self, join: &mut Join<'g>, values: [Val<'g>; 2]) -> Result<Option<Val<'g>>> {
        let live: Vec<&Val<'g>> =
            values.iter().filter(|value| !matches!(value, Val::Never)).collect();
        let (Some(&a), Some(&b)) = (live.first(), live.last()) else { return Ok(Some(Val::Never)) };
        match (a, b) {
            (Val::Literal(x), Val::Literal(y)) if x == y => return Ok(Some(a.clone())),
            (Val::Generator(x), Val::Generator(y)) if x == y => return Ok(Some(a.clone())),
            (Val::Tensor(x) | Val::List(_, _, x), Val::Tensor(y) | Val::List(_, _, y))
                if x == y && live.len() == 2 =>
            {
                return Ok(Some(a.clone()));
            }
            (Val::Tuple(x), Val::Tuple(y)) if x.len() == y.len() => {
                return self.join_parts(join, &values, a);
            }
            (Val::Items(x, items), Val::Items(y, others))
                if x == y && items.len() == others.len() && !a.is_scalars() =>
            {
                return self.join_parts(join, &values, a);
            }
            (Val::Struct(x, ..), Val::Struct(y, ..)) if x == y => {
                return self.join_structs(join, &values, a);
            }
            _ => {}
        }
        let dtype = shared_dtype(live.iter().copied(), DType::I64);
        let typed = |value: &Val<'g>| match self.type_of(value) {
            Ty::Tensor { shape, .. } if value.dtype().is_none() => Ty::tensor(dtype, shape),
            ty => ty,
        };
        let Some(ty) = self
            .common_type(&typed(a), &typed(b))
            .filter(|ty| matches!(ty, Ty::Tensor { .. } | Ty::List(..)))
        else {
            return Ok(None);
        };
        let ty = ty.forget(|size| {
            matches!(ty, Ty::Tensor { .. }) || size.mentions(|symbol| symbol.id >= join.first_local)
        });
        let mut nodes = [None, None];
        for (arm, value) in
            values.iter().enumerate().filter(|(_, value)| !matches!(value, Val::Never))
        {
            nodes[arm] = Some(
                self.resume(join, arm, |this| this.conform(value.clone(), &ty, "each arm"))?
                    .leaves()[0],
            );
        }
        let output = self.join_nodes(join, nodes);
        Ok(Some(if let Ty::List(kind, element) = ty {
            Val::List(kind, element, output)
        } else {
            output.into()
        }))
    }

    fn join_parts(
        &mut self,
        join: &mut Join<'g>,
        values: &[Val<'g>; 2],
        form: &Val<'g>,
    ) -> Result<Option<Val<'g>>> {
        let part = |index| {
            values.each_ref().map(|value| value.parts().get(index).cloned().unwrap_or(Val::Never))
        };
        let parts = (0..form.parts().len()).map(|index| self.join(join, part(index)));
        Ok(parts.collect::<Result<Option<Vec<_>>>>()?.map(|parts| form.with_parts(parts)))
    }

    fn join_structs(
        &mut self,
        join: &mut Join<'g>,
        values: &[Val<'g>; 2],
        form: &Val<'g>,
    ) -> Result<Option<Val<'g>>> {
        let Some(Val::Struct(id, first, fields)) = self.join_parts(join, values, form)? else {
            return Ok(None);
        };
        let mut arguments = Vec::new();
        for (index, own) in first.iter().enumerate() {
            let given =
                values.each_ref().map(|value| self.type_of(value).parts().get(index).cloned());
            let Some(common) =
                given.iter().flatten().try_fold(own.clone(), |a, b| self.common_type(&a, b))
            else {
                return Ok(None);
            };
            arguments.push(
                match common.forget(|size| size.mentions(|symbol| symbol.id >= join.first_local)) {
                    Ty::Size(size) if size.has_holes() => {
                        let nodes = [0, 1].map(|arm| match &given[arm] {
                            Some(Ty::Size(size)) => {
                                Some(self.resume(join, arm, |this| this.graph.size_value(size)))
                            }
                            _ => None,
                        });
                        let (symbol, output) = (
                            self.graph.symbol(SymbolKind::Unknown, ORIGIN),
                            self.join_nodes(join, nodes),
                        );
                        join.arguments.push((symbol, output));
                        Ty::Size(symbol.into())
                    }
                    common => common,
                },
            );
        }
        Ok(Some(Val::Struct(id, arguments.into(), fields)))
    }

    /// Makes an output of the `If`. An arm without a node has left early.
    fn join_nodes(&mut self, join: &mut Join<'g>, nodes: [Option<Node<'g>>; 2]) -> Node<'g> {
        let ty = match nodes[0].or(nodes[1]).expect("one arm goes on").ty() {
            Type::Tensor(dtype, shape) => {
                let sizes = (0..shape.len())
                    .map(|axis| self.join_sizes(join, nodes.map(|node| Some(node?.size(axis)))));
                Type::tensor(dtype, sizes.collect::<Vec<_>>())
            }
            other => other,
        };
        for (arm, node) in nodes.into_iter().enumerate() {
            let node =
                node.unwrap_or_else(|| self.resume(join, arm, |this| this.graph.placeholder(&ty)));
            join.arms[arm].region.results.push(node.value);
        }
        join.outputs.push(self.graph.declare(ty));
        join.outputs[join.outputs.len() - 1]
    }

    fn join_sizes(&self, join: &mut Join<'g>, sizes: [Option<Size>; 2]) -> Size {
        let forms = |arm: usize| {
            let size = sizes[arm].clone()?;
            let learned = join.arms[arm]
                .learned
                .get(&size)
                .cloned()
                .unwrap_or_else(|| self.facts.resolve(&size));
            Some([size, learned])
        };
        let forms = [forms(0), forms(1)];
        let is_shared = |size: &&Size| {
            forms.iter().flatten().all(|forms| forms.contains(size))
                && !size.mentions(|symbol| symbol.id >= join.first_local)
        };
        // A 1 that was only learned must not begin to stretch.
        let stretches = sizes.iter().flatten().all(|size| size.is(1));
        let shared = forms
            .iter()
            .flatten()
            .flatten()
            .filter(is_shared)
            .min_by_key(|size| (size.is(1) != stretches, size.vagueness()));
        let key = forms.each_ref().map(|forms| forms.as_ref().map(|forms| forms[1].clone()));
        shared.cloned().unwrap_or_else(|| {
            join.merged.entry(key).or_insert_with(|| self.unknown(ORIGIN).into()).clone()
        })
    }
}
