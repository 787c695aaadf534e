//! The procedural macros of Shapewise. Use them through the `shapewise` crate.
