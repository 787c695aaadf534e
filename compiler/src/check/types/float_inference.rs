//! Choosing between `f32` and `f64` for bare floats, `zeros` and the like, by how they are used.
//!
//! A body is checked from first to last, so such a value is made before its uses are seen. The
//! checker therefore guesses `f32`. Where an `f32` then meets an `f64`, it notes that, converts, and
//! goes on. Afterwards the IR shows which guesses are tied to those meetings, and the body is checked
//! again with `f64` for them. A body without such a meeting is checked once.

use crate::diagnostic::Loc;
use crate::ir::{DType, Edges, Graph, Node, Op, Region, Routine, Type, Value};
use proc_macro2::LineColumn;
use std::collections::{HashMap, HashSet};

/// Where a guess is made, and how many were made there before, as in an unrolled loop.
pub(crate) type Guess = (LineColumn, usize);

/// How many guesses have been made at each place.
pub(crate) type Counts = HashMap<LineColumn, usize>;

/// The guesses of one check of a body, and what it learns about them.
#[derive(Default)]
pub(crate) struct Floats {
    /// The guesses that are `f64` this time.
    wide: HashSet<Guess>,
    /// Whether an `f32` may meet an `f64`. If one does, the IR is only good for [`Self::widened`].
    is_tolerant: bool,
    pub counts: Counts,
    /// The values that are `f32` only by a guess.
    guessed_f32: Vec<(Guess, Value)>,
    /// The `f32` values that have met an `f64`, and those that are cast to it.
    needed_as_f64: Vec<Value>,
    cast_to_f64: Vec<Value>,
    /// Values that the user wrote as `f32`.
    written_as_f32: Vec<Value>,
    /// The results of casts, whose type says nothing of their operand's.
    cast_results: HashSet<Value>,
    /// Values that share a type although no instruction links them, as `x` and `ones_like(x)` do.
    alike: Vec<Vec<Value>>,
    /// Arguments and results of calls that suit either type.
    generic: HashSet<Value>,
}

/// The guesses that must be `f64`, and those that a cast only makes better so.
#[derive(Default)]
struct Widened {
    needed: Vec<Guess>,
    preferred: Vec<Guess>,
}

/// The state of inference over all checks of one body.
#[derive(Default)]
pub(crate) struct Inference {
    /// The guesses that must be `f64`, and those that only keep more digits so.
    needed: HashSet<Guess>,
    preferred: HashSet<Guess>,
    /// Set once the preferred guesses have led to a mistake.
    ignores_casts: bool,
}

impl Floats {
    /// The type for a float that has none, at `loc`. Pass what is made of it to [`Self::guessed`].
    pub fn guess(&mut self, loc: Loc) -> (Guess, DType) {
        let count = self.counts.entry(loc.first.start()).or_default();
        let guess = (loc.first.start(), *count);
        *count += 1;
        (guess, if self.wide.contains(&guess) { DType::F64 } else { DType::F32 })
    }

    pub fn guessed(&mut self, guess: Guess, nodes: &[Node]) {
        let nodes = nodes.iter().filter(|node| may_hold_f32(&node.ty()));
        self.guessed_f32.extend(nodes.map(|node| (guess, node.value)));
    }

    /// Whether these two types differ only for want of a better guess, as far as is known yet.
    pub fn tolerates(&self, a: DType, b: DType) -> bool {
        self.is_tolerant && !self.guessed_f32.is_empty() && a != b && a.is_float() && b.is_float()
    }

    /// `node` as `dtype` if that is tolerated, or else as it is.
    pub fn reconciled<'g>(&mut self, node: Node<'g>, dtype: DType) -> Node<'g> {
        if !self.tolerates(node.dtype(), dtype) {
            return node;
        }
        let converted = node.cast(dtype);
        self.need_as_f64(if dtype == DType::F32 { converted } else { node });
        converted
    }

    /// Notes that a tensor or a list of `f32` is needed as `f64`.
    pub fn need_as_f64(&mut self, node: Node) {
        self.needed_as_f64.extend(Some(node.value).filter(|_| !self.guessed_f32.is_empty()));
    }

    /// `node as dtype`, as the user wrote it.
    pub fn cast<'g>(&mut self, node: Node<'g>, dtype: DType) -> Node<'g> {
        match (node.dtype(), dtype) {
            (DType::F32, DType::F64) => self.cast_to_f64.push(node.value),
            (DType::F32, DType::F32) if !self.guessed_f32.is_empty() && node.number().is_none() => {
                let result = node.assume(&node.shape());
                self.cast_results.insert(result.value);
                return result;
            }
            _ => {}
        }
        node.cast(dtype)
    }

    pub fn note_alike(&mut self, nodes: &[Node]) {
        self.alike.extend((!self.guessed_f32.is_empty()).then(|| Node::values(nodes)));
    }

    /// Notes that these values have the type `T` of one call.
    pub fn note_generic(&mut self, nodes: &[Node]) {
        self.note_alike(nodes);
        self.generic.extend(nodes.iter().map(|node| node.value));
    }

    /// Notes that the user wrote the type of these values.
    pub fn note_written(&mut self, nodes: &[Node]) {
        self.written_as_f32.extend(nodes.iter().map(|node| node.value));
    }

    /// Finds the guesses that are tied to an `f64`. `results` are the body's.
    fn widened(&self, graph: &Graph, body: &Region, results: &[Value]) -> Widened {
        if self.guessed_f32.is_empty()
            || (self.needed_as_f64.is_empty() && self.cast_to_f64.is_empty())
        {
            return Default::default();
        }
        // A cast alone must not change the type of a result, or the random numbers that are drawn.
        let (mut ties, mut written, mut observable) =
            (Edges::default(), self.written_as_f32.clone(), results.to_vec());
        let may_widen = |value: &Value| may_hold_f32(&graph.type_of(*value));
        let mut tie = |values: &[Value]| {
            let values: Vec<_> = values.iter().copied().filter(may_widen).collect();
            for pair in values.windows(2) {
                ties.add(pair[0], pair[1]);
                ties.add(pair[1], pair[0]);
            }
        };
        self.alike.iter().for_each(|values| tie(values));
        body.walk(&mut |instruction| {
            let (inputs, outputs) = (&instruction.inputs[..], &instruction.outputs[..]);
            match &instruction.op {
                Op::Alias if self.cast_results.contains(&outputs[0]) => return,
                Op::Call(..) | Op::Apply => {
                    let all = inputs.iter().chain(outputs);
                    let is_fixed = |value: &&Value| {
                        graph.type_of(**value) != Type::List && !self.generic.contains(value)
                    };
                    written.extend(all.clone().filter(is_fixed));
                    observable.extend(all);
                }
                Op::Gradient(_) => {
                    inputs[1..].iter().zip(outputs).for_each(|(&x, &g)| tie(&[x, g]))
                }
                Op::Routine(Routine::Uniform | Routine::Normal | Routine::Gamma) => {
                    observable.extend(outputs)
                }
                Op::If | Op::Loop | Op::Print(..) | Op::Fail(..) => {}
                _ => tie(&[inputs, outputs].concat()),
            }
            instruction.successions(graph).into_iter().for_each(|(new, old)| tie(&[new, old]));
        });
        let (written, observable) = (ties.closure(&written), ties.closure(&observable));
        let guesses = |sources: &[Value], is_free: &dyn Fn(&Value) -> bool| {
            let tied = ties.closure(sources);
            let widens = |value| tied.contains(value) && !written.contains(value) && is_free(value);
            self.guessed_f32
                .iter()
                .filter(|(_, value)| widens(value))
                .map(|(guess, _)| *guess)
                .collect()
        };
        Widened {
            needed: guesses(&self.needed_as_f64, &|_| true),
            preferred: guesses(&self.cast_to_f64, &|value| !observable.contains(value)),
        }
    }
}

/// Whether it is of `f32`, or may hold some.
fn may_hold_f32(ty: &Type) -> bool {
    *ty == Type::List || ty.dtype() == Some(DType::F32)
}

impl Inference {
    pub fn floats(&self, is_tolerant: bool) -> Floats {
        Floats { wide: &self.needed | &self.preferred, is_tolerant, ..Floats::default() }
    }

    /// How to check the body again, unless the check that gave `floats` stands. `results` is `None`
    /// if that found a mistake.
    pub fn next(
        &mut self,
        graph: &Graph,
        floats: &Floats,
        body: &Region,
        results: Option<&[Value]>,
    ) -> Option<Floats> {
        if floats.is_tolerant {
            let known = self.needed.len() + self.preferred.len();
            let Widened { needed, preferred } =
                floats.widened(graph, body, results.unwrap_or_default());
            self.needed.extend(needed);
            self.preferred.extend(preferred.into_iter().filter(|_| !self.ignores_casts));
            let has_learned = self.needed.len() + self.preferred.len() > known;
            // A meeting that no guess explains is a mistake, which a strict check words. But
            // another mistake may have cut the IR short, and so is reported first.
            if has_learned || (results.is_some() && !floats.needed_as_f64.is_empty()) {
                return Some(self.floats(has_learned));
            }
        }
        if results.is_none() && !self.preferred.is_empty() {
            *self = Self { ignores_casts: true, ..Self::default() };
            return Some(self.floats(true));
        }
        None
    }
}
