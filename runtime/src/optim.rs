//! Optimisers, written once for every model. They follow PyTorch's formulas and defaults.
//!
//! A step updates the model in place, from Rust or from inside a graph. It changes every `f32` and
//! `f64` tensor but those in `#[frozen]` and `#[buffer]` fields. An optimiser is an ordinary graph
//! struct, so its settings are public fields, and it is saved and loaded like a model. Its state for
//! a frozen field takes no memory, and no room in a file.
//!
//! A tensor whose gradient is all zeros is one that the loss did not reach. A step leaves it and its
//! averages as they are. No later `grad` goes back through a step.
//!
//! An `f16` or `bf16` weight is an `Error` that leaves the model as it was, since such a weight
//! would round most steps away. Train in `f32` and cast afterwards, or mark it `#[frozen]`.
//!
//! ```
//! use shapewise::optim::Adam;
//! use shapewise::prelude::*;
//!
//! graph! {
//!     struct Line { slope: f32, offset: f32 }
//!
//!     fn gradient<N>(line: &Line, x: f32[N], y: f32[N]) -> Line {
//!         grad(mean(square(line.slope * x + line.offset - y)), line)
//!     }
//! }
//!
//! let mut line = Line { slope: 0.0, offset: 0.0 };
//! let mut adam = Adam::new(&line, 0.1)?;
//! for _ in 0..300 {
//!     let grads = gradient(&line, &[0.0, 1.0, 2.0], &[1.0, 3.0, 5.0])?;
//!     adam.step(&mut line, &grads)?;
//! }
//! assert!((line.slope - 2.0).abs() < 1e-3 && (line.offset - 1.0).abs() < 1e-3);
//! # Ok::<(), shapewise::Error>(())
//! ```

crate::graph! {
    /// Gradient descent with momentum, as `torch.optim.SGD`.
    pub struct Sgd<M: Tree> {
        /// The learning rate. It may be changed between steps.
        pub rate: f64,
        /// The share of the velocity that each step keeps.
        pub momentum: f64,
        /// The decaying sum of the gradients.
        pub velocity: M,
    }

    impl<M: Tree> Sgd<M> {
        /// An optimiser at rest. A `momentum` of 0 gives plain descent.
        #[inline]
        #[track_caller]
        pub fn new(model: &M, rate: f64, momentum: f64) -> Self {
            Self { rate, momentum, velocity: zeros_like(model) }
        }

        /// Moves `model` against `grads`, which must have its shapes.
        #[inline]
        #[track_caller]
        pub fn step(&mut self, model: &mut M, grads: &M) {
            let (rate, momentum) = (self.rate, self.momentum);
            for (p, g, v) in leaves(&mut model, &grads, &mut self.velocity) {
                if any(g[..;len(g) / SAMPLES + 1] != 0.0) || any(g != 0.0) {
                    let t = dtype(p);
                    v = momentum as t * select(abs(v) < NEGLIGIBLE as t, 0.0, v) + g;
                    p -= rate as t * v;
                }
            }
            (model, self.velocity) = stop_gradient((model, self.velocity));
        }
    }

    /// Adam, as `torch.optim.Adam`.
    pub struct Adam<M: Tree> {
        /// The learning rate. It may be changed between steps.
        pub rate: f64,
        /// The share of `mean` that each step keeps.
        pub beta1: f64,
        /// The share of `mean_square` that each step keeps.
        pub beta2: f64,
        /// Added to the root of `mean_square`, so that nothing divides by zero.
        pub eps: f64,
        /// How many steps it has taken.
        pub steps: i64,
        /// The moving average of the gradients.
        pub mean: M,
        /// The moving average of their squares.
        pub mean_square: M,
    }

    impl<M: Tree> Adam<M> {
        /// An optimiser with `beta1` 0.9, `beta2` 0.999 and `eps` 1e-8.
        #[inline]
        #[track_caller]
        pub fn new(model: &M, rate: f64) -> Self {
            let (mean, mean_square) = (zeros_like(model), zeros_like(model));
            Self { rate, beta1: 0.9, beta2: 0.999, eps: 1e-8, steps: 0, mean, mean_square }
        }

        /// Moves `model` against `grads`, which must have its shapes.
        #[inline]
        #[track_caller]
        pub fn step(&mut self, model: &mut M, grads: &M) {
            self.shrink_and_step(&mut model, grads, 1.0, 1.0);
        }

        /// First scales the tensors of two or more axes by `matrices`, and the rest by `others`.
        #[inline]
        fn shrink_and_step(&mut self, model: &mut M, grads: &M, matrices: f64, others: f64) {
            self.steps += 1;
            let (beta1, beta2, steps) = (self.beta1, self.beta2, self.steps as f64);
            // Both averages start at zero. Correcting for that here leaves one division an element.
            let root = sqrt(1.0 - pow(beta2, steps));
            let (rate, eps) = (self.rate * root / (1.0 - pow(beta1, steps)), self.eps * root);
            let (share1, share2) = (1.0 - beta1, 1.0 - beta2);
            for (p, g, m, v) in leaves(&mut model, &grads, &mut self.mean, &mut self.mean_square) {
                if any(g[..;len(g) / SAMPLES + 1] != 0.0) || any(g != 0.0) {
                    let (t, kept) = (dtype(p), select(rank(p) >= 2, matrices, others));
                    m = beta1 as t * select(abs(m) < NEGLIGIBLE as t, 0.0, m) + share1 as t * g;
                    v = beta2 as t * select(v < NEGLIGIBLE as t, 0.0, v) + share2 as t * g * g;
                    p = kept as t * p - rate as t * (m / (sqrt(v) + eps as t));
                }
            }
            model = stop_gradient(model);
            (self.mean, self.mean_square) = stop_gradient((self.mean, self.mean_square));
        }
    }

    /// Adam with decoupled weight decay, as `torch.optim.AdamW`.
    pub struct AdamW<M: Tree> {
        /// The learning rate, the other settings and the state.
        pub adam: Adam<M>,
        /// Each step first scales the weights by `1 - rate * weight_decay`.
        pub weight_decay: f64,
    }

    impl<M: Tree> AdamW<M> {
        /// An optimiser whose other settings are those of [`Adam::new`].
        #[inline]
        #[track_caller]
        pub fn new(model: &M, rate: f64, weight_decay: f64) -> Self {
            Self { adam: Adam::new(model, rate), weight_decay }
        }

        /// Shrinks `model`, and moves it against `grads`, which must have its shapes.
        #[inline]
        #[track_caller]
        pub fn step(&mut self, model: &mut M, grads: &M) {
            let kept = 1.0 - self.adam.rate * self.weight_decay;
            self.adam.shrink_and_step(&mut model, grads, kept, kept);
        }

        /// As [`Self::step`], but it shrinks only tensors of two or more axes, and so no bias or gain.
        #[inline]
        #[track_caller]
        pub fn step_decaying_matrices(&mut self, model: &mut M, grads: &M) {
            let kept = 1.0 - self.adam.rate * self.weight_decay;
            self.adam.shrink_and_step(&mut model, grads, kept, 1.0);
        }
    }

    /// The Euclidean norm of all the tensors in `tree`, taken as one vector.
    #[inline]
    #[track_caller]
    pub fn global_norm<M: Tree>(tree: &M) -> f64 {
        let mut total = 0.0f64;
        // In `f32` the squares of the very gradients that need clipping could overflow.
        for x in leaves(&tree) {
            total += sum(square(x as f64));
        }
        sqrt(total)
    }

    /// Scales `grads` down, if need be, to a [`global_norm`] of `limit`. Returns the norm before.
    #[inline]
    #[track_caller]
    pub fn clip_by_global_norm<M: Tree>(grads: &mut M, limit: f64) -> f64 {
        let norm = global_norm(&grads);
        if norm > limit {
            for g in leaves(&mut grads) {
                let t = dtype(g);
                g *= (limit / norm) as t;
            }
        }
        norm
    }

    /// A step first looks at about this many elements of a gradient, which nearly always shows that
    /// it is not all zeros. A prime count keeps them from all falling in one column.
    const SAMPLES: usize = 61;

    /// An average that has decayed below this becomes 0. It would otherwise settle among the
    /// subnormal numbers, on which many processors are a hundred times slower.
    const NEGLIGIBLE: f64 = 1e-36;
}
