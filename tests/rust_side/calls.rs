//! Calling graph functions from Rust: the types of results, and the checks on entry.

use crate::{allocations, message};
use shapewise::ErrorKind;
use shapewise::ndarray::{Array2, array, s};
use shapewise::prelude::*;

graph! {
    const WIDTH: usize = 2 * 3;

    fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] {
        relu(matmul(x, w) + b)
    }

    fn arithmetic<N>(x: i32[N]) -> (i32[2 * N + 1], i32[N / 2], i32[N - 1]) {
        (concat([x, [0], x]), x[..N / 2], x[1..])
    }

    fn halves<N>(x: i32[2 * N]) -> i32[2, N] {
        reshape(x, [2, N])
    }

    fn pairs<N>(x: i32[N]) -> _ {
        reshape(x, [N / 2, 2])
    }

    fn scalars(n: usize, by: f64, flag: bool) -> (usize, f64, bool) {
        (n - 1, by * n as f64, !flag)
    }

    fn sized<N>(_n: dim<N>, x: f32[N]) -> f32[N, WIDTH] {
        zeros([N, WIDTH]) + expand_dims(x, 1)
    }

    fn swapped(pair: (f32[?], i64)) -> (i64, f32[?]) {
        (pair.1, pair.0)
    }

    fn total<D>(rows: Vec<f32[?, D]>, extra: Option<f32[D]>) -> f32[D] {
        let mut total = sum(concat(rows), 0);
        if let Some(extra) = extra {
            total += extra;
        }
        total
    }

    fn trace(a: f32[3, 3], b: f32[3, 3]) -> f32 {
        sum(matmul(a, transpose(b)) * eye(3))
    }

    fn doubled(x: f32[2, 3]) -> f32[2, 3] {
        x * 2.0
    }

    fn decay(x: &mut f32[2, 3], rate: f32) {
        x *= rate;
    }

    fn decay_large(x: &mut f32[33, 17], rate: f32) {
        x *= rate;
    }

    fn step<N>(w: &mut f32[N], g: f32[N], steps: &mut i64) {
        w -= 0.5 * g;
        steps += 1;
    }

    fn append<D>(cache: &mut f32[?, D], row: f32[D]) -> usize {
        cache = concat([cache, expand_dims(row, 0)]);
        len(cache)
    }

    fn exchange<N>(a: &mut i32[N], b: &mut i32[N]) -> i32[N] {
        let old = a;
        a = reverse(b, 0);
        b = old;
        old
    }
}

#[test]
fn a_result_is_static_wherever_an_argument_is() {
    let (x, w) = (tensor![[1.0, 2.0]], array![[1.0, 0.0, -1.0], [1.0, 1.0, -1.0]]);
    let y: Tensor<f32, shape![1, 3]> = dense(&x, &w, &[0.5; 3]).unwrap();
    assert_eq!(y, tensor![[3.5, 2.5, 0.0]]);
    let y: Tensor<f32, shape![?, ?]> =
        dense(x.view(), w.slice(s![.., ..;-1]), &vec![0.5; 3]).unwrap();
    assert_eq!(y, tensor![[0.0, 2.5, 3.5]]);
}

#[test]
fn arithmetic_on_sizes_is_done_in_the_types() {
    let (a, b, c): (Tensor<_, (U7,)>, Tensor<_, (U1,)>, Tensor<_, (U2,)>) =
        arithmetic(&[1, 2, 3]).unwrap();
    assert_eq!([a.to_vec(), b.to_vec(), c.to_vec()], [&[1, 2, 3, 0, 1, 2, 3][..], &[1], &[2, 3]]);
    let (a, ..): (Tensor<_, (Dyn,)>, _, _) = arithmetic(&vec![4]).unwrap();
    assert_eq!(a.to_vec(), [4, 0, 4]);
    let folded: Tensor<i32, (U2, U3)> = halves(&[1, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(folded, tensor![[1, 2, 3], [4, 5, 6]]);
    assert!(
        message(halves(&vec![1, 2, 3]))
            .starts_with("`halves` needs axis 0 of `x` to be 2 * N, which is 2, but it is 3")
    );
    assert_eq!(pairs(&[1, 2, 3, 4, 5]).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn a_wrong_size_names_the_function_argument_axis_and_sizes() {
    let (x, w) =
        (Array2::<f32>::zeros((2, 783)), Tensor::<f32, shape![784, 10]>::zeros([784, 10]).unwrap());
    let error = dense(&x, &w, &[0.0; 10]).unwrap_err();
    let expected =
        "`dense` needs axis 1 of `x` to equal axis 0 of `w`, but they are 783 and 784 (at ";
    assert!(error.to_string().starts_with(expected), "{error}");
    assert_eq!((error.kind(), error.location()), (ErrorKind::Shape, Some((file!(), 11))));
    assert!(
        message(doubled(&x)).starts_with("`doubled` needs axis 1 of `x` to be 3, but it is 783")
    );
}

#[test]
fn scalars_sizes_tuples_and_lists_cross_as_plain_rust() {
    assert_eq!(scalars(3, 0.5, true), Ok((2, 1.5, false)));
    assert!(message(scalars(0, 0.5, true)).contains("at least 0, but it is -1"));
    let rows: Tensor<f32, shape![2, WIDTH]> = sized(2, &[1.0, 2.0]).unwrap();
    assert_eq!(rows[[1, 5]], 2.0);
    assert!(message(sized(3, &[1.0, 2.0])).contains("but they are 3 and 2"));
    assert_eq!(swapped((&[1.0], 7)), Ok((7, vec![1.0].into())));

    let matrix = |rows, columns| Tensor::<f32, shape![?, ?]>::fill([rows, columns], 1.0).unwrap();
    let sums: Tensor<f32, (U2,)> =
        total(&vec![matrix(1, 2), matrix(3, 2)], &Some(tensor![0.5, 1.5])).unwrap();
    assert_eq!(sums, tensor![4.5, 5.5]);
    assert_eq!(total::<Dyn, Dyn, U2>(&vec![], &None), Ok(tensor![0.0, 0.0]));
    let ragged = total::<_, _, Dyn>(&vec![matrix(1, 2), matrix(1, 3)], &None);
    assert!(message(ragged).starts_with("`total` needs axis 1 of `rows[..]` to be 2, but it is 3"));
}

#[test]
fn a_mutable_argument_changes_in_place() {
    let (mut w, mut steps) = (Tensor::from(vec![1.0; 5000]), 0);
    let (address, g) = (w.as_slice().as_ptr(), vec![1.0; 5000]);
    assert_eq!(allocations::when_warm(|| step(&mut w, &g, &mut steps).unwrap()), 0);
    assert_eq!((w[[4999]], steps, w.as_slice().as_ptr()), (-0.5, 3, address));
    assert!(step(&mut w, &[1.0], &mut steps).is_err());
    assert_eq!((w[[0]], steps), (-0.5, 3));
}

#[test]
fn a_mutable_argument_may_be_static_and_large() {
    let mut x = Tensor::<f32, shape![33, 17]>::from_vec([33, 17], vec![3.0; 561]).unwrap();
    decay_large(&mut x, 0.5).unwrap();
    assert_eq!(x.to_vec(), [1.5; 561]);
}

#[test]
fn an_unknown_axis_of_a_mutable_argument_may_grow() {
    let mut cache = Tensor::<f32, shape![?, 2]>::zeros([0, 2]).unwrap();
    assert_eq!([[1.0, 2.0], [3.0, 4.0]].map(|row| append(&mut cache, &row).unwrap()), [1, 2]);
    assert_eq!(cache, tensor![[1.0, 2.0], [3.0, 4.0]]);
}

#[test]
fn mutable_arguments_may_take_each_others_values() {
    let (mut a, mut b) = (tensor![1, 2, 3], tensor![4, 5, 6]);
    assert_eq!(exchange(&mut a, &mut b), Ok(tensor![1, 2, 3]));
    assert_eq!((a, b), (tensor![6, 5, 4], tensor![1, 2, 3]));
}

#[test]
fn a_small_static_call_allocates_only_its_result() {
    let (a, mut x) = ([[1.0, 2.0, 3.0]; 3], tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(allocations::when_warm(|| assert_eq!(trace(&a, &a), Ok(42.0))), 0);
    assert_eq!(allocations::when_warm(|| assert_eq!(doubled(&x).unwrap()[[1, 2]], 12.0)), 1);
    assert_eq!(allocations::when_warm(|| decay(&mut x, 0.5).unwrap()), 0);
    assert_eq!(x[[1, 0]], 0.5);
}

#[test]
fn mistakes_in_a_graph_or_at_a_call_have_one_clear_error_each() {
    trybuild::TestCases::new().compile_fail("ui-tests/graphs/*.rs");
}
