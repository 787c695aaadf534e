//! A program's own checks.

use crate::Outcome;
use shapewise::{ErrorKind, prelude::*};

graph! {
    fn roots<N>(x: f32[N]) -> f32[N] {
        require(x >= 0.0, "no {root} of a \"negative\" number");
        sqrt(x)
    }
}

#[test]
fn a_false_element_ends_the_call_with_the_message() -> Outcome {
    assert_eq!(roots(&[4.0, 0.0])?.to_vec(), [2.0, 0.0]);
    let error = roots(&[4.0, -1.0]).expect_err("a negative number");
    assert_eq!(error.kind(), ErrorKind::Value);
    assert!(error.to_string().contains(r#"no {root} of a "negative" number"#), "{error}");
    Ok(())
}

#[test]
fn interp_refuses_points_that_decrease() {
    graph! {
        fn at<N>(x: f64, xp: f64[N], fp: f64[N]) -> f64 {
            interp(x, xp, fp)
        }
    }
    assert_eq!(at(1.5, &[1.0, 2.0, 2.0], &[10.0, 20.0, 30.0]), Ok(15.0));
    assert_eq!(at(1.5, &[1.0], &[10.0]), Ok(10.0));
    let error = at(1.5, &[2.0, 1.0], &[20.0, 10.0]).unwrap_err().to_string();
    assert!(error.starts_with("`interp` needs an `xp` that never decreases"), "{error}");
}
