//! What generated code calls for the sake of debugging a program.
//!
//! | File | What it does |
//! |---|---|
//! | `show` | Formats a graph's values for a print or an assertion |

pub(crate) mod show;
