use crate::{SITE, allocations};
use shapewise::engine::{self as rt, Array, DType, Item, List};
use shapewise::prelude::*;

type Vector = Tensor<f32, shape![?]>;

#[derive(Clone, Debug, PartialEq)]
struct Norm<N: Dim> {
    gain: Tensor<f32, (N,)>,
    running: Tensor<f32, (N,)>,
    steps: usize,
}
rt::tree! { impl[N: rt::Dim] Norm[N] { gain: "gain" plain, running: "mean" buffer, steps: "steps" plain, } }

#[derive(Clone, Debug, PartialEq)]
struct Optimiser<M: Tree> {
    rate: f32,
    state: M,
}
rt::tree! { impl[M: rt::Tree] Optimiser[M] { rate: "rate" plain, state: "state" packed, } }

fn norm() -> Norm<Dyn> {
    Norm { gain: vec![1.0, 2.0].into(), running: vec![3.0, 4.0].into(), steps: 5 }
}

fn vector(elements: &[f32]) -> Array<'_> {
    Array::from_slice(elements, &[elements.len()])
}

#[test]
fn building_undoes_flattening() {
    let value = (
        Optimiser { rate: 0.1, state: vec![norm(), norm()] },
        [Some(true), None],
        vec![(), (), ()],
    );
    let mut items = rt::flatten(&value, false, SITE).unwrap();
    let rate = items.array();
    let lists = [items.list(), items.list(), items.list()];
    assert_eq!(lists.each_ref().map(List::len), [1, 2, 3]);
    assert_eq!(lists[0].list(0, 0).array(1, 2).item::<i64>(), 5);
    let [a, b, c] = lists.map(Item::from);
    assert_eq!(rt::build([rate.into(), a, b, c], false, SITE), Ok(value.clone()));

    let packed = rt::flatten(&value, true, SITE).unwrap().list();
    assert_eq!(rt::build([packed.into()], true, SITE), Ok(value.clone()));
    assert!(rt::build::<[f32; 2], 1>([List::new().into()], false, SITE).is_err());
    assert!(rt::flatten(&usize::MAX, false, SITE).is_err());
}

#[test]
fn a_warm_update_allocates_nothing() {
    let mut value = norm();
    let step = || {
        let (mut items, loan) = rt::lend(&mut value, false, SITE).unwrap();
        let (gain, _, steps) = (items.array(), items.array(), items.array().item::<i64>() + 1);
        let finals = [gain, vector(&[7.0, 8.0]), Array::scalar(&steps)].map(Item::from);
        let update = loan.settle(finals, SITE).unwrap();
        rt::store(&mut value, update, false, SITE).unwrap();
    };
    assert_eq!(allocations::when_warm(step), 0);
    assert_eq!(value, Norm { running: vec![7.0, 8.0].into(), steps: 8, ..norm() });
}

#[test]
fn leaves_may_be_swapped_reversed_and_cut() {
    let mut value: (Vector, Vector, Vector, Vector) =
        (vec![1.0].into(), vec![2.0, 3.0].into(), vec![4.0, 5.0].into(), vec![6.0, 7.0].into());
    let (mut items, loan) = rt::lend(&mut value, false, SITE).unwrap();
    let [a, b, c, d] = std::array::from_fn(|_| items.array());
    let reversed = c.view(&[(0, 1)], &[rt::Axis::Walk(0, 2, -1)]);
    let cut = d.view(&[], &[rt::Axis::Walk(0, 1, 1)]);
    let update = loan.settle([b, a, reversed, cut].map(Item::from), SITE).unwrap();
    drop((c, d));
    rt::store(&mut value, update, false, SITE).unwrap();
    let (a, b, c, d) = value;
    assert_eq!([a, b, c, d].map(Vec::from), [&[2.0, 3.0][..], &[1.0], &[5.0, 4.0], &[6.0]]);
}

#[test]
fn lists_may_change_length() {
    let mut value: (Vec<Vector>, Option<Vector>, Option<f32>) =
        (vec![vec![1.0].into()], None, Some(2.0));
    let (mut items, loan) = rt::lend(&mut value, false, SITE).unwrap();
    let (list, none) = (items.list(), items.list());
    let first = list.array(0, 0);
    let longer = list.push([vector(&[8.0, 9.0]).into()], SITE).unwrap();
    let some = none.push([first.into()], SITE).unwrap();
    let update = loan.settle([longer, some, List::new()].map(Item::from), SITE).unwrap();
    rt::store(&mut value, update, false, SITE).unwrap();
    assert_eq!(
        value,
        (vec![vec![1.0].into(), vec![8.0, 9.0].into()], Some(vec![1.0].into()), None)
    );
}

#[test]
fn leaves_skip_buffers_and_return_to_their_places() {
    let mut value = (vec![norm(), norm()], tensor![[1.0f32, 2.0]], 3.0f64);
    let mut expected = value.clone();
    expected.1 = tensor![[8.0, 9.0]];
    let (mut items, loan) = rt::lend(&mut value, true, SITE).unwrap();
    let (skeleton, leaves) = items.list().split_leaves(DType::F32, SITE).unwrap();
    assert_eq!((leaves.len(), leaves.array(2, 0).shape()), (3, &[2][..]));
    assert!(skeleton.clone().join_leaves(DType::F32, List::new(), SITE).is_err());
    let leaves = leaves.set(2, [vector(&[8.0, 9.0]).into()]);
    let joined = skeleton.join_leaves(DType::F32, leaves, SITE).unwrap();
    let update = loan.settle([joined.into()], SITE).unwrap();
    rt::store(&mut value, update, true, SITE).unwrap();
    assert_eq!(value, expected);
}
