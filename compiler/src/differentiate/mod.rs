//! Replaces each `Gradient` with plain IR.

use crate::diagnostic::Result;
use crate::ir::{Function, Inliner, Op};

pub(crate) fn differentiate(_: &mut Inliner, function: Function) -> Result<Function> {
    let mut found = None;
    function.body.walk(&mut |instruction| {
        found = found.or(instruction.site.loc.filter(|_| instruction.op == Op::Gradient))
    });
    found.map_or(Ok(function), |loc| Err(loc.error("`grad` is not available yet")))
}
