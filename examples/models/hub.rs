//! Finds the files of a pretrained model.

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};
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
    download(model, name)
        .map_err(|error| format!("cannot download {name} of {model}: {error}").into())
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
