//! Batches of images from a TFRecord file, and what each pipeline's type knows of their shape.
//!
//! `cargo run --release --example tfrecord [FILE...]` reads records that hold `image` (raw bytes),
//! `height`, `width` and perhaps `label`. Without a file it writes some of its own.

use shapewise::prelude::*;
use shapewise::{Error, ErrorKind, Shape};
use std::path::PathBuf;

#[derive(Example)]
struct Sample {
    image: Bytes,
    height: i64,
    width: i64,
    #[example(default)]
    label: Tensor<i64, shape![?]>,
}

graph! {
    /// The image in grey, however many channels it has. Its sizes come from the record.
    fn decode(image: u8[?], height: i64, width: i64) -> f32[?, ?] {
        let pixels = decode_raw(image, u8) as f32 / 255.0;
        mean(reshape(pixels, [height, width, -1]), axis = 2)
    }

    /// The same, checked against sizes that the type then carries.
    fn decode_224(image: u8[?], height: i64, width: i64) -> f32[224, 224] {
        set_shape(decode(image, height, width), [224, 224])
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if !paths.is_empty() {
        return Ok(tour(&paths)?);
    }
    let folder = tempfile::tempdir()?;
    println!("70 images of 224 by 224:");
    tour(&write(folder.path().join("even.tfrecord"), [224; 70])?)?;
    println!("\nThree images, the last of them 200 high:");
    Ok(tour(&write(folder.path().join("uneven.tfrecord"), [224, 224, 200])?)?)
}

fn tour(paths: &[PathBuf]) -> Result<(), Error> {
    let samples = || Dataset::tfrecords(paths).map(Dataset::parse::<Sample>);
    let any_size = || samples().map(|all| all.map(|s| decode(&s.image, s.height, s.width)));
    let fixed = || samples().map(|all| all.map(|s| decode_224(&s.image, s.height, s.width)));

    show("labels, padded", samples()?.map(|s| s.label).padded_batch(32))?;
    show("any size, padded", any_size()?.padded_batch(32))?;
    show("any size, shuffled", any_size()?.shuffle(100, 42).batch(32).prefetch(2))?;
    show("224, shuffled", fixed()?.shuffle(100, 42).batch(32).prefetch(2))?;
    show("224, batch_exact", fixed()?.batch_exact::<U32>())?;
    show("224, batch_with", fixed()?.batch_with(32, true))
}

/// Prints the static shape, which needs no reading, and then what the batches turn out to be.
fn show<T: shapewise::Element, S: Shape>(
    name: &str,
    batches: Dataset<Tensor<T, S>>,
) -> Result<(), Error> {
    let known = batches.element_shape();
    let found = match batches.map(|batch| Ok(batch.shape())).collect::<Result<Vec<_>, _>>() {
        Ok(shapes) => match shapes.last() {
            Some(last) => format!("{} in all, the last {last:?}", shapes.len()),
            None => "no batch".into(),
        },
        Err(error) if error.kind() == ErrorKind::Shape => format!("refused: {error}"),
        Err(error) => return Err(error),
    };
    println!("{name:19} {known:15} {found}");
    Ok(())
}

fn write(path: PathBuf, heights: impl IntoIterator<Item = i64>) -> Result<Vec<PathBuf>, Error> {
    let mut writer = TfRecordWriter::create(path)?;
    for (n, height) in (0..).zip(heights) {
        let image = (0..height * 224).map(|pixel| (pixel + n) as u8).collect();
        writer.write(&Sample { image, height, width: 224, label: (0..n % 3).collect() })?;
    }
    writer.finish()
}
