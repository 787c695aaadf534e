//! Copies of a tensor that are packed for kernels, and kept from one call to the next.

use super::buffer::{Buffer, HUGE_PAGE};
use super::store::{Kind, Store};
use crate::engine::{MAX_RANK, Result, Site};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The most bytes in one copy, so that one vocabulary matrix cannot take the room of all layers.
pub(crate) const LARGEST_PACKED: usize = 64 << 20;
/// The most views of one tensor that have a copy. A fused projection has three, and the filters of a
/// transposed convolution have one for each step of its stride.
const MOST_VIEWS: usize = 16;

/// A tensor's slot for packed copies of itself.
///
/// A view is copied the second time that a kernel asks for it, if the tensor has not changed in
/// between, so weights that are being trained are never kept. Without a copy a kernel packs afresh,
/// with the same result.
#[derive(Default)]
pub struct WeightCache {
    /// Two bits for each key that has been asked for, chosen by its hash.
    seen: AtomicU64,
    copies: OnceLock<Arc<Store>>,
}

/// What a copy is for, with the sizes that its layout depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    /// The right operand of a matmul.
    Matmul,
    /// A convolution's filters, in panels of `width` with so many `rows` for each channel.
    Filters { rows: usize, width: usize, groups: usize },
    /// A depthwise convolution's filters, with so many elements for each tap.
    DepthwiseFilters { pitch: usize },
    /// The same elements, starting on a cache line.
    Aligned,
}

/// All that the contents of a copy depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PackedKey {
    packing: Packing,
    address: usize,
    axes: [(usize, isize); MAX_RANK],
}

impl PackedKey {
    /// For the view that starts at `address`, with these sizes and strides.
    pub fn new(
        packing: Packing,
        address: usize,
        view: impl IntoIterator<Item = (usize, isize)>,
    ) -> Self {
        let mut axes = [(0, 0); MAX_RANK];
        axes.iter_mut().zip(view).for_each(|(axis, given)| *axis = given);
        Self { packing, address, axes }
    }
}

impl WeightCache {
    /// Forgets the copies. To be called on any mutable access to the tensor.
    #[inline]
    pub(crate) fn clear(&mut self) {
        *self.seen.get_mut() = 0;
        self.copies.take();
    }

    /// The copy with this key. If there is none, and it has been asked for before,
    /// `fill` makes it in a buffer of `bytes`.
    pub(crate) fn get_or_pack(
        &self,
        key: PackedKey,
        bytes: usize,
        fill: &dyn Fn(&Buffer) -> Result<()>,
        site: &Site,
    ) -> Option<Buffer> {
        let views = match self.copies.get().map_or(Err(0), |copies| copies.packed(&key)) {
            Ok(block) => return Some(Buffer::sharing(block)),
            Err(views) => views,
        };
        if bytes > LARGEST_PACKED || views >= MOST_VIEWS || !self.note_request(&key) {
            return None;
        }
        let copies = self.copies.get_or_init(|| Store::new(Kind::Packed));
        if !copies.try_make_room(bytes) {
            return None;
        }
        // A kernel can do without the copy, so a refusal of memory is no error.
        let packed =
            Buffer::for_packed(bytes, if bytes < HUGE_PAGE { 64 } else { HUGE_PAGE }, site).ok()?;
        // No lock is held here, since packing waits for other threads.
        fill(&packed).ok()?;
        copies.put_packed(key, packed.block());
        Some(packed)
    }

    /// Tells whether the key was asked for before. A false positive only makes a copy one use early.
    pub(crate) fn note_request(&self, key: &PackedKey) -> bool {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        let bits = 1 << (hash & 63) | 1 << (hash >> 6 & 63);
        self.seen.fetch_or(bits, Relaxed) & bits == bits
    }

    #[cfg(test)]
    pub(crate) fn is_filled(&self) -> bool {
        let nothing = PackedKey::new(Packing::Aligned, 0, []);
        self.copies
            .get()
            .is_some_and(|copies| copies.packed(&nothing).is_err_and(|views| views > 0))
    }
}
