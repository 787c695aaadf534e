//! Functions as arguments, and closures.

use crate::{Outcome, counting, fails, is};
use shapewise::ErrorKind;
use shapewise::prelude::*;
use shapewise::rand::{SeedableRng, rngs::StdRng};

graph! {
    fn apply<N, M>(f: fn(f32[N]) -> f32[M], x: f32[N]) -> f32[M] {
        f(x)
    }

    fn twice<N>(f: impl Fn(f32[N]) -> f32[N], x: f32[N]) -> f32[N] {
        apply(f, apply(f, x))
    }

    fn doubled<N>(x: f32[N]) -> f32[N] {
        2.0 * x
    }

    fn rk4<N>(f: fn(t: f64, y: f64[N]) -> f64[N], start: f64[N], h: f64, steps: usize) -> f64[N] {
        let mut y = start;
        for step in 0..steps {
            let t = step as f64 * h;
            let k1 = f(t, y);
            let k2 = f(t + h / 2.0, y + h / 2.0 * k1);
            let k3 = f(t + h / 2.0, y + h / 2.0 * k2);
            let k4 = f(t + h, y + h * k3);
            y += h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        }
        y
    }

    fn slope<N>(f: fn(f64[N]) -> f64, x: f64[N]) -> f64[N] {
        grad(f(x), x)
    }
}

fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-7);
    assert!(is_close, "{found:?} should be {expected:?}");
}

#[test]
fn every_kind_of_function_is_an_argument() -> Outcome {
    graph! {
        use {apply, doubled, twice};

        struct Scale {
            by: f32,
        }

        impl Scale {
            fn of<N>(&self, x: f32[N]) -> f32[N] {
                self.by * x
            }

            fn through<N>(&self, f: fn(&Scale, f32[N]) -> f32[N], x: f32[N]) -> f32[N] {
                f(self, x)
            }
        }

        fn each(x: f32[2], a: f32) -> [f32[2]; 7] {
            let named = doubled;
            [
                twice(doubled, x),
                twice(square, x),
                twice(move |y| a * y + x, x),
                apply(|y: f32[2]| -> f32[2] { y - 1.0 }, x),
                Scale { by: a }.through(Scale::of, x),
                twice(|y| twice(|z| z + y + a, y), x),
                named(x),
            ]
        }
    }
    let results = each(&[1.0, 2.0], 10.0)?.map(|result| result.to_vec());
    let expected = [[4., 8.], [1., 16.], [111., 222.], [0., 1.], [10., 20.], [89., 98.], [2., 4.]];
    assert_eq!(results, expected.map(Vec::from));
    Ok(())
}

#[test]
fn a_result_gives_the_sizes_that_no_argument_does() -> Outcome {
    graph! {
        use apply;

        fn compose<A, B, C>(g: fn(f32[B]) -> f32[C], f: fn(f32[A]) -> f32[B], x: f32[A]) -> f32[C] {
            g(f(x))
        }

        fn at_zero<N>(f: fn(f32[N]) -> f32) -> f32 {
            f(zeros([N]))
        }

        fn any_length(f: fn(f32[?]) -> f32[?], x: f32[?]) -> f32[?] {
            f(f(x))
        }

        fn longer<N>(x: f32[N]) -> f32[2 * N + 1] {
            compose(|y| concat([y, [9.0]]), |y| concat([y, x]), x)
        }

        fn counted() -> f32 {
            at_zero(|x: f32[5]| sum(x + 1.0))
        }

        fn large(x: f32[?]) -> f32[?] {
            any_length(|y| boolean_mask(y, y > 1.0) - 1.0, x)
        }

        fn added(x: f32[?], y: f32[?]) -> f32[?] {
            apply(|z| z + y, x)
        }
    }
    is(longer(&[1.0, 2.0])?, "(5,)", &[1.0, 2.0, 1.0, 2.0, 9.0]);
    assert_eq!(counted()?, 5.0);
    is(large(&counting(5))?, "(?,)", &[1.0, 2.0]);
    is(added(&counting(2), &counting(2))?, "(?,)", &[0.0, 2.0]);
    fails(added(&counting(2), &counting(3)), ErrorKind::Shape);
    Ok(())
}

#[test]
fn a_closure_keeps_what_it_captured_and_returns_only_from_itself() -> Outcome {
    graph! {
        use twice;

        fn captured(x: f32[2]) -> (f32[2], f32[2], f32[2]) {
            let mut a = x;
            let shifted = |y| y + a;
            a *= 100.0;
            (shifted(x), twice(shifted, x), a)
        }

        fn early<N>(x: f32[N]) -> f32[N] {
            let halved = |y| {
                for i in 0..N {
                    if y[i] < 1.0 {
                        return y;
                    }
                }
                y / 2.0
            };
            halved(twice(halved, x)) + 10.0
        }

        fn bare(x: f64, n: i32) -> (f64, i32) {
            let plus = |a, b| a + b;
            let typed: fn(f64) -> f64 = |a| plus(a, 0.1);
            (typed(x), plus(n, 1))
        }
    }
    let (once, again, changed) = captured(&[1.0, 2.0])?;
    is(once, "(2,)", &[2.0, 4.0]);
    is(again, "(2,)", &[3.0, 6.0]);
    is(changed, "(2,)", &[100.0, 200.0]);
    is(early(&[2.0, 8.0])?, "(2,)", &[10.5, 12.0]);
    assert_eq!(bare(0.2, 4)?, (0.2 + 0.1, 5));
    Ok(())
}

#[test]
fn gradients_pass_through_a_function_and_reach_what_it_captures() -> Outcome {
    graph! {
        use {rk4, slope};

        fn decay<N>(rate: f64, start: f64[N]) -> (f64[N], f64) {
            let end = rk4(|_, y| -rate * y, start, 0.01, 100);
            (end, grad(sum(end), rate))
        }

        fn mixed(a: f64[2], x: f64[2]) -> (f64[2], f64[2]) {
            let inner = slope(|y| sum(a * a * y * y * y), x);
            (inner, grad(sum(inner), a))
        }

        fn by_element(x: f64[2], list: Vec<f64[2]>) -> f64[2] {
            slope(|y| sum(y * grad(sum(square(list[1])), list[1])), x)
        }
    }
    // The solution is `start * exp(-rate * t)`, here at `t` = 1.
    let (end, by_rate) = decay(0.5, &vec![1.0, 3.0])?;
    let factor = (-0.5f64).exp();
    assert_close(end.as_slice(), &[factor, 3.0 * factor]);
    assert_close(&[by_rate], &[-4.0 * factor]);

    let (inner, outer) = mixed(&[2.0, 3.0], &[1.0, 2.0])?;
    assert_close(inner.as_slice(), &[12.0, 108.0]);
    assert_close(outer.as_slice(), &[12.0, 72.0]);
    let list = vec![tensor![1.0, 2.0], tensor![3.0, 4.0]];
    assert_close(by_element(&[0.0, 0.0], &list)?.as_slice(), &[6.0, 8.0]);
    Ok(())
}

#[test]
fn a_function_takes_any_tree_and_a_generator() -> Outcome {
    graph! {
        struct Line {
            slope: f32,
            offset: f32[1],
        }

        fn descend<M: Tree>(model: &mut M, loss: fn(&M) -> f32, rate: f32) {
            let g = grad(loss(model), model);
            for (p, g) in leaves(&mut model, &g) {
                let t = dtype(p);
                p -= rate as t * g;
            }
        }

        fn fit(line: &mut Line, x: f32) {
            descend(&mut line, |m| square(m.slope * x + m.offset[0]), 0.25);
        }

        fn drawn(rng: &mut Rng, draw: fn(&mut Rng) -> f32[2]) -> f32[4] {
            concat([draw(rng), draw(rng)])
        }

        fn noise(rng: &mut Rng) -> f32[4] {
            drawn(rng, |rng| random_normal(rng, [2]))
        }

        fn plain_noise(rng: &mut Rng) -> f32[4] {
            concat([random_normal(rng, [2]), random_normal(rng, [2])])
        }
    }
    let mut line = Line { slope: 1.0, offset: tensor![1.0] };
    fit(&mut line, 3.0)?;
    assert_eq!((line.slope, line.offset.item()), (-5.0, -1.0));
    let seeded = || StdRng::seed_from_u64(1);
    assert_eq!(noise(&mut seeded())?, plain_noise(&mut seeded())?);
    Ok(())
}

graph! {
    use twice;

    fn through_closures<N>(x: f32[N], a: f32) -> f32[N] {
        twice(|y| tanh(a * y), x)
    }
}

#[test]
fn fusion_passes_through_a_closure() {
    let plan = explain!(through_closures);
    assert!(plan.contains("sweep: * tanh * tanh"), "{plan}");
}

#[test]
fn a_derivative_through_a_function_that_ignores_the_variable_is_zero() -> Outcome {
    graph! {
        fn slopes(f: fn(f32, f32[2]) -> f32[2], t: f32, x: f32[2]) -> (f32[2], f32[2, 2]) {
            let y = f(2.0 * t, x);
            (jacobian(y, t), jacobian(y, x))
        }

        fn autonomous(x: f32[2]) -> _ {
            slopes(|_, x| x * x, 1.0, x)
        }
    }
    let (by_time, by_state) = autonomous(&[1.0, 3.0])?;
    assert_eq!((by_time.to_vec(), by_state.to_vec()), (vec![0.0; 2], vec![2.0, 0.0, 0.0, 6.0]));
    Ok(())
}
