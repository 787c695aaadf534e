//! nalgebra's static matrices, on the two tiny workloads at their default sizes, and `loops`.

mod loops;

use nalgebra::SMatrix;
use worker::{Array, Job, Output, Outputs, Result, workloads};

struct Nalgebra;

impl<const R: usize, const C: usize> Outputs<Nalgebra> for SMatrix<f32, R, C> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&[R, C], self.transpose().as_slice())])
    }
}

fn input<const R: usize, const C: usize>(job: &Job, name: &str) -> Result<SMatrix<f32, R, C>> {
    let Array { data, .. } = job.input(name)?;
    Ok(SMatrix::from_row_slice(&data))
}

/// Static matrices cannot follow `--sizes`.
fn has_sizes(job: &Job, sizes: &[(&str, usize)]) -> bool {
    sizes.iter().all(|&(key, size)| job.size(key).is_ok_and(|given| given == size))
}

fn tiny_mlp(job: &Job) -> Result<()> {
    if !has_sizes(job, &[("batch", 1), ("inputs", 32), ("hidden", 64), ("outputs", 4)]) {
        return Ok(());
    }
    let x = input::<1, 32>(job, "x")?;
    let (w1, b1) = (input::<32, 64>(job, "w1")?, input::<1, 64>(job, "b1")?);
    let (w2, b2) = (input::<64, 64>(job, "w2")?, input::<1, 64>(job, "b2")?);
    let (w3, b3) = (input::<64, 4>(job, "w3")?, input::<1, 4>(job, "b3")?);
    job.time("rows", || {
        anyhow::Ok(((x * w1 + b1).map(f32::tanh) * w2 + b2).map(f32::tanh) * w3 + b3)
    })?;

    // Matrices are column-major, so column vectors make the faster product.
    let (w1, w2, w3) = (w1.transpose(), w2.transpose(), w3.transpose());
    let (x, b1, b2, b3) = (x.transpose(), b1.transpose(), b2.transpose(), b3.transpose());
    #[expect(clippy::op_ref, reason = "by value, a matrix may be copied")]
    job.time("columns", || {
        let hidden = (&w2 * (&w1 * x + b1).map(f32::tanh) + b2).map(f32::tanh);
        anyhow::Ok((&w3 * hidden + b3).transpose())
    })
}

fn covariance_step(job: &Job) -> Result<()> {
    if !has_sizes(job, &[("n", 6)]) {
        return Ok(());
    }
    let (f, p, q) = (input::<6, 6>(job, "f")?, input::<6, 6>(job, "p")?, input::<6, 6>(job, "q")?);
    job.time("default", || anyhow::Ok(f * p * f.transpose() + q))?;
    job.time("gemm", || {
        let mut next = q;
        next.gemm(1.0, &(f * p), &f.transpose(), 1.0);
        anyhow::Ok(next)
    })
}

fn main() -> Result<()> {
    worker::serve(&[workloads![tiny_mlp, covariance_step], loops::WORKLOADS])
}
