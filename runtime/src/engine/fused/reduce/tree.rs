//! Running a planned reduction.
//!
//! The results are cut into *groups*. The tiles of a group's terms are the leaves of a binary tree,
//! and combine pairwise. Threads share the groups and, if those are few, the branches of each tree.
//! The tree is the same however many branches become tasks, and so are the bits of the result.

use super::plan::{COMPUTED_BYTES, PARTIAL_BYTES, ReduceMethod, ReducePlan};
use super::{Partial, Reduce, TermRows};
use crate::engine::array::{OUT, Patch, Spans, Transfer};
use crate::engine::cpu::CACHE_LINE;
use crate::engine::cpu::non_temporal::overflow_cache;
use crate::engine::fused::Aligned;
use crate::engine::fused::tile::TilePacker;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Site, threads};
use std::mem::MaybeUninit;
use std::ops::Range;

type PartialMemory = MaybeUninit<Aligned<PARTIAL_BYTES>>;

pub(super) struct ReduceTree<'a> {
    pub plan: &'a ReducePlan,
    pub reduce: &'a Reduce<'a>,
    pub target: &'a Array<'a>,
    /// Whether results are added to the target, rather than written.
    pub adds: bool,
}

/// The two branches of the tree over these leaves.
fn halves(Range { start, end }: Range<usize>) -> [Range<usize>; 2] {
    let middle = start + (end - start) / 2;
    [start..middle, middle..end]
}

impl ReduceTree<'_> {
    /// # Safety
    /// As for [`Reduce::run`], and the plan must be for this reduction and target.
    pub unsafe fn run(&self, nanoseconds: usize) {
        let ReducePlan { nest, outer, reduced, inner, format, .. } = self.plan;
        let bytes = self.partial_bytes();
        assert!(bytes <= PARTIAL_BYTES, "a tile's results fit their buffer");
        let groups = nest.tiles(outer.clone()) * nest.tiles(inner.clone());
        let leaves = nest.tiles(reduced.clone());
        // There are twice as many branches as tasks, since the threads may not divide the groups.
        let depth = match threads::task_count(nanoseconds) {
            1 => 0,
            tasks => (2 * tasks).div_ceil(groups).next_power_of_two().min(leaves).ilog2(),
        };
        // Without memory for the branches, the groups alone are shared.
        let allocate =
            || Scratch::with_capacity((groups << depth) * bytes, &Site::library("reduce"));
        let branches: Option<Scratch<u8>> = if depth > 0 { allocate().ok() } else { None };
        let depth = if branches.is_some() { depth } else { 0 };
        let stored = |task: usize| Some(branches.as_ref()?.data().wrapping_add(task * bytes));
        let prefetches = self.streams_from_memory();
        threads::for_ranges(groups << depth, nanoseconds, &|tasks| {
            TilePacker::with(nest, self.reduce.inputs, format, |packer| {
                packer.args.prefetches = prefetches;
                let mut memory = PartialMemory::uninit();
                for task in tasks {
                    // The low bits of a task's number are its path from the root.
                    let descend = |leaves, level: u32| halves(leaves)[task >> level & 1].clone();
                    let own_leaves = (0..depth).rev().fold(0..leaves, descend);
                    let partial = self.partial(stored(task).unwrap_or(memory.as_mut_ptr().cast()));
                    let mut patch = self.locate(task >> depth);
                    // SAFETY: each task has a leaf and a partial, and each group its own results.
                    unsafe {
                        if let Some(stride) = self.stride_for_registers(&patch, leaves) {
                            let out = nest.address(&patch, OUT, self.target);
                            self.sum_in_registers(packer, &mut patch, 0, out, stride);
                            continue;
                        }
                        self.branch(packer, &mut patch, own_leaves, partial);
                        if depth == 0 {
                            self.store(&patch, partial);
                        }
                    }
                }
            });
        });
        let Some(branches) = &branches else { return };
        let partial = |task: usize| self.partial(branches.data().wrapping_add(task * bytes));
        let merging = threads::loop_nanoseconds(groups << depth, 0, 2 * bytes);
        threads::for_each(groups, merging, &|group| {
            let (patch, tasks) = (self.locate(group), group << depth..(group + 1) << depth);
            let results = self.results(&patch);
            // SAFETY: every partial has been written, and each group has its own part of the target.
            unsafe {
                for gap in (0..depth).map(|level| 1 << level) {
                    for left in tasks.clone().step_by(2 * gap) {
                        (self.reduce.folder.merge)(partial(left), partial(left + gap), results);
                    }
                }
                self.store(&patch, partial(tasks.start));
            }
        });
    }

    /// Whether each tile goes on where the last one ended, in inputs that the caches cannot hold.
    fn streams_from_memory(&self) -> bool {
        let Reduce { inputs, shape, .. } = *self.reduce;
        let is_in_order = |input: &&Array<'_>| {
            input.layout().len() == 1 || (input.shape() == shape && input.layout().is_row_major())
        };
        self.plan.method == ReduceMethod::Rows
            && overflow_cache(inputs.iter().copied().map(Array::bytes))
            && inputs.iter().all(is_in_order)
    }

    #[inline]
    fn locate(&self, group: usize) -> Patch {
        let (ReducePlan { nest, outer, inner, .. }, mut patch) = (self.plan, Patch::default());
        let outer_tile = nest.locate(inner.clone(), group, &mut patch);
        nest.locate(outer.clone(), outer_tile, &mut patch);
        patch
    }

    /// The results of the patch's group, padding included.
    fn results(&self, patch: &Patch) -> usize {
        let ReducePlan { outer, inner, format, .. } = self.plan;
        patch.len(outer.clone()) * patch.len(inner.clone()).max(format.padded_cols)
    }

    /// The bytes of a whole group's results. An argmax or argmin has its indices in the second half.
    fn partial_bytes(&self) -> usize {
        let ReducePlan { nest, outer, inner, format, .. } = self.plan;
        let cols = nest.tile_len(inner.clone()).max(format.padded_cols);
        let width =
            if self.reduce.is_arg() { 2 * size_of::<i64>() } else { self.reduce.dtype().width() };
        (nest.tile_len(outer.clone()) * cols * width).next_multiple_of(CACHE_LINE)
    }

    fn partial(&self, memory: *mut u8) -> Partial {
        Partial { values: memory, indices: memory.wrapping_add(self.partial_bytes() / 2).cast() }
    }

    /// The target's stride between rows, if the kernel can store its accumulators straight there.
    fn stride_for_registers(&self, patch: &Patch, leaves: usize) -> Option<isize> {
        let ReducePlan { nest, outer, inner, method, format, .. } = self.plan;
        let fits = *method == ReduceMethod::Registers
            && leaves == 1
            && !self.adds
            && patch.extents[inner.start] == format.padded_cols
            && nest.loops[inner.start].strides[OUT] == 1;
        if fits { nest.stride(outer.clone(), OUT, 0) } else { None }
    }

    /// Reduces these leaves of the patch's group into `out`.
    ///
    /// # Safety
    /// There must be at least one leaf, and `out` must be an exclusive [`Self::partial`].
    unsafe fn branch(
        &self,
        packer: &mut TilePacker,
        patch: &mut Patch,
        leaves: Range<usize>,
        out: Partial,
    ) {
        // SAFETY: neither half is empty, and `run` has checked that a partial fits its memory.
        unsafe {
            if leaves.len() > 1 {
                let (mut memory, [first, second]) = (PartialMemory::uninit(), halves(leaves));
                let later = self.partial(memory.as_mut_ptr().cast());
                self.branch(packer, patch, first, out);
                self.branch(packer, patch, second, later);
                (self.reduce.folder.merge)(out, later, self.results(patch));
            } else if self.plan.method == ReduceMethod::Registers {
                let stride = self.plan.format.padded_cols as isize;
                self.sum_in_registers(packer, patch, leaves.start, out.values, stride);
            } else {
                self.fold_leaf(packer, patch, leaves.start, out);
            }
        }
    }

    /// # Safety
    /// The leaf must exist, and `out` must be an exclusive [`Self::partial`].
    #[inline(never)]
    unsafe fn fold_leaf(
        &self,
        packer: &mut TilePacker,
        patch: &mut Patch,
        leaf: usize,
        out: Partial,
    ) {
        let ReducePlan { nest, reduced, method, .. } = self.plan;
        nest.locate(reduced.clone(), leaf, patch);
        let (terms, results) = (patch.len(reduced.clone()), self.results(patch));
        let (fold, rows, mut cols) = match method {
            ReduceMethod::Rows => (self.reduce.folder.rows, results, terms),
            _ => (self.reduce.folder.columns, terms, results),
        };
        let first = if reduced.is_empty() { 0 } else { patch.starts[reduced.start] };
        let mut computed = MaybeUninit::<Aligned<COMPUTED_BYTES>>::uninit();
        // SAFETY: the patch is a tile of the nest, and its terms are computed or packed in full.
        unsafe {
            packer.load(patch);
            let args = &mut packer.args;
            let (start, stride) = if let Some(kernel) = self.reduce.kernel {
                let bytes = rows * cols * kernel.signature.output.width();
                assert!(bytes <= COMPUTED_BYTES, "a tile's terms fit their buffer");
                let is_by_rows = *method == ReduceMethod::Rows && args.rows == rows;
                let partial_sums =
                    kernel.add_up(is_by_rows.then_some(self.reduce.folder.reduction), args);
                args.out = computed.as_mut_ptr().cast();
                args.out_row = partial_sums.unwrap_or(args.cols) as isize;
                cols = partial_sums.unwrap_or(cols);
                kernel.run(args);
                (args.out.cast_const(), cols as isize)
            } else {
                // A tile that was flattened has one row, in which the terms are contiguous.
                let input = args.inputs[0].assume_init();
                (input.start, if args.rows == rows { input.row } else { cols as isize })
            };
            fold(&TermRows { start, stride, rows, cols, first }, out);
        }
    }

    /// # Safety
    /// The leaf must exist, and `out` must be exclusive for rows of accumulators `stride` apart.
    unsafe fn sum_in_registers(
        &self,
        packer: &mut TilePacker,
        patch: &mut Patch,
        leaf: usize,
        out: *mut u8,
        stride: isize,
    ) {
        let ReducePlan { nest, reduced, .. } = self.plan;
        nest.locate(reduced.clone(), leaf, patch);
        // SAFETY: the format pads the inputs to the width of the accumulators.
        unsafe {
            packer.load(patch);
            (packer.args.out, packer.args.out_row) = (out, stride);
            packer.args.depth = patch.len(reduced.clone());
            self.reduce.kernel.expect("a kernel that sums").run(&packer.args);
        }
    }

    /// Moves a group's results to the target.
    ///
    /// # Safety
    /// The partial must hold them, and nothing else may use that part of the target.
    unsafe fn store(&self, patch: &Patch, partial: Partial) {
        let ReducePlan { nest, outer, inner, format, .. } = self.plan;
        let (mut spans, mut len) = (Spans::default(), 1);
        for at in outer.clone().chain(inner.clone()).rev() {
            spans.wrap(patch.extents[at], [len as isize, nest.loops[at].strides[OUT]]);
            len = (len * patch.extents[at]).max(format.padded_cols);
        }
        let from = if self.reduce.is_arg() { partial.indices.cast() } else { partial.values };
        let to = nest.address(patch, OUT, self.target);
        let transfer = if self.adds { Transfer::add } else { Transfer::copy };
        // SAFETY: the partial is row-major in the order of these loops.
        unsafe { transfer(self.target.dtype()).run(from, to, &mut spans) }
    }
}
