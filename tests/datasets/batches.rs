//! Batches, and what their types know.

use crate::{all, drain, numbers, sample};
use shapewise::ErrorKind;
use shapewise::prelude::*;

#[derive(Example)]
struct Image {
    image: Bytes,
    label: Tensor<i64, shape![?]>,
    height: i64,
}

fn images() -> Dataset<Image> {
    Dataset::tfrecord(sample("images.tfrecord")).unwrap().parse()
}

fn lengths<N: Dim>(batches: Dataset<Tensor<i64, (N,)>>) -> Vec<usize> {
    all(batches.map(|batch| batch.len()))
}

#[test]
fn only_an_exact_batch_has_a_static_size() {
    let exact: Dataset<Tensor<i64, (U32,)>> = numbers(70).batch_exact::<U32>();
    assert_eq!(exact.element_shape().to_string(), "(32,)");
    assert_eq!(lengths(exact), [32, 32]);
    for (batches, expected) in [
        (numbers(70).batch(32), &[32, 32, 6][..]),
        (numbers(70).batch_with(32, false), &[32, 32, 6]),
        (numbers(70).batch_with(32, true), &[32, 32]),
        (numbers(64).batch(32), &[32, 32]),
        (numbers(0).batch(32), &[]),
        (numbers(3).batch(usize::MAX), &[3]),
    ] {
        assert_eq!(batches.element_shape().as_list(), [None]);
        assert_eq!(lengths(batches), expected);
    }
}

#[test]
fn shapes_are_known_without_reading() {
    let unread = numbers(1).map(|_| -> (Tensor<f32, shape![?, 3]>, i64) { panic!("read") });
    let shapes = unread.shuffle(4, 0).batch_exact::<U32>().prefetch(2).element_shape();
    assert_eq!(shapes.to_string(), "((32, ?, 3), (32,))");
    assert_eq!(shapes.1.as_list(), [Some(32)]);
    assert_eq!(
        images().element_shape().to_string(),
        r#"{"image": (?,), "label": (?,), "height": ()}"#
    );
}

#[test]
fn each_kind_of_element_stacks() {
    let element = |i: i64| {
        (tensor![[i], [-i]], (i as usize, i == 1), Bytes::from([i as u8; 2]), i.to_string())
    };
    let (tensors, (sizes, flags), bytes, names) = all(numbers(2).map(element).batch(2)).remove(0);
    assert_eq!(tensors, tensor![[[0], [0]], [[1], [-1]]]);
    assert_eq!((sizes.to_vec(), flags.to_vec()), (vec![0i64, 1], vec![false, true]));
    assert_eq!(bytes, tensor![[0, 0], [1, 1]]);
    assert_eq!(names, ["0", "1"]);
    assert_eq!(all(numbers(5).batch_exact::<U2>().batch(2)), [tensor![[0, 1], [2, 3]]]);
    assert!(drain(Dataset::from_iter([usize::MAX]).batch(1)).1.is_some());
}

#[test]
fn a_fixed_length_list_keeps_its_static_size() {
    let batches = numbers(3).map(|i| [i, -i]).batch(3);
    assert_eq!(batches.element_shape().to_string(), "(?, 2)");
    assert_eq!(all(batches), [tensor![[0, 0], [1, -1], [2, -2]]]);
}

#[test]
fn unequal_sizes_name_both_records_and_point_to_padding() {
    let error = drain(images().map(|s| (s.height, s.label)).batch(3)).1.unwrap();
    let path = sample("images.tfrecord").display().to_string();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert_eq!(
        error.to_string().replace(&path, "F"),
        "record 1 (from 0) of `F`: `batch` needs equal sizes, but its `.1` has the shape [2] where \
         record 0 (from 0) of `F` has [1]; use `padded_batch` to pad them"
    );
    let transposed = [[2, 3], [3, 2]].map(Tensor::<u8, shape![?, ?]>::zeros);
    assert!(drain(Dataset::from_iter(transposed).batch(2)).1.is_some());
}

#[test]
fn padding_fills_the_end_of_each_axis() {
    let value = |[i, j, k]: [usize; 3]| (1 + 100 * i + 10 * j + k) as i32;
    let shapes: Vec<_> = (0..27).map(|n| [n / 9, n / 3 % 3, n % 3]).collect();
    for size in [1, 2, 4, 5, 27] {
        let tensors = Dataset::from_iter(shapes.clone());
        let tensors = tensors.map(move |shape| Tensor::<_, shape![?, ?, ?]>::from_fn(shape, value));
        for (batch, shapes) in
            all(tensors.padded_batch_with(size, -1)).iter().zip(shapes.chunks(size))
        {
            let most = |axis: usize| shapes.iter().map(|shape| shape[axis]).max().unwrap();
            let expected = |[n, i, j, k]: [usize; 4]| {
                let inside = [i, j, k].iter().zip(shapes[n]).all(|(&at, size)| at < size);
                if inside { value([i, j, k]) } else { -1 }
            };
            let shape = [shapes.len(), most(0), most(1), most(2)];
            assert_eq!(*batch, Tensor::<_, shape![?, ?, ?, ?]>::from_fn(shape, expected).unwrap());
        }
    }
}

#[test]
fn padding_keeps_static_sizes_and_is_zero_by_default() {
    let element =
        |n: i64| Ok((Tensor::<_, shape![?, 2]>::fill([n as usize, 2], 1u8)?, vec![n; n as usize]));
    let batches = numbers(2).map(element).padded_batch(2);
    assert_eq!(batches.element_shape().to_string(), "((?, ?, 2), (?, ?))");
    let (pairs, lists) = all(batches).remove(0);
    assert_eq!(pairs, tensor![[[0, 0]], [[1, 1]]]);
    assert_eq!(lists, tensor![[0], [1]]);
    let (pairs, lists) = all(numbers(2).map(element).padded_batch_with(2, (9, -1))).remove(0);
    assert_eq!((pairs.to_vec(), lists.to_vec()), (vec![9, 9, 1, 1], vec![-1, 1]));
}

#[test]
fn padding_past_the_allocation_limit_is_an_error() {
    let crossed = [[1 << 20, 0], [0, 1 << 20]].map(Tensor::<f32, shape![?, ?]>::zeros);
    let error = drain(Dataset::from_iter(crossed).padded_batch(2)).1.unwrap();
    assert_eq!(error.kind(), ErrorKind::Memory);
}
