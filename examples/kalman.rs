//! A Kalman filter that tracks a point in a plane. Its sizes are static, so a step runs on the
//! stack and allocates nothing.

use shapewise::prelude::*;

graph! {
    /// The position and velocity, and their covariance.
    struct Filter {
        state: f64[4],
        covariance: f64[4, 4],
    }

    impl Filter {
        fn new() -> Self {
            Self { state: zeros([4], f64), covariance: 100.0 * eye(4, f64) }
        }

        /// Moves on by `dt`, and takes in a measured position. Gives how far off the forecast was.
        fn step(&mut self, dt: f64, measured: f64[2]) -> f64 {
            let motion = [
                [1.0, 0.0, dt, 0.0],
                [0.0, 1.0, 0.0, dt],
                [0.0, 0.0, 1.0, 0.0],
                [0.0, 0.0, 0.0, 1.0],
            ];
            let state = matmul(motion, self.state);
            let covariance =
                motion.matmul(self.covariance).matmul(transpose(motion)) + 0.01 * eye(4, f64);

            let surprise = measured - state[..2];
            let gain = transpose(solve(covariance[..2, ..2] + 0.25 * eye(2, f64), covariance[..2]));
            self.state = state + matmul(gain, surprise);
            self.covariance = covariance - matmul(gain, covariance[..2]);
            sqrt(sum(square(surprise)))
        }
    }
}

/// A straight path at velocity (2, -1), with a wobble for noise.
fn measurement(step: u32) -> [f64; 2] {
    let (t, n) = (0.1 * f64::from(step), f64::from(step));
    [2.0 * t + 0.5 * (1.7 * n).sin(), 5.0 - t + 0.5 * (2.3 * n).cos()]
}

fn main() -> Result<(), shapewise::Error> {
    let mut filter = Filter::new()?;
    for step in 1..=100 {
        let miss = filter.step(0.1, &measurement(step))?;
        if step % 20 == 0 {
            println!("step {step:>3}: state {:.2}, forecast off by {miss:.2}", filter.state);
        }
    }
    Ok(())
}

#[cfg(test)]
#[path = "../tests/common/allocations.rs"]
mod allocations;

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_numpy_and_allocates_nothing() {
    let mut filter = Filter::new().unwrap();
    (1..=100).for_each(|step| _ = filter.step(0.1, &measurement(step)).unwrap());
    let expected = [19.97547322932, -5.07138121234, 1.98412289008, -1.05191938282];
    let found = filter.state.to_vec();
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}");
    assert_eq!(allocations::when_warm(|| _ = filter.step(0.1, &[1.0, 2.0]).unwrap()), 0);
}
