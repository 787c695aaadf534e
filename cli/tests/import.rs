//! `shapewise import`. With `UPDATE_DOCS=1` it rewrites the sources that `tests/imports/onnx.rs` runs.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../onnx/tests/models");

fn import(model: &Path, out: &Path, options: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shapewise"));
    command.arg("import").arg(model).arg("--out").arg(out).args(options).output().unwrap()
}

#[test]
fn the_tested_sources_are_what_it_writes() {
    let exact = fs::read_dir(MODELS).unwrap().map(|entry| (entry.unwrap().path(), "f32"));
    let narrow = ["bf16", "q8"].map(|precision| (Path::new(MODELS).join("images"), precision));
    for (model, precision) in exact.chain(narrow) {
        let folder = if precision == "f32" { model.clone() } else { model.join(precision) };
        let scratch = tempfile::tempdir().unwrap();
        fs::copy(format!("{MODELS}/../../../rustfmt.toml"), scratch.path().join("rustfmt.toml"))
            .unwrap();
        let output = import(&model.join("model.onnx"), scratch.path(), &["--precision", precision]);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        for name in ["model.rs", "model.safetensors"] {
            let written = fs::read(scratch.path().join(name)).unwrap();
            if std::env::var_os("UPDATE_DOCS").is_some() {
                fs::write(folder.join(name), &written).unwrap();
            }
            assert!(
                written == fs::read(folder.join(name)).unwrap(),
                "{name} of {folder:?} is out of date"
            );
        }
    }
}

#[test]
fn it_prints_the_signature_or_else_leaves_nothing() {
    let (model, scratch) =
        (Path::new(MODELS).join("encoder/model.onnx"), tempfile::tempdir().unwrap());
    let out = scratch.path().join("out");
    let refused = import(&model, &out, &["--size", "rows=1"]);
    assert!(refused.status.code() == Some(1) && !out.exists());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("no dimension `rows`"));

    let fixed = || import(&model, &out, &["--size", "batch=1", "--size", "tokens=t"]);
    let signature =
        "pub fn forward<T>(&self, ids: i64[1, T], bias: f32[1, 1, 1, T]) -> f32[1, T, 8]\n";
    assert_eq!(String::from_utf8_lossy(&fixed().stdout), signature);
    fs::write(out.join("model.rs"), "// Mine.").unwrap();
    assert!(String::from_utf8_lossy(&fixed().stderr).contains("pass `--force`"));
    assert!(import(&model, &out, &["--force"]).status.success());
}
