//! Checked arithmetic on sizes. Overflow gives [`OVERFLOW`], which is sticky and fails every check.

/// Stands for any size that does not fit an `i64`, and for a quotient by zero.
pub const OVERFLOW: i64 = i64::MIN;

#[inline]
fn checked(a: i64, b: i64, operation: impl Fn(i64, i64) -> Option<i64>) -> i64 {
    if a == OVERFLOW || b == OVERFLOW { OVERFLOW } else { operation(a, b).unwrap_or(OVERFLOW) }
}

/// `a + b`.
#[inline]
pub fn add(a: i64, b: i64) -> i64 {
    checked(a, b, i64::checked_add)
}

/// `a * b`.
#[inline]
pub fn mul(a: i64, b: i64) -> i64 {
    checked(a, b, i64::checked_mul)
}

/// `a / b` rounded down, for a positive `b`.
#[inline]
pub fn div(a: i64, b: i64) -> i64 {
    checked(a, b, i64::checked_div_euclid)
}

/// `a == b`, and neither has overflowed.
#[inline(always)]
pub fn equal(a: i64, b: i64) -> bool {
    a == b && a != OVERFLOW
}

/// `a <= b`, and neither has overflowed.
#[inline(always)]
pub fn at_most(a: i64, b: i64) -> bool {
    a <= b && a != OVERFLOW
}

/// `0 <= index < len`, and neither has overflowed.
#[inline(always)]
pub fn index_below(index: i64, len: i64) -> bool {
    (index as u64) < len.max(0) as u64
}
