//! Finds the files of a pretrained model.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A file of `model`, which is a folder or else a name on Hugging Face. Downloads are cached.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    let folder = Path::new(model);
    if folder.exists() || folder.is_absolute() || model.starts_with('.') {
        let path = folder.join(name);
        return path.canonicalize().map_err(|error| format!("{}: {error}", path.display()).into());
    }
    let hub = hf_hub::api::sync::ApiBuilder::from_env().with_progress(true).build()?;
    let path = hub.model(model.into()).get(name);
    path.map_err(|error| format!("cannot download {name} of {model}: {error}").into())
}

/// Runs a program on its arguments, and prints its error as a sentence.
pub fn main(program: fn(&[&str], &mut dyn Write) -> Result<()>) -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match program(&arguments.iter().map(String::as_str).collect::<Vec<_>>(), &mut std::io::stdout())
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
