//! A scalar interpreter of the checked IR, against which compiled programs are compared.
//!
//! It takes one step at a time, and panics on what the checker claims cannot happen: an index out
//! of range, or a tensor whose shape is not the one in its type.

mod element;
mod primitives;
mod tensor;

pub(super) use tensor::Tensor;

use crate::check::Checked;
use crate::ir::{DType, Instruction, ListOp, Number, Op, Region, Relation, Type, Value};
use crate::size::{Factor, Size, Symbol};
use element::Arithmetic;
use std::collections::HashMap;
use std::rc::Rc;

/// Why a run gave no results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    /// The compiled program must return an `Error`.
    Error,
    /// It took too much work, or its numbers grew too large to compare.
    GaveUp,
}

pub(super) type Outcome<T> = Result<T, Stop>;

#[derive(Clone)]
enum Datum {
    Tensor(Rc<Tensor>),
    List(Rc<Vec<Vec<Datum>>>),
}

impl Datum {
    fn tensor(&self) -> &Tensor {
        let Self::Tensor(tensor) = self else { panic!("a list is used as a tensor") };
        tensor
    }

    fn rows(&self) -> &[Vec<Datum>] {
        let Self::List(rows) = self else { panic!("a tensor is used as a list") };
        rows
    }

    fn integer(&self) -> i64 {
        element::integer(self.tensor().data[0]) as i64
    }

    fn is_true(&self) -> bool {
        self.tensor().data[0] == Number::Bool(true)
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Rc::new(tensor))
    }
}

fn scalar(value: i64) -> Datum {
    Tensor::ids([], [value]).into()
}

/// Values and symbols are unique within a block, and nothing recurses, so calls need no frames.
struct Interpreter<'a> {
    checked: &'a Checked,
    values: HashMap<Value, Datum>,
    symbols: HashMap<Symbol, i64>,
    arithmetic: Arithmetic,
    /// How many more elements may be computed.
    fuel: usize,
}

/// Calls the block's last function. With a seed for `noise`, inexact steps err by several roundings.
pub(super) fn interpret(
    checked: &Checked,
    arguments: &[Tensor],
    fuel: usize,
    noise: Option<u64>,
) -> Outcome<Vec<Tensor>> {
    let body = &checked.exported.last().unwrap().1.as_ref().unwrap().function.body;
    for (&parameter, argument) in body.parameters.iter().zip(arguments) {
        let ty = checked.program.graph.type_of(parameter);
        let mut sizes = ty.shape().iter().zip(&argument.shape);
        require(sizes.all(|(size, &found)| size.constant().is_none_or(|n| n == found as i64)))?;
    }
    let (values, symbols, arithmetic) = (HashMap::new(), HashMap::new(), Arithmetic::new(noise));
    let mut interpreter = Interpreter { checked, values, symbols, arithmetic, fuel };
    let results = interpreter.region(body, arguments.iter().map(|x| x.clone().into()).collect())?;
    Ok(results.iter().map(|result| result.tensor().clone()).collect())
}

fn require(holds: bool) -> Outcome<()> {
    holds.then_some(()).ok_or(Stop::Error)
}

impl Interpreter<'_> {
    fn size(&self, size: &Size) -> Outcome<i64> {
        let factor = |factor: &Factor| match factor {
            Factor::Symbol(symbol) => Ok(Some(self.symbols[symbol])),
            Factor::Quotient(a, b) => Ok(self.size(a)?.checked_div_euclid(self.size(b)?)),
            Factor::Product(a, b) => Ok(self.size(a)?.checked_mul(self.size(b)?)),
        };
        let mut total = Some(0i64);
        for term in size.terms() {
            let mut product = i64::try_from(term.coefficient).ok();
            for each in &term.factors {
                product = product.zip(factor(each)?).and_then(|(a, b)| a.checked_mul(b));
            }
            total = total.zip(product).and_then(|(a, b)| a.checked_add(b));
        }
        total.ok_or(Stop::GaveUp)
    }

    fn shape(&self, sizes: &[Size]) -> Outcome<Vec<usize>> {
        sizes.iter().map(|size| self.size(size)?.try_into().or(Err(Stop::Error))).collect()
    }

    /// Empty axes count as 1, so that a huge shape is given up on even if it holds nothing.
    fn spend<'s>(&mut self, sizes: impl IntoIterator<Item = &'s usize>) -> Outcome<()> {
        let work = sizes.into_iter().fold(1usize, |work, &size| work.saturating_mul(size.max(1)));
        self.fuel = self.fuel.checked_sub(work).ok_or(Stop::GaveUp)?;
        Ok(())
    }

    fn region(&mut self, region: &Region, arguments: Vec<Datum>) -> Outcome<Vec<Datum>> {
        assert_eq!(region.parameters.len(), arguments.len());
        self.values.extend(region.parameters.iter().copied().zip(arguments));
        for instruction in &region.instructions {
            self.spend(&[])?;
            let outputs = self.instruction(instruction)?;
            assert_eq!(instruction.outputs.len(), outputs.len(), "{:?}", instruction.op);
            self.values.extend(instruction.outputs.iter().copied().zip(outputs));
        }
        region.results.iter().map(|&result| self.read(result)).collect()
    }

    /// A value, once it is seen to have its type. By its first use, all its sizes are defined.
    fn read(&self, value: Value) -> Outcome<Datum> {
        let datum = self.values[&value].clone();
        if let Type::Tensor(dtype, sizes) = self.checked.program.graph.type_of(value) {
            let tensor = datum.tensor();
            assert_eq!(tensor.dtype, dtype);
            assert!(
                tensor.is_placeholder || tensor.shape == self.shape(&sizes)?,
                "a tensor of shape {:?} was inferred to be {:?}",
                tensor.shape,
                self.shape(&sizes)
            );
        }
        Ok(datum)
    }

    fn instruction(&mut self, instruction: &Instruction) -> Outcome<Vec<Datum>> {
        let Instruction { op, inputs, outputs, regions, .. } = instruction;
        if let Op::Measure(symbol, axis) = *op {
            self.symbols.insert(symbol, self.values[&inputs[0]].tensor().shape[axis] as i64);
            return Ok(Vec::new());
        }
        let inputs = inputs.iter().map(|&input| self.read(input)).collect::<Outcome<Vec<_>>>()?;
        let checked = self.checked;
        let output_type = || checked.program.graph.type_of(outputs[0]);
        match op {
            Op::Read(symbol) => _ = self.symbols.insert(*symbol, inputs[0].integer()),
            Op::Let(symbol, size) => _ = self.symbols.insert(*symbol, self.size(size)?),
            Op::Require(check) => {
                let (left, right) = (self.size(&check.left)?, self.size(&check.right)?);
                require(left == right || (check.relation == Relation::AtMost && left < right))?
            }
            Op::RequireShape(_, sizes) => self.spend(&self.shape(sizes)?)?,
            Op::RequireIds(limit) => {
                let valid = 0..i128::from(self.size(limit)?);
                let ids = &inputs[0].tensor().data;
                require(ids.iter().all(|&id| valid.contains(&element::integer(id))))?
            }
            Op::Alias => return Ok(inputs),
            Op::Surrogate => return Ok(inputs[..1].to_vec()),
            Op::SizeValue(size) => return Ok(vec![scalar(self.size(size)?)]),
            Op::Placeholder => return Ok(vec![self.placeholder(&output_type())?]),
            Op::If => return self.region(&regions[usize::from(!inputs[0].is_true())], Vec::new()),
            Op::Loop => return self.repeat(&regions[0], &inputs),
            Op::Call(callee, sizes) => {
                let callee = &checked.functions[callee.0];
                for (&name, size) in callee.sizes.iter().zip(sizes) {
                    self.symbols.insert(name, self.size(size)?);
                }
                return self.region(&callee.body, inputs);
            }
            Op::List(op) => return Ok(vec![list(op, &inputs)]),
            _ => {
                let tensors: Vec<_> = inputs.iter().map(Datum::tensor).collect();
                let results = self.primitive(op, &tensors, &output_type(), outputs.len())?;
                if results.iter().any(Tensor::is_near_overflow) {
                    return Err(Stop::GaveUp);
                }
                return Ok(results.into_iter().map(Datum::from).collect());
            }
        }
        Ok(Vec::new())
    }

    fn placeholder(&self, ty: &Type) -> Outcome<Datum> {
        let Type::Tensor(dtype, sizes) = ty else { return Ok(Datum::List(Rc::default())) };
        let zeros = Tensor::zeros(*dtype, self.shape(sizes)?);
        Ok(Tensor { is_placeholder: true, ..zeros }.into())
    }

    fn repeat(&mut self, body: &Region, inputs: &[Datum]) -> Outcome<Vec<Datum>> {
        let mut carried = inputs[2..].to_vec();
        for index in inputs[0].integer()..inputs[1].integer() {
            carried.insert(0, scalar(index));
            carried = self.region(body, carried)?;
            if !carried.remove(0).is_true() {
                break;
            }
        }
        Ok(carried)
    }
}

fn list(op: &ListOp, inputs: &[Datum]) -> Datum {
    let mut rows = inputs.first().map_or(Vec::new(), |list| list.rows().to_vec());
    let index = || inputs[1].integer() as usize;
    match op {
        ListOp::New => {}
        ListOp::Len => return scalar(rows.len() as i64),
        ListOp::Get(field) => return rows[index()][*field].clone(),
        ListOp::Push(_) => rows.push(inputs[1..].to_vec()),
        ListOp::Set(_) => rows[index()] = inputs[2..].to_vec(),
        ListOp::Vacate => rows[index()].clear(),
        _ => unimplemented!("no random program has {op:?}"),
    }
    Datum::List(Rc::new(rows))
}

/// How many roundings of `dtype` an inexact step may be off by, as a fraction of its result.
pub(super) fn relative_error(dtype: DType) -> f64 {
    8.0 * if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
