//! Holes through which a wrong proof could drop a check that is needed.

use crate::{Outcome, counting, fails, grid, is};
use shapewise::ErrorKind::*;
use shapewise::prelude::*;

use shapewise::rand::{SeedableRng, rngs::StdRng};

#[test]
fn a_check_stays_inside_its_branch_or_loop() -> Outcome {
    graph! {
        fn guarded(a: f32[?], b: f32[?]) -> f32 {
            let mut s = 0.0;
            if size(a) == size(b) {
                s = sum(a + b);
            }
            s + sum(b)
        }
        fn checked_again(a: f32[?], b: f32[?], n: usize) -> f32 {
            let mut s = 0.0;
            for _ in 0..n {
                s += sum(a + b);
            }
            s + sum(a * b)
        }
        fn one_arm_knows(x: f32[?], c: bool) -> _ {
            if c { set_shape(x, [3]) } else { x }
        }
        fn both_arms_know(x: f32[?], c: bool) -> _ {
            if c { set_shape(x, [3]) } else { ones([3]) }
        }
    }
    assert_eq!(guarded(&counting(2), &counting(4))?, 6.0);
    assert_eq!(guarded(&counting(4), &counting(4))?, 18.0);
    fails(checked_again(&counting(2), &counting(4), 0), Shape);
    is(one_arm_knows(&counting(2), false)?, "(?,)", &[0.0, 1.0]);
    is(both_arms_know(&counting(2), false)?, "(3,)", &[1.0; 3]);
    Ok(())
}

#[test]
fn even_a_fused_tensor_needs_sizes_that_could_exist() -> Outcome {
    graph! {
        fn padded<N>(_x: f32[N]) -> f32[N] {
            concat([zeros([N - 5]), ones([5])])
        }
        fn unused(n: usize) -> i64 {
            size(zeros([n, n, n]))
        }
        fn wraps_to_zero(n: usize) -> f32 {
            sum(ones([n * n * n * n]))
        }
    }
    fails(padded(&counting(2)), Shape);
    assert_eq!(padded(&counting(6))?.to_vec(), [0.0, 1.0, 1.0, 1.0, 1.0, 1.0]);
    fails(unused(1 << 21), Memory);
    assert!(wraps_to_zero(1 << 16).is_err());
    Ok(())
}

#[test]
fn a_size_is_tracked_only_through_exact_steps() -> Outcome {
    graph! {
        fn narrowed<N>(_x: f32[N]) -> _ {
            zeros([(N as u8) as i64])
        }
        fn truncated<N>(_x: f32[N]) -> _ {
            zeros([(N - 3) / 2])
        }
    }
    assert_eq!(narrowed(&counting(258))?.shape(), [2]);
    assert_eq!(truncated(&counting(2))?.shape(), [0]);
    fails(truncated(&counting(1)), Shape);
    Ok(())
}

#[test]
fn an_unknown_size_is_fresh_for_each_call_pass_and_element() -> Outcome {
    graph! {
        fn u(x: i32[?]) -> i32[?] {
            unique(x).0
        }
        fn calls(a: i32[3], b: i32[3]) -> _ {
            u(a) + u(b)
        }
        fn passes(x: i32[2, 3]) -> _ {
            let mut last = u(x[0]);
            for row in x {
                last = u(row) + last;
            }
            last
        }
        fn elements(x: i32[2, 3]) -> _ {
            let all = [for row in x { u(row) }];
            all[0] + all[1]
        }
    }
    assert_eq!(calls(&[1, 1, 2], &[5, 6, 6])?.to_vec(), [6, 8]);
    fails(calls(&[1, 1, 1], &[5, 6, 6]), Shape);
    fails(passes(&[[1, 1, 1], [5, 6, 6]]), Shape);
    fails(elements(&[[1, 1, 1], [5, 6, 6]]), Shape);
    Ok(())
}

#[test]
fn entry_checks_every_occurrence_of_a_name() -> Outcome {
    graph! {
        struct Linear<I, O> {
            weight: f32[O, I],
            bias: f32[O],
        }
        impl<I, O> Linear<I, O> {
            fn forward(&self, x: f32[I]) -> f32[O] {
                matmul(self.weight, x) + self.bias
            }
        }
    }
    let (weight, bias) = (Tensor::zeros([3, 2])?, Tensor::zeros([1])?);
    fails(Linear::<Dyn, Dyn> { weight, bias }.forward(&counting(2)), Shape);
    Ok(())
}

#[test]
fn ids_are_validated_at_full_width_and_holes_are_zero() -> Outcome {
    graph! {
        fn masked(x: f32[?], t: f32) -> _ {
            boolean_mask(x, exp(x) > t)
        }
        fn picked(x: f32[?], ids: u64[1]) -> _ {
            gather(x, ids)
        }
        fn stitched(ids: i32[2], x: f32[2]) -> _ {
            dynamic_stitch([ids], [x])
        }
        fn unaligned(bytes: u8[5]) -> _ {
            decode_raw(bytes[1..], i32)
        }
    }
    assert_eq!(masked(&counting(40), 1.0)?.shape(), [39]);
    fails(picked(&counting(3), &[1 << 32]), Index);
    fails(picked(&counting(3), &[u64::MAX]), Index);
    is(stitched(&[3, 1], &[7.0, 8.0])?, "(?,)", &[0.0, 8.0, 0.0, 7.0]);
    is(unaligned(&[9, 1, 1, 0, 0])?, "(1,)", &[257]);
    Ok(())
}

#[test]
fn tensors_are_values() -> Outcome {
    graph! {
        fn flip<N>(w: &mut f32[N, N]) {
            w = transpose(w);
        }
        fn shift(x: &mut f32[?]) {
            x[1..] = x[..-1];
        }
        fn mirror(x: &mut f32[?]) {
            x += x[..;-1];
        }
        fn keeps_old(x: &mut f32[?]) -> _ {
            let old = x;
            x[0] = 9.0;
            old
        }
    }
    let mut w = Tensor::<f32, (Dyn, Dyn)>::try_from(grid(40, 40))?;
    flip(&mut w)?;
    assert_eq!(w.view(), grid(40, 40).t());
    let mut x = Tensor::<f32, (Dyn,)>::try_from(counting(500))?;
    mirror(&mut x)?;
    assert_eq!(x.to_vec(), [499.0; 500]);
    let mut x = Tensor::<f32, (Dyn,)>::try_from(counting(4))?;
    shift(&mut x)?;
    assert_eq!(keeps_old(&mut x)?.to_vec(), [0.0, 0.0, 1.0, 2.0]);
    assert_eq!(x.to_vec(), [9.0, 0.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn a_free_axis_is_an_exact_quotient_or_is_checked() -> Outcome {
    graph! {
        fn flat<N>(x: f32[N, 2, 3]) -> f32[N, 6] {
            reshape(x, [N, -1])
        }
        fn rows(x: f32[?], n: usize) -> _ {
            reshape(x, [n, -1])
        }
        fn no_cancelling<N>(a: f32[N, ?], b: f32[N, ?]) -> _ {
            let _ = reshape(a, [-1]) + reshape(b, [-1]);
            sum(a, 0) + sum(b, 0)
        }
        fn pairs<N>(x: f32[N]) -> _ {
            reshape(x, [N / 2, 2])
        }
    }
    assert_eq!(flat(&Tensor::<f32, shape![?, 2, 3]>::zeros([0, 2, 3])?)?.shape(), [0, 6]);
    fails(rows(&counting(0), 0), Shape);
    fails(rows(&counting(5), 2), Shape);
    fails(no_cancelling(&grid(0, 2), &grid(0, 3)), Shape);
    fails(pairs(&[0.0; 5]), Shape);
    Ok(())
}

#[test]
fn neither_a_call_nor_a_learned_size_makes_a_value_stretch() {
    graph! {
        fn add<N>(a: f32[N], b: f32[?]) -> _ {
            a + b
        }
        fn caller(b: f32[?]) -> _ {
            add([1.0], b)
        }
        fn learned(a: f32[?], b: f32[?]) -> _ {
            let _ = set_shape(a, [1]);
            a + b
        }
    }
    fails(add(&[1.0], &counting(5)), Shape);
    fails(caller(&counting(5)), Shape);
    fails(learned(&counting(1), &counting(5)), Shape);
}

#[test]
fn checks_survive_fusion_and_dead_code() {
    graph! {
        fn first(t: f32[?]) -> _ {
            gather(t, [0, 999])[0]
        }
        fn dropped(a: i32[2], b: i32[2]) {
            let _ = a / b;
        }
        fn both(a: i32[2], b: i32[2]) -> _ {
            select(b != 0, a / b, 0)
        }
        fn in_a_loop(t: f32[?]) {
            for i in 0..5 {
                let _ = t[i];
            }
        }
    }
    fails(first(&counting(3)), Index);
    fails(dropped(&[1, 2], &[1, 0]), Value);
    fails(both(&[1, 2], &[1, 0]), Value);
    fails(in_a_loop(&counting(3)), Index);
}

#[test]
fn each_random_operation_draws_one_key_in_order() -> Outcome {
    graph! {
        fn plain(rng: &mut Rng, n: usize) -> _ {
            random_normal(rng, [n])
        }
        fn centred(rng: &mut Rng, n: usize) -> _ {
            let r = random_normal(rng, [n]);
            (r - mean(r), r)
        }
        fn second(rng: &mut Rng, n: usize) -> _ {
            let _ = random_normal(rng, [n]);
            random_normal(rng, [n])
        }
    }
    let seeded = || StdRng::seed_from_u64(3);
    let (mut rng, n) = (seeded(), 100_000);
    let (first, next) = (plain(&mut rng, n)?, plain(&mut rng, n)?);
    let (centred, r) = centred(&mut seeded(), n)?;
    assert_eq!(r, first);
    assert!(centred.to_vec().iter().map(|&x| f64::from(x)).sum::<f64>().abs() < 0.1);
    assert_eq!(second(&mut seeded(), n)?, next);
    assert_eq!(plain(&mut seeded(), 10)?.to_vec(), first.to_vec()[..10]);
    Ok(())
}

#[test]
fn extreme_values_give_errors_or_defined_results() -> Outcome {
    graph! {
        fn counts(ids: i64[1]) -> _ {
            bincount(ids)
        }
        fn steps(step: i64) -> _ {
            range(0, 5, step)
        }
        fn quotient(a: i32, b: i32) -> (i32, i32) {
            (a / b, a % b)
        }
        fn ranks(x: f32[3]) -> _ {
            argsort(x)
        }
        fn many(n: usize) -> f32 {
            sum(ones([n]))
        }
        fn spread(x: f32[?]) -> f32 {
            var(x + 1e6)
        }
    }
    fails(counts(&[1 << 40]), Memory);
    fails(steps(0), Value);
    assert_eq!(quotient(i32::MIN, -1)?, (i32::MIN, 0));
    assert_eq!(ranks(&[f32::NAN, f32::INFINITY, 0.0])?.to_vec(), [2, 1, 0]);
    assert_eq!(many(20_000_000)?, 2e7);
    assert_eq!(spread(&counting(4))?, 1.25);
    Ok(())
}

#[test]
fn names_of_the_block_shadow_built_ins_and_not_generated_code() -> Outcome {
    #[allow(dead_code)]
    struct Result;
    graph! {
        fn relu(x: f32[2]) -> f32[2] {
            x + 100.0
        }
        fn shadows(rt: f32[2], v0: f32[2], r#type: f32) -> _ {
            let Dyn = relu(rt);
            let sum = sum(Dyn + v0.relu());
            sum * r#type
        }
    }
    assert_eq!(shadows(&[-1.0, 0.0], &[0.0, 0.0], 2.0)?.item(), 798.0);
    Ok(())
}
