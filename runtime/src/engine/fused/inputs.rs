//! How an inner loop reads its inputs, whatever their number and types.
//!
//! A position is `[row, depth, column]`. A set of inputs is a mask with bit `i` for input `i`.

use crate::Element;
use crate::engine::DType;
use crate::engine::array::MAX_INPUTS;
use crate::engine::cpu::{CACHE_LINE, prefetch};
use std::mem::MaybeUninit;

/// Where an inner loop finds one operand. Columns are adjacent, and the strides count elements.
#[derive(Clone, Copy)]
pub struct StridedPtr {
    pub(super) start: *const u8,
    pub(super) row: isize,
    pub(super) depth: isize,
}

impl StridedPtr {
    #[inline(always)]
    fn at<T>(&self, [row, depth, col]: [usize; 3]) -> *const T {
        let offset = row as isize * self.row + depth as isize * self.depth;
        self.start.cast::<T>().wrapping_offset(offset).wrapping_add(col)
    }
}

/// Only as many as the kernel has inputs are initialised. Writing the rest would slow small calls.
pub(super) type InputPtrs = [MaybeUninit<StridedPtr>; MAX_INPUTS];

/// Appends to a list of types that is packed in four bits each, so that lists compare quickly.
pub(super) const fn append_type(types: u64, dtype: DType) -> u64 {
    types << 4 | (dtype as u64 + 1)
}

/// The inputs in a mask.
#[inline]
pub(super) fn set_bits(mask: u32) -> impl Iterator<Item = usize> {
    (0..MAX_INPUTS).filter(move |input| mask >> input & 1 != 0)
}

/// A tuple of one element from each input. Nothing outside this crate can name it.
pub trait Inputs: Copy {
    /// The element types, as [`append_type`] packs them.
    const TYPES: u64;
    const COUNT: u32 = (u64::BITS - Self::TYPES.leading_zeros()).div_ceil(4);
    /// A placeholder for `known`, when no input is known yet.
    const ZERO: Self;

    /// The elements at a position. The inputs in `mask` are not read, but taken from `known`.
    ///
    /// # Safety
    /// Each input that is read must have a pointer, and an element of its type at that position.
    unsafe fn read(inputs: &InputPtrs, at: [usize; 3], mask: u32, known: Self) -> Self;

    /// Prefetches `count` columns from a position on, of the inputs that are not in `mask`.
    ///
    /// # Safety
    /// Each of those inputs must have a pointer.
    unsafe fn prefetch(inputs: &InputPtrs, at: [usize; 3], count: usize, mask: u32);

    /// These elements for the inputs in `mask`, and the `others` for the rest.
    fn select(self, mask: u32, others: Self) -> Self;
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($T:ident $i:tt)*] $Next:ident $next:tt $($rest:tt)*) => {
        tuples!(@impl $($T $i)* $Next $next);
        tuples!([$($T $i)* $Next $next] $($rest)*);
    };
    (@impl $($T:ident $i:tt)*) => {
        impl<$($T: Element),*> Inputs for ($($T,)*) {
            const TYPES: u64 = {
                let types = 0;
                $(let types = append_type(types, $T::DTYPE);)*
                types
            };
            // SAFETY: zero bits are a value of every element type.
            const ZERO: Self = unsafe { std::mem::zeroed() };

            #[inline(always)]
            unsafe fn read(inputs: &InputPtrs, at: [usize; 3], mask: u32, known: Self) -> Self {
                ($(if mask & 1 << $i != 0 {
                    known.$i
                } else {
                    // SAFETY: the input has a pointer, and an element at this position.
                    unsafe { *inputs[$i].assume_init_ref().at(at) }
                },)*)
            }

            #[inline(always)]
            unsafe fn prefetch(inputs: &InputPtrs, at: [usize; 3], count: usize, mask: u32) {
                $(if mask & 1 << $i == 0 {
                    // SAFETY: the input has a pointer.
                    let start = unsafe { inputs[$i].assume_init_ref() }.at::<$T>(at);
                    for line in 0..count * size_of::<$T>() / CACHE_LINE {
                        prefetch(start.wrapping_byte_add(CACHE_LINE * line));
                    }
                })*
            }

            #[inline(always)]
            fn select(self, mask: u32, others: Self) -> Self {
                ($(if mask & 1 << $i != 0 { self.$i } else { others.$i },)*)
            }
        }
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
