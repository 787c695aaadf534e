//! The workloads that go element by element, or row by row.

use crate::input;
use anyhow::Ok;
use ndarray::Zip;
use ndarray::prelude::*;
use std::collections::HashMap;
use worker::{Job, LAYER_NORM_EPS, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![
    gelu_chain,
    layer_norm,
    cross_entropy,
    nearest_centroid,
    embedding_bag,
    unique,
    partition
];

fn gelu_chain(job: &Job) -> Result<()> {
    let [x, y]: [Array2<f32>; 2] = [input(job, "x")?, input(job, "y")?];
    let [a, b]: [Array1<f32>; 2] = [input(job, "a")?, input(job, "b")?];
    let scale = std::f32::consts::FRAC_2_PI.sqrt();
    let gelu = |z: f32| 0.5 * z * (1.0 + (scale * (z + 0.044715 * z * z * z)).tanh());
    job.time("default", || {
        let all = Zip::from(&x).and(&y).and_broadcast(&a).and_broadcast(&b);
        Ok(all.map_collect(|x, y, a, b| gelu(x * a + b) * y))
    })
}

fn layer_norm(job: &Job) -> Result<()> {
    let [x, r]: [Array2<f32>; 2] = [input(job, "x")?, input(job, "r")?];
    let [gain, bias]: [Array1<f32>; 2] = [input(job, "gain")?, input(job, "bias")?];
    let n = x.ncols() as f32;
    job.time("default", || {
        let mut z = &x + &r;
        for mut row in z.rows_mut() {
            row -= row.sum() / n;
            let scale = (row.dot(&row) / n + LAYER_NORM_EPS as f32).sqrt().recip();
            Zip::from(row).and(&gain).and(&bias).for_each(|z, g, b| *z = *z * scale * g + b);
        }
        Ok(z)
    })
}

fn cross_entropy(job: &Job) -> Result<()> {
    let (logits, labels): (Array2<f32>, Array1<i64>) =
        (input(job, "logits")?, input(job, "labels")?);
    job.time("default", || {
        let losses = Zip::from(logits.rows()).and(&labels).map_collect(|row, &label| {
            let max = row.fold(f32::NEG_INFINITY, |a, &b| a.max(b));
            row.fold(0.0, |sum, v| sum + (v - max).exp()).ln() + max - row[label as usize]
        });
        Ok(losses.sum() / losses.len() as f32)
    })
}

fn argmin(values: impl Iterator<Item = f32>) -> i64 {
    (0..).zip(values).fold((0, f32::INFINITY), |best, v| if v.1 < best.1 { v } else { best }).0
}

fn nearest_centroid(job: &Job) -> Result<()> {
    let [x, c]: [Array2<f32>; 2] = [input(job, "x")?, input(job, "c")?];
    let distance = |a: ArrayView1<f32>, b: ArrayView1<f32>| {
        Zip::from(a).and(b).fold(0.0, |sum, a, b| sum + (a - b) * (a - b))
    };
    job.time("direct", || {
        Ok(x.map_axis(Axis(1), |point| argmin(c.outer_iter().map(|c| distance(point, c)))))
    })?;
    job.time("gemm", || {
        let scores = x.dot(&(&c.t() * -2.0)) + c.map_axis(Axis(1), |c| c.dot(&c));
        Ok(scores.map_axis(Axis(1), |row| argmin(row.iter().copied())))
    })
}

fn embedding_bag(job: &Job) -> Result<()> {
    let (table, ids): (Array2<f32>, Array2<i64>) = (input(job, "table")?, input(job, "ids")?);
    job.time("default", || {
        let mut means = Array2::<f32>::zeros((ids.nrows(), table.ncols()));
        Zip::from(means.rows_mut()).and(ids.rows()).for_each(|mut mean, bag| {
            bag.for_each(|&id| mean += &table.row(id as usize));
            mean /= bag.len() as f32;
        });
        Ok(means)
    })
}

/// ndarray has no `unique`, so its users reach for the standard library.
fn unique(job: &Job) -> Result<()> {
    let x: Array1<i64> = input(job, "x")?;
    job.time("default", || {
        let (mut seen, mut values) = (HashMap::new(), Vec::new());
        let inverse = x.mapv(|value| {
            *seen.entry(value).or_insert_with(|| {
                values.push(value);
                values.len() as i32 - 1
            })
        });
        Ok((Array1::from(values), inverse))
    })
}

fn partition(job: &Job) -> Result<()> {
    let (x, ids): (Array2<f32>, Array1<i32>) = (input(job, "x")?, input(job, "ids")?);
    let parts = job.size("parts")?;
    job.time("default", || {
        let mut rows = vec![Vec::new(); parts];
        for (row, &id) in ids.iter().enumerate() {
            rows[id as usize].push(row);
        }
        Ok(rows.iter().map(|rows| x.select(Axis(0), rows)).collect::<Vec<_>>())
    })
}
