//! `linear` with each type of weights, and its gradients.

use crate::quantised::{expand, to_q4, to_q8};
use crate::{Outcome, is_product, noise};
use shapewise::half::bf16;
use shapewise::ndarray::{Array2, s};
use shapewise::prelude::*;

graph! {
    fn apply<W: Weight, T, I, O>(x: f32[T, I], w: W[O, I]) -> f32[T, O] {
        linear(x, w)
    }

    fn in_bf16<T, I, O>(x: f32[T, I], w: bf16[O, I]) -> (f32[T, O], f32[T, O]) {
        (linear(x as bf16, w), linear(x + 0.0, w, autocast = true))
    }

    fn three<B, T, I, O, P>(x: f32[B, T, I], a: q8[O, I], b: q8[P, I], bias: f32[O]) -> _ {
        (linear(x, a, bias), relu(linear(x, b)), linear(x, a[1..]))
    }

    fn of_others(x: f64[2], w: i8[2, 2]) -> (f64[1], f32[2]) {
        (linear(x, [[1.0, 10.0]], [0.5]), linear(x as f32, w))
    }

    fn through<T, I, O>(x: f32[T, I], w: q4[O, I], g: f32[T, O]) -> (f32[T, I], f32[T, O]) {
        let y = linear(x, w);
        (grad(sum(y * g), x), jvp(y, x, x))
    }

    fn by_both<T, I, O>(x: f32[T, I], w: f32[O, I], g: f32[T, O]) -> (f32[T, I], f32[O, I]) {
        grad(sum(linear(x as bf16, w as bf16) * g), (x, w))
    }
}

const SIZES: [[usize; 3]; 7] =
    [[1, 576, 70], [3, 160, 5], [9, 32, 17], [70, 96, 50], [0, 32, 3], [2, 0, 3], [2, 32, 0]];

/// Each block of 32 as whole multiples of its greatest magnitude over 127.
fn to_8_bits(x: &Array2<f32>) -> Array2<f32> {
    let mut x = x.clone();
    for block in x.as_slice_mut().unwrap().chunks_mut(32) {
        let scale = block.iter().fold(0f32, |peak, x| peak.max(x.abs())) / 127.0;
        block.iter_mut().for_each(|x| *x = (*x * (1.0 / scale)).round() * scale);
    }
    x
}

fn to_bf16(x: &Array2<f32>) -> Array2<f32> {
    x.mapv(|x| bf16::from_f32(x).to_f32())
}

#[test]
fn quantised_weights_meet_activations_of_8_bits() -> Outcome {
    for [tokens, inputs, outputs] in SIZES {
        let (x, w) = (noise(tokens, inputs), noise(outputs, inputs));
        let (eight, four) = (to_q8(&w)?, to_q4(&w)?);
        is_product(apply(&x, &eight)?.view(), to_8_bits(&x).view(), expand(&eight)?.view());
        is_product(apply(&x, &four)?.view(), to_8_bits(&x).view(), expand(&four)?.view());
    }
    Ok(())
}

#[test]
fn activations_are_rounded_to_bf16_only_if_the_source_says_so() -> Outcome {
    for [tokens, inputs, outputs] in SIZES.into_iter().chain([[1, 45, 9], [20, 45, 9]]) {
        let (x, wide) = (noise(tokens, inputs), to_bf16(&noise(outputs, inputs)));
        let (by_rows, by_columns) =
            (wide.mapv(bf16::from_f32), wide.t().as_standard_layout().mapv(bf16::from_f32));
        for w in [by_rows.view(), by_columns.t()] {
            is_product(apply(&x, w)?.view(), x.view(), wide.view());
            let (cast, autocast) = in_bf16(&x, w)?;
            is_product(cast.view(), to_bf16(&x).view(), wide.view());
            assert_eq!(cast, autocast);
        }
    }
    Ok(())
}

#[test]
fn linears_of_one_input_give_what_they_give_alone() -> Outcome {
    assert_eq!(explain!(three).matches("matmul:").count(), 2);
    for tokens in [1, 20] {
        let (x, a, b) = (noise(tokens, 128), to_q8(&noise(40, 128))?, to_q8(&noise(7, 128))?);
        let (first, second, third) =
            three(x.view().insert_axis(shapewise::ndarray::Axis(0)), &a, &b, &[0.5; 40])?;
        let [alone, other] = [apply(&x, &a)?.into_array(), apply(&x, &b)?.into_array()];
        assert_eq!(first.view().slice(s![0, .., ..]), &alone + 0.5);
        assert_eq!(second.view().slice(s![0, .., ..]), other.mapv(|y| y.max(0.0)));
        assert_eq!(third.view().slice(s![0, .., ..]), alone.slice(s![.., 1..]));
    }
    Ok(())
}

#[test]
fn a_nan_or_an_infinity_spoils_only_its_own_token() -> Outcome {
    for (tokens, bad) in [(2, f32::NAN), (2, f32::INFINITY), (20, f32::NAN), (20, f32::INFINITY)] {
        let mut x = noise(tokens, 160);
        x[[1, 150]] = bad;
        let y = apply(&x, &to_q4(&noise(9, 160))?)?.into_array();
        assert!(y.indexed_iter().all(|((token, _), y)| y.is_nan() == (token == 1)));
    }
    Ok(())
}

#[test]
fn it_takes_f64_and_i8_too() -> Outcome {
    assert_eq!(
        of_others(&[1.0, 2.0], &[[1, -1], [100, 100]])?,
        (tensor![21.5], tensor![-1.0, 300.0])
    );
    Ok(())
}

#[test]
fn gradients_pass_straight_through_the_rounding() -> Outcome {
    let (x, w, g) = (noise(20, 96), noise(50, 96), noise(20, 50));
    let four = to_q4(&w)?;
    let (by_x, tangent) = through(&x, &four, &g)?;
    is_product(by_x.view(), g.view(), expand(&four)?.view().t());
    is_product(tangent.view(), x.view(), expand(&four)?.view());
    let (by_x, by_w) = by_both(&x, &w, &g)?;
    is_product(by_x.view(), g.view(), to_bf16(&w).t());
    is_product(by_w.view(), g.t(), to_bf16(&x).t());
    Ok(())
}
