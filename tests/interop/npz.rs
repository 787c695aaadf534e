use crate::{Outcome, allocations, message};
use shapewise::{ErrorKind, half::bf16, prelude::*};

graph! {
    struct Scale {
        gain: f64,
    }

    /// What `samples/write.py` saves.
    struct Sample {
        x: f32[?, 3],
        labels: i64[?],
        scale: Scale,
        mask: Option<bool[2]>,
    }

    struct Quantised {
        weight: q8[1, 32],
    }

    fn quantised() -> Quantised {
        Quantised { weight: ones([1, 32]) as q8 }
    }
}

fn sample(name: &str) -> String {
    format!("{}/tests/interop/samples/{name}.npz", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn numpys_files_load_however_they_were_saved() -> Outcome {
    for name in ["plain", "compressed", "fortran_big_endian", "rezipped"] {
        let Sample { x, labels, scale, mask } = Sample::from_npz(sample(name))?;
        assert_eq!(x, [[0.0, 0.5, 1.0], [1.5, 2.0, 2.5]], "{name}");
        assert_eq!((labels, scale.gain, mask), (tensor![7, -1].into_dyn(), 0.25, None), "{name}");
    }
    Ok(())
}

#[test]
fn what_is_saved_loads_back_equal() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    let long = Tensor::<f32, shape![?]>::from_fn([300_001], |[i]| (i % 1000) as f32)?;
    let value =
        (long, vec![Some(tensor![bf16::from_f32(1.5)]), None], tensor![[true], [false]], 3usize);
    let mut sizes = Vec::new();
    for save in [Tree::save_npz, Tree::save_npz_compressed] {
        save(&value, file.path())?;
        let mut loaded = None;
        let usage = allocations::of(|| loaded = Some(Tree::from_npz(&file)));
        assert!(loaded == Some(Ok(value.clone())));
        assert!(usage.peak < 1_500_000, "the data is held twice");
        sizes.push(std::fs::metadata(&file)?.len());
    }
    assert!(sizes[1] * 10 < sizes[0]);
    Vec::<f32>::new().save_npz(&file)?;
    assert!(Vec::<f32>::from_npz(&file)?.is_empty());
    Ok(())
}

#[test]
fn a_save_that_is_refused_leaves_the_old_file() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "older")?;
    assert!(message(quantised()?.save_npz(&file)).contains("NumPy has no q8, which `weight` is"));
    assert!(message(vec![Some(None::<f32>)].save_npz(&file)).contains("would load as"));
    assert_eq!(std::fs::read_to_string(&file)?, "older");
    Ok(())
}

#[test]
fn an_error_names_its_cause() -> Outcome {
    graph! {
        struct Wrong {
            x: f32[3, 3],
            names: f32[?],
            absent: f32,
        }
    }
    let error = message(Wrong::from_npz(sample("plain")));
    for cause in [
        "key `x`: it is f32[2, 3]",
        "key `names`: its element type is `<U3`",
        "key `absent` is missing",
    ] {
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        message(Sample::from_npz(sample("pytorch"))).contains("a zip archive without .npy files")
    );
    assert!(
        message(Sample::from_safetensors(sample("plain"))).contains("read an .npz with `from_npz`")
    );
    let file = tempfile::NamedTempFile::new()?;
    tensor![1.0].write_npy(&file)?;
    assert!(message(Sample::from_npz(&file)).contains("not an .npz file, but an .npy file"));
    Ok(())
}

#[test]
fn damage_is_an_error_or_changes_nothing() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    let numbers = |Sample { x, labels, scale, .. }| (x, labels, scale.gain);
    for name in ["plain", "compressed"] {
        let (bytes, expected) =
            (std::fs::read(sample(name))?, numbers(Sample::from_npz(sample(name))?));
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped, &bytes[..at]] {
                std::fs::write(&file, damaged)?;
                let usage = allocations::of(|| match Sample::from_npz(&file) {
                    Ok(found) => assert_eq!(numbers(found), expected, "byte {at} of {name}"),
                    Err(error) => assert_ne!(error.kind(), ErrorKind::Memory, "{error}"),
                });
                assert!(usage.largest < 1 << 20, "byte {at} of {name}");
            }
        }
    }
    Ok(())
}
