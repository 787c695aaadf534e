//! Files that TensorFlow wrote, against what it reads back.

use crate::{drain, sample};
use serde_json::{Value, json};
use shapewise::prelude::*;
use shapewise::{Element, Error, Shape};
use std::path::PathBuf;

/// A field as `expected.json` describes it, with each element printed.
trait Describe {
    fn describe(&self) -> Value;
}

fn described<T: Element>(shape: &[usize], elements: &[T]) -> Value {
    let data: Vec<_> = elements.iter().map(|x| format!("{x:?}")).collect();
    json!({ "dtype": std::any::type_name::<T>(), "shape": shape, "data": data })
}

impl<T: Element, S: Shape> Describe for Tensor<T, S> {
    fn describe(&self) -> Value {
        described(self.shape().as_ref(), self.as_slice())
    }
}

impl Describe for Bytes {
    fn describe(&self) -> Value {
        described(&[self.len()], self)
    }
}

impl Describe for i64 {
    fn describe(&self) -> Value {
        described(&[], &[*self])
    }
}

impl Describe for f32 {
    fn describe(&self) -> Value {
        described(&[], &[*self])
    }
}

type Floats = Tensor<f32, shape![?]>;
type Integers = Tensor<i64, shape![?]>;

fn read(name: &str, paths: &[PathBuf]) -> (Vec<Value>, Option<Error>) {
    macro_rules! read_as {
        ($($(#[$option:meta])* $field:ident: $ty:ty),*) => {{
            #[derive(Example)]
            struct Record { $($(#[$option])* $field: $ty),* }
            let records = Dataset::tfrecords(paths).unwrap().parse::<Record>();
            drain(records.map(|r| Ok(json!({ $(stringify!($field): r.$field.describe()),* }))))
        }};
    }
    match name {
        "plain_static_length" => read_as!(x: Tensor<f32, shape![3]>),
        "zero_length_record" => read_as!(#[example(default)] id: i64),
        "images" => read_as!(image: Bytes, label: Integers, height: i64, width: i64),
        "packed" | "unpacked" => read_as!(ids: Integers, values: Floats),
        "extreme_values" => read_as!(ids: Integers, values: Floats, id: i64),
        "empty_lists" => read_as!(ids: Integers, values: Floats, text: Bytes),
        "keys" => read_as!(
            #[example(key = "image/class/label")] label: i64,
            #[example(key = "größe")] size: f32,
            #[example(key = "标签")] tag: Bytes
        ),
        "missing_feature" => read_as!(id: i64, label: i64),
        "missing_feature_default" => read_as!(id: i64, #[example(default)] label: i64),
        "wrong_type" => read_as!(scores: Tensor<i64, shape![2]>),
        "wrong_length" => read_as!(scores: Tensor<f32, shape![3]>),
        "list_as_scalar" => read_as!(scores: f32),
        _ => read_as!(id: i64, x: Floats),
    }
}

/// Prints the elements of an expected record as [`described`] does.
fn printed(record: &Value) -> Value {
    let mut record = record.clone();
    for field in record.as_object_mut().unwrap().values_mut() {
        let is_float = field["dtype"] == "f32";
        for x in field["data"].as_array_mut().unwrap() {
            let float = || x.as_f64().unwrap_or_else(|| x.as_str().unwrap().parse().unwrap());
            *x = if is_float { format!("{:?}", float() as f32) } else { x.to_string() }.into();
        }
    }
    record
}

#[test]
fn each_sample_gives_its_records_and_then_its_error() {
    let all: Value = include_str!("samples/expected.json").parse().unwrap();
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    for case in all["tfrecord"].as_array().unwrap() {
        let name = case["name"].as_str().unwrap();
        let paths: Vec<_> = words(&case["files"]).iter().map(|file| sample(file)).collect();
        let (records, error) = read(name, &paths);
        let expected: Vec<_> = case["records"].as_array().unwrap().iter().map(printed).collect();
        assert_eq!(records, expected, "{name}");
        let Some(expected) = case.get("error") else {
            assert_eq!(error, None, "{name}");
            continue;
        };
        let message = error.expect(name).to_string();
        let place = format!("record {} (from 0) of `{}`: ", records.len(), paths[0].display());
        let cause = message.strip_prefix(&place).expect(&message);
        let causes = words(&all["causes"][expected["cause"].as_str().unwrap()]);
        assert!(causes.is_empty() || causes.iter().any(|word| cause.contains(word)), "{message}");
        assert!(words(&expected["names"]).iter().all(|name| cause.contains(name)), "{message}");
    }
}

#[test]
fn a_pattern_reads_its_files_in_the_order_of_their_names() -> Result<(), Box<dyn std::error::Error>>
{
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().join("[2024]");
    std::fs::create_dir(&folder)?;
    for name in ["b-10", "a-2", "b-09", "b-[1]", "b-1", ".b-draft"] {
        let mut writer = TfRecordWriter::create(folder.join(name))?;
        writer.write_record(name.as_bytes())?;
        writer.finish()?;
    }
    #[cfg(target_os = "linux")]
    std::fs::write(
        folder.join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9")),
        "",
    )?;
    let names = |patterns: &[&str]| -> Result<String, Error> {
        let records = Dataset::tfrecords(patterns.iter().map(|pattern| folder.join(pattern)))?;
        let names =
            records.into_iter().map(|name| Ok(String::from_utf8_lossy(&name?).into_owned()));
        Ok(names.collect::<Result<Vec<_>, Error>>()?.join(" "))
    };
    assert_eq!(names(&["b-??", "a*"])?, "b-09 b-10 a-2");
    assert_eq!(names(&["*-*"])?, "a-2 b-09 b-1 b-10 b-[1]");
    assert_eq!(names(&["b-[1]", "b-[01]"])?, "b-[1] b-1");
    assert!(
        names(&["c-*"]).unwrap_err().to_string().ends_with("c-*`: no file matches this pattern")
    );
    assert!(names(&["c-["]).unwrap_err().to_string().contains("neither a file nor a pattern"));
    assert_eq!(
        Dataset::tfrecord(folder.join("b-*"))?.into_iter().skip(1).filter(Result::is_ok).count(),
        3
    );
    Ok(())
}
