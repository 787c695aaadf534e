//! An indexer reads what a view shows, and nothing else.

use super::SITE;
use crate::engine::{Array, Axis, Destination};

const NUMBERS: [i32; 12] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

fn matrix() -> Array<'static> {
    Array::from_slice(&NUMBERS, &[3, 4])
}

#[test]
fn parts_follow_steps_and_strides() {
    let (x, turned) = (matrix(), matrix().view(&[], &[Axis::Whole(1), Axis::Whole(0)]));
    let (x, turned) = (x.indexer::<i32, 2>([3, 4]), turned.indexer::<i32, 2>([4, 3]));
    assert_eq!([x.get([2, 1]), turned.get([1, 2])], [9, 9]);
    assert_eq!(x.part([2, 0], [(0, 2, -2), (1, 4, 1)]), [8, 9, 10, 11, 0, 1, 2, 3]);
    assert_eq!(turned.part([0, 1], [(0, 2, 1), (0, 2, 2), (1, 2, 0)]), [4, 4, 6, 6, 5, 5, 7, 7]);
}

#[test]
#[cfg(panic = "unwind")]
fn whatever_leaves_the_array_panics() {
    let panics = |read: fn(Array<'_>)| std::panic::catch_unwind(|| read(matrix())).is_err();
    assert!(panics(|x| _ = x.indexer::<i32, 2>([4, 4])));
    assert!(panics(|x| _ = x.indexer::<i64, 2>([3, 4])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).get([0, 4])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).get([-1, 0])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).part::<2, 1>([0, 0], [(0, 2, -1)])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).part::<3, 1>([0, 0], [(1, 3, i64::MIN)])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).part::<4, 2>([1, 0], [(0, 2, 1); 2])));
    assert!(panics(|x| _ = x.indexer::<i32, 2>([3, 4]).part::<8, 1>([0, 0], [(1, 4, 1)])));
    assert!(panics(|mut x| _ = x.as_mut_slice::<i32>(12)));
    assert!(panics(|x| {
        let mut own = x.exclusive(Destination::Temporary, SITE).unwrap();
        let _shared = own.clone();
        own.as_mut_slice::<i32>(12);
    }));
}

#[test]
fn an_exclusive_array_is_a_copy_of_a_borrowed_one() {
    let mut own = matrix().exclusive(Destination::Temporary, SITE).unwrap();
    own.as_mut_slice::<i32>(12)[1] = -1;
    assert_eq!(own.as_slice::<i32>().unwrap()[..3], [0, -1, 2]);
}
