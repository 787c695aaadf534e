//! Gradients whose formulas could overflow, underflow or meet `0 / 0`. Expected values come from
//! the derivatives written out by hand.

use shapewise::Error;
use shapewise::prelude::*;

graph! {
    fn of_std<B, N>(x: f32[B, N]) -> f32[B, N] {
        grad(sum(std(x, 1)), x)
    }
    fn of_wide_std<B, N>(x: f64[B, N]) -> f64[B, N] {
        grad(sum(std(x, 1)), x)
    }
    fn of_var<N>(x: f32[N]) -> (f32[N], f32[N]) {
        (grad(var(x), x), grad(square(std(x)), x))
    }
    fn curvature_of_var(x: f32[2]) -> f32[2] {
        grad(grad(var(x), x)[0], x)
    }
    fn of_prod<N>(x: f32[N]) -> f32[N] {
        grad(prod(x), x)
    }

    fn of_wide_prod<N>(x: f64[N]) -> (f64[N], f64[N]) {
        let slopes = grad(prod(x), x);
        (slopes, grad(slopes[0], x))
    }

    fn of_atan2(x: f32[2]) -> f32[2] {
        grad(atan2(x[0], x[1]), x)
    }
    fn of_pow(x: f32[2]) -> f32[2] {
        grad(pow(x[0], x[1]), x)
    }
    fn curvature_of_pow(x: f32[2]) -> f32[2] {
        grad(grad(pow(x[0], x[1]), x)[0], x)
    }
    fn of_leak(x: f32[2]) -> f32[2] {
        grad(leaky_relu(x[0], x[1]), x)
    }
    fn of_tails(x: f32) -> f32[2] {
        stack([grad(sigmoid(x), x), grad(tanh(x), x)])
    }

    fn of_gates(x: f32) -> (f32[3], f32[3]) {
        let (a, b, c) = (silu(x), gelu(x), gelu(x, approximate = true));
        (stack([a, b, c]), stack([grad(a, x), grad(b, x), grad(c, x)]))
    }

    fn of_root_of_max<N>(x: f32[N]) -> f32[N] {
        grad(sqrt(max(x)), x)
    }
    fn of_maximum(x: f32[2]) -> f32[2] {
        grad(maximum(x[0], x[1]), x)
    }
    fn of_logsumexp<N>(x: f32[N]) -> f32[N] {
        grad(logsumexp(x), x)
    }
}

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

#[track_caller]
fn assert_close<T: Copy + Into<f64> + std::fmt::Debug>(got: &[T], expected: &[T]) {
    let is_close = |(&a, &b): (&T, &T)| {
        let (a, b): (f64, f64) = (a.into(), b.into());
        a == b || (a / b - 1.0).abs() < 1e-5 || (a.is_nan() && b.is_nan())
    };
    let agrees = got.len() == expected.len() && got.iter().zip(expected).all(is_close);
    assert!(agrees, "{got:?}, not {expected:?}");
}

#[test]
fn equal_elements_have_a_flat_std() -> Result<(), Error> {
    let got = of_std(&[[0.0, 0.0], [1.0, 3.0], [1e30, 3e30]])?;
    assert_close(got.as_slice(), &[0.0, 0.0, -0.5, 0.5, -0.5, 0.5]);
    assert_eq!(of_std(&[[0.3; 7]])?.to_vec(), [0.0; 7]);
    assert_eq!(curvature_of_var(&[0.3, 0.3])?.to_vec(), [0.5, -0.5]);
    Ok(())
}

#[test]
fn a_spread_has_a_gradient_at_every_scale() -> Result<(), Error> {
    for scale in [1e-30, 1e-12, 1e13, 1e30] {
        let got = of_std(&[[scale, 3.0 * scale], [scale, -scale]])?;
        assert_close(got.as_slice(), &[-0.5, 0.5, 0.5, -0.5]);
    }
    let got = of_wide_std(&[[1e200, 3e200], [0.3, 0.3]])?;
    assert_close(got.as_slice(), &[-0.5, 0.5, 0.0, 0.0]);
    for scale in [1e-12, 1e13] {
        let (by_var, by_std) = of_var(&[scale, 3.0 * scale])?;
        assert_close(by_var.as_slice(), &[-scale, scale]);
        assert_close(by_std.as_slice(), &[-scale, scale]);
    }
    Ok(())
}

#[test]
fn a_product_may_leave_the_range_of_its_type() -> Result<(), Error> {
    for (x, expected) in [
        ([1e-30, 1e-20, 2.0], [2e-20, 2e-30, 0.0]),
        ([1e30, -1e20, 2.0], [-2e20, 2e30, -INF]),
        ([0.0, 1e30, 1e30], [INF, 0.0, 0.0]),
        ([-INF, 2.0, 3.0], [6.0, -INF, -INF]),
        ([NAN, 2.0, 3.0], [6.0, NAN, NAN]),
    ] {
        assert_close(of_prod(&x)?.as_slice(), &expected);
    }
    let (slopes, curvature) = of_wide_prod(&[1e-300, -1e-200, 2.0])?;
    assert_close(slopes.as_slice(), &[-2e-200, 2e-300, 0.0]);
    assert_close(&curvature.as_slice()[1..], &[2.0, -1e-200]);
    assert_eq!(of_wide_prod(&[2.0, 3.0, 7.0])?.0.to_vec(), [21.0, 14.0, 6.0]);
    Ok(())
}

#[test]
fn atan2_has_a_gradient_at_every_scale() -> Result<(), Error> {
    for scale in [1e-30, 1.0, 1e30] {
        assert_close(
            of_atan2(&[3.0 * scale, 4.0 * scale])?.as_slice(),
            &[0.16 / scale, -0.12 / scale],
        );
    }
    for flat in [[0.0, 0.0], [INF, 1.0], [1.0, -INF]] {
        assert_eq!(of_atan2(&flat)?.to_vec(), [0.0; 2]);
    }
    assert_close(of_atan2(&[NAN, 0.0])?.as_slice(), &[NAN; 2]);
    Ok(())
}

#[test]
fn powers_at_zero_and_infinity() -> Result<(), Error> {
    assert_eq!(of_pow(&[0.0, 0.0])?.to_vec(), [0.0, 0.0]);
    assert_eq!(of_pow(&[0.0, -1.0])?.to_vec(), [-INF, 0.0]);
    assert_eq!(of_pow(&[INF, -1.0])?.to_vec(), [0.0, 0.0]);
    assert_eq!(of_pow(&[INF, 0.0])?.to_vec(), [0.0, INF]);
    assert_close(curvature_of_pow(&[4.0, 0.0])?.as_slice(), &[0.0, 0.25]);
    Ok(())
}

#[test]
fn activations_far_from_zero() -> Result<(), Error> {
    for x in [-20.0f32, 20.0] {
        assert_close(of_tails(x)?.as_slice(), &[(-20f32).exp(), 4.0 * (-40f32).exp()]);
    }
    for far in [1e20, INF] {
        assert_eq!(of_gates(far)?, (tensor![far, far, far], tensor![1.0, 1.0, 1.0]));
        assert_eq!(of_gates(-far)?, (tensor![0.0, 0.0, 0.0], tensor![0.0, 0.0, 0.0]));
    }
    assert_close(of_gates(NAN)?.1.as_slice(), &[NAN; 3]);
    assert_eq!(of_leak(&[INF, 0.1])?.to_vec(), [1.0, 0.0]);
    Ok(())
}

#[test]
fn what_lost_a_maximum_gets_zero() -> Result<(), Error> {
    assert_eq!(of_root_of_max(&[-1.0, 0.0])?.to_vec(), [0.0, INF]);
    assert_close(of_root_of_max(&[1.0, NAN])?.as_slice(), &[0.0, NAN]);
    assert_eq!(of_maximum(&[NAN, 1.0])?.to_vec(), [1.0, 0.0]);
    assert_eq!(of_maximum(&[1.0, NAN])?.to_vec(), [0.0, 1.0]);
    assert_eq!(of_logsumexp(&[-INF, -INF])?.to_vec(), [0.0, 0.0]);
    assert_close(of_logsumexp(&[500.0, INF])?.as_slice(), &[0.0, NAN]);
    Ok(())
}
