//! The limit on the size of one allocation.

use crate::engine::{Error, ErrorKind, Result, Site};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ALLOCATION_LIMIT: AtomicUsize = AtomicUsize::new(16usize.saturating_mul(1 << 30));

/// The most bytes that one tensor may take. It starts at 16 GiB.
pub fn allocation_limit() -> usize {
    ALLOCATION_LIMIT.load(Relaxed)
}

/// Sets [`allocation_limit`] for the whole process. A larger tensor is an [`Error`] of kind
/// [`ErrorKind::Memory`], raised before any of it is allocated.
pub fn set_allocation_limit(bytes: usize) {
    ALLOCATION_LIMIT.store(bytes, Relaxed);
}

/// Fails if `bytes` is past the limit.
#[inline]
pub(crate) fn admit(bytes: usize, site: &Site) -> Result<()> {
    if bytes <= allocation_limit().min(isize::MAX as usize) {
        Ok(())
    } else {
        Err(refusal(bytes, site))
    }
}

/// The error for `bytes` that are past the limit or that the allocator refused.
#[cold]
pub(crate) fn refusal(bytes: usize, site: &Site) -> Error {
    let limit = allocation_limit();
    let cause = if bytes > limit {
        format!("the limit is {limit}; see `shapewise::set_allocation_limit`")
    } else {
        "memory ran out".into()
    };
    Error::at(site, ErrorKind::Memory, format_args!("needs {bytes} bytes, but {cause}"))
}
