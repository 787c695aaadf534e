use super::batches::BatchForm;
use super::{BatchPlan, BatchRunner, Layout, Program, SweepOuts};
use crate::engine::cpu::for_each_level;
use crate::engine::fused::tests::*;
use crate::engine::{Batch, ColumnFold, MAX, Pass, Place, RowFold, SUM, Stored, sweep};

fn scale_and_fold(batch: &mut Batch<'_>) {
    batch.run::<0b100, 1, true, false, _, _>(3, |_, (x, gain, shift): (f32, f32, f32)| {
        let y = x * gain + shift;
        (Stored(y), RowFold::<_, MAX>(y), RowFold::<_, SUM>(f64::from(y)))
    });
}

fn centre(batch: &mut Batch<'_>) {
    batch.run::<0b10, 0, true, false, _, _>(2, |_, (y, peak): (f32, f32)| {
        (Stored(y - peak), Stored(y < peak))
    });
}

#[test]
fn rows_of_any_length_fold_on_any_cpu() {
    let passes = [
        Pass { kernel: scale_and_fold, reads: &[0, 1, 2], writes: &[6, 7, 5], prefetches: &[0] },
        Pass { kernel: centre, reads: &[6, 7], writes: &[3, 4], prefetches: &[] },
    ];
    for_each_level(|| {
        cases(150, |rng| {
            let (rows, cols) = (random_shape(rng, 150), rng.random_range(1..70));
            let (shape, narrow) = ([&rows[..], &[cols]].concat(), [&rows[..], &[1]].concat());
            let arrays = [shape.clone(), shrunk(rng, &shape), shrunk(rng, &narrow)]
                .map(|shape| random_array(rng, &shape, small));
            let [x, gain, shift] = arrays.each_ref().map(|array| elements::<f32>(array, &shape));
            let y: Vec<_> = (0..x.len()).map(|at| x[at] * gain[at] + shift[at]).collect();
            let peak = |row: &[f32]| row.iter().copied().fold(f32::MIN, f32::max);
            let centred: Vec<_> =
                y.chunks(cols).flat_map(|row| row.iter().map(|y| y - peak(row))).collect();
            let is_below: Vec<_> = centred.iter().map(|&y| y < 0.0).collect();
            let sums: Vec<_> = y.chunks(cols).map(|row| row.iter().sum::<f32>().into()).collect();

            let places = [out::<f32>(&shape), out::<bool>(&shape), out::<f64>(&rows)];
            let inputs = arrays.each_ref();
            let got = sweep(&passes, &signed(&shape), &inputs, places.map(Place::New), &SITE);
            let got = got.unwrap();
            assert_same(&got[0], &centred, &inputs);
            assert_same(&got[1], &is_below, &inputs);
            assert_same::<f64>(&got[2], &sums, &inputs);
        });
    });
}

#[test]
fn long_rows_are_shared_in_spans() {
    let passes = [
        Pass { kernel: scale_and_fold, reads: &[0, 1, 2], writes: &[6, 7, 5], prefetches: &[0] },
        Pass { kernel: centre, reads: &[6, 7], writes: &[3, 4], prefetches: &[] },
    ];
    for shape @ [rows, cols] in [[1, 65_536], [3, 100_003], [2, 81_921]] {
        let (x, gain, shift) = (noise(&shape), noise(&[cols]), noise(&[rows, 1]));
        let (inputs, sizes) = ([&x, &gain, &shift], signed(&shape));
        let outs = || [out::<f32>(&shape), out::<bool>(&shape), out::<f64>(&[rows])];
        let (arrays, mut program) = (outs(), Program::default());
        let planned = SweepOuts { arrays: &arrays, overwritten: &[0; 3], side_by_side: 1 };
        program.check(&passes, &shape, &inputs, planned);
        let mut plan = BatchPlan::new(&program, &inputs, planned);
        plan.cut(&Layout::row_major(shape));
        assert!(super::long_rows::suits(&plan));

        let run = || sweep(&passes, &sizes, &inputs, outs().map(Place::New), &SITE).unwrap();
        let centred = on_any_threads::<f32>(|| run()[0].clone());
        let sums = on_any_threads::<f64>(|| run()[2].clone());
        let [x, gain, shift] = inputs.map(|array| elements::<f32>(array, &shape));
        let y: Vec<_> = (0..x.len()).map(|at| x[at] * gain[at] + shift[at]).collect();
        for ((y, centred), sum) in y.chunks(cols).zip(centred.chunks(cols)).zip(sums) {
            let peak = y.iter().copied().fold(f32::MIN, f32::max);
            assert!(y.iter().zip(centred).all(|(y, &found)| y - peak == found));
            let exact: f64 = y.iter().copied().map(f64::from).sum();
            assert!((sum / exact - 1.0).abs() < 1e-12, "{sum} for {exact}");
        }
    }
}

fn double(batch: &mut Batch<'_>) {
    batch.run::<0, 0, false, false, _, _>(1, |_, (x,): (f32,)| (Stored(2.0 * x),));
}

fn double_and_sum(batch: &mut Batch<'_>) {
    batch.run::<0, 0, true, false, _, _>(1, |_, (x,): (f32,)| {
        (Stored(2.0 * x), RowFold::<_, SUM>(x))
    });
}

#[test]
fn each_form_of_batch_is_reached_and_right() {
    use BatchForm::{Flat, Rows, Transposed};
    let plain = [Pass { kernel: double, reads: &[0], writes: &[1], prefetches: &[] }];
    let folding = [Pass { kernel: double_and_sum, writes: &[1, 2], ..plain[0] }];
    let forms = [
        (Rows, &folding, 40, 0),
        (Rows, &plain, 40, 0b10),
        (Flat, &plain, 5, 0),
        (Transposed, &folding, 5, 0),
    ];
    for (form, passes, cols, non_temporal) in forms {
        // Gaps between the rows keep them from merging.
        let axes = [Axis::Walk(0, 300, 1), Axis::Walk(1, cols as i64, 1)];
        let (x, shape) = (noise(&[300, 50]).view(&[], &axes), [300, cols]);
        for_each_level(|| {
            let (arrays, inputs, mut program) = ([out::<f32>(&shape)], [&x], Program::default());
            let outs = SweepOuts { arrays: &arrays, overwritten: &[0], side_by_side: 1 };
            program.check(passes, &shape, &inputs, outs);
            let mut plan = BatchPlan::new(&program, &inputs, outs);
            plan.cut(&Layout::row_major(shape));
            assert_eq!(plan.form, form);
            plan.non_temporal = non_temporal;
            let batches = 0..plan.nest.tiles(plan.nest.all());
            // SAFETY: rows of 40 `f32`s are aligned, and the batches fill the result.
            let doubled = unsafe {
                BatchRunner::with(&plan, &SITE, |runner| runner.run(batches)).unwrap();
                arrays[0].target()
            };
            let expected = elements::<f32>(&x, &shape).into_iter().map(|x| 2.0 * x);
            assert_same(doubled, &Vec::from_iter(expected), &inputs);
        });
    }
}

fn column_sums_and_maxima(x: &Array<'_>) -> [Array<'static>; 2] {
    fn kernel(batch: &mut Batch<'_>) {
        batch.run::<0, 1, false, false, _, _>(2, |_, (x,): (f32,)| {
            (ColumnFold::<_, SUM>(x), ColumnFold::<_, MAX>(x))
        });
    }
    let pass = Pass { kernel, reads: &[0], writes: &[1, 2], prefetches: &[0] };
    let places = [(); 2].map(|()| Place::New(out::<f32>(&x.shape()[x.shape().len() - 1..])));
    sweep(&[pass], &signed(x.shape()), &[x], places, &SITE).unwrap()
}

#[test]
fn columns_fold_with_any_strides() {
    cases(150, |rng| {
        let mut shape = random_shape(rng, 40_000);
        shape.resize(shape.len().max(1), 1);
        let (x, cols) = (random_array(rng, &shape, small), shape[shape.len() - 1]);
        let (all, [sums, maxima]) = (elements::<f32>(&x, &shape), column_sums_and_maxima(&x));
        let columns = (0..cols).map(|col| all.iter().copied().skip(col).step_by(cols));
        assert_same(&sums, &Vec::<f32>::from_iter(columns.clone().map(Iterator::sum)), &[&x]);
        let expected = columns.map(|column| column.fold(f32::NEG_INFINITY, f32::max));
        assert_same(&maxima, &Vec::from_iter(expected), &[&x]);
    });
}

#[test]
fn column_sums_are_accurate_and_ignore_the_thread_count() {
    for shape @ [_, cols] in [[2000, 256], [100_000, 5], [100, 5000]] {
        let x = noise(&shape);
        let sums = on_any_threads::<f32>(|| column_sums_and_maxima(&x)[0].clone());
        for (col, sum) in sums.into_iter().enumerate() {
            let column = x.as_slice::<f32>().unwrap()[col..].iter().step_by(cols);
            let exact: f64 = column.copied().map(f64::from).sum();
            assert!((f64::from(sum) / exact - 1.0).abs() < 1e-6, "{sum} for {exact}");
        }
    }
}

#[test]
#[should_panic(expected = "a kernel finishes its loop")]
fn a_pass_that_hides_a_panic_gives_no_array() {
    fn kernel(batch: &mut Batch<'_>) {
        swallow_panic(|| {
            batch.run::<0, 0, false, false, (f32,), (Stored<f32>,)>(1, |_, _| panic!())
        });
    }
    let pass = Pass { kernel, reads: &[0], writes: &[1], prefetches: &[] };
    let _ = sweep(&[pass], &[40], &[&noise(&[40])], [Place::New(out::<f32>(&[40]))], &SITE);
}
