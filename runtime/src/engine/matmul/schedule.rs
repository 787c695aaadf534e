//! Cutting a product into pieces for threads.

use super::problem::{Piece, Problem};
use crate::engine::cpu::Real;
use crate::engine::memory::Scratch;
use crate::engine::threads::{cut, try_for_each};
use crate::engine::{Result, Site, threads, vectorized};
use std::ops::Range;

/// Work shorter than this is not cut up at all.
const SERIAL_NANOSECONDS: usize = 8_000;

/// How a kernel's work may be cut.
#[derive(Clone, Copy)]
pub(crate) struct Grain {
    /// Pieces start at multiples of these, and are no smaller unless the whole is.
    pub rows: usize,
    pub columns: usize,
    /// The side of a piece below which the kernel starts to lose speed.
    pub ample: usize,
    /// Roughly, multiply-adds in a nanosecond.
    pub speed: usize,
}

type Kernel<'a, T> = &'a (dyn Fn(&Piece<T>) -> Result<()> + Sync);

/// Calls `kernel` on pieces that cover `c` once.
#[inline]
pub(crate) fn run<T>(problem: &Problem, grain: Grain, kernel: Kernel<'_, T>) -> Result<()> {
    let [items, m, k, n] = problem.sizes();
    let piece = |[items, rows, columns]: [Range<usize>; 3]| {
        kernel(&Piece { items, rows, columns, depth: 0..k, c: problem.c.data.cast() })
    };
    match nanoseconds(problem, grain) {
        ..SERIAL_NANOSECONDS => piece([0..items, 0..m, 0..n]),
        nanoseconds => share([items, m, k, n], grain, nanoseconds, &piece),
    }
}

/// Fills `c` by cutting the sums into `parts` of at least 32 terms, which are added pairwise.
///
/// # Safety
/// The problem must be live, `c` must be dense, and `kernel` must fill each piece.
pub(crate) unsafe fn run_in_parts<T: Real>(
    problem: &Problem,
    grain: Grain,
    parts: usize,
    kernel: Kernel<'_, T>,
    site: &Site,
) -> Result<()> {
    let [items, m, k, n] = problem.sizes();
    let len = items * m * n;
    let scratch = Scratch::<T>::with_capacity((parts - 1) * len, site)?;
    let [first, others] = [problem.c.data.cast(), scratch.data()].map(<*mut T>::expose_provenance);
    let sums = |part: usize| match part {
        0 => std::ptr::with_exposed_provenance_mut::<T>(first),
        _ => std::ptr::with_exposed_provenance_mut::<T>(others).wrapping_add((part - 1) * len),
    };
    let nanoseconds = nanoseconds(problem, grain);
    share([parts * items, m, k, n], grain, nanoseconds, &|[shares, rows, columns]| {
        (shares.start / items..shares.end.div_ceil(items)).try_for_each(|part| {
            let first = part * items;
            kernel(&Piece {
                items: shares.start.saturating_sub(first)..items.min(shares.end - first),
                rows: rows.clone(),
                columns: columns.clone(),
                depth: cut(k, 32, parts, part),
                c: sums(part),
            })
        })
    })?;
    const STRETCH: usize = 4096;
    threads::for_each(len.div_ceil(STRETCH), parts * len / 16, &|index| {
        let (start, mut left) = (index * STRETCH, parts);
        while left > 1 {
            let kept = left.div_ceil(2);
            for part in kept..left {
                // SAFETY: the kernel has filled each part, these two differ, and the stretch is
                // this task's own.
                let [to, from] = [part - kept, part].map(|part| unsafe {
                    std::slice::from_raw_parts_mut(sums(part).add(start), STRETCH.min(len - start))
                });
                vectorized(
                    #[inline(always)]
                    |_| to.iter_mut().zip(from).for_each(|(sum, other)| *sum += *other),
                );
            }
            left = kept;
        }
    });
    Ok(())
}

/// A rough time on one thread: the arithmetic, and one pass over each operand.
#[inline]
fn nanoseconds(problem: &Problem, grain: Grain) -> usize {
    let [items, m, k, n] = problem.sizes().map(|size| size as i64 as f32);
    (items * (m * k * n / grain.speed as f32 + (m * k + k * n + m * n) / 12.0 + 4.0)) as usize
}

/// Cuts items, rows and columns into enough pieces to keep every thread busy, and runs them.
fn share(
    [items, m, k, n]: [usize; 4],
    grain: Grain,
    nanoseconds: usize,
    task: &(dyn Fn([Range<usize>; 3]) -> Result<()> + Sync),
) -> Result<()> {
    let threads = threads::available().min(nanoseconds / (SERIAL_NANOSECONDS / 2));
    if threads <= 1 {
        return task([0..items, 0..m, 0..n]);
    }
    // Spare pieces even out threads that start late or run slowly.
    let wanted = (4 * threads).min(nanoseconds / (4 * SERIAL_NANOSECONDS)).max(threads);
    let wanted = wanted - wanted % threads;
    let (groups, mut down, mut across) = (items.min(wanted), 1, 1);
    while groups * down * across < wanted {
        let side = |len, unit, cuts| if len / unit > cuts { len / cuts } else { 0 };
        let (height, width) = (side(m, grain.rows, down), side(n, grain.columns, across));
        let even = (groups * down * across) % threads == 0;
        if height.max(width) == 0 || (even && height.max(width) < 2 * grain.ample) {
            break;
        }
        // After a cut between rows, both sides pack the same `b`. After one between columns, they
        // contend for the cache lines of `c` around it, which tells when sums are short.
        let between_rows = height as f32 * (0.1 + 200.0 / k.min(512) as f32) > width as f32;
        *(if between_rows { &mut down } else { &mut across }) += 1;
    }
    try_for_each(groups * down * across, nanoseconds, &|index| {
        task([
            cut(items, 1, groups, index / (down * across)),
            cut(m, grain.rows, down, index / across % down),
            cut(n, grain.columns, across, index % across),
        ])
    })
}
