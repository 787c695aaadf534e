//! In the wrong order, each of these would need an intermediate far larger than its operands.

use crate::Outcome;
use shapewise::prelude::*;

graph! {
    fn named<N>(x: f32[N, 768], y: f32[N, 768], a: f32[768, 768]) -> f32[N] {
        einsum("ni,nj,ij->n", x, y, a)
    }

    fn fixed(x: f32[100_000], y: f32[100_000]) -> f32[100_000] {
        einsum("i,j,j->i", x, y, y)
    }

    fn chain(a: f32[?, ?], b: f32[?, ?], c: f32[?, ?]) -> f32[?, ?] {
        einsum("ab,bc,cd->ad", a, b, c)
    }

    fn long<N>(x: i64[N], y: i64[N]) -> i64 {
        einsum("a,b,c,d,a,b,c,d->", x, x, x, x, y, y, y, y)
    }
}

type Matrix = Tensor<f32, shape![?, ?]>;

#[test]
fn the_order_avoids_huge_intermediates() -> Outcome {
    let (x, a) = (Matrix::fill([3, 768], 0.5)?, Matrix::fill([768, 768], 1.0)?);
    assert_eq!(named(&x, &x, &a)?[[2]], 147_456.0);
    assert!(!explain!(named).contains(", 768, 768]"));
    let ones = vec![1.0; 100_000];
    assert_eq!(fixed(&ones, &ones)?[[7]], 100_000.0);
    assert_eq!(long(&vec![1; 10_000], &vec![2; 10_000])?, 20_000i64.pow(4));
    Ok(())
}

#[test]
fn the_order_follows_the_sizes_at_run_time() -> Outcome {
    let (tall, wide) = (Matrix::fill([200_000, 2], 1.0)?, Matrix::fill([2, 200_000], 0.5)?);
    assert_eq!(chain(&tall, &wide, &tall)?.to_vec(), vec![200_000.0; 400_000]);
    assert_eq!(chain(&wide, &tall, &wide)?.to_vec(), vec![100_000.0; 400_000]);
    let product = chain(&[[1.0, 2.0]], &[[1.0, 0.0, 2.0], [3.0, 1.0, 0.0]], &[[1.0], [2.0], [3.0]]);
    assert_eq!(product?.to_vec(), [17.0]);
    Ok(())
}
