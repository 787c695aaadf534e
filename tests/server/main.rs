//! Shapewise as a guest in a long-lived process: the memory that it keeps, and its threads.
//!
//! All of that is state of the whole process, so each test runs in a process of its own.

mod capped;

use shapewise::prelude::*;
use shapewise::{ErrorKind, kept_memory, release_memory, set_kept_memory_limit};
use std::process::Command;
use std::sync::Barrier;

graph! {
    fn total<N>(x: f32[N]) -> f32 {
        cumsum(x, 0)[-1]
    }
    fn double<N>(x: f32[N]) -> f32[N] {
        x * 2.0
    }
    fn backwards<N>(x: f32[N]) -> f32[N] {
        x[..;-1]
    }
    fn dense<B, I, O>(x: f32[B, I], w: f32[I, O]) -> f32[B, O] {
        matmul(x, w)
    }
    fn extend_each(rows: &mut Vec<f32[?]>, more: f32[?]) {
        for row in &mut rows {
            if len(row) < len(more) {
                row = concat([row, more]);
            }
            row[0] = 2.0;
        }
    }
}

const MIB: usize = 1 << 20;

/// Runs the calling test again in a new process with these variables, where it then runs `test`.
fn alone(variables: &[(&str, &str)], test: impl FnOnce()) {
    if std::env::var_os("IS_ALONE").is_some() {
        return test();
    }
    let thread = std::thread::current();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", thread.name().unwrap(), "--test-threads=1"]);
    let output = command.envs(variables.iter().copied()).env("IS_ALONE", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}{output:?}");
}

/// Ones that take so many MiB.
fn ones(mebibytes: usize) -> Vec<f32> {
    vec![1.0; mebibytes * MIB / 4]
}

#[test]
fn idle_threads_share_one_bound_and_one_call_releases_it() {
    alone(&[], || {
        set_kept_memory_limit(12 * MIB);
        let (x, barrier) = (ones(4), Barrier::new(7));
        let before = capped::in_use();
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    for len in [x.len() / 4, x.len() / 2, x.len()] {
                        assert_eq!(total(&x[..len]).unwrap(), len as f32);
                    }
                    barrier.wait();
                    barrier.wait();
                });
            }
            barrier.wait();
            let (counted, kept) = (kept_memory(), capped::in_use() - before);
            release_memory();
            let left = capped::in_use() - before;
            barrier.wait();
            assert!((MIB..=12 * MIB).contains(&counted), "{counted}");
            assert!(kept < 13 * MIB && left < MIB, "{kept}, and then {left}");
            assert_eq!(kept_memory(), 0);
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn released_memory_is_no_longer_resident() {
    alone(&[("RAYON_NUM_THREADS", "1")], || {
        let resident = || {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
        };
        // Once glibc has freed a block this large, it keeps the pages of smaller ones.
        drop(std::hint::black_box(ones(30)));
        let x = ones(20);
        total(&x).unwrap();
        let before = resident();
        release_memory();
        assert!(resident() + 12 * MIB <= before, "{before}, and then {}", resident());
    });
}

#[test]
fn a_result_that_is_a_view_reuses_the_memory_of_the_last() {
    alone(&[], || {
        let x = ones(1);
        (0..20).for_each(|_| _ = backwards(&x).unwrap());
        assert!((MIB..2 * MIB).contains(&kept_memory()), "{}", kept_memory());
    });
}

#[test]
fn a_block_that_is_larger_than_the_bound_evicts_nothing() {
    alone(&[], || {
        set_kept_memory_limit(4 * MIB);
        total(&ones(1)).unwrap();
        (0..3).for_each(|_| _ = total(&ones(8)).unwrap());
        assert!(kept_memory() >= MIB, "{}", kept_memory());
    });
}

#[test]
fn kept_memory_is_given_up_before_an_allocation_fails() {
    alone(&[], || {
        let x = ones(8);
        [1, 2, 3].into_iter().for_each(|parts| _ = total(&x[..x.len() / 8 * parts]).unwrap());
        assert!(kept_memory() >= 4 * MIB);
        let needed = capped::in_use() - kept_memory() + 8 * MIB;
        capped::set_cap(needed + MIB);
        assert_eq!(total(&x).unwrap(), x.len() as f32);
        capped::set_cap(0);
        release_memory();
        capped::set_cap(needed - MIB);
        assert_eq!(total(&x).unwrap_err().kind(), ErrorKind::Memory);
    });
}

#[test]
fn the_packed_weights_of_an_unused_model_make_way_for_another() {
    alone(&[], || {
        set_kept_memory_limit(2 * MIB);
        let matrix = |rows: usize, value: f32| {
            Tensor::<f32, shape![?, ?]>::from_vec([rows, 512], vec![value; rows * 512]).unwrap()
        };
        let (x, old, new) = (matrix(64, 1.0), matrix(512, 1.0), matrix(512, 2.0));
        for (w, expected) in [(&old, 512.0), (&new, 1024.0)] {
            (0..5).for_each(|_| assert_eq!(dense(&x, w).unwrap().to_vec()[7], expected));
        }
        // There is room for only one of them, and a tensor's packed copy goes when it does.
        let kept = kept_memory();
        drop(old);
        assert_eq!(kept_memory(), kept);
        drop(new);
        assert!(kept_memory() + MIB <= kept);
    });
}

#[test]
fn a_call_runs_on_its_own_thread_if_no_other_can_start() {
    // No system can give a thread a stack of 2^60 bytes.
    alone(&[("RUST_MIN_STACK", "1152921504606846976"), ("RAYON_NUM_THREADS", "4")], || {
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        for _ in 0..2 {
            assert!(double(&ones(20)).unwrap().to_vec().iter().all(|&y| y == 2.0));
        }
    });
}

#[test]
fn reading_a_file_leaves_the_global_pool_to_the_program() {
    alone(&[], || {
        // A file in Fortran order has to be transposed, which a graph would share among threads.
        let header = "{'descr': '<f4', 'fortran_order': True, 'shape': (1024, 1024), }\n";
        let start =
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
        let elements = (0..1 << 20).flat_map(|i| (i as f32).to_le_bytes());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, start.into_iter().chain(elements).collect::<Vec<_>>()).unwrap();
        let x = Tensor::<f32, shape![?, ?]>::read_npy(file.path()).unwrap();
        assert_eq!(x.to_vec()[..2], [0.0, 1024.0]);
        rayon::ThreadPoolBuilder::new().num_threads(3).build_global().unwrap();
    });
}

#[test]
fn an_argument_that_grows_is_not_held_twice() {
    alone(&[], || {
        let mut rows = vec![Tensor::<f32, shape![?]>::from_vec([1], vec![0.0]).unwrap(); 4];
        extend_each(&mut rows, &ones(8)).unwrap();
        assert!(rows.iter().all(|row| row.as_slice()[..2] == [2.0, 1.0]));
        assert!(kept_memory() < MIB, "{}", kept_memory());
    });
}
