//! Mistakes in calls, structs, types and control flow.

use crate::{accepted, errors, refused};

#[test]
fn a_mutable_argument_overlaps_nothing() {
    let step = "fn step(w: &mut f32[2], g: f32[2]) { w -= g; }";
    refused(&format!("{step} fn f(mut w: f32[2]) {{ step(&mut w, &w); }}"), &["overlaps"]);
    accepted(&format!("{step} fn f(mut w: (f32[2], f32[2])) {{ step(&mut w.0, w.1); }}"));
}

#[test]
fn a_list_is_not_used_while_an_element_is_lent() {
    for body in [
        "for x in &mut all { x += all[0]; }",
        "for x in &mut all { all.push(x); }",
        "for x in leaves(&mut all) { x += all[0]; }",
        "for (x, y) in zip(&mut all, &mut all) { x += y; }",
    ] {
        refused(&format!("fn f(all: &mut Vec<f32[2]>) {{ {body} }}"), &["lent"]);
    }
    refused(
        "fn f<M: Tree>(m: &mut M) { for _p in leaves(&mut m) { f2(m); } } fn f2<M: Tree>(_m: &M) {}",
        &["lent"],
    );
}

#[test]
fn a_field_is_not_called() {
    let structs = "struct Layer { w: f32[2] } struct Net { first: Layer }";
    refused(
        &format!("{structs} fn f(net: &Net, x: f32[2]) -> _ {{ net.first(x) }}"),
        &["is a field", "`first.forward(x)`"],
    );
}

#[test]
fn recursion() {
    refused("fn f(x: f32) -> f32 { g(x) } fn g(x: f32) -> f32 { f(x) }", &["calls itself"]);
    refused("fn f(x: f32) -> _ { f(x) }", &["itself"]);
    refused("struct A { next: Option<A> }", &["itself"]);
    refused("const A: usize = B; const B: usize = A;", &["itself"]);
}

#[test]
fn types_never_promote() {
    refused("fn f(a: f32[2], b: f64[2]) -> _ { a + b }", &["`a as f64`"]);
    refused("fn f(a: f16[2]) -> _ { a + a }", &["storage"]);
    refused("fn f(a: u8[2]) -> _ { a + 256 }", &["256"]);
    refused("fn f(a: u8[2]) -> _ { decode_raw(a, bool) }", &["bool"]);
    refused("fn f(a: bool[2]) -> _ { a && a }", &["write `&`"]);
}

#[test]
fn a_rounded_fraction_never_becomes_a_float() {
    let block = |body: &str| {
        format!(
            "const TWO: usize = 2; const HALF: usize = 7 / 2; struct S {{ a: f32 }}
            fn g(a: f32) -> f32 {{ a }}
            fn f(mut x: f32[2], c: bool) -> _ {{ {body} }}"
        )
    };
    for body in [
        "let h = 1 / 2; x * h",
        "let (a, b) = (1, 2); x * (a / b)",
        "x * (1 / TWO)",
        "x * -(3 * (1 / 2) + 1)",
        "let t = (1 / 2, 3); x * t.0",
        "x * [1 / 2, 1]",
        "[0.5, 1 / 2]",
        "let h = 1 / 2; h + 0.5",
        "x * { 1 / 2 }",
        "x * maximum(1 / 2, 0)",
        "x * if c { 0 } else { 1 / 2 }",
        "if c { 0.5 } else { 1 / 2 }",
        "for h in [1, 1 / 2] { x *= h; } x",
        "x[0] = 1 / 2; x",
        "let h: f64 = 1 / 2; h",
        "let h: f16 = 1 / 2; h",
        "g(1 / 2)",
        "S { a: 1 / 2 }",
        "sqrt(1 / 2)",
        "pad(x, [[1, 1]], value = 1 / 2)",
    ] {
        refused(&block(body), &["`1 / 2` divides integers"]);
    }
    refused("const H: f32 = { let h = 1 / 2; h };", &["divides integers"]);
    refused("fn f() -> f32 { 1 / 2 }", &["divides integers"]);
    for body in ["x * (4 / 2)", "let h = 7 / 2; x * h as f32", "x * HALF", "x[1 / 2] + 0.5"] {
        accepted(&block(body));
    }
}

#[test]
fn each_function_gives_its_own_error_and_its_callers_none() {
    let caller = "fn caller(x: f32[2]) -> _ { broken(x, 1) }";
    refused(&format!("fn broken(x: f32[2], n: i64) -> _ {{ x + n }} {caller}"), &["i64"]);
    refused(&format!("fn broken(x: Tensor<f32, S>, n: i64) {{}} {caller}"), &["`Tensor`"]);
    refused(&format!("fn broken<const N: usize>(x: f32[N], n: i64) {{}} {caller}"), &["const"]);
    assert_eq!(
        errors("fn a() -> _ { nope } fn b() -> _ { 1 @ 2 } fn c() -> f32 { true }").len(),
        3
    );
}

#[test]
fn a_call_that_does_not_fit_shows_the_signature() {
    let heading = "fn g<N, ..S>(x: &mut f32[..S, 2 * N + 1], o: Option<(i64, [f32[?]; 2])>) -> _";
    refused(&format!("{heading} {{ x }} fn f(mut x: i64[3]) {{ g(&mut x, None); }}"), &[heading]);
}

#[test]
fn rust_that_graphs_lack_is_named() {
    for (body, mention) in [
        ("let y; y = x;", "gets its value at once"),
        ("const K: f32 = 2.0;", "top level"),
        ("let S { a } = x;", "only tuples and lists"),
        ("loop { break x; }", "takes no value"),
        ("for _ in 0.. {}", "`loop`"),
        ("for _ in x.iter().skip(1) {}", "walk the indices"),
        ("let _ = Vec::with_capacity(3);", "`Vec::new()`"),
        ("let _ = x << 1;", "integers"),
        ("let _ = 1u8 << 8;", "from 0 to 7"),
        ("let _ = exp2(x);", "pow(2.0, x)"),
        ("let mut total = 0; total += sum(x as i32);", "`0i32`"),
    ] {
        refused(&format!("fn f(x: f64[3]) {{ {body} }}"), &[mention]);
    }
    refused("fn f(_x: Option<&f32[3]>) {}", &["leave out the `&`"]);
    refused("fn f(_eps: f32 = 1e-5) {}", &["no default"]);
    refused("const W: [f32; 2] = [1.0, 2.0]; fn f() -> _ { W }", &["one number"]);
    refused("enum V { A } fn f() { let _x: V = 1; }", &["expected `fn`"]);
}

#[test]
fn what_rustc_would_refuse_in_generated_code_is_refused_first() {
    refused("#[cfg(test)] struct S { a: f32 } fn f() -> _ { S { a: 1.0 } }", &["`cfg`"]);
    refused("struct S { #[cfg(test)] a: f32 }", &["`cfg`"]);
    refused("struct S {} #[cfg(test)] impl S {}", &["`cfg`"]);
    refused("struct S<N> { _sizes: f32 }", &["`_sizes`"]);
    refused("struct S<N> { a: (dim<N>, f32) }", &["field of its own"]);
    refused("fn f(x: f32[13]) -> _ { Some(unstack(x)) }", &["at most 12"]);
    refused(&format!("fn f(_x: &mut ({})) {{}}", "f32, ".repeat(13)), &["at most 12"]);
}

#[test]
fn keywords_name_nothing() {
    for block in [
        "fn Self() {}",
        "struct S { self: f32 }",
        "fn f() { let crate = 1; }",
        "fn f(super: f32) {}",
    ] {
        refused(block, &["expected a name"]);
    }
}

#[test]
fn control_flow_that_graphs_lack() {
    refused("fn f() { 'outer: loop { break; } }", &["labels"]);
    refused("fn f() { break; }", &["outside any loop"]);
    refused("fn f() -> _ { [for i in 0..3 { if i == 1 { break; } i }] }", &["left early"]);
    refused("fn f(c: bool) -> _ { if c { 1.0 } else { [1.0] } }", &["one arm"]);
}

#[test]
fn leaves_of_what_is_no_value() {
    for odd in ["?", "\"text\"", "dtype(x)"] {
        for (signature, first) in [("<M: Tree>(m: &M, x: f32)", "m"), ("(x: f32)", "x")] {
            let body = format!("for (_a, _b) in leaves(&{first}, &{odd}) {{}}");
            refused(&format!("fn f{signature} {{ {body} }}"), &["needs values with tensors"]);
        }
    }
}

#[test]
fn what_is_made_of_a_flattened_tensor_has_no_rank() {
    let program = |ty: &str, asked: &str| {
        format!(
            "struct Net {{ w: f32[2, 2] }} fn axes<..S>(x: f32[..S]) -> i64 {{ rank(x) }}
            fn f{ty} -> i64 {{ let mut n = 0; for p in leaves(&m) {{ n += {asked}; }} n }}"
        )
    };
    for asked in
        ["rank(p * p)", "len(shape(p))", "size(shape(p))", "len(get_shape(p))", "axes(p as f32)"]
    {
        refused(&program("<M: Tree>(m: &M)", asked), &["flattened"]);
        accepted(&program("(m: &Net)", asked));
    }
    accepted(&program("<M: Tree>(m: &M)", "rank(p) + size(zeros(shape(p)))"));
    accepted(&program("<M: Tree, N>(m: &M, x: f32[N])", "size(p) + rank(x) + axes(x) + len([N])"));
}

#[test]
fn a_float_has_one_type_for_all_its_uses() {
    for body in [
        "let z = zeros([2]); (z + a, z + b)",
        "zeros([2], f32) + b",
        "let z: f32[2] = zeros([2]); z + b",
        "(0.1 * eye(2)) as f32 + b",
        "0.1f32 * ones([2]) + b",
    ] {
        refused(&format!("fn f(a: f32[2], b: f64[2]) -> _ {{ {body} }}"), &["`b` has f64"]);
    }
}

#[test]
fn a_mistake_is_not_hidden_by_a_float_whose_type_is_still_open() {
    let program = |last: &str| {
        format!(
            "fn f(zs: f64[?, 2]) -> _ {{ let mut x = zeros([2]); for z in zs {{ x += z; {last} }} x }}"
        )
    };
    refused(&program("x = tanhh(x);"), &["`tanhh`"]);
    accepted(&program("x = tanh(x);"));
    accepted("fn f(y: f64[1]) -> _ { let x = zeros([1]); ones_like(x) * 0.1 + y }");
}

/// Cargo counts each `compile_error!`, even those that it shows only once.
#[test]
fn a_mistake_is_not_repeated_in_the_types_that_it_leaves_unknown() {
    let block =
        "struct S<N> { a: T[N], b: f32 } fn f(s: &S<2>, x: f32) -> _ { x } const C: usize = 1;";
    let input = format!("[] shapewise {{ {block} }}").parse().unwrap();
    assert_eq!(shapewise_compiler::compile(input).to_string().matches("compile_error").count(), 1);
}
