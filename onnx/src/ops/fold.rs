//! Elementwise operators on elements that are known while importing. This is what turns a chain of
//! `Shape`, `Gather` and arithmetic into sizes.

use crate::error::Result;
use crate::file::DType;
use crate::node::Node;
use crate::scalar::Scalar::{self, Float, Int, Signed, Size};
use crate::value::Value;

/// `result`, as a literal if the node's inputs are known and `apply` gives each element.
pub fn elementwise(
    n: &mut Node<'_, '_>,
    inputs: &[Value],
    result: Value,
    apply: impl Fn(&[Scalar]) -> Option<Scalar>,
) -> Result<Value> {
    let dtype = result.dtype;
    let elements = |sizes: Vec<usize>| {
        let spread =
            |x: &Value| Some(Vec::from_iter(x.foldable()?.broadcast(&*sizes)?.iter().cloned()));
        let operands: Vec<_> = inputs.iter().map(spread).collect::<Option<_>>()?;
        let at = |index: usize| Vec::from_iter(operands.iter().map(|all| all[index].clone()));
        (0..sizes.iter().product())
            .map(|index| converted(&apply(&at(index))?, dtype))
            .collect::<Option<Vec<_>>>()
    };
    let Some(elements) = result.small_shape().and_then(elements) else { return Ok(result) };
    let short = elements
        .into_iter()
        .map(|element| n.walker.builder.shortened(element))
        .collect::<Result<_>>()?;
    Ok(result.folded(|_| Some(short)))
}

/// `None` where the cast is left to run time.
fn converted(element: &Scalar, dtype: DType) -> Option<Scalar> {
    Some(match (element, dtype) {
        (_, DType::Bool) => Int((element.float()? != 0.0).into()),
        (&Int(number), DType::F32) => Float((number as f32).into()),
        (_, DType::F32) => Float((element.float()? as f32).into()),
        (_, DType::F64) => Float(element.float()?),
        (&Float(number), DType::I64) => Int(number as i64),
        (&Float(number), DType::I32) => Int((number as i32).into()),
        (&Int(number), DType::I32) => Int((number as i32).into()),
        // TensorFlow's exporter passes shapes through `i32`, which any size is taken to fit.
        (_, DType::I64 | DType::I32) => element.clone(),
        _ => return None,
    })
}

/// One element of the result of an operator.
pub fn operator(name: &str, operands: &[Scalar]) -> Option<Scalar> {
    let truth = |holds: bool| Int(holds.into());
    Some(match (name, operands) {
        ("Where", [Int(condition), a, b]) => if *condition != 0 { a } else { b }.clone(),
        ("Not", [Int(a)]) => truth(*a == 0),
        ("And", [Int(a), Int(b)]) => Int(a & b),
        ("Or", [Int(a), Int(b)]) => Int(a | b),
        ("Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual", [a, b]) => {
            let order = match (a, b) {
                (Int(a), Int(b)) => a.cmp(b),
                (Float(a), Float(b)) => a.partial_cmp(b)?,
                (Size(_), Int(..0)) => 1.cmp(&0),
                (Int(..0), Size(_)) => 0.cmp(&1),
                _ => (a == b).then_some(0.cmp(&0))?,
            };
            let accepted = ["Less", "Equal", "Greater"][(order as i8 + 1) as usize];
            truth(name.contains(accepted))
        }
        (_, &[Float(a)]) => Float(match name {
            "Ceil" => a.ceil(),
            "Floor" => a.floor(),
            "Neg" => -a,
            "Reciprocal" => 1.0 / a,
            "Sqrt" => a.sqrt(),
            _ => return None,
        }),
        (_, &[Float(a), Float(b)]) => Float(match name {
            "Add" => a + b,
            "Sub" => a - b,
            "Mul" => a * b,
            "Div" => a / b,
            _ => return None,
        }),
        ("Neg", [a]) => Int(0) - a,
        ("Add", [a, b]) => a.clone() + b,
        ("Sub", [a, b]) => a.clone() - b,
        ("Mul", [a, b]) => a.clone() * b,
        ("Div", [Int(a), Int(b)]) => Int(a.checked_div(*b)?),
        ("Div", [a, Int(1)]) => a.clone(),
        ("Div", [a @ (Int(_) | Size(_) | Signed(_)), b]) => Scalar::computed(
            format!("{} / {}", a.operand(), b.operand()),
            a.is_natural() && b.is_natural(),
        ),
        ("Mod", &[Int(a @ 0..), Int(b @ 1..)]) => Int(a % b),
        ("Min", [a, b]) => a.min(b),
        ("Max", [a, b]) => a.max(b),
        _ => return None,
    })
}
