//! Generic element types, and aliases.

use crate::{Outcome, counting, fails, is};
use shapewise::optim::Sgd;
use shapewise::prelude::*;
use shapewise::{Error, ErrorKind};

graph! {
    fn rms<T: Float, N>(x: T[N]) -> T {
        sqrt(mean(square(x)))
    }

    fn scaled<T: Number>(x: T[2], by: T) -> T[2] {
        x * by + 1
    }

    struct Affine<T: Float, I, O> {
        weight: T[O, I],
        bias: T[O],
        gain: T,
    }

    impl<T: Float, I, O> Affine<T, I, O> {
        fn init() -> Self {
            Self { weight: ones([O, I]), bias: zeros([O]), gain: 0.1 }
        }

        fn forward(&self, x: T[I]) -> T[O] {
            self.gain * (matmul(self.weight, x) + self.bias)
        }

        fn gradient(&self, x: T[I]) -> Self {
            grad(sum(self.forward(x)), self)
        }
    }
}

#[test]
fn rust_calls_a_function_for_each_type() -> Outcome {
    graph! {
        fn total<T: Integer>(x: T[?]) -> (T, T[]) {
            (sum(x), max(x))
        }

        fn double<T: Number>(x: &mut T[2], all: &mut Vec<T[?]>, count: &mut T) {
            x *= 2;
            for row in &mut all {
                row *= 2;
            }
            count += 1;
        }
    }
    assert_eq!(rms(&[3.0f32, 4.0])?, 12.5f32.sqrt());
    assert_eq!(rms(&vec![3.0, 4.0])?, 12.5f64.sqrt());
    is(scaled(&[1.5f32, 2.0], 2.0)?, "(2,)", &[4.0, 5.0]);
    is(scaled(&[200u8, 1], 2)?, "(2,)", &[145, 3]);
    is(scaled(&[i64::MIN + 5, 1], -1)?, "(2,)", &[i64::MAX - 3, 0]);
    assert_eq!(total(&[1u64 << 60, 1])?, ((1 << 60) + 1, Tensor::scalar(1 << 60)));
    fails(total(&[100i8, 100]), ErrorKind::Value);

    let (mut x, mut all, mut count) = (tensor![1i16, 2], vec![Tensor::from(vec![3])], 0);
    double(&mut x, &mut all, &mut count)?;
    assert_eq!((x.to_vec(), all[0].to_vec(), count), (vec![2, 4], vec![6], 1));
    Ok(())
}

#[test]
fn generic_rust_calls_it() -> Outcome {
    fn normalised<T: Float, N: Dim>(x: &Tensor<T, (N,)>) -> Result<T, Error> {
        Ok(scaled(&[rms(x)?, T::from(0.5)], T::from(2.0))?[[0]] / x[[0]])
    }
    assert_eq!(normalised(&tensor![2.0f32, 2.0])?, 2.5);
    assert_eq!(normalised(&Tensor::from(vec![4.0f64]))?, 2.25);
    Ok(())
}

#[test]
fn a_body_names_its_type() -> Outcome {
    graph! {
        fn constants<T: Float>() -> T[5] {
            [T::consts::PI, T::EPSILON, T::MAX, 0.1, sum(ones([3], T)) / 2 as T]
        }

        fn converted<T: Number, U: Float, N>(x: T[N]) -> U[N] {
            x as U / 2
        }

        fn inferred<T: Float, N>(x: T[N]) -> _ {
            (x + zeros([N]), x as i32, [x[0] as f32])
        }

        fn limits<T: Integer>(_like: T) -> (T, T) {
            (T::MIN, T::MAX)
        }
    }
    use std::{f32, f64};
    is(constants()?, "(5,)", &[f32::consts::PI, f32::EPSILON, f32::MAX, 0.1, 1.5]);
    is(constants::<f64>()?, "(5,)", &[f64::consts::PI, f64::EPSILON, f64::MAX, 0.1, 1.5]);
    is(converted::<_, f64, _>(&[1u8, 255])?, "(2,)", &[0.5, 127.5]);
    let (same, whole, narrow) = inferred(&[2.5f64])?;
    is(same, "(1,)", &[2.5f64]);
    is(whole, "(1,)", &[2i32]);
    is(narrow, "(1,)", &[2.5f32]);
    assert_eq!((limits(0i8)?, limits(0u32)?), ((-128, 127), (0, u32::MAX)));
    Ok(())
}

#[test]
fn a_graph_chooses_the_type_from_what_it_has() -> Outcome {
    graph! {
        use {Affine, rms, scaled};

        fn third<T: Float>(x: T) -> T {
            x / 3.0
        }

        fn pi<T: Float>() -> T {
            T::consts::PI
        }

        fn mapped<T: Float, U: Number, N, ..S>(x: T[N], f: fn(T[N]) -> U[..S]) -> U[..S] {
            f(x)
        }

        fn from_values(x: f64[2], n: i32[2]) -> _ {
            (rms(x), scaled(n, 3), scaled([1, 2], x[0]))
        }

        fn from_use(x: f64) -> f64[4] {
            let written: f64 = pi();
            [x * third(1.0), x * pi(), pi::<f64>(), written]
        }

        fn from_fields(x: f64[1]) -> _ {
            let layer = Affine { weight: [[0.1]], bias: x, gain: 1.0 };
            let bare = Affine { weight: [[0.1]], bias: [0.0], gain: 1.0 };
            concat([layer.forward(x), bare.forward(x), Affine::<f64, 1, 1>::init().forward(x)])
        }

        fn from_a_closure(x: f64[2]) -> _ {
            mapped(x, |y| stack([y, -y]) as i16)
        }
    }
    let (root, whole, real) = from_values(&[2.0, 2.0], &[1, 2])?;
    assert_eq!(
        (root.item(), whole.to_vec(), real.to_vec()),
        (2.0f64, vec![4i32, 7], vec![3.0f64, 5.0])
    );
    let pi = std::f64::consts::PI;
    is(from_use(1.0)?, "(4,)", &[1.0 / 3.0, pi, pi, pi]);
    is(from_fields(&[1.0])?, "(3,)", &[1.1f64, 0.1, 0.1]);
    is(from_a_closure(&[1.5, 2.5])?, "(2, 2)", &[1i16, 2, -1, -2]);
    Ok(())
}

#[test]
fn a_generic_struct_trains() -> Outcome {
    fn stepped<T: Float>() -> Result<Affine<T, U2, U1>, Error> {
        let mut layer = Affine::<T, U2, U1>::init()?;
        let grads = layer.gradient(&[T::from(1.0), T::from(2.0)])?;
        Sgd::new(&layer, 0.5, 0.0)?.step(&mut layer, &grads)?;
        Ok(layer)
    }
    let (narrow, wide) = (stepped::<f32>()?, stepped::<f64>()?);
    assert_eq!((narrow.weight.to_vec(), narrow.gain), (vec![1.0 - 0.05, 1.0 - 0.1], 0.1 - 1.5));
    assert_eq!((wide.weight.to_vec(), wide.gain), (vec![1.0 - 0.05, 1.0 - 0.1], 0.1 - 1.5));
    Ok(())
}

#[test]
fn weights_are_stored_in_any_float() -> Outcome {
    use shapewise::half::{bf16, f16};
    graph! {
        struct Stored<W: AnyFloat> {
            weight: W[2],
            scale: W,
        }

        impl<W: AnyFloat> Stored<W> {
            fn new(weight: f32[2]) -> Self {
                Self { weight: weight as W, scale: 2.0 }
            }

            fn forward<T: Float>(&self, x: T[2]) -> T {
                self.scale as T * sum(x * self.weight as T)
            }
        }
    }
    // Above 256, bf16 holds only even numbers.
    let weight = [257.0, 1.0];
    assert_eq!(Stored::<bf16>::new(&weight)?.forward(&[1.0f32, 1.0])?, 514.0);
    assert_eq!(Stored::<f16>::new(&weight)?.forward(&[1.0f64, 1.0])?, 516.0);
    assert_eq!(Stored::<f32>::new(&weight)?.forward(&[1.0f32, 0.0])?, 514.0);
    Ok(())
}

mod units {
    shapewise::graph! {
        pub type Real = f64;
        pub type Vec3 = Real[3];
        pub type Matrix<N> = Real[N, N];
        pub type Vector<T: Number, N> = T[N];
        pub type Field<N> = fn(Real[N]) -> Real[N];
        pub const HALF: Real = 0.5;
    }
}

#[test]
fn an_alias_stands_for_its_type() -> Outcome {
    use units::{Matrix, Real, Vec3};
    graph! {
        use Affine;
        use units::{Field, HALF, Matrix, Real, Vec3, Vector};

        type Gate = Affine<Real, 3, 1>;

        struct Body {
            position: Vec3,
            inertia: Matrix<3>,
            mass: Real,
        }

        fn step<N>(f: Field<N>, x: Real[N]) -> Vector<Real, N> {
            x + HALF * f(x)
        }

        fn momentum(body: &Body) -> Vec3 {
            body.mass * matmul(body.inertia, step(square, body.position))
        }

        fn identity<T: Number, N>(x: Vector<T, N>) -> Matrix<N> {
            eye(N, Real) * (x as Real)
        }

        fn gated(x: Vec3) -> (Real, Gate) {
            let gate = Gate::init();
            (gate.forward(x)[0] + Real::EPSILON, Gate { gain: 1.0, ..gate })
        }
    }
    let inertia: Matrix<U3> = identity(&[1u8, 2, 3])?;
    let body = Body { position: tensor![2.0, 2.0, 4.0], inertia, mass: 2.0 };
    let momentum: Vec3 = momentum(&body)?;
    assert_eq!(momentum.to_vec(), [8.0, 16.0, 72.0]);
    is(identity(&counting(2))?, "(?, ?)", &[0.0, 0.0, 0.0, 1.0]);
    let (value, gate): (Real, Gate) = gated(&[0.0; 3])?;
    assert_eq!((value, gate.gain), (f64::EPSILON, 1.0));
    Ok(())
}

#[test]
fn a_function_argument_widens_an_element_type_that_bare_floats_gave() -> Outcome {
    graph! {
        fn at<T: Float>(f: fn(T) -> T, x: T) -> T {
            f(x)
        }

        fn at_tenth<T: Float>(f: fn(T) -> T) -> T {
            f(0.1)
        }

        fn step<T: Float, N>(f: fn(T[N]) -> T[N], x: T[N]) -> T[N] {
            x + f(x)
        }

        fn doubled(x: f64) -> f64 {
            2.0 * x
        }

        fn wide(k: f64) -> _ {
            let nested = at(|x| at(|y| k * x * y, 0.1), 0.1);
            let scalars = (at(|x| k * x, 0.1), at_tenth(|x| k * x), at(doubled, 0.1), nested);
            (scalars, step(|x| x + k, zeros([1])), step(|x| k * x, [0.1]), at(|_| k, 0.1))
        }

        fn narrow(k: f64) -> _ {
            (at(|x| x * k as f32, 0.1), at(|x| (x as f64 * k) as f32, 0.1))
        }
    }
    let (scalars, shifted, scaled, constant) = wide(3.0)?;
    let scalars = [scalars.0, scalars.1, scalars.2, scalars.3, constant].map(|x| x.item());
    assert_eq!(scalars, [3.0 * 0.1f64, 3.0 * 0.1, 0.2, 3.0 * 0.1 * 0.1, 3.0]);
    assert_eq!([shifted[[0]], scaled[[0]]], [3.0f64, 0.1 + 3.0 * 0.1]);
    let (cast_outside, cast_inside) = narrow(2.0)?;
    assert_eq!([cast_outside.item(), cast_inside.item()], [0.2f32; 2]);
    Ok(())
}
