//! Items: structs, `impl`s, consts, aliases and imports.

use super::ast::*;
use super::text::signature_text;
use super::{
    Parser, eat, eat_word, expect, expected, here, peek_group, peek_marks, peek_word, skip, stray,
};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::DType;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use std::rc::Rc;
use syn::parse::ParseStream;
use syn::parse::discouraged::Speculative;
use syn::spanned::Spanned;

impl Parser {
    /// Parses items to the end of `input`, going on after one that has a mistake.
    pub(super) fn items(&mut self, input: ParseStream, module: &mut Module, owner: Option<usize>) {
        while !input.is_empty() {
            let attempt = input.fork();
            let parsed = self.item(&attempt, module, owner);
            // A block may also stand in a const or in a size.
            module.errors.extend(self.mistake.take());
            match parsed {
                Ok(()) => input.advance_to(&attempt),
                Err(error) => {
                    module.errors.push(error);
                    module.broken.extend(declared_name(&input.fork()).filter(|_| owner.is_none()));
                    skip_item(input);
                }
            }
        }
    }

    fn item(
        &mut self,
        input: ParseStream,
        module: &mut Module,
        owner: Option<usize>,
    ) -> Result<()> {
        let mut find_nan = None;
        let header = header(input, |attribute| {
            let is_ours = attribute.path().is_ident("find_nan");
            find_nan = find_nan.take().or(is_ours.then(|| attribute.clone()));
            Ok(is_ours)
        })?;
        if let Some(attribute) = &find_nan
            && (attribute.meta.require_path_only().is_err()
                || peek_word(input).as_deref() != Some("fn"))
        {
            let message = "`#[find_nan]` stands on a function, and takes no arguments";
            module.errors.push(Loc::from(attribute.path().span()).error(message));
        }
        if eat_word(input, "fn") {
            let function = self.function(input, header, owner)?;
            module.functions.push(Function { finds_nan: find_nan.is_some(), ..function });
        } else if owner.is_some() {
            return Err(expected(input, "`fn`: an `impl` in a graph holds only functions"));
        } else if eat_word(input, "struct") {
            refuse_cfg(&header, "a struct")?;
            module.structs.push(self.structure(input, header)?);
        } else if eat_word(input, "impl") {
            refuse_cfg(&header, "an `impl`")?;
            let (generics, target) = (self.code_generics(input)?, self.ty(input)?);
            if peek_word(input).as_deref() == Some("for") {
                return Err(here(input, "a graph cannot implement a trait")
                    .help("move this `impl` out of `graph!`"));
            }
            module.impls.push(Impl { generics, target });
            let owner = Some(module.impls.len() - 1);
            self.within(input, Delimiter::Brace, |this, inner| {
                this.items(inner, module, owner);
                Ok(())
            })?;
        } else if eat_word(input, "const") {
            if peek_word(input).as_deref() == Some("fn") {
                return Err(here(input, "a graph function cannot be `const`"));
            }
            let name = self.name(input)?;
            let ty = match eat(input, ":") {
                true => self.const_type(input)?,
                // It is kept, so that its users add no errors.
                false => {
                    let error = name
                        .loc
                        .error(format!("`{name}` needs a type, as in `const {name}: usize`"));
                    module.errors.push(error);
                    Name::made_up("usize", name.loc)
                }
            };
            expect(input, "=")?;
            let value = self.expr(input)?;
            expect(input, ";")?;
            module.consts.push(Const { header, name, ty, value });
        } else if eat_word(input, "type") {
            let (name, generics) = (self.name(input)?, self.type_generics(input)?);
            expect(input, "=")?;
            let (start, ty) = (input.cursor(), self.ty(input)?);
            let written = signature_text(start, input.cursor());
            expect(input, ";")?;
            module.aliases.push(Alias { header, name, generics, ty, written });
        } else if eat_word(input, "use") {
            let prefix = if eat(input, "::") { quote!(::) } else { quote!() };
            self.imports(input, &header, prefix, module)?;
            expect(input, ";")?;
        } else {
            return Err(expected(input, "`fn`, `struct`, `impl`, `const`, `type` or `use`"));
        }
        Ok(())
    }

    fn const_type(&mut self, input: ParseStream) -> Result<Name> {
        let ty = self.ty(input)?;
        match ty.kind {
            TypeKind::Named(name, arguments) if arguments.is_empty() => Ok(name),
            _ => Err(ty.loc.error("a `const` is one number").help(
                "for a tensor, write a function, as in `fn weights() -> f32[2] { [1.0, 2.0] }`",
            )),
        }
    }

    fn imports(
        &mut self,
        input: ParseStream,
        header: &Header,
        mut prefix: TokenStream,
        module: &mut Module,
    ) -> Result<()> {
        loop {
            if peek_marks(input).starts_with('*') {
                return Err(here(input, "a graph cannot import with `*`")
                    .help("list the names: `use path::{a, b};`"));
            }
            if peek_group(input, Delimiter::Brace) {
                let each = |this: &mut Self, inner: ParseStream| {
                    this.imports(inner, header, prefix.clone(), module)
                };
                return self
                    .within(input, Delimiter::Brace, |this, inner| this.separated(inner, each))
                    .map(drop);
            }
            let item = self.path_name(input)?;
            if eat(input, "::") {
                let segment = item.ident;
                prefix.extend(quote!(#segment ::));
                continue;
            }
            let alias = if eat_word(input, "as") { self.name(input)? } else { item.clone() };
            if let Some(error) = from_standard_library(&prefix, &item) {
                module.errors.push(error);
                module.broken.push(alias.text);
                return Ok(());
            }
            module.imports.push(Import { header: header.clone(), prefix, item, alias });
            return Ok(());
        }
    }

    fn structure(&mut self, input: ParseStream, header: Header) -> Result<Struct> {
        let (name, generics) = (self.name(input)?, self.type_generics(input)?);
        if !peek_group(input, Delimiter::Brace) {
            return Err(expected(input, "`{`: the fields of a graph struct have names"));
        }
        let ((fields, mistake), _) =
            self.within(input, Delimiter::Brace, |this, inner| Ok(this.fields(inner)))?;
        Ok(Struct { header, name, generics, fields, mistake })
    }

    /// The fields that can be read, and the first mistake.
    fn fields(&mut self, input: ParseStream) -> (Vec<Field>, Option<Diagnostic>) {
        let (mut fields, mut mistake) = (Vec::new(), None);
        while !input.is_empty() {
            let mut outcome = self.field(input).map(|field| fields.push(field));
            if !input.is_empty() && !eat(input, ",") {
                outcome = outcome.and(Err(stray(input)));
                while !input.is_empty() && !eat(input, ",") {
                    skip(input, 1);
                }
            }
            mistake = mistake.or(outcome.err());
        }
        (fields, mistake)
    }

    fn field(&mut self, input: ParseStream) -> Result<Field> {
        let (mut keys, mut buffer, mut frozen) = (Vec::new(), false, false);
        let header = header(input, |attribute| {
            if attribute.path().is_ident("key") {
                let text =
                    attribute.meta.require_name_value().ok().and_then(|pair| {
                        syn::parse2::<syn::LitStr>(pair.value.to_token_stream()).ok()
                    });
                let mistake =
                    || Loc::from(attribute.path().span()).error("expected `#[key = \"name\"]`");
                keys.push(text.ok_or_else(mistake)?.value());
                return Ok(true);
            }
            let is_named = |name| attribute.path().is_ident(name);
            if ["freeze", "no_grad", "requires_grad", "trainable"].into_iter().any(is_named) {
                return Err(Loc::from(attribute.path().span())
                    .error("a field has no such attribute")
                    .help("to keep it from being trained, mark it `#[frozen]`"));
            }
            (buffer, frozen) = (buffer || is_named("buffer"), frozen || is_named("frozen"));
            Ok(is_named("buffer") || is_named("frozen"))
        })?;
        refuse_cfg(&header, "a field")?;
        let name = self.name(input)?;
        expect(input, ":")?;
        if keys.is_empty() {
            keys.push(name.to_string());
        }
        let (start, ty) = (input.cursor(), self.ty(input)?);
        Ok(Field {
            header,
            name,
            ty,
            written: signature_text(start, input.cursor()),
            keys,
            buffer,
            frozen,
        })
    }
}

/// Parses attributes and visibility. Attributes for which `ours` is true do not pass to Rust.
fn header(
    input: ParseStream,
    mut ours: impl FnMut(&syn::Attribute) -> Result<bool>,
) -> Result<Header> {
    if input.peek(syn::Token![#]) && input.peek2(syn::Token![!]) {
        return Err(here(input, "a graph has no inner attributes or `//!` comments")
            .help("put it on an item, or on the module around this `graph!`"));
    }
    let mut attributes = TokenStream::new();
    for attribute in input.call(syn::Attribute::parse_outer)? {
        if !ours(&attribute)? {
            attribute.to_tokens(&mut attributes);
        }
    }
    Ok(Header { attributes, visibility: input.parse::<syn::Visibility>()?.into_token_stream() })
}

/// The error for an import that is surely no graph item.
fn from_standard_library(prefix: &TokenStream, item: &Name) -> Option<Diagnostic> {
    let is_word = |token: &TokenTree| matches!(token, TokenTree::Ident(_));
    let segments: Vec<_> =
        prefix.clone().into_iter().filter(is_word).map(|word| word.to_string()).collect();
    let ("std" | "core", rest) =
        segments.split_first().map(|(first, rest)| (first.as_str(), rest))?
    else {
        return None;
    };
    let error = item
        .loc
        .error(format!("a graph imports only from `graph!` blocks, and `{item}` is plain Rust"));
    let dtype = rest.first().and_then(|name| DType::named(name));
    Some(error.help(match dtype.filter(|dtype| dtype.constant(&item.text).is_some()) {
        Some(dtype) => format!("leave out this `use`, and write `{dtype}::{item}`"),
        None => "use it in the Rust around the graph, and pass its value in".into(),
    }))
}

/// A macro cannot tell whether a `cfg` holds, and code is generated around these parts.
fn refuse_cfg(header: &Header, part: &str) -> Result<()> {
    let Some(cfg) = header.attributes_named("cfg").pop() else { return Ok(()) };
    Err(Loc::from(cfg.span())
        .error(format!("`cfg` cannot stand on {part} in a graph"))
        .help("put it on the whole `graph!`, or on a function"))
}

/// The name that the item ahead declares, however the rest of it is written.
fn declared_name(input: ParseStream) -> Option<Rc<str>> {
    header(input, |_| Ok(false)).ok()?;
    let kinds = ["const", "static", "struct", "enum", "type"];
    kinds.iter().find(|kind| eat_word(input, kind))?;
    peek_word(input).map(Rc::from)
}

/// Skips past the next `;` or `{ .. }`, or up to the next item if this one is unfinished.
fn skip_item(input: ParseStream) {
    let _ = header(input, |_| Ok(false));
    while let Ok(token) = input.parse::<TokenTree>() {
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                eat(input, ";");
                return;
            }
            TokenTree::Punct(punct) if punct.as_char() == ';' => return,
            _ if peek_item(input) => return,
            _ => {}
        }
    }
}

/// Whether an item begins here, and not a type such as `fn(f32)` or a generic such as `const N: usize`.
pub(super) fn peek_item(input: ParseStream) -> bool {
    let ahead = input.fork();
    skip(&ahead, 1);
    match peek_word(input).as_deref() {
        Some("pub" | "struct" | "use" | "impl") => true,
        Some("fn" | "type") => peek_word(&ahead).is_some(),
        Some("const") => {
            skip(&ahead, 3);
            eat(&ahead, "=")
        }
        _ => input.peek(syn::Token![#]),
    }
}
