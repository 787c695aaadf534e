use super::{Facts, Size, Symbol, SymbolKind, Verdict};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn symbol(id: u32, kind: SymbolKind) -> Size {
    Symbol { id, kind }.into()
}

const SYMBOLS: usize = 3;

/// A size beside its value, computed with plain integers, at the given values of the symbols.
fn sizes(values: [i64; SYMBOLS]) -> impl Strategy<Value = (Size, i64)> {
    let leaf = prop_oneof![
        (-4i64..9).prop_map(|n| (Size::from(n), n)),
        (0..SYMBOLS).prop_map(move |i| (symbol(i as u32, SymbolKind::Unknown), values[i])),
    ];
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), inner, 0..5).prop_map(|((a, x), (b, y), operator)| match operator {
            0 => (a - b, x - y),
            1 => (a * b, x * y),
            2 | 3 if y > 0 => (a.floor_div(&b), x.div_euclid(y)),
            _ => (a + b, x + y),
        })
    })
}

fn pairs() -> impl Strategy<Value = ([i64; SYMBOLS], (Size, i64), (Size, i64))> {
    [0i64..7, 0i64..7, 0i64..7].prop_flat_map(|values| (Just(values), sizes(values), sizes(values)))
}

fn evaluate(size: &Size, values: [i64; SYMBOLS]) -> Option<i64> {
    size.substitute(&mut |symbol| Some(values[symbol.id as usize].into())).constant()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Config::default() })]

    #[test]
    fn normal_forms_keep_their_value((values, (a, x), (b, _)) in pairs()) {
        prop_assert_eq!(evaluate(&a, values), Some(x));
        if let Some(quotient) = a.exact_div(&b) {
            prop_assert_eq!(evaluate(&(quotient * b), values), Some(x));
        }
    }

    #[test]
    fn verdicts_are_never_wrong((values, (a, x), (b, y)) in pairs()) {
        let mut facts = Facts::default();
        prop_assert_ne!(facts.equal(&a, &b), if x == y { Verdict::Refuted } else { Verdict::Proved });
        prop_assert_ne!(facts.at_most(&a, &b), if x <= y { Verdict::Refuted } else { Verdict::Proved });
        prop_assert!(facts.learn_equal(&a, &x.into(), false).is_ok());
        prop_assert_eq!(facts.equal(&a, &x.into()), Verdict::Proved);
        prop_assert_eq!(evaluate(&facts.resolve(&b), values), Some(y));
    }
}

#[test]
fn equal_quotients_have_one_form() {
    let n = symbol(0, SymbolKind::Declared);
    let over = |size: Size, divisor: i64| size.floor_div(&divisor.into());
    assert_eq!(over(over(n.clone(), 2), 3), over(n.clone(), 6));
    assert_eq!(over(&n * 2 + 1, 4), over(n.clone(), 2));
    assert_eq!(over(&n - 2, 2) + 1, over(n.clone(), 2));
}

#[test]
fn a_common_factor_is_not_cancelled() {
    let [n, k, m] = [0, 1, 2].map(|id| symbol(id, SymbolKind::Unknown));
    let mut facts = Facts::default();
    facts.learn_equal(&(&n * &k), &(&n * &m), false).unwrap();
    assert_eq!(facts.equal(&k, &m), Verdict::Open);
}

#[test]
fn later_facts_reopen_unsolved_ones_until_forgotten() {
    let [a, b] = [0, 1].map(|id| symbol(id, SymbolKind::Unknown));
    let mut facts = Facts::default();
    facts.learn_equal(&(&a * &b), &6.into(), false).unwrap();
    let mark = facts.mark();
    assert!(facts.learn_equal(&a, &4.into(), false).is_err());
    facts.forget_since(mark);
    facts.learn_equal(&a, &2.into(), false).unwrap();
    assert!(facts.resolve(&b).is(3));
}
