use super::*;
use crate::element::with_type;
use crate::engine::math::Number;
use crate::engine::{
    Axis, DType, ErrorKind, embedding_bag, gather, gather_along, partition_ids, require_ids,
    scatter, scatter_add, scatter_add_along,
};
use ndarray::Dimension;

/// Shapes and ids for one gather, or for the scatter that is its transpose.
struct Case {
    base: Vec<usize>,
    spread: Vec<usize>,
    axis: usize,
    ids: Sample<i64>,
    along: bool,
}

impl Case {
    fn any(rng: &mut Seeded, along: bool) -> Self {
        let (rank, id_rank) =
            (rng.random_range(1..4), if along { 1 } else { rng.random_range(0..3) });
        let (mut base, axis) = (any_shape(rng, rank, 70), rng.random_range(0..rank));
        base[axis] = base[axis].max(1);
        let middle = any_shape(rng, id_rank, 6);
        Self::new(rng, base, axis, &middle, along)
    }

    fn new(rng: &mut Seeded, base: Vec<usize>, axis: usize, middle: &[usize], along: bool) -> Self {
        let spread = [&base[..axis], middle, &base[axis + 1..]].concat();
        let shape = if along { &spread } else { middle };
        let ids = Sample::new(rng, shape, |rng| rng.random_range(0..base[axis] as i64));
        Self { base, spread, axis, ids, along }
    }

    /// For each position in `spread`, the row-major position in `base` that its id leads to.
    fn sources(&self) -> Vec<usize> {
        let (ids, end) = (self.ids.view(), self.axis + self.spread.len() + 1 - self.base.len());
        let source = |index: IxDyn| {
            let index = index.slice();
            let id = [ids[if self.along { index } else { &index[self.axis..end] }] as usize];
            let index = index[..self.axis].iter().chain(&id).chain(&index[end..]);
            index.zip(&self.base).fold(0, |position, (i, size)| position * size + i)
        };
        ndarray::indices(&*self.spread).into_iter().map(source).collect()
    }

    fn check<T: Number>(
        &self,
        rng: &mut Seeded,
        element: fn(&mut Seeded) -> T,
        add: fn(T, T) -> T,
    ) {
        let (x, updates) =
            (Sample::new(rng, &self.base, element), Sample::new(rng, &self.spread, element));
        let (ids, sources, flat) = (self.ids.array(), self.sources(), x.to_vec());
        let take = if self.along { gather_along::<T> } else { gather };
        let taken = read::<T>(take(&x.array(), &ids, self.axis, out::<T>(&self.spread), SITE));
        assert!(taken.into_iter().eq(sources.iter().map(|&source| flat[source])));

        let (mut sums, mut lasts) = (flat.clone(), flat);
        for (&source, update) in sources.iter().zip(updates.to_vec()) {
            (sums[source], lasts[source]) = (add(sums[source], update), update);
        }
        let over = || Out::over(x.array(), Destination::Temporary, SITE).unwrap();
        let put = if self.along { scatter_add_along::<T> } else { scatter_add::<T> };
        assert_eq!(read::<T>(put(&updates.array(), &ids, self.axis, over(), SITE)), sums);
        if self.axis == 0 && !self.along {
            assert_eq!(read::<T>(scatter::<T>(&updates.array(), &ids, over(), SITE)), lasts);
        }
    }
}

#[test]
fn gathers_and_scatters_match_plain_loops() {
    seeded(300, |rng| {
        let along = rng.random_bool(0.3);
        let case = Case::any(rng, along);
        case.check::<f32>(rng, |rng| rng.random::<i8>().into(), |a, b| a + b);
        case.check::<i8>(rng, |rng| rng.random(), i8::wrapping_add);
        match rng.random_range(0..3) {
            0 => case.check::<f64>(rng, |rng| rng.random::<i32>().into(), |a, b| a + b),
            1 => case.check::<u16>(rng, |rng| rng.random(), u16::wrapping_add),
            _ => case.check::<i64>(rng, |rng| rng.random(), i64::wrapping_add),
        }
    });
}

#[test]
fn large_gathers_and_scatters_are_split_without_changing_a_bit() {
    let cases: [(&[usize], _, _, _); 5] = [
        (&[1001, 131], 0, 4000, false),
        (&[3, 300], 1, 45_000, false),
        (&[900, 7, 9], 1, 11, false),
        (&[50, 300], 0, 300, true),
        (&[300, 50], 1, 200, true),
    ];
    let rng = &mut Seeded::seed_from_u64(0);
    for (base, axis, count, along) in cases {
        let case = Case::new(rng, base.to_vec(), axis, &[count], along);
        on_any_threads(|| {
            case.check::<f32>(&mut rng.clone(), |rng| rng.random::<i8>().into(), |a, b| a + b)
        });
    }
}

#[test]
fn many_updates_of_one_place_do_not_drift() {
    fn check<T: crate::engine::math::Float>(shape: [usize; 3], count: usize, epsilon: f64) {
        let ([sheets, height, width], rng) = (shape, &mut Seeded::seed_from_u64(0));
        // Half of the updates go to the last row.
        let ids: Vec<_> =
            (0..count).map(|_| rng.random_range(0..2 * height).min(height - 1) as i64).collect();
        let mut terms = vec![1.0; height];
        ids.iter().for_each(|&id| terms[id as usize] += 1.0);
        let (tenth, spread) = (T::of(0.1), [sheets, count, width].map(|n| n as i64));
        let updates = Array::scalar(&tenth).stretch(&spread);
        let each = Array::from_slice(&ids, &[count, 1]).stretch(&spread);
        let run = || {
            let base = || Array::scalar(&tenth).stretch(&shape.map(|n| n as i64));
            let over = || Out::over(base(), Destination::Temporary, SITE).unwrap();
            let by_rows = scatter_add::<T>(&updates, &vector(&ids), 1, over(), SITE);
            [by_rows, scatter_add_along::<T>(&updates, &each, 1, over(), SITE)].map(read::<T>)
        };
        let alone = on_any_threads(run);
        for (at, &sum) in alone.iter().flat_map(|sums| sums.iter().enumerate()) {
            let exact = terms[at / width % height] * tenth.into();
            assert!((sum.into() / exact - 1.0).abs() < 4.0 * epsilon, "{sum} in {shape:?}");
        }
    }
    for shape in [
        [1, 1, 1],
        [2, 900, 1],
        [2, 30_000, 1],
        [3, 5, 11],
        [1, 700, 131],
        [1, 9000, 3],
        [1, 40_000, 17],
    ] {
        check::<f32>(shape, 4000, f32::EPSILON.into());
        check::<f64>(shape, 4000, f64::EPSILON);
    }
}

#[test]
fn gather_then_transpose_serves_large_transposed_arrays() {
    let rng = &mut Seeded::seed_from_u64(0);
    let height = crate::engine::cpu::caches().l2 / (7 * 11 * 17 * 4) + 1;
    let stored = ArrayD::from_shape_simple_fn(vec![height, 7, 11, 17], || rng.random::<i32>());
    let (mut x, ids) =
        (stored.t(), Sample::new(rng, &[75], |rng| rng.random_range(0..height as i64)));
    let picks: Vec<_> = ids.to_vec().into_iter().map(|id| id as usize).collect();
    for reversed in 0..4 {
        let out = out::<i32>(&[17, 11, 7, 75]);
        let taken = read::<i32>(gather(&Array::from_view(x.view()), &ids.array(), 3, out, SITE));
        assert!(taken.iter().eq(&x.select(ndarray::Axis(3), &picks)));
        x.invert_axis(ndarray::Axis(3 - reversed));
    }
}

#[test]
fn bags_sum_their_rows() {
    fn check<T: Element + ndarray::NdFloat + From<i8> + std::iter::Sum>(rng: &mut Seeded) {
        let (height, width) = (rng.random_range(1..900), rng.random_range(0..600));
        let width = width >> [0, 0, 1, 3, 5][rng.random_range(0..5)];
        let (bags, bag_len) = (rng.random_range(0..4), [0, 1, 11, 600][rng.random_range(0..4)]);
        let x = Sample::new(rng, &[height, width], |rng| <T as From<i8>>::from(rng.random()));
        let ids = Sample::new(rng, &[bags, bag_len], |rng| rng.random_range(0..height as i64));
        let (table, flat) = (x.to_vec(), ids.to_vec());
        let divisor = <T as From<i8>>::from(rng.random_range(1..4));
        let sum = |i: usize| {
            let bag = &flat[i / width * bag_len..][..bag_len];
            bag.iter().map(|&id| table[id as usize * width + i % width]).sum::<T>() / divisor
        };
        let sums = embedding_bag::<T>(
            &x.array(),
            &ids.array(),
            &Array::scalar(&divisor),
            out::<T>(&[bags, width]),
            SITE,
        );
        assert!(read::<T>(sums).into_iter().eq((0..bags * width).map(sum)));
    }
    seeded(100, check::<f32>);
    seeded(40, check::<f64>);
}

#[test]
fn sum_in_registers_and_sum_in_memory_cover_every_width() {
    fn check<T: Element + ndarray::NdFloat + From<i8>>(width: usize, rng: &mut Seeded) {
        let table: Vec<_> = (0..9 * width).map(|_| <T as From<i8>>::from(rng.random())).collect();
        let ids: Vec<i64> = (0..14).map(|_| rng.random_range(0..9)).collect();
        let (x, bags) = (Array::from_slice(&table, &[9, width]), Array::from_slice(&ids, &[2, 7]));
        let sums =
            embedding_bag::<T>(&x, &bags, &Array::scalar(&T::one()), out::<T>(&[2, width]), SITE);
        for (at, sum) in read::<T>(sums).into_iter().enumerate() {
            let terms = ids[at / width * 7..][..7]
                .iter()
                .map(|&id| table[id as usize * width + at % width]);
            assert_eq!(sum, terms.fold(T::zero(), |sum, term| sum + term), "width {width}");
        }
    }
    seeded(1, |rng| (1..200).for_each(|width| check::<f32>(width, rng)));
    seeded(1, |rng| (1..70).for_each(|width| check::<f64>(width, rng)));
}

#[test]
fn bags_have_the_same_bits_on_any_threads() {
    let rng = &mut Seeded::seed_from_u64(0);
    for (width, bags, bag_len) in [(50, 500, 20), (300, 3, 2000)] {
        let x = Sample::new(rng, &[3000, width], |rng| rng.random::<f32>());
        let ids = Sample::new(rng, &[bags, bag_len], |rng| rng.random_range(0..3000i64));
        on_any_threads(|| {
            let (divisor, out) = (Array::scalar(&3f32), out::<f32>(&[bags, width]));
            read::<f32>(embedding_bag::<f32>(&x.array(), &ids.array(), &divisor, out, SITE))
        });
    }
}

#[test]
fn unchecked_ids_stay_within_the_arrays() {
    let (ids, updates) = ([-1, i64::MAX, i64::MIN, 3], [1.0f32; 8]);
    for (height, width) in [(0, 1), (0, 2), (3, 1), (3, 2)] {
        let x = Array::from_slice(&updates[..height * width], &[height, width]);
        let over = || Out::over(x.clone(), Destination::Temporary, SITE).unwrap();
        let rows = Array::from_slice(&updates[..4 * width], &[4, width]);
        let each = Array::from_slice(&ids, &[4, 1]).stretch(&[4, width as i64]);
        let taken = read::<f32>(gather(&x, &vector(&ids), 0, out::<f32>(&[4, width]), SITE));
        assert_eq!(taken, vec![height.min(1) as f32; 4 * width]);
        assert_eq!(
            taken,
            read::<f32>(gather_along::<f32>(&x, &each, 0, out::<f32>(&[4, width]), SITE))
        );
        assert!(scatter_add::<f32>(&rows, &vector(&ids), 0, over(), SITE).is_ok());
        assert!(scatter_add_along::<f32>(&rows, &each, 0, over(), SITE).is_ok());
    }
    let parts = partition_ids::<2>(&vector(&ids), SITE).unwrap();
    assert_eq!(parts[0].extent(0) + parts[1].extent(0), 4);
}

#[test]
fn a_little_of_a_huge_view_is_gathered_without_copying_it() {
    let rows = 1i64 << (usize::BITS - 14);
    let huge = vector(&[1u8, 2, 3]).stretch(&[rows, 3]);
    let huge = huge.view(&[(1, 2)], &[Axis::Whole(0), Axis::Walk(1, 3, -1)]);
    let taken = gather(&huge, &vector(&[rows / 2]), 0, out::<u8>(&[1, 3]), SITE);
    assert_eq!(read::<u8>(taken), [3, 2, 1]);
}

#[test]
fn ids_are_checked_at_full_width() {
    use DType::*;
    let edges = [0, 1, 2, 127, 128, 255, 256, 1 << 31, 1 << 32, i64::MAX, i64::MIN, -1];
    for dtype in [I8, I16, I32, I64, U8, U16, U32, U64] {
        for (id, limit) in edges.iter().flat_map(|&id| edges.map(|limit| (id, limit))) {
            with_type!(dtype, integer T => {
                let good = (0..i128::from(limit)).contains(&i128::from(id as T));
                assert_eq!(require_ids(&vector(&[id as T; 70]), limit, SITE).is_ok(), good);
                assert!(require_ids(&vector::<T>(&[]), limit, SITE).is_ok());
            });
        }
    }
}

#[test]
fn the_first_bad_id_is_named() {
    let mut ids = vec![2i64; 400_000];
    (ids[150_001], ids[150_002], ids[399_999]) = (7, 8, -1);
    let error = require_ids(&vector(&ids), 3, SITE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Index);
    assert_eq!(
        error.to_string(),
        "`test` got the id 7, but ids must be at least 0 and less than 3"
    );
}
