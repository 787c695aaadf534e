//! Expressions, apart from the named operations of `ops`.

pub(super) mod call;
pub(super) mod closure;
pub(super) mod expr;
pub(super) mod graph_call;
pub(super) mod index;
pub(super) mod integer_loss;
pub(super) mod operator;
pub(super) mod shift;
