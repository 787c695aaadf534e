//! Mistakes where Rust calls a graph function.
use shapewise::prelude::*;

graph! {
    fn dense<B, I, O>(x: f32[B, I], w: f32[I, O]) -> f32[B, O] { matmul(x, w) }

    fn digit(image: f32[28, 28]) -> f32 { sum(image) }

    fn trimmed<N>(x: f32[N]) -> f32[N - 2] { x[1..-1] }

    fn chained<N>(first: Linear<4, N>, second: Linear<N, 1>) -> f32[1] { second.forward(first.forward(ones([4]))) }

    struct Linear<I, O> { weight: f32[O, I] }

    impl<I, O> Linear<I, O> {
        fn init() -> Self { Self { weight: zeros([O, I]) } }

        fn forward(&self, x: f32[I]) -> f32[O] { matmul(self.weight, x) }
    }
}

fn main() -> Result<(), shapewise::Error> {
    let x = Tensor::<f32, shape![?, 783]>::zeros([1, 783])?;
    let w = Tensor::<f32, shape![784, 10]>::zeros([784, 10])?;
    let vocabulary = Tensor::<f32, shape![50257, 10]>::zeros([50257, 10])?;
    dense(&x, &w)?;
    dense(&x, &vocabulary)?;
    digit(&[[0.0; 27]; 28])?;
    digit(&[0.0; 784])?;
    digit(&[[0u8; 28]; 28])?;
    digit(tensor![[0.0; 28]; 28])?;
    trimmed(&[1.0])?;
    Linear::<U4, U2>::init()?.forward(&[1.0; 5])?;
    Linear::<Dyn, U2>::init()?;
    chained(&Linear::<U4, U2>::init()?, &Linear::<U3, U1>::init()?)?;
    chained(&Linear::<U5, U2>::init()?, &Linear::<U2, U1>::init()?)?;
    dense(&x, &Tensor::<f32, shape![1 << 40, 0]>::zeros([1 << 40, 0])?)?;
    trimmed::<Dyn>(&[1.0, 2.0, 3.0])?;
    Ok(())
}
