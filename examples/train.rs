//! Trains a small convolutional network on handwritten digits.
//!
//! `cargo run --release --example train [-- FOLDER]`
//!
//! It writes `loss.svg` and `digits.safetensors` to the folder, which is `target/train` by default.

#[path = "models/digits.rs"]
mod digits;

use anyhow::{Context, Result};
use digits::Net;
use indicatif::{ProgressBar, ProgressStyle};
use plotters::prelude::*;
use shapewise::ndarray::s;
use shapewise::optim::AdamW;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use std::path::{Path, PathBuf};
use std::time::Instant;

const LEARNED: usize = 1200;
const BATCH: usize = 40;
const EPOCHS: usize = 30;
const RATE: f64 = 1e-2;

type Images = Tensor<u8, shape![?, 8, 8]>;
type Labels = Tensor<u8, shape![?]>;

/// The digits to learn from, and those to test on.
fn digits() -> Result<[(Images, Labels); 2]> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data/digits");
    let images = Images::read_npy(folder.join("images.npy"))?;
    let labels = Labels::read_npy(folder.join("labels.npy"))?;
    let part = |rows: std::ops::Range<usize>| -> Result<(Images, Labels)> {
        let images = images.view().slice(s![rows.clone(), .., ..]).to_owned().try_into()?;
        Ok((images, labels.view().slice(s![rows]).to_owned().try_into()?))
    };
    Ok([part(0..LEARNED)?, part(LEARNED..labels.len())?])
}

/// The trained network, and the loss at each step.
fn train(examples: (Images, Labels), epochs: usize, seed: u64) -> Result<(Net, Vec<f32>)> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut net = Net::init(&mut rng)?;
    let mut optimiser = AdamW::new(&net, RATE, 0.05)?;
    let batches =
        Dataset::from_slices(examples)?.shuffle(LEARNED, seed).repeat(epochs).batch(BATCH);

    let steps = (epochs * LEARNED).div_ceil(BATCH);
    let style = ProgressStyle::with_template("{wide_bar} step {pos}/{len}, loss {msg}")?;
    let (bar, mut losses) = (ProgressBar::new(steps as u64).with_style(style), Vec::new());
    for (step, batch) in batches.into_iter().enumerate() {
        let (images, labels) = batch?;
        optimiser.adam.rate = RATE * (1.0 - step as f64 / steps as f64);
        let loss = net.step(&mut optimiser, &mut rng, &images, &labels)?;
        losses.push(loss);
        bar.set_message(format!("{loss:.4}"));
        bar.inc(1);
    }
    bar.finish();
    Ok((net, losses))
}

fn plot(losses: &[f32], path: &Path) -> Result<()> {
    let page = SVGBackend::new(path, (720, 420)).into_drawing_area();
    page.fill(&WHITE)?;
    let highest = losses.iter().copied().fold(0.0, f32::max);
    let mut chart = ChartBuilder::on(&page)
        .margin(16)
        .set_left_and_bottom_label_area_size(48)
        .build_cartesian_2d(0..losses.len(), 0.0..highest)?;
    chart.configure_mesh().light_line_style(WHITE).x_desc("step").y_desc("loss").draw()?;
    chart.draw_series(LineSeries::new(losses.iter().copied().enumerate(), BLUE))?;
    Ok(page.present()?)
}

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).map_or("target/train".into(), PathBuf::from);
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let [examples, (images, labels)] = digits()?;

    let start = Instant::now();
    let (net, losses) = train(examples, EPOCHS, 0)?;
    println!("{} steps in {:.2?}", losses.len(), start.elapsed());
    println!("{} of {} unseen digits right", net.count_right(&images, &labels)?, labels.len());

    let (curve, weights) = (folder.join("loss.svg"), folder.join("digits.safetensors"));
    plot(&losses, &curve)?;
    net.save_safetensors(&weights)?;
    println!("wrote {} and {}", curve.display(), weights.display());
    Ok(())
}

#[test]
fn a_few_epochs_beat_the_nearest_centroid() -> Result<()> {
    let [examples, (images, labels)] = digits()?;
    let (net, _) = train(examples, 4, 1)?;
    let right = net.count_right(&images, &labels)?;
    assert!(right > 526, "{right}");
    Ok(())
}
