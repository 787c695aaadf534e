//! The entry points behind `matmul`, `einsum`, attention and im2col convolutions.

use super::floats::Matmul;
use super::microkernel::Update;
use super::problem::{Operand, Problem};
use super::{choose, integers, prepack};
use crate::element::with_type;
use crate::engine::cpu::{PrefetchQueue, Widths};
use crate::engine::memory::Buffer;
use crate::engine::{Array, DType, Out, Result, RowBlock, Site};

/// Sums products over the last `summed` axes of `a`, which follow the first `batch` axes in `b`.
///
/// `a` is `[batch.., m.., k..]`, `b` is `[batch.., k.., n..]` and `out` is `[batch.., m.., n..]`.
/// Any group may have no axes, and the operands may have any strides. Integers wrap. The bits of
/// a result depend on shapes, strides and the CPU, but not on threads or on any packed copy.
pub fn matmul<'o>(
    a: &Array<'_>,
    b: &Array<'_>,
    batch: usize,
    summed: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    contract([a, b], batch, summed, None, None, out, site)
}

/// The right operand of a matmul without batch axes, made ready for many blocks of rows.
pub struct PackedRhs<'a> {
    b: Array<'a>,
    summed: usize,
    rows: usize,
    packed: Option<Buffer>,
}

/// Makes `b`, which is `[k.., n..]`, ready for a loop over blocks that have `rows` rows in all.
pub fn prepack_rhs<'a>(
    b: &'a Array<'_>,
    summed: usize,
    rows: i64,
    site: &Site,
) -> Result<PackedRhs<'a>> {
    let rows = usize::try_from(rows).unwrap_or(0);
    let packed = match b.dtype() {
        DType::F32 | DType::F64 if b.layout().len() > 0 => with_type!(b.dtype(), float T => {
            let operand = Operand::of_weights(b, summed);
            // SAFETY: the operand describes `b`, which is not empty and holds `T`s.
            unsafe { prepack::for_row_blocks::<T>(b.cache(), &operand, rows, site)? }
        }),
        _ => None,
    };
    Ok(PackedRhs { b: b.borrowed(), summed, rows, packed })
}

/// [`matmul`] for one block of rows. If there are more than 16 in all, the bits do not depend on
/// how they are cut into blocks.
pub fn matmul_prepacked<'o>(
    a: &Array<'_>,
    weights: &PackedRhs<'_>,
    block: &RowBlock,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    contract([a, &weights.b], 0, weights.summed, Some(weights), block.upcoming(), out, site)
}

fn contract<'o>(
    [a, b]: [&Array<'_>; 2],
    batch: usize,
    summed: usize,
    weights: Option<&PackedRhs<'_>>,
    upcoming: Option<&PrefetchQueue>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert!(a.dtype() == b.dtype() && a.dtype() == out.dtype(), "one element type");
    if checked_len([a.shape(), b.shape()], batch, summed, &out) == 0 {
        return Ok(out.zeroed().into_array());
    }

    let mut problem = Problem::at(a, b, &out);
    problem.group(a.layout(), b.layout(), batch, summed);
    // SAFETY: the checks above and the arrays' invariants make the problem valid, with `out` as
    // its row-major `c`. A packed or aligned copy is of `b`, and is not used if the operands are swapped.
    unsafe {
        if !matches!(a.dtype(), DType::F32 | DType::F64) || problem.b.rows.len == 0 {
            let out = out.zeroed();
            return integers::run(&problem, site).map(|()| out.into_array());
        }
        with_type!(a.dtype(), float T => {
            let widths = Widths::of::<T>();
            if weights.is_none() && choose::swaps_operands(&problem, widths) {
                problem.swap_operands();
            }
            let all_rows = problem.a.rows.len.max(weights.map_or(0, |weights| weights.rows));
            let method = choose::method::<T>(&problem, all_rows, widths);
            let may_keep = weights.is_none() && !problem.is_swapped && method.packs_rhs();
            let kept = prepack::kept::<T>(b.cache().filter(|_| may_keep), &problem.b, all_rows, site);
            let packed = weights.map_or(&kept, |weights| &weights.packed).as_ref();
            let aligned = choose::gains_by_aligning::<T>(&problem, method).then(|| b.kept_aligned(site));
            if let Some(Some(aligned)) = &aligned {
                problem.b.data = aligned.data().as_ptr();
            }
            let (problem, update) = (&problem, Update::Overwrite);
            let matmul = Matmul { problem, method, all_rows, packed, update, upcoming, site };
            matmul.run_plain::<T>(widths)?;
        });
        Ok(out.assume_filled())
    }
}

/// The number of elements in the result. Panics unless the three shapes agree.
#[inline]
pub(super) fn checked_len(
    [a, b]: [&[usize]; 2],
    batch: usize,
    summed: usize,
    out: &Out<'_>,
) -> usize {
    let (a_outer, a_summed) = a.split_at(a.len() - summed);
    let (b_shared, n) = b.split_at(batch + summed);
    assert!(a_outer[..batch].iter().chain(a_summed).eq(b_shared), "shared axes agree");
    let len = a_outer.iter().chain(n).try_fold(1usize, |len, &size| len.checked_mul(size));
    assert_eq!(len, Some(out.layout().len()), "the result has the matmul's size");
    out.layout().len()
}
