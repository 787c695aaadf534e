//! The chain of calls that led to an error, as far as it is known only at run time.

use crate::engine::{Error, Result, Site};
use std::panic::Location;

/// The result of the call at `site`, which was not inlined.
#[inline(always)]
pub fn called<T>(result: std::result::Result<T, impl Into<Error>>, site: &Site) -> Result<T> {
    result.map_err(|error| error.into().called_at(site))
}

/// Runs the body of the `#[track_caller]` function `name`, whose errors start from the Rust call.
#[inline(always)]
#[track_caller]
pub fn tracked<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let call = Location::caller();
    let site = Site { file: call.file(), line: call.line(), ..Site::library(name) };
    #[cfg(feature = "profile")]
    let _timer = crate::engine::Timer::start_call(&site);
    body().map_err(|error| error.into_foreign().called_at(&site))
}
