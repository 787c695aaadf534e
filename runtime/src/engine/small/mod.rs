//! Kernels for small tensors of static shape, held as row-major arrays on the stack.
//!
//! Generated code calls a run of them inside one [`vectorized`](super::vectorized). Each is inlined
//! and given its sizes as constants, so its loops unroll and its bounds checks fold away.
//!
//! This file has maps and copies. `matmul` multiplies in the tiles that `tile` chooses, `reduce`
//! reduces and scans along one axis, and `index` follows ids. `linalg`, `sort` and `random` each
//! have a file `small` for the same purpose.

mod index;
mod matmul;
mod reduce;
#[cfg(test)]
mod tests;
mod tile;

pub use index::{Indexed, are_below, gather, scatter};
pub use matmul::matmul;
pub use reduce::{locate, reduce, scan};

use crate::Element;
use crate::engine::{Array, Out, Result, Site, array};
use std::mem::MaybeUninit;

/// The elements of a row-major array.
#[inline(always)]
fn elements<'a, T: Element, const N: usize>(x: &'a Array<'_>) -> &'a [T; N] {
    x.as_slice().and_then(|elements| elements.try_into().ok()).expect("`N` row-major elements")
}

/// The elements of any array. `spare` holds a copy if they are not row-major.
#[inline(always)]
pub fn borrow<'a, T: Element, const N: usize>(
    x: &'a Array<'_>,
    spare: &'a mut Option<Array<'static>>,
    site: &Site,
) -> Result<&'a [T; N]> {
    match x.as_slice() {
        Some(elements) => Ok(elements.try_into().expect("`N` elements")),
        None => Ok(elements(spare.insert(x.copied(site)?))),
    }
}

/// A copy of the elements of any array.
#[inline]
pub fn load<T: Element, const N: usize>(x: &Array<'_>) -> [T; N] {
    if let Some(elements) = x.as_slice() {
        return elements.try_into().expect("`N` elements");
    }
    let mut memory = [MaybeUninit::<T>::uninit(); N];
    *elements(&array::copy(x, Out::from_uninit(&mut memory, x.shape())))
}

/// The array of `f(0)` to `f(N - 1)`. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn map<T: Element, const N: usize>(f: impl Fn(usize) -> T) -> [T; N] {
    let mut out = [T::default(); N];
    // The first loop has whole AVX2 vectors. LLVM unrolls the second into shorter vectors, whereas
    // a single loop would end in scalar code.
    let whole = N / 8 * 8;
    if const { N >= 8 } {
        for (i, element) in out[..whole].iter_mut().enumerate() {
            *element = f(i);
        }
    }
    if const { !N.is_multiple_of(8) } {
        for (i, element) in out[whole..].iter_mut().enumerate() {
            *element = f(whole + i);
        }
    }
    out
}

/// A copy of the elements of `x` at `offset + index · strides`, for each index below `sizes`.
#[inline(always)]
pub fn view<T: Element, const N: usize, const R: usize>(
    x: &[T],
    offset: usize,
    sizes: [usize; R],
    strides: [isize; R],
) -> [T; N] {
    let mut out = [T::default(); N];
    let (len, step) = last_axis(sizes, strides);
    for row in 0..N / len {
        let start = row_start(row, offset, sizes, strides);
        let line = &mut out[row * len..][..len];
        if step == 1 {
            line.copy_from_slice(&x[start..][..len]);
            continue;
        }
        for (i, element) in line.iter_mut().enumerate() {
            *element = x[start.wrapping_add_signed(i as isize * step)];
        }
    }
    out
}

/// Combines `value` into the elements that [`view`] would copy. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn update<T: Element, const R: usize>(
    x: &mut [T],
    offset: usize,
    sizes: [usize; R],
    strides: [isize; R],
    value: &[T],
    combine: impl Fn(T, T) -> T,
) {
    let (len, step) = last_axis(sizes, strides);
    for row in 0..value.len() / len {
        let start = row_start(row, offset, sizes, strides);
        let line = &value[row * len..][..len];
        if step == 1 {
            let target = &mut x[start..][..len];
            for i in 0..len {
                target[i] = combine(target[i], line[i]);
            }
            continue;
        }
        for (i, &element) in line.iter().enumerate() {
            let target = &mut x[start.wrapping_add_signed(i as isize * step)];
            *target = combine(*target, element);
        }
    }
}

/// Cuts each part into `outer` equal chunks, and concatenates their first chunks, their second, and so on.
#[inline(always)]
pub fn concat<T: Element, const N: usize, const P: usize>(
    outer: usize,
    parts: [&[T]; P],
) -> [T; N] {
    let mut out = [T::default(); N];
    let mut start = 0;
    for part in parts {
        let len = part.len() / outer;
        for chunk in 0..outer {
            out[chunk * (N / outer) + start..][..len].copy_from_slice(&part[chunk * len..][..len]);
        }
        start += len;
    }
    out
}

/// The length, never 0, and the stride of a view's rows.
#[inline(always)]
fn last_axis<const R: usize>(sizes: [usize; R], strides: [isize; R]) -> (usize, isize) {
    if R == 0 { (1, 1) } else { (sizes[R - 1].max(1), strides[R - 1]) }
}

/// The position of the first element in one of a view's rows.
#[inline(always)]
fn row_start<const R: usize>(
    mut row: usize,
    mut start: usize,
    sizes: [usize; R],
    strides: [isize; R],
) -> usize {
    for axis in (0..R.saturating_sub(1)).rev() {
        // Leaving out the last remainder shows LLVM that a matrix's rows are evenly spaced.
        let index = if axis == 0 { row } else { row % sizes[axis] };
        start = start.wrapping_add_signed(index as isize * strides[axis]);
        row /= sizes[axis];
    }
    start
}
