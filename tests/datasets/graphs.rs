//! Graph functions in a pipeline.

use crate::{all, drain, numbers, sample, write_records};
use shapewise::ErrorKind;
use shapewise::prelude::*;

#[derive(Example)]
struct Sample {
    image: Bytes,
    height: i64,
    width: i64,
    #[example(default)]
    label: Tensor<i64, shape![?]>,
}

#[derive(Example)]
struct Unlabelled {
    image: Bytes,
    height: i64,
    width: i64,
}

graph! {
    fn decode(image: u8[?], height: i64, width: i64) -> f32[?, ?] {
        reshape(decode_raw(image, u8) as f32, [height, width])
    }

    fn reshaped(image: u8[?]) -> f32[224, 224] {
        reshape(image as f32, [224, 224])
    }

    fn checked(image: u8[?], height: i64, width: i64) -> f32[224, 224] {
        set_shape(decode(image, height, width), [224, 224])
    }

    fn colours(image: u8[?], height: i64, width: i64) -> u8[?, ?, 3] {
        reshape(image, [height, width, 3])
    }

    fn total(batch: i64[32]) -> i64 {
        sum(batch)
    }
}

/// A file of images 224 wide. Image `n` is `n` everywhere, and only the first has a label.
fn file(heights: &[i64]) -> (tempfile::TempDir, impl Fn() -> Dataset<Sample>) {
    let record = |(n, &height): (usize, &i64)| {
        let (image, width) = (vec![n as u8; height as usize * 224].into(), 224);
        match n {
            0 => Sample { image, height, width, label: vec![4, 2].into() }.to_record().unwrap(),
            _ => Unlabelled { image, height, width }.to_record().unwrap(),
        }
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("images");
    write_records(
        &path,
        Compression::None,
        &Vec::from_iter(heights.iter().enumerate().map(record)),
    );
    (folder, move || Dataset::tfrecord(&path).unwrap().parse())
}

#[test]
fn sizes_that_are_read_from_records_are_dynamic() {
    let (_folder, samples) = file(&[3; 5]);
    let images = samples().map(|s| decode(&s.image, s.height, s.width));
    let batches = images.shuffle(5, 1).batch(2).prefetch(1);
    assert_eq!(batches.element_shape().to_string(), "(?, ?, ?)");
    let batches = all(batches);
    let shapes: Vec<_> = batches.iter().map(Tensor::shape).collect();
    assert_eq!(shapes, [[2, 3, 224], [2, 3, 224], [1, 3, 224]]);
    let order = all(numbers(5).shuffle(5, 1));
    let pixels = batches.into_iter().flat_map(Tensor::into_vec);
    assert!(pixels.eq(order.iter().flat_map(|&n| [n as f32; 3 * 224])));
    assert_eq!(all(samples().map(|s| s.label).take(2).padded_batch(2)), [tensor![[4, 2], [0, 0]]]);
}

#[test]
fn a_reshape_or_set_shape_makes_them_static_and_refuses_another_size() {
    let (_folder, samples) = file(&[224, 224, 200]);
    let by_reshape = || samples().map(|s| reshaped(&s.image));
    let by_set_shape = || samples().par_map(|s| checked(&s.image, s.height, s.width));
    let pipelines: [(&dyn Fn() -> _, _); 2] =
        [(&by_reshape, ["44800", "50176"]), (&by_set_shape, ["200", "224"])];
    for (images, sizes) in pipelines {
        assert_eq!(all(images().take(2).batch(2))[0].shape(), [2, 224, 224]);
        let batches = images().shuffle(5, 1).batch(2).prefetch(1);
        assert_eq!(batches.element_shape().to_string(), "(?, 224, 224)");
        let error = drain(batches).1.unwrap();
        assert_eq!((error.kind(), error.location().unwrap().0), (ErrorKind::Shape, file!()));
        let message = error.to_string();
        assert!(message.starts_with("record 2 (from 0) of `"), "{message}");
        assert!(sizes.iter().all(|size| message.contains(size)), "{message}");
    }
}

#[test]
fn tensorflows_images_decode_and_pad() {
    let samples = Dataset::tfrecord(sample("images.tfrecord")).unwrap().parse::<Sample>();
    let batches = samples.map(|s| colours(&s.image, s.height, s.width)).padded_batch(4);
    assert_eq!(batches.element_shape().to_string(), "(?, ?, ?, 3)");
    let batch = all(batches).remove(0);
    assert_eq!(batch.shape(), [4, 9, 7, 3]);
    assert_eq!([batch[[0, 0, 0, 1]], batch[[0, 0, 5, 0]], batch[[0, 1, 0, 0]]], [130, 0, 69]);
}

#[test]
fn a_static_batch_is_proved_and_a_dynamic_one_is_checked() {
    assert_eq!(all(numbers(40).batch_exact::<U32>().map(|batch| total(&batch))), [496]);
    let (totals, error) = drain(numbers(40).batch(32).map(|batch| total(&batch)));
    assert_eq!((totals, error.unwrap().kind()), (vec![496], ErrorKind::Shape));
}
