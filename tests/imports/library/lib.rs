//! A library of graphs, as another author would publish it.

#![forbid(unsafe_code)]

mod private {
    tensors::graph! {
        const SLOPE: f32 = 0.5;

        pub(crate) fn leak<..S>(x: f32[..S]) -> f32[..S] {
            maximum(x, SLOPE * x)
        }
    }
}

pub mod layers {
    tensors::graph! {
        use crate::private::leak;
        use tensors::nn::Linear;

        pub const WIDTH: usize = 2;

        pub struct Gate<I> {
            pub linear: Linear<I, WIDTH>,
            pub(crate) calls: i64,
            gain: f32,
        }

        impl<I> Gate<I> {
            pub fn new(weight: f32[WIDTH, I]) -> Self {
                Self { linear: Linear { weight, bias: zeros([WIDTH]) }, calls: 0, gain: 2.0 }
            }

            pub fn forward<B>(&mut self, x: f32[B, I]) -> f32[B, WIDTH] {
                self.count();
                leak(self.linear.forward(x)) * self.gain
            }

            pub fn calls(&self) -> i64 {
                self.calls
            }

            pub(crate) fn count(&mut self) {
                self.calls += 1;
            }
        }

        pub fn positives<N>(x: f32[N]) -> f32[?] {
            boolean_mask(x, x > 0.0)
        }

        pub fn pick<N>(x: f32[N], index: i64) -> f32 {
            x[index]
        }
    }
}

pub use layers::Gate as LeakyGate;

pub mod solvers {
    tensors::graph! {
        pub type Vector<T: Float, N> = T[N];
        pub type Field<T: Float, N> = fn(Vector<T, N>) -> Vector<T, N>;

        pub fn euler<T: Float, N>(f: Field<T, N>, x: Vector<T, N>, h: T) -> Vector<T, N> {
            x + h * f(x)
        }

        pub fn norm<T: Float, ..S>(x: T[..S]) -> T {
            sqrt(sum(square(x)))
        }
    }
}
