mod outer {
    pub mod inner {
        shapewise::graph! {
            pub struct Scale<N> { pub(super) near: f32[N], secret: f32[N] }

            impl<N> Scale<N> {
                pub(super) fn apply<..S>(&self, x: f32[..S, N]) -> f32[..S, N] { x * self.secret }
            }
        }
    }
}

shapewise::graph! {
    use outer::inner::Scale;

    fn near(scale: &Scale<2>) -> f32[2] { scale.near }

    fn secret(scale: &mut Scale<2>) { scale.secret += 1.0; }

    fn method(scale: &Scale<2>, x: f32[2]) -> f32[2] { scale.apply(x) }
}

fn main() {}
