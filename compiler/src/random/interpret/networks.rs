//! The routines of quantised weights and of attention. A quantised tensor holds the floats that its
//! blocks stand for.

use super::element::rounded;
use super::primitives::rows;
use super::tensor::Tensor;
use super::{Interpreter, Outcome};
use crate::ir::{BLOCK, DType, MapFn, Number, Reduction};

/// Each block's codes times its scale, as GGUF defines them. `stored` may round the scale.
fn in_blocks(x: &Tensor, dtype: DType, stored: impl Fn(f32) -> f32) -> Vec<Number> {
    let floats: Vec<_> = x.data.iter().map(|x| x.as_f64() as f32).collect();
    let of_block = |block: &[f32]| {
        let peak = block.iter().fold(0f32, |peak, &x| if x.abs() > peak.abs() { x } else { peak });
        let scale = if dtype == DType::Q8 { peak.abs() / 127.0 } else { peak / -8.0 };
        let inverse = if scale == 0.0 { 0.0 } else { 1.0 / scale };
        let code = |x: f32| match dtype {
            DType::Q8 => (x * inverse).round(),
            _ => (x * inverse + 8.5).trunc().min(15.0) - 8.0,
        };
        let is_finite = block.iter().all(|x| x.is_finite()) && stored(scale).is_finite();
        let scale = if is_finite { stored(scale).into() } else { f64::NAN };
        block.iter().map(|&x| Number::float(f64::from(code(x)) * scale)).collect::<Vec<_>>()
    };
    floats.chunks(BLOCK as usize).flat_map(of_block).collect()
}

pub(super) fn quantised(x: &Tensor, dtype: DType) -> Vec<Number> {
    in_blocks(x, dtype, |scale| half::f16::from_f32(scale).to_f32())
}

impl Interpreter<'_> {
    pub(super) fn linear(&mut self, x: &Tensor, w: &Tensor) -> Outcome<Vec<Number>> {
        self.spend(x.shape.iter().chain(&w.shape[..1]))?;
        let data = match w.dtype {
            DType::BF16 => x.data.iter().map(|&x| rounded(x, DType::BF16)).collect(),
            _ => in_blocks(x, DType::Q8, |scale| scale),
        };
        let (tokens, weights) = (rows(&Tensor::new(x.dtype, &*x.shape, data)), rows(w));
        let pairs = tokens.iter().flat_map(|token| weights.iter().map(move |row| (token, row)));
        Ok(pairs.map(|(token, row)| self.dot(token, row)).collect())
    }

    /// `x` is the queries, the keys, the values, the mask, the bias and the scale.
    pub(super) fn attention(&mut self, x: &[&Tensor], is_causal: bool) -> Outcome<Vec<Number>> {
        let from_end = |x: &Tensor, axis: usize| x.shape[x.shape.len() - axis];
        let (queries, keys, width) = (from_end(x[0], 2), from_end(x[1], 2), from_end(x[2], 1));
        self.spend(x[0].shape.iter().chain([&keys]))?;
        let ([q, k, v], mut data) = ([0, 1, 2].map(|at| rows(x[at])), Vec::new());
        let scores = [&x[0].shape[..x[0].shape.len() - 1], &[keys]].concat();
        let [mask, bias] =
            [x[3], x[4]].map(|operand| operand.pick(&*scores, &operand.stretched(&scores)).data);
        for (at, query) in q.iter().enumerate() {
            let (first, hidden) =
                (at / queries * keys, if is_causal { queries - 1 - at % queries } else { 0 });
            let is_shown = |key: &usize| mask[at * keys + key] == Number::Bool(true);
            let seen: Vec<_> = (0..keys.saturating_sub(hidden)).filter(is_shown).collect();
            let score = |&key: &usize| {
                let product = self.dot(query, &k[first + key]);
                let scaled = self.map(MapFn::Mul, &[product, x[5].data[0]]);
                self.map(MapFn::Add, &[scaled, bias[at * keys + key]])
            };
            let scores: Vec<_> = seen.iter().map(score).collect();
            let shares = self.softmax(&scores);
            let column =
                |feature: usize| Vec::from_iter(seen.iter().map(|key| v[first + key][feature]));
            for values in (0..width).map(column) {
                data.push(self.dot(&shares, &values));
            }
        }
        Ok(data)
    }

    fn softmax(&mut self, scores: &[Number]) -> Vec<Number> {
        let peak = self.arithmetic.reduce(Reduction::Max, scores, DType::F32);
        if peak.as_f64() == f64::NEG_INFINITY {
            return vec![Number::float(0.0); scores.len()];
        }
        let shifted: Vec<_> = scores.iter().map(|&x| self.map(MapFn::Sub, &[x, peak])).collect();
        let weights: Vec<_> = shifted.iter().map(|&x| self.map(MapFn::Exp, &[x])).collect();
        let total = self.arithmetic.reduce(Reduction::Sum, &weights, DType::F32);
        weights.iter().map(|&weight| self.map(MapFn::Div, &[weight, total])).collect()
    }

    fn map(&mut self, function: MapFn, operands: &[Number]) -> Number {
        self.arithmetic.apply(function, operands, DType::F32)
    }

    fn dot(&mut self, a: &[Number], b: &[Number]) -> Number {
        self.arithmetic.dot(a.iter().zip(b).map(|(&a, &b)| [a, b]), DType::F32)
    }
}
