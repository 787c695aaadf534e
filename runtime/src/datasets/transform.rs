//! The stages that change, choose and reorder elements on the calling thread.

use crate::datasets::pipe::{Origin, Pipe};
use crate::datasets::{Dataset, IntoElement};
use crate::engine::{Error, ErrorKind, Site};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

impl<T: Send + 'static> Dataset<T> {
    /// Applies `function` to each element. It returns the new element, or a `Result` as a graph
    /// function does; an error then names the record that the element came from.
    pub fn map<U, R: IntoElement<U>>(
        self,
        mut function: impl FnMut(T) -> R + Send + 'static,
    ) -> Dataset<U> {
        self.then(move |input, (): &mut ()| {
            Some(input.next()?.and_then(|(element, origin)| {
                input.source.attribute(function(element).into_element(), origin)
            }))
        })
    }

    /// Keeps the elements for which `keep` returns `true` or `Ok(true)`.
    pub fn filter<R: IntoElement<bool>>(
        self,
        mut keep: impl FnMut(&T) -> R + Send + 'static,
    ) -> Self {
        self.then(move |input, (): &mut ()| {
            loop {
                let item = input.next()?;
                let Ok((element, origin)) = &item else { return Some(item) };
                match keep(element).into_element() {
                    Ok(true) => return Some(item),
                    Ok(false) => {}
                    Err(cause) => return Some(Err(input.source.blame(cause, *origin))),
                }
            }
        })
    }

    /// The first `count` elements.
    pub fn take(self, count: usize) -> Self {
        self.then(move |input, taken: &mut usize| {
            let item = (*taken < count).then(|| input.next())??;
            *taken += usize::from(item.is_ok());
            Some(item)
        })
    }

    /// All but the first `count` elements. An error among those is still reported.
    pub fn skip(self, count: usize) -> Self {
        self.by_position(move |position| position >= count as u64)
    }

    /// Every `count`th element, beginning with the one at `index`, which must be below `count`.
    pub fn shard(self, count: usize, index: usize) -> Self {
        if index >= count {
            let predicate = format!("needs an index below the count {count}, but it is {index}");
            return self.refuse("shard", predicate);
        }
        self.by_position(move |position| position % count as u64 == index as u64)
    }

    fn by_position(self, keep: impl Fn(u64) -> bool + Send + 'static) -> Self {
        self.then(move |input, position: &mut u64| {
            loop {
                let item = input.next()?;
                if item.is_err() || keep(std::mem::replace(position, *position + 1)) {
                    return Some(item);
                }
            }
        })
    }

    /// Hands each error so far to `report`, and goes on without the element that caused it.
    ///
    /// Damage to a record's length, or to compressed data, also loses the rest of that file.
    pub fn skip_errors(self, mut report: impl FnMut(Error) + Send + 'static) -> Self {
        self.then(move |input, (): &mut ()| {
            loop {
                match input.next()? {
                    Err(error) => report(error),
                    element => return Some(element),
                }
            }
        })
    }

    /// Draws each element at random from a buffer of the next `buffer_size`. The order depends only
    /// on `seed` and on which pass this is.
    pub fn shuffle(self, buffer_size: usize, seed: u64) -> Self {
        if buffer_size == 0 {
            return self.refuse("shuffle", "needs a buffer of at least 1 element".into());
        }
        type State<T> = (Vec<(T, Origin)>, Option<Xoshiro256PlusPlus>);
        self.then(move |input, (buffer, rng): &mut State<T>| {
            while buffer.len() < buffer_size {
                match input.next() {
                    Some(Ok(element)) => buffer.push(element),
                    Some(error) => return Some(error),
                    None if buffer.is_empty() => return None,
                    None => break,
                }
            }
            let rng = rng.get_or_insert_with(|| SeedableRng::seed_from_u64(seed ^ input.pass));
            Some(Ok(buffer.swap_remove(rng.random_range(0..buffer.len()))))
        })
    }

    /// Makes `count` passes, in each of which an earlier `shuffle` gives another order.
    pub fn repeat(self, count: usize) -> Self {
        self.passes(count as u64)
    }

    /// Makes passes without end, unless one of them is empty.
    pub fn repeat_forever(self) -> Self {
        self.passes(u64::MAX)
    }

    fn passes(self, count: u64) -> Self {
        let endless = count >= usize::MAX as u64;
        let mut repeated = self.then(move |input, (done, any): &mut (u64, bool)| {
            while *done < count {
                if let Some(item) = input.next() {
                    *any |= item.is_ok();
                    return Some(item);
                }
                *done += 1;
                if *done == count || input.source.is_stopped() || endless && !*any {
                    break;
                }
                *any = false;
                input.next_pass();
            }
            None
        });
        repeated.pipe.repeats += 1;
        repeated
    }

    /// The dataset that a wrong argument makes: nothing but an error.
    pub(super) fn refuse<U>(self, operation: &'static str, predicate: String) -> Dataset<U> {
        let error = Error::at(&Site::library(operation), ErrorKind::Value, predicate);
        self.then(move |_: &mut Pipe<T>, told: &mut bool| {
            (!std::mem::replace(told, true)).then(|| Err(error.clone()))
        })
    }
}
