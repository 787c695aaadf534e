//! Prints, assertions, the calls that an error names, and `#[find_nan]`.

mod asserts;
mod calls;
#[path = "../common/lines.rs"]
mod lines;
mod nans;
mod prints;
