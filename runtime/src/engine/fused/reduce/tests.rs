use super::plan::{ReduceMethod, ReducePlan};
use super::{Reduce, TileKernel, direct};
use crate::element::with_type;
use crate::engine::Reduction::{ArgMax, ArgMin, Max, Min, Prod, Sum};
use crate::engine::array::Layout;
use crate::engine::cpu::for_each_level;
use crate::engine::fused::combine::FoldFloat;
use crate::engine::fused::tests::*;
use crate::engine::{DType, Folder, Reduction, Tile, map_reduce, reduce};

/// What generated code would choose while compiling.
fn folder<T: Element>(reduction: Reduction) -> Folder {
    with_type!(if T::DTYPE == DType::Bool { DType::U8 } else { T::DTYPE }, number N => match reduction {
        Sum => Folder::new::<N, { Sum as u8 }>(),
        Prod => Folder::new::<N, { Prod as u8 }>(),
        Max => Folder::new::<N, { Max as u8 }>(),
        Min => Folder::new::<N, { Min as u8 }>(),
        ArgMax => Folder::new::<N, { ArgMax as u8 }>(),
        ArgMin => Folder::new::<N, { ArgMin as u8 }>(),
    })
}

/// The terms of each result.
fn groups<T: Copy>(values: &[T], shape: &[usize], axes: u32) -> Vec<Vec<T>> {
    let dense = Layout::row_major(shape.iter().copied());
    let side = |bit: u32| {
        let chosen = dense.axes().enumerate().filter(|(axis, _)| axes >> axis & 1 == bit);
        offsets(chosen.map(|(_, axis)| axis))
    };
    let terms = side(1);
    let group = |start| terms.iter().map(|term| values[(start + term) as usize]).collect();
    side(0).into_iter().map(group).collect()
}

fn check_reduction<T: Element>(
    reduction: Reduction,
    identity: T,
    combine: fn(T, T) -> T,
    value: fn(&mut StdRng) -> T,
) {
    cases(120, |rng| {
        let shape = random_shape(rng, 20_000);
        let (x, axes) = (random_array(rng, &shape, value), rng.random_range(0..1 << shape.len()));
        let groups = groups(&elements::<T>(&x, &shape), &shape, axes).into_iter();
        let expected: Vec<_> =
            groups.map(|terms| terms.into_iter().fold(identity, combine)).collect();
        assert_same(
            &reduce(folder::<T>(reduction), &x, axes, out::<T>(&[expected.len()])),
            &expected,
            &[&x],
        );
    });
}

fn rarely_nan(rng: &mut StdRng) -> f32 {
    if rng.random_ratio(1, 3000) { f32::NAN } else { rng.random_range(-300..300) as f32 }
}

#[test]
fn floats_reduce_over_any_axes() {
    check_reduction(Sum, 0.0, |a, b| a + b, small);
    check_reduction(Prod, 1.0f64, |a, b| a * b, |rng| if rng.random() { 1.0 } else { -1.0 });
    let max = |a: f32, b: f32| if a.is_nan() || a > b { a } else { b };
    check_reduction(Max, f32::NEG_INFINITY, max, rarely_nan);
    let min = |a: f64, b: f64| if a.is_nan() || a < b { a } else { b };
    check_reduction(Min, f64::INFINITY, min, |rng| rarely_nan(rng).into());
}

#[test]
fn integers_and_bools_reduce_over_any_axes() {
    check_reduction(Sum, 0, u8::wrapping_add, |rng| rng.random());
    check_reduction(Prod, 1, i64::wrapping_mul, |rng| rng.random::<i64>() | 1);
    check_reduction(Max, i16::MIN, i16::max, |rng| rng.random());
    check_reduction(Min, u32::MAX, u32::min, |rng| rng.random());
    check_reduction(Max, false, |a, b| a | b, |rng| rng.random_ratio(1, 50));
    check_reduction(Min, true, |a, b| a & b, |rng| rng.random_ratio(49, 50));
}

fn check_arg<T: Element>(value: fn(&mut StdRng) -> T) {
    cases(200, |rng| {
        let mut shape = random_shape(rng, 20_000);
        shape.resize(shape.len().max(1), 1);
        let (x, axes) = (random_array(rng, &shape, value), 1 << rng.random_range(0..shape.len()));
        let reduction = if rng.random() { ArgMax } else { ArgMin };
        let search = |terms: Vec<T>| {
            let beats = |a: T, b: T| if reduction == ArgMax { a > b } else { a < b };
            let better =
                |best: usize, at: usize| if beats(terms[at], terms[best]) { at } else { best };
            let nan = terms.iter().position(|term| term.partial_cmp(term).is_none());
            nan.unwrap_or_else(|| (0..terms.len()).fold(0, better)) as i64
        };
        let groups = groups(&elements::<T>(&x, &shape), &shape, axes);
        let expected: Vec<_> = groups.into_iter().map(search).collect();
        assert_same(
            &reduce(folder::<T>(reduction), &x, axes, out::<i64>(&[expected.len()])),
            &expected,
            &[&x],
        );
    });
}

#[test]
fn argmax_and_argmin_find_the_first_nan_or_extreme() {
    check_arg(rarely_nan);
    check_arg(|rng| f64::from(rarely_nan(rng)));
    check_arg(|rng| rng.random::<i8>());
}

fn squared(tile: &mut Tile<'_>) {
    tile.map::<0, 0b10, false, _, _>(2, |_, (a, b): (f32, f32)| (a - b) * (a - b));
}

fn squared_terms(tile: &mut Tile<'_>) {
    tile.terms::<0, _, _>(2, |_, (a, b): (f32, f32)| (a - b) * (a - b));
}

fn distance(tile: &mut Tile<'_>) {
    tile.sum::<0, 0b01, 0b10, _, _>(2, |_, sum: f32, (a, b): (f32, f32)| sum + (a - b) * (a - b));
}

fn sums_of_squares(a: &Array<'_>, b: &Array<'_>, shape: &[usize], axes: u32) -> Vec<f32> {
    let pairs = elements::<f32>(a, shape).into_iter().zip(elements::<f32>(b, shape));
    let terms: Vec<_> = pairs.map(|(a, b)| (a - b) * (a - b)).collect();
    groups(&terms, shape, axes).iter().map(|terms| terms.iter().sum()).collect()
}

#[test]
fn kernels_reduce_over_any_axes() {
    cases(300, |rng| {
        let shape = random_shape(rng, 30_000);
        let [a, b] =
            [(); 2].map(|()| shrunk(rng, &shape)).map(|own| random_array(rng, &own, small));
        let axes = rng.random_range(0..1 << shape.len());
        let (expected, inputs) = (sums_of_squares(&a, &b, &shape, axes), [&a, &b]);
        let (shape, out) = (signed(&shape), || out::<f32>(&[expected.len()]));
        for kernel in [squared, squared_terms, distance] {
            assert_same(
                &map_reduce(folder::<f32>(Sum), kernel, &shape, &inputs, axes, out()),
                &expected,
                &inputs,
            );
        }
    });
}

#[test]
fn rows_that_are_added_up_in_registers_count_each_term_once() {
    fn check<T: FoldFloat + Element + From<u16>>(rows: usize, cols: usize) {
        let values: Vec<T> =
            (0..rows * cols).map(|at| T::from((at % cols % 5 + at / cols) as u16)).collect();
        let x = owned(&values, &[rows, cols]);
        let kernel = |tile: &mut Tile<'_>| tile.terms::<0, _, _>(1, |_, (x,): (T,)| x);
        for reduction in [Sum, Max] {
            let found = map_reduce(
                folder::<T>(reduction),
                kernel,
                &signed(x.shape()),
                &[&x],
                2,
                out::<T>(&[rows]),
            );
            let expected = |row: usize| match reduction {
                Sum => (0..cols).map(|col| col % 5 + row).sum(),
                _ => 4 + row,
            };
            let expected: Vec<T> = (0..rows).map(|row| T::from(expected(row) as u16)).collect();
            assert_same(&found, &expected, &[&x]);
        }
    }
    for_each_level(|| {
        for cols in (30..270).chain([4095, 4097, 9000]) {
            check::<f32>(3, cols);
            check::<f64>(3, cols);
        }
        check::<f32>(200, 250);
    });
}

#[test]
fn distances_sum_along_either_kept_axis() {
    let sizes = [[150, 64, 16], [200, 3, 5], [3, 130, 2], [70, 20, 150], [2, 64, 3000], [5, 4, 40]];
    cases(24, |rng| {
        let shape @ [n, k, d] = *sizes.choose(rng).unwrap();
        let (a, b) = (random_array(rng, &[n, 1, d], small), random_array(rng, &[k, d], small));
        let actual = map_reduce(
            folder::<f32>(Sum),
            distance,
            &signed(&shape),
            &[&a, &b],
            0b100,
            out::<f32>(&[n, k]),
        );
        assert_same(&actual, &sums_of_squares(&a, &b, &shape, 0b100), &[&a, &b]);
    });
}

#[test]
fn overlapping_windows_pool() {
    cases(8, |rng| {
        let image = random_array(rng, &[3, 41, 75], small);
        let walks = [(0, 3, 1), (1, 20, 2), (2, 37, 2), (1, 3, 1), (2, 3, 1)];
        let x = image.view(&[], &walks.map(|(axis, size, step)| Axis::Walk(axis, size, step)));
        let windows = groups(&elements::<f32>(&x, x.shape()), x.shape(), 0b11000).into_iter();
        let expected: Vec<_> = windows.map(|all| all.into_iter().fold(-9.0, f32::max)).collect();
        assert_same(
            &reduce(folder::<f32>(Max), &x, 0b11000, out::<f32>(&[3, 20, 37])),
            &expected,
            &[&x],
        );
    });
}

#[test]
fn long_sums_are_accurate_and_ignore_the_thread_count() {
    let rng = &mut StdRng::seed_from_u64(0);
    let values: Vec<f32> = (0..600_000).map(|_| rng.random()).collect();
    for (shape, axes) in [
        ([600_000, 1], 1),
        ([200_000, 3], 1),
        ([15_000, 40], 1),
        ([3, 200_000], 2),
        ([250, 2400], 1),
    ] {
        let (x, groups) = (owned(&values, &shape), groups(&values, &shape, axes));
        let sums = on_any_threads::<f32>(|| {
            reduce(folder::<f32>(Sum), &x, axes, out::<f32>(&[groups.len()]))
        });
        for (sum, terms) in sums.into_iter().zip(groups) {
            let exact: f64 = terms.into_iter().map(f64::from).sum();
            assert!((f64::from(sum) / exact - 1.0).abs() < 3e-7, "{sum} for {exact}");
        }
    }
}

#[test]
fn each_method_is_reached_and_right() {
    use ReduceMethod::{Columns, Registers, Rows};
    let rng = &mut StdRng::seed_from_u64(0);
    let shape @ [n, k, d] = [21, 70, 90];
    let mut dense = |shape: &[usize]| {
        owned(&Vec::from_iter((0..shape.iter().product()).map(|_| small(rng))), shape)
    };
    let (a, b) = (dense(&[n, 1, d]), dense(&[k, d]));
    let inputs = &[&a, &b];
    let methods = [
        (Rows, squared as fn(&mut Tile<'_>), 0b100),
        (Columns, squared, 0b001),
        (Registers, distance, 0b100),
    ];
    for (method, function, axes) in methods {
        let kernel = TileKernel::checked(function, inputs);
        let reduce = Reduce {
            folder: folder::<f32>(Sum),
            kernel: Some(&kernel),
            inputs,
            shape: &shape,
            axes,
        };
        let kept = (0..3).map(|axis| if reduce.reduces(axis) { 1 } else { shape[axis] });
        let mut plan = ReducePlan::default();
        plan.choose(&reduce, &Layout::row_major(kept));
        assert_eq!(plan.method, method);
        let expected = sums_of_squares(&a, &b, &shape, axes);
        for_each_level(|| {
            assert_same(&reduce.fill(out::<f32>(&[expected.len()])), &expected, inputs)
        });
    }
}

#[test]
fn rows_of_every_length_are_reduced_directly_on_any_cpu() {
    for_each_level(|| {
        for cols in 1..100 {
            let (x, shape) =
                (Vec::from_iter((0..3 * cols).map(|at| (at * at % 23) as f32)), [3, cols]);
            let (array, zero) = (owned(&x, &shape), owned(&[0f32], &[1]));
            let (inputs, mut results) = ([&array, &zero], [0f32; 3]);
            let kernel = TileKernel::checked(squared, &inputs);
            for (kernel, inputs, power) in
                [(None, &inputs[..1], 1), (Some(&kernel), &inputs[..], 2)]
            {
                let reduce = Reduce {
                    folder: folder::<f32>(Sum),
                    kernel,
                    inputs,
                    shape: &shape,
                    axes: 0b10,
                };
                // SAFETY: there are terms, and room for the three results.
                unsafe { direct::reduce(&reduce, results.as_mut_ptr().cast()) }.unwrap();
                let sums = x.chunks(cols).map(|row| row.iter().map(|x| x.powi(power)).sum());
                assert_eq!(Vec::<f32>::from_iter(sums), results);
            }
            for (at, peak) in (0..cols).flat_map(|at| [(at, 99.0), (at, f32::NAN)]) {
                let mut row = x[..cols].to_vec();
                (row[at], row[cols - 1]) = (peak, peak);
                assert_same(
                    &reduce(folder::<f32>(ArgMax), &owned(&row, &[cols]), 1, out::<i64>(&[])),
                    &[at as i64],
                    &[],
                );
            }
        }
    });
}

#[test]
#[should_panic(expected = "a kernel finishes its loop")]
fn a_sum_that_hides_a_panic_gives_no_array() {
    fn kernel(tile: &mut Tile<'_>) {
        swallow_panic(|| tile.sum::<0, 0b01, 0b10, (f32, f32), f32>(2, |_, _, _| panic!()));
    }
    map_reduce(
        folder::<f32>(Sum),
        kernel,
        &[2, 64, 3],
        &[&noise(&[2, 1, 3]), &noise(&[64, 3])],
        0b100,
        out::<f32>(&[128]),
    );
}

#[test]
#[should_panic(expected = "suits")]
fn bools_are_not_summed_as_bytes() {
    reduce(folder::<bool>(Sum), &owned(&[true, true], &[2]), 1, out::<bool>(&[]));
}
