//! Expressions, blocks and patterns.

use super::checker::Checker;
use super::conform::{Matching, Mode};
use super::ops;
use super::program::Item;
use super::scope::{Access, SKIPPING};
use super::ty::{ListKind, Ty};
use super::value::{Argument, Val};
use super::written::Generic;
use crate::diagnostic::{Diagnostic, Loc, Result, counted};
use crate::ir::{DType, Number};
use crate::parse::ast::{self, Block, Expr, ExprKind, Name, Path, Pattern, Statement};

/// The most elements that `[value; count]` may have, unless it is a tensor.
const MAX_REPEAT: i64 = 1024;

impl<'g> Checker<'g> {
    /// An expression that is part of a larger one.
    pub(super) fn expr(&mut self, expr: &'g Expr) -> Result<Val<'g>> {
        let value = self.outermost(expr)?;
        if self.scope.is_live() {
            return Ok(value);
        }
        Err(expr
            .loc
            .error("`return`, `break` and `continue` cannot stand inside a larger expression")
            .help("name this part with `let`"))
    }

    /// An expression as an argument, which is spoken of as `otherwise` if it has no short form.
    pub(super) fn evaluate(&mut self, expr: &'g Expr, otherwise: &str) -> Result<Argument<'g>> {
        let label =
            expr.snippet().map_or_else(|| otherwise.into(), |snippet| format!("`{snippet}`"));
        Ok(Argument { value: self.expr(expr)?, label, loc: expr.loc })
    }

    pub(super) fn argument(&self, value: Val<'g>, label: String, loc: Loc) -> Argument<'g> {
        Argument { value, label, loc }
    }

    /// An expression that may leave early, so that the caller must guard what follows.
    pub(super) fn outermost(&mut self, expr: &'g Expr) -> Result<Val<'g>> {
        let hint = self.hint.take();
        self.nested(expr.loc, |this| this.dispatch(expr, hint))
    }

    fn dispatch(&mut self, expr: &'g Expr, hint: Option<Ty>) -> Result<Val<'g>> {
        let loc = expr.loc;
        let element = hint
            .as_ref()
            .filter(|hint| matches!(hint, Ty::List(..)))
            .map(|list| list.parts()[0].clone());
        match &expr.kind {
            ExprKind::Number(number, None) => Ok(Val::Literal(*number)),
            ExprKind::Number(number, Some(dtype)) => {
                self.blame(loc, format!("{number}{dtype}"));
                Ok(self.graph.number(*dtype, self.literal_as(*number, *dtype, loc)?).into())
            }
            ExprKind::Text(text) => Ok(Val::Text(text.as_str().into())),
            ExprKind::Unknown => Ok(Val::Any),
            ExprKind::Path(path) => self.path_value(path),
            ExprKind::Tuple(parts) => Ok(Val::tuple(self.each(parts, None)?)),
            ExprKind::Array(items) => Ok(Val::array(self.each(items, element)?)),
            ExprKind::Repeat(value, count) => self.repeated(value, count, element),
            ExprKind::Collect(repetition) => self.run_loop(repetition, loc, Some(element)),
            ExprKind::Struct(path, fields) => self.struct_literal(path, fields, hint),
            ExprKind::Unary(function, operand) => self.unary(*function, operand, loc),
            ExprKind::Binary(first, rest) => self.chain(first, rest),
            ExprKind::Cast(operand, target) => self.cast(operand, target),
            ExprKind::Borrow { place, .. } => self.expr(place),
            ExprKind::Call(path, arguments) => self.call(path, arguments, hint),
            ExprKind::Method(name, arguments) => self.method(name, arguments),
            ExprKind::Field(base, field) => {
                let base = self.evaluate(base, "this")?;
                let position = self.field_position(&base, field, loc)?;
                self.unpacked(base.value.parts()[position].clone())
            }
            ExprKind::Index(base, subscripts) => self.index(base, subscripts, loc),
            ExprKind::Range(..) => Err(loc
                .error("a range stands only in `for` and in `[]`")
                .help("for a tensor, write `range(a, b)`")),
            ExprKind::Assign(place, operator, value) => self.assign(place, *operator, value, loc),
            ExprKind::Block(block) => self.block(block, hint),
            ExprKind::If(branch) => self.if_expr(branch, loc, hint),
            ExprKind::Loop(repetition) => self.run_loop(repetition, loc, None),
            ExprKind::Break => self.leave_pass(true, loc),
            ExprKind::Continue => self.leave_pass(false, loc),
            ExprKind::Return(value) => self.return_expr(value.as_deref(), loc),
        }
    }

    fn each(&mut self, exprs: &'g [Expr], hint: Option<Ty>) -> Result<Vec<Val<'g>>> {
        let value = |expr| {
            self.hint = hint.clone();
            self.expr(expr)
        };
        exprs.iter().map(value).collect()
    }

    fn repeated(&mut self, value: &'g Expr, count: &'g Expr, hint: Option<Ty>) -> Result<Val<'g>> {
        self.hint = hint;
        let (value, count) =
            (self.evaluate(value, "its value")?, self.evaluate(count, "its length")?);
        self.blame(count.loc, "[value; length]");
        let len = self.size(&count)?;
        self.require_at_least(&len, 0, &count.label)?;
        match len.constant().filter(|&len| len <= MAX_REPEAT) {
            Some(len) if !value.value.is_scalars() || value.value.parts().is_empty() => {
                Ok(Val::array(vec![value.value; len as usize]))
            }
            _ if value.value.is_scalars() => Ok(self.tensor(&value)?.insert_axis(0, len).into()),
            _ => Err(self
                .error(format!("needs a constant length of at most {MAX_REPEAT}"))
                .help("write `[for _ in 0..n { value }]`")),
        }
    }

    fn path_value(&mut self, path: &Path) -> Result<Val<'g>> {
        let Some(member) = &path.member else { return self.name_value(&path.name) };
        let dtype =
            DType::named(&path.name.text).or((&*path.name.text == "usize").then_some(DType::I64));
        match dtype.and_then(|dtype| Some((dtype, dtype.constant(&member.text)?))) {
            Some((dtype, number)) => Ok(self.graph.number(dtype, number).into()),
            None => {
                Err(member.loc.error(format!("there is no constant `{}::{member}`", path.name)))
            }
        }
    }

    pub(super) fn name_value(&mut self, name: &Name) -> Result<Val<'g>> {
        if let Some(slot) = self.scope.mention(&name.text) {
            return Ok(self.scope.get(slot));
        }
        let error = |what: &str| name.loc.error(format!("`{name}` {what}"));
        match (self.generics.get(&name.text), self.program.item(self.unit, &name.text)) {
            (Some(Generic::Size(symbol)), _) => Ok(self.graph.size_value(*symbol).into()),
            (Some(Generic::Promised(_)), _) => {
                Err(error("has no value, since no parameter gives it")
                    .help(format!("add a parameter `n: dim<{name}>`")))
            }
            (Some(_), _) => {
                Err(error("is not a value").help("for a tensor's sizes, write `shape(x)`"))
            }
            (_, Some(Item::Const(id))) => {
                let (number, dtype) = self.program.constant(id, name.loc)?;
                let is_size =
                    &*self.program.units[id.unit].module.consts[id.index].ty.text == "usize";
                Ok(if is_size {
                    Val::Literal(number)
                } else {
                    self.graph.number(dtype, number).into()
                })
            }
            (_, Some(Item::Broken)) => Err(Diagnostic::silent()),
            (_, Some(Item::Struct(_))) => Err(error("is a struct, not a value")),
            (_, Some(Item::Function(_))) => Err(error("is a function, and must be called")),
            _ if &*name.text == "None" => Ok(Val::Items(ListKind::Option, [].into())),
            _ => DType::named(&name.text).map(Val::DType).ok_or_else(|| {
                let known = self.scope.names().chain(self.generics.keys().map(|name| &**name));
                let error = error("is not defined here")
                    .suggest(&name.text, known.chain(self.program.item_names(self.unit)));
                match &*name.text {
                    "True" | "False" => error.help(format!("write `{}`", name.text.to_lowercase())),
                    text if ops::find(text).is_some() => {
                        error.help(format!("to call the operation, write `{name}(..)`"))
                    }
                    text if text.len() > 1 && text == text.to_uppercase() => error.note(
                        "a graph sees only the consts that are declared or imported in its block",
                    ),
                    _ => error,
                }
            }),
        }
    }

    pub(super) fn block(&mut self, block: &'g Block, hint: Option<Ty>) -> Result<Val<'g>> {
        let mark = self.scope.mark();
        let value = self.statements(&block.statements, block.tail.as_deref(), hint);
        self.scope.close(mark);
        value
    }

    fn statements(
        &mut self,
        statements: &'g [Statement],
        tail: Option<&'g Expr>,
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        for (index, statement) in statements.iter().enumerate() {
            let (expr, annotation) = match statement {
                Statement::Let { value, ty, .. } => (value, ty.as_ref()),
                Statement::Expr(expr) => (expr, None),
            };
            let annotation = annotation
                .map(|ty| Ok::<_, Diagnostic>((self.written_type(ty)?, ty)))
                .transpose()?;
            self.hint = annotation.as_ref().map(|(ty, _)| ty.clone());
            let value = self.outermost(expr)?;
            let finish = |this: &mut Self| match statement {
                Statement::Let { pattern, .. } => {
                    this.let_statement(pattern, annotation, value, expr)
                }
                Statement::Expr(_) => Ok(()),
            };
            if !self.scope.is_live() {
                return self.while_live(expr.loc, |this| {
                    finish(this)?;
                    this.statements(&statements[index + 1..], tail, hint)
                });
            }
            finish(self)?;
        }
        self.hint = hint.filter(|_| tail.is_some());
        tail.map_or(Ok(Val::unit()), |tail| self.outermost(tail))
    }

    /// Runs `rest` on the paths that have not left early.
    pub(super) fn while_live(
        &mut self,
        loc: Loc,
        rest: impl FnOnce(&mut Self) -> Result<Val<'g>>,
    ) -> Result<Val<'g>> {
        match self.scope.flag(SKIPPING) {
            Some(false) => rest(self),
            Some(true) => Ok(Val::Never),
            None => self.nested(loc, |this| {
                let skip = |this: &mut Self| {
                    this.scope.set_flag(SKIPPING, true);
                    Ok(Val::Never)
                };
                this.branch(this.scope.get(SKIPPING).leaves()[0], loc, skip, |this| {
                    this.scope.set_live();
                    rest(this)
                })
            }),
        }
    }

    fn let_statement(
        &mut self,
        pattern: &Pattern,
        annotation: Option<(Ty, &ast::Type)>,
        value: Val<'g>,
        expr: &Expr,
    ) -> Result<()> {
        let Some((ty, written)) = annotation else { return self.bind(pattern, value, None) };
        self.blame(written.loc.to(expr.loc), "let");
        let promised = self.promise.as_ref().map(|(_, names)| names.clone()).unwrap_or_default();
        let (mut matching, found) = (Matching::new(&promised), value.clone());
        let value = self.conform_in(&mut matching, Mode::Claim, value, &ty, "the value").map_err(
            |error| {
                error.headline(format!(
                    "this `let` promises {}, but its value is {}",
                    self.program.show_type(&ty),
                    self.show(&found)
                ))
            },
        )?;
        self.bind(pattern, value, Some(&matching.apply(&ty)))
    }

    pub(super) fn bind(
        &mut self,
        pattern: &Pattern,
        value: Val<'g>,
        declared: Option<&Ty>,
    ) -> Result<()> {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind { name, mutable: false } => {
                _ = self.scope.declare(Some(name), value, Access::Read, None)
            }
            Pattern::Bind { name, mutable: true } => {
                self.blame(name.loc, name);
                let value = self.with_default_types(value)?;
                self.scope.declare(Some(name), value, Access::Write, declared.cloned());
            }
            Pattern::Parts(patterns, loc) => {
                let values = self.destructure(&value, patterns.len(), *loc)?;
                for (index, (pattern, value)) in patterns.iter().zip(values).enumerate() {
                    let declared = declared
                        .filter(|ty| matches!(ty, Ty::Tuple(_)))
                        .map(|ty| &ty.parts()[index]);
                    self.bind(pattern, value, declared)?;
                }
            }
        }
        Ok(())
    }

    /// Makes tensors of bare literals, and of brackets around scalars.
    pub(super) fn with_default_types(&mut self, value: Val<'g>) -> Result<Val<'g>> {
        if value.is_scalars() {
            return Ok(self.tensor(&self.argument(value, "its value".into(), self.loc))?.into());
        }
        let parts = value.parts().iter().map(|part| self.with_default_types(part.clone()));
        Ok(value.with_parts(parts.collect::<Result<_>>()?))
    }

    fn destructure(&mut self, value: &Val<'g>, count: usize, loc: Loc) -> Result<Vec<Val<'g>>> {
        self.blame(loc, "let");
        let len = match value {
            Val::Tensor(node) if node.rank() > 0 => self.facts.resolve(&node.size(0)).constant(),
            Val::List(ListKind::Array(len), ..) => len.constant(),
            _ => value.elements().map(|elements| elements.len() as i64),
        };
        if len != Some(count as i64) {
            let parts = counted(count, "part", "parts");
            return Err(loc.error(format!(
                "this pattern has {parts}, but the value is {}",
                self.show(value)
            )));
        }
        match value.elements() {
            Some(elements) => Ok(elements.to_vec()),
            None => (0..count as i64).map(|index| self.row(value, &index.into())).collect(),
        }
    }

    /// The truth of a `bool[]`, if it is a literal.
    pub(super) fn flag(&self, argument: &Argument<'g>) -> Result<bool> {
        let number = match argument.value {
            Val::Literal(number) => Some(number),
            Val::Tensor(node) => node.number(),
            _ => None,
        };
        let Some(Number::Bool(flag)) = number else {
            return Err(self.error_at(
                argument.loc,
                format!("needs {} to be `true` or `false`, known while compiling", argument.label),
            ));
        };
        Ok(flag)
    }
}
