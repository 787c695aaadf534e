//! Generated code under strict lints. CI's clippy run is what checks it.
#![deny(warnings, missing_docs, rust_2018_idioms, unreachable_pub, unused_qualifications)]
#![deny(clippy::pedantic, clippy::nursery, clippy::type_complexity)]
#![forbid(unsafe_code)]

use shapewise::prelude::*;

/// A user's own items may have the names that generated code would like.
pub struct Result;

graph! {
    use shapewise::nn::Linear;

    /// A size.
    pub const WIDTH: usize = 100_000;
    const SCALE: f32 = -1.0 / 3.0;

    /// A struct with every kind of field.
    pub struct Model<D, Heads, M: Tree> {
        /// A nested struct.
        pub layer: Linear<D, 2 * D>,
        rest: Vec<(f32[?, WIDTH], Option<bool>)>,
        #[buffer]
        state: M,
    }

    impl<D, Heads, M: Tree> Model<D, Heads, M> {
        /// A method with many arguments.
        pub fn run<B>(
            &mut self,
            rng: &mut Rng,
            x: f32[B, D],
            a: f64,
            b: u8,
            c: usize,
            d: i8[3],
            e: bool,
        ) -> _ {
            let noise = dropout(rng, self.layer.forward(x), 0.5) * SCALE;
            (noise, a as i32, b + 1, c / Heads, if e { d } else { -d })
        }
    }

    /// An alias.
    pub type Rows<T: Float, N> = T[N, WIDTH];
    type Unused = fn(&mut Rng, f32) -> f32;

    /// A struct with an element type.
    pub struct Scale<T: Float> {
        by: T,
    }

    impl<T: Float> Scale<T> {
        /// A method with a body for each type.
        pub fn batched<..S>(&self, x: T[..S, 2], y: T[..S, 2]) -> T[..S] {
            self.by * sum(x * y, -1)
        }

        /// One with a body for each rank too.
        pub fn ranked<..S>(&self, x: T[..S]) -> T {
            self.by * rank(x) as T
        }

        /// One that only graphs call.
        pub fn through(&self, f: fn(T) -> T) -> T {
            f(self.by)
        }
    }

    fn unused_and_private(r#type: f32[2]) -> f32 {
        sum(r#type)
    }
}

/// `shape!` does not make a type too complex.
pub struct Holder {
    /// Two static sizes.
    pub weights: Tensor<f32, shape![784, 50257]>,
}
