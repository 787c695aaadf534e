//! `shapewise fmt`, run as its users run it.

mod command_line;
mod layout;
mod properties;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn success(self) -> String {
        assert_eq!((self.code, &*self.stderr), (0, ""), "{}", self.stdout);
        self.stdout
    }
}

/// With no `input`, standard input is `/dev/null`.
fn run(command: &mut Command, input: Option<&str>) -> Outcome {
    command.stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    if let Some(input) = input {
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    }
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    Outcome { code: output.status.code().unwrap(), stdout, stderr }
}

/// A user's package, in a temporary folder.
struct Package(TempDir);

impl Package {
    fn new(settings: &str) -> Self {
        let package = Self(TempDir::new().unwrap());
        package.write("Cargo.toml", "[package]\nname = \"user\"\nedition = \"2024\"\n");
        package.write("rustfmt.toml", settings);
        package
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shapewise"));
        command.current_dir(self.0.path()).arg("fmt").args(arguments);
        command
    }

    fn fmt(&self, arguments: &[&str]) -> Outcome {
        run(&mut self.command(arguments), None)
    }

    fn pipe(&self, text: &str) -> Outcome {
        run(&mut self.command(&[]), Some(text))
    }

    /// Asserts that what `cargo fmt --check` runs accepts this file.
    #[track_caller]
    fn assert_rustfmt_accepts(&self, name: &str) {
        let mut rustfmt = Command::new("rustfmt");
        run(rustfmt.args(["--check", "--edition", "2024"]).arg(self.path(name)), None).success();
    }
}
