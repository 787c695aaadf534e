//! Shape rules, and sizes as values.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

#[test]
fn an_unknown_size_is_checked_once_and_then_known() -> Outcome {
    graph! {
        fn add(a: f32[?, 1], b: f32[2, 1]) -> _ {
            (a + b, a)
        }
        fn reordered<B, T>(a: f32[B, T], b: f32[T, B]) -> f32[B * T] {
            reshape(a, [-1]) + reshape(b, [-1])
        }
        fn tied(x: i32[?]) -> _ {
            unique(x).0 + [1, 1]
        }
    }
    let (sum, a) = add(&grid(2, 1), &[[1.0], [1.0]])?;
    is(sum, "(2, 1)", &[1.0, 2.0]);
    is(a, "(2, 1)", &[0.0, 1.0]);
    fails(add(&grid(1, 1), &[[1.0], [1.0]]), Shape);
    is(reordered(&[[1.0, 2.0]], &[[1.0], [2.0]])?, "(2,)", &[2.0, 4.0]);
    is(tied(&[4, 4, 6])?, "(2,)", &[5, 7]);
    Ok(())
}

#[test]
fn sizes_with_one_origin_stay_tied() -> Outcome {
    graph! {
        fn tally<K>(x: i32[?]) -> (i32[K], i64[K]) {
            let (values, _, counts) = unique_with_counts(x);
            (values, counts)
        }
        fn kept<N, K>(a: f32[N], b: i32[N]) -> (f32[K], i32[K]) {
            let mask = a > 0.0;
            (boolean_mask(a, mask), boolean_mask(b, mask))
        }
        fn relayed<K>(x: i32[?]) -> (i64[K], i32[K]) {
            let (a, b) = tally(x);
            (b, a)
        }
        fn ids(x: i32[3]) -> i64[3] {
            unique(x).1
        }
    }
    is(relayed(&[7, 7, 2])?.0, "(?,)", &[2, 1]);
    is(kept(&[1.0, -1.0], &[5, 6])?.1, "(?,)", &[5]);
    is(ids(&[7, 7, 2])?, "(3,)", &[0, 0, 1]);
    Ok(())
}

#[test]
fn set_shape_adds_knowledge_and_may_pin_a_name() -> Outcome {
    graph! {
        fn five(x: f32[?, ?]) -> f32[?, 5] {
            set_shape(x, [?, 5])
        }
        fn pinned<N>(x: f32[N]) -> f32[4] {
            let y: f32[4] = set_shape(x, [4]);
            y + x
        }
    }
    assert_eq!(five(&grid(0, 5))?.shape(), [0, 5]);
    fails(five(&grid(5, 4)), Shape);
    is(pinned(&counting(4))?, "(4,)", &[0.0, 2.0, 4.0, 6.0]);
    fails(pinned(&counting(3)), Shape);
    Ok(())
}

#[test]
fn entries_of_shapes_are_tracked() -> Outcome {
    graph! {
        fn tiled<N>(a: f32[1, 2], b: f32[N]) -> f32[N, 2] {
            tile(a, stack([shape(b)[0], 1]))
        }
        fn through_steps<A, B>(x: f32[A, B]) -> f32[A * B, 2 * B + 1] {
            let [_, b] = shape(x);
            zeros(concat([[prod(shape(x))], shape(x)[1..] + (b as i64) + 1]))
        }
        fn window<T>(x: f32[?], a: usize, _like: f32[T]) -> f32[T] {
            x[a..a + T]
        }
        fn from_data(x: f32[?], dims: i32[2]) -> _ {
            reshape(x, dims)
        }
        fn best_half<N>(x: f32[N]) -> f32[N / 2] {
            top_k(x, N / 2).0
        }
    }
    is(tiled(&[[1.0, 2.0]], &[0.0; 2])?, "(2, 2)", &[1.0, 2.0, 1.0, 2.0]);
    assert_eq!(through_steps(&grid(2, 3))?.shape(), [6, 7]);
    is(window(&counting(5), 3, &[0.0; 2])?, "(2,)", &[3.0, 4.0]);
    fails(window(&counting(5), 4, &[0.0; 2]), Index);
    assert_eq!(from_data(&counting(6), &[3, 2])?.shape(), [3, 2]);
    is(best_half(&[1.0, 5.0, 3.0, 4.0, 0.0])?, "(2,)", &[5.0, 4.0]);
    Ok(())
}

#[test]
fn a_parameter_may_have_arithmetic_in_its_type() -> Outcome {
    graph! {
        fn odd<N>(x: f32[2 * N + 1]) -> f32[N] {
            x[1..;2]
        }
        fn inner(x: f32[5]) -> f32[2] {
            odd(x)
        }
    }
    assert_eq!(odd(&counting(7))?.to_vec(), [1.0, 3.0, 5.0]);
    fails(odd(&counting(6)), Shape);
    fails(odd(&counting(0)), Shape);
    is(inner(&counting(5))?, "(2,)", &[1.0, 3.0]);
    Ok(())
}

#[test]
fn only_a_missing_axis_or_a_static_one_stretches() -> Outcome {
    graph! {
        fn outer<N>(a: f32[N, 1], b: f32[1, N]) -> f32[N, N] {
            a - b
        }
        fn other_name<N, M>(a: f32[N, 1], b: f32[M]) -> f32[N, M] {
            a - b
        }
        fn number<N>(a: f32[N, 1], b: f32[4]) -> f32[N, 4] {
            a - b
        }
        fn points<N, K, D>(a: f32[N, 1, D], b: f32[K, D]) -> f32[N, K, D] {
            a - b
        }
        fn explicit(a: f32[?], n: usize) -> _ {
            broadcast_to(a, [n])
        }
    }
    assert_eq!(outer(&grid(2, 1), &grid(1, 2))?.to_vec(), [0.0, -1.0, 1.0, 0.0]);
    assert_eq!(other_name(&grid(2, 1), &counting(3))?.shape(), [2, 3]);
    assert_eq!(number(&grid(0, 1), &counting(4))?.shape(), [0, 4]);
    assert_eq!(points(&[[[1.0, 2.0]]], &grid(3, 2))?.shape(), [1, 3, 2]);
    assert_eq!(explicit(&[7.0], 3)?.to_vec(), [7.0; 3]);
    fails(explicit(&counting(2), 3), Shape);
    Ok(())
}

#[test]
fn nothing_is_clamped_and_only_a_written_minus_counts_from_the_end() -> Outcome {
    graph! {
        fn at(x: f32[?], i: i64) -> f32 {
            x[i]
        }
        fn between(x: f32[?], a: i64, b: i64) -> _ {
            x[a..b]
        }
        fn last(x: f32[?], k: i64) -> _ {
            x[-k..]
        }
    }
    let x = counting(4);
    fails(at(&x, -1), Index);
    fails(at(&x, 4), Index);
    for (a, b) in [(3, 2), (0, 5), (-1, 2), (0, -1), (i64::MIN, i64::MAX), (5, 5)] {
        fails(between(&x, a, b), Index);
    }
    assert_eq!(between(&x, 4, 4)?.shape(), [0]);
    assert_eq!(last(&x, 2)?.to_vec(), [2.0, 3.0]);
    assert_eq!(last(&x, 0)?.shape(), [0]);
    [5, -1, i64::MIN].into_iter().for_each(|k| fails(last(&x, k), Index));
    Ok(())
}
