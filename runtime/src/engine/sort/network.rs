//! Sorting many short segments at once, one in each lane of a vector, with a sorting network.

use crate::engine::array::Word;
use crate::engine::threads::{SharedSlice, for_chunks};
use crate::engine::vectorized;
use std::mem::MaybeUninit;

/// The segments that are sorted at once: a vector of the widest kind, for 32-bit keys.
const LANES: usize = 16;
/// With fewer segments, most of each vector would be wasted.
const FEWEST_SEGMENTS: usize = 4;
/// Beside quicksort, a network measured 2 to 5 times as fast for 3 to 8 elements, 0.8 to 1.8 times
/// for 16 to 20, and slower for 24.
const LONGEST_SEGMENT: usize = 20;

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
    pub fn sort<W: Word, K: Word, T: Copy + Send>(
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
        for_chunks(count.div_ceil(LANES), x.len().saturating_mul(4), &|groups| {
            let rows = &mut [[K::default(); LANES]; LONGEST_SEGMENT][..len];
            for first in groups.map(|group| group * LANES) {
                // Spare lanes repeat the last segment, and write the same results again.
                let segments: [_; LANES] =
                    std::array::from_fn(|lane| (first + lane).min(count - 1));
                let segments = segments.map(|at| (at / columns * columns, at % columns));
                let starts = |len: usize| segments.map(|(outer, column)| outer * len + column);
                let (from, to) = (starts(len), starts(kept));
                // Adjacent columns are loaded and stored as whole vectors.
                let are_adjacent = from[LANES - 1] - from[0] == LANES - 1 && first + LANES <= count;
                for (position, row) in rows.iter_mut().enumerate() {
                    let (x, mut elements) = (&x[position * columns..], [W::default(); LANES]);
                    match are_adjacent {
                        true => elements.copy_from_slice(&x[from[0]..][..LANES]),
                        false => (0..LANES).for_each(|lane| elements[lane] = x[from[lane]]),
                    }
                    (0..LANES).for_each(|lane| row[lane] = key(elements[lane], position));
                }
                sort_columns(rows);
                for (position, row) in rows[..kept].iter().enumerate() {
                    let mut results = [MaybeUninit::uninit(); LANES];
                    (0..LANES).for_each(|lane| _ = results[lane].write(result(row[lane])));
                    let at = |lane: usize| to[lane] + position * columns;
                    // SAFETY: each segment belongs to one task.
                    unsafe {
                        match are_adjacent {
                            true => out.part(at(0)..at(0) + LANES).copy_from_slice(&results),
                            false => {
                                (0..LANES).for_each(|lane| *out.item(at(lane)) = results[lane])
                            }
                        }
                    }
                }
            }
        });
    }
}

/// Odd-even transposition sort: each round orders every other pair of neighbouring rows.
fn sort_columns<K: Word>(rows: &mut [[K; LANES]]) {
    vectorized(
        #[inline(always)]
        |_| {
            for round in 0..rows.len() {
                for [low, high] in rows[round % 2..].as_chunks_mut().0 {
                    for (low, high) in low.iter_mut().zip(high) {
                        (*low, *high) = (K::min(*low, *high), K::max(*low, *high));
                    }
                }
            }
        },
    );
}
