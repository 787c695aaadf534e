//! The `loops` group, in plain Rust and nalgebra's static matrices.

mod programs;

use crate::Nalgebra;
use nalgebra::{Vector3, Vector4};
use worker::{Element, Job, Output, Outputs, Result, Workload, workloads};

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

/// Results of rank 0, 1 and 2, which cost nothing to wrap.
struct Scalar<T>(T);
struct Sequence<T>(Vec<T>);
struct Rows<const N: usize>(Vec<[f64; N]>);

impl<T: Element> Outputs<Nalgebra> for Scalar<T> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&[], &[self.0])])
    }
}

impl<T: Element> Outputs<Nalgebra> for Sequence<T> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&[self.0.len()], &self.0)])
    }
}

impl<const N: usize> Outputs<Nalgebra> for Rows<N> {
    fn outputs(&self) -> Result<Vec<Output>> {
        Ok(vec![Output::new(&[self.0.len(), N], self.0.as_flattened())])
    }
}

fn input<T: Element>(job: &Job, name: &str) -> Result<Vec<T>> {
    Ok(job.input(name)?.data)
}

fn time<R: Outputs<Nalgebra>>(job: &Job, mut run: impl FnMut() -> R) -> Result<()> {
    job.time("default", || anyhow::Ok(run()))
}

fn biquad(job: &Job) -> Result<()> {
    let (x, b, a) = (input(job, "x")?, input(job, "b")?, input(job, "a")?);
    time(job, || Sequence(programs::biquad(&x, &b, &a)))
}

fn edit_distance(job: &Job) -> Result<()> {
    let (a, b) = (input(job, "a")?, input(job, "b")?);
    time(job, || Scalar(programs::edit_distance(&a, &b)))
}

fn viterbi(job: &Job) -> Result<()> {
    let (moves, emits, seen) = (input(job, "moves")?, input(job, "emits")?, input(job, "seen")?);
    time(job, || Sequence(programs::viterbi(moves.as_chunks().0, emits.as_chunks().0, &seen)))
}

fn ode_path(job: &Job) -> Result<()> {
    let (start, steps) = (Vector3::from_vec(input(job, "start")?), job.size("steps")?);
    time(job, || Rows(programs::ode_path(start, 0.001, steps)))
}

fn bin_counts(job: &Job) -> Result<()> {
    let (x, bins) = (input(job, "x")?, job.size("bins")?);
    time(job, || Sequence(programs::bin_counts(&x, bins)))
}

fn extended_kalman(job: &Job) -> Result<()> {
    let (start, seen) = (Vector4::from_vec(input(job, "start")?), input(job, "seen")?);
    time(job, || Rows(programs::extended_kalman(start, seen.as_chunks().0)))
}

fn time_warp(job: &Job) -> Result<()> {
    let (a, b) = (input(job, "a")?, input(job, "b")?);
    time(job, || Scalar(programs::time_warp(&a, &b)))
}

fn sparse_matvec(job: &Job) -> Result<()> {
    let (starts, columns) = (input(job, "starts")?, input(job, "columns")?);
    let (values, x) = (input(job, "values")?, input(job, "x")?);
    time(job, || Sequence(programs::sparse_matvec(&starts, &columns, &values, &x)))
}

fn tridiagonal(job: &Job) -> Result<()> {
    let (lower, diagonal) = (input(job, "lower")?, input(job, "diagonal")?);
    let (upper, b) = (input(job, "upper")?, input(job, "b")?);
    time(job, || Sequence(programs::tridiagonal(&lower, &diagonal, &upper, &b)))
}

fn escape_time(job: &Job) -> Result<()> {
    let (points, most) = (input(job, "points")?, job.size("most")?.try_into()?);
    time(job, || Sequence(programs::escape_time(points.as_chunks().0, most)))
}

fn descent(job: &Job) -> Result<()> {
    let (start, steps) = (Vector4::from_vec(input(job, "start")?), job.size("steps")?);
    time(job, || Sequence(programs::descent(start, steps).as_slice().to_vec()))
}
