//! The stages that work ahead on threads of their own.
//!
//! They wait on the consumer and on files, which is why they are not tasks on the shared pool.

use crate::datasets::pipe::{Item, Pipe, Source, Stage};
use crate::datasets::waiting::{lock, receive, send};
use crate::datasets::{Dataset, IntoElement};
use crate::engine::{Error, ErrorKind, Result};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A channel allocates all its slots at once.
const MOST_PREFETCHED: usize = 1 << 16;
const MOST_THREADS: usize = 1 << 10;
/// A worker takes as many elements as it can map in about this time, so that a cheap function is
/// not swamped by the cost of waking threads.
const RUN_TIME: Duration = Duration::from_micros(100);
const LONGEST_RUN: usize = 1 << 12;

/// An item, or the panic that came in its place.
type Message<T> = thread::Result<Item<T>>;
type Messages<T> = Box<dyn Iterator<Item = Message<T>> + Send>;
type SharedPipe<T> = Arc<Mutex<Pipe<T>>>;

impl<T: Send + 'static> Dataset<T> {
    /// Runs the pipeline so far on another thread, which keeps up to `count` elements ready, but
    /// never more than 65,536.
    ///
    /// The thread starts when the first element is asked for. Dropping the dataset stops it and
    /// waits for it, and a panic on it resumes in the consumer, after the elements before it.
    pub fn prefetch(self, count: usize) -> Self {
        if count == 0 {
            return self;
        }
        self.threaded(move |input, threads| {
            let (sender, receiver) = sync_channel(count.min(MOST_PREFETCHED));
            let input = input.clone();
            threads.spawn(move || {
                let mut input = lock(&input);
                while pull(&mut input).is_some_and(|message| send(&sender, message)) {}
            })?;
            Ok(Box::new(std::iter::from_fn(move || receive(&receiver))))
        })
    }

    /// [`map`](Self::map) on as many threads as rayon's pool has, keeping the order. They start,
    /// stop and pass on panics as that of [`prefetch`](Self::prefetch) does.
    pub fn par_map<U: Send + 'static, R: IntoElement<U>>(
        self,
        function: impl Fn(T) -> R + Send + Sync + 'static,
    ) -> Dataset<U> {
        self.par_map_with(crate::engine::threads::available().min(MOST_THREADS), function)
    }

    /// [`par_map`](Self::par_map) on 1 to 1,024 `threads`.
    pub fn par_map_with<U: Send + 'static, R: IntoElement<U>>(
        self,
        threads: usize,
        function: impl Fn(T) -> R + Send + Sync + 'static,
    ) -> Dataset<U> {
        if !(1..=MOST_THREADS).contains(&threads) {
            let predicate = format!("needs 1 to {MOST_THREADS} threads, but is given {threads}");
            return self.refuse("par_map_with", predicate);
        }
        let function = Arc::new(move |element| function(element).into_element());
        self.threaded(move |input, workers| {
            let (queue, runs) = sync_channel(2 * threads);
            for _ in 0..threads {
                let (input, queue, function) = (input.clone(), queue.clone(), function.clone());
                workers.spawn(move || map_runs(&input, &queue, &*function))?;
            }
            let wait = |run: Receiver<_>| receive(&run).expect("a worker finishes what it began");
            Ok(Box::new(runs.into_iter().flat_map(wait)))
        })
    }

    fn threaded<U: 'static>(
        self,
        start: impl Fn(&SharedPipe<T>, &mut Threads) -> Result<Messages<U>> + Send + 'static,
    ) -> Dataset<U> {
        self.wrap(|input| Threaded {
            messages: None,
            threads: Threads::default(),
            input: Arc::new(Mutex::new(input)),
            start,
        })
    }
}

/// Takes runs of elements and maps them. Each run's place in `queue` is booked under the lock that
/// guards the input, which keeps the order. The earlier stages run here too, so that an element
/// stays in one core's cache.
fn map_runs<T, U>(
    input: &Mutex<Pipe<T>>,
    queue: &SyncSender<Receiver<Vec<Message<U>>>>,
    function: &impl Fn(T) -> Result<U>,
) {
    let source = lock(input).source.clone();
    let apply = |item: Item<T>| {
        item.and_then(|(element, origin)| source.attribute(function(element), origin))
    };
    let mut length = 1;
    loop {
        let (sender, receiver) = sync_channel(1);
        let mut input = lock(input);
        if queue.send(receiver).is_err() {
            return;
        }
        let started = Instant::now();
        let mut run = Vec::with_capacity(length);
        run.extend(std::iter::from_fn(|| pull(&mut input)).take(length));
        drop(input);

        let last = run.len() < length;
        let mut mapped = Vec::with_capacity(run.len());
        for message in run.into_iter().take_while(|_| !source.is_stopped()) {
            mapped.push(message.and_then(|item| catch_unwind(AssertUnwindSafe(|| apply(item)))));
        }
        let fitting = length as f32 * RUN_TIME.div_duration_f32(started.elapsed());
        length = (fitting as usize).clamp(1, (2 * length).min(LONGEST_RUN));
        if sender.send(mapped).is_err() || last {
            return;
        }
    }
}

fn pull<T>(input: &mut Pipe<T>) -> Option<Message<T>> {
    catch_unwind(AssertUnwindSafe(|| input.next())).transpose()
}

struct Threaded<T, U, Start> {
    /// Dropped before `threads`, which end when they find that nobody listens.
    messages: Option<Messages<U>>,
    threads: Threads,
    input: SharedPipe<T>,
    start: Start,
}

impl<T, U: 'static, Start> Stage<U> for Threaded<T, U, Start>
where
    Start: Fn(&SharedPipe<T>, &mut Threads) -> Result<Messages<U>> + Send,
{
    fn next(&mut self, _: &Source) -> Option<Item<U>> {
        let messages = self.messages.get_or_insert_with(|| {
            (self.start)(&self.input, &mut self.threads).unwrap_or_else(|error| {
                let mut error = Some(error);
                Box::new(std::iter::from_fn(move || Some(Ok(Err(error.take()?)))))
            })
        });
        Some(messages.next()?.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    fn rewind(&mut self, pass: u64) {
        self.messages = None;
        self.threads = Threads::default();
        lock(&self.input).rewind(pass);
    }
}

/// Waits for its threads when dropped.
#[derive(Default)]
struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    fn spawn(&mut self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = thread::Builder::new().name("shapewise-data".into()).spawn(work);
        let refused = |cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}"));
        self.0.push(thread.map_err(refused)?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A panic in making an element has become a message, and nobody wants those any more.
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}
