//! Text with values in it, as a print or a failed assertion shows them at run time.

use super::DType;

/// Its segments take the inputs of their instruction in order.
pub(crate) type Template = Vec<Segment>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    Text(String),
    /// Takes an input for a width that is an argument, one for such a precision, and then the
    /// leaves of the value.
    Value(Form, Spec<()>),
}

/// What follows the `:` in a placeholder. `A` tells which argument gives a count.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spec<A> {
    /// The fill, the alignment, the sign, `#` and `0`.
    pub flags: String,
    pub width: Option<Count<A>>,
    pub precision: Option<Count<A>>,
    /// Empty for `Display`, and else `?`, `e`, `x` and so on.
    pub style: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Count<A> {
    Number(u16),
    Argument(A),
}

/// The greatest width or precision. Rust's own formatting panics near `u16::MAX`.
pub(crate) const MAX_COUNT: u16 = 9999;

impl<A> Spec<A> {
    pub fn plain(flags: &str, style: &'static str) -> Self {
        Self { flags: flags.into(), width: None, precision: None, style }
    }
}

/// How a value is made of its leaves. The runtime has a type of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// A string, which has no leaves.
    Text(String),
    Tensor(DType),
    /// With the name before it, such as `Some`, or none.
    Tuple(String, Vec<Form>),
    /// A list whose elements are all at hand.
    Items(Vec<Form>),
    /// `hidden` is the number of leaves after the fields.
    Struct {
        name: String,
        fields: Vec<(String, Form)>,
        hidden: usize,
    },
    /// This and the next two are one leaf, whose rows have the inner form.
    List(Box<Form>),
    Option(Box<Form>),
    Packed(Box<Form>),
}

impl Form {
    pub fn leaf_count(&self) -> usize {
        match self {
            Self::Text(_) => 0,
            Self::Tuple(_, parts) | Self::Items(parts) => parts.iter().map(Self::leaf_count).sum(),
            Self::Struct { fields, hidden, .. } => {
                hidden + fields.iter().map(|(_, form)| form.leaf_count()).sum::<usize>()
            }
            Self::Tensor(_) | Self::List(_) | Self::Option(_) | Self::Packed(_) => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}
