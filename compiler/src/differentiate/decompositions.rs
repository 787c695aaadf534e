//! The rules of the routines of the feature `linalg`.
//!
//! Each is made of operations that have rules themselves, so it can be differentiated again. The
//! formulas are the usual ones: see Giles, "Collected matrix derivative results" (2008), and for
//! least squares Golub and Pereyra (1973).

use super::backward::{Backward, zero};
use crate::ir::{MapFn, Node, Routine};

impl<'g> Backward<'_, 'g> {
    /// The rules of routines with several results. A result without a cotangent adds no term, so the
    /// gradient of values alone never divides by their differences.
    pub fn decomposition(&mut self, routine: Routine, a: Node<'g>, outputs: &[Node<'g>]) {
        let cotangents: Vec<_> = outputs.iter().map(|&y| self.withdraw(y)).collect();
        match (routine, outputs, &cotangents[..]) {
            (Routine::Qr, &[q, r], &[gq, gr]) => {
                self.give(a, || qr(a, [q, r], gq, gr.unwrap_or_else(|| zero(r))))
            }
            (Routine::Svd, &[u, s, vt], &[gu, gs, gvt]) => {
                self.give(a, || svd([u, s, vt], [gu, gs, gvt]))
            }
            (Routine::Eigh, &[w, v], &[gw, gv]) => self.give(a, || eigh([w, v], [gw, gv])),
            (Routine::Slogdet, _, &[_, Some(g)]) => {
                self.give(a, || for_each_element(g) * a.transposed().inverse())
            }
            // Only the sign of a determinant is left, which moves in steps.
            _ => {}
        }
    }

    /// The rules of those with one result `y`, whose cotangent is `g`.
    pub fn matrix_function(
        &mut self,
        routine: Routine,
        inputs: &[Node<'g>],
        [y, g]: [Node<'g>; 2],
    ) {
        let a = inputs[0];
        match routine {
            Routine::Det => self.give(a, || {
                let (_, m, n) = a.matrix_sizes();
                for_each_element(g) * a.for_each_matrix(Routine::Cofactors, [&[m, n]])[0]
            }),
            Routine::Cofactors => self.give(a, || {
                let total = (y * g).sum([a.rank() - 2, a.rank() - 1].into_iter().collect(), true);
                let sides = triangle(a, MapFn::Eq).select(total, 0.0) - g.transposed().matmul(y);
                a.transposed().solve_by(Routine::Solve, sides)
            }),
            Routine::SolveTriangular { lower, unit_diagonal } => {
                let transposed = Routine::SolveTriangular { lower: !lower, unit_diagonal };
                let gb = a.transposed().solve_by(transposed, g);
                let is_read = match (lower, unit_diagonal) {
                    (true, false) => MapFn::Ge,
                    (true, true) => MapFn::Gt,
                    (false, false) => MapFn::Le,
                    (false, true) => MapFn::Lt,
                };
                self.give(inputs[1], || gb);
                self.give(a, || triangle(a, is_read).select(-gb.matmul(y.transposed()), 0.0));
            }
            Routine::Lstsq => {
                let (b, rcond, at) = (inputs[1], inputs[2], a.transposed());
                let gb = at.least_squares(g, rcond);
                self.give(b, || gb);
                self.give(a, || {
                    let (residual, unreached) = (b - a.matmul(y), g - at.matmul(gb));
                    residual.matmul(a.least_squares(gb, rcond).transposed())
                        + at.least_squares(y, rcond).matmul(unreached.transposed())
                        - gb.matmul(y.transposed())
                });
            }
            _ => unreachable!("it has no rule here"),
        }
    }
}

/// One number for each matrix, ready to broadcast over its elements.
fn for_each_element(x: Node) -> Node {
    x.insert_axis(x.rank(), 1).insert_axis(x.rank(), 1)
}

/// One vector for each matrix, as a row.
fn row(x: Node) -> Node {
    x.insert_axis(x.rank() - 1, 1)
}

/// The elements of a square whose row has this relation to their column.
fn triangle(square: Node, relation: MapFn) -> Node {
    square.graph.row_to_column(relation, square.size(square.rank() - 1))
}

fn total<'g>(terms: impl IntoIterator<Item = Option<Node<'g>>>) -> Node<'g> {
    terms.into_iter().flatten().reduce(|sum, term| sum + term).expect("a result has a cotangent")
}

/// `x / divisor`, but where the divisor is 0 the vectors have no derivative. That gives NaN only if
/// `x` shows that the loss depends on them.
fn quotient<'g>(x: Node<'g>, divisor: Node<'g>) -> Node<'g> {
    let is_defined = divisor.binary(MapFn::Ne, 0.0);
    let undefined = x.binary(MapFn::Ne, 0.0).select(x.like(f64::NAN), 0.0);
    is_defined.select(x / is_defined.select(divisor, 1.0), undefined)
}

/// Each element off the diagonal over its column's value less its row's, and 0 on the diagonal.
fn over_gaps<'g>(x: Node<'g>, values: Node<'g>) -> Node<'g> {
    quotient(triangle(x, MapFn::Ne).select(x, 0.0), row(values) - row(values).transposed())
}

/// It is symmetric, like that of `cholesky`.
fn eigh<'g>([w, v]: [Node<'g>; 2], [gw, gv]: [Option<Node<'g>>; 2]) -> Node<'g> {
    let turned = gv.map(|gv| {
        let turns = over_gaps(v.transposed().matmul(gv), w);
        v.matmul((turns + turns.transposed()) * 0.5)
    });
    total([gw.map(|gw| v * row(gw)), turned]).matmul(v.transposed())
}

fn svd<'g>([u, s, vt]: [Node<'g>; 3], [gu, gs, gvt]: [Option<Node<'g>>; 3]) -> Node<'g> {
    let (v, gv) = (vt.transposed(), gvt.map(Node::transposed));
    let left = gu.map(|gu| u.transposed().matmul(gu));
    let right = gv.map(|gv| vt.matmul(gv));
    // The two sets of vectors turn together, or against each other.
    let turned = left.or(right).map(|square| {
        let together = over_gaps(total([left, right]), s);
        let against = total([left, right.map(|right| -right)]);
        let against = triangle(square, MapFn::Ne).select(against, 0.0);
        let against = quotient(against, row(s) + row(s).transposed());
        u.matmul((together + together.transposed() + against - against.transposed()) * 0.5)
    });
    // The vectors of the longer side may also leave the space that they span.
    let leaving = |basis: Node<'g>, g: Option<Node<'g>>, within: Option<Node<'g>>| {
        let (_, len, count) = basis.matrix_sizes();
        let outside = g.filter(|_| len != count)? - basis.matmul(within?);
        let is_longer = s.graph.size_value(len).binary(MapFn::Gt, s.graph.size_value(count));
        Some(quotient(is_longer.select(outside, 0.0), row(s)))
    };
    let before_vt = total([gs.map(|gs| u * row(gs)), turned, leaving(u, gu, left)]);
    total([Some(before_vt.matmul(vt)), leaving(v, gv, right).map(|x| u.matmul(x.transposed()))])
}

/// The columns of a wide matrix past its first square only pass through `q`.
fn qr<'g>(a: Node<'g>, [q, r]: [Node<'g>; 2], gq: Option<Node<'g>>, gr: Node<'g>) -> Node<'g> {
    let ((_, k, n), columns) = (r.matrix_sizes(), r.rank() - 1);
    if k == n {
        return tall_qr([q, r], gq, gr);
    }
    let square = |x: Node<'g>| x.slice(columns, 0, &k);
    let rest = |x: Node<'g>| x.slice(columns, &k, &n - &k);
    let gq = total([gq, Some(rest(a).matmul(rest(gr).transposed()))]);
    a.graph.concat(&[tall_qr([q, square(r)], Some(gq), square(gr)), q.matmul(rest(gr))], columns)
}

fn tall_qr<'g>([q, r]: [Node<'g>; 2], gq: Option<Node<'g>>, gr: Node<'g>) -> Node<'g> {
    let products =
        total([Some(r.matmul(gr.transposed())), gq.map(|gq| -gq.transposed().matmul(q))]);
    let mirrored = triangle(r, MapFn::Ge).select(products, products.transposed());
    let sides = total([gq, Some(q.matmul(mirrored))]).transposed();
    r.solve_by(Routine::SolveTriangular { lower: false, unit_diagonal: false }, sides).transposed()
}
