//! Calling a function with `..S` from Rust.

use shapewise::ndarray::{Array, Array3};
use shapewise::nn::{BatchNorm, Embedding, Linear};
use shapewise::prelude::*;
use shapewise::{Element, Error, ErrorKind, Shape};

#[track_caller]
fn is<T: Element, S: Shape>(tensor: Tensor<T, S>, shape: &str, elements: &[T]) {
    assert_eq!((&*tensor.get_shape().to_string(), tensor.as_slice()), (shape, elements));
}

fn counting(shape: [usize; 3]) -> Array3<f32> {
    Array::from_iter((0..shape.iter().product()).map(|i: usize| i as f32))
        .into_shape_with_order(shape)
        .unwrap()
}

graph! {
    fn doubled<T: Float, ..S>(x: T[..S]) -> T[..S] {
        2.0 * x
    }

    fn added<..S>(x: f32[..S], y: f32[..S]) -> f32[..S] {
        x + y
    }

    fn totals<..S, D>(x: f32[..S, D]) -> _ {
        (sum(x, -1), sum(x), reshape(x, [-1]))
    }
}

#[test]
fn a_result_keeps_the_static_sizes() -> Result<(), Error> {
    is(doubled(&Tensor::scalar(1.0f64))?, "()", &[2.0]);
    is(doubled(&[1.0f32, 2.0])?, "(2,)", &[2.0, 4.0]);
    is(doubled(&[[[[[[[[1.0f32]]]]]]]; 2])?, "(2, 1, 1, 1, 1, 1, 1, 1)", &[2.0, 2.0]);
    is(doubled(counting([1, 2, 2]).t())?, "(?, ?, ?)", &[0.0, 4.0, 2.0, 6.0]);
    assert_eq!(doubled(&counting([2, 0, 3]))?.shape(), [2, 0, 3]);

    let wide: Tensor<f32, shape![?, 2]> = Tensor::fill([1, 2], 1.0)?;
    let tall: Tensor<f32, shape![1, ?]> = Tensor::fill([1, 2], 2.0)?;
    is(added(&wide, &tall)?, "(1, 2)", &[3.0, 3.0]);

    let (rows, whole, flat) = totals(&[[[1.0, 2.0]], [[3.0, 4.0]]])?;
    is(rows, "(2, 1)", &[3.0, 7.0]);
    is(whole, "()", &[10.0]);
    is(flat, "(?,)", &[1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn it_is_explained_for_one_axis_and_the_first_type() {
    let plan = explain!(doubled);
    assert!(plan.starts_with("`doubled::<f32>`") && plan.contains("f32[S[0]]"), "{plan}");
}

#[test]
fn axes_that_merge_to_one_size_must_still_agree() {
    let error = added(&counting([1, 2, 3]), &counting([1, 3, 2])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(
        error.to_string().contains("axis 1 of `x` to equal axis 1 of `y`, but they are 2 and 3"),
        "{error}"
    );
}

#[test]
fn layers_take_any_rank() -> Result<(), Error> {
    let linear = Linear { weight: tensor![[1.0, 10.0]], bias: tensor![0.5] };
    is(linear.forward(&[1.0, 2.0])?, "(1,)", &[21.5]);
    is(linear.forward(&counting([2, 1, 2]))?, "(?, ?, 1)", &[10.5, 32.5]);
    let error = linear.forward(&counting([2, 2, 3])).unwrap_err().to_string();
    assert!(error.contains("axis -1 of `x`"), "{error}");

    let table = Embedding { weight: tensor![[1.0, 2.0], [3.0, 4.0]] };
    is(table.forward(&[[1], [0]])?, "(2, 1, 2)", &[3.0, 4.0, 1.0, 2.0]);

    // The one channel has the mean 2 and the variance 1.
    let mut norm = BatchNorm::<U1>::init()?;
    let y = norm.train(&[[[[1.0, 3.0], [3.0, 1.0]]]])?;
    assert_eq!(y.get_shape().to_string(), "(1, 1, 2, 2)");
    assert!(y.as_slice().iter().zip([-1.0, 1.0, 1.0, -1.0]).all(|(a, b)| (a - b).abs() < 1e-4));
    assert!((norm.running_mean.item() - 0.2).abs() < 1e-6);
    Ok(())
}

/// Each of these would give another result if its axes were merged.
#[test]
fn a_function_that_sees_its_axes_has_a_body_for_each_rank() -> Result<(), Error> {
    graph! {
        fn ranked<..S>(x: f32[..S]) -> f32[..S] {
            x + rank(x) as f32
        }

        fn running<..S>(x: f32[..S]) -> f32[..S] {
            cumsum(x, -1)
        }

        fn through_a_call<..S>(x: f32[..S]) -> f32[..S] {
            -running(x)
        }

        fn less_first<..S>(x: f32[..S]) -> f32[..S] {
            x - x[0]
        }

        fn rows<..S>(x: f32[..S]) -> i64 {
            let mut count = 0;
            for _ in relu(x) {
                count += 1;
            }
            count
        }

        fn not_two<..S>(x: f32[..S]) -> f32 {
            sum(zeros([2 * (rank(x) - 2) * (rank(x) - 2) - 1]))
        }

        fn halve<..S>(x: &mut f32[..S], all: Vec<f32[..S]>) -> f32[?, ..S] {
            x /= 2.0;
            stack(all)
        }
    }
    let x = [[1.0, 2.0], [3.0, 4.0]];
    is(ranked(&Tensor::scalar(1.0))?, "()", &[1.0]);
    is(ranked(&x)?, "(2, 2)", &[3.0, 4.0, 5.0, 6.0]);
    is(running(&x)?, "(2, 2)", &[1.0, 3.0, 3.0, 7.0]);
    is(through_a_call(&x)?, "(2, 2)", &[-1.0, -3.0, -3.0, -7.0]);
    is(less_first(&x)?, "(2, 2)", &[0.0, 0.0, 2.0, 2.0]);
    assert_eq!(rows(&counting([2, 3, 4]))?, 2);
    assert_eq!(not_two(&[1.0])?, 0.0);
    assert_eq!(not_two(&x).unwrap_err().kind(), ErrorKind::Shape);

    let mut lent = tensor![[2.0, 4.0]];
    is(halve(&mut lent, &vec![tensor![[5.0, 6.0]]])?, "(?, 1, 2)", &[5.0, 6.0]);
    assert_eq!(halve(&mut lent, &Vec::<Tensor<f32, shape![1, 2]>>::new())?.shape(), [0, 1, 2]);
    assert_eq!(lent, tensor![[0.5, 1.0]]);
    Ok(())
}
