//! Runs rustfmt.

use super::error::{Error, Position, Result};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, thread};

/// Turns off the rewrites that would move or remove a stand-in, or change a comment or a literal.
const BLOCK_SETTINGS: &str = "remove_nested_parens=false,merge_derives=false,\
    use_try_shorthand=false,condense_wildcard_suffixes=false,reorder_impl_items=false,\
    type_punctuation_density=Wide,format_strings=false,hex_literal_case=Preserve,\
    wrap_comments=false,normalize_comments=false,normalize_doc_attributes=false,\
    format_code_in_doc_comments=false";

pub struct Rustfmt<'a> {
    /// Where the search for `rustfmt.toml` starts.
    pub folder: &'a Path,
    pub edition: Option<String>,
}

impl Rustfmt<'_> {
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

    /// The text goes through a pipe, because rustfmt follows the `mod`s of a file that it is given.
    fn run(&self, arguments: &[&str], text: &str) -> Result<String> {
        let program = PathBuf::from(env::var_os("RUSTFMT").unwrap_or("rustfmt".into()));
        let mut command = Command::new(&program);
        command.current_dir(self.folder).args(["--color", "never"]).args(arguments);
        command.args(self.edition.iter().flat_map(|edition| ["--edition", edition]));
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
