//! The stages that stack elements along a new first axis.

use crate::datasets::pipe::{Origin, Source};
use crate::datasets::stack::Fault;
use crate::datasets::{Batchable, Dataset};
use crate::dims::Static;
use crate::engine::{Error, ErrorKind, Site};
use crate::{Dim, Dyn};

/// [`Batchable::Batch`], named from the side of the size.
pub trait BatchOf<T> {
    /// A batch of this many `T`s.
    type Batch;
}

impl<N: Dim, T: Batchable> BatchOf<T> for N {
    type Batch = T::Batch<N>;
}

// Rustc shows `Batchable`'s hint only if looking the method up succeeds. So that it does for any `T`,
// each method has the bound itself, and no public one's result is spelled `T::Batch`.
impl<T> Dataset<T> {
    /// Stacks each `size` elements. The last batch may be shorter, so the new axis is [`Dyn`].
    ///
    /// Elements of unequal sizes are an error: see [`padded_batch`](Self::padded_batch).
    pub fn batch<B>(self, size: usize) -> Dataset<B>
    where
        T: Batchable<Batch<Dyn> = B>,
    {
        self.batches::<Dyn>("batch", size, false, None)
    }

    /// Stacks each `N` elements and drops the remainder, so the new axis is the static `N`.
    pub fn batch_exact<N: Static>(self) -> Dataset<<N as BatchOf<T>>::Batch>
    where
        T: Batchable,
    {
        self.batches::<N>("batch_exact", N::SIZE.unwrap_or(0), true, None)
    }

    /// [`batch`](Self::batch), dropping a short last batch if asked to. The flag is known only at
    /// run time, so the new axis is [`Dyn`] either way.
    pub fn batch_with<B>(self, size: usize, drop_remainder: bool) -> Dataset<B>
    where
        T: Batchable<Batch<Dyn> = B>,
    {
        self.batches::<Dyn>("batch_with", size, drop_remainder, None)
    }

    /// [`batch`](Self::batch), with zeros at the end of each axis up to its largest size in the
    /// batch.
    pub fn padded_batch<B>(self, size: usize) -> Dataset<B>
    where
        T: Batchable<Batch<Dyn> = B>,
    {
        self.batches::<Dyn>("padded_batch", size, false, Some(T::Padding::default()))
    }

    /// [`padded_batch`](Self::padded_batch) with another value than zero, or with a tuple of values
    /// for a tuple.
    pub fn padded_batch_with<B>(self, size: usize, padding: T::Padding) -> Dataset<B>
    where
        T: Batchable<Batch<Dyn> = B>,
    {
        self.batches::<Dyn>("padded_batch_with", size, false, Some(padding))
    }

    fn batches<N: Dim>(
        self,
        operation: &'static str,
        size: usize,
        drop_remainder: bool,
        padding: Option<T::Padding>,
    ) -> Dataset<T::Batch<N>>
    where
        T: Batchable,
    {
        if size == 0 {
            return self.refuse(operation, "needs a size of at least 1".into());
        }
        let site = Site::library(operation);
        self.then(move |input, (stack, origins): &mut (T::Stack, Vec<Origin>)| {
            while origins.len() < size {
                match input.next() {
                    Some(Ok((element, origin))) => {
                        element.push_onto(stack, size, &site);
                        origins.push(origin);
                    }
                    Some(Err(error)) => return Some(Err(error)),
                    None if drop_remainder || origins.is_empty() => return None,
                    None => break,
                }
            }
            let item = match T::finish::<N>(std::mem::take(stack), padding, &site) {
                Ok(batch) => Ok((batch, Origin { batched: true, ..origins[0] })),
                Err(fault) => Err(explain(fault, origins, &input.source, &site)),
            };
            origins.clear();
            Some(item)
        })
    }
}

#[cold]
fn explain(fault: Fault, origins: &[Origin], source: &Source, site: &Site) -> Error {
    match fault {
        Fault::Failed(cause) => source.blame(cause, Origin { batched: true, ..origins[0] }),
        Fault::Unequal { index, shape, first, member } => {
            let subject = if member.is_empty() { "it".into() } else { format!("its `{member}`") };
            let predicate = format!(
                "needs equal sizes, but {subject} has the shape {shape:?} where {} has {first:?}; \
                 use `padded_batch` to pad them",
                source.describe(origins[0])
            );
            source.blame(Error::at(site, ErrorKind::Shape, predicate), origins[index])
        }
    }
}
