//! The gradient of a max pool, in one pass over its input.

use crate::engine::math::Float;
use crate::engine::threads::for_rows;
use crate::engine::{Array, Out, Result, Site, vectorized};

/// The gradient of a max pool by its input `x`. Each element of `gradient` goes to the first
/// greatest element of its window, with NaN as the greatest. The windows lie along the last two
/// axes, and `window` holds their two sizes and two strides.
pub fn max_pool_gradient<'o, T: Float>(
    x: &Array<'_>,
    gradient: &Array<'_>,
    window: &Array<'_>,
    mut out: Out<'o>,
    site: &Site,
) -> Result<Array<'o>> {
    assert_eq!(x.shape(), out.shape());
    let window = window.as_slice::<i64>().expect("a constant");
    let [size, stride] = [0, 2].map(|at| [window[at] as usize, window[at + 1] as usize]);
    let plane = |array: &Array<'_>| *array.shape().last_chunk::<2>().expect("two axes");
    let ([height, width], [rows, columns]) = (plane(x), plane(gradient));
    let (x, gradient) = (x.row_major(site)?, gradient.row_major(site)?);
    let (area, windows) = (height * width, rows * columns);
    let is_two_by_two = (size, stride) == ([2, 2], [2, 2]);
    // Picoseconds for a plane: roughly a cycle and a half for each scalar comparison.
    let cost =
        if is_two_by_two { 150 * area } else { 500 * size[0] * size[1] * windows + 50 * area };
    let [x, gradient] = [&x, &gradient].map(|array| array.as_slice::<T>().expect("row-major"));
    let time = (x.len() / area.max(1)).saturating_mul(cost) / 1000;
    for_rows(out.as_uninit::<T>(), area, time, |first, planes| {
        vectorized(
            #[inline(always)]
            |_| {
                for (index, plane) in (first..).zip(planes.chunks_exact_mut(area)) {
                    plane.fill(std::mem::MaybeUninit::new(T::default()));
                    // SAFETY: every element has just been written.
                    let plane = unsafe { &mut *(std::ptr::from_mut(plane) as *mut [T]) };
                    for row in 0..rows {
                        let top = row * stride[0] * width;
                        let (x, to) = (&x[index * area..][top..area], &mut plane[top..]);
                        let gradient = &gradient[index * windows + row * columns..][..columns];
                        match is_two_by_two {
                            true => two_by_two(x, gradient, to, width),
                            false => any_windows(x, gradient, to, width, size, stride[1]),
                        }
                    }
                }
            },
        )
    });
    // SAFETY: the planes cover it, and each was filled.
    Ok(unsafe { out.assume_filled() })
}

/// Whether `later` takes the place of `earlier` as the greatest.
#[inline(always)]
#[allow(clippy::eq_op)]
fn beats<T: Float>(later: T, earlier: T) -> bool {
    let yields = later <= earlier;
    !yields & (earlier == earlier)
}

/// Adds the gradient of one row of windows to `to`. The row begins where `x` and `to` do.
#[inline(always)]
fn any_windows<T: Float>(
    x: &[T],
    gradient: &[T],
    to: &mut [T],
    width: usize,
    size: [usize; 2],
    stride: usize,
) {
    for (column, &term) in gradient.iter().enumerate() {
        let left = column * stride;
        let (mut winner, mut greatest) = (left, x[left]);
        for start in (0..size[0]).map(|row| row * width + left) {
            for (at, &value) in (start..).zip(&x[start..start + size[1]]) {
                (winner, greatest) = std::hint::select_unpredictable(
                    beats(value, greatest),
                    (at, value),
                    (winner, greatest),
                );
            }
        }
        to[winner] = to[winner] + term;
    }
}

/// As [`any_windows`], for windows of two by two with a stride of two, which most networks use.
#[inline(always)]
fn two_by_two<T: Float>(x: &[T], gradient: &[T], to: &mut [T], width: usize) {
    let done = two_by_two_vectors::<T, 8>(x, gradient, to, width, 0);
    let done = two_by_two_vectors::<T, 4>(x, gradient, to, width, done);
    two_by_two_vectors::<T, 1>(x, gradient, to, width, done);
}

/// Takes `N` windows at a time from window `first` on, and returns the first that it left.
#[inline(always)]
fn two_by_two_vectors<T: Float, const N: usize>(
    x: &[T],
    gradient: &[T],
    to: &mut [T],
    width: usize,
    first: usize,
) -> usize {
    let (chunks, rest) = gradient[first..].as_chunks::<N>();
    for (index, terms) in chunks.iter().enumerate() {
        let left = 2 * (first + index * N);
        let load = |start: usize| *x[start..].as_chunks::<2>().0.first_chunk::<N>().expect("a row");
        let (upper, lower, mut results) =
            (load(left), load(left + width), [[[T::default(); 2]; N]; 2]);
        for i in 0..N {
            let ([a, b], [c, d]) = (upper[i], lower[i]);
            let greater = |x: T, y: T| if beats(y, x) { y } else { x };
            let either = |second: bool, term: T| match second {
                true => [T::default(), term],
                false => [term, T::default()],
            };
            let [above, below] = either(beats(greater(c, d), greater(a, b)), terms[i]);
            (results[0][i], results[1][i]) =
                (either(beats(b, a), above), either(beats(d, c), below));
        }
        to[left..][..2 * N].copy_from_slice(results[0].as_flattened());
        to[left + width..][..2 * N].copy_from_slice(results[1].as_flattened());
    }
    gradient.len() - rest.len()
}
