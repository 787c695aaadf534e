//! Both kernels against a plain loop in `f64`.

use super::attention;
use crate::engine::cpu::for_each_level;
use crate::engine::matmul::tests::{SITE, elements, noise, out};
use crate::engine::threads::in_pool;
use crate::engine::{Array, Axis};

/// Items, heads in a group, tokens, keys, and the lengths of a key and of a value.
type Sizes = [usize; 6];

fn computed(
    [items, group, tokens, keys, depth, width]: Sizes,
    [q, k, v]: [&[f32]; 3],
    is_causal: bool,
) -> Vec<f32> {
    let axes = [Axis::Whole(1), Axis::Repeat(group as i64), Axis::Whole(0), Axis::Whole(2)];
    let k = Array::from_slice(k, &[keys, items, depth]).view(&[], &axes);
    let v = Array::from_slice(v, &[keys, items, width]).view(&[], &axes);
    let (q, room) = (
        Array::from_slice(q, &[items, group, tokens, depth]),
        out::<f32>(&[items, group, tokens, width]),
    );
    elements(
        &attention(
            &q,
            &k,
            &v,
            &Array::scalar(&true),
            &Array::scalar(&0f32),
            1.5,
            is_causal,
            room,
            SITE,
        )
        .unwrap(),
    )
}

fn expected(
    [items, group, tokens, keys, depth, width]: Sizes,
    [q, k, v]: [&[f32]; 3],
    is_causal: bool,
) -> Vec<f64> {
    let row = |row: usize| -> Vec<f64> {
        let (item, token) = (row / tokens / group, row % tokens);
        let seen = if is_causal { (keys + token + 1).saturating_sub(tokens) } else { keys };
        let term =
            |key, i| f64::from(q[row * depth + i]) * f64::from(k[(key * items + item) * depth + i]);
        let weights: Vec<_> = (0..seen)
            .map(|key| (1.5 * (0..depth).map(|i| term(key, i)).sum::<f64>()).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        let term =
            |key: usize, i| weights[key] / total * f64::from(v[(key * items + item) * width + i]);
        (0..width).map(|i| (0..seen).map(|key| term(key, i)).sum()).collect()
    };
    (0..items * group * tokens).flat_map(row).collect()
}

#[test]
fn each_kernel_matches_a_plain_loop() {
    for sizes @ [items, group, tokens, keys, depth, width] in [
        [3, 3, 1, 1, 64, 64],
        [2, 7, 1, 301, 21, 80],
        [2, 1, 1, 70, 16, 16],
        [1, 9, 1, 70, 16, 16],
        [2, 3, 50, 50, 64, 64],
        [1, 1, 130, 231, 5, 19],
        [2, 2, 9, 4, 17, 1],
        [1, 2, 3, 5, 0, 2],
    ] {
        let (q, mut k, mut v) = (
            noise(items * group * tokens * depth),
            noise(items * keys * depth),
            noise(items * keys * width),
        );
        k.reverse();
        for (is_causal, is_spoilt) in [(false, false), (true, false), (true, true)] {
            if is_spoilt {
                v[keys / 2 * items * width] = f32::NAN;
                k.last_mut().into_iter().for_each(|last| *last = f32::NAN);
            }
            let (operands, bits) = ([&q[..], &k, &v], |x: Vec<f32>| {
                x.into_iter().map(f32::to_bits).collect::<Vec<_>>()
            });
            let exact = expected(sizes, operands, is_causal);
            for_each_level(|| {
                for (found, exact) in computed(sizes, operands, is_causal).into_iter().zip(&exact) {
                    let is_near = (f64::from(found) - exact).abs() < 2e-5;
                    assert!(
                        is_near || found.is_nan() && exact.is_nan(),
                        "{sizes:?}: {found} is not {exact}"
                    );
                }
            });
            let on = |threads| in_pool(threads, || bits(computed(sizes, operands, is_causal)));
            assert!(on(1) == on(5));
        }
    }
}

#[test]
fn masks_and_biases_match_a_plain_loop() {
    let (items, depth) = (2, 16);
    for [tokens, keys] in [[1, 150], [5, 7], [70, 200]] {
        let (q, k) = (noise(items * tokens * depth), noise(items * keys * depth + 1).split_off(1));
        let is_shown = |item: usize, key: usize| key % 7 != item && key < keys - 3 * item;
        let mask = Vec::from_iter((0..items * keys).map(|at| is_shown(at / keys, at % keys)));
        // A bias for each key that hides some, one for each score that hides the future, and one that hides all.
        type Bias<'a> = &'a dyn Fn(usize, usize, usize) -> f32;
        let biases: [(usize, Bias<'_>); 3] = [
            (1, &|item, _, key| if is_shown(item, key) { key as f32 / 99.0 } else { f32::MIN }),
            (tokens, &|_, row, key| if key <= row { -0.1 * key as f32 } else { f32::MIN }),
            (1, &|_, _, _| f32::MIN),
        ];
        for ((rows, bias), is_masked, is_spoilt) in biases
            .into_iter()
            .flat_map(|bias| [(bias, false, false), (bias, false, true), (bias, true, true)])
        {
            // A mask keeps this key's NaN from the results, but a bias does not.
            let mut v = noise(items * keys * depth);
            *v.last_mut().unwrap() = if is_spoilt { f32::NAN } else { 1.0 };
            let exact = |at: usize| {
                let (item, token) = (at / depth / tokens, at / depth % tokens);
                let score = |key: usize| {
                    let term = |i| {
                        f64::from(q[at / depth * depth + i] * k[(item * keys + key) * depth + i])
                    };
                    (0..depth).map(term).sum::<f64>() / 2.0
                        + f64::from(bias(item, token % rows, key))
                };
                let seen = || (0..keys).filter(move |&key| !is_masked || is_shown(item, key));
                let peak = seen().map(score).fold(f64::MIN, f64::max);
                let weights = seen().map(|key| {
                    ((score(key) - peak).exp(), v[(item * keys + key) * depth + at % depth])
                });
                let (total, sum) = weights
                    .fold((0.0, 0.0), |(total, sum), (w, v)| (total + w, sum + w * f64::from(v)));
                sum / total
            };
            let exact = Vec::from_iter((0..q.len()).map(exact));
            let bias = Vec::from_iter(
                (0..items * rows * keys)
                    .map(|at| bias(at / keys / rows, at / keys % rows, at % keys)),
            );
            let bias = Array::from_slice(&bias, &[items, rows, keys]);
            let mask = if is_masked {
                Array::from_slice(&mask, &[items, 1, keys])
            } else {
                Array::scalar(&true)
            };
            let [q, k, v] = [&q, &k, &v]
                .map(|x| Array::from_slice(x, &[items, x.len() / items / depth, depth]));
            for_each_level(|| {
                let found =
                    attention(&q, &k, &v, &mask, &bias, 0.5, false, out::<f32>(q.shape()), SITE);
                for (found, exact) in elements::<f32>(&found.unwrap()).into_iter().zip(&exact) {
                    let is_near = (f64::from(found) - exact).abs() < 2e-5;
                    assert!(
                        is_near || found.is_nan() && exact.is_nan(),
                        "{tokens}, {rows}: {found} is not {exact}"
                    );
                }
            });
        }
    }
}
