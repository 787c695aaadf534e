//! The spectrogram of a rising tone, which a steady one joins half way.
//!
//! `cargo run --release --features fft --example spectrogram [-- PICTURE.svg]`

use anyhow::{Context, Result};
use plotters::prelude::*;
use shapewise::prelude::*;
use std::path::{Path, PathBuf};

/// Samples in a second.
const RATE: f64 = 8000.0;
/// Samples from one frame to the next.
const HOP: i64 = 128;
/// The picture shows this many decibels below the loudest.
const RANGE: f64 = 70.0;

graph! {
    /// Two seconds: a sweep from 200 Hz to 3 kHz, and in the second one also 1 kHz.
    fn sound(rate: f64) -> f64[?] {
        let t = range(0, (2.0 * rate) as i64) as f64 / rate;
        let sweep = cos(f64::TAU * (200.0 + 700.0 * t) * t);
        sweep + select(t >= 1.0, 0.5 * cos(f64::TAU * 1000.0 * t), 0.0)
    }

    /// The power spectral density of each frame of 256 samples, in decibels.
    fn spectrogram<N>(signal: f64[N], rate: f64, hop: i64) -> f64[?, 129] {
        let window = square(sin(f64::PI * range(0, 256) as f64 / 256.0));
        let power = sum(square(stft(signal, window, hop)), -1);
        // All but the first and last frequencies also stand for their negatives.
        let sides = select(range(0, 129) % 128 == 0, 1.0, 2.0) as f64;
        let density = power * sides / (rate * sum(square(window)));
        10.0 * log(maximum(density, 1e-10)) / f64::LN_10
    }
}

type Decibels = Tensor<f64, shape![?, 129]>;

fn plot(decibels: &Decibels, path: &Path) -> Result<()> {
    let [frames, bins] = decibels.shape();
    let seconds = |frame: usize| (frame as f64 + 0.5) * HOP as f64 / RATE;
    let hertz = |bin: usize| (bin as f64 - 0.5) * RATE / 256.0;
    let page = SVGBackend::new(path, (760, 480)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(16)
        .set_left_and_bottom_label_area_size(56)
        .build_cartesian_2d(0.0..seconds(frames), 0.0..RATE / 2.0)?;
    chart.configure_mesh().disable_mesh().x_desc("time (s)").y_desc("frequency (Hz)").draw()?;
    let loudest = decibels.as_slice().iter().copied().fold(f64::MIN, f64::max);
    chart.draw_series(decibels.as_slice().iter().enumerate().filter_map(|(at, level)| {
        let (frame, bin, strength) = (at / bins, at % bins, 1.0 - (loudest - level) / RANGE);
        let corners = [(seconds(frame), hertz(bin)), (seconds(frame + 1), hertz(bin + 1))];
        let colour = HSLColor(0.62, 0.8, 1.0 - 0.85 * strength);
        (strength > 0.0).then(|| Rectangle::new(corners, colour.filled()))
    }))?;
    Ok(page.present()?)
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).map_or("target/spectrogram.svg".into(), PathBuf::from);
    let decibels = spectrogram(&sound(RATE)?, RATE, HOP)?;
    plot(&decibels, &path).with_context(|| format!("cannot draw {}", path.display()))?;
    println!("wrote {} frames to {}", decibels.shape()[0], path.display());
    Ok(())
}

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_scipy() -> Result<()> {
    let decibels = spectrogram(&sound(RATE)?, RATE, HOP)?;
    assert_eq!(decibels.shape(), [124, 129]);
    let loudest = |frame: &[f64]| (0..129).max_by(|&a, &b| frame[a].total_cmp(&frame[b]));
    let sweep: Vec<_> = decibels.as_slice().chunks(129).step_by(20).filter_map(loudest).collect();
    assert_eq!(sweep, [7, 21, 36, 50, 64, 79, 93]);
    let mut found =
        [[0, 0], [0, 7], [61, 128], [100, 32], [100, 79]].map(|at| decibels[at]).to_vec();
    found.push(decibels.as_slice().iter().sum::<f64>() / (124.0 * 129.0));
    let expected = [-89.066, -19.926, -76.794, -25.74, -20.076, -93.285];
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{found:?}");
    Ok(())
}
