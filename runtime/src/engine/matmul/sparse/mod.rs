//! Products in which half of one operand is zeros, as after a `relu` and in its gradient.
//!
//! Each row of the *sparse* operand adds up just the rows of the *dense* one that it has a factor
//! for. That takes a load for each multiply-add, so those rows are staged in the first-level cache.
//! Terms are added in the order of `blocks`, so which of the two ran does not show in a result. A
//! zero still turns an infinity into a NaN.

mod stage;

use super::pack::{Panels, pack};
use super::prefetch::{Burst, PrefetchRegion};
use super::problem::{Matrix, Piece, Problem};
use super::source::after;
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, Widths, load, with_simd};
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use fearless_simd::{Simd, SimdBase, SimdMask};
use stage::Stage;

/// The vectors of a row that are summed at once, which is enough that none waits for another.
const VECTORS: usize = 8;
/// The terms that are staged at a time, with a bit for each.
const STAGED: usize = u64::BITS as usize;
/// The elements of the sparse operand that are packed at a time.
const PACKED: usize = 64 << 10;
/// The elements that are looked at to judge an operand.
const SAMPLES: usize = 128;
/// Smaller products, in multiply-adds, do not repay the look.
const LEAST_WORK: usize = 1 << 21;

/// Which operand is sparse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Zeros {
    InA,
    /// The kernel then computes the transpose, and turns it as it writes.
    InB,
}

impl Zeros {
    /// The operand with enough zeros to be quicker than tiles, if there is one.
    ///
    /// # Safety
    /// The problem must be live, and hold `f32`s.
    pub unsafe fn find(problem: &Problem, widths: Widths) -> Option<Self> {
        let [_, m, k, n] = problem.sizes();
        if k < STAGED / 2 || (m * n).saturating_mul(k) < LEAST_WORK || !problem.c.rows.is_single() {
            return None;
        }
        [(Self::InA, &problem.a, [m, n]), (Self::InB, &problem.b, [n, m])].into_iter().find_map(
            |(zeros, sparse, [rows, columns])| {
                // As shares of the time of tiles: staging, packing and writing, and then each term.
                let writing = if zeros == Self::InB { 8.0 } else { 2.0 };
                let fixed = 12.0 / rows as f32 + 12.0 / columns as f32 + writing / k as f32;
                let density = (0.95 - fixed) / 1.3;
                let [height, width] = zeros.units(widths);
                // SAFETY: the caller's promise.
                let is_sparse = || unsafe { is_sparser(sparse.matrix(0), density) };
                (m >= height && n >= width && density > 0.1 && is_sparse()).then_some(zeros)
            },
        )
    }

    /// The kernel computes whole multiples of so many rows and columns.
    pub fn units(self, widths: Widths) -> [usize; 2] {
        match self {
            Self::InA => [1, VECTORS * widths.lanes],
            Self::InB => [VECTORS * widths.lanes, widths.panel],
        }
    }
}

/// Whether at most this share of a sample is nonzero. A dense matrix is known by its first few.
unsafe fn is_sparser(matrix: Matrix<'_, f32>, density: f32) -> bool {
    const RUN: usize = 8;
    let runs_down = matrix.rows.step.unsigned_abs() < matrix.columns.step.unsigned_abs();
    let Matrix { data, rows, columns } = if runs_down { matrix.transposed() } else { matrix };
    let (runs, mut nonzero) = (SAMPLES / RUN, 0);
    for run in 0..runs {
        // Steps of 7 spread the runs over both axes, and keep them off the diagonal.
        let place = |len: usize, step: usize| (run * step + runs / 2) % runs * len / runs;
        let (row, first) =
            (data.wrapping_offset(rows.offset(place(rows.len, 1))), place(columns.len, 7));
        for column in first..first + RUN {
            // SAFETY: the element is in the matrix.
            nonzero += usize::from(
                unsafe { *row.offset(columns.offset(column.min(columns.len - 1))) } != 0.0,
            );
        }
        if run == 1 && nonzero == 2 * RUN {
            return false;
        }
    }
    nonzero as f32 <= density * SAMPLES as f32
}

/// Computes a piece, with at most `depth` terms in each sum before it is added to `c`.
///
/// # Safety
/// The problem must be live, with evenly spaced rows in `c`. The piece's sides must be multiples of
/// [`Zeros::units`].
pub(crate) unsafe fn compute(
    problem: &Problem,
    piece: &Piece<f32>,
    (zeros, depth): (Zeros, usize),
    lanes: usize,
    site: &Site,
) -> Result<()> {
    let (turned, width) = (zeros == Zeros::InB, VECTORS * lanes);
    let (all_rows, all_columns) =
        if turned { (&piece.columns, &piece.rows) } else { (&piece.rows, &piece.columns) };
    let height = even_chunk(all_rows.len(), (PACKED / depth).next_multiple_of(lanes), lanes);
    let (pitch, stages) = (Panels::<f32>::row_width(depth), depth.div_ceil(STAGED));
    let factors = Scratch::<f32>::with_capacity(height * pitch, site)?;
    let masks = Scratch::<u64>::with_capacity(height * stages, site)?;
    let staged = Scratch::<f32>::with_capacity((STAGED + 2 * lanes) * width, site)?;
    let sums = Scratch::<f32>::with_capacity(if stages > 1 { height * width } else { 0 }, site)?;

    for item in piece.items.clone() {
        let [a, b, c] = problem.matrices(piece, item);
        let (sparse, dense, c) =
            if turned { (b.transposed(), a.transposed(), c.transposed()) } else { (a, b, c) };
        for (rows, terms) in chunks(all_rows.clone(), height)
            .flat_map(|rows| chunks(piece.depth.clone(), depth).map(move |to| (rows.clone(), to)))
        {
            let packed = Panels { data: factors.data(), width: pitch, stride: 0 };
            // SAFETY: the ranges are within the piece, and each scratch was sized for them.
            unsafe {
                pack(sparse, rows.clone(), terms.clone(), packed);
                mark(packed, [rows.len(), terms.len()], masks.data());
                for columns in chunks(all_columns.clone(), width) {
                    for (index, some) in chunks(terms.clone(), STAGED).enumerate() {
                        let to = Panels { data: staged.data(), width, stride: 0 };
                        pack(dense, some.clone(), columns.clone(), to);
                        let is_last = some.end == terms.end;
                        let (to, steps) = match is_last {
                            true => (
                                c.address(rows.start, columns.start),
                                [c.rows.step, c.columns.step],
                            ),
                            false => (sums.data(), [width as isize, 1]),
                        };
                        let (next_terms, next_columns) = match is_last {
                            true => (
                                terms.start..terms.end.min(terms.start + STAGED),
                                after(&columns, all_columns.end),
                            ),
                            false => (after(&some, terms.end), columns.clone()),
                        };
                        let next = PrefetchRegion::within(dense, next_terms, next_columns);
                        Stage {
                            ahead: Burst::over(next, rows.len()),
                            factors: factors.data().add(index * STAGED),
                            pitch,
                            masks: masks.data().add(index * rows.len()),
                            rows: rows.len(),
                            dense: staged.data(),
                            terms: some.len(),
                            carried: (index > 0).then_some(sums.data()),
                            to,
                            steps,
                            adds: is_last && terms.start > piece.depth.start,
                            waiting: staged.data().add(STAGED * width),
                        }
                        .run();
                    }
                }
            }
        }
    }
    Ok(())
}

/// Writes `masks[stage][row]`, with a bit set for each factor that is not zero.
#[inline(never)]
unsafe fn mark(factors: Panels<f32>, [rows, terms]: [usize; 2], masks: *mut u64) {
    #[inline(always)]
    unsafe fn nonzero<S: Simd>(simd: S, factors: *const f32, len: usize) -> u64 {
        let mut zeros = 0;
        for lanes in chunks(0..len, S::f32s::LEN) {
            // SAFETY: as for `compute`. Each row has been filled out to whole vectors.
            let vector: S::f32s = unsafe { load(simd, factors.add(lanes.start)) };
            zeros |= vector.simd_eq(S::f32s::splat(simd, 0.0)).to_bitmask() << lanes.start;
        }
        !zeros & (u64::MAX >> (STAGED - len))
    }
    // SAFETY: as for `compute`. A packed row has room for whole cache lines.
    with_simd!(|simd, _| unsafe {
        for row in 0..rows {
            let factors = factors.data.add(row * factors.width);
            if !terms.is_multiple_of(MAX_LANES) {
                factors.add(terms).write_bytes(0, MAX_LANES - terms % MAX_LANES);
            }
            for (stage, some) in chunks(0..terms, STAGED).enumerate() {
                let mask = nonzero(simd, factors.add(some.start), some.len());
                masks.add(stage * rows + row).write(mask);
            }
        }
    })
}
