use shapewise::prelude::*;

graph! {
    type Real = f64;
    type Matrix<Side> = Real[Side, Side];
    type Field<Len> = fn(Real[Len]) -> Real[Len];
    type Wide = Affine<Real, 2>;

    struct Affine<Held: Float, Width> { weight: Held[Width], gain: Held }

    impl<Own: Float, Cols> Affine<Own, Cols> {
        fn unit() -> Self { Self { weight: ones([Cols]), gain: 1.0 } }
    }

    /// The root of the mean square.
    fn rms<Elem: Float, N>(signal: Elem[N]) -> Elem {
        let squares = square(signal) + Elem::EPSILON;
        let counts = squares as i32;
        sqrt(mean(squares)) + sum(counts) as Elem
    }

    fn euler<N>(slope: fn(t: Real, y: Real[N]) -> Real[N], start: Real[N]) -> Real[N] {
        let moved = start + slope(0.0, start);
        moved
    }

    fn once<N>(field: Field<N>, point: Real[N]) -> Real[N] { field(point) }

    fn run(system: Matrix<3>, begin: Real[3], rate: Real) -> Real {
        let damped = |state| rate * state;
        let end = euler(|time, now| matmul(system, damped(now)) * time, begin);
        let either = (rate > 0.0) | (rate < 1.0) || false;
        let layer = Wide::unit();
        select(either, rms::<Real>(once(tanh, end)), layer.gain)
    }
}

fn main() -> Result<(), shapewise::Error> {
    let level = rms(&[1.0f32, 2.0])?;
    println!("{level} {}", run(&[[1.0; 3]; 3], &[1.0; 3], 0.5)?);
    Ok(())
}
//? hover let squ|ares => Elem<N>
//? hover let cou|nts => i32<N>
//? hover as El|em => Elem & Float
//? hover let mo|ved => f64<N>
//? hover start + sl|ope => fn(f64, f64<N>) -> f64<N>
//? hover damped(n|ow) => f64<3>
//? hover rate * st|ate => f64<3>
//? hover let dam|ped => fn(f64<3>) -> f64<3>
//? hover let la|yer => Affine<f64, 2>
//? hover system: Mat|rix => Real[Side, Side]
//? definition Wide::un|it => fn |unit
//? definition layer.ga|in => Held[Width], |gain
//? definition begin: Re|al[3] => type |Real
//? rename fn rms<El|em
//? rename Affine<He|ld
//? rename type Re|al
//? rename Field<Le|n>
//? rename rate * st|ate
//? rename damped(n|ow)
//? rename ra|te: Real
//? rename let dam|ped
//? rename euler<N>(sl|ope
//? complete rate * state; => rate * sta|; => state
