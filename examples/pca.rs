//! Principal component analysis of the handwritten digits, drawn on its first two axes.
//!
//! `cargo run --release --features linalg --example pca [-- PICTURE.svg]`

use anyhow::{Context, Result};
use plotters::prelude::*;
use shapewise::prelude::*;
use std::path::{Path, PathBuf};

graph! {
    /// Each row on the two axes along which the rows vary most, and each axis's share of the variance.
    fn project<N, D>(x: f32[N, D]) -> (f32[N, 2], f32[2]) {
        let centred = x - mean(x, 0);
        let (_, s, vt) = svd(centred);
        (matmul(centred, transpose(vt[..2])), square(s[..2]) / sum(square(s)))
    }

    fn project_images<N>(images: u8[N, 8, 8]) -> (f32[N, 2], f32[2]) {
        project(reshape(images, [N, 64]) as f32)
    }
}

type Points = Tensor<f32, shape![?, 2]>;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/data/digits").join(name)
}

fn analyse() -> Result<(Points, Vec<f32>)> {
    let images = Tensor::<u8, shape![?, 8, 8]>::read_npy(data("images.npy"))?;
    let (points, shares) = project_images(&images)?;
    Ok((points, shares.to_vec()))
}

/// Draws each image as its label, in that label's colour.
fn plot(points: &Points, shares: &[f32], path: &Path) -> Result<()> {
    let labels = Tensor::<u8, shape![?]>::read_npy(data("labels.npy"))?;
    let page = SVGBackend::new(path, (760, 760)).into_drawing_area();
    page.fill(&WHITE)?;
    let reach = 1.05 * points.as_slice().iter().fold(0.0, |most, x| x.abs().max(most));
    let mut chart = ChartBuilder::on(&page)
        .margin(16)
        .set_left_and_bottom_label_area_size(48)
        .build_cartesian_2d(-reach..reach, -reach..reach)?;
    let title = |i: usize| format!("axis {}: {:.1}% of the variance", i + 1, 100.0 * shares[i]);
    chart.configure_mesh().disable_mesh().x_desc(title(0)).y_desc(title(1)).draw()?;
    chart.draw_series(points.as_slice().chunks(2).zip(labels.as_slice()).map(|(at, &label)| {
        let colour = HSLColor(f64::from(label) / 10.0, 0.9, [0.3, 0.45][usize::from(label % 2)]);
        Text::new(label.to_string(), (at[0], at[1]), ("sans-serif", 14).into_font().color(&colour))
    }))?;
    Ok(page.present()?)
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).map_or("target/pca.svg".into(), PathBuf::from);
    let (points, shares) = analyse()?;
    println!("two of 64 axes hold {:.1}% of the variance", 100.0 * (shares[0] + shares[1]));
    plot(&points, &shares, &path).with_context(|| format!("cannot draw {}", path.display()))?;
    println!("wrote {}", path.display());
    Ok(())
}

/// The expected values are from `scripts/example_references.py`.
#[test]
fn it_matches_scipy_and_draws_every_digit() -> Result<()> {
    let (points, shares) = analyse()?;
    let near = |found: &[f32], expected: [f32; 2], bound: f32| {
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < bound), "{found:?}");
    };
    near(&shares, [0.148906, 0.136188], 2e-6);
    near(&points.as_slice()[..2], [-1.2595, -21.2749], 1e-3);
    near(&points.as_slice()[2 * 1796..], [-0.3444, -6.3655], 1e-3);

    let picture = tempfile::NamedTempFile::new()?;
    plot(&points, &shares, picture.path())?;
    assert!(std::fs::read_to_string(picture)?.matches("<text").count() > 1797);
    Ok(())
}
