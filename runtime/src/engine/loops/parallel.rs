//! Splitting work among threads, with little latency.
//!
//! The caller posts its job on a [`Board`] and starts on it at once. Helpers run on rayon, and
//! linger at the board after a job, so that the next one need not wake a thread. Each thread begins
//! with the same share of every job, and so finds in its own cache what it wrote in the last.

use crate::engine::Result;
use arrayvec::ArrayVec;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// Shorter work, in nanoseconds, stays on the calling thread.
pub(super) const WORTH_SHARING: usize = 10_000;
/// How long an idle helper waits for the next job.
const LINGER: Duration = Duration::from_micros(100);
/// This often a helper gives way to the pool's other work, if there is any.
const COURTESY: Duration = Duration::from_millis(10);
/// A claim takes this fraction of what is left of a share.
const CLAIMS_PER_SHARE: usize = 3;
/// More threads than this have their shares in common.
const MOST_SHARES: usize = 16;

thread_local! {
    /// Whether this thread is inside a job that has a task for every thread already.
    static SATURATED: Cell<bool> = const { Cell::new(false) };
    /// This thread's boards that are not in use. A thread always calls on the same pool.
    static BOARDS: RefCell<Vec<Arc<Board>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `task(0)` to `task(count - 1)`, on several threads if `nanoseconds`, a rough estimate of
/// their total time on one, makes that pay.
pub(crate) fn for_each(count: usize, nanoseconds: usize, task: &(dyn Fn(usize) + Sync)) {
    for_ranges(count, nanoseconds, &|range| range.for_each(task));
}

/// Like [`for_each`], for tasks that gain from running in sequence. Where the ranges are cut
/// varies from run to run.
#[inline]
pub(crate) fn for_ranges(count: usize, nanoseconds: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
    if count > 1 && nanoseconds >= WORTH_SHARING { share(count, run) } else { run(0..count) }
}

/// Gives `work` a function that takes the outcomes of its tasks, and returns the first error.
#[inline]
pub(crate) fn first_error(work: impl FnOnce(&(dyn Fn(Result<()>) + Sync))) -> Result<()> {
    let failure = OnceLock::new();
    work(&|outcome| {
        if let Err(error) = outcome {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// How many threads `for_each` may use from here.
pub(crate) fn threads() -> usize {
    if SATURATED.get() { 1 } else { rayon_core::current_num_threads() }
}

fn share(count: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
    let threads = threads();
    if threads == 1 {
        return run(0..count);
    }
    let (mut shares, len) =
        (ArrayVec::<_, MOST_SHARES>::new(), threads.min(count).min(MOST_SHARES));
    let start = |share: usize| count / len * share + share.min(count % len);
    shares.extend((0..len).map(|share| Share { next: start(share).into(), end: start(share + 1) }));
    let job = Job { run, count, threads, shares: &shares, panic: Mutex::new(None) };
    let board = BOARDS.try_with(|boards| boards.borrow_mut().pop());
    let board = board.ok().flatten().unwrap_or_default();
    board.host(&job);
    let _ = BOARDS.try_with(|boards| boards.borrow_mut().push(board));
    if let Ok(Some(payload)) = job.panic.into_inner() {
        resume_unwind(payload);
    }
}

struct Job<'a> {
    run: &'a (dyn Fn(Range<usize>) + Sync),
    count: usize,
    threads: usize,
    shares: &'a [Share],
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The tasks that one thread takes before it helps with the others'.
#[repr(align(64))]
struct Share {
    /// The first that nobody has claimed.
    next: AtomicUsize,
    end: usize,
}

impl Share {
    /// Claims shrink as it ends: early ones stream through memory, late ones even the load.
    fn claim(&self, threads: usize) -> Option<Range<usize>> {
        let end = |start: usize| start + ((self.end - start) / (CLAIMS_PER_SHARE * threads)).max(1);
        let advance = |start| (start < self.end).then(|| end(start));
        self.next.fetch_update(Relaxed, Relaxed, advance).ok().map(|start| start..end(start))
    }
}

impl Job<'_> {
    /// Runs tasks until none is left, beginning with the share of `seat`. It never unwinds.
    fn work(&self, seat: usize) {
        let outer = SATURATED.replace(self.count >= self.threads);
        let (before, after) = self.shares.split_at(seat % self.shares.len());
        let each = self.threads.div_ceil(self.shares.len());
        let all = || {
            for share in after.iter().chain(before) {
                std::iter::from_fn(|| share.claim(each)).for_each(self.run);
            }
        };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(all)) {
            self.shares.iter().for_each(|share| share.next.store(share.end, Relaxed));
            if let Ok(mut first) = self.panic.lock() {
                first.get_or_insert(payload);
            }
        }
        SATURATED.set(outer);
    }
}

/// Where one calling thread meets its helpers.
#[derive(Default)]
#[repr(align(128))]
struct Board {
    /// The current [`Job`], or null.
    job: AtomicPtr<()>,
    /// How many jobs have been posted.
    posted: AtomicUsize,
    /// The helpers that may be looking at `job`.
    visitors: AtomicUsize,
    /// The helpers that have been spawned and have not left.
    helpers: AtomicUsize,
}

impl Board {
    fn host(self: &Arc<Self>, job: &Job<'_>) {
        for _ in self.helpers.load(Relaxed)..job.threads.min(job.count) - 1 {
            let seat = self.helpers.fetch_add(1, Relaxed) + 1;
            let board = Arc::clone(self);
            rayon_core::spawn(move || board.help(seat));
        }
        // Nothing from here on unwinds, so the job outlives every visit.
        self.job.store(std::ptr::from_ref(job).cast_mut().cast(), SeqCst);
        self.posted.fetch_add(1, SeqCst);
        job.work(0);
        self.job.store(std::ptr::null_mut(), SeqCst);
        while !spin_until(|| self.visitors.load(SeqCst) == 0) {
            std::thread::yield_now();
        }
    }

    fn help(&self, seat: usize) {
        let mut courtesy = Instant::now() + COURTESY;
        loop {
            let seen = self.posted.load(SeqCst);
            self.visit(seat);
            let idle = Instant::now();
            if idle > courtesy {
                if rayon_core::yield_now() == Some(rayon_core::Yield::Executed) {
                    break;
                }
                courtesy = idle + COURTESY;
            }
            if !self.awaits_post(seen, idle) {
                break;
            }
        }
        self.helpers.fetch_sub(1, Relaxed);
    }

    /// Waits a little for a job after the one `seen`, and tells whether one came.
    fn awaits_post(&self, seen: usize, idle: Instant) -> bool {
        while !spin_until(|| self.posted.load(Relaxed) != seen) {
            if idle.elapsed() > LINGER {
                return false;
            }
            // The system may have woken this thread on the host's own CPU.
            std::thread::yield_now();
        }
        true
    }

    fn visit(&self, seat: usize) {
        self.visitors.fetch_add(1, SeqCst);
        // SAFETY: the host clears the pointer and then waits for visitors before its job ends.
        // This visit was counted before the load, so a job that it sees is still alive.
        if let Some(job) = unsafe { self.job.load(SeqCst).cast::<Job<'_>>().as_ref() } {
            job.work(seat);
        }
        self.visitors.fetch_sub(1, SeqCst);
    }
}

/// Polls for a few microseconds, and tells whether the condition came true.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        condition() || {
            std::hint::spin_loop();
            false
        }
    })
}
