//! Where each array and list is read for the last time.
//!
//! It is released there. That returns its buffer to the pool while it is still in cache, and lets a
//! kernel that holds the only reference write in place.

use crate::ir::{Graph, Instruction, Op, Part, Region, Storage, Value};
use std::collections::{BTreeSet, HashSet};

/// The last uses in one region.
pub(crate) struct Liveness {
    /// What the region owns from its start, and never reads.
    pub unused: BTreeSet<Value>,
    /// One for each instruction.
    pub instructions: Vec<LastUses>,
    pub results: LastUses,
}

#[derive(Default)]
pub(crate) struct LastUses {
    /// The values that nothing reads after this instruction.
    pub dying: BTreeSet<Value>,
    /// Those of them that it reads only once, and so may take by value.
    pub movable: HashSet<Value>,
    /// Its outputs that nothing reads.
    pub unused: Vec<Value>,
    /// One for each of its regions. Each arm of an `If` owns what dies at that `If`.
    pub regions: Vec<Liveness>,
}

impl Liveness {
    /// The region releases what it defines, and the values in `owned`.
    pub(super) fn of(graph: &Graph, region: &Region, owned: &[Value]) -> Self {
        let (users, end) = (region.users(), region.instructions.len());
        let mut unused = BTreeSet::new();
        let mut steps: Vec<_> = (0..=end).map(|_| LastUses::default()).collect();
        let defined = region.instructions.iter().enumerate().flat_map(|(position, instruction)| {
            instruction.outputs.iter().map(move |&output| (output, Some(position)))
        });
        for (value, defined_at) in owned.iter().map(|&value| (value, None)).chain(defined) {
            if !matches!(Storage::of(&graph.type_of(value)), Storage::Array | Storage::List) {
                continue;
            }
            match (users.get(&value).and_then(|users| users.split_last()), defined_at) {
                (Some((&last, earlier)), _) => {
                    steps[last].dying.insert(value);
                    steps[last].movable.extend((earlier.last() != Some(&last)).then_some(value));
                }
                (None, Some(position)) => steps[position].unused.push(value),
                (None, None) => _ = unused.insert(value),
            }
        }
        for (step, instruction) in steps.iter_mut().zip(&region.instructions) {
            let inner =
                |inner| Self::of(graph, inner, &owned_inside(instruction, inner, &step.dying));
            step.regions = instruction.regions.iter().map(inner).collect();
        }
        let results = steps.pop().expect("there is one more than there are instructions");
        Self { unused, instructions: steps, results }
    }
}

/// What a region of this instruction owns when it starts.
fn owned_inside(instruction: &Instruction, region: &Region, dying: &BTreeSet<Value>) -> Vec<Value> {
    match &instruction.op {
        Op::If => dying.iter().copied().collect(),
        // All blocks of rows share the packed weights.
        Op::Rows(rows) => (region.parameters.iter().zip(&rows.parts))
            .filter_map(|(&parameter, part)| matches!(part, Part::Cut { .. }).then_some(parameter))
            .collect(),
        _ => region.parameters.clone(),
    }
}
