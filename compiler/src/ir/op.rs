//! The primitives.

use super::{
    AttentionOptions, DType, FunctionId, Kernel, MapFn, Message, Number, Piece, Routine, Rows,
    Stream, Sweep, Template, Value, View,
};
use crate::size::{Size, Symbol};
use std::rc::Rc;

/// An operation. Its result's shape is in the type of its output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// Elements in row-major order.
    Constant(Rc<[Number]>),
    /// A size as an `i64[]`.
    SizeValue(Size),
    /// `0, 1, 2, ..` as a vector of `i64`.
    Iota,
    /// Stands for a value on a path that never reads it. It is blank: zeros that take no memory, even
    /// in Rust. So it also serves as the zeros of a frozen field and of a quantised type.
    Placeholder,
    /// The input as a new value, under a type whose sizes are known to equal its own.
    Alias,
    /// Operands broadcast: a missing axis stretches, and so does one whose size is the number 1.
    Map(MapFn),
    View(View),
    Reshape,
    /// Keeps the reduced axes with size 1, or drops them, as its type says.
    Reduce(Reduction, Axes),
    /// A cumulative sum along an axis.
    Scan(usize),
    /// `[batch.., m.., summed..]` by `[batch.., summed.., n..]`, given how many axes two groups have.
    Contract {
        batch: usize,
        summed: usize,
    },
    Convolve(Rc<Convolution>),
    Concat(usize),
    /// `(x, value)`: `x` with a view of it replaced.
    Assign(View),
    /// `(x, value)`: `x` with `value` added to a view of it, which may overlap itself.
    AddToView(View),
    /// `(x, ids)`: the axes of `ids` take the place of this axis.
    Gather(usize),
    /// `(x, ids)`: `ids` has the result's shape.
    GatherAlong(usize),
    /// `(x, updates, ids)`: the transpose of `Gather`.
    ScatterAdd(usize),
    /// `(x, updates, ids)`: the transpose of `GatherAlong`.
    ScatterAddAlong(usize),
    /// `(x, updates, ids)`: overwrites along axis 0, the last id winning.
    Scatter,
    Routine(Routine),
    /// `(generator)`: a `u64[]`, which seeds one random routine.
    DrawKey,
    /// `(generator)`: from here on it keeps the keys that are drawn.
    RecordKeys,
    /// `(generator)`: ends the latest `RecordKeys`, and gives its keys as a list.
    RecordedKeys,
    /// `(keys)`: a generator that gives those keys again.
    ReplayKeys,
    List(ListOp),

    /// Defines a symbol as the size of an axis of the input.
    Measure(Symbol, usize),
    /// Defines a symbol as the input, an `i64[]`.
    Read(Symbol),
    /// Defines a symbol as an expression.
    Let(Symbol, Size),

    Require(Rc<Requirement>),
    /// Fails unless a tensor of this type could exist.
    RequireShape(DType, Rc<[Size]>),
    /// Fails unless every element of the input is an index below this size.
    RequireIds(Size),
    /// `(result, operands..)`: fails if the result has a NaN and no operand has, or has an infinity
    /// and all operands are finite. Only `find_nan` makes it.
    RequireFinite,
    Print(Stream, Rc<Template>),
    /// Ends the call with an error. The text continues a sentence begun by the operation's name.
    Fail(ErrorKind, Rc<Template>),
    /// `cfg!(debug_assertions)`, as a `bool[]`.
    DebugAssertions,

    /// `(condition)`, with two regions that give the outputs.
    If,
    /// `(start, stop, carried..)`. The body takes `(index, carried..)`, and gives `(go_on, carried..)`.
    Loop,
    Call(FunctionId, Vec<Size>),
    /// Its region as a function, which may read outer values. Specialising removes it.
    Closure,
    /// `(function, arguments..)`. Specialising makes it a `Call`.
    Apply,

    /// They stand in one region, around steps that the backward pass does again. Planning drops them.
    BeginCheckpoint,
    EndCheckpoint,
    /// An `Alias` that simplifying does not see through, so that what the backward pass does again
    /// is not merged with the first time.
    Recall,
    /// `(q, k, v, scale, mask?, bias?)`, with a region that gives its output. Differentiation puts
    /// another form in its place, and planning its region.
    Attention(AttentionOptions),

    /// `(loss, wrt..)`, with an output like each of `wrt`. Differentiation removes it.
    Gradient(Rc<Gradient>),
    /// The input, with a copy in place of any memory that the caller lent. Only planning makes it.
    Unlend,
    /// The input in memory of its own, for the `Store`s of the loop that follows. Only planning makes it.
    Exclusive,
    /// `(x, value)`: an `Assign` or an `AddToView` that changes `x` itself, which is from `Exclusive`.
    /// It has no output. Only planning makes it, in its last pass.
    Store(Rc<Op>),
    /// Fused maps, perhaps reduced. Only planning makes it.
    Kernel(Rc<Kernel>),
    /// Kernels that share their rows, with several outputs. Only planning makes it.
    Sweep(Rc<Sweep>),
    /// Runs its region on blocks of leading axes. Only planning makes it.
    Rows(Rc<Rows>),
}

/// What a `grad` says besides its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gradient {
    /// One for each input after the loss.
    pub leaves: Vec<GradientLeaf>,
    pub options: GradientOptions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct GradientOptions {
    pub through_updates: bool,
    /// Whether the loss need not depend on `wrt` at all, as a second derivative need not.
    pub may_be_zero: bool,
    /// Whether the loss is made from `wrt` by a function argument, which is free to ignore it.
    pub may_be_ignored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GradientLeaf {
    /// How messages speak of it.
    pub label: String,
    pub is_buffer: bool,
    /// What was asked for of it: each is the chain of `Get`s that leads to an element, and is empty
    /// for the whole.
    pub parts: Vec<Vec<Value>>,
}

impl GradientLeaf {
    /// A whole variable, of which no part has been asked for yet.
    pub fn whole(label: &str) -> Self {
        Self { label: label.into(), is_buffer: false, parts: Vec::new() }
    }
}

/// A convolution over the last two of four axes, or one of its two transposes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Convolution {
    pub gives: Convolved,
    pub stride: [Size; 2],
    /// The zeros before the image. The result's shape tells how many follow it.
    pub padding: [Size; 2],
    pub dilation: [Size; 2],
    pub groups: Size,
    /// Whether the result is `[N, H, W, O]`. Only planning sets this and the next.
    pub is_channels_last: bool,
    /// A map of the sums, and of the inputs after the filters, which gives the result.
    pub epilogue: Option<Kernel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Convolved {
    /// From `(x, w)`.
    Output,
    /// From `(gradient, w)`.
    InputGradient,
    /// From `(x, gradient)`.
    WeightGradient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

/// A set of axes, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axes(pub u32);

impl Axes {
    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..super::MAX_RANK).filter(move |&axis| self.contains(axis))
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |bits, axis| bits | 1 << axis))
    }
}

/// What a field of a row is, for code that walks a list without knowing its type. Where two apply,
/// the greater does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    Data,
    /// In a `#[buffer]` field, which `leaves` passes over.
    Buffer,
    /// In a `#[frozen]` field. It is a constant to `grad` too, and its zeros are blank.
    Frozen,
    /// A `dim<N>`. It is part of the shape, so zeros and gradients keep it.
    Size,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ListOp {
    New,
    Len,
    /// `(list, index)`: one field of a row.
    Get(usize),
    /// `(list, fields..)`, with the role of each field.
    Push(Rc<[Role]>),
    /// `(list, index, fields..)`, likewise.
    Set(Rc<[Role]>),
    /// `(list, index)`: lets go of a row that is about to be set, so that it can change in place.
    Vacate,
    /// Gives a skeleton, and the list of its tensors of this type, flattened.
    SplitLeaves(DType),
    /// `(skeleton, leaves)`.
    JoinLeaves(DType),
    /// `(skeleton)`: for each tensor of this type, a row with its rank.
    LeafRanks(DType),
    /// With the role of the field that holds the list.
    ZerosLike(Role),
    /// The list, through which no gradient passes.
    Detach,
    /// Fails unless two lists have the same lengths and shapes throughout.
    RequireLike,

    // The cotangent of a list is sparse: a field that it lacks is zero, and `New` lacks them all.
    /// `(sparse, index, term)`: adds to one field of a row.
    Accumulate(usize),
    /// `(sparse, index, zeros)`: one field of a row.
    Peek(usize),
    /// `(sparse, index)`: makes one field zero, or the whole row.
    Forget(Option<usize>),
    /// The sum of two sparse lists.
    Merge,
    /// `(sparse, primal)`: an ordinary list like `primal`.
    Densify,
    Sparsify,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    pub left: Size,
    pub relation: Relation,
    pub right: Size,
    pub kind: ErrorKind,
    pub message: Message,
    /// Whether the user wrote it, so that no later check may fail in its place.
    pub is_assertion: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Equal,
    AtMost,
    /// `0 <= left < right`, which takes one comparison.
    IndexBelow,
}

/// The runtime's kinds of error that a check on sizes can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ErrorKind {
    Shape,
    Index,
    Value,
}

impl Op {
    /// Whether it must run even if nothing uses its outputs. Regions are judged by what they hold.
    pub fn has_effect(&self) -> bool {
        if let Self::Routine(routine) = self {
            return routine.call().demand.is_some();
        }
        matches!(
            self,
            Self::DrawKey
                | Self::RecordKeys
                | Self::RecordedKeys
                | Self::ReplayKeys
                | Self::Require(_)
                | Self::RequireShape(..)
                | Self::RequireIds(_)
                | Self::RequireFinite
                | Self::Print(..)
                | Self::Fail(..)
                | Self::Call(..)
                | Self::Gradient(_)
                | Self::List(ListOp::RequireLike)
        )
    }

    /// Whether the user sees it happen, so that it keeps its place among the checks.
    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Print(..) | Self::Fail(..))
    }

    pub fn is_gradient(&self) -> bool {
        matches!(self, Self::Gradient(_))
    }

    pub fn defined_symbol(&self) -> Option<Symbol> {
        match *self {
            Self::Measure(symbol, _) | Self::Read(symbol) | Self::Let(symbol, _) => Some(symbol),
            _ => None,
        }
    }

    /// Whether it gives its first input with some elements changed, which can be done in place.
    pub fn is_update(&self) -> bool {
        matches!(
            self,
            Self::Assign(_)
                | Self::AddToView(_)
                | Self::ScatterAdd(_)
                | Self::ScatterAddAlong(_)
                | Self::Scatter
        )
    }

    /// Visits every size that it reads.
    pub fn sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Size)) {
        match self {
            Self::SizeValue(size) | Self::Let(_, size) | Self::RequireIds(size) => visit(size),
            Self::View(view) | Self::Assign(view) | Self::AddToView(view) => view.sizes_mut(visit),
            Self::Store(update) => Rc::make_mut(update).sizes_mut(visit),
            Self::RequireShape(_, shape) => Rc::make_mut(shape).iter_mut().for_each(visit),
            Self::Call(_, sizes) => sizes.iter_mut().for_each(visit),
            Self::Convolve(convolution) => {
                let Convolution { stride, padding, dilation, groups, .. } =
                    Rc::make_mut(convolution);
                stride.iter_mut().chain(padding).chain(dilation).chain([groups]).for_each(visit);
            }
            Self::Kernel(kernel) => Rc::make_mut(kernel).shape.iter_mut().for_each(visit),
            Self::Sweep(sweep) => Rc::make_mut(sweep).shape.iter_mut().for_each(visit),
            Self::Rows(rows) => {
                let Rows { domain, bytes, work, .. } = Rc::make_mut(rows);
                domain.iter_mut().chain(bytes).chain([work]).for_each(visit);
            }
            Self::Require(requirement) => {
                let requirement = Rc::make_mut(requirement);
                visit(&mut requirement.left);
                visit(&mut requirement.right);
                for piece in &mut requirement.message.0 {
                    if let Piece::Size(size) = piece {
                        visit(size);
                    }
                }
            }
            _ => {}
        }
    }

    pub fn visit_symbols(&self, visit: &mut dyn FnMut(Symbol)) {
        self.clone().sizes_mut(&mut |size| size.visit_symbols(visit));
    }
}
