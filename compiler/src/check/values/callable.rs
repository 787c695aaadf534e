//! Closures and named functions, as values while checking.

use super::value::Val;
use crate::check::items::program::ItemId;
use crate::check::ops::Operation;
use crate::check::types::instantiate::Stated;
use crate::check::variables::scope::Capture;
use crate::diagnostic::{Diagnostic, Loc};
use crate::parse::ast::{self, Name};

/// A function that has no type yet. It is checked where it is called or passed, for those types.
pub(crate) enum Callable<'g> {
    /// With the variables that it names, as they were where it was written.
    Closure(&'g ast::Closure, Vec<Capture<'g>>),
    /// A graph function.
    Item(ItemId, Name, Stated),
    Operation(&'static Operation, Name),
}

impl Val<'_> {
    pub fn is_function(&self) -> bool {
        matches!(self, Self::Callable(_) | Self::Function(..))
    }
}

pub(crate) fn mutable_function(name: &Name) -> Diagnostic {
    name.loc.error(format!("`{name}` is a function, so it cannot change")).help("leave out `mut`")
}

/// The error for a function, or its type, anywhere but in a parameter or a plain `let`.
pub(crate) fn misplaced_function(loc: Loc) -> Diagnostic {
    loc.error("a function cannot be stored in a struct, a tuple or a list, or be returned")
        .help("call it, name it with `let`, or pass it for a parameter `f: fn(..) -> ..`")
        .sealed()
}
