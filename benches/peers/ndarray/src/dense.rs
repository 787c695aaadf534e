//! The workloads that are mostly matrix products.

use crate::input;
use anyhow::Ok;
use ndarray::linalg::general_mat_mul;
use ndarray::prelude::*;
use ndarray::{Zip, azip};
use worker::{ADAM_B1, ADAM_B2, ADAM_EPS, ADAM_LR, Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] =
    workloads![tiny_mlp, covariance_step, mlp, matmul, attention, train_step];

struct Layer {
    w: Array2<f32>,
    b: Array1<f32>,
}

impl Layer {
    fn load(job: &Job, i: usize) -> Result<Self> {
        Ok(Self { w: input(job, &format!("w{i}"))?, b: input(job, &format!("b{i}"))? })
    }

    fn forward(&self, x: &ArrayRef2<f32>) -> Array2<f32> {
        x.dot(&self.w) + &self.b
    }
}

fn relu(x: Array2<f32>) -> Array2<f32> {
    x.mapv_into(|v| v.max(0.0))
}

fn softmax(mut x: Array2<f32>) -> Array2<f32> {
    for mut row in x.rows_mut() {
        let max = row.fold(f32::NEG_INFINITY, |a, &b| a.max(b));
        row.mapv_inplace(|v| (v - max).exp());
        row *= row.sum().recip();
    }
    x
}

fn tiny_mlp(job: &Job) -> Result<()> {
    let x: Array2<f32> = input(job, "x")?;
    let (l1, l2, l3) = (Layer::load(job, 1)?, Layer::load(job, 2)?, Layer::load(job, 3)?);
    job.time("default", || {
        Ok(l3.forward(&l2.forward(&l1.forward(&x).mapv_into(f32::tanh)).mapv_into(f32::tanh)))
    })
}

fn covariance_step(job: &Job) -> Result<()> {
    let [f, p, q]: [Array2<f32>; 3] = [input(job, "f")?, input(job, "p")?, input(job, "q")?];
    job.time("default", || Ok(f.dot(&p).dot(&f.t()) + &q))
}

fn mlp(job: &Job) -> Result<()> {
    let x: Array2<f32> = input(job, "x")?;
    let (l1, l2) = (Layer::load(job, 1)?, Layer::load(job, 2)?);
    job.time("default", || Ok(softmax(l2.forward(&relu(l1.forward(&x))))))
}

fn matmul(job: &Job) -> Result<()> {
    let [a, b]: [Array2<f32>; 2] = [input(job, "a")?, input(job, "b")?];
    job.time("default", || Ok(a.dot(&b)))
}

fn attention(job: &Job) -> Result<()> {
    let [q, k, v]: [Array4<f32>; 3] = [input(job, "q")?, input(job, "k")?, input(job, "v")?];
    let (batch, heads, _, dim) = q.dim();
    job.time("default", || {
        let mut out = Array4::zeros(q.dim());
        for (b, h) in ndarray::indices((batch, heads)) {
            let head = s![b, h, .., ..];
            let scores = q.slice(head).dot(&k.slice(head).t()) * (dim as f32).sqrt().recip();
            general_mat_mul(1.0, &softmax(scores), &v.slice(head), 0.0, &mut out.slice_mut(head));
        }
        Ok(out)
    })
}

/// Adam's two moments for one parameter.
struct Moments<D>(Array<f32, D>, Array<f32, D>);

impl<D: Dimension> Moments<D> {
    fn of(p: &Array<f32, D>) -> Self {
        Self(Array::zeros(p.raw_dim()), Array::zeros(p.raw_dim()))
    }

    fn update(&mut self, p: &mut Array<f32, D>, gradient: &Array<f32, D>, step: i32) {
        let root = (1.0 - ADAM_B2.powi(step)).sqrt();
        let rate = (ADAM_LR * root / (1.0 - ADAM_B1.powi(step))) as f32;
        let (b1, b2, eps) = (ADAM_B1 as f32, ADAM_B2 as f32, (ADAM_EPS * root) as f32);
        Zip::from(p).and(&mut self.0).and(&mut self.1).and(gradient).for_each(|p, m, v, &g| {
            *m = b1 * *m + (1.0 - b1) * g;
            *v = b2 * *v + (1.0 - b2) * g * g;
            *p -= rate * *m / (v.sqrt() + eps);
        });
    }
}

fn train_step(job: &Job) -> Result<()> {
    let (xs, ys): (Array3<f32>, Array2<i64>) = (input(job, "x")?, input(job, "y")?);
    let mut layers = [Layer::load(job, 1)?, Layer::load(job, 2)?];
    let mut moments = layers.each_ref().map(|l| (Moments::of(&l.w), Moments::of(&l.b)));
    let mut step = 0;
    job.train("default", || {
        let batch = step as usize % ys.nrows();
        let (x, y) = (xs.index_axis(Axis(0), batch), ys.row(batch));
        step += 1;
        let h = relu(layers[0].forward(&x));
        let (mut dz, mut loss) = (softmax(layers[1].forward(&h)), 0.0);
        for (mut row, &label) in dz.rows_mut().into_iter().zip(y) {
            loss -= row[label as usize].ln();
            row[label as usize] -= 1.0;
        }
        dz /= y.len() as f32;
        let mut dh = dz.dot(&layers[1].w.t());
        azip!((d in &mut dh, &h in &h) *d = if h > 0.0 { *d } else { 0.0 });
        for ((layer, (w, b)), (x, d)) in
            layers.iter_mut().zip(&mut moments).zip([(x, dh), (h.view(), dz)])
        {
            w.update(&mut layer.w, &x.t().dot(&d), step);
            b.update(&mut layer.b, &d.sum_axis(Axis(0)), step);
        }
        Ok(loss / y.len() as f32)
    })
}
