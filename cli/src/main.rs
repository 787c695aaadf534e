//! The `shapewise` command.

mod fmt;

use clap::Parser;
use std::process::ExitCode;

/// Tools for Shapewise, a tensor language inside Rust.
#[derive(Parser)]
#[command(name = "shapewise", version)]
enum Command {
    /// Formats `graph!` blocks and the Rust around them
    Fmt(fmt::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Fmt(arguments) => fmt::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
