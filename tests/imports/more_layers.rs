//! Group norm, transposed convolutions and the LSTM against PyTorch, as in `layers`.

use shapewise::half::bf16;
use shapewise::nn;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    use shapewise::nn::{Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d, GroupNorm, Lstm};

    struct Weights<T: AnyFloat> {
        group_norm: GroupNorm<2, 4>,
        conv1d: Conv1d<4, 3, 3, 2, 1, T>,
        transpose1d: ConvTranspose1d<4, 3, 4, 2, 1, 0, T>,
        transpose2d: ConvTranspose2d<4, 3, 3, 2, 1, 1, T>,
        lstm: Lstm<5, 3>,
    }

    struct Results {
        group_norm: f32[2, 4, 3, 2],
        conv1d: f32[2, 3, 3],
        transpose1d: f32[2, 3, 10],
        transpose2d: f32[2, 3, 6, 4],
        lstm: f32[2, 4, 3],
        hidden: f32[2, 3],
        cell: f32[2, 3],
        gradient: Lstm<5, 3>,
    }

    struct Stored<T: AnyFloat> {
        weights: Weights<T>,
        x: f32[2, 4, 5],
        images: f32[2, 4, 3, 2],
        #[key = ""]
        expected: Results,
    }

    /// The greatest difference from PyTorch, for each tensor of `Results`.
    fn differences<T: AnyFloat>(s: &Stored<T>) -> Vec<f32> {
        let w = s.weights;
        let (start, hidden, cell) = w.lstm.forward_from(s.x[.., ..1], zeros([2, 3]), zeros([2, 3]));
        let (rest, hidden, cell) = w.lstm.forward_from(s.x[.., 1..], hidden, cell);
        let results = Results {
            group_norm: w.group_norm.forward(s.images),
            conv1d: w.conv1d.forward(s.x),
            transpose1d: w.transpose1d.forward(s.x),
            transpose2d: w.transpose2d.forward(s.images),
            lstm: w.lstm.forward(s.x),
            hidden,
            cell,
            gradient: grad(sum(sin(start)) + sum(sin(rest)) + sum(cell), w.lstm),
        };
        let mut found: Vec<f32> = [];
        for (ours, theirs) in leaves(&results, &s.expected) {
            found.push(max(abs(ours - theirs)));
        }
        found
    }

    /// How far narrow layers are from those of `f32` that began with the same weights.
    fn narrow_errors(a: &mut Rng, b: &mut Rng) -> f32[2] {
        let x = reshape(sin(range(192) as f32), [2, 3, 32]);
        let lstm = Lstm::<32, 32, q8>::init(a).forward(x) - Lstm::<32, 32>::init(b).forward(x);
        let (narrow, wide) =
            (Conv2d::<2, 40, 3, 1, 1, f16>::init(a), Conv2d::<2, 40, 3, 1, 1>::init(b));
        [max(abs(lstm)), max(abs(narrow.forward([x]) - wide.forward([x])))]
    }
}

const FILE: &str = "tests/imports/more_layers.safetensors";

#[test]
fn every_layer_matches_pytorch() {
    let found = differences(&Stored::<f32>::from_safetensors(FILE).unwrap()).unwrap();
    assert!(found.len() == 11 && found.iter().all(|&difference| difference < 1e-5), "{found:?}");
}

#[test]
fn narrow_weights_cost_only_their_rounding() {
    let found = differences(&Stored::<bf16>::from_safetensors(FILE).unwrap()).unwrap();
    assert!(found[1..4].iter().all(|difference| (1e-5..1e-2).contains(difference)), "{found:?}");
    let [a, b] = &mut [0, 0].map(StdRng::seed_from_u64);
    let found = narrow_errors(a, b).unwrap().to_vec();
    assert!(found.iter().all(|difference| (1e-5..1e-2).contains(difference)), "{found:?}");
}

#[test]
fn rust_sees_the_shapes() {
    let Stored { weights, images, .. } = Stored::<f32>::from_safetensors(FILE).unwrap();
    let _: Tensor<f32, shape![2, 3, 6, 4]> = weights.transpose2d.forward(&images).unwrap();
    let no_steps = shapewise::ndarray::Array3::<f32>::zeros((2, 0, 5));
    assert_eq!(weights.lstm.forward(&no_steps).unwrap().shape(), [2, 0, 3]);
    let uneven = nn::GroupNorm::<U3, U4>::init().unwrap().forward(&images).unwrap_err();
    assert!(uneven.to_string().contains("a multiple of 3"), "{uneven}");
}

#[test]
fn initial_weights_have_pytorchs_spread() {
    let rng = &mut StdRng::seed_from_u64(0);
    let up = nn::ConvTranspose2d::<U40, U4, U5, U2, U0, U0>::init(rng).unwrap();
    let lstm = nn::Lstm::<U4, U100>::init(rng).unwrap();
    for weights in [up.weight.as_slice(), lstm.weight_ih_l0.as_slice(), lstm.bias_hh_l0.as_slice()]
    {
        let widest = weights.iter().fold(0f32, |widest, w| widest.max(w.abs()));
        assert!((0.09..=0.1).contains(&widest), "{widest}");
    }
}
