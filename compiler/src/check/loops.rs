//! Loops that stay loops: which variables they carry, and what leaves them.

use super::checker::Checker;
use super::conform::{Matching, Mode};
use super::scope::{Access, BREAKING, RESULT, RETURNING, SKIPPING, Slot};
use super::ty::{ListKind, Ty};
use super::value::Val;
use crate::diagnostic::{Loc, Result};
use crate::ir::{DType, Instruction, Node, Op, Type};
use crate::parse::ast::{Block, Loop, LoopHead};
use crate::size::{Size, SymbolKind, Verdict};

const ORIGIN: &str = "may change from one pass of a loop to the next";

/// What a loop holds from one pass to the next: a variable, or something that the loop makes.
struct Carried<'g> {
    ty: Ty,
    /// For each leaf: its value before the loop, at the start of a pass, and at the end.
    leaves: Vec<[Node<'g>; 3]>,
    /// For each leaf, its type after the loop. A hole is a size that may have changed.
    after: Vec<Type>,
}

/// One pass, given its index. It returns a value if the loop collects them.
pub(super) type Pass<'a, 'g> =
    &'a mut dyn FnMut(&mut Checker<'g>, &Size) -> Result<Option<Val<'g>>>;

impl<'g> Checker<'g> {
    /// `collect` is set for `[for ..]`, and holds any hint for its elements.
    pub(super) fn run_loop(
        &mut self,
        repetition: &'g Loop,
        loc: Loc,
        collect: Option<Option<Ty>>,
    ) -> Result<Val<'g>> {
        let slots = repetition.mentions.iter().filter_map(|name| self.scope.find(name));
        let slots: Vec<_> =
            slots.filter(|&slot| self.scope.variable(slot).access != Access::Read).collect();
        let body = &repetition.body;
        self.scope.loops.push(false);
        let value = match &repetition.head {
            LoopHead::For(pattern, source) => {
                self.for_loop(pattern, source, body, (&slots, loc), collect)
            }
            LoopHead::Forever => {
                self.repeat(&i64::MAX.into(), &slots, loc, &mut |this, _| this.pass(body, None))
            }
            LoopHead::While(condition) => {
                self.repeat(&i64::MAX.into(), &slots, loc, &mut |this, _| {
                    let condition = this.evaluate(condition, "the condition")?;
                    this.blame(loc, "while");
                    let condition = this.condition(&condition)?;
                    this.branch(
                        condition,
                        loc,
                        |this| this.pass(body, None).map(|_| Val::unit()),
                        |this| this.leave_pass(true, loc),
                    )?;
                    Ok(None)
                })
            }
        };
        if self.scope.loops.pop() == Some(false) && matches!(repetition.head, LoopHead::Forever) {
            self.scope.set_flag(SKIPPING, true);
            return value.map(|_| Val::Never);
        }
        value
    }

    /// Runs a loop's body once. `continue` goes no further than this.
    pub(super) fn pass(
        &mut self,
        body: &'g Block,
        collect: Option<Option<Ty>>,
    ) -> Result<Option<Val<'g>>> {
        let collects = collect.is_some();
        let value = self.block(body, collect.flatten())?;
        if collects && !self.scope.is_live() {
            return Err(body
                .loc
                .error("`[for ..]` gives a value for every pass, so it cannot be left early"));
        }
        self.scope.set(SKIPPING, self.scope.get(BREAKING));
        Ok(collects.then_some(value))
    }

    pub(super) fn leave_pass(&mut self, breaks: bool, loc: Loc) -> Result<Val<'g>> {
        *self.scope.loops.last_mut().ok_or_else(|| loc.error("this stands outside any loop"))? |=
            breaks;
        self.scope.set_flag(SKIPPING, true);
        self.scope.set_flag(BREAKING, breaks);
        Ok(Val::Never)
    }

    /// After a loop, only a `return` is still under way.
    pub(super) fn end_loop(&mut self) {
        [SKIPPING, BREAKING]
            .into_iter()
            .for_each(|slot| self.scope.set(slot, self.scope.get(RETURNING)));
    }

    pub(super) fn each_row(
        &mut self,
        list: &Val<'g>,
        mut work: impl FnMut(&mut Self, Val<'g>) -> Result<()>,
    ) -> Result<()> {
        let len = self.length(list);
        let mut pass = |this: &mut Self, index: &Size| {
            this.row(list, index).and_then(|row| work(this, row)).map(|()| None)
        };
        self.repeat(&len, &[], self.loc, &mut pass).map(drop)
    }

    /// Runs `pass` up to `count` times, carrying these variables. Gives the list that it collects.
    pub(super) fn repeat(
        &mut self,
        count: &Size,
        slots: &[Slot],
        loc: Loc,
        pass: Pass<'_, 'g>,
    ) -> Result<Val<'g>> {
        let (graph, site, first_local) = (self.graph, self.graph.site(), self.graph.next_symbol());
        let mut starts = Vec::new();
        for &slot in slots {
            let (variable, value) = (self.scope.variable(slot), self.scope.get(slot));
            let ty = variable.declared.clone().unwrap_or_else(|| self.loop_type(&value));
            starts.push((self.conform(value, &ty, "a variable")?.leaves(), ty));
        }
        let (index, mark) = (graph.declare(Type::scalar(DType::I64)), self.scope.mark());
        let (mut body, ends) = self.region(|this| {
            let mut parameters = Vec::new();
            for (&slot, (_, ty)) in slots.iter().zip(&starts) {
                let value =
                    this.receive(ty, &[], ORIGIN, |leaves| parameters.push(leaves.to_vec()))?;
                this.scope.set(slot, value);
            }
            let at_start: Vec<_> =
                slots.iter().map(|&slot| this.scope.get(slot).leaves()).collect();
            let position = this.read(index, SymbolKind::Unknown);
            this.facts.learn_natural(&(count - &position - 1));
            let collected = pass(this, &position)?;
            this.blame(loc, "loop");
            let mut carried = Vec::new();
            for (i, (before, ty)) in starts.into_iter().enumerate() {
                carried.push(this.carry(slots[i], ty, [&before, &parameters[i], &at_start[i]])?);
            }
            let go_on =
                !this.tensor(&this.argument(this.scope.get(BREAKING), String::new(), loc))?;
            let made = this.made_in_loop(collected, first_local)?;
            Ok::<_, crate::diagnostic::Diagnostic>((carried, go_on, made))
        });
        self.scope.rewind(mark);
        let (mut carried, go_on, made) = ends?;
        graph.set_site(site);
        let (collects, variables) = (matches!(made, Some((Ty::List(..), _))), carried.len());
        carried.extend(made.map(|(ty, ends)| self.start_made(ty, ends)));

        let (first_output, mut inputs, mut outputs) =
            (graph.next_symbol(), vec![graph.size_value(0), graph.size_value(count)], Vec::new());
        (body.parameters, body.results) = (vec![index.value], vec![go_on.value]);
        let (mut afters, mut unchanged) = (Vec::new(), Vec::new());
        for Carried { leaves, after, .. } in &carried {
            let mut after_leaves = Vec::new();
            for (&[before, start, end], after) in leaves.iter().zip(after) {
                if start == end {
                    let (inputs, outputs) = (vec![before.value], vec![start.value]);
                    unchanged.push(Instruction {
                        op: Op::Alias,
                        inputs,
                        outputs,
                        regions: Vec::new(),
                        site: graph.site(),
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

        let mut value = Val::unit();
        for (position, (Carried { ty, leaves, .. }, after)) in
            carried.iter().zip(afters).enumerate()
        {
            if leaves.iter().all(|[_, start, end]| start == end) && position < variables {
                continue;
            }
            let assembled = self.assemble(ty, &mut after.into_iter());
            let after = self.conform_in(
                &mut Matching::default(),
                Mode::Assume,
                assembled,
                ty,
                "a variable",
            )?;
            match slots.get(position) {
                Some(&slot) => self.scope.set(slot, after),
                None if collects => value = after,
                None => [RETURNING, RESULT]
                    .into_iter()
                    .zip(after.parts())
                    .for_each(|(slot, part)| self.scope.set(slot, part.clone())),
            }
        }
        self.end_loop();
        Ok(value)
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
            (_, ty @ Ty::Tensor { .. }) => {
                ty.forget(|size| !self.facts.resolve(size).is_nameable())
            }
            (_, ty) => ty,
        }
    }

    /// Ends a pass for one variable. `seen` are its leaves as the body first saw them.
    fn carry(
        &mut self,
        slot: Slot,
        ty: Ty,
        [before, start, seen]: [&[Node<'g>]; 3],
    ) -> Result<Carried<'g>> {
        let name = self.scope.variable(slot).name.as_ref().map_or("x".into(), ToString::to_string);
        let value = self.scope.get(slot);
        let raw = value.leaves();
        let ends = self.conform(value.clone(), &ty, &format!("`{name}`")).map_err(|error| {
            let (before, after) = (self.show_type(&ty), self.show(&value));
            error
                .headline(format!("`{name}` must keep its type in a loop, but it is {before} before a pass and {after} after"))
                .help(format!("for a size that changes, write `?`, as in `let mut {name}: {} = ..`", self.show_type(&ty.forget(|_| true))))
        })?;
        let (mut leaves, mut after) = (Vec::new(), Vec::new());
        for (i, (end, (leaf, _))) in
            ends.leaves().into_iter().zip(self.program.leaf_types(&ty)).enumerate()
        {
            let end = if raw.len() == seen.len() && raw[i] == seen[i] { start[i] } else { end };
            let mut axis = 0;
            after.push(leaf.map_sizes(&mut |size| {
                let [first, from, to] = [before[i], start[i], end].map(|node| node.size(axis));
                let is_kept = [&first, &from]
                    .into_iter()
                    .any(|size| self.facts.equal(size, &to) == Verdict::Proved);
                axis += 1;
                if size.has_holes() && is_kept && !first.is_nameable() {
                    first
                } else {
                    size.clone()
                }
            }));
            leaves.push([before[i], start[i], end]);
        }
        Ok(Carried { ty, leaves, after })
    }

    /// What a pass hands out besides variables: a longer list, or a flag and a result if it returns.
    /// Gives its type, and each leaf's value at the start of a pass, if it reads that, and at the end.
    #[allow(clippy::type_complexity)]
    fn made_in_loop(
        &mut self,
        collected: Option<Val<'g>>,
        first_local: u32,
    ) -> Result<Option<(Ty, Vec<(Option<Node<'g>>, Node<'g>)>)>> {
        let returns = self.scope.flag(RETURNING) != Some(false);
        let returned =
            returns.then(|| Val::tuple([RETURNING, RESULT].map(|slot| self.scope.get(slot))));
        let collects = collected.is_some();
        let Some(value) = collected.or(returned) else { return Ok(None) };
        let outside = |size: &Size| {
            [size.clone(), self.facts.resolve(size)]
                .into_iter()
                .find(|size| !size.mentions(|symbol| symbol.id >= first_local))
        };
        let ty =
            self.type_of(&value).map_sizes(&mut |size| outside(size).unwrap_or_else(Size::hole));
        let value = self.conform(value, &ty, "the value")?;
        if !collects {
            return Ok(Some((ty, value.leaves().into_iter().map(|end| (None, end)).collect())));
        }
        let list = self.graph.declare(Type::List);
        let longer = self.push(list, &value, &ty);
        Ok(Some((Ty::List(ListKind::Vec, ty.into()), vec![(Some(list), longer)])))
    }

    fn start_made(&self, ty: Ty, ends: Vec<(Option<Node<'g>>, Node<'g>)>) -> Carried<'g> {
        let after: Vec<_> =
            self.program.leaf_types(&ty).into_iter().map(|(leaf, _)| leaf).collect();
        let leaves =
            ends.into_iter().zip(&after).enumerate().map(|(position, ((start, end), leaf))| {
                let before = match start {
                    Some(_) => self.empty_list(),
                    None if position == 0 => self.graph.flag(false),
                    None => self.graph.placeholder(leaf),
                };
                let unread = || {
                    self.graph
                        .declare(leaf.map_sizes(&mut |size| size.constant().unwrap_or(0).into()))
                };
                [before, start.unwrap_or_else(unread), end]
            });
        Carried { leaves: leaves.collect(), ty, after }
    }
}
