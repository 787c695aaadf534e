//! Graph structs as Rust sees them.

use crate::message;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    #[derive(PartialEq)]
    pub struct Linear<I, O> {
        pub weight: f32[O, I],
        pub bias: f32[O],
    }

    impl<I, O> Linear<I, O> {
        fn new(weight: f32[O, I], bias: f32[O]) -> Self {
            Self { weight, bias }
        }

        fn init(rng: &mut Rng) -> Self {
            Self { weight: random_normal(rng, [O, I]), bias: zeros([O]) }
        }

        fn sized(_inputs: dim<I>, _outputs: dim<O>) -> Self {
            Self { weight: ones([O, I]), bias: ones([O]) }
        }

        fn forward<B>(&self, x: f32[B, I]) -> f32[B, O] {
            matmul(x, transpose(self.weight)) + self.bias
        }
    }

    pub struct Stack<D> {
        pub layers: Vec<Linear<D, D>>,
        #[buffer]
        pub calls: usize,
    }

    impl<D> Stack<D> {
        fn init(rng: &mut Rng, depth: usize) -> Self {
            Self { layers: [for _ in 0..depth { Linear::init(rng) }], calls: 0 }
        }

        fn width(&self) -> usize {
            D
        }

        fn run<B>(&mut self, x: f32[B, D]) -> f32[B, D] {
            let mut h = x;
            for layer in &mut self.layers {
                h = layer.forward(h);
                layer.bias += 1.0;
            }
            self.calls += 1;
            h
        }
    }

    pub struct Pair {
        pub first: Linear<2, 200>,
        pub second: Linear<200, 1>,
    }

    impl Pair {
        fn forward(&self, x: f32[1, 2]) -> f32[1, 1] {
            self.second.forward(self.first.forward(x))
        }
    }

    pub struct Heads<D, H> {
        pub gain: f32[D],
    }

    impl<D, H> Heads<D, H> {
        fn new(gain: f32[D]) -> Self {
            Self { gain }
        }

        fn apart(&self) -> f32[H, D / H] {
            reshape(self.gain, [H, D / H])
        }
    }

    pub struct Momentum<M: Tree> {
        velocity: M,
    }

    impl<M: Tree> Momentum<M> {
        fn new(model: &M) -> Self {
            Self { velocity: zeros_like(model) }
        }

        fn step(&mut self, model: &mut M, grads: &M) {
            for (p, v, g) in leaves(&mut model, &mut self.velocity, &grads) {
                v = 0.5 * v + g;
                p -= v;
            }
        }
    }
}

#[test]
fn sizes_come_from_arguments_or_from_the_type() {
    let layer: Linear<U2, U1> = Linear::new(&[[1.0, 2.0]], &[0.5]).unwrap();
    assert_eq!(layer, Linear { weight: tensor![[1.0, 2.0]], bias: tensor![0.5] });
    let y: Tensor<f32, shape![2, 1]> = layer.forward(&[[1.0, 1.0], [2.0, 0.0]]).unwrap();
    assert_eq!(y, tensor![[3.5], [2.5]]);
    assert_eq!(
        Linear::<U64, U32>::init(&mut StdRng::seed_from_u64(0)).unwrap().weight.shape(),
        [32, 64]
    );
    assert_eq!(Linear::<Dyn, U2>::sized(3, 2).unwrap().weight.shape(), [2, 3]);
    assert!(
        message(Linear::<Dyn, U2>::sized(3, 4))
            .starts_with("`sized` needs `O` to be 2, as its type says, but it is 4")
    );
    let apart: Tensor<f32, shape![2, 2]> =
        Heads::<_, U2>::new(&[1.0, 2.0, 3.0, 4.0]).unwrap().apart().unwrap();
    assert_eq!(apart, tensor![[1.0, 2.0], [3.0, 4.0]]);
}

#[test]
fn entry_checks_every_field() {
    let uneven =
        Linear::<Dyn, Dyn> { weight: Tensor::zeros([3, 2]).unwrap(), bias: vec![0.0].into() };
    let expected = "`forward` needs axis 0 of `self.weight` to equal axis 0 of `self.bias`, but they are 3 and 1";
    assert!(message(uneven.forward(&[[1.0, 1.0]])).starts_with(expected));

    let layers = [(2, 2), (2, 3)].map(|(i, o)| Linear::<Dyn, Dyn>::sized(i, o).unwrap());
    let mut stack = Stack { layers: layers.into(), calls: 0 };
    assert!(
        message(stack.run(&[[1.0, 1.0]])).contains("`self.layers[..].weight` to be 2, but it is 3")
    );
    assert_eq!((stack.calls, stack.layers[0].bias.to_vec()), (0, vec![1.0, 1.0]));
    stack.layers.pop();
    assert_eq!(stack.run(&[[1.0, 1.0]]).unwrap(), tensor![[3.0, 3.0]]);
    assert_eq!(
        (stack.calls, stack.layers[0].bias.to_vec(), stack.width()),
        (1, vec![2.0, 2.0], Ok(2))
    );
}

#[test]
fn an_empty_list_still_has_its_static_sizes() {
    let stack = Stack::<U5>::init(&mut StdRng::seed_from_u64(0), 0).unwrap();
    assert_eq!((stack.layers.len(), stack.width()), (0, Ok(5)));
}

#[test]
fn generic_code_updates_any_struct_in_place() {
    let layer = Linear::<U20, U20>::sized(20, 20).unwrap();
    let mut stack = Stack { layers: vec![layer; 2], calls: 7 };
    let (grads, address) = (stack.clone(), stack.layers[1].weight.as_slice().as_ptr());
    let mut momentum = Momentum::new(&stack).unwrap();
    (0..2).for_each(|_| momentum.step(&mut stack, &grads).unwrap());
    let weight = &stack.layers[1].weight;
    assert_eq!((weight[[19, 19]], weight.as_slice().as_ptr(), stack.calls), (-1.5, address, 7));
    stack.layers.pop();
    assert!(message(momentum.step(&mut stack, &grads)).contains("1 and 2 elements"));
}

#[test]
fn structs_can_be_shared_and_printed() {
    fn shareable<T: Clone + std::fmt::Debug + Send + Sync>(value: T) -> String {
        format!("{value:?}")
    }
    assert!(shareable(Linear::new(&[[1.0]], &[2.0]).unwrap()).starts_with("Linear { weight: "));
}

#[test]
fn a_struct_of_static_structs_is_passed_by_its_fields() {
    let pair =
        Pair { first: Linear::sized(2, 200).unwrap(), second: Linear::sized(200, 1).unwrap() };
    assert_eq!(pair.forward(&[[1.0, 2.0]]), Ok(tensor![[801.0]]));
    assert_eq!(crate::allocations::when_warm(|| _ = pair.forward(&[[1.0, 2.0]])), 1);
}
