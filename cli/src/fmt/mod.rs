//! `shapewise fmt`. rustfmt does all the printing: each block is disguised as a module of Rust.
//!
//! | File | Job |
//! |---|---|
//! | `files` | Finds files and their editions, and replaces them |
//! | `source` | Formats the text of one file, by means of the files below |
//! | `tokens` | Lexes, and answers questions about nearby tokens |
//! | `blocks` | Finds the `graph!` blocks |
//! | `stand_ins` | Chooses Rust to stand in for the syntax that only graphs have |
//! | `disguise` | Puts the stand-ins into a file, and takes them out of what rustfmt printed |
//! | `meaning` | Checks that a block means what it did, and has all its comments |
//! | `rustfmt` | Runs rustfmt |
//! | `error` | Why a text cannot be formatted |

mod blocks;
mod disguise;
mod error;
mod files;
mod meaning;
mod rustfmt;
mod source;
mod stand_ins;
mod tokens;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use rustfmt::Rustfmt;
use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

const STDIN: &str = "<stdin>";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print a diff and write nothing. The exit code is 1 if anything would change
    #[arg(long)]
    check: bool,

    /// Files and folders, or `-` for standard input. The default is standard input if it is a pipe
    /// or a file, and otherwise the current package
    paths: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { check, paths } = arguments;
    let is_dash = |path: &PathBuf| path.as_os_str() == "-";
    if paths.iter().any(is_dash) {
        ensure!(paths.len() == 1, "`-` means standard input, and cannot be given with other paths");
        return format_stdin(&read_stdin()?, *check);
    }
    if !paths.is_empty() {
        return format_files(paths, *check);
    }
    if stdin_may_hold_text() {
        let source = read_stdin()?;
        // CI often gives a command an empty pipe, and a check of that could never fail.
        if !(*check && source.is_empty()) {
            return format_stdin(&source, *check);
        }
    }
    format_files(&[files::current_package()?], *check)
}

/// Formats the text of a file that is to go into `folder`, which may not exist yet.
pub fn format_for(folder: &Path, source: &str) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let existing = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(&folder);
    let rustfmt = Rustfmt::for_folder(existing.into())?;
    source::format(source, &rustfmt, false).map_err(|error| error.in_file("model.rs"))
}

/// Whether standard input is neither a terminal nor `/dev/null`.
fn stdin_may_hold_text() -> bool {
    #[cfg(unix)]
    if let Ok(metadata) = fs::metadata("/dev/stdin") {
        return !std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type());
    }
    !io::stdin().is_terminal()
}

fn read_stdin() -> Result<String> {
    io::read_to_string(io::stdin()).context("cannot read standard input")
}

fn format_stdin(source: &str, check: bool) -> Result<ExitCode> {
    if source.is_empty() {
        eprintln!("warning: standard input is empty; to format this folder, run `shapewise fmt .`");
        return Ok(ExitCode::SUCCESS);
    }
    let rustfmt = Rustfmt::for_folder(env::current_dir()?)?;
    let formatted =
        source::format(source, &rustfmt, false).map_err(|error| error.in_file(STDIN))?;
    let output = if check { diff(STDIN, source, &formatted) } else { formatted };
    print(&output)?;
    Ok(exit_code(!check || output.is_empty()))
}

fn format_files(paths: &[PathBuf], check: bool) -> Result<ExitCode> {
    let files = files::find(paths);
    let tidy = rustfmt::already_formatted(files.iter().flatten());
    let outcomes: Vec<_> =
        files.into_par_iter().map(|file| format_file(&file?, check, &tidy)).collect();
    let mut is_clean = true;
    for outcome in outcomes {
        is_clean &= outcome.as_ref().is_ok_and(String::is_empty);
        match outcome {
            Ok(diff) => print(&diff)?,
            // Every other file would say the same.
            Err(error) if error.is::<rustfmt::CannotStart>() => return Err(error),
            Err(error) => eprintln!("error: {error:#}"),
        }
    }
    Ok(exit_code(is_clean))
}

/// Returns the diff to print, which is empty unless `check` is set. `tidy` has the files that plain
/// rustfmt would not change.
fn format_file(path: &Path, check: bool, tidy: &HashSet<PathBuf>) -> Result<String> {
    let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
    let source = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let real = path.canonicalize()?;
    let rustfmt = Rustfmt::for_folder(real.with_file_name("")).with_context(|| name.clone())?;
    let formatted = source::format(&source, &rustfmt, tidy.contains(&real))
        .map_err(|error| error.in_file(&name))?;
    if check {
        return Ok(diff(&name, &source, &formatted));
    }
    if formatted != source {
        files::replace(&real, &formatted).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(String::new())
}

fn diff(name: &str, old: &str, new: &str) -> String {
    if old == new {
        return String::new();
    }
    similar::TextDiff::from_lines(old, new).unified_diff().header(name, name).to_string()
}

pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Every failure is 1, as with rustfmt. rust-analyzer takes another code for a broken formatter.
fn exit_code(is_clean: bool) -> ExitCode {
    if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
