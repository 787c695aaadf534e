//! The wording of size errors at a Rust call.

use crate::dims::check::{Allows, At, Fail, Parameter};
use crate::dims::decimal::{Digit, Pair};
use shapewise_macros::messages;

messages!(Differ "axis {I} of `{P}` is #A, but axis {J} of `{Q}` is #B");
messages!(Wrong "axis {I} of `{P}` is #A, but must be #B");
messages!(AxisDiffers "`{P}` has size #A, but axis {J} of `{Q}` is #B");
messages!(FieldsDiffer "`{P}` has size #A, but `{Q}` has #B");
messages!(WrongField "`{P}` has size #A, but must have #B");
messages!(Negative "axis {I} of `{P}` would be #A - #B, which is negative");
messages!(WrongRank "`{P}` has rank #a, but must have rank #b");
messages!(LowRank "`{P}` has rank #a, but must have at least rank #b");
messages!(HighRank "`{P}` has rank #a, but must have at most rank #b");
