//! The text of `model.rs`.
//!
//! | File | Job |
//! |---|---|
//! | `names` | Makes identifiers of the file's names |
//! | `code` | Statements: what they mention, dropping dead ones, and printing them |
//! | `repeats` | Turns repeated layers into a struct and a loop |
//! | `items` | The structs, and `forward` |

pub mod code;
pub mod items;
pub mod names;
mod repeats;
