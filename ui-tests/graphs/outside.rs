use shapewise::prelude::*;

graph! {
    fn gain<N>(out: &mut f32[N], x: f32[N]) { out = x * 0.5; }
}

fn total<const N: usize>(x: &[f32; N]) {
    let _ = gain(&mut vec![0.0; N], x);
}

fn main() {
    let _ = &tensor![1.0f32, 2.0] + &tensor![1.0, 2.0, 3.0];
    let _ = gain(&mut [0.0f32; 2], &[1.0; 3]);
    let _ = gain(&mut vec![0.0f64; 2], &[1.0; 2]);
    let _ = gain(&mut String::new(), &[1.0; 2]);
    total(&[1.0]);
}
