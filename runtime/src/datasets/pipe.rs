//! How stages connect, and how an element remembers where it came from.
//!
//! Each stage hands an error on at once and stays usable, so that `skip_errors` can go on from
//! there. Only the outermost iterator ends at an error.

use crate::engine::{Error, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) type Item<T> = Result<(T, Origin)>;

/// The place in the source of an element, or of the first element of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    pub number: u64,
    pub file: u32,
    pub batched: bool,
}

/// What all the stages of one dataset share.
#[derive(Default)]
pub(super) struct Source {
    /// Empty for a dataset that is not read from files.
    pub files: Vec<PathBuf>,
    stopped: AtomicBool,
}

impl Source {
    pub fn of_files(files: Vec<PathBuf>) -> Self {
        Self { files, ..Self::default() }
    }

    /// Whether the dataset has been dropped.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Names the element that `outcome` was made from, if it is an error.
    #[inline]
    pub fn attribute<T>(&self, outcome: Result<T>, origin: Origin) -> Item<T> {
        match outcome {
            Ok(element) => Ok((element, origin)),
            Err(cause) => Err(self.blame(cause, origin)),
        }
    }

    #[cold]
    pub fn blame(&self, cause: Error, origin: Origin) -> Error {
        cause.within(self.describe(origin))
    }

    pub fn describe(&self, Origin { number, file, batched }: Origin) -> String {
        let batch = if batched { "the batch that begins with " } else { "" };
        match self.files.get(file as usize) {
            Some(path) => format!("{batch}record {number} (from 0) of `{}`", path.display()),
            None => format!("{batch}element {number} (from 0)"),
        }
    }
}

/// Ends every stage, even one that is deep in a loop on another thread.
pub(super) struct StopOnDrop(pub Arc<Source>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stopped.store(true, Relaxed);
    }
}

pub(super) trait Stage<T>: Send {
    /// Not called again in a pass once it has returned `None` or panicked.
    fn next(&mut self, source: &Source) -> Option<Item<T>>;

    /// Starts over. `pass` is for [`Pipe::rewind`].
    fn rewind(&mut self, pass: u64);
}

/// A stage, with all the stages before it.
pub(super) struct Pipe<T> {
    stage: Box<dyn Stage<T>>,
    pub source: Arc<Source>,
    /// Tells this pass from the others. It is handed down and not counted here, since how many
    /// passes a stage has begun depends on how far a thread has run ahead.
    pub pass: u64,
    /// How many `repeat`s this pipe holds, so that nested ones make different passes.
    pub repeats: u64,
    ended: bool,
}

impl<T> Pipe<T> {
    pub fn new(source: Source, stage: Box<dyn Stage<T>>) -> Self {
        Self { stage, source: Arc::new(source), pass: 0, repeats: 0, ended: false }
    }

    pub fn wrap<U, S: Stage<U> + 'static>(self, stage: impl FnOnce(Self) -> S) -> Pipe<U> {
        let (source, pass, repeats) = (self.source.clone(), self.pass, self.repeats);
        Pipe { stage: Box::new(stage(self)), source, pass, repeats, ended: false }
    }

    #[inline]
    pub fn next(&mut self) -> Option<Item<T>> {
        // Set during the call, so that a panic ends the pass too.
        if std::mem::replace(&mut self.ended, true) {
            return None;
        }
        let item = self.stage.next(&self.source);
        // Asked afterwards, so that no closure sees a batch that the stop cut short.
        self.ended = item.is_none() || self.source.is_stopped();
        if self.ended { None } else { item }
    }

    pub fn rewind(&mut self, pass: u64) {
        (self.pass, self.ended) = (pass, false);
        self.stage.rewind(pass);
    }

    pub fn next_pass(&mut self) {
        let seed = self.pass.wrapping_add(self.repeats);
        self.rewind(Xoshiro256PlusPlus::seed_from_u64(seed).next_u64());
    }
}

/// The stage that `Dataset::then` adds.
pub(super) struct Step<T, State, F> {
    pub input: Pipe<T>,
    pub state: State,
    pub step: F,
}

impl<T, U, State, F> Stage<U> for Step<T, State, F>
where
    State: Default + Send,
    F: FnMut(&mut Pipe<T>, &mut State) -> Option<Item<U>> + Send,
{
    fn next(&mut self, _: &Source) -> Option<Item<U>> {
        (self.step)(&mut self.input, &mut self.state)
    }

    fn rewind(&mut self, pass: u64) {
        self.state = State::default();
        self.input.rewind(pass);
    }
}
