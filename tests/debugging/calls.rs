//! The calls that a run-time error names.

use crate::lines::line_of;
use shapewise::optim::Adam;
use shapewise::{Error, ErrorKind, prelude::*};

graph! {
    use shapewise::nn::{Embedding, MultiheadAttention, split_heads};

    fn embed(table: &Embedding<10, 4>, ids: i64[?]) -> _ {
        table.forward(ids) // <embed>
    }
    fn doubled(table: &Embedding<10, 4>, ids: i64[?]) -> _ {
        embed(table, ids) * 2.0 // <doubled>
    }

    fn heads<D>(x: f32[1, 1, D], count: usize) -> _ {
        split_heads(x, count) // <heads>
    }
    fn attend(layer: &MultiheadAttention<10, 3>, x: f32[1, 1, 10]) -> _ {
        layer.causal(x) // <attend>
    }

    fn pick(x: f32[?], id: i64) -> f32 {
        gather(x, id) // <pick>
    }
    fn picks(x: f32[?], a: i64, b: i64) -> f32 {
        pick(x, a) // <first>
            + pick(x, b) // <second>
    }

    /// It is too long to inline where it is called twice.
    fn long(table: &Embedding<10, 4>, id: i64) -> f32[4] {
        let mut h = table.forward(id); // <long>
        for step in [(1, 1); 220] {
            h = h * step.0 as f32;
        }
        h
    }

    fn twice(table: &Embedding<10, 4>, a: i64, b: i64) -> f32[4] {
        let first = long(table, a);
        first + long(table, b) // <twice>
    }
}

fn table() -> shapewise::nn::Embedding<U10, U4> {
    shapewise::nn::Embedding { weight: Tensor::zeros([10, 4]).unwrap() }
}

fn at(mark: &str) -> String {
    format!("at {}:{}", file!(), line_of!(mark))
}

#[track_caller]
fn assert_starts(error: &Error, start: &str, mark: &str) {
    assert!(error.to_string().starts_with(start), "{error}\ndoes not start with\n{start}");
    assert_eq!(error.location(), Some((file!(), line_of!(mark))));
}

#[test]
fn an_error_in_a_layer_starts_from_the_users_call() {
    let error = doubled(&table(), &[11]).unwrap_err();
    let start = format!(
        "`Embedding::forward` ({}, in `embed` called {}): `gather` ",
        at("embed"),
        at("doubled")
    );
    assert_starts(&error, &start, "embed");
    assert!(error.to_string().contains("linear.rs:"), "{error}");
    assert_eq!(error.kind(), ErrorKind::Index);
}

#[test]
fn split_heads_says_what_does_not_divide() {
    let cause = "`assert!` failed: 10 features cannot be shared evenly among 3 heads";
    let error = heads(&[[[0.0; 10]]], 3).unwrap_err();
    assert_starts(&error, &format!("`split_heads` ({}): {cause}", at("heads")), "heads");
    assert_eq!(error.kind(), ErrorKind::Shape);
    let error = heads(&[[[0.0; 10]]], 0).unwrap_err();
    assert!(error.to_string().contains("at least one head"), "{error}");

    let layer =
        shapewise::nn::MultiheadAttention::<U10, U3>::init(&mut shapewise::rand::rng()).unwrap();
    let error = attend(&layer, &[[[0.0; 10]]]).unwrap_err();
    assert_starts(
        &error,
        &format!("`MultiheadAttention::causal` ({}): {cause}", at("attend")),
        "attend",
    );
    assert!(error.to_string().contains("in `split_heads` called at "), "{error}");
}

#[test]
fn an_error_in_the_users_own_function_is_followed_by_its_callers() {
    for (ids, mark) in [((5, 0), "first"), ((0, 5), "second")] {
        let error = picks(&[1.0], ids.0, ids.1).unwrap_err();
        assert_starts(&error, "`gather` ", "pick");
        let end = format!("({}, in `pick` called {})", at("pick"), at(mark));
        assert!(error.to_string().ends_with(&end), "{error}");
    }
    assert!(pick(&[1.0], 5).unwrap_err().to_string().ends_with(&format!("({})", at("pick"))));
}

#[test]
fn a_call_that_is_not_inlined_is_named_too() {
    assert!(explain!(twice).contains("call: long"));
    let start =
        format!("`Embedding::forward` ({}, in `long` called {}): ", at("long"), at("twice"));
    assert_starts(&twice(&table(), 0, 10).unwrap_err(), &start, "long");
}

#[test]
fn a_library_function_that_rust_calls_names_that_call() {
    let mut model = tensor![1.0f32, 2.0].into_dyn();
    let (mut adam, grads) = (Adam::new(&model, 0.1).unwrap(), tensor![1.0].into_dyn());
    let error = adam.step(&mut model, &grads).unwrap_err(); // <step>
    assert_starts(&error, &format!("`Adam::step` ({}): ", at("step")), "step");
}

#[test]
fn explain_puts_a_layers_steps_on_the_users_line() {
    let (text, line) = (explain!(embed), format!("line {} ", line_of!("embed")));
    let gathers: Vec<_> = text.lines().filter(|line| line.contains("gather")).collect();
    assert!(!gathers.is_empty() && gathers.iter().all(|row| row.contains(&line)), "{text}");
}
