//! Reducing rows of floats. LLVM may not reorder float arithmetic, so the vectors are explicit.
//! They have 256 bits on every CPU, which fixes the order of the terms.

use super::fold::{Grid, Partial};
use super::number::{Join, MAX, MIN, Number, PROD, SUM, fold};
use fearless_simd::{Select, Simd, SimdFloat, SimdMask};

/// Joined vectors, and the lanes in which a maximum or minimum has met NaN.
#[derive(Clone, Copy)]
struct Running<V, M>(V, M);

#[inline(always)]
fn start<S: Simd, V: SimdFloat<S>>(value: V) -> Running<V, V::Mask> {
    Running(value, value.is_nan())
}

#[inline(always)]
fn join<S: Simd, V: SimdFloat<S>, const JOIN: Join>(
    Running(a, a_nan): Running<V, V::Mask>,
    Running(b, b_nan): Running<V, V::Mask>,
) -> Running<V, V::Mask> {
    let joined = match JOIN {
        SUM => a + b,
        PROD => a * b,
        MAX => a.max(b),
        _ => a.min(b),
    };
    Running(joined, a_nan | b_nan)
}

/// # Safety
/// A whole vector must be readable at `row[at..]`.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdFloat<S>>(simd: S, row: &[V::Element], at: usize) -> V {
    // SAFETY: the caller vouches for the range.
    V::from_slice(simd, unsafe { row.get_unchecked(at..at + V::LEN) })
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
    for index in 0..grid.rows {
        // SAFETY: the caller vouches for the row and its result, and each load ends within the row.
        unsafe {
            let row = grid.row::<V::Element>(index);
            if cols < lanes {
                out.add(index).write(fold::<_, JOIN>(row));
                continue;
            }
            let last = load::<S, V>(simd, row, cols - lanes);
            let mut all = start(if JOIN >= MAX { last } else { fresh.select(last, identity) });
            let mut at = 0;
            if cols > 4 * lanes {
                let [mut a, mut b, mut c, mut d] =
                    [all, start(identity), start(identity), start(identity)];
                while at + 4 * lanes < cols {
                    a = join::<S, V, JOIN>(a, start(load(simd, row, at)));
                    b = join::<S, V, JOIN>(b, start(load(simd, row, at + lanes)));
                    c = join::<S, V, JOIN>(c, start(load(simd, row, at + 2 * lanes)));
                    d = join::<S, V, JOIN>(d, start(load(simd, row, at + 3 * lanes)));
                    at += 4 * lanes;
                }
                all = join::<S, V, JOIN>(join::<S, V, JOIN>(a, b), join::<S, V, JOIN>(c, d));
            }
            for _ in 0..3 {
                if at + lanes < cols {
                    all = join::<S, V, JOIN>(all, start(load(simd, row, at)));
                    at += lanes;
                }
            }
            out.add(index).write(match JOIN {
                SUM => all.0.reduce_sum(),
                PROD => all.0.reduce_product(),
                _ if all.1.any_true() => row[first_nan(row)],
                MIN => all.0.reduce_min(),
                _ => all.0.reduce_max(),
            });
        }
    }
}

#[cold]
fn first_nan<T: Number>(row: &[T]) -> usize {
    row.iter().position(|value| value.partial_cmp(value).is_none()).unwrap_or(0)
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
    let (grid, lanes) = (*grid, V::LEN);
    for index in 0..grid.rows {
        // SAFETY: the caller vouches for the row and its result, and each load ends within the row.
        unsafe {
            let row = grid.row::<V::Element>(index);
            let best = *out.values.cast::<V::Element>().add(index);
            let mut found = None;
            if grid.cols < lanes {
                found = row.iter().position(|&value| value == best);
            } else {
                // One bit for each of 64 elements: a branch on each vector would be mispredicted.
                let (wanted, mut end) = (V::splat(simd, best), 0);
                while found.is_none() && end < grid.cols {
                    end = (end + 64).min(grid.cols);
                    let first = end.saturating_sub(64);
                    let mut hits =
                        load::<S, V>(simd, row, end - lanes).simd_eq(wanted).to_bitmask()
                            << (end - lanes - first);
                    for at in (0..64 / lanes - 1).map(|vector| vector * lanes) {
                        if first + at + lanes < end {
                            let equal = load::<S, V>(simd, row, first + at).simd_eq(wanted);
                            hits |= equal.to_bitmask() << at;
                        }
                    }
                    found = (hits != 0).then_some(first + hits.trailing_zeros() as usize);
                }
            }
            let at = found.unwrap_or_else(|| first_nan(row));
            out.indices.add(index).write((grid.first + at) as i64);
        }
    }
}
