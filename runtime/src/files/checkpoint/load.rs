//! Loading a value in two walks: one finds every fault in the headers, and the next reads the data.

use crate::StaticShape;
use crate::engine::threads::without_starting;
use crate::engine::{
    Array, DType, Error, ErrorKind, Result, Rows, Site, Step, Supplier, Surveyor, Tree, Walk,
};
use crate::files::cannot;
use crate::files::checkpoint::keys::joined;
use crate::files::checkpoint::unread::Coverage;
use crate::files::checkpoint::{Checkpoint, Format, Key};
use std::collections::BTreeMap;
use std::path::Path;

/// Loads a value from a file. Keys that match a pattern of `ignored` may go unread.
pub(crate) fn load<T: Tree>(format: &Format, path: &Path, ignored: &[&str]) -> Result<T> {
    (format.open)(path)
        .and_then(|checkpoint| load_from(checkpoint, format.site, ignored))
        .map_err(cannot("read", path))
}

/// Likewise from a checkpoint that is open. `site` names the method that the user called.
pub(in crate::files) fn load_from<T: Tree>(
    checkpoint: Checkpoint,
    site: &'static Site,
    ignored: &[&str],
) -> Result<T> {
    let mut value = None;
    walk_twice(Loader::new(checkpoint, site), ignored, T::__survey, &mut |supplier| {
        T::__build(supplier).map(|built| value = Some(built))
    })?;
    Ok(value.expect("loading succeeded"))
}

/// The part of [`load`] that is compiled once for all types.
fn walk_twice(
    mut loader: Loader,
    ignored: &[&str],
    survey: fn(&mut dyn Surveyor),
    build: &mut dyn FnMut(&mut dyn Supplier<'_>) -> Result<()>,
) -> Result<()> {
    without_starting(|| {
        survey(&mut loader);
        loader.require_no_faults(ignored)?;
        loader.gaps = 0;
        build(&mut loader).map_err(|cause| loader.blame_key(&cause))
    })
}

struct Loader {
    checkpoint: Checkpoint,
    site: &'static Site,
    key: Key,
    gaps: usize,
    coverage: Coverage,
    /// For each open step of the survey, whether a leaf has been asked for below it.
    has_leaves: Vec<bool>,
    missing: Vec<String>,
    /// The names of the first field that is missing under each of several.
    names_tried: Option<String>,
    faults: Vec<Error>,
    /// Why shards could not be opened, once each.
    shard_faults: Vec<Error>,
}

impl Loader {
    fn new(checkpoint: Checkpoint, site: &'static Site) -> Self {
        Self {
            checkpoint,
            site,
            key: Key::default(),
            gaps: 0,
            coverage: Coverage::default(),
            has_leaves: Vec::new(),
            missing: Vec::new(),
            names_tried: None,
            faults: Vec::new(),
            shard_faults: Vec::new(),
        }
    }

    fn blame_key(&self, cause: &Error) -> Error {
        cause.clone().within(format_args!("key `{}`", self.key.text))
    }

    fn require_no_faults(&self, ignored: &[&str]) -> Result<()> {
        let faults = || self.shard_faults.iter().chain(&self.faults);
        // Beside a missing key, an unread one is the same mistake again.
        let absent = self.missing_keys().or_else(|| {
            let mistakes = self.coverage.mistakes(&self.checkpoint, ignored)?;
            let method = self.site.operation;
            Some(format!("{mistakes} (to leave keys unread on purpose, use `{method}_ignoring`)"))
        });
        let causes: Vec<_> = faults().map(Error::to_string).chain(absent).collect();
        let kind = faults().next().map_or(ErrorKind::Format, Error::kind);
        if causes.is_empty() { Ok(()) } else { Err(Error::new(kind, causes.join("; "))) }
    }

    fn missing_keys(&self) -> Option<String> {
        let mut text = match &self.missing[..] {
            [] => return None,
            [key] => format!("key `{key}` is missing"),
            keys => format!("keys `{}` are missing", keys.join("`, `")),
        };
        let examples = self.coverage.unused_examples(&self.checkpoint);
        for remark in examples.iter().chain(&self.names_tried) {
            text += &format!(" ({remark})");
        }
        Some(text)
    }
}

impl Walk for Loader {
    fn enter(&mut self, step: Step) {
        self.key.push(step, |parent, names| self.checkpoint.keys.choose(parent, names));
        self.has_leaves.push(false);
    }

    fn leave(&mut self, step: Step) {
        self.key.pop();
        let had_leaves = self.has_leaves.pop().expect("an open step");
        if let Some(outer) = self.has_leaves.last_mut() {
            *outer |= had_leaves;
        }
        let owner = &self.key.text;
        match step {
            Step::Index(index) => lengthen(&mut self.coverage.sequences, owner, index + 1),
            Step::Field { keys, .. } if !had_leaves => {
                self.coverage.absent_fields.entry(owner.clone()).or_default().extend(keys);
            }
            Step::Field { keys: names @ [_, _, ..], .. } if self.names_tried.is_none() => {
                let keys: Vec<_> = names.iter().map(|name| joined(owner, name)).collect();
                if !names.contains(&"") && !keys.iter().any(|key| self.checkpoint.keys.has(key)) {
                    self.names_tried = Some(format!("there is no `{}`", keys.join("` and no `")));
                }
            }
            Step::Field { .. } => {}
        }
    }

    fn site(&self) -> &Site {
        self.site
    }
}

impl Surveyor for Loader {
    fn expect_leaf(&mut self, dtype: DType, shape: StaticShape) {
        if let Some(has_leaves) = self.has_leaves.last_mut() {
            *has_leaves = true;
        }
        let key = &self.key.text;
        match self.checkpoint.shard(key) {
            None => return self.missing.push(key.clone()),
            Some(Err(fault)) if self.shard_faults.contains(fault) => {}
            Some(Err(fault)) => self.shard_faults.push(fault.clone()),
            Some(Ok(shard)) => {
                let fault = shard.stored(key).and_then(|stored| stored.require(dtype, shape)).err();
                self.faults.extend(fault.map(|cause| self.blame_key(&cause)));
            }
        }
        self.coverage.read.insert(key.clone());
    }

    fn expect_rows(&mut self, allowed: Rows) -> usize {
        let rows = self.rows(allowed);
        match (&rows, allowed) {
            (Ok(0), Rows::Any) => {
                self.coverage.empty_lists.insert(self.key.text.clone());
            }
            (_, Rows::Exactly(rows)) => lengthen(&mut self.coverage.arrays, &self.key.text, rows),
            (Err(cause), _) => self.faults.push(self.blame_key(cause)),
            _ => {}
        }
        rows.unwrap_or(0)
    }
}

impl<'a> Supplier<'a> for Loader {
    fn leaf(&mut self, dtype: DType, _: StaticShape) -> Result<Option<Array<'a>>> {
        let key = &self.key.text;
        let shard = self.checkpoint.shard(key).and_then(|shard| shard.as_ref().ok());
        shard.expect("the survey found it").tensor(key, dtype).map(Some)
    }

    fn rows(&mut self, allowed: Rows) -> Result<usize> {
        self.checkpoint.keys.length(&self.key.text, allowed, &mut self.gaps)
    }
}

/// Notes that the list at `key` has at least `length` elements. Tied lists share a key.
fn lengthen(lengths: &mut BTreeMap<String, usize>, key: &str, length: usize) {
    let known = lengths.entry(key.into()).or_default();
    *known = length.max(*known);
}
