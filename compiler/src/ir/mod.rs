//! The intermediate form: immutable values, a few primitives, and nested regions. It knows no stage.
//!
//! Structs are flattened to their leaves. A region may use any value or symbol defined before it in
//! a region that encloses it. Each symbol is defined once, by an instruction or as a function's
//! parameter; only the `Measure`s just after a value may define symbols in its own type. No
//! instruction fails on a user's data but those that [`Op::has_effect`] names.

mod attention;
mod build;
pub(crate) mod capacity;
mod compose;
mod element;
mod fold;
mod function;
mod fused;
mod inline;
mod matrices;
mod message;
mod op;
mod routine;
mod site;
mod specialise;
mod stacking;
mod storage;
mod template;
mod variables;
mod view;

pub(crate) use attention::{Attention, AttentionOptions};
pub(crate) use build::{Graph, Node};
pub(crate) use capacity::MAX_RANK;
pub(crate) use element::{BLOCK, DType, Number};
pub(crate) use function::Function as MapFn;
pub(crate) use fused::{Direction, Kernel, Part, Pass, PassOutput, Rows, Sweep, Term, cost, spans};
pub(crate) use inline::{Inliner, append_copy, flattened};
pub(crate) use message::{Message, Piece, message};
pub(crate) use op::{
    Axes, Convolution, Convolved, ErrorKind, Gradient, GradientLeaf, GradientOptions, ListOp, Op,
    Reduction, Relation, Requirement, Role,
};
pub(crate) use routine::{Border, Results, Routine, TypeArgument};
pub(crate) use site::{Site, Source};
pub(crate) use specialise::specialise;
pub(crate) use storage::{MAX_SMALL_OPERAND, Storage, small_len};
pub(crate) use template::{Count, Form, MAX_COUNT, Segment, Spec, Stream, Template};
pub(crate) use variables::{Edges, Handover};
pub(crate) use view::{View, ViewAxis};

use crate::size::{Size, Symbol};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Tensor(DType, Rc<[Size]>),
    /// Rows of tensors and lists. Its length, and the sizes in each row, are known at run time.
    List,
    /// A source of random keys.
    Generator,
    /// A parameter or a closure, until specialising.
    Function,
}

impl Type {
    pub fn tensor(dtype: DType, shape: impl Into<Rc<[Size]>>) -> Self {
        Self::Tensor(dtype, shape.into())
    }

    pub fn scalar(dtype: DType) -> Self {
        Self::tensor(dtype, [])
    }

    /// Empty for anything but a tensor.
    pub fn shape(&self) -> &[Size] {
        match self {
            Self::Tensor(_, shape) => shape,
            _ => &[],
        }
    }

    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Tensor(dtype, _) => Some(*dtype),
            _ => None,
        }
    }

    pub fn map_sizes(&self, change: &mut dyn FnMut(&Size) -> Size) -> Self {
        match self {
            Self::Tensor(dtype, shape) => Self::Tensor(*dtype, shape.iter().map(change).collect()),
            other => other.clone(),
        }
    }
}

/// The sizes, if all are numbers.
pub(crate) fn static_shape(shape: &[Size]) -> Option<Vec<i64>> {
    shape.iter().map(Size::constant).collect()
}

/// The number of elements, if it is known and at most `limit`.
pub(crate) fn static_len(shape: &[Size], limit: i64) -> Option<i64> {
    let times = |len: i64, size: &Size| len.checked_mul(size.constant().filter(|&n| n >= 0)?);
    shape.iter().try_fold(1, times).filter(|&len| len <= limit)
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// Such as the arms of an `If`, or the body of a `Loop`.
    pub regions: Vec<Region>,
    pub site: Rc<Site>,
}

impl Instruction {
    /// Whether no work may be put off until after it: it is seen to happen, or it may update a value
    /// in place, and so must come after every read of the old one.
    pub fn is_barrier(&self) -> bool {
        self.op.is_update()
            || self.op.is_ordered()
            || !self.regions.is_empty()
            || matches!(self.op, Op::Call(..))
    }

    /// The operations that it does, in order.
    pub fn sources(&self) -> Vec<Source> {
        match &self.op {
            Op::Kernel(kernel) => kernel.sources.clone(),
            Op::Sweep(sweep) => sweep.sources.clone(),
            Op::Convolve(own) if own.epilogue.is_some() => {
                own.epilogue.iter().flat_map(|kernel| kernel.sources.clone()).collect()
            }
            _ => vec![self.site.source()],
        }
    }

    /// Drops the other outputs of an `If` or a `Loop`, with all that carries them through it.
    pub fn retain_outputs(&mut self, is_kept: &[bool]) {
        // In each of these lists, the outputs are matched by the last entries.
        let retain = |values: &mut Vec<Value>| {
            let mut flags = std::iter::repeat_n(&true, values.len() - is_kept.len()).chain(is_kept);
            values.retain(|_| flags.next() == Some(&true));
        };
        retain(&mut self.outputs);
        self.regions.iter_mut().for_each(|region| retain(&mut region.results));
        if self.op == Op::Loop {
            retain(&mut self.inputs);
            retain(&mut self.regions[0].parameters);
        }
    }

    /// Visits its inputs, and every value that its regions read.
    pub fn visit_uses(&self, visit: &mut dyn FnMut(Value)) {
        self.inputs.iter().copied().for_each(&mut *visit);
        for region in &self.regions {
            region.instructions.iter().for_each(|inner| inner.visit_uses(visit));
            region.results.iter().copied().for_each(&mut *visit);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Region {
    pub parameters: Vec<Value>,
    pub instructions: Vec<Instruction>,
    pub results: Vec<Value>,
    /// Kept by `captured`, so that nested regions are not walked again at each level above them.
    /// Once `users` has been asked, change a region only through `rewrite` or `forget_uses`.
    pub captured: OnceCell<Vec<Value>>,
}

impl Region {
    /// Visits every instruction, nested ones too.
    pub fn walk(&self, visit: &mut dyn FnMut(&Instruction)) {
        for instruction in &self.instructions {
            visit(instruction);
            instruction.regions.iter().for_each(|region| region.walk(visit));
        }
    }

    /// The positions of the instructions that read each value. A result is read at the end.
    pub fn users(&self) -> HashMap<Value, Vec<usize>> {
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for (position, Instruction { inputs, regions, .. }) in self.instructions.iter().enumerate()
        {
            for &value in inputs.iter().chain(regions.iter().flat_map(Self::captured)) {
                users.entry(value).or_default().push(position);
            }
        }
        let end = self.instructions.len();
        self.results.iter().for_each(|&value| users.entry(value).or_default().push(end));
        users
    }

    /// The outer values that it reads. One that is read more than once is there twice.
    pub fn captured(&self) -> &[Value] {
        self.captured.get_or_init(|| {
            let mut users = self.users();
            let outputs = self.instructions.iter().flat_map(|instruction| &instruction.outputs);
            self.parameters.iter().chain(outputs).for_each(|own| _ = users.remove(own));
            users.iter().flat_map(|(&value, reads)| vec![value; reads.len().min(2)]).collect()
        })
    }

    /// Must follow a change to what it reads.
    pub fn forget_uses(&mut self) {
        self.captured.take();
    }

    /// Applies `change` to every region inside this one, and then to this one.
    pub fn rewrite(&mut self, change: &mut dyn FnMut(&mut Region)) {
        for instruction in &mut self.instructions {
            instruction.regions.iter_mut().for_each(|region| region.rewrite(change));
        }
        change(self);
        self.forget_uses();
    }

    /// The functions that it calls, once for each call.
    pub fn callees(&self) -> Vec<FunctionId> {
        let mut callees = Vec::new();
        self.walk(&mut |instruction| {
            if let Op::Call(callee, _) = instruction.op {
                callees.push(callee);
            }
        });
        callees
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionId(pub usize);

#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    /// Sizes that the caller gives, before the body's parameters.
    pub sizes: Vec<Symbol>,
    /// The positions of the parameters that are leaves of a `&mut`.
    pub lent: Vec<usize>,
    pub body: Region,
}

impl Function {
    pub fn lent_parameters(&self) -> Vec<Value> {
        self.lent.iter().map(|&position| self.body.parameters[position]).collect()
    }
}

/// The functions reachable from `roots`, each after those it calls, or else one that is in a cycle.
pub(crate) fn callees_first(
    functions: &[Function],
    roots: impl IntoIterator<Item = FunctionId>,
) -> Result<Vec<FunctionId>, FunctionId> {
    let (mut entered, mut finished) = (vec![false; functions.len()], vec![false; functions.len()]);
    let mut order = Vec::new();
    let mut stack: Vec<_> = roots.into_iter().map(|root| (root, false)).collect();
    stack.reverse();
    while let Some((id, leaving)) = stack.pop() {
        if leaving {
            finished[id.0] = true;
            order.push(id);
        } else if !std::mem::replace(&mut entered[id.0], true) {
            stack.push((id, true));
            stack.extend(functions[id.0].body.callees().into_iter().map(|callee| (callee, false)));
        } else if !finished[id.0] {
            return Err(id);
        }
    }
    Ok(order)
}
