//! Jobs on real pools.

use super::*;
use crate::engine::{Error, ErrorKind, Site};
use std::panic::{catch_unwind, panic_any};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};

/// These tests block threads, so they cannot share their pools.
fn in_own_pool<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

#[test]
fn nested_and_concurrent_calls_run_each_task_once() {
    let call = || {
        for outer in (0..200).map(|round| round % 7) {
            let runs: Vec<_> = (0..outer * 9).map(|_| AtomicUsize::new(0)).collect();
            for_each(outer, usize::MAX, &|a| {
                for_each(9, usize::MAX, &|b| _ = runs[a * 9 + b].fetch_add(1, Relaxed));
            });
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(call);
        scope.spawn(call);
        in_own_pool(4, || rayon::join(call, call));
    });
}

#[test]
fn a_helpers_panic_reaches_the_caller() {
    in_own_pool(2, || {
        let (caller, started) = (std::thread::current().id(), Barrier::new(2));
        let task = |_| {
            started.wait();
            assert!(std::thread::current().id() == caller, "from a helper");
        };
        let panic = catch_unwind(|| for_each(2, usize::MAX, &task)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"from a helper"));
    });
}

#[test]
fn two_panics_whose_payloads_panic_leave_no_job_behind() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            assert!(std::thread::panicking(), "dropped");
        }
    }
    in_own_pool(2, || {
        let started = Barrier::new(2);
        let task = |_| {
            started.wait();
            panic_any(Bomb)
        };
        std::mem::forget(catch_unwind(|| for_each(2, usize::MAX, &task)).unwrap_err());
        let runs = AtomicUsize::new(0);
        for_each(100, usize::MAX, &|_| _ = runs.fetch_add(1, Relaxed));
        assert_eq!(runs.into_inner(), 100);
    });
}

#[test]
fn more_threads_than_shares_run_each_task_once() {
    in_own_pool(70, || {
        for count in [2, 69, 70, 1000] {
            let runs: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            for_each(count, usize::MAX, &|task| _ = runs[task].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    });
}

#[test]
fn the_team_follows_the_work_and_nested_jobs_divide_the_threads() {
    in_own_pool(16, || {
        assert_eq!([9_999, 10_000, 40_000, usize::MAX].map(team_size), [1, 5, 16, 16]);
        let inner = Mutex::new(Vec::new());
        for_each(4, usize::MAX, &|_| inner.lock().unwrap().push(available()));
        assert_eq!(inner.into_inner().unwrap(), [4; 4]);
    });
}

#[test]
fn the_error_is_that_of_the_lowest_task() {
    let task = |task: usize| match task % 7 {
        5 => Err(Error::at(&Site::library("task"), ErrorKind::Value, format!("number {task}."))),
        _ => Ok(()),
    };
    for _ in 0..20 {
        let error = in_own_pool(4, || try_for_each(500, usize::MAX, &task)).unwrap_err();
        assert!(error.to_string().contains("number 5."), "{error}");
    }
}

#[test]
fn the_end_of_a_call_in_a_pool_dismisses_its_helpers() {
    in_own_pool(3, || {
        let guard = CallGuard::default();
        for_each(3, usize::MAX, &|_| ());
        assert_eq!(pool::dismissed(), [false; 2]);
        drop(guard);
        assert_eq!(pool::dismissed(), [true; 2]);
    });
}
