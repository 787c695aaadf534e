//! Finding the lists that can be plain vectors of tuples: those whose fields are all on the stack,
//! and that are made, changed and read within one function.

use crate::ir::{DType, Edges, Graph, Instruction, ListOp, Op, Region, Storage, Type, Value};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// For each value that is such a list, the types of its fields.
pub(crate) type SmallLists = HashMap<Value, Rc<[Type]>>;

pub(super) fn find(graph: &Graph, body: &Region) -> SmallLists {
    // Lists that one variable may hold must be of one kind.
    let mut alike = Edges::default();
    let mut escaping: HashSet<_> = body.parameters.iter().chain(&body.results).copied().collect();
    let (mut rows, mut uses) = (Vec::new(), HashMap::<Value, Vec<_>>::new());
    let mut widths = HashMap::<Value, Vec<_>>::new();
    body.walk(&mut |instruction| {
        let Instruction { op, inputs, outputs, .. } = instruction;
        let fields = match op {
            Op::List(ListOp::Push(_)) => &inputs[1..],
            Op::List(ListOp::Set(_)) => &inputs[2..],
            Op::List(ListOp::Get(_)) => outputs,
            Op::List(ListOp::New | ListOp::Len) | Op::Placeholder | Op::If | Op::Loop => &[][..],
            _ => {
                return escaping.extend(
                    inputs.iter().chain(outputs).filter(|&&x| graph.type_of(x) == Type::List),
                );
            }
        };
        escaping.extend(fields);
        let first = if let Op::List(ListOp::Get(field)) = op { *field } else { 0 };
        for (at, &field) in fields.iter().enumerate() {
            uses.entry(inputs[0]).or_default().push((first + at, form(&graph.type_of(field))));
        }
        if let Op::List(ListOp::Push(_)) = op {
            widths.entry(inputs[0]).or_default().push(fields.len());
            rows.push((
                inputs[0],
                fields.iter().map(|&field| graph.type_of(field)).collect::<Rc<_>>(),
            ));
        }
        for (new, old) in instruction.successions(graph) {
            if graph.type_of(new) == Type::List {
                alike.add(new, old);
                alike.add(old, new);
            }
        }
    });
    let (mut found, mut seen) = (SmallLists::new(), HashSet::new());
    for (list, types) in &rows {
        if seen.contains(list) {
            continue;
        }
        let all = alike.closure(&[*list]);
        let fits = |(field, own): &(usize, _)| types.get(*field).is_some_and(|ty| form(ty) == *own);
        let is_small = types.iter().all(|ty| Storage::of(ty).is_on_stack())
            && all.is_disjoint(&escaping)
            && all.iter().filter_map(|list| uses.get(list)).flatten().all(fits)
            && all
                .iter()
                .filter_map(|list| widths.get(list))
                .flatten()
                .all(|&width| width == types.len());
        found.extend(all.iter().filter(|_| is_small).map(|&list| (list, types.clone())));
        seen.extend(all);
    }
    found
}

/// What decides a field's type in Rust.
fn form(ty: &Type) -> (Option<DType>, Storage) {
    (ty.dtype(), Storage::of(ty))
}
