use super::*;
use crate::engine::cpu::for_each_level;
use crate::engine::{Across, Batch, Keep, MAX, Pass, Place, SUM, sweep};

fn scale_and_fold(batch: &mut Batch<'_>) {
    batch.run::<0b100, 1, true, _, _>(3, |_, (x, gain, shift): (f32, f32, f32)| {
        let y = x * gain + shift;
        (Keep(y), Across::<_, MAX>(y), Across::<_, SUM>(f64::from(y)))
    });
}

fn centre(batch: &mut Batch<'_>) {
    batch
        .run::<0b10, 0, true, _, _>(2, |_, (y, peak): (f32, f32)| (Keep(y - peak), Keep(y < peak)));
}

/// Each level has its own ways with short rows.
#[test]
fn rows_of_any_length_fold_on_any_cpu() {
    let passes = [
        Pass { kernel: scale_and_fold, reads: &[0, 1, 2], writes: &[6, 7, 5], ahead: &[0] },
        Pass { kernel: centre, reads: &[6, 7], writes: &[3, 4], ahead: &[] },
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
