//! Imports from another crate, which imports from a third.

use shapewise::prelude::*;

graph! {
    use ::graph_library::layers::{WIDTH, pick, positives};
    use graph_library::LeakyGate;
    use shapewise::nn::Linear;

    struct Net {
        gate: LeakyGate<3>,
        head: Linear<WIDTH, 1>,
    }

    impl Net {
        fn new(weight: f32[WIDTH, 3]) -> Self {
            Self {
                gate: LeakyGate::new(weight),
                head: Linear { weight: [[1.0, 10.0]], bias: [0.5] },
            }
        }

        fn forward<B>(&mut self, x: f32[B, 3]) -> _ {
            self.head.forward(self.gate.forward(x))
        }

        /// The library's `Linear` is the same type as this block's.
        fn inner(&self) -> Linear<3, WIDTH> {
            self.gate.linear
        }
    }

    fn positive_at(x: f32[4], index: i64) -> f32 {
        pick(positives(x), index)
    }
}

#[test]
fn shapes_and_updates_pass_through_a_crate() {
    let mut net = Net::new(&[[1.0, 0.0, 0.0], [0.0, -1.0, 0.0]]).unwrap();
    let y: Tensor<f32, shape![1, 1]> = net.forward(&[[1.0, 2.0, 3.0]]).unwrap();
    assert_eq!((y, net.gate.calls()), (tensor![[-17.5]], Ok(1)));
    assert_eq!(net.inner().unwrap().weight.shape(), [WIDTH, 3]);
}

#[test]
fn a_failure_inside_another_crate_names_its_file_and_line() {
    assert_eq!(positive_at(&[-1.0, 2.0, -3.0, 4.0], 1), Ok(4.0));
    let message = positive_at(&[-1.0, 2.0, -3.0, 4.0], 2).unwrap_err().to_string();
    let line = include_str!("library/lib.rs").lines().position(|line| line.trim() == "x[index]");
    assert!(message.contains(&format!("lib.rs:{}", line.unwrap() + 1)), "{message}");
}

#[test]
fn generic_functions_and_aliases_pass_through_a_crate() {
    use graph_library::solvers::{Vector, norm};
    graph! {
        use graph_library::solvers::{Vector as Column, euler, norm};

        fn decayed(x: Column<f64, 2>, rate: f64) -> (Column<f64, 2>, f64) {
            let end = euler(|y| -rate * y, x, 0.5);
            (end, grad(norm(end), rate))
        }
    }
    let (end, by_rate): (Vector<f64, U2>, _) = decayed(&[6.0, 8.0], 1.0).unwrap();
    assert_eq!((end.to_vec(), norm(&end).unwrap()), (vec![3.0, 4.0], 5.0));
    assert!((by_rate + 5.0).abs() < 1e-12);
}
