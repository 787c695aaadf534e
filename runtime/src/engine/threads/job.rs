//! Handing the tasks of one job out to a team of threads.
//!
//! Each thread begins with the same share of every job, and so finds in its own cache what it wrote
//! in the last. One that has finished its share helps with the others'.

use super::pool;
use super::split::cut;
use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A thread claims this fraction of what is left of a share. Large early claims stream through
/// memory, and small late ones even out the load.
const CLAIMS_PER_SHARE: usize = 3;
/// Shares are on the stack, so a larger team has several threads to a share.
const MOST_SHARES: usize = 64;

pub(super) struct Job<'a> {
    run: &'a (dyn Fn(Range<usize>) + Sync),
    pub team: usize,
    /// How many threads each task may use for jobs of its own.
    threads_per_task: usize,
    shares: &'a [Share],
    /// The panics of tasks. They are dropped only after the job, since a drop may panic too.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

/// The tasks that one thread takes before it helps with the others'.
#[repr(align(64))]
struct Share {
    /// The first that nobody has claimed.
    next: AtomicUsize,
    end: usize,
}

impl Job<'_> {
    /// Covers `0..count` with calls of `run`, on `team` threads of which the caller is one.
    pub fn run(count: usize, team: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
        #[cfg(test)]
        let run = &crate::engine::cpu::at_this_level(run);
        let len = team.min(MOST_SHARES);
        let share = |index| cut(count, 1, len, index);
        let shares = (0..len).map(share).map(|own| Share { next: own.start.into(), end: own.end });
        let shares = &shares.collect::<arrayvec::ArrayVec<_, MOST_SHARES>>();
        let (threads_per_task, panics) = (pool::available() / team, Mutex::default());
        let job = Job { run, team, threads_per_task, shares, panics };
        pool::run(&job);
        if let Some(payload) = job.panics.into_inner().ok().and_then(|mut all| all.pop()) {
            resume_unwind(payload);
        }
    }

    /// The next tasks for the thread at this position in the team, until none is left.
    pub fn claims(&self, position: usize) -> impl Iterator<Item = Range<usize>> {
        let (before, after) = self.shares.split_at(position % self.shares.len());
        let parts = CLAIMS_PER_SHARE * self.team.div_ceil(self.shares.len());
        after.iter().chain(before).flat_map(move |share| {
            let end = move |start: usize| start + ((share.end - start) / parts).max(1);
            let advance = move |start| (start < share.end).then(|| end(start));
            let claim = move || share.next.fetch_update(Relaxed, Relaxed, advance).ok();
            std::iter::from_fn(claim).map(move |start| start..end(start))
        })
    }

    /// Runs some claims. It never unwinds: a panic is kept for the caller, and ends the job.
    pub fn work(&self, claims: impl Iterator<Item = Range<usize>>) {
        let all = || pool::with_limit(self.threads_per_task, || claims.for_each(self.run));
        if let Err(payload) = catch_unwind(AssertUnwindSafe(all)) {
            self.shares.iter().for_each(|share| share.next.store(share.end, Relaxed));
            self.panics.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(payload);
        }
    }
}
