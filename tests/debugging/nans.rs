//! `#[find_nan]`.

use crate::lines::line_of;
use shapewise::{Error, ErrorKind, prelude::*};

graph! {
    use shapewise::nn::{LayerNorm, Linear};

    #[find_nan]
    fn forward<N>(x: f32[N], y: f32[N]) -> f32 {
        let root = sqrt(x); // <sqrt>
        let ratio = root / y; // <ratio>
        sum(ratio as f16 as f32) // <cast>
    }

    #[find_nan]
    fn norm_slope<N>(x: f32[N]) -> f32[N] {
        let mut total = 0.0;
        for _ in 0..2 {
            total += sqrt(sum(square(x))); // <norm>
        }
        grad(total, x)
    }

    fn plain<N>(x: f32[N]) -> f32[N] {
        log(x) // <plain>
    }

    #[find_nan]
    fn marked<N>(x: f32[N]) -> f32[N] {
        sqrt(plain(x)) // <marked>
    }

    fn outer<N>(x: f32[N], y: f32[N]) -> _ {
        (plain(y), grad(sum(marked(x)), x))
    }

    /// It is too long to inline where it is called twice.
    fn long(x: f32) -> f32 {
        let mut h = log(x); // <long>
        for step in [(1, 1); 220] {
            h = h * step.0 as f32;
        }
        h
    }

    #[find_nan]
    fn marked_long(x: f32) -> f32 {
        long(x) + long(x)
    }
    fn both_long(x: f32, y: f32) -> f32 {
        long(x) + long(x) + marked_long(y)
    }

    struct Net {
        layers: Vec<Linear<2, 2>>,
    }

    #[find_nan]
    fn net(model: &Net, x: f32[2]) -> f32[2] {
        // <net>
        let mut h = x;
        for layer in &model.layers {
            h = layer.forward(h); // <layer>
        }
        h
    }

    #[find_nan]
    fn any_tree<M: Tree>(tree: &M) -> M {
        zeros_like(tree)
    }

    /// Each of these has an infinity or a NaN inside, or is given one on purpose.
    fn masked<T>(x: f32[T, 4], mask: bool[T, T], norm: &LayerNorm<4>) -> f32 {
        let scores = select(mask | (eye(T) > 0.0), matmul(x, transpose(x)), f32::NEG_INFINITY);
        let mut h = matmul(softmax(scores * 0.5), x);
        for _ in 0..2 {
            h = norm.forward(h + attention(h, h, h, mask, causal = true));
        }
        let pooled = max_pool2d(reshape(h, [1, 1, T, 4]), 2, 1, 1);
        sum(gelu(h))
            + sum(pooled)
            + sum(logsumexp(scores, 1))
            + prod(x[0])
            + sum(pow(x, 2.0))
            + sum(cross_entropy(scores, range(T)))
            + sum(softplus(x * 200.0))
    }

    fn masked_slope<T>(x: f32[T, 4], mask: bool[T, T], norm: &LayerNorm<4>) -> f32[T, 4] {
        grad(masked(x, mask, norm), x)
    }

    #[find_nan]
    fn watched_slope<T>(x: f32[T, 4], mask: bool[T, T], norm: &LayerNorm<4>) -> f32[T, 4] {
        masked_slope(x, mask, norm)
    }
}

#[track_caller]
fn assert_found<T>(result: Result<T, Error>, message: &str, mark: &str) {
    let error = result.err().expect("an error");
    assert!(error.to_string().contains(message), "{error}");
    assert_eq!(
        (error.kind(), error.location()),
        (ErrorKind::Value, Some((file!(), line_of!(mark))))
    );
}

#[test]
fn the_first_operation_to_make_one_is_named() {
    assert_eq!(forward(&[4.0, 9.0], &[2.0, 1.0]), Ok(4.0));
    assert_found(forward(&[4.0, -9.0], &[0.0, 1.0]), "`sqrt` makes a NaN", "sqrt");
    assert_found(forward(&[4.0, 9.0], &[0.0, 1.0]), "`/` makes an infinity", "ratio");
    assert_found(forward(&[4.0, 0.0], &[0.0, 0.0]), "`/` makes a NaN", "ratio");
    assert_found(forward(&[4.0], &[1e-5]), "`as` makes an infinity", "cast");
}

#[test]
fn an_infinity_that_is_given_is_blamed_only_when_it_becomes_a_nan() {
    assert_eq!(forward(&[f32::INFINITY], &[1.0]), Ok(f32::INFINITY));
    assert_found(forward(&[f32::INFINITY], &[f32::INFINITY]), "`/` makes a NaN", "ratio");
}

#[test]
fn the_backward_pass_is_searched_too() {
    assert_eq!(norm_slope(&[0.0, 4.0]).unwrap(), tensor![0.0, 2.0]);
    assert_found(norm_slope(&[0.0, 0.0]), "the gradient of `sqrt` makes an infinity", "norm");
}

#[test]
fn only_what_the_marked_function_runs_is_checked() {
    assert!(outer(&[2.0], &[-1.0]).unwrap().0.item().is_nan());
    assert_found(outer(&[-1.0], &[1.0]), "`log` makes a NaN", "plain");
    assert_found(outer(&[1.0], &[1.0]), "the gradient of `sqrt` makes an infinity", "marked");

    assert!(explain!(both_long).contains("call: long"));
    assert!(both_long(-1.0, 1.0).unwrap().is_nan());
    assert_found(both_long(1.0, -1.0), "`log` makes a NaN", "long");
}

#[test]
fn a_weight_that_holds_a_nan_is_named() {
    let layer = |bias| shapewise::nn::Linear {
        weight: tensor![[1e30, 0.0], [0.0, 1.0]],
        bias: tensor![0.0, bias],
    };
    let model = Net { layers: vec![layer(0.0), layer(f32::NAN)] };
    let message = "`net` was given a NaN in its argument `model.layers[1].bias`";
    assert_found(net(&model, &[1.0, 1.0]), message, "net");
    assert!(any_tree(&model).unwrap_err().to_string().contains("its argument `tree`"));

    let model = Net { layers: vec![layer(0.0), layer(0.0)] };
    assert_found(net(&model, &[1.0, 1.0]), "`linear` makes an infinity", "layer");
    assert!(any_tree(&model).is_ok());
}

#[test]
fn masks_and_the_inner_steps_of_operations_are_not_blamed() {
    let x = [[0.5, -1.0, 0.0, 2.0], [1.5, 0.25, -0.5, 0.0], [-1.0, 1.0, 0.75, 0.5]];
    let mask = [[false; 3], [true, false, true], [true, true, false]];
    let norm = shapewise::nn::LayerNorm::<U4>::init().unwrap();
    let [expected, found] =
        [masked_slope(&x, &mask, &norm), watched_slope(&x, &mask, &norm)].map(Result::unwrap);
    for (a, b) in expected.as_slice().iter().zip(found.as_slice()) {
        assert!((a - b).abs() <= 1e-4 * a.abs().max(1.0), "{expected} and {found}");
    }
}
