//! Mistakes with `q8` and `q4`.

use crate::{accepted, refused};

#[test]
fn the_last_axis_is_whole_blocks() {
    refused("fn f(w: q8[4, 48]) {}", &["blocks of 32", "48"]);
    refused("fn f(w: f32[32, 4]) -> _ { w as q4 }", &["blocks of 32", "that axis is 4"]);
    refused("fn f(w: f32[]) -> _ { w as q8 }", &["needs an axis"]);
    let layer = "struct Layer<I, W: Weight = f32> { w: W[2, I] }";
    refused(&format!("{layer} fn f(_layer: Layer<40, q4>) {{}}"), &["blocks of 32", "40"]);
    accepted(&format!("{layer} fn f(_a: Layer<40>, _b: Layer<40, bf16>, _c: Layer<64, q4>) {{}}"));
}

#[test]
fn nothing_takes_a_block_apart() {
    let function = |body| format!("fn f(w: q8[32, 64], x: f32[2, 64]) -> _ {{ {body} }}");
    for body in [
        "w + w",
        "-w",
        "sum(w)",
        "w == w",
        "matmul(w, w)",
        "transpose(w)",
        "w[.., ..32]",
        "w[0, 0]",
        "reshape(w, [64, 32])",
        "concat([w, w], 1)",
        "reverse(w, 1)",
    ] {
        refused(&function(body), &["as f32"]);
    }
    for body in [
        "w[1..]",
        "w[0]",
        "gather(w, [0])",
        "gather(w, [0], 1)",
        "concat([w, w], 0)",
        "linear(x, w)",
    ] {
        accepted(&function(body));
    }
}

#[test]
fn linear_takes_f32_beside_narrow_weights() {
    refused("fn f(x: f64[2, 32], w: q4[3, 32]) -> _ { linear(x, w) }", &["`x` to hold f32"]);
    refused("fn f(x: q8[2, 32], w: q8[3, 32]) -> _ { linear(x, w) }", &["`x` to hold f32"]);
    refused("fn f(x: f32[2, 64], w: q8[3, 32]) -> _ { linear(x, w) }", &["64 and 32"]);
}
