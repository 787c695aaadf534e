//! Loops that read and write single elements and small parts, which are compiled as plain stores.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind;
use shapewise::ndarray::{Array1, Array2, Axis, Slice};
use shapewise::prelude::*;

graph! {
    fn running_sums<N>(mut x: f32[N]) -> f32[N] {
        for i in 1..N {
            x[i] += x[i - 1];
        }
        x
    }

    fn insertion_sort(mut x: i32[?]) -> i32[?] {
        for i in 1..len(x) {
            let mut j = i;
            while j > 0 && x[j - 1] > x[j] {
                (x[j - 1], x[j]) = (x[j], x[j - 1]);
                j -= 1;
            }
        }
        x
    }

    /// `before` is a copy, so no store may show in it.
    fn shifted<N>(mut x: f32[N]) -> (f32[N], f32[N]) {
        let before = x;
        for i in 1..N {
            x[i] = before[i - 1];
        }
        (before, x)
    }

    fn reads_an_old_value<N>(mut x: f32[N]) -> f32[N] {
        for i in 1..N {
            let old = x;
            x[i] = 0.0;
            x[0] += old[i];
        }
        x
    }

    fn pascal<N>(_n: dim<N>) -> i64[N] {
        let (mut row, mut next) = (zeros([N], i64), zeros([N], i64));
        for _ in 0..N {
            next[0] = 1;
            for j in 1..N {
                next[j] = row[j - 1] + row[j];
            }
            (row, next) = (next, row);
        }
        row
    }

    /// Parts that run backwards, skip, repeat and cross rows.
    fn parts<N, M>(x: f32[N, M]) -> f32[N - 1, 2, 2] {
        let mut out = zeros([N - 1, 2, 2]);
        for i in 0..N - 1 {
            out[i, ..;-1] = x[i..i + 2, ..3;-2];
            out[i, .., 0] += x[i, 1];
        }
        out
    }

    fn small_counts(ids: i64[?]) -> i32[4] {
        let mut counts = zeros([4], i32);
        for id in ids {
            counts[id] += 1;
        }
        counts
    }

    fn mark(flags: &mut u8[?], ids: i64[?]) {
        for id in ids {
            flags[id] = 1;
        }
    }

    /// Only `target` is assigned, so `source` must not change.
    fn mark_a_copy(source: &mut u8[?], target: &mut u8[?], ids: i64[?]) {
        let mut copy = source;
        for id in ids {
            copy[id] = 1;
            target = copy;
        }
    }

    fn sum_between(x: f32[?], start: i64, stop: i64) -> f32 {
        let mut total = 0.0;
        for i in start..stop {
            total += x[i];
        }
        total
    }

    fn stacked<N>(x: f32[N]) -> _ {
        let pairs = stack([for value in x { [value, -value] }], 1);
        (
            pairs,
            stack([for i in 0..3 { x * i as f32 }]),
            stack([for i in N - N / 2..N { x[i] }]),
        )
    }

    /// A list of small tensors that grows on some passes, is copied, and has a row replaced.
    fn peaks<N>(x: f32[N]) -> (f32[?, 2], i64) {
        let mut found = Vec::new();
        for i in 1..N - 1 {
            if x[i] > x[i - 1] && x[i] > x[i + 1] {
                found.push(stack([i as f32, exp(x[i] - x[i])]));
            }
        }
        let kept = found;
        if len(found) > 0 {
            found[0] = [-1.0, -1.0];
            found.push(kept[0]);
        }
        (stack(found), len(kept))
    }

    fn strides(x: f32[?], start: i64, step: i64) -> f32[?] {
        stack([for i in (start * start..len(x)).step_by(step).rev() { x[i] }])
    }

    fn scalar_integers(a: i32[?], b: i32[?]) -> i32[?, 5] {
        stack([for (a, b) in zip(a, b) {
            [a / b, a % b, floor_div(a, b), a >> 2, a >> abs(b)]
        }])
    }

    fn small_routines(x: f32[2, 3], ids: i64[2]) -> _ {
        let sums = scatter_add(x, ids, x);
        (sort(x, 1, true), argsort(x, 0), cumsum(x, 1), gather(x, ids, 1), sums)
    }

    fn draws(rng: &mut Rng) -> _ {
        (
            random_normal(rng, [5]),
            random_uniform(rng, [3], dtype = f64),
            random_normal(rng, [], dtype = f64),
        )
    }

    fn draws_of_any_size(rng: &mut Rng, n: usize) -> _ {
        (
            random_normal(rng, [n]),
            random_uniform(rng, [n], dtype = f64),
            random_normal(rng, [n], dtype = f64),
        )
    }

    fn small_solve(a: f64[2, 3, 3], b: f64[2, 3, 1]) -> f64[2, 3, 1] {
        solve(a, b)
    }

    fn small_cholesky(a: f64[3, 3]) -> f64[3, 3] {
        cholesky(a)
    }
}

#[test]
fn a_store_is_seen_by_the_next_read_and_not_by_the_caller() -> Outcome {
    let x = counting(6);
    assert_eq!(running_sums(&x)?.to_vec(), [0., 1., 3., 6., 10., 15.]);
    assert_eq!(
        running_sums(x.slice_axis(Axis(0), Slice::new(0, None, -2)))?.to_vec(),
        [5., 8., 9.]
    );
    assert_eq!(running_sums(Array1::ones(1).broadcast(3).unwrap())?.to_vec(), [1., 2., 3.]);
    assert_eq!(running_sums(&counting(0))?.shape(), [0]);
    assert_eq!(x, counting(6));
    assert_eq!(insertion_sort(&[3, -1, 7, 3, 0])?.to_vec(), [-1, 0, 3, 3, 7]);
    Ok(())
}

#[test]
fn tensors_stay_values() -> Outcome {
    let (before, after) = shifted(&counting(4))?;
    assert_eq!((before.to_vec(), after.to_vec()), (vec![0., 1., 2., 3.], vec![0., 0., 1., 2.]));
    assert_eq!(reads_an_old_value(&counting(4))?.to_vec(), [6., 0., 0., 0.]);
    assert_eq!(pascal(6)?.to_vec(), [1, 5, 10, 10, 5, 1]);
    Ok(())
}

#[test]
fn small_parts_follow_any_strides() -> Outcome {
    let wide = grid(4, 6);
    for x in [
        wide.view(),
        wide.t(),
        wide.slice_each_axis(|axis| Slice::new(0, None, [-1, 2][axis.axis.0])),
    ] {
        let corners = |i: usize| {
            let row = |at: usize| [x[[at, 2]] + x[[i, 1]], x[[at, 0]]];
            [row(i + 1), row(i)].concat()
        };
        assert_eq!(parts(x)?.to_vec(), (0..x.nrows() - 1).flat_map(corners).collect::<Vec<_>>());
    }
    fails(parts(&Array2::zeros((3, 2))), ErrorKind::Index);
    Ok(())
}

#[test]
fn an_index_out_of_bounds_is_an_error() -> Outcome {
    assert_eq!(small_counts(&[3, 0, 3])?.to_vec(), [1, 0, 0, 2]);
    for bad in [4, -1, i64::MIN, i64::MAX] {
        fails(small_counts(&[0, bad]), ErrorKind::Index);
    }
    let x = counting(5);
    assert_eq!([sum_between(&x, 1, 4)?, sum_between(&x, 9, 7)?], [6., 0.]);
    for (start, stop) in [(-1, 2), (3, 6), (i64::MAX - 1, i64::MAX)] {
        fails(sum_between(&x, start, stop), ErrorKind::Index);
    }
    Ok(())
}

#[test]
fn a_mutable_argument_holds_only_what_was_assigned_to_it() -> Outcome {
    let zeros = || Tensor::<u8, shape![?]>::zeros([3]);
    let (mut flags, mut source, mut target) = (zeros()?, zeros()?, zeros()?);
    fails(mark(&mut flags, &[2, 3, 0]), ErrorKind::Index);
    assert!([vec![0, 0, 0], vec![0, 0, 1]].contains(&flags.to_vec()));
    mark(&mut flags, &[2, 0])?;
    mark_a_copy(&mut source, &mut target, &[1])?;
    assert_eq!([flags, source, target].map(|x| x.to_vec()), [[1, 0, 1], [0, 0, 0], [0, 1, 0]]);
    Ok(())
}

#[test]
fn a_stacked_loop_has_the_size_of_the_loop() -> Outcome {
    let (pairs, multiples, tail) = stacked(&[1.0, 2.0, 3.0])?;
    is(pairs, "(2, 3)", &[1., 2., 3., -1., -2., -3.]);
    is(multiples, "(3, 3)", &[0., 0., 0., 1., 2., 3., 2., 4., 6.]);
    is(tail, "(1,)", &[3.]);
    let (pairs, _, tail) = stacked(&counting(0))?;
    assert_eq!((pairs.shape(), tail.shape()), ([2, 0], [0]));
    Ok(())
}

#[test]
fn routines_work_on_the_stack() -> Outcome {
    let x = [[2.0, -1.0, 5.0], [2.0, -3.0, 7.0]];
    let (sorted, order, sums, columns, rows) = small_routines(&x, &[1, 1])?;
    assert_eq!(sorted.to_vec(), [5., 2., -1., 7., 2., -3.]);
    assert_eq!(order.to_vec(), [0, 1, 0, 1, 0, 1]);
    assert_eq!(sums.to_vec(), [2., 1., 6., 2., -1., 6.]);
    assert_eq!(columns.to_vec(), [-1., -1., -3., -3.]);
    assert_eq!(rows.to_vec(), [2., -1., 5., 6., -7., 19.]);
    fails(small_routines(&x, &[0, 2]), ErrorKind::Index);
    Ok(())
}

#[test]
fn a_random_element_does_not_depend_on_the_size() -> Outcome {
    use shapewise::rand::{SeedableRng, rngs::StdRng};
    let few = draws(&mut StdRng::seed_from_u64(3))?;
    let many = draws_of_any_size(&mut StdRng::seed_from_u64(3), 40)?;
    assert_eq!(few.0.as_slice(), &many.0.as_slice()[..5]);
    assert_eq!(few.1.as_slice(), &many.1.as_slice()[..3]);
    assert_eq!(few.2.as_slice(), &many.2.as_slice()[..1]);
    Ok(())
}

#[test]
fn small_systems_pivot_and_refuse_as_large_ones_do() -> Outcome {
    let swapped = [[0., 2., 0.], [0., 0., 4.], [8., 0., 1.]];
    let scaled = [[2., 1e20, 1e20], [1., 1., 0.], [1., 0., 1.]];
    let sides = [[[4.], [12.], [11.]], [[5e20], [3.], [4.]]];
    for (systems, sides) in [([swapped; 2], [sides[0]; 2]), ([swapped, scaled], sides)] {
        let x = small_solve(&systems, &sides)?.to_vec();
        assert!(x.iter().zip([1., 2., 3.].repeat(2)).all(|(x, y)| (x - y).abs() < 1e-12), "{x:?}");
    }
    let noise = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]];
    let error = small_solve(&[swapped, noise], &sides).unwrap_err();
    assert!(error.to_string().contains("singular (at index 1 of 2)"), "{error}");
    let lower = small_cholesky(&[[4., f64::NAN, 0.], [2., 10., 0.], [-2., 5., 30.]])?;
    assert_eq!(lower.to_vec(), [2., 0., 0., 1., 3., 0., -1., 2., 5.]);
    fails(small_cholesky(&[[1., 0., 0.], [2., 1., 0.], [0., 0., 1.]]), ErrorKind::Value);
    Ok(())
}

#[test]
fn a_list_of_small_tensors_is_a_value() -> Outcome {
    let (found, count) = peaks(&[0.0, 2.0, 1.0, 3.0, 0.0])?;
    assert_eq!((found.to_vec(), count), (vec![-1., -1., 3., 1., 1., 1.], 2));
    let zigzag = counting(41).mapv(|x| x % 2.0);
    assert_eq!((peaks(&zigzag)?.1, peaks(&counting(3))?.0.shape()), (20, [0, 2]));
    Ok(())
}

#[test]
fn a_range_may_start_and_step_by_data() -> Outcome {
    assert_eq!(strides(&counting(12), -2, 3)?.to_vec(), [10., 7., 4.]);
    assert_eq!(strides(&counting(12), 4, 3)?.shape(), [0]);
    Ok(())
}

#[test]
fn single_integers_divide_and_shift_as_in_rust() -> Outcome {
    let found = scalar_integers(&[7, -7, i32::MIN], &[2, 2, -1])?.to_vec();
    let least = [i32::MIN, 0, i32::MIN, i32::MIN >> 2, i32::MIN >> 1];
    assert_eq!(found, [[3, 1, 3, 1, 1], [-3, -1, -4, -2, -2], least].concat());
    fails(scalar_integers(&[1], &[0]), ErrorKind::Value);
    Ok(())
}

#[test]
fn a_stacked_range_keeps_a_size_that_is_made_of_names() -> Outcome {
    graph! {
        fn smoothed<N, K>(x: f32[N], taps: f32[K]) -> f32[N - K + 1] {
            stack([for i in 0..N - K + 1 { sum(x[i..i + K] * taps) }])
        }

        fn rises<N>(x: f32[N]) -> _ {
            stack([for i in 1..N { x[i] - x[i - 1] }])
        }

        fn tail(x: f32[?]) -> _ {
            stack([for i in 2..len(x) { x[i] }])
        }
    }
    is(smoothed(&[1.0, 2.0, 4.0], &[1.0, 10.0])?, "(2,)", &[21.0, 42.0]);
    is(rises(&[1.0, 2.0, 4.0])?, "(2,)", &[1.0, 2.0]);
    is(rises(&counting(1))?, "(?,)", &[]);
    fails(rises(&counting(0)), ErrorKind::Shape);
    is(tail(&counting(1))?, "(?,)", &[]);
    Ok(())
}
