//! Mistakes where Rust calls a generic graph function, or is generic itself.
use shapewise::Error;
use shapewise::prelude::*;

graph! {
    fn rms<T: Float, N>(x: T[N]) -> T { sqrt(mean(square(x))) }

    fn added<..S>(x: f32[..S], y: f32[..S]) -> f32[..S] { x + y }

    fn weighted<..S>(x: f32[..S, 3]) -> f32[..S] { sum(x * [1.0, 2.0, 3.0], -1) }

    fn outer<..A, ..B>(a: f32[..A], _b: f32[..B]) -> f32[..A, ..B] { zeros(concat([shape(a), shape(_b)])) }

    fn apply<N>(f: fn(f32[N]) -> f32[N], x: f32[N]) -> f32[N] { f(x) }
}

fn unrelated<N: Dim, M: Dim>(x: &Tensor<f32, (N,)>, y: &Tensor<f32, (M,)>) -> Result<(), Error> {
    added(x, y)?;
    weighted(x)?;
    Ok(())
}

fn main() -> Result<(), Error> {
    rms(&[1i32, 2])?;
    added(&[[1.0; 2]; 3], &[[1.0; 4]; 3])?;
    added(&[[1.0; 2]; 3], &[1.0; 6])?;
    weighted(&[[1.0; 4]; 2])?;
    weighted(&Tensor::scalar(1.0))?;
    outer(&[1.0], &[2.0])?;
    apply(|x: f32| x, &[1.0])?;
    Ok(())
}
