//! Directional derivatives of a loss, by central differences in `f64` on a program's perturbed text.

use super::compare::SLACK;
use super::interpret::{Settings, Tensor, Trace, interpret};
use crate::check::Checked;
use crate::ir::{DType, Number};
use fastrand::Rng;

/// It is well above the rounding of an `f32`, so that a kink which compiled code might round its
/// way across is within a step, and is noticed.
const STEP: f64 = 1e-5;
/// The least tolerance and the greatest useful one, as fractions of 1 plus the derivative's size.
const TOLERANCES: [f64; 2] = [1e-4, 2e-2];

/// What the dot product of the gradients with a direction must be.
pub(super) struct Probe {
    /// A vector for each variable, which is empty if the variable stays where it is.
    pub direction: Vec<Tensor>,
    pub derivative: f64,
    pub tolerance: f64,
}

impl Probe {
    /// One direction moves every element of every variable. With `singly`, each variable also moves
    /// alone in one of its elements, which is likelier to pass beside a kink.
    pub fn directions(rng: &mut Rng, variables: &[Tensor], singly: bool) -> Vec<Vec<Tensor>> {
        let dense = |x: &Tensor| vector(x.data.iter().map(|_| rng.f64() * 2.0 - 1.0));
        let mut directions = vec![variables.iter().map(dense).collect::<Vec<_>>()];
        for (position, x) in variables.iter().enumerate().filter(|_| singly) {
            let chosen = rng.choice(0..x.data.len());
            let mut direction = vec![vector([]); variables.len()];
            direction[position] = vector((0..x.data.len()).map(|i| f64::from(Some(i) == chosen)));
            directions.push(direction);
        }
        directions.retain(|direction| direction.iter().any(|part| !part.data.is_empty()));
        directions
    }
}

/// A perturbed text, and its run without any step.
pub(super) struct Differences<'a> {
    perturbed: &'a Checked,
    arguments: &'a [Tensor],
    fuel: usize,
    centre: Trace,
}

impl<'a> Differences<'a> {
    /// `None` if the run meets a NaN or a huge number, or if its loss is not finite.
    pub fn new(
        perturbed: &'a Checked,
        arguments: &'a [Tensor],
        variables: usize,
        fuel: usize,
    ) -> Option<Self> {
        // Adding the steps takes fuel too.
        let fuel = 2 * fuel;
        let all = [arguments, &vec![vector([0.0]); variables]].concat();
        let settings = Settings { fuel, is_wide: true, ..Settings::default() };
        let centre = interpret(perturbed, &all, settings);
        loss(&centre).map(|_| Self { perturbed, arguments, fuel, centre })
    }

    /// `None` if a kink lies within a step, or if rounding could move the derivative too far.
    pub fn along(&self, direction: Vec<Tensor>) -> Option<Probe> {
        let [ahead, behind] = [STEP, -STEP].map(|step| self.moved(&direction, step, None));
        if [ahead.piece, behind.piece] != [self.centre.piece; 2] {
            return None;
        }
        let (ahead, centre, behind) = (loss(&ahead)?, loss(&self.centre)?, loss(&behind)?);
        let derivative = (ahead - behind) / (2.0 * STEP);
        let one_sided_gap = ((ahead - centre) - (centre - behind)).abs() / STEP;
        // Both runs get the same noise, so they give the derivative of a slightly other program.
        let [ahead, behind] = [STEP, -STEP].map(|step| self.moved(&direction, step, Some(0)));
        let noisy = (loss(&ahead)? - loss(&behind)?) / (2.0 * STEP);
        let [least, greatest] = TOLERANCES.map(|share| share * (1.0 + derivative.abs()));
        let tolerance = least + one_sided_gap + SLACK * (noisy - derivative).abs();
        (tolerance <= greatest).then_some(Probe { direction, derivative, tolerance })
    }

    fn moved(&self, direction: &[Tensor], step: f64, noise: Option<u64>) -> Trace {
        let scaled = |part: &Tensor| match part.data.is_empty() {
            true => vector([0.0]),
            false => vector(part.data.iter().map(|x| x.as_f64() * step)),
        };
        let all: Vec<_> =
            self.arguments.iter().cloned().chain(direction.iter().map(scaled)).collect();
        let held = Some(&*self.centre.stopped);
        interpret(self.perturbed, &all, Settings { fuel: self.fuel, noise, is_wide: true, held })
    }
}

fn loss(trace: &Trace) -> Option<f64> {
    Some(trace.results.as_ref().ok()?[0].data[0].as_f64()).filter(|loss| loss.is_finite())
}

fn vector(elements: impl IntoIterator<Item = f64>) -> Tensor {
    let data: Vec<_> = elements.into_iter().map(Number::float).collect();
    Tensor::new(DType::F64, [data.len()], data)
}
