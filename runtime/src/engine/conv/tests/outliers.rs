//! Outliers, infinities and NaNs stay in the results that read them.

use super::*;
use crate::engine::conv::winograd::outliers::{
    has_many_outliers, inaccurate_tiles, weight_gradient_is_accurate,
};
use crate::engine::conv::winograd::{Magnitudes, TileGrid, Tiling};
use crate::engine::conv::{ConvBlock, ConvJob};
use crate::engine::threads::in_pool;

#[test]
fn an_infinity_reaches_only_the_windows_that_hold_it() {
    for [channels, filters] in [[32, 32], [2, 3], [3, 64]] {
        let case = Case { x: [1, channels, 16, 16], w: [filters, channels, 3, 3], geometry: SAME };
        let (mut x, w) = (noise(channels * 256), noise(filters * channels * 9));
        let bad = [5 * 16 + 6, 256 + 11 * 16 + 15];
        (x[bad[0]], x[bad[1]]) = (f32::INFINITY, f32::NAN);
        let mut finite = vec![true; filters * 256];
        case.for_each_term(|x, _, y| finite[y] &= !bad.contains(&x));
        let found = result(case, &x, &w, &WeightCache::default());
        assert!(found.iter().map(|y| y.is_finite()).eq(finite));
    }
}

/// Checks all three results against the sizes of what each element reads.
fn check_term_by_term(case: Case, [x, w, g]: [&[f32]; 3]) {
    let shapes = [case.x, case.w, case.y().unwrap()];
    let mut expected = [x, w, g].map(|data| vec![(0.0, 0.0); data.len()]);
    case.for_each_term(|i, j, k| {
        for (which, at, a, b) in [(0, i, g[k], w[j]), (1, j, g[k], x[i]), (2, k, x[i], w[j])] {
            let ((sum, size), term) = (&mut expected[which][at], f64::from(a) * f64::from(b));
            // A pixel counts in full, however small its weight. The weights are up to 1.
            let bound = if which == 1 { term.abs() } else { f64::from(a.abs()) / 2.0 };
            (*sum, *size) = (*sum + term, *size + bound);
        }
    });
    // Winograd's ten points for a row of taps round twice as much as its six for a square.
    let tolerance = if case.w[2] == 1 { 2e-5 } else { 1e-5 };
    let run = || {
        let [x, w, g] = [0, 1, 2].map(|i| Array::from_slice([x, w, g][i], &shapes[i]));
        let [to_x, to_w, to_y] = shapes.map(|shape| out::<f32>(&shape));
        let found = [
            conv2d_input_gradient(&g, Filters::plain(&w), case.geometry, to_x, SITE),
            conv2d_weight_gradient(&x, &g, case.geometry, to_w, SITE),
            conv2d(&x, Filters::plain(&w), case.geometry, to_y, SITE),
        ]
        .map(|result| elements::<f32>(&result.unwrap()));
        for (which, (found, expected)) in found.iter().zip(&expected).enumerate() {
            for (at, (&found, &(sum, size))) in found.iter().zip(expected).enumerate() {
                let is_close = (f64::from(found) - sum).abs() <= tolerance * size;
                assert!(is_close, "{found} for {sum} at {at} in result {which} of {case:?}");
            }
        }
        found
    };
    in_pool(1, || for_each_level(|| drop(run())));
    assert!(in_pool(1, run) == in_pool(16, run), "threads change {case:?}");
}

#[test]
fn an_outlier_reaches_only_the_results_that_read_it() {
    let rng = &mut StdRng::seed_from_u64(4);
    for (x, w, geometry) in [
        ([1, 32, 32, 32], [32, 32, 3, 3], SAME),
        ([1, 17, 37, 70], [18, 17, 3, 3], Convolution { padding: [0; 2], ..SAME }),
        ([3, 32, 13, 15], [64, 16, 3, 3], Convolution { groups: 2, padding: [3, 2], ..SAME }),
        ([2, 170, 7, 7], [171, 170, 3, 3], SAME),
        (
            [1, 32, 1, 700],
            [32, 32, 1, 7],
            Convolution { padding: [0, 9], dilation: [1, 3], ..SAME },
        ),
        ([2, 17, 1, 400], [32, 17, 1, 9], Convolution { padding: [0, 4], ..SAME }),
    ] {
        let case = Case { x, w, geometry };
        let shapes = [x, w, case.y().unwrap()];
        for (which, outlier, count) in [(0, -9999.0, 1), (0, 1e30, 3), (2, -1e9, 2), (0, 1e6, 90)] {
            let mut data = shapes.map(|shape| noise(shape.iter().product()));
            let mut is_bad = vec![false; data[which].len()];
            for _ in 0..count {
                let at = rng.random_range(0..is_bad.len());
                (data[which][at], is_bad[at]) = (outlier, true);
            }
            // A loss leaves out the results that read a pixel with no data.
            if which == 0 {
                case.for_each_term(|x, _, y| data[2][y] *= f32::from(!is_bad[x]));
            }
            check_term_by_term(case, [&data[0], &data[1], &data[2]]);
        }
    }
}

#[test]
fn an_infinity_reaches_only_the_taps_that_read_it() {
    for [images, channels, filters] in [[1, 1, 2], [1, 1, 40], [4, 16, 17]] {
        let geometry = Convolution { padding: [0; 2], ..SAME };
        let mut x = vec![1f32; images * channels * 8 * 8];
        x[3 * 8 + 7] = f32::INFINITY;
        let (x, ones) = (
            Array::from_slice(&x, &[images, channels, 8, 8]),
            Array::scalar(&1f32).stretch(&[images as i64, filters as i64, 6, 6]),
        );
        let found = conv2d_weight_gradient(
            &x,
            &ones,
            geometry,
            out::<f32>(&[filters, channels, 3, 3]),
            SITE,
        );
        let mut filter = vec![36.0 * images as f32; channels * 9];
        [2, 5, 8].into_iter().for_each(|tap| filter[tap] = f32::INFINITY);
        assert_eq!(elements::<f32>(&found.unwrap()), filter.repeat(filters));
    }
}

#[test]
fn only_the_tiles_around_an_outlier_are_computed_again() {
    let case = Case { x: [2, 16, 32, 32], w: [16, 16, 3, 3], geometry: SAME };
    let mut x: Vec<_> = noise(2 * 16 * 32 * 32).into_iter().map(|x| x.max(0.0)).collect();
    let (y, shape) = (noise(x.len()), case.shape().unwrap());
    let judge = |x: &[f32]| {
        let (x, y) = (Array::from_slice(x, &case.x), Array::from_slice(&y, &case.x));
        let job = &ConvJob::backward(&shape, &x, &y, SITE);
        let all =
            &ConvBlock { group: 0, images: 0..2, rows: 0..32, columns: 0..32, filters: 0..16 };
        let tiles = TileGrid::of(Tiling::square(4), all);
        // SAFETY: it is a backward job, whose arrays are readable.
        let (input, gradient_is_accurate) = unsafe {
            let input = Magnitudes::measure(tiles.pixels(1), tiles.input(job, all, &(0..16)));
            (input, weight_gradient_is_accurate::<4>(job))
        };
        let wrong =
            inaccurate_tiles(&input, &shape, Tiling::square(4), all).into_iter().enumerate();
        let position = |tile: usize| [tile / 64, tile / 8 % 8, tile % 8];
        (wrong.filter(|tile| tile.1).map(|tile| position(tile.0)).collect(), gradient_is_accurate)
    };
    assert_eq!(judge(&x), (vec![], true));
    // The windows of rows 8 to 10 and columns 10 to 12 read this pixel of the second image.
    x[(21 * 32 + 9) * 32 + 11] = -9999.0;
    assert_eq!(judge(&x), (vec![[1, 2, 2], [1, 2, 3]], false));
}

#[test]
fn a_transform_that_overflows_does_not_spoil_finite_results() {
    let case = Case { x: [1, 16, 12, 12], w: [16, 16, 3, 3], geometry: SAME };
    let x: Vec<_> = noise(16 * 144).into_iter().map(|x| 3e38f32.copysign(x)).collect();
    let w: Vec<_> = noise(16 * 144).into_iter().map(|w| w / 1000.0).collect();
    let mut expected = vec![0.0; x.len()];
    case.for_each_term(|i, j, k| expected[k] += f64::from(x[i]) * f64::from(w[j]));
    for method in [ConvMethod::Winograd2, ConvMethod::Winograd4] {
        let found = case.forward::<f32>(
            method,
            &Array::from_slice(&x, &case.x),
            &Array::from_slice(&w, &case.w),
        );
        assert_close::<f32>(&found, &expected, &format!("{method:?}"));
    }
}

#[test]
fn a_layer_with_many_outliers_is_computed_directly() {
    let case = Case { x: [16, 16, 16, 16], w: [16, 16, 3, 3], geometry: SAME };
    let (mut x, w, shape) = (noise(1 << 16), noise(16 * 16 * 9), case.shape().unwrap());
    for has_outliers in [false, true] {
        x.iter_mut().step_by(1021).for_each(|x| *x = if has_outliers { 1e6 } else { *x });
        let (x, w) = (Array::from_slice(&x, &case.x), Array::from_slice(&w, &case.w));
        assert_eq!(
            has_many_outliers(&ConvJob::backward(&shape, &x, &x, SITE), Tiling::square(4)),
            has_outliers
        );
        let [winograd, direct] = [ConvMethod::Winograd4, ConvMethod::DirectFilters]
            .map(|method| case.forward::<f32>(method, &x, &w));
        assert_eq!(winograd == direct, has_outliers);
    }
}
