use super::*;
use std::fs;

fn with_external_weight(location: &str, offset: &str) -> Vec<u8> {
    let entry = |(key, value): (&str, &str)| proto::Entry { key: key.into(), value: value.into() };
    let external = [("location", location), ("offset", offset)].map(entry).into();
    let weight = proto::Tensor {
        name: "w".into(),
        element: 1,
        sizes: vec![2],
        external,
        is_external: true,
        ..Default::default()
    };
    let mut model = model(vec![node("Add", &["x", "w"], "y")]);
    graph(&mut model).initializers.push(weight);
    model.encode_to_vec()
}

#[test]
fn external_data_is_read_only_from_the_models_folder() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, secret) = (outer.path().join("model"), outer.path().join("other.bin"));
    fs::create_dir_all(folder.join("data")).unwrap();
    fs::write(folder.join("data/w.bin"), *b"..12345678").unwrap();
    fs::write(&secret, [0; 8]).unwrap();
    let import =
        |location: &str, offset| import_in(&folder, &with_external_weight(location, offset), &[]);
    assert_eq!(import("data/w.bin", "2").unwrap().weights[0].1.bytes, b"12345678"[..]);
    let refused = |location: &str, offset| import(location, offset).err().unwrap();
    assert!(refused("data/w.bin", "3").contains("`data/w.bin` is cut short"));
    assert!(refused("data", "0").contains("not a regular file"));
    assert!(refused("missing.bin", "0").contains("the external data `missing.bin`"));
    for location in ["../other.bin", "data/../../other.bin", secret.to_str().unwrap()] {
        assert!(refused(location, "0").contains("outside the model's folder"), "{location}");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, folder.join("link.bin")).unwrap();
        assert!(refused("link.bin", "0").contains("a link that leaves the model's folder"));
    }
}

#[test]
fn what_is_not_a_whole_model_is_refused() {
    let (folder, whole) =
        (tempfile::tempdir().unwrap(), model(vec![node("Relu", &["x"], "y")]).encode_to_vec());
    let refused = |bytes: &[u8]| import_in(folder.path(), bytes, &[]).err().unwrap();
    for len in 0..whole.len() {
        assert!(refused(&whole[..len]).contains("cut short"), "{len}");
    }
    assert!(refused(b"version https://git-lfs.github.com/spec/v1\n").contains("Git LFS pointer"));
    assert!(refused(b"<!DOCTYPE html>").contains("not an ONNX model"));
}

#[test]
fn a_file_that_has_changed_is_kept_unless_told_otherwise() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, imported) =
        (scratch.path().join("new/out"), import(&model(vec![node("Relu", &["x"], "y")])).unwrap());
    let (source, weights) = (folder.join("model.rs"), folder.join("model.safetensors"));
    imported.write(&folder, false).unwrap();
    let written = fs::read_to_string(&source).unwrap();
    fs::write(&source, written.replace('\n', "\r\n")).unwrap();
    imported.write(&folder, false).unwrap();

    safetensors::SafeTensors::deserialize(&fs::read(&weights).unwrap()).unwrap();

    let refusal = || imported.write(&folder, false).unwrap_err().to_string();
    fs::write(&weights, "tuned").unwrap();
    assert!(refusal().contains("`model.safetensors` is not from the last import"));
    fs::remove_file(&source).unwrap();
    assert!(refusal().contains("`model.safetensors` is not from the last import"));
    let edited = written.replace("relu", "tanh");
    fs::write(&source, &edited).unwrap();
    assert!(refusal().contains("`model.rs` has been edited"));
    assert_eq!(
        [&source, &weights].map(|file| fs::read_to_string(file).unwrap()),
        [&*edited, "tuned"]
    );
    imported.write(&folder, true).unwrap();
    assert_eq!(
        (fs::read_to_string(&source).unwrap(), fs::read_dir(&folder).unwrap().count()),
        (written, 2)
    );
}
