mod inner {
    shapewise::graph! {
        fn helper(x: f32[2]) -> f32[2] { -x }
    }
}

shapewise::graph! {
    use inner::helper;

    fn outer(x: f32[2]) -> f32[2] { helper(x) }
}

fn main() {
    let _ = outer(&[1.0, 2.0]);
}
