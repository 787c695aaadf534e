//! Input pipelines whose types say what is known of each batch's shape.

mod batch;
mod bytes;
mod elements;
#[doc(hidden)]
pub mod example;
mod pipe;
mod sources;
mod stack;
mod tfrecord;
mod threads;
mod transform;
mod waiting;

pub use batch::BatchOf;
pub use bytes::Bytes;
pub use elements::{FieldShapes, IntoElement, Shaped, TupleShapes};
pub use example::{Example, Feature};
pub use shapewise_macros::Example;
pub use sources::Slices;
pub use stack::Batchable;
pub use tfrecord::{Compression, TfRecordWriter};

use crate::engine::Result;
use pipe::{Item, Pipe, Source, Stage, StopOnDrop};
use std::fmt;

/// A lazy pipeline of `T`s: an iterator of `Result<T, Error>` that ends after its first error.
///
/// ```
/// use shapewise::prelude::*;
///
/// let rows: Tensor<f32, shape![?, 3]> = Tensor::zeros([10, 3])?;
/// let batches = Dataset::from_slices(rows)?.shuffle(10, 42).batch_exact::<U4>().prefetch(2);
/// assert_eq!(batches.element_shape().to_string(), "(4, 3)");
/// for batch in batches {
///     assert_eq!(batch?.shape(), [4, 3]);
/// }
/// # Ok::<(), shapewise::Error>(())
/// ```
///
/// Its own `map`, `filter`, `take` and `skip` see elements and let errors through. For
/// [`Iterator`]'s methods of those names, call [`into_iter`](Self::into_iter) first.
#[must_use = "a dataset does nothing until it is iterated"]
pub struct Dataset<T> {
    /// First, so that threads are told to stop before `pipe` waits for them.
    stop: StopOnDrop,
    pipe: Pipe<T>,
    failed: bool,
}

impl<T: Send + 'static> Dataset<T> {
    fn new(source: Source, stage: impl Stage<T> + 'static) -> Self {
        let pipe = Pipe::new(source, Box::new(stage));
        Self { stop: StopOnDrop(pipe.source.clone()), pipe, failed: false }
    }

    /// Adds a stage that owns the pipeline so far.
    fn wrap<U, S: Stage<U> + 'static>(self, stage: impl FnOnce(Pipe<T>) -> S) -> Dataset<U> {
        Dataset { stop: self.stop, pipe: self.pipe.wrap(stage), failed: self.failed }
    }

    /// Adds a stage that makes each element by `step`, whose state is fresh for each pass.
    fn then<U, State: Default + Send + 'static>(
        self,
        step: impl FnMut(&mut Pipe<T>, &mut State) -> Option<Item<U>> + Send + 'static,
    ) -> Dataset<U> {
        self.wrap(|input| pipe::Step { input, state: State::default(), step })
    }

    /// The static shape of each tensor in an element. It reads nothing.
    ///
    /// It prints as `(?, 224, 224)`, or for a tuple as `((32, 784), (32,))`.
    pub fn element_shape(&self) -> T::Shapes
    where
        T: Shaped,
    {
        T::SHAPES
    }

    /// Starts another pass, in which each `shuffle` gives another order.
    pub fn rewind(&mut self) {
        self.pipe.next_pass();
        self.failed = false;
    }

    /// The same iterator, on which `map`, `filter`, `take` and `skip` are [`Iterator`]'s.
    #[allow(clippy::should_implement_trait, reason = "an iterator's `IntoIterator` is itself")]
    pub fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }

    /// Another name for [`into_iter`](Self::into_iter), which says that the items are `Result`s.
    pub fn results(self) -> IntoIter<T> {
        self.into_iter()
    }
}

/// A [`Dataset`] as a plain iterator of `Result<T, Error>`, which ends after its first error.
#[derive(Debug)]
#[must_use = "a dataset does nothing until it is iterated"]
pub struct IntoIter<T>(Dataset<T>);

impl<T> Iterator for IntoIter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.0.next()
    }
}

impl<T> Iterator for Dataset<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if self.failed {
            return None;
        }
        let item = self.pipe.next()?;
        self.failed = item.is_err();
        Some(item.map(|(element, _)| element))
    }
}

impl<T> fmt::Debug for Dataset<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("files", &self.pipe.source.files).finish_non_exhaustive()
    }
}
