//! Reducing each row of a tile. LLVM may not reorder float arithmetic, so floats use explicit vectors.
//!
//! # Safety
//! Each function here needs what [`Folder::rows`](super::Folder::rows) does.

use super::{Partial, TermRows};
use crate::engine::DType;
use crate::engine::cpu::{vectorized, with_simd};
use crate::engine::fused::combine::{Combine, FoldFloat, FoldOp, LaneFold, MAX};
use fearless_simd::{Select, Simd, SimdFloat, SimdMask};

pub(super) type FoldFn = unsafe fn(&TermRows, Partial);

/// The function that reduces rows of `T`.
pub(super) const fn fold_rows<T: Combine, const OP: FoldOp>() -> FoldFn {
    match T::DTYPE {
        DType::F32 => fold_floats::<f32, OP>,
        DType::F64 => fold_floats::<f64, OP>,
        _ => fold_integers::<T, OP>,
    }
}

/// The function that then writes where each row first holds its result, or else a NaN.
pub(super) const fn find_in_rows<T: Combine>() -> FoldFn {
    match T::DTYPE {
        DType::F32 => find_floats::<f32>,
        DType::F64 => find_floats::<f64>,
        _ => find_integers::<T>,
    }
}

unsafe fn fold_integers<T: Combine, const OP: FoldOp>(terms: &TermRows, out: Partial) {
    vectorized(
        #[inline(always)]
        |_| {
            for row in 0..terms.rows {
                // SAFETY: the row and its result exist.
                unsafe { out.values.cast::<T>().add(row).write(fold::<T, OP>(terms.row(row))) }
            }
        },
    );
}

unsafe fn fold_floats<T: FoldFloat, const OP: FoldOp>(terms: &TermRows, out: Partial) {
    let (terms, out) = (*terms, out.values.cast::<T>());
    // SAFETY: each row and its result exist.
    with_simd!(|simd, _| unsafe {
        if terms.cols >= T::LANES {
            fold_vectors::<_, T::Vector<_>, OP>(simd, terms, out)
        } else if terms.cols >= T::LANES / 2 {
            fold_vectors::<_, T::HalfVector<_>, OP>(simd, terms, out)
        } else {
            (0..terms.rows).for_each(|row| out.add(row).write(fold::<T, OP>(terms.row(row))))
        }
    })
}

/// Combines elements one after another, which LLVM vectorises for integers.
#[inline(always)]
fn fold<T: Combine, const OP: FoldOp>(row: &[T]) -> T {
    row.iter().fold(T::IDENTITIES[OP as usize], |all, &term| all.combine::<OP>(term))
}

#[inline(always)]
unsafe fn fold_vectors<S: Simd, V: SimdFloat<S, Element: FoldFloat>, const OP: FoldOp>(
    simd: S,
    terms: TermRows,
    out: *mut V::Element,
) {
    let last = terms.cols.checked_sub(V::LEN).expect("a row fills a vector");
    let identity = V::splat(simd, V::Element::IDENTITIES[OP as usize]);
    // The last vector ends with the row, so it may repeat some elements. These lanes are the new ones.
    let new_lanes = V::Mask::from_bitmask(simd, !0 << (last.next_multiple_of(V::LEN) - last));
    for index in 0..terms.rows {
        // SAFETY: the row and its result exist, and no vector starts after the last.
        unsafe {
            let (row, mut fold, mut at) = (terms.row(index), LaneFold::<S, V, OP>::new(simd), 0);
            while at + V::LEN < last {
                fold.push(load(simd, row, at), load(simd, row, at + V::LEN));
                at += 2 * V::LEN;
            }
            if const { OP >= MAX } {
                // An extreme may take in the same element twice.
                fold.push(load(simd, row, at.min(last)), load(simd, row, last));
            } else {
                let odd = if at < last { load(simd, row, at) } else { identity };
                fold.push(odd, new_lanes.select(load::<S, V>(simd, row, last), identity));
            }
            out.add(index).write(fold.finish());
        }
    }
}

unsafe fn find_integers<T: Combine>(terms: &TermRows, out: Partial) {
    // SAFETY: the rows and their results exist.
    unsafe { find_with::<T>(terms, out, |row, best| row.iter().position(|&term| term == best)) }
}

unsafe fn find_floats<T: FoldFloat>(terms: &TermRows, out: Partial) {
    // SAFETY: the rows and their results exist.
    with_simd!(|simd, _| unsafe {
        find_with::<T>(
            terms,
            out,
            #[inline(always)]
            |row, best| match row.len() >= T::LANES {
                true => find_in_vectors::<_, T::Vector<_>>(simd, row, best),
                false => find_in_vectors::<_, T::HalfVector<_>>(simd, row, best),
            },
        )
    })
}

/// Writes where `find` finds each row's result. It finds nothing only if that result is NaN.
#[inline(always)]
unsafe fn find_with<T: Combine>(
    &terms: &TermRows,
    out: Partial,
    find: impl Fn(&[T], T) -> Option<usize>,
) {
    for index in 0..terms.rows {
        // SAFETY: the row exists, and its result has been written.
        unsafe {
            let (row, best) = (terms.row::<T>(index), *out.values.cast::<T>().add(index));
            let first_nan = || row.iter().position(|term| term.partial_cmp(term).is_none());
            let at = find(row, best).or_else(first_nan).unwrap_or(0);
            out.indices.add(index).write((terms.first + at) as i64);
        }
    }
}

#[inline(always)]
fn find_in_vectors<S: Simd, V: SimdFloat<S, Element: Combine>>(
    simd: S,
    row: &[V::Element],
    wanted: V::Element,
) -> Option<usize> {
    let Some(last) = row.len().checked_sub(V::LEN) else {
        return row.iter().position(|&term| term == wanted);
    };
    // The matches of four vectors are gathered in one word, since a branch on each is mispredicted.
    let (last_start, mut start) = (last.saturating_sub(3 * V::LEN), 0);
    loop {
        let mut matches = 0;
        for vector in 0..4 {
            let offset = (vector * V::LEN).min(last - last_start);
            // SAFETY: no vector starts after the last.
            let terms: V = unsafe { load(simd, row, start + offset) };
            matches |= terms.simd_eq(V::splat(simd, wanted)).to_bitmask() << offset;
        }
        if matches != 0 || start == last_start {
            return (matches != 0).then_some(start + matches.trailing_zeros() as usize);
        }
        start = last_start.min(start + 4 * V::LEN);
    }
}

/// # Safety
/// `row[at..]` must hold a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdFloat<S>>(simd: S, row: &[V::Element], at: usize) -> V {
    // SAFETY: the range is within the row.
    V::from_slice(simd, unsafe { row.get_unchecked(at..at + V::LEN) })
}
