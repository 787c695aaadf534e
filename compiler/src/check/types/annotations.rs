//! Reading the types and generics that users write.

use super::elements::bounds_help;
use super::ty::{Element, LONG_TUPLE, ListKind, Ty};
use crate::check::checker::Checker;
use crate::check::items::program::{Item, ItemId};

use crate::check::values::callable::misplaced_function;
use crate::diagnostic::{Diagnostic, Loc, Result, counted};
use crate::ir::{DType, MAX_RANK, MapFn, Number};
use crate::parse::ast;
use crate::parse::ast::{Axis, Expr, ExprKind, GenericKind, Name, TypeKind};
use crate::size::{Size, Symbol, SymbolKind};
use std::rc::Rc;

/// The longest that a size in a type may be, in symbols and numbers.
pub(super) const MAX_WEIGHT: usize = 128;

/// What a name between `<` and `>` stands for.
#[derive(Clone)]
pub(crate) enum Generic {
    Size(Symbol),
    /// A size that stands only in the result, so that the body has no value for it.
    Promised(Symbol),
    Axes(Vec<Symbol>),
    Tree(Symbol),
    Element(Element),
}

impl<'g> Checker<'g> {
    /// Brings a generic into scope. `rank` is the length of a `..S`, and `dtype` the type of a `T`
    /// unless that is to stay a variable.
    pub(crate) fn declare_generic(
        &mut self,
        generic: &ast::Generic,
        rank: usize,
        dtype: Option<DType>,
    ) -> Result<Vec<Symbol>> {
        let name = &generic.name;
        let symbols: Vec<_> = match generic.kind {
            GenericKind::Axes => (0..rank).map(|axis| format!("{name}[{axis}]")).collect(),
            _ => vec![name.to_string()],
        };
        let symbols: Vec<_> =
            symbols.into_iter().map(|text| self.graph.symbol(SymbolKind::Declared, text)).collect();
        let meaning = match generic.kind {
            GenericKind::Size => Generic::Size(symbols[0]),
            GenericKind::Axes => Generic::Axes(symbols.clone()),
            GenericKind::Tree => Generic::Tree(symbols[0]),
            GenericKind::Element(bound) => {
                Generic::Element(dtype.map_or(Element::Variable(symbols[0], bound), Element::Known))
            }
        };
        if DType::named(&name.text).is_some() || &*name.text == "usize" {
            return Err(name.loc.error(format!("`{name}` cannot be the name of a size")));
        }
        match self.generics.insert(name.text.clone(), meaning) {
            None => Ok(symbols),
            Some(_) => Err(name.loc.error(format!("`{name}` is declared twice"))),
        }
    }

    pub(crate) fn written_type(&mut self, written: &ast::Type) -> Result<Ty> {
        let ty = self.type_or_function(written)?;
        if ty.is_function() { Err(misplaced_function(written.loc)) } else { Ok(ty) }
    }

    /// The type of a parameter or of a `let`, which alone may be a function's.
    pub(crate) fn type_or_function(&mut self, written: &ast::Type) -> Result<Ty> {
        let ty = self.type_as_written(written)?;
        self.require_block_shapes(&ty, written.loc).map(|()| ty)
    }

    fn type_as_written(&mut self, ty: &ast::Type) -> Result<Ty> {
        match &ty.kind {
            TypeKind::Tensor(name, axes) => {
                let element = self.written_element(name)?;
                let mut shape = Vec::new();
                for axis in axes {
                    match axis {
                        Axis::One(size) => shape.push(self.written_size(size)?),
                        Axis::Many(name) => {
                            shape.extend(self.axes(name)?.into_iter().map(Size::from))
                        }
                    }
                }
                if shape.len() > MAX_RANK {
                    let rank = shape.len();
                    return Err(ty.loc.error(format!(
                        "this has {rank} axes, but a tensor has at most {MAX_RANK}"
                    )));
                }
                Ok(Ty::of_element(element, shape.into(), false))
            }
            TypeKind::Named(name, arguments) => self.named_type(name, arguments),
            TypeKind::Tuple(parts) => Ok(Ty::Tuple(
                parts.iter().map(|part| self.written_type(part)).collect::<Result<_>>()?,
            )),
            TypeKind::Array(element, len) => match self.written_size(len)? {
                size if size.constant().is_some() => self.list_type(ListKind::Array(size), element),
                _ => Err(len
                    .loc
                    .error("the length of an array must be a constant")
                    .help("use a `Vec`")),
            },
            TypeKind::Function(parts) => self.function_type(parts),
            TypeKind::Size(_) => Err(ty.loc.error("expected a type, but this is a size")),
        }
    }

    fn function_type(&mut self, written: &[ast::Type]) -> Result<Ty> {
        let part = |(position, part): (usize, &ast::Type)| {
            let (ty, is_result) = (self.type_or_function(part)?, position + 1 == written.len());
            let has_generator = ty.contains(&|ty| *ty == Ty::Generator);
            Err(match ty {
                Ty::Function(_) if is_result => misplaced_function(part.loc),
                Ty::Function(_) => part.loc.error("a function that is a value cannot take another"),
                _ if has_generator && (is_result || ty != Ty::Generator) => {
                    part.loc.error("an `Rng` must be a parameter of its own")
                }
                _ => return Ok(ty),
            })
        };
        written.iter().enumerate().map(part).collect::<Result<_>>().map(Ty::Function)
    }

    fn axes(&self, name: &Name) -> Result<Vec<Symbol>> {
        match self.generics.get(&name.text) {
            Some(Generic::Axes(symbols)) => Ok(symbols.clone()),
            _ => Err(name
                .loc
                .error(format!("`..{name}` is not declared"))
                .help(format!("write `fn f<..{name}>`"))),
        }
    }

    fn list_type(&mut self, kind: ListKind, element: &ast::Type) -> Result<Ty> {
        Ok(Ty::List(kind, Rc::new(self.stored_type(element, false)?)))
    }

    /// The type of a field or of a list's element. Only a whole field may be an `M: Tree`.
    pub(crate) fn stored_type(&mut self, written: &ast::Type, is_field: bool) -> Result<Ty> {
        let ty = self.written_type(written)?;
        let is_packed = |ty: &Ty| matches!(ty, Ty::List(ListKind::Packed, _));
        let problem = if ty.contains(&|ty| *ty == Ty::Generator) {
            "an `Rng` cannot be stored: pass it as a parameter"
        } else if ty.contains(&is_packed) && !(is_field && is_packed(&ty)) {
            "a `Tree` cannot stand inside a list or a field's tuple: give it a field of its own"
        } else if ty.has_long_tuple() {
            LONG_TUPLE
        } else {
            return Ok(ty);
        };
        Err(written.loc.error(problem))
    }

    pub(crate) fn named_type(&mut self, name: &Name, arguments: &[ast::Type]) -> Result<Ty> {
        match (self.generics.get(&name.text), self.program.item(self.unit, &name.text)) {
            (Some(Generic::Tree(symbol)), _) => {
                return Ok(Ty::List(ListKind::Packed, Rc::new(Ty::Opaque(*symbol))));
            }
            (Some(Generic::Element(element)), _) if arguments.is_empty() => {
                return Ok(Ty::of_element(*element, Rc::new([]), true));
            }
            (Some(Generic::Element(_)), _) => {
                return Err(name.loc.error(format!("axes go in brackets, as in `{name}[?, 3]`")));
            }
            (generic @ Some(_), _) | (generic, Some(Item::Const(_))) => {
                let mut help = format!(
                    "write `f32[{name}]` for a tensor, or `dim<{name}>` for the size itself"
                );
                if generic.is_some() {
                    help += &format!("; for an element type, {}", bounds_help(name));
                }
                return Err(name.loc.error(format!("`{name}` is a size, not a type")).help(help));
            }
            (_, Some(Item::Struct(id))) => return self.applied_struct(id, name, arguments),
            (_, Some(Item::Alias(id))) => return self.applied_alias(id, name, arguments),
            (_, Some(Item::Broken)) => return Err(Diagnostic::silent()),
            _ => {}
        }
        Ok(match (&*name.text, arguments, DType::named(&name.text)) {
            (_, [], Some(dtype)) => Ty::Tensor { dtype, shape: Rc::new([]), bare: true },
            ("usize", [], _) => Ty::Size(Size::hole()),
            ("dim", [size], _) => Ty::Size(self.size_argument(size)?),
            ("Rng", [], _) => Ty::Generator,
            ("Vec", [element], _) => self.list_type(ListKind::Vec, element)?,
            ("Option", [element], _) => self.list_type(ListKind::Option, element)?,
            ("Self", [], _) if self.own.is_some() => self.own.clone().expect("just seen"),
            ("dim" | "Vec" | "Option", ..) => {
                return Err(name.loc.error(format!("`{name}` takes one argument in `<>`")));
            }
            (_, _, Some(dtype)) => {
                return Err(name.loc.error(format!("axes go in brackets, as in `{dtype}[?, 3]`")));
            }
            ("Result", ..) => {
                return Err(name.loc.error("a graph function declares no `Result`").help(
                    "write only the value's type, without `Ok`: Rust gets it in a `Result`",
                ));
            }
            _ => {
                let known = DType::ALL
                    .map(DType::name)
                    .into_iter()
                    .chain(["usize", "Rng", "Vec", "Option"]);
                return Err(name
                    .loc
                    .error(format!("there is no type `{name}` in this block"))
                    .help("declare the struct in this block, or import it with `use` inside the block")
                    .suggest(&name.text, known.chain(self.program.item_names(self.unit))));
            }
        })
    }

    fn applied_struct(&mut self, id: ItemId, name: &Name, arguments: &[ast::Type]) -> Result<Ty> {
        self.program.struct_type(id, name.loc)?;
        let generics = &self.program.structure(id).generics;
        Ok(Ty::Struct(id, self.generic_arguments(name, generics, arguments)?))
    }

    /// What is written in `<>` after the name of a struct or an alias.
    pub(super) fn generic_arguments(
        &mut self,
        name: &Name,
        generics: &[ast::Generic],
        arguments: &[ast::Type],
    ) -> Result<Rc<[Ty]>> {
        let needed = generics.iter().filter(|generic| generic.default.is_none()).count();
        if !(needed..=generics.len()).contains(&arguments.len()) {
            let count = arguments.len().clamp(needed, generics.len());
            let (wanted, given) = (counted(count, "argument", "arguments"), arguments.len());
            let bound = if count > needed { "at most " } else { "" };
            return Err(name
                .loc
                .error(format!("`{name}` takes {bound}{wanted} in `<>`, but has {given}")));
        }
        let defaults = generics[arguments.len()..].iter().filter_map(|generic| generic.default);
        let defaults = defaults.map(|dtype| Ok(Ty::Element(Element::Known(dtype))));
        let argument = |(generic, argument): (&ast::Generic, &ast::Type)| match generic.kind {
            GenericKind::Tree => match self.stored_type(argument, true)? {
                Ty::List(ListKind::Packed, tree) => Ok((*tree).clone()),
                Ty::Size(_) => Err(argument.loc.error("expected a struct or a tensor")),
                tree => Ok(tree),
            },
            GenericKind::Element(bound) => {
                self.element_argument(argument, (name, &generic.name, bound)).map(Ty::Element)
            }
            _ => self.size_argument(argument).map(Ty::Size),
        };
        generics.iter().zip(arguments).map(argument).chain(defaults).collect()
    }

    fn size_argument(&mut self, argument: &ast::Type) -> Result<Size> {
        match &argument.kind {
            TypeKind::Size(size) => self.written_size(size),
            TypeKind::Named(name, arguments) if arguments.is_empty() => self.named_size(name),
            _ => Err(argument.loc.error("expected a size, but this is a type")),
        }
    }

    fn written_size(&mut self, expr: &Expr) -> Result<Size> {
        let size = self.size_arithmetic(expr)?;
        if size.has_holes() {
            Ok(Size::hole())
        } else if (-&size - 1).is_plainly_natural() {
            Err(expr
                .loc
                .error(format!("a size cannot be {}", self.show_size(&size)))
                .help("write `?` for any size"))
        } else {
            Ok(size)
        }
    }

    fn size_arithmetic(&mut self, expr: &Expr) -> Result<Size> {
        let mistake = |loc: Loc| {
            loc.error("a size in a type is made of whole numbers, names, `?` and `+ - * /`")
        };
        let too_large = || expr.loc.error("this size is too large");
        Ok(match (&expr.kind, expr.as_name()) {
            (_, Some(name)) => self.named_size(name)?,
            (ExprKind::Unknown, _) => Size::hole(),
            (ExprKind::Number(Number::Integer(n), _), _) => {
                i64::try_from(*n).map_err(|_| too_large())?.into()
            }
            (ExprKind::Unary(MapFn::Neg, operand), _) => -&self.size_arithmetic(operand)?,
            (ExprKind::Binary(first, rest), _) => {
                let mut size = self.size_arithmetic(first)?;
                for (operator, operand) in rest {
                    let mut other = self.size_arithmetic(operand)?;
                    if operator.is_shift() {
                        let amount = other.constant().filter(|amount| (0..63).contains(amount));
                        let error =
                            || operand.loc.error("a size is shifted by a number from 0 to 62");
                        other = (1i64 << amount.ok_or_else(error)?).into();
                    }
                    size = match operator.function {
                        _ if size.has_holes() || other.has_holes() => Size::hole(),
                        MapFn::Add => size + other,
                        MapFn::Sub => size - other,
                        MapFn::Mul => size * other,
                        MapFn::Div if other.is(0) || !other.is_plainly_natural() => {
                            return Err(operand
                                .loc
                                .error("a size can only be divided by one that is positive"));
                        }
                        MapFn::Div | MapFn::FloorDiv => size.floor_div(&other),
                        _ => return Err(mistake(operator.loc)),
                    };
                    if size.weight() > MAX_WEIGHT {
                        return Err(too_large());
                    }
                }
                size
            }
            _ => return Err(mistake(expr.loc)),
        })
    }

    fn is_parameter(&self, name: &Name) -> bool {
        let mut functions = self.program.units[self.unit].module.functions.iter();
        let own = functions.find(|function| std::ptr::eq(&function.name, self.name));
        own.is_some_and(|own| own.parameters.iter().any(|given| given.name.text == name.text))
    }

    fn named_size(&mut self, name: &Name) -> Result<Size> {
        match (self.generics.get(&name.text), self.program.item(self.unit, &name.text)) {
            (Some(Generic::Size(symbol) | Generic::Promised(symbol)), _) => Ok((*symbol).into()),
            (Some(Generic::Axes(_)), _) => {
                Err(name.loc.error(format!("`{name}` is several axes: write `..{name}`")))
            }
            (Some(Generic::Element(_)), _) | (None, Some(Item::Alias(_))) => {
                Err(name.loc.error(format!("`{name}` is a type, not a size")))
            }
            (None, item)
                if self.scope.find(&name.text).is_some()
                    || matches!(item, Some(Item::Const(_))) =>
            {
                let value = self.name_value(name)?;
                self.size(&self.argument(value, format!("`{name}`"), name.loc))
            }
            (_, Some(Item::Broken)) => Err(Diagnostic::silent()),
            _ if &*name.text == "None" || &*name.text == "Dyn" => Err(name
                .loc
                .error(format!("`{name}` is not a size"))
                .help("write `?` for any size")),
            _ if self.is_parameter(name) => Err(name
                .loc
                .error(format!("`{name}` is a parameter, so a signature cannot use it as a size"))
                .help(format!("declare a size `N`, and take `{name}: dim<N>`"))),
            _ => Err(name
                .loc
                .error(format!("there is no size `{name}` here"))
                .help(format!(
                    "declare it, as in `{}<{name}>`, or as a `const` in this block",
                    self.name
                ))
                .suggest(
                    &name.text,
                    self.generics
                        .keys()
                        .map(|name| &**name)
                        .chain(self.program.item_names(self.unit)),
                )),
        }
    }
}
