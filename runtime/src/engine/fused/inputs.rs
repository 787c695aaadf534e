//! How an inner loop reads its inputs, whatever their number and types.

use super::masked::{MASKED, Mask};
use super::tile::{Operand, Operands, append_type};
use crate::Element;
use crate::engine::cpu::{CACHE_LINE, prefetch};
use std::mem::MaybeUninit;

/// A tuple of one element from each input. Nothing outside this crate can name it.
pub trait Inputs: Copy {
    /// The element types, packed.
    const TYPES: u64;
    /// How many there are.
    const COUNT: u32 = (u64::BITS - Self::TYPES.leading_zeros()).div_ceil(4);
    /// Stands in until the first read.
    const ZERO: Self;
    /// [`MASKED`] elements of each.
    type Lanes;

    /// The elements at `[row, depth, column]`, but those of `held` for the inputs in `mask`.
    ///
    /// # Safety
    /// That position must hold an element of the right type in each input that is read.
    unsafe fn read(inputs: &Operands, at: [usize; 3], mask: u32, held: Self) -> Self;

    /// The chosen `columns` from a position on, of the inputs that are not in `mask`.
    ///
    /// # Safety
    /// As for [`read`](Self::read), at each of those columns.
    unsafe fn load(inputs: &Operands, at: [usize; 3], columns: Mask, mask: u32) -> Self::Lanes;

    /// Asks for `count` columns from a position on, of the inputs that are not in `mask`.
    ///
    /// # Safety
    /// The operands must be set.
    unsafe fn prefetch(inputs: &Operands, at: [usize; 3], count: usize, mask: u32);

    /// One column of what was loaded, but `held` for the inputs in `mask`.
    fn lane(lanes: &Self::Lanes, lane: usize, mask: u32, held: Self) -> Self;

    /// These elements for the inputs in `mask`, and else the `others`.
    fn choose(self, mask: u32, others: Self) -> Self;
}

/// # Safety
/// The operand must be set.
#[inline(always)]
unsafe fn address<T>(operand: &MaybeUninit<Operand>, [row, term, col]: [usize; 3]) -> *const T {
    // SAFETY: the caller vouches for it.
    unsafe {
        let operand = operand.assume_init_ref();
        let line = row as isize * operand.row + term as isize * operand.depth;
        operand.start.cast::<T>().wrapping_offset(line).wrapping_add(col)
    }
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
            type Lanes = ($([$T; MASKED],)*);

            #[inline(always)]
            unsafe fn read(inputs: &Operands, at: [usize; 3], mask: u32, held: Self) -> Self {
                ($(if mask & 1 << $i != 0 {
                    held.$i
                } else {
                    // SAFETY: the caller vouches for the operand and the position.
                    unsafe { *address(&inputs[$i], at) }
                },)*)
            }

            #[inline(always)]
            unsafe fn load(
                inputs: &Operands,
                at: [usize; 3],
                columns: Mask,
                mask: u32,
            ) -> Self::Lanes {
                ($(if mask & 1 << $i != 0 {
                    [Self::ZERO.$i; MASKED]
                } else {
                    // SAFETY: the caller vouches for the operand and the columns.
                    unsafe { columns.load(address(&inputs[$i], at)) }
                },)*)
            }

            #[inline(always)]
            unsafe fn prefetch(inputs: &Operands, at: [usize; 3], count: usize, mask: u32) {
                $(if mask & 1 << $i == 0 {
                    // SAFETY: the caller vouches for the operand.
                    let start = unsafe { address::<$T>(&inputs[$i], at) };
                    for line in 0..count * size_of::<$T>() / CACHE_LINE {
                        prefetch(start.wrapping_byte_add(CACHE_LINE * line));
                    }
                })*
            }

            #[inline(always)]
            fn lane(lanes: &Self::Lanes, lane: usize, mask: u32, held: Self) -> Self {
                held.choose(mask, ($(lanes.$i[lane],)*))
            }

            #[inline(always)]
            fn choose(self, mask: u32, others: Self) -> Self {
                ($(if mask & 1 << $i != 0 { self.$i } else { others.$i },)*)
            }
        }
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
