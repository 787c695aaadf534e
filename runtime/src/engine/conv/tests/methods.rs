//! Every method by name, whatever the cost model would choose.

use super::*;
use crate::engine::conv::gradient::weights::{WeightGradientMethod, sum_over_windows};
use crate::engine::conv::{BlockGrid, BlockLimits, ConvJob, im2col};
use crate::engine::threads::in_pool;

const fn case(x: [usize; 4], w: [usize; 4], stride: i64, groups: i64) -> Case {
    Case { x, w, geometry: Convolution { stride: [stride; 2], groups, ..SAME } }
}

/// Those that Winograd's method can compute. Threads cut the first by its filters.
const PLAIN: [Case; 4] = [
    case([1, 40, 7, 7], [130, 40, 3, 3], 1, 1),
    case([3, 18, 13, 32], [34, 9, 3, 3], 1, 2),
    case([1, 3, 30, 67], [13, 3, 3, 3], 1, 1),
    case([2, 1, 1, 1], [1, 1, 3, 3], 1, 1),
];
const OTHERS: [Case; 3] = [
    case([2, 31, 14, 15], [70, 31, 3, 4], 2, 1),
    case([2, 4, 9, 130], [6, 2, 2, 1], 2, 2),
    Case { x: [2, 3, 11, 9], w: [7, 3, 3, 2], geometry: Convolution { dilation: [3, 2], ..SAME } },
];
const fn line(x: [usize; 4], filters: usize, taps: usize, dilation: i64) -> Case {
    let geometry = Convolution { padding: [0, taps as i64 / 2], dilation: [1, dilation], ..SAME };
    Case { x, w: [filters, x[1], 1, taps], geometry }
}

/// Filters of one row, with each length of tile, and with up to four segments.
const LINES: [Case; 10] = [
    line([2, 17, 1, 333], 70, 3, 1),
    line([1, 16, 3, 90], 16, 11, 5),
    line([1, 3, 1, 9], 2, 2, 3),
    line([3, 33, 2, 41], 17, 4, 2),
    line([1, 16, 1, 3000], 16, 5, 1),
    line([1, 5, 1, 100], 5, 6, 1),
    line([1, 32, 1, 200], 32, 7, 12),
    line([1, 5, 1, 4], 5, 8, 1),
    line([2, 16, 1, 77], 20, 9, 1),
    line([1, 16, 1, 130], 16, 18, 2),
];
/// Their rows fill a vector of any CPU. The first is stacked.
const DEPTHWISE: [Case; 3] = [
    case([2, 70, 19, 21], [70, 1, 5, 3], 1, 70),
    case([1, 3, 40, 67], [3, 1, 3, 3], 2, 3),
    case([3, 1, 2, 900], [1, 1, 1, 5], 1, 1),
];

#[test]
fn narrow_filters_give_the_bits_of_f32() {
    use ConvMethod::*;
    let all = [Im2col, DirectFilters, DirectWindows, Winograd2, Winograd4];
    let depthwise = [DepthwiseRows, DepthwiseChannels];
    let rng = &mut StdRng::seed_from_u64(3);
    for (cases, methods) in [
        (&PLAIN[..], &all[..]),
        (&OTHERS, &all[..3]),
        (&DEPTHWISE, &depthwise),
        (&LINES[..2], &[WinogradLine]),
    ] {
        for case in cases {
            let (views, shape) = ([case.x, case.w].map(|x| Strided::random(&x, rng)), case.shape());
            let mut pixels = noise(views[0].span);
            // Winograd's method computes the tiles of an outlier directly.
            pixels[views[0].span / 2] = 1e6;
            let narrow: Vec<_> = noise(views[1].span).iter().map(|w| (w * 100.0) as i8).collect();
            let wide: Vec<_> = narrow.iter().map(|&w| f32::from(w)).collect();
            let (x, w) = (&views[0].over(&pixels), &views[1].over(&narrow));
            let (w, shape) = (Filters::narrow::<i8>(w), &shape.unwrap());
            for &method in methods {
                let conv = ForwardConv { x, w, shape, site: SITE };
                for_each_level(|| {
                    let found = conv.run(method, out::<f32>(&case.y().unwrap())).unwrap();
                    let expected = case.forward::<f32>(method, x, &views[1].over(&wide));
                    assert!(widened::<f32>(&found) == expected, "{method:?} of {case:?}");
                });
            }
        }
    }
}

/// Compares `run` with a plain loop on each level of instructions, and its bits on 1 and 16
/// threads.
pub(super) fn check_everywhere<T>(
    run: &(dyn Fn() -> Vec<f64> + Sync),
    expected: &[f64],
    what: &str,
) {
    in_pool(1, || for_each_level(|| assert_close::<T>(&run(), expected, what)));
    assert!(in_pool(1, run) == in_pool(16, run), "threads change {what}");
}

fn check_forward<T>(method: ConvMethod, cases: &[Case])
where
    T: Element + From<f32> + Into<f64>,
{
    let rng = &mut StdRng::seed_from_u64(5);
    for case in cases {
        let views = [case.x, case.w, case.y().unwrap()].map(|shape| Strided::random(&shape, rng));
        let data: [Vec<T>; 3] =
            views.each_ref().map(|view| noise(view.span).into_iter().map(T::from).collect());
        let [x, w, g] = [0, 1, 2].map(|i| views[i].over(&data[i]));
        let run = || case.forward::<T>(method, &x, &w);
        let [_, _, expected] = case.expected::<T>([&x, &w, &g]);
        check_everywhere::<T>(&run, &expected, &format!("{method:?} of {case:?}"));
    }
}

#[test]
fn im2col_matches_a_plain_loop() {
    let cases = [&PLAIN[..], &OTHERS, &DEPTHWISE].concat();
    check_forward::<f32>(ConvMethod::Im2col, &cases);
    check_forward::<f64>(ConvMethod::Im2col, &cases);
}

#[test]
fn the_direct_methods_match_a_plain_loop() {
    for method in [ConvMethod::DirectFilters, ConvMethod::DirectWindows] {
        check_forward::<f32>(method, &[&PLAIN[..], &OTHERS, &DEPTHWISE[1..]].concat());
    }
}

#[test]
fn the_depthwise_methods_match_a_plain_loop() {
    for method in [ConvMethod::DepthwiseRows, ConvMethod::DepthwiseChannels] {
        check_forward::<f32>(method, &DEPTHWISE);
        check_forward::<f64>(method, &DEPTHWISE);
    }
}

#[test]
fn the_winograd_methods_match_a_plain_loop() {
    check_forward::<f32>(ConvMethod::Winograd2, &PLAIN);
    check_forward::<f32>(ConvMethod::Winograd4, &PLAIN);
    check_forward::<f32>(ConvMethod::WinogradLine, &LINES);
}

#[test]
fn each_weight_gradient_matches_a_plain_loop() {
    use WeightGradientMethod::*;
    let all = [&PLAIN[..], &OTHERS, &DEPTHWISE[1..]].concat();
    for (method, cases) in
        [(Im2col, &all[..]), (DirectFilters, &all), (DirectWindows, &all), (Winograd, &PLAIN)]
    {
        for case in cases {
            let (shapes, shape) = ([case.x, case.w, case.y().unwrap()], case.shape().unwrap());
            let data = shapes.map(|shape| noise(shape.iter().product()));
            let [x, w, g] = [0, 1, 2].map(|i| Array::from_slice(&data[i], &shapes[i]));
            let run = || {
                let (job, mut out) = (ConvJob::backward(&shape, &x, &g, SITE), out::<f32>(&case.w));
                // SAFETY: it is a backward job.
                let is_filled = unsafe { sum_over_windows(method, &job, &mut out).unwrap() };
                assert_eq!(is_filled, method != Im2col);
                widened::<f32>(&match is_filled {
                    // SAFETY: the sum has filled it.
                    true => unsafe { out.assume_filled() },
                    false => im2col::weight_gradient(&x, &g, &shape, out, SITE).unwrap(),
                })
            };
            let [_, expected, _] = case.expected::<f32>([&x, &w, &g]);
            check_everywhere::<f32>(&run, &expected, &format!("{method:?} of {case:?}"));
        }
    }
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "it needs threads")]
fn a_small_image_with_many_filters_has_an_even_block_for_each_thread() {
    let shape = case([1, 512, 7, 7], [512, 512, 3, 3], 1, 1).shape().unwrap();
    let limits = BlockLimits { tile: [2; 2], most_tiles: 64, filter_unit: 16 };
    let grid = in_pool(16, || BlockGrid::for_threads(&shape, limits, 1_000_000));
    let work = |index| {
        let block = grid.block(index);
        block.sizes().iter().product::<usize>() * block.filters.len()
    };
    assert!(grid.len().is_multiple_of(16));
    assert!((0..grid.len()).all(|index| work(index) == 49 * 512 / grid.len()));
}
