//! An ndarray argument gives the same results whatever its strides.

use crate::Outcome;
use shapewise::ndarray::{Array3, s};
use shapewise::prelude::*;

graph! {
    fn flat<..S>(x: f32[..S]) -> f32[?] {
        reshape(x, [-1])
    }

    fn results(x: f32[?, ?, ?]) -> f32[?] {
        let ids = range(shape(x)[0]) % 2;
        concat([
            flat(x),
            flat(sum(x, 1)),
            flat(cumsum(x, -1)),
            flat(argmax(x, 0) as f32),
            flat(sort(x, 1)),
            flat(top_k(x, 2).1 as f32),
            flat(gather(x, ids, 2)),
            flat(gather(x, [1])),
            flat(dynamic_partition(x, ids, 2).1),
            flat(unsorted_segment_sum(x, ids, 2)),
            flat(nonzero(x) as f32),
            flat(pad(tril(x), [[0, 1], [1, 0], [2, 2]])),
            flat(max_pool2d(x, 2, padding = 1)),
            flat(matmul(x, swap_axes(x, 1, 2))),
            unique(flat(x)).0,
        ])
    }
}

graph! {
    fn over_rows(x: f32[?, ?, ?]) -> _ {
        (
            gather(x, [[3, 0], [39, 3]], -1),
            sum(x, -1) * 2.0,
            sum(x, 1) * 2.0,
            x - max(x, axis = -1, keepdims = true),
        )
    }
}

#[test]
fn a_large_transposed_argument_is_walked_in_its_own_order() -> Outcome {
    let stored = Array3::from_shape_fn([40, 50, 37], |(a, b, c)| ((a * b + 5 * c) % 23) as f32);
    assert_eq!(over_rows(stored.t())?, over_rows(&stored.t().as_standard_layout())?);
    Ok(())
}

#[test]
fn strides_change_nothing() -> Outcome {
    // Small whole numbers make every sum exact, in any order.
    let stored =
        Array3::from_shape_fn([9, 6, 37], |(a, b, c)| ((a * a + 3 * b + a * c) % 7) as f32);
    let plane = stored.slice(s![.., 2..3, ..]);
    let views = [
        stored.t(),
        stored.slice(s![..;-1, .., ..;-1]),
        stored.slice(s![1.., ..;2, ..;3]),
        plane.broadcast([9, 4, 37]).expect("an axis of size 1"),
    ];
    for view in views {
        assert_eq!(results(view)?, results(&view.as_standard_layout())?);
    }
    Ok(())
}
