//! A layer that updates its buffers while it runs gets the same gradient wherever it is held.

use shapewise::Error;
use shapewise::nn::BatchNorm;
use shapewise::prelude::*;

graph! {
    use shapewise::nn::BatchNorm;

    struct Stage {
        norms: Vec<BatchNorm<2>>,
    }

    struct Net {
        plain: BatchNorm<2>,
        array: [BatchNorm<2>; 2],
        optional: Option<BatchNorm<2>>,
        stages: Vec<Stage>,
    }

    impl Stage {
        fn train(&mut self, mut h: f32[3, 2]) -> f32[3, 2] {
            for norm in &mut self.norms {
                h = sin(norm.train(h));
            }
            h
        }
    }

    impl Net {
        fn init() -> Self {
            let norm = BatchNorm::<2>::init();
            let stage = Stage { norms: [BatchNorm::init(), BatchNorm::init()] };
            Self {
                plain: norm,
                array: [norm; 2],
                optional: Some(BatchNorm::init()),
                stages: [stage, stage],
            }
        }

        fn gradient(&mut self, x: f32[3, 2]) -> Net {
            let mut h = sin(self.plain.train(x));
            h = sin(self.array[0].train(h));
            h = sin(self.array[1].train(h));
            if let Some(norm) = &mut self.optional {
                h = sin(norm.train(h));
            }
            for stage in &mut self.stages {
                h = stage.train(h);
            }
            h = sin(self.stages[1].norms[0].train(h));
            grad(sum(exp(h)), self)
        }
    }

    fn without_updates(norms: &Vec<BatchNorm<2>>, mut h: f32[3, 2]) -> Vec<BatchNorm<2>> {
        for norm in norms {
            h = sin(batch_norm(h, mean(h, 0), var(h, 0), norm.weight, norm.bias));
        }
        h = sin(batch_norm(h, mean(h, 0), var(h, 0), norms[6].weight, norms[6].bias));
        grad(sum(exp(h)), norms)
    }
}

#[test]
fn batch_norms_get_their_gradients_wherever_they_are_held() -> Result<(), Error> {
    let (norm, x) = (BatchNorm::init()?, [[1.0, -2.0], [0.5, 3.0], [-4.0, 2.0]]);
    let mut net = Net::init()?;
    let Net { plain, array, optional, stages } = net.gradient(&x)?;
    let staged = stages.into_iter().flat_map(|stage| stage.norms);
    let found: Vec<_> = [plain].into_iter().chain(array).chain(optional).chain(staged).collect();
    let expected = without_updates(&vec![norm; 8], &x)?;
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        for (a, b) in [(&found.weight, &expected.weight), (&found.bias, &expected.bias)] {
            let is_close = |i: usize| (a[[i]] - b[[i]]).abs() < 1e-4 + 1e-3 * b[[i]].abs();
            assert!(is_close(0) && is_close(1) && a[[0]] != 0.0, "{a} is not {b}");
        }
    }
    assert_ne!(net.stages[1].norms[1].running_var, tensor![1.0, 1.0]);
    Ok(())
}
