//! Runs rustfmt.

use super::error::{Error, Position, Result};
use super::files;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fmt, thread};

/// Turns off the rewrites that would move or remove a stand-in, or change a comment or a literal.
const BLOCK_SETTINGS: &str = "remove_nested_parens=false,merge_derives=false,\
    use_try_shorthand=false,condense_wildcard_suffixes=false,reorder_impl_items=false,\
    type_punctuation_density=Wide,format_strings=false,hex_literal_case=Preserve,\
    wrap_comments=false,normalize_comments=false,normalize_doc_attributes=false,\
    format_code_in_doc_comments=false";

/// More would start rustfmt less often, but share the work less evenly among cores.
const FILES_PER_RUN: usize = 50;

pub struct Rustfmt {
    /// Where the search for `rustfmt.toml` starts.
    folder: PathBuf,
    edition: Option<String>,
}

impl Rustfmt {
    pub fn for_folder(folder: PathBuf) -> anyhow::Result<Self> {
        Ok(Self { edition: files::edition(&folder)?, folder })
    }

    /// Formats as `cargo fmt` does.
    pub fn format(&self, text: &str) -> Result<String> {
        self.run(&[], text)
    }

    pub fn format_disguised(&self, text: &str) -> Result<String> {
        self.run(&["--config", BLOCK_SETTINGS], text)
    }

    /// Whether the user's settings leave it to each file how its lines end.
    pub fn newline_style_is_auto(&self) -> Result<bool> {
        let settings = self.run(&["--print-config", "current", "file.rs"], "")?;
        Ok(settings.lines().any(|line| line == r#"newline_style = "Auto""#))
    }

    /// `files` have this one's edition, and each has its own settings.
    fn already_formatted<'a>(&self, files: &'a [PathBuf]) -> Vec<&'a PathBuf> {
        let mut command = self.command(&["--check", "-l", "--config", "skip_children=true"]);
        let Ok(output) = command.args(files).output() else { return Vec::new() };
        let listed = String::from_utf8_lossy(&output.stdout);
        let changed: Vec<_> = listed.lines().map(PathBuf::from).collect();
        let is_complete = output.status.success()
            || (output.status.code() == Some(1)
                && output.stderr.is_empty()
                && !changed.is_empty()
                && changed.iter().all(|file| files.contains(file)));
        files.iter().filter(|file| is_complete && !changed.contains(file)).collect()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env::var_os("RUSTFMT").unwrap_or("rustfmt".into()));
        command.current_dir(&self.folder).args(["--color", "never"]).args(arguments);
        command.args(self.edition.iter().flat_map(|edition| ["--edition", edition]));
        command
    }

    fn run(&self, arguments: &[&str], text: &str) -> Result<String> {
        let mut command = self.command(arguments);
        let program = command.get_program().into();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let cannot_start = |cause| Error::CannotStart(CannotStart { program, cause });
        let mut child = command.spawn().map_err(cannot_start)?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // If rustfmt stops reading, its own message says why.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(text.as_bytes())));
            child.wait_with_output()
        });
        let output = output.map_err(|error| Error::Other(format!("rustfmt failed: {error}")))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        // It also fails, after printing the whole text, if a line that it gave up on ends in a space.
        let has_printed = output.status.success()
            || (output.status.code() == Some(1) && stderr.contains("left behind trailing"));
        match String::from_utf8(output.stdout) {
            Ok(printed) if has_printed && (!printed.is_empty() || text.trim().is_empty()) => {
                Ok(printed)
            }
            _ => Err(first_error(&stderr).unwrap_or_else(|| {
                Error::Other(format!("rustfmt failed ({}): {}", output.status, stderr.trim()))
            })),
        }
    }
}

/// The canonical paths of those `files` that plain rustfmt is sure to leave as they are.
///
/// To start rustfmt takes ten times as long as to format a file, so it is asked about many at once.
/// Errors are left for the run of each file to report.
pub fn already_formatted<'a>(files: impl Iterator<Item = &'a PathBuf>) -> HashSet<PathBuf> {
    let mut folders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files.filter_map(|file| file.canonicalize().ok()) {
        folders.entry(file.with_file_name("")).or_default().push(file);
    }
    let mut editions = HashMap::new();
    for (folder, files) in folders {
        if let Ok(rustfmt) = Rustfmt::for_folder(folder) {
            editions
                .entry(rustfmt.edition.clone())
                .or_insert((rustfmt, Vec::new()))
                .1
                .extend(files);
        }
    }
    let batches = editions.par_iter().flat_map(|(_, (rustfmt, files))| {
        files.par_chunks(FILES_PER_RUN).flat_map(|files| rustfmt.already_formatted(files))
    });
    batches.cloned().collect()
}

/// Reads an error in rustc's format. The lines that it quotes follow the message's first line.
fn first_error(stderr: &str) -> Option<Error> {
    let mut lines = stderr.lines().skip_while(|line| !line.starts_with("error"));
    let (_, headline) = lines.next()?.split_once(": ")?;
    let (line, column) = lines.next()?.split_once("--> <stdin>:")?.1.split_once(':')?;
    let position = Position { line: line.parse().ok()?, column: column.parse().ok()? };
    let quoted = lines.take_while(|line| !line.is_empty());
    let message: Vec<_> = [headline].into_iter().chain(quoted).collect();
    Some(Error::At(position, message.join("\n")))
}

#[derive(Debug)]
pub struct CannotStart {
    program: PathBuf,
    cause: io::Error,
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cannot run `{}`: {}", self.program.display(), self.cause)?;
        write!(f, "help: install it with `rustup component add rustfmt`")
    }
}

impl std::error::Error for CannotStart {}
