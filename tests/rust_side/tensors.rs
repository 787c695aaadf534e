use crate::message;
use shapewise::ErrorKind;
use shapewise::ndarray::{Array2, ArrayD, array, s};
use shapewise::prelude::*;

#[test]
fn literals_have_static_shapes() {
    let t: Tensor<f32, shape![2, 3]> = tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    assert_eq!((t.shape(), t.rank(), t[[1, 2]]), ([2, 3], 2, 6.0));
    assert_eq!(t.get_shape().to_string(), "(2, 3)");
    assert_eq!(tensor![true].get_shape().to_string(), "(1,)");
    assert_eq!(Tensor::scalar(3u8).get_shape().to_string(), "()");
    assert_eq!(tensor![[[[[[[[7, 8]]]]]]]][[0, 0, 0, 0, 0, 0, 0, 1]], 8);
    let empty: Tensor<f32, shape![0]> = tensor![];
    assert!(empty.is_empty());
}

#[test]
fn constructors_check_sizes() {
    type Rows = Tensor<i32, shape![?, 2]>;
    let t = Rows::from_fn([3, 2], |[i, j]| (10 * i + j) as i32).unwrap();
    assert_eq!(t.to_vec(), [0, 1, 10, 11, 20, 21]);
    assert_eq!(t.get_shape().as_list(), [None, Some(2)]);
    assert_eq!(Rows::fill([1, 2], 4).unwrap(), tensor![[4, 4]]);
    assert_eq!(Rows::from_fn([0, 2], |_| unreachable!()).unwrap().shape(), [0, 2]);
    assert_eq!(message(Rows::zeros([2, 3])), "`zeros` needs axis 1 to be 2, but it is 3");
    assert_eq!(
        message(Rows::from_vec([2, 2], vec![1])),
        "`from_vec` needs 4 elements for the shape [2, 2], but has 1"
    );
    for rows in [1 << 40, usize::MAX / 2 + 1, usize::MAX] {
        assert_eq!(Rows::zeros([rows, 2]).unwrap_err().kind(), ErrorKind::Memory);
    }
    assert!(Tensor::<u8, shape![?, ?]>::from_vec([0, usize::MAX], vec![]).is_err());
}

#[test]
fn set_shape_checks_and_keeps_the_memory() {
    let t = tensor![[1, 2], [3, 4]].into_dyn();
    let start = t.as_slice().as_ptr();
    let wrong = t.clone().set_shape::<shape![?, 5]>();
    assert_eq!(message(wrong), "`set_shape` needs axis 1 to be 5, but it is 2");
    assert_eq!(t.clone().set_shape::<shape![4]>().unwrap_err().kind(), ErrorKind::Shape);
    let array = t.set_shape::<shape![?, 2]>().unwrap().into_array();
    assert_eq!(array.as_ptr(), start);
}

#[test]
fn arrays_of_any_layout_convert() {
    type Matrix = Tensor<i32, shape![?, ?]>;
    let whole = || array![[1, 2], [3, 4], [5, 6]];
    let cases: [Array2<i32>; 5] = [
        whole(),
        whole().reversed_axes(),
        whole().slice_move(s![1..2, ..]),
        whole().slice_move(s![..;-1, ..]),
        whole().slice_move(s![2..2, ..]),
    ];
    for array in cases {
        let t = Matrix::try_from(array.clone()).unwrap();
        assert_eq!((t.view(), &t), (array.view(), &Matrix::try_from(&array).unwrap()));
        assert_eq!(t.into_vec(), Vec::from_iter(array));
    }
    assert!(Matrix::try_from(ArrayD::zeros(vec![1; 9]).view()).is_err());
}

#[test]
#[should_panic(expected = "index [0, 2] is outside a tensor of shape [2, 2]")]
fn an_index_cannot_run_into_the_next_row() {
    tensor![[1, 2], [3, 4]][[0, 2]] = 0;
}

#[test]
fn large_tensors_print_abridged() {
    assert_eq!(format!("{:.1}", tensor![[1.0, 2.0], [3.0, 4.0]]), "[[1.0, 2.0],\n [3.0, 4.0]]");
    assert_eq!(format!("{:?}", tensor![1u8, 2]), "u8[2] [1, 2]");
    let large = Tensor::<f32, shape![1000, 1000]>::zeros([1000, 1000]).unwrap();
    assert!(format!("{large} {large:#?}").len() < 2000);
}
