use super::*;
use crate::engine::{ErrorKind, nonzero, partition, partition_ids, repeat_ids};

fn positions_of<T: Element>(x: &Sample<T>, wanted: T) -> Vec<i64> {
    (0..).zip(x.to_vec()).filter(|&(_, value)| value == wanted).map(|(i, _)| i).collect()
}

#[test]
fn positions_match_plain_filters() {
    seeded(50, |rng| {
        let longest = if rng.random_ratio(1, 10) { 70_000 } else { 200 };
        let (rank, density) =
            (rng.random_range(0..3), [0.0, 0.01, 0.5, 1.0][rng.random_range(0..4)]);
        let (shape, len) = (any_shape(rng, rank, longest), any_shape(rng, 1, longest));
        let mask = Sample::new(rng, &shape, |rng| rng.random_bool(density));
        assert_eq!(read::<i64>(nonzero(&mask.array(), SITE)), positions_of(&mask, true));

        let ids = Sample::new(rng, &len, |rng| [0i64, 1, 3, 11][rng.random_range(0..4)]);
        for (part, found) in (0..).zip(partition_ids::<12>(&ids.array(), SITE).unwrap()) {
            assert_eq!(read::<i64>(Ok(found)), positions_of(&ids, part));
        }
        let repeats = (0..).zip(ids.to_vec()).flat_map(|(i, n)| std::iter::repeat_n(i, n as usize));
        assert!(read::<i64>(repeat_ids(&ids.array(), SITE)).into_iter().eq(repeats));
    });
}

#[test]
fn partitions_match_plain_filters() {
    seeded(40, |rng| {
        let width = [0, 1, 3, 7, 12, 32, 50, 600][rng.random_range(0..8)];
        let len =
            if rng.random_ratio(1, 8) { 150_000 / width.max(8) } else { rng.random_range(0..200) };
        let x = Sample::new(rng, &[len, width], |rng| rng.random::<u16>());
        let ids = Sample::new(rng, &[len], |rng| [0i32, 1, 1, 4][rng.random_range(0..4)]);
        for (part, found) in (0..).zip(partition::<i32, 5>(&ids.array(), &x.array(), SITE).unwrap())
        {
            let rows: Vec<_> = positions_of(&ids, part).iter().map(|&row| row as usize).collect();
            assert_eq!(found.shape(), [rows.len(), width]);
            assert!(read::<u16>(Ok(found)).iter().eq(&x.view().select(Axis(0), &rows)));
        }
    });
}

#[test]
fn impossible_repeats_are_errors() {
    let kind = |counts: &[i64]| repeat_ids(&vector(counts), SITE).err().map(|error| error.kind());
    assert_eq!(kind(&[3, -1]), Some(ErrorKind::Value));
    assert_eq!(kind(&[i64::MAX, i64::MAX, 2]), Some(ErrorKind::Memory));
    assert_eq!(kind(&[1 << 40]), Some(ErrorKind::Memory));
}

#[test]
fn positions_and_partitions_are_the_same_on_any_threads() {
    let rng = &mut Seeded::seed_from_u64(0);
    let ids = Sample::new(rng, &[100_003], |rng| rng.random_range(0..3i64));
    let x = Sample::new(rng, &[100_003], |rng| rng.random::<i64>());
    let mask: Vec<_> = ids.to_vec().iter().map(|&id| id == 1).collect();
    let [trues, by_ids, rows] = on_any_threads(|| {
        let [_, by_ids, _] = partition_ids::<3>(&ids.array(), SITE).unwrap();
        let [_, rows, _] = partition::<i64, 3>(&ids.array(), &x.array(), SITE).unwrap();
        [nonzero(&vector(&mask), SITE), Ok(by_ids), Ok(rows)].map(read::<i64>)
    });
    let (expected, x) = (positions_of(&ids, 1), x.to_vec());
    assert!(trues == expected && by_ids == expected);
    assert!(rows.into_iter().eq(expected.iter().map(|&row| x[row as usize])));
}

#[test]
fn padding_repeats_what_numpy_does() {
    use crate::engine::{Border, pad};
    // The positions that `np.pad(np.arange(3), 5, mode)` gives.
    let modes = [
        (Border::Edge, [0, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 2]),
        (Border::Reflect, [1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1]),
        (Border::Symmetric, [1, 2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0, 1]),
        (Border::Wrap, [1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1]),
    ];
    seeded(12, |rng| {
        let (border, sources) = modes[rng.random_range(0..4)];
        let rows = rng.random_range(1..200);
        let x = Sample::new(rng, &[3, rows, 3, 3], |rng| rng.random::<i16>());
        let (shape, view) = ([13, rows, 6, 8], x.view());
        let found =
            pad::<i16>(&x.array(), &vector(&[5i64, 0, 1, 5]), border, out::<i16>(&shape), SITE);
        let element = |(a, b, c, d): (usize, usize, usize, usize)| {
            view[[sources[a], b, sources[c + 4], sources[d]]]
        };
        assert!(ndarray::Array4::from_shape_fn(shape, element).iter().eq(&read::<i16>(found)));
    });
}

#[test]
fn diagonals_follow_any_strides() {
    seeded(30, |rng| {
        let (count, side) = (rng.random_range(0..5), rng.random_range(0..40));
        let x = Sample::new(rng, &[count, side, side], |rng| rng.random::<u32>());
        let found = crate::engine::diagonal::<u32>(&x.array(), out::<u32>(&[count, side]), SITE);
        let expected = (0..count * side).map(|at| x.view()[[at / side, at % side, at % side]]);
        assert!(expected.eq(read::<u32>(found)));
    });
}
