//! Views: the same elements under other axes.

use crate::size::Size;

/// Slices, permutes, broadcasts and windows, all at once. A source axis that none of `axes` walks
/// is indexed at its start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    /// Source axes that do not begin at 0.
    pub starts: Vec<(usize, Size)>,
    pub axes: Vec<ViewAxis>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ViewAxis {
    Whole(usize),
    Walk { source: usize, size: Size, step: Size },
    Repeat(Size),
}

impl View {
    pub fn new(axes: impl IntoIterator<Item = ViewAxis>) -> Self {
        Self { starts: Vec::new(), axes: axes.into_iter().collect() }
    }

    pub fn identity(rank: usize) -> Self {
        Self::new((0..rank).map(ViewAxis::Whole))
    }

    /// `size` elements of one axis, from `start`.
    pub fn slice(rank: usize, axis: usize, start: Size, size: Size) -> Self {
        let mut view = Self::identity(rank);
        view.axes[axis] = ViewAxis::Walk { source: axis, size, step: 1.into() };
        view.starts.push((axis, start));
        view
    }

    /// One position of an axis, which is dropped.
    pub fn at(rank: usize, axis: usize, index: Size) -> Self {
        let mut view = Self::identity(rank);
        view.axes.remove(axis);
        view.starts.push((axis, index));
        view
    }

    /// Stretches missing axes, and those whose size is the number 1.
    pub fn broadcast(from: &[Size], to: &[Size]) -> Self {
        let axis = |(axis, size): (usize, &Size)| match (axis + from.len()).checked_sub(to.len()) {
            Some(source) if !from[source].is(1) || size.is(1) => ViewAxis::Whole(source),
            _ => ViewAxis::Repeat(size.clone()),
        };
        Self::new(to.iter().enumerate().map(axis))
    }

    /// A reshape that only adds and drops axes of size 1. More passes can see through a view.
    pub fn reshape(from: &[Size], to: &[Size]) -> Option<Self> {
        let mut kept = (0..from.len()).filter(|&axis| !from[axis].is(1));
        let axis = |size: &Size| match size.is(1) {
            true => Some(ViewAxis::Repeat(1.into())),
            false => kept.next().filter(|&axis| from[axis] == *size).map(ViewAxis::Whole),
        };
        let axes = to.iter().map(axis).collect::<Option<Vec<_>>>()?;
        kept.next().is_none().then(|| Self::new(axes))
    }

    pub fn shape(&self, source: &[Size]) -> Vec<Size> {
        let size = |axis: &ViewAxis| match axis {
            ViewAxis::Whole(axis) => source[*axis].clone(),
            ViewAxis::Walk { size, .. } | ViewAxis::Repeat(size) => size.clone(),
        };
        self.axes.iter().map(size).collect()
    }

    pub fn sizes_mut(&mut self, visit: &mut dyn FnMut(&mut Size)) {
        self.starts.iter_mut().for_each(|(_, start)| visit(start));
        for axis in &mut self.axes {
            match axis {
                ViewAxis::Whole(_) => {}
                ViewAxis::Walk { size, step, .. } => [size, step].into_iter().for_each(&mut *visit),
                ViewAxis::Repeat(size) => visit(size),
            }
        }
    }

    /// The one view that does what `self` and then `next` do. `source` is the shape before both.
    pub fn then(&self, next: &View, source: &[Size]) -> View {
        let walk = |axis: usize| match &self.axes[axis] {
            ViewAxis::Whole(source) => Some((*source, Size::from(1))),
            ViewAxis::Walk { source, step, .. } => Some((*source, step.clone())),
            ViewAxis::Repeat(_) => None,
        };
        let mut starts = self.starts.clone();
        for (axis, start) in &next.starts {
            let Some((source, step)) = walk(*axis) else { continue };
            match starts.iter_mut().find(|(other, _)| *other == source) {
                Some((_, earlier)) => *earlier = &*earlier + &(start * &step),
                None => starts.push((source, start * &step)),
            }
        }
        let axes = next.axes.iter().map(|axis| match axis {
            ViewAxis::Whole(axis) => self.axes[*axis].clone(),
            ViewAxis::Walk { source: axis, size, step } => match walk(*axis) {
                Some((source, by)) => {
                    ViewAxis::Walk { source, size: size.clone(), step: step * &by }
                }
                None => ViewAxis::Repeat(size.clone()),
            },
            ViewAxis::Repeat(_) => axis.clone(),
        });
        View { starts, axes: axes.collect() }.tidied(source)
    }

    /// In the one form that equal views share.
    pub fn tidied(mut self, source: &[Size]) -> View {
        self.starts.retain(|(_, start)| !start.is(0));
        self.starts.sort();
        for axis in &mut self.axes {
            if let ViewAxis::Walk { source: walked, size, step } = axis
                && (*size == source[*walked] && step.is(1))
                && self.starts.iter().all(|(started, _)| started != walked)
            {
                *axis = ViewAxis::Whole(*walked);
            }
        }
        self
    }

    /// Whether it may show one element of its source more than once.
    pub fn repeats(&self) -> bool {
        let shared =
            |source| self.axes.iter().filter(|axis| axis.source() == Some(source)).count() > 1;
        self.axes.iter().any(|axis| match axis {
            ViewAxis::Repeat(size) => !size.is(1),
            ViewAxis::Walk { source, step, .. } => {
                shared(*source) || step.constant().is_none_or(|step| step == 0)
            }
            ViewAxis::Whole(source) => shared(*source),
        })
    }
}

impl ViewAxis {
    pub fn source(&self) -> Option<usize> {
        match *self {
            Self::Whole(source) | Self::Walk { source, .. } => Some(source),
            Self::Repeat(_) => None,
        }
    }
}
