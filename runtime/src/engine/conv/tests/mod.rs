//! Convolutions and their gradients against a plain loop.

mod channels_last;
mod methods;
mod outliers;

use super::{
    ConvMethod, ConvShape, Convolution, Filters, ForwardConv, conv2d, conv2d_input_gradient,
    conv2d_weight_gradient,
};
use crate::Element;
use crate::engine::cpu::for_each_level;
use crate::engine::matmul::tests::{SITE, Strided, elements, noise, out};
use crate::engine::threads::in_pool;
use crate::engine::{Array, DType, WeightCache};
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
    /// One whose windows fit, and that a plain loop computes quickly.
    fn random(rng: &mut StdRng) -> Self {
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
        let suits = case.y().is_some_and(|y| y.iter().chain(&w[1..]).product::<usize>() < 400_000);
        if suits { case } else { Self::random(rng) }
    }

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

    /// `None` if an operand is empty.
    fn shape(&self) -> Option<ConvShape> {
        ConvShape::checked([DType::F32; 3], [&self.x, &self.w, &self.y()?], self.geometry)
    }

    fn forward<T: Element + Into<f64>>(
        &self,
        method: ConvMethod,
        x: &Array<'_>,
        w: &Array<'_>,
    ) -> Vec<f64> {
        let shape = &self.shape().unwrap();
        let conv = ForwardConv { x, w: Filters::plain(w), shape, site: SITE };
        widened::<T>(&conv.run(method, out::<T>(&self.y().unwrap())).unwrap())
    }

    /// The gradients by `x` and by `w` and the result, from `x`, `w` and the result's gradient.
    fn expected<T: Element + Into<f64>>(&self, operands: [&Array<'_>; 3]) -> [Vec<f64>; 3] {
        let dense = operands.map(widened::<T>);
        let mut expected = dense.each_ref().map(|elements| vec![0.0; elements.len()]);
        self.for_each_term(|x, w, y| {
            expected[0][x] += dense[2][y] * dense[1][w];
            expected[1][w] += dense[2][y] * dense[0][x];
            expected[2][y] += dense[0][x] * dense[1][w];
        });
        expected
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
        let expected = self.expected::<T>([&x, &w, &g]);
        let run = || {
            let [to_x, to_w, to_y] = shapes.map(|shape| out::<T>(&shape));
            let found: [Vec<f64>; 3] = [
                conv2d_input_gradient(&g, Filters::plain(&w), self.geometry, to_x, SITE),
                conv2d_weight_gradient(&x, &g, self.geometry, to_w, SITE),
                conv2d(&x, Filters::plain(&w), self.geometry, to_y, SITE),
            ]
            .map(|result| widened::<T>(&result.unwrap()));
            for (which, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert_close::<T>(found, expected, &format!("result {which} of {self:?}"));
            }
            found
        };
        in_pool(1, || for_each_level(|| drop(run())));
        assert!(in_pool(1, run) == in_pool(16, run), "threads change {self:?}");
    }
}

fn widened<T: Element + Into<f64>>(array: &Array<'_>) -> Vec<f64> {
    elements::<T>(array).into_iter().map(Into::into).collect()
}

fn assert_close<T>(found: &[f64], expected: &[f64], what: &str) {
    let largest = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    let bound = largest * if size_of::<T>() == 4 { 1e-5 } else { 1e-13 };
    assert_eq!(found.len(), expected.len(), "{what}");
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= bound), "{what}");
}

#[test]
fn random_geometries_match_a_plain_loop() {
    let rng = &mut StdRng::seed_from_u64(1);
    for _ in 0..400 {
        let case = Case::random(rng);
        (if rng.random_bool(0.7) { Case::check::<f32> } else { Case::check::<f64> })(&case, rng);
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
fn layers_that_span_several_blocks_match_a_plain_loop() {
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
    elements(
        &conv2d(&x, Filters::plain(&w), case.geometry, out::<f32>(&case.y().unwrap()), SITE)
            .unwrap(),
    )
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
