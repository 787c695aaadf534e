//! Reductions and scans of `x`, seen as `[N / inner, len, inner]`, over its middle axis, which is not empty.

use crate::Element;
use crate::engine::Math;

/// How many partial results are kept. As `f32`s they are four AVX2 vectors, whose additions overlap.
const PARTIALS: usize = 32;

/// Reduces with `combine`, in any order. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn reduce<T: Element, const N: usize>(
    x: &[T],
    len: usize,
    inner: usize,
    combine: impl Fn(T, T) -> T + Copy,
) -> [T; N] {
    let mut out = [T::default(); N];
    // Short rows are read several at a time as one wide row, which is then halved down to one row.
    let rows = 1 << (PARTIALS / inner).clamp(1, len).ilog2();
    for outer in 0..N / inner {
        let block = &x[outer * len * inner..][..len * inner];
        let results = &mut out[outer * inner..][..inner];
        if rows == 1 {
            fold_rows(results, block, combine);
            continue;
        }
        let mut partials = [T::default(); PARTIALS];
        let partials = &mut partials[..rows * inner];
        fold_rows(partials, block, combine);
        // Written out, since LLVM vectorises a step only if it knows the width beforehand.
        halve(partials, 16 * inner, combine);
        halve(partials, 8 * inner, combine);
        halve(partials, 4 * inner, combine);
        halve(partials, 2 * inner, combine);
        halve(partials, inner, combine);
        results.copy_from_slice(&partials[..inner]);
    }
    out
}

/// Combines the rows of `block`, which are as wide as `results` but for the last.
#[inline(always)]
fn fold_rows<T: Element>(results: &mut [T], block: &[T], combine: impl Fn(T, T) -> T + Copy) {
    let (width, whole) = (results.len(), block.len() / results.len());
    results.copy_from_slice(&block[..width]);
    for row in 1..whole {
        combine_into(results, &block[row * width..][..width], combine);
    }
    combine_into(results, &block[whole * width..], combine);
}

/// Combines the second `half` partial results into the first, if there are that many.
#[inline(always)]
fn halve<T: Element>(partials: &mut [T], half: usize, combine: impl Fn(T, T) -> T) {
    if half < partials.len() {
        let (first, second) = partials.split_at_mut(half);
        combine_into(first, &second[..half], combine);
    }
}

#[inline(always)]
fn combine_into<T: Element>(results: &mut [T], row: &[T], combine: impl Fn(T, T) -> T) {
    for i in 0..row.len() {
        results[i] = combine(results[i], row[i]);
    }
}

/// The first position along the middle axis that holds what is wanted there, or a NaN. Given
/// the maxima it is an argmax.
#[inline(always)]
pub fn locate<T: Element, const N: usize>(
    x: &[T],
    len: usize,
    inner: usize,
    wanted: [T; N],
) -> [i64; N] {
    let mut first = [u32::MAX; N];
    for outer in 0..N / inner {
        for position in 0..len {
            for i in 0..inner {
                let (element, at) = (x[(outer * len + position) * inner + i], outer * inner + i);
                let found = (element == wanted[at]) | Math::BASELINE.is_nan(element);
                first[at] = first[at].min(if found { position as u32 } else { u32::MAX });
            }
        }
    }
    super::map(|i| first[i].into())
}

/// Combines each element with all those before it. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn scan<T: Element, const N: usize>(
    mut x: [T; N],
    len: usize,
    inner: usize,
    combine: impl Fn(T, T) -> T,
) -> [T; N] {
    for outer in 0..N / (len * inner) {
        for at in (outer * len + 1) * inner..(outer + 1) * len * inner {
            x[at] = combine(x[at - inner], x[at]);
        }
    }
    x
}
