//! Keeping the stages of a very long graph function apart, so that it compiles in linear time.

use crate::engine::Result;

/// Runs `steps` as a function of its own.
#[inline(never)]
pub fn stage<R>(steps: impl FnOnce() -> Result<R>) -> Result<R> {
    steps()
}
