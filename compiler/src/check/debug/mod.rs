//! What a program says for the sake of debugging it: prints, assertions and `#[find_nan]`.

mod assert;
mod nan_arguments;
mod print;
mod template;

use super::checker::Checker;
use super::types::ty::Ty;
use super::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, Op, Type};
use crate::parse::ast::{Argument, Name};

impl<'g> Checker<'g> {
    /// `texts` are the arguments as they were written. The parser admits only known macros.
    pub(crate) fn macro_call(
        &mut self,
        name: &Name,
        arguments: &'g [Argument],
        texts: &[String],
        hint: Option<Ty>,
    ) -> Result<Val<'g>> {
        match &*name.text {
            "dbg" => self.dbg(name, arguments, texts, hint),
            "print" | "println" | "eprint" | "eprintln" => self.print(name, arguments),
            "panic" => self.panic(name, arguments),
            "assert" | "assert_eq" | "assert_ne" => self.assert(name, arguments, texts),
            _ => {
                self.blame_macro(name);
                let is_on = self.graph.apply(Op::DebugAssertions, &[], Type::scalar(DType::Bool));
                let assert = |this: &mut Self| this.assert(name, arguments, texts);
                self.branch(is_on, name.loc, assert, |_| Ok(Val::unit()))
            }
        }
    }

    fn blame_macro(&mut self, name: &Name) {
        self.blame(name.loc, format_args!("{name}!"));
    }
}

/// Refuses `name = value` where no format string could use it.
fn require_unnamed(name: &Name, arguments: &[Argument]) -> Result<()> {
    let Some(named) = arguments.iter().find_map(|argument| argument.name.as_ref()) else {
        return Ok(());
    };
    let error = named.loc.error(format!("`{name}!` takes no named argument here"));
    Err(error.help("to compare, write `==`"))
}
