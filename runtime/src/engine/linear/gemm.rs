//! Many tokens by many rows of weights.
//!
//! A *group* of tokens is packed so that each has a lane. A *panel* of rows stays in the L1 cache,
//! unpacked if it is quantised, and is multiplied by all the groups in L2, a tile at a time. That
//! gives the transpose of some results, which is transposed again as it is stored.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::dot::{Dot, Floats, Ints, bf16_bits, offset, unpack};
use super::entry::Call;
use super::outputs::{Output, PANEL_ROWS, share_rows, total_rows};
use crate::element::{BLOCK, is_type};
use crate::engine::Result;
use crate::engine::array::{chunks, even_chunk};
use crate::engine::cpu::{
    CACHE_LINE, MAX_LANES, caches, load, prefetch, prefetch_to_write, store, transpose,
};
use crate::engine::math::Narrow;
use crate::engine::memory::Scratch;
use crate::engine::quantised::{SCALE_BYTES, q8_scale};
use crate::engine::threads::{self, cut, loop_nanoseconds};
use fearless_simd::{Bytes, Simd, SimdBase, SimdFloat, SimdInt, i32x4, u8x16};
use half::f16;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most groups in a tile. With 8 rows its sums fill 24 of 32 registers. With 16 registers a
/// tile has 4 rows and 2 groups.
const MOST_GROUPS: usize = 3;
/// Roughly, the dot-product instructions in a nanosecond.
const INSTRUCTIONS_PER_NANOSECOND: usize = 4;

/// The words that hold a block's elements.
const fn code_words<W: Narrow>() -> usize {
    if is_type!(W, BF16) { BLOCK / 2 } else { BLOCK / 4 }
}

/// The words in a block of a packed token. Codes are followed by what their sum starts from, and
/// by their scale.
const fn token_words<W: Narrow>() -> usize {
    if is_type!(W, BF16) { BLOCK / 2 } else { BLOCK / 4 + 2 }
}

/// The words in a block of a panel: the codes of each row, then each row's scale as an `f32`, and
/// then room for those as they are stored.
const fn panel_words<W: Narrow>() -> usize {
    if is_type!(W, BF16) { 0 } else { PANEL_ROWS * (code_words::<W>() + 2) }
}

/// # Safety
/// Each output must be valid and hold `W`s. For `bf16`, the CPU must have its instruction.
pub(super) unsafe fn run<W: Narrow, D: Dot>(dot: D, call: &Call<'_>) -> Result<()> {
    let (lanes, blocks, site) = (D::LANES, call.blocks(), call.site);
    let group_words = blocks * token_words::<W>() * lanes;
    let in_l2 = (caches().l2 / 2 / (4 * group_words)).max(MOST_GROUPS);
    let most_tokens = even_chunk(call.tokens().div_ceil(lanes), in_l2, 1) * lanes;
    let packed = Scratch::<i32>::with_capacity(most_tokens / lanes * group_words, site)?;
    for tokens in chunks(0..call.tokens(), most_tokens) {
        let groups = tokens.len().div_ceil(lanes);
        let packing = loop_nanoseconds(tokens.len() * call.depth, 12, 8);
        threads::for_each(groups, packing, &|group| {
            let first = tokens.start + group * lanes;
            let to = packed.data().wrapping_add(group * group_words);
            dot.simd().vectorize(
                #[inline(always)]
                // SAFETY: each group has its own room.
                || unsafe {
                    pack_group::<W, D>(dot, call, first..tokens.end.min(first + lanes), to)
                },
            )
        });

        let instructions = total_rows(call.outputs) * groups * blocks * token_words::<W>();
        let nanoseconds = instructions / INSTRUCTIONS_PER_NANOSECOND;
        share_rows(call.outputs, usize::MAX, nanoseconds, &|output, rows| {
            let panel = Scratch::<i32>::with_capacity(blocks * panel_words::<W>(), site)?;
            let (panel, packed) = (panel.data(), packed.data());
            let operands = Operands { dot, panel, packed, blocks, group_words };
            for rows in chunks(rows, PANEL_ROWS) {
                dot.simd().vectorize(
                    #[inline(always)]
                    // SAFETY: the output is valid, these rows of it are this task's own, and the
                    // tokens have been packed.
                    || unsafe {
                        if W::DTYPE.is_quantised() {
                            operands.unpack_panel::<W>(output, rows.start);
                        }
                        operands.multiply::<W>(output, rows, tokens.clone());
                    },
                );
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Rounds some tokens, and stores each word of them all as one vector. The last fills spare lanes.
///
/// # Safety
/// `to` must have room for a group.
#[inline(always)]
unsafe fn pack_group<W: Narrow, D: Dot>(
    dot: D,
    call: &Call<'_>,
    tokens: Range<usize>,
    to: *mut i32,
) {
    let (simd, lanes, words) = (dot.simd(), D::LANES, code_words::<W>());
    let (zero, no_bits) = (Floats::<D>::splat(simd, 0.0), Ints::<D>::splat(simd, 0));
    let rows: [*const f32; MAX_LANES] =
        std::array::from_fn(|i| call.token((tokens.start + i).min(tokens.end - 1)).as_ptr().cast());
    for block in 0..call.blocks() {
        let mut x = [zero; BLOCK];
        for first in (0..BLOCK).step_by(lanes) {
            let mut square = [zero; MAX_LANES];
            for i in 0..lanes {
                // SAFETY: the vector is within a block of a token.
                square[i] = unsafe { load(simd, rows[i].add(block * BLOCK + first)) };
                prefetch(rows[i].wrapping_add((block + 2) * BLOCK + first));
            }
            transpose(&mut square);
            x[first..][..lanes].copy_from_slice(&square[..lanes]);
        }
        let to = to.wrapping_add(block * token_words::<W>() * lanes);
        // SAFETY: each word is within this block of the group.
        let put = |word: usize, value: Ints<D>| unsafe {
            prefetch_to_write(to.wrapping_add((2 * token_words::<W>() + word) * lanes));
            store(value, to.add(word * lanes))
        };
        if is_type!(W, BF16) {
            for word in 0..words {
                let (even, odd) = (x[2 * word].as_slice(), x[2 * word + 1].as_slice());
                let mut pairs = no_bits;
                for (lane, pair) in pairs.as_mut_slice().iter_mut().enumerate() {
                    *pair = bf16_bits(even[lane]) | bf16_bits(odd[lane]) << 16;
                }
                put(word, pairs);
            }
            continue;
        }
        let mut peaks = no_bits;
        for x in x {
            peaks = peaks.max(x.abs().bitcast::<Ints<D>>());
        }
        let (mut scales, mut inverses, mut sums) = (zero, zero, no_bits);
        for lane in 0..lanes {
            (scales[lane], inverses[lane]) = q8_scale(f32::from_bits(peaks[lane] as u32));
        }
        for word in 0..words {
            let mut bytes = no_bits;
            for i in 0..4 {
                let codes: Ints<D> = (x[4 * word + i] * inverses).round().to_int();
                (sums, bytes) = (sums + codes, bytes | (codes & 255) << (8 * i as u32));
            }
            put(word, bytes);
        }
        put(words, sums * -offset::<D, W>());
        put(words + 1, scales.bitcast());
    }
}

/// A panel, and the groups of tokens that it is multiplied by.
#[derive(Clone, Copy)]
struct Operands<D> {
    dot: D,
    panel: *mut i32,
    packed: *const i32,
    blocks: usize,
    group_words: usize,
}

/// For each row of a panel, a vector of sums for each group of a tile.
type Sums<D> = [[MaybeUninit<Floats<D>>; MOST_GROUPS]; PANEL_ROWS];

/// What is prefetched, a few cache lines for each block of each tile: the next panel, and the
/// results that are about to be stored, which have a line for each token.
struct Upcoming {
    panel: *const u8,
    lines: usize,
    results: *const f32,
    results_left: usize,
    results_step: usize,
}

impl Upcoming {
    #[inline(always)]
    fn prefetch(&mut self) {
        for _ in 0..self.lines {
            prefetch(self.panel);
            self.panel = self.panel.wrapping_add(CACHE_LINE);
        }
        if self.results_left > 0 {
            for _ in 0..2 {
                prefetch_to_write(self.results);
                self.results = self.results.wrapping_add(self.results_step);
            }
            self.results_left -= 2;
        }
    }
}

impl<D: Dot> Operands<D> {
    const TILE_ROWS: usize = if D::HAS_MANY_REGISTERS { 8 } else { 4 };

    /// A quantised tile has two sums for each result, an exact one and a float. With a third group
    /// most of the floats would be kept in memory, which made the kernel 5% slower.
    const fn tile_groups<W: Narrow>() -> usize {
        if D::HAS_MANY_REGISTERS && is_type!(W, BF16) { MOST_GROUPS } else { 2 }
    }

    /// # Safety
    /// The output must be valid and hold `W`s, and the panel must have room.
    #[inline(always)]
    unsafe fn unpack_panel<W: Narrow>(self, output: &Output, top: usize) {
        let (simd, bytes, words) = (self.dot.simd(), W::DTYPE.block_bytes(), code_words::<W>());
        let scales =
            |block: usize| self.panel.wrapping_add(block * panel_words::<W>() + PANEL_ROWS * words);
        let stored_scales = |block: usize| scales(block).wrapping_add(PANEL_ROWS).cast::<f16>();
        // SAFETY: each read is within a block of a row, and each write within that of the panel.
        unsafe {
            for row in 0..PANEL_ROWS {
                let start = output.row(top + row);
                for block in 0..self.blocks {
                    let from = start.add(block * bytes);
                    let to = self.panel.add(block * panel_words::<W>() + row * words);
                    let first: u8x16<D::S> = load(simd, from.add(SCALE_BYTES));
                    let last: u8x16<D::S> = load(simd, from.add(bytes - 16));
                    let halves = unpack::<D, W, i32x4<D::S>>([first.bitcast(), last.bitcast()]);
                    store(halves[0], to);
                    store(halves[1], to.add(4));
                    stored_scales(block).add(row).write(*from.cast());
                }
            }
            for block in 0..self.blocks {
                for row in (0..PANEL_ROWS).step_by(D::LANES) {
                    let widened = f16::load(simd, stored_scales(block), row as isize);
                    store(widened, scales(block).add(row).cast());
                }
            }
        }
    }

    /// Writes the results of the panel's `rows` for the packed `tokens`.
    ///
    /// # Safety
    /// The output must be valid, and the panel and the groups must be filled.
    #[inline(always)]
    unsafe fn multiply<W: Narrow>(self, output: &Output, rows: Range<usize>, tokens: Range<usize>) {
        let (lanes, groups) = (D::LANES, tokens.len().div_ceil(D::LANES));
        let tiles = groups.div_ceil(Self::tile_groups::<W>());
        let lines = (Self::TILE_ROWS * W::DTYPE.block_bytes()).div_ceil(CACHE_LINE * tiles);
        let panel = output.row(rows.start).wrapping_offset(PANEL_ROWS as isize * output.stride);
        let next = &mut Upcoming {
            panel,
            lines,
            results: output.result,
            results_left: 0,
            results_step: output.rows,
        };
        let mut sums: Sums<D> = [[MaybeUninit::uninit(); MOST_GROUPS]; PANEL_ROWS];
        for groups in (0..tiles).map(|tile| cut(groups, 1, tiles, tile)) {
            // SAFETY: the tiles write the sums of these groups for every row, and only the results
            // of real rows and tokens are stored.
            unsafe {
                let x = self.packed.add(groups.start * self.group_words);
                let first = tokens.start + groups.start * lanes;
                next.results = output.result.add(first * output.rows + rows.start);
                next.results_left = groups.len() * lanes;
                for top in (0..PANEL_ROWS).step_by(Self::TILE_ROWS) {
                    let stored = std::array::from_fn(|i| output.row(rows.start + top + i).cast());
                    let (rows, sums) = ((top, stored), &mut sums);
                    match groups.len() {
                        1 => self.tile::<W, 1>(rows, x, sums, next),
                        3 if const { Self::tile_groups::<W>() == 3 } => {
                            self.tile::<W, 3>(rows, x, sums, next)
                        }
                        _ => self.tile::<W, 2>(rows, x, sums, next),
                    }
                }
                for (index, group) in groups.enumerate() {
                    let first = tokens.start + group * lanes;
                    for top in (0..rows.len()).step_by(lanes) {
                        let mut square = [sums[top][index].assume_init(); MAX_LANES];
                        for i in 1..lanes {
                            square[i] = sums[top + i][index].assume_init();
                        }
                        transpose(&mut square);
                        let to = output.result.add(first * output.rows + rows.start + top);
                        let (height, width) = (tokens.end - first, rows.len() - top);
                        if height.min(width) >= lanes {
                            for i in 0..lanes {
                                store(square[i], to.add(i * output.rows));
                            }
                            continue;
                        }
                        for (i, results) in square[..height.min(lanes)].iter().enumerate() {
                            let from = results.as_slice().as_ptr();
                            to.add(i * output.rows)
                                .copy_from_nonoverlapping(from, width.min(lanes));
                        }
                    }
                }
            }
        }
    }

    /// Writes the sums of a tile, whose rows start at `top` in the panel and are `stored` there in
    /// the matrix, and whose groups start at `x`.
    ///
    /// # Safety
    /// The panel and `GROUPS` groups must be filled. For `bf16`, the CPU must have its instruction.
    #[inline(always)]
    unsafe fn tile<W: Narrow, const GROUPS: usize>(
        self,
        (top, stored): (usize, [*const i32; 8]),
        x: *const i32,
        sums: &mut Sums<D>,
        next: &mut Upcoming,
    ) {
        let (dot, simd, words) = (self.dot, self.dot.simd(), code_words::<W>());
        let sums = &mut sums[top..top + Self::TILE_ROWS];
        let mut floats = [[Floats::<D>::splat(simd, 0.0); GROUPS]; 8];
        // SAFETY: each load is within a block of a row, of the panel or of a group.
        unsafe {
            for block in 0..self.blocks {
                next.prefetch();
                let x = x.add(block * token_words::<W>() * D::LANES);
                if is_type!(W, BF16) {
                    for word in 0..words {
                        let x = self.word_of_each::<GROUPS>(x, word);
                        for i in 0..Self::TILE_ROWS {
                            let pair = Ints::<D>::splat(
                                simd,
                                stored[i].add(block * words + word).read_unaligned(),
                            );
                            for j in 0..GROUPS {
                                floats[i][j] = dot.bf16_pairs(floats[i][j], x[j], pair);
                            }
                        }
                    }
                    continue;
                }
                let panel = self.panel.add(block * panel_words::<W>()).cast_const();
                let weights = panel.add(top * words);
                let mut exact = [self.word_of_each::<GROUPS>(x, words); 8];
                for word in 0..words {
                    let x = self.word_of_each::<GROUPS>(x, word);
                    for i in 0..Self::TILE_ROWS {
                        let codes = Ints::<D>::splat(simd, *weights.add(i * words + word));
                        for j in 0..GROUPS {
                            exact[i][j] = dot.bytes::<W>(exact[i][j], codes, x[j]);
                        }
                    }
                }
                let x_scales = self.word_of_each::<GROUPS>(x, words + 1);
                for i in 0..Self::TILE_ROWS {
                    let scale = *panel.add(PANEL_ROWS * words + top + i).cast::<f32>();
                    for j in 0..GROUPS {
                        let scales = x_scales[j].bitcast::<Floats<D>>() * scale;
                        floats[i][j] =
                            exact[i][j].to_float::<Floats<D>>().mul_add(scales, floats[i][j]);
                    }
                }
            }
        }
        for i in 0..Self::TILE_ROWS {
            for j in 0..GROUPS {
                sums[i][j].write(floats[i][j]);
            }
        }
    }

    /// One word of a block, for the group at `x` and those after it.
    ///
    /// # Safety
    /// Those groups must be filled.
    #[inline(always)]
    unsafe fn word_of_each<const GROUPS: usize>(
        self,
        x: *const i32,
        word: usize,
    ) -> [Ints<D>; GROUPS] {
        let mut vectors = [Ints::<D>::splat(self.dot.simd(), 0); GROUPS];
        for j in 0..GROUPS {
            // SAFETY: the word is within that group.
            vectors[j] =
                unsafe { load(self.dot.simd(), x.add(j * self.group_words + word * D::LANES)) };
        }
        vectors
    }
}
