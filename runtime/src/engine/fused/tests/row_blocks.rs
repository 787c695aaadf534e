use super::*;
use crate::engine::size::OVERFLOW;
use crate::engine::{Error, ErrorKind, RowCost, Tile, copy, iota, map, rows};
use std::sync::Mutex;

#[test]
fn blocks_cover_the_domain() {
    fn add(tile: &mut Tile<'_>) {
        tile.map::<0, 0, false, _, _>(1, |_, (a, b): (f32, f32)| a + b);
    }
    cases(150, |rng| {
        let domain = random_shape(rng, 2_000);
        let shape = [&domain[..], &[3]].concat();
        let own = [shrunk(rng, &domain), vec![3]].concat();
        let (old, x) = (random_array(rng, &shape, small), random_array(rng, &own, small));
        let pairs = elements::<f32>(&old, &shape).into_iter().zip(elements::<f32>(&x, &shape));
        let expected: Vec<_> = pairs.map(|(a, b)| a + b).collect();
        let [bytes, work] = [(); 2].map(|()| *[0, 12, 3000, 90_000, OVERFLOW].choose(rng).unwrap());
        let cost = RowCost { bytes, work, weights: rng.random::<bool>().then_some(0) };
        let outs = [out::<f32>(&shape)];
        let [sums] = rows(&signed(&domain), cost, outs, &|block, [sums]| {
            assert!((0..domain.len()).all(|axis| block.size(axis) == sums.extent(axis)));
            let x = block.part(&x, shape.len() - own.len(), domain.len());
            Ok([map(add, &[&block.part(&old, 0, domain.len()), &x], sums)])
        })
        .unwrap();
        assert_same(&sums, &expected, &[&x]);
    });
}

/// The rows of each block, in rising order.
fn block_rows(domain: &[i64], cost: RowCost) -> Vec<i64> {
    let sizes = Mutex::new(vec![]);
    rows(domain, cost, [], &|block, []| {
        sizes.lock().unwrap().push((0..domain.len()).map(|axis| block.size(axis)).product());
        Ok([])
    })
    .unwrap();
    let mut sizes = sizes.into_inner().unwrap();
    sizes.sort_unstable();
    sizes
}

#[test]
fn blocks_with_a_matmul_are_even_and_ignore_the_thread_count() {
    let cost = RowCost { bytes: 256, work: 1 << 20, weights: Some(0) };
    for domain in [&[96][..], &[256], &[1000], &[4096], &[8, 128], &[4, 12, 256]] {
        let sizes = in_pool(1, || block_rows(domain, cost));
        assert_eq!(sizes, in_pool(16, || block_rows(domain, cost)));
        let (total, largest) = (sizes.iter().sum::<i64>(), sizes[sizes.len() - 1]);
        assert!(sizes.len() > 1 && sizes[0] >= 48 && largest - sizes[0] < 12, "{sizes:?}");
        // Sixteen threads, each with whole blocks, must be at least 13 times as fast as one.
        let rounds = sizes.len().div_ceil(16) as i64;
        assert!(total < 1000 || 13 * rounds * largest <= total, "{sizes:?}");
    }
}

#[test]
fn the_first_failing_block_gives_the_error() {
    let cost = RowCost { bytes: 1 << 20, work: 1 << 20, weights: None };
    let positions = iota(out::<i64>(&[500]));
    let failed = in_pool(16, || {
        rows(&[500], cost, [], &|block, []| match block
            .part(&positions, 0, 1)
            .as_slice::<i64>()
            .unwrap()[0]
        {
            ..37 => Ok([]),
            row => Err(Error::at(&SITE, ErrorKind::Shape, format_args!("row {row}."))),
        })
    });
    assert!(failed.err().unwrap().to_string().contains("row 37."));
}

#[test]
#[should_panic(expected = "a block returns the outs")]
fn a_block_must_fill_its_outs() {
    let cost = RowCost { bytes: 4, work: 1, weights: None };
    let _ = rows(&[1], cost, [out::<f32>(&[1])], &|_, _| {
        Ok([copy(&Array::scalar(&0f32), out::<f32>(&[1]))])
    });
}
