//! Running a planned reduction: tiles are the leaves of a tree, and join pairwise.

use super::feed::{Aligned, Feed};
use super::fold::{Fold, Grid, Partial};
use super::plan::{COMPUTED_BYTES, Direction, Plan, RESULTS, Terms};
use crate::engine::array::{OUT, Patch, Spans, Transfer};
use crate::engine::threads::is_worth_sharing;
use crate::engine::{Array, threads};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Room for a tile's results: a value and an index of 8 bytes each.
const PARTIAL_BYTES: usize = RESULTS * 16;
/// Room for the results of all the branches that threads share.
const BRANCH_BYTES: usize = 128 << 10;
const MOST_BRANCHES: usize = 64;

type PartialMemory = MaybeUninit<Aligned<PARTIAL_BYTES>>;

/// Memory that threads write disjoint parts of.
#[derive(Clone, Copy)]
pub(super) struct Shared(pub *mut u8);

// SAFETY: it is only an address; whoever writes through it shows that the write is exclusive.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn at(&self, bytes: usize) -> *mut u8 {
        self.0.wrapping_add(bytes)
    }
}

/// One reduction, ready to run.
pub(super) struct Tree<'a> {
    pub plan: &'a Plan,
    pub terms: &'a Terms<'a>,
    pub fold: Fold,
    pub target: &'a Array<'a>,
    /// Whether results are added to the target, rather than written.
    pub adds: bool,
}

impl Tree<'_> {
    /// # Safety
    /// The plan must be for these terms and this target, which must be exclusive, of the results'
    /// type, initialised if this `adds`, and must not overlap itself along kept axes.
    pub unsafe fn run(&self, nanoseconds: usize) {
        let Plan { nest, before, reduced, after, demand, .. } = self.plan;
        let groups = nest.tiles(before.clone()) * nest.tiles(after.clone());
        let leaves = nest.tiles(reduced.clone());
        if groups < leaves.min(MOST_BRANCHES) && is_worth_sharing(nanoseconds / groups) {
            // SAFETY: the caller's promise is passed on.
            return (0..groups)
                .for_each(|group| unsafe { self.branch(group, nanoseconds / groups) });
        }
        let in_place = !self.adds && self.results_are_dense();
        threads::for_ranges(groups, nanoseconds, &|groups| {
            Feed::with(nest, self.terms.inputs, demand, |feed| {
                let (mut patch, mut memory) = (Patch::default(), PartialMemory::uninit());
                for group in groups {
                    self.locate(group, &mut patch);
                    let mut partial = self.partial(memory.as_mut_ptr().cast());
                    let out = nest.address(&patch, OUT, self.target);
                    // SAFETY: each group of results has its own part of the target.
                    unsafe {
                        if let Some(stride) = self.registers_stride(&patch, leaves) {
                            self.accumulate(feed, &mut patch, 0, out, stride);
                            continue;
                        }
                        if in_place && self.terms.searches {
                            partial.indices = out.cast();
                        } else if in_place {
                            partial.values = out;
                        }
                        self.join(feed, &mut patch, 0..leaves, partial);
                        if !in_place {
                            self.store(&patch, partial);
                        }
                    }
                }
            });
        });
    }

    /// Shares the terms of one group of results among threads.
    #[inline(never)]
    unsafe fn branch(&self, group: usize, nanoseconds: usize) {
        let Plan { nest, reduced, demand, .. } = self.plan;
        let mut memory = MaybeUninit::<Aligned<BRANCH_BYTES>>::uninit();
        let memory = Shared(memory.as_mut_ptr().cast());
        let bytes =
            self.values_bytes() + if self.terms.searches { 8 * self.most_results() } else { 0 };
        let (leaves, bytes) = (nest.tiles(reduced.clone()), bytes.next_multiple_of(64));
        let branches = 1 << leaves.min(MOST_BRANCHES).min(BRANCH_BYTES / bytes).ilog2();
        let partial = |branch: usize| self.partial(memory.at(branch * bytes));
        let first_leaf =
            |branch: usize| (leaves as u128 * branch as u128 / branches as u128) as usize;
        threads::for_ranges(branches, nanoseconds, &|some| {
            Feed::with(nest, self.terms.inputs, demand, |feed| {
                let mut patch = Patch::default();
                self.locate(group, &mut patch);
                for branch in some {
                    let leaves = first_leaf(branch)..first_leaf(branch + 1);
                    // SAFETY: each branch has its own part of the memory.
                    unsafe { self.join(feed, &mut patch, leaves, partial(branch)) };
                }
            });
        });
        let mut patch = Patch::default();
        self.locate(group, &mut patch);
        // SAFETY: every branch has been written, and the caller vouches for the target.
        unsafe {
            for gap in (0..branches.ilog2()).map(|level| 1 << level) {
                for left in (0..branches).step_by(2 * gap) {
                    (self.fold.merge)(partial(left), partial(left + gap), self.results(&patch));
                }
            }
            self.store(&patch, partial(0));
        }
    }

    fn locate(&self, group: usize, patch: &mut Patch) {
        let Plan { nest, before, after, .. } = self.plan;
        nest.locate(before.clone(), nest.locate(after.clone(), group, patch), patch);
    }

    /// The values in a partial for this patch, padding included.
    fn results(&self, patch: &Patch) -> usize {
        let Plan { before, after, demand, .. } = self.plan;
        patch.len(before.clone()) * patch.len(after.clone()).max(demand.pitch)
    }

    fn most_results(&self) -> usize {
        let Plan { nest, before, after, demand, .. } = self.plan;
        nest.tile_len(before.clone()) * nest.tile_len(after.clone()).max(demand.pitch)
    }

    fn values_bytes(&self) -> usize {
        (self.most_results() * self.terms.dtype().width()).next_multiple_of(8)
    }

    fn partial(&self, values: *mut u8) -> Partial {
        let gap = if self.terms.searches { self.values_bytes() } else { 0 };
        Partial { values, indices: values.wrapping_add(gap).cast() }
    }

    /// Whether a partial is laid out like its part of the target.
    fn results_are_dense(&self) -> bool {
        let Plan { nest, before, after, direction, .. } = self.plan;
        let kept = if *direction == Direction::Down { after.clone() } else { before.clone() };
        *direction != Direction::InRegisters && nest.stride(kept, OUT, 1) == Some(1)
    }

    /// The target's stride between rows, if the kernel can store its registers straight there.
    fn registers_stride(&self, patch: &Patch, leaves: usize) -> Option<isize> {
        let Plan { nest, before, after, direction, demand, .. } = self.plan;
        let direct = *direction == Direction::InRegisters
            && leaves == 1
            && !self.adds
            && patch.extents[after.start] == demand.pitch
            && nest.loops[after.start].strides[OUT] == 1;
        if direct { nest.stride(before.clone(), OUT, 0) } else { None }
    }

    /// Reduces these leaves of the patch's group into `out`.
    #[inline]
    unsafe fn join(&self, feed: &mut Feed, patch: &mut Patch, leaves: Range<usize>, out: Partial) {
        // SAFETY: the caller vouches for `out`.
        unsafe {
            match self.plan.direction {
                _ if leaves.len() > 1 => self.fork(feed, patch, leaves, out),
                Direction::InRegisters => {
                    let pitch = self.plan.demand.pitch as isize;
                    self.accumulate(feed, patch, leaves.start, out.values, pitch);
                }
                _ => self.leaf(feed, patch, leaves.start, out),
            }
        }
    }

    #[inline(never)]
    unsafe fn fork(&self, feed: &mut Feed, patch: &mut Patch, leaves: Range<usize>, out: Partial) {
        let (mut memory, middle) = (PartialMemory::uninit(), leaves.start + leaves.len() / 2);
        let later = self.partial(memory.as_mut_ptr().cast());
        // SAFETY: the plan keeps a partial within its memory, and the caller vouches for `out`.
        unsafe {
            self.join(feed, patch, leaves.start..middle, out);
            self.join(feed, patch, middle..leaves.end, later);
            (self.fold.merge)(out, later, self.results(patch));
        }
    }

    #[inline(never)]
    unsafe fn leaf(&self, feed: &mut Feed, patch: &mut Patch, leaf: usize, out: Partial) {
        let Plan { nest, reduced, direction, .. } = self.plan;
        nest.locate(reduced.clone(), leaf, patch);
        let (terms, results) = (patch.len(reduced.clone()), self.results(patch));
        let across = *direction == Direction::Across;
        let (rows, cols) = if across { (results, terms) } else { (terms, results) };
        let first = if reduced.is_empty() { 0 } else { patch.starts[reduced.start] };
        let mut computed = MaybeUninit::<Aligned<COMPUTED_BYTES>>::uninit();
        let mut grid =
            Grid { start: computed.as_ptr().cast(), stride: cols as isize, rows, cols, first };
        // SAFETY: the plan keeps a computed tile within its memory; the caller vouches for `out`.
        unsafe {
            feed.load(patch);
            let work = &mut feed.work;
            if let Some(kernel) = self.terms.kernel {
                (work.out, work.out_row) = (computed.as_mut_ptr().cast(), work.cols as isize);
                kernel.run(work);
                grid.start = work.out;
            } else {
                let input = work.inputs[0].assume_init();
                grid.start = input.start;
                if work.rows == rows {
                    grid.stride = input.row;
                }
            }
            if across {
                (self.fold.across)(&grid, out);
            } else if self.terms.searches {
                (self.fold.down)(&grid, out);
            } else {
                self.fold.down_narrow(&grid, out, self.terms.dtype().width());
            }
        }
    }

    /// Has the kernel sum one leaf in its registers, and store rows `stride` apart.
    unsafe fn accumulate(
        &self,
        feed: &mut Feed,
        patch: &mut Patch,
        leaf: usize,
        out: *mut u8,
        stride: isize,
    ) {
        let Plan { nest, reduced, .. } = self.plan;
        nest.locate(reduced.clone(), leaf, patch);
        // SAFETY: the plan pads inputs to the registers' width; the caller vouches for `out`.
        unsafe {
            feed.load(patch);
            (feed.work.out, feed.work.out_row) = (out, stride);
            feed.work.depth = patch.len(reduced.clone());
            self.terms.kernel.expect("a kernel that sums").run(&feed.work);
        }
    }

    /// Moves a finished partial to the patch's part of the target.
    unsafe fn store(&self, patch: &Patch, partial: Partial) {
        let Plan { nest, before, after, demand, .. } = self.plan;
        let (mut spans, mut len) = (Spans::default(), 1);
        for at in before.clone().chain(after.clone()).rev() {
            let size = patch.extents[at];
            spans.wrap(size, [len as isize, nest.loops[at].strides[OUT]]);
            len = (len * size).max(demand.pitch);
        }
        let from = if self.terms.searches { partial.indices.cast() } else { partial.values };
        let transfer = if self.adds { Transfer::add } else { Transfer::copy };
        // SAFETY: the partial is dense in this order, and the caller vouches for the target.
        unsafe {
            transfer(self.target.dtype()).run(
                from,
                nest.address(patch, OUT, self.target),
                &mut spans,
            );
        }
    }
}
