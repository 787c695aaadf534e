//! `TfRecordWriter`.

use crate::{COMPRESSIONS, all, sample, write_records};
use shapewise::ErrorKind;
use shapewise::prelude::*;
use std::fs;

#[derive(Example, Debug, PartialEq)]
struct Id {
    id: u64,
}

fn ids(dataset: Dataset<Bytes>) -> Vec<u64> {
    all(dataset.parse::<Id>().map(|record| record.id))
}

#[test]
fn a_copy_has_the_bytes_that_tensorflow_wrote() {
    let folder = tempfile::tempdir().unwrap();
    let (original, copy) = (sample("images.tfrecord"), folder.path().join("copy"));
    write_records(&copy, Compression::None, &all(Dataset::tfrecord(&original).unwrap()));
    assert_eq!(fs::read(copy).unwrap(), fs::read(original).unwrap());
}

#[test]
fn shards_take_records_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    for compression in COMPRESSIONS {
        for (count, expected) in [(5, &[0, 3, 1, 4, 2][..]), (1, &[0])] {
            let prefix = folder.path().join("train.v1");
            let mut writer = TfRecordWriter::create_sharded(prefix, 3, compression).unwrap();
            (0..count).for_each(|id| writer.write(&Id { id }).unwrap());
            let paths = writer.finish().unwrap();
            assert_eq!(paths[2], folder.path().join("train.v1-00002-of-00003"));
            assert_eq!(ids(Dataset::tfrecords(paths).unwrap()), expected);
        }
    }
    assert!(
        TfRecordWriter::create_sharded(folder.path().join("none"), 0, Compression::None).is_err()
    );
}

#[test]
fn a_name_that_ends_in_gz_is_compressed() {
    let folder = tempfile::tempdir().unwrap();
    let paths = TfRecordWriter::create(folder.path().join("a.gz")).unwrap().finish().unwrap();
    assert!(fs::read(&paths[0]).unwrap().starts_with(b"\x1f\x8b"));
}

#[test]
fn the_old_file_stays_until_the_writer_finishes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ids");
    write_records(&path, Compression::None, &[Id { id: 1 }.to_record().unwrap()]);
    for (finish, expected) in [(false, 1), (true, 2)] {
        let mut writer = TfRecordWriter::create(&path).unwrap();
        assert_eq!(writer.write(&Id { id: u64::MAX }).unwrap_err().kind(), ErrorKind::Value);
        writer.write(&Id { id: ids(Dataset::tfrecord(&path).unwrap())[0] + 1 }).unwrap();
        if finish {
            drop(writer.finish().unwrap())
        } else {
            drop(writer)
        }
        assert_eq!(ids(Dataset::tfrecord(&path).unwrap()), [expected]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
    let error = TfRecordWriter::create(folder.path().join("absent/ids")).unwrap_err();
    assert!(error.to_string().starts_with("cannot write `"), "{error}");
    assert!(TfRecordWriter::create(folder.path().join("absent/")).is_err());
}

/// Runs itself again in a process whose files cannot grow past one block, as on a full disk.
#[cfg(unix)]
#[test]
fn a_failed_write_is_reported_even_at_the_last_flush() {
    use shapewise::rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
    const LIMITED: &str = "SHAPEWISE_TEST_SMALL_FILES";
    if std::env::var_os(LIMITED).is_none() {
        let output = std::process::Command::new("sh")
            .args(["-c", r#"trap "" XFSZ; ulimit -f 1; exec "$0" even_at_the_last_flush"#])
            .arg(std::env::current_exe().unwrap())
            .env(LIMITED, "1")
            .output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("full");
    fs::write(&path, "old").unwrap();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for compression in COMPRESSIONS {
        for (len, is_buffered) in [(3000, true), (300_000, false)] {
            let mut writer = TfRecordWriter::create_with(&path, compression).unwrap();
            let noise: Vec<u8> = (0..len).map(|_| rng.random()).collect();
            assert_eq!(writer.write_record(&noise).is_ok(), is_buffered);
            assert_eq!(writer.write_record(&[]).is_ok(), is_buffered);
            let error = writer.finish().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Io);
            assert!(error.to_string().contains(path.to_str().unwrap()));
            assert_eq!(fs::read(&path).unwrap(), b"old");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
