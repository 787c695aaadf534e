//! Branches, loops, and leaving them early.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

#[test]
fn arms_that_disagree_on_a_size_give_an_unknown_one() -> Outcome {
    graph! {
        fn f(k: i64) -> _ {
            if k < 0 {
                zeros([1, 2])
            } else if k == 0 {
                ones([2, 2])
            } else {
                fill([k, 2], 2.0)
            }
        }
        fn together<K>(c: bool) -> (f32[K], i64[K]) {
            if c { (ones([2]), range(2)) } else { (ones([3]), range(3)) }
        }
    }
    is(f(-1)?, "(?, 2)", &[0.0; 2]);
    is(f(0)?, "(?, 2)", &[1.0; 4]);
    is(f(3)?, "(?, 2)", &[2.0; 6]);
    is(together(false)?.1, "(?,)", &[0, 1, 2]);
    Ok(())
}

#[test]
fn ranges_count_as_in_rust() -> Outcome {
    graph! {
        fn digits(a: i64, b: i64) -> (i64, i64, i64, i64) {
            let (mut up, mut closed, mut down, mut stepped) = (0, 0, 0, 0);
            for i in a..b {
                up = up * 10 + i;
            }
            for i in a..=b {
                closed = closed * 10 + i;
            }
            for i in (a..b).rev() {
                down = down * 10 + i;
            }
            for i in (a..b).step_by(2) {
                stepped = stepped * 10 + i;
            }
            (up, closed, down, stepped)
        }
        fn never() -> i64 {
            let mut n = 0;
            for _ in 1..0 {
                n += 1;
            }
            n
        }
    }
    assert_eq!(digits(1, 4)?, (123, 1234, 321, 13));
    assert_eq!(digits(3, 1)?, (0, 0, 0, 0));
    assert_eq!(never()?, 0);
    Ok(())
}

#[test]
fn a_loop_variable_may_be_declared_to_grow() -> Outcome {
    graph! {
        fn grown<D>(row: f32[D], n: usize) -> f32[?, D] {
            let mut cache: f32[?, D] = zeros([0, D]);
            while len(cache) < n {
                cache = concat([cache, expand_dims(row + sum(cache), 0)]);
            }
            cache
        }
        fn shrunk(mut x: f32[?]) -> _ {
            while size(x) > 2 {
                x = boolean_mask(x, x > mean(x));
            }
            x
        }
    }
    is(grown(&[1.0], 3)?, "(?, 1)", &[1.0, 2.0, 4.0]);
    is(grown(&[1.0], 0)?, "(?, 1)", &[]);
    is(shrunk(&counting(8))?, "(?,)", &[6.0, 7.0]);
    Ok(())
}

#[test]
fn break_and_continue_leave_the_innermost_loop() -> Outcome {
    graph! {
        fn graph_version(n: i64) -> i64 {
            let mut total = 0;
            for i in 0..n {
                if i == 1 {
                    continue;
                }
                let mut j = 0;
                loop {
                    j += 1;
                    if j == 2 {
                        continue;
                    } else if j > i {
                        break;
                    }
                    for k in [1, 2, 3] {
                        if k == j {
                            continue;
                        }
                        if k > i {
                            break;
                        }
                        total += k * j;
                    }
                    if total > 150 {
                        return -total;
                    }
                }
                total = if i == 5 { break } else { total + 1 };
            }
            total
        }
    }
    let plain = |n| {
        let mut total = 0;
        for i in (0..n).filter(|&i| i != 1) {
            for j in (1..=i).filter(|&j| j != 2) {
                total += (1..=i.min(3)).filter(|&k| k != j).map(|k| k * j).sum::<i64>();
                if total > 150 {
                    return -total;
                }
            }
            if i == 5 {
                break;
            }
            total += 1;
        }
        total
    };
    (0..8).try_for_each(|n| graph_version(n).map(|total| assert_eq!(total, plain(n), "{n}")))
}

#[test]
fn return_leaves_nested_loops_with_any_result() -> Outcome {
    graph! {
        fn find<R, C>(x: f32[R, C], wanted: f32) -> (i64, f32[C]) {
            for i in 0..R {
                for j in 0..C {
                    if x[i, j] == wanted {
                        return (j, x[i]);
                    }
                }
            }
            (-1, zeros([C]))
        }
        fn find_in_static(x: f32[2, 3], wanted: f32) -> f32[3] {
            find(x, wanted).1
        }
        fn prefix(x: f32[?]) -> _ {
            let mut i = 0;
            loop {
                if x[i] > 1.5 {
                    return x[..i];
                }
                i += 1;
            }
        }
    }
    let (column, row) = find(&grid(2, 3), 4.0)?;
    assert_eq!((column, row.to_vec()), (1, vec![3.0, 4.0, 5.0]));
    assert_eq!(find(&grid(2, 3), 9.0)?.0, -1);
    is(find_in_static(&grid(2, 3), 4.0)?, "(3,)", &[3.0, 4.0, 5.0]);
    is(find_in_static(&grid(2, 3), 9.0)?, "(3,)", &[0.0; 3]);
    is(prefix(&counting(5))?, "(?,)", &[0.0, 1.0]);
    fails(prefix(&counting(2)), Index);
    Ok(())
}

#[test]
fn an_early_return_skips_later_checks_and_keeps_earlier_updates() -> Outcome {
    graph! {
        fn guarded<N>(x: f32[N], calls: &mut i64) -> f32[N] {
            calls += 1;
            if N == 0 {
                return x;
            }
            let top = if max(x) > 0.0 { max(x) } else { return -x };
            calls += 10;
            x / top
        }
        fn of_static(x: f32[2], calls: &mut i64) -> f32[2] {
            guarded(x, calls)
        }
    }
    let mut calls = 0;
    assert_eq!(guarded(&counting(0), &mut calls)?.shape(), [0]);
    is(of_static(&[-1.0, -2.0], &mut calls)?, "(2,)", &[1.0, 2.0]);
    is(of_static(&[1.0, 2.0], &mut calls)?, "(2,)", &[0.5, 1.0]);
    assert_eq!(calls, 13);
    Ok(())
}

#[test]
fn if_let_opens_an_option() -> Outcome {
    graph! {
        fn biased<N>(x: f32[N], bias: Option<f32[N]>) -> f32[N] {
            if let Some(b) = bias { x + b } else { x }
        }
        fn both(x: f32[2]) -> _ {
            biased(x, None) + biased(x, Some(x))
        }
        fn first_over(x: f32[?], t: f32) -> Option<(i64, f32)> {
            for (i, value) in enumerate(x) {
                if value > t {
                    return Some((i, value));
                }
            }
            None
        }
        fn last_over(x: f32[?], t: f32) -> f32 {
            let mut found = None;
            for value in x {
                if value > t {
                    found = Some(value);
                }
            }
            if let Some(value) = found {
                return value;
            }
            -1.0
        }
        fn bump(slot: &mut Option<f32[2]>) {
            if let Some(x) = &mut slot {
                x += 1.0;
            }
        }
    }
    is(both(&[1.0, 2.0])?, "(2,)", &[3.0, 6.0]);
    assert_eq!(
        (first_over(&counting(4), 1.5)?, first_over(&counting(4), 9.0)?),
        (Some((2, 2.0)), None)
    );
    assert_eq!((last_over(&counting(4), 1.5)?, last_over(&counting(4), 9.0)?), (3.0, -1.0));
    let (mut full, mut empty) = (Some(tensor![1.0, 2.0]), None);
    bump(&mut full)?;
    bump(&mut empty)?;
    assert_eq!((full, empty), (Some(tensor![2.0, 3.0]), None));
    Ok(())
}
