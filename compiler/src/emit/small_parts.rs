//! Reading and writing one element or a small part of any tensor, without a call into the engine.

use super::body::Body;
use super::kernel::apply;
use super::text::{self, joined};
use crate::ir::{
    DType, Instruction, MapFn, Node, Op, Storage, Value, View, ViewAxis, static_shape,
};
use crate::size::Size;

/// What `e{value}` is, for a value that a loop has opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// The runtime's `Indexer`, which reads an array with any strides.
    Indexer,
    /// A `&mut` to the row-major elements.
    Slice,
}

/// For each axis of a view with this static `shape`: the source axis that it walks, its size and its step.
fn walks(view: &View, shape: &[Size]) -> Vec<(usize, i64, Size)> {
    let walk = |(axis, size): (&ViewAxis, i64)| match axis {
        ViewAxis::Whole(axis) => (*axis, size, 1.into()),
        ViewAxis::Walk { source, step, .. } => (*source, size, step.clone()),
        ViewAxis::Repeat(_) => (0, size, 0.into()),
    };
    view.axes.iter().zip(static_shape(shape).expect("a small part")).map(walk).collect()
}

fn row_major_stride(shape: &[Size], axis: usize) -> Size {
    Size::product(shape.iter().skip(axis + 1))
}

/// Where a view starts among row-major elements, as a `usize`.
fn offset(view: &View, source: &[Size]) -> String {
    let add = |offset: Size, (axis, start): &(usize, Size)| {
        offset + start * &row_major_stride(source, *axis)
    };
    format!("({}) as usize", text::index(&view.starts.iter().fold(0.into(), add)))
}

/// A view of row-major elements: the offset, sizes and strides that the runtime takes.
pub(super) fn strided(view: &View, source: &[Size], shape: &[Size]) -> String {
    let walks = walks(view, shape);
    let stride = |(axis, _, step): &(usize, i64, Size)| {
        format!("({}) as isize", text::index(&(step * &row_major_stride(source, *axis))))
    };
    let (sizes, strides) =
        (joined(walks.iter().map(|walk| walk.1)), joined(walks.iter().map(stride)));
    format!("{}, [{sizes}], [{strides}]", offset(view, source))
}

/// The closure that gives an element after an update, from the old one and the update's.
pub(super) fn combination(update: &Op, dtype: DType) -> String {
    let adds = !matches!(update, Op::Assign(_) | Op::Scatter);
    format!(
        "#[inline(always)] |a, b| {}",
        if adds { apply(MapFn::Add, dtype, &["a", "b"]) } else { "b".into() }
    )
}

impl Body<'_, '_> {
    /// The tensor of which this instruction reads a small part, if it does.
    pub fn part_source(
        &self,
        Instruction { op, inputs, outputs, .. }: &Instruction,
    ) -> Option<Value> {
        (matches!(op, Op::View(_)) && self.storage(outputs[0]).is_on_stack()).then(|| inputs[0])
    }

    pub fn indexer(&self, array: Value) -> String {
        let x = self.graph.node(array);
        let (element, sizes) =
            (text::element(x.dtype()), joined(x.shape().iter().map(text::index)));
        format!("{}.indexer::<{element}, {}>([{sizes}])", self.name(array), x.rank())
    }

    /// The `T` or the `[T; N]` that a view of `x` shows, which is `output`.
    pub fn part(&self, x: Node, view: &View, output: Node) -> String {
        let (shape, opened) = (x.shape(), format!("e{}", x.value.0));
        let indexer = match (self.opened.get(&x.value), self.storage(x.value)) {
            (Some(Access::Indexer), _) => opened,
            (None, Storage::Array) => self.indexer(x.value),
            (access, _) => {
                let elements = if access.is_some() { format!("&*{opened}") } else { self.slice(x) };
                return match view.axes.is_empty() {
                    true => format!("({elements})[{}]", offset(view, &shape)),
                    false => format!(
                        "rt::small::view({elements}, {})",
                        strided(view, &shape, &output.shape())
                    ),
                };
            }
        };
        let start = |axis: usize| {
            let starts = view.starts.iter().filter(|(started, _)| *started == axis);
            text::index(&starts.fold(0.into(), |sum: Size, (_, start)| sum + start))
        };
        let start = joined((0..x.rank()).map(start));
        let walk = |(axis, size, step): (usize, i64, Size)| {
            format!("({axis}, {size}, {})", text::index(&step))
        };
        match view.axes.is_empty() {
            true => format!("{indexer}.get([{start}])"),
            false => format!(
                "{indexer}.part([{start}], [{}])",
                joined(walks(view, &output.shape()).into_iter().map(walk))
            ),
        }
    }

    /// The statement that makes an `Assign` or an `AddToView` in `elements`, a `&mut` to those of `x`.
    pub fn update_part(&self, elements: &str, update: &Op, [x, value]: [Node; 2]) -> String {
        let (Op::Assign(view) | Op::AddToView(view)) = update else {
            unreachable!("{update:?} has no view")
        };
        if matches!(update, Op::Assign(_)) && view.axes.is_empty() {
            return format!(
                "({elements})[{}] = {}",
                offset(view, &x.shape()),
                self.name(value.value)
            );
        }
        let (part, combine) =
            (strided(view, &x.shape(), &value.shape()), combination(update, x.dtype()));
        format!("rt::small::update({elements}, {part}, {}, {combine})", self.slice(value))
    }

    pub fn store(&mut self, update: &Op, inputs: &[Value]) {
        let (elements, operands) =
            (format!("&mut *e{}", inputs[0].0), [0, 1].map(|at| self.graph.node(inputs[at])));
        self.line(self.update_part(&elements, update, operands));
    }

    /// Opens a tensor for the stores of the loop that follows.
    pub fn exclusive(&mut self, input: Value, output: Value) {
        let (x, id) = (self.graph.node(output), output.0);
        if self.storage(output).is_on_stack() {
            self.line(format!("let mut v{id} = {}; let e{id} = &mut v{id}", self.name(input)));
        } else {
            let in_place = self.buffers.in_place(output).expect("planning places it");
            let arguments = self.overwritten(input, in_place);
            let (array, len) =
                (self.fallible("rt::Array::exclusive", arguments), Size::product(&*x.shape()));
            let elements = format!(
                "v{id}.as_mut_slice::<{}>({})",
                text::element(x.dtype()),
                text::index(&len)
            );
            self.line(format!("let mut v{id} = {array}; let e{id} = {elements}"));
        }
        self.opened.insert(output, Access::Slice);
    }
}
