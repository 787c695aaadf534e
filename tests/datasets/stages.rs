//! Sources, and the stages that run on the calling thread.

use crate::{all, drain, failure, numbers, sample};
use shapewise::prelude::*;
use shapewise::{Error, ErrorKind};
use std::collections::HashSet;

fn sorted(mut values: Vec<i64>) -> Vec<i64> {
    values.sort();
    values
}

fn failing_at(bad: i64) -> Dataset<i64> {
    numbers(10).map(move |x| if x == bad { Err(Error::custom("bad")) } else { Ok(x) })
}

#[test]
fn stages_agree_with_iterators() {
    for (len, n) in [0, 1, 7, 12].into_iter().flat_map(|len| (0..14).map(move |n| (len, n))) {
        assert_eq!(all(numbers(len).take(n)), Vec::from_iter((0..len).take(n)));
        assert_eq!(all(numbers(len).skip(n)), Vec::from_iter((0..len).skip(n)));
        assert_eq!(all(numbers(len).repeat(n)), Vec::from_iter(0..len).repeat(n));
        assert_eq!(
            all(numbers(len).shard(n + 2, n)),
            Vec::from_iter((0..len).skip(n).step_by(n + 2))
        );
    }
    assert_eq!(all(numbers(7).filter(|x| x % 3 == 0).map(|x| x * 2)), [0, 6, 12]);
    assert_eq!(all(numbers(9).skip(1).take(2).repeat(2)), [1, 2, 1, 2]);
    assert_eq!(all(numbers(2).repeat_forever().take(5)), [0, 1, 0, 1, 0]);
    assert_eq!(numbers(0).repeat_forever().count(), 0);
}

#[test]
fn a_dataset_is_an_iterator_and_is_made_from_one() {
    let mut squares = Dataset::from_iter((0i64..).map(|x| Ok(x * x)));
    assert_eq!(squares.nth(2), Some(Ok(4)));
    let mut total = 0;
    let totals = squares.map(move |x| {
        total += x;
        total
    });
    assert_eq!(totals.take(2).results().map(Result::unwrap).collect::<Vec<_>>(), [9, 25]);
    assert_eq!(all(Dataset::from_iter(numbers(2).chain(numbers(1)))), [0, 1, 0]);

    let (first_pass, error) = drain(Dataset::from_iter([1i64, 2]).repeat_forever());
    assert_eq!(first_pass, [1, 2]);
    assert!(error.unwrap().to_string().contains("use `Dataset::from_generator`"));
}

#[test]
fn slices_lose_the_first_axis() {
    let (rows, labels) = (tensor![[1.0f32, 2.0], [3.0, 4.0]], tensor![7i64, 8]);
    let slices = Dataset::from_slices((&rows, labels)).unwrap();
    assert_eq!(slices.element_shape().to_string(), "((2,), ())");
    assert_eq!(all(slices)[1], (tensor![3.0, 4.0], Tensor::scalar(8)));

    let empty = |shape| Dataset::from_slices(Tensor::<u8, shape![?, ?]>::zeros(shape).unwrap());
    assert_eq!(all(empty([0, 3]).unwrap()).len(), 0);
    assert_eq!(all(empty([3, 0]).unwrap()).len(), 3);

    let error = Dataset::from_slices((rows, tensor![1u8, 2, 3])).unwrap_err().to_string();
    assert_eq!(error, "`from_slices` needs axis 0 of each tensor to agree, but has 2 and 3");
}

#[test]
fn a_shuffle_is_a_permutation_that_its_seed_fixes() {
    for size in [1, 2, 10, 100, usize::MAX] {
        let order = all(numbers(100).shuffle(size, 5));
        assert!(order.iter().enumerate().all(|(at, &x)| (x as usize) < at.saturating_add(size)));
        assert_eq!(order == all(numbers(100).shuffle(size, 6)), size == 1);
        assert_eq!(order, all(numbers(100).shuffle(size, 5)));
        assert_eq!(sorted(order), all(numbers(100)));
    }
}

#[test]
fn a_full_shuffle_gives_each_order_equally_often() {
    let passes = all(numbers(3).shuffle(3, 1).repeat(6000));
    let mut counts = std::collections::HashMap::new();
    passes.chunks(3).for_each(|order| *counts.entry(order).or_insert(0) += 1);
    assert_eq!(counts.len(), 6);
    assert!(counts.values().all(|count| (880..1120).contains(count)), "{counts:?}");
}

#[test]
fn each_pass_has_an_order_of_its_own() {
    let mut dataset = numbers(30).shuffle(30, 0).repeat(3).repeat(3);
    let mut passes = all(&mut dataset);
    dataset.rewind();
    passes.extend(all(dataset));
    assert_eq!(passes.chunks(30).collect::<HashSet<_>>().len(), 18);
    assert!(passes.chunks(30).all(|pass| sorted(pass.into()) == all(numbers(30))));
}

#[test]
fn files_are_read_again_for_each_pass() {
    let shards = (0..4).map(|index| sample(&format!("train-0000{index}-of-00004")));
    let records = all(Dataset::tfrecords(shards).unwrap().repeat(2));
    assert_eq!(records.len(), 12);
    assert_eq!(records[..6], records[6..]);
}

#[test]
fn no_stage_swallows_an_error() {
    let stages: [fn(Dataset<i64>) -> Dataset<i64>; 9] = [
        |d| d.skip(8),
        |d| d.take(5),
        |d| d.shard(2, 0),
        |d| d.filter(|_| false),
        |d| d.shuffle(100, 0),
        |d| d.repeat_forever(),
        |d| d.prefetch(2),
        |d| d.par_map(|x| x),
        |d| d.batch_exact::<U32>().map(|batch| batch[[0]]),
    ];
    for stage in stages {
        let error = drain(stage(failing_at(3))).1.unwrap();
        assert_eq!(error.to_string(), "element 3 (from 0): bad");
        assert_eq!(error.kind(), ErrorKind::Custom);
    }
}

#[test]
fn an_error_names_its_element_after_a_shuffle_or_a_batch() {
    let refuse = |x: &i64| if *x == 6 { Err(Error::custom("six")) } else { Ok(true) };
    assert_eq!(failure(numbers(10).shuffle(10, 0).filter(refuse)), "element 6 (from 0): six");
    let pairs = numbers(10).batch(4).map(|batch| batch.set_shape::<shape![4]>());
    assert_eq!(
        failure(pairs),
        "the batch that begins with element 8 (from 0): `set_shape` needs axis 0 to be 4, but it is 2"
    );
}

#[test]
fn skipping_an_error_loses_nothing_else() {
    let batches = all(failing_at(5).shuffle(3, 0).batch(4).prefetch(1).skip_errors(drop));
    let values = batches.into_iter().flat_map(Tensor::into_vec).collect();
    assert_eq!(sorted(values), [0, 1, 2, 3, 4, 6, 7, 8, 9]);
    assert_eq!(
        failing_at(0).take(3).filter(|_| false).repeat_forever().skip_errors(drop).count(),
        0
    );
}

#[test]
fn wrong_arguments_are_errors() {
    assert_eq!(failure(numbers(3).batch(0)), "`batch` needs a size of at least 1");
    assert_eq!(failure(numbers(3).batch_exact::<U0>()), "`batch_exact` needs a size of at least 1");
    assert_eq!(failure(numbers(3).shuffle(0, 1)), "`shuffle` needs a buffer of at least 1 element");
    assert_eq!(
        failure(numbers(3).shard(2, 2)),
        "`shard` needs an index below the count 2, but it is 2"
    );
    assert!(failure(numbers(3).shard(0, 0)).starts_with("`shard` needs"));
    assert!(failure(numbers(3).par_map_with(0, |x| x)).contains("needs 1 to 1024 threads"));
}
