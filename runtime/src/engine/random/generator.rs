//! Where the keys of random operations come from.

use crate::engine::{Array, List, Result, Site};
use rand::Rng;

/// A user's generator, of any type, or the keys that one gave in a `checkpoint`.
pub struct Generator<'a> {
    source: Source<'a>,
    /// The keys so far of each recording that is open, the innermost last.
    recordings: Vec<Vec<u64>>,
}

enum Source<'a> {
    Rng(&'a mut dyn Rng),
    Recorded(std::vec::IntoIter<u64>),
}

impl<'a> Generator<'a> {
    /// For an unsized generator, pass a reference to the reference.
    pub fn new(rng: &'a mut impl Rng) -> Self {
        Self { source: Source::Rng(rng), recordings: Vec::new() }
    }

    /// One that gives what [`recorded`](Self::recorded) returned.
    pub fn replaying(keys: &List<'_>) -> Self {
        let keys = keys.array(0, 0).as_slice().expect("they were recorded in order").to_vec();
        Self { source: Source::Recorded(keys.into_iter()), recordings: Vec::new() }
    }

    /// Draws the key of one random operation.
    pub fn key(&mut self) -> u64 {
        let key = match &mut self.source {
            Source::Rng(rng) => rng.next_u64(),
            Source::Recorded(keys) => keys.next().expect("a second run draws what the first did"),
        };
        self.recordings.iter_mut().for_each(|recording| recording.push(key));
        key
    }

    /// Starts to keep the keys that are drawn.
    pub fn record(&mut self) {
        self.recordings.push(Vec::new());
    }

    /// Ends the latest recording, and returns its keys.
    pub fn recorded<'l>(&mut self, site: &Site) -> Result<List<'l>> {
        let keys = self.recordings.pop().expect("a recording is open");
        List::new().push([Array::from_slice(&keys, &[keys.len()]).copied(site)?.into()], site)
    }
}
