//! Gradients whose meaning is in doubt.

use crate::{accepted, refused};

const MODEL: &str = "struct P { w: f32[2], b: f32[2], #[buffer] seen: f32[2] }
    fn loss(a: &P, b: &P) -> f32 { square(sum(a.w * b.w + a.b)) }";

/// A body too long to inline where it is called twice.
fn long(statement: &str) -> String {
    format!("let mut pad = a.w; {} a.seen = pad; {statement}", "pad = sin(pad);".repeat(500))
}

#[test]
fn a_variable_that_was_assigned_since_the_loss_read_it() {
    let program = |body: &str| {
        format!(
            "{MODEL} fn decay(a: &mut P) {{ a.w *= 0.9; }} fn slow(a: &mut P) {{ {} }}
            fn scale<M: Tree>(m: &mut M) {{ for p in leaves(&mut m) {{ p *= 0.9; }} }}
            fn f(p: &mut P, c: bool, n: usize) -> _ {{ let l = loss(&p, &p); {body} grad(l, p) }}",
            long("a.w *= 0.9;")
        )
    };
    for body in [
        "p.w *= 0.9;",
        "if c { p.w *= 0.9; }",
        "for _ in 0..n { p.w[0] = 0.0; }",
        "decay(&mut p);",
        "slow(&mut p); slow(&mut p);",
        "scale(&mut p);",
        "(p.w, p.b) = (p.b, p.w);",
        "let copy = p.w; p.w = copy;",
        "p = P { seen: p.w, ..p };",
        "for x in leaves(&mut p) { x *= 2.0; }",
    ] {
        refused(&program(body), &["`p.w`", "assigned since the loss read it"]);
    }
    accepted(&program("p.seen += p.w;"));
    accepted(&program("let mut q = p; decay(&mut q);"));
}

#[test]
fn a_variable_that_was_read_both_before_and_after_an_assignment() {
    let program = |body: &str| format!("fn f(mut x: f32, n: usize) -> _ {{ {body} }}");
    for body in [
        "let y = sin(x); x *= 2.0; grad(y + x, x)",
        "let mut total = 0.0; for _ in 0..n { x = sin(x); total += x; } grad(total, x)",
        "let y = sin(x); for _ in 0..n { x -= grad(x * y, x); } x",
    ] {
        refused(&program(body), &["`x`", "assigned since"]);
    }
    accepted(&program("x *= 2.0; grad(sin(x), x)"));
    accepted(&program("let old = x; x *= 2.0; grad(old * x, x)"));
    accepted(&program("for _ in 0..n { x -= grad(sin(x), x); } x"));
}

#[test]
fn a_copy_or_a_temporary_that_the_loss_cannot_have_read() {
    refused("fn f(x: f32) -> _ { let l = x * x; let y = x; grad(l, y) }", &["does not use"]);
    refused("fn f(x: f32, y: f32) -> _ { grad(x * y, (x, y * 2.0)) }", &["be a variable"]);
}

#[test]
fn going_back_through_an_update() {
    let program = |update: &str, options: &str| {
        format!(
            "{MODEL} fn gradient(a: &P, b: &P) -> P {{ grad(loss(&a, &b), a) }}
            fn descend<M: Tree>(m: &mut M, g: &M) {{ for (p, d) in leaves(&mut m, &g) {{ p -= d; }} }}
            fn step(a: &mut P, b: &P) {{ {} }}
            fn f(a: &mut P, b: &P, n: usize) -> P {{
                let g = gradient(&a, &b); {update} grad(loss(&a, &b), b {options})
            }}",
            long("let g = gradient(&a, &b); a.w -= g.w;")
        )
    };
    for update in [
        "a.w -= 0.1 * g.w;",
        "a.w = a.w - 0.1 * g.w;",
        "a = P { w: a.w - g.w, ..a };",
        "let mut m = zeros([2]); m += g.w; if n > 0 { a.w[0] -= m[0]; }",
        "descend(&mut a, &g);",
        "step(&mut a, &b); step(&mut a, &b);",
        "for _ in 0..n { a.w -= grad(loss(&a, &b), a).w; }",
    ] {
        refused(
            &program(update, ""),
            &["`stop_gradient(g)`", "`grad(.., through_updates = true)`"],
        );
        accepted(&program(update, ", through_updates = true"));
    }
    accepted(&program("a.w -= 0.1 * stop_gradient(g).w;", ""));
    accepted(&program("descend(&mut a, &stop_gradient(g));", ""));
}

#[test]
fn penalties_and_second_derivatives_are_not_updates() {
    for body in [
        "let mut l = sum(w * x); l += sum(square(grad(l, x))); grad(l, w)",
        "let mut y = x; for _ in 0..n { y *= x * w; } y = grad(sum(y), x); grad(sum(y), w)",
        // The gradient does not depend on `w`, so both readings agree.
        "x -= w * grad(sum(sin(x)), x); grad(sum(x), w)",
        "for _ in 0..2 { x -= grad(sum(sin(x * w)), x); } grad(sum(x), x)",
    ] {
        accepted(&format!("fn f(mut x: f32[2], w: f32[2], n: usize) -> _ {{ {body} }}"));
    }
}

#[test]
fn an_update_by_the_gradient_of_a_part_or_a_conversion() {
    for (taken, step) in [
        ("a[0]", "a[0] -= g;"),
        ("a as f64", "a -= g as f32;"),
        ("stop_gradient(a)", "a -= g;"),
        ("gather(a, [1])", "a = scatter_add(a, [1], -g);"),
    ] {
        let body = format!("let w = {taken}; let g = grad(sum(w) as f32 * b, w); {step}");
        let program = format!("fn f(mut a: f32[2], b: f32) -> _ {{ {body} grad(sum(a) * b, b) }}");
        refused(&program, &["through_updates"]);
    }
    accepted("fn f(mut h: f32, w: f32) -> _ { h = grad(tanh(w * h), h); grad(h * h, w) }");
}

#[test]
fn what_an_earlier_pass_computed_from_a_variable_that_the_loop_assigns() {
    let program = |pass: &str| {
        format!(
            "fn f(mut w: f32, mut h: f32, xs: f32[?]) -> _ {{ for x in xs {{ {pass} }} (w, h) }}"
        )
    };
    for pass in [
        "h += w * x; if x > 0.0 { w -= grad(h, w); h = 0.0; }",
        "h = w * h; if x > 0.0 { w -= grad(h, w); h = stop_gradient(h); }",
    ] {
        refused(&program(pass), &["earlier passes"]);
    }
    accepted(&program("h = w * h + x; w -= grad(h, w); h = stop_gradient(h);"));
    accepted(&program("let (a, b) = (grad(w * h, w), grad(w * h * x, h)); w -= a; h -= b;"));
    accepted(&program("h = 0.9 * h + grad(w * w * x, w) + 0.1 * w; w -= h;"));
}

#[test]
fn a_list_element_that_was_computed_from_another() {
    let program = |body: &str| {
        format!(
            "struct L {{ w: f32, b: f32 }} fn f(mut ls: Vec<L>, n: usize) -> _ {{
                {body} let mut loss = 0.0; for l in &ls {{ loss += l.w * l.b; }} grad(loss, ls)
            }}"
        )
    };
    for body in [
        "for _ in 0..n { ls.push(L { w: ls[-1].w * 3.0, b: 0.0 }); }",
        "ls[1].w = ls[0].w;",
        "for l in &mut ls { l.b = 2.0 * l.w; }",
    ] {
        refused(&program(body), &["computed from another"]);
        accepted(&program(&format!("{body} let ls = ls;")));
    }
    accepted(&program("for l in &mut ls { l.w *= 0.5; l.b += 1.0; } ls[0].w *= 2.0;"));
    accepted(&program("let g = grad(ls[0].w, ls); for (p, d) in leaves(&mut ls, &g) { p -= d; }"));
}

#[test]
fn a_jacobian_speaks_of_its_own_arguments() {
    let program = |body: &str| {
        format!("{MODEL} fn f(mut x: f32[3], z: f32[3], l: Vec<f32[3]>) -> _ {{ {body} }}")
    };
    for (body, mentions) in [
        ("jacobian(sin(z), x)", ["`jacobian`", "`y` does not use"]),
        ("hessian(sum(round(x)), x)", ["`hessian` cannot pass through `round`", "`x`"]),
        ("let y = sin(x); x *= 2.0; jvp(y + x, x, z)", ["`jvp` is taken by `x`", "assigned since"]),
        ("jacobian(sin(x), x[1..])", ["a variable", "compute `y` from that name"]),
        ("jvp(sin(x), x, z[1..])", ["3", "2"]),
        ("jvp(sin(l[0]), l, l)", ["`l`", "has a list"]),
        ("let y = broadcast_to(x, [3; 8]); jacobian(y, x)", ["9 axes", "8"]),
    ] {
        refused(&program(body), &mentions);
    }
    accepted(&program("jacobian(sin(l[0]), l[0])"));
}

#[test]
fn training_a_part_of_a_model() {
    let program = |body: &str| {
        format!(
            "struct Fixed {{ #[frozen] w: f32[2] }}
            struct P {{ a: f32[2], b: f32[2], rest: Vec<f32[2]>, #[frozen] base: Vec<f32[2]>, fixed: Fixed }}
            fn step<M: Tree>(m: &mut M, g: &M) {{ for (p, d) in leaves(&mut m, &g) {{ p -= d; }} }}
            fn f(p: &mut P) -> _ {{ let l = sum(p.a * p.b * p.base[0] * p.fixed.w); {body} }}"
        )
    };
    for (body, mention) in [
        ("grad(l, p.base)", "`p.base` is `#[frozen]`"),
        ("grad(l, (p.a, p.base[0]))", "is `#[frozen]`"),
        ("grad(l, p.fixed)", "every field of `p.fixed` is `#[frozen]`"),
        ("grad(sum(Fixed { w: p.a }.w), p.a)", "cannot pass through `#[frozen]`"),
        ("grad(sum(p.a * floor(p.b)), p)", "mark its field `#[frozen]`"),
        ("p.rest[..2]", "a `#[frozen]` list"),
        ("p.a.requires_grad_(false)", "mark a field `#[frozen]`"),
        ("for x in leaves(&mut (p.a, p.b)) { x *= l; }", "mark them `#[frozen]`"),
        ("let g = (p.a, p.a); step(&mut (p.a, p.a), &g);", "overlaps"),
        ("step(&mut (p.a, l * p.b), &(l, l));", "only a variable"),
    ] {
        refused(&program(body), &[mention]);
    }
    refused("struct P { #[no_grad] w: f32 }", &["`#[frozen]`"]);
    accepted(&program("let g = grad(l, (p.a, p.b)); step(&mut (p.a, p.b), &g);"));
    accepted(&program("p.fixed.w *= 2.0; grad(l, p)"));
}

#[test]
fn a_checkpoint_stands_around_a_call() {
    for body in ["sin(x).checkpoint()", "checkpoint(|y| y * x)"] {
        refused(&format!("fn f(x: f32) -> f32 {{ {body} }}"), &["`checkpoint(f(x))`"]);
    }
}
