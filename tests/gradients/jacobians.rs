//! `jacobian`, `jvp` and `hessian`, against derivatives by hand and central differences.

use crate::allocations;
use shapewise::Error;
use shapewise::ndarray::{Array1, Array2};
use shapewise::prelude::*;

graph! {
    fn polar(p: f64[2]) -> f64[2, 2] {
        let [radius, angle] = p;
        jacobian([radius * cos(angle), radius * sin(angle)], p)
    }

    fn decay<N>(p: f64[2], t: f64[N]) -> f64[N, 2] {
        jacobian(p[0] * exp(p[1] * t), p)
    }

    fn of_matrices<N, M, K>(a: f64[N, M], b: f64[M, K]) -> f64[N, K, M, K] {
        jacobian(matmul(a, b), b)
    }

    fn of_scalars(x: f64, a: f64, b: f64) -> _ {
        let pair = [a, b];
        (jacobian([x * x, 3.0 * x], x), jacobian(x * x, x), jacobian(pair[0] * pair[1], pair))
    }

    fn curvature<N>(x: f64[N]) -> (f64[N, N], f64[N, N], f64[N, N, N]) {
        (hessian(x[0] * sum(x * x), x), hessian(sum(2.0 * x), x), hessian(x * x * x, x))
    }

    struct Line {
        slope: f64[],
        offset: f64[?],
    }

    fn along(line: &Line, step: &Line, x: f64) -> f64[?] {
        jvp(square(line.slope * x + line.offset), line, step)
    }

    /// Loops, a branch, stores, a gather, a softmax and a solve.
    fn tangled<N>(x: f64[N]) -> f64[?] {
        let (mut y, mut state) = (x, x[0]);
        for i in 1..N {
            state = if x[i] > 0.0 { sin(state) + x[i] } else { state * x[i] };
            y[i] *= state;
        }
        let path = stack([for value in y {
            state = tanh(state + value);
            state
        }]);
        let system = eye(N) * 4.0 + expand_dims(path, 1) * expand_dims(x, 0);
        concat([softmax(y), gather(path, [0, 0]), solve(system, x)])
    }

    fn tangled_derivatives<N>(x: f64[N], v: f64[N], kept: usize) -> (f64[?, N], f64[?]) {
        let y = tangled(x)[..kept];
        (jacobian(y, x), jvp(y, x, v))
    }

    fn tangled_curvature<N>(x: f64[N]) -> (f64[N], f64[N, N]) {
        let loss = sum(square(tangled(x)));
        (grad(loss, x), hessian(loss, x))
    }
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?}\n{expected:?}");
}

/// The Jacobian by central differences.
fn differences(function: impl Fn(&Array1<f64>) -> Vec<f64>, x: &Array1<f64>) -> Array2<f64> {
    Array2::from_shape_fn((function(x).len(), x.len()), |(row, column)| {
        let moved = |step: f64| {
            let mut x = x.clone();
            x[column] += step;
            function(&x)[row]
        };
        (moved(1e-6) - moved(-1e-6)) / 2e-6
    })
}

#[test]
fn a_jacobian_has_the_axes_of_y_and_then_of_x() -> Result<(), Error> {
    let (sin, cos) = 0.3f64.sin_cos();
    assert_near(polar(&[2.0, 0.3])?.as_slice(), &[cos, -2.0 * sin, sin, 2.0 * cos], 1e-15);
    // The first goes forward, and the second backward.
    for (n, m) in [(3, 2), (2, 3), (0, 2), (2, 0)] {
        let a = Array2::from_shape_fn((n, m), |(i, j)| (1 + i * m + j) as f64);
        let found = of_matrices(&a, &Array2::ones((m, 2)))?;
        let entry = |[i, k, j, l]: [usize; 4]| if k == l { a[[i, j]] } else { 0.0 };
        assert_eq!(found, Tensor::<f64, shape![?, ?, ?, ?]>::from_fn([n, 2, m, 2], entry)?);
    }
    let (of_vector, of_number, by_array) = of_scalars(2.0, 5.0, 7.0)?;
    assert_eq!(
        (of_vector, of_number.item(), by_array),
        (tensor![4.0, 3.0], 4.0, tensor![7.0, 5.0])
    );
    Ok(())
}

#[test]
fn many_residuals_take_one_pass_for_each_parameter() -> Result<(), Error> {
    // A pass for each residual would take hours.
    let t = Array1::linspace(0.0, 1.0, 1_000_000);
    let mut found = None;
    let usage = allocations::of(|| found = decay(&[2.0, -0.5], &t).ok());
    let row = |&t: &f64| [(-0.5 * t).exp(), 2.0 * t * (-0.5 * t).exp()];
    assert_near(found.unwrap().as_slice(), &t.iter().flat_map(row).collect::<Vec<_>>(), 1e-14);
    assert!(usage.peak < 80_000_000, "{}", usage.peak);
    Ok(())
}

#[test]
fn a_hessian_may_be_zero_or_have_more_axes() -> Result<(), Error> {
    let (cubic, linear, cubes) = curvature(&[2.0, 3.0])?;
    assert_eq!((cubic.to_vec(), linear.to_vec()), (vec![12., 6., 6., 4.], vec![0.; 4]));
    assert_eq!(cubes.to_vec(), [12., 0., 0., 0., 0., 0., 0., 18.]);
    Ok(())
}

#[test]
fn a_tangent_may_be_a_struct() -> Result<(), Error> {
    let line = |slope, offset: Vec<f64>| Line { slope: Tensor::from(slope), offset: offset.into() };
    let found = along(&line(2.0, vec![1.0, -1.0]), &line(0.5, vec![10.0, 20.0]), 3.0)?;
    assert_eq!(found.to_vec(), [2.0 * 7.0 * 11.5, 2.0 * 5.0 * 21.5]);
    assert!(along(&line(2.0, vec![1.0, -1.0]), &line(0.5, vec![10.0]), 3.0).is_err());
    Ok(())
}

#[test]
fn both_directions_pass_through_loops_and_branches() -> Result<(), Error> {
    let (x, v) = (Array1::from(vec![0.4, -0.7, 0.9, 0.2]), Array1::from(vec![1.0, -2.0, 0.5, 3.0]));
    let whole = differences(|x| tangled(x).unwrap().to_vec(), &x);
    for kept in [3, 10] {
        let expected = whole.slice(shapewise::ndarray::s![..kept, ..]);
        let (jacobian, tangent) = tangled_derivatives(&x, &v, kept)?;
        assert_near(jacobian.as_slice(), expected.as_slice().unwrap(), 1e-7);
        assert_near(tangent.as_slice(), &expected.dot(&v).to_vec(), 1e-7);
    }
    let expected = differences(|x| tangled_curvature(x).unwrap().0.to_vec(), &x);
    assert_near(tangled_curvature(&x)?.1.as_slice(), expected.as_slice().unwrap(), 1e-6);
    Ok(())
}

#[test]
fn derivatives_go_through_newtons_method_when_asked() -> Result<(), shapewise::Error> {
    graph! {
        fn of_square_root(c: f64[1]) -> (f64[1, 1], f64[1], f64[1, 1, 1]) {
            let mut x = ones_like(c);
            for _ in 0..8 {
                let y = x * x - c;
                x -= solve(jacobian(y, x), y);
            }
            (
                jacobian(x, c, through_updates = true),
                jvp(x, c, [8.0], through_updates = true),
                hessian(x, c, through_updates = true),
            )
        }
    }
    let (slope, tangent, curvature) = of_square_root(&[4.0])?;
    let found = [slope[[0, 0]], tangent[[0]], curvature[[0, 0, 0]]];
    for (found, wanted) in found.into_iter().zip([0.25, 2.0, -1.0 / 32.0]) {
        assert!((found - wanted).abs() < 1e-12, "{found} is not {wanted}");
    }
    Ok(())
}
