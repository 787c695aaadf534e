//! That a loop over elements and small tensors is plain code, with no step of the engine in it.

use crate::{allocations, vector};
use shapewise::prelude::*;

graph! {
    fn smoothed<N>(x: f32[N]) -> f32[N] {
        let mut state = 0.0;
        stack([for value in x {
            state += 0.25 * (value - state);
            state
        }])
    }

    /// Newton's method on each pair of neighbours.
    fn roots<N>(x: f32[N]) -> f32[N, 2] {
        let mut out = zeros([N, 2]);
        for i in 1..N {
            let mut p: f32[2] = [0.0, 0.0];
            for _ in 0..3 {
                let residual = p + 0.1 * sin(reverse(p, 0)) - x[i - 1..i + 1];
                p -= solve(jacobian(residual, p), residual);
            }
            out[i] = p;
        }
        out
    }

    fn sensitivity<N>(x: f32[N], rate: f32) -> f32 {
        let mut state: f32[2] = [1.0, 0.0];
        for value in x {
            state = tanh(rate * reverse(state, 0) + value);
        }
        grad(sum(state), rate)
    }
}

#[test]
fn allocations_do_not_grow_with_the_passes() {
    let counts = |len| {
        let x = vector(len, 0);
        [
            allocations::when_warm(|| drop(smoothed(&x).unwrap())),
            allocations::when_warm(|| drop(roots(&x).unwrap())),
            allocations::when_warm(|| _ = sensitivity(&x, 0.5).unwrap()),
        ]
    };
    assert_eq!([counts(10), counts(300)], [[1, 1, 0]; 2]);
}

#[test]
fn the_loops_hold_no_step_of_the_engine() {
    for plan in [explain!(smoothed), explain!(roots), explain!(sensitivity)] {
        let steps = plan.split("\nSteps\n").nth(1).unwrap().split("\n\n").next().unwrap();
        let is_plain = |line: &str| {
            ["stores:", "on the stack:", "loop:"].iter().any(|kind| line.contains(kind))
        };
        assert!(steps.lines().all(is_plain), "{steps}");
    }
}
