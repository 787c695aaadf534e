//! Rust types that an editor prints as a graph's: `f32[Batch, 784]` becomes `f32<Batch, 784>`.
//!
//! Each is a struct that exists only for its name. A number must be a const argument and a name a
//! type, so there is one struct for each name and pattern of arguments.

use super::type_alias;
use crate::check::{ListKind, Program, Ty};
use crate::size::{Factor, Size, Term};
use proc_macro2::TokenStream;
use std::collections::HashMap;
use std::fmt::Write;

/// An alias for each of `types`, and the structs that those need.
pub(super) fn aliases(program: &Program, types: &[Option<Ty>]) -> TokenStream {
    // A type without a layout keeps a size of 0 bytes out of the hover.
    let code = String::from("pub struct NoLayout(NoLayout);");
    let mut display = Display { program, structs: HashMap::new(), code };
    for (position, ty) in types.iter().enumerate() {
        let ty = display.ty(ty.as_ref().unwrap_or(&Ty::Never));
        let _ = write!(display.code, "pub type {} = {ty};", type_alias(position));
    }
    display.code.parse().expect("users' names are identifiers")
}

struct Display<'a> {
    program: &'a Program,
    /// The number of the module that holds each declaration.
    structs: HashMap<String, usize>,
    code: String,
}

impl Display<'_> {
    /// The type `name<arguments>`.
    fn named(&mut self, name: &str, arguments: Vec<String>) -> String {
        let parameter = |(position, argument): (usize, &String)| match argument.parse::<i128>() {
            Ok(_) => format!("const P{position}: i128,"),
            Err(_) => format!("P{position},"),
        };
        let parameters: String = arguments.iter().enumerate().map(parameter).collect();
        let next = self.structs.len();
        let declaration = format!("pub struct r#{name}<{parameters}>(super::NoLayout);");
        let module = self.structs.entry(declaration).or_insert_with_key(|declaration| {
            let _ = write!(self.code, "pub mod m{next} {{ {declaration} }}");
            next
        });
        format!("m{module}::r#{name}<{}>", arguments.join(","))
    }

    fn ty(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Tensor { shape, .. } | Ty::Generic { shape, .. } => {
                let sizes = shape.iter().map(|size| self.size(size)).collect();
                self.named(&self.program.show_element(ty.element().expect("it is a tensor")), sizes)
            }
            Ty::Element(element) => self.named(&self.program.show_element(*element), Vec::new()),
            Ty::Size(size) => self.size(size),
            Ty::Tuple(parts) => {
                format!("({})", parts.iter().map(|part| self.ty(part) + ",").collect::<String>())
            }
            Ty::Struct(id, arguments) => {
                let arguments = arguments.iter().map(|argument| self.ty(argument)).collect();
                self.named(&self.program.structure(*id).name.text, arguments)
            }
            Ty::List(kind, element) => match (kind, self.ty(element)) {
                (ListKind::Array(len), element) => match self.size(len) {
                    len if len.parse::<usize>().is_ok() => format!("[{element}; {len}]"),
                    len => self.named("Array", vec![element, len]),
                },
                (ListKind::Vec, element) => self.named("Vec", vec![element]),
                (ListKind::Option, element) => self.named("Option", vec![element]),
                (ListKind::Packed, element) => element,
            },
            Ty::Opaque(name) => self.named(&self.program.graph.describe(*name), Vec::new()),
            Ty::Function(parts) => {
                let mut parts: Vec<_> = parts.iter().map(|part| self.ty(part)).collect();
                let result = parts.pop().unwrap_or_default();
                format!("fn({}) -> {result}", parts.join(","))
            }
            Ty::Generator => self.named("Rng", Vec::new()),
            Ty::Never => self.named("Unknown", Vec::new()),
        }
    }

    fn size(&mut self, size: &Size) -> String {
        if !size.is_nameable() {
            return self.named("Dyn", Vec::new());
        }
        let mut terms: Vec<_> = size.terms().iter().collect();
        terms.sort_by_key(|term| (term.coefficient < 0, term.factors.is_empty()));
        let mut sum = None;
        for term in terms {
            let (operator, magnitude) =
                (if term.coefficient < 0 { "Diff" } else { "Sum" }, self.term(term));
            sum = Some(match sum {
                None if term.coefficient > 0 => magnitude,
                _ => self.named(operator, vec![sum.unwrap_or("0".into()), magnitude]),
            });
        }
        sum.unwrap_or("0".into())
    }

    /// A term without its sign.
    fn term(&mut self, Term { factors, coefficient }: &Term) -> String {
        let magnitude = coefficient.saturating_abs();
        let mut parts =
            Vec::from_iter((magnitude != 1 || factors.is_empty()).then(|| magnitude.to_string()));
        for factor in factors {
            let (name, operands) = match factor {
                // The axes of `..S` are described as `S[0]`, `S[1]` and so on.
                Factor::Symbol(symbol) => {
                    let name = self.program.graph.describe(*symbol);
                    (name.replace("[0]", "").replace('[', "_").replace(']', ""), Vec::new())
                }
                Factor::Quotient(a, b) => ("Quot".into(), vec![self.size(a), self.size(b)]),
                Factor::Product(a, b) => ("Prod".into(), vec![self.size(a), self.size(b)]),
            };
            parts.push(self.named(&name, operands));
        }
        if parts.len() == 1 { parts.remove(0) } else { self.named("Prod", parts) }
    }
}
