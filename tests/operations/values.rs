//! Special values, computed arguments, and the least and greatest ranks.

use crate::{Outcome, failure, text};
use shapewise::prelude::*;

graph! {
    fn reshaped(x: i32[?], dims: i32[3]) -> _ {
        reshape(x, dims)
    }
    fn spaced(start: f32, stop: f32, n: i64) -> _ {
        linspace(start, stop, n)
    }
    fn identity(n: usize) -> _ {
        eye(n, u8)
    }
    fn places(x: f32[?, ?, ?]) -> _ {
        (nonzero(x), nonzero(x[0, 0]), nonzero(x[0, 0, 0]))
    }
    fn ordered(x: f32[?, ?]) -> _ {
        (sort(x), argsort(x, descending = true), top_k(x, 2).1)
    }
    fn extremes(x: f32[?, ?]) -> _ {
        (max(x, axis = -1), argmin(x, -1), logsumexp(x, -1))
    }
    fn divided(a: i64[?], b: i64[?]) -> _ {
        (a / b, a % b, floor_div(a, b), floor_mod(a, b))
    }

    fn parts(x: i32[?, ?], ids: u8[?]) -> _ {
        let (a, b, c) = dynamic_partition(x, ids, 3);
        (a, sum(b, 0), c * 2)
    }

    fn picked(x: i32[?, ?, ?], ids: i64[?, ?, ?]) -> _ {
        take_along_axis(x, ids, 1)
    }
    fn bags(table: f32[?, ?], ids: i64[?, ?]) -> _ {
        sum(embedding_lookup(table, ids), 1)
    }
    fn bag_means(table: f64[?, ?], ids: i64[?, ?]) -> _ {
        mean(embedding_lookup(table, ids), 1)
    }
    fn pair_means(table: f32[?, ?], ids: i64[?, 2]) -> _ {
        mean(gather(table, ids), 1) / 2.0
    }

    fn pools(x: f32[?, ?], size: i64) -> _ {
        let slopes = (grad(sum(max_pool2d(x, 3)), x), grad(sum(max_pool2d(x, size)), x));
        (slopes, max_pool2d(x, 3, 2, 1), avg_pool2d(x, [3, 2], 2, 1))
    }

    fn lone(x: f32[]) -> _ {
        (sum(x), var(x), logsumexp(x), transpose(x), tile(x, []), pad(x, []))
    }

    fn widest(x: i32[?, 1, 1, 1, 1, 1, 1, ?]) -> _ {
        (tile(x, [2, 1, 1, 1, 1, 1, 1, 2]), repeat(x, 2, -1), cumsum(x, -8), nonzero(x == 3))
    }
}

const NAN: f32 = f32::NAN;
const INFINITY: f32 = f32::INFINITY;

#[test]
fn a_shape_read_from_data_may_hold_one_minus_one() -> Outcome {
    let x = [0; 12];
    assert_eq!(reshaped(&x, &[2, -1, 3])?.shape(), [2, 2, 3]);
    assert_eq!(reshaped(&[0; 0], &[-1, 4, 3])?.shape(), [0, 4, 3]);
    assert!(failure(reshaped(&x, &[-1, -1, 12])).contains("at most one `-1`"));
    assert!(failure(reshaped(&x, &[0, -1, 3])).contains("beside a size of 0"));
    assert!(failure(reshaped(&x, &[5, -1, 1])).contains("but it is 12"));
    assert!(failure(reshaped(&x, &[-2, -6, 1])).contains("at least 0"));
    Ok(())
}

#[test]
fn created_tensors_have_exact_ends_and_any_size() -> Outcome {
    assert_eq!(spaced(-2.0, INFINITY, 3)?.to_vec(), [-2.0, INFINITY, INFINITY]);
    assert_eq!(spaced(1.0, 5.0, 1)?.to_vec(), [1.0]);
    assert_eq!(identity(0)?.shape(), [0, 0]);
    assert_eq!(identity(3)?.to_vec(), [1, 0, 0, 0, 1, 0, 0, 0, 1]);
    let ones = identity(100)?.to_vec().into_iter().enumerate().filter(|&(_, x)| x != 0);
    assert!(ones.eq((0..100).map(|row| (101 * row, 1))));
    Ok(())
}

#[test]
fn nonzero_counts_nan_but_not_minus_zero() -> Outcome {
    let (all, row, one) = places(&[[[NAN, -0.0, 2.0]], [[0.0, 1.0, 0.0]]])?;
    assert_eq!(all.to_vec(), [0, 0, 0, 0, 0, 2, 1, 0, 1]);
    assert_eq!((row.to_vec(), row.shape(), one.shape()), (vec![0, 2], [2, 1], [1, 0]));
    Ok(())
}

#[test]
fn nan_is_greatest_and_ties_keep_their_order() -> Outcome {
    // Few lanes and many are sorted by different methods.
    for lanes in [1, 21] {
        let row = [1.0, NAN, -INFINITY, 1.0, 3.0];
        let x = Tensor::<f32, shape![?, ?]>::from_fn([lanes, 5], |[_, column]| row[column])?;
        let (sorted, ids, top) = ordered(&x)?;
        assert_eq!(text(&sorted), format!("{:?}", [-INFINITY, 1.0, 1.0, 3.0, NAN].repeat(lanes)));
        assert_eq!(ids.to_vec(), [1, 4, 0, 3, 2].repeat(lanes));
        assert_eq!(top.to_vec(), [1, 4].repeat(lanes));
    }
    Ok(())
}

#[test]
fn reductions_take_infinities_and_huge_logits() -> Outcome {
    let x = [[1.0, NAN], [-INFINITY, -INFINITY], [INFINITY, 0.0], [1e30, -1e30]];
    let (greatest, least, total) = extremes(&x)?;
    assert_eq!(text(&greatest), "[NaN, -inf, inf, 1e30]");
    assert_eq!(least.to_vec(), [1, 0, 1, 1]);
    assert_eq!(text(&total), "[NaN, -inf, inf, 1e30]");
    Ok(())
}

#[test]
fn wide_integers_divide_with_any_signs() -> Outcome {
    let (quotient, remainder, floor, modulus) =
        divided(&[-7, 7, -7, i64::MIN, i64::MAX], &[2, -2, -2, -1, i64::MIN])?;
    assert_eq!(quotient.to_vec(), [-3, -3, 3, i64::MIN, 0]);
    assert_eq!(remainder.to_vec(), [-1, 1, -1, 0, i64::MAX]);
    assert_eq!(floor.to_vec(), [-4, -4, 3, i64::MIN, -1]);
    assert_eq!(modulus.to_vec(), [1, -1, -1, 0, -1]);
    Ok(())
}

#[test]
fn parts_may_be_empty_and_their_ids_are_checked() -> Outcome {
    let x = [[1, 2], [3, 4], [5, 6]];
    let (a, b, c) = parts(&x, &[2, 0, 2])?;
    assert_eq!((a.to_vec(), b.to_vec(), c.to_vec()), (vec![3, 4], vec![0, 0], vec![2, 4, 10, 12]));
    assert_eq!(parts(&[[0; 0]; 2], &[0, 0])?.0.shape(), [2, 0]);
    assert!(failure(parts(&x, &[0, 3, 0])).contains("the id 3"));
    Ok(())
}

#[test]
fn elements_are_picked_from_wide_sheets() -> Outcome {
    let (element, id) =
        (|[a, b, c]: [usize; 3]| (a + 2 * b + 2000 * c) as i32, |b, c| (b * c) % 700);
    let x = Tensor::<i32, shape![?, ?, ?]>::from_fn([2, 700, 201], element)?;
    let ids = Tensor::<i64, shape![?, ?, ?]>::from_fn([2, 3, 201], |[_, b, c]| id(b, c) as i64)?;
    let expected = Tensor::<i32, shape![?, ?, ?]>::from_fn([2, 3, 201], |[a, b, c]| {
        element([a, id(b, c), c])
    })?;
    assert_eq!(picked(&x, &ids)?, expected);
    Ok(())
}

#[test]
fn a_table_that_changes_is_read_afresh() -> Outcome {
    // Large, and read often enough to be worth a copy.
    const ROWS: usize = 20_000;
    let mut table = Tensor::<f32, shape![?, ?]>::from_fn([ROWS, 16], |[row, _]| row as f32)?;
    let ids = Tensor::<i64, shape![?, ?]>::from_fn([ROWS, 2], |[row, at]| (row * at) as i64)?;
    for first in [0.0, 0.0, 0.0, 5.0, 5.0, 5.0] {
        if table[[0, 3]] != first {
            table[[0, 3]] = first;
        }
        let sums = bags(&table, &ids)?;
        assert!((1..ROWS).all(|row| sums[[row, 3]] == first + row as f32));
    }
    Ok(())
}

#[test]
fn bags_are_averaged_and_an_empty_one_is_nan() -> Outcome {
    let table = [[1.0, 2.0], [4.0, 8.0]];
    assert_eq!(bag_means(&table, &[[0i64, 0, 1], [1, 1, 1]])?.to_vec(), [2.0, 4.0, 4.0, 8.0]);
    let empty = bag_means(&table, &[[0i64; 0]])?.to_vec();
    assert!(empty.len() == 2 && empty.iter().all(|mean| mean.is_nan()));
    assert_eq!(pair_means(&[[1.0, 2.0], [4.0, 8.0]], &[[0i64, 1]])?.to_vec(), [1.25, 2.5]);
    Ok(())
}

#[test]
fn pools_pad_and_favour_the_first_of_a_tie() -> Outcome {
    let x = [[-9.0, -6.0, -3.0], [-3.0, -9.0, -3.0], [-6.0, -12.0, -6.0]];
    let ((fixed, computed), greatest, mean) = pools(&x, 3)?;
    assert_eq!(fixed.to_vec(), [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(computed, fixed);
    assert_eq!(greatest.to_vec(), [-3.0; 4]);
    assert_eq!(mean.to_vec(), [-2.0, -3.5, -1.5, -5.0]);
    Ok(())
}

#[test]
fn ranks_0_and_8_work() -> Outcome {
    let (a, b, c, d, e, f) = lone(&Tensor::scalar(2.5))?;
    assert_eq!([a, b, c, d, e, f].map(|x| x.item()), [2.5, 0.0, 2.5, 2.5, 2.5, 2.5]);

    type Widest = shape![?, 1, 1, 1, 1, 1, 1, ?];
    let x = Tensor::<i32, Widest>::from_vec([2, 1, 1, 1, 1, 1, 1, 2], vec![1, 2, 3, 4])?;
    let (tiled, repeated, sums, place) = widest(&x)?;
    assert_eq!(tiled.to_vec(), [1, 2, 1, 2, 3, 4, 3, 4].repeat(2));
    assert_eq!(repeated.to_vec(), [1, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(sums.to_vec(), [1, 2, 4, 6]);
    assert_eq!(place.to_vec(), [1, 0, 0, 0, 0, 0, 0, 0]);
    Ok(())
}
