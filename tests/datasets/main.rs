//! Datasets and TFRecord files.
#![allow(clippy::type_complexity, reason = "clippy counts what `shape!` expands to")]

#[path = "../common/allocations.rs"]
mod allocations;
mod batches;
mod damage;
mod examples;
mod graphs;
mod memory;
mod samples;
mod stages;
mod threads;
mod writing;

use shapewise::Error;
use shapewise::prelude::*;
use std::path::{Path, PathBuf};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/datasets/samples").join(name)
}

fn numbers(count: i64) -> Dataset<i64> {
    Dataset::from_generator(move || 0..count)
}

/// The elements of a dataset that must not fail.
#[track_caller]
fn all<T>(dataset: impl Iterator<Item = Result<T, Error>>) -> Vec<T> {
    dataset.collect::<Result<_, _>>().unwrap()
}

/// The elements, and the error that ends them if there is one.
#[track_caller]
fn drain<T>(mut dataset: Dataset<T>) -> (Vec<T>, Option<Error>) {
    let mut elements = Vec::new();
    let error = dataset.try_for_each(|item| item.map(|element| elements.push(element))).err();
    assert!(dataset.next().is_none());
    (elements, error)
}

/// The text of the error that must end a dataset.
#[track_caller]
fn failure<T>(dataset: Dataset<T>) -> String {
    drain(dataset).1.expect("an error").to_string()
}

fn write_records(path: &Path, compression: Compression, records: &[impl AsRef<[u8]>]) {
    let mut writer = TfRecordWriter::create_with(path, compression).unwrap();
    records.iter().for_each(|record| writer.write_record(record.as_ref()).unwrap());
    writer.finish().unwrap();
}

const COMPRESSIONS: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Zlib];

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("ui-tests/datasets/*.rs");
}
