//! Types that would leave part of a safetensors file unread.

use crate::message;
use serde_json::{Map, Value, json};
use shapewise::prelude::*;
use std::fs;
use tempfile::{NamedTempFile, tempdir};

graph! {
    struct Plain {
        weight: f32,
    }
    struct Biased {
        weight: f32,
        bias: Option<f32>,
    }
    struct Two {
        layers: [Plain; 2],
    }
    struct Grid {
        rows: Vec<[f32; 1]>,
    }
    struct Pair {
        skip: (Plain, Plain),
    }
    struct Net {
        fc: Plain,
    }
    struct Prefixed {
        #[key = "model.fc.weight"]
        weight: f32,
    }
    struct Stack {
        layers: Vec<Biased>,
    }
    struct Parts {
        weight: f32,
        decoder: Option<Plain>,
        fc1: Option<Plain>,
        #[key = "out.norm"]
        norm: Option<Plain>,
    }
    struct Blocks {
        layers: Vec<Net>,
    }
    struct Scales {
        weight: f32,
        scales: Vec<f32[1]>,
    }
    struct Optional {
        weight: Option<f32>,
        layers: Vec<f32>,
    }
}

/// A file with one tensor for each word: of `f32`, or of `i32` if the word ends in `#`. It is a
/// scalar unless a shape follows, as in `gamma:[1,4]`.
fn contents(keys: &str) -> Vec<u8> {
    let mut data = Vec::new();
    let entry = |word: &str| {
        let (word, shape) = word.split_once(':').unwrap_or((word, "[]"));
        let shape: Vec<usize> = serde_json::from_str(shape).unwrap();
        let start = data.len();
        data.extend(1f32.to_le_bytes().repeat(shape.iter().product()));
        let dtype = if word.ends_with('#') { "I32" } else { "F32" };
        let info = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
        (word.trim_end_matches('#').to_owned(), info)
    };
    let entries: Map<_, _> = keys.split_whitespace().map(entry).collect();
    let header = Value::from(entries).to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn load<T: Tree>(keys: &str, ignored: &[&str]) -> Result<T, shapewise::Error> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents(keys)).unwrap();
    T::from_safetensors_ignoring(&file, ignored)
}

#[track_caller]
fn loads<T: Tree>(keys: &str) {
    assert_eq!(load::<T>(keys, &[]).err(), None);
}

/// Asserts that loading fails with `cause`, unless every unread key is allowed.
#[track_caller]
fn refused<T: Tree>(keys: &str, cause: &str) {
    let error = message(load::<T>(keys, &[]));
    assert!(error.contains(cause) && error.contains("from_safetensors_ignoring"), "{error}");
    assert_eq!(load::<T>(keys, &["*"]).err(), None);
}

const TWO: &str = "layers.0.weight layers.1.weight";

#[test]
fn a_file_with_more_elements_than_an_array_or_tuple_is_refused() {
    let cause = "`layers.10.weight` is unused, since list `layers` has length 2";
    refused::<Two>(&format!("{TWO} layers.10.weight"), cause);
    refused::<Grid>("rows.0.0 rows.1.0 rows.1.1", "list `rows.1` has length 1");
    refused::<Pair>("skip.0.weight skip.1.weight skip.2.weight", "list `skip` has length 2");
    refused::<[i32; 1]>("0# 1#", "the list has length 1");
    refused::<(f32, [f32; 0])>("0 1.0", "list `1` has length 0");
    refused::<Option<[Option<f32>; 1]>>("0 1", "the list has length 1");
}

#[test]
fn a_file_of_which_nothing_is_read_is_refused() {
    refused::<Optional>("model.weight", "no key is read, not even `model.weight`");
    refused::<Vec<f32>>("step#", "no key is read");
    loads::<Optional>("");
}

#[test]
fn a_forgotten_float_of_a_nested_struct_is_refused() {
    refused::<Net>(
        "fc.weight fc.bias",
        "`fc.bias` is unused, though other tensors of `fc` are read",
    );
    refused::<Two>(&format!("{TWO} layers.1.bias"), "`layers.1.bias` is unused");
    refused::<Prefixed>("model.fc.weight model.fc.bias", "`model.fc.bias` is unused");
    refused::<Net>("fc.weight fc.a fc.b fc.c fc.d fc.e", "and so on for 2 more");
}

#[test]
fn a_forgotten_float_beside_parts_is_refused_unless_it_is_a_scalar_or_a_mask() {
    let cause = "`layers.0.gamma` is unused, though other tensors of `layers.0` are read";
    for shape in ["[1]", "[4,4]", "[1,1,4]", "[1,4,4]", "[1,1,1,1]", "[1,1,2,4]", "[2,1,3,3]"] {
        refused::<Blocks>(&format!("layers.0.fc.weight layers.0.gamma:{shape}"), cause);
    }
    loads::<Blocks>("layers.0.fc.weight layers.0.bias:[1,1,8,8] layers.0.masked_bias");
    loads::<Blocks>("layers.0.fc.weight layers.0.ids#:[4] layers.0.rotary.angles:[4] top:[4]");
    refused::<Net>("fc.weight fc.bias:[1,1,8,8]", "`fc.bias` is unused");
}

#[test]
fn a_tensor_or_a_struct_is_no_list() {
    refused::<Scales>("weight scales:[3,1]", "one tensor `scales` where the type has a list");
    refused::<Scales>("weight scales.weight", "the type has a list at `scales`");
}

#[test]
fn a_near_spelling_of_an_absent_field_is_refused() {
    for key in ["bais", "Bias", "biases", "bia", "_bias", "bias_#"] {
        refused::<Biased>(&format!("weight {key}"), "is spelt nearly like `bias`");
    }
    refused::<Stack>("layers.0.weight layers.0.bais", "like `layers.0.bias`");
    refused::<Parts>("weight decodr.weight", "like `decoder`");
    refused::<Parts>("weight out_norm.weight", "like `out.norm`");
    refused::<Parts>("weight out.nrom.weight", "like `out.norm`");
    refused::<Optional>("weight layer.0", "like `layers`");
}

#[test]
fn whole_parts_and_integer_buffers_are_ignored() {
    loads::<Net>("fc.weight fc.steps# fc.rotary.frequencies pooler.weight pooler.bias scale");
    loads::<Two>(&format!("{TWO} head.0.weight head.5.weight"));
    loads::<Parts>("weight encoder.weight fc2.weight");
    loads::<Biased>("weight bias bais");
    loads::<Biased>("weight beta");
}

#[test]
fn a_pattern_covers_whole_levels_of_a_key() {
    let keys = format!("{TWO} layers.0.bias layers.1.bias layers.2.weight layers.20.weight");
    let ignoring = |patterns| load::<Two>(&keys, patterns);
    assert!(ignoring(&["*.bias", "layers.2", "layers.20"]).is_ok());
    assert!(ignoring(&["l*s.*.bias", "layers.2*"]).is_ok());
    assert!(message(ignoring(&["layers.*.bias", "*.2"])).contains("`layers.20.weight`"));
    assert!(message(ignoring(&["bias", "*.bia", "layers.2*"])).contains("`layers.0.bias`"));
    assert_eq!(ignoring(&["layers"]).unwrap().layers[1].weight, 1.0);
    assert!(message(load::<Two>("layers.0.weight", &["*"])).contains("is missing"));
}

#[test]
fn keys_in_other_shards_count_too() {
    let folder = tempdir().unwrap();
    let index = folder.path().join("index.json");
    fs::write(folder.path().join("a"), contents("fc.weight")).unwrap();
    let load = |extra: &str| {
        fs::write(folder.path().join("b"), contents(extra)).unwrap();
        let map =
            json!({"fc.weight": "a", extra.trim_end_matches('#'): "b", "head.bias": "absent"});
        fs::write(&index, json!({"weight_map": map}).to_string()).unwrap();
        Net::from_safetensors(&index)
    };
    assert!(message(load("fc.bias")).contains("`fc.bias` is unused"));
    assert!(load("fc.steps#").is_ok());
}
