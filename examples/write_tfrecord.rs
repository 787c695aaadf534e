//! Writes `tf.train.Example`s plain, compressed and in shards, then reads them back.
//!
//! `cargo run --example write_tfrecord [FOLDER]` keeps the files if it is given a folder.
//! `scripts/check_tensorflow.py` has TensorFlow read them.

use shapewise::prelude::*;
use std::path::PathBuf;

#[derive(Example, PartialEq)]
struct Photo {
    id: i64,
    #[example(key = "image/encoded")]
    image: Bytes,
    caption: String,
    tags: Vec<String>,
    mean: [f32; 3],
    boxes: Tensor<f32, (Dyn, U4)>,
    labels: Vec<i64>,
    public: bool,
    rating: Option<f32>,
}

fn photo(n: usize) -> Result<Photo, shapewise::Error> {
    Ok(Photo {
        id: i64::MIN + n as i64,
        image: (0..n * n).map(|i| i as u8).collect(),
        caption: format!("Größe {n}"),
        tags: vec!["tag".into(); n % 3],
        mean: [n as f32, -0.5, f32::INFINITY],
        boxes: Tensor::from_fn([n % 4, 4], |[i, j]| (4 * i + j) as f32 / 8.0)?,
        labels: (0..n as i64).map(|i| i.pow(3) - 100).collect(),
        public: n.is_multiple_of(2),
        rating: (!n.is_multiple_of(5)).then_some(n as f32 / 4.0),
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let folder = std::env::args_os().nth(1).map_or(scratch.path().into(), PathBuf::from);
    let photos = (0..300).map(photo).collect::<Result<Vec<_>, _>>()?;

    for mut writer in [
        TfRecordWriter::create(folder.join("plain.tfrecord"))?,
        TfRecordWriter::create(folder.join("gzip.tfrecord.gz"))?,
        TfRecordWriter::create_with(folder.join("zlib.tfrecord"), Compression::Zlib)?,
        TfRecordWriter::create_sharded(folder.join("sharded"), 4, Compression::Gzip)?,
    ] {
        for photo in &photos {
            writer.write(photo)?;
        }
        let paths = writer.finish()?;

        let mut read =
            Dataset::tfrecords(&paths)?.parse::<Photo>().collect::<Result<Vec<_>, _>>()?;
        read.sort_by_key(|photo| photo.id);
        assert!(read == photos);
        println!("{} records in {paths:?}", read.len());
    }
    Ok(())
}
