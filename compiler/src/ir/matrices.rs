//! Shorthand for matrices and signals, which their operations and their gradients share.

use super::{Graph, MapFn, Node, Op, Routine, Type};
use crate::size::Size;

impl Graph {
    /// A `bool[n, n]` that compares each element's row with its column.
    pub fn row_to_column(&self, relation: MapFn, n: Size) -> Node<'_> {
        let columns = self.iota(n);
        columns.insert_axis(1, 1).binary(relation, columns)
    }
}

impl<'g> Node<'g> {
    /// The leading axes of matrices, and the rows and columns of each.
    pub fn matrix_sizes(self) -> (Vec<Size>, Size, Size) {
        let (shape, rows) = (self.shape(), self.rank() - 2);
        (shape[..rows].to_vec(), shape[rows].clone(), shape[rows + 1].clone())
    }

    /// The results of a routine of these matrices, each with their leading axes and then its own.
    pub fn for_each_matrix<const N: usize>(self, routine: Routine, own: [&[Size]; N]) -> [Self; N] {
        let (batch, ..) = self.matrix_sizes();
        let ty = |own| Type::tensor(self.dtype(), [&batch[..], own].concat());
        let outputs = own.map(|own| self.graph.declare(ty(own)));
        self.graph.add(Op::Routine(routine), &[self], &outputs, Vec::new());
        outputs
    }

    /// The solution of a square system, by `Solve` or `SolveTriangular`.
    pub fn solve_by(self, routine: Routine, b: Self) -> Self {
        self.derive(Op::Routine(routine), &[b], b.shape())
    }

    pub fn inverse(self) -> Self {
        let identity = self.graph.row_to_column(MapFn::Eq, self.size(self.rank() - 1));
        self.solve_by(Routine::Solve, identity.cast(self.dtype()).broadcast(&self.shape()))
    }

    /// The pseudoinverse of these matrices times `b`. `rcond` is an `f64[]`.
    pub fn least_squares(self, b: Self, rcond: Self) -> Self {
        let ((batch, _, n), (.., k)) = (self.matrix_sizes(), b.matrix_sizes());
        self.derive(Op::Routine(Routine::Lstsq), &[b, rcond], [batch, vec![n, k]].concat())
    }

    /// `[.., N]` to `[.., N / 2 + 1, 2]`.
    pub fn rfft(self) -> Self {
        let mut shape = self.shape().to_vec();
        let bins = shape.remove(self.rank() - 1).floor_div(&2.into()) + 1;
        self.derive(Op::Routine(Routine::Rfft), &[], [shape, vec![bins, 2.into()]].concat())
    }

    /// `[.., n / 2 + 1, 2]` to `[.., n]`.
    pub fn irfft(self, n: Size) -> Self {
        let shape = [&self.shape()[..self.rank() - 2], &[n]].concat();
        self.derive(Op::Routine(Routine::Irfft), &[], shape)
    }
}
