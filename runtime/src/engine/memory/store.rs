//! The memory that is kept between calls: one bound for the whole process, and eviction.
//!
//! Each thread's pool, its plans, and each tensor's packed copies are a [`Store`]. A store reserves
//! its bytes from the bound before it keeps them, and holds on to the reservation as blocks come and
//! go. So a call that repeats touches nothing that other threads share.
//!
//! A store that needs more room evicts what has not been used since its own last request. A model
//! that is no longer run thus makes way for a new one, but a working set that is too large does not
//! keep evicting itself.

use super::buffer::Block;
use super::packed::PackedKey;
use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

/// More would let larger models keep all their weights packed, and less would leave more to the host.
/// This is 256 MiB of weights, which is twice ResNet-50's, and half as much again for temporaries.
static KEPT_LIMIT: AtomicUsize = AtomicUsize::new(384 << 20);
/// What all stores have reserved, and the part of it that is for packed weights.
static RESERVED: AtomicUsize = AtomicUsize::new(0);
static RESERVED_FOR_PACKED: AtomicUsize = AtomicUsize::new(0);
/// It ticks at each request for room and each look for unused blocks, which orders their uses.
static CLOCK: AtomicU64 = AtomicU64::new(1);
/// Take this lock before that of any store, and never after.
static STORES: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());

/// A block is freed when it has not been used for one to two of these. Packing a model again takes
/// about as long as one call, which matters little to calls that are so far apart.
const UNUSED_FOR: Duration = Duration::from_secs(10);
/// Less than this is not worth a thread that looks for unused blocks.
const WORTH_WATCHING: usize = 16 << 20;

/// The bytes that Shapewise keeps between calls: idle buffers, weights packed for its kernels, and
/// FFT plans.
pub fn kept_memory() -> usize {
    all_stores().map(|store| store.lock().bytes).sum()
}

/// Frees all that [`kept_memory`] counts, whichever thread it was kept for. Later calls give the
/// same results, and are slower until they have allocated and packed again.
pub fn release_memory() {
    evict_before(u64::MAX, || false);
}

/// Sets the most bytes that are kept between calls, for the whole process. It starts at 384 MiB.
pub fn set_kept_memory_limit(bytes: usize) {
    KEPT_LIMIT.store(bytes, Relaxed);
    evict_before(u64::MAX, || RESERVED.load(Relaxed) <= bytes);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Idle,
    Packed,
}

pub(super) struct Store(Mutex<Contents>);

struct Contents {
    kind: Kind,
    /// The least recently used first, for idle blocks.
    entries: Vec<Entry>,
    plans: Vec<KeptPlan>,
    /// The bytes of the entries and plans, which are never more than `reserved`.
    bytes: usize,
    reserved: usize,
    /// When it last asked for room.
    last_request: u64,
}

struct Entry {
    block: Arc<Block>,
    key: Option<Box<PackedKey>>,
    last_use: u64,
}

#[cfg_attr(not(feature = "fft"), allow(dead_code))]
struct KeptPlan {
    plan: Arc<dyn Any + Send + Sync>,
    /// What it was made for.
    size: usize,
    bytes: usize,
    last_use: u64,
}

impl Store {
    pub fn new(kind: Kind) -> Arc<Self> {
        let (entries, plans) = (Vec::new(), Vec::new());
        let contents =
            Contents { kind, entries, plans, bytes: 0, reserved: 0, last_request: tick() };
        let store = Arc::new(Self(Mutex::new(contents)));
        let mut stores = STORES.lock().unwrap_or_else(PoisonError::into_inner);
        if stores.len() == stores.capacity() {
            stores.retain(|store| store.strong_count() > 0);
        }
        stores.push(Arc::downgrade(&store));
        store
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the most recently used block that fits.
    pub fn take(&self, fits: impl Fn(&Block) -> bool) -> Option<Arc<Block>> {
        let mut contents = self.lock();
        let found = contents.entries.iter().rposition(|entry| fits(&entry.block))?;
        Some(contents.remove(found))
    }

    /// Keeps an idle block. Older ones make way for it if there are `most`, or there is no room.
    pub fn put_idle(&self, block: Arc<Block>, most: usize) {
        let bytes = block.layout.size();
        let mut contents = self.lock_with_room(bytes);
        if bytes <= contents.reserved {
            while contents.bytes + bytes > contents.reserved || contents.entries.len() == most {
                contents.remove(0);
            }
            contents.insert(block, None);
        }
    }

    /// The packed copy with this key. `Err` tells how many others there are.
    pub fn packed(&self, key: &PackedKey) -> Result<Arc<Block>, usize> {
        let entries = &mut self.lock().entries;
        let count = entries.len();
        let entry =
            entries.iter_mut().find(|entry| entry.key.as_deref() == Some(key)).ok_or(count)?;
        entry.last_use = CLOCK.load(Relaxed);
        Ok(entry.block.clone())
    }

    /// Whether a packed copy of so many bytes could be kept.
    pub fn try_make_room(&self, bytes: usize) -> bool {
        self.lock_with_room(bytes).has_room(bytes)
    }

    pub fn put_packed(&self, key: PackedKey, block: Arc<Block>) {
        let mut contents = self.lock();
        let is_new = contents.entries.iter().all(|entry| entry.key.as_deref() != Some(&key));
        if is_new && contents.has_room(block.layout.size()) {
            contents.insert(block, Some(Box::new(key)));
        }
    }

    /// The plan of this type for `size`, which becomes the most recently used.
    #[cfg(feature = "fft")]
    pub fn plan<P: Any + Send + Sync>(&self, size: usize) -> Option<Arc<P>> {
        let plans = &mut self.lock().plans;
        let found = plans.iter().rposition(|kept| kept.size == size && kept.plan.is::<P>())?;
        plans[found..].rotate_left(1);
        let kept = plans.last_mut()?;
        kept.last_use = CLOCK.load(Relaxed);
        kept.plan.clone().downcast().ok()
    }

    /// Keeps a plan. Older ones make way for it if there are `most`, or there is no room.
    #[cfg(feature = "fft")]
    pub fn put_plan(
        &self,
        size: usize,
        plan: Arc<dyn Any + Send + Sync>,
        bytes: usize,
        most: usize,
    ) {
        let mut contents = self.lock_with_room(bytes);
        if bytes <= contents.reserved {
            while !contents.has_room(bytes) || contents.plans.len() == most {
                contents.bytes -= contents.plans.remove(0).bytes;
            }
            contents.bytes += bytes;
            contents.plans.push(KeptPlan { plan, size, bytes, last_use: CLOCK.load(Relaxed) });
        }
    }

    /// Locks it, having tried to reserve room for so many more bytes.
    fn lock_with_room(&self, bytes: usize) -> MutexGuard<'_, Contents> {
        let mut contents = self.lock();
        // No eviction could make room for more than the whole bound.
        if contents.has_room(bytes) || bytes > KEPT_LIMIT.load(Relaxed) {
            return contents;
        }
        let last_request = std::mem::replace(&mut contents.last_request, tick());
        if !contents.reserve(bytes) {
            drop(contents);
            evict_before(last_request, || self.lock().reserve(bytes));
            contents = self.lock();
            contents.reserve(bytes);
        }
        watch_for_unused();
        contents
    }
}

impl Contents {
    fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.reserved - self.bytes
    }

    /// Tries to reserve what is lacking for so many more bytes. Packed weights get at most two
    /// thirds of the bound, since a call loses more without its temporaries than without them.
    fn reserve(&mut self, bytes: usize) -> bool {
        let (lacking, limit) =
            (bytes.saturating_sub(self.reserved - self.bytes), KEPT_LIMIT.load(Relaxed));
        let add = |total: &AtomicUsize, limit: usize| {
            let sum = |total: usize| total.checked_add(lacking).filter(|&sum| sum <= limit);
            total.fetch_update(Relaxed, Relaxed, sum).is_ok()
        };
        if !add(&RESERVED, limit) {
            return false;
        }
        if self.kind == Kind::Packed && !add(&RESERVED_FOR_PACKED, limit / 3 * 2) {
            RESERVED.fetch_sub(lacking, Relaxed);
            return false;
        }
        self.reserved += lacking;
        true
    }

    fn insert(&mut self, block: Arc<Block>, key: Option<Box<PackedKey>>) {
        self.bytes += block.layout.size();
        self.entries.push(Entry { block, key, last_use: CLOCK.load(Relaxed) });
    }

    fn remove(&mut self, position: usize) -> Arc<Block> {
        self.bytes -= self.entries[position].block.layout.size();
        self.entries.remove(position).block
    }

    /// Frees the blocks that were last used before `time`, and gives back the spare reservation.
    fn evict_before(&mut self, time: u64) {
        for mut entry in self.entries.extract_if(.., |entry| entry.last_use < time) {
            // A kernel on another thread may still be reading a packed copy.
            if let Some(block) = Arc::get_mut(&mut entry.block) {
                block.discard_pages();
            }
        }
        self.plans.retain(|kept| kept.last_use >= time);
        let blocks = self.entries.iter().map(|entry| entry.block.layout.size());
        self.bytes = blocks.chain(self.plans.iter().map(|kept| kept.bytes)).sum();
        let spare = std::mem::replace(&mut self.reserved, self.bytes) - self.bytes;
        RESERVED.fetch_sub(spare, Relaxed);
        if self.kind == Kind::Packed {
            RESERVED_FOR_PACKED.fetch_sub(spare, Relaxed);
        }
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        // These keep their pages, since the next thread or tensor is likely to allocate the same.
        self.entries.clear();
        self.evict_before(u64::MAX);
    }
}

/// The new time. Every use until now was at an earlier one.
fn tick() -> u64 {
    CLOCK.fetch_add(1, Relaxed) + 1
}

/// It allocates nothing, since memory may have run out. It goes backwards, so that it misses no
/// store when another thread removes the dead ones meanwhile.
fn all_stores() -> impl Iterator<Item = Arc<Store>> {
    let stores = || STORES.lock().unwrap_or_else(PoisonError::into_inner);
    let count = stores().len();
    (0..count).rev().filter_map(move |index| stores().get(index)?.upgrade())
}

/// Frees blocks that were last used before `time`, store by store, until `is_enough` returns true.
fn evict_before(time: u64, mut is_enough: impl FnMut() -> bool) {
    for store in all_stores() {
        if is_enough() {
            return;
        }
        store.lock().evict_before(time);
    }
}

/// Starts a thread that frees unused blocks, unless one runs or little is kept. It ends when little
/// is left. If it cannot start, blocks stay until their room is needed.
fn watch_for_unused() {
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    let is_much = || RESERVED.load(Relaxed) >= WORTH_WATCHING;
    if !is_much() || IS_WATCHED.swap(true, Relaxed) {
        return;
    }
    let watch = move || {
        while is_much() {
            let time = tick();
            std::thread::sleep(UNUSED_FOR);
            evict_before(time, || false);
        }
        IS_WATCHED.store(false, Relaxed);
    };
    let _ = std::thread::Builder::new()
        .name("shapewise-evict".into())
        .stack_size(128 << 10)
        .spawn(watch);
}
