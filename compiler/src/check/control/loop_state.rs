//! Building a loop that stays a loop: what it carries from pass to pass, and what leaves it.

use crate::check::checker::Checker;
use crate::check::types::coerce::Mode;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::types::unify::Matching;
use crate::check::values::value::Val;
use crate::check::variables::scope::{BREAKING, RESULT, RETURNING, Slot};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, Instruction, Node, Op, Region, Type};
use crate::size::{Size, SymbolKind};

const ORIGIN: &str = "may change from one pass of a loop to the next";

/// One pass, given its index. It returns a value if the loop collects them.
pub(crate) type Pass<'a, 'g> =
    &'a mut dyn FnMut(&mut Checker<'g>, &Size) -> Result<Option<Val<'g>>>;

/// Where a carried value goes after the loop.
#[derive(Clone, Copy)]
enum Role {
    Variable(Slot),
    /// The list or the tensor of a `[for ..]`.
    Collected,
    /// Whether a pass returned, and with what.
    Returned,
}

struct Carried<'g> {
    role: Role,
    ty: Ty,
    leaves: Vec<Leaf<'g>>,
}

struct Leaf<'g> {
    /// `None` for what the loop itself makes, until it is given a first value.
    before: Option<Node<'g>>,
    start: Node<'g>,
    end: Node<'g>,
    /// Its type after the loop. A hole is a size that may have changed.
    after: Type,
}

impl<'g> Checker<'g> {
    /// Runs `pass` up to `count` times, carrying these variables. Gives the list that it collects.
    pub(crate) fn repeat(
        &mut self,
        count: &Size,
        slots: &[Slot],
        loc: Loc,
        pass: Pass<'_, 'g>,
    ) -> Result<Val<'g>> {
        self.repeat_stacking(count, None, (slots, loc), pass)
    }

    /// Given the number of `rows`, it collects tensors of one shape straight into one tensor.
    pub(crate) fn repeat_stacking(
        &mut self,
        count: &Size,
        rows: Option<Size>,
        (slots, loc): (&[Slot], Loc),
        pass: Pass<'_, 'g>,
    ) -> Result<Val<'g>> {
        let (graph, site) = (self.graph, self.graph.site());
        let types = self.variable_types(count, slots, pass)?;
        let (first_local, mut befores) = (graph.next_symbol(), Vec::new());
        for (&slot, ty) in slots.iter().zip(&types) {
            befores.push(self.conform(self.scope.get(slot), ty, "a variable")?.leaves());
        }
        let (index, mark) = (graph.declare(Type::scalar(DType::I64)), self.scope.mark());
        let (mut body, carried) = self.region(|this| {
            let starts = slots.iter().zip(&types).map(|(&slot, ty)| this.begin_pass(slot, ty));
            let starts = starts.collect::<Result<Vec<_>>>()?;
            let (position, collected) = this.run_pass(index, count, pass)?;
            this.blame(loc, "loop");
            let mut carried = Vec::new();
            for (i, (start, seen)) in starts.iter().enumerate() {
                carried.push(this.carry(slots[i], &types[i], [&befores[i], start, seen])?);
            }
            let breaks = this.argument(this.scope.get(BREAKING), String::new(), loc);
            let go_on = !this.tensor(&breaks)?;
            let stacked = match (&collected, rows) {
                (Some(row), Some(rows)) => this.stacked(row, [position, rows], first_local)?,
                _ => None,
            };
            carried.extend(if stacked.is_some() {
                stacked
            } else {
                this.made_in_loop(collected, first_local)?
            });
            Ok::<_, Diagnostic>((carried, go_on))
        });
        self.scope.rewind(mark);
        let (carried, go_on) = carried?;
        graph.set_site(site);
        (body.parameters, body.results) = (vec![index.value], vec![go_on.value]);
        let afters = self.add_loop(count, body, &carried, first_local);

        let mut collected = Val::unit();
        for (Carried { role, ty, leaves }, after) in carried.iter().zip(afters) {
            if matches!(role, Role::Variable(_)) && leaves.iter().all(|x| x.start == x.end) {
                continue;
            }
            let (value, matching) =
                (self.assemble(ty, &mut after.into_iter()), &mut Matching::default());
            let value = self.conform_in(matching, Mode::Assume, value, ty, "a variable")?;
            match *role {
                Role::Variable(slot) => self.scope.set(slot, value),
                Role::Collected => collected = value,
                Role::Returned => {
                    self.scope.set(RETURNING, value.parts()[0].clone());
                    self.scope.set(RESULT, value.parts()[1].clone());
                }
            }
        }
        self.end_loop();
        Ok(collected)
    }

    /// The type that each variable keeps. A list that starts empty has the type that a pass gives it.
    fn variable_types(
        &mut self,
        count: &Size,
        slots: &[Slot],
        pass: Pass<'_, 'g>,
    ) -> Result<Vec<Ty>> {
        let kept = |&slot: &Slot| {
            let variable = self.scope.variable(slot);
            variable.declared.clone().unwrap_or_else(|| self.loop_type(&variable.value))
        };
        let mut types: Vec<_> = slots.iter().map(kept).collect();
        let is_open = |ty: &Ty| ty.contains(&|part| *part == Ty::Never);
        if !types.iter().any(is_open) {
            return Ok(types);
        }
        let first_local = self.graph.next_symbol();
        self.rehearse(|this| {
            for (&slot, ty) in slots.iter().zip(&types).filter(|(_, ty)| !is_open(ty)) {
                this.begin_pass(slot, ty)?;
            }
            this.run_pass(this.graph.declare(Type::scalar(DType::I64)), count, pass)?;
            for (&slot, ty) in slots.iter().zip(&mut types).filter(|(_, ty)| is_open(ty)) {
                let end = this.loop_type(&this.scope.get(slot));
                let end = end.forget(|size| size.mentions(|symbol| symbol.id >= first_local));
                *ty = this.common_type(ty, &end).unwrap_or_else(|| ty.clone());
            }
            Ok(types)
        })
    }

    /// The type that a variable keeps in a loop: the one that users would write for it.
    fn loop_type(&self, value: &Val<'g>) -> Ty {
        match (value, self.type_of(value)) {
            (Val::Tuple(parts), _) => {
                Ty::Tuple(parts.iter().map(|part| self.loop_type(part)).collect())
            }
            (Val::Items(ListKind::Array(len), _), Ty::List(_, element)) if len.is(0) => {
                Ty::List(ListKind::Vec, element)
            }
            (_, ty @ Ty::Tensor { .. }) | (Val::Items(ListKind::Vec | ListKind::Option, _), ty) => {
                ty.forget(|size| !self.facts.resolve(size).is_nameable())
            }
            (_, ty) => ty,
        }
    }

    /// Gives a variable its value at the start of a pass. Returns the body's parameters for it, and
    /// its leaves as the body sees them.
    fn begin_pass(&mut self, slot: Slot, ty: &Ty) -> Result<(Vec<Node<'g>>, Vec<Node<'g>>)> {
        let mut parameters = Vec::new();
        let value = self.receive(ty, &[], ORIGIN, |leaves| parameters = leaves.to_vec())?;
        let seen = value.leaves();
        self.scope.set(slot, value);
        Ok((parameters, seen))
    }

    fn run_pass(
        &mut self,
        index: Node<'g>,
        count: &Size,
        pass: Pass<'_, 'g>,
    ) -> Result<(Size, Option<Val<'g>>)> {
        self.take_step(self.loc)?;
        let position = self.read(index, SymbolKind::Unknown);
        self.facts.learn_natural(&(count - &position - 1));
        pass(self, &position).map(|collected| (position, collected))
    }

    /// Ends a pass for one variable.
    fn carry(
        &mut self,
        slot: Slot,
        ty: &Ty,
        [before, start, seen]: [&[Node<'g>]; 3],
    ) -> Result<Carried<'g>> {
        let value = self.scope.get(slot);
        let (raw, ends) = (value.leaves(), self.keep_type(slot, value, ty)?.leaves());
        let mut leaves = Vec::new();
        for (i, (leaf, _)) in self.program.leaf_types(ty).into_iter().enumerate() {
            let is_untouched = raw.len() == seen.len() && raw[i] == seen[i];
            let (before, start) = (before[i], start[i]);
            let (end, mut axes) = (if is_untouched { start } else { ends[i] }, 0..);
            // A `?` that no pass changes stays tied to the sizes that it was tied to.
            let after = leaf.map_sizes(&mut |size| {
                let axis = axes.next().expect("an endless range");
                let [first, from, to] = [before, start, end].map(|node| node.size(axis));
                let is_kept = self.is_same_size(&first, &to) || self.is_same_size(&from, &to);
                if size.has_holes() && is_kept && !first.is_nameable() {
                    first
                } else {
                    size.clone()
                }
            });
            leaves.push(Leaf { before: Some(before), start, end, after });
        }
        Ok(Carried { role: Role::Variable(slot), ty: ty.clone(), leaves })
    }

    fn keep_type(&mut self, slot: Slot, value: Val<'g>, ty: &Ty) -> Result<Val<'g>> {
        let name = self.scope.variable(slot).name.as_ref().map_or("x".into(), ToString::to_string);
        self.conform(value.clone(), ty, &format!("`{name}`")).map_err(|error| {
            let (before, after) = (self.show_type(ty), self.show(&value));
            let change = format!("it is {before} before a pass and {after} after");
            let error =
                error.headline(format!("`{name}` must keep its type in a loop, but {change}"));
            let Some(both) = self.common_type(ty, &self.type_of(&value)) else { return error };
            let declaration = format!("let mut {name}: {} = ..", self.show_type(&both));
            error.help(format!("declare what changes, as in `{declaration}`"))
        })
    }

    /// A size as code outside the loop can name it, if it is the same in every pass.
    fn outside(&self, size: &Size, first_local: u32) -> Option<Size> {
        let mut forms = [size.clone(), self.facts.resolve(size)].into_iter();
        forms.find(|size| !size.mentions(|symbol| symbol.id >= first_local))
    }

    /// The tensor of `rows` that has `row` at `position`, if that is a tensor of one shape in every pass.
    fn stacked(
        &mut self,
        row: &Val<'g>,
        [position, rows]: [Size; 2],
        first_local: u32,
    ) -> Result<Option<Carried<'g>>> {
        if !row.is_scalars() && !matches!(row, Val::Tensor(_)) {
            return Ok(None);
        }
        let row = self.with_default_types(row.clone())?;
        let row = self.tensor(&self.argument(row, "an element".into(), self.loc))?;
        let shape = row.shape().iter().map(|size| self.outside(size, first_local)).collect();
        let Some::<Vec<_>>(shape) = shape else { return Ok(None) };
        let row = row.assume(&shape);
        let start = self.graph.declare(row.stacked_type(&rows));
        let leaf =
            Leaf { before: None, start, end: start.with_row(position, row), after: start.ty() };
        let ty = Ty::tensor(row.dtype(), start.shape());
        Ok(Some(Carried { role: Role::Collected, ty, leaves: vec![leaf] }))
    }

    /// What a pass hands out besides variables: a longer list, or a flag and a result if it returns.
    fn made_in_loop(
        &mut self,
        collected: Option<Val<'g>>,
        first_local: u32,
    ) -> Result<Option<Carried<'g>>> {
        let (role, value) = match (collected, self.scope.flag(RETURNING)) {
            (Some(element), _) => (Role::Collected, self.with_default_types(element)?),
            (None, Some(false)) => return Ok(None),
            (None, _) => {
                (Role::Returned, Val::tuple([RETURNING, RESULT].map(|x| self.scope.get(x))))
            }
        };
        let ty = self
            .type_of(&value)
            .map_sizes(&mut |size| self.outside(size, first_local).unwrap_or_else(Size::hole));
        let value = self.conform(value, &ty, "the value")?;
        if let Role::Collected = role {
            let start = self.graph.declare(Type::List);
            let leaf =
                Leaf { before: None, start, end: self.push(start, &value, &ty), after: Type::List };
            return Ok(Some(Carried {
                role,
                ty: Ty::List(ListKind::Vec, ty.into()),
                leaves: vec![leaf],
            }));
        }
        let leaf = |(end, (after, _)): (Node<'g>, (Type, _))| {
            // No pass reads it, so its holes need no symbols.
            let unread =
                after.map_sizes(&mut |size| if size.has_holes() { 0.into() } else { size.clone() });
            Leaf { before: None, start: self.graph.declare(unread), end, after }
        };
        let leaves =
            value.leaves().into_iter().zip(self.program.leaf_types(&ty)).map(leaf).collect();
        Ok(Some(Carried { role, ty, leaves }))
    }

    /// Adds the instruction, which carries only the leaves that change. Returns all as they are after.
    fn add_loop(
        &mut self,
        count: &Size,
        mut body: Region,
        carried: &[Carried<'g>],
        first_local: u32,
    ) -> Vec<Vec<Node<'g>>> {
        let (graph, mut unchanged) = (self.graph, Vec::new());
        let mut inputs = vec![graph.size_value(0), graph.size_value(count)];
        let (mut outputs, mut afters) = (Vec::new(), Vec::new());
        let first_output = graph.next_symbol();
        for Carried { role, leaves, .. } in carried {
            let mut after_leaves = Vec::new();
            for (position, &Leaf { before, start, end, ref after }) in leaves.iter().enumerate() {
                let before = before.unwrap_or_else(|| match (role, position) {
                    (Role::Collected, _) if *after == Type::List => self.empty_list(),
                    (Role::Collected, _) => graph.zeros(start.dtype(), after.shape()),
                    (_, 0) => graph.flag(false),
                    _ => self.stand_in(after, first_local),
                });
                if start == end {
                    let (inputs, outputs, site) =
                        (vec![before.value], vec![start.value], graph.site());
                    unchanged.push(Instruction {
                        op: Op::Alias,
                        inputs,
                        outputs,
                        regions: Vec::new(),
                        site,
                    });
                    after_leaves.push(before);
                    continue;
                }
                inputs.push(before);
                body.parameters.push(start.value);
                body.results.push(end.value);
                outputs.push(self.declare(after, ORIGIN));
                after_leaves.extend(outputs.last());
            }
            afters.push(after_leaves);
        }
        body.instructions.splice(0..0, unchanged);
        graph.add(Op::Loop, &inputs, &outputs, vec![body]);
        self.measure(&outputs, first_output);
        afters
    }
}
