//! What the modules that `build.rs` writes call, to compare a case with its oracle.

use serde_json::Value;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use std::{any::type_name, fmt::Debug, fs, str::FromStr};

/// The stored inputs of one run.
pub struct Inputs<'a>(std::slice::Iter<'a, Value>);

impl Inputs<'_> {
    pub fn take<T: FromStr<Err: Debug>, const RANK: usize>(&mut self) -> ([usize; RANK], Vec<T>) {
        let input = self.0.next().unwrap();
        let data = elements(input).map(|text| text.parse().unwrap()).collect();
        (dims(input).try_into().unwrap(), data)
    }
}

fn dims(tensor: &Value) -> Vec<usize> {
    serde_json::from_value(tensor["shape"].clone()).unwrap()
}

fn elements(tensor: &Value) -> impl Iterator<Item = String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_string);
    tensor["data"].as_array().unwrap().iter().map(text)
}

pub fn generator() -> StdRng {
    StdRng::seed_from_u64(7)
}

/// One result, with its types turned into text.
pub struct Output {
    static_shape: String,
    element: &'static str,
    dims: Vec<usize>,
    data: Vec<String>,
}

impl Output {
    pub fn new<T: Debug>(static_shape: String, dims: &[usize], data: &[T]) -> Self {
        let data = data.iter().map(|value| format!("{value:?}")).collect();
        Self { static_shape, element: type_name::<T>(), dims: dims.to_vec(), data }
    }
}

macro_rules! outputs {
    ($($y:expr,)*) => {
        vec![$($crate::Output::new($y.get_shape().to_string(), &$y.shape(), &$y.to_vec())),*]
    };
}
pub(crate) use outputs;

fn agrees(element: &str, got: &str, expected: &str) -> bool {
    let (relative, absolute) = match element {
        "f32" => (1e-4, 1e-5),
        "f64" => (1e-9, 1e-11),
        _ => return got == expected,
    };
    let (got, expected): (f64, f64) = (got.parse().unwrap(), expected.parse().unwrap());
    if expected.is_finite() {
        (got - expected).abs() <= absolute + relative * expected.abs()
    } else {
        got == expected || got.is_nan() && expected.is_nan()
    }
}

fn load(name: &str) -> Value {
    let (family, _) = name.split_once('/').unwrap();
    let path = format!("{}/tests/conformance/cases/{family}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let (lines, quoted) = (fs::read_to_string(path).unwrap(), format!("{name:?}"));
    serde_json::from_str(lines.lines().find(|line| line.contains(&quoted)).unwrap()).unwrap()
}

pub fn check(name: &str, call: fn(&mut Inputs) -> Result<Vec<Output>, shapewise::Error>) {
    let case = load(name);
    for (number, run) in case["runs"].as_array().unwrap().iter().enumerate() {
        let context = format!("run {number} of\n{}\n", case["graph"].as_str().unwrap());
        let outcome = call(&mut Inputs(run["inputs"].as_array().unwrap().iter()));
        if run["error"] == true {
            assert!(outcome.is_err(), "{context}should fail");
            continue;
        }
        let outputs = outcome.unwrap_or_else(|error| panic!("{context}failed: {error}"));
        for (i, output) in outputs.iter().enumerate() {
            let (expected, context) = (&run["outputs"][i], format!("output {i} in {context}"));
            assert_eq!(case["static"][i], output.static_shape, "{context}");
            assert_eq!(expected["dtype"], output.element, "{context}");
            assert_eq!(dims(expected), output.dims, "{context}");
            assert_eq!(output.data.len(), output.dims.iter().product::<usize>(), "{context}");
            if case["values"] == false {
                continue;
            }
            for (j, (got, expected)) in output.data.iter().zip(elements(expected)).enumerate() {
                let is_right = agrees(output.element, got, &expected);
                assert!(is_right, "element {j} is {got}, not {expected}, in {context}");
            }
        }
    }
}
