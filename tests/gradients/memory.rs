//! What gradients allocate.

use crate::allocations;

shapewise::graph! {
    /// Each pass reads and writes one row of a tensor and of a list, which the tape must not hold.
    fn of_recurrence<T>(x: f32[T, ?]) -> f32[T, ?] {
        let mut states = x;
        let mut rows: Vec<f32[?]> = [x[0]];
        for t in 1..T {
            states[t] = states[t - 1] * states[t];
            rows.push(rows[t - 1] * states[t]);
        }
        grad(sum(rows[T - 1]), x)
    }
}

#[test]
fn a_tape_grows_no_faster_than_its_loop() {
    let [short, long] = [100, 1000].map(|passes| {
        let x = shapewise::ndarray::Array2::<f32>::ones((passes, 8));
        let run = || assert_eq!(of_recurrence(&x).unwrap()[[1, 0]], (passes - 1) as f32);
        allocations::of(run).total
    });
    assert!(long < 20 * short, "{short} bytes, and then {long}");
}
