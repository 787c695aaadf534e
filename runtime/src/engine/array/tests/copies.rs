use super::*;
use crate::engine::{Axis as ViewAxis, concat, copy, decode_raw};

/// Copies `[rows, cols]` elements with these strides, for each width of element.
fn check_plane(rows: usize, cols: usize, strides: [i64; 2]) {
    fn check<T: Element>(shape: [usize; 2], strides: [i64; 2], element: fn(i64) -> T) {
        let [rows, cols] = shape.map(|size| size as i64);
        let start = (cols - 1) * -strides[1].min(0);
        let len = rows * strides[0] + cols * strides[1].abs() + 1;
        let stored: Vec<_> = (0..len).map(element).collect();
        let axes = [ViewAxis::Walk(0, rows, strides[0]), ViewAxis::Walk(0, cols, strides[1])];
        let copied = copy(&vector(&stored).view(&[(0, start)], &axes), out::<T>(&shape));
        let position = |at: i64| start + at / cols * strides[0] + at % cols * strides[1];
        let expected = (0..rows * cols).map(position).map(element);
        assert!(read::<T>(Ok(copied)).into_iter().eq(expected), "{shape:?} by {strides:?}");
    }
    check([rows, cols], strides, |at| at as u8);
    check([rows, cols], strides, |at| at as u16);
    check([rows, cols], strides, |at| at as u32);
    check([rows, cols], strides, |at| at);
}

#[test]
fn copy_rows_copies_every_length() {
    for_each_level(|| (1..140).chain([1100]).for_each(|cols| check_plane(3, cols, [1200, 1])));
}

#[test]
fn broadcast_and_stepped_rows_have_every_length() {
    for_each_level(|| {
        for step in [0, -1, 2, 3, 5] {
            (1..70).for_each(|cols| check_plane(3, cols, [401, step]));
        }
    });
}

#[test]
fn transpose_and_interleave_cover_their_edges() {
    for_each_level(|| (0..19 * 19).for_each(|at| check_plane(1 + at / 19, 1 + at % 19, [1, 23])));
}

#[test]
fn large_copies_are_right_on_any_threads() {
    on_any_threads(|| [[1, 400], [400, 1], [1, 0]].map(|strides| check_plane(301, 399, strides)));
}

#[test]
fn concat_interleaves_columns() {
    let columns: Vec<Vec<u32>> =
        (0..5).map(|part| (0..30_001).map(|row| 8 * row + part).collect()).collect();
    let parts: Vec<_> =
        columns.iter().map(|column| Array::from_slice(column, &[30_001, 1])).collect();
    for count in 1..=parts.len() {
        let parts: Vec<_> = parts[..count].iter().collect();
        let joined =
            on_any_threads(|| read::<u32>(Ok(concat(&parts, 1, out::<u32>(&[30_001, count])))));
        assert!(
            joined.into_iter().eq((0..30_001 * count).map(|at| columns[at % count][at / count]))
        );
    }
}

#[test]
#[should_panic(expected = "a part within its array")]
fn a_part_whose_end_overflows_is_refused() {
    vector(&[1u8, 2]).narrowed(&[usize::MAX], &[2]);
}

#[test]
fn memory_that_was_handed_out_no_longer_counts_as_initialised() {
    let mut out = out::<u8>(&[2]).zeroed();
    assert!(out.initialised());
    out.as_uninit::<u8>();
    assert!(!out.initialised());
}

#[test]
fn raw_bytes_are_little_endian_at_any_alignment() {
    seeded(20, |rng| {
        let bytes = Sample::<u8>::new(rng, &[3, 8], |rng| rng.random());
        let flat = [vec![0], bytes.to_vec()].concat();
        let expected: Vec<_> =
            flat[1..].as_chunks().0.iter().map(|&b| i32::from_le_bytes(b)).collect();
        for bytes in [bytes.array(), vector(&flat[1..])] {
            assert_eq!(read::<i32>(decode_raw(&bytes, out::<i32>(&[3, 2]), SITE)), expected);
        }
    });
}
