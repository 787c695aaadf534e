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
    elements(&attention(&q, &k, &v, 1.5, is_causal, room, SITE).unwrap())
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
