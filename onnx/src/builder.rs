//! The body of `forward` as it grows. The compiler gives the type of each new statement.

use crate::error::{Result, refusal, require};
use crate::file::{DType, Stored};
use crate::scalar::Scalar;
use crate::source::code::{RNG, Statement, joined, list, mentions};
use crate::source::names::{self, Names};
use crate::value::{MOST_KNOWN, Value};
use shapewise_compiler::{InferredType, infer_results};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

/// The most elements that are written in the source. More go to the file of weights.
const MOST_IN_LITERAL: usize = 16;
/// A computed number gets a variable once its text is longer than this.
const LONGEST_INLINE: usize = 48;

/// A field of the model.
pub struct Weight {
    pub name: String,
    pub stored: Stored,
    pub is_buffer: bool,
}

enum Variable {
    Tensor(DType, Rc<[Scalar]>),
    Size,
}

#[derive(Default)]
pub struct Builder {
    pub statements: Vec<Statement>,
    pub weights: Vec<Weight>,
    pub names: Names,
    field_names: Names,
    field_indices: HashMap<String, usize>,
    /// What is in scope. A weight's name starts with `self.`.
    variables: HashMap<Rc<str>, Variable>,
    /// What each expression has been bound to, so that none is written twice.
    computed: HashMap<String, Vec<Value>>,
    /// The variable that holds each size that is no plain polynomial, by its formula.
    formulas: HashMap<String, Rc<str>>,
    /// Pairs of sizes of which the first is 1 only if the second is. So the second never stretches
    /// the first.
    covers: HashSet<(String, String)>,
}

impl Builder {
    /// Adds `let name = code;`, or a tuple of names, and gives the tensors that it binds.
    pub fn bind_all(&mut self, hint: &str, code: String) -> Result<Vec<Value>> {
        let is_in_scope = |values: &&Vec<Value>| self.variables.contains_key(&values[0].code);
        if let Some(same) = self.computed.get(&code).filter(is_in_scope) {
            return Ok(same.clone());
        }
        let types = self.infer(&code, true).or_else(|exact| {
            // Sizes that have different names may yet be equal, which is then checked at run time.
            self.infer(&code, false).map_err(|_| exact)
        })?;
        let names: Vec<Rc<str>> = types.iter().map(|_| self.names.fresh(hint)).collect();
        let at = self.statements.len();
        self.statements.push(Statement::binding(names.clone(), code));
        let mut values = Vec::new();
        for (name, InferredType { element, sizes }) in names.iter().zip(types) {
            let dtype = DType::named(&element).ok_or_else(|| refusal!("it gives {element}"))?;
            let size = |(axis, text): (usize, String)| self.size_of(name, axis, text);
            let shape = sizes.into_iter().enumerate().map(size).collect();
            values.push(self.declare(name, dtype, shape));
        }
        let statement = &mut self.statements[at];
        statement.types = values.iter().map(Value::type_text).collect();
        if !mentions(&statement.code).any(|name| name == RNG) {
            self.computed.insert(statement.code.clone(), values.clone());
        }
        Ok(values)
    }

    pub fn bind(&mut self, hint: &str, code: String) -> Result<Value> {
        Ok(self.bind_all(hint, code)?.swap_remove(0))
    }

    /// Brings a tensor into scope.
    pub fn declare(&mut self, name: &str, dtype: DType, shape: Rc<[Scalar]>) -> Value {
        self.variables.insert(name.into(), Variable::Tensor(dtype, shape.clone()));
        Value::new(name, dtype, shape)
    }

    pub fn declare_size(&mut self, name: Rc<str>) -> Scalar {
        self.variables.insert(name.clone(), Variable::Size);
        Scalar::Size(name)
    }

    /// The size of an axis whose type has this text. One that an expression cannot spell gets a name.
    pub fn size_of(&mut self, tensor: &str, axis: usize, text: String) -> Scalar {
        match text.parse() {
            Ok(number) => Scalar::Int(number),
            Err(_) if !text.contains(['?', '/']) => Scalar::Size(text.into()),
            Err(_) => {
                let code = format!("shape({tensor})[{axis}]");
                self.named_size(if text == "?" { code.clone() } else { text }, code)
            }
        }
    }

    fn named_size(&mut self, formula: String, code: String) -> Scalar {
        let known = self.formulas.get(&formula).filter(|name| self.variables.contains_key(*name));
        if let Some(name) = known {
            return Scalar::Size(name.clone());
        }
        let name = self.names.fresh("n");
        self.formulas.insert(formula, name.clone());
        self.statements.push(Statement::binding(vec![name.clone()], code));
        self.declare_size(name)
    }

    /// Makes a number that cannot be negative fit to be the size of an axis.
    pub fn size(&mut self, number: Scalar) -> Scalar {
        match number {
            Scalar::Size(text) | Scalar::Signed(text) if text.contains(['(', '[', '/']) => {
                self.named_size(text.to_string(), text.to_string())
            }
            Scalar::Signed(text) => Scalar::Size(text),
            _ => number,
        }
    }

    /// The same number, with a short text.
    pub fn shortened(&mut self, number: Scalar) -> Result<Scalar> {
        Ok(match number {
            Scalar::Size(text) if text.len() > LONGEST_INLINE => {
                self.named_size(text.to_string(), text.to_string())
            }
            Scalar::Signed(text) if text.len() > LONGEST_INLINE => {
                Scalar::Signed(self.bind("i", text.to_string())?.code)
            }
            _ => number,
        })
    }

    /// Records that `larger` is 1 only if `smaller` is.
    pub fn note_cover(&mut self, larger: &Scalar, smaller: &Scalar) {
        self.covers.insert((larger.to_string(), smaller.to_string()));
    }

    /// The size that two axes broadcast to. Either may be 1 only at run time.
    pub fn broadcast_size(&mut self, a: &Scalar, b: &Scalar) -> Scalar {
        let covers = |a: &Scalar, b: &Scalar| {
            let is_noted = || self.covers.contains(&(a.to_string(), b.to_string()));
            a == b || b.is(1) || a.int().is_some_and(|size| size != 1) || is_noted()
        };
        if covers(a, b) || covers(b, a) {
            return if covers(a, b) { a.clone() } else { b.clone() };
        }
        let both = self.size(Scalar::Size(format!("select({a} == 1, {b}, {a})").into()));
        [a, b].into_iter().for_each(|part| self.note_cover(&both, part));
        both
    }

    /// A constant. A parameter or a large one becomes a field, which is dropped if nothing reads it.
    pub fn constant(&mut self, name: &str, stored: Stored, is_weight: bool) -> Result<Value> {
        require!(stored.sizes.len() <= 8, "a tensor has at most 8 axes");
        let (declared, dtype) = (stored.dtype, stored.dtype.computed());
        let half = declared.is_half().then_some(declared);
        let is_small = stored.sizes.iter().all(|&n| n <= MOST_KNOWN) && stored.len() <= MOST_KNOWN;
        let elements = is_small.then(|| stored.elements()).flatten();
        let known =
            elements.and_then(|all| ndarray::Array::from_shape_vec(&*stored.sizes, all).ok());
        // Exporters keep the numbers of formulas among the weights too.
        let is_number =
            stored.len() == 1 && (stored.sizes.is_empty() || !names::is_of_weight(name));
        let is_parameter = is_weight && declared.is_float() && !is_number;
        let is_literal = !is_parameter && stored.len() <= MOST_IN_LITERAL;
        if let Some(elements) = known.clone().filter(|_| is_literal) {
            return Ok(Value { half, ..Value::literal(dtype, elements) });
        }
        let field = self.field(name, stored);
        self.weights.last_mut().expect("it was just added").is_buffer =
            declared.is_float() && !is_parameter;
        let code = if half.is_some() { format!("{field} as f32") } else { field.to_string() };
        let known = known.map(Rc::new);
        Ok(Value { half, known, is_parameter, ..Value::new(&code, dtype, field.shape) })
    }

    /// Adds a field of narrow weights, which takes the place of the field `name`.
    pub fn quantised(&mut self, name: &str, stored: Stored) -> Value {
        self.field(&format!("{}_{}", name.trim_end_matches("_quantized"), stored.dtype), stored)
    }

    fn field(&mut self, name: &str, stored: Stored) -> Value {
        let name = self.field_names.fresh_field(name).to_string();
        let shape = stored.sizes.iter().map(|&n| Scalar::Int(n as i64)).collect();
        let value = self.declare(&format!("self.{name}"), stored.dtype, shape);
        self.field_indices.insert(format!("self.{name}"), self.weights.len());
        self.weights.push(Weight { name, stored, is_buffer: false });
        value
    }

    fn field_index(&self, value: &Value) -> Option<usize> {
        self.field_indices.get(mentions(&value.code).next()?).copied()
    }

    /// The name and the bytes of a value that is a field.
    pub fn stored(&self, value: &Value) -> Option<(String, Stored)> {
        self.field_index(value)
            .map(|at| (self.weights[at].name.clone(), self.weights[at].stored.clone()))
    }

    /// The elements of a constant of any size.
    pub fn floats(&self, value: &Value) -> Option<Vec<f64>> {
        value
            .floats()
            .or_else(|| self.stored(value)?.1.elements()?.iter().map(Scalar::float).collect())
    }

    /// Keeps a field from being trained.
    pub fn mark_buffer(&mut self, value: &Value) {
        if let Some(at) = self.field_index(value) {
            self.weights[at].is_buffer = true;
        }
    }

    /// Starts a nested block. What this gives must go to [`Self::close_block`].
    pub fn open_block(&mut self) -> Vec<Statement> {
        std::mem::take(&mut self.statements)
    }

    /// Ends a nested block, whose variables leave the scope, and gives its statements.
    pub fn close_block(&mut self, outer: Vec<Statement>) -> Vec<Statement> {
        let inner = std::mem::replace(&mut self.statements, outer);
        inner.iter().flat_map(|statement| &statement.names).for_each(|name| self.forget(name));
        inner
    }

    pub fn forget(&mut self, name: &str) {
        self.variables.remove(name);
    }

    /// The types of `code`, as the body of a function that takes each variable in it. Unless it
    /// `keeps_names`, each size is a `?` of its own.
    fn infer(&self, code: &str, keeps_names: bool) -> Result<Vec<InferredType>> {
        let (mut parameters, mut sizes) = (Vec::new(), BTreeSet::new());
        for name in BTreeSet::from_iter(mentions(code)) {
            match self.variables.get(name) {
                Some(Variable::Size) => _ = sizes.insert(name.to_owned()),
                Some(Variable::Tensor(dtype, shape)) => {
                    let spell = |size: &Scalar| match keeps_names || size.int().is_some() {
                        true => size.to_string(),
                        false => "?".into(),
                    };
                    let shape = list(shape.iter().map(spell));
                    sizes.extend(mentions(&shape).map(String::from));
                    parameters.push(format!("{name}: {dtype}{shape}"));
                }
                None if name == RNG => parameters.push(format!("{RNG}: &mut Rng")),
                None => {}
            }
        }
        let given = sizes.iter().map(|size| match keeps_names {
            true => format!("_{size}: dim<{size}>"),
            false => format!("{size}: usize"),
        });
        let parameters = joined(given.chain(parameters));
        let generics = if keeps_names { joined(&sizes) } else { String::new() };
        let function = format!("fn node<{generics}>({parameters}) -> _ {{ {code} }}");
        let types = infer_results(&function.replace("self.", "self__"))
            .map_err(|message| refusal!("{}", message.replace("self__", "").replace('\n', "; ")))?;
        require!(!types.is_empty(), "it has no outputs");
        Ok(types)
    }
}
