//! The profiler, which needs the feature `profile`. No test here depends on how long a step takes.

#[path = "../common/lines.rs"]
mod lines;

use lines::line_of;
use shapewise::optim::Sgd;
use shapewise::prelude::*;
use shapewise::{Profile, ProfileRow, profile};
use std::sync::{Barrier, Mutex, Once};
use std::time::Duration;
use tracing_subscriber::fmt::format::FmtSpan;

graph! {
    use shapewise::nn::Linear;

    fn chain<B>(x: f32[B, 64], w: f32[64, 64]) -> f32[B, 64] {
        let h = matmul(x, w); // <matmul>
        softmax(h) // <softmax>
    }

    fn slope<B>(layer: &Linear<64, 64>, x: f32[B, 64]) -> Linear<64, 64> {
        let mut h = x;
        for _ in 0..3 {
            h = layer.forward(h); // <layer>
        }
        grad(sum(h), layer)
    }

    /// It is too long to inline where it is called twice.
    fn long(x: f32[?]) -> f32[?] {
        let mut h = sort(x); // <sort>
        for step in [(1, 1); 220] {
            h = h * step.0 as f32;
        }
        h
    }

    fn twice(x: f32[?]) -> f32[?] {
        long(long(x))
    }

    fn lookup(x: f32[?], ids: i64[?]) -> f32[?] {
        gather(x, ids)
    }
    fn tiny(a: f32[4, 4]) -> f32[4, 4] {
        matmul(a, a) // <tiny>
    }
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct LogWriter;

impl std::io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Every test starts with this, since `tracing` may disable for good a span that another thread
/// reaches while a subscriber is being set.
fn subscribe() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_span_events(FmtSpan::CLOSE)
            .with_writer(|| LogWriter)
            .init()
    });
}

fn run_chain() {
    let x = Tensor::<f32, shape![?, 64]>::zeros([2000, 64]).unwrap();
    assert_eq!(chain(&x, &[[0.0; 64]; 64]).unwrap()[[1999, 63]], 1.0 / 64.0);
}

/// The one row of these operations, in this pass.
#[track_caller]
fn row<'p>(profile: &'p Profile, operations: &str, is_backward: bool) -> &'p ProfileRow {
    let is_wanted =
        |row: &&ProfileRow| row.operations() == operations && row.is_backward() == is_backward;
    let rows: Vec<_> = profile.rows().iter().filter(is_wanted).collect();
    assert_eq!(rows.len(), 1, "{operations} in\n{profile}");
    rows[0]
}

#[track_caller]
fn assert_adds_up(profile: &Profile) {
    let rows = profile.rows();
    assert!((rows.iter().map(ProfileRow::share).sum::<f64>() - 1.0).abs() < 1e-9, "{profile}");
    assert_eq!(rows.iter().map(ProfileRow::time).sum::<Duration>(), profile.total());
    assert!(profile.total() <= profile.elapsed(), "{profile}");
    assert!(rows.is_sorted_by(|a, b| a.time() >= b.time()), "{profile}");
    assert!(rows.iter().all(|row| row.file() == file!()), "{profile}");
}

#[test]
fn the_steps_of_a_row_group_count_once_on_any_number_of_threads() {
    subscribe();
    assert!(explain!(chain).contains("for each part"));
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let ((), profile) = pool.install(|| profile(|| (0..2).for_each(|_| run_chain())));
        assert_adds_up(&profile);
        for operation in ["matmul", "softmax"] {
            let row = row(&profile, operation, false);
            assert_eq!((row.lines(), row.calls()), (&[line_of!(operation)][..], 2));
        }
    }
}

#[test]
fn the_steps_of_a_library_are_put_on_the_users_lines() {
    subscribe();
    let mut layer = shapewise::nn::Linear::<U64, U64>::init(&mut shapewise::rand::rng()).unwrap();
    let mut sgd = Sgd::new(&layer, 0.1, 0.9).unwrap();
    let ((), profile) = profile(|| {
        let grads = slope(&layer, &[[1.0; 64]; 5]).unwrap();
        sgd.step(&mut layer, &grads).unwrap(); // <step>
    });
    assert_adds_up(&profile);
    let [forward, backward] =
        [false, true].map(|is_backward| row(&profile, "Linear::forward(linear)", is_backward));
    assert_eq!([forward.line(), backward.line()], [line_of!("layer"); 2]);
    // Each of the three calls has two matmuls in its gradient, besides the steps for its bias.
    assert!(forward.calls() == 3 && backward.calls() >= 6);
    let updates: Vec<_> =
        profile.rows().iter().filter(|row| row.operations().starts_with("Sgd::step(")).collect();
    assert!(!updates.is_empty() && updates.iter().all(|row| row.line() == line_of!("step")));
}

#[test]
fn calls_and_profiles_nest() {
    subscribe();
    let ((_, inner), outer) = profile(|| (twice(&[2.0, 1.0]), profile(|| tiny(&[[1.0; 4]; 4])).1));
    assert_adds_up(&outer);
    assert_eq!(row(&outer, "long", false).calls(), 2);
    let sort = row(&outer, "sort", false);
    assert_eq!((sort.line(), sort.calls()), (line_of!("sort"), 2));
    assert_eq!((inner.rows().len(), row(&outer, "matmul", false).line()), (1, line_of!("tiny")));
}

#[test]
fn the_table_has_a_line_for_each_step() {
    subscribe();
    let table = profile(|| tiny(&[[1.0; 4]; 4])).1.to_string();
    let cells: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(cells[0], ["line", "operations", "calls", "time", "share"]);
    let place = format!("{}:{}", file!(), line_of!("tiny"));
    assert_eq!((&cells[1][..3], cells[1][5]), (&[&*place, "matmul", "1"][..], "100.0%"));
    assert!(profile(|| ()).1.rows().is_empty());
}

#[test]
fn a_call_that_fails_leaves_no_step_open() {
    subscribe();
    let (_, profile) = profile(|| (lookup(&[1.0], &[7]).unwrap_err(), tiny(&[[1.0; 4]; 4])));
    assert_adds_up(&profile);
    assert_eq!(row(&profile, "gather", false).calls(), 1);
}

#[test]
fn profiles_on_two_threads_do_not_mix() {
    subscribe();
    let barrier = Barrier::new(2);
    let count = |runs: u64| {
        let ((), profile) = profile(|| {
            barrier.wait();
            (0..runs).for_each(|_| run_chain());
            barrier.wait();
        });
        assert_eq!(row(&profile, "softmax", false).calls(), runs);
    };
    std::thread::scope(|scope| _ = [2, 3].map(|runs| scope.spawn(move || count(runs))));
}

#[test]
fn a_subscriber_sees_each_step_inside_its_row_group() {
    subscribe();
    run_chain();
    let text = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    let step = format!(
        "step{{operations=\"softmax\" file={:?} line={} backward=false}}",
        file!(),
        line_of!("softmax")
    );
    let steps: Vec<_> = text.lines().filter(|line| line.contains(&step)).collect();
    assert!(steps.iter().any(|line| line.contains("row group{")), "{text}");
}
