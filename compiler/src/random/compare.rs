//! Writes programs and their expected results, and has `tests/random` compile and run them.

use super::arguments::{Oddity, Parameter, arguments};
use super::blanks::pick;
use super::differences::{Differences, Probe};
use super::interpret::{Settings, Stop, Tensor, Trace, interpret, relative_error};
use super::programs::Program;
use super::{WORKSPACE, checked, refusal};
use crate::check::Checked;
use crate::ir::{ErrorKind, Number};
use fastrand::Rng;
use std::fmt::Write;
use std::fs;
use std::process::{Command, Stdio};

const SMALL_FUEL: usize = 100_000;
const LARGE_FUEL: usize = 2_000_000;
/// How many times the effect of the interpreter's noise a result may be off by.
pub(super) const SLACK: f64 = 8.0;

/// The source of the programs, and their runs as `tests/random/runs.rs` reads them.
#[derive(Default)]
pub(super) struct Batch {
    source: String,
    table: String,
    words: Vec<u64>,
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    /// Programs that did not compile, although each of them should.
    pub refused: usize,
    pub runs: usize,
    pub large_runs: usize,
    pub failing_runs: usize,
    /// Those for which only one kind of error is right.
    pub failing_in_one_way: usize,
    /// Those that fail after a `&mut` argument was assigned.
    pub failing_after_update: usize,
    /// Directional derivatives that are compared with a gradient.
    pub derivatives_checked: usize,
    /// Those that finite differences could not tell, because of a kink, a NaN or a huge number.
    pub derivatives_skipped: usize,
}

/// The checked texts from which a program's expected results come.
struct Oracle {
    seed: u64,
    reference: Checked,
    perturbed: Option<Checked>,
    lent: Vec<usize>,
}

impl Batch {
    pub fn add_program(&mut self, rng: &mut Rng, seed: u64, program: &Program) {
        // It is left out, since rustc would otherwise build none of the batch.
        if let Some(message) = refusal(&program.source) {
            eprintln!("program_{seed} is refused with {message}:\n{}", program.source);
            self.counts.refused += 1;
            return;
        }
        self.add_block(&format!("program_{seed}"), &program.source);
        writeln!(self.table, "({seed}, |x| {{ {} }}),", call(seed, program)).unwrap();

        let accepted = |text: &String| checked(text).unwrap_or_else(|| panic!("refused:\n{text}"));
        let oracle = Oracle {
            seed,
            reference: accepted(&program.reference),
            perturbed: program.perturbed.as_ref().map(accepted),
            lent: (0..program.parameters.len())
                .filter(|&i| program.parameters[i].is_lent)
                .collect(),
        };
        let mut run = |rng: &mut Rng, sizes, oddity, fuel| {
            let arguments = arguments(rng, &program.parameters, sizes, oddity);
            self.add_run(rng, &oracle, &arguments, fuel)
        };
        let (usual, odd) = match program.perturbed {
            Some(_) => (Oddity::NoTies, Oddity::NoTies),
            None => (Oddity::None, Oddity::NotANumber),
        };
        for oddity in [usual, Oddity::WrongSize, Oddity::WrongId, odd] {
            run(rng, [6, 4], oddity, SMALL_FUEL);
        }
        for _ in 0..4 * oracle.lent.len() {
            let sizes = [rng.usize(1..20), rng.usize(1..20)];
            run(rng, sizes, Oddity::WrongId, SMALL_FUEL);
        }
        for sizes in [[0, 4], [4, 0], [1, 1], [rng.usize(..40), rng.usize(..20)], [18, 34]] {
            run(rng, sizes, usual, SMALL_FUEL);
        }
        if seed.is_multiple_of(3) {
            let width = pick(rng, &[4, 18, 64]);
            let mut lengths = [40_000, 4000].into_iter().map(|len| len / width / 2 * 2);
            let ran = lengths.any(|rows| run(rng, [rows, width], usual, LARGE_FUEL));
            self.counts.large_runs += usize::from(ran);
        }
    }

    /// Adds a block that only has to compile.
    pub fn add_block(&mut self, name: &str, block: &str) {
        writeln!(self.source, "mod {name} {{ shapewise::graph! {{\n{block}\n}} }}").unwrap();
    }

    /// Returns whether the interpreter could tell what must happen.
    fn add_run(
        &mut self,
        rng: &mut Rng,
        oracle: &Oracle,
        arguments: &[Tensor],
        fuel: usize,
    ) -> bool {
        let Some((errors, mut expected)) = expectation(oracle, arguments, fuel) else {
            return false;
        };
        let mut probes = Vec::new();
        if errors != 0 {
            self.counts.failing_in_one_way += usize::from(errors.is_power_of_two());
            self.counts.failing_runs += 1;
            self.counts.failing_after_update += usize::from(!expected.is_empty());
            expected.extend(oracle.lent.iter().map(|&i| (0.0, arguments[i].clone())));
        } else if let Some(perturbed) = &oracle.perturbed {
            // The reference gives the loss and the variables, which have their gradients' shapes.
            let variables: Vec<_> = expected[1..].iter().map(|(_, x)| x.clone()).collect();
            expected[1..].iter_mut().for_each(|(tolerance, _)| *tolerance = f64::INFINITY);
            let directions = Probe::directions(rng, &variables, fuel == SMALL_FUEL);
            let tried = directions.len();
            let Some(differences) = Differences::new(perturbed, arguments, variables.len(), fuel)
            else {
                self.counts.derivatives_skipped += tried;
                return false;
            };
            probes.extend(directions.into_iter().filter_map(|each| differences.along(each)));
            self.counts.derivatives_checked += probes.len();
            self.counts.derivatives_skipped += tried - probes.len();
        }
        let lengths = [arguments.len(), expected.len(), probes.len()].map(|len| len as u64);
        self.words.extend([oracle.seed, errors].iter().chain(&lengths));
        arguments.iter().for_each(|argument| self.add_tensor(argument));
        for (tolerance, tensor) in &expected {
            self.words.push(tolerance.to_bits());
            self.add_tensor(tensor);
        }
        for Probe { direction, derivative, tolerance } in &probes {
            self.words.extend([derivative.to_bits(), tolerance.to_bits(), direction.len() as u64]);
            direction.iter().for_each(|part| self.add_tensor(part));
        }
        self.counts.runs += 1;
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
        // Only the programs' own prints go there.
        cargo.stdout(Stdio::null());
        cargo.current_dir(WORKSPACE).status().unwrap().success()
    }
}

/// The Rust that calls a program with the arguments `x`, and gives an `Outcome`.
fn call(seed: u64, program: &Program) -> String {
    let (mut before, mut passed, mut lent) = (String::new(), String::new(), String::new());
    for (i, Parameter { dtype, extents, is_lent }) in program.parameters.iter().enumerate() {
        if *is_lent {
            let axes = vec!["?"; extents.len()].join(", ");
            before += &format!("let mut x{i} = x[{i}].owned::<{dtype}, shape![{axes}], _>();");
            passed += &format!("&mut x{i},");
            lent += &format!("Stored::from(x{i}),");
        } else {
            passed += &format!("&x[{i}].held::<{dtype}>().view::<Ix{}>(),", extents.len());
        }
    }
    let results: String = (0..program.results).map(|i| format!("Stored::from(y.{i}),")).collect();
    format!(
        "{before} let results = program_{seed}::f({passed}).map(|y| vec![{results}]); \
         Outcome {{ results, lent: vec![{lent}] }}"
    )
}

/// A bit for each of these kinds, in the order that `tests/random/runs.rs` has.
fn bits(kinds: &[ErrorKind]) -> u64 {
    let bit = |kind: &ErrorKind| match kind {
        ErrorKind::Shape => 1,
        ErrorKind::Index => 2,
        ErrorKind::Value => 4,
    };
    kinds.iter().fold(0, |bits, kind| bits | bit(kind))
}

/// The `bits` of the errors of which the call must give one, and tensors with their tolerances: the
/// results, or after an error all that was assigned to `&mut` arguments. `None` if the interpreter
/// cannot tell.
fn expectation(
    oracle: &Oracle,
    arguments: &[Tensor],
    fuel: usize,
) -> Option<(u64, Vec<(f64, Tensor)>)> {
    let run = |noise| {
        let settings = Settings { fuel, noise, ..Settings::default() };
        let Trace { results, pending, stopped, .. } =
            interpret(&oracle.reference, arguments, settings);
        match results {
            Ok(results) => Some((0, results)),
            Err(Stop::Error(kind)) => {
                let assigned = if oracle.lent.is_empty() { Vec::new() } else { stopped };
                Some((bits(&[kind]) | bits(&pending), assigned))
            }
            Err(Stop::GaveUp) => None,
        }
    };
    let (errors, tensors) = run(None)?;
    let mut tolerances = vec![0.0; tensors.len()];
    // Among few elements, the noise of two steps sometimes cancels.
    let repeats = if fuel == SMALL_FUEL { 3 } else { 1 };
    for noise in (0..repeats).filter(|_| !tensors.is_empty()) {
        let (_, noisy) = run(Some(noise)).filter(|(noisy_errors, _)| *noisy_errors == errors)?;
        for (widest, (a, b)) in tolerances.iter_mut().zip(tensors.iter().zip(&noisy)) {
            *widest = tolerance(a, b).max(*widest);
        }
    }
    Some((errors, tolerances.into_iter().zip(tensors).collect()))
}

/// How far an element of a float result may be from `exact`, given how far noise moved any of them.
fn tolerance(exact: &Tensor, noisy: &Tensor) -> f64 {
    assert_eq!(exact.shape, noisy.shape, "a size depends on an inexact float");
    let pairs = exact.data.iter().zip(&noisy.data).map(|(a, b)| (a.as_f64(), b.as_f64()));
    let rounding = relative_error(exact.dtype);
    let errors = pairs.map(|(a, b)| (a - b).abs() + rounding * (a.abs() + 1e-3));
    SLACK * errors.filter(|error| error.is_finite()).fold(0.0, f64::max)
}
