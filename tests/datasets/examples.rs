//! `#[derive(Example)]`.

use crate::{all, sample};
use shapewise::half::{bf16, f16};
use shapewise::prelude::*;
use shapewise::rand::rngs::Xoshiro256PlusPlus;
use shapewise::rand::{RngExt, SeedableRng};

#[derive(Example, Clone, Debug, PartialEq)]
struct Everything {
    small: i8,
    large: u64,
    count: usize,
    flag: bool,
    single: f32,
    double: f64,
    halves: [f16; 2],
    brain: bf16,
    raw: Bytes,
    vector_of_bytes: Vec<u8>,
    r#type: String,
    words: Vec<String>,
    frames: Vec<Bytes>,
    ids: Vec<i32>,
    boxes: Tensor<f32, shape![?, 4]>,
    grid: Tensor<u8, shape![2, 3]>,
    scalar: Tensor<i64, shape![]>,
    present: Option<Vec<i64>>,
    absent: Option<f32>,
}

fn everything(len: usize) -> Everything {
    Everything {
        small: -128,
        large: i64::MAX as u64,
        count: len,
        flag: true,
        single: -1.5,
        double: 0.25,
        halves: [f16::MAX, f16::MIN_POSITIVE],
        brain: bf16::PI,
        raw: (0..len).map(|i| i as u8).collect(),
        vector_of_bytes: vec![0, 255],
        r#type: "größe".into(),
        words: vec!["".into(), "two".into()],
        frames: vec![],
        ids: (0..len as i32).map(|i| (i - 3) * 1000).collect(),
        boxes: Tensor::from_fn([len / 4, 4], |[i, j]| (i * 7 + j) as f32).unwrap(),
        grid: tensor![[1, 2, 3], [4, 5, 255]],
        scalar: Tensor::scalar(9),
        present: Some(vec![]),
        absent: None,
    }
}

#[derive(Example, Debug, PartialEq)]
struct One<T: shapewise::datasets::Feature> {
    x: T,
}

/// What a field of one type reads from a feature written from another.
fn convert<To: shapewise::datasets::Feature>(
    x: impl shapewise::datasets::Feature,
) -> Result<To, String> {
    let read = One { x }.to_record().and_then(|record| One::<To>::from_record(&record));
    read.map(|one| one.x).map_err(|error| error.to_string())
}

/// A length-delimited field of fewer than 128 bytes.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[number << 3 | 2, contents.len() as u8][..], &contents].concat()
}

#[test]
fn every_type_survives_at_lengths_around_each_width_of_a_length() {
    for len in (0..140).chain(16_360..16_390) {
        let example = everything(len);
        assert_eq!(Everything::from_record(&example.to_record().unwrap()).unwrap(), example);
    }
}

#[test]
fn integers_of_every_width_survive_side_by_side() {
    let edges = || (0..63).flat_map(|bit| [(1i64 << bit) - 1, 1 << bit, -1 << bit]);
    let pairs: Vec<_> = edges().flat_map(|a| edges().flat_map(move |b| [a, b])).collect();
    assert!(convert(pairs.clone()) == Ok(pairs));
}

#[test]
fn a_finite_float_never_becomes_infinite() {
    let error = convert::<Vec<f16>>(vec![1f32, -7e4]).unwrap_err().to_string();
    assert!(error.contains("it holds -70000.0, which is too large for f16"), "{error}");
    assert!(convert::<bf16>(f32::MAX).is_err());
    let error = convert::<f64>(1e300f64).unwrap_err().to_string();
    assert!(error.contains("it holds 1e300, which is too large for the f32"), "{error}");
    assert_eq!(convert::<f16>(65519f32).unwrap(), f16::MAX);
    assert_eq!(convert::<f16>(f64::INFINITY).unwrap(), f16::INFINITY);
}

#[test]
fn records_are_the_bytes_that_tensorflow_writes() {
    #[derive(Example)]
    struct Scores {
        scores: [f32; 2],
    }
    let records = all(Dataset::tfrecord(sample("scores.tfrecord")).unwrap());
    assert_eq!(Scores { scores: [0.5, 1.5] }.to_record().unwrap(), *records[0]);
}

#[test]
fn missing_features_take_their_defaults() {
    #[derive(Example, Debug, PartialEq)]
    struct Sparse {
        #[example(default)]
        list: Tensor<i64, shape![?, 2]>,
        #[example(default)]
        pair: Tensor<f32, shape![2]>,
        #[example(default = -1, key = "x")]
        label: i64,
        #[example(default = "none".into())]
        name: String,
        weight: Option<f32>,
    }
    let expected = Sparse {
        list: Tensor::zeros([0, 2]).unwrap(),
        pair: tensor![0.0, 0.0],
        label: -1,
        name: "none".into(),
        weight: None,
    };
    assert_eq!(Sparse::from_record(&[]).unwrap(), expected);
    let without_kind = field(1, &[&field(1, &[&field(1, &[b"x"]), &field(2, &[])])]);
    assert_eq!(Sparse::from_record(&without_kind).unwrap(), expected);
    assert_eq!(One::<Vec<i64>>::from_record(&without_kind).unwrap().x, [0; 0]);
}

#[test]
fn a_missing_feature_shows_the_keys_that_there_are() {
    let records = all(Dataset::tfrecord(sample("keys.tfrecord")).unwrap());
    assert_eq!(
        One::<Vec<i64>>::from_record(&records[0]).unwrap_err().to_string(),
        "feature `x` is missing; the record has `größe`, `image/class/label`, `标签`; \
         `#[example(default)]` lets a feature be missing"
    );
}

#[test]
fn values_that_do_not_fit_are_errors() {
    let five = || vec![1i64; 5];
    for (error, cause) in [
        (convert::<u8>(256i64).err(), "it holds 256, which u8 cannot hold"),
        (convert::<Vec<usize>>(vec![1i64, -1]).err(), "it holds -1, which usize cannot hold"),
        (convert::<bool>(2i64).err(), "it holds 2, which bool cannot hold"),
        (convert::<u64>(u64::MAX).err(), "which an int64_list cannot hold"),
        (convert::<f32>(1i64).err(), "an int64_list, but the field's type needs a float_list"),
        (convert::<Tensor<u8, shape![?]>>(vec![1u8]).err(), "read it as `Bytes`"),
        (convert::<String>(vec![0xffu8]).err(), "it is not UTF-8 text"),
        (convert::<i64>(vec![0i64; 0]).err(), "it has 0 values, but the field's shape needs 1"),
        (convert::<[i64; 4]>(five()).err(), "it has 5 values, but the field's shape needs 4"),
        (convert::<Tensor<i64, shape![2, 3]>>(five()).err(), "needs 6"),
        (convert::<Tensor<i64, shape![?, 2]>>(five()).err(), "needs a multiple of 2"),
        (convert::<Tensor<i64, shape![?, ?]>>(five()).err(), "more than one `?` in (?, ?)"),
    ] {
        let error = error.expect(cause);
        assert!(error.starts_with("feature `x`: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn any_valid_encoding_is_read() {
    let entry = |parts: &[&[u8]]| field(1, &[&field(1, parts)]);
    let (key, unknown) = (field(1, &[b"x"]), [9 << 3, 0x80, 1, 9 << 3 | 5, 0, 0, 0, 0]);
    let value = |runs: &[&[u8]]| field(2, &[&field(3, runs)]);
    let (packed, unpacked) = (field(1, &[&[1, 2]]), [1 << 3, 3]);
    for record in [
        entry(&[&value(&[&packed, &unpacked]), &key]),
        entry(&[&unknown, &key, &value(&[&packed, &unknown, &unpacked]), &unknown]),
        entry(&[&key, &field(2, &[&field(3, &[&packed]), &field(3, &[&unpacked])])]),
        [entry(&[&key, &value(&[&unpacked])]), entry(&[&key, &value(&[&packed, &unpacked])])]
            .concat(),
    ] {
        assert_eq!(One::<Vec<i64>>::from_record(&record).unwrap().x, [1, 2, 3]);
    }
    for numbers in [&[1, 0x80][..], &[[0x80; 10].as_slice(), &[1]].concat()] {
        let record = entry(&[&key, &value(&[&field(1, &[numbers])])]);
        let error = One::<Vec<i64>>::from_record(&record).unwrap_err();
        assert_eq!(error.to_string(), "feature `x`: it is not a valid tf.train.Example");
    }
}

#[test]
fn a_damaged_record_is_an_error_or_a_value_that_can_be_written_back() {
    let sound = everything(9).to_record().unwrap();
    for len in 0..sound.len() {
        assert!(Everything::from_record(&sound[..len]).is_err());
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for _ in 0..10_000 {
        let mut record = sound.clone();
        for _ in 0..rng.random_range(1..4) {
            record[rng.random_range(0..sound.len())] = rng.random();
        }
        if let Ok(example) = Everything::from_record(&record) {
            let written = example.to_record().unwrap();
            assert_eq!(Everything::from_record(&written).unwrap().to_record().unwrap(), written);
        }
    }
}

/// Generated code leans on no name in scope, and keys stay text.
#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types)]
mod renamed {
    use ::shapewise as sw;

    struct Result;
    struct u8;
    struct str;

    #[derive(sw::Example)]
    #[example(crate = sw)]
    struct Awkward {
        #[example(key = "\"{0}\"\n")]
        out: i64,
        record: f32,
    }

    #[derive(sw::Example)]
    #[example(crate = "sw")]
    struct Empty {}

    #[test]
    fn any_name_and_key_will_do() {
        let record = sw::Example::to_record(&Awkward { out: 4, record: 0.0 }).unwrap();
        ::std::assert_eq!(<Awkward as sw::Example>::from_record(&record).unwrap().out, 4);
    }
}
