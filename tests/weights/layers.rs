//! One model for every type of weights.

use crate::{Outcome, noise};
use shapewise::half::{bf16, f16};
use shapewise::nn::{Linear, Projection};
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    use shapewise::nn::{Embedding, Linear, MultiheadAttention, Projection};

    struct Net<W: Weight = f32> {
        words: Embedding<10, 64, W>,
        attention: MultiheadAttention<64, 2, W>,
        hidden: Vec<Linear<64, 64, W>>,
        head: Projection<64, 10, W>,
    }

    impl<W: Weight> Net<W> {
        fn init(rng: &mut Rng) -> Self {
            Self {
                words: Embedding::init(rng),
                attention: MultiheadAttention::init(rng),
                hidden: [for _ in 0..2 { Linear::<64, 64, W>::init(rng) }],
                head: Projection::init(rng),
            }
        }

        fn forward<T>(&self, ids: i64[1, T]) -> f32[1, T, 10] {
            let mut x = self.attention.causal(self.words.forward(ids));
            for layer in &self.hidden {
                x = x + tanh(layer.forward(x));
            }
            self.head.forward_autocast(x)
        }
    }

    fn by_default<T>(net: &Net, ids: i64[1, T]) -> f32[1, T, 10] {
        net.forward(ids)
    }
}

fn error_beside_f32<W: Weight>() -> Result<f32, shapewise::Error> {
    let ids = [[1, 4, 9, 0, 0, 3]];
    let exact = by_default(&Net::init(&mut StdRng::seed_from_u64(0))?, &ids)?.into_array();
    let found = Net::<W>::init(&mut StdRng::seed_from_u64(0))?.forward(&ids)?.into_array();
    Ok(((found - &exact).pow2().sum() / exact.pow2().sum()).sqrt())
}

#[test]
fn narrower_weights_give_nearly_the_same_results() -> Outcome {
    assert_eq!(error_beside_f32::<f32>()?, 0.0);
    assert!((1e-5..2e-3).contains(&error_beside_f32::<f16>()?));
    assert!((1e-4..1e-2).contains(&error_beside_f32::<bf16>()?));
    assert!((1e-3..3e-2).contains(&error_beside_f32::<q8>()?));
    assert!((1e-2..0.3).contains(&error_beside_f32::<q4>()?));
    Ok(())
}

#[test]
fn rust_need_not_name_the_type_of_the_weights() -> Outcome {
    let layer = Linear { weight: tensor![[1.0, 2.0]], bias: tensor![0.5] };
    assert_eq!(layer.forward(&[1.0, 1.0])?, tensor![3.5]);
    let drawn = Projection::<U32, U2>::init(&mut StdRng::seed_from_u64(0))?;
    let weight: &Tensor<f32, shape![2, 32]> = &drawn.weight;
    crate::is_product(drawn.forward(&noise(3, 32))?.view(), noise(3, 32).view(), weight.view());
    Ok(())
}
