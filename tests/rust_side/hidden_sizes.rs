//! A size that no tensor of a struct shows, such as a number of heads.

use shapewise::nn::MultiheadAttention;
use shapewise::optim::Adam;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};
use shapewise::{Error, ErrorKind};
use std::marker::PhantomData;

graph! {
    use shapewise::nn::MultiheadAttention;
    use shapewise::optim::Adam;

    struct Blocks<D, H> {
        blocks: Vec<MultiheadAttention<D, H>>,
    }

    impl<D, H> Blocks<D, H> {
        fn init(rng: &mut Rng, _width: dim<D>, _heads: dim<H>) -> Self {
            Self { blocks: [for _ in 0..2 { MultiheadAttention::<D, H>::init(rng) }] }
        }

        fn forward<B, T>(&self, mut x: f32[B, T, D]) -> f32[B, T, D] {
            for block in &self.blocks {
                x += block.causal(x);
            }
            x
        }

        fn train<B, T>(&mut self, adam: &mut Adam<Self>, x: f32[B, T, D]) {
            adam.step(&mut self, &grad(sum(square(self.forward(x))), self));
        }
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    struct Grid<R, C> {
        scale: i64,
    }

    impl<R, C> Grid<R, C> {
        fn new(_rows: dim<R>, _columns: dim<C>) -> Self {
            Self { scale: 1 }
        }

        fn either(&self, other: &Self, first: bool) -> Self {
            if first { self } else { other }
        }

        fn code(&self) -> i64 {
            self.scale * (10 * R + C)
        }
    }

    struct Fixed {
        attention: MultiheadAttention<4, 2>,
    }

    fn through_fixed(fixed: &Fixed, x: f32[1, 3, 4]) -> f32[1, 3, 4] {
        fixed.attention.causal(x)
    }
}

const X: [[[f32; 4]; 3]; 1] =
    [[[0.5, -1.0, 2.0, 0.0], [1.0, 0.3, -0.7, 1.5], [-2.0, 1.0, 0.1, 0.4]]];

fn rng() -> StdRng {
    StdRng::seed_from_u64(7)
}

#[test]
fn heads_are_the_same_whether_static_or_from_a_configuration() -> Result<(), Error> {
    let mut fixed = Blocks::<U4, U2>::init(&mut rng(), 4, 2)?;
    let mut free = Blocks::<Dyn, Dyn>::init(&mut rng(), 4, 2)?;
    let other = Blocks::<Dyn, Dyn>::init(&mut rng(), 4, 4)?;
    let before = fixed.forward(&X)?.to_vec();
    assert_ne!(other.forward(&X)?.to_vec(), before);
    fixed.train(&mut Adam::new(&fixed, 0.1)?, &X)?;
    free.train(&mut Adam::new(&free, 0.1)?, &X)?;
    let after = fixed.forward(&X)?.to_vec();
    assert!(after != before && free.forward(&X)?.to_vec() == after);

    let attention = fixed.blocks[0].clone();
    assert_eq!(attention.causal(&X)?, through_fixed(&Fixed { attention }, &X)?);
    free.blocks.extend(other.blocks);
    assert_eq!(free.forward(&X).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn only_a_dyn_size_is_stored() -> Result<(), Error> {
    assert_eq!(Grid::<U2, U3> { scale: 2, _sizes: PhantomData }.code()?, 46);
    let grid = Grid::<U2, Dyn>::new(2, 5)?;
    assert_eq!(grid, Grid { scale: 1, _sizes: [Some(2), Some(5)] });
    assert_eq!(grid.either(&grid, false)?.code()?, 25);
    assert!(grid.either(&Grid::<U2, Dyn>::new(2, 6)?, true).is_err());
    Ok(())
}

#[test]
fn a_file_keeps_a_dyn_size_and_one_without_it_is_told_of() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("blocks.safetensors");
    let saved = Blocks::<Dyn, Dyn>::init(&mut rng(), 4, 2)?;
    saved.save_safetensors(&path)?;
    assert_eq!(Blocks::<Dyn, Dyn>::from_safetensors(&path)?.forward(&X)?, saved.forward(&X)?);
    assert_eq!(Blocks::<Dyn, U2>::from_safetensors(&path)?.forward(&X)?, saved.forward(&X)?);
    let error = Blocks::<Dyn, U4>::from_safetensors(&path).unwrap_err().to_string();
    assert!(error.contains("`H` to be 4, but it is 2"), "{error}");

    let fixed = MultiheadAttention::<U4, U2>::init(&mut rng())?;
    fixed.save_safetensors(&path)?;
    let mut free = MultiheadAttention::<U4, Dyn>::from_safetensors(&path)?;
    let error = free.causal(&X).unwrap_err().to_string();
    assert!(error.contains("`H`") && error.contains("`_sizes[0]`"), "{error}");
    free._sizes = [Some(2)];
    assert_eq!(free.causal(&X)?, fixed.causal(&X)?);
    Ok(())
}
