use super::*;
use crate::engine::size::OVERFLOW;
use crate::engine::{Error, ErrorKind, RowCost, Tile, copy, iota, map_in_place, rows};
use std::sync::Mutex;

fn in_pool<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

#[test]
fn blocks_cover_the_domain() {
    fn add(tile: &mut Tile<'_>) {
        tile.map::<0, 0, _, _>(1, |_, (a, b): (f32, f32)| a + b);
    }
    cases(150, |rng| {
        let domain = random_shape(rng, 2_000);
        let shape = [&domain[..], &[3]].concat();
        let own = [shrunk(rng, &domain), vec![3]].concat();
        let (old, x) = (random_array(rng, &shape, small), random_array(rng, &own, small));
        let pairs = elements::<f32>(&old, &shape).into_iter().zip(elements::<f32>(&x, &shape));
        let expected: Vec<_> = pairs.map(|(a, b)| a + b).collect();
        let [bytes, work] = [(); 2].map(|()| *[0, 12, 3000, 90_000, OVERFLOW].choose(rng).unwrap());
        let cost = RowCost { bytes, work, product: rng.random() };
        let outs = [Out::over(old, Destination::Temporary, &SITE).unwrap(), out::<i64>(&domain)];
        let [sums, positions] = rows(&signed(&domain), cost, outs, &|block, [sums, positions]| {
            assert!((0..domain.len()).all(|axis| block.size(axis) == sums.extent(axis)));
            let x = block.part(&x, shape.len() - own.len(), domain.len());
            Ok([map_in_place(add, &[&x], sums), iota(block.first_row(), 1, positions)])
        })
        .unwrap();
        assert_same(&sums, &expected, &[&x]);
        assert_same(&positions, &Vec::from_iter(0..expected.len() as i64 / 3), &[]);
    });
}

#[test]
fn products_get_even_blocks() {
    for count in [96, 256, 1000, 4096] {
        let (sizes, cost) =
            (Mutex::new(vec![]), RowCost { bytes: 1024, work: 1 << 20, product: true });
        rows(&[count], cost, [], &|block, []| {
            sizes.lock().unwrap().push(block.size(0));
            Ok([])
        })
        .unwrap();
        let sizes = sizes.into_inner().unwrap();
        assert!(sizes.len() > 1 && sizes.iter().all(|size| (48..=268).contains(size)), "{sizes:?}");
        assert!(sizes.iter().filter(|&size| size % 12 != 0).count() <= 1, "{sizes:?}");
    }
}

#[test]
fn the_first_failing_block_gives_the_error() {
    let cost = RowCost { bytes: 1 << 20, work: 1 << 20, product: false };
    let failed = in_pool(4, || {
        rows(&[500], cost, [], &|block, []| match block.first_row() {
            ..37 => Ok([]),
            row => Err(Error::at(&SITE, ErrorKind::Shape, format_args!("row {row}."))),
        })
    });
    assert!(failed.err().unwrap().to_string().contains("row 37."));
}

#[test]
#[should_panic(expected = "a block returns the outs")]
fn a_block_must_fill_its_outs() {
    let cost = RowCost { bytes: 4, work: 1, product: false };
    let _ = rows(&[1], cost, [out::<f32>(&[1])], &|_, _| {
        Ok([copy(&Array::scalar(&0f32), out::<f32>(&[1]))])
    });
}
