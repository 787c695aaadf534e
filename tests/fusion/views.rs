//! Views and concatenations between maps: that they fuse, and change no element.

use crate::matrix;
use shapewise::ndarray::{Axis, concatenate, s, stack};
use shapewise::prelude::*;

graph! {
    fn rotated<T, D>(x: f32[T, 2 * D], cos: f32[T, 2 * D], sin: f32[2 * D]) -> f32[T, 2 * D] {
        let (a, b) = split(x, 2, axis = -1);
        x * cos + concat([-b, a], axis = -1) * sin
    }

    fn overlap<N>(boxes: f32[N, 4]) -> f32[N, N] {
        let (a, b) = (expand_dims(boxes, 1), expand_dims(boxes, 0));
        let sides =
            relu(minimum(a[.., .., 2..], b[.., .., 2..]) - maximum(a[.., .., ..2], b[.., .., ..2]));
        sides[.., .., 0] * sides[.., .., 1]
    }

    fn planes<N, C>(pixels: f32[N, C], mean: f32[C]) -> f32[C, N] {
        transpose(relu(pixels - mean))
    }

    fn woven<N, C>(x: f32[N, C]) -> _ {
        let wide = x as f64;
        (
            stack([x, -x], 2),
            stack([x, -x, x * x], 2),
            stack([x, x, -x, x], 2),
            stack([wide, -wide], 2),
        )
    }
}

fn steps(plan: &str) -> usize {
    ["kernel:", "sweep:", "copy:"].iter().map(|step| plan.matches(step).count()).sum()
}

#[test]
fn halves_that_change_places_are_not_copied() {
    assert_eq!(steps(explain!(rotated)), 1);
    for [rows, half] in [[0, 2], [3, 0], [50, 3], [9, 40]] {
        let [x, cos] = [0, 1].map(|seed| matrix(rows, 2 * half, seed).into_array());
        let sin = matrix(1, 2 * half, 2).into_array().remove_axis(Axis(0));
        let turned = concatenate![Axis(1), -&x.slice(s![.., half..]), x.slice(s![.., ..half])];
        assert_eq!(rotated(&x, &cos, &sin).unwrap().view(), &x * &cos + turned * &sin);
    }
}

#[test]
fn a_map_that_views_divide_is_never_stored() {
    assert_eq!(steps(explain!(overlap)), 1);
    let boxes = matrix(37, 4, 0);
    let side = |i: usize, j: usize, axis: usize| {
        let end = boxes[[i, axis + 2]].min(boxes[[j, axis + 2]]);
        (end - boxes[[i, axis]].max(boxes[[j, axis]])).max(0.0)
    };
    for ((i, j), &area) in overlap(&boxes).unwrap().view().indexed_iter() {
        assert_eq!(area, side(i, j, 0) * side(i, j, 1));
    }
}

#[test]
fn a_returned_view_is_computed_in_its_own_order() {
    assert!(
        explain!(planes).lines().any(|line| line.contains("kernel:") && line.ends_with("[C, N]"))
    );
    let (pixels, mean) = (matrix(500, 3, 0), [0.5, -1.0, 0.0]);
    for ((channel, pixel), &value) in planes(&pixels, &mean).unwrap().view().indexed_iter() {
        assert_eq!(value, (pixels[[pixel, channel]] - mean[channel]).max(0.0));
    }
}

#[test]
fn arrays_stack_along_a_new_last_axis() {
    for [rows, cols] in [[0, 3], [5, 7], [300, 41]] {
        let x = matrix(rows, cols, 0).into_array();
        let (two, three, four, wide) = woven(&x).unwrap();
        assert_eq!(two.view(), stack![Axis(2), x, -&x]);
        assert_eq!(three.view(), stack![Axis(2), x, -&x, &x * &x]);
        assert_eq!(four.view(), stack![Axis(2), x, x, -&x, x]);
        assert_eq!(wide.view(), two.view().mapv(f64::from));
    }
}
