//! Measures the machine's multiply-add rate, and its bandwidth at each size of working set.
//!
//! `limits N` prints one line of JSON for N threads, and plain `limits` one for 1 thread and one for
//! all. Rates are per second, over all the threads. A multiply-add is two operations, and a copy
//! counts the bytes read and the bytes written.

use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use serde_json::{Value, json};
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

/// Independent sums: enough to hide a multiply-add's latency, and few enough to stay in registers.
const CHAINS: usize = if cfg!(target_arch = "aarch64") { 24 } else { 12 };
const STEPS: usize = 10_000;
const TRIALS: usize = 7;
const TRIAL: Duration = Duration::from_millis(8);
const WORKING_SETS: std::ops::RangeInclusive<u32> = 14..=29; // powers of two, in bytes
const CACHE_LINE: usize = 64;

/// The best total rate of a few trials. Each thread makes its own `work`, which says how much it did.
fn best_rate<F: FnMut() -> usize>(threads: usize, work: impl Fn() -> F + Sync) -> f64 {
    let together = Barrier::new(threads);
    let trials = || {
        let mut work = work();
        [(); TRIALS].map(|()| {
            together.wait();
            let (start, mut done) = (Instant::now(), 0);
            while start.elapsed() < TRIAL {
                done += work();
            }
            (start, Instant::now(), done)
        })
    };
    let results: Vec<_> = thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|_| scope.spawn(trials)).collect();
        handles.into_iter().map(|handle| handle.join().expect("a trial panicked")).collect()
    });
    let rate = |trial: usize| {
        let of_threads = results.iter().map(|trials| trials[trial]);
        let total = of_threads.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2 + b.2));
        total.map_or(0.0, |(start, end, done)| done as f64 / (end - start).as_secs_f64())
    };
    (0..TRIALS).map(rate).fold(0.0, f64::max)
}

#[inline(always)]
fn multiply_add<S: Simd, V: SimdFloat<S>>(simd: S, half: V::Element) -> usize {
    let half = black_box(V::splat(simd, half));
    let mut sums = black_box([half; CHAINS]);
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = sum.mul_add(half, half);
        }
    }
    black_box(sums);
    2 * V::LEN * CHAINS * STEPS
}

#[inline(always)]
fn arithmetic<S: Simd>(simd: S, double: bool) -> usize {
    if double {
        multiply_add::<S, S::f64s>(simd, 0.5)
    } else {
        multiply_add::<S, S::f32s>(simd, 0.5)
    }
}

#[inline(always)]
fn read<S: Simd>(simd: S, words: &[u32]) {
    let mut sums = [S::u32s::splat(simd, 0); 4];
    for block in words.chunks_exact(sums.len() * S::u32s::LEN) {
        for (sum, vector) in sums.iter_mut().zip(block.chunks_exact(S::u32s::LEN)) {
            *sum ^= S::u32s::from_slice(simd, vector);
        }
    }
    black_box(sums);
}

fn copy(words: &mut [u32]) {
    let (from, to) = words.split_at_mut(words.len() / 2);
    to.copy_from_slice(from);
}

/// The threads share `bytes` between them.
fn bandwidth(threads: usize, bytes: usize, pass: fn(&mut [u32])) -> f64 {
    let share = (bytes / threads).next_multiple_of(8 * CACHE_LINE);
    let passes = (1usize << 22).div_ceil(share); // between looks at the clock
    best_rate(threads, || {
        let mut buffer = vec![1u32; (share + CACHE_LINE) / 4];
        let start = buffer.as_ptr().align_offset(CACHE_LINE);
        move || {
            (0..passes).for_each(|_| pass(black_box(&mut buffer[start..][..share / 4])));
            passes * share
        }
    })
}

fn limits(threads: usize) -> Value {
    let (mut operations, mut levels) = ([0f64; 2], Vec::new());
    for bytes in WORKING_SETS.map(|power| 1 << power) {
        let read =
            bandwidth(threads, bytes, |words| dispatch!(Level::new(), simd => read(simd, words)));
        levels
            .push(json!({ "bytes": bytes, "read": read, "copy": bandwidth(threads, bytes, copy) }));
        // A shared machine has slow spells, so these trials are spread over the whole run.
        for (best, double) in operations.iter_mut().zip([false, true]) {
            let work = move || dispatch!(Level::new(), simd => arithmetic(simd, double));
            *best = best.max(best_rate(threads, || work));
        }
    }
    let [single, double] = operations;
    json!({ "threads": threads, "operations": { "f32": single, "f64": double }, "bandwidth": levels })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let counts = match std::env::args().nth(1) {
        Some(count) => vec![count.parse::<std::num::NonZeroUsize>()?.get()],
        None => vec![1, thread::available_parallelism()?.get()],
    };
    counts.into_iter().for_each(|threads| println!("{}", limits(threads)));
    Ok(())
}
