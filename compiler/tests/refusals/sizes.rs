//! The shape rules, and claims that cannot be proved.

use crate::{accepted, refused};

#[test]
fn sizes_that_cannot_agree() {
    refused("fn f(a: f32[783], b: f32[784]) -> _ { a + b }", &["783", "784"]);
    refused("fn f<N>(a: f32[N], b: f32[N + 1]) -> _ { a + b }", &["N and N + 1"]);
    refused("fn f<K, N>(a: f32[K], b: f32[N]) -> _ { a + b }", &["K and N", "any size"]);
    refused("fn f<N>(a: f32[N], b: f32[4]) -> _ { a + b }", &["N and 4"]);
}

#[test]
fn checks_that_together_break_a_rule_in_any_order() {
    let start = "fn f<N>(a: f32[N], q: f32[?], r: f32[?], c: f32[4], d: f32[5]) -> _";
    for body in [
        "(a + q) + c",
        "(q + c) + a",
        "(a + q, c + q)",
        "(a + q, r + c, q + r)",
        "(q + r, r + c, q + d)",
        "(concat([q, r]) + d, q + c, r + c)",
    ] {
        refused(&format!("{start} {{ {body} }}"), &["`+`"]);
    }
    accepted(&format!("{start} {{ set_shape(a + q, [4]) + c }}"));
}

#[test]
fn a_claim_must_be_provable() {
    refused("fn f(x: i32[4]) -> i32[4] { unique(x).0 }", &["i32[?]", "`unique`", "[4])"]);
    refused("fn f(x: f32[?]) { let _y: f32[3] = x; }", &["set_shape(x, [3])"]);
    refused("fn f<K>(a: f32[?], b: f32[?]) -> (f32[K], f32[K]) { (a, b) }", &["promises"]);
    refused("fn f<N>(_x: f32[N]) -> f32[N] { zeros([(N as u8) as i64]) }", &["promises"]);
}

#[test]
fn what_a_branch_or_loop_learns_stays_there() {
    let check = "let _ = set_shape(x, [3]);";
    for inner in [format!("if n > 0 {{ {check} }}"), format!("for _ in 0..n {{ {check} }}")] {
        refused(&format!("fn f(x: f32[?], n: i64) -> f32[3] {{ {inner} x }}"), &["promises"]);
    }
}

#[test]
fn unknown_sizes_have_separate_origins() {
    let u = "fn u(x: i32[4]) -> _ { unique(x).0 }";
    refused(
        &format!("{u} fn f<K>(x: i32[4]) -> (i32[K], i32[K]) {{ (u(x), u(-x)) }}"),
        &["promises"],
    );
    refused("fn f<K>(x: Vec<f32[?]>) -> (f32[K], f32[K]) { (x[0], x[1]) }", &["promises"]);
}

#[test]
fn a_column_is_not_paired_with_its_own_vector() {
    refused("fn f<N>(a: f32[N, 1], b: f32[N]) -> _ { a - b }", &["squeeze(a, -1)"]);
    refused("fn f(a: f32[?, 1], b: f32[?]) -> _ { b - a }", &["expand_dims(b, -1)"]);
}

#[test]
fn help_names_the_likely_repair() {
    refused("fn f<N, D>(x: f32[N, D]) -> _ { x - mean(x, 1) }", &["keepdims = true"]);
    refused("fn f<I, O>(x: f32[?, I], w: f32[O, I]) -> _ { matmul(x, w) }", &["transpose(w)"]);
    refused("fn f<N>(x: f32[N]) -> _ { sum(x) / N }", &["`N as f32`"]);
    refused("fn f(x: f32[3]) -> _ { sum(x > 0.0) }", &["`(x > 0.0) as i64`"]);
    refused("fn f(a: f32[2, 3], b: f32[2, 4]) -> _ { concat([a, b]) }", &["axis 1 of `b`"]);
    let grows = "fn f(mut x: f32[1, 8]) { let mut y = x; for _ in 0..2 { y = concat([y, x]); } }";
    refused(grows, &["let mut y: f32[?, 8]"]);
}

#[test]
fn a_first_axis_does_not_stretch_the_one_after_its_like() {
    let program = |a: &str, b: &str, body: &str| {
        format!(
            "fn f<B, H, W, K>(a: f32[{a}], b: f32[{b}], _all: f32[B, H, W, K]) -> _ {{ {body} }}"
        )
    };
    for (a, b) in [("B, 1", "B"), ("B, 1", "?"), ("?, 1", "4"), ("K, B, 1", "B")] {
        refused(&program(a, b, "a - b"), &["`squeeze(a, -1)`", "`expand_dims(b, 0)`"]);
    }
    for (a, b) in [("B, 1, H, W", "B, H, W"), ("?, 1, W", "K, W"), ("B, 1, 1", "B, W")] {
        for body in ["a - b", "maximum(b, a)", "select(a > 0.0, b, 0.0)"] {
            refused(&program(a, b, body), &["every row", ", 1)` or `expand_dims(b, 1)`"]);
        }
        for fix in ["squeeze(a, 1) - b", "a - expand_dims(b, 1)", "a - expand_dims(b, 0)"] {
            accepted(&program(a, b, fix));
        }
    }
    refused(&program("B, 1, W", "B, W", r#"einsum("...i,...i->...", a, b)"#), &["every row"]);
    accepted(&program("?, 1", "3", "select(a > 0.0, zeros([len(a), 3]), b)"));
    refused(&program("B, 1, H, W", "B, W, K", "matmul(a, b)"), &["every row"]);
    for (a, b) in [("B, 1, W", "K, W"), ("B, 1", "4"), ("1, 1", "?"), ("B, 1", "1"), ("?, W", "W")]
    {
        accepted(&program(a, b, "a - b"));
    }
}
