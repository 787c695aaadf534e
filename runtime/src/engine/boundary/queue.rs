//! Queues that keep their memory from one call to the next.

use crate::engine::memory::{admit, refusal};
use crate::engine::{Result, Site};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::thread::LocalKey;

/// A queue that has grown past this many entries is freed, which bounds what a thread keeps.
const MOST_KEPT: usize = 4096;

/// A thread's empty queues. It never keeps more than it has had in use at one time.
pub(super) type Spares<T> = RefCell<Vec<VecDeque<T>>>;

pub(super) struct Queue<T: 'static> {
    pub entries: VecDeque<T>,
    spares: &'static LocalKey<Spares<T>>,
}

impl<T> Queue<T> {
    pub fn new(spares: &'static LocalKey<Spares<T>>) -> Self {
        let spare = spares.try_with(|spares| spares.borrow_mut().pop());
        Self { entries: spare.ok().flatten().unwrap_or_default(), spares }
    }

    /// Makes room for `more` entries.
    #[inline]
    pub fn reserve(&mut self, more: usize, site: &Site) -> Result<()> {
        let bytes = (self.entries.len() + more).saturating_mul(size_of::<T>());
        if self.entries.len() + more > MOST_KEPT {
            admit(bytes, site)?;
        }
        self.entries.try_reserve(more).map_err(|_| refusal(bytes, site))
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        self.entries.clear();
        if self.entries.capacity() <= MOST_KEPT {
            let entries = std::mem::take(&mut self.entries);
            // This fails only while the thread ends, and then the queue is freed.
            let _ = self.spares.try_with(|spares| spares.borrow_mut().push(entries));
        }
    }
}
