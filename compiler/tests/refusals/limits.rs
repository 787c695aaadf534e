//! The limits of `docs/limits.md`. Past each comes an error, within the stack that a macro gets.

use crate::{accepted, errors, refused};

/// What rustc's threads have at the least.
const STACK: usize = 8 << 20;

fn on_rustcs_stack(test: fn()) {
    std::thread::Builder::new().stack_size(STACK).spawn(test).unwrap().join().unwrap();
}

fn function(body: &str) -> String {
    format!("fn f<N>(mut x: f32[N], c: bool) -> _ {{ {body} }}")
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    function(&format!("{}{inner}{}", open.repeat(depth), close.repeat(depth)))
}

fn numbered(count: usize, each: impl Fn(usize) -> String) -> String {
    (1..=count).map(each).collect()
}

#[test]
fn rank() {
    accepted(&function("reshape(x, [1, 1, 1, 1, 1, 1, 1, N])"));
    refused(&function("reshape(x, [1, 1, 1, 1, 1, 1, 1, 1, N])"), &["at most 8"]);
    refused(&function("[[[[[[[[x]]]]]]]] + 1.0"), &["at most 8"]);
    refused(&function("let mut y = [[[[[[[[[1.0]]]]]]]]]; y"), &["at most 8"]);
    refused(&function("[[[[[[[[[1.0]]]]]]]]] as f64"), &["at most 8"]);
    refused("fn f(_x: f32[1, 1, 1, 1, 1, 1, 1, 1, 1]) {}", &["at most 8"]);
    refused(&function(&format!("sum(zeros([{}]))", "1, ".repeat(40))), &["at most 8"]);
}

#[test]
fn nesting() {
    on_rustcs_stack(|| {
        for (open, inner, close) in [
            ("(", "x", ")"),
            ("abs(", "x", ")"),
            ("-", "x", ""),
            ("", "x", ".abs()"),
            ("", "x", " as f32"),
            ("", "x", "[..]"),
            ("{", "x", "}"),
            ("if c { x } else ", "{ x }", ""),
            ("if c {", "x += 1.0;", "}"),
            ("for _ in 0..N {", "x += 1.0;", "}"),
            ("while c {", "x += 1.0;", "}"),
            ("for _ in 0..N { if c { break; }", "x += 1.0;", "}"),
        ] {
            accepted(&nested(open, inner, close, 90));
            refused(&nested(open, inner, close, 200), &["96 levels"]);
        }
    });
}

#[test]
fn early_exits() {
    on_rustcs_stack(|| {
        let exits = |count| function(&("if c { return x; } x += 1.0;".repeat(count) + "x"));
        accepted(&exits(240));
        refused(&exits(3000), &["256 levels"]);
    });
}

#[test]
fn chains_of_items() {
    on_rustcs_stack(|| {
        let calls = |result: &str, count: usize| {
            let call = |i| format!("fn f{i}(x: f32[?]) -> {result} {{ f{}(x) }}", i + 1);
            numbered(count, call) + &format!("fn f{}(x: f32[?]) -> f32[?] {{ x }}", count + 1)
        };
        accepted(&calls("_", 60));
        accepted(&calls("f32[?]", 100));
        assert!(errors(&calls("_", 100))[0].contains("64 other items"));
        let structs = numbered(100, |i| format!("struct S{i} {{ inner: S{} }}", i + 1));
        assert!(errors(&(structs + "struct S101 {}"))[0].contains("64 other items"));
    });
}

#[test]
fn a_chain_of_calls_expands_in_step_with_its_length() {
    let loops = |count: usize| {
        let call = |i| format!("fn f{i}(x: f32[?]) -> f32[?] {{ f{}(cumsum(x, 0)) }}", i + 1);
        let last = format!("fn f{}(x: f32[?]) -> f32[?] {{ x }}", count + 1);
        let input = format!("[] shapewise {{ {} {last} }}", numbered(count, call));
        shapewise_compiler::compile(input.parse().unwrap()).to_string().matches("rt :: Out").count()
    };
    let (short, long) = (loops(20), loops(200));
    assert!(short >= 20 && long <= 15 * short, "{short} and {long}");
}

#[test]
fn values_that_double() {
    on_rustcs_stack(|| {
        for step in
            ["(t, t)", "[t, t]", "[t; 1000]", "(t,)", "Some(t)", "[for _ in 0..N { (t, t) }]"]
        {
            let steps = format!("let t = {step};").repeat(100);
            refused(&function(&format!("let t = x; {steps} t")), &["100000 parts"]);
        }
        refused(&function(&format!("let mut t = [x]; {} x", "t.push(t);".repeat(100))), &["parts"]);
        let structs = numbered(40, |i| format!("struct S{i} {{ a: S{0}, b: S{0} }}", i - 1));
        refused(&(structs + "struct S0 { x: f32 }"), &["4096 tensors"]);
    });
}

#[test]
fn unrolling() {
    on_rustcs_stack(|| {
        let loops = format!("let t = [x; 1000]; {} {}", "for _ in t {".repeat(4), "}".repeat(4));
        refused(&(function(&loops) + "fn g() {}"), &["500000 steps"]);
    });
}

#[test]
fn long_expressions_are_no_mistake() {
    on_rustcs_stack(|| {
        accepted(&function(&format!("x{}", " + x".repeat(2000))));
        accepted(&function(&format!(
            "let s = N + 1; {} zeros([s])",
            "let s = s * s + N;".repeat(60)
        )));
        accepted(&format!("const A: f32 = {{ let a = 1f32; {} a }};", "let a = a + a;".repeat(60)));
        accepted(&format!("const A: i32 = 0i32{};", " + 1".repeat(10_000)));
    });
    refused(
        "fn f<A, B, C>(_x: f32[(A + B + C + 1) * (A + B + C) * (A + B + C + 2) * (A + B + C) * (A + B + 1)]) {}",
        &["too large"],
    );
}
