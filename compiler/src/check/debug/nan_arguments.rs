//! The start of a `#[find_nan]` function, which names an argument that already holds a NaN. Only
//! the checker knows those names. `find_nan.rs` checks the operations.

use crate::check::checker::Checker;
use crate::check::control::leaves_loop::FLOATS;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, MapFn, Message, Piece};
use crate::parse::ast;
use crate::size::Size;

impl<'g> Checker<'g> {
    /// The parameters must be in scope.
    pub(crate) fn begin_finding_nan(&mut self, function: &ast::Function) -> Result<()> {
        self.finds_nan = function.finds_nan;
        for ast::Parameter { name, .. } in function.parameters.iter().filter(|_| function.finds_nan)
        {
            let value = self.scope.get(self.scope.find(&name.text).expect("it is declared"));
            self.blame(name.loc, &function.name);
            self.forbid_nan(&value, &[name.to_string().into()])?;
        }
        Ok(())
    }

    /// `path` leads to the value from a parameter, as in `model.layers[1]`.
    fn forbid_nan(&mut self, value: &Val<'g>, path: &[Piece]) -> Result<()> {
        let then = |step: &[Piece]| [path, step].concat();
        match value {
            Val::Tensor(x) if FLOATS.contains(&x.dtype()) => {
                let x = if x.dtype().is_half() { x.cast(DType::F32) } else { *x };
                let message = [&["was given a NaN in its argument `".into()], path, &["`".into()]];
                self.forbid(x.unary(MapFn::IsNan), Message(message.concat()));
            }
            Val::List(ListKind::Packed, tree, _) if matches!(**tree, Ty::Opaque(_)) => {
                for &dtype in FLOATS {
                    let (_, leaves) = self.split_leaves(value, dtype);
                    self.each_row(&leaves, |this, leaf| this.forbid_nan(&leaf, path))?;
                }
            }
            Val::List(ListKind::Packed | ListKind::Option, ..) => {
                self.each_row(value, |this, inner| this.forbid_nan(&inner, path))?
            }
            Val::List(..) => {
                let len = self.length(value);
                let mut pass = |this: &mut Self, index: &Size| {
                    let row = this.row(value, index)?;
                    this.forbid_nan(&row, &then(&["[".into(), index.into(), "]".into()]))
                        .map(|()| None)
                };
                self.repeat(&len, &[], self.loc, &mut pass)?;
            }
            Val::Struct(id, _, parts) => {
                for (field, part) in self.program.structure(*id).fields.iter().zip(&**parts) {
                    self.forbid_nan(part, &then(&[format!(".{}", field.name).into()]))?;
                }
            }
            _ => {
                for (index, part) in value.parts().iter().enumerate() {
                    self.forbid_nan(part, &then(&[format!(".{index}").into()]))?;
                }
            }
        }
        Ok(())
    }
}
