//! Files that version 0.1.0 wrote must keep opening, whole. Never write them again.

use shapewise::{Error, optim::AdamW, prelude::*};
use std::path::{Path, PathBuf};

graph! {
    use shapewise::nn::{BatchNorm, Linear};
    use shapewise::optim::AdamW as Optimiser;

    struct Net {
        layers: Vec<Linear<2, 2>>,
        norm: BatchNorm<2>,
        gain: Option<f32[2]>,
        #[buffer]
        table: f32[3],
        seen: i64,
    }
    struct Run {
        net: Net,
        adam: Optimiser<Net>,
    }

    fn new() -> Net {
        let layers = [for i in 0..2 {
            Linear { weight: [[1.0, -0.5], [0.25, 2.0]] + i as f32, bias: [0.1, -0.1] }
        }];
        Net {
            layers,
            norm: BatchNorm::init(),
            gain: Some([1.0, 2.0]),
            table: [7.0, 8.0, 9.0],
            seen: 41,
        }
    }

    fn step(run: &mut Run) -> f32 {
        let mut h = [[0.1, 0.2], [-0.3, 0.1], [0.0, -0.2]];
        for layer in &run.net.layers {
            h = tanh(layer.forward(h));
        }
        h = run.net.norm.train(h);
        if let Some(gain) = &run.net.gain {
            h *= gain;
        }
        let loss = mean(square(h - [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]));
        let grads = grad(loss, run.net);
        run.adam.step(&mut run.net, &grads);
        loss
    }
}

#[derive(Example)]
struct Sample {
    name: String,
    pixels: Bytes,
    scores: Vec<f32>,
    label: i64,
}

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rust_side/samples/released").join(name)
}

/// The file holds `new()` and its optimiser after three steps.
#[test]
fn training_resumes() -> Result<(), Error> {
    let net = new()?;
    let mut run = Run { adam: AdamW::new(&net, 0.01, 0.1)?, net };
    for _ in 0..3 {
        step(&mut run)?;
    }
    let mut resumed = Run::from_safetensors(file("run.safetensors"))?;
    assert_eq!((resumed.net.table.to_vec(), resumed.net.seen), (vec![7.0, 8.0, 9.0], 41));
    for _ in 0..3 {
        assert!((step(&mut resumed)? - step(&mut run)?).abs() < 1e-3);
    }
    Ok(())
}

#[test]
fn arrays_and_records_open() -> Result<(), Error> {
    assert_eq!(Tensor::<u8, shape![2, 2]>::read_npy(file("bytes.npy"))?.to_vec(), [1, 200, 3, 4]);
    assert_eq!(Tensor::<bool, shape![2]>::read_npy(file("flags.npy"))?.to_vec(), [true, false]);
    let sample =
        Dataset::tfrecord(file("samples.tfrecord.gz"))?.parse::<Sample>().next().unwrap()?;
    assert_eq!(
        (&*sample.name, &*sample.pixels, sample.scores, sample.label),
        ("café", &[1, 2][..], vec![0.5], -3)
    );
    Ok(())
}
