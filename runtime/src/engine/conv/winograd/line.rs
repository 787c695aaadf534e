//! Winograd's method for filters of one row, with any dilation, as in speech and text models.
//!
//! It always uses ten points, which give `11 - taps` results. A filter of more than eight taps is cut
//! into *segments* of five, the last of which may have six. Tiles then have five results, so the next
//! segment reads the next tile's points, and the input is transformed only once.
//!
//! With a dilation, that many interleaved tiles lie within one tile of the [`Tiling`]. Each is a row of
//! the matrices, so the rows that a segment reads are those of the one before, moved on by the dilation.

// Counted loops over the registers are what the optimiser unrolls most surely.
#![allow(clippy::needless_range_loop)]

use super::forward::Scheme;
use super::tiles::{PointMatrices, TileGrid, Tiling};
use crate::engine::Result;
use crate::engine::conv::{ConvJob, ConvShape, PixelInput, Region};
use crate::engine::cpu::{Widths, load, store, with_simd};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::Range;

/// The points are 0, each of these and its opposite, and infinity. Among numbers whose powers are exact
/// in `f32`, a search found none with a rounding error that is 2% smaller.
const PAIRS: [f32; 4] = [0.375, 0.875, 1.25, 2.0];
pub(crate) const POINTS: usize = 2 * PAIRS.len() + 2;
/// With more taps than this, two segments take fewer multiplications than one does.
const MOST_TAPS: usize = 8;
const SEGMENT_TAPS: usize = POINTS / 2;

/// The coefficients, from the lowest power of `x²` up, of the product of `x² - p²` for all pairs but one.
const fn vanishing(but: usize) -> [f32; PAIRS.len() + 1] {
    let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0, 0.0], 0);
    while pair < PAIRS.len() {
        let mut power = PAIRS.len() + 1;
        while power > 0 && pair != but {
            power -= 1;
            let lower = if power == 0 { 0.0 } else { product[power - 1] };
            product[power] = lower - PAIRS[pair] * PAIRS[pair] * product[power];
        }
        pair += 1;
    }
    product
}

/// For each pair, and last for none.
const VANISHING: [[f32; PAIRS.len() + 1]; PAIRS.len() + 1] =
    [vanishing(0), vanishing(1), vanishing(2), vanishing(3), vanishing(4)];

/// The powers of each pair's positive point, for as many results as a tile can have.
const POWERS: [[f32; PAIRS.len()]; POINTS - 1] = {
    let (mut powers, mut at) = ([[1.0; PAIRS.len()]; POINTS - 1], PAIRS.len());
    while at < PAIRS.len() * (POINTS - 1) {
        let (power, pair) = (at / PAIRS.len(), at % PAIRS.len());
        powers[power][pair] = powers[power - 1][pair] * PAIRS[pair];
        at += 1;
    }
    powers
};

#[derive(Clone, Copy)]
pub(crate) struct Line {
    /// The results of a tile.
    results: usize,
    segments: usize,
    dilation: usize,
}

impl Line {
    pub fn can_compute(shape: &ConvShape) -> bool {
        let [down, across] = shape.axes;
        [down.taps, down.stride, across.stride] == [1; 3] && across.taps > 1
    }
}

impl Scheme for Line {
    fn of(shape: &ConvShape) -> Self {
        assert!(Self::can_compute(shape));
        let (taps, dilation) = (shape.axes[1].taps, shape.axes[1].dilation);
        match taps {
            ..=MOST_TAPS => Self { results: POINTS + 1 - taps, segments: 1, dilation },
            _ => Self {
                results: SEGMENT_TAPS,
                segments: (taps - 1).div_ceil(SEGMENT_TAPS),
                dilation,
            },
        }
    }

    fn tiling(self) -> Tiling {
        let reach = (self.segments - 1) * self.results + POINTS - self.results;
        // Its rounding errors are twice those of a square of 4, so it allows half the contrast.
        let [side, border] =
            [self.results, reach].map(|pixels| pixels.saturating_mul(self.dilation));
        Tiling { sides: [1, side], border: [0, border], most_contrast: Tiling::MOST_CONTRAST / 2.0 }
    }

    fn points(self) -> usize {
        POINTS
    }

    fn segments(self) -> usize {
        self.segments
    }

    fn interleaved(self) -> usize {
        self.dilation
    }

    unsafe fn transform_filters(
        shape: &ConvShape,
        taps: *mut f32,
        channels: Range<usize>,
        panel: *mut f32,
    ) {
        let (Self { results, segments, .. }, count) = (Self::of(shape), shape.taps());
        let (Widths { lanes, panel: width }, most) = (Widths::of::<f32>(), POINTS + 1 - results);
        // The reciprocal of the product of a point's distances from the others.
        let scales: [f32; PAIRS.len()] = std::array::from_fn(|pair| {
            let square = f64::from(PAIRS[pair]).powi(2);
            let others =
                VANISHING[pair].iter().rfold(0.0, |sum, &term| sum * square + f64::from(term));
            (0.5 / square / others) as f32
        });
        with_simd!(|simd, _| for (row, channel) in channels.enumerate() {
            for (segment, filter) in
                (0..segments).flat_map(|s| (0..width).step_by(lanes).map(move |f| (s, f)))
            {
                let first = segment * results;
                let len = if segment + 1 == segments { count - first } else { results };
                let from = taps.wrapping_add((row * count + first) * width + filter);
                let to = panel.wrapping_add((segment * shape.channels + channel) * width + filter);
                let step = segments * shape.channels * width;
                // SAFETY: these taps and these rows of the panel belong to this channel.
                unsafe { filter_points(simd, (from, width), [len, most], &scales, (to, step)) };
            }
        });
    }

    unsafe fn transform_input(
        self,
        job: &ConvJob<'_>,
        tiles: &TileGrid,
        source: Region,
        to: &PointMatrices,
        first: usize,
    ) -> Result<()> {
        let ([images, rows, columns], lanes) = (tiles.pixels(1).sizes, job.widths.lanes);
        let (input, channels) =
            (PixelInput::new(source, [rows, columns], lanes, job.site)?, source.sizes[1]);
        let Self { results, dilation, .. } = self;
        let each_line = (tiles.counts[2] + self.segments - 1) * dilation;
        assert!(
            to.rows == images * rows * each_line
                && first + channels.next_multiple_of(lanes) <= to.pitch
        );
        // SAFETY: each tile's pixels are within the input, in whole vectors, and `to` has a row for it.
        unsafe {
            input.copy_in(source, 0);
            with_simd!(|simd, _| {
                let (pixels, pitch, stride) = (input.pixels, to.pitch, to.stride);
                let (mut points, step) = (to.matrix(0).add(first), dilation * pixels.strides[3]);
                for line in 0..images * rows {
                    for tile in 0..each_line / dilation {
                        for phase in 0..dilation {
                            let from = pixels.pixel(
                                line / rows,
                                line % rows,
                                tile * results * dilation + phase,
                            );
                            for channel in (0..channels).step_by(lanes) {
                                input_points(
                                    simd,
                                    (from.add(channel), step),
                                    (points.add(channel), stride),
                                );
                            }
                            points = points.wrapping_add(pitch);
                        }
                    }
                }
            });
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn transform_output<S: Simd>(
        self,
        simd: S,
        products: &PointMatrices,
        [row, filter]: [usize; 2],
        to: *mut f32,
        [_, pitch]: [usize; 2],
    ) -> S::f32s {
        let mut total = S::f32s::splat(simd, 0.0);
        for phase in 0..self.dilation {
            let from = products.matrix(0).wrapping_add((row + phase) * products.pitch + filter);
            let to = (to.wrapping_add(phase * pitch), self.dilation * pitch);
            // SAFETY: the caller vouches for the rows and the pixels of this tile.
            total += unsafe { results(simd, (from, products.stride), self.results, to) };
        }
        total
    }
}

/// The start of some vectors, and the elements from each to the next.
type Vectors = (*mut f32, usize);

/// The polynomial of `len` taps at each point, times the point's scale. Its degree counts as `most - 1`.
///
/// # Safety
/// `len` vectors must be readable, and one for each point exclusive.
#[inline(always)]
unsafe fn filter_points<S: Simd>(
    simd: S,
    (from, tap_step): Vectors,
    [len, most]: [usize; 2],
    scales: &[f32; PAIRS.len()],
    (to, step): Vectors,
) {
    let zero = S::f32s::splat(simd, 0.0);
    let mut sums = [[zero; PAIRS.len()]; 2];
    // SAFETY: each vector is one of those that the caller vouches for.
    unsafe {
        for tap in 0..len {
            let weight: S::f32s = load(simd, from.add(tap * tap_step));
            for pair in 0..PAIRS.len() {
                sums[tap % 2][pair] = weight.mul_add(POWERS[tap][pair], sums[tap % 2][pair]);
            }
        }
        store(load::<S, S::f32s>(simd, from) * (1.0 / VANISHING[PAIRS.len()][0]), to);
        for pair in 0..PAIRS.len() {
            let [even, odd] = [sums[0][pair], sums[1][pair]];
            store((even + odd) * scales[pair], to.add((1 + 2 * pair) * step));
            store((even - odd) * scales[pair], to.add((2 + 2 * pair) * step));
        }
        let highest = if len == most { load(simd, from.add((len - 1) * tap_step)) } else { zero };
        store(highest, to.add((POINTS - 1) * step));
    }
}

/// Every other one of `pixels`, from the first on, weighted by a polynomial whose highest term is 1.
#[inline(always)]
fn weighted<S: Simd>(pixels: &[S::f32s], terms: &[f32]) -> S::f32s {
    let mut sum = pixels[2 * terms.len() - 2];
    for power in (0..terms.len() - 1).rev() {
        sum = pixels[2 * power].mul_add(terms[power], sum);
    }
    sum
}

/// The pixels, weighted for each point by the polynomial that vanishes at the others.
///
/// # Safety
/// A vector for each point must be readable, and as many exclusive.
#[inline(always)]
unsafe fn input_points<S: Simd>(simd: S, (from, pixel_step): Vectors, (to, step): Vectors) {
    let mut pixels = [S::f32s::splat(simd, 0.0); POINTS];
    // SAFETY: each vector is one of those that the caller vouches for.
    unsafe {
        for i in 0..POINTS {
            pixels[i] = load(simd, from.add(i * pixel_step));
        }
        store(weighted::<S>(&pixels, &VANISHING[PAIRS.len()]), to);
        for pair in 0..PAIRS.len() {
            let terms = &VANISHING[pair][..PAIRS.len()];
            let [odd, even] =
                [weighted::<S>(&pixels[1..], terms), weighted::<S>(&pixels[2..], terms)];
            store(odd.mul_add(PAIRS[pair], even), to.add((1 + 2 * pair) * step));
            store(odd.mul_add(-PAIRS[pair], even), to.add((2 + 2 * pair) * step));
        }
        store(weighted::<S>(&pixels[1..], &VANISHING[PAIRS.len()]), to.add((POINTS - 1) * step));
    }
}

/// Result `i` weights each product by the `i`th power of its point. Returns the sum of the results.
///
/// # Safety
/// A vector for each point must be readable, and `count` exclusive.
#[inline(always)]
unsafe fn results<S: Simd>(
    simd: S,
    (from, point_step): Vectors,
    count: usize,
    (to, step): Vectors,
) -> S::f32s {
    let zero = S::f32s::splat(simd, 0.0);
    let (mut parts, mut total) = ([[zero; PAIRS.len()]; 2], zero);
    // SAFETY: each vector is one of those that the caller vouches for.
    unsafe {
        for pair in 0..PAIRS.len() {
            let positive: S::f32s = load(simd, from.add((1 + 2 * pair) * point_step));
            let negative: S::f32s = load(simd, from.add((2 + 2 * pair) * point_step));
            (parts[0][pair], parts[1][pair]) = (positive + negative, positive - negative);
        }
        // Written out, so that the powers are constants and the parts stay in registers.
        macro_rules! each_result {
            ($($i:literal)*) => {$(
                if $i < count {
                    let mut sum = match $i {
                        0 => load(simd, from),
                        i if i + 1 == count => load(simd, from.add((POINTS - 1) * point_step)),
                        _ => zero,
                    };
                    for pair in 0..PAIRS.len() {
                        sum = parts[$i % 2][pair].mul_add(POWERS[$i][pair], sum);
                    }
                    store(sum, to.add($i * step));
                    total += sum;
                }
            )*};
        }
        each_result!(0 1 2 3 4 5 6 7 8);
    }
    total
}
