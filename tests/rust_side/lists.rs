use crate::{SITE, allocations, message};
use shapewise::engine::{self as rt, Array, List, Out};
use shapewise::prelude::*;

#[test]
fn a_shared_list_is_copied_on_write() {
    let one = List::new().push([Array::scalar(&1).into()], SITE).unwrap();
    let two = one.clone().push([Array::scalar(&2).into()], SITE).unwrap();
    let three = one.clone().vacate(0).set(0, [Array::scalar(&3).into()]);
    let firsts = [&one, &two, &three].map(|list| (list.len(), list.array(0, 0).item::<i32>()));
    assert_eq!(firsts, [(1, 1), (2, 1), (1, 3)]);
}

#[test]
fn growth_is_amortised() {
    let grow = || {
        drop((0..1000).try_fold(List::new(), |list, _| list.push([Array::scalar(&1).into()], SITE)))
    };
    assert!(allocations::when_warm(grow) < 20);
}

#[test]
fn a_vacated_row_can_be_written_in_place() {
    let mut value = vec![tensor![1, 2]];
    let start = value[0].as_slice().as_ptr();
    let list = rt::lend(&mut value, false, SITE).unwrap().0.list();
    let array = list.array(0, 0);
    let _list = list.vacate(0);
    let written = rt::copy(
        &Array::from_slice(&[3, 4], &[2]),
        Out::over(array, rt::Destination::Argument, SITE).unwrap(),
    );
    assert_eq!(written.as_slice::<i32>().unwrap().as_ptr(), start);
}

#[test]
fn unlike_lists_say_where_they_differ() {
    type Rows = Vec<(u8, Tensor<f32, shape![?]>)>;
    let rows =
        |sizes: &[usize]| -> Rows { sizes.iter().map(|&n| (1, vec![1.0; n].into())).collect() };
    let (a, b, c) = (rows(&[1, 2]), rows(&[1, 3]), rows(&[1]));
    let [a, b, c] = [&a, &b, &c].map(|value| rt::flatten(value, false, SITE).unwrap().list());
    assert_eq!(
        message(a.require_like(&b, SITE)),
        "`f` needs values that are alike, but they have f32[2] and f32[3], in field 1 of element 1"
    );
    assert!(message(a.require_like(&c, SITE)).ends_with("2 and 1 elements"));
    assert_eq!(a.require_like(&a.zeros_like(rt::FieldRole::Data), SITE), Ok(()));
    let zeros: Rows = rt::build([c.zeros_like(rt::FieldRole::Data).into()], false, SITE).unwrap();
    assert_eq!(zeros, [(0, vec![0.0].into())]);
}

/// Compiles only if a list can shorten its borrow and cross threads.
fn _covariant<'a>(list: List<'static>) -> impl Send + Sync + Into<List<'a>> {
    let shorter: List<'a> = list;
    shorter
}
