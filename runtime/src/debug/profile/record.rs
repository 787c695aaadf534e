//! What one thread notes of its steps. A step's time leaves out that of the steps inside it, so
//! all of them add up to the whole.

use super::timer::StepSite;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A step, and the place that it is put on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub file: &'static str,
    pub lines: Vec<u32>,
    /// The function of another crate that the step is in, unless `operations` names it.
    pub within: Option<&'static str>,
    pub operations: &'static str,
    pub is_backward: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub calls: u64,
    pub time: Duration,
}

pub(super) type Tallies = BTreeMap<Key, Tally>;

/// A step that has begun.
#[derive(Clone)]
pub(super) struct Open {
    key: Key,
    /// Whether all steps inside it count as those of another crate.
    is_library: bool,
    start: Instant,
    /// The time that steps inside it have taken.
    inner: Duration,
}

#[derive(Default)]
struct Record {
    tallies: Tallies,
    open: Vec<Open>,
}

thread_local! {
    static RECORD: RefCell<Option<Record>> = const { RefCell::new(None) };
}

/// `None` if this thread keeps no record now, or is ending.
fn with_record<T>(work: impl FnOnce(&mut Record) -> Option<T>) -> Option<T> {
    RECORD.try_with(|record| record.borrow_mut().as_mut().and_then(work)).ok().flatten()
}

/// While it lives, the thread's own record is set aside.
pub(super) struct Recording {
    before: Option<Record>,
}

impl Recording {
    /// Gives the thread a new record that starts inside these steps, or else no record at all.
    pub fn start(open: Option<Vec<Open>>) -> Self {
        let new = open.map(|open| Record { tallies: Tallies::new(), open });
        Self { before: RECORD.try_with(|record| record.replace(new)).ok().flatten() }
    }

    pub fn take_tallies(&self) -> Tallies {
        with_record(|record| Some(std::mem::take(&mut record.tallies))).unwrap_or_default()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        _ = RECORD.try_with(|record| record.replace(self.before.take()));
    }
}

/// Begins a step, which [`end`] must end. In a library, it is put on the line of the user's call.
pub(super) fn begin(step: StepSite<'_>, is_library: bool) {
    with_record(|Record { open, .. }| {
        let StepSite { operations, file, lines, is_backward, is_foreign } = step;
        let call = open.last().filter(|call| is_foreign || call.is_library);
        let key = match call {
            Some(Open { key: call, .. }) => {
                let within = call.within.or(Some(call.operations));
                Key { within, operations, is_backward, ..call.clone() }
            }
            None => Key { file, lines: lines.to_vec(), within: None, operations, is_backward },
        };
        let is_library = is_library || call.is_some_and(|call| call.is_library);
        open.push(Open { key, is_library, start: Instant::now(), inner: Duration::ZERO });
        Some(())
    });
}

/// The steps that are open, if the thread keeps a record.
pub(super) fn open_steps() -> Option<Vec<Open>> {
    with_record(|record| Some(record.open.clone()))
}

/// Ends the latest step. If it is a row group, `blocks` is what its steps took on all threads, and
/// they divide its time among them in those proportions.
pub(super) fn end(blocks: Tallies) {
    with_record(|Record { tallies, open }| {
        let Open { key, start, inner, .. } = open.pop()?;
        let elapsed = start.elapsed();
        open.last_mut().into_iter().for_each(|outer| outer.inner += elapsed);
        let own = elapsed.saturating_sub(inner);
        let in_blocks = total(&blocks);
        if in_blocks.is_zero() {
            add_to(tallies, key, Tally { calls: 1, time: own });
            return Some(());
        }
        for (key, Tally { time, .. }) in blocks {
            add_to(
                tallies,
                key,
                Tally { calls: 1, time: own.mul_f64(time.div_duration_f64(in_blocks)) },
            );
        }
        Some(())
    });
}

/// Adds to the thread's record the steps of one that was kept apart.
pub(super) fn add(more: &Tallies) {
    with_record(|Record { tallies, .. }| {
        more.iter().for_each(|(key, &tally)| add_to(tallies, key.clone(), tally));
        Some(())
    });
}

pub(super) fn add_to(tallies: &mut Tallies, key: Key, Tally { calls, time }: Tally) {
    let sum = tallies.entry(key).or_default();
    (sum.calls, sum.time) = (sum.calls + calls, sum.time + time);
}

pub(super) fn total(tallies: &Tallies) -> Duration {
    tallies.values().map(|tally| tally.time).sum()
}
