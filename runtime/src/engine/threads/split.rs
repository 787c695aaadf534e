//! How many threads and tasks a piece of work is worth, and running those tasks.

use super::job::Job;
use super::pool::available;
use crate::engine::cpu::has_widest_vectors;
use crate::engine::{Error, Result};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The least work, in nanoseconds, that is shared among threads. Handing over a job and waiting for
/// its end takes about 1 µs, and the data must then move between the cores' caches.
const WORTH_SHARING: usize = 10_000;
/// The least work for each thread of a job that is shared. One more helper costs about 50 ns.
const WORTH_A_THREAD: usize = 2_000;
/// The least work in a task that has a setup of its own, such as packing or a partial sum.
const WORTH_A_TASK: usize = 5_000;
/// Spare tasks let quick threads take over from slow or late ones. With four each, a core of half
/// the speed delays a job by at most half of its share.
const TASKS_PER_THREAD: usize = 4;

/// Roughly how long a vector loop takes over elements that each cost `instructions` and move
/// `bytes`. A core gets through about 64 of either in a nanosecond with AVX-512, and 32 without.
#[inline]
pub(crate) fn loop_nanoseconds(elements: usize, instructions: usize, bytes: usize) -> usize {
    elements.saturating_mul(instructions + bytes) / if has_widest_vectors() { 64 } else { 32 }
}

/// Whether so much work would go to several threads, if there were several.
#[inline]
pub(crate) fn is_worth_sharing(nanoseconds: usize) -> bool {
    nanoseconds >= WORTH_SHARING
}

/// How many threads would share so much work, if it had enough tasks.
#[inline]
pub(crate) fn team_size(nanoseconds: usize) -> usize {
    if is_worth_sharing(nanoseconds) { available().min(nanoseconds / WORTH_A_THREAD) } else { 1 }
}

/// How many tasks to cut so much work into. It is a multiple of the [`team_size`].
pub(crate) fn task_count(nanoseconds: usize) -> usize {
    match team_size(nanoseconds) {
        1 => 1,
        team => team * (nanoseconds / team / (4 * WORTH_A_TASK)).clamp(1, TASKS_PER_THREAD),
    }
}

/// As [`task_count`], for work whose result depends on where it is cut. The count is the same for
/// any number of threads, and at most `most`.
pub(crate) fn fixed_task_count(nanoseconds: usize, most: usize) -> usize {
    (nanoseconds / WORTH_A_TASK).clamp(1, most.max(1))
}

/// One of `count` nearly equal ranges of whole `unit`s in `0..len`. The last takes what is left over.
pub(crate) fn cut(len: usize, unit: usize, count: usize, index: usize) -> Range<usize> {
    let (each, extra) = (len / unit / count, len / unit % count);
    let start = |index: usize| (index * each + index.min(extra)) * unit;
    start(index)..if index + 1 == count { len } else { start(index + 1) }
}

/// Covers the tasks `0..count` with calls of `run`, for tasks that gain from running in sequence.
/// Where the ranges are cut varies from run to run.
#[inline]
pub(crate) fn for_ranges(count: usize, nanoseconds: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
    match if count > 1 { team_size(nanoseconds).min(count) } else { 1 } {
        1 => run(0..count),
        team => Job::run(count, team, run),
    }
}

/// Runs `task(0)` to `task(count - 1)`.
pub(crate) fn for_each(count: usize, nanoseconds: usize, task: &(dyn Fn(usize) + Sync)) {
    for_ranges(count, nanoseconds, &|range| range.for_each(task));
}

/// As [`for_ranges`], for tasks that may fail. The error is that of the lowest task, and tasks
/// above one that has failed may be left out.
pub(crate) fn try_for_ranges(
    count: usize,
    nanoseconds: usize,
    run: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    if count <= 1 || !is_worth_sharing(nanoseconds) {
        return run(0..count);
    }
    let (lowest, failure) = (AtomicUsize::new(usize::MAX), Mutex::new(None::<Error>));
    for_ranges(count, nanoseconds, &|range| {
        let first = range.start;
        if first < lowest.load(Relaxed)
            && let Err(error) = run(range)
            && let Ok(mut failure) = failure.lock()
            && first < lowest.fetch_min(first, Relaxed)
        {
            *failure = Some(error);
        }
    });
    failure.into_inner().expect("nothing panics under the lock").map_or(Ok(()), Err)
}

/// As [`try_for_ranges`], one task at a time.
pub(crate) fn try_for_each(
    count: usize,
    nanoseconds: usize,
    task: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    try_for_ranges(count, nanoseconds, &|mut range| range.try_for_each(task))
}
