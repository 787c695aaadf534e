//! Turns an ONNX model into `graph!` source and a safetensors file.
//!
//! ```no_run
//! // In a `build.rs`:
//! let imported = shapewise_onnx::Import::new("model.onnx").size("batch", "1").run()?;
//! imported.write(std::env::var("OUT_DIR")?, true)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each node becomes a few statements of source text. The importer infers no shape itself: it asks
// the compiler for the type of each statement, and so the next node can be lowered for those sizes.
//
// | Module | Job |
// |---|---|
// | `file` | Reads the protobuf and its tensors, and writes the two results |
// | `scalar`, `value` | What is known of a number and of a tensor while importing |
// | `builder` | Adds statements, and asks the compiler for their types |
// | `model` | The inputs and outputs, and which sizes are declared |
// | `graph` | Walks the nodes of a graph, and collects what is refused |
// | `node`, `operands` | What a lowering has to work with |
// | `ops` | The table of operators, and a file of lowerings for each family |
// | `source` | Names, dead code, repeated layers, and the final text |

mod builder;
mod error;
mod file;
mod graph;
mod model;
mod node;
mod operands;
mod ops;
mod scalar;
mod source;
#[cfg(test)]
mod tests;
mod value;

pub use error::Error;

use error::Result;
use std::path::{Path, PathBuf};

/// The settings of one import.
#[derive(Clone, Debug)]
pub struct Import {
    path: PathBuf,
    sizes: Vec<(String, String)>,
    precision: Precision,
}

/// The type of the weights of matmuls and convolutions, to which their inputs are rounded too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// As in the model. Nothing is rounded.
    #[default]
    F32,
    /// Half the memory, with about three decimal digits.
    Bf16,
    /// A quarter of the memory, with about two.
    Q8,
}

impl Import {
    /// Imports the model in this file.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), sizes: Vec::new(), precision: Precision::default() }
    }

    /// Fixes a named dimension of the inputs to a number, or renames it. Dimensions that get the
    /// same name are one size. One without a name is called `INPUT:AXIS`, as in `image:0`.
    #[must_use]
    pub fn size(mut self, dimension: &str, value: &str) -> Self {
        self.sizes.push((dimension.into(), value.into()));
        self
    }

    /// Rounds the float weights of large matmuls and convolutions, which makes those smaller and quicker.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Reads and translates the model. It writes nothing.
    ///
    /// # Errors
    /// If the file is not a sound model. All that it uses and that is not supported is listed.
    pub fn run(&self) -> std::result::Result<Imported, Error> {
        let imported =
            file::read_model(&self.path).and_then(|model| model::translate(&model, self));
        imported.map_err(|cause| Error::cannot("import", &self.path, cause))
    }
}

/// A translated model.
pub struct Imported {
    /// The text of `model.rs`, with one statement on each line. It may be formatted before it is written.
    pub source: String,
    signature: String,
    weights: Vec<(String, file::Stored)>,
}

impl Imported {
    /// The signature of `Model::forward`.
    pub fn signature(&self) -> &str {
        &self.signature
    }

    /// Writes `model.rs` and `model.safetensors` into `folder`, which is made if it is missing.
    ///
    /// # Errors
    /// If a file cannot be written, or if one is not as an import left it and `overwrites_edits` is false.
    /// Both old files are then whole.
    pub fn write(
        &self,
        folder: impl AsRef<Path>,
        overwrites_edits: bool,
    ) -> std::result::Result<(), Error> {
        let written: Result<()> =
            file::write(folder.as_ref(), &self.source, &self.weights, overwrites_edits);
        written.map_err(|cause| Error::cannot("write to", folder.as_ref(), cause))
    }
}
