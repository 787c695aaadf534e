//! Bad input, and what is narrowed. What imported models compute is tested in the repository's
//! `tests/imports/onnx.rs`.

mod files;
mod fuzz;
mod narrow;
mod refusals;

use crate::file::proto;
use crate::{Import, Imported};
use prost::Message;
use std::path::Path;

fn value(name: &str, sizes: &[&str]) -> proto::ValueInfo {
    let dimension =
        |text: &&str| proto::Dimension { size: text.parse().ok(), name: (*text).into() };
    let shape = Some(proto::Shape { dimensions: sizes.iter().map(dimension).collect() });
    let tensor = Some(proto::TensorType { element: 1, shape });
    proto::ValueInfo { name: name.into(), ty: Some(proto::Type { tensor }) }
}

fn node(operator: &str, inputs: &[&str], output: &str) -> proto::Node {
    let (inputs, outputs) = (inputs.iter().map(|&name| name.into()).collect(), vec![output.into()]);
    proto::Node { operator: operator.into(), inputs, outputs, ..Default::default() }
}

/// A model from `x`, which is `f32[batch, 2]`, to `y`.
fn model(nodes: Vec<proto::Node>) -> proto::Model {
    let (inputs, outputs) = (vec![value("x", &["batch", "2"])], vec![value("y", &[])]);
    let graph = Some(proto::Graph { nodes, inputs, outputs, ..Default::default() });
    proto::Model {
        graph,
        opsets: vec![proto::Opset { domain: String::new(), version: 18 }],
        functions: Vec::new(),
    }
}

fn graph(model: &mut proto::Model) -> &mut proto::Graph {
    model.graph.as_mut().unwrap()
}

/// Imports these bytes from a file in `folder`. An error loses the file's path.
fn import_in(folder: &Path, bytes: &[u8], sizes: &[(&str, &str)]) -> Result<Imported, String> {
    let path = folder.join("model.onnx");
    std::fs::write(&path, bytes).unwrap();
    let import =
        sizes.iter().fold(Import::new(&path), |import, (name, value)| import.size(name, value));
    import.run().map_err(|error| error.to_string().split_once("`: ").unwrap().1.into())
}

fn import(model: &proto::Model) -> Result<Imported, String> {
    import_in(tempfile::tempdir().unwrap().path(), &model.encode_to_vec(), &[])
}

fn refusal(model: &proto::Model) -> String {
    import(model).err().expect("it is refused")
}
