//! The guards that generated code holds while a step runs.

use super::record::{self, Open, Recording, Tallies};
use crate::engine::Site;
use std::sync::{Mutex, PoisonError};
use tracing::dispatcher::{self, DefaultGuard};
use tracing::span::EnteredSpan;
use tracing::{Dispatch, Span};

/// A planned step, as the user's program has it.
#[derive(Clone, Copy)]
pub struct StepSite<'a> {
    /// The operations that are fused into it.
    pub operations: &'static str,
    /// The source file.
    pub file: &'static str,
    /// The lines of the operations, in ascending order.
    pub lines: &'a [u32],
    /// Whether it computes any part of a gradient.
    pub is_backward: bool,
    /// Whether it is in another crate than the program.
    pub is_foreign: bool,
}

macro_rules! entered_span {
    ($name:literal, $step:expr) => {{
        let StepSite { operations, file, lines, is_backward, .. } = *$step;
        let line = lines.first().copied();
        tracing::info_span!(target: "shapewise", $name, operations, file, line, backward = is_backward).entered()
    }};
}

/// Times a step until it is dropped.
pub struct Timer {
    _span: EnteredSpan,
}

impl Timer {
    /// Begins the step.
    pub fn start(step: &StepSite<'_>) -> Self {
        let _span = entered_span!("step", step);
        record::begin(*step, false);
        Self { _span }
    }

    /// Begins a call from Rust of a `#[track_caller]` function, whose steps are put on its line.
    pub(crate) fn start_call(&Site { operation, file, line, .. }: &Site) -> Self {
        let step = StepSite {
            operations: operation,
            file,
            lines: &[line],
            is_backward: false,
            is_foreign: false,
        };
        let _span = entered_span!("step", &step);
        record::begin(step, true);
        Self { _span }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        record::end(Tallies::new());
    }
}

/// Times a row group until it is dropped. Its blocks may run on any thread.
pub struct GroupTimer {
    span: EnteredSpan,
    subscriber: Dispatch,
    /// The steps around it, if the thread that began it keeps a record.
    outer: Option<Vec<Open>>,
    blocks: Mutex<Tallies>,
}

impl GroupTimer {
    /// Begins the group.
    pub fn start(group: &StepSite<'_>) -> Self {
        let (span, subscriber) =
            (entered_span!("row group", group), dispatcher::get_default(Dispatch::clone));
        let outer = record::open_steps();
        record::begin(*group, false);
        Self { span, subscriber, outer, blocks: Mutex::default() }
    }

    /// Makes this thread's steps a part of the group, until the result is dropped.
    pub fn block(&self) -> BlockTimer<'_> {
        let _subscriber = dispatcher::set_default(&self.subscriber);
        let _span = Span::clone(&self.span).entered();
        BlockTimer {
            blocks: &self.blocks,
            recording: Recording::start(self.outer.clone()),
            _span,
            _subscriber,
        }
    }
}

impl Drop for GroupTimer {
    fn drop(&mut self) {
        record::end(std::mem::take(self.blocks.get_mut().unwrap_or_else(PoisonError::into_inner)));
    }
}

/// Lasts while a thread works on one block of a row group.
pub struct BlockTimer<'g> {
    blocks: &'g Mutex<Tallies>,
    recording: Recording,
    _span: EnteredSpan,
    _subscriber: DefaultGuard,
}

impl Drop for BlockTimer<'_> {
    fn drop(&mut self) {
        for (key, tally) in self.recording.take_tallies() {
            record::add_to(
                &mut self.blocks.lock().unwrap_or_else(PoisonError::into_inner),
                key,
                tally,
            );
        }
    }
}
