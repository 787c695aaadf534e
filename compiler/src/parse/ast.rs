//! A `graph!` block as it was written.

use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, MapFn, Number};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use std::rc::Rc;

#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// Without any `r#`.
    pub text: Rc<str>,
    pub ident: Ident,
    pub loc: Loc,
}

impl Name {
    pub fn made_up(text: &str, loc: Loc) -> Self {
        Self { text: text.into(), ident: Ident::new(text, loc.first), loc }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Default)]
pub(crate) struct Module {
    pub imports: Vec<Import>,
    pub consts: Vec<Const>,
    pub aliases: Vec<Alias>,
    pub structs: Vec<Struct>,
    pub impls: Vec<Impl>,
    /// Methods too.
    pub functions: Vec<Function>,
    /// Mistakes that cost a whole item.
    pub errors: Vec<Diagnostic>,
    /// The names of those items, so that their users add no errors.
    pub broken: Vec<Rc<str>>,
}

/// What stands before an item or a field, and passes to Rust unchanged.
#[derive(Clone)]
pub(crate) struct Header {
    pub attributes: TokenStream,
    pub visibility: TokenStream,
}

impl Header {
    pub fn is_private(&self) -> bool {
        self.visibility.is_empty()
    }

    /// The attributes that begin with this word.
    pub fn attributes_named(&self, word: &str) -> Vec<Group> {
        let is_named = |group: &Group| {
            group.stream().into_iter().next().is_some_and(|first| first.to_string() == word)
        };
        let named = self.attributes.clone().into_iter().filter_map(|token| match token {
            TokenTree::Group(group) if is_named(&group) => Some(group),
            _ => None,
        });
        named.collect()
    }
}

pub(crate) struct Import {
    pub header: Header,
    /// The path up to the item's name, with its last `::`.
    pub prefix: TokenStream,
    pub item: Name,
    pub alias: Name,
}

pub(crate) struct Const {
    pub header: Header,
    pub name: Name,
    pub ty: Name,
    pub value: Expr,
}

pub(crate) struct Alias {
    pub header: Header,
    pub name: Name,
    pub generics: Vec<Generic>,
    pub ty: Type,
    /// The text of its type.
    pub written: String,
}

pub(crate) struct Struct {
    pub header: Header,
    pub name: Name,
    pub generics: Vec<Generic>,
    pub fields: Vec<Field>,
    /// The first mistake among the fields. Each field that has one is left out.
    pub mistake: Option<Diagnostic>,
}

pub(crate) struct Field {
    pub header: Header,
    pub name: Name,
    pub ty: Type,
    /// The text of its type.
    pub written: String,
    /// The names that it may have in a file.
    pub keys: Vec<String>,
    pub buffer: bool,
    pub frozen: bool,
}

pub(crate) struct Impl {
    pub generics: Vec<Generic>,
    pub target: Type,
}

pub(crate) struct Function {
    pub header: Header,
    pub name: Name,
    /// Which of the module's `impls` it stands in.
    pub owner: Option<usize>,
    pub generics: Vec<Generic>,
    /// `self` is one of them, with the type `Self`.
    pub parameters: Vec<Parameter>,
    /// `None` asks for it to be inferred.
    pub result: Option<Type>,
    /// Its last expression is made a `return`. A mistake here leaves the signature usable.
    pub body: Result<Block>,
    /// If `body` is a mistake, the statements of it that could be read. Only an editor needs them.
    pub salvaged: Option<Block>,
    /// The text from `fn` to the body.
    pub heading: String,
    /// Set if the mistake in `body` is in the signature, of which only the readable parts are kept.
    pub is_unreadable: bool,
    /// Whether it has `#[find_nan]`.
    pub finds_nan: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GenericKind {
    Size,
    /// `..S`
    Axes,
    /// `M: Tree`
    Tree,
    /// `T: Float`
    Element(Bound),
}

/// A set of element types. Each has the name of its trait in the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Float,
    Integer,
    Number,
    /// The floats that are only for storage too.
    AnyFloat,
    /// What a layer that computes in `f32` can store its weights as.
    Weight,
}

impl Bound {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Float, Self::Integer, Self::Number, Self::AnyFloat, Self::Weight]
            .into_iter()
            .find(|bound| format!("{bound:?}") == name)
    }
}

pub(crate) struct Generic {
    pub name: Name,
    pub kind: GenericKind,
    /// The `f32` of `W: Weight = f32`, in a struct or an alias.
    pub default: Option<DType>,
}

pub(crate) struct Parameter {
    pub name: Name,
    /// `mut x: ..`
    pub mutable: bool,
    /// `x: &mut ..`
    pub in_place: bool,
    pub ty: Type,
}

impl Parameter {
    /// Whether a call gives it a new value. A generator is a `&mut` too, but has no value.
    pub fn is_lent(&self) -> bool {
        self.in_place && !matches!(&self.ty.kind, TypeKind::Named(ty, _) if &*ty.text == "Rng")
    }
}

pub(crate) struct Type {
    pub kind: TypeKind,
    pub loc: Loc,
}

pub(crate) enum TypeKind {
    Tensor(Name, Vec<Axis>),
    Named(Name, Vec<Type>),
    Tuple(Vec<Type>),
    Array(Box<Type>, Box<Expr>),
    /// `fn(A, B) -> R`: the parameters, and then the result.
    Function(Vec<Type>),
    /// A generic argument that is more than a name, such as `2 * D` or `?`.
    Size(Box<Expr>),
}

pub(crate) enum Axis {
    One(Expr),
    /// `..S`
    Many(Name),
}

pub(crate) struct Block {
    pub statements: Vec<Statement>,
    pub tail: Option<Box<Expr>>,
    pub loc: Loc,
}

pub(crate) enum Statement {
    Let { pattern: Pattern, ty: Option<Type>, value: Box<Expr> },
    Expr(Expr),
}

pub(crate) enum Pattern {
    Ignore,
    Bind {
        name: Name,
        mutable: bool,
    },
    /// `(a, b)` or `[a, b]`.
    Parts {
        patterns: Vec<Pattern>,
        is_tuple: bool,
        loc: Loc,
    },
}

pub(crate) struct Expr {
    pub kind: ExprKind,
    pub loc: Loc,
}

pub(crate) enum ExprKind {
    Number(Number, Option<DType>),
    Text(String),
    /// `?`
    Unknown,
    Path(Path),
    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    /// `[value; count]`
    Repeat(Box<Expr>, Box<Expr>),
    /// `[for .. in .. { .. }]`
    Collect(Box<Loop>),
    /// With any `..base`.
    Struct(Path, Vec<(Name, Expr)>, Option<Box<Expr>>),
    Unary(MapFn, Box<Expr>),
    /// Applied left to right, and flat so that a long sum does not nest.
    Binary(Box<Expr>, Vec<(Operator, Expr)>),
    Cast(Box<Expr>, Name),
    Borrow {
        mutable: bool,
        place: Box<Expr>,
    },
    Call(Path, Vec<Argument>),
    /// The receiver is the first argument.
    Method(Name, Vec<Argument>),
    /// `println!(..)`, `assert!(..)` and the like, with the text of each argument.
    Macro(Name, Vec<Argument>, Vec<String>),
    Field(Box<Expr>, Rc<str>),
    Index(Box<Expr>, Vec<Subscript>),
    Range(Box<Expr>, Box<Expr>),
    /// The end of a range or a slice that is written with `..=`.
    Inclusive(Box<Expr>),
    Assign(Box<Expr>, Option<Operator>, Box<Expr>),
    Block(Block),
    Closure(Box<Closure>),
    If(Box<If>),
    Loop(Box<Loop>),
    Break,
    Continue,
    Return(Option<Box<Expr>>),
    /// The value of a salvaged `let`, which could not be read.
    Unreadable,
}

/// `name`, `name::<..>`, `name::member` or `name::<..>::member`.
pub(crate) struct Path {
    pub name: Name,
    pub arguments: Vec<Type>,
    pub member: Option<Name>,
}

pub(crate) struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Copy)]
pub(crate) struct Operator {
    pub text: &'static str,
    /// A shift applies it to a power of 2.
    pub function: MapFn,
    pub loc: Loc,
}

impl Expr {
    /// The end of a range as it is written, and how far beyond that the range stops.
    pub fn as_end(&self) -> (&Self, i64) {
        match &self.kind {
            ExprKind::Inclusive(last) => (last, 1),
            _ => (self, 0),
        }
    }
}

impl Operator {
    pub fn is_shift(&self) -> bool {
        matches!(self.text, "<<" | ">>")
    }
}

pub(crate) enum Subscript {
    At(Box<Expr>),
    /// The start, end and step.
    Slice([Option<Box<Expr>>; 3]),
}

pub(crate) struct Closure {
    pub parameters: Vec<(Pattern, Option<Type>)>,
    pub result: Option<Type>,
    /// It is made a `return`.
    pub body: Expr,
    /// Every name in it. Those of outer variables are captured.
    pub mentions: Vec<Rc<str>>,
}

pub(crate) struct If {
    /// The `x` of `if let Some(x) = condition`.
    pub some: Option<Pattern>,
    pub condition: Expr,
    pub then: Block,
    pub otherwise: Option<Expr>,
}

pub(crate) struct Loop {
    pub head: LoopHead,
    pub body: Block,
    /// Every name in the loop. Those of mutable variables are carried from one pass to the next.
    pub mentions: Vec<Rc<str>>,
}

pub(crate) enum LoopHead {
    For(Pattern, Expr),
    While(Expr),
    Forever,
}
