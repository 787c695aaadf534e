//! The table of runtime kernels that fuse with nothing.
//!
//! A row is all that planning, `emit` and `explain!` need to know of one. Generated code calls
//! `function::<types>(inputs.., attributes.., outs.., site)`, which returns a `Result`. That holds an
//! `Array` if the routine has one result, and an array of them otherwise.

use TypeArgument::{Input, Output, OutputCount};

macro_rules! routines {
    ($($(#[$doc:meta])* $name:ident $({ $($field:ident: $ty:ty),* })? => $call:expr;)*) => {
        /// A kernel of the runtime that fuses with nothing.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Routine {
            $($(#[$doc])* $name $({ $($field: $ty),* })?,)*
        }

        impl Routine {
            pub fn call(self) -> RoutineCall {
                match self {
                    $(Self::$name { .. } => $call,)*
                }
            }

            /// The values of its fields, as Rust literals.
            pub fn attributes(self) -> Vec<String> {
                match self {
                    $(Self::$name $({ $($field),* })? => vec![$($($field.to_string()),*)?],)*
                }
            }
        }
    };
}

routines! {
    Sort { axis: usize, descending: bool } => call("sort", &[Input(0)]);
    Argsort { axis: usize, descending: bool } => call("argsort", &[Input(0)]);
    /// `(x)`: the positions of the greatest elements along the last axis, as many as the result holds.
    TopKIds => call("top_k_ids", &[Input(0)]);
    /// `(x, ranks)`: the elements of these ranks along the last axis, or NaNs if it has one.
    OrderStatistics => call("order_statistics", &[Input(0)]);
    /// `(sorted, values)`: `sorted` is a vector, or has the leading axes of `values`.
    SearchLeft => call("search_left", &[Input(0)]);
    SearchRight => call("search_right", &[Input(0)]);
    /// `(xp, fp, x)`: the tables have one shape, and are to `x` as `sorted` is to `values`.
    Interp => call("interp", &[Output(0)]);
    /// `(x)`: the main diagonals of square matrices.
    Diagonal => call("diagonal", &[Input(0)]);
    /// `(x, befores)`: `befores` has the width of the border before each axis.
    Pad { border: Border } => call("pad", &[Input(0)]);
    /// `(x, edges)`: how many elements along the last axis are in each bin.
    Histogram => call("histogram", &[Input(0)]);
    Cumprod { axis: usize } => call("cumprod", &[Input(0)]);
    /// `(factors, terms)`: `h[i] = terms[i] + factors[i] * h[i - 1]`, or backwards its transpose.
    LinearRecurrence { axis: usize, backwards: bool } => call("linear_recurrence", &[Input(0)]);
    /// `(x)`: the distinct values, and the position of each element among them.
    Unique => call("unique", &[Input(0)]).results(Results::SizedByData);
    Nonzero => call("nonzero", &[]).results(Results::SizedByData);
    /// `(ids)`: for each part, the positions that have its id.
    PartitionIds => call("partition_ids", &[OutputCount]).results(Results::SizedByData);
    /// `(ids, x)`: for each part, the rows that have its id. Only planning makes it.
    Partition => call("partition", &[Input(0), OutputCount]).results(Results::SizedByData);
    RepeatIds => call("repeat_ids", &[])
        .results(Results::SizedByData)
        .demands("counts that are not negative");
    /// `(boxes, scores, max_count, iou)`.
    NonMaxSuppression => call("non_max_suppression", &[Input(0), Input(1)])
        .scalars_from(2)
        .results(Results::SizedByData);
    DecodeRaw => call("decode_raw", &[]);
    /// `(x, ids, divisor)`: `Gather(0)`, summed over the last axis of `ids`, and divided by a scalar.
    EmbeddingBag => call("embedding_bag", &[Output(0)]);
    /// `(x, gradient, window)`: zeros like `x`, plus each element of `gradient` where the first
    /// greatest of its window stands. `window` is a constant: two sizes, and then two strides.
    MaxPoolGradient => call("max_pool_gradient", &[Output(0)]);
    /// `(q, k, v, mask, bias, scale)`, in `f32` and with equal leading axes. It has no gradient rule, so it
    /// stands only in the region of an `Op::Attention`.
    Attention { is_causal: bool } => call("attention", &[]).scalars_from(5);
    /// `(x)`: `f32`s in blocks, and the reverse.
    Quantise => call("quantise", &[Output(0)]);
    Dequantise => call("widen", &[Input(0)]);
    /// `(x, w..)`: for each `[O, I]` matrix, `x` times its transpose. `x` is `f32[.., I]`, and is
    /// rounded to `bf16` if the matrices are that, and else to blocks of 8 bits.
    Linear => call("linear", &[Input(1), OutputCount]).with_lists();
    /// `(x, w)`: `x` times the matrix `Dequantise(w)`, or its transpose. Only planning makes it.
    MatmulDequantising { is_transposed: bool } => call("matmul_dequantising", &[Input(1)]);
    Solve => call("solve", &[]).demands("a matrix that is not singular");
    Cholesky => call("cholesky", &[]).demands("a matrix that is positive definite");
    /// `(a, b)`.
    SolveTriangular { lower: bool, unit_diagonal: bool } => call("solve_triangular", &[])
        .demands("a diagonal without zeros");
    /// `(a, b, rcond)`.
    Lstsq => call("lstsq", &[]).scalars_from(2);
    Qr => call("qr", &[]);
    Svd => call("svd", &[]);
    Eigh => call("eigh", &[]);
    Det => call("det", &[]);
    Slogdet => call("slogdet", &[]);
    /// The gradient of `Det`.
    Cofactors => call("cofactors", &[]);
    Fft { inverse: bool } => call("fft", &[]);
    Rfft => call("rfft", &[]);
    Irfft => call("irfft", &[]);
    /// `(key)`, like the other random routines.
    Uniform => call("random_uniform", &[Output(0)]).scalars_from(0);
    Normal => call("random_normal", &[Output(0)]).scalars_from(0);
    /// `(key, alpha)`.
    Gamma => call("random_gamma", &[Output(0)])
        .scalars_from(0)
        .demands("an `alpha` that is positive and finite");
    Permutation => call("permutation", &[]).scalars_from(0);
    /// `(weights, key, top_p)`: an id for each row.
    Categorical => call("categorical", &[Input(0)]).scalars_from(1);
}

/// What `pad` puts outside an axis. The runtime's type of this name explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Border {
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

impl std::fmt::Display for Border {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "rt::Border::{self:?}")
    }
}

/// How generated code calls a routine.
#[derive(Clone, Copy)]
pub(crate) struct RoutineCall {
    /// Its name in the runtime's engine.
    pub function: &'static str,
    /// A kernel that is generic is compiled only for the types that a program uses.
    pub types: &'static [TypeArgument],
    /// The inputs from this position on are passed as plain numbers, and the others as `&Array`.
    pub first_scalar: usize,
    pub results: Results,
    /// Whether the inputs after the first are passed as one Rust array, and the `Out`s as another.
    pub takes_lists: bool,
    /// What it needs of its data, if it checks that itself. It then runs even if its results are unused.
    pub demand: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TypeArgument {
    /// The element type of this input.
    Input(usize),
    /// The element type of this output.
    Output(usize),
    /// The number of outputs. The routine then returns an array of them, even of one.
    OutputCount,
}

/// Who allocates the results of a routine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Results {
    /// Their shapes are known before the call, so it is given an `Out` for each.
    SizedByCaller,
    SizedByData,
}

fn call(function: &'static str, types: &'static [TypeArgument]) -> RoutineCall {
    let (first_scalar, results) = (usize::MAX, Results::SizedByCaller);
    RoutineCall { function, types, first_scalar, results, takes_lists: false, demand: None }
}

impl RoutineCall {
    fn scalars_from(self, first_scalar: usize) -> Self {
        Self { first_scalar, ..self }
    }

    fn results(self, results: Results) -> Self {
        Self { results, ..self }
    }

    fn with_lists(self) -> Self {
        Self { takes_lists: true, ..self }
    }

    fn demands(self, demand: &'static str) -> Self {
        Self { demand: Some(demand), ..self }
    }
}
