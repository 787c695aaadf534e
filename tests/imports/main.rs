//! Graphs that use each other across blocks, modules and crates.

mod crates;
mod layers;
mod many;
mod modules;
mod more_layers;
mod onnx;

#[test]
fn mistakes_across_a_boundary_have_one_clear_error_each() {
    trybuild::TestCases::new().compile_fail("ui-tests/imports/*.rs");
}
