//! A scalar interpreter of the checked IR, against which compiled programs are compared.
//!
//! It takes one step at a time, and panics on what the checker claims cannot happen: an index out
//! of range, or a tensor whose shape is not the one in its type.

mod element;
mod kinks;
mod networks;
mod primitives;
mod tensor;

pub(super) use tensor::Tensor;

use crate::check::Checked;
use crate::ir::{
    DType, ErrorKind, Instruction, ListOp, MapFn, Number, Op, Region, Relation, Type, Value,
};
use crate::size::{Factor, Size, Symbol};
use element::Arithmetic;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;

/// Why a run gave no results.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    /// The compiled program must return an `Error` of this kind.
    Error(ErrorKind),
    /// It took too much work, or its numbers grew too large to compare.
    GaveUp,
}

pub(super) type Outcome<T> = Result<T, Stop>;

/// Beyond this size, a float would round away too much of the step of a finite difference.
const LARGEST_TO_PERTURB: f64 = 1e5;

#[derive(Clone, Copy, Default)]
pub(super) struct Settings<'a> {
    /// How many elements may be computed.
    pub fuel: usize,
    /// With a seed, inexact steps err by several roundings.
    pub noise: Option<u64>,
    /// For finite differences: all floats keep the digits of an `f64`, and kinks are watched.
    pub is_wide: bool,
    /// The `stopped` of an earlier run, which `stop_gradient` gives in place of its argument.
    pub held: Option<&'a [Tensor]>,
}

/// What happened in one run.
pub(super) struct Trace {
    /// The function's results, and then its `&mut` arguments.
    pub results: Outcome<Vec<Tensor>>,
    /// After an error, the kinds of the checks on sizes that were still to come. Compiled code makes
    /// such checks early, so one of them may fail first.
    pub pending: Vec<ErrorKind>,
    /// What each call of `stop_gradient` gave, in order.
    pub stopped: Vec<Tensor>,
    /// A hash of the side taken at each kink. Wide runs that share it lie on one smooth piece.
    pub piece: u64,
}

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
    /// Its fuel is what is left.
    settings: Settings<'a>,
    pending: Vec<ErrorKind>,
    stopped: Vec<Tensor>,
    piece: DefaultHasher,
}

/// Calls the block's last function.
pub(super) fn interpret(checked: &Checked, arguments: &[Tensor], settings: Settings) -> Trace {
    let (values, symbols, pending, stopped, piece) = Default::default();
    let arithmetic = Arithmetic::new(settings.noise, settings.is_wide);
    let mut interpreter =
        Interpreter { checked, values, symbols, arithmetic, settings, pending, stopped, piece };
    let results = interpreter.enter(arguments);
    let Interpreter { pending, stopped, piece, .. } = interpreter;
    Trace { results, pending, stopped, piece: piece.finish() }
}

fn require(holds: bool, kind: ErrorKind) -> Outcome<()> {
    holds.then_some(()).ok_or(Stop::Error(kind))
}

impl Interpreter<'_> {
    fn enter(&mut self, arguments: &[Tensor]) -> Outcome<Vec<Tensor>> {
        let body = &self.checked.exported.last().unwrap().variants[0].entry.function.body;
        for (&parameter, argument) in body.parameters.iter().zip(arguments) {
            let ty = self.checked.program.graph.type_of(parameter);
            for (size, &found) in ty.shape().iter().zip(&argument.shape) {
                require(size.constant().is_none_or(|n| n == found as i64), ErrorKind::Shape)?;
            }
        }
        let results = self.region(body, arguments.iter().map(|x| x.clone().into()).collect())?;
        Ok(results.iter().map(|result| result.tensor().clone()).collect())
    }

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
        let negative = Stop::Error(ErrorKind::Shape);
        sizes.iter().map(|size| self.size(size)?.try_into().or(Err(negative))).collect()
    }

    /// Empty axes count as 1, so that a huge shape is given up on even if it holds nothing.
    fn spend<'s>(&mut self, sizes: impl IntoIterator<Item = &'s usize>) -> Outcome<()> {
        let work = sizes.into_iter().fold(1usize, |work, &size| work.saturating_mul(size.max(1)));
        self.settings.fuel = self.settings.fuel.checked_sub(work).ok_or(Stop::GaveUp)?;
        Ok(())
    }

    fn region(&mut self, region: &Region, arguments: Vec<Datum>) -> Outcome<Vec<Datum>> {
        assert_eq!(region.parameters.len(), arguments.len());
        self.values.extend(region.parameters.iter().copied().zip(arguments));
        for (position, instruction) in region.instructions.iter().enumerate() {
            self.spend(&[])?;
            let outputs = self.instruction(instruction).inspect_err(|_| {
                // A loop's later passes are still to come.
                let next = position + usize::from(!matches!(instruction.op, Op::Loop));
                self.note_pending(&region.instructions[next..])
            })?;
            assert_eq!(instruction.outputs.len(), outputs.len(), "{:?}", instruction.op);
            self.values.extend(instruction.outputs.iter().copied().zip(outputs));
        }
        region.results.iter().map(|&result| self.read(result)).collect()
    }

    fn note_pending(&mut self, instructions: &[Instruction]) {
        for Instruction { op, regions, .. } in instructions {
            match op {
                Op::Require(check) => self.pending.push(check.kind),
                Op::RequireShape(..) => self.pending.push(ErrorKind::Shape),
                Op::Call(callee, _) => {
                    self.note_pending(&self.checked.functions[callee.0].body.instructions)
                }
                _ => regions.iter().for_each(|region| self.note_pending(&region.instructions)),
            }
        }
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
        let Instruction { op, inputs, outputs, regions, site } = instruction;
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
                let holds = match check.relation {
                    Relation::Equal => left == right,
                    Relation::AtMost => left <= right,
                    Relation::IndexBelow => (0..right).contains(&left),
                };
                require(holds, check.kind)?
            }
            Op::RequireShape(_, sizes) => self.spend(&self.shape(sizes)?)?,
            Op::RequireIds(limit) => {
                let valid = 0..i128::from(self.size(limit)?);
                let ids = &inputs[0].tensor().data;
                require(
                    ids.iter().all(|&id| valid.contains(&element::integer(id))),
                    ErrorKind::Index,
                )?
            }
            Op::Print(..) | Op::BeginCheckpoint | Op::EndCheckpoint => {}
            Op::Attention(_) => return self.region(&regions[0], Vec::new()),
            Op::Fail(kind, _) => return Err(Stop::Error(*kind)),
            Op::Alias => return Ok(inputs),
            Op::Map(MapFn::Detach) | Op::List(ListOp::Detach)
                if site.operation == "stop_gradient" =>
            {
                return Ok(vec![self.stop_gradient(&inputs[0])?]);
            }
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
                if self.settings.is_wide {
                    if !results.iter().all(|result| result.is_within(LARGEST_TO_PERTURB)) {
                        return Err(Stop::GaveUp);
                    }
                    kinks::note_sides(&mut self.piece, op, &tensors, &results[0]);
                }
                return Ok(results.into_iter().map(Datum::from).collect());
            }
        }
        Ok(Vec::new())
    }

    fn stop_gradient(&mut self, x: &Datum) -> Outcome<Datum> {
        let x = match x {
            Datum::Tensor(x) => &**x,
            Datum::List(rows) => {
                let mut row = |row: &Vec<_>| row.iter().map(|x| self.stop_gradient(x)).collect();
                return Ok(Datum::List(Rc::new(
                    rows.iter().map(&mut row).collect::<Outcome<_>>()?,
                )));
            }
        };
        let given = self.settings.held.map_or(Some(x), |held| held.get(self.stopped.len()));
        // Another shape means that this run has taken another path than the earlier one.
        let given = given.filter(|given| (given.dtype, &given.shape) == (x.dtype, &x.shape));
        let given = given.ok_or(Stop::GaveUp)?;
        self.stopped.push(given.clone());
        Ok(given.clone().into())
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
