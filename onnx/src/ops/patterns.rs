//! Operations that an exporter has spelt out. Each is recognised at its last node, by looking back
//! at the nodes that made that one's inputs. Their statements are dropped if nothing else reads them.

use super::norm::spans_last_axis;
use crate::error::Result;
use crate::graph::Origin;
use crate::node::Node;
use crate::operands::bind;
use crate::source::code::list;
use crate::value::Value;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, SQRT_2};
use std::rc::Rc;

/// How far a product is taken apart into its factors.
const DEEPEST_PRODUCT: usize = 3;

pub fn recognise(n: &mut Node<'_, '_>) -> Result<Option<Value>> {
    let [(Some(a), _), (Some(b), _)] = &n.inputs[..] else { return Ok(None) };
    if !a.dtype.is_float() {
        return Ok(None);
    }
    let (a, b, past) = (a.clone(), b.clone(), Past(n));
    let (quantised, code) = match &*n.proto.operator {
        "Add" => (None, either([&a, &b], |scaled, bias| past.layer_norm(scaled, bias))),
        "Mul" => (
            either([&a, &b], |sums, scales| past.dynamic_product(sums, scales)),
            past.gelu(&a, &b).or_else(|| {
                either([&a, &b], |x, y| past.silu(x, y).or_else(|| past.rms_norm(x, y)))
            }),
        ),
        "MatMul" => (
            past.dequantised_product(&a, &b),
            past.attention(&a, &b).map(|found| found.code(n, &b)).transpose()?,
        ),
        _ => (None, None),
    };
    let code = quantised.map(|product| product.code(n)).transpose()?.flatten().or(code);
    let Some(code) = code else { return Ok(None) };
    n.all(0)?;
    n.bind(code).map(Some)
}

/// Tries both orders of the operands.
pub fn either<T>([a, b]: [&Value; 2], find: impl Fn(&Value, &Value) -> Option<T>) -> Option<T> {
    find(a, b).or_else(|| find(b, a))
}

pub fn is_same(a: &Value, b: &Value) -> bool {
    a.code == b.code
}

/// A constant that changes the shape of nothing that has an axis.
fn number(x: &Value) -> Option<f64> {
    x.constant().filter(|_| x.rank() <= 1)
}

/// Whether `x` is this constant, as far as an exporter rounds it.
fn is_number(x: &Value, wanted: f64) -> bool {
    number(x).is_some_and(|number| (number / wanted - 1.0).abs() < 2e-7)
}

/// What has been lowered before a node.
pub struct Past<'n, 'w, 'm>(&'n Node<'w, 'm>);

impl<'m> Past<'_, '_, 'm> {
    pub fn origin(&self, x: &Value, operator: &str) -> Option<&Rc<Origin<'m>>> {
        self.0.walker.origins.get(&x.code).filter(|origin| origin.operator == operator)
    }

    pub fn first(&self, x: &Value, operator: &str) -> Option<&Value> {
        self.origin(x, operator)?.inputs.first()
    }

    pub fn pair(&self, x: &Value, operator: &str) -> Option<[&Value; 2]> {
        let [a, b] = &self.origin(x, operator)?.inputs[..] else { return None };
        Some([a, b])
    }

    /// The `y` of `x = y + wanted` or `x = y * wanted`.
    fn without(&self, x: &Value, operator: &str, wanted: f64) -> Option<Value> {
        either(self.pair(x, operator)?, |y, other| is_number(other, wanted).then(|| y.clone()))
    }

    /// Adds the factors of `x` to `all`, but leaves `whole` as one.
    fn factors(&self, x: &Value, whole: Option<&Value>, depth: usize, all: &mut Vec<Value>) {
        match self
            .pair(x, "Mul")
            .filter(|_| depth > 0 && whole.is_none_or(|whole| !is_same(whole, x)))
        {
            Some(pair) => {
                pair.into_iter().for_each(|part| self.factors(part, whole, depth - 1, all))
            }
            None => all.push(x.clone()),
        }
    }

    /// Whether the product of `parts` is `coefficient` times `x` to this power, and of `other` if given.
    fn is_product(
        &self,
        parts: [&Value; 2],
        coefficient: f64,
        (x, power): (&Value, f64),
        other: Option<&Value>,
    ) -> bool {
        let mut all = Vec::new();
        parts.into_iter().for_each(|part| self.factors(part, Some(x), DEEPEST_PRODUCT, &mut all));
        let exponent = |factor: &Value| match self.pair(factor, "Pow") {
            _ if is_same(factor, x) => Some(1.0),
            Some([base, exponent]) if is_same(base, x) => number(exponent),
            _ => None,
        };
        let found: f64 = all.iter().filter_map(exponent).sum();
        all.retain(|factor| exponent(factor).is_none());
        let is_other = |factor: &Value| other.is_none_or(|other| is_same(factor, other));
        found == power
            && all.len() == 1 + usize::from(other.is_some())
            && all.iter().any(is_other)
            && all.iter().any(|factor| is_number(factor, coefficient))
    }

    fn gelu(&self, a: &Value, b: &Value) -> Option<String> {
        let mut factors = Vec::new();
        [a, b].into_iter().for_each(|part| self.factors(part, None, 1, &mut factors));
        factors.iter().find_map(|gate| {
            let curve = self.without(gate, "Add", 1.0)?;
            let (x, option) = if let Some(scaled) = self.first(&curve, "Erf") {
                let divided = self.pair(scaled, "Div").filter(|[_, root]| is_number(root, SQRT_2));
                (
                    divided
                        .map(|[x, _]| x.clone())
                        .or_else(|| self.without(scaled, "Mul", FRAC_1_SQRT_2))?,
                    "",
                )
            } else {
                let sum = self.without(self.first(&curve, "Tanh")?, "Mul", FRAC_2_PI.sqrt())?;
                let is_cubic = |x: &Value, term: &Value| {
                    Some(self.is_product(self.pair(term, "Mul")?, 0.044715, (x, 3.0), None))
                };
                (
                    either(self.pair(&sum, "Add")?, |x, term| {
                        is_cubic(x, term)?.then(|| x.clone())
                    })?,
                    ", approximate = true",
                )
            };
            (x.rank() > 0 && self.is_product([a, b], 0.5, (&x, 1.0), Some(gate)))
                .then(|| format!("gelu({x}{option})"))
        })
    }

    fn silu(&self, x: &Value, gate: &Value) -> Option<String> {
        is_same(self.first(gate, "Sigmoid")?, x).then(|| format!("silu({x})"))
    }

    /// The `x` of `mean = mean(x, -1, true)`.
    fn mean_of(&self, mean: &Value) -> Option<&Value> {
        let x = self.first(mean, "ReduceMean")?;
        let ((last, leading), (one, kept)) = (x.shape.split_last()?, mean.shape.split_last()?);
        (one.is(1) && !last.is(1) && leading == kept).then_some(x)
    }

    /// The `x` and the `eps` of `standard = x / sqrt(mean(square(x), -1, true) + eps)`.
    fn standardised(&self, standard: &Value) -> Option<(Value, String)> {
        let inverted = |x: &Value, inverse: &Value| {
            let divided = self
                .pair(inverse, "Div")
                .filter(|[one, _]| is_number(one, 1.0))
                .map(|[_, root]| root);
            Some([x.clone(), self.first(inverse, "Reciprocal").or(divided)?.clone()])
        };
        let divided = self.pair(standard, "Div").map(|pair| pair.map(Value::clone));
        let [x, root] = divided.or_else(|| either(self.pair(standard, "Mul")?, inverted))?;
        either(self.pair(self.first(&root, "Sqrt")?, "Add")?, |variance, eps| {
            let squares = self.mean_of(variance)?;
            let is_power = self
                .pair(squares, "Pow")
                .is_some_and(|[base, two]| is_same(base, &x) && is_number(two, 2.0));
            let is_square = is_power
                || self
                    .pair(squares, "Mul")
                    .is_some_and(|pair| pair.iter().all(|one| is_same(one, &x)));
            is_square.then_some((x.clone(), x.number(number(eps)?).to_string()))
        })
    }

    fn rms_norm(&self, standard: &Value, gain: &Value) -> Option<String> {
        let (x, eps) = self.standardised(standard)?;
        spans_last_axis(gain, &x).then(|| format!("rms_norm({x}, {gain}, {eps})"))
    }

    fn layer_norm(&self, scaled: &Value, bias: &Value) -> Option<String> {
        either(self.pair(scaled, "Mul")?, |standard, gain| {
            let (centred, eps) = self.standardised(standard)?;
            let [x, mean] = self.pair(&centred, "Sub")?;
            let fits = is_same(self.mean_of(mean)?, x)
                && spans_last_axis(gain, x)
                && spans_last_axis(bias, x);
            fits.then(|| format!("layer_norm({x}, {gain}, {bias}, {eps})"))
        })
    }

    /// `x` without a constant factor, and that factor.
    fn unscaled(&self, x: &Value) -> (Value, f64) {
        let divided = self.pair(x, "Div").and_then(|[x, by]| Some((x.clone(), 1.0 / number(by)?)));
        let multiplied = || either(self.pair(x, "Mul")?, |x, by| Some((x.clone(), number(by)?)));
        divided.or_else(multiplied).unwrap_or((x.clone(), 1.0))
    }

    fn attention(&self, weights: &Value, v: &Value) -> Option<Attention> {
        // PyTorch's exporter zeroes the rows that see no key, which `attention` does itself.
        let guarded = self.origin(weights, "Where").and_then(|origin| match &origin.inputs[..] {
            [is_nan, zero, kept]
                if zero.constant() == Some(0.0) && is_same(self.first(is_nan, "IsNaN")?, kept) =>
            {
                Some(kept)
            }
            _ => None,
        });
        let softmax = self.origin(guarded.unwrap_or(weights), "Softmax")?;
        let axis =
            softmax.attributes.iter().find(|(name, _)| *name == "axis").map(|(_, axis)| axis.int);
        let (scores, rank) = (softmax.inputs.first()?, weights.rank());
        let is_last = axis.map_or(self.0.opset >= 13, |axis| axis == -1 || axis == rank as i64 - 1);
        let product = |unbiased: &Value, bias: Option<&Value>| {
            let (product, scale) = self.unscaled(unbiased);
            let [(q, q_scale), (keys, key_scale)] =
                self.pair(&product, "MatMul")?.map(|x| self.unscaled(x));
            let has_leading =
                |x: &Value| x.rank() == rank && x.shape[..rank - 2] == scores.shape[..rank - 2];
            let fits = rank >= 3
                && [&q, &keys, v].into_iter().all(has_leading)
                && product.shape == scores.shape;
            let agrees = || {
                q.shape[rank - 1] == keys.shape[rank - 2]
                    && keys.shape[rank - 1] == v.shape[rank - 2]
            };
            let (scale, bias, scores) =
                (scale * q_scale * key_scale, bias.cloned(), scores.clone());
            (is_last && fits && agrees() && scale.is_finite()).then_some(Attention {
                q: q.clone(),
                keys: keys.clone(),
                scale,
                bias,
                scores,
            })
        };
        product(scores, None).or_else(|| {
            either(self.pair(scores, "Add")?, |unbiased, bias| product(unbiased, Some(bias)))
        })
    }
}

struct Attention {
    q: Value,
    /// Transposed.
    keys: Value,
    scale: f64,
    bias: Option<Value>,
    scores: Value,
}

impl Attention {
    fn code(self, n: &mut Node<'_, '_>, v: &Value) -> Result<String> {
        let Self { q, keys, scale, bias, scores } = self;
        let rank = q.rank();
        let transposed = Past(n).origin(&keys, "Transpose").and_then(|origin| {
            let (_, order) = origin.attributes.iter().find(|(name, _)| *name == "perm")?;
            Some((
                origin.inputs[0].clone(),
                Vec::from_iter(order.ints.iter().map(|axis| axis.rem_euclid(rank as i64) as usize)),
            ))
        });
        let (source, mut order) = transposed.unwrap_or((keys, (0..rank).collect()));
        order.swap(rank - 2, rank - 1);
        let mut options = String::new();
        if let Some(bias) = bias {
            let bias = n.stretched(&bias, &scores.shape)?;
            let bias = if bias.rank() < rank {
                bind!(n, "broadcast_to({bias}, {})", list(&*scores.shape))?
            } else {
                bias
            };
            options += &format!(", bias = {bias}");
        }
        if q.shape[rank - 1].float().is_none_or(|depth| (scale * depth.sqrt() - 1.0).abs() > 1e-6) {
            options += &format!(", scale = {}", q.number(scale));
        }
        Ok(format!("attention({q}, {}, {v}{options})", n.permute(&source, &order)?))
    }
}
