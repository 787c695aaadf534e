//! A block imports only from other blocks.

mod physics {
    pub const G: f64 = 9.81;
}

shapewise::graph! {
    use physics::G;

    fn weight(mass: f64) -> f64 { mass * G }
}

shapewise::graph! {
    use std::f64::consts::PI;

    fn area(radius: f64) -> f64 { PI * radius * radius }
}

shapewise::graph! {
    struct Projection<T, I, O> { weight: T[O, I] }
}

fn main() {}
