//! Both kernels on each set of instructions that this CPU has, against sums in `f64`.

use super::dot::{self, Dot};
use super::entry::Call;
use super::outputs::Output;
use crate::element::BLOCK;
use crate::engine::cpu::baseline;
use crate::engine::math::Narrow;
use crate::engine::matmul::tests::{SITE, noise};
use crate::engine::threads::in_pool;
use crate::engine::{DType, bf16, f16, q4, q8};

/// Some stored rows with every code in use, and the elements that they stand for.
fn weights(dtype: DType, len: usize) -> (Vec<u16>, Vec<f64>) {
    let values = noise(len);
    if dtype == DType::BF16 {
        let rounded = values.into_iter().map(bf16::from_f32);
        return rounded.map(|x| (x.to_bits(), x.to_f64())).unzip();
    }
    let (mut words, mut elements) = (Vec::new(), Vec::new());
    for block in values.chunks(BLOCK) {
        let (scale, bytes) =
            (f16::from_f32(block[0] / 8.0), block.iter().map(|x| (x * 1e4) as i32 as u8));
        let bytes: Vec<u8> = bytes.take(dtype.block_bytes() - 2).collect();
        let code = |at: usize| match dtype {
            DType::Q8 => f64::from(bytes[at] as i8),
            _ if at < 16 => f64::from(bytes[at] % 16) - 8.0,
            _ => f64::from(bytes[at - 16] / 16) - 8.0,
        };
        elements.extend((0..BLOCK).map(|at| code(at) * scale.to_f64()));
        words.push(scale.to_bits());
        words.extend(bytes.as_chunks().0.iter().map(|&pair| u16::from_ne_bytes(pair)));
    }
    (words, elements)
}

fn rounded(dtype: DType, x: &[f32]) -> Vec<f64> {
    let block = |block: &[f32]| -> Vec<f64> {
        let scale = block.iter().fold(0f32, |peak, x| peak.max(x.abs())) / 127.0;
        let round = |&x: &f32| match dtype {
            DType::BF16 => bf16::from_f32(x).to_f64(),
            _ => f64::from((x * (1.0 / scale)).round()) * f64::from(scale),
        };
        block.iter().map(round).collect()
    };
    x.chunks(BLOCK).flat_map(block).collect()
}

fn check<W: Narrow>(dot: impl Dot) {
    // Tokens, blocks, and the rows of two matrices.
    for (tokens, blocks, rows) in [
        (1, 1, [3, 1]),
        (1, 18, [37, 16]),
        (2, 7, [5, 0]),
        (3, 4, [16, 49]),
        (7, 3, [33, 2]),
        (16, 2, [16, 32]),
        (83, 5, [19, 40]),
        (1, 48, [300, 70]),
    ] {
        let depth = blocks * BLOCK;
        let mut x = noise(tokens * depth);
        x.reverse();
        let (stored, elements) = weights(W::DTYPE, (rows[0] + rows[1]) * depth);
        let stride = blocks * W::DTYPE.block_bytes();
        let computed = |threads: usize| {
            in_pool(threads, || {
                let mut results = rows.map(|rows| vec![f32::NAN; tokens * rows]);
                let outputs = [0, 1].map(|at| Output {
                    weights: stored.as_ptr().wrapping_byte_add(at * rows[0] * stride).cast(),
                    stride: stride as isize,
                    rows: rows[at],
                    result: results[at].as_mut_ptr(),
                });
                let call = Call { x: &x, depth, outputs: &outputs, site: SITE };
                // SAFETY: each output has its rows of `W`s, and room for its results.
                unsafe { call.run::<W>(dot) }.unwrap().then_some(results)
            })
        };
        let Some(results) = computed(1) else {
            assert!(W::DTYPE == DType::BF16 && tokens > 2 && !dot.has_bf16());
            continue;
        };
        assert!(computed(3).as_ref() == Some(&results));
        let (x, mut matrix) = (rounded(W::DTYPE, &x), elements.chunks(depth));
        for (results, rows) in results.iter().zip(rows) {
            for (row, w) in matrix.by_ref().take(rows).enumerate() {
                for (token, x) in x.chunks(depth).enumerate() {
                    let terms = || x.iter().zip(w).map(|(x, w)| x * w);
                    let (sum, size) = (terms().sum::<f64>(), terms().map(f64::abs).sum::<f64>());
                    let error = (f64::from(results[token * rows + row]) - sum).abs();
                    assert!(error <= 2e-6 * size, "{:?}: {tokens} by {depth}, row {row}", W::DTYPE);
                }
            }
        }
    }
}

fn check_each_type(dot: impl Dot) {
    check::<q8>(dot);
    check::<q4>(dot);
    check::<bf16>(dot);
}

#[test]
fn each_set_of_instructions_matches_a_plain_loop() {
    check_each_type(dot::Portable(baseline()));
    #[cfg(target_arch = "x86_64")]
    {
        let level = fearless_simd::Level::new();
        level.as_avx2().and_then(dot::Avx2::<false>::new).into_iter().for_each(check_each_type);
        level.as_avx2().and_then(dot::Avx2::<true>::new).into_iter().for_each(check_each_type);
        level.as_avx512().map(dot::Avx512).into_iter().for_each(check_each_type);
    }
    #[cfg(target_arch = "aarch64")]
    dot::Neon::new().into_iter().for_each(check_each_type);
}
