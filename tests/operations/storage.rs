//! `f16` and `bf16` pass unchanged through every operation that only moves elements.

use crate::Outcome;
use shapewise::half::{bf16, f16};
use shapewise::prelude::*;

macro_rules! moves {
    ($($name:ident $T:ident),*) => {
        graph! {$(
            fn $name(x: $T[?, 4], ids: i32[?]) -> $T[?] {
                let (left, right) = split(x, 2, axis = -1);
                let (even, odd) = dynamic_partition(x, ids % 2, 2);
                concat([
                    reshape(tile(transpose(left), [1, 2]), [-1]),
                    reshape(pad(reverse(right, 0), [[1, 0], [0, 2]], 1.5), [-1]),
                    reshape(stack([tril(x), triu(x, 1), ones_like(x)], -1), [-1]),
                    reshape(dynamic_stitch([ids * 2], [x]), [-1]),
                    reshape(concat([odd, even, gather(x, ids), repeat(x, ids)]), [-1]),
                    reshape(take_along_axis(x, expand_dims(ids, 1), 1), [-1]),
                    reshape(resize(x, [2, 7], method = nearest), [-1]),
                    gather_nd(x, stack([ids, ids], 1)),
                    boolean_mask(unstack(x, 1).3, ids > 0),
                    select(ids == 1, x[.., 0], x[.., -1]),
                ])
            }
        )*}
    };
}
moves!(move_f32 f32, move_f16 f16, move_bf16 bf16);

#[test]
fn halves_move_as_floats_do() -> Outcome {
    let mut elements: Vec<f32> = (0..12u8).map(|i| f32::from(i) / 2.0 - 2.0).collect();
    (elements[0], elements[6], elements[11]) = (-0.0, f32::NEG_INFINITY, f32::NAN);
    let ids = [2, 0, 1];
    let x: Tensor<f32, shape![?, 4]> = Tensor::from_vec([3, 4], elements)?;
    let expected = crate::text(&move_f32(&x, &ids)?);

    let halves = move_f16(&x.view().mapv(f16::from_f32), &ids)?;
    assert_eq!(format!("{:?}", halves.view().mapv(f16::to_f32).to_vec()), expected);
    let brains = move_bf16(&x.view().mapv(bf16::from_f32), &ids)?;
    assert_eq!(format!("{:?}", brains.view().mapv(bf16::to_f32).to_vec()), expected);
    Ok(())
}
