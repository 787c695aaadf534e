//! Mistakes with generic element types and aliases.

use crate::{accepted, refused};

const RMS: &str = "fn rms<T: Float, N>(x: T[N]) -> T { sqrt(mean(square(x))) }";
const PAIR: &str = "struct Pair<T: Float> { a: T, b: T }";

#[test]
fn an_element_type_needs_a_bound() {
    let bounds = ["`T: Float`, `T: Integer` or `T: Number`"];
    refused("fn f<T, N>(x: T[N]) -> T[N] { x }", &bounds);
    refused("fn f<T>(x: T) -> T { x }", &bounds);
    refused("fn f<T>(x: f32[T]) -> _ { x as T }", &bounds);
    refused("struct S<T> { x: T[2] }", &bounds);
    refused(
        "fn f<T: Real>(x: T) -> T { x }",
        &["`Float`, `Integer`, `Number`, `AnyFloat`, `Weight` and `Tree`"],
    );
    refused("fn f<T: Float + Copy>(x: T) -> T { x }", &["one bound"]);
    refused("fn f<T: Float>(x: f32[T]) {}", &["`T` is a type, not a size"]);
    refused("fn f<T: Float>(x: T) -> T { x + T::one() }", &["`1 as T`"]);
}

#[test]
fn a_body_suits_every_type_and_has_one_error() {
    refused(
        "fn f<T: Number>(x: T) -> T { sqrt(x) }",
        &["needs `x` to hold f32 or f64", "`T` is i32"],
    );
    refused("fn f<T: Float>(x: T) -> f32 { x }", &["`T` is f64"]);
    #[cfg(feature = "half")]
    refused("fn f<T: AnyFloat>(x: T[2]) -> T[2] { x + x }", &["storage", "`T` is f16"]);
    refused("fn f<T: Integer>(x: T) -> T { x + 200 }", &["200", "`T` is i8"]);
    refused("fn f<T: Number>(x: T[2]) -> T[3] { x } fn g(x: i8[2]) -> _ { f(x) }", &["promises"]);
    refused("fn f<T: Float, U: Float>(x: T, y: U) -> T { x + y }", &["`T` is f32 and `U` is f64"]);
    refused(&format!("{RMS} fn f<T: Number>(x: T[2]) -> T {{ rms(x) }}"), &["`rms` needs `T`"]);
}

#[test]
fn an_argument_meets_the_bound() {
    refused(
        &format!("{RMS} fn f(x: i32[2]) -> _ {{ rms(x) }}"),
        &["f32 or f64, but `x` holds i32"],
    );
    refused(&format!("{RMS} fn f(x: f32[2]) -> _ {{ rms::<f64>(x) }}"), &["to be f64[N]"]);
    refused(
        &format!("{RMS} fn f(x: f32[2]) -> _ {{ rms::<f32, 2>(x) }}"),
        &["only 1 element type"],
    );
    refused("fn g<T: Float>(a: T, b: T) {} fn f(a: f32, b: f64) { g(a, b) }", &["`b` to be f32"]);
    refused("fn g<T: Integer>(_a: T) {} fn f() { g(0.5) }", &["an integer type"]);
    refused(&format!("{PAIR} fn f(p: &Pair<i32>) {{}}"), &["`Pair` needs `T` to be f32 or f64"]);
    refused(&format!("{PAIR} fn f<T: Number>(p: &Pair<T>) {{}}"), &["`T` is any `Number`"]);
    refused(&format!("{PAIR} fn f(p: &Pair<3>) {{}}"), &["needs an element type"]);
    refused(&format!("{PAIR} fn f(p: &Pair<f32>) -> Pair<f64> {{ p }}"), &["promises Pair<f64>"]);
    refused(&format!("{PAIR} fn f(a: i32) -> _ {{ Pair {{ a, b: 1 }} }}"), &["`a` holds i32"]);
    refused(
        &format!("{PAIR} impl<T: Float, U: Float> Pair<T> {{ fn f() {{}} }}"),
        &["`U` is not an"],
    );
}

#[test]
fn combinations_have_a_limit() {
    accepted("fn f<A: Number, B: Number>(a: A) -> B { a as B }");
    refused("fn f<A: Number, B: Number, C: Float>(a: A, b: B, c: C) {}", &["more than 100"]);
}

#[test]
fn aliases() {
    refused("type A = B; type B = A;", &["depends on itself"]);
    refused("type A = f32[3]; fn f(x: A[2]) {}", &["`A` is not an element type"]);
    refused("type A<N> = f32[N]; fn f(x: A) {}", &["takes 1 argument"]);
    refused("type A<N> = dim<N>;", &["uses `N`"]);
    refused("type A<..S> = f32[..S];", &["fixed ranks"]);
    refused("type A<N> = f32[N - 3]; fn f(x: A<1>) {}", &["a size of -2"]);
    refused("type A = Missing; fn f(x: A, y: A[2]) -> A { x as A }", &["no type `Missing`"]);
    refused("type f32 = f64;", &["name of an alias"]);
    refused("type A = f32; struct A { x: f32 }", &["defined twice"]);
    refused("type F = fn(f32) -> f32; struct S { f: F }", &["cannot be stored"]);
    let doubling: String = (0..40).map(|i| format!("type A{} = (A{i}, A{i});", i + 1)).collect();
    refused(&format!("type A0 = f32; {doubling}"), &["more than 4096 parts"]);
}

#[test]
fn a_cast_is_advised_to_the_generic_type() {
    refused("fn f<T: Float>(x: T[2], h: f64) -> T[2] { x * h }", &["`h as T`"]);
    refused("fn f<T: Float>(x: T[2], h: f32) -> T[2] { h * x }", &["`h as T`"]);
}

#[test]
fn a_closure_does_not_widen_a_type_that_was_written() {
    let at = "fn at<T: Float>(f: fn(T) -> T, x: T) -> T { f(x) }";
    for body in ["at(|x| k * x, a)", "at::<f32>(|x| k * x, 0.5)", "at(|x| k * x + a, 0.5)"] {
        refused(&format!("{at} fn f(a: f32, k: f64) -> _ {{ {body} }}"), &["one element type"]);
    }
}
