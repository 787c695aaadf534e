//! One node while it is lowered: its inputs and attributes.
//!
//! An input or an attribute that the lowering has not read is a refusal. So a feature that a later
//! opset adds to an operator cannot be ignored in silence.

use crate::error::{Fault, Result, quoted, refusal, require};
use crate::file::{DType, proto};
use crate::graph::Walker;
use crate::ops::{Lowering, for_each_choice_of_axes};
use crate::scalar::Scalar;
use crate::source::code::grouped;
use crate::source::names;
use crate::value::Value;
use std::cell::Cell;
use std::ops::RangeBounds;

/// A kernel, a stride or a count is at most this, so that a few of them multiply without overflow.
const GREATEST_COUNT: i64 = 1 << 20;

/// For [`Node::axes`] that are an attribute in every opset.
pub const NO_INPUT: usize = usize::MAX;

pub struct Node<'w, 'm> {
    pub walker: &'w mut Walker<'m>,
    pub proto: &'m proto::Node,
    pub opset: i64,
    /// What its variables are called.
    pub hint: String,
    pub inputs: Vec<(Option<Value>, Cell<bool>)>,
    attributes: Vec<(&'m str, &'m proto::Attribute, Cell<bool>)>,
}

impl<'w, 'm> Node<'w, 'm> {
    pub fn new(
        walker: &'w mut Walker<'m>,
        proto: &'m proto::Node,
        opset: i64,
        inputs: Vec<Option<Value>>,
        attributes: Vec<(&'m str, &'m proto::Attribute)>,
    ) -> Self {
        let inputs = inputs.into_iter().map(|input| (input, Cell::new(false))).collect();
        let attributes =
            attributes.into_iter().map(|(name, one)| (name, one, Cell::new(false))).collect();
        Self {
            walker,
            proto,
            opset,
            hint: names::of_results(&proto.name, &proto.operator),
            inputs,
            attributes,
        }
    }

    pub fn lower(mut self, lowering: &Lowering) -> Result<Vec<Value>> {
        let mut values = match lowering.apply(&mut self) {
            Err(Fault::UnknownAxes { input, rank, is_ordered }) => {
                for_each_choice_of_axes(&mut self, lowering, input, rank, is_ordered)?
            }
            values => values?,
        };
        if let Some((name, ..)) = self.attributes.iter().find(|(.., is_read)| !is_read.get()) {
            return Err(refusal!("the attribute {} is not supported", quoted(name)));
        }
        if let Some(at) =
            self.inputs.iter().position(|(input, is_read)| input.is_some() && !is_read.get())
        {
            return Err(refusal!("input {at} is not supported"));
        }
        if let Some(at) = (values.len()..self.proto.outputs.len()).find(|&at| self.wants(at)) {
            return Err(refusal!("output {at} is not supported"));
        }
        // But for a cast, an operator gives the float type that it is given.
        let mut floats =
            self.inputs.iter().flat_map(|(input, _)| input).filter(|input| input.dtype.is_float());
        if let Some(half) = floats
            .next()
            .and_then(|first| first.half)
            .filter(|_| !self.proto.operator.starts_with("Cast"))
        {
            values
                .iter_mut()
                .filter(|value| value.dtype == DType::F32)
                .for_each(|value| value.half = Some(half));
        }
        Ok(values)
    }

    pub fn is(&self, operator: &str) -> bool {
        self.proto.operator == operator
    }

    pub fn wants(&self, output: usize) -> bool {
        self.proto.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn optional(&self, at: usize) -> Option<Value> {
        let (value, is_read) = self.inputs.get(at)?;
        is_read.set(true);
        value.clone()
    }

    pub fn input(&self, at: usize) -> Result<Value> {
        self.optional(at).ok_or_else(|| refusal!("input {at} is missing"))
    }

    pub fn ranked(&self, at: usize, ranks: impl RangeBounds<usize>) -> Result<Value> {
        let value = self.input(at)?;
        require!(ranks.contains(&value.rank()), "input {at} may not have {} axes", value.rank());
        Ok(value)
    }

    /// The inputs from `first` on, of which there is at least one.
    pub fn all(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.inputs.len().max(first + 1)).map(|at| self.input(at)).collect()
    }

    pub fn attribute(&self, name: &str) -> Option<&'m proto::Attribute> {
        let (_, attribute, is_read) = self.attributes.iter().find(|(own, ..)| *own == name)?;
        is_read.set(true);
        Some(attribute)
    }

    /// Allows attributes that do not change the result.
    pub fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.attribute(name));
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.int)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name, 0) != 0
    }

    /// A positive attribute. A default of 0 means that it must be given.
    pub fn count(&self, name: &str, default: i64) -> Result<i64> {
        let count = self.int(name, default);
        require!(
            (1..=GREATEST_COUNT).contains(&count),
            "`{name}` must be from 1 to {GREATEST_COUNT}"
        );
        Ok(count)
    }

    /// `len` numbers of at least `least`, which is also their default.
    pub fn counts(&self, name: &str, len: usize, least: i64) -> Result<Vec<i64>> {
        let counts = self.ints(name).unwrap_or_else(|| vec![least; len]);
        let is_valid = counts.len() == len
            && counts.iter().all(|count| (least..=GREATEST_COUNT).contains(count));
        require!(is_valid, "`{name}` must be {len} numbers from {least} to {GREATEST_COUNT}");
        Ok(counts)
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    /// A float attribute, as a literal that takes the type of what it meets.
    pub fn float(&self, name: &str, default: f32) -> String {
        match self.attribute(name).map_or(default, |attribute| attribute.float) {
            number if number.is_finite() => grouped(&format!("{number:?}")),
            number => Value::scalar(DType::F32, Scalar::Float(number.into())).to_string(),
        }
    }

    /// A text attribute that is one of `choices`. The first is its default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let text = self.attribute(name).map_or(choices[0], |attribute| &attribute.text);
        let found = choices.iter().find(|&&choice| choice == text).copied();
        found.ok_or_else(|| refusal!("`{name}` may not be {}", quoted(text)))
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let code = self.attribute(name).map(|attribute| attribute.int).filter(|&code| code != 0);
        code.map(DType::from_onnx).transpose()
    }

    pub fn subgraph(&self, name: &str) -> Result<&'m proto::Graph> {
        self.attribute(name)
            .and_then(|one| one.graph.as_ref())
            .ok_or_else(|| refusal!("`{name}` is missing"))
    }

    pub fn axis(&self, name: &str, default: i64, rank: usize) -> Result<usize> {
        axis(self.int(name, default), rank)
    }

    /// Distinct axes that are an attribute in older opsets and an input in newer ones. Unless the list
    /// `is_ordered`, it is sorted.
    pub fn axes(&self, input: usize, rank: usize, is_ordered: bool) -> Result<Option<Vec<usize>>> {
        let numbers = match (self.ints("axes"), self.optional(input)) {
            (Some(numbers), _) => numbers,
            (None, None) => return Ok(None),
            (None, Some(value)) if value.shape.iter().any(|size| size.is(0)) => Vec::new(),
            (None, Some(value)) => {
                value.ints().ok_or(Fault::UnknownAxes { input, rank, is_ordered })?
            }
        };
        let axes: Vec<_> =
            numbers.into_iter().map(|number| axis(number, rank)).collect::<Result<_>>()?;
        let mut sorted = axes.clone();
        sorted.sort_unstable();
        require!(sorted.windows(2).all(|pair| pair[0] != pair[1]), "it names an axis twice");
        Ok(Some(if is_ordered { axes } else { sorted }))
    }

    /// Integers that are the attribute `name` in older opsets and an input in newer ones.
    pub fn numbers(&self, name: &str, input: usize) -> Result<Option<Vec<Scalar>>> {
        match self.ints(name) {
            Some(numbers) => Ok(Some(numbers.into_iter().map(Scalar::Int).collect())),
            None => self.optional(input).as_ref().map(entries).transpose(),
        }
    }

    /// The entries of an input, which is a vector of integers.
    pub fn entries(&self, input: usize) -> Result<Vec<Scalar>> {
        entries(&self.input(input)?)
    }

    /// The only entry of an input of integers.
    pub fn entry(&self, input: usize) -> Result<Scalar> {
        let [only] = &self.entries(input)?[..] else {
            return Err(refusal!("input {input} must be one number"));
        };
        Ok(only.clone())
    }
}

pub fn axis(number: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    require!((-rank..rank).contains(&number), "there is no axis {number} among {rank}");
    Ok(number.rem_euclid(rank) as usize)
}

/// The entries of a short vector, as integers.
pub fn entries(value: &Value) -> Result<Vec<Scalar>> {
    if let Some(known) = value.known.as_ref().filter(|_| !value.dtype.is_float()) {
        return Ok(known.iter().cloned().collect());
    }
    let cast = if value.dtype == DType::I64 { "" } else { " as i64" };
    match value.small_shape().as_deref() {
        Some([]) => Ok(vec![Scalar::Signed(format!("{value}{cast}").into())]),
        Some(&[len]) => {
            Ok((0..len).map(|at| Scalar::Signed(format!("{value}[{at}]{cast}").into())).collect())
        }
        _ => Err(refusal!(
            "a list of sizes or axes must have a known length, but one is {}",
            value.type_text()
        )),
    }
}
