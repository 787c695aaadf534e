//! Generates a graph function for each case of `benches/operations`.

use std::process::Command;

fn main() {
    for source in ["arguments", "cases", "generate"] {
        println!("cargo::rerun-if-changed=../../operations/{source}.py");
    }
    let mut generate = Command::new("python3");
    let status = generate.args(["-m", "operations.generate"]).current_dir("../..").status();
    assert!(status.expect("Python 3 is installed").success(), "the cases could not be generated");
}
