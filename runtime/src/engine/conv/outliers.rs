//! Finding where the data makes Winograd's method inaccurate.
//!
//! Its transforms mix all the pixels of a cell, so its rounding errors follow the largest of them,
//! even in a result that does not read that one. So the `peaks` that a cell mixes are compared with
//! those that a result reads.

use super::patch::{Job, Patch};
use super::peaks::{Bands, LANES, line_peaks};
use super::shape::Shape;
use crate::engine::vectorized;

/// How many times larger than the peak of a result's own window that of its cell may be.
const MOST_CONTRAST: f32 = 16.0;
/// Likewise for the gradient by the filters, where each is a root of a sum of squares. Uniform
/// data gives a quarter.
const MOST_TAP_CONTRAST: f64 = 8.0;
/// How far apart the peaks of cells may be for that gradient, in the input and in the result's own.
const MOST_PIXEL_SPAN: f32 = 64.0;
const MOST_GRADIENT_SPAN: f32 = 256.0;
/// With more than one cell in so many to compute again, it is quicker to compute all directly.
const CELLS_PER_REPAIR: usize = 6;
/// The cells that are computed again together, at most.
const LONGEST_REPAIR: usize = 16;

/// The parts of the result that cells with this side would get wrong, which must be computed
/// directly afterwards. `None` if that is too much of it.
///
/// # Safety
/// The job's `x` must be readable, and its filters 3 by 3 with no stride or dilation.
pub(super) unsafe fn repairs<const CELL: usize>(job: &Job<'_>) -> Option<Vec<Patch>> {
    let width = job.shape.sides[1].output;
    let bands = Bands::new(job, CELL);
    let found = bands.survey(job.shape.channels, |band, [line, peaks, windows]| {
        // SAFETY: the caller's promise.
        unsafe { bands.input_peaks(band, line, peaks) };
        bands.window_peaks(peaks, line, windows);
        let mut patches: Vec<Patch> = Vec::new();
        for top in band.rows.clone().step_by(CELL) {
            let rows = top..band.rows.end.min(top + CELL);
            let windows = &windows[(top - band.rows.start) * bands.pitch..];
            for left in (0..width).step_by(CELL) {
                let columns = left..width.min(left + CELL);
                let (mut least, mut most) = (u32::MAX, 0);
                for row in 0..CELL {
                    let cell = &windows[row * bands.pitch + left..][..CELL];
                    for (column, &peak) in cell.iter().enumerate() {
                        let is_result = row < rows.len() && column < columns.len();
                        least = least.min(if is_result { peak } else { u32::MAX });
                        most = most.max(peak);
                    }
                }
                if !f32::from_bits(most).is_finite() {
                    return None;
                }
                if f32::from_bits(most) / MOST_CONTRAST <= f32::from_bits(least) {
                    continue;
                }
                match patches.last_mut().map(|patch| &mut patch.sides) {
                    Some([above, before])
                        if (above.start, before.end) == (top, left)
                            && before.len() < LONGEST_REPAIR * CELL =>
                    {
                        before.end = columns.end
                    }
                    _ => patches.push(Patch {
                        images: band.image..band.image + 1,
                        group: band.group,
                        filters: 0..job.shape.filters,
                        sides: [rows.clone(), columns],
                    }),
                }
            }
        }
        Some(patches)
    });
    let patches: Vec<_> =
        found.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    let area: usize = patches.iter().map(|patch| patch.sizes().iter().product::<usize>()).sum();
    let Shape { images, groups, .. } = job.shape;
    (area * CELLS_PER_REPAIR <= images * groups * job.shape.output_plane()).then_some(patches)
}

/// Whether cells with this side give each tap of the gradient by the filters an error that is
/// relative to its own terms.
///
/// # Safety
/// As for [`repairs`], and the gradient that stands in for the job's `y` must be readable.
pub(super) unsafe fn suit_weight_gradient<const CELL: usize>(job: &Job<'_>) -> bool {
    let Shape { images, channels, filters, sides: [_, across], .. } = job.shape;
    let (bands, width) = (Bands::new(job, CELL), across.output);
    let found = bands.survey(channels + filters, |band, [line, pixels, gradient]| {
        let rows = band.rows.len();
        // SAFETY: the caller's promise.
        unsafe {
            bands.input_peaks(band, line, pixels);
            let start = job.output(band.image, band.group, 0).add(band.rows.start * width);
            line_peaks(start, [filters, job.shape.output_plane()], rows * width, line);
        }
        bands.lay_out(band, line, [0..rows, 0..width], width, gradient);
        vectorized(
            #[inline(always)]
            |_| Terms::new::<CELL>([pixels, gradient], [rows, width], bands.pitch),
        )
    });
    found.chunks(images * bands.count).all(|group| {
        let mixed: f64 = group.iter().map(|band| band.mixed).sum();
        let read = |tap: usize| group.iter().map(|band| band.read[tap]).sum::<f64>();
        let is_read = |tap| mixed <= MOST_TAP_CONTRAST.powi(2) * read(tap);
        // An outlier may meet zeros in some channels alone, as after a `relu`, which no peak shows.
        let pixels = group.iter().map(|band| band.pixels).fold(Span::EMPTY, Span::join);
        // Gradients differ widely between images, so only the band with the greatest is judged.
        let gradient = group.iter().map(|band| band.gradient).max_by_key(|span| span.most);
        mixed.is_finite()
            && (0..9).all(is_read)
            && pixels.is_within(MOST_PIXEL_SPAN)
            && gradient.is_some_and(|span| span.is_within(MOST_GRADIENT_SPAN))
    })
}

/// The sizes of what a band adds to the gradient by the filters.
struct Terms {
    /// The sum of the squares of the greatest product that each cell mixes.
    mixed: f64,
    /// For each tap, the sum of the squares of its own products.
    read: [f64; 9],
    /// The peaks of the cells.
    pixels: Span,
    gradient: Span,
}

impl Terms {
    /// From the peaks of a band, whose rows are `pitch` apart.
    #[inline(always)]
    fn new<const CELL: usize>(
        [pixels, gradient]: [&[u32]; 2],
        [rows, columns]: [usize; 2],
        pitch: usize,
    ) -> Self {
        let square = |a, b| (f64::from(f32::from_bits(a)) * f64::from(f32::from_bits(b))).powi(2);
        let mut terms =
            Self { mixed: 0.0, read: [0.0; 9], pixels: Span::EMPTY, gradient: Span::EMPTY };
        for top in (0..rows).step_by(CELL) {
            for corner in (0..columns).step_by(CELL).map(|left| top * pitch + left) {
                let pixel = greatest_in_square(&pixels[corner..], CELL + 2, pitch);
                let slope = greatest_in_square(&gradient[corner..], CELL, pitch);
                terms.mixed += square(pixel, slope);
                terms.pixels = terms.pixels.join(Span::of(pixel));
                terms.gradient = terms.gradient.join(Span::of(slope));
            }
        }
        let gradient = gradient[..(rows * pitch).next_multiple_of(LANES)].as_chunks::<LANES>().0;
        for (tap, read) in terms.read.iter_mut().enumerate() {
            let pixels = pixels[tap / 3 * pitch + tap % 3..].as_chunks::<LANES>().0;
            let mut sums = [0.0; LANES];
            for (pixels, gradient) in pixels.iter().zip(gradient) {
                for lane in 0..LANES {
                    sums[lane] += square(pixels[lane], gradient[lane]);
                }
            }
            *read = sums.iter().sum();
        }
        terms
    }
}

#[inline(always)]
fn greatest_in_square(peaks: &[u32], side: usize, pitch: usize) -> u32 {
    let rows = (0..side).map(|row| &peaks[row * pitch..][..side]);
    rows.fold(0, |most, row| row.iter().fold(most, |most, &peak| most.max(peak)))
}

/// The least and the greatest of some peaks, leaving out zeros, which add no error.
#[derive(Clone, Copy)]
struct Span {
    least: u32,
    most: u32,
}

impl Span {
    const EMPTY: Self = Self { least: f32::INFINITY.to_bits(), most: 0 };

    #[inline(always)]
    fn of(peak: u32) -> Self {
        if peak == 0 { Self::EMPTY } else { Self { least: peak, most: peak } }
    }

    #[inline(always)]
    fn join(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn is_within(self, ratio: f32) -> bool {
        f32::from_bits(self.most) / ratio <= f32::from_bits(self.least)
    }
}
