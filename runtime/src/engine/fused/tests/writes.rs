use super::*;
use crate::engine::{add_to_view, assign, concat, copy};

fn check_copies<T: Element>(value: fn(&mut StdRng) -> T) {
    cases(200, |rng| {
        let shape = random_shape(rng, 40_000);
        let x = random_array(rng, &shape, value);
        assert_same(&copy(&x, out::<T>(&shape)), &elements::<T>(&x, &shape), &[&x]);
    });
}

#[test]
fn copies_follow_any_strides() {
    check_copies(|rng| rng.random::<u8>());
    check_copies(|rng| rng.random::<i16>());
    check_copies(|rng| rng.random::<f32>());
    check_copies(|rng| rng.random::<u64>());
}

#[test]
fn parts_join_along_any_axis() {
    cases(200, |rng| {
        let mut shape = random_shape(rng, 20_000);
        shape.resize(shape.len().max(1), 1);
        let axis = rng.random_range(0..shape.len());
        let sizes = [shape[axis], rng.random_range(0..3), 1];
        let parts = sizes.map(|size| {
            shape[axis] = size;
            random_array(rng, &shape, |rng| rng.random::<i32>())
        });
        shape[axis] = sizes.iter().sum();
        let all = parts.each_ref().map(|part| elements::<i32>(part, part.shape()));
        let (outer, mut expected) = (shape[..axis].iter().product(), vec![]);
        for (row, part) in (0..outer).flat_map(|row| all.iter().map(move |part| (row, part))) {
            expected.extend(&part[row * part.len() / outer..][..part.len() / outer]);
        }
        let parts = parts.each_ref();
        assert_same::<i32>(&concat(&parts, axis, out::<i32>(&shape)), &expected, &parts);
    });
}

/// A view with steps, in any order of axes, and with windows and repeats if it may `overlap`.
fn random_view(rng: &mut StdRng, shape: &[usize], overlap: bool) -> (Vec<(usize, i64)>, Vec<Axis>) {
    let (mut starts, mut axes) = (vec![], vec![]);
    for (axis, size) in signed(shape).into_iter().enumerate() {
        let (start, step) = (rng.random_range(0..=size / 3), rng.random_range(1..3));
        let window = if overlap && axis < 2 && size - start > 3 && rng.random() { 3 } else { 1 };
        let count = ((size - start - window) / step + 1).min(size);
        let reversed = rng.random_ratio(1, 5);
        starts.push((axis, if reversed { start + (count - 1) * step } else { start }));
        axes.push(Axis::Walk(axis, count, if reversed { -step } else { step }));
        axes.extend((window > 1).then_some(Axis::Walk(axis, window, 1)));
    }
    axes.extend((overlap && rng.random()).then(|| Axis::Repeat(rng.random_range(0..12))));
    axes.shuffle(rng);
    (starts, axes)
}

#[test]
fn views_are_assigned_and_added_to() {
    cases(300, |rng| {
        let (shape, adds) = (random_shape(rng, 20_000), rng.random());
        let base = random_array(rng, &shape, small);
        let mut expected = elements::<f32>(&base, &shape);
        let (out, (starts, axes)) = (
            Out::over(base, Destination::Temporary, &SITE).unwrap(),
            random_view(rng, &shape, adds),
        );
        let (first, view) = out.layout().view(&starts, &axes);
        let value = random_array(rng, view.sizes(), small);
        for (offset, new) in
            offsets(view.axes()).into_iter().zip(elements::<f32>(&value, view.sizes()))
        {
            let old = &mut expected[(first + offset) as usize];
            *old = if adds { *old + new } else { new };
        }
        let update = if adds { add_to_view } else { assign };
        assert_same(&update(&starts, &axes, &value, out), &expected, &[&value]);
    });
}
