//! Converting the results of a graph function to tensors and `usize`s.

use crate::engine::{Array, Error, ErrorKind, Result, Site};
use crate::{Shape, Storage, Tensor};

/// A graph function's result, whose memory returns to the pool when it is dropped.
pub fn result<T: Storage, S: Shape>(array: Array<'_>, site: &Site) -> Result<Tensor<T, S>> {
    tensor(array, site).map(Tensor::into_result)
}

/// The tensor with these elements, which are copied unless `Out::result` made them or they are blank.
pub fn tensor<T: Storage, S: Shape>(array: Array<'_>, site: &Site) -> Result<Tensor<T, S>> {
    let mut sizes = S::Index::default();
    if sizes.as_ref().len() != array.shape().len() {
        S::STATIC.require(array.shape(), site)?;
    }
    sizes.as_mut().copy_from_slice(array.shape());
    sizes.as_mut().last_mut().into_iter().for_each(|last| *last = T::DTYPE.logical_size(*last));
    S::STATIC.require(sizes.as_ref(), site)?;
    if array.is_blank() {
        return Tensor::blank(sizes.as_ref(), site);
    }
    Tensor::checked(sizes.as_ref(), array.into_vec(site)?, site)
}

/// The tensor with these few elements, made with one allocation.
#[inline]
pub fn fixed_tensor<T: Storage, S: Shape, const N: usize>(
    elements: [T; N],
    shape: &[usize],
    site: &Site,
) -> Result<Tensor<T, S>> {
    // LLVM inlines a copy of up to 128 bytes. The wide loads of `memcpy` would each span several of
    // the kernel's last stores, and stall because those cannot be forwarded.
    let (head, tail) = elements.split_at(N.min(128 / size_of::<T>()));
    let mut vec = Vec::with_capacity(N);
    vec.extend_from_slice(head);
    vec.extend_from_slice(tail);
    Tensor::checked(shape, vec, site)
}

/// An `i64` as the `usize` that it is outside a graph.
#[inline]
pub fn size_result(n: i64, site: &Site) -> Result<usize> {
    usize::try_from(n)
        .map_err(|_| Error::at(site, ErrorKind::Value, format!("would give {n} as a `usize`")))
}
