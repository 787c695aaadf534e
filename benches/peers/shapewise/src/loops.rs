//! The `loops` group: programs that work on one element or one small tensor at a time.

mod programs;

use crate::tensors::{Vector, input};
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![
    biquad,
    edit_distance,
    viterbi,
    ode_path,
    bin_counts,
    extended_kalman,
    time_warp,
    sparse_matvec,
    tridiagonal,
    escape_time,
    descent,
];

type Sequence<T> = Tensor<T, shape![?]>;

fn biquad(job: &Job) -> Result<()> {
    let x: Vector = input(job, "x")?;
    let (b, a) = (input::<f32, shape![3]>(job, "b")?, input::<f32, shape![2]>(job, "a")?);
    job.time("default", || programs::biquad(&x, &b, &a))
}

fn edit_distance(job: &Job) -> Result<()> {
    let (a, b): (Sequence<u8>, Sequence<u8>) = (input(job, "a")?, input(job, "b")?);
    job.time("default", || programs::edit_distance(&a, &b))
}

fn viterbi(job: &Job) -> Result<()> {
    let moves: Tensor<f32, shape![8, 8]> = input(job, "moves")?;
    let emits: Tensor<f32, shape![?, 8]> = input(job, "emits")?;
    let seen: Sequence<i64> = input(job, "seen")?;
    job.time("default", || programs::viterbi(&moves, &emits, &seen))
}

fn ode_path(job: &Job) -> Result<()> {
    let (start, steps) = (input::<f64, shape![3]>(job, "start")?, job.size("steps")?);
    job.time("default", || programs::ode_path(&start, 0.001, steps))
}

fn bin_counts(job: &Job) -> Result<()> {
    let (x, bins): (Vector, _) = (input(job, "x")?, job.size("bins")?);
    job.time("default", || programs::bin_counts(&x, bins))
}

fn extended_kalman(job: &Job) -> Result<()> {
    let start: Tensor<f64, shape![4]> = input(job, "start")?;
    let seen: Tensor<f64, shape![?, 2]> = input(job, "seen")?;
    job.time("default", || programs::extended_kalman(&start, &seen))
}

fn time_warp(job: &Job) -> Result<()> {
    let (a, b): (Vector, Vector) = (input(job, "a")?, input(job, "b")?);
    job.time("default", || programs::time_warp(&a, &b))
}

fn sparse_matvec(job: &Job) -> Result<()> {
    let (starts, columns): (Sequence<i64>, Sequence<i64>) =
        (input(job, "starts")?, input(job, "columns")?);
    let (values, x): (Vector, Vector) = (input(job, "values")?, input(job, "x")?);
    job.time("default", || programs::sparse_matvec(&starts, &columns, &values, &x))
}

fn tridiagonal(job: &Job) -> Result<()> {
    let vector = |name| input::<f64, shape![?]>(job, name);
    let (lower, diagonal, upper, b) =
        (vector("lower")?, vector("diagonal")?, vector("upper")?, vector("b")?);
    job.time("default", || programs::tridiagonal(&lower, &diagonal, &upper, &b))
}

fn escape_time(job: &Job) -> Result<()> {
    let (points, most) =
        (input::<f64, shape![?, 2]>(job, "points")?, job.size("most")?.try_into()?);
    job.time("default", || programs::escape_time(&points, most))
}

fn descent(job: &Job) -> Result<()> {
    let (start, steps) = (input::<f64, shape![4]>(job, "start")?, job.size("steps")?);
    job.time("default", || programs::descent(&start, steps))
}
