//! Measuring each pixel's *peak*: its greatest magnitude in any channel.
//!
//! Peaks are kept as bits, which are in the order of their magnitudes, with NaN as the greatest.

use super::patch::Job;
use super::shape::Shape;
use crate::engine::{threads, vectorized};
use std::ops::Range;
use std::sync::Mutex;

/// About how many pixels a band has, unless that is under its fewest rows.
const BAND_PIXELS: usize = 1024;
const FEWEST_BAND_ROWS: usize = 16;
/// So many peaks can be read at once from any pixel of a band.
pub(super) const LANES: usize = 8;

/// Some rows of the result, for one group of one image.
pub(super) struct Band {
    pub image: usize,
    pub group: usize,
    pub rows: Range<usize>,
}

/// Bands of whole cells, cut by the shape alone.
pub(super) struct Bands<'a> {
    job: &'a Job<'a>,
    cell: usize,
    /// The rows of a band, and the bands of an image.
    height: usize,
    pub count: usize,
    /// The length of a row of peaks, which holds every column that the cells mix.
    pub pitch: usize,
}

impl<'a> Bands<'a> {
    pub fn new(job: &'a Job<'a>, cell: usize) -> Self {
        let [rows, columns] = job.shape.sides.map(|side| side.output);
        let height = (BAND_PIXELS / columns).max(FEWEST_BAND_ROWS).next_multiple_of(cell);
        let pitch = columns.next_multiple_of(cell) + 2;
        Self { job, cell, height, count: rows.div_ceil(height), pitch }
    }

    /// The result of `task` for each band, group by group. It reads so many `planes`, and is lent
    /// three buffers.
    pub fn survey<R: Send>(
        &self,
        planes: usize,
        task: impl Fn(&Band, &mut [Vec<u32>; 3]) -> R + Sync,
    ) -> Vec<R> {
        let Shape { images, groups, sides: [down, _], .. } = self.job.shape;
        let nanoseconds = groups * images * self.job.shape.output_plane() * (planes + 16) / 16;
        let found = Mutex::new(Vec::new());
        threads::for_ranges(groups * images * self.count, nanoseconds, &|indices| {
            let (first, mut buffers) = (indices.start, Default::default());
            let results: Vec<_> = indices
                .map(|index| {
                    let (plane, top) = (index / self.count, index % self.count * self.height);
                    let rows = top..down.output.min(top + self.height);
                    task(&Band { image: plane % images, group: plane / images, rows }, &mut buffers)
                })
                .collect();
            found.lock().expect("no holder panics").push((first, results));
        });
        let mut found = found.into_inner().expect("no holder panics");
        found.sort_unstable_by_key(|&(first, _)| first);
        found.into_iter().flat_map(|(_, results)| results).collect()
    }

    /// The rows of pixels that the cells of `band` mix.
    fn mixed_rows(&self, band: &Band) -> usize {
        band.rows.len().next_multiple_of(self.cell) + 2
    }

    /// Fills `peaks` with those of the pixels that the cells of `band` mix, and 0 for padding.
    ///
    /// # Safety
    /// The job's `x` must be readable.
    pub unsafe fn input_peaks(&self, band: &Band, line: &mut Vec<u32>, peaks: &mut Vec<u32>) {
        let Shape { channels, sides: [down, across], .. } = self.job.shape;
        let (rows, top) = down.inside(band.rows.start, 1, self.mixed_rows(band));
        let (columns, left) = across.inside(0, 1, self.pitch);
        // SAFETY: these rows are inside each channel.
        unsafe {
            let start = self.job.input(band.image, band.group, 0).add(top * across.input);
            line_peaks(
                start,
                [channels, self.job.shape.input_plane()],
                rows.len() * across.input,
                line,
            );
        }
        self.lay_out(band, &line[left.min(line.len())..], [rows, columns], across.input, peaks);
    }

    /// Fills `peaks` with zeros, and a box of them with the rows of `line`, which are `width` apart.
    pub fn lay_out(
        &self,
        band: &Band,
        line: &[u32],
        [rows, columns]: [Range<usize>; 2],
        width: usize,
        peaks: &mut Vec<u32>,
    ) {
        peaks.clear();
        peaks.resize(self.mixed_rows(band) * self.pitch + 2 + LANES, 0);
        for (row, from) in rows.zip(line.chunks(width)) {
            peaks[row * self.pitch..][columns.clone()].copy_from_slice(&from[..columns.len()]);
        }
    }

    /// Fills `windows` with the greatest of the 3 by 3 `peaks` that begin at each place.
    pub fn window_peaks(&self, peaks: &[u32], spare: &mut Vec<u32>, windows: &mut Vec<u32>) {
        let greatest_of_three = |from: &[u32], step: usize, to: &mut Vec<u32>| {
            to.resize(from.len() - 2 * step, 0);
            let threes = from.iter().zip(&from[step..]).zip(&from[2 * step..]);
            vectorized(
                #[inline(always)]
                |_| {
                    for (to, ((&a, &b), &c)) in to.iter_mut().zip(threes) {
                        *to = a.max(b).max(c);
                    }
                },
            );
        };
        greatest_of_three(peaks, 1, spare);
        greatest_of_three(spare, self.pitch, windows);
    }
}

/// Fills `peaks` with those of `len` adjacent pixels of `count` planes that lie `step` apart.
///
/// # Safety
/// Those pixels must be readable.
pub(super) unsafe fn line_peaks(
    start: *const f32,
    [count, step]: [usize; 2],
    len: usize,
    peaks: &mut Vec<u32>,
) {
    peaks.clear();
    peaks.resize(len, 0);
    // SAFETY: the caller's promise. The last plane stands in for any that are missing.
    let plane = |index: usize| unsafe {
        std::slice::from_raw_parts(start.add(index.min(count - 1) * step), len)
    };
    vectorized(
        #[inline(always)]
        |_| {
            let peaks = &mut peaks[..len];
            for first in (0..count).step_by(8) {
                let planes: [_; 8] = std::array::from_fn(|index| plane(first + index));
                match len {
                    16.. => raise::<16>(peaks, planes),
                    4.. => raise::<4>(peaks, planes),
                    _ => raise::<1>(peaks, planes),
                }
            }
        },
    );
}

/// Raises `peaks` to the magnitudes in `planes`, `N` at a time. The last `N` overlap those before.
#[inline(always)]
fn raise<const N: usize>(peaks: &mut [u32], planes: [&[f32]; 8]) {
    for at in (0..peaks.len()).step_by(N) {
        let at = at.min(peaks.len() - N);
        let peaks: &mut [u32; N] = peaks[at..].first_chunk_mut().expect("a whole group");
        let mut most = *peaks;
        for plane in planes {
            let pixels: &[f32; N] = plane[at..].first_chunk().expect("a whole group");
            (0..N).for_each(|lane| most[lane] = most[lane].max(pixels[lane].abs().to_bits()));
        }
        *peaks = most;
    }
}
