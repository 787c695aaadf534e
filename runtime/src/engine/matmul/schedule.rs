//! Cutting a matmul into pieces for threads.
//!
//! Items, rows and columns are cut to suit the threads, which changes no bit. The depth is split
//! into *parts* by the sizes alone, and their partial sums are then added pairwise.

use super::problem::{Piece, Problem};
use crate::element::with_type;
use crate::engine::cpu::{CACHE_LINE, Real};
use crate::engine::memory::Scratch;
use crate::engine::threads::{self, cut};
use crate::engine::{Result, Site, vectorized};

/// Roughly, the time to read an element from the outer caches, at 48 bytes a nanosecond.
pub(super) const READ_NANOSECONDS: f32 = 1.0 / 12.0;
/// And to pack one, which also writes it and reads it back.
pub(super) const PACK_NANOSECONDS: f32 = 3.0 * READ_NANOSECONDS;
/// To start on an item.
const ITEM_NANOSECONDS: f32 = 4.0;
/// For a cache line to pass between cores, as one in each row does where two pieces meet.
const SHARED_LINE_NANOSECONDS: f32 = 50.0;
/// The share of a piece's time for which a large team is expected to wait on a slow or late thread.
/// A small team is less likely to have one. This buys smaller pieces with more repeated reading: on
/// 16 simulated cores, 0.5 gains up to 30% over 0.25 if half are slow, and mostly loses 5% if none
/// is.
const STRAGGLING: f32 = 0.5;
/// The most partial sums of a split depth. A result this large has enough pieces without a split.
const PARTIAL_SUMS: usize = 1 << 18;
/// Parts start at multiples of this, so that they hold whole vectors and whole quantised blocks.
const PART_UNIT: usize = 32;

/// How a kernel's work may be cut, and what it costs.
#[derive(Clone, Copy)]
pub(super) struct Grain {
    /// Pieces start at multiples of these rows and columns, and are no smaller unless the whole is.
    pub units: [usize; 2],
    /// The fewest terms in a part. It is at least [`PART_UNIT`].
    pub part_depth: usize,
    /// Roughly, the multiply-adds in a nanosecond.
    pub speed: usize,
    /// The nanoseconds that a piece spends to read each of its elements of `a`, and of `b`.
    pub costs: [f32; 2],
}

/// Computes one piece.
pub(super) type Kernel<'a> = &'a (dyn Fn(&Piece) -> Result<()> + Sync);

/// The pieces of one matmul.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    problem: &'a Problem,
    grain: Grain,
    /// The time on one thread.
    nanoseconds: usize,
    parts: usize,
    /// The pieces that each part has along the items, the rows and the columns.
    grid: [usize; 3],
}

impl<'a> Schedule<'a> {
    /// The depth is split as it would be for `all_rows` rows.
    #[inline]
    pub fn new(problem: &'a Problem, grain: Grain, all_rows: usize) -> Self {
        let [items, m, k, n] = problem.sizes();
        let nanoseconds = |m: usize| {
            let [items, m, k, n, speed] =
                [items, m, k, n, grain.speed].map(|size| size as i64 as f32);
            let reads = (m * k + k * n + m * n) * READ_NANOSECONDS;
            (items * (m * k * n / speed + reads + ITEM_NANOSECONDS)) as usize
        };
        let mut parts = 1;
        if k / 2 >= grain.part_depth {
            let most = (k / grain.part_depth).min(PARTIAL_SUMS / items / all_rows / n);
            // A power of two is shared evenly by the most common numbers of threads.
            parts = 1 << threads::fixed_task_count(nanoseconds(all_rows), most).ilog2();
        }
        let whole = Self { problem, grain, nanoseconds: nanoseconds(m), parts, grid: [1; 3] };
        match threads::team_size(whole.nanoseconds) {
            1 => whole,
            team => whole.quickest_cut(team),
        }
    }

    /// Tries grids with from one piece for each thread to as many as the work is worth.
    fn quickest_cut(self, team: usize) -> Self {
        let ([items, m, _, n], [height, width]) = (self.problem.sizes(), self.grain.units);
        let (most_down, most_across) = ((m / height).max(1), (n / width).max(1));
        let mut best = (f32::INFINITY, self);
        for tasks in (team..=threads::task_count(self.nanoseconds).max(team)).step_by(team) {
            let tasks = (tasks / self.parts).max(1);
            let (groups, pieces) = (items.min(tasks), (tasks / items).max(1));
            for down in (1..=pieces.isqrt()).flat_map(|side| [side, pieces / side]) {
                let across = (pieces / down.min(most_down)).min(most_across);
                let cut = Self { grid: [groups, (pieces / across).min(most_down), across], ..self };
                let duration = cut.duration(team);
                best = if duration < best.0 { (duration, cut) } else { best };
            }
        }
        best.1
    }

    /// Roughly, the nanoseconds from start to end on a `team` of threads.
    fn duration(&self, team: usize) -> f32 {
        let ([items, m, k, n], [groups, down, across]) = (self.problem.sizes(), self.grid);
        let Grain { units: [height, width], costs: [a_cost, b_cost], speed, .. } = self.grain;
        let largest = |len, unit, count| {
            cut(len, unit, count, 0).len().max(cut(len, unit, count, count - 1).len())
        };
        let [items, m, k, n] = [
            items.div_ceil(groups),
            largest(m, height, down),
            k / self.parts,
            largest(n, width, across),
        ]
        .map(|size| size as f32);
        let sharing = if across > 1 { m * SHARED_LINE_NANOSECONDS } else { 0.0 };
        let piece = items * (k * (m * n / speed as f32 + m * a_cost + n * b_cost) + sharing);
        let rounds = (self.parts * groups * down * across).div_ceil(team);
        piece * (rounds as f32 + STRAGGLING * (team - 1) as f32 / (team + 1) as f32)
    }

    /// Calls `kernel` on each piece.
    ///
    /// # Safety
    /// The problem must be valid, and `kernel` must fill each piece. With a split
    /// depth, `c` must be a whole row-major array.
    #[inline]
    pub unsafe fn run(&self, kernel: Kernel<'_>, site: &Site) -> Result<()> {
        let problem = self.problem;
        if self.parts > 1 {
            // SAFETY: the caller's conditions are the same.
            return with_type!(problem.dtype, float T => unsafe {
                self.run_in_parts::<T>(kernel, site)
            });
        }
        if self.grid == [1; 3] {
            // Cutting takes a dozen divisions, which a small matmul would notice.
            let [items, rows, depth, columns] = problem.sizes().map(|size| 0..size);
            return kernel(&Piece { items, rows, columns, depth, c: problem.result_start() });
        }
        self.for_pieces(&|_| problem.result_start(), kernel)
    }

    /// Runs `task` on each piece. `sums` tells where a part's results go.
    #[inline]
    fn for_pieces(&self, sums: &(dyn Fn(usize) -> *mut u8 + Sync), task: Kernel<'_>) -> Result<()> {
        let ([items, m, k, n], [groups, down, across]) = (self.problem.sizes(), self.grid);
        let count = self.parts * groups * down * across;
        threads::try_for_each(count, self.nanoseconds, &|index| {
            let (outer, inner) = (index / (down * across), index % (down * across));
            task(&Piece {
                items: cut(items, 1, groups, outer / self.parts),
                rows: cut(m, self.grain.units[0], down, inner / across),
                columns: cut(n, self.grain.units[1], across, inner % across),
                depth: cut(k, PART_UNIT, self.parts, outer % self.parts),
                c: sums(outer % self.parts),
            })
        })
    }

    /// # Safety
    /// As for [`Self::run`], and `c` must hold `T`s.
    unsafe fn run_in_parts<T: Real>(&self, kernel: Kernel<'_>, site: &Site) -> Result<()> {
        let (problem, parts) = (self.problem, self.parts);
        let [items, m, _, n] = problem.sizes();
        let (len, line) = (items * m * n, CACHE_LINE / size_of::<T>());
        let pitch = len.next_multiple_of(line);
        let scratch = Scratch::<T>::with_capacity((parts - 1) * pitch, site)?;
        let sums = |part: usize| match part {
            0 => problem.result_start::<T>(),
            _ => scratch.data().wrapping_add((part - 1) * pitch),
        };
        self.for_pieces(&|part| sums(part).cast(), kernel)?;

        let nanoseconds = ((parts * len) as f32 * READ_NANOSECONDS) as usize;
        let tasks = threads::task_count(nanoseconds).min(len / line).max(1);
        threads::for_each(tasks, nanoseconds, &|task| {
            let own = cut(len, line, tasks, task);
            for part in (1..parts).rev() {
                // Each part of the upper half joins one of the lower half, until one is left.
                // SAFETY: the kernel has filled both, they differ, and the range is this task's
                // own.
                let [to, from] = [part - (1 << part.ilog2()), part].map(|part| unsafe {
                    std::slice::from_raw_parts_mut(sums(part).add(own.start), own.len())
                });
                vectorized(
                    #[inline(always)]
                    |_| to.iter_mut().zip(from).for_each(|(sum, other)| *sum += *other),
                );
            }
        });
        Ok(())
    }
}
