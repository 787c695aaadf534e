//! Results with their channels last, from inputs in either layout, with an epilogue.

use super::methods::check_everywhere;
use super::*;
use crate::engine::conv::{Epilogue, conv2d_channels_last};
use crate::engine::{Axis, Tile};

/// Doubles the sums, and adds a bias for each channel, a residual, and a number for each pixel.
fn kernel(tile: &mut Tile<'_>) {
    tile.map::<0, 0b1000, false, (f32, f32, f32, f32), f32>(4, |_, (sum, bias, old, own)| {
        2.0 * sum + bias + old + own
    })
}

/// `[N, C, H, W]` as `[N, H, W, C]`.
fn pixels<'a>(x: &Array<'a>) -> Array<'a> {
    x.view(&[], &[0, 2, 3, 1].map(Axis::Whole))
}

fn check(case: Case, is_transposed: bool, rng: &mut StdRng) {
    let shapes = [case.x, case.w, case.y().unwrap()];
    let views = shapes.map(|shape| Strided::random(&shape, rng));
    let mut data = views.each_ref().map(|view| noise(view.span));
    let [given, made] = if is_transposed { [2, 0] } else { [0, 2] };
    // Winograd's method computes the tiles around an outlier again, and so writes them twice.
    data[given].iter_mut().step_by(5003).for_each(|x| *x *= 50.0);
    let arrays = [0, 1, 2].map(|i| views[i].over(&data[i]));
    let sums = &case.expected::<f32>(arrays.each_ref())[made];
    let sums = widened::<f64>(&pixels(&Array::from_slice(sums, &shapes[made])));

    let dense = pixels(&arrays[given]).copied(SITE).unwrap();
    let planes = dense.view(&[], &[0, 3, 1, 2].map(Axis::Whole));
    let (x, old) = (if rng.random() { &planes } else { &arrays[given] }, pixels(&arrays[made]));
    let sizes: [usize; 4] = old.shape().try_into().unwrap();
    let (bias, own, olds) = (noise(sizes[3]), noise(sizes[2]), widened::<f32>(&old));
    let finished = |(at, sum): (usize, &f64)| {
        2.0 * sum
            + f64::from(bias[at % sizes[3]])
            + olds[at]
            + f64::from(own[at / sizes[3] % sizes[2]])
    };
    let finished = Vec::from_iter(sums.iter().enumerate().map(finished));
    let operands =
        &[&Array::from_slice(&bias, &[sizes[3]]), &old, &Array::from_slice(&own, &[sizes[2], 1])];
    let (epilogue, expected) = if rng.random_bool(0.7) {
        (Some(Epilogue { kernel, operands }), finished)
    } else {
        (None, sums)
    };
    let run = || {
        let (w, out) = (Filters::plain(&arrays[1]), out::<f32>(&sizes));
        widened::<f32>(
            &conv2d_channels_last(x, w, case.geometry, is_transposed, epilogue, out, SITE).unwrap(),
        )
    };
    check_everywhere::<f32>(&run, &expected, &format!("{case:?}, {is_transposed}"));
}

#[test]
fn random_geometries_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(6);
    for _ in 0..200 {
        let case = Case::random(rng);
        check(case, rng.random_bool(0.3), rng);
    }
}

#[test]
fn layers_that_span_several_blocks_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(7);
    for (x, w, geometry) in [
        ([1, 32, 30, 27], [70, 32, 3, 3], SAME),
        ([1, 130, 5, 6], [150, 130, 3, 3], SAME),
        ([1, 24, 50, 61], [24, 24, 3, 3], Convolution { stride: [2; 2], ..SAME }),
        (
            [1, 32, 1, 1500],
            [32, 32, 1, 7],
            Convolution { padding: [0, 9], dilation: [1, 3], ..SAME },
        ),
        ([2, 17, 300, 2], [32, 17, 11, 1], Convolution { padding: [5, 0], ..SAME }),
        ([1, 20, 1, 1200], [40, 20, 1, 8], Convolution { padding: [0, 2], stride: [1, 4], ..SAME }),
        ([2, 150, 21, 40], [150, 1, 5, 5], Convolution { groups: 150, ..SAME }),
        ([1, 48, 90, 3], [48, 1, 3, 3], Convolution { groups: 48, stride: [2, 1], ..SAME }),
    ] {
        for is_transposed in [false, true] {
            check(Case { x, w, geometry }, is_transposed, rng);
        }
    }
}

#[test]
fn random_depthwise_layers_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(8);
    for _ in 0..80 {
        let Case { x: [images, _, height, width], w: [.., down, across], geometry } =
            Case::random(rng);
        let channels = *[3, 8, 16, 17, 24, 40, 260].choose(rng).unwrap();
        let geometry = Convolution { groups: channels as i64, ..geometry };
        let (x, w) = ([images, channels, height, width], [channels, 1, down, across]);
        check(Case { x, w, geometry }, rng.random_bool(0.2), rng);
    }
}

#[test]
fn each_unrolled_row_of_depthwise_taps_matches_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(9);
    for (taps, stride) in [(3, 1), (5, 1), (7, 1), (3, 2), (5, 2)] {
        // The rows come in pairs, with and without one left over.
        for [height, width] in [[1, 7], [6, 14], [7, 37]] {
            let (stride, padding) = ([stride; 2], [taps as i64 / 2; 2]);
            let geometry = Convolution { stride, padding, groups: 40, ..SAME };
            check(Case { x: [1, 40, height, width], w: [40, 1, taps, taps], geometry }, false, rng);
        }
    }
}

#[cfg(target_pointer_width = "64")]
#[test]
fn depthwise_windows_too_far_apart_to_list_are_an_error() {
    let (x, w) = (noise(16), noise(16));
    let (x, w) = (Array::from_slice(&x, &[1, 16, 1, 1]), Array::from_slice(&w, &[16, 1, 1, 1]));
    // Seven of these strides wrap round to 5.
    let far = (u64::MAX / 7 + 1) as i64;
    let geometry = Convolution { stride: [1, far], padding: [0, far / 2 + 1], groups: 16, ..SAME };
    let (w, out) = (Filters::plain(&w), out::<f32>(&[1, 1, 2, 16]));
    let error = conv2d_channels_last(&x, w, geometry, false, None, out, SITE).err();
    assert_eq!(error.map(|error| error.kind()), Some(crate::ErrorKind::Memory));
}

#[test]
fn a_depthwise_window_too_large_to_list_is_an_error() {
    let (x, w) = (noise(16 * 4 * 4), noise(16 * 3 * 3));
    let (x, w) = (Array::from_slice(&x, &[1, 16, 4, 4]), Array::from_slice(&w, &[16, 1, 3, 3]));
    for far in [10_000_000, i64::from(i32::MAX) - 1] {
        let geometry = Convolution { padding: [far; 2], dilation: [far; 2], groups: 16, ..SAME };
        let (w, out) = (Filters::plain(&w), out::<f32>(&[1, 4, 4, 16]));
        let error = conv2d_channels_last(&x, w, geometry, false, None, out, SITE).err();
        assert_eq!(error.map(|error| error.kind()), Some(crate::ErrorKind::Memory));
    }
}
