//! `assert!`, its family, and `panic!`.

use crate::lines::line_of;
use shapewise::{Error, ErrorKind, prelude::*};

graph! {
    fn bounded<N>(x: f32[N], ids: i64[?]) -> f32[N] {
        assert!(x < 10.0, "too large: {} at {}", max(x), gather(x, ids)); // <bounded>
        assert!(all(is_finite(x))); // <finite>
        x * 2.0
    }

    fn same(a: i32[?, 2], b: i32[?, 2]) {
        assert_eq!(a, b); // <same>
        assert_ne!(a[0, 0], 7, "{{seven}}"); // <seven>
    }

    fn in_order<N>(x: i32[N]) {
        assert!(len(unique(x).0) > 1, "all are alike"); // <alike>
        assert_eq!(N, 3); // <three>
    }

    fn chosen(x: f32[?], mode: i64) -> f32[?] {
        debug_assert!(mode >= 0); // <debug>
        if mode == 0 {
            x
        } else if mode == 1 {
            -x
        } else {
            panic!("no mode {mode}"); // <panic>
        }
    }

    fn first_positive(x: f32[?, ?]) -> f32[?] {
        for row in x {
            if all(row > 0.0) {
                return row;
            }
        }
        panic!() // <none>
    }

    fn descend(w: &mut f32[?], limit: f32) {
        for step in 0..10 {
            let loss = sum(square(w));
            assert!(loss < limit, "step {step}");
            w += grad(loss, w);
        }
    }

    fn fused<B, D>(x: f32[B, D]) -> f32[B, D] {
        let y = exp(x);
        assert!(D > 1, "{D} is too few");
        y / sum(y, 1, true)
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, message: &str, mark: &str) {
    let (error, line) = (result.err().expect("an error"), line_of!(mark));
    assert_eq!(error.to_string(), format!("{message} (at {}:{line})", file!()));
    assert_eq!((error.kind(), error.location()), (kind, Some((file!(), line))));
}

#[test]
fn a_message_is_evaluated_only_on_failure() {
    assert_eq!(bounded(&[1.0, 2.0], &[99]).unwrap(), tensor![2.0, 4.0]);
    assert_eq!(bounded(&[0.0; 0], &[99]).unwrap().len(), 0);
    let message = "`assert!` failed: too large: 12.5 at [1]";
    assert_fails(bounded(&[1.0, 12.5], &[0]), ErrorKind::Value, message, "bounded");
}

#[test]
fn without_a_message_the_condition_is_shown() {
    let message = "`assert!` failed: all(is_finite(x))";
    assert_fails(bounded(&[f32::NEG_INFINITY], &[0]), ErrorKind::Value, message, "finite");
}

#[test]
fn a_comparison_shows_both_sides_on_one_line() {
    assert_eq!(same(&[[1, 2]], &[[1, 2]]), Ok(()));
    let message = "`assert_eq!` failed: a == b \
        (left: i32[2, 2] [[1, 2], [3, 4]], right: i32[2, 2] [[1, 2], [3, 5]])";
    assert_fails(same(&[[1, 2], [3, 4]], &[[1, 2], [3, 5]]), ErrorKind::Value, message, "same");
    let message = "`assert_ne!` failed: {seven} (left: 7, right: 7)";
    assert_fails(same(&[[7, 2]], &[[7, 2]]), ErrorKind::Value, message, "seven");
}

#[test]
fn assertions_on_sizes_fail_in_order() {
    assert_eq!(in_order(&[1, 2, 3]), Ok(()));
    assert_fails(in_order(&[1, 1]), ErrorKind::Shape, "`assert!` failed: all are alike", "alike");
    let message = "`assert_eq!` failed: N == 3 (left: 2, right: 3)";
    assert_fails(in_order(&[1, 2]), ErrorKind::Shape, message, "three");
}

#[test]
fn an_assertion_on_sizes_does_not_part_the_steps_around_it() {
    let text = explain!(fused);
    assert!(text.contains("sweep: exp sum /") && text.contains("needs 2 <= D"), "{text}");
}

#[test]
fn panic_gives_an_error_and_stands_for_any_value() {
    assert_eq!(chosen(&[1.0], 1).unwrap(), tensor![-1.0]);
    assert_fails(chosen(&[1.0], 2), ErrorKind::Value, "`panic!` was reached: no mode 2", "panic");
    let (message, mark) = match cfg!(debug_assertions) {
        true => ("`debug_assert!` failed: mode >= 0", "debug"),
        false => ("`panic!` was reached: no mode -1", "panic"),
    };
    assert_fails(chosen(&[1.0], -1), ErrorKind::Value, message, mark);
}

#[test]
fn panic_may_end_a_function() {
    assert_eq!(first_positive(&[[0.0], [2.0]]).unwrap(), tensor![2.0]);
    assert_fails(first_positive(&[[0.0]]), ErrorKind::Value, "`panic!` was reached", "none");
}

#[test]
fn an_assertion_ends_a_loop_after_the_updates_before_it() {
    let mut w = tensor![1.0].into_dyn();
    let error = descend(&mut w, 50.0).unwrap_err();
    assert!(error.to_string().starts_with("`assert!` failed: step 2 "), "{error}");
}
