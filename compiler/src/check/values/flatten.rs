//! Values crossing a boundary as their leaves: into and out of calls, loops and the rows of lists.

use super::value::Val;
use crate::check::checker::{Checker, Derived};
use crate::check::types::coerce::Mode;
use crate::check::types::ty::{ListKind, Ty};
use crate::check::types::unify::Matching;
use crate::diagnostic::Result;
use crate::ir::{ListOp, MapFn, Node, Op, Role, Type};
use crate::size::{Size, Symbol, SymbolKind};
use std::collections::HashSet;
use std::rc::Rc;

impl<'g> Checker<'g> {
    /// A node that is yet to be defined. Each hole becomes a new symbol, for `measure` to define.
    pub(crate) fn declare(&self, ty: &Type, origin: &str) -> Node<'g> {
        let mut fill =
            |size: &Size| if size.has_holes() { self.unknown(origin).into() } else { size.clone() };
        self.graph.declare(ty.map_sizes(&mut fill))
    }

    pub(crate) fn declare_leaves(&self, ty: &Ty, origin: &str) -> Vec<Node<'g>> {
        self.program.leaf_types(ty).iter().map(|(leaf, _)| self.declare(leaf, origin)).collect()
    }

    /// Defines the symbols in these nodes' shapes whose ids are `first` or later.
    pub(crate) fn measure(&self, nodes: &[Node<'g>], first: u32) {
        let mut defined = HashSet::new();
        for &node in nodes {
            for (axis, size) in node.shape().iter().enumerate() {
                if let Some(symbol) =
                    size.symbol().filter(|symbol| symbol.id >= first && defined.insert(*symbol))
                {
                    self.graph.perform(Op::Measure(symbol, axis), &[node]);
                }
            }
        }
    }

    /// Puts leaves together. A struct with holes in its arguments is not yet known to be consistent.
    pub(crate) fn assemble(
        &mut self,
        ty: &Ty,
        leaves: &mut dyn Iterator<Item = Node<'g>>,
    ) -> Val<'g> {
        let mut next = || leaves.next().expect("a leaf for each in the type");
        match ty {
            Ty::Tensor { .. } => Val::Tensor(next()),
            Ty::Size(_) => {
                let node = next();
                self.once(node, Derived::Entry(0), |this| {
                    this.graph.size_value(this.read(node, SymbolKind::Unknown)).into()
                });
                node.into()
            }
            Ty::List(kind, element) => Val::List(kind.clone(), element.clone(), next()),
            Ty::Generator => Val::Generator(next()),
            Ty::Function(types) => Val::Function(types.clone(), next()),
            Ty::Struct(id, arguments) => {
                let fields = self.program.fields(*id, arguments);
                Val::Struct(
                    *id,
                    arguments.clone(),
                    fields.iter().map(|ty| self.assemble(ty, leaves)).collect(),
                )
            }
            _ => Val::Tuple(ty.parts().iter().map(|part| self.assemble(part, leaves)).collect()),
        }
    }

    /// The value of type `ty` whose leaves `define` is given to define. `open` are names in `ty`
    /// that only the leaves can tell.
    pub(crate) fn receive(
        &mut self,
        ty: &Ty,
        open: &[Symbol],
        origin: &str,
        define: impl FnOnce(&[Node<'g>]),
    ) -> Result<Val<'g>> {
        let (first, mut matching) = (self.graph.next_symbol(), Matching::new(open));
        let loose = matching.apply(ty);
        let leaves = self.declare_leaves(&loose, origin);
        define(&leaves);
        self.measure(&leaves, first);
        let value = self.assemble(&loose, &mut leaves.into_iter());
        self.conform_in(&mut matching, Mode::Assume, value, ty, "the value")
    }

    /// Stands for a value on a path that never reads it. It has each size that is in scope there,
    /// since planning may find that size to be a number, and then hold the value on the stack.
    pub(crate) fn stand_in(&mut self, ty: &Type, first_local: u32) -> Node<'g> {
        let ty = ty.map_sizes(&mut |size| {
            if size.mentions(|symbol| symbol.id >= first_local) {
                0.into()
            } else if size.is_plainly_natural() {
                size.clone()
            } else {
                self.read(
                    self.graph.size_value(size).binary(MapFn::Maximum, 0.0),
                    SymbolKind::Unknown,
                )
            }
        });
        self.graph.apply(Op::Placeholder, &[], ty)
    }

    pub(crate) fn empty_list(&self) -> Node<'g> {
        self.graph.list(ListOp::New, &[])
    }

    fn roles(&self, element: &Ty) -> Rc<[Role]> {
        self.program.leaf_types(element).into_iter().map(|(_, role)| role).collect()
    }

    /// `item` must have been conformed to `element`.
    pub(crate) fn push(&self, list: Node<'g>, item: &Val<'g>, element: &Ty) -> Node<'g> {
        self.graph.list(ListOp::Push(self.roles(element)), &[vec![list], item.leaves()].concat())
    }

    /// `item` must have been conformed to `element`.
    pub(crate) fn set_row(
        &self,
        list: Node<'g>,
        index: &Size,
        item: &Val<'g>,
        element: &Ty,
    ) -> Node<'g> {
        let inputs = [vec![list, self.graph.size_value(index)], item.leaves()].concat();
        self.graph.list(ListOp::Set(self.roles(element)), &inputs)
    }

    /// One element of a list, tuple or tensor, at an index that is known to be in range.
    pub(crate) fn row(&mut self, whole: &Val<'g>, index: &Size) -> Result<Val<'g>> {
        let at_hand =
            index.constant().and_then(|index| whole.parts().get(usize::try_from(index).ok()?));
        match (whole, at_hand) {
            (_, Some(Val::Mistake(mistake))) => Err(mistake.clone()),
            (_, Some(item)) => Ok(item.clone()),
            (Val::Tensor(node), _) => Ok(node.at(0, index).into()),
            (Val::List(_, element, _), _) if **element == Ty::Never => Err(self
                .error("cannot tell the type of an empty list's elements")
                .help("declare it, as in `let mut rows: Vec<f32[?]> = [];`")),
            (Val::List(_, element, list), _) => {
                let (graph, inputs) = (self.graph, [*list, self.graph.size_value(index)]);
                self.receive(element, &[], "may differ between the elements of a list", |leaves| {
                    for (field, &leaf) in leaves.iter().enumerate() {
                        graph.add(Op::List(ListOp::Get(field)), &inputs, &[leaf], Vec::new());
                    }
                })
            }
            _ => {
                let listed = self.settle(Val::array(whole.parts().iter().cloned()))?;
                self.row(&listed, index)
            }
        }
    }

    /// The number of elements in a list, tuple or tensor.
    pub(crate) fn length(&mut self, whole: &Val<'g>) -> Size {
        match whole {
            Val::Tensor(node) => node.size(0),
            Val::List(ListKind::Array(len), ..) => len.clone(),
            Val::List(ListKind::Packed, ..) => 1.into(),
            &Val::List(_, _, list) => {
                let len = self.once(list, Derived::Entry(0), |this| {
                    this.graph.size_value(this.read(list.len(), SymbolKind::Unknown)).into()
                });
                self.size_of(len.leaves()[0])
            }
            _ => (whole.parts().len() as i64).into(),
        }
    }

    /// A value that crossed generic code packed, in its own form again.
    pub(crate) fn unpacked(&mut self, value: Val<'g>) -> Result<Val<'g>> {
        match &value {
            Val::List(ListKind::Packed, tree, _) if !matches!(**tree, Ty::Opaque(_)) => {
                self.row(&value, &0.into())
            }
            Val::Tuple(parts) => Ok(Val::Tuple(
                parts.iter().map(|part| self.unpacked(part.clone())).collect::<Result<_>>()?,
            )),
            _ => Ok(value),
        }
    }

    /// The same structure and shapes, holding zeros that take no memory.
    pub(crate) fn zeros_like(&self, value: &Val<'g>) -> Val<'g> {
        self.zeros_in_field(value, Role::Data)
    }

    /// The same, for a value in a field with this role.
    pub(crate) fn zeros_in_field(&self, value: &Val<'g>, role: Role) -> Val<'g> {
        match value {
            _ if role == Role::Size => value.clone(),
            Val::Tensor(node) if role == Role::Frozen => {
                self.graph.apply(Op::Placeholder, &[], node.ty()).into()
            }
            Val::Tensor(node) => self.graph.zeros(node.dtype(), &node.shape()).into(),
            Val::List(kind, element, list) => Val::List(
                kind.clone(),
                element.clone(),
                self.graph.list(ListOp::ZerosLike(role), &[*list]),
            ),
            _ => {
                let zeros = |(position, part)| {
                    self.zeros_in_field(part, role.max(self.role_of_part(value, position)))
                };
                value.with_parts(value.parts().iter().enumerate().map(zeros).collect())
            }
        }
    }
}
