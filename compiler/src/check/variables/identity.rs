//! Giving each variable a value of its own, so that `grad` can tell a copy from its source.

use crate::check::values::value::Val;
use crate::ir::{Handover, Node, Value};
use std::rc::Rc;

/// [`Handover::Assigned`] or [`Handover::Updated`].
pub(crate) type Replacement = fn(Rc<[Value]>) -> Handover;

impl<'g> Val<'g> {
    /// The same value, as the start of a new variable.
    pub fn declared(&self) -> Self {
        self.map_leaves(&|leaf| leaf.handed_over(Handover::Declared))
    }

    /// The same value, as it takes the place of `old` in a variable.
    pub fn replacing(&self, old: &Self, how: Replacement) -> Self {
        if self.parts().is_empty() || old.parts().is_empty() {
            let old: Rc<[Value]> = Node::values(&old.leaves()).into();
            return self.map_leaves(&|leaf| leaf.handed_over(how(old.clone())));
        }
        let part = |(position, part): (usize, &Self)| match old.parts().get(position) {
            Some(old) => part.replacing(old, how),
            None => part.declared(),
        };
        self.with_parts(self.parts().iter().enumerate().map(part).collect())
    }

    /// The same value, with each tensor and each run-time list changed.
    pub fn map_leaves(&self, change: &dyn Fn(Node<'g>) -> Node<'g>) -> Self {
        match self {
            Self::Tensor(node) => change(*node).into(),
            Self::List(kind, element, list) => {
                Self::List(kind.clone(), element.clone(), change(*list))
            }
            _ => self.with_parts(self.parts().iter().map(|part| part.map_leaves(change)).collect()),
        }
    }
}
