//! Mistakes with closures, and with functions as arguments.

use crate::{accepted, refused};

const APPLY: &str = "fn apply<N, M>(f: fn(f32[N]) -> f32[M], x: f32[N]) -> f32[M] { f(x) }";

/// Asserts the error of a body that has `apply`, `x: f32[3]` and `rng` at hand.
#[track_caller]
fn body_is_refused(body: &str, mentions: &[&str]) {
    refused(&format!("{APPLY} fn g(x: f32[3], rng: &mut Rng) -> _ {{ {body} }}"), mentions);
}

#[test]
fn a_body_is_checked_against_the_declared_type() {
    let block = "fn h<N>(f: fn(f32[N]) -> f32[N], x: f32[N]) -> f32[N] { BODY }
        fn a(x: f32[2]) -> _ { h(tanh, x) }
        fn b(x: f32[3]) -> _ { h(|y| y, x) }";
    accepted(&block.replace("BODY", "f(x)"));
    refused(&block.replace("BODY", "f(x, x)"), &["`f` takes 1 argument, but has 2"]);
    refused(&block.replace("BODY", "f(x as f64)"), &["to be f32[N], but it is f64[N]"]);
    refused(&block.replace("BODY", "f(concat([x, [1.0]]))"), &["axis 0"]);
    refused(&block.replace("BODY", "f(y = x)"), &["by position"]);
}

#[test]
fn an_argument_must_fit_the_declared_type() {
    body_is_refused("apply(x, x)", &["needs `x` to be fn(f32[N]) -> f32[M]"]);
    body_is_refused("apply(|a, b| a + b, x)", &["to take 1 argument, but it takes 2"]);
    body_is_refused("apply(|y| sum(y), x)", &["the result of `f` to be f32[M], but it is f32[]"]);
    body_is_refused("apply(|y: f32[4]| y, x)", &["to be 4, but it is 3"]);
    body_is_refused(
        "apply(|y| y + [1.0, 2.0], x)",
        &["`+` needs", "in this closure, `y` is f32[3]"],
    );
    body_is_refused(
        "jacobian(|y| y * y, x)",
        &["it is a function", "call it, and pass its result"],
    );
    body_is_refused("apply(matmul, x)", &["`matmul` needs `b`"]);
    body_is_refused("apply(|y| boolean_mask(y, y > 0.0), x)", &["`M` to be known", "`set_shape`"]);
    refused(
        "fn h<N>(f: fn(f32[N]) -> f32) -> f32 { f(zeros([N])) } fn g() -> f32 { h(sum) }",
        &["cannot tell `N`", "parameters have types"],
    );
}

#[test]
fn a_closure_changes_nothing_outside() {
    body_is_refused("let mut a = x; apply(|y| { a += y; y }, x)", &["cannot change `a`"]);
    body_is_refused("apply(|y| y + random_normal(rng, [3]), x)", &["`Rng` that it captures"]);
    body_is_refused("for _ in 0..2 { apply(|y| { break; y }, x); } x", &["outside any loop"]);
    refused("fn h(f: fn(&mut f32)) {}", &["no `&mut`"]);
    refused(
        &format!(
            "{APPLY} fn h(x: &mut f32[3]) -> f32[3] {{ x }} fn g(x: f32[3]) -> _ {{ apply(h, x) }}"
        ),
        &["takes `x` as `&mut`"],
    );
    refused(
        "fn g(all: &mut Vec<f32[2]>) { for x in &mut all { let first = || all[0]; x += first(); } }",
        &["lent"],
    );
}

#[test]
fn a_function_is_neither_stored_nor_returned() {
    let stored = ["cannot be stored in a struct, a tuple or a list, or be returned"];
    for body in ["|y| y", "let t = (|y| y, 1); x", "let l = [|y| y]; x", "let o = Some(|y| y); x"] {
        body_is_refused(body, &stored);
    }
    for block in [
        "struct S { f: fn(f32) -> f32 }",
        "fn h(all: Vec<fn(f32) -> f32>) {}",
        "fn h(f: fn(f32) -> f32) -> fn(f32) -> f32 { f }",
        "fn h(f: fn(f32) -> f32) -> _ { f }",
        "struct S { a: f32 } fn h() -> S { S { a: |y| y } }",
    ] {
        refused(block, &stored);
    }
    body_is_refused("let mut h = |y| y; h(x)", &["leave out `mut`"]);
    body_is_refused("let h = if x[0] > 0.0 { |y| y } else { |y| -y }; h(x)", &["a function"]);
    body_is_refused("let h = |y| y; println!(\"{:?}\", h); x", &["a function"]);
    refused("fn h(f: fn(f32) -> f32) { dbg!(f); }", &["fn(f32) -> f32"]);
    refused("fn h(f: fn(fn(f32)) -> f32) {}", &["cannot take another"]);
    refused("fn h<F: Fn(f32) -> f32>(f: F) {}", &["written on its parameter"]);
}

#[test]
fn a_tree_has_no_methods() {
    refused("fn h<M: Tree>(m: &M, x: f32) -> f32 { m.rhs(x) }", &["any struct", "`rhs: fn("]);
}

#[test]
fn recursion_through_a_function() {
    refused(&format!("{APPLY} fn g(x: f32[3]) -> f32[3] {{ apply(g, x) }}"), &["calls itself"]);
    refused("fn h(f: fn(f32) -> f32, x: f32) -> f32 { h(|y| f(y), x) }", &["calls itself"]);
    body_is_refused("let h = |k| k(k); h(h)", &["more than 24 closures", "no recursion"]);
}

#[test]
fn copies_have_limits() {
    let chain = |levels: usize, body: &str| {
        let link = |level: usize| {
            let body = body.replace("NEXT", &format!("h{}", level + 1));
            format!("fn h{level}(f: fn(f32) -> f32, x: f32) -> f32 {{ {body} }}")
        };
        let links: String = (0..levels).map(link).collect();
        format!(
            "{links} fn h{levels}(f: fn(f32) -> f32, x: f32) -> f32 {{ f(x) }}
            fn g(x: f32) -> f32 {{ h0(tanh, x) }}"
        )
    };
    // Calls that pass the same function share a copy.
    accepted(&chain(30, "NEXT(f, NEXT(f, x))"));
    refused(&chain(30, "NEXT(|y| f(y), NEXT(|y| -f(y), x))"), &["more than 200000 instructions"]);
    refused(&chain(70, "NEXT(f, x)"), &["more than 64 calls"]);
}

#[test]
fn a_gradient_through_a_function_still_finds_mistakes() {
    let block = |body: &str, argument: &str| {
        format!(
            "fn h(f: fn(f32) -> f32, x: f32) -> f32 {{ {body} }}
            fn g(x: f32) -> f32 {{ h({argument}, x) }}"
        )
    };
    accepted(&block("grad(f(x), x)", "|_| 1.0"));
    refused(&block("let y = f(x); let copy = x; grad(y, copy)", "tanh"), &["does not use"]);
    refused(&block("grad(f(x), x)", "round"), &["cannot pass through `round`"]);
}
