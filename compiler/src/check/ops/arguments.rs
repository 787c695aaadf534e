//! Matching the arguments of an operation to its signature.

use super::{Call, Feature, Operation, habits};
use crate::check::checker::Checker;
use crate::check::control::loops::Collect;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, Result, counted};
use crate::ir::{DType, Number};
use crate::parse::ast;
use crate::parse::ast::{ExprKind, Name};

/// The bare words that are options, unless a variable has that name.
pub(crate) const WORDS: [&str; 6] = ["none", "None", "all", "reversed", "bilinear", "nearest"];

/// The position among `parameters` of each argument. Those after a `*` go by name only, and
/// one written `**name` takes the names that no other does.
pub(in crate::check) fn arrange(
    function: &Name,
    parameters: &[&str],
    arguments: &[ast::Argument],
) -> Result<Vec<usize>> {
    let by_position = parameters
        .iter()
        .position(|parameter| parameter.starts_with('*'))
        .unwrap_or(parameters.len());
    let rest = parameters.iter().position(|parameter| parameter.starts_with(".."));
    let other_names = parameters.iter().position(|parameter| parameter.starts_with("**"));
    let mut positions = Vec::new();
    for (index, ast::Argument { name, value }) in arguments.iter().enumerate() {
        let position = match name {
            Some(name) => parameters
                .iter()
                .position(|&parameter| *parameter == *name.text)
                .filter(|position| other_names.is_none() || !positions.contains(position))
                .or(other_names)
                .ok_or_else(|| habits::unknown_parameter(function, name, parameters))?,
            None if arguments[..index].iter().any(|earlier| earlier.name.is_some()) => {
                return Err(value
                    .loc
                    .error("an argument without a name cannot follow one with a name"));
            }
            None if index < by_position || rest.is_some() => index.min(rest.unwrap_or(index)),
            None if by_position < parameters.len() => {
                let named = parameters[other_names.unwrap_or(by_position + 1)];
                let named = named.trim_start_matches('*');
                let error = value.loc.error(format!("`{function}` takes `{named}` by name only"));
                return Err(match named {
                    "axis" => {
                        error.help(habits::unnamed_axis(function, &arguments[0].value, value))
                    }
                    _ => error,
                });
            }
            None => {
                let most = counted(parameters.len(), "argument", "arguments");
                return Err(value.loc.error(format!(
                    "`{function}` takes at most {most}, but has {}",
                    arguments.len()
                )));
            }
        };
        if positions.contains(&position) && rest.or(other_names) != Some(position) {
            return Err(value.loc.error(format!("`{}` is given twice", parameters[position])));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// Each parameter of a signature, with the text of its default.
pub(crate) fn parameters(signature: &'static str) -> Vec<(&'static str, Option<&'static str>)> {
    let inside = signature.split_once('(').map_or("", |(_, rest)| rest.trim_end_matches(')'));
    let mut depth = 0;
    let parts = inside.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    });
    parts
        .map(|part| {
            part.split_once('=')
                .map_or((part.trim(), None), |(name, default)| (name.trim(), Some(default.trim())))
        })
        .collect()
}

fn default_value<'g>(text: &str) -> Val<'g> {
    if let Some(inside) = text.strip_prefix('[') {
        return Val::array(inside.trim_end_matches(']').split(", ").map(default_value));
    }
    if text.starts_with('"') {
        return Val::Text(text.trim_matches('"').into());
    }
    let number = text
        .parse()
        .map(Number::Integer)
        .or(text.parse().map(Number::float))
        .ok()
        .or(text.parse().map(Number::Bool).ok());
    number
        .map(Val::from)
        .or(DType::named(text).map(Val::DType))
        .unwrap_or_else(|| Val::Word(text.into()))
}

impl<'g> Checker<'g> {
    pub(in crate::check) fn call_operation(
        &mut self,
        operation: &'static Operation,
        name: &Name,
        written: &'g [ast::Argument],
        mut receiver: Option<Argument<'g>>,
    ) -> Result<Val<'g>> {
        let parameters = parameters(operation.signature);
        let names: Vec<_> = parameters.iter().map(|(name, _)| *name).collect();
        let usage = format!("it is `{}`", operation.signature);
        let miscounted = |this: &Self, error| {
            let is_generator = |name: &Name| {
                let slot = this.scope.find(&name.text);
                slot.is_some_and(|slot| matches!(this.scope.get(slot), Val::Generator(_)))
            };
            habits::miscounted(error, operation, written, is_generator).note(&usage)
        };
        let positions = arrange(name, &names, written).map_err(|error| miscounted(self, error))?;
        let checkpoint = (operation.name() == "checkpoint").then_some(name);
        if checkpoint.is_some() && receiver.is_some() {
            let error = name.loc.error("`checkpoint` stands around a call, and not after it");
            return Err(error.help("write `checkpoint(f(x))`"));
        }
        let (mut arguments, mut other_names) = (Vec::new(), Vec::new());
        for (ast::Argument { name, value }, &position) in written.iter().zip(&positions) {
            let other_name = name.as_ref().filter(|_| names[position].starts_with("**"));
            other_names.extend(other_name);
            let parameter = other_name.map_or(names[position], |name| &name.text);
            let label = format!("`{}`", parameter.trim_start_matches('.'));
            // An option that is a string may go without its quotes, as the others do.
            let is_option = parameters[position].1.is_some_and(|default| default.starts_with('"'));
            let is_word = |word: &&Name| {
                (is_option || WORDS.contains(&&*word.text)) && self.scope.find(&word.text).is_none()
            };
            let mut argument = match (receiver.take(), value.as_name().filter(is_word)) {
                (Some(receiver), _) => receiver,
                (_, Some(word)) => self.argument(
                    Val::Word(word.text.to_lowercase().into()),
                    label.clone(),
                    value.loc,
                ),
                _ => match (&value.kind, checkpoint) {
                    (_, Some(name)) => self.checkpointed(name, value)?,
                    (ExprKind::Collect(repetition), _)
                        if (operation.name(), position) == ("stack", 0) =>
                    {
                        let rows = self.run_loop(repetition, value.loc, Some(Collect::Rows))?;
                        Argument::written(rows, value, &format!("the argument {label}"))
                    }
                    _ => self.evaluate(value, &format!("the argument {label}"))?,
                },
            };
            if matches!(argument.value, Val::Literal(_) | Val::DType(_)) {
                argument.label = label;
            }
            arguments.push((names[position], argument));
        }
        self.perform_operation(operation, name, arguments, other_names, miscounted)
    }

    /// Calls an operation that was passed as a function, and so gets its arguments by position.
    pub(in crate::check) fn apply_operation(
        &mut self,
        operation: &'static Operation,
        name: &Name,
        given: &[Argument<'g>],
    ) -> Result<Val<'g>> {
        let names = parameters(operation.signature).into_iter().map(|(name, _)| name);
        let by_position = names.take_while(|name| !name.starts_with('*'));
        let arguments: Vec<_> = by_position.zip(given.iter().cloned()).collect();
        let miscounted =
            |_: &Self, error: Diagnostic| error.note(format!("it is `{}`", operation.signature));
        if arguments.len() < given.len() {
            let most = counted(arguments.len(), "argument", "arguments");
            let message = format!("`{name}` takes at most {most}, but has {}", given.len());
            return Err(miscounted(self, name.loc.error(message)));
        }
        self.perform_operation(operation, name, arguments, Vec::new(), miscounted)
    }

    /// Adds the defaults to `arguments`, and lowers. `miscounted` adds to the error if one is missing.
    fn perform_operation(
        &mut self,
        operation: &'static Operation,
        name: &Name,
        mut arguments: Vec<(&'static str, Argument<'g>)>,
        other_names: Vec<&'g Name>,
        miscounted: impl Fn(&Self, Diagnostic) -> Diagnostic,
    ) -> Result<Val<'g>> {
        let is_typed = arguments.iter().any(|(_, argument)| {
            let is_variable = |name: &Name| self.scope.find(&name.text).is_some();
            matches!(argument.value, Val::DType(_))
                && argument.expr.and_then(ast::Expr::as_name).is_some_and(|name| !is_variable(name))
        });
        let mut guess = None;
        for (parameter, default) in parameters(operation.signature) {
            if arguments.iter().all(|(given, _)| *given != parameter) && !parameter.starts_with('*')
            {
                let default = default.ok_or_else(|| {
                    let error = name.loc.error(format!("`{name}` needs `{parameter}`"));
                    miscounted(self, error)
                })?;
                let mut value = default_value(default);
                if let Val::DType(dtype @ DType::F32) = &mut value {
                    let guessed = self.floats.guess(name.loc);
                    (guess, *dtype) = (Some(guessed.0), guessed.1);
                }
                arguments
                    .push((parameter, self.argument(value, format!("`{parameter}`"), name.loc)));
            }
        }
        self.blame(name.loc, name);
        let operands: Vec<_> = arguments.iter().map(|(_, argument)| argument.clone()).collect();
        let names: Vec<_> = arguments.iter().map(|(name, _)| *name).collect();
        let first_value = self.graph.value_count();
        let value = self
            .operate(&operands, |checker| {
                (operation.lower)(&mut Call { checker, arguments, other_names })
            })
            .map_err(|error| habits::misarranged(error, self, operation, &operands))?;
        let given: Vec<_> = names.into_iter().zip(&operands).collect();
        let made = first_value..self.graph.value_count();
        self.batch_proof.vet(operation.name(), &given, &value, made);
        if let Some(Feature { name: feature, is_on: false }) = operation.feature {
            let error = name.loc.error(format!("`{name}` needs Shapewise's feature `{feature}`"));
            return Err(error.help(format!(
                "in Cargo.toml, add `features = [\"{feature}\"]` to the dependency on `shapewise`"
            )));
        }
        match guess {
            Some(guess) => self.floats.guessed(guess, &value.leaves()),
            None if is_typed => self.floats.note_written(&value.leaves()),
            None if name.text.ends_with("_like") => {
                self.floats.note_alike(&[operands[0].value.leaves(), value.leaves()].concat())
            }
            None => {}
        }
        Ok(value)
    }
}
