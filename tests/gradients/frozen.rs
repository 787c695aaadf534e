//! Training a part of a model.

use crate::allocations;
use shapewise::Error;
use shapewise::optim::{Adam, AdamW};
use shapewise::prelude::*;
use shapewise::rand::{Rng, SeedableRng};
use shapewise::random::Philox;

graph! {
    use shapewise::nn::{Linear, Projection};
    use shapewise::optim::Adam;
    use shapewise::random::Philox;

    struct Part {
        #[frozen]
        gain: f32[2],
        shift: f32[2],
    }
    struct Scales {
        first: f32[2],
        parts: Vec<Part>,
        #[frozen]
        rest: Vec<f32[2]>,
        #[frozen]
        last: Option<Part>,
    }

    impl Scales {
        fn slopes(&self) -> (Scales, Vec<f32[2]>) {
            let (mut x, rest) = (self.first, self.rest);
            for part in &self.parts {
                x = x * part.gain + part.shift;
            }
            for factor in &rest {
                x *= factor;
            }
            if let Some(last) = &self.last {
                x += last.shift;
            }
            let loss = sum(x);
            (grad(loss, self), grad(loss, rest))
        }
    }

    struct Layer {
        #[frozen]
        blocks: Projection<256, 256, q8>,
        #[frozen]
        halves: bf16[256, 256],
        gain: f32[256],
    }
    struct Net {
        #[frozen]
        base: f32[256, ?],
        layers: Vec<Layer>,
    }
    struct Run {
        net: Net,
        adam: Adam<Net>,
        rng: Philox,
    }

    impl Net {
        fn init(rng: &mut Rng, layers: usize) -> Self {
            let layers = [for _ in 0..layers {
                let halves = random_normal(rng, [256, 256], std = 0.1) as bf16;
                Layer { blocks: Projection::init(rng), halves, gain: ones([256]) }
            }];
            Self { base: random_normal(rng, [256, 256]), layers }
        }

        fn gradient(&self, rng: &mut Rng) -> Net {
            let mut x = dropout(rng, transpose(self.base[.., ..2]), 0.5);
            for layer in &self.layers {
                let blocks = matmul(x, layer.blocks.weight as f32) + layer.blocks.forward(x);
                x = tanh(linear(blocks * layer.gain, layer.halves));
            }
            grad(sum(square(x)), self)
        }
    }

    struct Three {
        a: f32[2],
        b: f32[2],
        c: f32,
    }

    impl Three {
        fn step_two(&mut self, adam: &mut Adam<(f32[2], f32)>) {
            let grads = grad(sum(self.a * self.b) * self.c, (self.a, self.c));
            adam.step(&mut (self.a, self.c), &grads);
        }
    }

    struct Dense {
        layers: Vec<Linear<1, 1>>,
        scale: f64,
    }
}

#[test]
fn a_gradient_passes_through_frozen_fields_and_leaves_them_out() -> Result<(), Error> {
    let part = || Part { gain: tensor![2.0, 3.0], shift: tensor![1.0, 1.0] };
    let (first, rest) = (tensor![1.0, 2.0], vec![tensor![5.0, 7.0]]);
    let (grads, by_copy) =
        Scales { first, parts: vec![part()], rest, last: Some(part()) }.slopes()?;
    assert_eq!((grads.first, &grads.parts[0].shift), (tensor![10.0, 21.0], &tensor![5.0, 7.0]));
    for frozen in [&grads.parts[0].gain, &grads.rest[0], &grads.last.unwrap().shift] {
        assert_eq!(frozen.to_vec(), [0.0; 2]);
    }
    assert_eq!(by_copy[0], tensor![3.0, 7.0]);
    Ok(())
}

fn start(layers: usize) -> Result<Run, Error> {
    let mut rng = Philox::seed_from_u64(1);
    let net = Net::init(&mut rng, layers)?;
    Ok(Run { adam: Adam::new(&net, 0.01)?, net, rng })
}

fn step(run: &mut Run) -> Result<(), Error> {
    let grads = run.net.gradient(&mut run.rng)?;
    run.adam.step(&mut run.net, &grads)
}

#[test]
fn frozen_fields_stay_as_they_are_and_cost_no_memory() -> Result<(), Error> {
    let Run { net: before, rng, .. } = start(8)?;
    let (mut net, mut run) = (Some(before.clone()), None);
    let usage = allocations::of_cold(|| {
        let net = net.take().unwrap();
        let run = run.insert(Run { adam: Adam::new(&net, 0.01).unwrap().clone(), net, rng });
        step(run).unwrap();
    });
    // The frozen fields take 1.8 MB, and would take 4.4 MB as `f32`.
    assert!(usage.peak < 1 << 20, "{}", usage.peak);
    let Run { net, mut adam, .. } = run.unwrap();
    let (old, new) = (&before.layers[0], &net.layers[0]);
    assert!(net.base == before.base && new.halves == old.halves && new.gain != old.gain);
    assert!(new.blocks.weight == old.blocks.weight);

    // To Rust, its state is ordinary zeros.
    assert_eq!((adam.mean.base.shape(), adam.mean.base[[255, 255]]), ([256, 256], 0.0));
    adam.mean.base[[0, 1]] = 2.0;
    assert_eq!(adam.mean.base.into_vec()[..3], [0.0, 2.0, 0.0]);
    Ok(())
}

#[test]
fn a_run_with_dropout_resumes_bit_for_bit() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let [saved, kept, resumed] = ["saved", "kept", "resumed"].map(|name| folder.path().join(name));
    let advance = |run: &mut Run, path| {
        (0..2).try_for_each(|_| step(run))?;
        run.save_safetensors(path)
    };
    let mut run = start(1)?;
    advance(&mut run, &saved)?;
    advance(&mut run, &kept)?;
    advance(&mut Run::from_safetensors(&saved)?, &resumed)?;
    let [saved, kept, resumed] = [&saved, &kept, &resumed].map(|path| std::fs::read(path).unwrap());
    assert!(kept == resumed && kept != saved);
    Ok(())
}

#[test]
fn an_optimisers_file_leaves_frozen_fields_out() -> Result<(), Error> {
    let mut run = start(1)?;
    step(&mut run)?;
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    run.adam.save_safetensors(&file)?;
    // Two averages of 256 gains, and a header.
    assert!(file.metadata().unwrap().len() < 4096);
    assert_eq!(Adam::<Net>::from_safetensors(&file)?.mean.base.shape(), [256, 256]);

    let bytes = std::fs::read(&file).unwrap();
    let at = bytes.windows(12).position(|text| text == b"\"f32 256 256").unwrap();
    for (text, cause) in [("f32 257 256", "the shape differs"), ("f32 256 -56", "describes")] {
        std::fs::write(&file, [&bytes[..=at], text.as_bytes(), &bytes[at + 12..]].concat())
            .unwrap();
        let error = Adam::<Net>::from_safetensors(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

/// The first of the known answers that the authors of Philox4x32-10 publish.
#[test]
fn the_generator_is_philox() {
    assert_eq!(Philox::seed_from_u64(0).next_u64(), 0xe169_c58d_6627_e8d5);
}

/// Adam's first step is its rate, against the gradient's sign.
#[test]
fn an_optimiser_steps_a_tuple_of_fields() -> Result<(), Error> {
    let mut model = Three { a: tensor![1.0, 1.0], b: tensor![3.0, -2.0], c: 2.0 };
    model.step_two(&mut Adam::new(&(model.a.clone(), model.c), 0.5)?)?;
    let found = [model.a.to_vec(), model.b.to_vec(), vec![model.c]].concat();
    let expected = [0.5, 1.5, 3.0, -2.0, 1.5];
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
    Ok(())
}

#[test]
fn decay_can_keep_to_matrices() -> Result<(), Error> {
    let layer = shapewise::nn::Linear { weight: tensor![[8.0]], bias: tensor![8.0] };
    let mut model = Dense { layers: vec![layer], scale: 8.0 };
    let grads = model.clone();
    AdamW::new(&model, 0.5, 0.5)?.step_decaying_matrices(&mut model, &grads)?;
    let found = [model.layers[0].weight.item(), model.layers[0].bias.item(), model.scale as f32];
    assert!(found.iter().zip([5.5, 7.5, 7.5]).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
    Ok(())
}
