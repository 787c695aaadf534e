//! Operators and casts.

use crate::check::advice::{advise_on_domain, code};
use crate::check::checker::Checker;
use crate::check::types::quantised::explain_quantised;
use crate::check::values::literal::Literal;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::{Diagnostic, Loc, Result, listed};
use crate::ir::{DType, MapFn, Node, Number, message};
use crate::parse::ast::{Expr, ExprKind, Name, Operator};
use crate::size::Size;

/// The element types that an operation takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Domain {
    Floats,
    Integers,
    Numbers,
    Bools,
    /// Integers and `bool`.
    Bits,
    /// Numbers and `bool`.
    Ordered,
    Any,
}

impl Domain {
    /// The type that bare integers take.
    pub fn fallback(self) -> DType {
        if self == Self::Floats { DType::F32 } else { DType::I64 }
    }

    pub fn of(function: MapFn) -> Self {
        use MapFn::*;
        match function {
            Not | And | Or | Xor => Self::Bits,
            Eq | Ne | Lt | Le | Gt | Ge | Minimum | Maximum => Self::Ordered,
            Neg | Abs | Sign | Add | Sub | Mul | Div | Rem | FloorDiv | FloorMod | Pow => {
                Self::Numbers
            }
            Cast(_) | Detach | Select => Self::Any,
            _ => Self::Floats,
        }
    }
}

impl<'g> Checker<'g> {
    pub(crate) fn require_domain(&self, x: Node<'g>, domain: Domain) -> Result<Node<'g>> {
        let dtype = x.dtype();
        let (float, integer, bool) = (dtype.is_float(), dtype.is_integer(), dtype == DType::Bool);
        let label = self.label(x);
        let (fits, wanted) = match domain {
            Domain::Floats => (float, "f32 or f64"),
            Domain::Integers => (integer, "integers"),
            Domain::Numbers => (float || integer, "numbers"),
            Domain::Bools => (bool, "bool"),
            Domain::Bits => (integer || bool, "bool or integers"),
            Domain::Ordered => (float || integer || bool, "numbers"),
            Domain::Any => return Ok(x),
        };
        if fits {
            return Ok(x);
        }
        let error = self.error(format!("needs {label} to hold {wanted}, but it holds {dtype}"));
        if dtype.is_quantised() {
            return Err(explain_quantised(error, dtype));
        }
        let storage = if dtype.is_half() {
            format!("{dtype} is for storage and casts only")
        } else {
            String::new()
        };
        Err(error.note(storage).help(advise_on_domain(&self.operation(), &label, x, domain)))
    }

    /// Runs one operation. Its errors go on to say what its operands are.
    pub(crate) fn operate(
        &mut self,
        operands: &[Argument<'g>],
        work: impl FnOnce(&mut Self) -> Result<Val<'g>>,
    ) -> Result<Val<'g>> {
        self.graph.take_highest_rank();
        let value = work(self).and_then(|value| {
            self.require_possible_rank(self.graph.take_highest_rank()).map(|()| value)
        });
        value.map_err(|error| self.describe(error, operands))
    }

    fn describe(&self, error: Diagnostic, operands: &[Argument<'g>]) -> Diagnostic {
        const MOST_DESCRIBED: usize = 4;
        let with_elements = operands.iter().flat_map(|operand| {
            let elements = operand.value.elements().unwrap_or_default().iter().enumerate();
            [operand.clone()].into_iter().chain(elements.map(|(i, part)| operand.part(part, i)))
        });
        let has_sizes = |argument: &Argument| match &argument.value {
            Val::Tensor(node) => node.rank() > 0,
            Val::Struct(_, arguments, _) => !arguments.is_empty(),
            _ => false,
        };
        let mut lines = Vec::new();
        for argument in with_elements.filter(has_sizes).take(MOST_DESCRIBED) {
            let line = format!("{} is {}", argument.label, self.show(&argument.value));
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        error.lead_note(listed(lines))
    }

    /// A function of each element, with all of its checks.
    pub(crate) fn apply(&mut self, function: MapFn, operands: &[Argument<'g>]) -> Result<Val<'g>> {
        let literals = operands.iter().map(|operand| match &operand.value {
            Val::Literal(literal) => Some(literal),
            _ => None,
        });
        if let Some(literals) = literals.collect::<Option<Vec<_>>>()
            && let Some(folded) = Literal::fold(function, &literals, self.loc)?
        {
            return Ok(Val::Literal(folded));
        }
        let domain = Domain::of(function);
        let nodes = self.alike(operands, domain.fallback())?;
        self.require_domain(nodes[0], domain)?;
        let shape = self.elementwise(&nodes)?;
        if let [_, right] = nodes[..]
            && right.dtype().is_integer()
        {
            match function {
                MapFn::Div | MapFn::Rem | MapFn::FloorDiv | MapFn::FloorMod => {
                    self.require_operand(
                        right,
                        MapFn::Ne,
                        &shape,
                        "cannot divide an integer by zero",
                    )?;
                }
                MapFn::Pow => self.require_operand(
                    right,
                    MapFn::Ge,
                    &shape,
                    "cannot raise an integer to a negative power",
                )?,
                _ => {}
            }
        }
        Ok(self.graph.map(function, &nodes).into())
    }

    /// Requires each element of `x` to compare so with 0, unless the result of this shape is empty.
    pub(crate) fn require_operand(
        &mut self,
        x: Node<'g>,
        relation: MapFn,
        shape: &[Size],
        complaint: &str,
    ) -> Result<()> {
        match x.number().and_then(|number| relation.fold(None, &[number, Number::Integer(0)])) {
            Some(Number::Bool(true)) => {}
            Some(_) => return Err(self.error(complaint)),
            None => {
                let is_used = self.graph.size_value(Size::product(shape)).binary(MapFn::Ne, 0.0);
                self.forbid((!x.binary(relation, 0.0)).any() & is_used, message![complaint]);
            }
        }
        Ok(())
    }

    pub(crate) fn unary(
        &mut self,
        function: MapFn,
        operand: &'g Expr,
        loc: Loc,
    ) -> Result<Val<'g>> {
        // `-128i8` is in range, though `128i8` is not.
        if let (MapFn::Neg, ExprKind::Number(Number::Integer(n), Some(dtype))) =
            (function, &operand.kind)
        {
            self.blame(loc, format!("-{n}{dtype}"));
            return Ok(self
                .graph
                .number(*dtype, self.literal_as(&Number::Integer(-n).into(), *dtype, loc)?)
                .into());
        }
        let operands = [self.evaluate(operand, "its operand")?];
        self.blame(loc, if function == MapFn::Neg { "-" } else { "!" });
        self.operate(&operands, |this| this.apply(function, &operands))
    }

    pub(crate) fn chain(
        &mut self,
        first: &'g Expr,
        rest: &'g [(Operator, Expr)],
    ) -> Result<Val<'g>> {
        let mut left = self.evaluate(first, "the left side")?;
        for (operator, right) in rest {
            let value = match operator.text {
                "&&" | "||" => self.short_circuit(&left, operator, right)?,
                _ => {
                    let right = self.evaluate(right, "the right side")?;
                    self.binary(operator, left.clone(), right)?
                }
            };
            left = self.argument(value, "the left side".into(), first.loc.to(right.loc));
        }
        Ok(left.value)
    }

    pub(crate) fn binary(
        &mut self,
        operator: &Operator,
        left: Argument<'g>,
        right: Argument<'g>,
    ) -> Result<Val<'g>> {
        self.blame(operator.loc, operator.text);
        let operands = [left, right];
        self.operate(&operands, |this| match operator.is_shift() {
            true => this.shift(operator.function, &operands),
            false => this.apply(operator.function, &operands),
        })
    }

    fn short_circuit(
        &mut self,
        left: &Argument<'g>,
        operator: &Operator,
        right: &'g Expr,
    ) -> Result<Val<'g>> {
        let is_or = operator.function == MapFn::Or;
        let condition = |this: &mut Self, side: &Argument<'g>| {
            this.blame(operator.loc, operator.text);
            // On integers `&` works bit by bit, and it binds more tightly than a comparison.
            this.condition(side).map_err(|error| match side.value.dtype() {
                Some(DType::Bool) => error.help(format!(
                    "for each element, write `{}`, with each side in parentheses",
                    &operator.text[1..]
                )),
                _ => error,
            })
        };
        let left = condition(self, left)?;
        let otherwise = |this: &mut Self| {
            let right = this.evaluate(right, "the right side")?;
            condition(this, &right).map(Val::Tensor)
        };
        let decided = if is_or { left } else { !left };
        self.branch(decided, operator.loc, |_| Ok(Number::Bool(is_or).into()), otherwise)
    }

    pub(crate) fn condition(&mut self, argument: &Argument<'g>) -> Result<Node<'g>> {
        let node = self.tensor(argument)?;
        if node.rank() == 0 && node.dtype() == DType::Bool {
            return Ok(node);
        }
        let error = self.error_at(
            argument.loc,
            format!(
                "needs {} to be one bool, but it is {}",
                argument.label,
                self.show(&node.into())
            ),
        );
        Err(match node.dtype() {
            DType::Bool => error.help(
                "reduce it with `any` or `all`, or choose by element with `select(condition, a, b)`",
            ),
            _ => error.help(format!("compare it, as in `{} != 0`", code(&argument.label))),
        })
    }

    pub(crate) fn cast(&mut self, operand: &'g Expr, target: &Name) -> Result<Val<'g>> {
        let operand = self.evaluate(operand, "its operand")?;
        let dtype = match (
            &*target.text,
            self.scope.mention(&target.text).map(|slot| self.scope.get(slot)),
        ) {
            ("usize", _) => DType::I64,
            (_, Some(Val::DType(dtype))) => dtype,
            _ => self.element_type(target)?,
        };
        self.blame(target.loc, "as");
        // A bare literal keeps all its digits until the cast.
        let widest = if operand.value.has_float_literal() { DType::F64 } else { DType::I64 };
        let source = if dtype.is_integer() && widest == DType::I64 { dtype } else { widest };
        let source = self.tensor_as(&operand, operand.value.dtype().unwrap_or(source))?;
        if dtype.is_quantised() && source.dtype() != dtype {
            self.require_whole_blocks(&source.shape(), dtype)?;
        }
        let cast = self.floats.cast(source, dtype);
        if self.find_element(target)?.is_some() {
            self.floats.note_written(&[cast]);
        }
        Ok(cast.into())
    }
}
