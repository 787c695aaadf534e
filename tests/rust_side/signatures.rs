use crate::{SITE, allocations, message};
use shapewise::engine::dims::{Diff, Prod, Quot, Sum, Unify, known};
use shapewise::engine::{self as rt, Argument, Site};
use shapewise::ndarray::{ArrayRef2, array};
use shapewise::prelude::*;

const B: &Argument = &Argument { name: "b", site: Site::library("dense") };

#[test]
fn arithmetic_on_types_matches_integers() {
    fn check<A: Dim, B: Dim>() {
        let (a, b) = (A::SIZE.unwrap(), B::SIZE.unwrap());
        assert_eq!(<Sum<A, B>>::SIZE, Some(a + b));
        assert_eq!(<Diff<A, B>>::SIZE, a.checked_sub(b));
        assert_eq!(<Prod<A, B>>::SIZE, Some(a.saturating_mul(b)));
        assert_eq!(<Quot<A, B>>::SIZE, a.checked_div(b));
        assert_eq!((<Sum<A, Dyn>>::SIZE, <Unify<Dyn, B>>::SIZE), (None, Some(b)));
    }
    macro_rules! pairs {
        ($($a:ty),*; $all:tt) => { $(pairs!(@ $a, $all);)* };
        (@ $a:ty, [$($b:ty),*]) => { $(check::<$a, $b>();)* };
    }
    pairs!(U0, U1, U2, U7, U12, U784, dim![50257]; [U0, U1, U3, U8, U12, U783]);
    check::<dim![1 << 40], dim![1_000_003]>();
    assert_eq!((known::<dim![(1 << 48) - 1]>(), known::<Dyn>()), (Some((1 << 48) - 1), None));
    // Results are typenum's own types, without leading zeros.
    let _: (U1, U0, U5) = <(Diff<U8, U7>, Prod<U3, U0>, Quot<U11, U2>)>::default();
}

fn flat<R: Dim, C: Dim>(x: impl rt::Input<i32, (R, C)>) -> Result<[i32; 6], shapewise::Error> {
    rt::fixed_input(x, &[2, 3], &mut None, B).copied()
}

#[test]
fn every_kind_of_argument_gives_its_elements() {
    let mut t = tensor![[1, 2, 3], [4, 5, 6]];
    let transposed = array![[1, 4], [2, 5], [3, 6]];
    let owned = t.clone().into_array();
    let reference: &ArrayRef2<i32> = &owned;
    let all = [
        flat(&t),
        flat(&mut t),
        flat(t.view()),
        flat(&[[1, 2, 3], [4, 5, 6]]),
        flat(&owned),
        flat(reference),
        flat(transposed.t()),
        flat(&transposed.t()),
    ];
    assert!(all.iter().all(|elements| elements == &Ok([1, 2, 3, 4, 5, 6])), "{all:?}");
    assert_eq!(message(flat(&transposed)), "`dense` needs axis 0 of `b` to be 2, but it is 3");
    let nine = vec![0.5f32; 9];
    assert_eq!(
        rt::static_input::<f32, _>(&nine[..3], &[3], B).unwrap().as_slice(),
        Some(&[0.5f32; 3][..])
    );
    let wrong = rt::static_input::<f32, _>(&nine, &[10], B);
    assert_eq!(message(wrong), "`dense` needs axis 0 of `b` to be 10, but it is 9");
}

#[test]
fn a_small_call_allocates_only_its_result() {
    let t = tensor![[1, 2, 3], [4, 5, 6]];
    let call = || {
        assert_eq!(rt::fixed_tensor::<_, (U2, U3), 6>(flat(&t).unwrap(), &[2, 3], SITE).unwrap(), t)
    };
    assert_eq!(allocations::when_warm(call), 1);
}

#[test]
fn results_and_sizes_are_checked() {
    let result = rt::tensor::<i32, (U4,)>(rt::Array::from_slice(&[1, 2], &[2]), SITE);
    assert_eq!(message(result), "`f` needs axis 0 to be 4, but it is 2");
    assert!(rt::size_input(usize::MAX, B).is_err() && rt::size_result(-1, SITE).is_err());
    assert_eq!((rt::size_input(3, B), rt::size_result(3, SITE)), (Ok(3), Ok(3)));
}
