//! Choosing a kernel from sizes and strides alone.
//!
//! Each kernel checks what it needs, so a wrong choice here is slow or panics, and is never
//! unsound.

use super::problem::{Operand, Problem};
use super::skinny::ThinSide;
use super::{batched, gemv};
use crate::engine::cpu::{CACHE_LINE, MAX_LANES, Real, Widths, caches};

/// A dot product ends by adding up its lanes, which takes about as long as this many vectors of
/// terms.
const REDUCTION_STEPS: usize = 8;
/// The most rows that `skinny` multiplies by `b` in one pass, on a CPU with 32 vector registers.
const SKINNY_ROWS: usize = 8;
/// The shortest contiguous runs of terms that are worth reading as vectors.
const SHORTEST_RUN: usize = 8;
/// Up to this many rows, GEMV beats packing a `b` that comes from memory: by about 40% at 8 rows
/// on one thread, and by 20 to 40% at 12 rows on two.
const GEMV_ROWS: usize = 12;
/// Rows of `b` that are at most this far apart are no more scattered than the widest packed panel.
const SHORT_ROW_BYTES: usize = 4 * CACHE_LINE;
/// Up to this depth, the CPU's prefetchers can follow all the rows of `b` at once.
const SHALLOW_DEPTH: usize = 32;

/// The kernels for floats, which `mod.rs` describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    /// GEMM on a packed `b`.
    Gemm,
    /// GEMM on a row-major `b`, without packing it.
    GemmInPlace,
    Gemv,
    Skinny(ThinSide),
    /// One dot product for each item.
    Dots,
    Batched,
}

impl Method {
    /// Whether the kernel can use a packed copy of `b`.
    pub fn packs_rhs(self) -> bool {
        self == Self::Gemm
    }
}

/// The quickest kernel for `problem`, if it had `m` rows.
#[inline]
pub(super) fn method<T: Real>(problem: &Problem, m: usize, widths: Widths) -> Method {
    let (Problem { a, b, .. }, lanes) = (problem, widths.lanes);
    let [items, _, k, n] = problem.sizes();
    if problem.is_swapped && m > 1 {
        return Method::Gemv;
    }
    if batched::suits([items, m, k, n], a.batch.is_dense() && b.batch.is_dense()) {
        return Method::Batched;
    }
    if k >= MAX_LANES {
        if m == 1 && n == 1 && a.columns.is_dense() && b.rows.is_dense() {
            return Method::Dots;
        }
        // Each dot product ends with a horizontal sum. With few rows, those sums cost less than
        // packing a column-major `b` for GEMM, if the depth has a vector for each row.
        let by_columns = b.rows.has_runs_of(SHORTEST_RUN) && !is_row_major(b, widths);
        if m <= n.min(SKINNY_ROWS) && ((by_columns && m * lanes <= k) || n == 1) {
            return Method::Skinny(ThinSide::Rows);
        }
        // With few columns, they may cost less than GEMM loses to empty lanes. A GEMM tile that is
        // one vector wide has too few sums to hide their latency, and so takes a third longer.
        let tile = n.next_multiple_of(lanes).max(lanes * 4 / 3);
        let is_thin = n < 2 * lanes
            && n as u128 * (k as u128 + (REDUCTION_STEPS * lanes) as u128)
                <= tile as u128 * k as u128;
        if is_thin && (a.columns.has_runs_of(SHORTEST_RUN) || n == 1) {
            return Method::Skinny(ThinSide::Columns);
        }
    }
    wide_method::<T>(b, m, widths)
}

/// The choice between GEMV and GEMM, for `m` rows.
#[inline]
pub(super) fn wide_method<T: Real>(b: &Operand, m: usize, widths: Widths) -> Method {
    // A `b` this large is unlikely to stay in L3 beside a model's other layers.
    // GEMV then wins for more rows: by 10 to 40% at 16, on two threads.
    let is_large = || b.rows.len * b.columns.len > caches().l3 / 8 / size_of::<T>();
    let has_few_rows = m <= GEMV_ROWS || (m <= gemv::MAX_ROWS && is_large());
    match gemm_method::<T>(b, m, widths) {
        Method::Gemm if has_few_rows && is_row_major(b, widths) => Method::Gemv,
        method => method,
    }
}

/// Whether GEMM should pack `b` for `m` rows. In place, each tile reads a little of every row of
/// `b`, which is quick only if the rows are short, or few, or in L1. On small matrices it gains 15
/// to 25%.
#[inline]
pub(super) fn gemm_method<T: Real>(b: &Operand, m: usize, widths: Widths) -> Method {
    let has_short_rows = b.rows.step.unsigned_abs() <= SHORT_ROW_BYTES / size_of::<T>();
    let is_small = b.rows.len * b.columns.len <= caches().l1 / 2 / size_of::<T>();
    let in_place = is_row_major(b, widths)
        && match m {
            ..=gemv::MAX_ROWS => has_short_rows || is_small || b.rows.len <= SHALLOW_DEPTH,
            _ => has_short_rows && is_small,
        };
    if in_place { Method::GemmInPlace } else { Method::Gemm }
}

/// Whether the rows of `b` are evenly spaced, contiguous, and at least a vector long.
#[inline]
fn is_row_major(b: &Operand, widths: Widths) -> bool {
    b.rows.is_single() && b.columns.is_dense() && b.columns.len >= widths.lanes
}

/// Whether to compute the transpose of `c` instead. That turns a column-major `a` times a few
/// columns into a few rows times a row-major matrix, which is what GEMV is for.
#[inline]
pub(super) fn swaps_operands(Problem { a, b, c, .. }: &Problem, widths: Widths) -> bool {
    match b.columns.len {
        1 => c.rows.is_dense() && a.rows.has_runs_of(SHORTEST_RUN / 2),
        // The result must be transposed back, so the matrix has to be several tiles in each
        // direction.
        n => {
            let is_large = a.rows.len >= 4 * widths.lanes && a.columns.len >= SHALLOW_DEPTH;
            n < widths.lanes.min(GEMV_ROWS + 1) && a.rows.is_dense() && is_large
        }
    }
}

/// Whether a matmul of `m` rows would gain by finding the whole of `b` packed.
pub(super) fn gains_by_prepacking<T: Real>(b: &Operand, m: usize, widths: Widths) -> bool {
    let (rows, columns) = (&b.rows, &b.columns);
    // A view that overlaps or repeats itself would take more room packed than its tensor does.
    let spans = |outer: isize, inner: isize, len: usize| {
        inner != 0 && outer.unsigned_abs() >= inner.unsigned_abs().saturating_mul(len)
    };
    let is_distinct =
        spans(rows.step, columns.step, columns.run) || spans(columns.step, rows.step, rows.run);
    // With fewer rows or columns than these, `skinny` may be chosen.
    (m > SKINNY_ROWS && columns.len >= 2 * widths.lanes)
        && (b.batch.len == 1 && rows.is_single() && columns.is_single() && is_distinct)
        && wide_method::<T>(b, m, widths).packs_rhs()
}

/// Whether a copy of `b` that starts on a cache line is worth keeping. A `b` that is read in place from
/// the L2 cache, as at each step of a recurrent layer, is bound by its loads, of which each would
/// otherwise touch two lines.
#[inline]
pub(super) fn gains_by_aligning<T>(problem: &Problem, method: Method) -> bool {
    let [items, _, k, n] = problem.sizes();
    let row_bytes = match method {
        Method::Skinny(ThinSide::Rows) => k * size_of::<T>(),
        Method::Gemv => n * size_of::<T>(),
        _ => return false,
    };
    (items == 1 && !problem.is_swapped && row_bytes.is_multiple_of(CACHE_LINE))
        && (caches().l1..=caches().l2).contains(&(k * n).saturating_mul(size_of::<T>()))
}
