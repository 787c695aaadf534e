//! Mistakes in prints, assertions and `#[find_nan]`.

use crate::{accepted, errors, refused};

fn function(body: &str) -> String {
    format!("fn f<N>(x: f32[N], k: i64, rng: &mut Rng) {{ {body}; }}")
}

#[test]
fn a_mistake_in_a_format_string_is_worded_by_the_graph() {
    for (body, mentions) in [
        (r#"println!("{")"#, &["never closed", "`{{`"][..]),
        (r#"println!("}")"#, &["closes nothing", "`}}`"]),
        (r#"println!("{x.len()}")"#, &["`{x.len()}`", "only a name"]),
        (r#"println!("{x:.2f}")"#, &["`{x:.2f}`", "`{:.3}`"]),
        (r#"println!("{x:70000}")"#, &["smaller width"]),
        (r#"println!("{} {}", x)"#, &["takes 2 arguments, but has 1"]),
        (r#"println!("{:1$}", x)"#, &["takes 2 arguments, but has 1"]),
        (r#"println!("{}", x, k)"#, &["does not use this argument"]),
        (r#"println!("{y}")"#, &["`y` is not defined"]),
        (r#"println!("{k:x$}")"#, &["`x` to be one integer"]),
        (r#"println!("{x:e}")"#, &["one number for `{:e}`", "f32[N]"]),
        (r#"println!("{:x}", 0.5)"#, &["one integer for `{:x}`"]),
        (r#"println!("{rng:?}")"#, &["cannot show &mut Rng"]),
        ("println!(x)", &["format string", r#"`"{}", x`"#]),
        ("assert!(k > 0, k)", &["`assert!` needs a format string"]),
    ] {
        refused(&function(body), mentions);
    }
    refused(r#"fn f<M: Tree>(m: &M) { dbg!(m); }"#, &["type `M`", "leaves"]);
}

#[test]
fn an_assertion_needs_its_operands() {
    for (body, mention) in [
        ("assert!()", "needs a condition"),
        ("assert_eq!(x)", "two values"),
        ("assert!(x)", "`x` to hold bool"),
        ("assert!(k = 1)", "write `==`"),
        ("assert_eq!(x, k)", "one element type"),
        ("assert_eq!([1, 2], [1, 2, 3])", "they are 2 and 3"),
        ("x + panic!()", "gives no value"),
        ("printn!()", "did you mean"),
        ("todo!()", "write `panic!()`"),
        ("dbg![x]", "as in `dbg!(..)`"),
    ] {
        refused(&function(body), &[mention]);
    }
}

#[test]
fn panic_may_stand_wherever_a_value_is_given() {
    accepted("fn f(x: f32[?], c: bool) -> f32[?] { if c { return x; } panic!() }");
    accepted("fn f(x: f32[?]) -> f32[?] { for row in x { if row > 0.0 { return x; } } panic!() }");
    accepted("fn f(x: f32[?], c: bool) -> _ { let y = if c { (x, 1) } else { panic!() }; y.0 }");
    accepted("fn f(c: bool) { if c { panic!() } }");
    for body in [
        "let y = panic!(); y",
        "let mut y = panic!(); for _ in 0..k { y = x; }",
        "let y: f32[2] = panic!(); y + 1.0",
        "let (a, b) = panic!()",
        "[for _ in 0..k { panic!() }]",
        "[for _ in [x, x] { panic!() }]",
        "return panic!()",
        "for _ in 0..k { return panic!(); }",
    ] {
        assert!(errors(&function(body)).len() <= 1, "{body}");
    }
}

#[test]
fn a_name_in_a_format_string_is_a_use() {
    let expansion = |body: &str| {
        let input = format!("[] shapewise {{ fn f() {{ let lonely = 1; {body} }} }}");
        shapewise_compiler::compile(input.parse().unwrap()).to_string()
    };
    assert!(expansion("").contains("let lonely = ()"));
    assert!(!expansion(r#"println!("{lonely}");"#).contains("let lonely = ()"));
}

#[test]
fn find_nan_stands_alone_on_a_function() {
    refused("#[find_nan] struct S {}", &["stands on a function"]);
    refused("#[find_nan(always)] fn f() {}", &["takes no arguments"]);
}
