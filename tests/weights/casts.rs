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

macro_rules! convolutions {
    ($($name:ident $ty:ident)*) => {$(
        graph! {
            fn $name<C>(x: f32[1, C, ?, ?], w: $ty[C, C, 3, 3]) -> _ {
                let strided = conv2d(x, w as f32, stride = 2);
                [
                    conv2d(x, w as f32, padding = 1),
                    strided,
                    grad(sum(square(strided)), x),
                    conv2d(x, (w as f32)[.., .., 1..2, 1..2]),
                    conv_transpose2d(x, w as f32, stride = 2),
                    expand_dims(conv1d(x[.., .., 0], w[.., .., 0] as f32), 0),
                ]
            }
        }
    )*};
}
convolutions!(by_f32 f32 by_f16 f16 by_bf16 bf16 by_i8 i8);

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

#[test]
fn convolutions_give_the_bits_of_f32_without_a_copy() -> Outcome {
    let channels = 640;
    let x = noise(channels, 16).into_shape_with_order((1, channels, 4, 4)).unwrap();
    let w = noise(channels, channels * 9).mapv(|w| (w * 100.0).round());
    let w = w.into_shape_with_order((channels, channels, 3, 3)).unwrap();
    let (a, b, c) = (w.mapv(f16::from_f32), w.mapv(bf16::from_f32), w.mapv(|w| w as i8));
    let expected = by_f32(&x, &w)?;
    for (found, largest) in [
        largest_allocation(|| by_f16(&x, &a)),
        largest_allocation(|| by_bf16(&x, &b)),
        largest_allocation(|| by_i8(&x, &c)),
    ] {
        assert!(found? == expected && largest < 2 * w.len(), "{largest} bytes");
    }
    Ok(())
}
