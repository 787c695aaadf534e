//! Calls, consts, structs and `&mut`.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

#[test]
fn consts_are_sizes_values_and_rust_consts() -> Outcome {
    graph! {
        const WIDTH: usize = 2 * HEADS;
        const HEADS: usize = 2;
        const SCALE: f32 = 1.0 / WIDTH as f32;
        const ON: bool = true;
        fn f(x: f32[WIDTH]) -> f32[HEADS, WIDTH / HEADS] {
            reshape(if ON { x * SCALE } else { x }, [HEADS, -1])
        }
    }
    assert_eq!((WIDTH, SCALE, ON), (4usize, 0.25f32, true));
    is(f(&counting(4))?, "(2, 2)", &[0.0, 0.25, 0.5, 0.75]);
    Ok(())
}

#[test]
fn a_function_of_any_rank_is_called_from_graphs() -> Outcome {
    graph! {
        fn all_ranks(x: f32[2, 2]) -> _ {
            (total(x[0]), total(x), doubled(expand_dims(x, 0)), same(x[0, 1]))
        }
        fn total<..S, D>(x: f32[..S, D]) -> f32[..S] {
            sum(x, -1)
        }
        fn doubled<..S, D>(x: f32[..S, D]) -> _ {
            same(total(x)) * 2.0
        }
        fn same<..S>(x: f32[..S]) -> f32[..S] {
            x
        }
    }
    let (scalar, vector, matrix, plain) = all_ranks(&grid(2, 2))?;
    is(scalar, "()", &[1.0]);
    is(vector, "(2,)", &[1.0, 5.0]);
    is(matrix, "(1, 2)", &[2.0, 10.0]);
    is(plain, "()", &[1.0]);
    Ok(())
}

#[test]
fn structs_are_built_nested_and_called() -> Outcome {
    graph! {
        struct Linear<I, O> {
            weight: f32[O, I],
            bias: f32[O],
        }
        impl<I, O> Linear<I, O> {
            fn ones() -> Self {
                Self { weight: ones([O, I]), bias: zeros([O]) }
            }
            fn sized(i: dim<I>, o: dim<O>) -> Self {
                Self { weight: ones([o, i]), bias: ones([O]) }
            }
            fn forward<..S>(&self, x: f32[..S, I]) -> f32[..S, O] {
                matmul(x, transpose(self.weight)) + self.bias
            }
            fn biased(&self, bias: f32[O]) -> Self {
                Self { bias, ..self }
            }
        }
        struct Net {
            first: Linear<2, 3>,
            rest: [Linear<3, 3>; 2],
            gain: (f32, bool),
        }
        impl Net {
            fn new() -> Self {
                let rest = [for _ in 0..2 { Linear::<3, 3>::ones() }];
                Net { first: Linear::ones(), rest, gain: (0.5, true) }
            }
            fn forward<B>(&self, x: f32[B, 2]) -> f32[B, 3] {
                let mut h = self.first.forward(x);
                for layer in &self.rest {
                    h = h + relu(layer.forward(h));
                }
                if self.gain.1 { h * self.gain.0 } else { h }
            }
        }
        fn pair() -> (Linear<1, 2>, f32) {
            (Linear::ones(), 1.0)
        }
    }
    fn ordinary<T: Clone + std::fmt::Debug + Send + Sync>(value: T) -> T {
        value
    }
    is(ordinary(Net::new()?).forward(&[[1.0, 2.0]])?, "(1, 3)", &[24.0; 3]);
    assert_eq!(Linear::<Dyn, Dyn>::sized(4, 5)?.weight.shape(), [5, 4]);
    fails(Linear::<U3, Dyn>::sized(4, 5), Shape);
    let changed = pair()?.0.biased(&[3.0, 4.0])?;
    assert_eq!((changed.weight.to_vec(), changed.bias.to_vec()), (vec![1.0; 2], vec![3.0, 4.0]));
    Ok(())
}

#[test]
fn a_dim_binds_a_name_at_run_time() -> Outcome {
    graph! {
        fn heads<H, D>(x: f32[H * D], h: dim<H>) -> f32[H, D] {
            reshape(x, [h, D])
        }
        fn two(x: f32[6]) -> f32[2, 3] {
            heads(x, 2)
        }
        struct Split<H> {
            heads: dim<H>,
            gain: f32[H],
        }
        fn rescale(all: &mut Vec<Split<2>>) {
            all[0].gain *= 2.0;
            all[1] = all[0];
        }
        fn blank(like: Split<2>) -> Split<2> {
            zeros_like(like)
        }
    }
    assert_eq!(heads(&counting(6), 3)?.shape(), [3, 2]);
    fails(heads(&counting(6), 4), Shape);
    fails(heads(&counting(6), 0), Shape);
    assert_eq!(two(&counting(6))?.shape(), [2, 3]);
    let mut all = vec![Split { heads: 2, gain: tensor![1.0, 2.0] }; 2];
    rescale(&mut all)?;
    assert_eq!(all[1].gain, tensor![2.0, 4.0]);
    assert_eq!(blank(&all[0])?.heads, 2);
    Ok(())
}

#[test]
fn a_mutable_struct_is_updated_and_may_grow() -> Outcome {
    graph! {
        struct Cache<D> {
            keys: f32[?, D],
            count: usize,
        }
        impl<D> Cache<D> {
            fn add<T>(&mut self, keys: f32[T, D]) -> usize {
                self.keys = concat([self.keys, keys]);
                self.count += T;
                self.count
            }
        }
        struct Model {
            caches: Vec<Cache<2>>,
            steps: i64,
        }
        impl Model {
            fn next(&mut self) -> i64 {
                self.steps += 1;
                self.steps - 1
            }
            fn step(&mut self, keys: f32[?, 2]) {
                for cache in &mut self.caches {
                    cache.add(keys * (self.steps + 1) as f32);
                }
                self.caches[self.next()].add(keys);
            }
        }
    }
    let empty = Cache { keys: Tensor::zeros([0, 2])?, count: 0 };
    let mut model = Model { caches: vec![empty; 2], steps: 0 };
    model.step(&[[1.0, 2.0]])?;
    assert_eq!((model.steps, model.caches[0].count, model.caches[1].count), (1, 2, 1));
    fails(model.step(&grid(1, 3)), Shape);
    assert_eq!(model.caches[0].keys.to_vec(), [1.0, 2.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn a_part_of_a_value_can_be_lent() -> Outcome {
    graph! {
        fn bump<N>(x: &mut f32[N], by: f32) {
            *x += by;
        }
        fn swap<N>(a: &mut f32[N], b: &mut f32[N]) {
            let old = a;
            a = b;
            b = old;
        }
        fn f(x: f32[2, 2]) -> _ {
            let (mut y, mut pair) = (x, (x[0], x[1]));
            bump(&mut y[.., 1], 10.0);
            swap(&mut pair.0, &mut pair.1);
            for i in 0..2 {
                bump(&mut y[i], by = pair.0[i]);
            }
            (y, x)
        }
    }
    let (y, x) = f(&grid(2, 2))?;
    is(y, "(2, 2)", &[2.0, 13.0, 5.0, 16.0]);
    is(x, "(2, 2)", &[0.0, 1.0, 2.0, 3.0]);
    Ok(())
}

#[test]
fn a_struct_passes_through_branches_and_loops() -> Outcome {
    graph! {
        struct Points<N> {
            at: f32[N],
            weight: f32[N],
        }
        fn pick(a: f32[?], b: f32[?], c: bool) -> f32 {
            let points = if c { Points { at: a, weight: a } } else { Points { at: b, weight: b } };
            sum(points.at * points.weight)
        }
        fn halve(x: f32[?], n: usize) -> _ {
            let mut points: Points<?> = Points { at: x, weight: x };
            for _ in 0..n {
                points = Points { at: points.at[..;2], weight: points.weight[..;2] };
            }
            points.at + points.weight
        }
    }
    assert_eq!(
        (pick(&counting(2), &counting(3), true)?, pick(&counting(2), &counting(3), false)?),
        (1.0, 5.0)
    );
    is(halve(&counting(8), 2)?, "(?,)", &[0.0, 8.0]);
    Ok(())
}

#[test]
fn any_name_suits_a_size_and_any_type_an_element() -> Outcome {
    graph! {
        fn f<N, N_1>(x: f32[N], y: f32[N], z: f32[N_1]) -> _ {
            concat([x + y, z])
        }
        fn units(n: usize) -> Vec<()> {
            [for _ in 0..n { () }]
        }
    }
    is(f(&[1.0], &[2.0], &[4.0, 5.0])?, "(3,)", &[3.0, 4.0, 5.0]);
    assert_eq!(units(2)?, [(), ()]);
    Ok(())
}

/// Writes 384 steps that each depend on a size, so that the function is compiled in stages.
macro_rules! long_function {
    ([$($done:tt)*]) => {
        graph! {
            fn rolled_often(x: i64[?]) -> (i64[?], i64[?]) {
                let first = unique(x).0;
                let mut y = first;
                $(y = cumsum(roll(y, $done), 0) % 1000;)*
                (y, first)
            }
        }
    };
    ([$($done:tt)*] $_twice:tt $($rest:tt)*) => { long_function!([$($done)* $($done)*] $($rest)*); };
}
long_function!([1 2 3] + + + + + + +);

#[test]
fn a_very_long_function_keeps_its_values_and_sizes_across_stages() {
    let mut expected = vec![4, 9, 2, 7, 5];
    for shift in [1, 2, 3].repeat(128) {
        expected.rotate_right(shift);
        let running = |sum: &mut i64, x: &i64| {
            *sum += x;
            Some(*sum % 1000)
        };
        expected = expected.iter().scan(0, running).collect();
    }
    let (last, first) = rolled_often(&[4, 9, 4, 2, 7, 5]).unwrap();
    assert_eq!((last.to_vec(), first.to_vec()), (expected, vec![4, 9, 2, 7, 5]));
}
