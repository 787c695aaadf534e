//! A cast of narrow weights makes no copy, and changes no bit.

use crate::quantised::{expand, to_q8};
use crate::{Outcome, noise};
use shapewise::half::{bf16, f16};
use shapewise::ndarray::Array2;
use shapewise::prelude::*;

macro_rules! uses {
    ($($name:ident $ty:ident)*) => {$(
        graph! {
            fn $name<T, I, O>(x: f32[T, I], w: $ty[O, I], y: f32[T, O], ids: i64[T]) -> _ {
                [
                    matmul(x, transpose(w as f32)),
                    matmul(x, transpose(w) as f32),
                    matmul(y, w as f32),
                    matmul(w as f32, transpose(x)),
                    matmul(transpose(w as f32), transpose(y)),
                    einsum("ti,oi->to", x, w[1..] as f32),
                    gather(w as f32, ids),
                ]
            }
        }
    )*};
}
uses!(of_f32 f32 of_f16 f16 of_bf16 bf16 of_i8 i8);

graph! {
    fn of_q8<T, I, O>(x: f32[T, I], w: q8[O, I], y: f32[T, O]) -> _ {
        (matmul(x, transpose(w as f32)), matmul(y, w as f32))
    }
}

/// The most bytes that `call` asks for at once, when nothing is kept from earlier calls.
fn largest_allocation<R>(call: impl FnOnce() -> R) -> (R, usize) {
    shapewise::release_memory();
    let mut result = None;
    let usage = crate::allocations::of(|| result = Some(call()));
    (result.unwrap(), usage.largest)
}

#[test]
fn each_use_gives_the_bits_of_f32_without_a_copy() -> Outcome {
    let (inputs, outputs) = (1024, 900);
    let w = noise(outputs, inputs).mapv(|w| (w * 100.0).round());
    for tokens in [1, 3, 20] {
        let (x, y, ids) = (noise(tokens, inputs), noise(tokens, outputs), vec![7; tokens]);
        let expected = of_f32(&x, &w, &y, &ids)?;
        let (a, b, c) = (w.mapv(f16::from_f32), w.mapv(bf16::from_f32), w.mapv(|w| w as i8));
        for (found, largest) in [
            largest_allocation(|| of_f16(&x, &a, &y, &ids)),
            largest_allocation(|| of_bf16(&x, &b, &y, &ids)),
            largest_allocation(|| of_i8(&x, &c, &y, &ids)),
        ] {
            assert!(found? == expected && largest < w.len(), "{tokens} tokens, {largest} bytes");
        }

        let eight = to_q8(&w)?;
        let (wide, (found, largest)): (Array2<f32>, _) =
            (expand(&eight)?.into_array(), largest_allocation(|| of_q8(&x, &eight, &y)));
        let (expected, found) = (of_f32(&x, &wide, &y, &ids)?, found?);
        assert!(found.0 == expected[0] && found.1 == expected[2] && largest < w.len());
    }
    Ok(())
}
