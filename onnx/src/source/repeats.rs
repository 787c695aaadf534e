//! Finds runs of statements that differ only in their weights, and makes each a loop over layers.

use super::code::{RNG, Statement, block, mentions, replaced, tuple};
use super::names::Names;
use crate::builder::Weight;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

/// The most statements in a layer. The search takes time in proportion to it.
const LONGEST_LAYER: usize = 600;
/// A loop that saves fewer statements is no easier to read.
const FEWEST_SAVED: usize = 4;
/// How many of the longest runs of like statements are tried in each stretch of the body.
const TRIED_RUNS: usize = 24;

/// An array of layers.
pub struct Layers {
    /// The model's field.
    pub name: String,
    /// Each field of a layer, with its weight in each layer as an index into the model's.
    pub fields: Vec<(String, Vec<usize>)>,
}

/// `count` passes of `period` statements each.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    period: usize,
    count: usize,
}

impl Run {
    fn pass(self, pass: usize) -> Range<usize> {
        self.start + pass * self.period..self.start + (pass + 1) * self.period
    }

    fn all(self) -> Range<usize> {
        self.start..self.start + self.count * self.period
    }
}

/// How the passes of a run read their variables and weights.
#[derive(Default)]
struct Flow<'a> {
    /// For each variable that a pass hands to the next: its first value, and its name in each pass.
    carried: Vec<(&'a str, Vec<&'a str>)>,
    /// For each weight that differs from pass to pass, its name in each.
    weights: Vec<Vec<&'a str>>,
}

struct Search<'a> {
    statements: &'a [Statement],
    weights: &'a [Weight],
    weight_indices: HashMap<String, usize>,
    reads: Vec<Vec<&'a str>>,
    /// The statement that binds each variable, and its place among that one's names.
    places: HashMap<&'a str, (usize, usize)>,
    /// The first and the last statement that read each name. The tail comes after them all.
    readers: HashMap<&'a str, (usize, usize)>,
    /// Statements that are the same but for their names have the same number.
    forms: Vec<usize>,
}

/// Gives the statements with loops in them, what `tail` has become, and the arrays that they walk.
pub fn roll(
    statements: Vec<Statement>,
    tail: &str,
    weights: &[Weight],
    names: &mut Names,
) -> (Vec<Statement>, String, Vec<Layers>) {
    let statements = weightless_first(statements);
    let search = Search::new(&statements, tail, weights);
    let (mut found, mut stretches) = (Vec::new(), Vec::from_iter(Some(0..statements.len())));
    while let Some(stretch) = stretches.pop() {
        if let Some((run, flow)) = search.best(stretch.clone()) {
            stretches.extend([stretch.start..run.start, run.all().end..stretch.end]);
            found.push((run, flow));
        }
    }
    found.sort_by_key(|(run, _)| run.start);

    let (mut body, mut arrays, mut done) = (Vec::new(), Vec::new(), 0);
    let (mut renamed, mut field_names) = (HashMap::<&str, String>::new(), Names::default());
    weights.iter().for_each(|weight| _ = field_names.fresh_field(&weight.name));
    let rename = |code: &str, renamed: &HashMap<&str, String>| {
        replaced(code, |name| renamed.get(name).cloned())
    };
    let copied = |range: Range<usize>, renamed: &HashMap<&str, String>| {
        let copy = |old: &Statement| Statement { code: rename(&old.code, renamed), ..old.clone() };
        Vec::from_iter(statements[range].iter().map(copy))
    };
    for (run, flow) in &found {
        body.extend(copied(done..run.start, &renamed));
        let layers = search.layers(flow, field_names.fresh_field("layers").to_string());
        let variables: Vec<_> = flow.carried.iter().map(|_| names.fresh("hidden")).collect();
        // The second pass stands for all. In the first, a carried variable and its first value,
        // which every layer may read too, have one name.
        let mut inner = renamed.clone();
        for ((first, passes), variable) in flow.carried.iter().zip(&variables) {
            body.push(Statement::whole(format!(
                "let mut {variable} = {};",
                rename(first, &renamed)
            )));
            inner.insert(passes[0], variable.to_string());
            renamed.insert(passes[run.count - 1], variable.to_string());
        }
        for (passes, (field, _)) in flow.weights.iter().zip(&layers.fields) {
            inner.insert(passes[1], format!("layer.{field}"));
        }
        let next: Vec<_> = flow.carried.iter().map(|(_, passes)| passes[1]).collect();
        let pass = block(
            copied(run.pass(1), &inner),
            &format!("{} = {};", tuple(&variables), tuple(&next)),
        );
        body.push(Statement::whole(format!("for layer in &self.{} {pass}", layers.name)));
        arrays.push(layers);
        done = run.all().end;
    }
    body.extend(copied(done..statements.len(), &renamed));
    (body, rename(tail, &renamed), arrays)
}

/// Moves what depends on no weight, such as a mask, out from among the first layer's statements.
fn weightless_first(statements: Vec<Statement>) -> Vec<Statement> {
    let mut weighted = HashSet::<Rc<str>>::new();
    let (mut first, rest): (Vec<_>, Vec<_>) = statements.into_iter().partition(|statement| {
        let has_weight =
            |name: &str| name.starts_with("self.") || name == RNG || weighted.contains(name);
        let is_weighted = mentions(&statement.code).any(has_weight);
        weighted.extend(statement.names.iter().filter(|_| is_weighted).cloned());
        !is_weighted
    });
    first.extend(rest);
    first
}

impl<'a> Search<'a> {
    fn new(statements: &'a [Statement], tail: &'a str, weights: &'a [Weight]) -> Self {
        let name = |(index, weight): (usize, &Weight)| (format!("self.{}", weight.name), index);
        let weight_indices: HashMap<_, _> = weights.iter().enumerate().map(name).collect();
        let (mut places, mut readers, mut numbers) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        let (mut reads, mut forms) = (Vec::new(), Vec::new());
        for (at, Statement { names, code, .. }) in statements.iter().enumerate() {
            let form = replaced(code, |name| match weight_indices.get(name) {
                Some(&index) => {
                    let Weight { stored, is_buffer, .. } = &weights[index];
                    Some(format!("{}{:?}{is_buffer}", stored.dtype, stored.sizes))
                }
                None => Some("#".into()),
            });
            let next = numbers.len();
            forms.push(*numbers.entry((form, names.len())).or_insert(next));
            reads.push(Vec::from_iter(mentions(code)));
            places.extend(names.iter().enumerate().map(|(slot, name)| (&**name, (at, slot))));
        }
        for (at, read) in reads.iter().chain([&Vec::from_iter(mentions(tail))]).enumerate() {
            read.iter().for_each(|&name| readers.entry(name).or_insert((at, at)).1 = at);
        }
        Self { statements, weights, weight_indices, reads, places, readers, forms }
    }

    /// The loop within `stretch` that saves the most statements, with the fewest carried variables.
    fn best(&self, stretch: Range<usize>) -> Option<(Run, Flow<'a>)> {
        // Each is a period, and a range in which every statement is like the one a period on.
        let mut runs = Vec::new();
        for period in 1..=LONGEST_LAYER.min(stretch.len() / 2) {
            let (mut start, end) = (stretch.start, stretch.end - period);
            for at in stretch.start..=end {
                if at == end || self.forms[at] != self.forms[at + period] {
                    let saved = (at - start) / period * period;
                    runs.extend((saved >= FEWEST_SAVED).then_some((
                        saved,
                        period,
                        start..at + period,
                    )));
                    start = at + 1;
                }
            }
        }
        runs.sort_by_key(|&(saved, period, _)| (std::cmp::Reverse(saved), period));
        runs.into_iter().take(TRIED_RUNS).find_map(|(_, period, range)| {
            let most = range.len() / period;
            (most.saturating_sub(1).max(2)..=most).rev().find_map(|count| {
                let starts = range.start..=range.end - count * period;
                let tried = starts.map(|start| Run { start, period, count });
                let sound = tried.filter_map(|run| Some((run, self.flow(run)?)));
                sound.min_by_key(|(_, flow)| flow.carried.len())
            })
        })
    }

    /// `None` unless one loop computes what the passes of `run` do.
    fn flow(&self, run: Run) -> Option<Flow<'a>> {
        let (mut flow, mut own_weights) = (Flow::default(), HashSet::new());
        let name_at = |at: usize, slot: usize| Some(&**self.statements.get(at)?.names.get(slot)?);
        let is_outer = |name: &str| self.places.get(name).is_none_or(|&(at, _)| at < run.start);
        for at in run.pass(0) {
            for position in 0..self.reads[at].len() {
                let in_pass = |pass: usize| self.reads[at + pass * run.period][position];
                let read: Vec<_> = (0..run.count).map(in_pass).collect();
                if read.iter().all(|&name| name == read[0] && is_outer(name)) {
                    continue;
                }
                if self.weight_indices.contains_key(read[1]) {
                    if !flow.weights.contains(&read) {
                        // A weight that is shared must stay one weight, or training would part it.
                        let is_own = |(pass, &name): (usize, &&'a str)| {
                            let ((first, last), pass) = (self.readers[name], run.pass(pass));
                            pass.contains(&first)
                                && pass.contains(&last)
                                && own_weights.insert(name)
                        };
                        read.iter().enumerate().all(is_own).then_some(())?;
                        flow.weights.push(read);
                    }
                    continue;
                }
                let &(bound, slot) = self.places.get(read[1]).filter(|(at, _)| *at >= run.start)?;
                let first = run.start + (bound - run.start) % run.period;
                let passes = (0..run.count).map(|pass| name_at(first + pass * run.period, slot));
                let passes: Vec<_> = passes.collect::<Option<_>>()?;
                if read == passes {
                    continue;
                }
                let ty = |name: &str| {
                    self.places.get(name).map(|&(at, slot)| self.statements[at].types.get(slot))
                };
                let keeps_type = ty(passes[0]).flatten().is_some()
                    && [read[0]]
                        .iter()
                        .chain(&passes)
                        .all(|name| ty(name).is_none_or(|own| Some(own) == ty(passes[0])));
                let is_carried = read[1..] == passes[..run.count - 1] && is_outer(read[0]);
                (is_carried && keeps_type && !passes.contains(&"_")).then_some(())?;
                match flow.carried.iter().find(|(_, known)| *known == passes) {
                    Some((first, _)) => (*first == read[0]).then_some(())?,
                    None => flow.carried.push((read[0], passes)),
                }
            }
        }
        let is_last =
            |name: &str| flow.carried.iter().any(|(_, passes)| passes[run.count - 1] == name);
        let escapes = |name: &Rc<str>| {
            self.readers.get(&**name).is_some_and(|&(_, last)| last >= run.all().end)
        };
        let mut bound = self.statements[run.all()].iter().flat_map(|statement| &statement.names);
        let is_closed = bound.all(|name| !escapes(name) || is_last(name));
        (is_closed && !flow.weights.is_empty() && !flow.carried.is_empty()).then_some(flow)
    }

    /// A field is named by what its weights' names share after the part that numbers the layer.
    fn layers(&self, flow: &Flow<'_>, name: String) -> Layers {
        let mut names = Names::default();
        let field = |passes: &Vec<&str>| {
            let indices: Vec<_> = passes.iter().map(|&name| self.weight_indices[name]).collect();
            let words = |pass: usize| Vec::from_iter(self.weights[indices[pass]].name.split('_'));
            let (first, second) = (words(0), words(1));
            let shared =
                first.iter().rev().zip(second.iter().rev()).take_while(|(a, b)| a == b).count();
            let kept = if shared == 0 { &first[..] } else { &first[first.len() - shared..] };
            (names.fresh_field(&kept.join("_")).to_string(), indices)
        };
        Layers { name, fields: flow.weights.iter().map(field).collect() }
    }
}
