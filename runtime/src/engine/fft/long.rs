//! A long signal as a matrix: transform its columns, turn each element by a twiddle factor, and
//! transform its rows. See Bailey, "FFTs in external or hierarchical memory" (1990).
//!
//! Each short transform stays in the cache, and threads share them. One plan for the whole length
//! would be as large as the signal, and would take longer to make than to run.

use super::halved::{first_and_last, mixed, weight};
use super::plans::{self, root_of_unity};
use super::slices::{Slot, assume_filled, complex_scratch};
use crate::engine::array::chunks;
use crate::engine::cpu::{CACHE_LINE, Real, prefetch_lines};
use crate::engine::memory::Scratch;
use crate::engine::threads::{self, SharedSlice};
use crate::engine::{Result, Site, vectorized};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum};
use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

/// A signal of fewer bytes stays in the cache with its plan, and so gains nothing from being cut up.
const LONG_BYTES: usize = 4 << 20;
/// The bytes of each row in a band of columns. More would read memory better, but overflow the L2 cache.
const BAND_BYTES: usize = 4 * CACHE_LINE;
/// The rows that are transposed together. They may all fall in one set of the L1 cache.
const TILE: usize = 4;
/// How many rows ahead a band is prefetched. Each is in a page of its own, so the hardware does not.
const ROWS_AHEAD: usize = 16;
/// The powers of a root that a loop takes at a time, as multiples of the first.
const RUN: usize = 64;

/// The transform of `height * width` complex numbers.
pub(super) struct Long<T> {
    down: Arc<dyn Fft<T>>,
    across: Arc<dyn Fft<T>>,
    /// Of twice the length, since a real signal needs those.
    roots: Roots,
}

/// The height of the squarest matrix of so many complex numbers, if they are worth cutting up.
pub(super) fn height<T>(len: usize) -> Option<usize> {
    let is_long = len >= LONG_BYTES / size_of::<Complex<T>>();
    is_long.then(|| (RUN..=len.isqrt()).rfind(|&height| len.is_multiple_of(height)))?
}

impl<T: Real + FftNum> Long<T> {
    pub fn new(len: usize, height: usize, inverse: bool, site: &Site) -> Result<Self> {
        Ok(Self {
            down: plans::complex(height, inverse, site)?,
            across: plans::complex(len / height, inverse, site)?,
            roots: Roots::new(2 * len, inverse),
        })
    }

    /// Fills `to` with the transform of `from * scale`, and returns it.
    pub fn transform<'t>(
        &self,
        from: &[Complex<T>],
        scale: T,
        to: &'t mut [Slot<T>],
        site: &Site,
    ) -> Result<&'t mut [Complex<T>]> {
        let (height, width) = (self.down.len(), self.across.len());
        assert!(from.len() == height * width && to.len() == from.len());
        let (band, time) = (BAND_BYTES / size_of::<Complex<T>>(), size_of_val(from) / 8);
        // Each column of `from` becomes a row of `to`.
        threads::try_for_rows(to, band * height, time, |first, bands| {
            let mut scratch = complex_scratch(self.down.get_inplace_scratch_len(), site)?;
            for (first, rows) in (first * band..).step_by(band).zip(bands.chunks_mut(band * height))
            {
                let columns = first..first + rows.len() / height;
                let part = |row: usize| &from[row * width..][columns.clone()];
                gather(height, part, width, rows, |x| MaybeUninit::new(x * scale));
                // SAFETY: `gather` has filled them.
                let rows = unsafe { assume_filled(rows) };
                for (column, row) in columns.zip(rows.chunks_exact_mut(height)) {
                    self.down.process_with_scratch(row, &mut scratch);
                    self.roots.twiddle(row, 2 * column);
                }
            }
            Ok(())
        })?;
        // SAFETY: no task failed, so each filled its bands.
        let to = unsafe { assume_filled(to) };
        let shared = SharedSlice::new(to);
        threads::try_for_chunks(height.div_ceil(band), time, &|bands| {
            let mut scratch = complex_scratch(self.across.get_inplace_scratch_len(), site)?;
            let mut lines = complex_scratch(band * width, site)?;
            for own in chunks(bands.start * band..height.min(bands.end * band), band) {
                // SAFETY: each column is in one task only, which holds one part of a row at a time.
                let part =
                    |row| unsafe { shared.part(row * height + own.start..row * height + own.end) };
                let lines = &mut lines[..own.len() * width];
                gather(width, |row| part(row), height, lines, |x| x);
                self.across.process_with_scratch(lines, &mut scratch);
                scatter(width, lines, part, height);
            }
            Ok(())
        })?;
        Ok(to)
    }

    /// Fills `spectrum` with the transform of the real signal that `pairs` holds. It is longer by one.
    pub fn of_real(
        &self,
        pairs: &[Complex<T>],
        spectrum: &mut [Slot<T>],
        site: &Site,
    ) -> Result<()> {
        let mut memory = Scratch::with_capacity(pairs.len(), site)?;
        let halves = self.transform(pairs, T::nearest(1.0), memory.spare(pairs.len()), site)?;
        let [first, between @ .., last] = spectrum else { panic!("two frequencies") };
        [*first, *last] = first_and_last(halves[0]).map(MaybeUninit::new);
        self.mix(&halves[1..], between, weight);
        Ok(())
    }

    /// Undoes [`Self::of_real`], if this is an inverse transform.
    pub fn to_real(
        &self,
        spectrum: &[Complex<T>],
        pairs: &mut [Slot<T>],
        site: &Site,
    ) -> Result<()> {
        let mut memory = Scratch::with_capacity(pairs.len(), site)?;
        let (halves, scale) = (memory.spare(pairs.len()), T::nearest(1.0 / pairs.len() as f64));
        let [first, between @ .., last] = spectrum else { panic!("two frequencies") };
        halves[0].write(Complex::new(first.re + last.re, first.re - last.re) * T::nearest(0.5));
        self.mix(between, &mut halves[1..], |root| weight(root.conj()).conj());
        // SAFETY: `mix` has filled all but the first.
        self.transform(unsafe { assume_filled(halves) }, scale, pairs, site).map(drop)
    }

    /// Mixes each frequency from 1 on with its opposite, by the weight for its root.
    fn mix(
        &self,
        from: &[Complex<T>],
        to: &mut [Slot<T>],
        weight: impl Fn(Complex<T>) -> Complex<T> + Sync,
    ) {
        assert_eq!(from.len(), to.len());
        let steps = self.roots.run::<T>(1);
        threads::for_rows(to, RUN, size_of_val(from) / 16, |first, to| {
            vectorized(
                #[inline(always)]
                |_| {
                    for (start, to) in (first * RUN..).step_by(RUN).zip(to.chunks_mut(RUN)) {
                        let base = self.roots.power::<T>(start + 1);
                        let pairs =
                            from[start..].iter().zip(from[..from.len() - start].iter().rev());
                        for ((to, (&own, &opposite)), step) in to.iter_mut().zip(pairs).zip(&steps)
                        {
                            to.write(mixed(own, opposite, weight(base * step)));
                        }
                    }
                },
            );
        });
    }
}

/// Fills `lines` with the columns of `count` rows, which are `stride` apart.
#[inline(always)]
fn gather<'a, C: Copy + 'a, U>(
    count: usize,
    row: impl Fn(usize) -> &'a [C],
    stride: usize,
    lines: &mut [U],
    convert: impl Fn(C) -> U,
) {
    for tile in tiles(count) {
        let rows: [&[C]; TILE] = from_fn(|at| row(tile.start + at));
        rows.iter().for_each(|row| prefetch_later(row, stride));
        for (column, line) in lines.chunks_exact_mut(count).enumerate() {
            line[tile.clone()]
                .iter_mut()
                .zip(rows)
                .for_each(|(to, row)| *to = convert(row[column]));
        }
    }
}

/// The reverse of [`gather`].
#[inline(always)]
fn scatter<'a, C: Copy + 'a>(
    count: usize,
    lines: &[C],
    row: impl Fn(usize) -> &'a mut [C],
    stride: usize,
) {
    for tile in tiles(count) {
        let mut rows: [&mut [C]; TILE] = from_fn(|at| row(tile.start + at));
        rows.iter().for_each(|row| prefetch_later(row, stride));
        for (column, line) in lines.chunks_exact(count).enumerate() {
            rows.iter_mut().zip(&line[tile.clone()]).for_each(|(row, &x)| row[column] = x);
        }
    }
}

/// Whole tiles that cover `0..count`. The last may overlap the one before.
#[inline(always)]
fn tiles(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count)
        .step_by(TILE)
        .map(move |start| start.min(count - TILE))
        .map(|start| start..start + TILE)
}

#[inline(always)]
fn prefetch_later<C>(row: &[C], stride: usize) {
    prefetch_lines(row.as_ptr().wrapping_add(ROWS_AHEAD * stride).cast(), BAND_BYTES + CACHE_LINE);
}

/// The powers of a root of unity, each as the product of entries in two short tables.
struct Roots {
    coarse: Vec<Complex<f64>>,
    /// Its length is a power of two.
    fine: Vec<Complex<f64>>,
}

impl Roots {
    fn new(order: usize, inverse: bool) -> Self {
        let step = order.isqrt().next_power_of_two();
        let power =
            |k| if inverse { root_of_unity(k, order).conj() } else { root_of_unity(k, order) };
        Self {
            coarse: (0..order).step_by(step).map(power).collect(),
            fine: (0..step).map(power).collect(),
        }
    }

    #[inline(always)]
    fn power<T: Real>(&self, k: usize) -> Complex<T> {
        let step = self.fine.len();
        let Complex { re, im } =
            self.coarse[k >> step.trailing_zeros()] * self.fine[k & (step - 1)];
        Complex::new(T::nearest(re), T::nearest(im))
    }

    #[inline(always)]
    fn run<T: Real>(&self, step: usize) -> [Complex<T>; RUN] {
        from_fn(|k| self.power(k * step))
    }

    /// Multiplies element `k` by the power `k * step`.
    fn twiddle<T: Real + FftNum>(&self, row: &mut [Complex<T>], step: usize) {
        let steps = self.run::<T>(step);
        vectorized(
            #[inline(always)]
            |_| {
                for (index, run) in row.chunks_mut(RUN).enumerate() {
                    let base = self.power::<T>(index * RUN * step);
                    run.iter_mut().zip(&steps).for_each(|(x, step)| *x *= base * step);
                }
            },
        );
    }
}
