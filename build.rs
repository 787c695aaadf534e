//! Writes the Rust of the conformance cases. `tests/conformance/README.md` describes them.

use serde_json::Value;
use std::{env, error::Error, fs, path::Path};

const CASES: &str = "tests/conformance/cases";
/// The families that need a feature of the same name. They run in `tests/numerical`.
const OPTIONAL: [&str; 2] = ["fft", "linalg"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={CASES}");
    println!("cargo::rerun-if-env-changed=CASES");
    let wanted = env::var("CASES").unwrap_or_default();
    let mut files =
        fs::read_dir(CASES)?.map(|f| Ok(f?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let (mut core, mut optional) = (String::new(), String::new());
    for file in files {
        let is_optional = OPTIONAL.iter().any(|&family| file.file_stem() == Some(family.as_ref()));
        let source = if is_optional { &mut optional } else { &mut core };
        for line in fs::read_to_string(file)?.lines() {
            let case: Value = serde_json::from_str(line)?;
            let name = case["name"].as_str().ok_or("a case has no name")?;
            if case["runs"].is_array() && wanted.split(',').any(|part| name.contains(part)) {
                *source += &module(name, &case).ok_or(format!("{name} is malformed"))?;
            }
        }
    }
    let folder = env::var("OUT_DIR")?;
    fs::write(Path::new(&folder).join("conformance.rs"), core)?;
    Ok(fs::write(Path::new(&folder).join("optional_conformance.rs"), optional)?)
}

/// The case's block, and a test that passes each run's inputs to its `f`.
fn module(name: &str, case: &Value) -> Option<String> {
    let graph = case["graph"].as_str()?;
    let signature = &graph[graph.find("pub fn f(").or(graph.find("pub fn f<"))?..];
    let (parameters, _) = signature.split_once('(')?.1.split_once(')')?;
    let arguments: Option<String> = parameters.split(':').skip(1).map(argument).collect();
    let results = match case["static"].as_array()?.len() {
        1 => "(y,)".to_string(),
        count => format!("({})", (0..count).map(|i| format!("y.{i},")).collect::<String>()),
    };
    Some(format!(
        "mod {} {{\nuse shapewise::prelude::*;\ngraph! {{\n{graph}\n}}\n#[test] fn runs() {{ \
         crate::check({name:?}, |_inputs| f({}).map(|y| crate::outputs!{results})) }}\n}}\n",
        name.replace('/', "_"),
        arguments?,
    ))
}

/// The argument for a parameter whose type starts `text`: static only where a number is written.
fn argument(text: &str) -> Option<String> {
    if text.trim().starts_with("&mut Rng") {
        return Some("&mut crate::generator(),".into());
    }
    let (element, axes) = text.split_once(']')?.0.split_once('[')?;
    let axes = axes.split(',').map(str::trim).filter(|axis| !axis.is_empty());
    let axes: Vec<_> = axes.map(|a| if a.parse::<u64>().is_ok() { a } else { "?" }).collect();
    Some(format!(
        "&{{ let (dims, data) = _inputs.take(); \
         Tensor::<{element}, shape![{}]>::from_vec(dims, data).unwrap() }},",
        axes.join(", ")
    ))
}
