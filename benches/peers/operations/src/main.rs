//! Shapewise's side of the benchmark of every operation. Each line of standard input names a case
//! and its arguments, and is answered by a line with its time and a sample of its results.

// `show_shape` speaks through this lint.
#![allow(deprecated)]

mod request;
mod results;

use request::Request;
use serde_json::{Value, json};
use worker::Result;

type Case = (&'static str, fn(&Request) -> Result<Value>);

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

fn main() -> Result<()> {
    let mut request = Request::default();
    for line in std::io::stdin().lines() {
        let wanted = request.read(&line?)?;
        let case = CASES.iter().find(|(name, _)| *name == wanted);
        let answer = case.map_or(Err(anyhow::anyhow!("not built")), |(_, run)| run(&request));
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}
