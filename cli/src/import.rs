//! `shapewise import`.

use crate::fmt;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use shapewise_onnx::{Import, Precision};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The ONNX file
    model: PathBuf,

    /// The folder for model.rs and model.safetensors
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Fixes a dimension of the inputs, as in `batch=1`, or renames it, as in `unk__7=tokens`
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    size: Vec<(String, String)>,

    /// Rounds the weights and the inputs of large matmuls and convolutions
    #[arg(long, default_value = "f32", value_parser = PossibleValuesParser::new(["f32", "bf16", "q8"]).map(precision))]
    precision: Precision,

    /// Replace model.rs and model.safetensors even if they have changed since they were imported
    #[arg(long)]
    force: bool,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("write it as in `batch=1`")?;
    Ok((name.into(), value.into()))
}

fn precision(name: String) -> Precision {
    match &*name {
        "bf16" => Precision::Bf16,
        "q8" => Precision::Q8,
        _ => Precision::F32,
    }
}

pub fn run(Arguments { model, out, size, precision, force }: &Arguments) -> Result<ExitCode> {
    let import =
        size.iter().fold(Import::new(model), |import, (name, value)| import.size(name, value));
    let mut imported = import.precision(*precision).run()?;
    match fmt::format_for(out, &imported.source) {
        Ok(formatted) => imported.source = formatted,
        Err(error) => eprintln!("warning: model.rs is not formatted: {error:#}"),
    }
    imported.write(out, *force)?;
    fmt::print(&format!("{}\n", imported.signature()))?;
    Ok(ExitCode::SUCCESS)
}
