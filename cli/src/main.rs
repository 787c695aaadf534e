//! The `shapewise` command.

mod fmt;
mod import;

use clap::Parser;
use std::process::ExitCode;

/// Tools for Shapewise, a tensor language inside Rust.
#[derive(Parser)]
#[command(name = "shapewise", version)]
enum Command {
    /// Formats `graph!` blocks and the Rust around them
    Fmt(fmt::Arguments),
    /// Turns an ONNX model into `graph!` source and a file of weights
    Import(import::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Fmt(arguments) => fmt::run(&arguments),
        Command::Import(arguments) => import::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
