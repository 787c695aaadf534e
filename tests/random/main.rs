//! Runs the random programs that `compiler/src/random` wrote, which also starts this binary.
//!
//! Each run is made with every layout of arguments, and with one thread and with several.
#![forbid(unsafe_code)]

mod runs;

use runs::{Argument, Layout, Probe, Run, Stored};
use shapewise::Error;
use std::panic::catch_unwind;
use std::process::ExitCode;

#[derive(PartialEq)]
struct Outcome {
    results: Result<Vec<Stored>, Error>,
    /// What the `&mut` arguments hold after the call.
    lent: Vec<Stored>,
}

type Call = fn(&[Argument]) -> Outcome;

#[allow(warnings)]
mod generated {
    use crate::{Call, Outcome, Stored};
    use shapewise::ndarray::{Ix0, Ix1, Ix2, Ix3, Ix4};
    use shapewise::shape;

    include!(concat!(env!("CARGO_MANIFEST_DIR"), "/target/random/programs.rs"));

    pub fn program(seed: u64) -> Call {
        PROGRAMS.iter().find(|(own, _)| *own == seed).unwrap().1
    }
}

fn judge(run: &Run, Outcome { results, lent }: &Outcome) -> Result<(), String> {
    let results = match (results, &*run.errors) {
        (Ok(results), []) => results,
        (Ok(_), _) => return Err("should fail".into()),
        (Err(error), []) => return Err(format!("fails: {error}")),
        (Err(error), kinds) if !kinds.contains(&error.kind()) => {
            return Err(format!("fails with {:?} in place of {kinds:?}: {error}", error.kind()));
        }
        (Err(error), _) => {
            let was_assigned = |got: &Stored| {
                run.expected.iter().any(|(tolerance, value)| got.compare(value, *tolerance).is_ok())
            };
            return match lent.iter().all(was_assigned) {
                true => Ok(()),
                false => Err(format!("leaves a value in a `&mut` that it never assigned: {error}")),
            };
        }
    };
    assert_eq!(results.len() + lent.len(), run.expected.len());
    let pairs = results.iter().chain(lent).zip(&run.expected);
    for (index, (got, (tolerance, expected))) in pairs.enumerate() {
        got.compare(expected, *tolerance).map_err(|reason| format!("result {index} {reason}"))?;
    }
    for Probe { derivative, tolerance, direction } in &run.probes {
        let got: f64 = results[1..].iter().zip(direction).map(|(g, part)| g.dot(part)).sum();
        if got.is_nan() || (got - derivative).abs() > *tolerance {
            let moved = (1..results.len()).filter(|i| !direction[i - 1].words.is_empty());
            return Err(format!(
                "has the derivative {got} from results {:?}, not within {tolerance:e} of {derivative}",
                moved.collect::<Vec<_>>()
            ));
        }
    }
    Ok(())
}

fn check(run: &Run, [one, several]: &[rayon::ThreadPool; 2]) -> Result<(), String> {
    for layout in Layout::ALL {
        let arguments: Vec<_> = run.arguments.iter().map(|x| Argument(x, layout)).collect();
        let call = |pool: &rayon::ThreadPool| {
            let outcome =
                pool.install(|| catch_unwind(|| generated::program(run.seed)(&arguments)));
            outcome.map_err(|_| format!("panics with {layout:?} arguments"))
        };
        let outcome = call(one)?;
        judge(run, &outcome).map_err(|reason| format!("{reason}, with {layout:?} arguments"))?;
        if call(several)? != outcome {
            return Err(format!("depends on the number of threads, with {layout:?} arguments"));
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let pools = [1, 3].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    let mut failed = None;
    for run in runs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/target/random/runs")) {
        if failed != Some(run.seed)
            && let Err(reason) = check(&run, &pools)
        {
            let shapes: Vec<_> = run.arguments.iter().map(|x| x.words.shape()).collect();
            eprintln!("program_{} {reason} of shapes {shapes:?}", run.seed);
            failed = Some(run.seed);
        }
    }
    if failed.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
