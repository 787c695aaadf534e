//! The operands of attention, seen as items with rows.

use super::{blocks, decode};
use crate::engine::array::Axes;
use crate::engine::{Array, DType, Math, Out, Result, Site};

/// `softmax(scale * q k^T) v`, for `[.., T, D]`, `[.., S, D]` and `[.., S, E]` with equal leading axes.
///
/// If it `is_causal`, the last query sees every key, and each one before it a key fewer. A query
/// whose scores are all minus infinity, or that has none, gives zeros.
pub fn attention<'o>(
    q: &Array<'_>,
    k: &Array<'_>,
    v: &Array<'_>,
    scale: f32,
    is_causal: bool,
    out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    let batch = q.shape().len() - 2;
    let matrix = |shape: &[usize]| {
        assert!(shape.len() == batch + 2 && shape[..batch] == q.shape()[..batch]);
        [shape[batch], shape[batch + 1]]
    };
    let ([tokens, depth], [keys, width]) = (matrix(q.shape()), matrix(v.shape()));
    assert!(matrix(k.shape()) == [keys, depth] && matrix(out.shape()) == [tokens, width]);
    assert!([q.dtype(), k.dtype(), v.dtype(), out.dtype()] == [DType::F32; 4]);
    if keys == 0 || out.layout().len() == 0 {
        return Ok(out.zeroed().into_array());
    }

    let (q, k, v) = (by_rows(q, site)?, by_rows(k, site)?, by_rows(v, site)?);
    let layouts = [q.layout(), k.layout(), v.layout(), out.layout()];
    let starts = [q.data(), k.data(), v.data(), out.data()];
    let mut operands: [_; 4] = std::array::from_fn(|at| Rows {
        data: starts[at].as_ptr().cast(),
        items: Axes::none(),
        heads: Axes::none(),
        step: layouts[at].strides()[batch],
    });
    for (axis, &size) in q.shape()[..batch].iter().enumerate() {
        let shares_keys = layouts[1].strides()[axis] == 0 && layouts[2].strides()[axis] == 0;
        for (operand, layout) in operands.iter_mut().zip(layouts) {
            let axes = if shares_keys { &mut operand.heads } else { &mut operand.items };
            axes.push(size, layout.strides()[axis]);
        }
    }
    let [q, k, v, result] = operands;
    let heads = Heads { q, k, v, result, tokens, keys, depth, width, scale, is_causal, site };
    // SAFETY: the checks above make it valid, and either kernel fills every row.
    unsafe {
        if decode::suits(&heads) {
            decode::run(&heads)?
        } else {
            blocks::run(&heads)?
        }
        Ok(out.assume_filled())
    }
}

/// The same array with a contiguous last axis.
fn by_rows<'a>(x: &'a Array<'_>, site: &Site) -> Result<Array<'a>> {
    match x.layout().axes().next_back() {
        Some((..=1, _) | (_, 1)) => Ok(x.borrowed()),
        _ => x.copied(site),
    }
}

/// Where the contiguous rows of one operand are.
pub(super) struct Rows {
    data: *mut f32,
    items: Axes,
    heads: Axes,
    /// From one token to the next.
    pub step: isize,
}

// SAFETY: it only describes memory. Reading or writing that memory is `unsafe`.
unsafe impl Sync for Rows {}

impl Rows {
    /// A key or a value.
    #[inline(always)]
    pub fn token(&self, item: usize, token: usize) -> *mut f32 {
        self.data.wrapping_offset(self.items.offset(item) + token as isize * self.step)
    }

    /// A query or its result. The heads of one token are neighbours.
    #[inline(always)]
    pub fn row(&self, item: usize, row: usize) -> *mut f32 {
        self.token(item, row / self.heads.len)
            .wrapping_offset(self.heads.offset(row % self.heads.len))
    }
}

/// The kernels need it to be *valid*: the operands are readable at every index, there is a key and
/// a row of results, and nothing else touches those.
pub(super) struct Heads<'a> {
    pub q: Rows,
    pub k: Rows,
    pub v: Rows,
    pub result: Rows,
    pub tokens: usize,
    pub keys: usize,
    /// The length of a key, and of a value.
    pub depth: usize,
    pub width: usize,
    pub scale: f32,
    pub is_causal: bool,
    pub site: &'a Site,
}

impl Heads<'_> {
    pub fn items(&self) -> usize {
        self.q.items.len
    }

    pub fn rows_per_token(&self) -> usize {
        self.q.heads.len
    }

    pub fn rows(&self) -> usize {
        self.tokens * self.rows_per_token()
    }

    /// How many of the first keys a row attends to.
    #[inline(always)]
    pub fn visible(&self, row: usize) -> usize {
        let later_tokens = self.tokens - 1 - row / self.rows_per_token();
        self.keys.saturating_sub(if self.is_causal { later_tokens } else { 0 })
    }
}

/// The greater, where a NaN in `score` is passed over. It reaches the result through its weight.
#[inline(always)]
pub(super) fn greater(peak: f32, score: f32) -> f32 {
    if score > peak { score } else { peak }
}

/// The weight of a score beside the greatest one.
#[inline(always)]
pub(super) fn weight(math: Math, score: f32, peak: f32) -> f32 {
    math.exp_nonpositive(score - greater(f32::MIN, peak))
}

/// What a weighted sum is multiplied by.
#[inline(always)]
pub(super) fn normaliser(total: f32) -> f32 {
    1.0 / if total == 0.0 { 1.0 } else { total }
}
