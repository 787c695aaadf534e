//! Fits curves by the Gauss-Newton method, which is written once for any model.

use shapewise::prelude::*;

graph! {
    /// The parameters that bring `model(parameters, x)` nearest to `y`, in the sense of least squares.
    fn gauss_newton<P, N>(
        model: fn(f64[P], f64[N]) -> f64[N],
        mut parameters: f64[P],
        x: f64[N],
        y: f64[N],
    ) -> f64[P] {
        for _ in 0..100 {
            let residuals = model(parameters, x) - y;
            let slopes = jacobian(residuals, parameters);
            let step = solve(matmul(transpose(slopes), slopes), matmul(residuals, slopes));
            parameters -= step;
            if all(abs(step) <= 1e-12 * abs(parameters)) {
                return parameters;
            }
        }
        panic!("the fit did not converge");
    }

    /// A bell curve with a height, a centre and a width.
    fn bell<N>(p: f64[3], x: f64[N]) -> f64[N] {
        p[0] * exp(-0.5 * square((x - p[1]) / p[2]))
    }

    fn fit_bell<N>(x: f64[N], y: f64[N]) -> f64[3] {
        gauss_newton(bell, [max(y), x[argmax(y, 0)], 1.0], x, y)
    }

    /// The amplitude and the damping of a wave whose frequency is known.
    fn fit_wave<N>(frequency: f64, x: f64[N], y: f64[N]) -> f64[2] {
        gauss_newton(|p, x| p[0] * exp(-p[1] * x) * cos(frequency * x), [1.0, 0.1], x, y)
    }
}

/// 200 points of a curve, with a wobble for noise.
fn measured(curve: impl Fn(f64) -> f64) -> (Vec<f64>, Vec<f64>) {
    (0..200).map(f64::from).map(|n| (0.05 * n, curve(0.05 * n) + 0.1 * (1.7 * n * n).sin())).unzip()
}

fn fits() -> Result<[Vec<f64>; 2], shapewise::Error> {
    let (x, y) = measured(|x| 2.0 * (-0.5 * ((x - 4.0) / 1.5).powi(2)).exp());
    let bell = fit_bell(&x, &y)?;
    let (x, y) = measured(|x| 3.0 * (-0.3 * x).exp() * (2.0 * x).cos());
    Ok([bell.to_vec(), fit_wave(2.0, &x, &y)?.to_vec()])
}

fn main() -> Result<(), shapewise::Error> {
    let [bell, wave] = fits()?;
    println!("bell: height, centre and width {bell:.3?}, made with [2, 4, 1.5]");
    println!("wave: amplitude and damping {wave:.3?}, made with [3, 0.3]");
    Ok(())
}

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_scipy() {
    let (found, expected) =
        (fits().unwrap().concat(), [1.98330234, 4.0063807, 1.50743588, 3.00214134, 0.29707777]);
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-7), "{found:?}");
}
