//! After an `Error`, a `&mut` argument holds a value that the program gave it.

use super::{Outcome, counting};
use shapewise::prelude::*;

graph! {
    fn check(ok: bool) {
        let _ = gather([0], [if ok { 0 } else { 1 }]);
    }

    fn factor<N>(x: &mut f64[N, N], q: f64[N, N]) {
        x = cholesky(x + q);
    }

    fn scattered<N>(x: &mut f32[N], ids: i64[?], u: f32[?]) {
        x = scatter_add(x * 0.5, ids, u);
    }

    fn assigned_later<N>(x: &mut f32[N], ok: bool) {
        let doubled = x * 2.0;
        check(ok);
        x = doubled;
    }

    fn through_a_local<N>(x: &mut f32[N], passes: usize, ok: bool) {
        let mut local = x;
        for _ in 0..passes {
            local += 1.0;
            local[0] = 9.0;
        }
        check(ok);
        x = local;
    }

    fn crossed<N>(a: &mut f32[N], b: &mut f32[N], swaps: bool, ok: bool) {
        if swaps {
            (a, b) = (b, a);
        }
        a += 100.0;
        check(ok);
    }

    fn shortened(x: &mut i64[?], ok: bool) {
        x = x[1..];
        x *= 10;
        check(ok);
    }

    fn rows(all: &mut Vec<f32[?]>, fails_at: i64) {
        for (i, row) in enumerate(&mut all) {
            let next = row + 1.0;
            check(i != fails_at);
            row = next * next;
        }
    }
}

fn ramp(len: usize) -> Tensor<f32, shape![?]> {
    counting(len).to_vec().into()
}

#[test]
fn a_temporary_never_lands_in_an_argument() {
    let mut x = tensor![[1.0, 2.0], [2.0, 1.0]].into_dyn();
    assert!(factor(&mut x, &[[-10.0; 2]; 2]).is_err());
    assert_eq!(x.to_vec(), [1.0, 2.0, 2.0, 1.0]);
    let mut x = ramp(300);
    assert!(scattered(&mut x, &[700], &[5.0]).is_err());
    assert!(assigned_later(&mut x, false).is_err());
    assert!(through_a_local(&mut x, 2, false).is_err());
    assert_eq!(x, ramp(300));
}

#[test]
fn no_argument_gets_what_was_assigned_to_another() -> Outcome {
    let (mut a, mut b) = (Tensor::from(vec![1.0]), Tensor::from(vec![2.0]));
    assert!(crossed(&mut a, &mut b, true, false).is_err());
    assert!([1.0, 2.0, 102.0].contains(&a[[0]]) && [2.0, 1.0].contains(&b[[0]]), "{a} and {b}");
    let (mut a, mut b) = (Tensor::from(vec![1.0]), Tensor::from(vec![2.0]));
    crossed(&mut a, &mut b, true, true)?;
    assert_eq!([a[[0]], b[[0]]], [102.0, 1.0]);
    Ok(())
}

#[test]
fn a_part_of_an_argument_is_not_changed_in_place() {
    let mut x = Tensor::from(vec![1, 2, 3]);
    assert!(shortened(&mut x, false).is_err());
    assert!([&[1, 2, 3][..], &[2, 3], &[20, 30]].contains(&x.as_slice()), "{x}");
}

#[test]
fn each_row_is_old_or_new() {
    let mut all = vec![ramp(3); 3];
    assert!(rows(&mut all, 1).is_err());
    assert!([[0.0, 1.0, 2.0], [1.0, 4.0, 9.0]].iter().any(|row| all[0].as_slice() == row));
    assert_eq!(all[1..], [ramp(3), ramp(3)]);
}
