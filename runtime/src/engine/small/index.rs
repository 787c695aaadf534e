//! Gathers and scatters.

use crate::Element;

/// How ids pick from a tensor that is seen as `[outer, size, inner]`.
#[derive(Clone, Copy)]
pub struct Indexed<'a> {
    /// Each is below `size`.
    pub ids: &'a [i64],
    /// Whether there is an id for each picked element, and not one for each picked slice.
    pub is_along: bool,
    /// The size of the indexed axis.
    pub size: usize,
    /// How many slices are picked.
    pub count: usize,
    /// The elements after the indexed axis.
    pub inner: usize,
}

impl Indexed<'_> {
    /// Calls `visit` with the position of each of `len` picked elements, and with its source.
    #[inline(always)]
    fn for_each(self, len: usize, mut visit: impl FnMut(usize, usize)) {
        let Self { ids, is_along, size, count, inner } = self;
        for outer in 0..len / (count * inner) {
            for slice in 0..count {
                for i in 0..inner {
                    let at = (outer * count + slice) * inner + i;
                    let id = ids[if is_along { at } else { slice }] as usize;
                    visit(at, (outer * size + id) * inner + i);
                }
            }
        }
    }
}

/// Whether every id is at least 0 and less than `limit`.
#[inline(always)]
pub fn are_below<T: Copy + Into<i128>>(ids: &[T], limit: i64) -> bool {
    ids.iter().fold(true, |all, &id| all & (0..limit.into()).contains(&id.into()))
}

/// The picked elements of `x`.
#[inline(always)]
pub fn gather<T: Element, const N: usize>(x: &[T], indexed: Indexed<'_>) -> [T; N] {
    let mut out = [T::default(); N];
    indexed.for_each(
        N,
        #[inline(always)]
        |at, source| out[at] = x[source],
    );
    out
}

/// Combines `updates` into the picked elements, in order. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn scatter<T: Element>(
    x: &mut [T],
    indexed: Indexed<'_>,
    updates: &[T],
    combine: impl Fn(T, T) -> T,
) {
    indexed.for_each(
        updates.len(),
        #[inline(always)]
        |at, target| x[target] = combine(x[target], updates[at]),
    );
}
