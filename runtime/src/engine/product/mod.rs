//! Matrix products and factorisations.

/// A tensor's slot for a copy of itself, packed for products.
#[derive(Default)]
pub struct WeightCache {}

impl WeightCache {
    /// Forgets the copy. To be called on any mutable access to the tensor.
    #[inline]
    pub(crate) fn clear(&mut self) {}
}
