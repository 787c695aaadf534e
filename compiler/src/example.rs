//! `#[derive(Example)]`, which reads and writes a struct as a `tf.train.Example`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, LitStr, Path, Result, Token, Type};

/// The `Example` implementation for a struct, or the errors in it.
pub fn derive_example(input: TokenStream) -> TokenStream {
    let item: DeriveInput = match syn::parse2(input) {
        Ok(item) => item,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Vec::new();
    let mut library = quote!(::shapewise);
    errors.extend(options(&item.attrs, |option| library_path(&option, &mut library)).err());
    let features = features(&item, &mut errors);
    // Even a struct with mistakes gets the trait, so that its uses add no errors of their own.
    let sound = errors.is_empty().then_some(&features[..]);
    let mut output = implement(&item, &quote!(#library::datasets::example), sound);
    output.extend(errors.into_iter().map(Error::into_compile_error));
    output
}

struct Feature<'a> {
    name: &'a Ident,
    ty: &'a Type,
    key: LitStr,
    default: Option<Fallback>,
}

/// What a missing feature reads as.
enum Fallback {
    Zero,
    Value(TokenStream),
}

fn options(
    attributes: &[Attribute],
    mut read: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut ours = attributes.iter().filter(|attribute| attribute.path().is_ident("example"));
    ours.try_for_each(|attribute| attribute.parse_nested_meta(&mut read))
}

fn library_path(option: &ParseNestedMeta<'_>, library: &mut TokenStream) -> Result<()> {
    if !option.path.is_ident("crate") {
        return Err(option.error("a struct takes only `crate = path`; other options go on fields"));
    }
    let value = option.value()?;
    let quoted = value.peek(LitStr);
    let path: Path = if quoted { value.parse::<LitStr>()?.parse()? } else { value.parse()? };
    *library = path.into_token_stream();
    Ok(())
}

fn features<'a>(item: &'a DeriveInput, errors: &mut Vec<Error>) -> Vec<Feature<'a>> {
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &item.data else {
        let message = "`Example` needs a struct with named fields, one for each feature";
        errors.push(Error::new(item.ident.span(), message));
        return Vec::new();
    };
    let mut features: Vec<Feature<'_>> = Vec::new();
    let mut owners = std::collections::HashMap::new();
    for (name, field) in fields.named.iter().filter_map(|f| Some((f.ident.as_ref()?, f))) {
        match feature(name, field) {
            Ok(feature) => {
                let key = feature.key.value();
                if let Some(other) = owners.insert(key.clone(), name) {
                    let message = format!("`{other}` and `{name}` both have the key {key:?}");
                    errors.push(Error::new(feature.key.span(), message));
                }
                features.push(feature);
            }
            Err(error) => errors.push(error),
        }
    }
    features
}

fn feature<'a>(name: &'a Ident, field: &'a syn::Field) -> Result<Feature<'a>> {
    let (mut key, mut default) = (None, None);
    options(&field.attrs, |option| {
        let repeated = if option.path.is_ident("key") {
            let text = option.value().and_then(|value| value.parse());
            let usage = |_| option.error("`key` takes a string, as in `key = \"image/height\"`");
            key.replace(text.map_err(usage)?).is_some()
        } else if option.path.is_ident("default") {
            default.replace(fallback(&option)?).is_some()
        } else {
            return Err(
                option.error("a field takes `key = \"...\"`, `default` or `default = value`")
            );
        };
        if repeated { Err(option.error("this option is given twice")) } else { Ok(()) }
    })?;
    let key = key.unwrap_or_else(|| LitStr::new(&name.unraw().to_string(), name.span()));
    Ok(Feature { name, ty: &field.ty, key, default })
}

fn fallback(option: &ParseNestedMeta<'_>) -> Result<Fallback> {
    if !option.input.peek(Token![=]) {
        return Ok(Fallback::Zero);
    }
    let (input, mut value) = (option.value()?, TokenStream::new());
    while !input.is_empty() && !input.peek(Token![,]) {
        value.extend([input.parse::<TokenTree>()?]);
    }
    if value.is_empty() {
        return Err(option.error("`default =` needs a value"));
    }
    Ok(Fallback::Value(value))
}

/// `features` is `None` after a mistake.
fn implement(
    item: &DeriveInput,
    rt: &TokenStream,
    features: Option<&[Feature<'_>]>,
) -> TokenStream {
    let [record, found, example, out] =
        ["record", "found", "example", "out"].map(|name| Ident::new(name, Span::mixed_site()));
    let (mut keys, mut shapes, mut reads, mut writes) = (vec![], vec![], vec![], vec![]);
    let mut checks = TokenStream::new();
    for (index, Feature { name, ty, key, default }) in features.into_iter().flatten().enumerate() {
        // Every use goes through this one path, so that a wrong type is reported once.
        let feature = quote!(<#ty as #rt::Feature>);
        let default = match default {
            None => quote!(|| #feature::missing()),
            Some(Fallback::Zero) => quote!(|| ::core::option::Option::Some(#feature::zero())),
            Some(Fallback::Value(value)) => {
                quote!(|| ::core::option::Option::Some(#rt::Result::<#ty>::Ok(#value)))
            }
        };
        keys.push(key);
        shapes.push(quote!((#key, #feature::SHAPE)));
        reads.push(
            quote!(#name: #found.field(#index, |#record| #feature::read(#record), #default)?),
        );
        writes.push(
            quote!(#rt::write_entry(#out, #key, |#out| #feature::write(&#example.#name, #out))?;),
        );
        // A generic struct is checked when it is read or written.
        if item.generics.params.is_empty() {
            let message =
                format!("a feature is a flat list, so `{name}` can have only one `?` axis");
            checks.extend(quote_spanned! {ty.span()=>
                const _: () = ::core::assert!(#rt::fits_a_list(#feature::SHAPE), #message);
            });
        }
    }
    let read = match features {
        Some(_) => quote! {
            let #found = #rt::Found::search(#record, &[#(#keys),*])?;
            #rt::Result::Ok(Self { #(#reads),* })
        },
        None => quote!(::core::unreachable!()),
    };
    let (name, (parameters, arguments, bounds)) = (&item.ident, item.generics.split_for_impl());
    quote! {
        #checks
        #[automatically_derived]
        impl #parameters #rt::Example for #name #arguments #bounds {
            const FIELDS: &'static [(&'static ::core::primitive::str, #rt::StaticShape)] =
                &[#(#shapes),*];

            fn from_record(#record: &[::core::primitive::u8]) -> #rt::Result<Self> {
                #read
            }

            fn write_entries(
                #example: &Self,
                #out: &mut ::std::vec::Vec<::core::primitive::u8>,
            ) -> #rt::Result<()> {
                #(#writes)*
                #rt::Result::Ok(())
            }
        }
    }
}
