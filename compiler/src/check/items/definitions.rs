//! The definitions of structs and consts.

use super::program::StructType;
use crate::check::checker::Checker;
use crate::check::types::ty::Ty;
use crate::check::values::value::Val;
use crate::diagnostic::Result;
use crate::ir::{DType, Number, Role};
use crate::parse::ast;
use crate::parse::ast::GenericKind;
use std::collections::HashMap;

/// The most tensors and lists that one struct may hold, outside its lists.
const MAX_LEAVES: usize = 4096;

impl<'g> Checker<'g> {
    pub(crate) fn struct_type(&mut self, structure: &ast::Struct) -> Result<StructType> {
        structure.mistake.clone().map_or(Ok(()), |mistake| self.skip_field(mistake))?;
        let (mut names, mut fields, mut leaves) = (Vec::new(), Vec::new(), 0);
        for generic in &structure.generics {
            if generic.kind == GenericKind::Axes {
                return Err(generic
                    .name
                    .loc
                    .error("a struct's tensors have fixed ranks, so it cannot declare `..`"));
            }
            names.extend(self.declare_generic(generic, 0, None)?);
        }
        let (mut positions, mut roles) = (HashMap::new(), Vec::new());
        for (index, field) in structure.fields.iter().enumerate() {
            if positions.insert(field.name.text.clone(), index).is_some() {
                return Err(field.name.loc.error(format!("`{}` is declared twice", field.name)));
            }
            if &*field.name.text == "_sizes" {
                return Err(field
                    .name
                    .loc
                    .error("the name `_sizes` is kept for a field that Rust needs"));
            }
            let ty = self.stored_type(&field.ty, true);
            fields.push(ty.or_else(|error| self.skip_field(error).map(|()| Ty::unit()))?);
            roles.push(role(field, &fields[index])?);
            leaves += self.leaf_count(&fields[index]);
            if leaves > MAX_LEAVES {
                let error = self.error(format!("holds more than {MAX_LEAVES} tensors"));
                return Err(error.help("put those that are alike in an array or a `Vec`"));
            }
        }
        let shown: Vec<_> = fields.iter().flat_map(Ty::symbols).collect();
        let is_size = |(_, generic): &(_, &ast::Generic)| generic.kind == GenericKind::Size;
        let sizes = names.iter().copied().zip(&structure.generics).filter(is_size);
        let hidden: Vec<_> =
            sizes.map(|(name, _)| name).filter(|name| !shown.contains(name)).collect();
        if !hidden.is_empty() {
            fields.push(Ty::Tuple(hidden.iter().map(|&name| Ty::Size(name.into())).collect()));
            roles.push(Role::Size);
        }
        Ok(StructType { names, fields, hidden, roles, positions, leaves })
    }

    fn leaf_count(&self, ty: &Ty) -> usize {
        match ty {
            Ty::Struct(id, _) => self.program.known_struct(*id).leaves.max(1),
            Ty::Tuple(parts) => 1.max(parts.iter().map(|part| self.leaf_count(part)).sum()),
            _ => 1,
        }
    }

    pub(crate) fn const_item(&mut self, constant: &'g ast::Const) -> Result<(Number, DType)> {
        let is_size = &*constant.ty.text == "usize";
        let dtype = if is_size { DType::I64 } else { self.element_type(&constant.ty)? };
        let (steps, node) = self.region(|this| {
            let value = this.evaluate(&constant.value, "its value")?;
            this.blame(constant.value.loc, &constant.name);
            this.tensor_as(&value, dtype)
        });
        let node = node?;
        match steps
            .folded(self.graph)
            .remove(&node.value)
            .filter(|_| node.dtype() == dtype && !dtype.is_half())
        {
            Some(Number::Integer(n)) if is_size && n < 0 => {
                Err(self.error(format!("is a `usize`, and cannot be {n}")))
            }
            Some(number) => Ok((number, dtype)),
            None if node.dtype() != dtype => Err(self.error(format!(
                "is declared as {}, but is {}",
                constant.ty,
                self.show(&Val::Tensor(node))
            ))),
            None => {
                Err(self
                    .error("must be one number, made of literals, consts, casts and arithmetic"))
            }
        }
    }
}

fn role(field: &ast::Field, ty: &Ty) -> Result<Role> {
    fn are_dims(ty: &Ty) -> Vec<bool> {
        match ty {
            Ty::Tuple(_) | Ty::List(..) => ty.parts().iter().flat_map(are_dims).collect(),
            _ => vec![matches!(ty, Ty::Size(size) if !size.has_holes())],
        }
    }
    let are_dims = are_dims(ty);
    match (are_dims.contains(&true), are_dims.contains(&false)) {
        (true, true) => Err(field
            .ty
            .loc
            .error("a `dim` is part of the struct's shape, so it cannot share a field with data")
            .help("give it a field of its own")),
        (true, false) => Ok(Role::Size),
        _ if field.frozen => Ok(Role::Frozen),
        _ => Ok(if field.buffer { Role::Buffer } else { Role::Data }),
    }
}
