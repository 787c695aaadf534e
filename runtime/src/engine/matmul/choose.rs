//! Choosing a kernel from sizes and strides alone.

use super::problem::{Operand, Piece, Problem};
use super::schedule::Grain;
use super::source::Source;
use super::sparse::Zeros;
use super::update::Update;
use super::{batched, blocking, gemm, gemv, schedule, skinny, sparse, windows};
use crate::engine::array::TABLE;
use crate::engine::cpu::{MAX_LANES, Real, TILE_ROWS, Widths};
use crate::engine::{Result, Site};

/// A `b` of up to this many bytes stays in the first-level cache however it is laid out.
const SMALL_BYTES: usize = 16 << 10;
/// A `b` of more than this many is likely to come from memory.
const LARGE_BYTES: usize = 4 << 20;
/// The most rows for which reading `b` where it lies beats packing it.
const FEW_ROWS: usize = 8;
/// The same, if its rows are dense.
const STREAMED_ROWS: usize = 12;
/// Sums are cut into parts of at least this many terms,
const PART_DEPTH: usize = 8192;
/// if there are at most this many of them,
const FEW_RESULTS: usize = 8192;
/// and into no more parts than keep the partial sums to this many.
const PARTIAL_SUMS: usize = 1 << 17;
/// A stream is cut into parts of at least this many bytes.
const PART_BYTES: usize = 512 << 10;

/// A kernel, and how it is to be used.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    Tiles(Source),
    /// With tiles for the edges.
    Sparse(Zeros, Source),
    Stream,
    Dots {
        few_columns: bool,
    },
    Pairs,
    Windows,
    Lanes,
}

impl Method {
    /// The quickest way to compute `problem`, if it had `m` rows.
    #[inline]
    pub fn choose<T: Real>(problem: &Problem, m: usize, widths: Widths) -> Self {
        let Problem { a, b, .. } = problem;
        let [items, _, k, n] = problem.sizes();

        if items >= 4 && n < 8 && m <= 8 {
            let small = m.max(n) * k <= if m * n == 1 { 24 } else { batched::ELEMENTS };
            if small || (a.batch.is_dense() && b.batch.is_dense()) {
                return Self::Lanes;
            }
        }
        let in_vectors = b.columns.run >= T::SHORT
            && (b.columns.step == 1 || b.matrix::<T>(0).has_readable_gaps());
        let plain = b.rows.is_single() && b.columns.is_dense();
        if in_vectors && k <= TABLE && if plain { m == 1 && k <= 32 && n >= 64 } else { m <= 3 } {
            return Self::Windows;
        }
        if k >= MAX_LANES {
            if m == 1 && n == 1 && a.columns.is_dense() && b.rows.is_dense() {
                return Self::Pairs;
            }
            // Each dot product ends by adding up its lanes, which costs about as much as eight
            // steps. That must be less than tiles lose to packing, or to their empty lanes.
            let finish = 8 * widths.lanes;
            let along_b = b.rows.has_runs_of(8) && !(plain && n >= widths.lanes);
            if m <= n && m <= FEW_ROWS && ((along_b && m * finish <= 8 * k) || n == 1) {
                return Self::Dots { few_columns: false };
            }
            let tile = n.next_multiple_of(widths.lanes).max(widths.lanes * 4 / 3);
            let thin = n < 2 * widths.lanes
                && n as u128 * (k + finish) as u128 <= tile as u128 * k as u128;
            if thin && (a.columns.has_runs_of(8) || n == 1) {
                return Self::Dots { few_columns: true };
            }
        }
        if streams::<T>(b, m, widths) {
            Self::Stream
        } else {
            Self::Tiles(source::<T>(b, m, widths))
        }
    }

    /// Whether `a` is column-major, and best streamed past a few columns of `b`.
    #[inline]
    pub fn streams_a(Problem { a, b, .. }: &Problem, widths: Widths) -> bool {
        let few = (2..=STREAMED_ROWS.min(widths.lanes - 1)).contains(&b.columns.len);
        few && a.rows.is_dense() && a.rows.len >= 4 * widths.lanes && a.columns.len >= 32
    }

    /// Fills `c`, as a part of so many `rows`. If `splits`, long sums with few results may be cut into parts for threads.
    ///
    /// # Safety
    /// The problem must be live, `c` must be dense, and the method must have been chosen for it.
    #[inline]
    pub unsafe fn run<T: Real>(
        self,
        problem: &Problem,
        rows: usize,
        splits: bool,
        widths: Widths,
        site: &Site,
    ) -> Result<()> {
        let grain = self.grain(problem, widths);
        // SAFETY: the caller's promise; `choose` and `grain` meet what each kernel asks besides.
        unsafe {
            let plan =
                |source| (source, blocking::depth::<T>(problem, source, rows), Update::Overwrite);
            let kernel = |piece: &Piece<T>| {
                match self {
                    Self::Tiles(source) => {
                        gemm::compute(problem, piece, plan(source), widths, site)?
                    }
                    Self::Sparse(zeros, source) => {
                        let plan = plan(source);
                        let [core, edges @ ..] = piece.cut_to(zeros.units(widths));
                        if let Some(core) = core {
                            let depth = blocking::even_depth(piece, plan.1);
                            sparse::compute(
                                problem,
                                &core.cast(),
                                (zeros, depth),
                                widths.lanes,
                                site,
                            )?;
                        }
                        for edge in edges.iter().flatten() {
                            gemm::compute(problem, edge, plan, widths, site)?
                        }
                    }
                    Self::Stream => gemv::compute(problem, piece, widths.lanes, site)?,
                    Self::Dots { few_columns } => {
                        skinny::compute(problem, piece, few_columns, site)?
                    }
                    Self::Pairs => skinny::compute_pairs(problem, piece),
                    Self::Windows => windows::compute(problem, piece, widths.lanes),
                    Self::Lanes => batched::compute(problem, piece),
                }
                Ok(())
            };
            match if splits { self.parts::<T>(problem) } else { 1 }
                .max(self.halves::<T>(problem, rows))
            {
                ..=1 => schedule::run(problem, grain, &kernel),
                parts => schedule::run_in_parts::<T>(problem, grain, parts, &kernel, site),
            }
        }
    }

    /// The parts to cut each sum into. Long sums with few results are more accurate so, and give
    /// threads something to share. Threads that share a stream by its terms leave it unbroken.
    #[inline]
    fn parts<T>(self, problem: &Problem) -> usize {
        let [items, m, k, n] = problem.sizes();
        let len = items * m * n;
        if k >= 2 * PART_DEPTH && len <= FEW_RESULTS {
            (k / PART_DEPTH).min(PARTIAL_SUMS / len)
        } else if matches!(self, Self::Stream) && items == 1 {
            let large = k.saturating_mul(n) >= 2 * PART_BYTES / size_of::<T>();
            // More parts would shorten the streams, and further threads can share the columns.
            if large && k >= (32 * m).max(64) && 2 * len <= PARTIAL_SUMS { 2 } else { 1 }
        } else {
            1
        }
    }

    /// 2 if threads had better share a row-major `b` by its terms. That is how an optimiser's step
    /// and the product for its gradient share it, so each half stays in one core's cache.
    #[inline]
    fn halves<T>(self, problem: &Problem, rows: usize) -> usize {
        let [items, _, k, n] = problem.sizes();
        let tall = rows <= blocking::SOME_ROWS && k >= (8 * rows).max(n).max(512);
        let large = k.saturating_mul(n) >= PART_BYTES / size_of::<T>();
        let tiles = matches!(self, Self::Tiles(_) | Self::Sparse(..));
        if tiles && items == 1 && tall && large && problem.b.columns.is_dense() { 2 } else { 1 }
    }

    #[inline]
    pub fn grain(self, problem: &Problem, widths: Widths) -> Grain {
        let [_, m, _, n] = problem.sizes();
        let tiles =
            Grain { rows: TILE_ROWS, columns: widths.panel, ample: 256, speed: 5 * widths.lanes };
        match self {
            Self::Stream => Grain { rows: m, ample: 4096, ..tiles },
            Self::Tiles(_) | Self::Pairs => tiles,
            Self::Sparse(zeros, _) => {
                let [rows, columns] = zeros.units(widths);
                Grain { rows: rows.max(TILE_ROWS), columns, ..tiles }
            }
            Self::Dots { few_columns: true } => Grain { rows: skinny::MANY, columns: n, ..tiles },
            Self::Dots { few_columns: false } => Grain { rows: m, columns: skinny::MANY, ..tiles },
            Self::Windows => {
                let columns = &problem.b.columns;
                let unit = if columns.is_single() { MAX_LANES.min(n) } else { columns.run };
                Grain { rows: m, columns: unit, ample: 4096, ..tiles }
            }
            Self::Lanes => Grain { rows: m, columns: n, speed: 4, ..tiles },
        }
    }
}

/// Whether `b` is best streamed past `m` rows. That takes more rows if a copy would be large.
#[inline]
fn streams<T: Real>(b: &Operand, m: usize, widths: Widths) -> bool {
    let large = b.rows.len * b.columns.len > LARGE_BYTES / size_of::<T>();
    m <= if large { gemv::ROWS } else { STREAMED_ROWS }
        && (b.rows.is_single() && b.columns.is_dense() && b.columns.len >= widths.lanes)
        && matches!(source::<T>(b, m, widths), Source::Blocks)
}

/// How tiles should read `b` to multiply `m` rows by it.
#[inline]
pub(crate) fn source<T: Real>(b: &Operand, m: usize, widths: Widths) -> Source {
    let (k, n) = (b.rows.len, b.columns.len);
    if !(b.rows.is_single() && b.columns.is_dense() && n >= widths.lanes) {
        return Source::Blocks;
    }
    let short_rows = b.rows.step.unsigned_abs() * size_of::<T>() <= 256;
    let small = k * n <= SMALL_BYTES / size_of::<T>();
    if (small && (short_rows || m <= 16)) || (short_rows && m <= 16) {
        Source::InPlace
    } else {
        Source::Blocks
    }
}

/// Whether a product with `m` rows would gain by finding the whole of `b` packed.
pub(crate) fn gains_by_packing<T: Real>(b: &Operand, m: usize, widths: Widths) -> bool {
    // Windows and repeats would take more room packed than the tensor that they are a view of.
    let spans = |outer: isize, inner: isize, len: usize| {
        inner != 0 && outer.unsigned_abs() >= inner.unsigned_abs().saturating_mul(len)
    };
    let (rows, columns) = (&b.rows, &b.columns);
    let distinct =
        spans(rows.step, columns.step, columns.run) || spans(columns.step, rows.step, rows.run);
    m > FEW_ROWS
        && !streams::<T>(b, m, widths)
        && (b.batch.len == 1 && rows.is_single() && columns.is_single() && distinct)
        && columns.len >= (2 * widths.lanes).max(widths.panel)
        && matches!(source::<T>(b, m, widths), Source::Blocks)
}
