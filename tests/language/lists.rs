//! Arrays, `Vec`s and the tuples that operations give.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

type Vector = Tensor<f32, (Dyn,)>;

fn vectors(lens: &[usize]) -> Vec<Vector> {
    lens.iter().map(|&len| Tensor::try_from(counting(len)).unwrap()).collect()
}

#[test]
fn each_element_has_sizes_of_its_own_unless_they_are_named() -> Outcome {
    graph! {
        fn joined(parts: Vec<f32[?]>) -> _ {
            concat(parts)
        }
        fn stacked(parts: Vec<f32[?]>) -> _ {
            stack(parts, 1)
        }
        fn alike<N>(parts: Vec<f32[N]>) -> f32[?, N] {
            stack(parts)
        }
        fn at(parts: Vec<f32[?]>, i: i64) -> _ {
            (parts[i], parts[-1], len(parts))
        }
    }
    is(joined(&vectors(&[2, 0, 3]))?, "(?,)", &[0.0, 1.0, 0.0, 1.0, 2.0]);
    is(joined(&vectors(&[]))?, "(?,)", &[]);
    is(stacked(&vectors(&[2, 2]))?, "(?, ?)", &[0.0, 0.0, 1.0, 1.0]);
    fails(stacked(&vectors(&[2, 1])), Shape);
    fails(alike(&vectors(&[2, 1])), Shape);
    let (picked, last, len) = at(&vectors(&[1, 2, 3]), 1)?;
    assert_eq!((picked.shape(), last.shape(), len.item()), ([2], [3], 3));
    fails(at(&vectors(&[1]), 1), Index);
    Ok(())
}

#[test]
fn lists_are_zipped_enumerated_and_collected() -> Outcome {
    graph! {
        struct Experts {
            gains: [f32[1]; 2],
        }
        impl Experts {
            fn route<N>(&self, x: f32[N], ids: i64[N]) -> f32[N] {
                let parts = dynamic_partition(x, ids, 2);
                let outputs =
                    [for (gain, part) in zip(&self.gains, parts) { gain * part }];
                set_shape(dynamic_stitch(dynamic_partition(range(N), ids, 2), outputs), [N])
            }
        }
        fn weighted(a: Vec<f32[?]>, b: Vec<f32[?]>) -> Vec<f32[?]> {
            [for (i, (x, y)) in enumerate(zip(a, b)) { (x + y) * i as f32 }]
        }
        fn methods(a: Vec<f32[?]>) -> i64 {
            let mut total = a.len();
            for (i, x) in a.iter().rev().enumerate() {
                total += i * size(x);
            }
            total
        }
        fn halves(x: f32[2, 4]) -> f32[2, 2, 2] {
            stack([for half in split(x, 2, 1) { half + 1.0 }])
        }
        fn sums<N>(x: f32[N, ?]) -> f32[N] {
            stack([for row in x { sum(row) }])
        }
        fn inferred<N>(x: f32[N, 2]) -> _ {
            [for row in x { [for i in 0..2 { row[..i] }] }]
        }
    }
    let experts = Experts { gains: [tensor![10.0], tensor![-1.0]] };
    is(experts.route(&[1.0, 2.0, 3.0], &[1, 0, 1])?, "(3,)", &[-1.0, 20.0, -3.0]);
    assert_eq!(weighted(&vectors(&[1, 2]), &vectors(&[1, 2]))?[1].to_vec(), [0.0, 2.0]);
    fails(weighted(&vectors(&[1]), &vectors(&[1, 2])), Shape);
    assert_eq!(methods(&vectors(&[5, 3, 1]))?, 16);
    is(halves(&grid(2, 4))?, "(2, 2, 2)", &[1.0, 2.0, 5.0, 6.0, 3.0, 4.0, 7.0, 8.0]);
    assert_eq!((sums(&grid(2, 2))?.to_vec(), sums(&grid(0, 2))?.shape()), (vec![1.0, 5.0], [0]));
    assert_eq!(inferred(&grid(3, 2))?[2][1].to_vec(), [4.0]);
    Ok(())
}

#[test]
fn push_grows_a_vec_whose_type_need_not_be_written() -> Outcome {
    graph! {
        fn declared(x: f32[?]) -> Vec<f32[?]> {
            let mut prefixes: Vec<f32[?]> = Vec::new();
            for i in 0..size(x) {
                if i != 1 {
                    prefixes.push(x[..i]);
                }
            }
            prefixes
        }
        fn inferred<D>(x: f32[D], n: usize) -> f32[?, D] {
            let (mut states, mut h) = (Vec::new(), x);
            for _ in 0..n {
                for _ in 0..2 {
                    h += 1.0;
                    states.push(h);
                }
            }
            stack(states)
        }
        fn seeded(x: f32[2], n: usize) -> _ {
            let mut states = Vec::new();
            states.push(x);
            for _ in 0..n {
                states.push(states[-1] * 2.0);
            }
            concat(states)
        }
        fn growing(n: usize) -> _ {
            let mut x: f32[?] = [1.0];
            let mut all = [];
            for _ in 0..n {
                all.push(x);
                x = concat([x, x]);
            }
            concat(all)
        }
        fn log(history: &mut Vec<f32>, x: f32[?]) {
            history.push(sum(x));
        }
    }
    assert_eq!(declared(&counting(3))?, vectors(&[0, 2]));
    is(inferred(&[0.0], 2)?, "(?, 1)", &[1.0, 2.0, 3.0, 4.0]);
    is(inferred(&[0.0], 0)?, "(?, 1)", &[]);
    assert_eq!(seeded(&[1.0, 3.0], 1)?.to_vec(), [1.0, 3.0, 2.0, 6.0]);
    assert_eq!(growing(3)?.shape(), [7]);
    let mut history = vec![7.0];
    log(&mut history, &counting(3))?;
    assert_eq!(history, [7.0, 3.0]);
    Ok(())
}

#[test]
fn elements_are_changed_in_place() -> Outcome {
    graph! {
        fn changed(rows: &mut Vec<f32[?]>, i: usize) {
            rows[i][0] = 5.0;
            rows[0] = concat([rows[0], rows[i]]);
            for (j, row) in enumerate(&mut rows) {
                if j == 2 {
                    break;
                }
                row += 1.0;
            }
        }
        fn at_hand(x: f32[2], i: usize) -> _ {
            let mut rows = [x, x * 2.0];
            rows[i] += 10.0;
            for row in &mut rows {
                row[0] = 0.0;
            }
            concat(rows)
        }
        fn nested(table: &mut Vec<Vec<f32>>) {
            for row in &mut table {
                row.push(len(row) as f32);
                row[0] -= 1.0;
            }
        }
    }
    let mut rows = vectors(&[1, 2, 1]);
    changed(&mut rows, 1)?;
    let elements: Vec<_> = rows.iter().map(Tensor::to_vec).collect();
    assert_eq!(elements, [vec![1.0, 6.0, 2.0], vec![6.0, 2.0], vec![0.0]]);
    is(at_hand(&[1.0, 2.0], 1)?, "(4,)", &[0.0, 2.0, 0.0, 14.0]);
    let mut table = vec![vec![], vec![4.0]];
    nested(&mut table)?;
    assert_eq!(table, [vec![-1.0], vec![3.0, 1.0]]);
    Ok(())
}
