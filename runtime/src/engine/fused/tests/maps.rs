use super::*;
use crate::engine::{Tile, map, map_in_place};

fn mixed(tile: &mut Tile<'_>) {
    tile.map::<0b1000, 0b0010, _, _>(5, |_, (a, b, c, d): (f32, f64, bool, i16)| {
        if c { f64::from(a) - b } else { f64::from(a) * f64::from(d) }
    });
}

fn scaled(tile: &mut Tile<'_>) {
    tile.map::<0, 0b10, _, _>(2, |_, (a, b): (f32, f32)| 3.0 * a - b);
}

#[test]
fn maps_broadcast_any_strides() {
    cases(400, |rng| {
        let shape = random_shape(rng, 20_000);
        let [a, mut b, c] = [(); 3].map(|()| shrunk(rng, &shape));
        if let Some(last) = b.last_mut().filter(|_| rng.random()) {
            *last = 1;
        }
        let a = random_array(rng, &a, small);
        let b = random_array(rng, &b, |rng| f64::from(small(rng)));
        let c = random_array(rng, &c, |rng| rng.random::<bool>());
        let inputs = [&a, &b, &c, &Array::scalar(&7i16)];
        let all = elements::<f32>(&a, &shape).into_iter().zip(elements::<f64>(&b, &shape));
        let expected: Vec<_> = (all.zip(elements::<bool>(&c, &shape)))
            .map(|((a, b), c)| if c { f64::from(a) - b } else { f64::from(a) * 7.0 })
            .collect();
        assert_same(&map(mixed, &inputs, out::<f64>(&shape)), &expected, &inputs);
    });
}

#[test]
fn maps_in_place_read_the_old_contents() {
    cases(200, |rng| {
        let shape = random_shape(rng, 60_000);
        let other = shrunk(rng, &shape);
        let (a, b) = (random_array(rng, &shape, small), random_array(rng, &other, small));
        let pairs = elements::<f32>(&a, &shape).into_iter().zip(elements::<f32>(&b, &shape));
        let expected: Vec<_> = pairs.map(|(a, b)| 3.0 * a - b).collect();
        assert_same(
            &map_in_place(scaled, &[&b], Out::over(a, Destination::Temporary, &SITE).unwrap()),
            &expected,
            &[&b],
        );
    });
}

#[test]
fn results_too_large_for_the_cache_are_whole() {
    let (rows, cols) = (1100, 4001);
    let values: Vec<_> = (0..rows * cols).map(|at| (at % 1009) as f32).collect();
    let (a, b) = (owned(&values, &[rows, cols]), owned(&values[..rows], &[rows, 1]));
    let expected: Vec<_> =
        (0..rows * cols).map(|at| 3.0 * values[at] - values[at / cols]).collect();
    assert_same(&map(scaled, &[&a, &b], out::<f32>(&[rows, cols])), &expected, &[]);
}

#[test]
fn twelve_wide_inputs_fit_the_scratch() {
    type Twelve = (f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64);
    fn kernel(tile: &mut Tile<'_>) {
        tile.map::<0, 0, _, _>(11, |_, all: Twelve| <[f64; 12]>::from(all).iter().sum::<f64>());
    }
    cases(30, |rng| {
        let shape = random_shape(rng, 5_000);
        let inputs = [(); 12].map(|()| random_array(rng, &shape, |rng| f64::from(small(rng))));
        let all = inputs.each_ref().map(|input| elements::<f64>(input, &shape));
        let sum = |at: usize| all.iter().map(|input| input[at]).sum::<f64>();
        let expected: Vec<_> = (0..all[0].len()).map(sum).collect();
        assert_same(&map(kernel, &inputs.each_ref(), out::<f64>(&shape)), &expected, &[]);
    });
}

#[test]
#[should_panic(expected = "a kernel's input types")]
fn inputs_of_another_type_are_refused() {
    map(scaled, &[&Array::scalar(&1f32), &Array::scalar(&1u8)], out::<f32>(&[]));
}

#[test]
#[should_panic(expected = "an input broadcasts")]
fn inputs_of_another_size_are_refused() {
    map(scaled, &[&owned(&[0f32; 2], &[2]), &Array::scalar(&1f32)], out::<f32>(&[3]));
}
