//! What expressions evaluate to while checking, and how such values are built and taken apart.

pub(super) mod callable;
pub(super) mod flatten;
pub(super) mod literal;
pub(super) mod size_values;
pub(super) mod structs;
pub(super) mod tensors;
pub(super) mod value;
