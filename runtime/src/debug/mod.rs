//! What generated code calls for the sake of debugging a program.
//!
//! | File | What it does |
//! |---|---|
//! | `calls` | Adds to an error the calls that it passes on its way out |
//! | `finite` | Tells whether an operation has made a NaN or an infinity |
//! | `profile` | Times each step |
//! | `show` | Formats a graph's values for a print or an assertion |

pub(crate) mod calls;
pub(crate) mod finite;
#[cfg(feature = "profile")]
pub(crate) mod profile;
pub(crate) mod show;
