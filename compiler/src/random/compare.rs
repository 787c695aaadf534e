//! Writes programs and their expected results, and has `tests/random` compile and run them.

use super::arguments::{Oddity, Parameter, arguments};
use super::blanks::pick;
use super::interpret::{Stop, Tensor, interpret, relative_error};
use super::programs::Program;
use super::{WORKSPACE, checked};
use crate::check::Checked;
use crate::ir::Number;
use fastrand::Rng;
use std::fmt::Write;
use std::{fs, process::Command};

const SMALL_FUEL: usize = 100_000;
const LARGE_FUEL: usize = 2_000_000;
/// How many times the effect of the interpreter's noise a result may be off by.
const SLACK: f64 = 8.0;

/// The source of the programs, and their runs as `tests/random/runs.rs` reads them.
#[derive(Default)]
pub(super) struct Batch {
    source: String,
    table: String,
    words: Vec<u64>,
    pub runs: usize,
    pub failing_runs: usize,
    pub large_runs: usize,
}

impl Batch {
    pub fn add_program(&mut self, rng: &mut Rng, seed: u64, program: &Program) {
        self.add_block(&format!("program_{seed}"), &program.source);
        let argument = |(i, parameter): (usize, &Parameter)| {
            format!(
                "&x[{i}].held::<{}>().view::<Ix{}>(),",
                parameter.dtype,
                parameter.extents.len()
            )
        };
        let passed: String = program.parameters.iter().enumerate().map(argument).collect();
        let results: String =
            (0..program.results).map(|i| format!("Stored::from(y.{i}),")).collect();
        let call = format!("program_{seed}::f({passed}).map(|y| vec![{results}])");
        writeln!(self.table, "({seed}, |x| {call}),").unwrap();

        let checked = checked(&program.source).expect("each statement was checked");
        let mut run = |rng: &mut Rng, sizes, oddity, fuel| {
            self.add_run(seed, &checked, &arguments(rng, &program.parameters, sizes, oddity), fuel)
        };
        for oddity in [Oddity::None, Oddity::WrongSize, Oddity::WrongId, Oddity::NotANumber] {
            run(rng, [6, 4], oddity, SMALL_FUEL);
        }
        for sizes in [[0, 4], [4, 0], [1, 1], [rng.usize(..40), rng.usize(..20)], [18, 34]] {
            run(rng, sizes, Oddity::None, SMALL_FUEL);
        }
        if seed.is_multiple_of(3) {
            let width = pick(rng, &[4, 18, 64]);
            let mut lengths = [40_000, 4000].into_iter().map(|len| len / width / 2 * 2);
            let ran = lengths.any(|rows| run(rng, [rows, width], Oddity::None, LARGE_FUEL));
            self.large_runs += usize::from(ran);
        }
    }

    /// Adds a block that only has to compile.
    pub fn add_block(&mut self, name: &str, block: &str) {
        writeln!(self.source, "mod {name} {{ shapewise::graph! {{\n{block}\n}} }}").unwrap();
    }

    /// Returns whether the interpreter could tell what must happen.
    fn add_run(&mut self, seed: u64, checked: &Checked, arguments: &[Tensor], fuel: usize) -> bool {
        let results = match interpret(checked, arguments, fuel, None) {
            Err(Stop::GaveUp) => return false,
            Err(Stop::Error) => Vec::new(),
            Ok(results) => {
                let mut tolerances = vec![0.0; results.len()];
                // Among few elements, the noise of two steps sometimes cancels.
                for noise in 0..if fuel == SMALL_FUEL { 3 } else { 1 } {
                    let Ok(noisy) = interpret(checked, arguments, fuel, Some(noise)) else {
                        return false;
                    };
                    for (widest, (a, b)) in tolerances.iter_mut().zip(results.iter().zip(&noisy)) {
                        *widest = tolerance(a, b).max(*widest);
                    }
                }
                tolerances.into_iter().zip(results).collect()
            }
        };
        self.words.extend([seed, arguments.len() as u64, results.len() as u64]);
        arguments.iter().for_each(|argument| self.add_tensor(argument));
        for (tolerance, result) in &results {
            self.words.push(tolerance.to_bits());
            self.add_tensor(result);
        }
        self.runs += 1;
        self.failing_runs += usize::from(results.is_empty());
        true
    }

    fn add_tensor(&mut self, Tensor { dtype, shape, data, .. }: &Tensor) {
        self.words.extend([dtype.is_float().into(), shape.len() as u64]);
        self.words.extend(shape.iter().map(|&size| size as u64));
        self.words.extend(data.iter().map(|number| match *number {
            Number::Float(bits) => bits,
            Number::Integer(value) => value as u64,
            Number::Bool(value) => value.into(),
        }));
    }

    /// Returns whether everything compiled, and every run agreed.
    pub fn passes(&self) -> bool {
        let folder = format!("{WORKSPACE}/target/random");
        let table = format!("const PROGRAMS: &[(u64, Call)] = &[\n{}];\n", self.table);
        let bytes: Vec<_> = self.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        fs::create_dir_all(&folder).unwrap();
        fs::write(format!("{folder}/programs.rs"), table + &self.source).unwrap();
        fs::write(format!("{folder}/runs"), bytes).unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["test", "--quiet", "--workspace", "--test", "random"]);
        cargo.current_dir(WORKSPACE).status().unwrap().success()
    }
}

/// How far an element of a float result may be from `exact`, given how far noise moved any of them.
fn tolerance(exact: &Tensor, noisy: &Tensor) -> f64 {
    assert_eq!(exact.shape, noisy.shape, "a size depends on an inexact float");
    let pairs = exact.data.iter().zip(&noisy.data).map(|(a, b)| (a.as_f64(), b.as_f64()));
    let rounding = relative_error(exact.dtype);
    let errors = pairs.map(|(a, b)| (a - b).abs() + rounding * (a.abs() + 1e-3));
    SLACK * errors.filter(|error| error.is_finite()).fold(0.0, f64::max)
}
