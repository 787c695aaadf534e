//! Adam steps: `train_step`, `conv_train_step` and `transformer_train_step`.

mod networks;

use crate::tensors::{Stack, input};
use networks::{Block, ConvNet, Dense, Norm, Perceptron, Stage};
use shapewise::ndarray::Axis;
use shapewise::optim::Adam;
use shapewise::prelude::*;
use worker::{ADAM_LR, Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![train_step, conv_train_step, transformer_train_step];

type Labels = Tensor<i64, shape![?, ?]>;

fn dense(job: &Job, w: &str, b: &str) -> Result<Dense<Dyn, Dyn>> {
    Ok(Dense { w: input(job, w)?, b: input(job, b)? })
}

/// Times `step`, which is given the number of each batch in turn.
fn cycle(
    job: &Job,
    mut step: impl FnMut(usize) -> Result<Tensor<f32, ()>, shapewise::Error>,
) -> Result<()> {
    let (batches, mut steps) = (job.size("batches")?, 0);
    job.train("default", || {
        steps += 1;
        step((steps - 1) % batches)
    })
}

fn train_step(job: &Job) -> Result<()> {
    let (x, y): (Tensor<f32, shape![?, ?, ?]>, Labels) = (input(job, "x")?, input(job, "y")?);
    let mut net = Perceptron { hidden: dense(job, "w1", "b1")?, out: dense(job, "w2", "b2")? };
    let mut adam = Adam::new(&net, ADAM_LR)?;
    cycle(job, |i| net.step(&mut adam, x.view().index_axis(Axis(0), i), y.view().row(i)))
}

fn conv_train_step(job: &Job) -> Result<()> {
    let (x, y): (Tensor<f32, shape![?, ?, ?, ?, ?]>, Labels) = (input(job, "x")?, input(job, "y")?);
    let mut net: ConvNet<Dyn, Dyn, Dyn> = ConvNet {
        first: Stage { w: input(job, "w1")?, b: input(job, "b1")? },
        second: Stage { w: input(job, "w2")?, b: input(job, "b2")? },
        out: dense(job, "w3", "b3")?,
    };
    let mut adam = Adam::new(&net, ADAM_LR)?;
    cycle(job, |i| net.step(&mut adam, x.view().index_axis(Axis(0), i), y.view().row(i)))
}

fn transformer_train_step(job: &Job) -> Result<()> {
    let (x, y): (Stack, Stack) = (input(job, "x")?, input(job, "y")?);
    let layer = |name: &str| dense(job, &format!("{name}.w"), &format!("{name}.b"));
    let norm = |name: &str| -> Result<Norm<Dyn>> {
        let (gain, bias) = (format!("{name}.gain"), format!("{name}.bias"));
        Ok(Norm { gain: input(job, &gain)?, bias: input(job, &bias)? })
    };
    let mut block: Block<Dyn, Dyn> = Block {
        heads: job.size("heads")?,
        norm1: norm("norm1")?,
        qkv: layer("qkv")?,
        out: layer("out")?,
        norm2: norm("norm2")?,
        up: layer("up")?,
        down: layer("down")?,
    };
    let mut adam = Adam::new(&block, ADAM_LR)?;
    cycle(job, |i| {
        block.step(&mut adam, x.view().index_axis(Axis(0), i), y.view().index_axis(Axis(0), i))
    })
}
