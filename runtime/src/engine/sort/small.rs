//! Sorts of small static tensors, on the stack. `x` is seen as `[N / (len * inner), len, inner]`,
//! and sorted along its middle axis.

use super::keys::KeyOrder;
use crate::Element;
use crate::engine::array::Word;

/// The sorted elements.
#[inline(always)]
pub fn small_sort<T: Element, const N: usize>(
    x: &[T; N],
    sizes: [usize; 2],
    descending: bool,
) -> [T; N] {
    let order = KeyOrder::<T::Word>::new(T::DTYPE, descending);
    by_rank(x.map(|element| order.encode(bits(element))), sizes, |at, _| x[at])
}

/// The positions that sort the elements. Equal ones keep their order.
#[inline(always)]
pub fn small_argsort<T: Element, const N: usize>(
    x: &[T; N],
    sizes: [usize; 2],
    descending: bool,
) -> [i64; N] {
    let order = KeyOrder::<T::Word>::new(T::DTYPE, descending);
    by_rank(x.map(|element| order.key(bits(element))), sizes, |_, position| position as i64)
}

#[inline(always)]
fn bits<T: Element>(element: T) -> T::Word {
    // SAFETY: the word is as wide as the element, and any bits are a word.
    unsafe { std::mem::transmute_copy(&element) }
}

/// Puts `result(offset, position)` for each key at its rank. Counting the keys that come first
/// takes quadratic time, but has no branch to mispredict.
#[inline(always)]
fn by_rank<W: Word, T: Element, const N: usize>(
    keys: [W; N],
    [len, inner]: [usize; 2],
    result: impl Fn(usize, usize) -> T,
) -> [T; N] {
    let mut out = [T::default(); N];
    for segment in 0..N / len {
        let at = |position: usize| (segment / inner * len + position) * inner + segment % inner;
        for position in 0..len {
            let own = keys[at(position)];
            let precedes = |other| (keys[at(other)] < own) | (keys[at(other)] == own) & (other < position);
            let rank: u32 = (0..len).map(|other| u32::from(precedes(other))).sum();
            out[at(rank as usize)] = result(at(position), position);
        }
    }
    out
}
