//! The wording of size errors at a Rust call.

use crate::dims::decimal::{Digit, Pair};
use shapewise_macros::messages;

/// Never holds. Trying it for axis `I` of `P` and axis `J` of `Q` leads rustc to a message.
#[diagnostic::on_unimplemented(
    message = "a size of `{P}` does not fit this call, and has more than 14 digits",
    label = "in this call"
)]
pub trait Report<P, const I: usize, Q, const J: usize, A, B> {}

messages!(Differ "axis {I} of `{P}` is #A, but axis {J} of `{Q}` is #B");
messages!(Wrong "axis {I} of `{P}` is #A, but must be #B");
messages!(AxisDiffers "`{P}` has size #A, but axis {J} of `{Q}` is #B");
messages!(FieldsDiffer "`{P}` has size #A, but `{Q}` has #B");
messages!(WrongField "`{P}` has size #A, but must have #B");
messages!(Negative "axis {I} of `{P}` would be #A - #B, which is negative");
