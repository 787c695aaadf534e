shapewise::graph! {
    pub fn unused(x: f32[3], w: f32[3]) -> f32[3] {
        grad(sum(x * x), w)
    }
}

shapewise::graph! {
    pub fn rounded(x: f32[3]) -> f32[3] {
        grad(sum(square(round(x * 4.0))), x)
    }
}

shapewise::graph! {
    pub fn accuracy(logits: f32[4, 3], labels: i64[4]) -> f32[4, 3] {
        grad(mean((argmax(logits, 1) == labels) as f32), logits)
    }
}

shapewise::graph! {
    pub fn stopped(x: f32[3]) -> f32[3] {
        grad(sum(stop_gradient(x)), x)
    }
}

shapewise::graph! {
    pub fn one_part(x: f32[3], y: f32[3]) -> (f32[3], f32[3]) {
        grad(sum(x * (y as i32) as f32), (x, y))
    }
}

shapewise::graph! {
    pub fn no_rule(rng: &mut Rng, alpha: f32) -> f32 {
        grad(alpha + sum(random_gamma(rng, [3], alpha)), alpha)
    }
}

shapewise::graph! {
    pub fn earlier_passes(w: f32[3]) -> f32[3] {
        let (mut h, mut total) = (w, w);
        for _ in 0..3 {
            h = h * w;
            total += grad(sum(h), w);
        }
        total
    }
}

shapewise::graph! {
    pub struct Cell { weight: f32[2], state: f32[2] }

    pub fn changed_list(mut cells: Vec<Cell>, mut h: f32[2]) -> (Vec<Cell>, f32[2]) {
        for cell in &mut cells {
            h = h * cell.weight + cell.state;
            cell.state = h;
        }
        grad(sum(h), (cells, h))
    }
}

shapewise::graph! {
    pub struct Tuned { #[frozen] base: f32[2], shift: f32[2] }

    pub fn frozen(model: &Tuned) -> f32[2] {
        grad(sum(model.base + model.shift), model.base)
    }
}

fn main() {}
