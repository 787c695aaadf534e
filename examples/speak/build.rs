//! Imports the Piper voice whose ONNX file `VOICE` names.

use std::env;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=VOICE");
    let voice =
        env::var("VOICE").map_err(|_| "set VOICE to the full path of a Piper voice's ONNX file")?;
    println!("cargo::rerun-if-changed={voice}");
    let imported = shapewise_onnx::Import::new(Path::new(&voice)).size("batch_size", "1").run()?;
    Ok(imported.write(env::var("OUT_DIR")?, true)?)
}
