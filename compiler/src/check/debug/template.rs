//! From a format string and its arguments to a template and the leaves that fill it.

use crate::check::checker::Checker;
use crate::check::items::program::ItemId;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::{Argument, Val};
use crate::check::variables::place::Place;
use crate::diagnostic::{Loc, Result, counted};
use crate::ir::{Count, DType, Form, Node, Number, Segment, Spec, Template};
use crate::parse::ast::{self, ExprKind, Name};
use crate::parse::format::{FormatMistake, FormatPiece, Source, parse_format};

/// A template that is being written, and its inputs.
#[derive(Default)]
pub(super) struct Text<'g> {
    pub template: Template,
    pub inputs: Vec<Node<'g>>,
}

impl<T: AsRef<str>> From<T> for Text<'_> {
    fn from(start: T) -> Self {
        Self { template: vec![Segment::Text(start.as_ref().into())], inputs: Vec::new() }
    }
}

impl Text<'_> {
    pub fn add(&mut self, text: &str) {
        self.template.push(Segment::Text(text.into()));
    }
}

impl<'g> Checker<'g> {
    /// Adds what `format!` would make of these arguments of the macro `name`, if there are any.
    pub(super) fn add_formatted(
        &mut self,
        text: &mut Text<'g>,
        name: &Name,
        arguments: &'g [ast::Argument],
    ) -> Result<()> {
        let Some((format, written)) = arguments.split_first() else { return Ok(()) };
        let loc = format.value.loc;
        let (None, ExprKind::Text(format)) = (&format.name, &format.value.kind) else {
            let value = format.value.snippet().unwrap_or("value".into());
            let error = loc.error(format!("`{name}!` needs a format string in quotes here"));
            return Err(error.help(format!("write `\"{{}}\", {value}`")));
        };
        let pieces = parse_format(format).map_err(|FormatMistake { problem, help }| {
            loc.error(format!("this format string has {problem}")).help(help)
        })?;
        require_matching(&pieces, written, loc)?;
        let given = written.iter().map(|argument| self.evaluate(&argument.value, "this argument"));
        let given = given.collect::<Result<Vec<_>>>()?;
        self.blame_macro(name);
        for piece in &pieces {
            let argument = |source: &Source| match (position(source, written), source) {
                (None, Source::Name(variable)) => {
                    self.captured(&Name { text: variable.clone(), loc, ..name.clone() })
                }
                (position, _) => Ok(given[position.expect("positions have been checked")].clone()),
            };
            let mut arguments =
                piece.sources().into_iter().map(argument).collect::<Result<Vec<_>>>()?;
            match piece {
                FormatPiece::Text(words) => text.add(words),
                FormatPiece::Placeholder(_, spec) => {
                    let value = arguments.pop().expect("a placeholder has a value");
                    for count in &arguments {
                        let count = self.size(count)?;
                        text.inputs.push(self.graph.size_value(count));
                    }
                    self.add_value(text, &value, without_sources(spec))?;
                }
            }
        }
        Ok(())
    }

    /// The `x` of `"{x}"`.
    fn captured(&mut self, name: &Name) -> Result<Argument<'g>> {
        let value = self.name_value(name)?;
        if let Some(slot) = self.scope.find(&name.text) {
            self.require_not_lent(&Place::variable(slot, String::new()), name.loc)?;
        }
        Ok(self.argument(value, format!("`{name}`"), name.loc))
    }

    pub(super) fn add_value(
        &mut self,
        text: &mut Text<'g>,
        argument: &Argument<'g>,
        spec: Spec<()>,
    ) -> Result<()> {
        let form = self.form(&argument.value, argument, &mut text.inputs)?;
        let scalar = match (&form, text.inputs.last()) {
            (&Form::Tensor(dtype), Some(leaf)) if leaf.rank() == 0 => Some(dtype),
            _ => None,
        };
        let wanted = match spec.style {
            "" | "?" => None,
            "e" | "E" => scalar.is_none_or(|dtype| dtype == DType::Bool).then_some("number"),
            _ => scalar.is_none_or(|dtype| !dtype.is_integer()).then_some("integer"),
        };
        if let Some(wanted) = wanted {
            let found = format!("{} is {}", argument.label, self.show(&argument.value));
            let needs = format!("needs one {wanted} for `{{:{}}}`, but {found}", spec.style);
            return Err(self.error_at(argument.loc, needs).help("write `{}`, `{:.3}` or `{:?}`"));
        }
        text.template.push(Segment::Value(form, spec));
        Ok(())
    }

    /// How `value`, which is a part of `whole`, is made of the leaves that this appends.
    fn form(
        &mut self,
        value: &Val<'g>,
        whole: &Argument<'g>,
        leaves: &mut Vec<Node<'g>>,
    ) -> Result<Form> {
        let parts = value.parts().iter().map(|part| self.form(part, whole, leaves));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(match value {
            // It is shown with all its digits, and this use does not decide its type.
            Val::Literal(literal) => {
                let dtype = match literal.number {
                    Number::Float(_) => DType::F64,
                    number => number.default_type(),
                };
                leaves.push(self.graph.number(dtype, self.literal_as(literal, dtype, whole.loc)?));
                Form::Tensor(dtype)
            }
            Val::Tensor(leaf) | Val::List(_, _, leaf) => {
                leaves.push(*leaf);
                self.form_of_type(&self.type_of(value), whole)?
            }
            Val::Tuple(_) => Form::Tuple(String::new(), parts),
            Val::Items(ListKind::Option, _) => {
                Form::Tuple(if parts.is_empty() { "None" } else { "Some" }.into(), parts)
            }
            Val::Items(..) => Form::Items(parts),
            Val::Struct(id, ..) => self.struct_form(*id, parts),
            Val::Text(text) => Form::Text(text.to_string()),
            Val::DType(dtype) => Form::Tuple(dtype.to_string(), parts),
            Val::Mistake(mistake) => return Err(mistake.clone()),
            _ => return Err(self.error_at(whole.loc, format!("cannot show {}", self.show(value)))),
        })
    }

    /// Likewise for the rows of a list, of which only the type is at hand.
    fn form_of_type(&mut self, ty: &Ty, whole: &Argument<'g>) -> Result<Form> {
        let loc = whole.loc;
        let mut all = |types: &[Ty]| {
            self.take_step(loc)?;
            types.iter().map(|ty| self.form_of_type(ty, whole)).collect::<Result<Vec<_>>>()
        };
        Ok(match ty {
            Ty::Tensor { dtype, .. } => Form::Tensor(*dtype),
            Ty::Size(_) => Form::Tensor(DType::I64),
            Ty::Tuple(_) | Ty::Never => Form::Tuple(String::new(), all(ty.parts())?),
            Ty::List(kind, _) => {
                let row = Box::new(all(ty.parts())?.remove(0));
                match kind {
                    ListKind::Option => Form::Option(row),
                    ListKind::Packed => Form::Packed(row),
                    _ => Form::List(row),
                }
            }
            Ty::Struct(id, arguments) => {
                let fields = self.program.fields(*id, arguments);
                let fields = fields.iter().map(|field| self.form_of_type(field, whole));
                let fields = fields.collect::<Result<_>>()?;
                self.struct_form(*id, fields)
            }
            Ty::Opaque(_)
            | Ty::Generator
            | Ty::Function(_)
            | Ty::Generic { .. }
            | Ty::Element(_) => {
                let error = format!("cannot show a value of type `{}`", self.show_type(ty));
                return Err(self
                    .error_at(loc, error)
                    .help("show its tensors one by one, in `for x in leaves(&value)`"));
            }
        })
    }

    /// `parts` are the fields, and then any sizes that no field shows.
    fn struct_form(&self, id: ItemId, mut parts: Vec<Form>) -> Form {
        let ast::Struct { name, fields, .. } = self.program.structure(id);
        let hidden = parts.split_off(fields.len()).iter().map(Form::leaf_count).sum();
        let fields = fields.iter().map(|field| field.name.to_string()).zip(parts).collect();
        Form::Struct { name: name.to_string(), fields, hidden }
    }
}

/// Which of the written arguments this is, if any.
fn position(source: &Source, written: &[ast::Argument]) -> Option<usize> {
    match source {
        Source::Position(position) => Some(*position).filter(|&position| position < written.len()),
        Source::Name(name) => written
            .iter()
            .position(|argument| argument.name.as_ref().is_some_and(|own| own.text == *name)),
    }
}

/// Requires that the format string at `loc` has all the arguments that it takes, and takes them all.
fn require_matching(pieces: &[FormatPiece], written: &[ast::Argument], loc: Loc) -> Result<()> {
    let sources: Vec<_> = pieces.iter().flat_map(FormatPiece::sources).collect();
    let needed = sources.iter().map(|source| match source {
        Source::Position(position) => position.saturating_add(1),
        Source::Name(_) => 0,
    });
    if let Some(needed) = needed.max().filter(|&needed| needed > written.len()) {
        let (needed, given) = (counted(needed, "argument", "arguments"), written.len());
        return Err(loc.error(format!("this format string takes {needed}, but has {given}")));
    }
    let used: Vec<_> = sources.iter().filter_map(|source| position(source, written)).collect();
    match (0..written.len()).find(|position| !used.contains(position)) {
        Some(unused) => Err((written[unused].value.loc)
            .error("the format string does not use this argument")
            .help("add a `{}` for it")),
        None => Ok(()),
    }
}

fn without_sources(Spec { flags, width, precision, style }: &Spec<Source>) -> Spec<()> {
    let [width, precision] = [width, precision].map(|count| {
        count.as_ref().map(|count| match count {
            Count::Number(number) => Count::Number(*number),
            Count::Argument(_) => Count::Argument(()),
        })
    });
    Spec { flags: flags.clone(), width, precision, style }
}
