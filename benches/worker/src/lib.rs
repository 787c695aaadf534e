//! The Rust side of the benchmark's protocol.
//!
//! A peer reads one line of JSON that names a workload, times each formulation, saves its outputs
//! for the harness to check, and answers with one line.

mod array;
mod job;
mod timing;

pub use anyhow::Result;
pub use array::{Array, Element, Output, Outputs};
pub use job::Job;
pub use timing::{Simulation, offer_simulation};

use serde_json::json;

/// Of every layer normalisation outside the pretrained models.
pub const LAYER_NORM_EPS: f64 = 1e-5;
/// Adam's learning rate.
pub const ADAM_LR: f64 = 1e-3;
/// The decay of Adam's first moment.
pub const ADAM_B1: f64 = 0.9;
/// The decay of Adam's second moment.
pub const ADAM_B2: f64 = 0.999;
/// What Adam adds to its divisor.
pub const ADAM_EPS: f64 = 1e-8;

/// A workload's name, and a function that calls [`Job::time`] once for each formulation.
pub type Workload = (&'static str, fn(&Job) -> Result<()>);

/// Lists functions as the workloads of the same names.
#[macro_export]
macro_rules! workloads {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}

/// Answers a request with every listed workload of its name.
pub fn serve(families: &[&[Workload]]) -> Result<()> {
    serve_with(|job| {
        let mut named = families.concat().into_iter().filter(|(name, _)| *name == job.function());
        named.try_for_each(|(_, run)| run(job))
    })
}

/// Answers a request with `run`, whatever its workload.
pub fn serve_with(run: impl FnOnce(&Job) -> Result<()>) -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let job = Job::new(serde_json::from_str(&line)?);
    let base_memory = timing::peak_memory();
    let reply = match timing::simulate(job.cores()).and_then(|()| run(&job)) {
        Ok(()) => json!({ "cases": job.into_cases(), "base_memory": base_memory }),
        Err(error) => json!({ "status": "error", "detail": format!("{error:#}") }),
    };
    println!("{reply}");
    Ok(())
}
