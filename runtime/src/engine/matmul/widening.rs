//! Matmuls in `f32` of which one operand is stored narrow.
//!
//! The kernel is chosen as for `f32`s with the same strides, so the result has the same bits. No
//! packed copy is kept, since it would be larger than the weights.

use super::choose::{self, Method};
use super::entry::{checked_len, matmul};
use super::floats::Matmul;
use super::microkernel::Update;
use super::pack::{Panels, transpose_block, vector_starts};
use super::prefetch::PrefetchRegion;
use super::problem::{Operand, Problem};
use super::rhs::{Rhs, RhsRow};
use crate::element::BLOCK;
use crate::engine::array::{Axes, Layout, chunks};
use crate::engine::cpu::{Widths, prefetch, store, with_simd};
use crate::engine::math::{Narrow, widen};
use crate::engine::{Array, DType, Out, Result, Site};
use fearless_simd::Simd;
use std::ops::Range;

/// As [`matmul`], where `b` holds `W`s, or `a` does if `IS_LEFT`. The other holds `f32`s.
pub fn matmul_widening<'o, W: Narrow, const IS_LEFT: bool>(
    a: &Array<'_>,
    b: &Array<'_>,
    batch: usize,
    summed: usize,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert!(!W::DTYPE.is_quantised());
    let operands = [(a, a.layout()), (b, b.layout())];
    // SAFETY: each array has its own layout.
    if unsafe { fill::<W, IS_LEFT>(operands, batch, summed, &mut out, site)? } {
        // SAFETY: it has just been filled.
        return Ok(unsafe { out.assume_filled() });
    }
    let wide = &widened::<W>(if IS_LEFT { a } else { b }, site)?;
    let [a, b] = if IS_LEFT { [wide, b] } else { [a, wide] };
    matmul(a, b, batch, summed, out, site)
}

/// `a` times the matrix `w as f32`, or times its transpose, where `w` is quantised.
#[cfg(feature = "half")]
pub fn matmul_dequantising<'o, Q: Narrow>(
    a: &Array<'_>,
    w: &Array<'_>,
    is_transposed: bool,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    use crate::engine::Axis::Whole;
    let (w, order) = (&w.row_major(site)?, if is_transposed { [1, 0] } else { [0, 1] });
    let logical = w.logical_shape();
    assert!(logical.len() == 2 && Q::DTYPE.stored_size(logical[1]) == w.shape()[1]);
    let (_, layout) = Layout::row_major(logical).view(&[], &order.map(Whole));
    // SAFETY: `w` is row-major, and `layout` counts its elements.
    if unsafe { fill::<Q, false>([(a, a.layout()), (w, &layout)], 0, 1, &mut out, site)? } {
        // SAFETY: it has just been filled.
        return Ok(unsafe { out.assume_filled() });
    }
    matmul(a, &widened::<Q>(w, site)?.view(&[], &order.map(Whole)), 0, 1, out, site)
}

/// Packs a block of the transpose of `w`, which is one matrix of `W`s.
///
/// # Safety
/// As for [`Rhs::pack`].
pub(crate) unsafe fn pack_transposed<W: Narrow>(
    w: &Operand,
    rows: Range<usize>,
    columns: Range<usize>,
    to: Panels<f32>,
) {
    // SAFETY: the conditions are the same.
    unsafe { Widened::<W>::new(w, 0).transposed().pack(rows, columns, to) }
}

pub(crate) fn widened<W: Narrow>(x: &Array<'_>, site: &Site) -> Result<Array<'static>> {
    let shape: Vec<_> = x.logical_shape().iter().map(|&size| size as i64).collect();
    widen::<W>(x, Out::temporary(DType::F32, &shape, site)?, site)
}

/// Fills `out`, unless its kernel would read the narrow operand in place. That operand is then
/// empty, a few rows, or tiny matrices, so it is no model's weights.
///
/// # Safety
/// Each layout must lead to elements of its array, as [`Narrow`] counts them.
unsafe fn fill<W: Narrow, const IS_LEFT: bool>(
    [(a, a_layout), (b, b_layout)]: [(&Array<'_>, &Layout); 2],
    batch: usize,
    summed: usize,
    out: &mut Out<'_>,
    site: &Site,
) -> Result<bool> {
    let types = if IS_LEFT { [W::DTYPE, DType::F32] } else { [DType::F32, W::DTYPE] };
    assert!([a.dtype(), b.dtype()] == types && out.dtype() == DType::F32);
    let len = checked_len([a_layout.sizes(), b_layout.sizes()], batch, summed, out);
    if len == 0 || b_layout.len() == 0 {
        return Ok(false);
    }
    let (mut problem, widths) = (Problem::at(a, b, out), Widths::of::<f32>());
    problem.group(a_layout, b_layout, batch, summed);
    if choose::swaps_operands(&problem, widths) {
        problem.swap_operands();
    }
    let (problem, all_rows, update) = (&problem, problem.a.rows.len, Update::Overwrite);
    let method = choose::method::<f32>(problem, all_rows, widths);
    let matmul = Matmul { problem, method, all_rows, packed: None, update, upcoming: None, site };
    let Problem { a, b, is_swapped, .. } = problem;
    let reads_any_a = matches!(method, Method::Gemm | Method::GemmInPlace | Method::Skinny(_));
    // SAFETY: the checks above make the problem valid, and each operand is read as its own type.
    unsafe {
        if IS_LEFT == *is_swapped && method != Method::Batched {
            matmul.run(&|item| a.matrix(item), &|item| Widened::<W>::new(b, item), widths)?;
        } else if IS_LEFT && !is_swapped && reads_any_a {
            matmul.run(&|item| Widened::<W>::new(a, item), &|item| b.matrix(item), widths)?;
        } else {
            return Ok(false);
        }
    }
    Ok(true)
}

/// One matrix of an [`Operand`] that holds `W`s.
#[derive(Clone, Copy)]
struct Widened<'a, W> {
    first: WidenedRow<W>,
    rows: &'a Axes,
    columns: &'a Axes,
}

/// The elements from `offset` on.
#[derive(Clone, Copy)]
struct WidenedRow<W> {
    base: *const W,
    offset: isize,
}

impl<'a, W: Narrow> Widened<'a, W> {
    #[inline]
    fn new(Operand { data, batch, rows, columns }: &'a Operand, item: usize) -> Self {
        let first = WidenedRow { base: data.cast_const().cast(), offset: batch.offset(item) };
        Self { first, rows, columns }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> WidenedRow<W> {
        let offset = self.first.offset + self.rows.offset(row) + self.columns.offset(column);
        WidenedRow { offset, ..self.first }
    }
}

impl<W: Narrow> Rhs<f32> for Widened<'_, W> {
    type Row = WidenedRow<W>;

    #[inline(always)]
    fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    #[inline(always)]
    fn row(self, row: usize, column: usize) -> WidenedRow<W> {
        let offset = self.first.offset + self.rows.offset(row) + column as isize;
        WidenedRow { offset, ..self.first }
    }

    #[inline(never)]
    unsafe fn pack(self, rows: Range<usize>, columns: Range<usize>, to: Panels<f32>) {
        let (lanes, height) = (Widths::of::<f32>().lanes, rows.len());
        // SAFETY: every element that is read is within the block, and its place is writable.
        with_simd!(|simd, _| unsafe {
            for panel in chunks(columns.clone(), to.width) {
                let (target, width) = (to.address(0, panel.start - columns.start), panel.len());
                if self.columns.is_dense() && width >= lanes {
                    for i in 0..height {
                        let row = self.row(rows.start + i, panel.start);
                        for j in vector_starts(width, lanes) {
                            store(row.load(simd, j), target.add(i * to.width + j));
                        }
                    }
                } else if self.rows.is_dense() && width.min(height) >= lanes {
                    let column = |j| self.transposed().row(panel.start + j, rows.start);
                    transpose_block(simd, column, (target, to.width), [height, width]);
                } else {
                    for i in 0..height {
                        // Finding a row among several axes takes divisions, so it is done once.
                        let WidenedRow { base, offset } = self.at(rows.start + i, 0);
                        for j in 0..width {
                            let at = offset + self.columns.offset(panel.start + j);
                            target.add(i * to.width + j).write(W::get(base, at));
                        }
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn elements_in(self, bytes: usize) -> usize {
        bytes / W::DTYPE.block_bytes() * BLOCK
    }

    fn region(self, rows: Range<usize>, columns: Range<usize>) -> Option<PrefetchRegion> {
        let WidenedRow { base, offset } = self.at(rows.start, columns.start);
        let (count, len, step) = match [self.rows.step, self.columns.step] {
            _ if !(self.rows.is_single() && self.columns.is_single()) => return None,
            [step, 1] => (rows.len(), columns.len(), step),
            [1, step] => (columns.len(), rows.len(), step),
            _ => return None,
        };
        let bytes = |elements: isize| elements * W::DTYPE.block_bytes() as isize / BLOCK as isize;
        let start = W::address(base, offset).cast_mut();
        Some(PrefetchRegion::new(start, count, bytes(len as isize).max(1) as usize, bytes(step)))
    }
}

impl<W: Narrow> RhsRow<f32> for WidenedRow<W> {
    #[inline(always)]
    unsafe fn load<S: Simd>(self, simd: S, at: usize) -> S::f32s {
        // SAFETY: the vector is within the row.
        unsafe { W::load(simd, self.base, self.offset + at as isize) }
    }

    #[inline(always)]
    fn prefetch(self, at: isize) {
        prefetch(W::address(self.base, self.offset.wrapping_add(at)));
    }
}
