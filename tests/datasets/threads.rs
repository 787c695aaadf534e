//! `prefetch` and `par_map`.

use crate::{all, drain, numbers};
use shapewise::Error;
use shapewise::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

type Stage = fn(Dataset<i64>) -> Dataset<i64>;

const THREADED: [Stage; 4] = [
    |d| d.prefetch(2),
    |d| d.par_map_with(1, |x| x),
    |d| d.par_map_with(5, |x| x),
    |d| d.prefetch(usize::MAX).par_map(|x| x).prefetch(1),
];

#[test]
fn a_seed_fixes_the_order_whatever_the_threads() {
    let order = |stage: Stage| {
        let first = stage(numbers(500).shuffle(50, 7).repeat(3));
        all(stage(first.take(700).shuffle(20, 8).repeat(3)))
    };
    let expected = order(|d| d);
    THREADED.into_iter().for_each(|stage| assert_eq!(order(stage), expected));
}

#[test]
fn slow_elements_keep_their_places() {
    let uneven = |x: i64| {
        std::thread::sleep(Duration::from_micros(if x % 7 == 0 { 2000 } else { 0 }));
        x
    };
    assert_eq!(all(numbers(100).par_map_with(4, uneven)), all(numbers(100)));
}

#[test]
fn workers_run_at_once() {
    let barrier = Barrier::new(3);
    let leaders = all(numbers(3).par_map_with(3, move |_| barrier.wait().is_leader()));
    assert_eq!(leaders.iter().filter(|&&leader| leader).count(), 1);
}

#[test]
fn prefetch_works_ahead_and_no_further_than_asked() {
    let (sender, made) = mpsc::channel();
    let noted = numbers(100).map(move |x| sender.send(x).map_err(Error::custom));
    let mut dataset = noted.prefetch(3);
    dataset.next();
    // One is taken, three are ready, and the thread holds one more.
    assert_eq!(made.iter().nth(4), Some(4));
    drop(dataset);
    assert_eq!(made.iter().count(), 0);
}

#[test]
fn dropping_stops_threads_even_in_a_search_without_end() {
    for stage in THREADED {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let keep = move |_: &i64| counter.fetch_add(1, SeqCst) < 20_000;
        let mut dataset = stage(numbers(10).repeat_forever().filter(keep));
        assert_eq!(dataset.nth(5), Some(Ok(5)));
        drop(dataset);
        assert_eq!(Arc::strong_count(&calls), 1);
    }
    let (sender, searching) = mpsc::channel();
    let keep = move |&x: &i64| x == 0 || x == 1 && sender.send(()).is_err();
    let mut dataset = numbers(i64::MAX).filter(keep).prefetch(1);
    dataset.next();
    searching.recv().unwrap();
    drop(dataset);
    assert_eq!(searching.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_panic_reaches_the_consumer_after_the_elements_before_it() {
    let fragile = |x: i64| if x == 300 { std::panic::resume_unwind(Box::new(x)) } else { x };
    let upstream = THREADED.map(|stage| stage(numbers(1000).map(fragile)));
    for dataset in upstream.into_iter().chain([numbers(1000).par_map_with(3, fragile)]) {
        let mut seen = Vec::new();
        let consume = AssertUnwindSafe(|| dataset.for_each(|x| seen.push(x.unwrap())));
        assert_eq!(catch_unwind(consume).unwrap_err().downcast_ref(), Some(&300i64));
        assert_eq!(seen, all(numbers(300)));
    }
}

#[test]
fn the_first_error_comes_after_the_elements_before_it() {
    let picky = |x: i64| if x >= 300 { Err(Error::custom("late")) } else { Ok(x) };
    let (seen, error) = drain(numbers(1000).par_map_with(4, picky).prefetch(8));
    assert_eq!(seen, all(numbers(300)));
    assert_eq!(error.unwrap().to_string(), "element 300 (from 0): late");
}
