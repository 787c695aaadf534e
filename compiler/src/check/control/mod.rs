//! Statements and control flow.

pub(super) mod branch;
pub(super) mod for_loop;
pub(super) mod join_arms;
pub(super) mod leaves_loop;
pub(super) mod loop_state;
pub(super) mod loops;
pub(super) mod statement;
