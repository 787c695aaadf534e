//! Watches each thread's allocations.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What a thread has allocated. All but `count` are in bytes.
#[derive(Clone, Copy)]
pub struct Usage {
    pub count: usize,
    pub total: usize,
    pub largest: usize,
    /// The most that it held at once.
    pub peak: isize,
    /// Negative if it has freed older memory.
    held: isize,
}

const NOTHING: Usage = Usage { count: 0, total: 0, largest: 0, peak: 0, held: 0 };

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(NOTHING) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (usage, size) = (USAGE.get(), layout.size());
        let held = usage.held.wrapping_add_unsigned(size);
        USAGE.set(Usage {
            count: usage.count + 1,
            total: usage.total.saturating_add(size),
            largest: usage.largest.max(size),
            peak: usage.peak.max(held),
            held,
        });
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        let usage = USAGE.get();
        USAGE.set(Usage { held: usage.held.wrapping_sub_unsigned(layout.size()), ..usage });
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}

/// What `action` allocates on this thread.
pub fn of(action: impl FnOnce()) -> Usage {
    USAGE.set(NOTHING);
    action();
    USAGE.get()
}

/// What `action` allocates on a new thread, whose pools are empty.
pub fn of_cold(action: impl FnOnce() + Send) -> Usage {
    std::thread::scope(|scope| scope.spawn(|| of(action)).join().unwrap())
}

/// What `action` allocates once two earlier runs have warmed the pools.
pub fn of_warm(mut action: impl FnMut()) -> Usage {
    action();
    action();
    of(action)
}

/// How many allocations a warm `action` makes.
pub fn when_warm(action: impl FnMut()) -> usize {
    of_warm(action).count
}
