//! Variables: their scopes, and assignment to them and to their parts.

pub(super) mod assign;
pub(super) mod identity;
pub(super) mod place;
pub(super) mod references;
pub(super) mod scope;
