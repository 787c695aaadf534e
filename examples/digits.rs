//! Classifies handwritten digits in two ways, and times the same job in ndarray.
//!
//! `cargo run --release --example digits [-- IMAGES.npy LABELS.npy]`
//!
//! Images are `[N, H, W]` numbers, or flat, or in colour. Labels are `[N]` or `[N, 1]` whole numbers.
//! The first two thirds are learned.

use shapewise::ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, s};
use shapewise::prelude::*;
use shapewise::{Element, ErrorKind, Shape};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// The race with ndarray is over this many images at most, since its time is quadratic.
const MOST_TIMED: usize = 2000;

type Images = Tensor<f32, shape![?, ?, ?]>;

graph! {
    /// The classes that occur, and the mean of each. `K` depends on the data, so it is `Dyn`.
    fn centroids<N, D, K>(x: f32[N, D], labels: i64[N]) -> (i64[K], f32[K, D]) {
        let (classes, ids, counts) = unique_with_counts(labels);
        let totals = unsorted_segment_sum(x, ids, size(classes));
        (classes, totals / expand_dims(counts as f32, 1))
    }

    /// The label of the known row nearest to each row of `x`. No `[N, K, D]` tensor is ever made.
    fn nearest<N, K, D>(x: f32[N, D], known: f32[K, D], labels: i64[K]) -> i64[N] {
        let distances = sum(square(expand_dims(x, 1) - known), -1);
        gather(labels, argmin(distances, 1))
    }

    /// How many images from `learned` on are right by nearest centroid, and by nearest neighbour.
    fn score<N, H, W>(images: f32[N, H, W], labels: i64[N], learned: usize) -> (i64[?], i64[2]) {
        let (train, test) = split(reshape(images, [N, H * W]), [learned, -1]);
        let (known, truth) = split(labels, [learned, -1]);
        let (classes, means) = centroids(train, known);
        let guesses = stack([nearest(test, means, classes), nearest(test, train, known)]);
        (classes, sum((guesses == truth) as i64, 1))
    }
}

/// `score`, as it is usually written with ndarray.
fn score_with_ndarray(x: ArrayView2<f32>, labels: ArrayView1<i64>, learned: usize) -> [usize; 2] {
    let (train, test) = x.split_at(Axis(0), learned);
    let (known, truth) = (labels.slice(s![..learned]), labels.slice(s![learned..]));
    let mut classes = known.to_vec();
    classes.sort_unstable();
    classes.dedup();
    let mut means = Array2::zeros((classes.len(), x.ncols()));
    for (mut mean, class) in means.rows_mut().into_iter().zip(&classes) {
        let members: Vec<_> = (0..learned).filter(|&i| known[i] == *class).collect();
        mean.assign(&(train.select(Axis(0), &members).sum_axis(Axis(0)) / members.len() as f32));
    }
    let right = |rows: ArrayView2<f32>, labels: ArrayView1<i64>| {
        let guess = |image: ArrayView1<f32>| {
            let distances = (&rows - &image).mapv_into(|d| d * d).sum_axis(Axis(1));
            let best = (0..labels.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]));
            best.map(|best| labels[best])
        };
        test.rows()
            .into_iter()
            .zip(truth)
            .filter(|&(image, &label)| guess(image) == Some(label))
            .count()
    };
    [right(means.view(), Array1::from(classes).view()), right(train, known)]
}

/// The result of `job`, and its best time in up to five runs.
fn timed<T>(job: impl Fn() -> T) -> (T, Duration) {
    let (begun, mut best) = (Instant::now(), Duration::MAX);
    for run in 1.. {
        let start = Instant::now();
        let result = job();
        best = best.min(start.elapsed());
        if run == 5 || begun.elapsed().as_secs() >= 1 {
            return (result, best);
        }
    }
    unreachable!("the fifth run returns")
}

/// Reads a file of rank 1 to 4. A rank is part of a type, so each is tried in turn.
fn read<T: Element>(path: &Path) -> Result<ArrayD<T>, shapewise::Error> {
    fn read_as<T: Element, S: Shape>(path: &Path) -> Result<ArrayD<T>, shapewise::Error> {
        Ok(Tensor::<T, S>::read_npy(path)?.into_array().into_dyn())
    }
    let readers =
        [read_as::<T, shape![?]>, read_as::<T, shape![?, ?]>, read_as::<T, shape![?, ?, ?]>];
    let mut outcomes = readers.iter().map(|reader| reader(path));
    outcomes
        .find(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Shape))
        .unwrap_or_else(|| read_as::<T, shape![?, ?, ?, ?]>(path))
}

/// A flat image becomes one column, and the axes after an image's first are joined.
fn read_images(path: &Path) -> Result<Images, Box<dyn Error>> {
    let (images, name) = (read::<f32>(path)?, path.display());
    let shape = match *images.shape() {
        [count, height, ref rest @ ..] if !images.is_empty() => {
            [count, height, rest.iter().product()]
        }
        ref other => return Err(format!("`{name}` holds no images: its shape is {other:?}").into()),
    };
    if let Some(pixel) = images.iter().find(|pixel| !pixel.is_finite()) {
        return Err(format!("`{name}` has a pixel that is {pixel}").into());
    }
    Ok(images.into_shape_with_order(shape)?.try_into()?)
}

/// Labels are often saved as floats, which serve if they are whole.
fn read_labels(path: &Path) -> Result<Tensor<i64, shape![?]>, Box<dyn Error>> {
    let name = path.display();
    let labels = read::<i64>(path).or_else(|error| {
        let floats = read::<f64>(path).map_err(|_| error.to_string())?;
        match floats.iter().find(|&&label| label as i64 as f64 != label) {
            Some(label) => Err(format!("`{name}` has the label {label}, which is no integer")),
            None => Ok(floats.mapv(|label| label as i64)),
        }
    })?;
    match labels.shape() {
        [_] | [_, 1] => Ok(labels.into_iter().collect()),
        other => Err(format!("`{name}` must hold one label an image, but is {other:?}").into()),
    }
}

/// 1,200 of the shipped 1,797, and the same share of any other set.
fn learned_of(count: usize) -> usize {
    count * 1200 / 1797
}

fn run() -> Result<(), Box<dyn Error>> {
    let shipped = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples/data/digits");
    let [images, labels] = match std::env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()
    {
        paths if paths.is_empty() => ["images.npy", "labels.npy"].map(|name| shipped.join(name)),
        paths => {
            paths.try_into().map_err(|_| "give two paths, IMAGES.npy and LABELS.npy, or none")?
        }
    };
    let (images, labels) = (read_images(&images)?, read_labels(&labels)?);
    let [count, height, width] = images.shape();
    if count < 2 {
        return Err("needs an image to learn and one to test, but there is only one".into());
    }
    let learned = learned_of(count);
    let (classes, right) = score(&images, &labels, learned)?;
    println!("{:<10}{:<12}dynamic", "", "static");
    println!("{:<10}{:<12}{:?}", "images", images.get_shape().to_string(), images.shape());
    println!("{:<10}{:<12}{:?}", "labels", labels.get_shape().to_string(), labels.shape());
    println!("{:<10}{:<12}{:?}", "classes", classes.get_shape().to_string(), classes.shape());
    println!("{:<10}{:<12}{:?}", "scores", right.get_shape().to_string(), right.shape());
    println!("\nclasses found by `unique`: {classes}");
    println!("nearest centroid:  {} of {} right", right[[0]], count - learned);
    println!("nearest neighbour: {} of {} right", right[[1]], count - learned);

    let count = count.min(MOST_TIMED);
    let images = images.view().slice_move(s![..count, .., ..]);
    let (labels, learned) = (labels.view().slice_move(s![..count]), learned_of(count));
    let rows = images.into_shape_with_order((count, height * width))?;
    let (scored, ours) = timed(|| score(images, labels, learned));
    scored?;
    let ([centroid, neighbour], theirs) = timed(|| score_with_ndarray(rows, labels, learned));
    println!("\ntimed on {count} images");
    println!("shapewise: {ours:.2?}");
    println!("ndarray:   {theirs:.2?} ({centroid} and {neighbour} right)");
    println!("{:.1} times as fast", theirs.as_secs_f64() / ours.as_secs_f64());
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[test]
fn the_shipped_digits_score_as_they_do_with_scikit_learn() -> Result<(), shapewise::Error> {
    let images: Tensor<f32, shape![?, 8, 8]> = Tensor::read_npy("examples/data/digits/images.npy")?;
    let labels: Tensor<i64, shape![?]> = Tensor::read_npy("examples/data/digits/labels.npy")?;
    let (classes, right) = score(&images, &labels, 1200)?;
    assert_eq!((classes.len(), right.to_vec()), (10, vec![526, 576]));
    let rows = images.view().into_shape_with_order((1797, 64)).unwrap();
    assert_eq!(
        score_with_ndarray(rows.slice(s![..1230, ..]), labels.view().slice(s![..1230]), 1200)
            .map(|n| n as i64)
            .to_vec(),
        score(images.view().slice(s![..1230, .., ..]), labels.view().slice(s![..1230]), 1200)?
            .1
            .to_vec()
    );
    Ok(())
}

#[test]
fn files_are_read_as_people_save_them() -> Result<(), Box<dyn Error>> {
    let file = tempfile::NamedTempFile::new()?;
    tensor![[1.0, 2.0], [3.0, 4.0]].write_npy(&file)?;
    assert_eq!(read_images(file.path())?, tensor![[[1.0], [2.0]], [[3.0], [4.0]]]);
    assert!(read_labels(file.path()).is_err());
    tensor![[[[1u8, 2, 3], [4, 5, 6]]]].write_npy(&file)?;
    assert_eq!(read_images(file.path())?, tensor![[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]]);
    tensor![[3.0], [-1.0]].write_npy(&file)?;
    assert_eq!(read_labels(file.path())?, tensor![3, -1]);
    tensor![[0.5], [f64::NAN]].write_npy(&file)?;
    assert!(read_labels(file.path()).is_err() && read_images(file.path()).is_err());
    Ok(())
}
