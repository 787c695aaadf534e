//! Advice that must not be given. `tests/language/recipes.rs` runs the advice that is.

use crate::{errors, refused};

fn error(body: &str) -> String {
    errors(&format!("fn f(x: f32[2, 2], rng: &mut Rng) -> _ {{ {body} }}")).remove(0)
}

#[test]
fn a_typo_gets_the_name_that_was_meant() {
    let typos = "sofmax softmax, maen mean, summ sum, sqt sqrt, matmull matmul, reshepe reshape, \
        topk top_k, isnan is_nan, ReLU relu, layernorm layer_norm, cross_entopy cross_entropy";
    for (typo, meant) in typos.split(", ").filter_map(|pair| pair.split_once(' ')) {
        let error = error(&format!("{typo}(x)"));
        assert!(error.ends_with(&format!("did you mean `{meant}`?")), "{error}");
    }
    assert!(error("argmix(x, 0)").ends_with("did you mean `argmax` or `argmin`?"));
}

#[test]
fn another_librarys_operation_is_no_typo() {
    for name in "expm eig selu prelu hsplit cummin scatter_nd sinc".split(' ') {
        assert!(error(&format!("{name}(x)")).contains("Shapewise lacks this operation"), "{name}");
    }
    // The second line's are in no table.
    let others = "arcsinh nanmax cov median index_put log_sigmoid instance_norm amax \
        erfi cosm sinm tanm sind gesv ndot avg_pool4d qsort leak";
    for name in others.split(' ') {
        assert!(!error(&format!("{name}(x)")).contains("did you mean"), "{name}");
    }
    for name in ["zero_", "relu_", "clamp_", "scatter_add_"] {
        assert!(error(&format!("x.{name}()")).contains("assign a result"), "{name}");
    }
    assert!(error("np.expm(x)").contains("Shapewise lacks this operation"));
    assert!(error("resize(x, [4, 4], method = bicubic)").contains("Shapewise lacks this method"));
}

#[test]
fn a_sibling_of_a_variable_is_no_typo() {
    for (declared, used) in [("layer1", "layer2"), ("wq", "wk"), ("proj_q", "proj_k"), ("x", "xs")]
    {
        assert!(!error(&format!("let {declared} = x; {used}")).contains("did you mean"), "{used}");
    }
}

#[test]
fn a_cast_that_loses_values_says_so() {
    refused("fn f(x: f32[2]) -> i64[2] { x }", &["`as i64` would drop its fractions"]);
    refused("fn f(x: f64[2]) -> f32[2] { x }", &["`as f32` would round it"]);
    refused("fn f(x: i32[4]) -> _ { decode_raw(x, f32) }", &["would wrap what does not fit u8"]);
    refused("fn f(x: u8[2]) -> f32[2] { x }", &["cast it with `as f32`"]);
    refused("fn f(x: i64[2]) -> _ { sqrt(x) }", &["`x as f32`", "16,777,216"]);
    refused("fn f(a: u64, b: i8) -> _ { a + b }", &["below 2^63 you can write `a as i64`"]);
}

#[test]
fn nothing_is_offered_that_compiles_to_other_numbers() {
    for (body, misleading) in [
        ("attention(x, x, x, mask = x)", "!= 0"),
        ("cross_entropy(x, x as i64)", "argmax"),
        ("cross_entropy(x, x[.., ..1] as i64)", "one-hot"),
        ("gather(x, x[0] > 0.0)", "as i64"),
        ("[1, 2] && [2, 1]", "write `&`"),
        ("random_uniform(rng, [2], dtype = bool)", "as bool"),
        ("grad(sum((x > 0.0) as f32), x)", "round"),
        ("x.max(1)", "axis = 0"),
        ("max(x, 0.5)", "axis = 0"),
        ("sum(x, Axis(1))", "axis = 0"),
        ("split(x, size = 1)", "did you mean"),
        ("todo!()", "[1.0, 2.0]"),
        ("crate::helper(x)", "struct"),
    ] {
        let error = error(body);
        assert!(!error.contains(misleading), "{error}");
    }
}

#[test]
fn a_cast_goes_before_the_arithmetic_that_would_lose_the_value() {
    let function = |from: &str, result: &str, body: &str| {
        format!("fn f(x: {from}[2], y: {from}[2], w: f32[2]) -> {result} {{ {body} }}")
    };
    for (from, result, body, cause, to) in [
        ("u8", "_", "(x / 255) * w", "`/` rounds integers", "f32"),
        ("u8", "_", "w * (x / 255)", "`/` rounds integers", "f32"),
        ("u8", "_", "(x / 255) * 0.5", "`/` rounds integers", "f32"),
        ("u8", "f32[2]", "x / 255", "`/` rounds integers", "f32"),
        ("u8", "f32[1, 2]", "let z = x / 255; reshape(z, [1, 2])", "`/` rounds integers", "f32"),
        ("u8", "f32", "mean(x)", "`mean` rounds integers", "f32"),
        ("i32", "i64", "sum(x)", "`sum` may overflow i32", "i64"),
        ("i8", "i32", "matmul(x, y)", "`matmul` may overflow i8", "i32"),
        ("u8", "i32[2]", "abs(x - y)", "`-` may overflow u8", "i32"),
        ("u8", "i32[2]", "x * y / 2", "`*` may overflow u8", "i32"),
        ("i64", "_", "sqrt(mean(x * x))", "`*` may overflow i64 and `mean` rounds integers", "f32"),
    ] {
        let help = format!("{cause}, so cast the operands with `as {to}` before that");
        refused(&function(from, result, body), &[&help]);
    }
    for (from, result, body) in [
        ("u8", "i32[2]", "x / y"),
        ("i64", "i32[2]", "x + y"),
        ("u8", "f32[2]", "floor_div(x, 2)"),
        ("u8", "f32[2]", "(x * y) % 7"),
        ("u8", "f32[2]", "(x / y) as i32"),
    ] {
        refused(&function(from, result, body), &["cast it"]);
    }
}
