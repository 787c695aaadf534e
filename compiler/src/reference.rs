//! The manual's page of operations, written from the compiler's own table.

use crate::check::ops::{FAMILIES, Feature};
use std::fmt::Write;

const INTRODUCTION: &str = "\
# Operations

`f(x, a)` may be written `x.f(a)`. An argument with a default goes by position or by name, and one
after `*` by name only. `**sizes` takes any other names. `dims` is a list such as `[n, 1]`, or an
integer vector of static length. An `axis` is a constant, and a negative one counts from the end. Ids
going in are of any integer type, and ids and counts coming out are `i64`. Where a row gives no shape,
the result has that of its operands, broadcast together. [The language](language.md) has the operators
and indexing.

This page is generated from the table in `compiler/src/check/ops`.
";

/// The text of `docs/operations.md`.
pub fn operation_reference() -> String {
    let mut page = String::from(INTRODUCTION);
    for (family, tables) in FAMILIES {
        let _ = write!(page, "\n## {family}\n\n");
        if let Some(Feature { name, .. }) = tables[0][0].feature {
            let more = "[Numerical work](numerical.md) has their conventions and gradients.";
            let _ = write!(page, "These need the feature `{name}`. {more}\n\n");
        }
        page += "| Operation | Gives |\n|---|---|\n";
        for operation in tables.iter().copied().flatten() {
            let _ = writeln!(page, "| `{}` | {} |", operation.signature, operation.summary);
        }
    }
    page
}
