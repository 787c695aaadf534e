//! Where an instruction comes from in the user's program.

use crate::diagnostic::Loc;
use std::rc::Rc;

/// The operation that the user wrote, for run-time errors, `explain!` and the profiler. Its
/// instructions share one `Rc`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub operation: String,
    /// The struct whose function it calls, if it calls one.
    pub owner: Option<Rc<str>>,
    pub file: Rc<str>,
    pub line: u32,
    /// Its tokens, if they are in the block being compiled.
    pub loc: Option<Loc>,
    /// Whether it is in another crate than the block being compiled.
    pub is_foreign: bool,
    /// The call from which it was inlined.
    pub caller: Option<Rc<Site>>,
    /// 0 for the operation itself, 1 for its gradient, 2 for the gradient of that, and so on.
    pub derivative: u32,
    /// Whether it is a step of the forward pass that the backward pass does again.
    pub is_repeated: bool,
    /// Whether it, or one of its callers, stands in a `#[find_nan]` function.
    pub finds_nan: bool,
}

impl Site {
    /// Such as `matmul` or `Linear::forward`.
    pub fn name(&self) -> String {
        match &self.owner {
            Some(owner) => format!("{owner}::{}", self.operation),
            None => self.operation.clone(),
        }
    }

    /// The operation if the user wrote it, and else the user's call that led to it. Where no call is
    /// the user's, it is the outermost.
    pub fn own(&self) -> &Site {
        self.caller.as_ref().filter(|_| self.is_foreign).map_or(self, |caller| caller.own())
    }

    /// How messages speak of what it differentiates, if it is `grad` or a derivative such as `jacobian`.
    pub fn differentiated(&self) -> &'static str {
        if self.operation == "grad" { "the loss" } else { "`y`" }
    }

    /// The site of its gradient.
    pub fn backward(&self) -> Self {
        Self { derivative: self.derivative + 1, ..self.clone() }
    }

    /// The site of the same step, where the backward pass does it again.
    pub fn repeated(&self) -> Self {
        Self { is_repeated: true, ..self.backward() }
    }

    pub fn source(&self) -> Source {
        let own = self.own();
        Source {
            operation: self.operation.clone(),
            within: (!std::ptr::eq(own, self)).then(|| own.name()),
            file: own.file.clone(),
            line: own.line,
            is_foreign: own.is_foreign,
            is_backward: self.derivative > 0,
        }
    }
}

/// What a fused step remembers of each site. Its place is that of [`Site::own`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub operation: String,
    /// The function of another crate that the operation is a part of.
    pub within: Option<String>,
    pub file: Rc<str>,
    pub line: u32,
    pub is_foreign: bool,
    pub is_backward: bool,
}
