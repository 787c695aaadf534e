//! An allocator that counts the bytes in use, and refuses to go past a cap, as a container does.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: a call either fails, or goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let grown =
            |bytes: usize| Some(bytes + layout.size()).filter(|&sum| sum <= CAP.load(Relaxed));
        match IN_USE.fetch_update(Relaxed, Relaxed, grown) {
            // SAFETY: the caller keeps the same contract.
            Ok(_) => unsafe { System.alloc(layout) },
            Err(_) => std::ptr::null_mut(),
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}

pub fn in_use() -> usize {
    IN_USE.load(Relaxed)
}

pub fn set_cap(bytes: usize) {
    CAP.store(bytes, Relaxed);
}
