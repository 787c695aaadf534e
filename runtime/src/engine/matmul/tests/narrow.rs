//! Weights that are stored narrow give the same bits as if they had been widened first.

use super::super::{matmul_dequantising, matmul_widening};
use super::kernels::{CASES, batch};
use super::{SITE, computed, elements, noise, out};
use crate::Element;
use crate::element::BLOCK;
use crate::engine::cpu::for_each_level;
use crate::engine::math::{Narrow, widen};
use crate::engine::threads::in_pool;
use crate::engine::{Array, Axis, Out, bf16, f16, q4, q8, quantise};

fn check<W: Narrow + Element>(narrow: impl Fn(f32) -> W, wide: impl Fn(W) -> f32) {
    let stored = |len: usize| -> (Vec<W>, Vec<f32>) {
        noise(len).into_iter().map(&narrow).map(|w| (w, wide(w))).unzip()
    };
    for (method, [items, m, k, n], transposed) in CASES {
        let ((x, wide_x), (y, wide_y)) = (stored(items * m * k), stored(items * k * n));
        let (a, wide_a) = (batch(&x, [items, m, k], false), batch(&wide_x, [items, m, k], false));
        let (b, wide_b) =
            (batch(&y, [items, k, n], transposed), batch(&wide_y, [items, k, n], transposed));
        let compare = || {
            let (expected, result) =
                (computed::<f32>(&wide_a, &wide_b, 1, 1), || out::<f32>(&[items, m, n]));
            let right = matmul_widening::<W, false>(&wide_a, &b, 1, 1, result(), SITE).unwrap();
            let left = matmul_widening::<W, true>(&a, &wide_b, 1, 1, result(), SITE).unwrap();
            assert!(elements::<f32>(&right) == expected, "{method:?}");
            assert!(elements::<f32>(&left) == expected, "{method:?}");
        };
        in_pool(1, || for_each_level(compare));
        in_pool(16, compare);
    }
}

#[test]
fn narrow_weights_give_the_bits_of_widened_ones() {
    check(bf16::from_f32, bf16::to_f32);
    check(f16::from_f32, f16::to_f32);
    check(|x| (x * 127.0) as i8, f32::from);
}

fn check_quantised<Q: Narrow>() {
    for (m, rows, blocks) in [(1, 40, 3), (3, 7, 1), (20, 67, 21), (60, 33, 2)] {
        let (columns, values) = (blocks * BLOCK, noise(rows * blocks * BLOCK));
        let stored = [rows, Q::DTYPE.stored_size(columns)].map(|size| size as i64);
        let room = Out::temporary(Q::DTYPE, &stored, SITE).unwrap();
        let w = quantise::<Q>(&Array::from_slice(&values, &[rows, columns]), room, SITE).unwrap();
        let wide = widen::<Q>(&w, out::<f32>(&[rows, columns]), SITE).unwrap();
        for (order, k, n) in [([0, 1], rows, columns), ([1, 0], columns, rows)] {
            let (x, b) = (noise(m * k), wide.view(&[], &order.map(Axis::Whole)));
            let a = Array::from_slice(&x, &[m, k]);
            for_each_level(|| {
                let product =
                    matmul_dequantising::<Q>(&a, &w, order[0] == 1, out::<f32>(&[m, n]), SITE);
                assert!(elements::<f32>(&product.unwrap()) == computed::<f32>(&a, &b, 0, 1));
            });
        }
    }
}

#[test]
fn quantised_weights_give_the_bits_of_widened_ones() {
    check_quantised::<q8>();
    check_quantised::<q4>();
}
