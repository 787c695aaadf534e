//! Types, and the rules by which a value or a size fits one.

pub(super) mod aliases;
pub(super) mod annotations;
pub(super) mod coerce;
pub(super) mod elements;
pub(super) mod float_inference;
pub(super) mod function_types;
pub(super) mod instantiate;
pub(crate) mod quantised;
pub(super) mod size_rules;
pub(super) mod ty;
pub(super) mod unify;
