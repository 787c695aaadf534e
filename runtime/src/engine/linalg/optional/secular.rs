//! The secular equation `1 + sum(z[i]^2 / (pole[i] - x)) = 0`, whose roots are the eigenvalues of
//! `diag(pole) + z z^T`. One lies between each two poles, and one past the last.
//!
//! Each step fits two poles to the sums on either side of the root, as in Li, "Solving secular
//! equations stably and efficiently" (1993). The work is in `f64` for either element type.

use crate::engine::vectorized;

/// The partial sums that a loop keeps, so that it vectorises.
const LANES: usize = 8;
/// After so many steps, only bisection is used, which must end. Most roots take three or four.
const MOST_FITTED_STEPS: usize = 30;

/// How the poles follow from the values that stand for them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Poles {
    Eigenvalues,
    /// Each pole is the square of its value.
    SingularValues,
}

/// A root, as its distance from the nearest pole, which keeps all the digits of that distance.
#[derive(Clone, Copy, Default)]
pub(super) struct Root {
    /// The value that stands for that pole.
    origin: f64,
    offset: f64,
}

impl Poles {
    /// The pole for `value`, less the root.
    #[inline(always)]
    fn gap(self, value: f64, Root { origin, offset }: Root) -> f64 {
        (value - origin) * if self == Self::Eigenvalues { 1.0 } else { value + origin } - offset
    }

    /// The value that stands for a root.
    pub fn value(self, Root { origin, offset }: Root) -> f64 {
        match self {
            Self::Eigenvalues => origin + offset,
            Self::SingularValues => (origin * origin + offset).sqrt(),
        }
    }
}

/// The values must differ, and no element of `z` may be 0.
pub(super) struct Equation<'a> {
    pub poles: Poles,
    pub values: &'a [f64],
    pub z: &'a [f64],
}

impl Equation<'_> {
    /// Finds the roots, for values that rise. `exact_z` gets the `z` of which those are the exact
    /// roots. Vectors that are made from it are orthogonal however close their roots are: see Gu and
    /// Eisenstat, "A divide-and-conquer algorithm for the symmetric tridiagonal eigenproblem" (1995).
    pub fn solve(&self, tolerance: f64, roots: &mut [Root], exact_z: &mut [f64]) {
        vectorized(
            #[inline(always)]
            |_| {
                exact_z.fill(1.0);
                for (j, (root, &own)) in roots.iter_mut().zip(self.values).enumerate() {
                    *root = self.root(j, tolerance);
                    let (root, pole) = (*root, Root { origin: own, offset: 0.0 });
                    for (product, &value) in exact_z.iter_mut().zip(self.values) {
                        let apart = if value == own { 1.0 } else { self.poles.gap(value, pole) };
                        *product *= self.poles.gap(value, root) / apart;
                    }
                }
                exact_z.iter_mut().zip(self.z).for_each(|(x, &z)| *x = x.abs().sqrt().copysign(z));
            },
        );
    }

    /// Writes a root's vector, and gives its length. The left vectors of singular values are those
    /// of the matrix `diag(values)` with `z` as the row of the value 0.
    pub fn vector(&self, root: Root, is_left: bool, out: &mut [f64]) -> f64 {
        vectorized(
            #[inline(always)]
            |_| {
                for ((x, &value), z) in out.iter_mut().zip(self.values).zip(self.z) {
                    let right = z / self.poles.gap(value, root);
                    let left = if value == 0.0 { -1.0 } else { value * right };
                    *x = if is_left { left } else { right };
                }
                sums(out, out, |x, _| [x * x, 0.0])[0].sqrt()
            },
        )
    }

    #[inline(always)]
    fn root(&self, j: usize, tolerance: f64) -> Root {
        let Self { poles, values, z } = *self;
        let at = |origin: f64, offset: f64| Root { origin, offset };
        if values.len() == 1 {
            return at(values[0], z[0] * z[0]);
        }
        // The two poles that are fitted stand on either side of `split`.
        let (is_last, split) = (j + 1 == values.len(), (j + 1).min(values.len() - 1));
        let (before, after) = (values[split - 1], values[split]);
        let width = poles.gap(after, at(before, 0.0));
        let mut root = match is_last {
            true => at(after, sums(z, z, |z, _| [z * z, 0.0])[0]),
            false => at(before, width / 2.0),
        };
        // The root's distance from its origin lies between these.
        let (mut near, mut far) = (0.0, root.offset);
        for step in 0.. {
            let term = |value: f64, z: f64| {
                let quotient = z / poles.gap(value, root);
                [z * quotient, quotient * quotient]
            };
            let [left, left_slope] = sums(&values[..split], &z[..split], term);
            let [right, right_slope] = sums(&values[split..], &z[split..], term);
            let residual = 1.0 + left + right;
            if residual.abs() <= tolerance * (1.0 + left.abs() + right.abs()) {
                break;
            }
            if step == 0 && !is_last && residual < 0.0 {
                root = at(after, -root.offset);
            }
            // Mirroring a root that lies before its origin makes its offset positive.
            let (side, distance) = (root.offset.signum(), root.offset.abs());
            *if side * residual < 0.0 { &mut near } else { &mut far } = distance;
            let (own_slope, other_slope) = if root.origin == before {
                (left_slope, right_slope)
            } else {
                (right_slope, left_slope)
            };
            let other = if is_last { -width } else { width };
            let fitted = fit(distance, side * residual, [own_slope, other_slope], other);
            if (fitted - distance).abs() <= 2.0 * f64::EPSILON * distance {
                break;
            }
            let halfway = f64::from_bits(near.to_bits().midpoint(far.to_bits()));
            let is_usable = near < fitted && fitted < far && step < MOST_FITTED_STEPS;
            if halfway == near {
                break;
            }
            root.offset = side * if is_usable { fitted } else { halfway };
        }
        root
    }
}

/// The root, next above 0, of `c + p / (0 - x) + q / (other - x)`, which at `x` has this value, and
/// these slopes from its two poles.
#[inline(always)]
fn fit(x: f64, value: f64, [own_slope, other_slope]: [f64; 2], other: f64) -> f64 {
    let gap = other - x;
    let (p, q) = (own_slope * x * x, other_slope * gap * gap);
    let c = value + own_slope * x - other_slope * gap;
    // It is a root of `c x^2 - a x + b`, in whichever form does not cancel.
    let (a, b) = (c * other + p + q, p * other);
    let spread = (a * a - 4.0 * b * c).abs().sqrt().copysign(other);
    if a * spread > 0.0 { 2.0 * b / (a + spread) } else { (a - spread) / (2.0 * c) }
}

/// The sums of two terms over the pairs of `a` and `b`.
#[inline(always)]
fn sums(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> [f64; 2]) -> [f64; 2] {
    let ((a_groups, a_rest), (b_groups, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut totals = [0.0; 2];
    if !a_groups.is_empty() {
        let (mut firsts, mut seconds) = ([0.0; LANES], [0.0; LANES]);
        for (a, b) in a_groups.iter().zip(b_groups) {
            for lane in 0..LANES {
                let [first, second] = term(a[lane], b[lane]);
                firsts[lane] += first;
                seconds[lane] += second;
            }
        }
        // Without this, the optimiser pairs the two sums in a vector, and not the lanes.
        let lanes = std::hint::black_box([firsts, seconds]);
        totals = [lanes[0].iter().sum(), lanes[1].iter().sum()];
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        let [first, second] = term(a, b);
        totals = [totals[0] + first, totals[1] + second];
    }
    totals
}
