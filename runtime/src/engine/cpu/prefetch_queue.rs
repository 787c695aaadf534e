//! Memory that one step of a row group prefetches for the others.

use arrayvec::ArrayVec;
use std::ops::Range;
use std::sync::Mutex;

/// A block seldom has more results and inputs that are large.
const MOST_RUNS: usize = 6;

/// Runs of addresses that will soon be needed, the most urgent first. They need not be valid.
#[derive(Default)]
pub(crate) struct PrefetchQueue(Mutex<ArrayVec<Range<usize>, MOST_RUNS>>);

impl PrefetchQueue {
    /// Adds a run, unless the queue is full.
    pub fn push(&self, start: usize, bytes: usize) {
        if let Ok(mut runs) = self.0.lock() {
            let _ = runs.try_push(start..start.saturating_add(bytes));
        }
    }

    /// Removes bytes from the first run, and gives their start and their number. `most` is told the
    /// bytes of all runs, and says how many to take at most.
    pub fn take(&self, most: impl FnOnce(usize) -> usize) -> Option<(*const u8, usize)> {
        let mut runs = self.0.lock().ok()?;
        let most = most(runs.iter().map(Range::len).sum());
        let run = runs.first_mut()?;
        let (start, bytes) = (run.start, run.len().min(most));
        run.start += bytes;
        if run.start == run.end {
            runs.remove(0);
        }
        Some((std::ptr::without_provenance(start), bytes))
    }
}
