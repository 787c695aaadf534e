//! The definition of each decomposition, on matrices that reach every path and are hard for it.

use super::{Outcome, allocations, noise, same_on_any_threads};
use shapewise::prelude::*;

type Matrix = Tensor<f64, shape![?, ?]>;

/// Writes the same checks for each type, as functions that give how far each identity is off.
macro_rules! residuals {
    ($module:ident, $T:ident) => {
        mod $module {
            shapewise::graph! {
                fn off<M, N>(a: $T[M, N], b: $T[M, N]) -> f64 {
                    sqrt(sum(square(a as f64 - b as f64)) / maximum(sum(square(b as f64)), 1e-300))
                }

                fn unorthogonal<M, K>(q: $T[M, K]) -> f64 {
                    off(matmul(transpose(q), q), eye(K, $T))
                }

                pub fn decompositions<M, N>(given: f64[M, N]) -> f64[7] {
                    let a = given as $T;
                    let ((q, r), (u, s, vt)) = (qr(a), svd(a));
                    stack([
                        off(matmul(q, r), a),
                        unorthogonal(q),
                        off(triu(r), r),
                        off(matmul(u * s, vt), a),
                        unorthogonal(u),
                        unorthogonal(transpose(vt)),
                        any(s != abs(sort(s, descending = true))) as f64,
                    ])
                }

                pub fn eigenvectors<N>(given: f64[N, N]) -> f64[3] {
                    let a = (given + transpose(given)) as $T;
                    let (w, v) = eigh(a);
                    stack([off(matmul(v * w, transpose(v)), a), unorthogonal(v), any(w != sort(w)) as f64])
                }
            }
        }
    };
}
residuals!(single, f32);
residuals!(double, f64);

graph! {
    /// For a matrix of rank `R`, the pseudoinverse follows from its two factors.
    fn least_squares<M, R, N, K>(left: f64[M, R], right: f64[R, N], b: f64[M, K]) -> f64 {
        let within = solve(matmul(transpose(left), left), matmul(transpose(left), b));
        let expected = matmul(transpose(right), solve(matmul(right, transpose(right)), within));
        max(abs(lstsq(matmul(left, right), b) - expected)) / max(abs(expected))
    }

    /// Its singular values are 1 and 0.
    fn projection<N, R>(left: f64[N, R], right: f64[R, N]) -> f64[N, N] {
        matmul(qr(left).0, transpose(qr(transpose(right)).0))
    }

    fn triangular<N, K>(noise: f64[N, N], b: f64[N, K]) -> f64 {
        let a = noise / N as f64 + eye(N, f64) * 2.0;
        let upper = matmul(triu(a), solve_triangular(a, b));
        let x = solve_triangular(transpose(a), b[..;-1], lower = true, unit_diagonal = true);
        let lower = matmul(tril(transpose(a), -1), x) + x;
        max(abs(upper - b)) + max(abs(lower - b[..;-1]))
    }

    /// Each is 0 for a matrix whose rows have been mixed up.
    fn determinants<N>(a: f64[N, N]) -> f64[3] {
        let (sign, logarithm) = slogdet(a);
        let product = matmul(a, transpose(grad(det(a), a))) / det(a);
        // Each reflector changes the sign, and a square has one fewer than it has columns.
        let diagonal = einsum("ii->i", qr(a).1) * -1.0;
        stack([
            sign + prod(diagonal / abs(diagonal)),
            logarithm - sum(log(abs(diagonal))),
            max(abs(product - eye(N, f64))),
        ])
    }

    fn everything<B, N>(a: f32[B, N, N]) -> f32[?] {
        let ((q, r), (u, s, vt), (w, v)) = (qr(a), svd(a), eigh(a));
        let matrices = [q, r, u, vt, v, lstsq(a, q), solve_triangular(r, a)];
        concat([reshape(stack(matrices), [-1]), reshape(stack([s, w]), [-1]), slogdet(a).1])
    }

    fn top_vector_gradient(a: f64[3, 3]) -> (f64[3, 3], f64[3, 3]) {
        let v = eigh(a).1;
        (grad(square(v[0, 2] + v[2, 2]), a), grad(v[0, 0] * v[1, 0] + square(v[0, 0]), a))
    }

    fn volume(a: f64[3, 3]) -> f64 {
        det(a)
    }
}

fn random(rows: usize, columns: usize) -> Matrix {
    let mut next = noise(rows * 1000 + columns);
    Matrix::from_fn([rows, columns], |_| next()).unwrap()
}

/// Matrices that are random, of low rank, graded, of tiny and huge elements, and with repeated values.
fn hard_matrices(rows: usize, columns: usize) -> Vec<Matrix> {
    let plain = random(rows, columns);
    let kinds: [&dyn Fn(usize, usize) -> f64; 9] = [
        &|i, j| plain[[i, j]],
        &|i, j| plain[[i, j % 3]],
        &|i, j| plain[[i, j]] * 0.5f64.powi(j as i32),
        &|i, j| plain[[i, j]] * 1e-30,
        &|i, j| plain[[i, j]] * 1e30,
        &|i, j| 1.0 / (i + j + 1) as f64,
        &|i, j| f64::from(i.abs_diff(j) == 1) + f64::from(i == j) * (i % 7) as f64,
        &|i, j| 1.0 + f64::from(i == j),
        &|_, _| 1.0,
    ];
    kinds.map(|kind| Matrix::from_fn([rows, columns], |[i, j]| kind(i, j)).unwrap()).into()
}

#[track_caller]
fn assert_small(residuals: &[f64], bound: f64, context: impl std::fmt::Debug) {
    assert!(residuals.iter().all(|x| x.abs() <= bound), "{residuals:?} for {context:?}");
}

#[test]
fn factors_are_orthogonal_and_multiply_back() -> Outcome {
    let narrow = [(1, 5), (4, 3), (17, 17), (20, 25), (90, 32), (100, 9)];
    for (m, n) in narrow.into_iter().chain([(31, 40), (70, 66), (150, 41), (12, 210), (140, 133)]) {
        for (kind, a) in hard_matrices(m, n).iter().enumerate() {
            assert_small(single::decompositions(a)?.as_slice(), 2e-5, (m, n, kind));
            assert_small(double::decompositions(a)?.as_slice(), 1e-13, (m, n, kind));
        }
    }
    for n in [2, 3, 17, 33, 70, 140] {
        for (kind, a) in hard_matrices(n, n).iter().enumerate() {
            assert_small(single::eigenvectors(a)?.as_slice(), 2e-5, (n, kind));
            assert_small(double::eigenvectors(a)?.as_slice(), 1e-13, (n, kind));
        }
    }
    Ok(())
}

#[test]
fn threads_share_the_reduction_of_a_large_symmetric_matrix() -> Outcome {
    assert_small(double::eigenvectors(&random(421, 421))?.as_slice(), 1e-13, "f64");
    Ok(())
}

#[test]
fn a_block_of_reflectors_may_have_any_width() -> Outcome {
    for n in 1..=34 {
        assert_small(double::decompositions(&random(260, n))?.as_slice(), 1e-13, n);
    }
    Ok(())
}

/// These need deflation of every kind. faer's own solvers get such matrices wrong.
#[test]
fn low_ranks_and_repeated_values_are_decomposed() -> Outcome {
    for n in [129, 150, 171] {
        let (left, right) = (random(n, n / 3), random(n / 3, n));
        assert_small(double::decompositions(&projection(&left, &right)?)?.as_slice(), 1e-13, n);
    }
    let stalling = Matrix::from_fn([89, 55], |[i, j]| f64::from(i == j) - 0.05701794)?;
    assert_small(single::decompositions(&stalling)?.as_slice(), 2e-5, "stalling");
    Ok(())
}

#[test]
fn a_tall_matrix_keeps_columns_that_are_nearly_parallel() -> Outcome {
    let mut next = noise(0);
    let a = Matrix::from_fn([20_000, 3], |_| 1.0 + 0.01 * next())?;
    assert_small(single::decompositions(&a)?.as_slice(), 2e-5, "f32");
    Ok(())
}

#[test]
fn least_squares_gives_the_shortest_solution_at_any_rank() -> Outcome {
    for (m, rank, n, k) in [
        (90, 40, 40, 3),
        (40, 40, 90, 1),
        (90, 20, 50, 200),
        (45, 9, 70, 2),
        (9000, 5, 5, 2),
        (9000, 3, 6, 1),
    ] {
        let mut right = random(rank, n);
        (0..rank).for_each(|i| right[[i, i]] += 8.0);
        let mut left = random(m, rank);
        (0..rank).for_each(|i| left[[i, i]] += 8.0);
        assert_small(&[least_squares(&left, &right, &random(m, k))?], 1e-10, (m, rank, n, k));
    }
    Ok(())
}

#[test]
fn square_systems_and_determinants_agree_with_products() -> Outcome {
    for (n, k) in [(1, 1), (6, 3), (45, 1), (70, 200)] {
        assert_small(&[triangular(&random(n, n), &random(n, k))?], 1e-13, (n, k));
        assert_small(determinants(&random(n, n))?.as_slice(), 1e-10, n);
    }
    Ok(())
}

#[test]
fn threads_change_no_bit() {
    for shape in [[37, 5, 5], [1, 200, 200]] {
        let mut next = noise(1);
        let a = Tensor::<f32, shape![?, ?, ?]>::from_fn(shape, |_| next() as f32).unwrap();
        same_on_any_threads(|| everything(&a).unwrap().to_vec());
    }
}

#[test]
fn only_a_loss_that_depends_on_vectors_of_equal_values_has_no_gradient() -> Outcome {
    let (apart, tied) = top_vector_gradient(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 3.0]])?;
    // Adding `e` at both corners turns the top vector by `e` over the gap of 2.
    assert_eq!(apart.to_vec(), [0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0]);
    assert!(tied.as_slice().iter().any(|x| x.is_nan()), "{tied}");
    Ok(())
}

#[test]
fn small_matrices_need_no_allocation_each() -> Outcome {
    let rows = [[0.1, 0.7, 0.3], [0.9, 0.2, 0.6], [0.1, 0.7, 0.3]];
    assert_eq!(allocations::when_warm(|| assert_eq!(volume(&rows).unwrap(), 0.0)), 0);
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let [few, many] = [20, 200].map(|count| {
        let mut next = noise(2);
        let a = Tensor::<f32, shape![?, ?, ?]>::from_fn([count, 4, 4], |_| next() as f32).unwrap();
        one_thread.install(|| allocations::when_warm(|| _ = everything(&a).unwrap()))
    });
    assert!(many <= few + 10, "{few} for a few, and {many} for many");
    Ok(())
}
