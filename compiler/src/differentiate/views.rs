//! The rule of views: a view again where one will do, and else an update in place.

use super::backward::Backward;
use crate::ir::{Node, Op, View, ViewAxis, small_len};
use crate::size::Size;

impl<'g> Backward<'_, 'g> {
    pub fn view(&mut self, view: &View, x: Node<'g>, y: Node<'g>) {
        let Some(parts) = self.take_parts(y, |update| matches!(update, Op::AddToView(_))) else {
            let g = self.take(y);
            return self.give_view(x, view.clone(), g);
        };
        // A part of a view is a part of its source, so nothing of the view's size is made.
        for (update, others) in parts {
            let Op::AddToView(inner) = update else { unreachable!("only these were taken") };
            self.give_view(x, view.then(&inner, &x.shape()), others[0]);
        }
    }

    fn give_view(&mut self, x: Node<'g>, view: View, g: Node<'g>) {
        let mut view = view.tidied(&x.shape());
        let (walked, repeated): (Vec<_>, Vec<_>) =
            (0..g.rank()).partition(|&axis| view.axes[axis].source().is_some());
        let repeated = repeated.into_iter().filter(|&axis| !g.size(axis).is(1)).collect();
        let g = if walked.len() == g.rank() { g } else { g.sum(repeated, true).permute(walked) };
        view.axes.retain(|axis| axis.source().is_some());
        match boxed(&view, g, x.rank()).filter(|(_, part)| part.shape() == x.shape()) {
            Some((_, whole)) => self.give(x, || whole),
            None => self.give_part(x, Op::AddToView(view), &[g]),
        }
    }
}

/// If a view shows a box of its source, where that starts, and `g` under the source's own axes.
fn boxed<'g>(view: &View, mut g: Node<'g>, rank: usize) -> Option<(Vec<Size>, Node<'g>)> {
    let mut starts = vec![Size::from(0); rank];
    view.starts.iter().for_each(|(axis, start)| starts[*axis] = start.clone());
    let mut inverse = vec![ViewAxis::Repeat(1.into()); rank];
    for (position, axis) in view.axes.iter().enumerate() {
        let source = axis.source().filter(|&source| inverse[source].source().is_none())?;
        inverse[source] = ViewAxis::Whole(position);
        match axis {
            ViewAxis::Walk { size, step, .. } if step.is(-1) => {
                starts[source] = &starts[source] - size + 1;
                g = g.reverse(position);
            }
            ViewAxis::Walk { step, .. } if !step.is(1) => return None,
            _ => {}
        }
    }
    Some((starts, g.view(View::new(inverse))))
}

/// The sum of these updates as one concatenation, if they are the slices that `x` was split into.
pub(super) fn joined<'g>(x: Node<'g>, parts: &[(Op, Vec<Node<'g>>)]) -> Option<Node<'g>> {
    let slice = |(update, others): &(Op, Vec<Node<'g>>)| match update {
        Op::AddToView(view) => boxed(view, others[0], x.rank()),
        _ => None,
    };
    let mut slices = parts.iter().map(slice).collect::<Option<Vec<_>>>()?;
    let is_cut = |axis: &usize| slices.iter().any(|(_, part)| part.size(*axis) != x.size(*axis));
    let [axis] = (0..x.rank()).filter(is_cut).collect::<Vec<_>>()[..] else { return None };
    let (mut end, mut ordered) = (Size::from(0), Vec::new());
    while !slices.is_empty() {
        let (_, next) = slices.remove(slices.iter().rposition(|(starts, _)| starts[axis] == end)?);
        end = end + next.size(axis);
        ordered.push(next);
    }
    (end == x.size(axis)).then(|| x.graph.concat(&ordered, axis))
}

/// The same elements in memory of their own.
pub(super) fn copied(x: Node) -> Node {
    if small_len(&x.shape()).is_some() { x } else { x.graph.concat(&[x], 0) }
}
