//! The profiler. Generated code puts a timer around each step, which is a `tracing` span, and which
//! adds to the current thread's record while [`profile`] runs.
//!
//! That record is no `tracing` subscriber, since it would have to displace the program's own.

mod record;
mod table;
pub(crate) mod timer;

pub use table::{Profile, ProfileRow};

use record::Recording;
use std::time::Instant;

/// Runs `work`, and tells how long each step took in the graph functions that it called.
///
/// Calls that other threads make are left out. It needs the feature `profile`.
///
/// ```
/// use shapewise::prelude::*;
///
/// graph! {
///     fn chances<B>(x: f32[B, 64], w: f32[64, 10]) -> _ { softmax(matmul(x, w)) }
/// }
///
/// let (y, profile) = shapewise::profile(|| chances(&[[0.5; 64]; 100], &[[0.1; 10]; 64]));
/// println!("{profile}");
/// assert!(profile.rows().iter().any(|row| row.operations() == "matmul"));
/// # y.map(drop)
/// ```
pub fn profile<T>(work: impl FnOnce() -> T) -> (T, Profile) {
    let (recording, start) = (Recording::start(Some(Vec::new())), Instant::now());
    let result = work();
    let (elapsed, tallies) = (start.elapsed(), recording.take_tallies());
    drop(recording);
    // A profile around this one sees these steps too.
    record::add(&tallies);
    (result, Profile::new(tallies, elapsed))
}
