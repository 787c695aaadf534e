//! Optimisers, against what `torch_reference.py` stored.

use shapewise::optim::{Adam, AdamW, Sgd, clip_by_global_norm, global_norm};
use shapewise::prelude::*;
use shapewise::{Error, ErrorKind};

graph! {
    use shapewise::nn::{LayerNorm, Linear, MultiheadAttention};
    use shapewise::optim::{Adam, clip_by_global_norm};

    struct Block {
        self_attn: MultiheadAttention<16, 2>,
        linear1: Linear<16, 32>,
        linear2: Linear<32, 16>,
        norm1: LayerNorm<16>,
        norm2: LayerNorm<16>,
    }

    struct Reference {
        block: Block,
        x: f32[3, 6, 16],
        y: f32[3, 6, 16],
        losses: f32[20],
    }

    struct Run {
        block: Block,
        adam: Adam<Block>,
    }

    impl Run {
        fn step<B, T>(&mut self, x: f32[B, T, 16], y: f32[B, T, 16]) -> f32 {
            let block = self.block;
            let x = x + block.self_attn.causal(block.norm1.forward(x));
            let wide = gelu(block.linear1.forward(block.norm2.forward(x)));
            let loss = mean(square(x + block.linear2.forward(wide) - y));
            let mut grads = grad(loss, block);
            clip_by_global_norm(&mut grads, 1e6);
            self.adam.step(&mut self.block, &grads);
            loss
        }
    }

    struct Ends {
        start: f64[?],
        sgd: f64[?],
        adam: f64[?],
        adamw: f64[?],
    }

    fn slope<N>(x: f64[N]) -> f64[N] {
        grad(sum(pow(x, 4.0) + sin(x)), x)
    }

    struct Mixed {
        rows: Vec<f32[?]>,
        scale: f64,
        count: i64,
        #[buffer]
        seen: f32[2],
    }

    struct Wide {
        layers: Vec<Linear<64, 64>>,
        out: Linear<64, 16>,
    }

    impl Wide {
        fn step<B>(&mut self, adam: &mut Adam<Wide>, x: f32[B, 64], labels: i64[B]) -> f32 {
            let mut h = x;
            for layer in &self.layers {
                h = relu(layer.forward(h));
            }
            let loss = mean(cross_entropy(self.out.forward(h), labels));
            let grads = grad(loss, self);
            adam.step(&mut self, &grads);
            loss
        }
    }
}

fn start() -> Result<(Reference, Run), Error> {
    let reference = Reference::from_safetensors("tests/gradients/samples/block.safetensors")?;
    let run = Run { block: reference.block.clone(), adam: Adam::new(&reference.block, 1e-2)? };
    Ok((reference, run))
}

#[test]
fn a_transformer_block_follows_pytorchs_losses() -> Result<(), Error> {
    let (Reference { x, y, losses, .. }, mut run) = start()?;
    for (step, expected) in losses.as_slice().iter().enumerate() {
        let loss = run.step(&x, &y)?;
        assert!((loss - expected).abs() < 1e-4, "step {step}: {loss}, not {expected}");
    }
    Ok(())
}

#[test]
fn a_resumed_run_continues_bit_for_bit() -> Result<(), Error> {
    let (Reference { x, y, .. }, mut run) = start()?;
    let folder = tempfile::tempdir().unwrap();
    let [saved, kept, resumed] = ["saved", "kept", "resumed"].map(|name| folder.path().join(name));
    let advance = |run: &mut Run, path| {
        (0..5).try_for_each(|_| run.step(&x, &y).map(drop))?;
        run.save_safetensors(path)
    };
    advance(&mut run, &saved)?;
    advance(&mut run, &kept)?;
    advance(&mut Run::from_safetensors(&saved)?, &resumed)?;
    let [saved, kept, resumed] = [&saved, &kept, &resumed].map(|path| std::fs::read(path).unwrap());
    assert!(kept == resumed && kept != saved);
    Ok(())
}

#[test]
fn each_optimiser_ends_where_pytorchs_does() -> Result<(), Error> {
    type Point = Tensor<f64, shape![?]>;
    let ends = Ends::from_safetensors("tests/gradients/samples/optimisers.safetensors")?;
    let check = |expected: &Point,
                 step: &mut dyn FnMut(&mut Point, &Point) -> Result<(), Error>| {
        let mut point = ends.start.clone();
        for _ in 0..10 {
            let grads = slope(&point)?;
            step(&mut point, &grads)?;
        }
        assert!((&point.view() - &expected.view()).iter().all(|gap| gap.abs() < 1e-12), "{point}");
        Ok::<_, Error>(())
    };
    let mut sgd = Sgd::new(&ends.start, 0.05, 0.8)?;
    check(&ends.sgd, &mut |point, grads| sgd.step(point, grads))?;
    let mut adam = Adam::new(&ends.start, 0.05)?;
    check(&ends.adam, &mut |point, grads| adam.step(point, grads))?;
    let mut adamw = AdamW::new(&ends.start, 0.05, 0.3)?;
    check(&ends.adamw, &mut |point, grads| adamw.step(point, grads))
}

fn mixed(rows: &[&[f32]], scale: f64) -> Mixed {
    let rows =
        rows.iter().map(|row| Tensor::from_vec([row.len()], row.to_vec()).unwrap()).collect();
    Mixed { rows, scale, count: 7, seen: tensor![5.0, 5.0] }
}

#[test]
fn clipping_scales_all_floats_but_buffers() -> Result<(), Error> {
    let mut grads = mixed(&[&[2.0, 4.0], &[], &[4.0]], 8.0);
    assert_eq!(clip_by_global_norm(&mut grads, 20.0)?, 10.0);
    assert_eq!(clip_by_global_norm(&mut grads, 5.0)?, 10.0);
    assert_eq!((grads.rows[0].to_vec(), grads.scale), (vec![1.0, 2.0], 4.0));
    assert_eq!((grads.count, grads.seen.to_vec()), (7, vec![5.0, 5.0]));
    let huge = 2f32.powi(100);
    assert_eq!(global_norm(&mixed(&[&[3.0 * huge, 4.0 * huge]], 0.0))?, 5.0 * f64::from(huge));
    Ok(())
}

#[test]
fn gradients_of_other_shapes_change_nothing() -> Result<(), Error> {
    let mut model = mixed(&[&[1.0], &[2.0]], 3.0);
    let mut adam = Adam::new(&model, 0.1)?;
    let error = adam.step(&mut model, &mixed(&[&[1.0], &[1.0, 1.0]], 1.0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert_eq!((model.rows[0][[0]], model.scale, adam.steps), (1.0, 3.0, 0));
    Ok(())
}

#[test]
fn a_warm_step_works_in_place_and_allocates_no_tensor() -> Result<(), Error> {
    use shapewise::nn::Linear;
    use shapewise::rand::{SeedableRng, rngs::StdRng};
    let rng = &mut StdRng::seed_from_u64(0);
    let layers = vec![Linear::init(rng)?, Linear::init(rng)?];
    let mut net = Wide { layers, out: Linear::init(rng)? };
    let mut adam = Adam::new(&net, 1e-2)?;
    let x = Tensor::<f32, shape![?, 64]>::from_fn([100, 64], |[i, j]| (i * j % 7) as f32 / 7.0)?;
    let labels = Tensor::<i64, shape![?]>::from_fn([100], |[i]| i as i64 % 7)?;
    let mut losses = Vec::with_capacity(3);
    let crate::allocations::Usage { largest, .. } = crate::allocations::of_warm(|| {
        losses.push(net.step(&mut adam, &x, &labels).unwrap());
    });
    // Lists of tensors are still allocated. The smallest matrix here takes 4,096 bytes.
    assert!(largest < 4096, "{largest}");
    assert!(losses[2] < losses[0]);
    Ok(())
}
