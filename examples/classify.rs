//! Names what a JPEG, PNG, WebP or GIF image shows.
//!
//! `cargo run --release --features models --example classify -- IMAGE [MODEL_FOLDER]`

#[path = "models/hub.rs"]
mod hub;
#[path = "models/resnet.rs"]
mod resnet;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use resnet::ResNet18;
use shapewise::prelude::*;
use std::io::Write;

const LABELS: &str = include_str!("models/imagenet_labels.txt");

graph! {
    use resnet::ResNet18;

    const SIDE: usize = 224;

    /// The five likeliest classes, with their probabilities. What is transparent counts as white.
    fn likeliest(model: &ResNet18, rgba: u8[SIDE, SIDE, 4]) -> (f32[5], i64[5]) {
        let pixels = rgba as f32 / 255.0;
        let colours = 1.0 + (pixels[.., .., ..3] - 1.0) * pixels[.., .., 3..];
        let standard = (colours - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225];
        let logits = model.forward(expand_dims(transpose(standard, [2, 0, 1]), 0));
        top_k(softmax(logits[0]), 5)
    }
}

/// The middle of an image, upright and at the size that the model was trained on.
fn middle(path: &str) -> ImageResult<Vec<u8>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let image = DynamicImage::from_decoder(decoder)?;
    let (width, height) = (image.width(), image.height());
    let side = width.min(height) - width.min(height) / 20;
    let square = image.crop_imm((width - side) / 2, (height - side) / 2, side, side);
    let mut small = square.resize_exact(SIDE as u32, SIDE as u32, FilterType::CatmullRom);
    small.apply_orientation(orientation);
    Ok(small.into_rgba8().into_raw())
}

fn classify(arguments: &[&str], out: &mut dyn Write) -> hub::Result<()> {
    let (path, source) = match *arguments {
        [path] => (path, "timm/resnet18.a1_in1k"),
        [path, folder] => (path, folder),
        _ => return Err("expected IMAGE [MODEL_FOLDER]".into()),
    };
    let rgba = middle(path).map_err(|error| format!("{path}: {error}"))?;
    let rgba = Tensor::<u8, shape![SIDE, SIDE, 4]>::from_vec([SIDE, SIDE, 4], rgba)?;
    let model = ResNet18::from_safetensors(hub::file(source, "model.safetensors")?)?;

    let (chances, classes) = likeliest(&model, &rgba)?;
    let labels: Vec<_> = LABELS.lines().filter(|line| !line.starts_with('#')).collect();
    for (chance, class) in chances.to_vec().into_iter().zip(classes.to_vec()) {
        writeln!(out, "{:5.1}%  {}", 100.0 * chance, labels[class as usize])?;
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    hub::main(classify)
}

#[test]
fn names_what_pytorch_does_for_the_same_crop() -> hub::Result<()> {
    let (file, mut out) = (tempfile::NamedTempFile::with_suffix(".png")?, Vec::new());
    let squares = |x: u32, y: u32| image::Luma([255 * ((x / 25 + y / 25) % 2) as u8]);
    image::GrayImage::from_fn(401, 250, squares).save(&file)?;
    classify(&[&file.path().to_string_lossy()], &mut out)?;
    let out = String::from_utf8(out)?;
    assert!(out.lines().next().is_some_and(|line| line.ends_with("%  shoji")), "{out}");
    Ok(())
}
