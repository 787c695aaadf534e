//! The three pretrained networks, against what scripts/torch_references.py stored from PyTorch.

#[path = "../../examples/models/bert.rs"]
mod bert;
#[path = "../../examples/models/gpt2.rs"]
mod gpt2;
#[path = "../../examples/models/hub.rs"]
#[allow(dead_code)]
mod hub;
#[path = "../../examples/models/resnet.rs"]
mod resnet;

use shapewise::prelude::*;
use std::sync::LazyLock;

graph! {
    struct Sentences {
        ids: i64[?, ?],
        mask: bool[?, ?],
        vectors: f32[?, 384],
    }
    struct Images {
        usual: f32[1, 1000],
        odd: f32[2, 1000],
    }
    struct Texts {
        prompts: i64[2, ?],
        tokens: i64[2, 20],
        first: f32[2, ?],
        last: f32[2, ?],
    }
}

static MINILM: LazyLock<bert::MiniLm<f32>> =
    LazyLock::new(|| published("sentence-transformers/all-MiniLM-L6-v2"));
static RESNET: LazyLock<resnet::ResNet18> = LazyLock::new(|| published("timm/resnet18.a1_in1k"));
static GPT2: LazyLock<gpt2::Gpt2> = LazyLock::new(|| published("distilbert/distilgpt2"));

fn published<M: Tree>(name: &str) -> M {
    M::from_safetensors(hub::file(name, "model.safetensors").unwrap()).unwrap()
}

fn stored<T: Tree>(name: &str) -> T {
    T::from_safetensors(format!("tests/models/{name}.safetensors")).unwrap()
}

/// Within 1e-4 of PyTorch's, relative to the largest.
#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32]) {
    assert_eq!(ours.len(), theirs.len());
    let largest = theirs.iter().map(|x| x.abs()).fold(0.0, f32::max);
    let worst = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp);
    let error = worst.unwrap() / largest;
    println!("relative error {error:.1e}");
    assert!(error < 1e-4);
}

fn pattern(shape: [usize; 4]) -> Tensor<f32, shape![?, 3, ?, ?]> {
    let pixel = |[n, c, i, j]: [usize; 4]| (i * i + 3 * i * j + 7 * j + 31 * c + 57 * n) % 101;
    Tensor::from_fn(shape, |index| pixel(index) as f32 / 25.0 - 2.0).unwrap()
}

/// The logits before each of `count` greedy tokens, and those tokens.
fn continuation(prompts: &Tensor<i64, shape![2, ?]>, count: usize) -> Vec<(Vec<f32>, Vec<i64>)> {
    let (mut past, mut ids) = (gpt2::Past::<U2>::new(2).unwrap(), prompts.clone());
    let step = |_| {
        let logits = GPT2.forward(&ids, &mut past).unwrap();
        ids = gpt2::greedy(&logits).unwrap().set_shape().unwrap();
        (logits.to_vec(), ids.to_vec())
    };
    (0..count).map(step).collect()
}

#[test]
fn minilm_matches_pytorch_on_a_padded_batch() {
    let Sentences { ids, mask, vectors } = stored("minilm");
    assert_close(MINILM.embed(&ids, &mask).unwrap().as_slice(), vectors.as_slice());
}

#[test]
fn resnet_matches_pytorch_at_any_size() {
    let Images { usual, odd } = stored("resnet");
    // Later calls use the packed copies of the weights.
    for _ in 0..2 {
        assert_close(
            RESNET.forward(&pattern([1, 3, 224, 224])).unwrap().as_slice(),
            usual.as_slice(),
        );
        assert_close(RESNET.forward(&pattern([2, 3, 75, 49])).unwrap().as_slice(), odd.as_slice());
    }
}

#[test]
fn gpt2_chooses_pytorchs_tokens() {
    let Texts { prompts, tokens, first, last } = stored("gpt2");
    let steps = continuation(&prompts, 20);
    for (step, (_, chosen)) in steps.iter().enumerate() {
        assert_eq!(*chosen, [tokens[[0, step]], tokens[[1, step]]], "step {step}");
    }
    for ((logits, _), expected) in [(&steps[0], first), (&steps[19], last)] {
        let rows = logits.chunks(50257);
        let sampled: Vec<_> = rows.flat_map(|row| row.iter().step_by(16)).copied().collect();
        assert_close(&sampled, expected.as_slice());
    }
}

#[test]
fn one_model_serves_several_threads() {
    let (sentences, texts): (Sentences, Texts) = (stored("minilm"), stored("gpt2"));
    let run = || {
        let vectors = MINILM.embed(&sentences.ids, &sentences.mask).unwrap();
        (
            vectors,
            RESNET.forward(&pattern([1, 3, 64, 64])).unwrap(),
            continuation(&texts.prompts, 2),
        )
    };
    let results =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(run)).map(|thread| thread.join()));
    let alone = run();
    assert!(results.into_iter().all(|result| result.unwrap() == alone));
}

#[test]
fn input_that_a_model_cannot_take_is_an_error() {
    assert!(MINILM.embed(&[[30522]], &[[true]]).is_err());
    assert!(MINILM.embed(&[[0; 513]], &[[true; 513]]).is_err());
    assert!(RESNET.forward(&pattern([1, 3, 0, 9])).is_err());
    let mut past = gpt2::Past::<U1>::new(1).unwrap();
    let long = Tensor::<i64, shape![1, ?]>::zeros([1, gpt2::CONTEXT + 1]).unwrap();
    assert!(GPT2.forward(&long, &mut past).is_err());
    assert!(GPT2.forward(&[[0; 0]], &mut past).is_err());
}
