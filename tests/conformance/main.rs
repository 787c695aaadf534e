//! Runs the cases in `cases/` and compares them with their oracles. See `README.md`.
#![forbid(unsafe_code)]
// Cases ignore some parameters and call `show_shape`, and `CASES` can leave a helper unused.
#![allow(unused, deprecated)]

mod runner;

use runner::*;

include!(concat!(env!("OUT_DIR"), "/conformance.rs"));
