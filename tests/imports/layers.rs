//! `shapewise::nn` against PyTorch, whose weights and results scripts/torch_references.py stored.

use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use shapewise::{Shape, nn};

graph! {
    use shapewise::nn::{
        BatchNorm, Conv2d, Embedding, KvCache, LayerNorm, Linear, MultiheadAttention, Projection,
        RmsNorm,
    };

    struct Weights {
        linear: Linear<12, 5>,
        projection: Projection<12, 5>,
        embedding: Embedding<7, 12>,
        layer_norm: LayerNorm<12>,
        rms_norm: RmsNorm<12>,
        conv: Conv2d<3, 4, 3, 2, 1>,
        plain_conv: Conv2d<3, 4, 2, 1, 0>,
        batch_norm: BatchNorm<3>,
        attention: MultiheadAttention<12, 3>,
    }

    struct Results {
        linear: f32[2, 5, 5],
        projection: f32[2, 5, 5],
        embedding: f32[2, 5, 12],
        layer_norm: f32[2, 5, 12],
        rms_norm: f32[2, 5, 12],
        conv: f32[2, 4, 4, 3],
        plain_conv: f32[2, 4, 6, 5],
        batch_norm: f32[2, 3, 7, 6],
        attention: f32[2, 5, 12],
        causal: f32[2, 5, 12],
        training: f32[2, 3, 7, 6],
        running_mean: f32[3],
        running_var: f32[3],
    }

    struct Stored {
        weights: Weights,
        x: f32[2, 5, 12],
        context: f32[2, 4, 12],
        images: f32[2, 3, 7, 6],
        ids: i64[2, 5],
        mask: bool[2, 4],
        #[key = ""]
        expected: Results,
    }

    /// The greatest difference from PyTorch, for each of `Results`.
    fn differences(s: &Stored) -> Vec<f32> {
        let mut w = s.weights;
        let results = Results {
            linear: w.linear.forward(s.x),
            projection: w.projection.forward(s.x),
            embedding: w.embedding.forward(s.ids),
            layer_norm: w.layer_norm.forward(s.x),
            rms_norm: w.rms_norm.forward(s.x),
            conv: w.conv.forward(s.images),
            plain_conv: w.plain_conv.forward(s.images),
            batch_norm: w.batch_norm.forward(s.images),
            attention: w.attention.forward(s.x, s.context, s.mask),
            causal: w.attention.causal(s.x),
            training: w.batch_norm.train(s.images),
            running_mean: w.batch_norm.running_mean,
            running_var: w.batch_norm.running_var,
        };
        let mut found: Vec<f32> = [];
        for (ours, theirs) in leaves(&results, &s.expected) {
            found.push(max(abs(ours - theirs)));
        }
        found
    }

    fn in_steps(layer: &MultiheadAttention<12, 3>, x: f32[2, 5, 12]) -> f32[2, 5, 12] {
        let mut cache = KvCache::<2, 12>::new(2);
        let start = layer.step(x[.., ..3], &mut cache);
        concat([start, layer.step(x[.., 3..4], &mut cache), layer.step(x[.., 4..], &mut cache)], 1)
    }
}

fn stored() -> Stored {
    Stored::from_safetensors("tests/imports/layers.safetensors").unwrap()
}

#[track_caller]
fn assert_close<S: Shape, T: Shape>(ours: &Tensor<f32, S>, theirs: &Tensor<f32, T>) {
    assert_eq!(ours.shape().as_ref(), theirs.shape().as_ref());
    let mut pairs = ours.as_slice().iter().zip(theirs.as_slice());
    assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-5), "{ours}\n{theirs}");
}

#[test]
fn every_layer_matches_pytorch() {
    let differences = differences(&stored()).unwrap();
    assert_eq!(differences.len(), 13);
    assert!(differences.iter().all(|&difference| difference < 1e-5), "{differences:?}");
}

#[test]
fn a_cache_gives_what_the_whole_sequence_does() {
    let Stored { weights, x, expected, .. } = stored();
    assert_close(&in_steps(&weights.attention, &x).unwrap(), &expected.causal);
}

#[test]
fn layers_with_one_rank_can_be_called_from_rust() {
    let Stored { weights, x, images, expected, .. } = stored();
    let convolved: Tensor<f32, shape![2, 4, 4, 3]> = weights.conv.forward(&images).unwrap();
    assert_close(&convolved, &expected.conv);
    let mut cache = nn::KvCache::<Dyn, U12>::new(2).unwrap();
    assert_close(&weights.attention.step(&x, &mut cache).unwrap(), &expected.causal);
    assert_eq!(cache.len(), Ok(5));
}

#[test]
fn initial_weights_have_pytorchs_spread() {
    let rng = &mut StdRng::seed_from_u64(0);
    let reaches = |weights: &[f32], bound: f32| {
        let (low, high) = weights.iter().fold((0f32, 0f32), |(a, b), &w| (a.min(w), b.max(w)));
        assert!(
            [-low, high].iter().all(|end| (0.9..=1.0).contains(&(end / bound))),
            "{low} {high}"
        );
    };
    let linear = nn::Linear::<U25, U400>::init(rng).unwrap();
    reaches(linear.weight.as_slice(), 0.2);
    reaches(linear.bias.as_slice(), 0.2);
    reaches(nn::Projection::<U25, U40>::init(rng).unwrap().weight.as_slice(), 0.2);
    let conv = nn::Conv2d::<U4, U400, U5, U1, U0>::init(rng).unwrap();
    reaches(conv.weight.as_slice(), 0.1);
    reaches(conv.bias.unwrap().as_slice(), 0.1);
    let conv = nn::Conv2d::<U4, U400, U5, U1, U0>::init_without_bias(rng).unwrap();
    reaches(conv.weight.as_slice(), 0.1);
    assert!(conv.bias.is_none());
    let attention = nn::MultiheadAttention::<U24, U2>::init(rng).unwrap();
    reaches(attention.in_proj_weight.as_slice(), 0.25);
    assert_eq!(attention.out_proj.bias.to_vec(), [0.0; 24]);
    let table = nn::Embedding::<U100, U100>::init(rng).unwrap().weight;
    let variance = table.as_slice().iter().map(|w| w * w).sum::<f32>() / 1e4;
    assert!((0.9..1.1).contains(&variance), "{variance}");
    assert_eq!(nn::BatchNorm::<U2>::init().unwrap().running_var.to_vec(), [1.0; 2]);
}
