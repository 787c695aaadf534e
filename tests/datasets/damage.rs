//! Damaged files give their sound records and then an error, and never a silent end.

use crate::{COMPRESSIONS, all, drain, failure, sample, write_records};
use shapewise::prelude::*;
use shapewise::rand::rngs::Xoshiro256PlusPlus;
use shapewise::rand::{RngExt, SeedableRng};
use shapewise::{Error, ErrorKind};
use std::fs;
use tempfile::TempDir;

struct File {
    folder: TempDir,
    records: Vec<Bytes>,
    bytes: Vec<u8>,
}

impl File {
    fn new(compression: Compression, lengths: &[usize]) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let record = |&len| (0..len).map(|_| rng.random_range(0..40)).collect();
        let records: Vec<Bytes> = lengths.iter().map(record).collect();
        let folder = tempfile::tempdir().unwrap();
        write_records(&folder.path().join("sound"), compression, &records);
        Self { bytes: fs::read(folder.path().join("sound")).unwrap(), folder, records }
    }

    fn open(&self, bytes: &[u8]) -> Dataset<Bytes> {
        let path = self.folder.path().join("changed");
        // Truncating a file in place makes some file systems flush it.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        Dataset::tfrecord(path).unwrap()
    }

    /// How many records these bytes give, all of which must be right, and their error.
    fn read(&self, bytes: &[u8]) -> (usize, Option<Error>) {
        let (records, error) = drain(self.open(bytes));
        assert!(self.records.starts_with(&records));
        if let Some(error) = &error {
            assert_eq!(error.kind(), ErrorKind::Format, "{error}");
            assert!(error.to_string().starts_with(&format!("record {} ", records.len())));
        }
        (records.len(), error)
    }

    /// Where each record of a plain file ends.
    fn ends(&self) -> Vec<usize> {
        let advance = |end: &mut usize, record: &Bytes| {
            *end += 16 + record.len();
            Some(*end)
        };
        self.records.iter().scan(0, advance).collect()
    }
}

const SHORT: [usize; 5] = [30, 0, 1, 130, 7];

#[test]
fn a_plain_file_cut_anywhere_but_between_records_is_truncated() {
    let file = File::new(Compression::None, &SHORT);
    for len in 1..=file.bytes.len() {
        let (count, error) = file.read(&file.bytes[..len]);
        assert_eq!(count, file.ends().iter().filter(|&&end| end <= len).count());
        assert_eq!(error.is_none(), file.ends().contains(&len), "{len}");
        assert!(error.is_none_or(|error| error.to_string().contains("truncated")), "{len}");
    }
}

#[test]
fn a_compressed_file_cut_anywhere_is_truncated() {
    for compression in [Compression::Gzip, Compression::Zlib] {
        let file = File::new(compression, &SHORT);
        for len in 1..file.bytes.len() {
            let error = file.read(&file.bytes[..len]).1.expect("an error").to_string();
            assert!(error.contains("truncated"), "{len}: {error}");
        }
    }
}

#[test]
fn any_flipped_bit_of_a_plain_file_is_blamed_on_its_record() {
    let file = File::new(Compression::None, &SHORT);
    for bit in 0..file.bytes.len() * 8 {
        let mut bytes = file.bytes.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let (count, error) = file.read(&bytes);
        assert_eq!(count, file.ends().iter().filter(|&&end| end <= bit / 8).count());
        let error = error.expect("an error").to_string();
        assert!(error.contains("corrupt"), "{bit}: {error}");
    }
}

#[test]
fn damage_to_a_stream_checksum_comes_after_every_record() {
    for (compression, from_end) in [(Compression::Gzip, 6), (Compression::Zlib, 2)] {
        let file = File::new(compression, &SHORT);
        let mut bytes = file.bytes.clone();
        bytes[file.bytes.len() - from_end] ^= 1;
        let (count, error) = file.read(&bytes);
        assert_eq!(count, SHORT.len());
        assert!(error.unwrap().to_string().contains("data is corrupt"));
    }
}

#[test]
fn random_edits_never_give_a_wrong_record_or_a_silent_end() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    for compression in COMPRESSIONS {
        for (lengths, rounds) in [(&SHORT[..], 1500), (&[65_500, 9, 70_000, 3], 40)] {
            let file = File::new(compression, lengths);
            for _ in 0..rounds {
                let mut bytes = file.bytes.clone();
                for _ in 0..rng.random_range(1..4) {
                    let start = rng.random_range(0..=bytes.len());
                    let end = bytes.len().min(start + rng.random_range(0..10));
                    let filler = [0, 0xff, rng.random()][rng.random_range(0..3)];
                    bytes.splice(start..end, vec![filler; rng.random_range(0..10)]);
                }
                let (count, error) = file.read(&bytes);
                assert!(error.is_some() || count == lengths.len());
            }
        }
    }
}

#[test]
fn headers_and_checksums_may_straddle_the_read_buffer() {
    for compression in COMPRESSIONS {
        for first in (65_530..65_570).step_by(3) {
            let file = File::new(compression, &[first - 16, 5, 0]);
            assert_eq!(file.read(&file.bytes), (3, None));
        }
    }
}

#[test]
fn joined_files_read_as_one_and_trailing_bytes_are_an_error() {
    for compression in COMPRESSIONS {
        let file = File::new(compression, &SHORT);
        assert_eq!(all(file.open(&file.bytes.repeat(2))), [&file.records[..]; 2].concat());
        for tail in [&b"\n"[..], b"\r\n", &[0; 512]] {
            let (count, error) = file.read(&[&file.bytes, tail].concat());
            assert!(count == SHORT.len() && error.is_some());
        }
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    let file = File::new(Compression::None, &[]);
    for (bytes, cause) in [
        (&b"version https://git-lfs.github.com/spec/v1\n"[..], "a Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b"id,label\n1,cat\n2,dog\n", "is no TFRecord"),
        (b"x y z\n1 2 3\n4 5 6\n", "is no TFRecord"),
    ] {
        let message = failure(file.open(bytes));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn absent_files_are_refused_at_once() {
    let message = |result: Result<_, Error>| result.unwrap_err().to_string();
    let paths = [sample("plain.tfrecord"), sample("absent")];
    assert!(message(Dataset::tfrecords(&paths)).contains("absent`: "));
    assert!(message(Dataset::tfrecord(sample(""))).ends_with("it is a directory"));
    assert_eq!(message(Dataset::tfrecords(&paths[..0])), "`tfrecords` is given no files");
}

#[test]
fn skipping_errors_loses_a_bad_record_or_the_rest_of_a_file_whose_length_is_bad() {
    #[derive(Example)]
    struct Id {
        id: i64,
    }
    let names = ["flipped_data_byte", "flipped_length_byte", "truncated_data", "plain"];
    let (sender, errors) = std::sync::mpsc::channel();
    let records = Dataset::tfrecords(names.map(|name| sample(&format!("{name}.tfrecord"))));
    let ids = records.unwrap().parse::<Id>().skip_errors(move |e| sender.send(e).unwrap());
    assert_eq!(all(ids.map(|r| r.id)), [50, 51, 53, 50, 50, 51, 52, 0, 1, 2, 3, 4]);
    let errors: Vec<_> = errors.iter().map(|error| error.to_string()).collect();
    assert_eq!(errors.len(), 3);
    assert!(errors.iter().zip(names).all(|(error, name)| error.contains(name)));
}
