//! GGUF files, against what Python's `gguf` wrote and read, and damaged ones.

use crate::quantised::{expand, to_q4, to_q8};
use crate::{Outcome, allocations, fails_with, sample};
use shapewise::half::bf16;
use shapewise::rand::{RngExt, SeedableRng, rngs::StdRng};
use shapewise::{ErrorKind, GgufMetadata, GgufValue, prelude::*};
use std::path::Path;

graph! {
    struct Types<W: Weight> {
        #[key = "F32"]
        single: W[2, 256],
        #[key = "F16"]
        half: W[2, 256],
        #[key = "BF16"]
        brain: W[2, 256],
        #[key = "Q8_0"]
        q8_0: W[2, 256],
        #[key = "Q4_0"]
        q4_0: W[2, 256],
        #[key = "Q4_1"]
        q4_1: W[2, 256],
        #[key = "Q5_0"]
        q5_0: W[2, 256],
        #[key = "Q5_1"]
        q5_1: W[2, 256],
        #[key = "Q4_K"]
        q4_k: W[2, 256],
        #[key = "Q5_K"]
        q5_k: W[2, 256],
        #[key = "Q6_K"]
        q6_k: W[2, 256],
    }

    struct Unchanged {
        #[key = "F32"]
        source: f32[?, ?],
        #[key = "Q8_0"]
        eight: q8[?, ?],
        #[key = "Q4_0"]
        four: q4[?, ?],
        #[key = "I16"]
        integers: i64[?, ?, ?],
    }

    struct Wrong {
        #[key = "Q4_K"]
        transposed: f32[256, 2],
        #[key = "Q5_0"]
        integers: i32[?, ?],
        #[key = "Q2_K"]
        unsupported: f32[?, ?],
        absent: f32,
    }

    struct One {
        w: f32[?],
    }
    struct Nothing {
        w: Option<f32>,
    }
}

/// The text of `Debug` does not show blocks, but a saved file has every bit.
fn saved(value: &impl Tree) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    value.save_safetensors(folder.path().join("x")).unwrap();
    std::fs::read(folder.path().join("x")).unwrap()
}

#[test]
fn every_type_expands_as_in_python() -> Outcome {
    let (file, expanded) = (sample("types.gguf"), sample("types.safetensors"));
    assert!(
        saved(&Types::<f32>::from_gguf(&file)?)
            == saved(&Types::<f32>::from_safetensors(&expanded)?)
    );
    assert!(
        saved(&Types::<bf16>::from_gguf(&file)?)
            == saved(&Types::<bf16>::from_safetensors(&expanded)?)
    );
    let (floats, eight) = (Types::<f32>::from_gguf(&file)?, Types::<q8>::from_gguf(&file)?);
    assert!(eight.q6_k == to_q8(&floats.q6_k)? && eight.q5_0 == to_q8(&floats.q5_0)?);
    Ok(())
}

#[test]
fn q8_0_and_q4_0_are_the_blocks_of_q8_and_q4() -> Outcome {
    let Unchanged { source, eight, four, integers } = Unchanged::from_gguf(sample("types.gguf"))?;
    assert!(eight == to_q8(&source)? && four == to_q4(&source)?);
    let expanded = Types::<f32>::from_safetensors(sample("types.safetensors"))?;
    assert_eq!(expand(&four)?.as_slice(), expanded.q4_0.as_slice());
    assert_eq!((integers.shape(), integers.as_slice()), ([1, 2, 1], &[-3, 4][..]));
    Ok(())
}

#[test]
fn the_metadata_has_every_type_of_value() -> Outcome {
    use GgufValue::{Array, Integer};
    let metadata = GgufMetadata::read(sample("types.gguf"))?;
    let get = |key: &str| metadata.get(key).unwrap();
    for bits in [8, 16, 32, 64] {
        assert_eq!(get(&format!("uint{bits}")).as_u64(), Some(u64::MAX >> (64 - bits)));
        assert_eq!(get(&format!("int{bits}")).as_i64(), Some(i64::MIN >> (64 - bits)));
    }
    assert_eq!(
        (get("int8").as_u64(), get("uint64").as_i64(), get("bool").as_f64()),
        (None, None, None)
    );
    assert_eq!((get("float32").as_f64(), get("float64").as_f64()), (Some(0.25), Some(0.1)));
    assert_eq!((get("bool").as_bool(), get("string").as_str()), (Some(true), Some("café")));
    let strings = get("strings").as_array().unwrap().iter().map(GgufValue::as_str);
    assert!(strings.eq(["a", "", "bc"].map(Some)));
    assert_eq!(
        *get("nested"),
        Array(vec![Array(vec![Integer(1), Integer(2)]), Array(vec![Integer(3)])])
    );
    for (key, name) in [("Q8_0", "q8"), ("BF16", "bf16"), ("Q6_K", "Q6_K"), ("Q2_K", "Q2_K")] {
        let tensor = &metadata.tensors()[key];
        assert_eq!((&*tensor.element_type, &*tensor.shape), (name, &[2, 256][..]));
    }
    Ok(())
}

#[test]
fn one_error_names_every_fault() {
    let error = Wrong::from_gguf(sample("types.gguf")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    for cause in [
        "key `Q4_K`: it is Q4_K[2, 256], but f32[256, 2] is needed (the shape differs)",
        "key `Q5_0`: it is Q5_0[2, 256], but i32[?, ?] is needed (the element type does not",
        "key `Q2_K`: its element type is Q2_K, which is not supported",
        "key `absent` is missing",
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
    fails_with(Nothing::from_gguf(sample("types.gguf")), "use `from_gguf_ignoring`");
    assert!(Nothing::from_gguf_ignoring(sample("types.gguf"), &["*"]).unwrap().w.is_none());
    fails_with(One::from_gguf(sample("types.safetensors")), "not a GGUF file, but a safetensors");
    fails_with(One::from_safetensors(sample("types.gguf")), "read it with `from_gguf`");
}

#[test]
fn shards_are_found_from_the_first() {
    let [first, second] = [1, 2].map(|number| format!("llama-0000{number}-of-00002.gguf"));
    assert_eq!(GgufMetadata::read(sample(&first)).unwrap().tensors().len(), 22);
    fails_with(One::from_gguf(sample(&second)), "give the first, named `*-00001-of-00002.gguf`");
    let folder = tempfile::tempdir().unwrap();
    for (name, cause) in [(&first, &*second), (&second, "gives it another number")] {
        std::fs::copy(sample(&first), folder.path().join(name)).unwrap();
        fails_with(One::from_gguf(folder.path().join(&first)), cause);
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn array(kind: u32, count: u64) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &count.to_le_bytes()].concat()
}

fn value(key: &str, kind: u32, bytes: &[u8]) -> Vec<u8> {
    [&string(key), &kind.to_le_bytes()[..], bytes].concat()
}

fn vector(key: &str, size: u64, kind: u32, offset: u64) -> Vec<u8> {
    [value(key, 1, &size.to_le_bytes()), array(kind, offset)].concat()
}

/// A header that claims so many tensors and values, and then 4 MB of zeros.
fn write_file(path: &Path, version: u32, counts: [u64; 2], rest: &[u8]) {
    let counts = counts.map(u64::to_le_bytes);
    std::fs::write(path, [b"GGUF", &version.to_le_bytes(), counts.as_flattened(), rest].concat())
        .unwrap();
    std::fs::File::options().write(true).open(path).unwrap().set_len(4 << 20).unwrap();
}

#[test]
fn a_header_that_lies_allocates_nothing() {
    const MANY: u64 = 1 << 40;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    let one_value = |kind, bytes: &[u8]| (3, [0, 1], value("k", kind, bytes));
    let cases = [
        ((1, [0, 0], vec![]), "its version is 1"),
        ((3 << 24, [0, 0], vec![]), "big-endian"),
        ((3, [MANY, 0], vec![]), "truncated: a header of 1099511627776 entries"),
        ((3, [0, u64::MAX], vec![]), "truncated"),
        ((3, [100_000, 0], vec![]), "it has `` twice"),
        ((3, [0, 1], 1_000_000u64.to_le_bytes().into()), "a key has 1000000 bytes"),
        (one_value(8, &MANY.to_le_bytes()), "metadata `k`: the file is truncated: a string"),
        (one_value(9, &array(10, u64::MAX)), "truncated: an array"),
        (one_value(9, &array(9, 1).repeat(1000)), "nested more than 8 deep"),
        (one_value(9, &array(13, 0)), "no type of value has the number 13"),
        // The file has room for each of these, but not for what should follow.
        ((3, [0, 2], value("k", 8, &((4u64 << 20) - 50).to_le_bytes())), "truncated"),
        ((3, [0, 2], value("k", 9, &array(0, (4 << 20) - 50))), "truncated"),
        ((3, [0, 1], value("general.alignment", 4, &[0; 4])), "not a power of two"),
        ((3, [1, 0], value("w", u32::MAX, &[])), "key `w`: it has 4294967295 axes"),
        ((3, [1, 0], vector("w", 1 << 28, 0, 0)), "key `w`: the file is truncated: the data needs"),
        ((3, [1, 0], vector("w", u64::MAX, 0, 0)), "too large to address"),
        ((3, [1, 0], vector("w", 1, 0, u64::MAX)), "truncated"),
        ((3, [1, 0], vector("w", 32, 12, 0)), "Q4_K[32], which is not rows of blocks of 256"),
        (
            (3, [2, 0], [vector("w", 9, 0, 0), vector("v", 1, 0, 32)].concat()),
            "`w` and `v` overlap",
        ),
    ];
    for ((version, counts, rest), cause) in cases {
        write_file(&path, version, counts, &rest);
        let usage = allocations::of(|| {
            fails_with(One::from_gguf(&path), cause);
            fails_with(GgufMetadata::read(&path), cause);
        });
        assert!(usage.peak < 1 << 16, "{cause}: {}", usage.peak);
    }
}

#[test]
fn blocks_load_in_pieces_with_little_memory_beside_them() -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x");
    // The two blocks of a sample, in an order that has no period.
    let (file, count) = (std::fs::read(sample("types.gguf")).unwrap(), 4000);
    let blocks = &file[file.len() - 64 - 192 - 448..];
    let choices = || (0..count).map(|block: usize| block.count_ones() as usize % 2);
    let mut rest = vector("0", count as u64 * 256, 14, 0);
    rest.resize(64 - 24, 0);
    rest.extend(choices().flat_map(|row| &blocks[row * 210..][..210]));
    write_file(&path, 3, [1, 0], &rest);

    let rows = Types::<f32>::from_safetensors(sample("types.safetensors"))?.q6_k.into_vec();
    let expected: Vec<_> = choices().flat_map(|row| &rows[row * 256..][..256]).copied().collect();
    assert!(<(Tensor<f32, shape![?]>,)>::from_gguf(&path)?.0.as_slice() == expected);
    let usage = allocations::of(|| drop(<(Tensor<q8, shape![?]>,)>::from_gguf(&path).unwrap()));
    assert!(usage.peak < (count * 8 * 34 + (1 << 17)) as isize, "{}", usage.peak);
    Ok(())
}

#[test]
fn damage_gives_an_error_or_a_value_and_takes_little_memory() {
    let (folder, whole) =
        (tempfile::tempdir().unwrap(), std::fs::read(sample("types.gguf")).unwrap());
    let (path, rng) = (folder.path().join("x"), &mut StdRng::seed_from_u64(0));
    let rounds = std::env::var("MUTANTS").map_or(1500, |text| text.parse().unwrap());
    let mut loaded = 0;
    for round in 0..rounds {
        let mut bytes = whole.clone();
        for _ in 0..rng.random_range(1..4) {
            // The header is the first thousand bytes or so.
            let at = rng.random_range(0..1200);
            let number = (1u64 << rng.random_range(0..64)).wrapping_sub(rng.random_range(0..3));
            match rng.random_range(0..8) {
                0 => _ = bytes.remove(at),
                1 => bytes.insert(at, rng.random()),
                2 | 3 => bytes[at..][..8].copy_from_slice(&number.to_le_bytes()),
                4 | 5 => bytes[at] = rng.random_range(0..40),
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
        }
        if round % 10 == 0 {
            bytes.truncate(rng.random_range(0..bytes.len()));
        }
        std::fs::write(&path, bytes).unwrap();
        let usage = allocations::of(|| {
            let results = [
                Types::<q8>::from_gguf(&path).map(drop),
                Unchanged::from_gguf(&path).map(drop),
                GgufMetadata::read(&path).map(drop),
            ];
            loaded += usize::from(results[0].is_ok());
            for error in results.into_iter().filter_map(Result::err) {
                assert!(matches!(error.kind(), ErrorKind::Format | ErrorKind::Shape), "{error}");
            }
        });
        assert!(usage.peak < 1 << 19, "round {round}: {}", usage.peak);
    }
    assert!(loaded > rounds / 20 && loaded < rounds / 2, "{loaded} loaded");
}
