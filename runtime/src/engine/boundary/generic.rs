//! What a function needs to be called for any element type, and for any rank.

use super::Argument;
use crate::Storage;
use crate::engine::{Array, DType, Error, ErrorKind, MAX_RANK, Result, Site};
use std::any::Any;

/// The bounds that a graph can put on an element type.
pub mod bounds {
    pub use crate::{AnyFloat, Float, Integer, Number, Weight};
}

/// Whether `T` is this type.
pub const fn is_element<T: Storage>(dtype: DType) -> bool {
    T::DTYPE as u8 == dtype as u8
}

/// A value under another name for its type, as where `T` has been found to be `f32`. Both types
/// are known when it is compiled, so nothing is left of the test.
#[inline(always)]
fn same_ref<A: Any, B: Any>(value: &A) -> &B {
    (value as &dyn Any).downcast_ref().expect("the call has chosen the body for this type")
}

/// A number under another name for its type. Panics if the types differ.
#[inline(always)]
pub fn same_element<A: Storage, B: Storage>(value: A) -> B {
    *same_ref(&value)
}

/// Likewise for a small tensor.
#[inline(always)]
pub fn same_elements<A: Storage, B: Storage, const N: usize>(elements: &[A; N]) -> &[B; N] {
    same_ref(elements)
}

/// The error for a rank that lies between those that a function takes.
#[cold]
pub fn wrong_rank(rank: usize, site: &Site) -> Error {
    Error::at(site, ErrorKind::Shape, format!("does not work if its `..` stands for {rank} axes"))
}

/// The axes of a `..S`, for a body that takes them merged into one.
#[derive(Default)]
pub struct BatchAxes {
    sizes: [i64; MAX_RANK],
    rank: usize,
    /// The parameter that gave them, and where they begin in it.
    source: Option<(&'static str, usize)>,
}

impl BatchAxes {
    /// `array` with one axis in place of all but its first `before` and its last `after`. Those
    /// must be the same in each argument.
    pub fn merge<'a>(
        &mut self,
        array: Array<'a>,
        [before, after]: [usize; 2],
        argument: &Argument,
    ) -> Result<Array<'a>> {
        let (shape, Argument { name, site }) = (array.shape(), argument);
        let own = &shape[before..shape.len() - after];
        if self.source.is_none() {
            self.sizes.iter_mut().zip(own).for_each(|(size, &own)| *size = own as i64);
            (self.rank, self.source) = (own.len(), Some((*name, before)));
        }
        assert_eq!(own.len(), self.rank);
        let differs = own.iter().zip(self.sizes).position(|(&own, size)| own as i64 != size);
        if let Some((axis, (first, start))) = differs.zip(self.source) {
            let (i, j, wanted, found) = (start + axis, before + axis, self.sizes[axis], own[axis]);
            let needs = format!("needs axis {i} of `{first}` to equal axis {j} of `{name}`");
            let predicate = format!("{needs}, but they are {wanted} and {found}");
            return Err(Error::at(site, ErrorKind::Shape, predicate));
        }
        if self.rank == 1 {
            return Ok(array);
        }
        let merged = [own.iter().product::<usize>() as i64];
        let (sizes, rank) = replaced(shape, before..shape.len() - after, &merged);
        array.reshape(&sizes[..rank], site)
    }

    /// A result, with the axes again in place of this one.
    pub fn split<'a>(&self, array: Array<'a>, axis: usize, site: &Site) -> Result<Array<'a>> {
        if self.rank == 1 {
            return Ok(array);
        }
        let (sizes, rank) = replaced(array.shape(), axis..axis + 1, &self.sizes[..self.rank]);
        array.reshape_result(&sizes[..rank], site)
    }
}

/// The sizes and the rank of `shape` with `new` in place of some axes.
fn replaced(shape: &[usize], old: std::ops::Range<usize>, new: &[i64]) -> ([i64; MAX_RANK], usize) {
    let (mut sizes, rank) = ([0; MAX_RANK], shape.len() - old.len() + new.len());
    let signed = |&size: &usize| size as i64;
    let all = shape[..old.start].iter().map(signed).chain(new.iter().copied());
    let all = all.chain(shape[old.end..].iter().map(signed));
    sizes[..rank].iter_mut().zip(all).for_each(|(slot, size)| *slot = size);
    (sizes, rank)
}
