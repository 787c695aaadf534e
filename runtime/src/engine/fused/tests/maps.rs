use super::*;
use crate::engine::cpu::non_temporal::Fence;
use crate::engine::fused::map::run_non_temporal;
use crate::engine::fused::tile::{TileArgs, TileKernel};
use crate::engine::{Tile, map, map_over};

fn mixed(tile: &mut Tile<'_>) {
    tile.map::<0b1000, 0b0010, false, _, _>(5, |_, (a, b, c, d): (f32, f64, bool, i16)| {
        if c { f64::from(a) - b } else { f64::from(a) * f64::from(d) }
    });
}

fn scaled(tile: &mut Tile<'_>) {
    tile.map::<0, 0b10, false, _, _>(2, |_, (a, b): (f32, f32)| 3.0 * a - b);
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
            &map_over(scaled, a, &[&b], Destination::Temporary, &SITE).unwrap(),
            &expected,
            &[&b],
        );
    });
}

#[test]
fn non_temporal_rows_are_whole_at_any_alignment() {
    let shape @ [rows, cols] = [17, 211];
    let (a, b, mut out) = (noise(&shape), noise(&[rows, 1]), vec![0f32; rows * cols]);
    let kernel = TileKernel::checked(scaled, &[&a, &b]);
    let mut args = TileArgs::new(kernel.signature.map_broadcast());
    args.cover(&[&a, &b], &shape, 1).unwrap();
    (args.out, args.out_row) = (out.as_mut_ptr().cast(), cols as isize);
    // SAFETY: the tile covers the inputs and `out`, and a fence follows.
    unsafe { run_non_temporal(&kernel, args, &[&a, &b]) };
    drop(Fence::default());
    let pairs = elements::<f32>(&a, &shape).into_iter().zip(elements::<f32>(&b, &shape));
    assert_eq!(out, Vec::from_iter(pairs.map(|(a, b)| 3.0 * a - b)));
}

#[test]
fn maps_are_whole_on_any_threads() {
    for shape @ [rows, _] in [[1, 400_003], [700, 601], [90_000, 3]] {
        let (a, b) = (noise(&shape), noise(&[rows, 1]));
        let pairs = elements::<f32>(&a, &shape).into_iter().zip(elements::<f32>(&b, &shape));
        let actual = on_any_threads::<f32>(|| map(scaled, &[&a, &b], out::<f32>(&shape)));
        assert!(actual.into_iter().eq(pairs.map(|(a, b)| 3.0 * a - b)));
    }
}

#[test]
#[should_panic(expected = "a kernel finishes its loop")]
fn a_map_that_hides_a_panic_gives_no_array() {
    fn kernel(tile: &mut Tile<'_>) {
        // The second attempt has no arguments left, and must not count as finishing either.
        for _ in 0..2 {
            swallow_panic(|| tile.map::<0, 0, false, (f32,), f32>(1, |_, _| panic!()));
        }
    }
    map(kernel, &[&noise(&[5])], out::<f32>(&[5]));
}

#[test]
fn twelve_wide_inputs_fit_the_scratch() {
    type Twelve = (f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64, f64);
    fn kernel(tile: &mut Tile<'_>) {
        tile.map::<0, 0, false, _, _>(11, |_, all: Twelve| {
            <[f64; 12]>::from(all).iter().sum::<f64>()
        });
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
