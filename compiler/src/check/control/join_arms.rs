//! Making one value of what the two arms of an `if` leave.

use crate::check::checker::Checker;
use crate::check::types::ty::Ty;
use crate::check::values::value::{Val, shared_dtype};
use crate::check::variables::scope::Slot;
use crate::diagnostic::Result;
use crate::ir::{DType, Node, Region, Type};
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::{BTreeMap, HashMap};

const ORIGIN: &str = "depends on which arm of an `if` runs";

pub(crate) struct Arm<'g> {
    pub region: Region,
    pub value: Val<'g>,
    pub changes: BTreeMap<Slot, Val<'g>>,
    /// What the arm had learned about the sizes in its value and changes.
    pub learned: HashMap<Size, Size>,
}

pub(crate) struct Join<'g> {
    pub arms: [Arm<'g>; 2],
    pub outputs: Vec<Node<'g>>,
    /// Symbols from here on are defined inside an arm.
    pub first_local: u32,
    /// Axes that are equal within each arm stay equal after it.
    pub merged: HashMap<[Option<Size>; 2], Size>,
    /// Struct arguments that differ, with the outputs that carry them.
    pub arguments: Vec<(Symbol, Node<'g>)>,
}

impl<'g> Checker<'g> {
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
    pub(crate) fn join(
        &mut self,
        join: &mut Join<'g>,
        values: [Val<'g>; 2],
    ) -> Result<Option<Val<'g>>> {
        let live: Vec<&Val<'g>> =
            values.iter().filter(|value| !matches!(value, Val::Never)).collect();
        let (Some(&a), Some(&b)) = (live.first(), live.last()) else { return Ok(Some(Val::Never)) };
        match (a, b) {
            (Val::Literal(x), Val::Literal(y)) if x.number == y.number => {
                return Ok(Some(Val::Literal(x.join(y))));
            }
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
        let (guess, dtype) = match a.is_scalars() || matches!(a, Val::Tensor(_)) {
            true => self.element_type_for(live.iter().copied(), DType::I64, self.loc),
            false => (None, shared_dtype(live.iter().copied(), DType::I64)),
        };
        let is_open = |own| self.floats.tolerates(own, dtype);
        let typed = |value: &Val<'g>| match self.type_of(value) {
            Ty::Tensor { shape, .. } if value.dtype().is_none_or(is_open) => {
                Ty::tensor(dtype, shape)
            }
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
        guess.into_iter().for_each(|guess| self.floats.guessed(guess, &[output]));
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
            let first_local = join.first_local;
            let node = node
                .unwrap_or_else(|| self.resume(join, arm, |this| this.stand_in(&ty, first_local)));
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
