//! `dbg!`, and `println!` and its family.

use super::require_unnamed;
use super::template::Text;
use crate::check::checker::Checker;
use crate::check::types::ty::Ty;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{Op, Spec, Stream};
use crate::parse::ast::{Argument, Name};

impl<'g> Checker<'g> {
    /// Gives the very values that it prints, so that `grad` sees the same variables.
    pub(super) fn dbg(
        &mut self,
        name: &Name,
        arguments: &'g [Argument],
        texts: &[String],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        require_unnamed(name, arguments)?;
        let place = format!("[{}:{}]", self.program.units[self.unit].file, name.loc.line);
        if arguments.is_empty() {
            self.write(name, Stream::Stderr, Text::from(format!("{place}\n")));
        }
        let mut values = Vec::new();
        for (argument, written) in arguments.iter().zip(texts) {
            self.hint = hint.clone().filter(|_| arguments.len() == 1);
            let argument = self.evaluate(&argument.value, "its argument")?;
            self.blame_macro(name);
            let mut text = Text::from(format!("{place} {written} = "));
            self.add_value(&mut text, &argument, Spec::plain("#", "?"))?;
            text.add("\n");
            self.write(name, Stream::Stderr, text);
            values.push(argument.value);
        }
        Ok(if values.len() == 1 { values.remove(0) } else { Val::tuple(values) })
    }

    pub(super) fn print(&mut self, name: &Name, arguments: &'g [Argument]) -> Result<Val<'g>> {
        let mut text = Text::default();
        self.add_formatted(&mut text, name, arguments)?;
        text.add(if name.text.ends_with("ln") { "\n" } else { "" });
        let stream = if name.text.starts_with('e') { Stream::Stderr } else { Stream::Stdout };
        self.write(name, stream, text);
        Ok(Val::unit())
    }

    fn write(&mut self, name: &Name, stream: Stream, Text { template, inputs }: Text<'g>) {
        self.blame_macro(name);
        self.graph.perform(Op::Print(stream, template.into()), &inputs);
    }
}
