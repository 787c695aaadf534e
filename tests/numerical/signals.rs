//! Transforms of every kind of length against the sum that defines them, and the plans that are kept.

use super::{Outcome, noise, same_on_any_threads};
use shapewise::prelude::*;

type Signals = Tensor<f64, shape![?, ?]>;

graph! {
    /// How far off the sum, Parseval's theorem, and the way back are, in `f64` and then in `f32`.
    fn residuals<B, N>(x: f64[B, N]) -> f64[5] {
        let k = range(0, minimum(N / 2 + 1, 20));
        let angles =
            (expand_dims(range(0, N), 1) * expand_dims(k, 0) % N) as f64 * (f64::TAU / N as f64);
        let sums = stack([matmul(x, cos(angles)), -matmul(x, sin(angles))], -1);
        let (half, z) = (rfft(x), stack([x, x[.., ..;-1]], -1));
        stack([
            max(abs(half[.., ..len(k)] - sums)) / sqrt(N as f64),
            sum(square(fft(z))) / sum(square(z)) / N as f64 - 1.0,
            max(abs(irfft(half, N) - x)) + max(abs(ifft(fft(z)) - z)),
            max(abs(irfft(rfft(x as f32), N) as f64 - x)),
            max(abs(fft(z as f32) as f64 - fft(z))) / sqrt(N as f64),
        ])
    }

    /// How far off the sum is at some frequencies, the complex transform, and each way back.
    fn long_residuals<B, N>(x: f64[B, N]) -> f64[4] {
        let k = [1, 496, 100_003];
        let angles =
            (expand_dims(range(0, N), 1) * expand_dims(k, 0) % N) as f64 * (f64::TAU / N as f64);
        let sums = stack([matmul(x, cos(angles)), -matmul(x, sin(angles))], -1);
        let (half, z) = (rfft(x), stack([x, zeros_like(x)], -1));
        let whole = fft(z);
        stack([
            max(abs(gather(half, k, 1) - sums)) / sqrt(N as f64),
            max(abs(whole[.., ..N / 2 + 1] - half)) / sqrt(N as f64),
            max(abs(irfft(half, N) - x)),
            max(abs(ifft(whole) - z)),
        ])
    }

    fn spectra<B, N>(x: f64[B, N]) -> f32[?] {
        let frames = stft(x as f32, 6, 2);
        concat([reshape(fft(frames), [-1]), reshape(irfft(frames), [-1])])
    }

    fn spectrum<N>(x: f32[N]) -> f32[N / 2 + 1, 2] {
        rfft(x)
    }
}

fn random(rows: usize, len: usize) -> Signals {
    let mut next = noise(len);
    Signals::from_fn([rows, len], |_| next()).unwrap()
}

#[test]
fn every_kind_of_length_is_transformed() -> Outcome {
    let short = (1..=33).map(|len| (70, len));
    for (rows, len) in short.chain([(5, 400), (3, 1009), (2, 2 * 1013), (2, 4096)]) {
        let found = residuals(&random(rows, len))?.to_vec();
        let mut bounds = found.iter().zip([1e-13, 1e-13, 1e-13, 1e-5, 1e-5]);
        assert!(bounds.all(|(x, bound)| x.abs() < bound), "{found:?} for a length of {len}");
    }
    Ok(())
}

/// The matrix that it is cut into has sides that are odd, and no multiple of a band.
#[test]
fn a_long_signal_is_transformed_in_parts() -> Outcome {
    let x = random(1, 2 * 495 * 539);
    let found = long_residuals(&x)?.to_vec();
    assert!(found.iter().all(|x| x.abs() < 1e-13), "{found:?}");
    Ok(())
}

#[test]
fn threads_change_no_bit() {
    let x = random(7, 3001);
    same_on_any_threads(|| spectra(&x).unwrap().to_vec());
}

/// Kept memory is the whole process's, so this runs again in a process of its own.
#[test]
fn plans_are_bounded_and_released() -> Outcome {
    const ALONE: &str = "SHAPEWISE_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("plans_are_bounded").env(ALONE, "1").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        return Ok(());
    }
    let kept_after = |lengths: std::ops::Range<usize>| {
        lengths.for_each(|len| _ = spectrum(&vec![1.0; 2 * len]).unwrap());
        shapewise::kept_memory()
    };
    let (one, some, many) = (kept_after(500..501), kept_after(500..540), kept_after(540..700));
    assert!(some > 10 * one && many < 2 * some, "{one}, {some} and {many} bytes");
    shapewise::release_memory();
    assert_eq!(shapewise::kept_memory(), 0);
    shapewise::set_kept_memory_limit(one);
    assert!(kept_after(500..540) <= one);
    Ok(())
}
