//! Matching values against types: for calls, claims, assignments and arguments from Rust.

use super::ty::{ListKind, Ty};
use super::unify::{Matching, Pair, within};
use crate::check::checker::Checker;
use crate::check::values::callable::misplaced_function;
use crate::check::values::structs::field_label;
use crate::check::values::value::Val;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{DType, message};
use crate::size::{Size, Verdict};
use std::rc::Rc;

/// What is done about sizes that must agree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The four shape rules.
    Check,
    /// They must be provably equal.
    Claim,
    /// They are known to be equal.
    Assume,
}

impl<'g> Checker<'g> {
    /// Checks one value against a type without open names.
    pub(crate) fn conform(&mut self, value: Val<'g>, ty: &Ty, label: &str) -> Result<Val<'g>> {
        self.conform_in(&mut Matching::default(), Mode::Check, value, ty, label)
    }

    pub(crate) fn conform_in(
        &mut self,
        m: &mut Matching<'g>,
        mode: Mode,
        value: Val<'g>,
        ty: &Ty,
        label: &str,
    ) -> Result<Val<'g>> {
        let value = self.fit(m, value, ty, label)?;
        self.verify(m, mode)?;
        self.retype(value, &m.apply(ty), label)
    }

    /// Gives `value` the form of `ty`, and notes the sizes that must agree.
    pub(crate) fn fit(
        &mut self,
        m: &mut Matching<'g>,
        value: Val<'g>,
        ty: &Ty,
        label: &str,
    ) -> Result<Val<'g>> {
        let mismatch = |this: &Self, value: &Val<'g>| {
            this.error(format!(
                "needs {label} to be {}, but it is {}",
                this.show_type(ty),
                this.show(value)
            ))
        };
        match (ty, &value) {
            (_, Val::Mistake(mistake)) => Err(mistake.clone()),
            (Ty::Function(types), _) if value.is_function() => {
                self.fit_function(m, &value, types, label)
            }
            (Ty::Never | Ty::Opaque(_), _) if value.is_function() => {
                Err(misplaced_function(self.loc))
            }
            (Ty::Never, _) => {
                Err(self.error(format!("cannot hold {} in {label}", self.show(&value))))
            }
            (Ty::Opaque(name), _) if m.open.contains(name) => {
                let bound =
                    m.bindings.trees.entry(*name).or_insert_with(|| self.type_of(&value)).clone();
                if bound.contains(&|ty| matches!(ty, Ty::Generator | Ty::List(ListKind::Packed, _)))
                {
                    return Err(mismatch(self, &value));
                }
                self.fit(m, value, &bound, label)
            }
            (
                Ty::Tensor { .. } | Ty::Size(_),
                Val::Tensor(_) | Val::Literal(_) | Val::Items(ListKind::Array(_), _),
            ) => {
                let dtype = if let Ty::Tensor { dtype, .. } = ty { *dtype } else { DType::I64 };
                let node = self.tensor_as(&self.argument(value, label.into(), self.loc), dtype)?;
                m.relate(ty, &self.type_of(&node.into()), label)
                    .ok_or_else(|| mismatch(self, &node.into()))?;
                if let Ty::Size(wanted) = ty {
                    let found = self.size_of(node);
                    m.pair(wanted, &found, || label.into());
                    m.naturals.push((found, label.into()));
                }
                Ok(node.into())
            }
            (Ty::Tuple(types), Val::Tuple(parts)) if types.len() == parts.len() => {
                let fit = |(i, (part, ty)): (usize, (&Val<'g>, _))| {
                    self.fit(m, part.clone(), ty, &within(label, &format!(".{i}")))
                };
                Ok(Val::Tuple(parts.iter().zip(types).enumerate().map(fit).collect::<Result<_>>()?))
            }
            (Ty::Struct(id, wanted), Val::Struct(other, found, fields)) if id == other => {
                let (types, mut fitted) = (self.program.fields(*id, wanted), Vec::new());
                let written = &self.program.structure(*id).fields;
                // Hidden sizes need reading only from a struct that has just been put together.
                let has_arguments = !found.iter().any(Ty::is_unknown_size);
                for (position, (field, ty)) in fields.iter().zip(&types).enumerate() {
                    fitted.push(match written.get(position) {
                        None if has_arguments => field.clone(),
                        own => self.fit(m, field.clone(), ty, &field_label(label, own))?,
                    });
                }
                m.relate(ty, &Ty::Struct(*id, found.clone()), label)
                    .ok_or_else(|| mismatch(self, &value))?;
                Ok(value.with_parts(fitted))
            }
            (Ty::List(ListKind::Packed, tree), _)
                if !matches!(value, Val::List(ListKind::Packed, ..)) =>
            {
                Ok(Val::Items(ListKind::Packed, Rc::new([self.fit(m, value, tree, label)?])))
            }
            (Ty::List(kind, element), Val::Items(..) | Val::Tuple(_)) => {
                let found = match &value {
                    Val::Items(kind @ (ListKind::Option | ListKind::Packed), _) => kind.clone(),
                    _ => ListKind::Array((value.parts().len() as i64).into()),
                };
                m.relate_lengths(kind, &found, label).ok_or_else(|| mismatch(self, &value))?;
                let fit = |(i, item): (usize, &Val<'g>)| {
                    self.fit(m, item.clone(), element, &within(label, &format!("[{i}]")))
                };
                Ok(Val::Items(
                    found,
                    value.parts().iter().enumerate().map(fit).collect::<Result<_>>()?,
                ))
            }
            (Ty::List(ListKind::Array(len), element), Val::List(ListKind::Vec, found, list)) => {
                let counted = Val::List(ListKind::Array(self.length(&value)), found.clone(), *list);
                self.fit(
                    m,
                    counted,
                    &Ty::List(ListKind::Array(len.clone()), element.clone()),
                    label,
                )
            }
            (Ty::List(_, element), &Val::List(_, _, list)) => {
                let Some(is_loose) = m.relate(ty, &self.type_of(&value), label) else {
                    if ty.contains(&|ty| matches!(ty, Ty::Tensor { dtype: DType::F64, .. })) {
                        self.floats.need_as_f64(list);
                    }
                    return Err(mismatch(self, &value));
                };
                if is_loose {
                    m.loose.push((value.clone(), (**element).clone(), within(label, "[..]")));
                }
                Ok(value)
            }
            (Ty::Generator, Val::Generator(_)) => Ok(value),
            _ => Err(mismatch(self, &value)),
        }
    }

    /// Binds the names, and makes sure that the sizes noted by `fit` agree.
    pub(crate) fn verify(&mut self, m: &mut Matching<'g>, mode: Mode) -> Result<()> {
        m.solve();
        for (size, subject) in std::mem::take(&mut m.naturals) {
            match mode {
                Mode::Assume => self.facts.learn_natural(&size),
                _ => self.require_at_least(&size, 0, &subject)?,
            }
        }
        for pair in std::mem::take(&mut m.pairs) {
            if mode != Mode::Assume && !pair.wanted.mentions(|symbol| m.is_unbound(symbol)) {
                self.verify_pair(m, &pair, mode)?;
            }
        }
        for (list, element, label) in std::mem::take(&mut m.loose) {
            let element = m.apply(&element);
            match mode {
                Mode::Check => {
                    self.each_row(&list, |this, row| this.conform(row, &element, &label).map(drop))?
                }
                Mode::Claim => {
                    return Err(self
                        .error("")
                        .note(format!("each of {label} may have sizes of its own")));
                }
                Mode::Assume => {}
            }
        }
        Ok(())
    }

    fn verify_pair(&mut self, m: &Matching, pair: &Pair, mode: Mode) -> Result<()> {
        let (Pair { found, subject, .. }, wanted) = (pair, m.bindings.apply(&pair.wanted));
        if mode == Mode::Claim {
            return match self.facts.equal(found, &wanted) {
                Verdict::Proved => Ok(()),
                verdict => Err(self.unproved(pair, &wanted, verdict)),
            };
        }
        let source = pair.wanted.symbol().and_then(|name| m.sources.get(&name));
        self.require_equal(found, &wanted, |this| match source {
            Some(source) => message![
                format!("needs {source} to equal {subject}, but they are "),
                &wanted,
                " and ",
                found
            ],
            None if pair.wanted.is_nameable()
                && this.program.show_size(&pair.wanted) != this.show_size(&wanted) =>
            {
                let written = this.program.show_size(&pair.wanted);
                message![
                    format!("needs {subject} to be {written}, which is "),
                    &wanted,
                    ", but it is ",
                    found
                ]
            }
            None => message![format!("needs {subject} to be "), &wanted, ", but it is ", found],
        })
    }

    /// Why a claim does not hold. The claim supplies the first line.
    fn unproved(
        &self,
        Pair { found, subject, .. }: &Pair,
        wanted: &Size,
        verdict: Verdict,
    ) -> Diagnostic {
        let error = self.error("");
        match self.facts.resolve(found).find_symbol(|symbol| !Size::from(symbol).is_nameable()) {
            Some(symbol) if verdict != Verdict::Refuted => error
                .note(format!("{subject} {}", self.graph.describe(symbol)))
                .help("write `?` for that size, or check it at run time with `set_shape`"),
            _ => error.note(format!(
                "{subject} is {}, not {}",
                self.show_size(found),
                self.show_size(wanted)
            )),
        }
    }

    /// Gives a value that fits `ty` the sizes that `ty` names, and puts its lists in run-time form.
    pub(crate) fn retype(&mut self, value: Val<'g>, ty: &Ty, label: &str) -> Result<Val<'g>> {
        let firm =
            |wanted: &Size, found: &Size| if wanted.has_holes() { found } else { wanted }.clone();
        let parts = |this: &mut Self, types: &[Ty]| {
            value
                .parts()
                .iter()
                .zip(types)
                .map(|(part, ty)| this.retype(part.clone(), ty, label))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match (ty, &value) {
            (Ty::Tensor { shape, .. }, Val::Tensor(node)) => {
                let shape: Vec<_> =
                    shape.iter().zip(node.shape().iter()).map(|(a, b)| firm(a, b)).collect();
                if *shape == *node.shape() { value } else { node.assume(&shape).into() }
            }
            (Ty::Size(size), _) if !size.has_holes() => self.graph.size_value(size).into(),
            (Ty::Tuple(types), _) => Val::tuple(parts(self, types)?),
            (Ty::Struct(id, wanted), Val::Struct(_, found, _)) => {
                let argument = |(wanted, found): (&Ty, &Ty)| match (wanted, found) {
                    (Ty::Size(wanted), Ty::Size(found)) => Ty::Size(firm(wanted, found)),
                    _ => wanted.clone(),
                };
                let arguments: Rc<[Ty]> = wanted.iter().zip(found.iter()).map(argument).collect();
                if arguments.iter().any(Ty::is_unknown_size) {
                    return self.build_struct(*id, Some(&arguments), value.parts(), label);
                }
                let fields = parts(self, &self.program.fields(*id, &arguments))?;
                Val::Struct(*id, arguments, fields.into())
            }
            (Ty::List(kind, element), Val::Items(_, items)) => {
                let mut list = self.empty_list();
                for item in parts(self, &vec![(**element).clone(); items.len()])? {
                    list = self.push(list, &item, element);
                }
                Val::List(kind.clone(), element.clone(), list)
            }
            (Ty::List(kind, element), Val::List(_, _, list)) => {
                Val::List(kind.clone(), element.clone(), *list)
            }
            _ => value,
        })
    }
}
