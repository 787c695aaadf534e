//! The body of the thin generic function that Rust calls: it unwraps arguments, and wraps results.

use super::module::{Written, site_value};
use super::text::{self, joined};
use super::types::Names;
use crate::check::{Entry, Instance, ListKind, Program, Ty, untrusted};
use crate::ir::{Site, Storage, Type, small_len, static_shape};
use crate::parse::ast::Field;
use std::fmt::Write;

struct Wrapper<'a> {
    program: &'a Program,
    site: String,
    /// Statements before the call, and those that bring `&mut` arguments up to date after it.
    before: String,
    settle: String,
    store: String,
    arguments: String,
    /// The results of the call that are yet to be used, last first.
    results: Vec<(String, Type)>,
    locals: usize,
}

/// In the result, `__parameter_0` and so on stand for the user's names.
pub(super) fn wrapper(
    program: &Program,
    instance: &Instance,
    entry: &Entry,
    names: &Names,
    (callee, Written { results: types, may_use_threads }): (&str, Written),
) -> String {
    let function = program.function(instance.item);
    let (operation, file) = (function.name.to_string(), program.units[0].file.clone());
    let owner = program.owner(instance.item).map(|id| program.structure(id).name.text.clone());
    let own = Site { operation, owner, file, line: function.name.loc.line, ..Site::default() };
    let site = site_value(&own.operation, &own, None);
    let results: Vec<_> =
        types.into_iter().enumerate().map(|(index, ty)| (format!("__r{index}"), ty)).collect();
    let pattern = joined(results.iter().map(|(name, _)| name));
    let hints =
        joined(entry.hinted.iter().map(|&name| {
            format!("rt::dims::known::<{}>().unwrap_or(-1)", names.size(&name.into()))
        }));
    let (before, settle, store, results) =
        (String::new(), String::new(), String::new(), results.into_iter().rev().collect());
    let mut wrapper =
        Wrapper { program, site, before, settle, store, arguments: hints, results, locals: 0 };
    let result = wrapper.result(&instance.result.get().expect("an entry has a result").0);
    for (position, (parameter, ty)) in
        function.parameters.iter().zip(&instance.parameters).enumerate()
    {
        let value = format!("__parameter_{position}");
        match parameter.in_place && *ty != Ty::Generator {
            true => wrapper.lend(&value, &parameter.name.text, ty),
            false => wrapper.pass(&value, &parameter.name.text, ty),
        }
    }
    let Wrapper { site, before, settle, store, arguments, .. } = wrapper;
    let guard = if may_use_threads { "let __guard = rt::CallGuard::default();" } else { "" };
    let body = format!(
        "let __site: &rt::Site = &{site}; {guard} {before} let ({pattern}) = {callee}({arguments})?; \
         let __result = {result}; {settle} {store} ::core::result::Result::Ok(__result)"
    );
    if function.header.attributes_named("track_caller").is_empty() {
        return body;
    }
    format!("rt::tracked({:?}, move || {{ {body} }})", own.name())
}

fn is_packed(ty: &Ty) -> bool {
    matches!(ty, Ty::List(ListKind::Packed, _))
}

/// A struct's hidden sizes, if all are numbers.
fn static_sizes(hidden: &Ty) -> Option<Vec<i64>> {
    let number = |ty: &Ty| if let Ty::Size(size) = ty { size.constant() } else { None };
    hidden.parts().iter().map(number).collect()
}

impl Wrapper<'_> {
    fn local(&mut self) -> String {
        self.locals += 1;
        format!("__{}", self.locals)
    }

    fn described(&self, name: &str) -> String {
        format!("&rt::Argument {{ name: {name:?}, site: {} }}", self.site)
    }

    fn pass(&mut self, value: &str, name: &str, ty: &Ty) {
        let (local, described) = (self.local(), self.described(name));
        let argument = match ty {
            Ty::Tensor { bare: true, .. } => value.into(),
            Ty::Tensor { shape, .. } if static_shape(shape).is_none() => {
                format!("rt::Input::array({value})")
            }
            Ty::Tensor { dtype, shape, .. } => match (small_len(shape), text::numbers(shape)) {
                (Some(len), sizes) => {
                    let _ = write!(
                        self.before,
                        "let mut {local} = ::core::option::Option::<[{}; {len}]>::None;",
                        text::element(*dtype)
                    );
                    format!(
                        "rt::fixed_input({value}, {sizes}, &mut {local}, {described})?{}",
                        if shape.is_empty() { "[0]" } else { "" }
                    )
                }
                (None, sizes) => format!(
                    "rt::static_input::<{}, _>({value}, {sizes}, {described})?",
                    text::element(*dtype)
                ),
            },
            Ty::Size(_) => format!("rt::size_input({value}, {described})?"),
            Ty::Generator => {
                let _ = write!(self.before, "let mut {local} = {value};");
                format!("&mut rt::Generator::new(&mut {local})")
            }
            Ty::Tuple(parts) => {
                return parts.iter().enumerate().for_each(|(index, part)| {
                    self.pass(&format!("{value}.{index}"), &format!("{name}.{index}"), part)
                });
            }
            Ty::Struct(..) if self.is_plain(&untrusted(ty)) => {
                return self.pass_plain(value, name, ty);
            }
            _ => {
                let _ = write!(
                    self.before,
                    "let mut {local} = rt::flatten({value}, {}, __site)?;",
                    is_packed(ty)
                );
                return self.pass_leaves(&local, ty);
            }
        };
        self.arguments += &format!("{argument},");
    }

    /// The types of fields are exact in Rust, so a nested struct's sizes are trusted.
    fn pass_plain(&mut self, value: &str, name: &str, ty: &Ty) {
        let Ty::Struct(id, arguments) = ty else { return self.pass(value, name, ty) };
        let mut types = self.program.fields(*id, arguments).into_iter();
        for (field, ty) in self.program.structure(*id).fields.iter().zip(&mut types) {
            let own = &field.name.text;
            self.pass_plain(&format!("&({value}).r#{own}"), &format!("{name}.{own}"), &ty);
        }
        for hidden in types.filter_map(|ty| static_sizes(&ty)) {
            self.arguments += &joined(hidden);
        }
    }

    /// Whether it holds only static tensors that this block can reach, and so needs no visitor.
    fn is_plain(&self, ty: &Ty) -> bool {
        match ty {
            Ty::Tensor { shape, bare, .. } => !bare && static_shape(shape).is_some(),
            Ty::Struct(id, arguments) => {
                let is_public = |field: &Field| field.header.visibility.to_string() == "pub";
                let (written, types) =
                    (&self.program.structure(*id).fields, self.program.fields(*id, arguments));
                let (shown, hidden) = types.split_at(written.len());
                (id.unit == 0 || written.iter().all(is_public))
                    && shown.iter().all(|ty| self.is_plain(ty))
                    && hidden.iter().all(|ty| static_sizes(ty).is_some())
            }
            _ => false,
        }
    }

    fn pass_leaves(&mut self, items: &str, ty: &Ty) {
        for (leaf, _) in self.program.leaf_types(&untrusted(ty)) {
            let _ = match Storage::of(&leaf) {
                Storage::List => write!(self.arguments, "{items}.list(),"),
                Storage::Small(_) => write!(
                    self.arguments,
                    "&{},",
                    text::from_array(&format!("{items}.array()"), &leaf)
                ),
                _ => write!(
                    self.arguments,
                    "{},",
                    text::from_array(&format!("{items}.array()"), &leaf)
                ),
            };
        }
    }

    fn lend(&mut self, value: &str, name: &str, ty: &Ty) {
        if let Ty::Tensor { dtype, shape, bare: false, .. } = ty
            && static_shape(shape).is_some()
        {
            // A small tensor is quicker to copy in and out than to lend.
            if small_len(shape).is_some()
                && self.results.last().is_some_and(|(_, ty)| Storage::of(ty).is_on_stack())
            {
                self.pass(&format!("&*{value}"), name, ty);
                let (end, _) = self.results.pop().expect("just seen");
                let elements = if shape.is_empty() { format!("[{end}]") } else { end };
                _ = write!(self.store, "{value}.as_mut_slice().copy_from_slice(&{elements});");
                return;
            }
            let _ = write!(
                self.before,
                "rt::static_input::<{}, _>(&*{value}, {}, {})?;",
                text::element(*dtype),
                text::numbers(shape),
                self.described(name)
            );
        }
        let (local, packed, ends) = (self.local(), is_packed(ty), self.items(ty));
        let _ = write!(
            self.before,
            "let (mut {local}, {local}_loan) = rt::lend(&mut *{value}, {packed}, __site)?;"
        );
        self.pass_leaves(&local, ty);
        let _ = write!(self.settle, "let {local}_update = {local}_loan.settle([{ends}], __site)?;");
        let _ = write!(self.store, "rt::store({value}, {local}_update, {packed}, __site)?;");
    }

    /// The next results of the call, as the leaves of a value of this type.
    fn items(&mut self, ty: &Ty) -> String {
        let count = self.program.leaf_types(ty).len();
        let leaves = self.results.drain(self.results.len() - count..).rev();
        joined(
            leaves
                .map(|(name, ty)| format!("rt::Item::from({})", text::borrowed_array(&name, &ty))),
        )
    }

    fn result(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Tuple(parts) => format!(
                "({})",
                joined(parts.iter().map(|part| self.result(part)).collect::<Vec<_>>())
            ),
            Ty::Tensor { .. } | Ty::Size(_) => {
                let (name, stored) = self.results.pop().expect("a result for each leaf");
                match (ty, Storage::of(&stored)) {
                    (Ty::Size(_), _) => format!("rt::size_result({name}, __site)?"),
                    (Ty::Tensor { bare: true, .. }, _) => name,
                    (_, Storage::Scalar) => format!("rt::fixed_tensor([{name}], &[], __site)?"),
                    (_, Storage::Small(_)) => format!(
                        "rt::fixed_tensor({name}, {}, __site)?",
                        text::numbers(stored.shape())
                    ),
                    _ => format!("rt::result({name}, __site)?"),
                }
            }
            _ => format!("rt::build([{}], {}, __site)?", self.items(ty), is_packed(ty)),
        }
    }
}
