//! Loops that fill one row of a tensor in each pass.

use super::{DType, Graph, MapFn, Node, Op, Region, Type, View};
use crate::size::{Size, SymbolKind};

impl Graph {
    /// How many passes a loop makes up to this bound, which may be negative.
    pub fn pass_count(&self, bound: Node) -> Size {
        if let Some((Op::SizeValue(size), _)) = bound.producer()
            && size.is_plainly_natural()
        {
            return size;
        }
        let passes = bound.binary(MapFn::Maximum, 0.0);
        self.read(passes, SymbolKind::Unknown, "is the number of passes of a loop")
    }

    /// The tensor of `count` rows, each of which a loop makes from its index.
    pub fn stack_rows<'g>(&'g self, count: &Size, row: impl FnOnce(&Size) -> Node<'g>) -> Node<'g> {
        let (index, mut body) = (self.declare(Type::scalar(DType::I64)), Region::default());
        let [start, go_on, end] = self.extend(&mut body, || {
            let position = self.read(index, SymbolKind::Unknown, "is the index of a loop");
            let row = row(&position);
            let start = self.declare(row.stacked_type(count));
            [start, self.flag(true), start.with_row(position, row)]
        });
        (body.parameters, body.results) =
            (Node::values(&[index, start]), Node::values(&[go_on, end]));
        let first = self.zeros(end.dtype(), &end.shape());
        let rows = self.declare(end.ty());
        self.add(
            Op::Loop,
            &[self.size_value(0), self.size_value(count), first],
            &[rows],
            vec![body],
        );
        rows
    }
}

impl Node<'_> {
    /// The type of a tensor with `count` rows like this one.
    pub fn stacked_type(self, count: &Size) -> Type {
        Type::tensor(self.dtype(), [std::slice::from_ref(count), &self.shape()].concat())
    }

    /// This tensor with one row replaced.
    pub fn with_row(self, index: Size, row: Self) -> Self {
        self.update(Op::Assign(View::at(self.rank(), 0, index)), &[row])
    }
}
