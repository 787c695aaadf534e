//! Rust functions that are generic over sizes, and call graph functions.

use shapewise::nn::Linear;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use shapewise::{Error, ErrorKind, Input, Shape, Static};

type Vector<N> = Tensor<f32, (N,)>;
type Matrix<R, C> = Tensor<f32, (R, C)>;

graph! {
    fn axpy<N>(a: f32, x: f32[N], y: f32[N]) -> f32[N] {
        a * x + y
    }

    fn product<M, K, N>(a: f32[M, K], b: f32[K, N]) -> f32[M, N] {
        matmul(a, b)
    }

    fn joined<M, N>(a: f32[M], b: f32[N]) -> f32[M + N] {
        concat([a, b])
    }

    fn add_to<N>(total: &mut f32[N], x: f32[N], y: f32[N]) {
        total += x * y;
    }

    fn negated<..S>(x: f32[..S]) -> f32[..S] {
        -x
    }
}

#[test]
fn a_size_agrees_with_itself() -> Result<(), Error> {
    fn step<N: Dim>(x: &Vector<N>, v: &Vector<N>) -> Result<Vector<N>, Error> {
        let mut moved = axpy(0.5, v, x)?;
        add_to(&mut moved, x, v)?;
        Ok(moved)
    }
    assert_eq!(step(&tensor![1.0, 2.0], &tensor![2.0, 4.0])?, tensor![4.0, 12.0]);
    let [short, long] = [1, 2].map(|len| Tensor::from(vec![1.0; len]));
    assert_eq!(step(&long, &long)?, tensor![2.5, 2.5]);
    assert_eq!(step(&short, &long).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn several_sizes_and_sums_of_them() -> Result<(), Error> {
    fn chain<A: Dim, B: Dim, C: Dim>(
        a: &Matrix<A, B>,
        b: &Matrix<B, C>,
        c: &Matrix<C, A>,
    ) -> Result<Matrix<A, A>, Error> {
        product(&product(a, b)?, c)
    }
    fn both<M: Dim, N: Dim>(a: &Vector<M>, b: &Vector<N>) -> Result<Vec<f32>, Error> {
        let whole = joined(a, b)?;
        Ok(axpy(1.0, &whole, &whole)?.to_vec())
    }
    let (row, column) = (tensor![[1.0, 2.0]], tensor![[1.0], [2.0], [3.0]]);
    assert_eq!(chain(&row, &tensor![[1.0; 3]; 2], &column)?, tensor![[18.0]]);
    assert_eq!(both(&tensor![1.0], &tensor![2.0, 3.0])?, [2.0, 4.0, 6.0]);
    Ok(())
}

#[test]
fn beside_dyn_on_either_side() -> Result<(), Error> {
    fn mixed<N: Dim>(x: &Vector<N>, other: &[f32]) -> Result<Vector<N>, Error> {
        axpy(1.0, other, &axpy(1.0, x, other)?)
    }
    fn unrelated<N: Dim, M: Dim>(x: &Vector<N>, y: &Vector<M>) -> Result<Vector<N>, Error> {
        axpy(1.0, x, y.view())
    }
    assert_eq!(mixed(&tensor![1.0, 2.0], &[1.0, 1.0])?, tensor![3.0, 4.0]);
    assert_eq!(mixed(&tensor![1.0, 2.0], &[1.0]).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(unrelated(&tensor![1.0], &tensor![2.0])?, tensor![3.0]);
    assert_eq!(unrelated(&tensor![1.0], &tensor![2.0, 3.0]).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn methods_and_any_shape() -> Result<(), Error> {
    fn through<B: Dim, I: Static, O: Static>(x: &Matrix<B, I>) -> Result<Matrix<B, O>, Error> {
        let mut layer = Linear::<I, O>::init(&mut StdRng::seed_from_u64(0))?;
        layer.weight.as_mut_slice().fill(2.0);
        layer.bias.as_mut_slice().fill(1.0);
        layer.forward(x)
    }
    fn opposite<S: Shape>(x: impl Input<f32, S>) -> Result<Tensor<f32, S>, Error> {
        negated(x)
    }
    assert_eq!(through::<_, _, U1>(&tensor![[1.0, 2.0], [0.0, 1.0]])?, tensor![[7.0], [3.0]]);
    assert_eq!(opposite(&[[1.0], [2.0]])?, tensor![[-1.0], [-2.0]]);
    Ok(())
}
