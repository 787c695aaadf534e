//! The workloads without pretrained weights. burn has no `unique`.

use crate::{Dense, floats, integers, tensor};
use anyhow::Ok;
use burn::module::Param;
use burn::nn::Linear;
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::activation::{gelu_approximate, log_softmax, relu, softmax};
use burn::tensor::{Device, Int, Tensor, TensorData, module};
use worker::{ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, LAYER_NORM_EPS};
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![
    tiny_mlp,
    covariance_step,
    mlp,
    gelu_chain,
    layer_norm,
    cross_entropy,
    nearest_centroid,
    embedding_bag,
    partition,
    matmul,
    attention,
    train_step
];

fn layer(job: &Job, i: usize) -> Result<Dense> {
    Ok(Dense(floats(job, &format!("w{i}"))?, floats(job, &format!("b{i}"))?))
}

fn tiny_mlp(job: &Job) -> Result<()> {
    let (x, l1, l2, l3) = (floats::<2>(job, "x")?, layer(job, 1)?, layer(job, 2)?, layer(job, 3)?);
    job.time("default", || Ok(l3.forward(l2.forward(l1.forward(x.clone()).tanh()).tanh())))
}

fn covariance_step(job: &Job) -> Result<()> {
    let (f, p, q) = (floats::<2>(job, "f")?, floats(job, "p")?, floats::<2>(job, "q")?);
    job.time(
        "default",
        || Ok(f.clone().matmul(p.clone()).matmul(f.clone().transpose()) + q.clone()),
    )
}

fn mlp(job: &Job) -> Result<()> {
    let (x, l1, l2) = (floats::<2>(job, "x")?, layer(job, 1)?, layer(job, 2)?);
    job.time("default", || Ok(softmax(l2.forward(relu(l1.forward(x.clone()))), 1)))
}

fn gelu_chain(job: &Job) -> Result<()> {
    let (x, y) = (floats::<2>(job, "x")?, floats::<2>(job, "y")?);
    let [a, b] = [floats::<1>(job, "a")?, floats(job, "b")?].map(Tensor::unsqueeze::<2>);
    job.time("default", || Ok(gelu_approximate(x.clone() * a.clone() + b.clone()) * y.clone()))
}

fn layer_norm(job: &Job) -> Result<()> {
    let (x, r) = (floats::<2>(job, "x")?, floats::<2>(job, "r")?);
    let (gain, bias) = (floats(job, "gain")?, floats(job, "bias")?);
    job.time("default", || {
        Ok(module::layer_norm(
            x.clone() + r.clone(),
            gain.clone(),
            Some(bias.clone()),
            LAYER_NORM_EPS,
        ))
    })
}

fn loss(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    -log_softmax(logits, 1).gather(1, labels.unsqueeze_dim(1)).mean()
}

fn cross_entropy(job: &Job) -> Result<()> {
    let (logits, labels) = (floats(job, "logits")?, integers(job, "labels", &Device::flex())?);
    job.time("default", || Ok(loss(logits.clone(), labels.clone()).into_scalar::<f32>()))?;
    job.time("softmax", || {
        let picked = softmax(logits.clone(), 1).gather(1, labels.clone().unsqueeze_dim(1));
        Ok(-picked.log().mean().into_scalar::<f32>())
    })
}

fn nearest_centroid(job: &Job) -> Result<()> {
    let (x, c) = (floats::<2>(job, "x")?, floats::<2>(job, "c")?);
    job.time("gemm", || {
        let lengths = c.clone().square().sum_dim(1).transpose();
        let scores = x.clone().matmul(c.clone().mul_scalar(-2.0).transpose()) + lengths;
        Ok(scores.argmin(1).squeeze_dim::<1>(1))
    })
}

fn embedding_bag(job: &Job) -> Result<()> {
    let (table, ids) = (floats(job, "table")?, integers(job, "ids", &Device::flex())?);
    job.time("gather", || {
        Ok(module::embedding(table.clone(), ids.clone()).mean_dim(1).squeeze_dim::<2>(1))
    })
}

fn partition(job: &Job) -> Result<()> {
    let (x, ids, parts) = (floats::<2>(job, "x")?, job.input::<i32>("ids")?, job.size("parts")?);
    let ids = Tensor::<1, Int>::from_data(TensorData::new(ids.data, ids.shape), &Device::flex());
    job.time("default", || {
        let rows = |part| ids.clone().equal_scalar(part as i32).argwhere().squeeze_dim(1);
        Ok((0..parts).map(|part| x.clone().select(0, rows(part))).collect::<Vec<_>>())
    })
}

fn matmul(job: &Job) -> Result<()> {
    let (a, b) = (floats::<2>(job, "a")?, floats(job, "b")?);
    job.time("default", || Ok(a.clone().matmul(b.clone())))
}

fn attention(job: &Job) -> Result<()> {
    let (q, k, v) = (floats(job, "q")?, floats(job, "k")?, floats(job, "v")?);
    job.time("fused", || {
        Ok(module::attention(q.clone(), k.clone(), v.clone(), None, None, Default::default()))
    })?;
    let root = (job.size("dim")? as f32).sqrt();
    job.time("matmul", || {
        let scores = q.clone().div_scalar(root).matmul(k.clone().transpose());
        Ok(softmax(scores, 3).matmul(v.clone()))
    })
}

fn train_step(job: &Job) -> Result<()> {
    let (device, batches) = (Device::flex().autodiff(), job.size("batches")?);
    let xs = tensor::<3>(job.input("x")?, &device).chunk(batches, 0);
    let ys = integers::<2>(job, "y", &device)?.chunk(batches, 0);
    let linear = |i| {
        let weight = Param::from_tensor(tensor(job.input(&format!("w{i}"))?, &device));
        let bias = Param::from_tensor(tensor(job.input(&format!("b{i}"))?, &device));
        Ok(Linear { weight, bias: Some(bias) })
    };
    let mut net = vec![linear(1)?, linear(2)?];
    let config = AdamConfig::new().with_beta_1(ADAM_B1 as f32).with_beta_2(ADAM_B2 as f32);
    let (mut adam, mut step) = (config.with_epsilon(ADAM_EPS as f32).init(), 0);
    job.train("default", || {
        let (x, y) =
            (xs[step % batches].clone().squeeze_dim(0), ys[step % batches].clone().squeeze_dim(0));
        step += 1;
        let loss = loss(net[1].forward(relu(net[0].forward(x))), y);
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        net = adam.step(ADAM_LR, std::mem::take(&mut net), gradients);
        Ok(loss.into_scalar::<f32>())
    })
}
