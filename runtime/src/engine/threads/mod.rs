//! Sharing work among threads.
//!
//! A kernel cuts its work into tasks, and estimates in nanoseconds how long all of them would take
//! on one thread. From that estimate `split` says how many tasks and threads pay, `job` hands the
//! tasks out, and `pool` gets the threads, which are rayon's.
//!
//! A result must have the same bits for any number of threads. So a sum is cut by
//! [`fixed_task_count`], which looks at the work alone.

mod chunks;
mod job;
mod pool;
#[cfg(feature = "simulation")]
pub mod simulation;
mod split;
#[cfg(all(test, not(target_family = "wasm")))]
mod tests;

pub(crate) use chunks::{SharedSlice, for_chunks, for_rows, try_for_chunks, try_for_rows};
pub use pool::CallGuard;
#[cfg(feature = "datasets")]
pub(crate) use pool::available;
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) use pool::without_starting;
pub(crate) use split::{
    cut, fixed_task_count, for_each, for_ranges, is_worth_sharing, loop_nanoseconds, task_count,
    team_size, try_for_each, try_for_ranges,
};

/// Runs `body` in a pool of so many threads, which all tests share. WebAssembly has only one thread.
#[cfg(test)]
pub(crate) fn in_pool<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    use std::sync::OnceLock;
    static POOLS: [OnceLock<rayon::ThreadPool>; 17] = [const { OnceLock::new() }; 17];
    if cfg!(target_family = "wasm") {
        return body();
    }
    let build = || rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    POOLS[threads].get_or_init(build).install(body)
}
