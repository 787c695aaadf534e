//! Sorting many short segments at once, one in each lane of a vector, with a sorting network.

use crate::engine::array::Word;
use crate::engine::cpu::with_simd;
use crate::engine::threads::{SharedSlice, for_chunks};
use fearless_simd::{SimdBase, u32x16, u64x8};
use std::mem::MaybeUninit;

/// With fewer segments, most of each vector would be wasted.
const FEWEST_SEGMENTS: usize = 4;
/// Beside quicksort, a network measured 1.7 to 5 times as fast for 3 to 8 elements, up to 3 times
/// for 16 to 20, and no faster from 28.
const LONGEST_SEGMENT: usize = 24;

/// Row-major elements as `[outer, len, columns]`, with a segment for each outer index and column.
#[derive(Clone, Copy)]
pub(super) struct Network {
    count: usize,
    len: usize,
    columns: usize,
}

impl Network {
    /// For the segments along an axis, if a network is the quicker way to sort them.
    pub fn along(shape: &[usize], axis: usize) -> Option<Self> {
        let columns = shape[axis + 1..].iter().product();
        let (count, len) = (shape[..axis].iter().product::<usize>() * columns, shape[axis]);
        let suits = count >= FEWEST_SEGMENTS && (1..=LONGEST_SEGMENT).contains(&len);
        suits.then_some(Self { count, len, columns })
    }

    /// Fills `out` with the `result` of the least keys of each segment, in order. `key` is
    /// given an element and its position in its segment.
    pub fn sort<W: Word, K: Columns<N>, T: Copy + Send, const N: usize>(
        self,
        x: &[W],
        out: &mut [MaybeUninit<T>],
        key: impl Fn(W, usize) -> K + Sync,
        result: impl Fn(K) -> T + Sync,
    ) {
        let Self { count, len, columns } = self;
        let kept = out.len() / count;
        assert!(x.len() == count * len && out.len() == count * kept && kept <= len);
        let out = SharedSlice::new(out);
        // It measured 3 to 6 ns for each element.
        for_chunks(count.div_ceil(N), x.len().saturating_mul(4), &|groups| {
            let rows = &mut [[K::default(); N]; LONGEST_SEGMENT][..len];
            for first in groups.map(|group| group * N) {
                // Spare lanes repeat the last segment, and write the same results again.
                let segments: [_; N] = std::array::from_fn(|lane| (first + lane).min(count - 1));
                let segments = segments.map(|at| (at / columns * columns, at % columns));
                let starts = |len: usize| segments.map(|(outer, column)| outer * len + column);
                let (from, to) = (starts(len), starts(kept));
                // Adjacent columns are loaded and stored as whole vectors.
                let are_adjacent = from[N - 1] - from[0] == N - 1 && first + N <= count;
                for (position, row) in rows.iter_mut().enumerate() {
                    let (x, mut elements) = (&x[position * columns..], [W::default(); N]);
                    match are_adjacent {
                        true => elements.copy_from_slice(&x[from[0]..][..N]),
                        false => (0..N).for_each(|lane| elements[lane] = x[from[lane]]),
                    }
                    (0..N).for_each(|lane| row[lane] = key(elements[lane], position));
                }
                K::sort_columns(rows);
                for (position, row) in rows[..kept].iter().enumerate() {
                    let mut results = [MaybeUninit::uninit(); N];
                    (0..N).for_each(|lane| _ = results[lane].write(result(row[lane])));
                    let at = |lane: usize| to[lane] + position * columns;
                    // SAFETY: each segment belongs to one task.
                    unsafe {
                        match are_adjacent {
                            true => out.part(at(0)..at(0) + N).copy_from_slice(&results),
                            false => (0..N).for_each(|lane| *out.item(at(lane)) = results[lane]),
                        }
                    }
                }
            }
        });
    }
}

/// Keys that fill a 64-byte vector `N` at a time.
pub(super) trait Columns<const N: usize>: Word {
    /// Sorts each column.
    fn sort_columns(rows: &mut [[Self; N]]);
}

macro_rules! columns {
    ($($K:ident $N:literal $Vector:ident),*) => {$(
        impl Columns<$N> for $K {
            fn sort_columns(rows: &mut [[Self; $N]]) {
                with_simd!(|simd, _| {
                    let rows = &mut *rows;
                    merge_exchange(rows.len(), #[inline(always)] |low, high| {
                        let a = $Vector::load_array(simd, rows[low]);
                        let b = $Vector::load_array(simd, rows[high]);
                        (rows[low], rows[high]) = (a.min(b).to_array(), a.max(b).to_array());
                    });
                });
            }
        }
    )*};
}
columns!(u32 16 u32x16, u64 8 u64x8);

/// Calls `order` with each pair of Batcher's network for `len` items (Knuth's Algorithm 5.2.2M).
#[inline(always)]
fn merge_exchange(len: usize, mut order: impl FnMut(usize, usize)) {
    let half = len.next_power_of_two() / 2;
    let mut bit = half;
    while bit > 0 {
        // Each item whose `index & bit` is `wanted` is compared with the one `distance` after it.
        let (mut span, mut wanted, mut distance) = (half, 0, bit);
        while distance > 0 {
            let mut low = wanted;
            while low + distance < len {
                order(low, low + distance);
                low = ((low | bit) + 1) & !bit | wanted;
            }
            (span, wanted, distance) = (span / 2, bit, span - bit);
        }
        bit /= 2;
    }
}
