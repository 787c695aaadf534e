//! QR iteration with Wilkinson's shift, for the small tridiagonal blocks at which divide and conquer
//! stops. It follows Golub and Van Loan, "Matrix Computations", section 8.3.

use super::workspace::Field;
use crate::engine::vectorized;

/// The most rows in a block. A vector is padded to this, so that a rotation has no loop. Iteration
/// is cubic, so a larger block is quicker divided.
pub(super) const MOST_ITERATED: usize = 32;
/// Each value takes about two steps.
const MOST_STEPS_EACH: usize = 30;
/// A rotation is skipped if its squares are under this, where they might have lost digits.
const LEAST_SQUARE: f64 = 1e-200;

/// Turns the diagonal of a matrix whose norm is near 1 into its eigenvalues, and fills in its
/// eigenvectors. Elements `above` it of at most `negligible` count as 0. Tells whether it converged.
pub(super) fn iterate<T: Field>(
    diagonal: &mut [f64],
    above: &mut [f64],
    negligible: f64,
    vectors: &mut [[T; MOST_ITERATED]],
) -> bool {
    vectorized(
        #[inline(always)]
        |_| {
            for (j, vector) in vectors.iter_mut().enumerate() {
                *vector = [T::default(); MOST_ITERATED];
                vector[j] = T::nearest(1.0);
            }
            for _ in 0..MOST_STEPS_EACH * diagonal.len() {
                let Some(last) = above.iter().rposition(|x| x.abs() > negligible) else {
                    return true;
                };
                let first =
                    above[..last].iter().rposition(|x| x.abs() <= negligible).map_or(0, |i| i + 1);
                let rows = first..last + 2;
                step(&mut diagonal[rows.clone()], &mut above[first..=last], &mut vectors[rows]);
            }
            false
        },
    )
}

/// Rotates the first two rows by the shift, and chases the element that this makes down the band.
#[inline(always)]
fn step<T: Field>(diagonal: &mut [f64], above: &mut [f64], vectors: &mut [[T; MOST_ITERATED]]) {
    let n = above.len();
    let (half_gap, square) = ((diagonal[n - 1] - diagonal[n]) / 2.0, above[n - 1] * above[n - 1]);
    let shift = diagonal[n]
        - square / (half_gap + (half_gap * half_gap + square).sqrt().copysign(half_gap));
    let (mut kept, mut bulge) = (diagonal[0] - shift, above[0]);
    for k in 0..n {
        let squares = kept * kept + bulge * bulge;
        if squares < LEAST_SQUARE {
            return;
        }
        let length = squares.sqrt();
        let (cosine, sine) = (kept / length, bulge / length);
        if k > 0 {
            above[k - 1] = length;
        }
        let mixed = sine * (diagonal[k + 1] - diagonal[k]) + 2.0 * cosine * above[k];
        diagonal[k] += sine * mixed;
        diagonal[k + 1] -= sine * mixed;
        kept = cosine * mixed - above[k];
        above[k] = kept;
        if let Some(next) = above.get_mut(k + 1) {
            (bulge, *next) = (sine * *next, cosine * *next);
        }
        let (a, b, cosine, sine) =
            (vectors[k], vectors[k + 1], T::nearest(cosine), T::nearest(sine));
        for i in 0..MOST_ITERATED {
            vectors[k][i] = cosine * a[i] + sine * b[i];
            vectors[k + 1][i] = cosine * b[i] - sine * a[i];
        }
    }
}
