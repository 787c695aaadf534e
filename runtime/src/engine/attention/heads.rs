//! The operands of attention, seen as items with rows.

use super::{blocks, decode};
use crate::engine::array::Axes;
use crate::engine::{Array, DType, MAX_RANK, Math, Out, Result, Site};
use arrayvec::ArrayVec;

/// `softmax(scale * q k^T + bias) v`, for `[.., T, D]`, `[.., S, D]` and `[.., S, E]` with equal leading
/// axes. `mask` and `bias` broadcast to `[.., T, S]`, and the mask is the same for all queries.
///
/// If it `is_causal`, the last query sees every key, and each one before it a key fewer. A query
/// whose scores are all minus infinity, or that has none, gives zeros.
#[allow(clippy::too_many_arguments)]
pub fn attention<'o>(
    q: &Array<'_>,
    k: &Array<'_>,
    v: &Array<'_>,
    mask: &Array<'_>,
    bias: &Array<'_>,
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
    let has_mask = !mask.shape().is_empty() || !mask.item::<bool>();
    let has_bias = !bias.shape().is_empty() || bias.item::<f32>() != 0.0;
    let scores = ArrayVec::<_, MAX_RANK>::from_iter(
        q.shape()[..=batch].iter().chain([&keys]).map(|&size| size as i64),
    );
    let bias = if bias.layout().strides().last() == Some(&0) {
        bias.borrowed()
    } else {
        by_rows(bias, site)?
    };
    let (mask, bias) = (mask.stretch(&scores), bias.stretch(&scores));
    let step = |array: &Array<'_>, axis: usize| {
        if array.shape()[axis] > 1 { array.layout().strides()[axis] } else { 0 }
    };
    assert!((mask.dtype(), bias.dtype(), step(&mask, batch)) == (DType::Bool, DType::F32, 0));

    // SAFETY: it is only used for its address and strides.
    let arrays = [&q, &k, &v, &mask, &bias, unsafe { out.target() }];
    let mut operands = arrays.map(|array| Rows {
        data: array.data().as_ptr().cast::<f32>(),
        items: Axes::none(),
        heads: Axes::none(),
        step: step(array, batch),
    });
    for (axis, &size) in q.shape()[..batch].iter().enumerate() {
        // The rows of a group have one bias, since their heads and tokens are interleaved.
        let shares_keys =
            arrays[1..5].iter().all(|array| step(array, axis) == 0) && step(&bias, batch) == 0;
        for (operand, array) in operands.iter_mut().zip(arrays) {
            let axes = if shares_keys { &mut operand.heads } else { &mut operand.items };
            axes.push(size, array.layout().strides()[axis]);
        }
    }
    let [q, k, v, Rows { data, items, heads, .. }, biases, result] = operands;
    let flags = Rows { data: data.cast(), items, heads, step: 0 };
    let mask = has_mask.then(|| PerScore { rows: flags, key_step: step(&mask, batch + 1) });
    let bias = has_bias.then(|| PerScore { rows: biases, key_step: step(&bias, batch + 1) });
    let heads =
        Heads { q, k, v, mask, bias, result, tokens, keys, depth, width, scale, is_causal, site };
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
pub(super) struct Rows<T = f32> {
    data: *mut T,
    items: Axes,
    heads: Axes,
    /// From one token to the next.
    pub step: isize,
}

// SAFETY: it only describes memory. Reading or writing that memory is `unsafe`.
unsafe impl<T> Sync for Rows<T> {}

impl<T> Rows<T> {
    fn only(&self, item: usize) -> Self {
        Self { data: self.token(item, 0), items: Axes::none(), ..*self }
    }

    /// A key or a value.
    #[inline(always)]
    pub fn token(&self, item: usize, token: usize) -> *mut T {
        self.data.wrapping_offset(self.items.offset(item) + token as isize * self.step)
    }

    /// A query or its result. The heads of one token are neighbours.
    #[inline(always)]
    pub fn row(&self, item: usize, row: usize) -> *mut T {
        if self.heads.len == 1 {
            return self.token(item, row);
        }
        self.token(item, row / self.heads.len)
            .wrapping_offset(self.heads.offset(row % self.heads.len))
    }
}

/// An operand that has an element for each score.
pub(super) struct PerScore<T> {
    pub rows: Rows<T>,
    pub key_step: isize,
}

impl<T> PerScore<T> {
    fn only(&self, item: usize) -> Self {
        Self { rows: self.rows.only(item), key_step: self.key_step }
    }

    #[inline(always)]
    pub fn at(&self, item: usize, row: usize, key: usize) -> *mut T {
        self.rows.row(item, row).wrapping_offset(key as isize * self.key_step)
    }
}

/// The kernels need it to be *valid*: the operands are readable at every index, there is a key and
/// a row of results, and nothing else touches those.
pub(super) struct Heads<'a> {
    pub q: Rows,
    pub k: Rows,
    pub v: Rows,
    pub mask: Option<PerScore<bool>>,
    pub bias: Option<PerScore<f32>>,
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
    /// One item as item 0, whose rows are then quick to find.
    pub fn only(&self, item: usize) -> Self {
        let [q, k, v, result] =
            [&self.q, &self.k, &self.v, &self.result].map(|rows| rows.only(item));
        let (mask, bias) = (self.mask.as_ref(), self.bias.as_ref());
        let (mask, bias) = (mask.map(|mask| mask.only(item)), bias.map(|bias| bias.only(item)));
        Self { q, k, v, mask, bias, result, ..*self }
    }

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
