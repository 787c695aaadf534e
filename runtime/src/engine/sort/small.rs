//! Sorts of small static tensors, on the stack. `x` is seen as `[N / (len * inner), len, inner]`,
//! and sorted along its middle axis.

use super::keys::KeyOrder;
use crate::Element;
use crate::engine::array::Word;
use crate::engine::small;

/// The sorted elements.
#[inline(always)]
pub fn small_sort<T: Element, const N: usize>(
    x: &[T; N],
    sizes: [usize; 2],
    descending: bool,
) -> [T; N] {
    let order = KeyOrder::<T::Word>::new(T::DTYPE, descending);
    by_rank(
        small::map(
            #[inline(always)]
            |at| order.encode(bits(x[at])),
        ),
        sizes,
        |at, _| x[at],
    )
}

/// The positions that sort the elements. Equal ones keep their order.
#[inline(always)]
pub fn small_argsort<T: Element, const N: usize>(
    x: &[T; N],
    sizes: [usize; 2],
    descending: bool,
) -> [i64; N] {
    let order = KeyOrder::<T::Word>::new(T::DTYPE, descending);
    by_rank(
        small::map(
            #[inline(always)]
            |at| order.key(bits(x[at])),
        ),
        sizes,
        |_, position| position as i64,
    )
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
        let first = segment / inner * len * inner + segment % inner;
        for position in 0..len {
            let (own, mut rank) = (keys[first + position * inner], 0);
            for other in 0..len {
                let key = keys[first + other * inner];
                rank += usize::from((key < own) | (key == own) & (other < position));
            }
            out[first + rank * inner] = result(first + position * inner, position);
        }
    }
    out
}
