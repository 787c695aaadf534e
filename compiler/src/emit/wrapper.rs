//! The body of the thin generic function that Rust calls: it unwraps arguments, and wraps results.

use super::module::Written;
use super::signature::is_input_mut;
use super::text::{self, joined};
use crate::check::{Export, Instance, ListKind, Program, Ty, Variant, untrusted};
use crate::ir::{Storage, Type, small_len, static_shape};
use crate::parse::ast::Field;
use crate::size::Size;
use std::fmt::Write;

/// A struct with more tensors goes through a visitor, whose code is not repeated for each of them.
const MOST_PLAIN_LEAVES: usize = 64;

/// The call of one body.
pub(super) struct Wrapper<'a> {
    program: &'a Program,
    export: &'a Export,
    site: &'a str,
    /// Statements before the call, and those that bring `&mut` arguments up to date after it.
    before: String,
    settle: String,
    store: String,
    arguments: String,
    /// The results of the call that are yet to be used, last first.
    results: Vec<(String, Type)>,
    locals: usize,
}

fn is_packed(ty: &Ty) -> bool {
    matches!(ty, Ty::List(ListKind::Packed, _))
}

/// A struct's hidden sizes, if all are numbers.
fn static_sizes(hidden: &Ty) -> Option<Vec<i64>> {
    let number = |ty: &Ty| if let Ty::Size(size) = ty { size.constant() } else { None };
    hidden.parts().iter().map(number).collect()
}

/// What surrounds the call of a body.
#[derive(PartialEq)]
pub(super) struct Frame {
    before: String,
    /// The name and the Rust type of each of the body's results.
    results: Vec<(String, String)>,
    after: String,
}

impl Frame {
    /// Statements that end with the function's result.
    pub fn around(&self, call: &str) -> String {
        let pattern = joined(self.results.iter().map(|(name, _)| name));
        format!("{} let ({pattern}) = {call}; {}", self.before, self.after)
    }
}

impl<'a> Wrapper<'a> {
    /// The call of a body, and its frame. `hints` are the body's first arguments.
    pub fn call(
        program: &'a Program,
        export: &'a Export,
        variant: &Variant,
        (site, hints): (&'a str, String),
        (callee, Written { results: types, may_use_threads }): (String, Written),
    ) -> (String, Frame) {
        let (instance, function) = (&variant.instance, program.function(variant.instance.item));
        let results: Vec<_> =
            types.into_iter().enumerate().map(|(index, ty)| (format!("__r{index}"), ty)).collect();
        let typed = results.iter().map(|(name, ty)| (name.clone(), text::rust_type(ty))).collect();
        let batches = (0..instance.packs.len()).filter(|_| export.is_batched);
        let before = batches
            .map(|pack| format!("let mut __batch{pack} = rt::BatchAxes::default();"))
            .collect();
        let (settle, store, results) =
            (String::new(), String::new(), results.into_iter().rev().collect());
        let mut wrapper = Self {
            program,
            export,
            site,
            before,
            settle,
            store,
            arguments: hints,
            results,
            locals: 0,
        };

        let result = wrapper.result(&export.result_of(variant).expect("an entry has a result"));
        for (position, (parameter, ty)) in
            function.parameters.iter().zip(&instance.parameters).enumerate()
        {
            let value = format!("__parameter_{position}");
            match parameter.in_place && *ty != Ty::Generator {
                true if is_input_mut(&export.declared, &export.declared.written[position]) => {
                    wrapper.lend_input(&value, &parameter.name.text, ty)
                }
                true => wrapper.lend(&value, &parameter.name.text, ty),
                false => wrapper.pass(&value, &parameter.name.text, ty),
            }
        }
        let Self { before, settle, store, arguments, .. } = wrapper;
        let needs_guard = may_use_threads || export.is_batched;
        let guard = if needs_guard { "let __guard = rt::CallGuard::default();" } else { "" };
        let after = format!(
            "let __result = {result}; {settle} {store} ::core::result::Result::Ok(__result)"
        );
        let frame = Frame { before: format!("{guard} {before}"), results: typed, after };
        (format!("{callee}({arguments})?"), frame)
    }

    /// A number as it crosses between the signature, which may call its type `T`, and the body.
    fn scalar(&self, value: &str) -> String {
        if self.export.declared.variables.is_empty() {
            value.into()
        } else {
            format!("rt::same_element({value})")
        }
    }

    /// Likewise for a reference to a small tensor.
    fn small(&self, value: &str) -> String {
        if self.export.declared.variables.is_empty() {
            value.into()
        } else {
            format!("rt::same_elements({value})")
        }
    }

    /// The argument for a small tensor of this shape, from a reference to its elements.
    fn fixed(&self, elements: &str, shape: &[Size]) -> String {
        if shape.is_empty() { self.scalar(&format!("{elements}[0]")) } else { self.small(elements) }
    }

    /// The local that holds the axes of the `..S` in `shape`, and its position, if they are merged.
    fn batch(&self, shape: &[Size]) -> Option<(String, usize)> {
        let instances = self.export.variants.iter().map(|variant| &variant.instance);
        let position_in = |instance: &Instance| {
            instance.packs.iter().enumerate().find_map(|(pack, axes)| {
                Some((
                    format!("__batch{pack}"),
                    shape.iter().position(|size| size.symbol() == Some(axes[0]))?,
                ))
            })
        };
        let mut instances =
            instances.chain([&self.export.declared]).filter(|_| self.export.is_batched);
        instances.find_map(|instance| position_in(instance))
    }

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
            Ty::Tensor { bare: true, .. } => self.scalar(value),
            Ty::Tensor { shape, .. } if self.batch(shape).is_some() => {
                let (batch, before) = self.batch(shape).expect("just seen");
                let around = format!("[{before}, {}]", shape.len() - before - 1);
                format!("{batch}.merge(rt::Input::array({value}), {around}, {described})?")
            }
            Ty::Tensor { shape, .. } if static_shape(shape).is_none() => {
                format!("rt::Input::array({value})")
            }
            Ty::Tensor { dtype, shape, .. } => {
                match (small_len(shape).filter(|_| !dtype.is_quantised()), text::numbers(shape)) {
                    (Some(len), sizes) => {
                        let _ = write!(
                            self.before,
                            "let mut {local} = ::core::option::Option::<[_; {len}]>::None;"
                        );
                        let input = format!(
                            "rt::fixed_input({value}, {sizes}, &mut {local}, {described})?"
                        );
                        self.fixed(&input, shape)
                    }
                    (None, sizes) => format!("rt::static_input({value}, {sizes}, {described})?"),
                }
            }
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
            Ty::Struct(..)
                if self.is_plain(&untrusted(ty))
                    && self.program.leaf_types(ty).len() <= MOST_PLAIN_LEAVES =>
            {
                return self.pass_plain(value, name, ty);
            }
            _ => {
                let _ = write!(
                    self.before,
                    "let mut {local} = rt::flatten({value}, {}, __site)?;",
                    is_packed(ty)
                );
                return self.pass_leaves(ty, |kind| format!("{local}.{kind}()"));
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

    /// `next` is given "array" or "list", and gives the code that takes the next leaf as that.
    fn pass_leaves(&mut self, ty: &Ty, next: impl Fn(&str) -> String) {
        for (leaf, _) in self.program.leaf_types(&untrusted(ty)) {
            let _ = match Storage::of(&leaf) {
                Storage::List => write!(self.arguments, "{},", next("list")),
                Storage::Small(_) => {
                    write!(self.arguments, "&{},", text::from_array(&next("array"), &leaf))
                }
                _ => write!(self.arguments, "{},", text::from_array(&next("array"), &leaf)),
            };
        }
    }

    /// A `&mut` tensor, for which Rust may pass any `InputMut`.
    fn lend_input(&mut self, value: &str, name: &str, ty: &Ty) {
        let (local, described) = (self.local(), self.described(name));
        let shape = ty.shape().expect("it is a tensor");
        let sizes = static_shape(shape).map(|_| text::numbers(shape));
        // A small tensor is quicker to copy in and out than to lend.
        if let (Some(sizes), Some(len)) = (&sizes, small_len(shape))
            && let Some((end, _)) = self.results.pop_if(|(_, ty)| Storage::of(ty).is_on_stack())
        {
            let _ = write!(
                self.before,
                "let mut {local} = ::core::option::Option::<[_; {len}]>::None;"
            );
            let input =
                format!("rt::fixed_input_mut(&mut *{value}, {sizes}, &mut {local}, {described})?");
            self.arguments += &format!("{},", self.fixed(&input, shape));
            let new =
                self.small(&if shape.is_empty() { format!("&[{end}]") } else { format!("&{end}") });
            _ = write!(self.store, "rt::store_fixed({value}, {sizes}, {new}, __site)?;");
            return;
        }
        let array = match sizes {
            Some(sizes) => format!("rt::static_input_mut(&mut *{value}, {sizes}, {described})?"),
            None => format!("rt::InputMut::lend(&mut *{value})"),
        };
        let _ = write!(
            self.before,
            "let {local} = {array}; let {local}_loan = rt::InputLoan::new(&{local});"
        );
        self.pass_leaves(ty, |_| local.clone());
        let (end, stored) = self.results.pop().expect("a result for the argument");
        let end = text::borrowed_array(&end, &stored);
        let _ = write!(self.settle, "let {local}_update = {local}_loan.settle({end}, __site)?;");
        let _ = write!(self.store, "rt::store_input({value}, {local}_update, __site)?;");
    }

    /// Any other `&mut` argument, which is a `Tree`.
    fn lend(&mut self, value: &str, name: &str, ty: &Ty) {
        if let Ty::Tensor { shape, bare: false, .. } = ty
            && static_shape(shape).is_some()
        {
            let _ = write!(
                self.before,
                "rt::require_sizes({value}.shape().as_ref(), {}, {})?;",
                text::numbers(shape),
                self.described(name)
            );
        }
        let (local, packed) = (self.local(), is_packed(ty));
        let ends = self.items(ty);
        let _ = write!(
            self.before,
            "let (mut {local}, {local}_loan) = rt::lend(&mut *{value}, {packed}, __site)?;"
        );
        self.pass_leaves(ty, |kind| format!("{local}.{kind}()"));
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
                if let Some((batch, axis)) = ty.shape().and_then(|shape| self.batch(shape)) {
                    let array = text::borrowed_array(&name, &stored);
                    return format!("rt::result({batch}.split({array}, {axis}, __site)?, __site)?");
                }
                match (ty, Storage::of(&stored)) {
                    (Ty::Size(_), _) => format!("rt::size_result({name}, __site)?"),
                    (Ty::Tensor { bare: true, .. }, _) => self.scalar(&name),
                    (_, Storage::Scalar) => {
                        format!("rt::fixed_tensor([{}], &[], __site)?", self.scalar(&name))
                    }
                    (_, Storage::Small(_)) => format!(
                        "rt::fixed_tensor(*{}, {}, __site)?",
                        self.small(&format!("&{name}")),
                        text::numbers(stored.shape())
                    ),
                    _ => format!("rt::result({name}, __site)?"),
                }
            }
            _ => format!("rt::build([{}], {}, __site)?", self.items(ty), is_packed(ty)),
        }
    }
}
