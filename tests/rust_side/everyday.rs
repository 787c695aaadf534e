//! What a tensor can do outside a graph.

use crate::message;
use shapewise::ndarray::{Axis, array, s};
use shapewise::prelude::*;

#[test]
fn operators_work_on_each_element() {
    let (a, b) = (tensor![[1.0f64, 2.0], [3.0, 4.0]], tensor![[8.0, 4.0], [2.0, 1.0]]);
    assert_eq!(&a + &b, [[9.0, 6.0], [5.0, 5.0]]);
    assert_eq!(&a - b.clone(), [[-7.0, -2.0], [1.0, 3.0]]);
    assert_eq!(a.clone() * &b, [[8.0, 8.0], [6.0, 4.0]]);
    assert_eq!(a.clone() / b.clone(), [[0.125, 0.5], [1.5, 4.0]]);
    assert_eq!(-&a * 2.0 + 1.0, [[-1.0, -3.0], [-5.0, -7.0]]);
    assert_eq!(1.0 - 8.0 / &b, [[0.0, -1.0], [-3.0, -7.0]]);
    let mut counts = tensor![7i32, -7];
    counts /= 2;
    counts -= &tensor![1, 1];
    assert_eq!(-counts, [-2, 4]);

    let memory = a.as_ptr();
    assert_eq!((a + &b).as_ptr(), memory);
}

#[test]
fn generic_code_has_the_operators() {
    fn midpoint<T: Float, S: shapewise::Shape>(a: &Tensor<T, S>, b: &Tensor<T, S>) -> Tensor<T, S> {
        (a + b) * T::from(0.5)
    }
    assert_eq!(midpoint(&tensor![1.0f32], &tensor![2.0]), [1.5]);
}

#[test]
#[should_panic = "`+` needs tensors of one shape, but they are [2, 3] and [3, 2]"]
fn an_operator_checks_dyn_sizes() {
    let zeros = |shape| Tensor::<f32, shape![?, ?]>::zeros(shape).unwrap();
    let _ = zeros([2, 3]) + zeros([3, 2]);
}

#[test]
fn elements_are_iterated_indexed_and_mapped() {
    let mut t = tensor![[1, 2, 3], [4, 5, 6]];
    assert_eq!((t.get([1, 0]), t.get([0, 3]), t.iter().count()), (Some(&4), None, 6));
    assert_eq!(t.get_mut([0, 3]), None);
    *t.get_mut([1, 2]).unwrap() = 0;
    for x in &mut t {
        *x *= 10;
    }
    assert_eq!(Vec::from_iter(&t), [&10, &20, &30, &40, &50, &0]);
    let is_large: Tensor<bool, shape![2, 3]> = t.map(|x| x > 25);
    assert_eq!(is_large, [[false, false, true], [true, true, false]]);

    let mut vector = Tensor::from_iter(t);
    vector[5] = vector[0] + vector[[1]];
    assert_eq!(vector, [10, 20, 30, 40, 50, 30]);
}

#[test]
fn ndarrays_methods_read_a_tensor() {
    let t = tensor![[1.0, 2.0], [3.0, 5.0]];
    assert_eq!((t.sum(), t.mean(), t.row(1).dot(&t.column(0))), (11.0, Some(2.75), 18.0));
    assert_eq!(t.dot(&tensor![1.0, -1.0]), array![-1.0, -2.0]);
    assert_eq!(t.sum_axis(Axis(0)), array![4.0, 7.0]);
    assert_eq!(t.t().slice(s![0, ..;-1]), array![3.0, 1.0]);
}

#[test]
fn shapes_change_only_if_the_elements_fit() -> Result<(), shapewise::Error> {
    let t = tensor![[1, 2, 3], [4, 5, 6]];
    assert_eq!(t.reshape([3, 2])?, [[1, 2], [3, 4], [5, 6]]);
    assert_eq!(
        message(t.reshape([4, 2])),
        "`reshape` needs 8 elements for the shape [4, 2], but has 6"
    );
    assert!(message(t.reshape([usize::MAX, 2])).contains("too large to address"));
    let wrong = t.clone().into_shape::<shape![?, 2]>([2, 3]);
    assert_eq!(message(wrong), "`into_shape` needs axis 1 to be 2, but it is 3");
    let memory = t.as_ptr();
    assert_eq!(t.into_shape::<shape![6]>([6])?.as_ptr(), memory);
    assert_eq!(Tensor::<u8, shape![?, 2]>::ones([1, 2])?, [[1, 1]]);
    assert_eq!(Tensor::<f32, shape![2]>::default(), [0.0; 2]);
    assert_eq!(Tensor::<f32, shape![?, 3]>::default().shape(), [0, 3]);
    Ok(())
}

#[test]
fn arrays_convert_both_ways() {
    let rows = [[[1, 2], [3, 4], [5, 6]]];
    assert_eq!(<[[[i32; 2]; 3]; 1]>::from(Tensor::from(rows)), rows);
    assert_ne!(Tensor::from(rows).into_dyn(), [[[1, 2, 3], [4, 5, 6]]]);
    let points = vec![[1.0, 2.0], [3.0, 4.0]];
    let memory = points.as_ptr().cast();
    let points: Tensor<f64, shape![?, 2]> = points.into();
    assert_eq!((points.as_ptr(), points[[1, 0]]), (memory, 3.0));
}

#[test]
fn allclose_is_numpys() {
    let t = tensor![1.0f64, 0.0, f64::INFINITY];
    assert!(t.allclose(&[1.000009, 9e-9, f64::INFINITY]));
    for far in [
        [1.00002, 0.0, f64::INFINITY],
        [1.0, 2e-8, f64::INFINITY],
        [1.0, 0.0, -f64::INFINITY],
        [1.0, 0.0, 1e308],
    ] {
        assert!(!t.allclose(&far) && !Tensor::from(far).allclose(&t), "{far:?}");
    }
    assert!(!tensor![f32::NAN].allclose(&[f32::NAN]));
    assert!(
        tensor![1.0f32].allclose_with(&[2.0], 0.5, 0.0)
            && !tensor![2.0f32].allclose_with(&[1.0], 0.5, 0.0)
    );
    assert!(tensor![[1.0, 2.0], [3.0, 4.0]].allclose(array![[1.0, 3.0], [2.0, 4.0]].t()));
    assert!(!tensor![[1.0, 1.0]].allclose(&[[1.0], [1.0]]));
}

#[test]
fn very_small_and_large_numbers_print_with_an_exponent() {
    let t = tensor![1e-30f32, 0.001, 1.0, -2.5e20, f32::NAN];
    assert_eq!(t.to_string(), "[1e-30, 0.001, 1, -2.5e20, NaN]");
    assert_eq!(format!("{t:?}"), "f32[5] [1e-30, 0.001, 1, -2.5e20, NaN]");
    assert_eq!(format!("{:.2} {:e}", tensor![1e-30], tensor![1500.0]), "[0.00] [1.5e3]");
    assert_eq!(tensor![true, false].to_string(), "[true, false]");
}
