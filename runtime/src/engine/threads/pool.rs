//! Getting threads from rayon's pool, with little latency.
//!
//! Waking a thread takes tens of microseconds, which is longer than many kernels run. So a helper
//! that has finished a job spins for a short while, and the next job only has to be put in its
//! mailbox. Each helper has a mailbox of its own, so a job touches only the helpers that it needs.

use super::job::Job;
use std::cell::{Cell, RefCell};
use std::error::Error as _;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long a helper waits for the next job. It spans the serial steps between the kernels of one
/// call, and is a few times the cost of waking a thread again.
const SPIN: Duration = Duration::from_micros(100);
/// This often a busy helper gives way to the pool's other work, if there is any.
const YIELD_INTERVAL: Duration = Duration::from_millis(10);

/// A mailbox holds one of these, or a pointer to a [`Job`] that no helper has taken yet.
const EMPTY: *mut () = null_mut();
const TAKEN: *mut () = without_provenance_mut(1);
const DISMISSED: *mut () = without_provenance_mut(2);

/// The size of rayon's global pool, once it has been asked for.
static GLOBAL_THREADS: OnceLock<usize> = OnceLock::new();

thread_local! {
    /// The most threads that a job started from here may have.
    static THREAD_LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
    /// This thread's teams that are not at work. It has several if its jobs are nested.
    static TEAMS: RefCell<Vec<Team>> = const { RefCell::new(Vec::new()) };
    /// Whether this thread is in a rayon pool, and has left helpers spinning there.
    static HAS_HELPERS_IN_POOL: Cell<bool> = const { Cell::new(false) };
}

/// How many threads a job that starts here may have, the caller included.
pub(crate) fn available() -> usize {
    #[cfg(feature = "simulation")]
    if let Some(cores) = super::simulation::cores() {
        return cores.min(THREAD_LIMIT.get());
    }
    match THREAD_LIMIT.get() {
        1 => 1,
        limit if is_in_pool() => rayon_core::current_num_threads().min(limit),
        limit => (*GLOBAL_THREADS.get_or_init(start_global_pool)).min(limit),
    }
}

fn is_in_pool() -> bool {
    rayon_core::current_thread_index().is_some()
}

/// The number of threads in rayon's global pool, or 1 if they cannot start.
fn start_global_pool() -> usize {
    if cfg!(all(target_family = "wasm", not(target_feature = "atomics"))) {
        return 1;
    }
    match rayon_core::ThreadPoolBuilder::new().build_global() {
        // Only a failure to start a thread has a source. The other error is that the pool exists.
        Err(error) if error.source().is_some() => 1,
        // This panics if the program has already tried to start the pool, and has failed.
        _ => std::panic::catch_unwind(rayon_core::current_num_threads).unwrap_or(1),
    }
}

/// Runs `work` with at most so many threads for each job.
pub(super) fn with_limit<R>(threads: usize, work: impl FnOnce() -> R) -> R {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            THREAD_LIMIT.set(self.0);
        }
    }
    let _restore = Restore(THREAD_LIMIT.replace(threads.max(1)));
    work()
}

/// Runs `work` on the threads that there are already. A program that only reads a file can then
/// still configure rayon's global pool afterwards.
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub(crate) fn without_starting<R>(work: impl FnOnce() -> R) -> R {
    if is_in_pool() || GLOBAL_THREADS.get().is_some() { work() } else { with_limit(1, work) }
}

/// Held for the length of a call of a graph function. When that ends inside a rayon pool, its
/// helpers stop spinning, since the pool has other work for them.
#[derive(Default)]
pub struct CallGuard(());

impl Drop for CallGuard {
    #[inline]
    fn drop(&mut self) {
        if HAS_HELPERS_IN_POOL.replace(false) {
            dismiss_helpers();
        }
    }
}

fn dismiss_helpers() {
    let dismiss = |mailbox: &Arc<Mailbox>| mailbox.content.store(DISMISSED, Relaxed);
    let _ = TEAMS.try_with(|teams| teams.borrow().iter().flatten().for_each(dismiss));
}

/// The mailboxes of one calling thread's helpers.
type Team = Vec<Arc<Mailbox>>;

/// It is aligned to two cache lines, since CPUs fetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    content: AtomicPtr<()>,
    /// Whether a helper has been spawned for it, and has not left.
    has_helper: AtomicBool,
}

/// Runs a job on this thread and its helpers, and returns when all of its tasks have ended.
pub(super) fn run(job: &Job<'_>) {
    #[cfg(feature = "simulation")]
    if super::simulation::cores().is_some() {
        return super::simulation::run(job);
    }
    let mut team =
        TEAMS.try_with(|teams| teams.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    team.resize_with(team.len().max(job.team - 1), Arc::default);
    HAS_HELPERS_IN_POOL.set(is_in_pool());
    let posted = Posted(&team[..job.team - 1], std::ptr::from_ref(job).cast_mut().cast());
    for (index, mailbox) in posted.0.iter().enumerate() {
        mailbox.content.store(posted.1, Release);
        if !mailbox.has_helper.load(Relaxed) {
            mailbox.has_helper.store(true, Relaxed);
            let mailbox = Arc::clone(mailbox);
            rayon_core::spawn(move || mailbox.serve(index + 1));
        }
    }
    job.work(job.claims(0));
    drop(posted);
    let _ = TEAMS.try_with(|teams| teams.borrow_mut().push(team));
}

/// Mailboxes that may hold this job. Dropping it takes the job back, even while unwinding.
struct Posted<'a>(&'a [Arc<Mailbox>], *mut ());

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        for Mailbox { content, .. } in self.0.iter().map(Arc::as_ref) {
            if content.load(Relaxed) == self.1 {
                let _ = content.compare_exchange(self.1, EMPTY, Relaxed, Relaxed);
            }
        }
        for mailbox in self.0 {
            while !spin_until(|| mailbox.content.load(Acquire) != TAKEN) {
                std::thread::yield_now();
            }
        }
    }
}

impl Mailbox {
    /// Runs the jobs that arrive, as the thread at this position in their team, until none does.
    fn serve(&self, position: usize) {
        let mut next_yield = Instant::now() + YIELD_INTERVAL;
        let mut idle_since = Instant::now();
        while let Some(posted) = self.wait(idle_since) {
            // A later job may have the same address, so only the exchanged pointer is valid.
            if let Ok(taken) = self.content.compare_exchange(posted, TAKEN, AcqRel, Relaxed) {
                // SAFETY: it points to a job, which `Posted` keeps alive while the mailbox is `TAKEN`.
                let job = unsafe { &*taken.cast::<Job<'_>>() };
                job.work(job.claims(position));
                self.content.store(EMPTY, Release);
            }
            idle_since = Instant::now();
            if idle_since > next_yield {
                if rayon_core::yield_now() == Some(rayon_core::Yield::Executed) {
                    break;
                }
                next_yield = idle_since + YIELD_INTERVAL;
            }
        }
        // A job that is posted just now loses this helper, and is finished by the others.
        self.has_helper.store(false, Relaxed);
        if HAS_HELPERS_IN_POOL.replace(false) {
            dismiss_helpers();
        }
    }

    /// The next job, unless the helper is dismissed or has waited long enough.
    fn wait(&self, idle_since: Instant) -> Option<*mut ()> {
        let mut content = EMPTY;
        while !spin_until(|| {
            content = self.content.load(Relaxed);
            content != EMPTY
        }) {
            if idle_since.elapsed() > SPIN {
                return None;
            }
            // The system may have woken this thread on the caller's own core.
            std::thread::yield_now();
        }
        Some(content).filter(|&content| content != DISMISSED)
    }
}

/// Polls for a few microseconds, and tells whether the condition came true.
fn spin_until(mut condition: impl FnMut() -> bool) -> bool {
    (0..256).any(|_| {
        condition() || {
            std::hint::spin_loop();
            false
        }
    })
}

/// Whether each helper of this thread has been told to stop spinning.
#[cfg(all(test, not(target_family = "wasm")))]
pub(super) fn dismissed() -> Vec<bool> {
    let is_dismissed = |mailbox: &Arc<Mailbox>| mailbox.content.load(Relaxed) == DISMISSED;
    TEAMS.with_borrow(|teams| teams.iter().flatten().map(is_dismissed).collect())
}
