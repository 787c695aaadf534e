//! Files that Python's libraries wrote, against what those libraries read back.

use serde_json::Value;
use shapewise::engine as rt;
use shapewise::half::f16;
use shapewise::prelude::*;
use shapewise::{Element, Error, Shape};
use std::collections::BTreeMap;
use std::path::Path;

/// The shape and elements under each key. An npy file's one key is empty.
type Contents = BTreeMap<String, (Vec<usize>, Vec<String>)>;

trait Sample {
    fn list(&self, key: &str, contents: &mut Contents);
}

impl<T: Element, S: Shape> Sample for Tensor<T, S> {
    fn list(&self, key: &str, contents: &mut Contents) {
        let elements = self.as_slice().iter().map(|x| format!("{x:?}")).collect();
        contents.insert(key.into(), (self.shape().as_ref().into(), elements));
    }
}

impl<T: Sample> Sample for Option<T> {
    fn list(&self, key: &str, contents: &mut Contents) {
        self.iter().for_each(|value| value.list(key, contents));
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn list(&self, key: &str, contents: &mut Contents) {
        self.iter().enumerate().for_each(|(i, value)| value.list(&format!("{key}.{i}"), contents));
    }
}

fn contents(sample: Result<impl Sample, Error>) -> Result<Contents, Error> {
    let mut contents = Contents::new();
    sample.map(|sample| sample.list("", &mut contents)).map(|()| contents)
}

macro_rules! t {
    ($element:ty; $($axes:tt)*) => { Tensor<$element, shape![$($axes)*]> };
}

macro_rules! structs {
    ($($name:ident { $($field:ident $key:literal: $ty:ty),* })*) => {$(
        struct $name { $($field: $ty),* }
        rt::tree! { impl[] $name[] { $($field: $key plain,)* } }
        impl Sample for $name {
            fn list(&self, key: &str, contents: &mut Contents) {
                $(self.$field.list(format!("{key}.{}", $key).trim_start_matches('.'), contents);)*
            }
        }
    )*};
}

type Weight = t![f32; 3, 5];
type Bias = t![f32; 3];
type Two = t![f32; 2];

structs! {
    Linear { w "weight": Weight, b "bias": Bias }
    AnySize { w "weight": t![f32; ?, ?], b "bias": t![f32; ?] }
    Wide { w "weight": t![f64; 3, 5], b "bias": t![f64; 3] }
    Special { a "a": t![f32; 6], b "b": t![f32; 6] }
    Positions { w "weight": Weight, b "bias": Bias, ids "position_ids": t![i64; 1, 4] }
    Scalars { scale "scale": t![f32;], step "step": t![i64;] }
    Cached { cache "cache": t![f32; ?, 4], w "weight": Weight, b "bias": Bias }
    Conv { w "weight": t![f32; 2, 1, 3, 3], b "bias": Option<Two> }
    Norm {
        w "weight": Two, b "bias": Two, mean "running_mean": Two, var "running_var": Two,
        count "num_batches_tracked": t![i64;]
    }
    Sequential { conv "0": Conv, norm "1": Norm, w "4.weight": t![f32; 3, 8], b "4.bias": Bias }
    Gain { w "weight": Two }
    Gains { layers "layers": Vec<Gain> }
    Layers { layers "layers": Vec<Linear> }
    MaybeBias { w "weight": Weight, b "bias": Option<Bias> }
    Four { w "weight": Weight, b "bias": Bias, gain "gain": Bias, shift "shift": Bias }
}

fn read_safetensors(case: &Value, path: &Path) -> Result<Contents, Error> {
    match case["name"].as_str().unwrap() {
        "f32_any_size" => contents(AnySize::from_safetensors(path)),
        "f32_as_f64" => contents(Wide::from_safetensors(path)),
        "special_values" => contents(Special::from_safetensors(path)),
        "i64_buffer" => contents(Positions::from_safetensors(path)),
        "rank_0" => contents(Scalars::from_safetensors(path)),
        "empty_tensor" => contents(Cached::from_safetensors(path)),
        "sequential" => contents(Sequential::from_safetensors(path)),
        "twelve_layers" => contents(Gains::from_safetensors(path)),
        "sharded" | "sharded_without_one" => contents(Layers::from_safetensors(path)),
        "missing_key_optional" => contents(MaybeBias::from_safetensors(path)),
        "several_faults" => contents(Four::from_safetensors(path)),
        _ => contents(Linear::from_safetensors(path)),
    }
}

fn read_npy(case: &Value, path: &Path) -> Result<Contents, Error> {
    let wanted = case["as"].as_str().unwrap().replace(' ', "");
    macro_rules! types {
        ($($element:ident $axes:tt)*) => {$(
            if wanted == stringify!($element $axes).replace(' ', "") {
                return contents(Tensor::<$element, shape! $axes>::read_npy(path));
            }
        )*};
    }
    types! {
        f32[2, 3] f32[?, ?] f32[3, ?] f32[?] f32[3, 5] f32[2, 2] f32[] f32[3, ?, 2] f32[19, 2]
        f32[?, 3] i64[?, 3, ?] i16[?] bool[?, 3] f16[?] f64[2, 3] i32[?, 2] u8[?, ?, 3]
    }
    panic!("no reader for {wanted}")
}

fn expected_tensor(tensor: &Value) -> (Vec<usize>, Vec<String>) {
    let element = |x: &Value| {
        let float = || x.as_f64().unwrap_or_else(|| x.as_str().unwrap().parse().unwrap());
        match tensor["dtype"].as_str().unwrap() {
            "f16" => format!("{:?}", f16::from_f64(float())),
            "f32" => format!("{:?}", float() as f32),
            "f64" => format!("{:?}", float()),
            _ => x.to_string(),
        }
    };
    let shape = serde_json::from_value(tensor["shape"].clone()).unwrap();
    (shape, tensor["data"].as_array().unwrap().iter().map(element).collect())
}

fn check(format: &str, read: fn(&Value, &Path) -> Result<Contents, Error>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rust_side/samples");
    let all: Value = include_str!("samples/expected.json").parse().unwrap();
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    for case in all[format].as_array().unwrap() {
        let (name, value) = (&case["name"], &case["value"]);
        let path = folder.join(case["files"][0].as_str().unwrap());
        let result = read(case, &path);
        if let Some(error) = case.get("error") {
            let message = crate::message(result);
            let (_, cause) = message.split_once(path.to_str().unwrap()).expect("the file's name");
            let causes = words(&all["causes"][error["cause"].as_str().unwrap()]);
            let explained = causes.iter().any(|word| cause.to_lowercase().contains(word));
            assert!(explained || causes.is_empty(), "{name}: {message}");
            assert!(words(&error["names"]).iter().all(|n| cause.contains(n)), "{name}: {message}");
        } else if format == "npy" {
            assert_eq!(result, Ok([(String::new(), expected_tensor(value))].into()), "{name}");
        } else {
            let present = value.as_object().unwrap().iter().filter(|(_, t)| !t.is_null());
            let expected = present.map(|(key, tensor)| (key.clone(), expected_tensor(tensor)));
            assert_eq!(result, Ok(expected.collect()), "{name}");
        }
    }
}

#[test]
fn npy_samples() {
    check("npy", read_npy);
}

#[test]
fn safetensors_samples() {
    check("safetensors", read_safetensors);
}
