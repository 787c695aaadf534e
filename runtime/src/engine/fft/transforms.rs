//! The three transforms. Each panics unless its result has the shape that its argument calls for.

use super::long::{self, Long};
use super::plans;
use super::slices::{as_complex, as_complex_mut, as_slots, assume_filled, complex_scratch, filled};
use crate::element::with_type;
use crate::engine::cpu::Real;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Out, Result, Site, matmul, threads};
use rustfft::FftNum;
use std::mem::MaybeUninit;

/// Short rows are transformed together, about this many elements at a time. More would spread the
/// cost of a call further, but fall out of the L1 cache.
const GROUP_LEN: usize = 2048;
/// A real signal of odd length cannot be halved, and up to this length a matmul is quicker than the
/// whole complex transform. Its time for each element grows with the length.
const LONGEST_BY_MATMUL: usize = 63;

/// The transform of `[.., n, 2]`, or its inverse.
pub fn fft<'o>(x: &Array<'_>, inverse: bool, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let n = complex_len(x.shape());
    assert_eq!(x.shape(), out.shape());
    with_type!(x.dtype(), float T => {
        let scale = if inverse { 1.0 / n as T } else { 1.0 };
        let rows = Rows { n, from: 2 * n, to: 2 * n, site };
        if let Some(height) = long::height::<T>(n) {
            return rows.run(x, out, || Long::<T>::new(n, height, inverse, site), |plan, mut rows| {
                rows.try_for_each(|(from, to)| plan.transform(as_complex(from), scale, as_slots(to), site).map(drop))
            });
        }
        rows.run::<T, _>(x, out, || plans::complex::<T>(n, inverse, site), |plan, groups| {
            let mut scratch = complex_scratch(plan.get_inplace_scratch_len(), site)?;
            for (from, to) in groups {
                let to = filled(to, from.iter().map(|x| x * scale));
                plan.process_with_scratch(as_complex_mut(to), &mut scratch);
            }
            Ok(())
        })
    })
}

/// The transform of real `[.., n]`, as `[.., n / 2 + 1, 2]`.
pub fn rfft<'o>(x: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (n, bins) = (*x.shape().last().expect("an axis"), complex_len(out.shape()));
    assert_eq!(bins, n / 2 + 1);
    with_type!(x.dtype(), float T => {
        let rows = Rows { n, from: n, to: 2 * bins, site };
        if n.is_multiple_of(2) {
            return even_rfft::<T>(&rows, x, out);
        } else if n <= LONGEST_BY_MATMUL {
            return rfft_by_matmul::<T>(&rows, x, out);
        }
        rows.run::<T, _>(x, out, || plans::real::<T>(n, site), |plan, groups| {
            let mut scratch = complex_scratch(plan.get_scratch_len(), site)?;
            // The plan overwrites its input.
            let mut signal = Scratch::<T>::zeroed(n, site)?;
            for (from, to) in groups {
                let to = as_complex_mut(filled(to, std::iter::repeat(0.0)));
                for (from, to) in from.chunks_exact(n).zip(to.chunks_exact_mut(bins)) {
                    signal.copy_from_slice(from);
                    plan.process_with_scratch(&mut signal, to, &mut scratch).expect("the plan's sizes");
                }
            }
            Ok(())
        })
    })
}

fn even_rfft<'o, T: Real + FftNum>(
    rows: &Rows<'_>,
    x: &Array<'_>,
    out: Out<'o>,
) -> Result<Array<'o>> {
    let Rows { n, site, .. } = *rows;
    if let Some(height) = long::height::<T>(n / 2) {
        return rows.run(
            x,
            out,
            || Long::<T>::new(n / 2, height, false, site),
            |plan, mut rows| {
                rows.try_for_each(|(from, to)| plan.of_real(as_complex(from), as_slots(to), site))
            },
        );
    }
    let longest = x.layout().len().min(rows.group() * n);
    rows.run::<T, _>(
        x,
        out,
        || plans::halved::<T>(n, site),
        |plan, groups| {
            let mut scratch = complex_scratch(plan.complex.get_outofplace_scratch_len(), site)?;
            let mut halves = complex_scratch(longest / 2, site)?;
            for (from, to) in groups {
                // The plan overwrites its input, so it reads a copy, in the memory of the result.
                let pairs = as_complex_mut(filled(&mut to[..from.len()], from.iter().copied()));
                let halves = &mut halves[..pairs.len()];
                plan.complex.process_outofplace_with_scratch(pairs, halves, &mut scratch);
                plan.separate(halves, as_slots(to));
            }
            Ok(())
        },
    )
}

fn rfft_by_matmul<'o, T: Real>(rows: &Rows<'_>, x: &Array<'_>, out: Out<'o>) -> Result<Array<'o>> {
    let Rows { n, to: width, site, .. } = *rows;
    rows.run::<T, _>(
        x,
        out,
        || plans::real_matrix::<T>(n, site),
        |matrix, groups| {
            let matrix = Array::from_slice(matrix, &[n, width]);
            for (from, to) in groups {
                let count = from.len() / n;
                let signals = Array::from_slice(from, &[count, n]);
                matmul(&signals, &matrix, 0, 1, Out::from_uninit(to, &[count, width]), site)?;
                // SAFETY: the matmul has filled it.
                let spectra = unsafe { assume_filled(to) };
                // The first frequency is real even if the signal is not finite.
                spectra.chunks_exact_mut(width).for_each(|spectrum| spectrum[1] = T::default());
            }
            Ok(())
        },
    )
}

/// The real `[.., n]` whose transform is `[.., n / 2 + 1, 2]`. The imaginary parts that such a
/// transform cannot have are not read.
pub fn irfft<'o>(x: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let (n, bins) = (*out.shape().last().expect("an axis"), complex_len(x.shape()));
    assert_eq!(bins, n / 2 + 1);
    with_type!(x.dtype(), float T => {
        let (rows, scale) = (Rows { n, from: 2 * bins, to: n, site }, 1.0 / n as T);
        if let Some(height) = long::height::<T>(n / 2).filter(|_| n.is_multiple_of(2)) {
            return rows.run(x, out, || Long::<T>::new(n / 2, height, true, site), |plan, mut rows| {
                rows.try_for_each(|(from, to)| plan.to_real(as_complex(from), as_slots(to), site))
            });
        }
        rows.run::<T, _>(x, out, || plans::real_inverse::<T>(n, site), |plan, groups| {
            let mut scratch = complex_scratch(plan.get_scratch_len(), site)?;
            let mut parts = Scratch::<T>::zeroed(2 * bins, site)?;
            for (from, to) in groups {
                let to = filled(to, std::iter::repeat(0.0));
                for (from, to) in from.chunks_exact(2 * bins).zip(to.chunks_exact_mut(n)) {
                    parts.iter_mut().zip(from).for_each(|(part, x)| *part = x * scale);
                    let spectrum = as_complex_mut(&mut parts);
                    spectrum[0].im = 0.0;
                    if n.is_multiple_of(2) {
                        spectrum[bins - 1].im = 0.0;
                    }
                    plan.process_with_scratch(spectrum, to, &mut scratch).expect("a real signal's spectrum");
                }
            }
            Ok(())
        })
    })
}

/// Some whole rows of the argument at a time, with the same rows of the result.
type Groups<'a, T> =
    std::iter::Zip<std::slice::Chunks<'a, T>, std::slice::ChunksMut<'a, MaybeUninit<T>>>;

/// Transforms of length `n`, each of which reads `from` elements and writes `to`.
struct Rows<'a> {
    n: usize,
    from: usize,
    to: usize,
    site: &'a Site,
}

impl Rows<'_> {
    /// The rows in a group.
    fn group(&self) -> usize {
        (GROUP_LEN / self.to).max(1)
    }

    /// Shares the groups among calls of `transform`, which must fill all that it is given or fail.
    fn run<'o, T: Real, P: Sync>(
        &self,
        x: &Array<'_>,
        mut out: Out<'o>,
        plan: impl FnOnce() -> Result<P>,
        transform: impl Fn(&P, Groups<'_, T>) -> Result<()> + Sync,
    ) -> Result<Array<'o>> {
        assert!(self.n > 0);
        let (x, target) = (x.row_major(self.site)?, out.as_uninit::<T>());
        let (source, rows) = (x.as_slice::<T>().expect("row-major"), target.len() / self.to);
        assert_eq!((source.len(), target.len()), (rows * self.from, rows * self.to));
        if rows > 0 {
            let (plan, group) = (plan()?, self.group());
            let (from, to) = (group * self.from, group * self.to);
            let nanoseconds =
                rows * 10 + target.len().saturating_mul(8 + self.n.ilog2() as usize) / 16;
            threads::try_for_rows(target, to, nanoseconds, |first, target| {
                transform(&plan, source[first * from..].chunks(from).zip(target.chunks_mut(to)))
            })?;
        }
        // SAFETY: no call failed, so each filled its groups.
        Ok(unsafe { out.assume_filled() })
    }
}

/// The length of the last axis of complex numbers.
fn complex_len(shape: &[usize]) -> usize {
    let &[.., len, 2] = shape else { panic!("complex numbers") };
    len
}
