//! Watches each thread's allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static TOTAL: Cell<usize> = const { Cell::new(0) };
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TOTAL.set(TOTAL.get().wrapping_add(layout.size()));
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(start, layout) }
    }
}

/// In bytes, once two earlier runs have warmed the pools.
pub fn largest_allocation_when_warm(mut action: impl FnMut()) -> usize {
    action();
    action();
    LARGEST.set(0);
    action();
    LARGEST.get()
}

shapewise::graph! {
    /// Each pass reads and writes one row of a tensor and of a list, which the tape must not hold.
    fn of_recurrence<T>(x: f32[T, ?]) -> f32[T, ?] {
        let mut states = x;
        let mut rows: Vec<f32[?]> = [x[0]];
        for t in 1..T {
            states[t] = states[t - 1] * states[t];
            rows.push(rows[t - 1] * states[t]);
        }
        grad(sum(rows[T - 1]), x)
    }
}

#[test]
fn a_tape_grows_no_faster_than_its_loop() {
    let [short, long] = [100, 1000].map(|passes| {
        let x = shapewise::ndarray::Array2::<f32>::ones((passes, 8));
        let before = TOTAL.get();
        let gradient = of_recurrence(&x).unwrap();
        assert_eq!(gradient[[1, 0]], (passes - 1) as f32);
        TOTAL.get().wrapping_sub(before)
    });
    assert!(long < 20 * short, "{short} bytes, and then {long}");
}
