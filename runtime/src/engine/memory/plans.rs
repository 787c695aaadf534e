//! Each thread's plans: what a library works out once for a size, such as an FFT's twiddle factors.

use super::store::{Kind, Store};
use crate::engine::Result;
use std::any::Any;
use std::sync::Arc;

/// The plans are searched from end to end, so their number is bounded.
const MOST_PLANS: usize = 32;

thread_local! {
    static PLANS: Arc<Store> = Store::new(Kind::Idle);
}

/// The plan of this type for `size`. If none was kept, `make` gives one and the bytes that it holds.
pub(crate) fn kept_plan<P: Any + Send + Sync>(
    size: usize,
    make: impl FnOnce() -> Result<(P, usize)>,
) -> Result<Arc<P>> {
    if let Ok(Some(plan)) = PLANS.try_with(|store| store.plan(size)) {
        return Ok(plan);
    }
    let (plan, bytes) = make()?;
    let plan = Arc::new(plan);
    let _ = PLANS.try_with(|store| store.put_plan(size, plan.clone(), bytes, MOST_PLANS));
    Ok(plan)
}
