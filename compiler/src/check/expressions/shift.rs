//! `<<` and `>>`. By a constant they are products and quotients, so that they can give sizes.

use super::operator::Domain;
use crate::check::checker::Checker;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Node, Number, message};

impl<'g> Checker<'g> {
    /// `function` is `Mul` for `<<`, and `FloorDiv` for `>>`.
    pub(crate) fn shift(
        &mut self,
        function: MapFn,
        [x, amount]: &[Argument<'g>; 2],
    ) -> Result<Val<'g>> {
        let bits = 8 * x.value.dtype().unwrap_or(DType::I64).width();
        let amount = self.shift_amount(amount, bits)?;
        if let (Val::Literal(_), Some(Number::Integer(amount))) = (&x.value, amount.number())
            && !x.value.has_float_literal()
        {
            let power = Argument { value: Number::Integer(1 << amount).into(), ..x.clone() };
            return self.apply(function, &[x.clone(), power]);
        }
        let x = self.tensor(x)?;
        self.require_domain(x, Domain::Integers)?;
        self.elementwise(&[x, amount])?;
        Ok(match amount.number() {
            // The greatest power does not fit a signed type.
            Some(Number::Integer(amount))
                if function == MapFn::Mul || amount < i128::from(bits - 1) =>
            {
                x.binary(function, x.graph.number(x.dtype(), Number::Integer(1 << amount)))
            }
            _ => x.binary(
                if function == MapFn::Mul { MapFn::Shl } else { MapFn::Shr },
                amount.cast(x.dtype()),
            ),
        }
        .into())
    }

    fn shift_amount(&mut self, amount: &Argument<'g>, bits: i64) -> Result<Node<'g>> {
        let amount = self.tensor(amount)?;
        self.require_domain(amount, Domain::Integers)?;
        let needs = format!("needs {} to be from 0 to {}", self.label(amount), bits - 1);
        match amount.number() {
            Some(number) if (0.0..bits as f64).contains(&number.as_f64()) => {}
            Some(_) => return Err(self.error(needs)),
            None => {
                let outside = amount.cast(DType::U64).binary(MapFn::Ge, bits as f64);
                self.forbid(outside, message![needs]);
            }
        }
        Ok(amount)
    }
}
