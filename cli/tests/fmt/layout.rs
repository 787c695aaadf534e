//! What the output looks like.

use super::Package;
use super::properties::mangle;

/// Every piece of syntax that is not Rust's, as it should be printed.
pub const SYNTAX: &str = include_str!("syntax.txt");

#[track_caller]
fn assert_formats(settings: &str, input: &str, expected: &str) {
    let package = Package::new(settings);
    package.write("lib.rs", input);
    package.fmt(&["lib.rs"]).success();
    assert_eq!(package.read("lib.rs"), expected);
    package.fmt(&["--check", "lib.rs"]).success();
    package.assert_rustfmt_accepts("lib.rs");
}

#[test]
fn spacing_does_not_matter() {
    for seed in 0..3 {
        assert_formats("use_small_heuristics = \"Max\"", &mangle(SYNTAX, seed, false), SYNTAX);
    }
}

#[test]
fn lines_break_at_the_exact_width() {
    for line in [
        "    fn f<..S, NN>(x: f32[..S, ?, (NN - 1) / 2, NN << 1], y: T[]) -> Linear<2 * NN, ?> {}",
        "        g(x[.., 1..;2], x[a..b;-1], x[..g(n);2], [?, 3], axis = y as i32 < z, gen);",
    ] {
        let is_item = line.contains("fn ");
        let items = if is_item { line.into() } else { format!("    fn f() {{\n{line}\n    }}") };
        let text = format!("graph! {{\n{items}\n}}\n");
        let width = line.len();
        let format = |width| {
            let settings = format!("max_width = {width}\nuse_small_heuristics = \"Max\"");
            Package::new(&settings).pipe(&text).success()
        };
        assert_eq!(format(width), text);
        assert_ne!(format(width - 1), text);
    }
}

#[test]
fn no_comma_is_added_where_a_graph_takes_none() {
    let input = "graph! { fn f() {
        if let Some(a_name_that_is_so_very_long) = x {}
        [ // Why.
        for i in a { i }]
    } }";
    let output = Package::new("max_width = 44").pipe(input).success();
    assert!(
        output.contains("Some(\n") && output.contains("[\n") && !output.contains(','),
        "{output}"
    );
}

#[test]
fn blocks_are_found_wherever_items_stand() {
    let input = "mod a{shapewise::graph!{const A:usize=1;}
fn f(){let x=1;#[cfg(test)] crate::graph!(fn g(x:f32[?]){});
::renamed::graph![fn h(x:f32[ ]){}];}}
graph!{ }";
    let expected = "mod a {
    shapewise::graph! {
        const A: usize = 1;
    }
    fn f() {
        let x = 1;
        #[cfg(test)]
        crate::graph!(
            fn g(x: f32[?]) {}
        );
        ::renamed::graph![
            fn h(x: f32[]) {}
        ];
    }
}
graph! {}
";
    assert_formats("", input, expected);
}

#[test]
fn what_is_no_block_or_is_skipped_stays() {
    let text = r##"#!/usr/bin/env -S cargo 'script
// graph! { fn  f( }
/// graph! { fn  f(x:f32[?]) {} }
const TEXT: &str = r#"graph! { fn  f(x:f32[?]) {} }"#;
macro_rules! make {
    ($x:ident) => {
        graph! { fn  $x(x:f32[?]) {} }
    };
}
#[rustfmt::skip]
graph! { fn  f(x:f32[ ]) { a @ b } }
#[rustfmt::skip]
mod a { graph! { fn  f(x:f32[ ]) {} } }
#[rustfmt::skip::macros(graph)]
mod b {
    graph! { fn  f(x:f32[ ]) {} }
}
fn other() {
    let value = graph! { a -> b };
    graph!(a -> b)
}
graph! {
    #[rustfmt::skip]
    fn  f< .. S>(x:f32[ ]) { [for i in x[ .. ; 2,0] {i}] }
}
"##;
    assert_formats("", text, text);
}

#[test]
fn the_users_settings_hold() {
    let input = "graph!{use b::{d,c};\nuse a::e;\nfn f(x:f32[?])->_{(P{x:x},x[0,],(x,))}}";
    let expected = |imports, field| {
        format!(
            "graph! {{\n\t{imports}\n\tfn f(x: f32[?]) -> _ {{\n\t\t(P {{ {field} }}, x[0], (x,))\n\t}}\n}}\n"
        )
    };
    let settings = "hard_tabs = true\nuse_field_init_shorthand = true";
    assert_formats(settings, input, &expected("use a::e;\n\tuse b::{c, d};", "x"));
    let settings = "hard_tabs = true\nreorder_imports = false";
    assert_formats(settings, input, &expected("use b::{d, c};\n\tuse a::e;", "x: x"));
    assert_formats(
        "disable_all_formatting = true",
        "graph!{fn f(x:f32[ ]){}}",
        "graph!{fn f(x:f32[ ]){}}",
    );
}

#[test]
fn line_ends_and_the_byte_order_mark() {
    let input = "graph!{\n/// Größe\nfn größe(x:f32[?]){// 大きさ\n}}\n";
    let expected = "graph! {\n    /// Größe\n    fn größe(x: f32[?]) { // 大きさ\n    }\n}\n";
    let crlf = |text: &str| text.replace('\n', "\r\n");
    let marked = |text: &str| format!("\u{feff}{text}");
    assert_formats("", &marked(&crlf(input)), &marked(&crlf(expected)));
    assert_formats("", &marked(input), &marked(expected));
    assert_formats("newline_style = \"Unix\"", &marked(&crlf(input)), expected);
    assert_formats("newline_style = \"Windows\"", input, &crlf(expected));
}
