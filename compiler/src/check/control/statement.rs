//! Blocks, statements and patterns.

use crate::check::checker::Checker;
use crate::check::types::coerce::Mode;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::types::unify::Matching;
use crate::check::values::callable::mutable_function;
use crate::check::values::value::Val;
use crate::check::variables::scope::{Access, SKIPPING, Slot};
use crate::diagnostic::{Diagnostic, Loc, Result, counted};
use crate::parse::ast;
use crate::parse::ast::{Block, Expr, ExprKind, Pattern, Statement};

impl<'g> Checker<'g> {
    pub(crate) fn block(&mut self, block: &'g Block, hint: Option<Ty>) -> Result<Val<'g>> {
        let mark = self.scope.mark();
        let value = self.statements(&block.statements, block.tail.as_deref(), hint);
        self.observe_filled_lists(mark);
        self.scope.close(mark);
        value
    }

    fn statements(
        &mut self,
        statements: &'g [Statement],
        tail: Option<&'g Expr>,
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        // As in Rust, a block that ends in `panic!(..);` has any type.
        let mut ending = Val::unit();
        for (index, statement) in statements.iter().enumerate() {
            let before = self.checkpoint();
            let (expr, annotation) = match statement {
                Statement::Let { value, ty, .. } => (&**value, ty.as_ref()),
                Statement::Expr(expr) => (expr, None),
            };
            let mut evaluate = || {
                let annotation = annotation
                    .map(|ty| Ok::<_, Diagnostic>((self.type_or_function(ty)?, ty)))
                    .transpose()?;
                if matches!(statement, Statement::Let { .. })
                    && let Some(function) = self.named_function(expr)?
                {
                    return Ok((annotation, function));
                }
                self.hint = annotation.as_ref().map(|(ty, _)| ty.clone());
                Ok((annotation, self.outermost(expr)?))
            };
            let (annotation, value) = match evaluate() {
                Ok(evaluated) => evaluated,
                Err(error) => {
                    self.skip_statement(error, statement, before)?;
                    continue;
                }
            };
            ending = if matches!(value, Val::Never) { Val::Never } else { Val::unit() };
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
            finish(self).or_else(|error| self.skip_statement(error, statement, before))?;
        }
        self.hint = hint.filter(|_| tail.is_some());
        match tail {
            Some(Expr { kind: ExprKind::Return(None), loc })
                if matches!(ending, Val::Never)
                    && self.promise.as_ref().is_some_and(|(ty, _)| *ty != Ty::unit()) =>
            {
                self.return_value(ending, None, *loc)
            }
            Some(tail) => self.outermost(tail),
            None => Ok(ending),
        }
    }

    /// Runs `rest` on the paths that have not left early.
    pub(crate) fn while_live(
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
        if let Pattern::Parts { is_tuple: true, loc, .. } = pattern {
            self.refuse_tensor_as_tuple(&value, expr, *loc)?;
        }
        let Some((ty, written)) = annotation else { return self.bind(pattern, value, None) };
        self.blame(written.loc.to(expr.loc), "let");
        let promised = self.promise.as_ref().map(|(_, names)| names.clone()).unwrap_or_default();
        let (mut matching, found) = (Matching::new(&promised), value.clone());
        let value = self.conform_in(&mut matching, Mode::Claim, value, &ty, "the value").map_err(
            |error| {
                self.advise_on_claim(error, &found, &ty, Some(expr)).headline(format!(
                    "this `let` promises {}, but its value is {}",
                    self.program.show_type(&ty),
                    self.show(&found)
                ))
            },
        )?;
        self.floats.note_written(&value.leaves());
        self.bind(pattern, value, Some(&matching.apply(&ty)))
    }

    pub(crate) fn bind(
        &mut self,
        pattern: &Pattern,
        value: Val<'g>,
        declared: Option<&Ty>,
    ) -> Result<()> {
        match pattern {
            Pattern::Ignore => {}
            Pattern::Bind { name, mutable: false } => {
                _ = self.declare_variable(Some(name), value.declared(), Access::Read, None)
            }
            Pattern::Bind { name, .. } if value.is_function() => {
                return Err(mutable_function(name));
            }
            Pattern::Bind { name, mutable: true } => {
                self.blame(name.loc, name);
                let is_bare = value.is_scalars() && value.dtype().is_none();
                let value = self.with_default_types(value)?.declared();
                let slot =
                    self.declare_variable(Some(name), value, Access::Write, declared.cloned());
                if is_bare {
                    self.scope.set_defaulted(slot);
                }
            }
            Pattern::Parts { patterns, loc, .. } => {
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

    pub(crate) fn declare_variable(
        &mut self,
        name: Option<&ast::Name>,
        value: Val<'g>,
        access: Access,
        declared: Option<Ty>,
    ) -> Slot {
        if let Some(name) = name {
            self.observe(name.ident.span(), &value);
        }
        self.scope.declare(name, value, access, declared)
    }

    /// Makes tensors of bare literals, and of brackets around scalars.
    pub(crate) fn with_default_types(&mut self, value: Val<'g>) -> Result<Val<'g>> {
        if matches!(value, Val::Tensor(_)) {
            return Ok(value);
        }
        if value.is_scalars() {
            return Ok(self.tensor(&self.argument(value, "its value".into(), self.loc))?.into());
        }
        let parts = value.parts().iter().map(|part| self.with_default_types(part.clone()));
        Ok(value.with_parts(parts.collect::<Result<_>>()?))
    }

    /// Else `let (values, ids) = max(x, axis = 1)` would give two rows whenever there are two.
    pub(crate) fn refuse_tensor_as_tuple(
        &self,
        value: &Val<'g>,
        expr: &Expr,
        loc: Loc,
    ) -> Result<()> {
        let called = match &expr.kind {
            ExprKind::Call(path, _) => &*path.name.text,
            ExprKind::Method(name, _) => &*name.text,
            _ => "",
        };
        if !matches!(value, Val::Tensor(_)) || called == "shape" {
            return Ok(());
        }
        let error = loc.error(format!(
            "this pattern is a tuple, but the value is one tensor, {}",
            self.show(value)
        ));
        Err(error.help(match called {
            "max" | "min" | "sort" => {
                format!("`{called}` gives only the values, and `arg{called}` gives their positions")
            }
            _ => "to take its rows apart, write `unstack(x)`".into(),
        }))
    }

    pub(crate) fn destructure(
        &mut self,
        value: &Val<'g>,
        count: usize,
        loc: Loc,
    ) -> Result<Vec<Val<'g>>> {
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
}
