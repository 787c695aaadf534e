//! The ten everyday programs.

use crate::tensors::{Matrix, Stack, Vector, input};
use shapewise::prelude::*;
use worker::{Job, Result, Workload, workloads};

pub const WORKLOADS: &[Workload] = workloads![
    swiglu,
    rotary,
    column_softmax,
    stencil,
    nbody,
    lstm_cell,
    depthwise_conv,
    statistics,
    black_scholes,
    cosine_top_k,
];

graph! {
    fn feed_forward<T, D, H>(
        x: f32[T, D],
        gain: f32[D],
        gate: f32[D, H],
        up: f32[D, H],
        down: f32[H, D],
    ) -> f32[T, D] {
        let h = rms_norm(x, gain);
        x + matmul(silu(matmul(h, gate)) * matmul(h, up), down)
    }

    fn rotate<B, H, T, D>(
        x: f32[B, H, T, 2 * D],
        cos: f32[T, D],
        sin: f32[T, D],
    ) -> f32[B, H, T, 2 * D] {
        let (a, b) = split(x, 2, axis = -1);
        concat([a * cos - b * sin, b * cos + a * sin], axis = -1)
    }

    fn softmax_down<N, C>(x: f32[N, C]) -> f32[N, C] {
        softmax(x, axis = 0)
    }

    fn diffuse(u: f32[?, ?]) -> f32[?, ?] {
        let centre = u[1..-1, 1..-1];
        let around = u[..-2, 1..-1] + u[2.., 1..-1] + u[1..-1, ..-2] + u[1..-1, 2..];
        centre + 0.2 * (around - 4.0 * centre)
    }

    fn pull_by_pairs<N, D>(position: f32[N, D], mass: f32[N]) -> f32[N, D] {
        let d = expand_dims(position, 0) - expand_dims(position, 1);
        let pull = mass * pow(rsqrt(sum(d * d, axis = 2) + 0.01), 3.0);
        sum(d * expand_dims(pull, 2), axis = 1)
    }

    fn offsets<N>(coordinate: f32[N]) -> f32[N, N] {
        expand_dims(coordinate, 0) - expand_dims(coordinate, 1)
    }

    fn pull_by_planes<N>(position: f32[N, 3], mass: f32[N]) -> f32[N, 3] {
        let (x, y, z) =
            (offsets(position[.., 0]), offsets(position[.., 1]), offsets(position[.., 2]));
        let pull = mass * pow(rsqrt(x * x + y * y + z * z + 0.01), 3.0);
        stack([sum(x * pull, axis = 1), sum(y * pull, axis = 1), sum(z * pull, axis = 1)], axis = 1)
    }

    fn remember<B, I, H>(
        x: f32[B, I],
        h: f32[B, H],
        c: f32[B, H],
        wx: f32[I, 4 * H],
        wh: f32[H, 4 * H],
        b: f32[4 * H],
    ) -> (f32[B, H], f32[B, H]) {
        let (i, f, g, o) = split(matmul(x, wx) + matmul(h, wh) + b, 4, axis = 1);
        let cell = sigmoid(f) * c + sigmoid(i) * tanh(g);
        (sigmoid(o) * tanh(cell), cell)
    }

    fn filter_channels<N, C, H, W>(
        x: f32[N, C, H, W],
        w: f32[C, 1, 3, 3],
        b: f32[C],
    ) -> f32[N, C, H, W] {
        clip(conv2d(x, w, b, padding = 1, groups = C), 0.0, 6.0)
    }

    fn describe<N, C>(x: f64[N, C]) -> (f64[C], f64[C], f64[C], f64[C], f64[C]) {
        let (centre, spread) = (mean(x, axis = 0), std(x, axis = 0));
        let skew = mean(pow(x - centre, 3.0), axis = 0) / pow(spread, 3.0);
        (centre, spread, skew, min(x, axis = 0), max(x, axis = 0))
    }

    fn describe_centred<N, C>(x: f64[N, C]) -> (f64[C], f64[C], f64[C], f64[C], f64[C]) {
        let centre = mean(x, axis = 0);
        let d = x - centre;
        let spread = sqrt(mean(d * d, axis = 0));
        let skew = mean(d * d * d, axis = 0) / pow(spread, 3.0);
        (centre, spread, skew, min(x, axis = 0), max(x, axis = 0))
    }

    fn cdf<N>(z: f32[N]) -> f32[N] {
        0.5 + 0.5 * erf(z * 0.7071067812)
    }

    fn call_price<N>(spot: f32[N], strike: f32[N], years: f32[N], volatility: f32[N]) -> f32[N] {
        let spread = volatility * sqrt(years);
        let d = (log(spot / strike) + 0.03 * years) / spread + spread / 2.0;
        spot * cdf(d) - strike * exp(-0.03 * years) * cdf(d - spread)
    }

    fn most_similar<Q, N, D, K>(
        q: f32[Q, D],
        corpus: f32[N, D],
        k: dim<K>,
    ) -> (f32[Q, K], i64[Q, K]) {
        let unit = q / sqrt(sum(q * q, axis = 1, keepdims = true));
        top_k(matmul(unit, transpose(corpus)) / sqrt(sum(corpus * corpus, axis = 1)), k)
    }
}

fn swiglu(job: &Job) -> Result<()> {
    let (x, gain): (Matrix, Vector) = (input(job, "x")?, input(job, "gain")?);
    let (gate, up): (Matrix, Matrix) = (input(job, "gate")?, input(job, "up")?);
    let down: Matrix = input(job, "down")?;
    job.time("default", || feed_forward(&x, &gain, &gate, &up, &down))
}

fn rotary(job: &Job) -> Result<()> {
    let x: Stack = input(job, "x")?;
    let (cos, sin): (Matrix, Matrix) = (input(job, "cos")?, input(job, "sin")?);
    job.time("default", || rotate(&x, &cos, &sin))
}

fn column_softmax(job: &Job) -> Result<()> {
    let x: Matrix = input(job, "x")?;
    job.time("default", || softmax_down(&x))
}

fn stencil(job: &Job) -> Result<()> {
    let u: Matrix = input(job, "u")?;
    job.time("default", || diffuse(&u))
}

fn nbody(job: &Job) -> Result<()> {
    let (position, mass): (Matrix, Vector) = (input(job, "position")?, input(job, "mass")?);
    job.time("pairs", || pull_by_pairs(&position, &mass))?;
    job.time("planes", || pull_by_planes(&position, &mass))
}

fn lstm_cell(job: &Job) -> Result<()> {
    let (x, h, c): (Matrix, Matrix, Matrix) =
        (input(job, "x")?, input(job, "h")?, input(job, "c")?);
    let (wx, wh): (Matrix, Matrix) = (input(job, "wx")?, input(job, "wh")?);
    let b: Vector = input(job, "b")?;
    job.time("default", || remember(&x, &h, &c, &wx, &wh, &b))
}

fn depthwise_conv(job: &Job) -> Result<()> {
    let (x, w): (Stack, Stack) = (input(job, "x")?, input(job, "w")?);
    let b: Vector = input(job, "b")?;
    job.time("default", || filter_channels(&x, &w, &b))
}

fn statistics(job: &Job) -> Result<()> {
    let x: Tensor<f64, shape![?, ?]> = input(job, "x")?;
    job.time("default", || describe(&x))?;
    job.time("centred", || describe_centred(&x))
}

fn black_scholes(job: &Job) -> Result<()> {
    let (spot, strike): (Vector, Vector) = (input(job, "spot")?, input(job, "strike")?);
    let (years, volatility): (Vector, Vector) = (input(job, "years")?, input(job, "volatility")?);
    job.time("default", || call_price(&spot, &strike, &years, &volatility))
}

fn cosine_top_k(job: &Job) -> Result<()> {
    let (q, corpus): (Matrix, Matrix) = (input(job, "q")?, input(job, "corpus")?);
    let k = job.size("k")?;
    job.time("default", || most_similar(&q, &corpus, k))
}
