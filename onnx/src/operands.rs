//! ONNX's rules for operands, in terms of Shapewise's stricter ones. Each adds nothing where the
//! sizes prove that it cannot apply.

use crate::error::{Result, refusal};
use crate::file::DType;
use crate::node::Node;
use crate::scalar::Scalar;
use crate::source::code::{joined, list};
use crate::value::Value;
use std::rc::Rc;

/// Binds the formatted expression to a new variable of the node, and gives its `Result<Value>`.
macro_rules! bind {
    ($node:expr, $($code:tt)*) => {{
        let code = format!($($code)*);
        $node.bind(code)
    }};
}
pub(crate) use bind;

impl Node<'_, '_> {
    pub fn bind(&mut self, code: String) -> Result<Value> {
        self.walker.builder.bind(&self.hint, code)
    }

    pub fn bind_all(&mut self, code: String) -> Result<Vec<Value>> {
        self.walker.builder.bind_all(&self.hint, code)
    }

    /// Names for the variables of a block that a lowering writes out itself.
    pub fn locals<const N: usize>(&mut self, hints: [&str; N]) -> [Rc<str>; N] {
        hints.map(|hint| self.walker.builder.names.fresh(hint))
    }

    /// See [`Builder::size`](crate::builder::Builder::size).
    pub fn size(&mut self, number: Scalar) -> Scalar {
        self.walker.builder.size(number)
    }

    pub fn cast(&mut self, x: &Value, dtype: DType) -> Result<Value> {
        match x.dtype {
            own if own == dtype => Ok(x.clone()),
            // A bare literal would take the narrow type at once, and might not fit it.
            DType::I64 if x.known.is_some() && !dtype.is_float() => {
                bind!(self, "{x} as i64 as {dtype}")
            }
            _ => bind!(self, "{x} as {dtype}"),
        }
    }

    /// `x` in another shape of as many elements.
    pub fn reshape(&mut self, x: &Value, shape: &[Scalar]) -> Result<Value> {
        if *x.shape == *shape {
            return Ok(x.clone());
        }
        let result = bind!(self, "reshape({x}, {})", list(shape))?;
        let sizes =
            Vec::from_iter(shape.iter().map(|size| Some(size).filter(|size| size.is_natural())));
        Ok(with_elements_of(self.with_sizes(&result, &sizes), x))
    }

    /// A new variable that has been given these sizes. The compiler may call a size that two names
    /// share by either of them.
    fn with_sizes(&mut self, x: &Value, sizes: &[Option<&Scalar>]) -> Value {
        let is_plain = |size: &&Scalar| !size.to_string().contains([' ', '(', '[']);
        let size =
            |(own, size): (&Scalar, &Option<&Scalar>)| size.filter(is_plain).unwrap_or(own).clone();
        self.walker.builder.declare(&x.code, x.dtype, x.shape.iter().zip(sizes).map(size).collect())
    }

    pub fn permute(&mut self, x: &Value, order: &[usize]) -> Result<Value> {
        if order.iter().copied().eq(0..x.rank()) {
            return Ok(x.clone());
        }
        let result = bind!(self, "transpose({x}, {})", list(order))?;
        Ok(result
            .folded(|_| Some(x.foldable()?.view().permuted_axes(order).iter().cloned().collect())))
    }

    /// Moves one axis, and keeps the order of the others.
    pub fn move_axis(&mut self, x: &Value, from: usize, to: usize) -> Result<Value> {
        let mut order = Vec::from_iter((0..x.rank()).filter(|&axis| axis != from));
        order.insert(to, from);
        self.permute(x, &order)
    }

    /// A scalar from a tensor of one element.
    pub fn only(&mut self, x: &Value) -> Result<Value> {
        self.reshape(x, &[])
    }

    /// A scalar or a vector, shaped to broadcast along one axis of a tensor of this rank.
    pub fn along(&mut self, x: &Value, axis: usize, rank: usize) -> Result<Value> {
        if x.shape.iter().all(|size| size.is(1)) {
            return self.only(x);
        }
        let size = |own| if own == axis { Scalar::product(&*x.shape) } else { Scalar::Int(1) };
        self.reshape(x, &Vec::from_iter((0..rank).map(size)))
    }

    /// `x[.., .., range]`, with the range on `axis`.
    pub fn sliced(&mut self, x: &Value, axis: usize, range: &str) -> Result<Value> {
        bind!(self, "{x}[{}]", joined(std::iter::repeat_n("..", axis).chain([range])))
    }

    /// `x`, whose axes must have these sizes. `None` leaves an axis as it is.
    pub fn agreeing(&mut self, x: &Value, sizes: &[Option<&Scalar>]) -> Result<Value> {
        let differs =
            |(own, size): (&Scalar, &Option<&Scalar>)| size.is_some_and(|size| size != own);
        if !x.shape.iter().zip(sizes).any(differs) {
            return Ok(x.clone());
        }
        let dims = list(sizes.iter().map(|size| size.map_or("?".into(), Scalar::to_string)));
        let checked = bind!(self, "set_shape({x}, {dims})")?;
        Ok(self.with_sizes(&checked, sizes))
    }

    /// The shape that some shapes broadcast to.
    pub fn broadcast_shape(&mut self, shapes: &[&[Scalar]]) -> Vec<Scalar> {
        let mut common =
            vec![Scalar::Int(1); shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
        for shape in shapes {
            for (common, size) in common.iter_mut().rev().zip(shape.iter().rev()) {
                *common = self.walker.builder.broadcast_size(common, size);
            }
        }
        common
    }

    /// `x`, with each size that is not statically 1 stretched to that of `shape`.
    pub fn stretched(&mut self, x: &Value, shape: &[Scalar]) -> Result<Value> {
        let missing = shape.len().checked_sub(x.rank());
        let missing =
            missing.ok_or_else(|| refusal!("{} has too many axes to broadcast", x.type_text()))?;
        let wanted =
            |(own, size): (&Scalar, &Scalar)| if own.is(1) { own.clone() } else { size.clone() };
        let dims = Vec::from_iter(x.shape.iter().zip(&shape[missing..]).map(wanted));
        if *dims == *x.shape {
            Ok(x.clone())
        } else {
            bind!(self, "broadcast_to({x}, {})", list(dims))
        }
    }

    /// Operands that Shapewise broadcasts as ONNX would these, but for their last `kept` axes.
    pub fn broadcast_leading(&mut self, operands: &[Value], kept: usize) -> Result<Vec<Value>> {
        let leading = |x: &Value| x.rank().saturating_sub(kept);
        let common =
            self.broadcast_shape(&Vec::from_iter(operands.iter().map(|x| &x.shape[..leading(x)])));
        let mut results = Vec::new();
        for x in operands {
            let mut result = self.stretched(x, &[&common, &x.shape[leading(x)..]].concat())?;
            // A first axis that meets a 1 looks like a mistake to the compiler, unless the ranks are equal.
            let meets_one = |other: &Value| {
                other.rank() > x.rank() && other.shape[other.rank() - x.rank()].is(1)
            };
            if leading(x) > 0 && operands.iter().any(meets_one) {
                let ones = vec![Scalar::Int(1); common.len() - leading(x)];
                result = self.reshape(&result, &[&ones, &*result.shape].concat())?;
            }
            results.push(result);
        }
        Ok(results)
    }

    pub fn broadcast<const N: usize>(&mut self, operands: [&Value; N]) -> Result<[Value; N]> {
        let results = self.broadcast_leading(&operands.map(Value::clone), 0)?;
        Ok(std::array::from_fn(|at| results[at].clone()))
    }

    /// `a operator b`, broadcast.
    pub fn binary(&mut self, a: &Value, operator: &str, b: &Value) -> Result<Value> {
        let [a, b] = self.broadcast([a, b])?;
        bind!(self, "{a} {operator} {b}")
    }

    /// `i64` ids, of which the negative ones have been counted from the end of an axis of `size`.
    pub fn wrapped(&mut self, ids: &Value, size: &Value) -> Result<Value> {
        if let (Some(known), Some(sizes)) = (ids.foldable(), size.foldable())
            && known.iter().all(|id| matches!(id, Scalar::Int(_) | Scalar::Size(_)))
            && let Some(sizes) = sizes.broadcast(known.shape())
        {
            let wrap = |id: &Scalar, size: &Scalar| {
                if id.is_natural() { id.clone() } else { size.clone() + id }
            };
            return Ok(Value::literal(
                DType::I64,
                ndarray::Zip::from(known).and(&sizes).map_collect(wrap),
            ));
        }
        let ids = self.cast(ids, DType::I64)?;
        bind!(self, "select({ids} < 0, {ids} + {size}, {ids})")
    }
}

/// `result`, which has the elements of `x` in their order, as a literal if those are known.
pub fn with_elements_of(result: Value, x: &Value) -> Value {
    result.folded(|_| Some(x.foldable()?.iter().cloned().collect()))
}

/// An `i64[]`.
pub fn integer(number: impl Into<Scalar>) -> Value {
    Value::scalar(DType::I64, number.into())
}
