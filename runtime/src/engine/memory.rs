//! Buffers, the allocation limit, and the per-thread pool that keeps temporaries warm.

use super::{Error, ErrorKind, Result, Site};
use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes of a cache line. Temporaries start on one, so that no vector load straddles two.
pub(crate) const CACHE_LINE: usize = 64;
pub(crate) const HUGE_PAGE: usize = 2 << 20;
const POOL_BYTES: usize = 256 << 20;
const POOL_BUFFERS: usize = 256;

static LIMIT: AtomicUsize = AtomicUsize::new(16usize.saturating_mul(1 << 30));

/// The most bytes that one tensor may take. It starts at 16 GiB.
pub fn allocation_limit() -> usize {
    LIMIT.load(Relaxed)
}

/// Sets [`allocation_limit`] for the whole process. A larger tensor is an [`Error`] of kind
/// [`ErrorKind::Memory`], raised before any of it is allocated.
pub fn set_allocation_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

/// Fails if `bytes` is past the limit.
#[inline]
pub(crate) fn admit(bytes: usize, site: &Site) -> Result<()> {
    if bytes <= allocation_limit() { Ok(()) } else { Err(refusal(bytes, site)) }
}

/// The error for `bytes` that are past the limit or that the allocator refused.
#[cold]
pub(crate) fn refusal(bytes: usize, site: &Site) -> Error {
    let limit = allocation_limit();
    let cause = if bytes > limit {
        format!("the limit is {limit}; see `shapewise::set_allocation_limit`")
    } else {
        "memory ran out".into()
    };
    Error::at(site, ErrorKind::Memory, format_args!("needs {bytes} bytes, but {cause}"))
}

/// An empty vector with room for `len` elements, under the limit.
pub(crate) fn vec_with_capacity<T>(len: usize, site: &Site) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    admit(bytes, site)?;
    let mut vec = Vec::<T>::new();
    vec.try_reserve_exact(len).map_err(|_| refusal(bytes, site))?;
    prefer_huge_pages(vec.as_mut_ptr(), bytes);
    Ok(vec)
}

/// Asks for huge pages within fresh memory. They take fewer faults to fill, and stream faster.
#[inline]
#[allow(unused_variables)]
fn prefer_huge_pages<T>(start: *mut T, bytes: usize) {
    #[cfg(target_os = "linux")]
    if bytes >= HUGE_PAGE {
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        let (start, len) = (start.wrapping_byte_add(skipped), (bytes - skipped) & !(HUGE_PAGE - 1));
        // SAFETY: the advice changes no contents, and a refusal does no harm.
        unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
    }
}

/// glibc returns free memory to the system once there is twice as much as the largest block that
/// it has seen freed. A call with many results, such as a model's gradient, would then fault in all
/// of their pages each time. So it is shown one large block, which is never touched.
#[inline]
#[allow(unused_variables)]
fn keep_freed_results(bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if bytes >= HUGE_PAGE / 8 {
        static SHOWN: std::sync::Once = std::sync::Once::new();
        // SAFETY: what `malloc` gives, null included, may be freed.
        SHOWN
            .call_once(|| unsafe { libc::free(std::hint::black_box(libc::malloc(8 * HUGE_PAGE))) });
    }
}

/// Asks for the cache line at any address.
#[inline(always)]
#[allow(unused_variables)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Origin {
    /// Returns to the pool when dropped.
    Pool,
    /// Allocated as a `Vec` would be, so that it can become one.
    Vec,
    /// A `&mut` argument's own memory, or none at all.
    Lent,
}

struct Block {
    start: NonNull<u8>,
    layout: Layout,
    origin: Origin,
}

// SAFETY: a block is plain memory. `Array` and `Out` govern access to it.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn lent(start: NonNull<u8>) -> Self {
        Self { start, layout: Layout::new::<()>(), origin: Origin::Lent }
    }

    fn allocate(bytes: usize, align: usize, origin: Origin, site: &Site) -> Result<Self> {
        let layout = Layout::from_size_align(bytes, align).map_err(|_| refusal(bytes, site))?;
        assert!(bytes > 0);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) });
        let start = start.ok_or_else(|| refusal(bytes, site))?;
        prefer_huge_pages(start.as_ptr(), bytes);
        Ok(Self { start, layout, origin })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.origin != Origin::Lent {
            // SAFETY: `allocate` made it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}

/// Shared ownership of uninitialised memory. Counting owners tells when a write may go in place.
#[derive(Clone)]
pub(crate) struct Buffer(Option<Arc<Block>>);

impl Buffer {
    /// Owns nothing: the memory is borrowed, and never written.
    pub const BORROWED: Self = Self(None);

    /// At least `bytes` from the pool, aligned to a cache line.
    pub fn pooled(bytes: usize, site: &Site) -> Result<Self> {
        admit(bytes, site)?;
        let bytes = bytes.max(1).next_multiple_of(CACHE_LINE);
        if let Some(block) = with_pool(|pool| pool.take(bytes)).flatten() {
            return Ok(Self(Some(block)));
        }
        // Slack lets a tensor that grows a little each step find its old buffer large enough.
        let roomy = bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(CACHE_LINE));
        Ok(Self::owning(Block::allocate(roomy, CACHE_LINE, Origin::Pool, site)?))
    }

    /// Exactly the allocation of a `Vec` of `bytes / width` elements.
    pub fn for_vec(bytes: usize, width: usize, site: &Site) -> Result<Self> {
        if bytes == 0 {
            return Self::pooled(0, site);
        }
        admit(bytes, site)?;
        keep_freed_results(bytes);
        Ok(Self::owning(Block::allocate(bytes, width, Origin::Vec, site)?))
    }

    /// Counts the owners of memory that someone else frees.
    pub fn lent(start: NonNull<u8>) -> Self {
        Self::owning(Block::lent(start))
    }

    fn owning(block: Block) -> Self {
        let Some(mut header) = with_pool(|pool| pool.headers.pop()).flatten() else {
            return Self(Some(Arc::new(block)));
        };
        *Arc::get_mut(&mut header).expect("the pool owns its headers") = block;
        Self(Some(header))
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

    /// Gives up the memory, if it is the whole of an unshared `Vec` allocation of this layout.
    pub fn release(&mut self, start: NonNull<u8>, layout: Layout) -> bool {
        let Some(block) = self.0.as_mut().and_then(Arc::get_mut) else { return false };
        let whole = (block.origin, block.start, block.layout) == (Origin::Vec, start, layout);
        if whole {
            block.origin = Origin::Lent;
        }
        whole
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.0.take() {
            recycle(block);
        }
    }
}

fn recycle(mut shared: Arc<Block>) {
    let Some(block) = Arc::get_mut(&mut shared) else { return };
    if block.origin == Origin::Pool && block.layout.size() <= POOL_BYTES {
        with_pool(|pool| pool.put(shared));
    } else {
        *block = Block::lent(NonNull::dangling());
        with_pool(|pool| (pool.headers.len() < POOL_BUFFERS).then(|| pool.headers.push(shared)));
    }
}

struct Pool {
    /// Oldest first.
    blocks: Vec<Arc<Block>>,
    bytes: usize,
    /// Reference counts without memory, so that a result costs one allocation and a loan none.
    headers: Vec<Arc<Block>>,
}

impl Pool {
    /// The most recently used block that fits without much waste: it is likeliest to be in cache.
    fn take(&mut self, bytes: usize) -> Option<Arc<Block>> {
        let fits = bytes..=bytes.saturating_mul(2);
        let found = self.blocks.iter().rposition(|block| fits.contains(&block.layout.size()))?;
        self.bytes -= self.blocks[found].layout.size();
        Some(self.blocks.remove(found))
    }

    fn put(&mut self, block: Arc<Block>) {
        self.bytes += block.layout.size();
        self.blocks.push(block);
        while self.bytes > POOL_BYTES || self.blocks.len() > POOL_BUFFERS {
            self.bytes -= self.blocks.remove(0).layout.size();
        }
    }
}

/// `None` while the thread is ending.
fn with_pool<R>(action: impl FnOnce(&mut Pool) -> R) -> Option<R> {
    thread_local! {
        static POOL: RefCell<Pool> =
            const { RefCell::new(Pool { blocks: Vec::new(), bytes: 0, headers: Vec::new() }) };
    }
    POOL.try_with(|pool| action(&mut pool.borrow_mut())).ok()
}
