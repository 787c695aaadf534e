//! Estimates how long work would take on cores that this machine does not have.
//!
//! Work is cut as it would be for those cores. Each task then runs on the calling thread, and its
//! cost goes to the simulated core that would have claimed it. This shows serial steps and uneven
//! tasks. It does not show contention for memory, nor data that moves between caches.
//!
//! A task's cost is its median time over the last few calls. A single time may include an interrupt,
//! which takes as long as a small task and says nothing about how the work is cut.

use super::job::Job;
use std::cell::{Cell, RefCell};
use std::sync::LazyLock;
use std::time::Instant;

/// In seconds: the cost of handing over a job and seeing it end, and of each helper besides. A
/// cache line takes about 50 ns to pass between cores, and a job passes several in turn.
const JOB_COST: f64 = 1e-6;
const HELPER_COST: f64 = 50e-9;

thread_local! {
    /// The speed of each simulated core, relative to this one.
    static SPEEDS: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
    /// How many seconds the simulated clock is behind the real one.
    static SAVED: Cell<f64> = const { Cell::new(0.0) };
    /// How many jobs the current call has started.
    static JOBS: Cell<usize> = const { Cell::new(0) };
    /// The latest times of each task, by its job's position in the call. The time of a claim is
    /// kept with its first task. They are few and compact, so that they evict little from the cache.
    static TIMES: RefCell<Vec<Vec<[f32; 5]>>> = const { RefCell::new(Vec::new()) };
}

/// Simulates cores of these speeds for all later calls on this thread. The caller has the first.
/// An empty list ends the simulation.
pub fn set_cores(speeds: &[f64]) {
    SPEEDS.set(speeds.to_vec());
}

/// Says that the same call starts again.
pub fn begin_call() {
    JOBS.set(0);
}

/// The simulated time in seconds, from an arbitrary start.
pub fn now() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64() - SAVED.get()
}

pub(super) fn cores() -> Option<usize> {
    Some(SPEEDS.with_borrow(Vec::len)).filter(|&cores| cores > 0)
}

pub(super) fn run(job: &Job<'_>) {
    let (start, number) = (now(), JOBS.replace(JOBS.get() + 1));
    let core = |position| (HELPER_COST * position as f64, position, job.claims(position));
    let (mut working, mut end) = ((0..job.team).map(core).collect::<Vec<_>>(), 0.0f64);
    while let Some(free) = (0..working.len()).min_by(|&a, &b| working[a].0.total_cmp(&working[b].0))
    {
        let (clock, position, claims) = &mut working[free];
        let Some(claim) = claims.next() else {
            end = end.max(working.swap_remove(free).0);
            continue;
        };
        let (first, before) = (claim.start, now());
        job.work(std::iter::once(claim));
        let cost = median_time(number, first, now() - before);
        *clock += cost / SPEEDS.with_borrow(|speeds| speeds[*position]);
    }
    SAVED.set(SAVED.get() + now() - (start + end + JOB_COST));
}

/// Records one more time for a task, and returns the median of its latest ones.
fn median_time(job: usize, task: usize, seconds: f64) -> f64 {
    TIMES.with_borrow_mut(|jobs| {
        jobs.resize_with(jobs.len().max(job + 1), Vec::new);
        let tasks = &mut jobs[job];
        tasks.resize(tasks.len().max(task + 1), [f32::INFINITY; 5]);
        tasks[task].rotate_right(1);
        tasks[task][0] = seconds as f32;
        let mut sorted = tasks[task];
        sorted.sort_by(f32::total_cmp);
        sorted[sorted.partition_point(|time| time.is_finite()) / 2].into()
    })
}
