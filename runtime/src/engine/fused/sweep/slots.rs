//! The arrays that a sweep's passes share, checked against what each pass says of itself.

use super::pass::{Pass, Signature};
use super::sink::Role;
use crate::engine::array::MAX_INPUTS;
use crate::engine::fused::Reduction;
use crate::engine::fused::tile::append_type;
use crate::engine::{Array, DType, Out};
use arrayvec::ArrayVec;
use std::ops::Range;

/// The most passes and slots that a sweep can have.
const MAX_PASSES: usize = shapewise_macros::capacity!(MAX_PASSES);
pub(super) const MAX_SLOTS: usize = shapewise_macros::capacity!(MAX_SLOTS);

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub dtype: DType,
    /// Whether passes see an element for each column, rather than one a row.
    pub wide: bool,
}

pub(super) struct Checked<'a> {
    pub pass: &'a Pass<'a>,
    pub signature: &'static Signature,
    pub cost: usize,
    pub in_place: bool,
}

#[derive(Default)]
pub(super) struct Program<'a> {
    pub passes: ArrayVec<Checked<'a>, MAX_PASSES>,
    pub slots: ArrayVec<Slot, MAX_SLOTS>,
    /// Whether any rows are folded.
    pub folds: bool,
    /// The outs that fold columns, as slots.
    pub down: ArrayVec<(usize, Reduction), MAX_SLOTS>,
    /// A bit for each slot that some pass reads.
    pub read: u64,
}

impl<'a> Program<'a> {
    /// Panics unless each pass reads only what exists by then, as what it is, and each out is
    /// filled. `old` gives, for each out, a bit for the input that it replaces.
    #[inline]
    pub fn check(
        &mut self,
        passes: &'a [Pass<'a>],
        shape: &[usize],
        inputs: &[&Array<'_>],
        (outs, old): (&[Out<'_>], &[u64]),
    ) {
        self.slots.extend(inputs.iter().map(|input| Slot { dtype: input.dtype(), wide: false }));
        let count = passes.iter().map(|pass| pass.writes.len()).sum::<usize>();
        assert!(inputs.len() <= MAX_INPUTS && count >= outs.len());
        self.slots.extend((0..count).map(|_| Slot { dtype: DType::Bool, wide: false }));
        let rows: usize = shape[..shape.len() - 1].iter().product();
        let (mut readable, mut written, mut held) = ((1u64 << inputs.len()) - 1, 0u64, 0u64);
        for pass in passes {
            let (signature, cost) = pass.describe();
            let (mut types, mut read, mut replaced) = (0, 0u64, 0);
            for (position, &slot) in pass.reads.iter().enumerate() {
                let (own, wide) =
                    (&mut self.slots[slot as usize], signature.held >> position & 1 == 0);
                own.wide |= wide && usize::from(slot) < inputs.len();
                assert!(own.wide == wide, "a slot is read as what it is");
                held |= u64::from(!wide) << slot;
                (types, read) = (append_type(types, own.dtype), read | 1 << slot);
            }
            assert!(pass.reads.len() <= MAX_INPUTS && types == signature.inputs, "a pass's inputs");
            assert!(read & !readable == 0, "a pass reads what exists");
            assert_eq!(pass.writes.len(), signature.results.iter().flatten().count());
            for (&slot, &(dtype, role)) in
                pass.writes.iter().zip(signature.results.iter().flatten())
            {
                let slot = usize::from(slot);
                assert!(slot >= inputs.len() && written >> slot & 1 == 0, "one write to a slot");
                let (out, wide) = (outs.get(slot - inputs.len()), role != Role::Across);
                let fits = |target: &Out<'_>| match role {
                    Role::Keep => target.shape() == shape,
                    Role::Across => target.layout().len() == rows,
                    Role::Down(_) => target.layout().len() == shape[shape.len() - 1],
                };
                assert!(out.is_none_or(|target| target.dtype() == dtype && fits(target)));
                let old = old.get(slot - inputs.len()).copied().unwrap_or(0);
                assert!(role == Role::Keep || old == 0, "a fold replaces nothing");
                if let Role::Down(reduction) = role {
                    assert!(out.is_some(), "only the caller sees the fold of a column");
                    self.down.push((slot, reduction));
                } else {
                    readable |= 1 << slot;
                }
                self.slots[slot] = Slot { dtype, wide };
                (written, replaced, self.folds) =
                    (written | 1 << slot, replaced | old, self.folds || !wide);
            }
            readable &= !replaced;
            self.read |= read;
            self.passes.push(Checked { pass, signature, cost, in_place: read & replaced != 0 });
        }
        for (_, input) in inputs.iter().enumerate().filter(|(slot, _)| held >> slot & 1 != 0) {
            let steady = input.shape().iter().rev().take(if self.folds { 1 } else { usize::MAX });
            assert!(steady.into_iter().all(|&size| size == 1), "a held input is steady");
        }
    }

    /// Roughly, the vector instructions for each element.
    #[inline]
    pub fn cost(&self) -> usize {
        self.passes.iter().map(|pass| pass.cost + 1).sum()
    }

    /// Whether every pass has a loop for turned batches.
    #[inline]
    pub fn can_turn(&self) -> bool {
        self.folds && self.down.is_empty() && self.passes.iter().all(|own| own.signature.turns)
    }

    /// Whether these slots are stored, and none is folded.
    pub fn stores_only(&self, slots: Range<usize>) -> bool {
        self.slots[slots].iter().all(|slot| slot.wide) && self.down.is_empty()
    }
}
