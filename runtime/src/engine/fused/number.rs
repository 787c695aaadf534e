//! What reductions and scans need of an element type.

use super::across::{find_floats, fold_floats};
use super::fold::{Grid, Partial};
use crate::Element;
use crate::engine::cpu::with_simd;

use fearless_simd::{f32x8, f32x16, f64x4, f64x8};

/// The ways to join two numbers, as values for a const parameter.
pub(super) type Join = u8;
/// Adds.
pub const SUM: Join = 0;
pub(super) const PROD: Join = 1;
/// Takes the greater.
pub const MAX: Join = 2;
/// Takes the lesser.
pub const MIN: Join = 3;

/// The bytes that a search reads twice.
const SEARCHED_BYTES: usize = 16 << 10;

/// An integer or a float.
pub(super) trait Number: Element {
    /// For each [`Join`], the value that changes nothing.
    const IDENTITIES: [Self; 4];
    /// Whether the type is common enough to compile its loops for each CPU.
    const COMMON: bool;

    /// Integers wrap, and NaN propagates.
    fn join<const JOIN: Join>(self, other: Self) -> Self;

    /// Whether this displaces an `earlier` element as the greatest or least.
    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn beats<const JOIN: Join>(self, earlier: Self) -> bool {
        let yields = if JOIN == MAX { self <= earlier } else { self >= earlier };
        !yields & (earlier == earlier)
    }

    /// Joins the elements of each row.
    ///
    /// # Safety
    /// As for [`Fold::across`](super::fold::Fold::across).
    #[inline(never)]
    unsafe fn fold_rows<const JOIN: Join>(grid: &Grid, out: Partial) {
        compiled_for::<Self>(
            #[inline(always)]
            || {
                for row in 0..grid.rows {
                    // SAFETY: the caller vouches for the row and its result.
                    unsafe {
                        out.values.cast::<Self>().add(row).write(fold::<_, JOIN>(grid.row(row)))
                    }
                }
            },
        );
    }

    /// Finds the first greatest or least element of each row.
    ///
    /// # Safety
    /// As for [`Fold::across`](super::fold::Fold::across).
    unsafe fn search_rows<const JOIN: Join>(grid: &Grid, out: Partial) {
        // SAFETY: the caller vouches for the rows and their results.
        unsafe {
            Self::fold_rows::<JOIN>(grid, out);
            for row in 0..grid.rows {
                let best = *out.values.cast::<Self>().add(row);
                let at = grid.row::<Self>(row).iter().position(|&value| value == best);
                out.indices.add(row).write((grid.first + at.unwrap_or(0)) as i64);
            }
        }
    }
}

/// Joins elements one after another, which vectorises for integers.
#[inline(always)]
pub(super) fn fold<T: Number, const JOIN: Join>(values: &[T]) -> T {
    values.iter().fold(T::IDENTITIES[JOIN as usize], |all, &value| all.join::<JOIN>(value))
}

/// Runs `body` with this CPU's vectors if `T` is common, and else with the baseline's.
#[inline(always)]
pub(super) fn compiled_for<T: Number>(body: impl FnOnce()) {
    if const { T::COMMON } { with_simd!(|_, _| body()) } else { body() }
}

/// Like `with_type!` for numbers, but unsigned types use signed ones, which wrap to the same bits.
macro_rules! with_arithmetic {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::element::with_type!($dtype, [F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 i8, U16 i16, U32 i32, U64 i64] $T => $body)
    };
}
pub(super) use with_arithmetic;

macro_rules! integers {
    ($($T:ident $common:literal),*) => {$(
        impl Number for $T {
            const IDENTITIES: [Self; 4] = [0, 1, $T::MIN, $T::MAX];
            const COMMON: bool = $common;

            #[inline(always)]
            fn join<const JOIN: Join>(self, other: Self) -> Self {
                match JOIN {
                    SUM => self.wrapping_add(other),
                    PROD => self.wrapping_mul(other),
                    MAX => self.max(other),
                    _ => self.min(other),
                }
            }
        }
    )*};
}

integers!(i8 false, i16 false, i32 true, i64 true, u8 false, u16 false, u32 false, u64 false);

macro_rules! floats {
    ($($T:ident $Short:ident $Long:ident),*) => {$(
        impl Number for $T {
            const IDENTITIES: [Self; 4] = [0.0, 1.0, $T::NEG_INFINITY, $T::INFINITY];
            const COMMON: bool = true;

            #[inline(always)]
            fn join<const JOIN: Join>(self, other: Self) -> Self {
                let extreme = match JOIN {
                    SUM => return self + other,
                    PROD => return self * other,
                    MAX => if self > other { self } else { other },
                    _ => if self < other { self } else { other },
                };
                // All ones is a NaN. Choosing `self` would become a masked store, which is slow.
                Self::from_bits(extreme.to_bits() | if self.is_nan() { !0 } else { 0 })
            }

            unsafe fn fold_rows<const JOIN: Join>(grid: &Grid, out: Partial) {
                // SAFETY: the caller's promise is passed on.
                with_simd!(|simd, _| unsafe {
                    if grid.cols * size_of::<$T>() < 64 {
                        fold_floats::<_, $Short<_>, JOIN>(simd, grid, out)
                    } else {
                        fold_floats::<_, $Long<_>, JOIN>(simd, grid, out)
                    }
                })
            }

            unsafe fn search_rows<const JOIN: Join>(grid: &Grid, out: Partial) {
                // A few rows at a time, so that the second look finds them in the nearest cache.
                let batch = (SEARCHED_BYTES / size_of::<$T>() / grid.cols).max(1);
                for first in (0..grid.rows).step_by(batch) {
                    // SAFETY: these are some of the caller's rows, and the fold writes their values.
                    unsafe {
                        let (start, rows) = (grid.start.offset(first as isize * grid.stride * size_of::<$T>() as isize), batch.min(grid.rows - first));
                        let values = out.values.add(first * size_of::<$T>());
                        let (grid, out) = (&Grid { start, rows, ..*grid }, Partial { values, indices: out.indices.add(first) });
                        Self::fold_rows::<JOIN>(grid, out);
                        with_simd!(|simd, _| if grid.cols * size_of::<$T>() < 64 {
                            find_floats::<_, $Short<_>>(simd, grid, out)
                        } else {
                            find_floats::<_, $Long<_>>(simd, grid, out)
                        })
                    }
                }
            }
        }
    )*};
}

floats!(f32 f32x8 f32x16, f64 f64x4 f64x8);
