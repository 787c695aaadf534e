//! Reducing rows of floats. LLVM may not reorder float arithmetic, so the vectors are explicit.
//! They have the same width on every CPU, which fixes the order of the terms.

use super::fold::{Grid, Partial};
use super::number::{Join, MAX, Number, PROD, SUM, fold};
use fearless_simd::{Select, Simd, SimdFloat, SimdMask};

#[inline(always)]
pub(super) fn join<S: Simd, V: SimdFloat<S>, const JOIN: Join>(a: V, b: V) -> V {
    match JOIN {
        SUM => a + b,
        PROD => a * b,
        MAX => a.max(b),
        _ => a.min(b),
    }
}

/// # Safety
/// A whole vector must be readable at `row[at..]`.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdFloat<S>>(simd: S, row: &[V::Element], at: usize) -> V {
    // SAFETY: the caller vouches for the range.
    V::from_slice(simd, unsafe { row.get_unchecked(at..at + V::LEN) })
}

/// A row as groups of four vectors. Those of the last group end with the row, and may overlap.
#[derive(Clone, Copy)]
struct Groups {
    /// Where the last group starts, and each of its vectors from there.
    last: usize,
    offsets: [usize; 4],
}

impl Groups {
    /// For rows of at least one vector.
    #[inline(always)]
    fn new(cols: usize, lanes: usize) -> Self {
        let last = cols.saturating_sub(4 * lanes);
        Self { last, offsets: [0, 1, 2, 3].map(|vector| (vector * lanes).min(cols - last - lanes)) }
    }

    /// The four vectors from `at`, which may also be an earlier multiple of a group.
    ///
    /// # Safety
    /// The row must have the length that these groups are for.
    #[inline(always)]
    unsafe fn load<S: Simd, V: SimdFloat<S>>(
        self,
        simd: S,
        row: &[V::Element],
        at: usize,
    ) -> [V; 4] {
        let [a, b, c, d] = self.offsets;
        // SAFETY: the last vector ends within the row.
        unsafe {
            [
                load(simd, row, at + a),
                load(simd, row, at + b),
                load(simd, row, at + c),
                load(simd, row, at + d),
            ]
        }
    }

    /// The row's greatest or least element, or its first NaN.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn extreme<S: Simd, V: SimdFloat<S, Element: Number>, const JOIN: Join>(
        self,
        simd: S,
        row: &[V::Element],
    ) -> V::Element {
        let join = join::<S, V, JOIN>;
        // SAFETY: the caller's promise is passed on.
        let [a, b, c, d] = unsafe { self.load::<S, V>(simd, row, self.last) };
        // A sum is the cheapest witness of NaN, though opposite infinities also make one.
        let (mut best, mut sum, mut at) = (join(join(a, b), join(c, d)), (a + b) + (c + d), 0);
        while at < self.last {
            // SAFETY: as above.
            let [a, b, c, d] = unsafe { self.load::<S, V>(simd, row, at) };
            (best, sum) = (join(best, join(join(a, b), join(c, d))), sum + ((a + b) + (c + d)));
            at += 4 * V::LEN;
        }
        let best = if JOIN == MAX { best.reduce_max() } else { best.reduce_min() };
        if sum.is_nan().any_true() { first_nan(row).map_or(best, |at| row[at]) } else { best }
    }

    /// Where the row first holds `wanted`.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn find<S: Simd, V: SimdFloat<S>>(
        self,
        simd: S,
        row: &[V::Element],
        wanted: V,
    ) -> Option<usize> {
        let mut at = 0;
        loop {
            // SAFETY: the caller's promise is passed on.
            let vectors = unsafe { self.load::<S, V>(simd, row, at) };
            // A branch on each vector would be mispredicted.
            let mut hits = 0;
            for (vector, offset) in vectors.into_iter().zip(self.offsets) {
                hits |= vector.simd_eq(wanted).to_bitmask() << offset;
            }
            if hits != 0 || at == self.last {
                return (hits != 0).then_some(at + hits.trailing_zeros() as usize);
            }
            at = self.last.min(at + 4 * V::LEN);
        }
    }
}

/// Joins the elements of each row.
///
/// # Safety
/// As for [`Fold::across`](super::fold::Fold::across).
#[inline(always)]
pub(super) unsafe fn fold_floats<S: Simd, V: SimdFloat<S, Element: Number>, const JOIN: Join>(
    simd: S,
    grid: &Grid,
    out: Partial,
) {
    let (grid, lanes, out) = (*grid, V::LEN, out.values.cast::<V::Element>());
    let (cols, identity) = (grid.cols, V::splat(simd, V::Element::IDENTITIES[JOIN as usize]));
    // The last vector ends with the row, so it repeats some elements. These lanes are the new ones.
    let fresh = V::Mask::from_bitmask(simd, !0 << (cols.next_multiple_of(lanes) - cols));
    let (groups, join) = (Groups::new(cols.max(lanes), lanes), join::<S, V, JOIN>);
    for index in 0..grid.rows {
        // SAFETY: the caller vouches for the row and its result, and each load ends within the row.
        unsafe {
            let row = grid.row::<V::Element>(index);
            out.add(index).write(if cols < lanes {
                fold::<_, JOIN>(row)
            } else if const { JOIN >= MAX } {
                groups.extreme::<S, V, JOIN>(simd, row)
            } else {
                let (mut all, mut at) =
                    (fresh.select(load::<S, V>(simd, row, cols - lanes), identity), 0);
                while at < groups.last {
                    let [a, b, c, d] = groups.load::<S, V>(simd, row, at);
                    (all, at) = (join(all, join(join(a, b), join(c, d))), at + 4 * lanes);
                }
                for _ in 0..3 {
                    if at + lanes < cols {
                        (all, at) = (join(all, load(simd, row, at)), at + lanes);
                    }
                }
                if JOIN == SUM { all.reduce_sum() } else { all.reduce_product() }
            });
        }
    }
}

#[cold]
fn first_nan<T: Number>(row: &[T]) -> Option<usize> {
    row.iter().position(|value| value.partial_cmp(value).is_none())
}

/// Writes where each row first holds its value in `out`, counting any NaN as equal to any other.
///
/// # Safety
/// As for [`Fold::across`](super::fold::Fold::across), and the values must be there already.
#[inline(always)]
pub(super) unsafe fn find_floats<S: Simd, V: SimdFloat<S, Element: Number>>(
    simd: S,
    grid: &Grid,
    out: Partial,
) {
    let (grid, groups) = (*grid, Groups::new(grid.cols.max(V::LEN), V::LEN));
    for index in 0..grid.rows {
        // SAFETY: the caller vouches for the row and its result.
        unsafe {
            let row = grid.row::<V::Element>(index);
            let best = *out.values.cast::<V::Element>().add(index);
            let found = if grid.cols < V::LEN {
                row.iter().position(|&value| value == best)
            } else {
                groups.find(simd, row, V::splat(simd, best))
            };
            let at = found.or_else(|| first_nan(row)).unwrap_or(0);
            out.indices.add(index).write((grid.first + at) as i64);
        }
    }
}
