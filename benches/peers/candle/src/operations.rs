//! The workloads without pretrained weights. candle has no `unique` and no `nonzero`.

use crate::{floats, input};
use candle_core::{Module, Tensor, Var};
use candle_nn::attention::{AttnMask, flash_attn};
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW, loss, ops};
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

fn linear(w: &Tensor, b: &Tensor) -> candle_core::Result<Linear> {
    Ok(Linear::new(w.t()?, Some(b.clone())))
}

fn tiny_mlp(job: &Job) -> Result<()> {
    let [x, w1, b1, w2, b2, w3, b3] = floats(job, ["x", "w1", "b1", "w2", "b2", "w3", "b3"])?;
    let (l1, l2, l3) = (linear(&w1, &b1)?, linear(&w2, &b2)?, linear(&w3, &b3)?);
    job.time("default", || x.apply(&l1)?.tanh()?.apply(&l2)?.tanh()?.apply(&l3))
}

fn covariance_step(job: &Job) -> Result<()> {
    let [f, p, q] = floats(job, ["f", "p", "q"])?;
    job.time("default", || f.matmul(&p)?.matmul(&f.t()?)? + &q)
}

fn mlp(job: &Job) -> Result<()> {
    let [x, w1, b1, w2, b2] = floats(job, ["x", "w1", "b1", "w2", "b2"])?;
    let (l1, l2) = (linear(&w1, &b1)?, linear(&w2, &b2)?);
    job.time("default", || ops::softmax_last_dim(&x.apply(&l1)?.relu()?.apply(&l2)?))
}

fn gelu_chain(job: &Job) -> Result<()> {
    let [x, y, a, b] = floats(job, ["x", "y", "a", "b"])?;
    job.time("default", || x.broadcast_mul(&a)?.broadcast_add(&b)?.gelu()? * &y)
}

fn layer_norm(job: &Job) -> Result<()> {
    let [x, r, gain, bias] = floats(job, ["x", "r", "gain", "bias"])?;
    job.time("default", || ops::layer_norm(&(&x + &r)?, &gain, &bias, LAYER_NORM_EPS as f32))
}

fn cross_entropy(job: &Job) -> Result<()> {
    let (logits, labels) = (input::<f32>(job, "logits")?, input::<i64>(job, "labels")?);
    job.time("default", || loss::cross_entropy(&logits, &labels))?;
    job.time("softmax", || {
        ops::softmax_last_dim(&logits)?.gather(&labels.unsqueeze(1)?, 1)?.log()?.mean_all()?.neg()
    })
}

fn nearest_centroid(job: &Job) -> Result<()> {
    let [x, c] = floats(job, ["x", "c"])?;
    job.time("gemm", || x.matmul(&(&c * -2.0)?.t()?)?.broadcast_add(&c.sqr()?.sum(1)?)?.argmin(1))
}

fn embedding_bag(job: &Job) -> Result<()> {
    let (table, ids) = (input::<f32>(job, "table")?, input::<i64>(job, "ids")?);
    let (bags, size) = ids.dims2()?;
    job.time("gather", || {
        table.embedding(&ids.flatten_all()?)?.reshape((bags, size, ()))?.mean(1)
    })?;
    job.time("by_column", || {
        let columns = ids.t()?.contiguous()?;
        let rows = |i| table.embedding(&columns.get(i)?);
        (1..size).try_fold(rows(0)?, |sum, i| sum + rows(i)?)? / size as f64
    })
}

/// The row numbers are found in plain Rust.
fn partition(job: &Job) -> Result<()> {
    let (x, ids, parts) = (input::<f32>(job, "x")?, job.input::<i32>("ids")?, job.size("parts")?);
    job.time("default", || {
        let mut rows = vec![Vec::new(); parts];
        for (row, &id) in (0u32..).zip(&ids.data) {
            rows[id as usize].push(row);
        }
        let select = |rows| x.index_select(&Tensor::new(rows, x.device())?, 0);
        rows.into_iter().map(select).collect::<Result<Vec<_>, _>>()
    })
}

fn matmul(job: &Job) -> Result<()> {
    let [a, b] = floats(job, ["a", "b"])?;
    job.time("default", || a.matmul(&b))
}

fn attention(job: &Job) -> Result<()> {
    let [q, k, v] = floats(job, ["q", "k", "v"])?;
    let scale = (job.size("dim")? as f64).sqrt().recip();
    job.time("matmul", || ops::softmax_last_dim(&(&q * scale)?.matmul(&k.t()?)?)?.matmul(&v))?;
    job.time("flash", || {
        let [q, k, v] = [&q, &k, &v].map(|t| t.transpose(1, 2)?.contiguous());
        flash_attn::<f32>(&q?, &k?, &v?, scale as f32, AttnMask::None, None, None)
    })
}

fn train_step(job: &Job) -> Result<()> {
    let (xs, ys) = (input::<f32>(job, "x")?, input::<i64>(job, "y")?);
    let start = floats(job, ["w1", "b1", "w2", "b2"])?;
    let p: Vec<_> = start.iter().map(Var::from_tensor).collect::<Result<_, _>>()?;
    let (lr, beta1, beta2, eps) = (ADAM_LR, ADAM_B1, ADAM_B2, ADAM_EPS);
    let mut adam = AdamW::new(p.clone(), ParamsAdamW { lr, beta1, beta2, eps, weight_decay: 0.0 })?;
    let (mut step, batches) = (0, job.size("batches")?);
    job.train("default", || {
        let (x, y) = (xs.get(step % batches)?, ys.get(step % batches)?);
        step += 1;
        let hidden = linear(&p[0], &p[1])?.forward(&x)?.relu()?;
        let loss = loss::cross_entropy(&linear(&p[2], &p[3])?.forward(&hidden)?, &y)?;
        adam.backward_step(&loss)?;
        loss.to_scalar::<f32>()
    })
}
