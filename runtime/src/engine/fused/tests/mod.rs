//! Each kernel against a plain loop, on seeded random shapes and strides. `reduce` and `sweep` have
//! tests of their own, which share these helpers.

mod maps;
mod row_blocks;
mod scans;
mod writes;

pub(super) use crate::Element;
pub(super) use crate::engine::threads::in_pool;
pub(super) use crate::engine::{Array, Axis, Destination, Out, Site};
pub(super) use rand::rngs::StdRng;
pub(super) use rand::seq::{IndexedRandom, SliceRandom};
pub(super) use rand::{RngExt, SeedableRng};

pub(super) const SITE: Site = Site::library("test");

/// Runs `case` with each of this many seeds.
pub(super) fn cases(count: u64, case: impl Fn(&mut StdRng)) {
    (0..count).for_each(|seed| case(&mut StdRng::seed_from_u64(seed)));
}

/// Sizes around those of vectors and tiles, with at most `most` elements.
pub(super) fn random_shape(rng: &mut StdRng, most: usize) -> Vec<usize> {
    const SIZES: [usize; 18] =
        [1, 2, 2, 3, 3, 4, 5, 7, 8, 10, 16, 33, 64, 70, 130, 600, 1100, 9000];
    let rank = *[0, 1, 2, 2, 2, 3, 3, 3, 4, 5].choose(rng).unwrap();
    loop {
        let mut size = || if rng.random_ratio(1, 90) { 0 } else { *SIZES.choose(rng).unwrap() };
        let shape: Vec<_> = (0..rank).map(|_| size()).collect();
        if shape.iter().map(|&size| size.max(1) as u128).product::<u128>() <= most as u128 {
            return shape;
        }
    }
}

/// A shape that broadcasts to this one.
pub(super) fn shrunk(rng: &mut StdRng, shape: &[usize]) -> Vec<usize> {
    let missing = if rng.random_ratio(1, 4) { rng.random_range(0..=shape.len()) } else { 0 };
    shape[missing..].iter().map(|&size| if rng.random_ratio(1, 4) { 1 } else { size }).collect()
}

pub(super) fn signed(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

pub(super) fn out<T: Element>(shape: &[usize]) -> Out<'static> {
    Out::temporary(T::DTYPE, &signed(shape), &SITE).unwrap()
}

pub(super) fn owned<T: Element>(values: &[T], shape: &[usize]) -> Array<'static> {
    let mut out = out::<T>(shape);
    assert_eq!(out.as_uninit::<T>().len(), values.len());
    out.as_uninit().iter_mut().zip(values).for_each(|(to, &value)| _ = to.write(value));
    // SAFETY: it has just been filled.
    unsafe { out.assume_filled() }
}

/// An array that is often transposed, reversed, padded, stepped or broadcast.
pub(super) fn random_array<T: Element>(
    rng: &mut StdRng,
    shape: &[usize],
    value: impl Fn(&mut StdRng) -> T,
) -> Array<'static> {
    let plain = rng.random_ratio(1, 3);
    let mut order: Vec<_> = (0..shape.len()).collect();
    if !plain && rng.random() {
        order.shuffle(rng);
    }
    let (mut sizes, mut starts, mut axes) = (vec![0; shape.len()], vec![], vec![]);
    for (&size, &source) in shape.iter().zip(&order) {
        let step = if plain { 1 } else { *[1, 1, 1, 1, 1, 1, -1, 2, 0i64].choose(rng).unwrap() };
        let padding = usize::from(step == 0 || (!plain && rng.random_ratio(1, 5)));
        sizes[source] = size * step.unsigned_abs() as usize + padding;
        starts.push((source, if step < 0 { size as i64 - 1 } else { 0 }));
        axes.push(Axis::Walk(source, size as i64, step));
    }
    let values: Vec<_> = (0..sizes.iter().product()).map(|_| value(rng)).collect();
    owned(&values, &sizes).view(&starts, &axes)
}

/// The offset of each index of these axes, in row-major order.
pub(super) fn offsets(axes: impl Iterator<Item = (usize, isize)>) -> Vec<isize> {
    axes.fold(vec![0], |outer, (size, stride)| {
        outer
            .iter()
            .flat_map(|start| (0..size as isize).map(move |at| start + at * stride))
            .collect()
    })
}

/// The elements, broadcast to `shape`, read without any of the code under test.
pub(super) fn elements<T: Element>(array: &Array<'_>, shape: &[usize]) -> Vec<T> {
    assert_eq!(array.dtype(), T::DTYPE);
    let array = array.stretch(&signed(shape));
    // SAFETY: each offset is that of an index within the layout.
    let read = |offset| unsafe { array.data().cast::<T>().offset(offset).read() };
    offsets(array.layout().axes()).into_iter().map(read).collect()
}

/// Equality, under which NaN equals itself.
#[track_caller]
pub(super) fn assert_same<T: Element>(actual: &Array<'_>, expected: &[T], inputs: &[&Array<'_>]) {
    let actual = actual.as_slice::<T>().unwrap();
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let differs = |(a, b): (&T, &T)| a != b && !(is_nan(a) && is_nan(b));
    assert_eq!(actual.len(), expected.len());
    if let Some(at) = actual.iter().zip(expected).position(differs) {
        let layouts: Vec<_> = inputs.iter().map(|input| input.layout()).collect();
        panic!("element {at} is {}, not {}, for {layouts:?}", actual[at], expected[at]);
    }
}

/// Small whole numbers, whose sums are exact in any order.
pub(super) fn small(rng: &mut StdRng) -> f32 {
    rng.random_range(-4..=4) as f32
}

/// Floats whose sum depends on their order.
pub(super) fn noise(shape: &[usize]) -> Array<'static> {
    let rng = &mut StdRng::seed_from_u64(0);
    owned(&Vec::from_iter((0..shape.iter().product()).map(|_| rng.random::<f32>())), shape)
}

/// The result on one thread, which must have the same bits on 3 and on 16.
#[track_caller]
pub(super) fn on_any_threads<T: Element>(run: impl Fn() -> Array<'static> + Sync) -> Vec<T> {
    let alone = in_pool(1, &run).as_slice::<T>().unwrap().to_vec();
    assert_same(&in_pool(3, &run), &alone, &[]);
    assert_same(&in_pool(16, &run), &alone, &[]);
    alone
}

/// Runs a kernel's loop, and hides a panic from the runtime.
pub(super) fn swallow_panic(run: impl FnOnce()) {
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
}
