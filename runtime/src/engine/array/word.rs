//! Elements as bare bits, so that a kernel is compiled once for each width and not for each type.

use crate::Element;
use crate::engine::{Array, Out};
use std::mem::MaybeUninit;
use std::ops::{BitAnd, BitXor, Not};

/// An unsigned integer that stands for any element of its width.
pub trait Word:
    Element + Ord + BitAnd<Output = Self> + BitXor<Output = Self> + Not<Output = Self> + Into<u64>
{
    /// The low bits of `wide`.
    fn truncate(wide: u64) -> Self;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
}

macro_rules! words {
    ($($ty:ty),*) => {$(
        impl Word for $ty {
            #[inline(always)]
            fn truncate(wide: u64) -> Self {
                wide as Self
            }
            #[inline(always)]
            fn wrapping_add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn wrapping_sub(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// Evaluates `$body` with `$W` naming the [`Word`] that is as wide as `$dtype`.
macro_rules! with_word {
    ($dtype:expr, $W:ident => $body:expr) => {
        $crate::engine::array::with_word!($dtype, [1 u8, 2 u16, 4 u32, 8 u64] $W => $body)
    };
    ($dtype:expr, [$($width:literal $ty:ty),*] $W:ident => $body:expr) => {
        match $dtype.width() {
            $($width => {
                type $W = $ty;
                $body
            })*
            width => unreachable!("no element has {width} bytes"),
        }
    };
}
pub(crate) use with_word;

/// The elements of a row-major array.
#[inline]
pub(crate) fn elements<'a, T: Element>(array: &'a Array<'_>) -> &'a [T] {
    array.as_slice().expect("a row-major array")
}

/// The bits of the elements of a row-major array.
#[inline]
pub(crate) fn words<'a, W: Word>(array: &'a Array<'_>) -> &'a [W] {
    assert!(array.dtype.width() == size_of::<W>() && array.layout.is_row_major());
    // SAFETY: the elements are consecutive and aligned to their width, and any bits are a `W`.
    unsafe { std::slice::from_raw_parts(array.data.cast().as_ptr(), array.layout.len()) }
}

/// The memory of `out`, in units that divide its elements. The caller of `assume_filled` must
/// make sure that any `bool`s are valid.
#[inline]
pub(crate) fn uninit_words<'a, W: Word>(out: &'a mut Out<'_>) -> &'a mut [MaybeUninit<W>] {
    // The caller could write uninitialised values.
    out.initialised = false;
    let Array { data, dtype, layout, .. } = &out.target;
    assert!(dtype.width() >= size_of::<W>());
    let len = layout.len() * (dtype.width() / size_of::<W>());
    // SAFETY: the memory is exclusive, row-major, and at least as aligned as a `W`.
    unsafe { std::slice::from_raw_parts_mut(data.cast().as_ptr(), len) }
}
