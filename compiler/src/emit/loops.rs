//! Loops. One that works only on the stack is plain Rust, which chooses its vector instructions once.

use super::body::Body;
use super::small::needs_vectors;
use super::small_parts::Access;
use crate::ir::{DType, Instruction, Op, Region, Storage, Type, Value};
use crate::plan::LastUses;
use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

/// A longer loop would be slow to compile for each level of vector instructions. Its runs then choose
/// for themselves, which costs little beside so much work.
const MAX_VECTORIZED: usize = 1000;

impl Body<'_, '_> {
    pub fn repetition(&mut self, instruction: &Instruction, uses: &LastUses) {
        let indexed = self.open_indexers(&instruction.regions[0]);
        if !self.is_vectorized && self.is_worth_vectorizing(instruction) {
            self.vectorized_passes(instruction, uses);
        } else {
            self.passes(instruction, uses);
        }
        indexed.iter().for_each(|array| _ = self.opened.remove(array));
    }

    /// Opens each array from outside the body that it reads small parts of, and returns those.
    fn open_indexers(&mut self, body: &Region) -> BTreeSet<Value> {
        let (outer, mut arrays) = (HashSet::<&Value>::from_iter(body.captured()), BTreeSet::new());
        body.walk(&mut |instruction| {
            let source = self.part_source(instruction).filter(|source| outer.contains(source));
            arrays.extend(source.filter(|&source| self.storage(source) == Storage::Array));
        });
        arrays.retain(|array| !self.opened.contains_key(array));
        for &array in &arrays {
            self.line(format!("let e{} = {}", array.0, self.indexer(array)));
            self.opened.insert(array, Access::Indexer);
        }
        arrays
    }

    /// Whether it holds no array but through `opened`, and has work that newer instructions speed up.
    fn is_worth_vectorizing(&self, repetition: &Instruction) -> bool {
        let is_plain = |value: &Value| {
            !matches!(self.storage(*value), Storage::Array | Storage::List)
                || self.small_lists.contains_key(value)
        };
        let (mut is_on_stack, mut gains, mut length) =
            (repetition.inputs.iter().all(is_plain), false, 0);
        repetition.regions[0].walk(&mut |instruction| {
            let Instruction { op, inputs, outputs, regions, .. } = instruction;
            let is_part = matches!(op, Op::Store(_)) || self.part_source(instruction).is_some();
            let mut values = inputs[usize::from(is_part)..].iter().chain(outputs);
            is_on_stack &=
                values.all(is_plain) && regions.iter().flat_map(|r| &r.results).all(is_plain);
            gains |= needs_vectors(op) || matches!(op, Op::Kernel(kernel) if kernel.needs_fma());
            length += 1;
        });
        let carries_plainly =
            repetition.regions[0].results.iter().chain(&repetition.outputs).all(is_plain);
        is_on_stack && carries_plainly && gains && length <= MAX_VECTORIZED
    }

    /// The closure takes its variables by value, so that LLVM knows that no store changes them.
    fn vectorized_passes(&mut self, instruction: &Instruction, uses: &LastUses) {
        let captured = instruction.regions[0].captured().iter();
        let reborrow = |value: &Value| match (self.opened.get(value), self.storage(*value)) {
            (Some(Access::Slice), _) => Some(format!("let e{0} = &mut *e{0};", value.0)),
            (_, Storage::Generator) => Some(format!("let v{0} = &mut *v{0};", value.0)),
            (_, Storage::List)
                if !self.movable.contains(value) || !instruction.inputs.contains(value) =>
            {
                Some(format!("let v{0} = &v{0};", value.0))
            }
            _ => None,
        };
        let reborrows: BTreeSet<_> =
            captured.clone().chain(&instruction.inputs).filter_map(reborrow).collect();
        // A small argument is copied, so that it can stay in registers.
        let copy = |value: &Value| format!("let v{0} = &{{ *v{0} }};", value.0);
        let copies: BTreeSet<_> =
            captured.filter(|x| self.referenced.contains(x)).map(copy).collect();
        let (before, could_fail) = (std::mem::take(&mut self.code), self.can_fail.replace(false));
        self.is_vectorized = true;
        self.passes(instruction, uses);
        self.is_vectorized = false;
        self.vector_runs += 1;
        let (passes, outputs) =
            (std::mem::replace(&mut self.code, before), self.names(&instruction.outputs));
        let (result, ending) = match self.can_fail.replace(could_fail || self.can_fail.get()) {
            true => (format!("rt::Result::Ok(({outputs}))"), "?"),
            false => (format!("({outputs})"), ""),
        };
        let [reborrows, copies] = [reborrows, copies].map(String::from_iter);
        self.line(format!(
            "let ({outputs}) = {{ {reborrows} rt::vectorized(#[inline(always)] move |m| {{ {copies} {passes} {result} }}){ending} }}"
        ));
    }

    fn passes(&mut self, instruction: &Instruction, uses: &LastUses) {
        let Instruction { inputs, outputs, regions, site, .. } = instruction;
        let body = &regions[0];
        let (index, carried) = (body.parameters[0], &body.parameters[1..]);
        for (&parameter, &start) in carried.iter().zip(&inputs[2..]) {
            let start = self.converted(start, &self.graph.type_of(parameter));
            self.line(format!("let mut {} = {start}", self.name(parameter)));
        }
        let dying = std::mem::take(&mut self.dying);
        let _ = writeln!(
            self.code,
            "for {} in {}..{} {{ let next = {{",
            self.name(index),
            self.name(inputs[0]),
            self.name(inputs[1])
        );
        let types = [vec![Type::scalar(DType::Bool)], self.types(carried)].concat();
        let results = self.region(body, &uses.regions[0], &types);
        let _ = writeln!(
            self.code,
            "({results}) }}; let go_on; (go_on, {}) = next; if !go_on {{ break; }} }}",
            self.names(carried)
        );
        self.site = site.clone();
        for (&parameter, &output) in carried.iter().zip(outputs) {
            self.dying = [parameter]
                .into_iter()
                .filter(|&parameter| !self.storage(parameter).is_on_stack())
                .collect();
            self.movable = HashSet::from([parameter]);
            let end = self.converted(parameter, &self.graph.type_of(output));
            self.line(format!("let {} = {end}", self.name(output)));
            self.release();
        }
        self.dying = dying;
    }
}
