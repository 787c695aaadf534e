//! Runs the code that `help:` lines offer, against what the mistaken code means in its own library.
#![allow(unused_variables)]

use serde_json::{Value, json};
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use std::f64::consts::{E, FRAC_PI_3, FRAC_PI_4, FRAC_PI_6, LN_2, PI};

/// Each group is `{ statements } { rows }`, and a row is `"mistake" => (recipe) => value;`, where
/// the value is JSON. A block after the recipe goes on from its result, `r`.
macro_rules! recipes {
    ($($setup:tt { $($mistake:literal => $recipe:tt $({ $($then:tt)* })? => $value:tt;)* })*) => {
        const TESTED: &[&str] = &[$($(stringify!($recipe),)*)*];

        #[test]
        fn each_recipe_is_offered_and_gives_the_numbers_that_were_meant() {
            let failures: Vec<_> = [$($({
                recipes!(@function $setup $recipe { $($($then)*)? });
                let offered = is_offered(stringify!($setup), $mistake, stringify!($recipe));
                let result = f(&mut StdRng::seed_from_u64(0)).map_err(|error| error.to_string());
                let checked = offered.and(result).and_then(|(shape, values)| {
                    compare(&shape.to_vec(), &values.to_vec(), &json!($value))
                });
                checked.map_err(|cause| format!("{}: {cause}", $mistake))
            },)*)*].into_iter().filter_map(Result::err).collect();
            assert!(failures.is_empty(), "{}", failures.join("\n"));
        }
    };
    (@function $setup:tt $recipe:tt {}) => { recipes!(@function $setup $recipe { r }) };
    (@function { $($setup:tt)* } $recipe:tt $then:tt) => {
        graph! {
            fn f(rng: &mut Rng) -> (i64[?], f64[?]) {
                $($setup)*
                let r = $recipe;
                let result = $then as f64;
                (shape(result), reshape(result, [-1]))
            }
        }
    };
}

fn squeezed(code: &str) -> String {
    code.split_whitespace().collect()
}

fn quoted_code(text: &str) -> impl Iterator<Item = String> {
    text.split('`').skip(1).step_by(2).map(squeezed)
}

/// Whether the error for `mistake` quotes `recipe`, which is given in parentheses.
fn is_offered(setup: &str, mistake: &str, recipe: &str) -> Result<(), String> {
    let setup = &setup[1..setup.len() - 1];
    let block = format!("[] shapewise {{ fn f(rng: &mut Rng) -> _ {{ {setup} {mistake} }} }}");
    let output = shapewise_compiler::compile(block.parse().unwrap()).to_string();
    let help = output.split_once("help: ").ok_or("it gets no help")?.1.replace("\\\"", "\"");
    let is_quoted = quoted_code(&help).any(|code| format!("({code})") == squeezed(recipe));
    is_quoted.then_some(()).ok_or_else(|| format!("{recipe} is not in {help:.300}"))
}

fn compare(shape: &[i64], values: &[f64], expected: &Value) -> Result<(), String> {
    fn flat(value: &Value) -> Vec<f64> {
        match value.as_array() {
            Some(rows) => rows.iter().flat_map(flat).collect(),
            None => vec![value.as_f64().unwrap()],
        }
    }
    let levels = std::iter::successors(expected.as_array(), |rows| rows[0].as_array());
    let is_right = levels.map(|rows| rows.len() as i64).eq(shape.iter().copied())
        && values.iter().zip(flat(expected)).all(|(a, b)| (a - b).abs() <= 2e-6 * b.abs().max(1.0));
    is_right.then_some(()).ok_or_else(|| format!("{shape:?} {values:?} is not {expected}"))
}

#[test]
fn every_recipe_of_the_tables_is_run() {
    let tested: Vec<_> = TESTED.iter().map(|recipe| squeezed(recipe)).collect();
    // A name or an attribute is not an expression that could be run.
    let is_name = |code: &str| {
        code.chars().all(|c| c.is_alphanumeric() || c == '_') || code.starts_with("#[")
    };
    let untested: Vec<_> = shapewise_compiler::recipes()
        .flat_map(quoted_code)
        .filter(|code| !is_name(code) && !tested.contains(&format!("({code})")))
        .collect();
    assert_eq!(untested, [""; 0]);
}

fn softplus(x: f64) -> f64 {
    x.exp().ln_1p()
}

recipes! {
    { let (a, b, axis) = ([1, 2], [3, 4], 0); } {
        "pack()" => (stack([a, b])) => [[1, 2], [3, 4]];
        "vstack()" => (stack([a, b])) => [[1, 2], [3, 4]];
        "hstack()" => (concat([a, b], 0)) => [1, 2, 3, 4];
        "column_stack()" => (stack([a, b], 1)) => [[1, 3], [2, 4]];
        "cat()" => (concat([a, b], axis)) => [1, 2, 3, 4];
        "append()" => (concat([a, b], axis)) => [1, 2, 3, 4];
        "outer()" => (einsum("i,j->ij", a, b)) => [[3, 4], [6, 8]];
        "dot()" => (matmul(a, b)) => 11;
        "true_divide()" => (a as f64 / b as f64) => [1.0 / 3.0, 0.5];
        "add()" => (a + b) => [4, 6];
        "sub()" => (a - b) => [-2, -2];
        "mul()" => (a * b) => [3, 8];
        "power()" => (pow(a, b)) => [1, 16];
    }
    { let (a, b) = ([[1, 2]], [[3, 4]]); } {
        "vstack()" => (concat([a, b], 0)) => [[1, 2], [3, 4]];
        "hstack()" => (concat([a, b], 1)) => [[1, 2, 3, 4]];
        "dstack()" => (stack([a, b], 2)) => [[[1, 3], [2, 4]]];
        "matmul(a, b)" => (matmul(a, transpose(b))) => [[11]];
        "matmul(a, b)" => (matmul(transpose(a), b)) => [[3, 4], [6, 8]];
    }
    { let (a, b) = ([[[1, 2]]], [[[3, 4]]]); } {
        "dstack()" => (concat([a, b], 2)) => [[[1, 2, 3, 4]]];
    }
    { let (a, b) = ([[[1, 2], [3, 4]]], [[[1], [10]], [[100], [1000]]]); } {
        "tensordot()" => (einsum("ijk,jkl->il", a, b)) => [[4321]];
    }
    { let (x, axis, perm, a, b) = ([[[1, 2, 3], [4, 5, 6]]], 1, [2, 0, 1], 0, 1); let dims = [3, 2]; } {
        "unbind()" => (unstack(x, axis)) { r.1 } => [[4, 5, 6]];
        "view()" => (reshape(x, dims)) => [[1, 2], [3, 4], [5, 6]];
        "flatten()" => (reshape(x, [-1])) => [1, 2, 3, 4, 5, 6];
        "flatten()" => (reshape(x, [len(x), -1])) => [[1, 2, 3, 4, 5, 6]];
        "permute()" => (transpose(x, perm)) => [[[1, 4]], [[2, 5]], [[3, 6]]];
        "x.T" => (transpose(x)) => [[[1], [4]], [[2], [5]], [[3], [6]]];
        "x.mT" => (swap_axes(x, -1, -2)) => [[[1, 4], [2, 5], [3, 6]]];
        "x.transpose(0, 1)" => (swap_axes(x, a, b)) => [[[1, 2, 3]], [[4, 5, 6]]];
        "moveaxis()" => (transpose(x, [1, 2, 0])) => [[[1], [2], [3]], [[4], [5], [6]]];
        "unsqueeze()" => (expand_dims(x, axis)) => [[[[1, 2, 3], [4, 5, 6]]]];
        "flip()" => (reverse(x, axis)) => [[[4, 5, 6], [1, 2, 3]]];
        "numel()" => (size(x)) => 6;
        "dim()" => (rank(x)) => 3;
        "dim()" => (shape(x)) => [1, 2, 3];
        "x.size(1)" => (shape(x)[axis]) => 2;
        "is_empty()" => (size(x) == 0) => 0;
    }
    { let (x, axis, ids, count) = ([[1, 5, 3], [4, 0, 6]], 1, [2, 0], 3); let (start, stop, length) = (1, 2, 2); } {
        "chunk()" => (split(x, count, axis)) { r.2 } => [[3], [6]];
        "x.split(1, dim = 1)" => (split(x, count, axis)) { r.0 } => [[1], [4]];
        "x[.., ids as i64]" => (gather(x, ids, axis)) => [[3, 1], [6, 4]];
        "take()" => (gather(reshape(x, [-1]), ids)) => [3, 1];
        "slice()" => (x[.., start..stop]) => [[5], [0]];
        "narrow()" => (x[.., start..start + length]) => [[5, 3], [0, 6]];
        "amax()" => (max(x, axis = axis)) => [5, 6];
        "amin()" => (min(x, axis = axis)) => [1, 0];
        "count_nonzero()" => (sum(x as bool as i64, axis)) => [3, 2];
        "x.max(1)" => (max(x, axis = 1)) => [5, 6];
        "min(x, -1)" => (min(x, axis = -1)) => [1, 0];
        "max(x, 4)" => (maximum(x, 4)) => [[4, 5, 4], [4, 4, 6]];
        "split(x, size = 1)" => (split(x, count, axis)) { r.1 } => [[5], [0]];
        "np.mean(x)" => (mean(x as f64)) => (19.0 / 6.0);
    }
    { let (x, ids, axis) = ([[1, 2], [3, 4]], [[1], [0]], 1); let (rows, columns, k, values) = ([0, 1], [1, 1], 1, [[8], [9]]); } {
        "x.gather(dim = 1, index = ids)" => (take_along_axis(x, ids, axis)) => [[2], [3]];
        "x.gather(1, ids)" => (take_along_axis(x, ids, axis)) => [[2], [3]];
        "x[rows as i64, columns as i64]" => (gather_nd(x, stack([rows, columns], -1))) => [2, 4];
        "diagonal()" => (diag(x, k)) => [2];
        "diagflat()" => (diag(reshape(x, [-1]))) { r[2] } => [0, 0, 3, 0];
        "put_along_axis()" => (reshape(scatter(reshape(x, [-1]), take_along_axis(reshape(range(size(x)), shape(x)), ids, 1), values), shape(x))) => [[1, 8], [9, 4]];
        "x.scatter(1, ids as i64, values as i64)" => (reshape(scatter(reshape(x, [-1]), take_along_axis(reshape(range(size(x)), shape(x)), ids, 1), values), shape(x))) => [[1, 8], [9, 4]];
    }
    { let (x, counts, axis, dims) = ([3, 1, 3], 2, 0, [2, 3]); } {
        "expand()" => (broadcast_to(x, dims)) => [[3, 1, 3], [3, 1, 3]];
        "repeat_interleave()" => (repeat(x, counts, axis)) => [3, 3, 1, 1, 3, 3];
        "np.repeat(x, 2)" => (repeat(reshape(x, [-1]), counts)) => [3, 3, 1, 1, 3, 3];
        "np.unique(x)" => (sort(unique(x).0)) => [1, 3];
        "np.split(x, [2])" => (split(x, [2, 1])) { r.0 } => [3, 1];
    }
    { let (x, ids, rows, count) = ([[1], [2], [3]], [2, 0, 2], [[10], [20], [30]], 3); let table = x; } {
        "index_copy()" => (scatter(x, ids, rows)) => [[20], [2], [30]];
        "index_add()" => (scatter_add(x, ids, rows)) => [[21], [2], [43]];
        "segment_sum()" => (unsorted_segment_sum(x, ids, count)) => [[2], [0], [4]];
        "embedding()" => (embedding_lookup(table, ids)) => [[3], [1], [3]];
    }
    { let (x, mask, value) = ([1, 2], [true, false], 9); let (condition, a, b) = (mask, x, 0); } {
        "r#where()" => (select(condition, a, b)) => [1, 0];
        "masked_fill()" => (select(mask, value, x)) => [9, 2];
        "masked_select()" => (boolean_mask(x, mask)) => [1];
        "gather(x, mask)" => (nonzero(mask)) => [[0]];
        "sum(mask) / 2" => (mask as f32) { sum(r) / 2 } => 0.5;
        "sum(mask)" => (mask as i64) { sum(r) } => 1;
        "full_like()" => (zeros_like(x) + value) => [9, 9];
    }
    { let (sorted, values) = ([1, 3, 3], [3, 0, 4]); } {
        "bucketize()" => (searchsorted(sorted, values)) => [1, 0, 3];
        "digitize()" => (searchsorted(sorted, values, side = "right")) => [3, 0, 3];
    }
    { let (start, stop, step, dims, value) = (1, 7, 2, [2], 0.5); } {
        "arange()" => (range(start, stop, step)) => [1, 3, 5];
        "full()" => (fill(dims, value)) => [0.5, 0.5];
        "tensor()" => ([1.0, 2.0]) => [1, 2];
    }
    // The means of 100,000 draws are within 0.05 by over five standard deviations.
    { let (dims, low, high, mean, std) = ([100000], 2, 6, 5, 2); let (n, p, alpha, scale, keep_prob) = (5, 0.3, 0.5, 4.0, 0.8); } {
        "rand()" => (random_uniform(rng, dims)) { round(r.mean() * 10) } => 5;
        "uniform()" => (random_uniform(rng, dims, low, high)) { round(r.mean() * 10) } => 40;
        "randint()" => (random_uniform(rng, dims, low, high, i64)) { [min(r), max(r)] } => [2, 5];
        "randn()" => (random_normal(rng, dims)) { round([r.mean(), r.std()] * 10) } => [0, 10];
        "normal()" => (random_normal(rng, dims, mean, std)) { round([r.mean(), r.std()] * 10) } => [50, 20];
        "randperm()" => (permutation(rng, n)) { sort(r) } => [0, 1, 2, 3, 4];
        "random_uniform(rng, dims, dtype = bool)" => (random_uniform(rng, dims) < p) { round((r as f32).mean() * 10) } => 3;
        "random_gamma(rng, dims, alpha, scale = scale)" => (random_gamma(rng, dims, alpha, 1.0 / scale)) { round(r.mean() * 10) } => 20;
    }
    { let (x, keep_prob) = (ones([100000]), 0.8); } {
        "dropout(rng, x, keep_prob = keep_prob)" => (dropout(rng, x, 1.0 - keep_prob)) { max(r) } => 1.25;
    }
    { let (a, b) = ([-7, 7, 2, 0], [2, -2, 2, 1]); let x = a; } {
        "floor_divide()" => (floor_div(a, b)) => [-4, -4, 1, 0];
        "remainder()" => (floor_mod(a, b)) => [1, -1, 0, 0];
        "fmod()" => (a % b) => [-1, 1, 0, 0];
        "rem_euclid()" => (floor_mod(a, abs(b))) => [1, 1, 0, 0];
        "div_euclid()" => (floor_div(a, abs(b)) * sign(b)) => [-4, -3, 1, 0];
        "equal()" => (a == b) => [0, 0, 1, 0];
        "equal()" => (all(a == b)) => 0;
        "ne()" => (a != b) => [1, 1, 0, 1];
        "lt()" => (a < b) => [1, 0, 0, 1];
        "le()" => (a <= b) => [1, 0, 1, 1];
        "gt()" => (a > b) => [0, 1, 0, 0];
        "ge()" => (a >= b) => [0, 1, 1, 0];
        "logical_and()" => ((a as bool) & (b as bool)) => [1, 1, 1, 0];
        "logical_or()" => ((a as bool) | (b as bool)) => [1, 1, 1, 1];
        "logical_xor()" => ((a as bool) ^ (b as bool)) => [0, 0, 0, 1];
        "logical_not()" => (!(x as bool)) => [0, 0, 0, 1];
    }
    { let (x, low, high, alpha) = ([-1.5, 6.5], 0.0, 1.0, 2.0); } {
        "double()" => (x as f64) => [-1.5, 6.5];
        "float()" => (x as f32) => [-1.5, 6.5];
        "long()" => (x as i64) => [-1, 6];
        "random_normal(rng, [2], dtype = i32)" => (round(x) as i32) => [-2, 6];
        "recip()" => (1.0 / x) => [-2.0 / 3.0, 2.0 / 13.0];
        "neg()" => (-x) => [1.5, -6.5];
        "fabs()" => (abs(x)) => [1.5, 6.5];
        "rint()" => (round(x)) => [-2, 6];
        "trunc()" => (select(x < 0.0, ceil(x), floor(x))) => [-1, 6];
        "clamp()" => (clip(x, low, high)) => [0, 1];
        "clamp_min()" => (maximum(x, low)) => [0, 6.5];
        "clamp_max()" => (minimum(x, high)) => [-1.5, 1];
        "diag_embed()" => (select(eye(shape(x)[-1]) == 1.0, expand_dims(x, -1), 0.0)) => [[-1.5, 0], [0, 6.5]];
        "elu()" => (select(x > 0.0, x, alpha * expm1(minimum(x, 0.0)))) => [2.0 * (-1.5f64).exp_m1(), 6.5];
        "relu6()" => (clip(x, 0.0, 6.0)) => [0, 6];
        "hardswish()" => (x * clip(x + 3.0, 0.0, 6.0) / 6.0) => [-0.375, 6.5];
    }
    { let (x, low, high) = ([0, 9], 5, 3); } {
        "clamp()" => (minimum(maximum(x, low), high)) => [3, 3];
    }
    { let x = [0.5] as f32; let (a, b) = (x, -x); } {
        "div()" => (a / b) => [-1];
        "ln()" => (log(x)) => [-LN_2];
        "ln_1p()" => (log1p(x)) => [1.5f64.ln()];
        "exp2()" => (pow(2.0, x)) => [2f64.sqrt()];
        "logaddexp()" => (logsumexp(stack([a, b]), 0)) => [(E + 1.0).ln() - 0.5];
        "arcsin()" => (asin(x)) => [FRAC_PI_6];
        "arccos()" => (acos(x)) => [FRAC_PI_3];
        "arctan()" => (atan(x)) => [0.5f64.atan()];
        "arcsinh()" => (asinh(x)) => [0.5f64.asinh()];
        "arccosh()" => (acosh(x)) { is_nan(r) } => [1];
        "arctanh()" => (atanh(x)) => [0.5f64.atanh()];
        "gammaln()" => (lgamma(x)) => [PI.ln() / 2.0];
        "psi()" => (digamma(x)) => [-1.9635100260214235];
        "arctan2()" => (atan2(a, b)) => [3.0 * FRAC_PI_4];
        "expit()" => (sigmoid(x)) => [1.0 / (1.0 + E.powf(-0.5))];
        "swish()" => (silu(x)) => [0.5 / (1.0 + E.powf(-0.5))];
        "log_sigmoid()" => (-softplus(-x)) => [(1.0 / (1.0 + E.powf(-0.5))).ln()];
        "mish()" => (x * tanh(softplus(x))) => [0.5 * softplus(0.5).tanh()];
        "detach()" => (stop_gradient(x)) { grad(sum(r * x), x) } => [0.5];
        "grad(sum(floor(x)), x)" => (x + stop_gradient(floor(x) - x)) { [r, grad(sum(r), x)] } => [[0], [1]];
    }
    { let wrt = [3.0] as f32; let loss = sum(wrt * wrt); } {
        "backward()" => (grad(loss, wrt)) => [6];
    }
    { let x = [f64::NEG_INFINITY, f64::NAN, f64::MAX]; } {
        "isinf()" => (!is_finite(x) & !is_nan(x)) => [1, 0, 0];
    }
    { let (x, axis) = ([[1.0, f64::NAN, 4.0], [2.0, 3.0, 7.0]], 1); } {
        "nanmax()" => (max(boolean_mask(x, !is_nan(x)))) => 7;
        "nanmin()" => (min(boolean_mask(x, !is_nan(x)))) => 1;
    }
    { let (x, axis) = ([[4.0, 3.0], [0.0, 8.0]], 1); let (weight, bias) = ([[1.0, 10.0]], [0.5]); let (q, bins, low, high) = (25, 2, 0, 6); } {
        "median()" => (quantile(x, 0.5, axis)) => [3.5, 4];
        "median()" => (quantile(x, 0.5, axis, method = "lower")) => [3, 0];
        "percentile()" => (quantile(x, q / 100.0, axis)) => [3.25, 2];
        "histc()" => (histogram(x, bins, (low, high)).0) => [1, 2];
        "norm()" => ({ let s = sum(square(x)); sqrt(select(s == 0.0, 0.0, s)) }) => (89f64.sqrt());
        "normalize()" => (x * rsqrt(maximum(sum(square(x), axis, true), 1e-24))) => [[0.8, 0.6], [0, 1]];
        "reduce_variance()" => (var(x, axis)) => [0.25, 16];
        "var(x, correction = 1)" => (var(x, axis, ddof = 1)) => [0.5, 32];
        "x.std(dim = 1)" => (std(x, axis, ddof = 1)) => [0.5f64.sqrt(), 32f64.sqrt()];
        "cov()" => ({ let d = x - mean(x, 1, true); let t = dtype(x); matmul(d, transpose(d)) / (shape(x)[1] - 1) as t }) => [[0.5, -4], [-4, 32]];
        "softmin()" => (softmax(-x, axis)) { r[0] } => [1.0 / (1.0 + E), E / (1.0 + E)];
    }
    // At a zero vector, PyTorch's `norm` has the gradient 0, and its `normalize` is `x / 1e-12`.
    { let (x, axis) = ([[0.0, 0.0], [3.0, 4.0]] as f32, 1); } {
        "norm()" => (sum(square(x), axis)) { let n = sqrt(select(r == 0.0, 0.0, r)); concat([[n], grad(sum(n), x)]) } => [[0, 5], [0, 0], [0.6, 0.8]];
        "normalize()" => (x * rsqrt(maximum(sum(square(x), axis, true), 1e-24))) { grad(sum(r), x) } => [[1e12, 1e12], [0.032, -0.024]];
    }
    { let x = [0.0, 0.0] as f32; } {
        "norm()" => ({ let s = sum(square(x)); sqrt(select(s == 0.0, 0.0, s)) }) { grad(r, x) } => [0, 0];
    }
    { let (x, dims, multiples, n) = ([[[[0.0, 4.0]]]], [1, 4], [1, 1, 1, 2], 2); let size = [1, 2]; } {
        "interpolate()" => (resize(x, dims)) => [[[[0, 1, 3, 4]]]];
        "upsample()" => (resize(x, dims, method = nearest)) => [[[[0, 0, 4, 4]]]];
        "max_pool()" => (max_pool2d(x, size)) => [[[[4]]]];
        "avg_pool()" => (avg_pool2d(x, size)) => [[[[2]]]];
        "x.repeat(1, 1, 1, 2)" => (tile(x, multiples)) => [[[[0, 4, 0, 4]]]];
        "identity()" => (eye(n)) => [[1, 0], [0, 1]];
    }
    { let a = [[2.0f64, 1.0], [1.0, 3.0]]; } {
        "inverse()" => (solve(a, eye(shape(a)[-1], dtype(a)))) => [[0.6, -0.2], [-0.2, 0.4]];
        "logdet()" => (2.0 * sum(log(diag(cholesky(a))))) => (5f64.ln());
    }
    { let (l, b) = ([[2.0, 0.0], [1.0, 3.0]], [8.0, 22.0]); } {
        "cho_solve()" => (solve(transpose(l), solve(l, b))) => [1, 2];
    }
    { let (a, b) = ([1.0, 2.0, 3.0], [1.0, 10.0]); } {
        "convolve()" => (conv1d(reshape(a, [1, 1, -1]), reshape(reverse(b, 0), [1, 1, -1]), padding = len(b) - 1)[0, 0]) => [1, 12, 23, 30];
        "correlate()" => (conv1d(reshape(a, [1, 1, -1]), reshape(b, [1, 1, -1]))[0, 0]) => [21, 32];
    }
    { let (x, n, d) = ([0, 1, 2, 3, 4], 5, 0.1); } {
        "fftshift()" => (roll(x, len(x) / 2, 0)) => [3, 4, 0, 1, 2];
        "ifftshift()" => (roll(x, -(len(x) / 2), 0)) => [2, 3, 4, 0, 1];
        "fftfreq()" => (((range(n) + n / 2) % n - n / 2) as f64 / (n as f64 * d)) => [0, 2, 4, -4, -2];
        "rfftfreq()" => (range(n / 2 + 1) as f64 / (n as f64 * d)) => [0, 2, 4];
    }
    { let x = [1.0, 2.0] as f32; let (y, v) = (x * x[0], 10.0 * x); } {
        "jacfwd()" => (jacobian(y, x)) => [[2, 0], [2, 1]];
        "vjp()" => (grad(sum(y * stop_gradient(v)), x)) => [60, 20];
    }
    { let (a, b) = ([1.0, 2.0, 3.0], [4.0, 6.0, 5.0]); } {
        "mse_loss()" => (mean(square(a - b))) => (29.0 / 3.0);
        "l1_loss()" => (mean(abs(a - b))) => 3;
    }
    { let (x, eps) = ([[[[0.0, 8.0]], [[1.0, 1.0]]]], 9.0); } {
        "instance_norm()" => ((x - mean(x as f64, [2, 3], true) as f32) * rsqrt(var(x, [2, 3], true) + eps)) => [[[[-0.8, 0.8]], [[0, 0]]]];
    }
    { let (x, w) = ([[[1.0, 2.0]]], [[[1.0, 10.0]]]); } {
        "conv1d_transpose()" => (conv_transpose1d(x, w)) => [[[1, 12, 20]]];
    }
    { let (x, w, p) = ([[[[1.0, 2.0]]]], [[[[1.0, 10.0]]]], [[0.0, 5.0], [0.5, 0.0]]); } {
        "conv2d_transpose()" => (conv_transpose2d(x, w)) => [[[[1, 12, 20]]]];
        "multinomial()" => (categorical(rng, log(p))) => [1, 0];
    }
    // The chances are 1/4 and 3/4 as classes, and 1/2 and 3/4 one by one.
    { let (logits, labels) = (log([[1.0, 3.0]]), [[0.25, 0.75]]); } {
        "softmax_cross_entropy()" => (cross_entropy(logits, labels)) => [-0.25 * 0.25f64.ln() - 0.75 * 0.75f64.ln()];
        "sigmoid_binary_cross_entropy()" => (binary_cross_entropy(logits, labels)) => [[LN_2, -0.25 * 0.25f64.ln() - 0.75 * 0.75f64.ln()]];
        "F.binary_cross_entropy(logits, labels)" => (binary_cross_entropy(logits, labels, reduction = "mean")) => ((LN_2 - 0.25 * 0.25f64.ln() - 0.75 * 0.75f64.ln()) / 2.0);
    }
    { let (logits, labels) = (log([[1.0f32, 3.0]]), [[0i64, 1]]); } {
        "cross_entropy(logits, labels)" => (cross_entropy(logits, labels as f32)) => [-0.75f64.ln()];
        "cross_entropy(logits, labels)" => (binary_cross_entropy(logits, labels)) => [[LN_2, -0.75f64.ln()]];
    }
    { let (x, labels) = (log([[0.5, 0.5], [0.75, 0.25]]), [0, 1]); let logits = x; } {
        "nll_loss()" => (-mean(take_along_axis(x, expand_dims(labels, 1), 1))) => (1.5 * LN_2);
        "F.cross_entropy(logits, labels)" => (cross_entropy(logits, labels, ignore_index = -100, reduction = "mean")) => (1.5 * LN_2);
    }
    { let (q, v) = (ones([2, 1]), [[10.0], [20.0]]); let (k, mask) = (q, [[0.0, f32::NEG_INFINITY], [0.0, 0.0]]); } {
        "attention(q, k, v, mask)" => (mask == 0) { attention(q, k, v, r) } => [[10], [15]];
        "scaled_dot_product_attention()" => (attention(q, k, v)) => [[15], [15]];
        "attention(q, k, v, is_causal = true)" => (attention(q, k, v, causal = true)) => [[10], [15]];
    }
    { let (q, k, v, mask) = (ones([1, 1]), ones([2, 1]), [[10.0], [20.0]], [0, 1]); } {
        "attention(q, k, v, mask)" => (mask == 1) { attention(q, k, v, r) } => [[20]];
        "select(mask, 1, 2)" => (mask != 0) => [0, 1];
        "attention(q, k, v, is_causal = true)" => (attention(q, k, v, mask = tril(ones([shape(q)[-2], shape(k)[-2]])) == 1.0)) => [[10]];
    }
    { let (x, w) = ([[[[1.0, 2.0]]]], [[[[1.0], [10.0]], [[100.0], [1000.0]]]]); } {
        "conv2d(x, w)" => (transpose(x, [0, 3, 1, 2])) => [[[[1]], [[2]]]];
        "conv2d(x, w)" => (transpose(w, [3, 2, 0, 1])) => [[[[1, 100]], [[10, 1000]]]];
    }
    { let (a, b, x, y) = ([200u8], [-100i8], [1.5f64], [3]); } {
        "a + b" => (a as i16) { r + b as i16 } => [100];
        "a + x" => (a as f64) { r + x } => [201.5];
        "a / 2.5" => (a as f32) { r / 2.5 } => [80];
        "pow(x, 1 / 2)" => (1.0 / 2.0) => 0.5;
        "y as dtype(x)" => ({ let t = dtype(x); y as t }) { r * x } => [4.5];
    }
    { let (x, m) = (ones([2, 3, 3]), [1.0f32, 2.0]); } {
        "x * m" => (expand_dims(expand_dims(m, -1), -1)) { sum(x * r, [1, 2]) } => [9, 18];
    }
    { let (option, fallback, x) = (Some(3), 4, 7); let mut list: Vec<i64> = [5, 6]; } {
        "unwrap_or()" => (if let Some(x) = option { x } else { fallback }) => 3;
        "is_none()" => (!is_some(option)) => 0;
        "is_empty()" => (len(list) == 0) => 0;
        "first()" => (list[0]) => 5;
        "last()" => (list[-1]) => 6;
        "append()" => (list.push(x)) { stack(list) } => [5, 6, 7];
    }
}
