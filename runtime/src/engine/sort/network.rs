//! Sorting many short lanes side by side, one to each place of a vector, with a sorting network.

use crate::engine::array::Word;
use crate::engine::cpu::with_simd;
use crate::engine::memory::Scratch;
use crate::engine::threads::{SharedSlice, try_for_chunks};
use crate::engine::{Result, Site};
use fearless_simd::{SimdBase, u32x16, u64x8};
use std::mem::MaybeUninit;

/// Longer lanes leave the caches, and a network's extra comparisons then cost too much.
const LONGEST: usize = 4096;
/// With fewer lanes, most of each vector would be wasted.
const FEWEST: usize = 4;

/// Row-major elements as `[sheets, len, columns]`, with a lane for each sheet and column.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    count: usize,
    len: usize,
    columns: usize,
}

impl Lanes {
    /// Those along an axis, if a network suits them.
    pub fn along(shape: &[usize], axis: usize) -> Option<Self> {
        let columns = shape[axis + 1..].iter().product();
        let (count, len) = (shape[..axis].iter().product::<usize>() * columns, shape[axis]);
        (count >= FEWEST && (1..=LONGEST).contains(&len)).then_some(Self { count, len, columns })
    }

    /// Fills `out` with the `result` of the `kept` least keys of each lane, in order. `key` is given
    /// an element and its place in its lane.
    pub fn sort<W: Word, K: Key<N>, T: Copy + Send, const N: usize>(
        self,
        x: &[W],
        (out, kept): (&mut [MaybeUninit<T>], usize),
        key: impl Fn(W, usize) -> K + Sync,
        result: impl Fn(K) -> T + Sync,
        site: &Site,
    ) -> Result<()> {
        let Self { count, len, columns } = self;
        assert!(x.len() == count * len && out.len() == count * kept && kept <= len);
        let out = SharedSlice::new(out);
        try_for_chunks(count.div_ceil(N), 2000 * N * len, &|groups| {
            let mut rows = Scratch::filled([K::default(); N], len, site)?;
            for first in groups.map(|group| group * N) {
                // Spare places repeat the last lane, and write the same results again.
                let lanes: [_; N] = std::array::from_fn(|place| (first + place).min(count - 1));
                let lanes = lanes.map(|lane| (lane / columns * columns, lane % columns));
                let starts = |len: usize| lanes.map(|(sheet, column)| sheet * len + column);
                let (from, to) = (starts(len), starts(kept));
                // Lanes that lie side by side are moved together.
                let adjoin = from[N - 1] - from[0] == N - 1 && first + N <= count;
                for (place, row) in rows.iter_mut().enumerate() {
                    let (x, mut elements) = (&x[place * columns..], [W::default(); N]);
                    match adjoin {
                        true => elements.copy_from_slice(&x[from[0]..][..N]),
                        false => (0..N).for_each(|lane| elements[lane] = x[from[lane]]),
                    }
                    (0..N).for_each(|lane| row[lane] = key(elements[lane], place));
                }
                K::sort_columns(&mut rows);
                for (place, row) in rows[..kept].iter().enumerate() {
                    let mut results = [MaybeUninit::uninit(); N];
                    (0..N).for_each(|lane| _ = results[lane].write(result(row[lane])));
                    let at = |lane: usize| to[lane] + place * columns;
                    // SAFETY: each lane belongs to one task.
                    unsafe {
                        match adjoin {
                            true => out.part(at(0)..at(0) + N).copy_from_slice(&results),
                            false => (0..N).for_each(|lane| *out.item(at(lane)) = results[lane]),
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

/// Keys that fill a 64-byte vector `N` at a time.
pub(super) trait Key<const N: usize>: Word {
    /// Sorts each column.
    fn sort_columns(rows: &mut [[Self; N]]);
}

macro_rules! keys {
    ($($K:ident $N:literal $Vector:ident),*) => {$(
        impl Key<$N> for $K {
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
keys!(u32 16 u32x16, u64 8 u64x8);

/// Gives `order` each pair of Batcher's network for `len` items, as in Knuth's Algorithm 5.2.2M.
#[inline(always)]
fn merge_exchange(len: usize, mut order: impl FnMut(usize, usize)) {
    let half = len.next_power_of_two() / 2;
    let mut bit = half;
    while bit > 0 {
        // Each item whose index has `bit` as `wanted` does meets the one `distance` after it.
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
