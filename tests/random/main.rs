//! Runs the random programs that `compiler/src/random` wrote, which also starts this binary.
//!
//! Each run is made with every layout of arguments, and with one thread and with several.
#![forbid(unsafe_code)]

mod runs;

use runs::{Argument, Layout, Run, Stored};
use shapewise::Error;
use std::panic::catch_unwind;
use std::process::ExitCode;

type Call = fn(&[Argument]) -> Result<Vec<Stored>, Error>;

#[allow(warnings)]
mod generated {
    use crate::{Call, Stored};
    use shapewise::ndarray::{Ix0, Ix1, Ix2, Ix3};

    include!(concat!(env!("CARGO_MANIFEST_DIR"), "/target/random/programs.rs"));

    pub fn program(seed: u64) -> Call {
        PROGRAMS.iter().find(|(own, _)| *own == seed).unwrap().1
    }
}

fn judge(run: &Run, outcome: &Result<Vec<Stored>, Error>) -> Result<(), String> {
    let results = match (outcome, run.expected.is_empty()) {
        (Err(_), true) => return Ok(()),
        (Err(error), false) => return Err(format!("fails: {error}")),
        (Ok(_), true) => return Err("should fail".into()),
        (Ok(results), false) => results,
    };
    for (index, (got, (tolerance, expected))) in results.iter().zip(&run.expected).enumerate() {
        got.compare(expected, *tolerance).map_err(|reason| format!("result {index} {reason}"))?;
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
        if call(several)?.ok() != outcome.ok() {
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
