//! Expressions and names.

use crate::check::checker::Checker;
use crate::check::control::loops::Collect;
use crate::check::items::program::Item;
use crate::check::limits::require_walkable;
use crate::check::ops;
use crate::check::types::annotations::Generic;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::check::variables::place::{Place, Step};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, Number};
use crate::parse::ast::{Expr, ExprKind, Name, Path};

/// The most elements that `[value; count]` may have, unless it is a tensor.
const MAX_REPEAT: i64 = 1024;

impl<'g> Checker<'g> {
    /// An expression that is part of a larger one.
    pub(crate) fn expr(&mut self, expr: &'g Expr) -> Result<Val<'g>> {
        let value = self.outermost(expr)?;
        if self.scope.is_live() {
            return match value {
                Val::Never => Err(expr.loc.error("`panic!` gives no value to use here")),
                _ => Ok(value),
            };
        }
        Err(expr
            .loc
            .error("`return`, `break` and `continue` cannot stand inside a larger expression")
            .help("name this part with `let`"))
    }

    /// An expression as an argument, which is spoken of as `otherwise` if it has no short form.
    pub(crate) fn evaluate(&mut self, expr: &'g Expr, otherwise: &str) -> Result<Argument<'g>> {
        Ok(Argument::written(self.expr(expr)?, expr, otherwise))
    }

    pub(crate) fn argument(&self, value: Val<'g>, label: String, loc: Loc) -> Argument<'g> {
        Argument { value, label, loc, expr: None }
    }

    /// An expression that may leave early, so that the caller must guard what follows.
    pub(crate) fn outermost(&mut self, expr: &'g Expr) -> Result<Val<'g>> {
        let hint = self.hint.take();
        let value = self.nested(expr.loc, |this| this.dispatch(expr, hint))?;
        if !matches!(expr.kind, ExprKind::Path(_) | ExprKind::Field(..) | ExprKind::Borrow { .. }) {
            require_walkable(&value, expr.loc)?;
        }
        Ok(value)
    }

    fn dispatch(&mut self, expr: &'g Expr, hint: Option<Ty>) -> Result<Val<'g>> {
        let loc = expr.loc;
        let element = hint
            .as_ref()
            .filter(|hint| matches!(hint, Ty::List(..)))
            .map(|list| list.parts()[0].clone());
        match &expr.kind {
            ExprKind::Number(number, None) => Ok((*number).into()),
            ExprKind::Number(number, Some(dtype)) => {
                self.blame(loc, format!("{number}{dtype}"));
                Ok(self.typed_number(*dtype, self.literal_as(&(*number).into(), *dtype, loc)?))
            }
            ExprKind::Text(text) => Ok(Val::Text(text.as_str().into())),
            ExprKind::Unknown => Ok(Val::Any),
            ExprKind::Path(_) | ExprKind::Field(..) => {
                let (value, place) = self.named_part(expr)?;
                place.map_or(Ok(()), |place| self.require_not_lent(&place, loc)).map(|()| value)
            }
            ExprKind::Tuple(parts) => {
                let hint = hint.filter(|hint| matches!(hint, Ty::Tuple(_)));
                self.each(parts, |i| hint.as_ref()?.parts().get(i).cloned()).map(Val::tuple)
            }
            ExprKind::Array(items) => self.each(items, |_| element.clone()).map(Val::array),
            ExprKind::Repeat(value, count) => self.repeated(value, count, element),
            ExprKind::Collect(repetition) => {
                self.run_loop(repetition, loc, Some(Collect::List(element)))
            }
            ExprKind::Struct(path, fields, base) => {
                self.struct_literal(path, fields, base.as_deref(), hint)
            }
            ExprKind::Unary(function, operand) => self.unary(*function, operand, loc),
            ExprKind::Binary(first, rest) => self.chain(first, rest),
            ExprKind::Cast(operand, target) => self.cast(operand, target),
            ExprKind::Borrow { place, .. } => self.expr(place),
            ExprKind::Call(path, arguments) => {
                self.hint = element.filter(|_| &*path.name.text == "Some");
                self.call(path, arguments, hint)
            }
            ExprKind::Method(name, arguments) => self.method(name, arguments),
            ExprKind::Macro(name, arguments, texts) => {
                self.macro_call(name, arguments, texts, hint)
            }
            ExprKind::Index(base, subscripts) => self.index(base, subscripts, loc),
            ExprKind::Range(..) | ExprKind::Inclusive(_) => Err(loc
                .error("a range stands only in `for` and in `[]`")
                .help("for a tensor, write `range(a, b)`")),
            ExprKind::Assign(place, operator, value) => self.assign(place, *operator, value, loc),
            ExprKind::Block(block) => self.block(block, hint),
            ExprKind::Closure(closure) => Ok(self.closure(closure)),
            ExprKind::If(branch) => self.if_expr(branch, loc, hint),
            ExprKind::Loop(repetition) => self.run_loop(repetition, loc, None),
            ExprKind::Break => self.leave_pass(true, loc),
            ExprKind::Continue => self.leave_pass(false, loc),
            ExprKind::Return(value) => self.return_expr(value.as_deref(), loc),
            ExprKind::Unreadable => Err(Diagnostic::silent()),
        }
    }

    /// A number whose type the user wrote.
    fn typed_number(&mut self, dtype: DType, number: Number) -> Val<'g> {
        let node = self.graph.number(dtype, number);
        self.floats.note_written(&[node]);
        node.into()
    }

    fn each(
        &mut self,
        exprs: &'g [Expr],
        hint: impl Fn(usize) -> Option<Ty>,
    ) -> Result<Vec<Val<'g>>> {
        let value = |(index, expr)| {
            self.hint = hint(index);
            self.expr(expr)
        };
        exprs.iter().enumerate().map(value).collect()
    }

    /// A value, and where it is if it is a variable or a field of one.
    fn named_part(&mut self, expr: &'g Expr) -> Result<(Val<'g>, Option<Place>)> {
        match &expr.kind {
            ExprKind::Path(path) => {
                let slot = expr.as_name().and_then(|name| self.scope.find(&name.text));
                Ok((self.path_value(path)?, slot.map(|slot| Place::variable(slot, String::new()))))
            }
            ExprKind::Field(base, field) => {
                let (whole, place) = self.named_part(base)?;
                let whole = Argument::written(whole, base, "this");
                let position = self.field_position(&whole, field, expr.loc)?;
                let part = self.read_field(&whole.value, position, expr.loc)?;
                Ok((part, place.map(|place| place.then(Step::Field(position)))))
            }
            _ => Ok((self.expr(expr)?, None)),
        }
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
        let dtype = self
            .find_element_type(&path.name)?
            .or((&*path.name.text == "usize").then_some(DType::I64));
        match dtype.and_then(|dtype| Some((dtype, dtype.constant(&member.text)?))) {
            Some((dtype, number)) => Ok(self.typed_number(dtype, number)),
            None => {
                Err(member.loc.error(format!("there is no constant `{}::{member}`", path.name)))
            }
        }
    }

    pub(crate) fn name_value(&mut self, name: &Name) -> Result<Val<'g>> {
        if let Some(slot) = self.scope.mention(&name.text) {
            return Ok(self.scope.get(slot));
        }
        if DType::named(&name.text).is_none()
            && let Some(dtype) = self.find_element_type(name)?
        {
            return Ok(Val::DType(dtype));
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
                Ok(if is_size { number.into() } else { self.typed_number(dtype, number) })
            }
            (_, Some(Item::Broken)) => Err(Diagnostic::silent()),
            (_, Some(Item::Alias(_))) => Err(error("is a type, not a value")),
            (_, Some(Item::Struct(_))) => Err(error("is a struct, not a value")),
            (_, Some(Item::Function(_))) => Err(error(
                "is a function, so it must be called, or passed for a `fn(..)` parameter",
            )),
            _ if &*name.text == "None" => Ok(Val::Items(ListKind::Option, [].into())),
            _ => DType::named(&name.text).map(Val::DType).ok_or_else(|| {
                let known = self.scope.names().chain(self.generics.keys().map(|name| &**name));
                let error = error("is not defined here")
                    .suggest(&name.text, known.chain(self.program.item_names(self.unit)));
                match &*name.text {
                    "True" | "False" => error.help(format!("write `{}`", name.text.to_lowercase())),
                    text if DType::F32.constant(text).is_some() => error.help(format!(
                        "write `f32::{name}` or `f64::{name}`, in the type that it will meet"
                    )),
                    text if self.is_own_field(text) => error.help(format!("write `self.{name}`")),
                    text if ops::find(text).is_some() => {
                        error.help(format!("to call the operation, write `{name}(..)`"))
                    }
                    text if text.len() > 1 && text == text.to_uppercase() => error.note(
                        "a graph sees only the consts that are declared or imported in its block",
                    ),
                    text => match ops::habits::word(text) {
                        Some(help) => error.help(help),
                        None => error,
                    },
                }
            }),
        }
    }

    fn is_own_field(&self, name: &str) -> bool {
        let Some(Ty::Struct(id, _)) = &self.own else { return false };
        self.scope.find("self").is_some()
            && self.program.structure(*id).fields.iter().any(|field| *field.name.text == *name)
    }

    /// The truth of a `bool[]`, if it is a literal.
    pub(crate) fn flag(&self, argument: &Argument<'g>) -> Result<bool> {
        let number = match &argument.value {
            Val::Literal(literal) => Some(literal.number),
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
