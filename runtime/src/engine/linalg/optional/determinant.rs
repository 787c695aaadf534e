//! Determinants, and the cofactors that are their gradient.

use super::super::eliminate::{Factorisation, Failure};
use super::super::factor::padded_width;
use super::batch::{Matrices, for_items, nanoseconds, zeros};
use super::svd::Svd;
use super::workspace::{Columns, Field, copy, fill_with_nan, multiply, result};
use crate::element::with_type;
use crate::engine::memory::Scratch;
use crate::engine::{Array, Out, Result, Site};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef, Par};
use std::array::from_fn;

/// Each size up to this has an elimination of its own. A larger matrix would not fit the registers.
const MOST_UNROLLED: usize = 4;

/// The determinant of each matrix.
pub fn det<'o>(a: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    determinants(a, [out], site, |det| [det.value()]).map(|[det]| det)
}

/// The sign of each determinant, and the logarithm of its magnitude.
pub fn slogdet<'o>(
    a: &Array<'_>,
    sign: Out<'o>,
    logarithm: Out<'o>,
    site: &Site,
) -> Result<[Array<'o>; 2]> {
    determinants(a, [sign, logarithm], site, |det| [det.sign(), det.logarithm()])
}

fn determinants<'o, const N: usize>(
    a: &Array<'_>,
    outs: [Out<'o>; N],
    site: &Site,
    report: fn(Product) -> [f64; N],
) -> Result<[Array<'o>; N]> {
    with_type!(a.dtype(), float T => {
        let matrices = Matrices::<T>::of(a);
        let [items, n, columns] = matrices.sizes();
        assert_eq!(n, columns);
        let workspace = || (n > MOST_UNROLLED).then(|| Lu::<T>::new(n, 0, site)).transpose();
        for_items::<T, _, N>(items, nanoseconds(n, n, n + 32), outs, workspace, |lu, item, parts| {
            let det = match (n, lu) {
                (_, Some(lu)) => lu.determinant(matrices.get(item))?,
                (0, _) => Product::ONE,
                (1, _) => unrolled::<T, 1>(matrices.get(item)),
                (2, _) => unrolled::<T, 2>(matrices.get(item)),
                (3, _) => unrolled::<T, 3>(matrices.get(item)),
                _ => unrolled::<T, MOST_UNROLLED>(matrices.get(item)),
            };
            parts.into_iter().zip(report(det)).for_each(|(part, value)| part[0] = value as T);
            Ok(())
        })
    })
}

/// Elimination in registers.
#[allow(clippy::needless_range_loop)]
fn unrolled<T: Field, const N: usize>(a: MatRef<'_, T>) -> Product {
    assert_eq!(a.shape(), (N, N));
    let mut rows: [[f64; N]; N] = from_fn(|i| from_fn(|j| a[(i, j)].widened()));
    // Every loop runs to `N`, so that it is unrolled before anything is kept in memory.
    for j in 0..N {
        for i in 0..N {
            let swaps = i > j && rows[i][j].abs() > rows[j][j].abs();
            for k in 0..N {
                if i > j && k >= j {
                    // Negating one of two rows that are swapped keeps the determinant.
                    let (upper, lower) = (rows[j][k], rows[i][k]);
                    rows[j][k] = if swaps { lower } else { upper };
                    rows[i][k] = if swaps { -upper } else { lower };
                }
            }
        }
        for i in 0..N {
            let factor = rows[i][j] / if rows[j][j] == 0.0 { 1.0 } else { rows[j][j] };
            for k in 0..N {
                if i > j && k > j {
                    rows[i][k] -= factor * rows[j][k];
                }
            }
        }
    }
    from_fn::<_, N, _>(|i| rows[i][i]).into_iter().fold(Product::ONE, Product::times)
}

/// The cofactors of each matrix, which are the gradient of its determinant even if it is singular.
pub fn cofactors<'o>(a: &Array<'_>, out: Out<'o>, site: &Site) -> Result<Array<'o>> {
    let [cofactors] = with_type!(a.dtype(), float T => {
        let matrices = Matrices::<T>::of(a);
        let [items, n, columns] = matrices.sizes();
        assert_eq!(n, columns);
        if n == 0 {
            zeros([out])
        } else {
            let workspace = || Lu::<T>::new(n, n, site);
            for_items(items, 50 + nanoseconds(n, n, 3 * n + 128), [out], workspace, |lu, item, [out]| {
                let a = matrices.get(item);
                if lu.cofactors_by_inverse(a, out)? { Ok(()) } else { lu.cofactors_by_svd(a, out) }
            })?
        }
    });
    Ok(cofactors)
}

/// The memory for eliminating a square. Beside it are any right-hand sides, and then a column that
/// numbers the rows, which tells how they were swapped.
struct Lu<'a, T> {
    elements: Scratch<T>,
    n: usize,
    sides: usize,
    width: usize,
    site: &'a Site,
}

impl<'a, T: Field> Lu<'a, T> {
    fn new(n: usize, sides: usize, site: &'a Site) -> Result<Self> {
        let width = padded_width::<T>(n + sides + 1);
        Ok(Self {
            elements: Scratch::zeroed(n.saturating_mul(width), site)?,
            n,
            sides,
            width,
            site,
        })
    }

    fn matrix(&mut self) -> Factorisation<'_, T> {
        let Self { n: rows, width, site, .. } = *self;
        Factorisation { elements: &mut self.elements, rows, width, site }
    }

    /// Factors a matrix that fits the square. Any right-hand sides become the identity's rows.
    fn determinant(&mut self, a: MatRef<'_, T>) -> Result<Product> {
        let (n, width, last) = (self.n, self.width, self.n + self.sides);
        let mut all = result(&mut self.elements, n, width);
        copy(a, all.as_mut().get_mut(.., ..n));
        let mut identity = all.get_mut(.., n..last);
        identity.fill(T::default());
        identity.diagonal_mut().fill(T::nearest(1.0));
        let mut matrix = self.matrix();
        (0..n).for_each(|i| matrix.elements[i * width + last] = T::nearest(i as f64));
        match matrix.decompose(0..n) {
            Ok(()) => {}
            Err(Failure::Matmul(error)) => return Err(error),
            Err(Failure::Pivot) => {
                let mut square = matrix.elements.chunks_exact(width).flat_map(|row| &row[..n]);
                let has_nan = square.any(|x| x.widened().is_nan());
                return Ok(Product::ONE.times(if has_nan { f64::NAN } else { 0.0 }));
            }
        }
        let mut det = (0..n).fold(Product::ONE, |det, i| det.times(matrix.at(i, i).widened()));
        // Each swap that sorts the numbers again changes the sign.
        for i in 0..n {
            while let home = matrix.at(i, last).widened() as usize
                && home != i
            {
                matrix.elements.swap(i * width + last, home * width + last);
                det = det.times(-1.0);
            }
        }
        Ok(det)
    }

    /// The transposed inverse times the determinant, which is accurate however small a pivot is,
    /// since it cancels. Tells whether that was finite.
    fn cofactors_by_inverse(&mut self, a: MatRef<'_, T>, out: &mut [T]) -> Result<bool> {
        let (n, det) = (self.n, self.determinant(a.transpose())?);
        if det.sign() == 0.0 {
            return Ok(false);
        }
        let mut matrix = self.matrix();
        let outcome = matrix.substitute_forward(0..n, &(n..2 * n));
        if let Err(Failure::Matmul(error)) =
            outcome.and_then(|()| matrix.substitute_back(0..n, &(n..2 * n)))
        {
            return Err(error);
        }
        let mut is_finite = true;
        for (target, row) in out.chunks_exact_mut(n).zip(matrix.elements.chunks_exact(matrix.width))
        {
            for (cofactor, inverse) in target.iter_mut().zip(&row[n..]) {
                *cofactor = T::nearest(det.times(inverse.widened()).value());
                is_finite &= inverse.widened().is_finite();
            }
        }
        Ok(is_finite)
    }

    /// The cofactors of a product are the product of the cofactors. Those of `u` and `v` are
    /// themselves but for a sign, and each one of `diag(s)` is the product of the other values.
    #[cold]
    fn cofactors_by_svd(&mut self, a: MatRef<'_, T>, out: &mut [T]) -> Result<()> {
        let (n, mut svd) = (self.n, Svd::new(self.n, self.n, self.site)?);
        let Some(factors) = svd.of(a, self.site)? else { return fill_with_nan([out]) };
        let sign = self.determinant(factors.u)?.sign() * self.determinant(factors.v)?.sign();
        let mut weighted = Columns::<T>::new(n, n, self.site)?;
        copy(factors.u, weighted.view_mut());
        for j in 0..n {
            let others = (0..n).filter(|&i| i != j).map(|i| factors.s[i].widened());
            let weight = others.fold(Product::ONE, Product::times).value();
            multiply(weighted.view_mut().subcols_mut(j, 1), weight);
        }
        let (out, vt) = (result(out, n, n), factors.v.transpose());
        matmul(out, Accum::Replace, weighted.view(), vt, T::nearest(sign), Par::Seq);
        Ok(())
    }
}

/// A product that neither overflows nor vanishes on the way: `fraction * STEP.powi(steps)`.
#[derive(Clone, Copy)]
struct Product {
    fraction: f64,
    steps: i64,
}

impl Product {
    const ONE: Self = Self { fraction: 1.0, steps: 0 };
    /// 2 to the power of 256. A fraction stays within this factor of 1.
    const STEP: f64 = f64::from_bits((1023 + 256) << 52);

    fn new(mut fraction: f64, mut steps: i64) -> Self {
        while fraction.abs() > Self::STEP && fraction.is_finite() {
            (fraction, steps) = (fraction / Self::STEP, steps + 1);
        }
        while fraction.abs() < 1.0 / Self::STEP && fraction != 0.0 {
            (fraction, steps) = (fraction * Self::STEP, steps - 1);
        }
        Self { fraction, steps }
    }

    fn times(self, factor: f64) -> Self {
        let factor = Self::new(factor, self.steps);
        Self::new(self.fraction * factor.fraction, factor.steps)
    }

    fn value(self) -> f64 {
        let step = if self.steps < 0 { 1.0 / Self::STEP } else { Self::STEP };
        // Six steps take any fraction to zero or infinity.
        (0..self.steps.abs().min(6)).fold(self.fraction, |value, _| value * step)
    }

    fn sign(self) -> f64 {
        if self.fraction == 0.0 { 0.0 } else { self.fraction.signum() }
    }

    fn logarithm(self) -> f64 {
        self.fraction.abs().ln() + self.steps as f64 * (256.0 * std::f64::consts::LN_2)
    }
}
