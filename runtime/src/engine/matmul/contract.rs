//! The one primitive behind matrix products, einsum, attention and convolution.

use super::blocking::is_scattered;
use super::choose::{Method, gains_by_packing};
use super::prepack::{packed_and_kept, packed_for_now};
use super::problem::{Operand, Problem};
use super::schedule::Grain;
use super::source::Source;
use super::sparse::Zeros;
use super::{gemv, integers, schedule};
use crate::element::with_type;
use crate::engine::cpu::{Real, Widths};
use crate::engine::memory::Buffer;
use crate::engine::{Array, DType, MAX_RANK, Out, Result, Site};
use arrayvec::ArrayVec;

/// Sums products over the last `summed` axes of `a`, which follow the first `batch` axes in `b`.
///
/// `a` is `[batch.., m.., k..]`, `b` is `[batch.., k.., n..]` and `out` is `[batch.., m.., n..]`.
/// Any group may have no axes, and the operands may have any strides. Integers wrap. The bits of
/// a result depend on shapes and strides, but not on threads or on any [`WeightCache`](crate::engine::WeightCache).
pub fn contract<'o>(
    a: &Array<'_>,
    b: &Array<'_>,
    batch: usize,
    summed: usize,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    Contraction { a, b, batch, summed, weights: None }.fill(out, site)
}

/// Fewer rows are one block, for which `b` is better packed a piece at a time, as it is used.
const BLOCKED_ROWS: usize = 96;

/// The right operand of a product without batch axes, made ready for many blocks of rows.
pub struct Weights<'a> {
    b: Array<'a>,
    summed: usize,
    rows: usize,
    packed: Option<Buffer>,
}

/// Makes `b`, which is `[k.., n..]`, ready for a loop over blocks that have `rows` rows in all.
pub fn weights<'a>(b: &'a Array<'_>, summed: usize, rows: i64, site: &Site) -> Result<Weights<'a>> {
    let rows = usize::try_from(rows).unwrap_or(0);
    let packed = match b.dtype() {
        DType::F32 => packed::<f32>(b, summed, rows, site)?,
        DType::F64 => packed::<f64>(b, summed, rows, site)?,
        _ => None,
    };
    Ok(Weights { b: b.borrowed(), summed, rows, packed })
}

/// A packed copy of `b`, if that many rows gain by one.
fn packed<T: Real>(
    b: &Array<'_>,
    summed: usize,
    rows: usize,
    site: &Site,
) -> Result<Option<Buffer>> {
    let (operand, widths) = (Operand::of_weights(b, summed), Widths::of::<T>());
    if b.layout().len() == 0 || !gains_by_packing::<T>(&operand, rows, widths) {
        return Ok(None);
    }
    // SAFETY: the operand is `b`, and `gains_by_packing` saw that its axes are single.
    unsafe {
        match b.cache().and_then(|cache| packed_and_kept::<T>(cache, &operand, rows, widths, site))
        {
            Some(kept) => Ok(Some(kept)),
            None if rows < BLOCKED_ROWS => Ok(None),
            None => packed_for_now::<T>(&operand, widths, site),
        }
    }
}

/// [`contract`] for one block of rows. If there are more than 16 in all, the bits do not depend on
/// how they are cut into blocks.
pub fn contract_with<'o>(
    a: &Array<'_>,
    weights: &Weights<'_>,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let Weights { b, summed, .. } = weights;
    Contraction { a, b, batch: 0, summed: *summed, weights: Some(weights) }.fill(out, site)
}

#[derive(Clone, Copy)]
struct Contraction<'a> {
    a: &'a Array<'a>,
    b: &'a Array<'a>,
    batch: usize,
    summed: usize,
    weights: Option<&'a Weights<'a>>,
}

impl Contraction<'_> {
    fn fill<'o>(&self, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
        let Self { a, b, batch, summed, .. } = *self;
        let len = self.checked_len();
        assert!(a.dtype() == b.dtype() && a.dtype() == out.dtype(), "one element type");
        assert_eq!(len, Some(out.layout().len()), "the result has the product's size");

        // SAFETY: the checks above and the arrays' invariants make a problem that is not empty
        // live, with a dense `c`. Every branch writes all of it.
        unsafe {
            if a.layout().len() == 0 || b.layout().len() == 0 {
                out.data().write_bytes(0, out.layout().len() * a.dtype().width());
                return Ok(out.assume_filled());
            }
            let mut problem = Problem::at(a, b, &out);
            problem.group(a, b, batch, summed);
            if let Some(dense) = self.repeated_a(&problem, site)? {
                return Contraction { a: &dense, ..*self }.fill(out, site);
            }
            match a.dtype() {
                DType::F32 => self.floats::<f32>(&mut problem, site),
                DType::F64 => self.floats::<f64>(&mut problem, site),
                dtype => integer_product(dtype, &problem, site),
            }?;
            Ok(out.assume_filled())
        }
    }

    /// The elements in the result. Panics if the shapes disagree.
    #[inline]
    fn checked_len(&self) -> Option<usize> {
        let (a_outer, a_summed) = self.a.shape().split_at(self.a.shape().len() - self.summed);
        let (b_shared, n) = self.b.shape().split_at(self.batch + self.summed);
        assert!(a_outer[..self.batch].iter().chain(a_summed).eq(b_shared), "shared axes agree");
        a_outer.iter().chain(n).try_fold(1usize, |len, &size| len.checked_mul(size))
    }

    /// A dense form of `a`, if it repeats along the batch and would be packed for each repeat.
    #[inline]
    fn repeated_a(&self, problem: &Problem, site: &Site) -> Result<Option<Array<'static>>> {
        const MOST: usize = 1 << 22;
        if problem.c.batch.len == 1 || !is_scattered(&problem.a.columns, problem.b.columns.len) {
            return Ok(None);
        }
        let repeats = |axis: usize| axis < self.batch && self.a.layout().strides()[axis] == 0;
        let once_size = |(axis, &size): (usize, &usize)| if repeats(axis) { 1 } else { size };
        let sizes: ArrayVec<_, MAX_RANK> =
            self.a.shape().iter().enumerate().map(once_size).collect();
        let once = self.a.narrowed(&[0; MAX_RANK], &sizes);
        if once.layout().len() == self.a.layout().len() || once.layout().len() > MOST {
            return Ok(None);
        }
        let shape: ArrayVec<_, MAX_RANK> = self.a.shape().iter().map(|&size| size as i64).collect();
        Ok(Some(once.copied(site)?.stretch(&shape)))
    }

    /// # Safety
    /// `problem` must be this contraction's, and live.
    unsafe fn floats<T: Real>(&self, problem: &mut Problem, site: &Site) -> Result<()> {
        let widths = Widths::of::<T>();
        let turned = self.weights.is_none() && Method::streams_a(problem, widths);
        if turned || (self.weights.is_none() && problem.sums_columns()) {
            problem.transpose();
        }
        let m = problem.a.rows.len;
        let rows = self.weights.map_or(m, |weights| weights.rows.max(m));
        let mut method =
            if turned { Method::Stream } else { Method::choose::<T>(problem, rows, widths) };
        // SAFETY: the caller's promise. A copy is of `b`: after a swap there are too few rows.
        unsafe {
            // A kept copy may be evicted meanwhile, so this holds it until the end.
            let mut kept = None;
            if let Method::Tiles(source @ Source::Blocks) = &mut method {
                if self.weights.is_none() && gains_by_packing::<T>(&problem.b, m, widths) {
                    kept = self
                        .b
                        .cache()
                        .and_then(|cache| packed_and_kept::<T>(cache, &problem.b, m, widths, site));
                }
                if let Some(packed) =
                    self.weights.map_or(kept.as_ref(), |weights| weights.packed.as_ref())
                {
                    *source = Source::Packed(packed.start().as_ptr());
                }
            }
            if let (DType::F32, Method::Tiles(source)) = (T::DTYPE, method)
                && let Some(zeros) = Zeros::find(problem, widths)
            {
                method = Method::Sparse(zeros, source);
            }
            let splits = self.weights.is_none() || rows <= gemv::ROWS;
            method.run::<T>(problem, rows, splits, widths, site)
        }
    }
}

/// # Safety
/// The problem must be live, and hold elements of `dtype`.
unsafe fn integer_product(dtype: DType, problem: &Problem, site: &Site) -> Result<()> {
    let grain = Grain { rows: 1, columns: 16, ample: 128, speed: 4 };
    with_type!(dtype, [I8 u8, U8 u8, I16 u16, U16 u16, I32 u32, U32 u32, I64 u64, U64 u64] T => {
        // SAFETY: the caller's promise. The pieces do not overlap.
        schedule::run::<T>(problem, grain, &|piece| unsafe { integers::compute(problem, piece, site) })
    })
}
