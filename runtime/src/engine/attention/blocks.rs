//! Attention for a panel of rows at a time.
//!
//! The queries, scores and sums are all held transposed, with a column for each row. The softmax
//! then needs no sum across lanes, and the keys and values need no packing.

// Counted loops over a panel are what the optimiser vectorises most surely.
#![allow(clippy::needless_range_loop)]

use super::heads::{Heads, greater, normaliser, weight};
use super::visible::Visible;
use crate::engine::array::{Axes, chunks, even_chunk};
use crate::engine::cpu::{MAX_LANES, TILE_ROWS, Widths, tile_vectors, with_simd};
use crate::engine::matmul::{Matrix, Panels, Prefetcher, RhsBlock, Update, multiply_rows, pack};
use crate::engine::memory::Scratch;
use crate::engine::{Math, Result, threads, vectorized};
use fearless_simd::{Simd, SimdBase};
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// The keys in a chunk. Their scores take half of a 48 KiB L1 cache.
const CHUNK_KEYS: usize = 16 * TILE_ROWS;
const WIDEST_PANEL: usize = 4 * MAX_LANES;

/// # Safety
/// `heads` must be valid.
pub(super) unsafe fn run(heads: &Heads<'_>) -> Result<()> {
    let (Widths { lanes, panel }, rows) = (Widths::of::<f32>(), heads.rows());
    let panels = rows.div_ceil(panel);
    let seen = heads.visible(rows / 2).max(1);
    let vectors = (heads.items() * rows.div_ceil(lanes)).saturating_mul(seen);
    let nanoseconds = vectors.saturating_mul(heads.depth + heads.width + 32) / 6;
    threads::try_for_ranges(heads.items() * panels, nanoseconds, &|tasks| {
        let pitch = Panels::<f32>::row_width(heads.depth.max(heads.width));
        let sizes = [pitch, heads.depth, CHUNK_KEYS, heads.width].map(|size| size * panel);
        let scratch = Scratch::<f32>::with_capacity(sizes.iter().sum(), heads.site)?;
        let [staged, queries, scores, sums] =
            std::array::from_fn(|at| scratch.data().wrapping_add(sizes[..at].iter().sum()));
        let mut visible = Visible::new(heads);
        for task in tasks {
            // A late panel sees more keys, so late and early ones take turns.
            let (heads, turn) = (&heads.only(task / panels), task % panels);
            let block = Block { heads, lanes, panel, pitch, staged, queries, scores, sums };
            let first = panel * if turn % 2 == 0 { panels - 1 - turn / 2 } else { turn / 2 };
            let rows = first..rows.min(first + panel);
            // SAFETY: these rows are this task's own, and the scratch has room for a panel.
            unsafe {
                visible.update(heads, rows.clone());
                block.attend_safely(rows, &visible);
            }
        }
        Ok(())
    })
}

/// A function of its own, since a loop that read these arguments through pointers would stay scalar.
///
/// # Safety
/// `len` floats must be readable at `from`, and as many writable at `to`.
#[inline(always)]
unsafe fn scale_row(from: *const f32, factor: f32, to: *mut f32, len: usize) {
    for i in 0..len {
        // SAFETY: the caller's promise.
        unsafe { to.add(i).write(*from.add(i) * factor) };
    }
}

/// The memory for a panel of rows.
struct Block<'a> {
    /// Of one item.
    heads: &'a Heads<'a>,
    lanes: usize,
    panel: usize,
    /// Queries or results before or after they are transposed, `pitch` apart.
    staged: *mut f32,
    pitch: usize,
    queries: *mut f32,
    scores: *mut f32,
    sums: *mut f32,
}

/// For each row: how many keys it sees, its greatest score so far, and the sum of its weights.
struct Running {
    visible: [usize; WIDEST_PANEL],
    peaks: [f32; WIDEST_PANEL],
    totals: [f32; WIDEST_PANEL],
}

impl Block<'_> {
    /// A value that only some rows see gets a weight of 0 from the others, and 0 times a NaN or an
    /// infinity is NaN. So if there is such a value, each token goes alone.
    ///
    /// # Safety
    /// As for [`Self::attend`].
    unsafe fn attend_safely(&self, rows: Range<usize>, visible: &Visible) {
        let heads = self.heads;
        let is_finite = vectorized(
            #[inline(always)]
            |_| {
                (heads.visible(rows.start)..heads.visible(rows.end - 1)).all(|key| {
                    // SAFETY: it is one of the values.
                    let value = unsafe { from_raw_parts(heads.v.token(0, key), heads.width) };
                    value.iter().fold(true, |all, x| all & x.is_finite())
                })
            },
        );
        let mut first = rows.start;
        while first < rows.end {
            let next_token = (first + 1).next_multiple_of(heads.rows_per_token());
            let end = if is_finite { rows.end } else { next_token.min(rows.end) };
            // SAFETY: the caller's conditions are the same.
            unsafe { self.attend(first..end, visible) };
            first = end;
        }
    }

    /// # Safety
    /// The heads must be valid, and the rows no more than a panel.
    unsafe fn attend(&self, rows: Range<usize>, visible: &Visible) {
        let Self { heads, panel, pitch, staged, .. } = *self;
        let Heads { depth, width, .. } = *heads;
        let (columns, keys) =
            (rows.len().next_multiple_of(self.lanes), heads.visible(rows.end - 1));
        let running = &mut Running {
            visible: std::array::from_fn(|j| heads.visible((rows.start + j).min(rows.end - 1))),
            peaks: [f32::NEG_INFINITY; WIDEST_PANEL],
            totals: [0.0; WIDEST_PANEL],
        };
        let axis = |len: usize, step: usize| Axes::single(len, step as isize);
        // SAFETY: every row, key and element is within the heads, and the scratch has room for them.
        // Each product writes all the `columns` that the next step reads.
        unsafe {
            vectorized(
                #[inline(always)]
                |_| {
                    for j in 0..columns {
                        let query = heads.q.row(0, (rows.start + j).min(rows.end - 1));
                        scale_row(query, heads.scale, staged.add(j * pitch), depth);
                    }
                },
            );
            let queries =
                Matrix { data: staged, rows: &axis(depth, 1), columns: &axis(columns, pitch) };
            pack(
                queries,
                0..depth,
                0..columns,
                Panels { data: self.queries, width: panel, stride: 0 },
            );
            self.sums.write_bytes(0, width * panel);

            let multiply = |a: Matrix<'_, f32>, b: *mut f32, c: *mut f32, update| {
                let (len, terms) = (a.rows.len, a.columns.len);
                let c = Matrix { data: c, rows: &axis(len, panel), columns: &axis(columns, 1) };
                let (b, prefetcher) = (
                    RhsBlock::packed(b, [terms, columns], panel, 0),
                    &mut Prefetcher::at_distance(0),
                );
                multiply_rows((a, 0), &b, (c, 0..len), update, prefetcher);
            };
            let in_chunks = |run: Range<usize>| {
                chunks(run.clone(), even_chunk(run.len(), CHUNK_KEYS, TILE_ROWS))
            };
            for chunk in visible.runs(keys).flat_map(in_chunks) {
                let (k, v) = (heads.k.token(0, chunk.start), heads.v.token(0, chunk.start));
                let [each_key, each_value] =
                    [heads.k.step, heads.v.step].map(|step| Axes::single(chunk.len(), step));
                let is_added = heads.bias.is_some() || depth == 0;
                if is_added && (heads.bias.is_none() || rows.len() < columns) {
                    self.scores.write_bytes(0, chunk.len() * panel);
                }
                if let Some(bias) = &heads.bias {
                    let each_key = &Axes::single(chunk.len(), bias.key_step);
                    let each_row = &Axes::single(rows.len(), bias.rows.step);
                    let data = bias.at(0, rows.start, chunk.start);
                    let to = Panels { data: self.scores, width: panel, stride: 0 };
                    pack(
                        Matrix { data, rows: each_key, columns: each_row },
                        0..chunk.len(),
                        0..rows.len(),
                        to,
                    );
                }
                if depth > 0 {
                    let keys = Matrix { data: k, rows: &each_key, columns: &axis(depth, 1) };
                    multiply(
                        keys,
                        self.queries,
                        self.scores,
                        if is_added { Update::Add } else { Update::Overwrite },
                    );
                }
                with_simd!(|simd, math| self.weigh(simd, math, chunk, columns, running));
                let values = Matrix { data: v, rows: &axis(width, 1), columns: &each_value };
                multiply(values, self.scores, self.sums, Update::Add);
            }

            let sums =
                Matrix { data: self.sums, rows: &axis(columns, 1), columns: &axis(width, panel) };
            pack(sums, 0..columns, 0..width, Panels { data: staged, width: pitch, stride: 0 });
            vectorized(
                #[inline(always)]
                |_| {
                    for (j, row) in rows.enumerate() {
                        let factor = normaliser(running.totals[j]);
                        scale_row(staged.add(j * pitch), factor, heads.result.row(0, row), width);
                    }
                },
            );
        }
    }

    /// Turns the scores of some keys into weights, and rescales what earlier keys have given.
    ///
    /// # Safety
    /// The first `columns` of the scores must be filled, and all of the sums.
    #[inline(always)]
    unsafe fn weigh<S: Simd>(
        &self,
        simd: S,
        math: Math,
        keys: Range<usize>,
        columns: usize,
        running: &mut Running,
    ) {
        assert_eq!(S::f32s::LEN * tile_vectors::<S::f32s>(), self.panel);
        // SAFETY: the caller's conditions are the same, for as many vectors as hold the columns.
        unsafe {
            match columns / S::f32s::LEN {
                1 => self.weigh_vectors::<S, 1>(simd, math, keys, running),
                3 if const { tile_vectors::<S::f32s>() > 2 } => {
                    self.weigh_vectors::<S, 3>(simd, math, keys, running)
                }
                4 if const { tile_vectors::<S::f32s>() > 2 } => {
                    self.weigh_vectors::<S, 4>(simd, math, keys, running)
                }
                _ => self.weigh_vectors::<S, 2>(simd, math, keys, running),
            }
        }
    }

    /// # Safety
    /// So many vectors of each row of the scores and of the sums must be filled.
    #[inline(always)]
    unsafe fn weigh_vectors<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        math: Math,
        keys: Range<usize>,
        running: &mut Running,
    ) {
        let (panel, columns) = (S::f32s::LEN * tile_vectors::<S::f32s>(), S::f32s::LEN * VECTORS);
        // SAFETY: the row is filled, and only one is in use at a time.
        let row = |start: *mut f32, row: usize| unsafe {
            from_raw_parts_mut(start.add(row * panel), columns)
        };
        let (scores, sums) = (self.scores, self.sums);
        for key in running.visible[0].max(keys.start)..keys.end {
            let scores = row(scores, key - keys.start);
            for j in 0..columns {
                scores[j] = if key < running.visible[j] { scores[j] } else { f32::NEG_INFINITY };
            }
        }
        let (mut peaks, mut totals, mut kept) =
            (running.peaks, running.totals, [0.0; WIDEST_PANEL]);
        for key in 0..keys.len() {
            let scores = row(scores, key);
            for j in 0..columns {
                peaks[j] = greater(peaks[j], scores[j]);
            }
        }
        for j in 0..columns {
            kept[j] = weight(math, running.peaks[j], peaks[j]);
            totals[j] *= kept[j];
        }
        for key in 0..keys.len() {
            let scores = row(scores, key);
            for j in 0..columns {
                scores[j] = weight(math, scores[j], peaks[j]);
                totals[j] += scores[j];
            }
        }
        // With scalars, LLVM would give each lane a feature, and gather and scatter those.
        for j in (0..columns).step_by(S::f32s::LEN) {
            let kept = S::f32s::from_slice(simd, &kept[j..][..S::f32s::LEN]);
            for feature in 0..self.heads.width {
                let sums = &mut row(sums, feature)[j..][..S::f32s::LEN];
                (S::f32s::from_slice(simd, sums) * kept).store_slice(sums);
            }
        }
        (running.peaks, running.totals) = (peaks, totals);
    }
}
