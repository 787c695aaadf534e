//! The timing method, which is that of `harness/worker.py`.

use anyhow::Context;
use serde::Deserialize;
use std::hint::black_box;
use std::sync::OnceLock;
use std::time::Instant;

/// A peer's way to run as if on cores that this machine does not have.
pub struct Simulation {
    /// Starts it, given the speed of each core.
    pub set_cores: fn(&[f64]),
    /// Says that the timed call starts again.
    pub begin_call: fn(),
    /// The simulated time, in seconds.
    pub now: fn() -> f64,
}

static SIMULATION: OnceLock<Simulation> = OnceLock::new();

/// Lets requests ask for simulated cores. Samples are then taken on the simulation's clock.
pub fn offer_simulation(simulation: Simulation) {
    SIMULATION.get_or_init(|| simulation);
}

pub(crate) fn simulate(cores: &[f64]) -> anyhow::Result<()> {
    if !cores.is_empty() {
        (SIMULATION.get().context("this build cannot simulate cores")?.set_cores)(cores);
    }
    Ok(())
}

/// Durations are in seconds.
#[derive(Deserialize)]
pub(crate) struct Timing {
    seconds: f64,
    warm_up: f64,
    min_sample: f64,
    min_samples: usize,
}

impl Timing {
    /// Samples of seconds per call, after a warm-up that also picks the group size.
    pub fn measure<R, E>(&self, mut run: impl FnMut() -> Result<R, E>) -> Result<Vec<f64>, E> {
        let origin = Instant::now();
        let now = || SIMULATION.get().map_or_else(|| origin.elapsed().as_secs_f64(), |s| (s.now)());
        let begin_call = SIMULATION.get().map(|simulation| simulation.begin_call);
        let mut repeat = |calls: u64| {
            let start = now();
            for _ in 0..calls {
                begin_call.inspect(|begin| begin());
                // Hiding the closure hides its inputs, so no work moves out of the loop.
                let result = black_box(&mut run)();
                // It is looked at where it lies: moving it out would be timed as part of the call.
                if black_box(&result).is_err() {
                    return result.map(|_| 0.0);
                }
            }
            Ok((now() - start) / calls as f64)
        };
        let (mut calls, start) = (0, Instant::now());
        while calls < 2 || start.elapsed().as_secs_f64() < self.warm_up {
            // A call can be quicker than reading the clock, so the groups grow.
            let group = 1 + calls / 16;
            repeat(group)?;
            calls += group;
        }
        let group = self.min_sample * calls as f64 / start.elapsed().as_secs_f64();
        let (mut samples, start) = (Vec::new(), Instant::now());
        while samples.len() < self.min_samples || start.elapsed().as_secs_f64() < self.seconds {
            samples.push(repeat(group.round().max(1.0) as u64)?);
        }
        Ok(samples)
    }
}

/// The most bytes that this process has had resident, on Linux.
pub(crate) fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}
