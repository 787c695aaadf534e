//! The rule of a max pool. Its forward pass is a chain of `Maximum`s over shifted views, whose own
//! rules would keep every link, and scatter once for each shift.

use super::backward::Backward;
use super::maps::rectified;
use crate::ir::{DType, MapFn, Node, Number, Op, Routine, Type, View, ViewAxis};

/// A longer chain is not examined, which keeps the search linear.
const MOST_SHIFTS: usize = 16;

impl<'g> Backward<'_, 'g> {
    /// Gives `g` to the tensor that `y` is a max pool of. `None` if it is not one.
    pub fn pool(&mut self, y: Node<'g>, g: Node<'g>) -> Option<()> {
        let (mut first, mut shifts) = (y, Vec::new());
        while let Some((Op::Map(MapFn::Maximum), operands)) = first.producer()
            && (first == y || !self.is_awaited(first))
            && shifts.len() < MOST_SHIFTS
        {
            shifts.insert(0, self.viewed(operands[1])?);
            first = operands[0];
        }
        shifts.insert(0, self.viewed(first)?);
        let (x, rank) = (shifts[0].0, y.rank());
        let down = rank.checked_sub(2).filter(|_| x.rank() == rank)?;
        let step = |axis: usize| match shifts[0].1.axes.get(axis)? {
            ViewAxis::Walk { step, .. } => step.constant()?.try_into().ok().filter(|&n| n > 0),
            _ => Some(1),
        };
        let stride = [step(down)?, step(down + 1)?];
        let in_first_row = |view: &View| view.starts.iter().all(|(axis, _)| *axis != down);
        let width = shifts.iter().take_while(|(_, view)| in_first_row(view)).count().max(1);
        let size = [shifts.len() / width, width];
        if !windows(x, y, size, stride).map(|view| (x, view)).eq(shifts) {
            return None;
        }
        // A `relu` just before is cheaper to undo on the few elements that won.
        let owner = self.owner(x);
        let (source, g) = match rectified(owner).filter(|_| !self.is_awaited(owner)) {
            Some(source) => (source, y.binary(MapFn::Le, 0.0).select(g.like(0.0), g)),
            None => (x, g),
        };
        let numbers = size.iter().chain(&stride).map(|&n| Number::Integer(n as i128)).collect();
        let window =
            self.graph.apply(Op::Constant(numbers), &[], Type::tensor(DType::I64, [4.into()]));
        self.give(source, || x.update(Op::Routine(Routine::MaxPoolGradient), &[g, window]));
        Some(())
    }

    /// The rule of `MaxPoolGradient` itself: in each window, the element of `g` where `x` is first greatest.
    pub fn unpool(&mut self, inputs: &[Node<'g>], g: Node<'g>) {
        let (x, pooled) = (inputs[0], inputs[1]);
        let Some((Op::Constant(window), _)) = inputs[2].producer() else {
            unreachable!("`pool` made a constant")
        };
        let [size, stride] = [0, 2].map(|at| [at, at + 1].map(|i| window[i].as_f64() as usize));
        let places = windows(x, pooled, size, stride).map(|at| (x.view(at.clone()), g.view(at)));
        let winners = places.reduce(|(greatest, chosen), (value, term)| {
            let stays = greatest.binary(MapFn::Ge, value) | greatest.unary(MapFn::IsNan);
            (stays.select(greatest, value), stays.select(chosen, term))
        });
        self.give(pooled, || winners.expect("a window has a place").1);
    }

    /// The tensor that `x` is a view of, through any number of views, and that view.
    fn viewed(&self, x: Node<'g>) -> Option<(Node<'g>, View)> {
        let (mut source, mut view) = (x, View::identity(x.rank()));
        while let Some((Op::View(inner), inputs)) = source.producer()
            && !self.is_awaited(source)
        {
            (source, view) = (inputs[0], inner.then(&view, &inputs[0].shape()));
        }
        (source != x).then_some((source, view))
    }
}

/// For each place in a window, the view of `x` that shows that place of every window.
fn windows(
    x: Node,
    pooled: Node,
    size: [usize; 2],
    stride: [usize; 2],
) -> impl Iterator<Item = View> {
    (0..size[0] * size[1]).map(move |place| {
        let mut view = View::identity(x.rank() - 2);
        for (side, start) in [place / size[1], place % size[1]].into_iter().enumerate() {
            let (source, step) = (x.rank() - 2 + side, (stride[side] as i64).into());
            view.axes.push(ViewAxis::Walk { source, size: pooled.size(source), step });
            view.starts.push((source, (start as i64).into()));
        }
        view.tidied(&x.shape())
    })
}
