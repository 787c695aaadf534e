//! Memory follows the data at hand, not the size of a file or what it claims.

use crate::{COMPRESSIONS, allocations, failure, write_records};
use shapewise::prelude::*;
use std::io::Write;

fn peak_of(work: impl FnOnce()) -> isize {
    allocations::of(work).peak
}

#[test]
fn a_length_that_lies_allocates_nothing_even_with_a_right_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lie");
    for claim in [1u64 << 24, 1 << 33, 1 << 50, u64::MAX] {
        let crc = crc32c::crc32c(&claim.to_le_bytes()).rotate_right(15).wrapping_add(0xa282_ead8);
        let plain = [&claim.to_le_bytes()[..], &crc.to_le_bytes(), &[7; 100]].concat();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        for bytes in [gzip.finish().unwrap(), plain] {
            std::fs::write(&path, bytes).unwrap();
            let peak = peak_of(|| {
                let message = failure(Dataset::tfrecord(&path).unwrap());
                assert!(message.contains(&format!("needs {claim} bytes")), "{message}");
            });
            assert!(peak < 1 << 18, "{peak}");
        }
    }
}

#[test]
fn ten_times_the_file_takes_no_more_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("records");
    for compression in COMPRESSIONS {
        let [small, large] = [200, 2000].map(|count| {
            write_records(&path, compression, &vec![[1; 1000]; count]);
            peak_of(|| {
                let batches = Dataset::tfrecord(&path).unwrap().shuffle(50, 0).batch(20);
                let rows = batches.results().map(|batch| batch.unwrap().shape()[0]);
                assert_eq!(rows.sum::<usize>(), count);
            })
        });
        assert!(large < small + 10_000, "{small}, then {large}");
    }
}
