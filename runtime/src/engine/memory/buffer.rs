//! Blocks of memory, and shared ownership of them.

use super::limit::{admit, refusal};
use super::pool;
use super::store::release_memory;
use crate::engine::cpu::CACHE_LINE;
use crate::engine::{Result, Site};
use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// A smaller result goes back to the allocator. Allocators keep such blocks themselves, but hand
/// larger ones back to the system, so that the next result would fault in all of its pages.
const SMALLEST_RECYCLED: usize = 32 << 10;

/// An empty vector with room for `len` elements, under the limit.
pub(crate) fn vec_with_capacity<T>(len: usize, site: &Site) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    admit(bytes, site)?;
    // Otherwise the pool would fill with dropped results, while each new one faulted in fresh pages.
    if size_of::<T>() == align_of::<T>()
        && let Some(block) = recycled(bytes, size_of::<T>())
        && block.layout.size().is_multiple_of(size_of::<T>())
        && let start = block.start
        && let Some(layout) = Buffer::sharing(block).release(start, align_of::<T>())
    {
        // SAFETY: the global allocator made this memory with the layout of so many `T`s, and the
        // buffer has just given it up.
        return Ok(unsafe {
            Vec::from_raw_parts(start.cast().as_ptr(), 0, layout.size() / size_of::<T>())
        });
    }
    let mut vec = Vec::<T>::new();
    retry_after_release(|| vec.try_reserve_exact(len).ok()).ok_or_else(|| refusal(bytes, site))?;
    prefer_huge_pages(vec.as_mut_ptr(), bytes);
    Ok(vec)
}

/// The memory of a dropped result, with room for `bytes` and at most an eighth more.
#[inline]
fn recycled(bytes: usize, align: usize) -> Option<Arc<Block>> {
    let take = || pool::take(Origin::Vec, align, bytes..=bytes.saturating_add(bytes / 8));
    (bytes >= SMALLEST_RECYCLED).then(take).flatten()
}

/// If the system refuses an allocation, gives up all memory that is only kept, and asks again.
fn retry_after_release<T>(mut allocate: impl FnMut() -> Option<T>) -> Option<T> {
    allocate().or_else(|| {
        release_memory();
        allocate()
    })
}

/// Drops the elements of a result, and keeps their memory for a later one if it is large.
#[inline]
pub(crate) fn recycle_vec<T>(vec: Vec<T>) {
    if let Ok(layout) = Layout::array::<T>(vec.capacity())
        && layout.size() >= SMALLEST_RECYCLED
        && !std::mem::needs_drop::<T>()
    {
        let start =
            NonNull::new(ManuallyDrop::new(vec).as_mut_ptr()).expect("it has memory").cast();
        pool::put(pool::with_header(Block { start, layout, origin: Origin::Vec }));
    }
}

/// Asks for huge pages within fresh memory. They take fewer faults to fill, and stream faster.
#[inline]
#[allow(unused_variables)]
fn prefer_huge_pages<T>(start: *mut T, bytes: usize) {
    #[cfg(target_os = "linux")]
    if let Some((start, len)) = whole_huge_pages(start.cast(), bytes) {
        // SAFETY: the advice changes no contents, and a refusal does no harm.
        unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
    }
}

/// The start and the bytes of the huge pages that lie wholly within some memory.
#[cfg(target_os = "linux")]
#[inline]
fn whole_huge_pages(start: *mut u8, bytes: usize) -> Option<(*mut libc::c_void, usize)> {
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let len = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    (len > 0).then(|| (start.wrapping_add(skipped).cast(), len))
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Origin {
    /// A temporary, which returns to the pool when dropped.
    Pool,
    /// Allocated as a `Vec` would be, so that it can become one.
    Vec,
    /// A packed copy of a tensor.
    Packed,
    /// A `&mut` argument's own memory.
    Lent,
    /// Memory that has become a `Vec`, or none at all.
    Unowned,
}

/// Unless it is `Lent` or `Unowned`, the global allocator made it with this layout.
pub(super) struct Block {
    start: NonNull<u8>,
    pub(super) layout: Layout,
    pub(super) origin: Origin,
}

// SAFETY: a block is plain memory. `Array` and `Out` govern access to it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn foreign(start: NonNull<u8>, origin: Origin) -> Self {
        Self { start, layout: Layout::new::<()>(), origin }
    }

    fn allocate(bytes: usize, align: usize, origin: Origin, site: &Site) -> Result<Arc<Self>> {
        let layout = Layout::from_size_align(bytes, align).map_err(|_| refusal(bytes, site))?;
        assert!(bytes > 0);
        // SAFETY: the layout is not empty.
        let start = retry_after_release(|| NonNull::new(unsafe { alloc::alloc(layout) }));
        let start = start.ok_or_else(|| refusal(bytes, site))?;
        prefer_huge_pages(start.as_ptr(), bytes);
        Ok(pool::with_header(Self { start, layout, origin }))
    }

    /// Returns the pages of a large block to the system, before the block is freed. The allocator
    /// might otherwise keep them resident: glibc keeps up to 64 MiB for each thread's arena.
    pub(super) fn discard_pages(&mut self) {
        #[cfg(target_os = "linux")]
        if let Some((start, len)) = whole_huge_pages(self.start.as_ptr(), self.layout.size()) {
            // SAFETY: the pages lie within the block, which is exclusive and counts as uninitialised.
            unsafe { libc::madvise(start, len, libc::MADV_DONTNEED) };
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !matches!(self.origin, Origin::Lent | Origin::Unowned) {
            // SAFETY: the global allocator made it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

/// Shared ownership of uninitialised memory. Counting owners tells when a write may go in place.
#[derive(Clone)]
pub(crate) struct Buffer(ManuallyDrop<Option<Arc<Block>>>);

impl Buffer {
    /// Owns nothing: the memory is borrowed, and never written.
    pub const BORROWED: Self = Self(ManuallyDrop::new(None));

    /// At least `bytes` from the pool, aligned to a cache line.
    pub fn pooled(bytes: usize, site: &Site) -> Result<Self> {
        admit(bytes, site)?;
        let bytes = bytes.max(1).next_multiple_of(CACHE_LINE);
        if let Some(block) = pool::take(Origin::Pool, CACHE_LINE, bytes..=bytes.saturating_mul(2)) {
            return Ok(Self::sharing(block));
        }
        // Slack lets a tensor that grows a little each step find its old buffer large enough.
        let with_slack = bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(CACHE_LINE));
        Block::allocate(with_slack, CACHE_LINE, Origin::Pool, site).map(Self::sharing)
    }

    /// The allocation of a `Vec` with room for `bytes / width` elements, and at most an eighth more.
    pub fn for_vec(bytes: usize, width: usize, site: &Site) -> Result<Self> {
        if bytes == 0 {
            return Self::pooled(0, site);
        }
        admit(bytes, site)?;
        recycled(bytes, width)
            .map_or_else(|| Block::allocate(bytes, width, Origin::Vec, site), Ok)
            .map(Self::sharing)
    }

    pub(super) fn for_packed(bytes: usize, align: usize, site: &Site) -> Result<Self> {
        admit(bytes, site)?;
        Block::allocate(bytes.max(1), align, Origin::Packed, site).map(Self::sharing)
    }

    /// Counts the owners of memory that someone else frees.
    pub fn lent(start: NonNull<u8>) -> Self {
        Self::sharing(pool::with_header(Block::foreign(start, Origin::Lent)))
    }

    pub(super) fn sharing(block: Arc<Block>) -> Self {
        Self(ManuallyDrop::new(Some(block)))
    }

    /// Panics if the memory is borrowed.
    pub(super) fn block(&self) -> Arc<Block> {
        self.0.as_ref().expect("an owned buffer").clone()
    }

    /// Panics if the memory is borrowed.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.0.as_ref().expect("an owned buffer").start
    }

    /// `None` if the memory is borrowed.
    #[inline]
    pub fn origin(&self) -> Option<Origin> {
        self.0.as_ref().map(|block| block.origin)
    }

    /// Whether nothing else can see the memory.
    #[inline]
    pub fn is_unique(&mut self) -> bool {
        self.0.as_mut().and_then(Arc::get_mut).is_some()
    }

    /// Gives up the memory and returns its layout, if it is an unshared `Vec` allocation that
    /// begins at `start` and has this alignment.
    pub fn release(&mut self, start: NonNull<u8>, align: usize) -> Option<Layout> {
        let block = self.0.as_mut().and_then(Arc::get_mut)?;
        ((block.origin, block.start, block.layout.align()) == (Origin::Vec, start, align)).then(
            || {
                block.origin = Origin::Unowned;
                block.layout
            },
        )
    }
}

impl Drop for Buffer {
    // Generated code drops its arrays on every path of an error or a panic. One plain call for each,
    // with no field left to drop after it, is much quicker to compile than a branch.
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(block) = self.0.take() {
            recycle(block);
        }
    }
}

fn recycle(mut shared: Arc<Block>) {
    let Some(block) = Arc::get_mut(&mut shared) else { return };
    let is_large = block.layout.size() >= SMALLEST_RECYCLED;
    if block.origin == Origin::Pool || (block.origin == Origin::Vec && is_large) {
        pool::put(shared);
    } else {
        *block = Block::foreign(NonNull::dangling(), Origin::Unowned);
        pool::put_header(shared);
    }
}
