//! Mistakes with structs and `&mut`.
#![allow(unused_variables)]
use shapewise::prelude::*;

graph! {
    struct Linear<I, O> { weight: f32[O, I], bias: f32[O] }

    impl<I, O> Linear<I, O> {
        fn init() -> Self { Self { weight: zeros([O, I]), bias: zeros([O]) } }

        fn swapped_weight() -> Self { Self { weight: zeros([I, O]), bias: zeros([O]) } }

        fn missing_field() -> Self { Self { weight: zeros([O, I]) } }

        fn misspelt_field(&self) -> _ { self.wieght }

        fn field_without_self(&self) -> _ { bias }

        fn method_without_self(&self, x: f32[?, I]) -> _ { forward(x) }

        fn shared_self(&self) { self.bias += 1.0; }

        fn forward<B>(&self, x: f32[B, I]) -> f32[B, O] { matmul(x, transpose(self.weight)) + self.bias }
    }

    fn wrong_width(layer: Linear<64, 10>, x: f32[?, 32]) -> _ { layer.forward(x) }

    fn misspelt_method(layer: Linear<64, 10>, x: f32[?, 64]) -> _ { layer.foward(x) }

    fn called_like_a_module(layer: Linear<64, 10>, x: f32[?, 64]) -> _ { layer(x) }

    fn struct_as_a_tensor(layer: Linear<64, 10>) -> _ { layer * 0.5 }

    fn option_as_a_tensor(x: f32[3], bias: Option<f32[3]>) -> _ { x + bias }

    fn list_as_a_tensor(losses: Vec<f32[3]>) -> _ { sum(losses) }

    fn tuple_as_a_tensor(x: f32[3]) -> _ { exp(top_k(x, 2)) }

    fn sizes_not_given() -> _ { Linear::init() }

    fn too_few_sizes(layer: Linear<64>) {}

    fn step(w: &mut f32[3], g: f32[3]) { w -= g; }

    fn not_borrowed(mut w: f32[3], g: f32[3]) { step(w, g); }

    fn overlapping(mut w: f32[3]) { step(&mut w, &w); }
}

fn main() {}
