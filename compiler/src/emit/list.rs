//! Instructions on lists.

use super::body::Body;
use super::text::{self, joined};
use crate::ir::{Instruction, ListOp, Op, Role, Type, Value};

impl Body<'_, '_> {
    /// The value that an instruction gives, if it makes or reads a list that is a plain vector.
    pub fn small_list(
        &mut self,
        Instruction { op, inputs, outputs, .. }: &Instruction,
    ) -> Option<String> {
        if !matches!(op, Op::List(_) | Op::Placeholder) {
            return None;
        }
        let list = *inputs.first().or(outputs.first())?;
        let (row, name) = (self.small_lists.get(&list)?, self.name(list));
        Some(match op {
            Op::List(ListOp::Len) => format!("{name}.len()"),
            Op::List(ListOp::Get(field)) => format!("{name}.row({}).{field}", self.name(inputs[1])),
            Op::List(ListOp::Push(_)) => {
                let list = self.owned(list);
                self.fallible(format!("{list}.push"), format!("({}),", self.names(&inputs[1..])))
            }
            Op::List(ListOp::Set(_)) => {
                format!(
                    "{}.set({}, ({}))",
                    self.owned(list),
                    self.name(inputs[1]),
                    self.names(&inputs[2..])
                )
            }
            _ => format!("rt::SmallList::<({})>::EMPTY", joined(row.iter().map(text::rust_type))),
        })
    }

    pub fn list(&mut self, op: &ListOp, inputs: &[Value], outputs: &[Value]) {
        let names: Vec<_> = inputs.iter().map(|&input| self.name(input)).collect();
        let mut row = |roles: &[Role]| {
            let fields = inputs[inputs.len() - roles.len()..].iter().zip(roles);
            let items = fields.map(|(&field, role)| match role {
                Role::Data => format!("rt::Item::from({})", self.owned(field)),
                _ => format!(
                    "rt::Item::from({}).with_role(rt::FieldRole::{role:?})",
                    self.owned(field)
                ),
            });
            (joined(items.collect::<Vec<_>>()), self.owned(inputs[0]))
        };
        let value = match op {
            ListOp::Push(roles) => {
                let (items, list) = row(roles);
                self.fallible(format!("{list}.push"), format!("[{items}],"))
            }
            ListOp::Set(roles) => {
                let (items, list) = row(roles);
                format!("{list}.set({}, [{items}])", names[1])
            }
            ListOp::Detach => unreachable!("planning drops it"),
            ListOp::New => "rt::List::new()".into(),
            ListOp::Len => format!("{}.len()", names[0]),
            ListOp::Get(field) => match self.graph.type_of(outputs[0]) {
                Type::List => format!("{}.list({}, {field})", names[0], names[1]),
                ty => text::from_array(&format!("{}.array({}, {field})", names[0], names[1]), &ty),
            },
            ListOp::Vacate => format!("{}.vacate({})", self.owned(inputs[0]), names[1]),
            ListOp::ZerosLike(role) => format!("{}.zeros_like(rt::FieldRole::{role:?})", names[0]),
            ListOp::LeafRanks(dtype) => {
                self.fallible(format!("{}.leaf_ranks", names[0]), joined([text::dtype(*dtype)]))
            }
            ListOp::JoinLeaves(dtype) => {
                let (skeleton, leaves) = (self.owned(inputs[0]), self.owned(inputs[1]));
                self.fallible(
                    format!("{skeleton}.join_leaves"),
                    joined([text::dtype(*dtype), leaves]),
                )
            }
            ListOp::Accumulate(field) => {
                let (term, sum) = (self.owned(inputs[2]), self.owned(inputs[0]));
                let arguments = format!("{}, {field}, rt::Item::from({term}),", names[1]);
                self.fallible(format!("{sum}.accumulate"), arguments)
            }
            ListOp::Peek(field) => match self.graph.type_of(outputs[0]) {
                Type::List => format!("{}.peek_list({}, {field})", names[0], names[1]),
                ty => {
                    let zeros = self.owned(inputs[2]);
                    let array = format!("{}.peek_array({}, {field}, {zeros})", names[0], names[1]);
                    text::from_array(&array, &ty)
                }
            },
            ListOp::Forget(field) => {
                let field = field.map_or("None".into(), |field| format!("Some({field})"));
                format!(
                    "{}.forget({}, ::core::option::Option::{field})",
                    self.owned(inputs[0]),
                    names[1]
                )
            }
            ListOp::Merge => {
                let (left, right) = (self.owned(inputs[0]), self.owned(inputs[1]));
                self.fallible(format!("{left}.merge"), joined([right]))
            }
            ListOp::Densify => {
                self.fallible(format!("{}.densify", names[0]), format!("&{},", names[1]))
            }
            ListOp::Sparsify => self.fallible(format!("{}.sparsify", names[0]), ""),
            ListOp::SplitLeaves(dtype) => {
                let function = format!("{}.split_leaves", self.owned(inputs[0]));
                let parts = self.fallible(function, joined([text::dtype(*dtype)]));
                return self.line(format!("let ({}) = {parts}", self.names(outputs)));
            }
            ListOp::RequireLike => {
                let function = format!("{}.require_like", names[0]);
                return self.line(self.fallible(function, format!("&{},", names[1])));
            }
        };
        self.line(format!("let {} = {value}", self.name(outputs[0])));
    }
}
