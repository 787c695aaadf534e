//! Slices, arrays and views as `&mut` arguments, and lists of points as arguments.

use crate::{allocations, message};
use shapewise::ndarray::{Array2, array, s};
use shapewise::prelude::*;
use std::cell::RefCell;
use std::sync::Mutex;

type Outcome = Result<(), shapewise::Error>;

graph! {
    fn gain<N>(out: &mut f32[N], x: f32[N]) {
        out = x * 0.5;
    }

    fn gain_last<N>(x: f32[N], out: &mut f32[N]) {
        out = x * 0.5;
    }

    fn replace<N>(out: &mut f32[?], x: f32[N]) {
        out = x * 0.5;
    }

    fn mix<N>(out: &mut f32[N], x: f32[N]) {
        out += x;
    }

    fn turn(m: &mut f64[2, 3]) {
        m = reverse(m, 1) + [[0.0], [10.0]];
    }

    fn shift<N, T: Number>(points: &mut T[N, 3], by: T[3]) {
        points += by;
    }

    fn clear(page: &mut u8[40, 50]) {
        page[1] = 0;
    }

    fn pick<N>(out: &mut f32[N], x: f32[N], at: i64) {
        let doubled = x * 2.0;
        let scale = x[at];
        out = doubled * scale;
    }

    fn centre<N>(points: f64[N, 3]) -> f64[3] {
        mean(points, 0)
    }

    fn traces<N>(matrices: i32[N, 2, 2]) -> i32[N] {
        matrices[.., 0, 0] + matrices[.., 1, 1]
    }
}

#[test]
fn any_buffer_takes_a_result() -> Outcome {
    let (x, half) = ([2.0, 4.0, 6.0], [1.0, 2.0, 3.0]);
    let (mut vec, mut fixed, mut long) = (vec![0.0; 3], [0.0; 3], [9.0; 5]);
    let (mut boxed, mut table) = (Box::<[f32]>::from([0.0; 3]), Array2::zeros((3, 3)));
    gain(&mut vec, &x)?;
    gain(&mut fixed, &x)?;
    gain(&mut boxed, &x)?;
    gain(&mut long[1..4], &x)?;
    assert_eq!([&vec[..], &fixed, &boxed], [half; 3]);
    assert_eq!(long, [9.0, 1.0, 2.0, 3.0, 9.0]);
    gain(&mut table.row_mut(0), &x)?;
    mix(&mut table.slice_mut(s![..;-1, 2]), &x)?;
    assert_eq!(table, array![[1.0, 2.0, 9.0], [0.0, 0.0, 4.0], [0.0, 0.0, 2.0]]);
    gain(&mut Vec::<f32>::new(), &[0.0; 0])
}

#[test]
fn a_tensor_with_a_hole_takes_a_result_of_any_size() -> Outcome {
    let mut out = Tensor::from(vec![0.0; 2]);
    for len in [2, 5, 5, 0] {
        replace(&mut out, &vec![2.0; len])?;
        assert_eq!(out.to_vec(), vec![1.0; len]);
    }
    Ok(())
}

#[test]
fn small_and_large_static_shapes_take_any_layout() -> Outcome {
    let expected = [[3.0, 2.0, 1.0], [16.0, 15.0, 14.0]];
    let mut rows = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let mut columns = array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]].reversed_axes();
    let mut stepped = array![[1.0, 0.0, 2.0, 0.0, 3.0], [4.0, 0.0, 5.0, 0.0, 6.0]];
    turn(&mut rows)?;
    turn(&mut columns)?;
    turn(&mut stepped.slice_mut(s![.., ..;2]))?;
    assert_eq!((rows, columns), (expected, expected.to_vec().into()));
    assert_eq!(stepped, array![[3.0, 0.0, 2.0, 0.0, 1.0], [16.0, 0.0, 15.0, 0.0, 14.0]]);

    let (mut page, mut sideways) = (vec![[1; 50]; 40], Array2::ones((50, 40)));
    clear(&mut page)?;
    clear(&mut sideways.view_mut().reversed_axes())?;
    assert_eq!(sideways.t(), Array2::from(page.clone()));
    assert_eq!(page[..3], [[1; 50], [0; 50], [1; 50]]);
    Ok(())
}

#[test]
fn a_buffer_of_the_wrong_size_is_an_error_and_is_unchanged() {
    let (mut short, mut tall) = (vec![7.0; 2], Array2::ones((3, 2)));
    assert!(message(gain(&mut short, &[1.0; 3])).contains("but they are 2 and 3"));
    assert!(message(turn(&mut tall)).contains("needs axis 0 of `m` to be 2, but it is 3"));
    assert!(message(clear(&mut vec![[1; 50]; 39])).contains("to be 40, but it is 39"));
    let mut out = vec![7.0; 1000];
    assert!(pick(&mut out, &[1.0; 1000], 1000).is_err());
    assert!(short == [7.0; 2] && tall.sum() == 6.0 && out == [7.0; 1000]);
}

#[test]
fn a_mutable_reference_is_reborrowed_and_an_owner_is_looked_through() -> Outcome {
    fn twice(out: &mut Tensor<f32, shape![1]>) -> Outcome {
        mix(out, &[1.0])?;
        mix(out, &[1.0])
    }
    let (cell, lock) = (RefCell::new(tensor![0.0]), Mutex::new(Box::new(tensor![0.0])));
    twice(&mut cell.borrow_mut())?;
    mix(&mut cell.borrow_mut(), &[1.0])?;
    mix(&mut lock.lock().unwrap(), &[1.0])?;
    assert_eq!((cell.borrow()[0], lock.lock().unwrap()[0]), (3.0, 1.0));
    Ok(())
}

#[test]
fn an_audio_callback_neither_allocates_nor_has_a_temporary() {
    let (x, mut out) = (vec![1.0; 1 << 20], vec![0.0; 1 << 20]);
    let mut callback = |len| {
        gain_last(&x[..len], &mut out[..len]).unwrap();
        gain(&mut out[..len], &x[..len]).and_then(|()| mix(&mut out[..len], &x[..len])).unwrap();
    };
    assert!(allocations::of_cold(|| callback(x.len())).largest < size_of_val(&x[..]));
    assert_eq!(allocations::when_warm(|| callback(512)), 0);
    assert!(out.iter().all(|&sample| sample == 1.5));
}

#[test]
fn a_list_of_points_is_a_matrix() -> Outcome {
    let mut points = vec![[1.0, 2.0, 3.0], [3.0, 4.0, 7.0]];
    assert_eq!(centre(&points)?, [2.0, 3.0, 5.0]);
    shift(&mut points[1..], &[1.0, 0.0, -1.0])?;
    assert_eq!(centre(&points[1..])?, [4.0, 4.0, 6.0]);
    assert_eq!(traces(&vec![[[1, 2], [3, 4]]; 2])?, [5, 5]);
    Ok(())
}
