//! `leaves`, `zeros_like` and `Tree`, on types that are known and on those that are not.

use crate::{Outcome, fails};
use shapewise::ErrorKind::Shape;
use shapewise::prelude::*;

graph! {
    struct Norm {
        gain: f32[2],
        #[buffer]
        mean: f32[2],
        steps: i64,
    }
    struct Model {
        norms: Vec<Norm>,
        head: Option<f64[?]>,
        pair: (f32[], [f32[1]; 2]),
    }

    fn model(x: f32, len: usize) -> Model {
        let norm = Norm { gain: fill([2], x), mean: fill([2], x), steps: 7 };
        let norms = [for _ in 0..len { norm }];
        Model { norms, head: Some(fill([3], x as f64)), pair: (x, [[x], [x]]) }
    }

    fn descend(model: &mut Model, grads: &Model) {
        for (p, g) in leaves(&mut model, &grads) {
            p -= 0.5 * g;
        }
    }

    fn descend_any<M: Tree>(model: &mut M, grads: &M) {
        for (p, g) in leaves(&mut model, &grads) {
            p -= 0.5 * g;
        }
    }

    fn count<M: Tree>(model: &M) -> i64 {
        let mut total = 0;
        for p in leaves(&model) {
            total += size(p);
        }
        total
    }

    struct Momentum<M: Tree> {
        velocity: M,
        rate: f32,
    }

    impl<M: Tree> Momentum<M> {
        fn new(model: &M, rate: f32) -> Self {
            Self { velocity: zeros_like(model), rate }
        }

        fn step(&mut self, model: &mut M, grads: &M) {
            for (p, v, g) in leaves(&mut model, &mut self.velocity, &grads) {
                let T = dtype(p);
                v = v * 0.5 + g;
                p -= v * self.rate as T;
            }
        }
    }

    fn train(model: &mut Model, grads: &Model, steps: usize) -> (i64, f32) {
        let mut optimiser = Momentum::new(&model, 1.0);
        for _ in 0..steps {
            optimiser.step(&mut model, &grads);
        }
        (count(&model), optimiser.velocity.pair.0)
    }
}

#[track_caller]
fn assert_moved(model: &Model, from: f32, to: f32) {
    for norm in &model.norms {
        assert_eq!(
            (norm.gain.to_vec(), norm.mean.to_vec(), norm.steps),
            (vec![to; 2], vec![from; 2], 7)
        );
    }
    assert_eq!(model.head.as_ref().unwrap().to_vec(), [f64::from(to); 3]);
    assert_eq!((model.pair.0.item(), model.pair.1[1][[0]]), (to, to));
}

#[test]
fn leaves_walks_every_float_tensor_but_buffers() -> Outcome {
    for step in [descend, descend_any::<Model>] {
        let mut weights = model(4.0, 2)?;
        step(&mut weights, &model(2.0, 2)?)?;
        assert_moved(&weights, 4.0, 3.0);
        fails(step(&mut weights, &model(2.0, 3)?), Shape);
        fails(step(&mut weights, &Model { head: None, ..model(2.0, 2)? }), Shape);
        assert_eq!(count(&weights)?, 10);
    }
    Ok(())
}

#[test]
fn an_optimiser_is_written_once_for_rust_and_for_graphs() -> Outcome {
    let (mut weights, grads) = (model(4.0, 2)?, model(2.0, 2)?);
    let mut optimiser = Momentum::new(&weights, 1.0)?;
    (0..2).try_for_each(|_| optimiser.step(&mut weights, &grads))?;
    assert_moved(&weights, 4.0, -1.0);
    let mut weights = model(4.0, 2)?;
    assert_eq!(train(&mut weights, &grads, 2)?, (10, 3.0));
    assert_moved(&weights, 4.0, -1.0);
    Ok(())
}

graph! {
    struct Mixed {
        full: f32[2],
        half: f16[3],
    }
    fn mixed() -> Mixed {
        Mixed { full: ones([2]), half: ones([3]) as f16 }
    }
}

#[test]
fn half_precision_leaves_are_walked_or_refused_before_any_change() -> Outcome {
    let mut weights = mixed()?;
    assert_eq!(count(&weights)?, 5);
    let error = descend_any(&mut weights, &mixed()?).unwrap_err().to_string();
    assert!(error.contains("1 of the tensors, as they hold f16"), "{error}");
    assert_eq!(weights.full.to_vec(), [1.0; 2]);
    Ok(())
}

graph! {
    struct Heads<N> {
        count: dim<N>,
        pair: (dim<N>, dim<2>),
        gain: f32[N],
        seen: usize,
    }
    struct Layers<N> {
        first: Heads<N>,
        rest: Vec<Heads<N>>,
    }

    fn layers<N>(count: dim<N>) -> Layers<N> {
        let first = Heads { count, pair: (count, 2), gain: ones([N]), seen: 5 };
        Layers { first, rest: [first, first] }
    }

    fn zeroed<N>(layers: &Layers<N>) -> Layers<N> {
        zeros_like(layers)
    }
    fn zeroed_any<M: Tree>(tree: &M) -> M {
        zeros_like(tree)
    }
    fn built_and_zeroed<N>(count: dim<N>) -> Layers<N> {
        zeroed_any(layers(count))
    }

    fn gradient<N>(layers: &Layers<N>) -> Layers<N> {
        grad(0.0 * sum(layers.first.gain + layers.rest[1].gain), layers)
    }
}

#[test]
fn zeros_and_gradients_keep_a_dim_wherever_it_stands() -> Outcome {
    let given = layers(3)?;
    for made in [zeroed(&given)?, zeroed_any(&given)?, built_and_zeroed(3)?, gradient(&given)?] {
        assert_eq!(made.rest.len(), 2);
        for heads in made.rest.iter().chain([&made.first]) {
            assert_eq!((heads.count, heads.pair, heads.seen), (3, (3, 2), 0));
            assert_eq!(heads.gain.to_vec(), [0.0; 3]);
        }
    }
    Ok(())
}
