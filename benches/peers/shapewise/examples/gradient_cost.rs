//! Prints what a loss with its gradient costs, against the loss alone and a whole Adam step.
//!
//! The networks and their sizes are those of the training workloads. An argument picks one.

#[path = "../src/training/networks.rs"]
mod networks;

use networks::{Block, ConvNet, Dense, Norm, Perceptron, Stage};
use shapewise::optim::Adam;
use shapewise::prelude::*;
use shapewise::{Error, Shape};
use std::time::Instant;

graph! {
    use networks::{Block, ConvNet};

    fn of_images<C, F, O, B, H, W>(net: &ConvNet<C, F, O>, x: f32[B, 3, H, W], y: i64[B]) -> _ {
        let loss = net.loss(x, y);
        (loss, grad(loss, net))
    }

    fn of_tokens<D, F, B, T>(block: &Block<D, F>, x: f32[B, T, D], y: f32[B, T, D]) -> _ {
        let loss = block.loss(x, y);
        (loss, grad(loss, block))
    }
}

fn noise<S: Shape<Index = [usize; R]>, const R: usize>(
    shape: [usize; R],
) -> Result<Tensor<f32, S>, Error> {
    Tensor::from_fn(shape, |_| shapewise::rand::random_range(-0.1..0.1))
}

fn dense(inputs: usize, outputs: usize) -> Result<Dense<Dyn, Dyn>, Error> {
    Ok(Dense { w: noise([inputs, outputs])?, b: noise([outputs])? })
}

/// The median of half a second's runs, in milliseconds.
fn time<T>(mut run: impl FnMut() -> Result<T, Error>) -> Result<f64, Error> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while begun.elapsed().as_millis() < 500 {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() * 1e3)
}

fn report(name: &str, loss: f64, both: f64, step: f64) {
    let ratio = both / loss;
    println!(
        "{name}: loss {loss:.2} ms, with gradient {both:.2} ms ({ratio:.2}x), step {step:.2} ms"
    );
}

fn main() -> Result<(), Error> {
    let wanted = |name: &str| std::env::args().nth(1).is_none_or(|only| only == name);
    if wanted("perceptron") {
        let mut net = Perceptron { hidden: dense(784, 256)?, out: dense(256, 10)? };
        let x: Tensor<f32, shape![?, ?]> = noise([64, 784])?;
        let y: Tensor<i64, shape![?]> = Tensor::from_fn([64], |[i]| i as i64 % 10)?;
        let mut adam = Adam::new(&net, 1e-3)?;
        println!("perceptron: step {:.3} ms", time(|| net.step(&mut adam, &x, &y))?);
    }
    if wanted("convolutional") {
        let mut net: ConvNet<Dyn, Dyn, Dyn> = ConvNet {
            first: Stage { w: noise([32, 3, 3, 3])?, b: noise([32])? },
            second: Stage { w: noise([64, 32, 3, 3])?, b: noise([64])? },
            out: dense(64 * 8 * 8, 10)?,
        };
        let x: Tensor<f32, shape![?, 3, ?, ?]> = noise([32, 3, 32, 32])?;
        let y: Tensor<i64, shape![?]> = Tensor::from_fn([32], |[i]| i as i64 % 10)?;
        let (loss, both) = (time(|| net.loss(&x, &y))?, time(|| of_images(&net, &x, &y))?);
        let mut adam = Adam::new(&net, 1e-3)?;
        report("convolutional", loss, both, time(|| net.step(&mut adam, &x, &y))?);
    }
    if wanted("transformer") {
        let norm = || Ok::<_, Error>(Norm { gain: noise([256])?, bias: noise([256])? });
        let mut block: Block<Dyn, Dyn> = Block {
            heads: 4,
            norm1: norm()?,
            qkv: dense(256, 768)?,
            out: dense(256, 256)?,
            norm2: norm()?,
            up: dense(256, 1024)?,
            down: dense(1024, 256)?,
        };
        let [x, y]: [Tensor<f32, shape![?, ?, ?]>; 2] =
            [noise([8, 128, 256])?, noise([8, 128, 256])?];
        let (loss, both) = (time(|| block.loss(&x, &y))?, time(|| of_tokens(&block, &x, &y))?);
        let mut adam = Adam::new(&block, 1e-3)?;
        report("transformer", loss, both, time(|| block.step(&mut adam, &x, &y))?);
    }
    Ok(())
}
