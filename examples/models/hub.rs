//! Finds the files of a pretrained model.

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A file of `model`, which is a folder or else a name on Hugging Face. Downloads are cached.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    if is_local(model) {
        let path = Path::new(model).join(name);
        return path.canonicalize().map_err(|error| format!("{}: {error}", path.display()).into());
    }
    download(model, name)
        .map_err(|error| format!("cannot download {name} of {model}: {error}").into())
}

/// Where a language model is on this machine. `model` is a folder or a GGUF file, or on Hugging
/// Face `owner/name` or `owner/name/file.gguf`.
#[allow(dead_code, reason = "only the language models use it")]
pub fn language_model(model: &str) -> Result<PathBuf> {
    if is_local(model) {
        return Ok(model.into());
    }
    if model.ends_with(".gguf") {
        let Some((slash, _)) = model.match_indices('/').nth(1) else { return Ok(model.into()) };
        return file(&model[..slash], &model[slash + 1..]);
    }
    let config = file(model, "config.json")?;
    file(model, "tokenizer.json")?;
    if !std::fs::read_to_string(file(model, "tokenizer_config.json")?)?
        .contains("\"chat_template\"")
    {
        // A model that was not tuned to chat has none.
        let _ = file(model, "chat_template.jinja");
    }
    if let Err(error) = file(model, "model.safetensors") {
        let index = std::fs::read(file(model, "model.safetensors.index.json").map_err(|_| error)?)?;
        let index: serde_json::Value = serde_json::from_slice(&index)?;
        let shards = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        for shard in shards.filter_map(|name| name.as_str()).collect::<BTreeSet<_>>() {
            if shard.contains(['/', '\\', ':']) {
                return Err(format!(
                    "the index of {model} names `{shard}`, which is not beside it"
                )
                .into());
            }
            file(model, shard)?;
        }
    }
    Ok(config.parent().expect("a file is in a folder").into())
}

fn is_local(model: &str) -> bool {
    Path::new(model).exists() || Path::new(model).is_absolute() || model.starts_with('.')
}

fn download(model: &str, name: &str) -> hf_hub::HFResult<PathBuf> {
    let (owner, model) = hf_hub::split_id(model);
    let repository = hf_hub::HFClientSync::new()?.model(owner, model);
    let request = || repository.download_file().filename(name);
    // The cache is asked first, so that later runs start at once and need no network.
    let cached = request().local_files_only(true).send();
    cached.or_else(|_| request().progress(DownloadBar::new(name)).send())
}

/// Shows the progress of one download, if standard error is a terminal.
struct DownloadBar(ProgressBar);

impl DownloadBar {
    fn new(name: &str) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} ({eta})");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Self(bar.with_message(name.to_owned()))
    }
}

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed));
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.0.set_position(*bytes_completed);
            }
            DownloadEvent::Complete => self.0.finish(),
        }
    }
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
