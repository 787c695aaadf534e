//! The same memory as real or complex numbers, and before or after it is filled.

use crate::engine::cpu::Real;
use crate::engine::memory::Scratch;
use crate::engine::{Result, Site};
use rustfft::FftNum;
use rustfft::num_complex::Complex;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

pub(super) type Slot<T> = MaybeUninit<Complex<T>>;

pub(super) fn complex_scratch<T: Real + FftNum>(
    len: usize,
    site: &Site,
) -> Result<Scratch<Complex<T>>> {
    Scratch::filled(Complex::new(T::default(), T::default()), len, site)
}

/// Panics if there are too few values.
pub(super) fn filled<T>(
    target: &mut [MaybeUninit<T>],
    values: impl Iterator<Item = T>,
) -> &mut [T] {
    let written = target.iter_mut().zip(values).map(|(slot, value)| slot.write(value)).count();
    assert_eq!(written, target.len());
    // SAFETY: every element has just been written.
    unsafe { assume_filled(target) }
}

/// # Safety
/// Every element must have been written.
pub(super) unsafe fn assume_filled<T>(slots: &mut [MaybeUninit<T>]) -> &mut [T] {
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
}

pub(super) fn as_complex<T>(parts: &[T]) -> &[Complex<T>] {
    // SAFETY: a `Complex<T>` is laid out as two `T`s.
    unsafe { from_raw_parts(parts.as_ptr().cast(), parts.len() / 2) }
}

pub(super) fn as_complex_mut<T>(parts: &mut [T]) -> &mut [Complex<T>] {
    // SAFETY: as for `as_complex`.
    unsafe { from_raw_parts_mut(parts.as_mut_ptr().cast(), parts.len() / 2) }
}

pub(super) fn as_slots<T>(parts: &mut [MaybeUninit<T>]) -> &mut [Slot<T>] {
    // SAFETY: as for `as_complex`.
    unsafe { from_raw_parts_mut(parts.as_mut_ptr().cast(), parts.len() / 2) }
}
