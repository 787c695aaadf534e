//! Convolutions and their gradients against a plain loop.

use super::{
    Convolution, Job, Shape, convolve, convolve_input_gradient, convolve_weight_gradient, outliers,
};
use crate::Element;
use crate::engine::cpu::{Widths, for_each_level};
use crate::engine::matmul::tests::{POOLS, SITE, Strided, elements, noise, out};
use crate::engine::{Array, WeightCache};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const SAME: Convolution =
    Convolution { stride: [1; 2], padding: [1; 2], dilation: [1; 2], groups: 1 };

#[derive(Clone, Copy, Debug)]
struct Case {
    x: [usize; 4],
    w: [usize; 4],
    geometry: Convolution,
}

impl Case {
    /// The result's shape, if the windows fit.
    fn y(&self) -> Option<[usize; 4]> {
        let Convolution { stride, padding, dilation, .. } = self.geometry;
        let side = |axis: usize| {
            let reach = (self.w[axis + 2] as i64 - 1) * dilation[axis];
            let room = self.x[axis + 2] as i64 + 2 * padding[axis] - reach - 1;
            (room >= 0).then(|| (room / stride[axis] + 1) as usize)
        };
        Some([self.x[0], self.w[0], side(0)?, side(1)?])
    }

    /// Visits the positions in `x`, `w` and the result of each term.
    fn for_each_term(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let Convolution { stride, padding, dilation, groups } = self.geometry;
        let ([_, planes, height, width], [filters, channels, down, across]) = (self.x, self.w);
        let [images, _, rows, columns] = self.y().unwrap();
        let source = |axis: usize, at: usize, tap: usize| {
            (at as i64 * stride[axis] + tap as i64 * dilation[axis] - padding[axis]) as usize
        };
        for y in 0..images * filters * rows * columns {
            let (image, filter) = (y / (rows * columns * filters), y / (rows * columns) % filters);
            let plane = image * planes + filter / (filters / groups as usize) * channels;
            for tap in 0..down * across {
                let i = source(0, y / columns % rows, tap / across);
                let j = source(1, y % columns, tap % across);
                for channel in 0..if i < height && j < width { channels } else { 0 } {
                    let w = (filter * channels + channel) * down * across + tap;
                    visit(((plane + channel) * height + i) * width + j, w, y);
                }
            }
        }
    }

    fn check<T: Element + From<f32> + Into<f64>>(&self, rng: &mut StdRng) {
        let shapes = [self.x, self.w, self.y().unwrap()];
        let views = shapes.map(|shape| Strided::random(&shape, rng));
        let data = |view: &Strided| noise(view.span).into_iter().map(T::from).collect::<Vec<_>>();
        let data = views.each_ref().map(data);
        let [x, w, g] = [0, 1, 2].map(|i| views[i].over(&data[i]));
        let wide = |array: &Array<'_>| elements::<T>(array).into_iter().map(Into::into).collect();
        let dense: [Vec<f64>; 3] = [&x, &w, &g].map(wide);
        let mut expected = dense.each_ref().map(|elements| vec![0.0; elements.len()]);
        self.for_each_term(|x, w, y| {
            expected[0][x] += dense[2][y] * dense[1][w];
            expected[1][w] += dense[2][y] * dense[0][x];
            expected[2][y] += dense[0][x] * dense[1][w];
        });
        let run = || {
            let [to_x, to_w, to_y] = shapes.map(|shape| out::<T>(&shape));
            let found: [Vec<f64>; 3] = [
                convolve_input_gradient(&g, &w, self.geometry, to_x, SITE),
                convolve_weight_gradient(&x, &g, self.geometry, to_w, SITE),
                convolve(&x, &w, self.geometry, to_y, SITE),
            ]
            .map(|result| wide(&result.unwrap()));
            for (which, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let largest = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
                let bound = largest * if size_of::<T>() == 4 { 1e-5 } else { 1e-13 };
                let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= bound);
                assert!(close, "result {which} of {self:?}");
            }
            found
        };
        POOLS[0].install(|| for_each_level(|| drop(run())));
        assert!(POOLS[0].install(run) == POOLS[1].install(run), "threads change {self:?}");
    }
}

#[test]
fn random_geometries_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut checked = 0;
    while checked < 400 {
        let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
        let groups = pick(&[1, 1, 1, 2, 5]);
        let [channels, filters] = [(); 2].map(|()| pick(&[0, 1, 1, 1, 2, 3, 3, 7, 16, 17, 33, 70]));
        let [height, width] = [(); 2].map(|()| pick(&[0, 1, 2, 3, 5, 7, 8, 9, 14, 17, 20, 37]));
        let x = [pick(&[1, 1, 2, 3]), groups * channels, height, width];
        let w = [groups * filters, channels, pick(&[1, 1, 2, 3, 5]), pick(&[1, 1, 2, 3, 5])];
        let mut pair = |sizes: &[usize]| [(); 2].map(|()| pick(sizes) as i64);
        let (stride, padding) = (pair(&[1, 1, 1, 2, 2, 3, 4]), pair(&[0, 0, 1, 2, 5]));
        let geometry =
            Convolution { stride, padding, dilation: pair(&[1, 1, 2, 3]), groups: groups as i64 };
        let case = Case { x, w, geometry };
        if case.y().is_some_and(|y| y.iter().chain(&w[1..]).product::<usize>() < 400_000) {
            (if rng.random_bool(0.7) { Case::check::<f32> } else { Case::check::<f64> })(
                &case, rng,
            );
            checked += 1;
        }
    }
}

#[test]
fn random_layers_of_3_by_3_filters_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(3);
    for _ in 0..20 {
        let [channels, filters] = [(); 2].map(|()| rng.random_range(16..50));
        let [height, width] = [(); 2].map(|()| rng.random_range(3..18));
        let geometry = Convolution { padding: [(); 2].map(|()| rng.random_range(0..4)), ..SAME };
        let x = [rng.random_range(1..4), channels, height, width];
        Case { x, w: [filters, channels, 3, 3], geometry }.check::<f32>(rng);
    }
}

#[test]
fn layers_that_span_several_patches_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(2);
    for (x, w, geometry) in [
        ([1, 33, 30, 27], [70, 33, 3, 3], SAME),
        ([9, 32, 7, 7], [48, 32, 3, 3], SAME),
        ([1, 130, 5, 6], [150, 130, 3, 3], SAME),
        ([1, 170, 7, 7], [171, 170, 3, 3], SAME),
        ([1, 340, 3, 11], [340, 170, 3, 3], Convolution { groups: 2, ..SAME }),
        ([1, 32, 6, 300], [32, 32, 3, 3], Convolution { padding: [0, 2], ..SAME }),
        ([2, 64, 9, 13], [66, 32, 3, 3], Convolution { groups: 2, ..SAME }),
        ([1, 70, 14, 14], [140, 70, 3, 3], Convolution { stride: [2; 2], ..SAME }),
        ([2, 3, 50, 61], [32, 3, 7, 7], Convolution { stride: [2; 2], padding: [3; 2], ..SAME }),
        ([3, 50, 12, 13], [50, 1, 3, 3], Convolution { groups: 50, ..SAME }),
        ([2, 5, 70, 131], [5, 1, 3, 3], Convolution { groups: 5, stride: [2; 2], ..SAME }),
        ([2, 3, 19, 70], [3, 1, 7, 4], Convolution { groups: 3, ..SAME }),
        ([2, 3, 21, 64], [3, 1, 3, 3], Convolution { groups: 3, ..SAME }),
        ([2, 40, 9, 63], [7, 40, 3, 3], SAME),
        ([1, 2, 150, 140], [3, 2, 3, 3], SAME),
        ([1, 8, 1, 9000], [32, 8, 1, 3], Convolution { padding: [0, 1], ..SAME }),
        ([1, 2, 1, 70_000], [2, 2, 1, 5], Convolution { padding: [0, 2], ..SAME }),
        ([40, 1, 12, 12], [16, 1, 3, 3], SAME),
        ([2, 600, 4, 5], [40, 600, 1, 1], Convolution { padding: [0; 2], ..SAME }),
        (
            [1, 2, 3, 3],
            [2, 2, 1, 2],
            Convolution { stride: [i64::MAX; 2], dilation: [i64::MAX, 1], ..SAME },
        ),
    ] {
        Case { x, w, geometry }.check::<f32>(rng);
    }
}

fn result(case: Case, x: &[f32], w: &[f32], cache: &WeightCache) -> Vec<f32> {
    let (x, w) = (Array::from_slice(x, &case.x), Array::from_slice(w, &case.w).with_cache(cache));
    elements(&convolve(&x, &w, case.geometry, out::<f32>(&case.y().unwrap()), SITE).unwrap())
}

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
    let run = || {
        let [x, w, g] = [0, 1, 2].map(|i| Array::from_slice([x, w, g][i], &shapes[i]));
        let [to_x, to_w, to_y] = shapes.map(|shape| out::<f32>(&shape));
        let found = [
            convolve_input_gradient(&g, &w, case.geometry, to_x, SITE),
            convolve_weight_gradient(&x, &g, case.geometry, to_w, SITE),
            convolve(&x, &w, case.geometry, to_y, SITE),
        ]
        .map(|result| elements::<f32>(&result.unwrap()));
        for (which, (found, expected)) in found.iter().zip(&expected).enumerate() {
            for (at, (&found, &(sum, size))) in found.iter().zip(expected).enumerate() {
                let is_close = (f64::from(found) - sum).abs() <= 1e-5 * size;
                assert!(is_close, "{found} for {sum} at {at} in result {which} of {case:?}");
            }
        }
        found
    };
    POOLS[0].install(|| for_each_level(|| drop(run())));
    assert!(POOLS[0].install(run) == POOLS[1].install(run), "threads change {case:?}");
}

#[test]
fn an_outlier_reaches_only_the_results_that_read_it() {
    let rng = &mut StdRng::seed_from_u64(4);
    for (x, w, geometry) in [
        ([1, 32, 32, 32], [32, 32, 3, 3], SAME),
        ([1, 17, 37, 70], [18, 17, 3, 3], Convolution { padding: [0; 2], ..SAME }),
        ([3, 32, 13, 15], [64, 16, 3, 3], Convolution { groups: 2, padding: [3, 2], ..SAME }),
        ([2, 170, 7, 7], [171, 170, 3, 3], SAME),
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
fn only_the_cells_around_an_outlier_are_computed_again() {
    let mut x: Vec<_> = noise(2 * 16 * 32 * 32).into_iter().map(|x| x.max(0.0)).collect();
    let y = noise(x.len());
    let judged = |x: &[f32]| {
        let (x, y) =
            (Array::from_slice(x, &[2, 16, 32, 32]), Array::from_slice(&y, &[2, 16, 32, 32]));
        let shape =
            Shape::checked([x.dtype(); 3], [x.shape(), &[16, 16, 3, 3], y.shape()], SAME).unwrap();
        let (x, y, widths) =
            (x.data().cast().as_ptr(), y.data().cast().as_ptr(), Widths::of::<f32>());
        let job = &Job { shape, x, y, widths, nanoseconds: 0, only: None, site: SITE };
        // SAFETY: the arrays have the job's shape, and are only read.
        let (repairs, suits) =
            unsafe { (outliers::repairs::<4>(job), outliers::suit_weight_gradient::<4>(job)) };
        (
            repairs.unwrap().into_iter().map(|patch| (patch.images.start, patch.sides)).collect(),
            suits,
        )
    };
    assert_eq!(judged(&x), (vec![], true));
    x[(21 * 32 + 9) * 32 + 11] = -9999.0;
    assert_eq!(judged(&x), (vec![(1, [8..12, 8..16])], false));
}

#[test]
fn the_cache_keeps_the_bits() {
    let mut cache = WeightCache::default();
    let (x, w) = (noise(32 * 32 * 32), noise(64 * 32 * 9));
    let strided = Convolution { stride: [2; 2], ..SAME };
    // The same filters are packed in a different way for each.
    let cases = [(32, SAME), (6, SAME), (9, strided)].map(|(side, geometry)| Case {
        x: [1, 32, side, side],
        w: [64, 32, 3, 3],
        geometry,
    });
    let run = |cache: &WeightCache| {
        cases.map(|case| result(case, &x[..case.x.iter().product()], &w, cache))
    };
    let cold =
        cases.map(|case| result(case, &x[..case.x.iter().product()], &w, &WeightCache::default()));
    assert!(run(&cache) == cold && run(&cache) == cold && cache.is_filled() && run(&cache) == cold);
    cache.clear();
    assert!(!cache.is_filled() && run(&cache) == cold);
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
        let found = convolve_weight_gradient(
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
