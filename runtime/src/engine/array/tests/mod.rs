//! Tests of copies, and the seeded arrays that the tests of other families share.

mod copies;
mod indexers;

use crate::Element;
use crate::engine::cpu::for_each_level;
use crate::engine::threads::in_pool;
use crate::engine::{Array, Out, Site};
use ndarray::{ArrayD, Axis, IxDyn, Slice};
pub(crate) use rand::rngs::Xoshiro256PlusPlus as Seeded;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub(crate) const SITE: &Site = &Site::library("test");

/// Runs `case` with each of `count` seeds, at each vector level.
pub(crate) fn seeded(count: u64, mut case: impl FnMut(&mut Seeded)) {
    for_each_level(|| (0..count).for_each(|seed| case(&mut Seeded::seed_from_u64(seed))));
}

/// Small sizes, now and then 0, of which one may be up to `longest`.
pub(crate) fn any_shape(rng: &mut Seeded, rank: usize, longest: usize) -> Vec<usize> {
    let mut shape: Vec<_> = (0..rank).map(|_| rng.random_range(1..5)).collect();
    if rank > 0 {
        shape[rng.random_range(0..rank)] = rng.random_range(1..=longest);
        shape[rng.random_range(0..rank)] *= usize::from(rng.random_ratio(15, 16));
    }
    shape
}

/// An array whose axes may be permuted, reversed, stepped or broadcast.
pub(crate) struct Sample<T> {
    stored: ArrayD<T>,
    shape: Vec<usize>,
}

impl<T: Element> Sample<T> {
    pub fn new(
        rng: &mut Seeded,
        shape: &[usize],
        mut element: impl FnMut(&mut Seeded) -> T,
    ) -> Self {
        let plain = rng.random_bool(0.4);
        let mut order: Vec<_> = (0..shape.len()).collect();
        if !plain {
            order.shuffle(rng);
        }
        let mut step = |_| if plain { 1 } else { [1, 1, -1, 2, 0isize][rng.random_range(0..5)] };
        let steps: Vec<_> = shape.iter().map(&mut step).collect();
        let mut sizes = shape.to_vec();
        for (axis, &step) in steps.iter().enumerate() {
            sizes[order[axis]] = if step == 0 { 1 } else { shape[axis] * step.unsigned_abs() };
        }
        let mut stored = ArrayD::from_shape_simple_fn(sizes, || element(rng)).permuted_axes(order);
        for (axis, &step) in steps.iter().enumerate().filter(|&(_, &step)| step != 0) {
            stored.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
        }
        Self { stored, shape: shape.to_vec() }
    }

    pub fn view(&self) -> ndarray::ArrayViewD<'_, T> {
        self.stored.broadcast(IxDyn(&self.shape)).unwrap()
    }

    pub fn array(&self) -> Array<'_> {
        Array::from_view(self.view())
    }

    pub fn to_vec(&self) -> Vec<T> {
        self.view().iter().copied().collect()
    }
}

pub(crate) fn out<T: Element>(shape: &[usize]) -> Out<'static> {
    let shape: Vec<_> = shape.iter().map(|&size| size as i64).collect();
    Out::temporary(T::DTYPE, &shape, SITE).unwrap()
}

pub(crate) fn vector<T: Element>(elements: &[T]) -> Array<'_> {
    Array::from_slice(elements, &[elements.len()])
}

pub(crate) fn read<T: Element>(array: crate::engine::Result<Array<'_>>) -> Vec<T> {
    array.unwrap().as_slice().unwrap().to_vec()
}

/// Floats with many ties and every special value.
pub(crate) fn special_float(rng: &mut Seeded) -> f64 {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e-40];
    match rng.random_range(0..8) {
        0 => special[rng.random_range(0..special.len())],
        1 | 2 => f64::from(rng.random_range(-3..4)),
        3 => 1.0 + f64::from(rng.random_range(0..64)) * f64::EPSILON,
        _ => rng.random_range(-100.0..100.0),
    }
}

/// Runs `work` on one thread and on 16, checks that the results are equal, and returns one.
pub(crate) fn on_any_threads<R: PartialEq + Send>(work: impl Fn() -> R + Sync) -> R {
    let [alone, shared] = [1, 16].map(|threads| in_pool(threads, &work));
    assert!(alone == shared, "the number of threads changes the result");
    alone
}
