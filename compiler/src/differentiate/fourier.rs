//! The rules of Fourier transforms. Each is linear, and its transpose is its inverse but for weights.

use crate::ir::{MapFn, Node, Op, Routine};
use crate::size::Size;

/// The cotangent of `x`, given that of its transform.
pub(super) fn transposed<'g>(routine: Routine, x: Node<'g>, g: Node<'g>) -> Node<'g> {
    let number = |n: &Size| g.graph.size_value(n).cast(g.dtype());
    match routine {
        Routine::Fft { inverse } => {
            let back = g.update(Op::Routine(Routine::Fft { inverse: !inverse }), &[]);
            let n = number(&x.size(x.rank() - 2));
            if inverse { back / n } else { back * n }
        }
        Routine::Rfft => {
            let n = x.size(x.rank() - 1);
            (g * (number(&n) / multiplicities(g, &n))).irfft(n)
        }
        Routine::Irfft => {
            let n = g.size(g.rank() - 1);
            g.rfft() * (multiplicities(x, &n) / number(&n))
        }
        _ => unreachable!("it is no transform"),
    }
}

/// How many frequencies of a real signal of length `n` each one of its `spectrum` stands for: itself,
/// and its negative unless that is the same.
fn multiplicities<'g>(spectrum: Node<'g>, n: &Size) -> Node<'g> {
    let graph = spectrum.graph;
    let twice = graph.iota(spectrum.size(spectrum.rank() - 2)) * 2.0;
    let has_negative = twice.binary(MapFn::Ne, 0.0) & twice.binary(MapFn::Ne, graph.size_value(n));
    has_negative.select(spectrum.like(2.0), 1.0).insert_axis(1, 1)
}
