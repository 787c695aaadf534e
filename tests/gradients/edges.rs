//! What differences cannot show: extremes, randomness, types and the parts that get zeros.

use shapewise::Error;
use shapewise::half::f16;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    fn of_large_logits<C>(logits: f32[1, C]) -> f32[1, C] {
        let loss =
            sum(cross_entropy(logits, [0])) + logsumexp(logits) + sum(square(softmax(logits)));
        grad(loss, logits)
    }

    fn of_masked_rows<T>(x: f32[T, 2], mask: bool[T, T]) -> f32[T, 2] {
        grad(sum(attention(x, x, x, mask)), x)
    }

    fn of_unselected<N>(x: f32[N]) -> f32[N] {
        let is_positive = x > 0.0;
        grad(sum(select(is_positive, log(select(is_positive, x, 1.0)), pow(x, 0.0))), x)
    }

    fn of_dropout<N>(rng: &mut Rng, x: f32[N], passes: usize) -> (f32[N], f32[N]) {
        let mut h = x;
        for _ in 0..passes {
            h = dropout(rng, h, 0.5);
        }
        (h, grad(sum(h), x))
    }

    fn of_noise(rng: &mut Rng, centre: f64, spread: f64) -> (f64, (f64, f64)) {
        let normal = random_normal(rng, [3], centre, spread, f64);
        let loss = sum(normal + random_uniform(rng, [3], centre, centre + spread, f64));
        (loss, grad(loss, (centre, spread)))
    }

    struct Part {
        weight: f32[?],
        half: f16[2],
        steps: i64,
    }

    struct Model {
        parts: Vec<Part>,
        frozen: f32[2],
        extra: Option<f32[2]>,
    }

    fn of_model(model: &Model, used: usize) -> Model {
        let mut total = sum(stop_gradient(model.frozen));
        for i in 0..used {
            let part = model.parts[i];
            total += sum(square(part.weight)) * part.half[1] as f32 * part.steps as f32;
        }
        grad(total, model)
    }

    /// A loop that could change `pair.0` gives it another name, which must not hide what came before.
    fn of_unchanged(x: f32) -> f32 {
        let mut pair = (x, 0.0);
        let before = pair.0 * 5.0;
        for _ in 0..2 {
            pair.1 += grad(before + pair.0, pair.0);
        }
        pair.1
    }

    fn of_pool<H, W>(x: f32[H, W]) -> (f32[H, W], f32[H, W]) {
        let h = relu(x);
        grad(sum(max_pool2d(h, 2)), (x, h))
    }

    fn of_pool_in_a_branch(x: f32[2, 2], pools: bool) -> f32[2, 2] {
        let h = relu(x);
        grad(if pools { sum(max_pool2d(h, 2)) } else { sum(h) }, x)
    }

    fn of_neighbours_in_a_loop(x: f32[2, 3], passes: usize) -> f32[2, 3] {
        let (left, right) = (x[.., 0..2], x[.., 1..3]);
        let mut loss = 0.0;
        for _ in 0..passes {
            loss += sum(maximum(left, right));
        }
        grad(loss, x)
    }

    fn of_no_rows<N>(x: f32[N, 3], w: f32[3, 2]) -> (f32[N, 3], f32[3, 2]) {
        grad(sum(softmax(matmul(x, w))), (x, w))
    }
}

#[test]
fn gradients_stay_finite() -> Result<(), Error> {
    assert_eq!(of_large_logits(&[[-1e4, 1e4, f32::NEG_INFINITY]])?.to_vec(), [-1.0, 2.0, 0.0]);
    let masked = of_masked_rows(&[[1.0, 2.0], [3.0, 4.0]], &[[true, false], [false, false]])?;
    assert!(masked.as_slice().iter().zip([1.0, 1.0, 0.0, 0.0]).all(|(a, b)| (a - b).abs() < 1e-5));
    assert_eq!(of_unselected(&[-1.0, 0.0, 2.0])?.to_vec(), [0.0, 0.0, 0.5]);
    Ok(())
}

#[test]
fn the_backward_pass_sees_the_same_random_numbers() -> Result<(), Error> {
    let rng = &mut StdRng::seed_from_u64(0);
    let (kept, gradient) = of_dropout(rng, &[1.0; 400], 2)?;
    assert_eq!(kept, gradient);
    assert!(kept.as_slice().contains(&0.0) && kept.as_slice().contains(&4.0));
    let (loss, (by_centre, by_spread)) = of_noise(rng, 2.0, 3.0)?;
    assert!((by_centre - 6.0).abs() < 1e-12 && (12.0 + 3.0 * by_spread - loss).abs() < 1e-12);
    Ok(())
}

#[test]
fn a_gradient_has_the_structure_and_types_of_its_model() -> Result<(), Error> {
    let half =
        |values: [f32; 2]| Tensor::from_vec([2], values.map(f16::from_f32).to_vec()).unwrap();
    let part = |len| Part {
        weight: Tensor::from_fn([len], |_| 3.0).unwrap(),
        half: half([1.0, 0.5]),
        steps: 2,
    };
    let extra = Some(tensor![1.0, 1.0]);
    let grads =
        of_model(&Model { parts: vec![part(2), part(3)], frozen: tensor![1.0, 2.0], extra }, 1)?;
    let fields = |part: &Part| (part.weight.to_vec(), part.half.clone(), part.steps);
    assert_eq!(fields(&grads.parts[0]), (vec![6.0; 2], half([0.0, 36.0]), 0));
    assert_eq!(fields(&grads.parts[1]), (vec![0.0; 3], half([0.0, 0.0]), 0));
    assert_eq!((grads.frozen, grads.extra), (tensor![0.0, 0.0], Some(tensor![0.0, 0.0])));
    Ok(())
}

#[test]
fn a_gradient_in_a_loop_goes_back_to_before_it() {
    assert_eq!(of_unchanged(1.0).unwrap(), 12.0);
}

#[test]
fn a_tie_in_a_pool_goes_to_the_first_of_the_window() -> Result<(), Error> {
    let (dx, dh) = of_pool(&[[1.0, 1.0, 0.0, 2.0, -1.0, 0.0], [1.0, 1.0, 2.0, 2.0, 0.0, -1.0]])?;
    assert_eq!(dx, tensor![[1.0, 0.0, 0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]);
    assert_eq!(dh, tensor![[1.0, 0.0, 0.0, 1.0, 1.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]);
    Ok(())
}

#[test]
fn a_pool_reaches_what_was_made_before_its_branch_or_loop() -> Result<(), Error> {
    let x = [[1.0, -2.0], [4.0, 3.0]];
    assert_eq!(of_pool_in_a_branch(&x, true)?, tensor![[0.0, 0.0], [1.0, 0.0]]);
    assert_eq!(of_pool_in_a_branch(&x, false)?, tensor![[1.0, 0.0], [1.0, 1.0]]);
    let dx = of_neighbours_in_a_loop(&[[1.0, 2.0, 0.0], [4.0, 3.0, 5.0]], 2)?;
    assert_eq!(dx, tensor![[0.0, 4.0, 0.0], [2.0, 0.0, 2.0]]);
    Ok(())
}

#[test]
fn an_empty_batch_gives_zeros() -> Result<(), Error> {
    let (dx, dw) = of_no_rows(&Tensor::<f32, shape![?, 3]>::zeros([0, 3])?, &[[1.0; 2]; 3])?;
    assert_eq!((dx.shape(), dw.to_vec()), ([0, 3], vec![0.0; 6]));
    Ok(())
}

#[test]
fn what_has_no_gradient_does_not_compile() {
    trybuild::TestCases::new().compile_fail("ui-tests/gradients/*.rs");
}
