//! Instructions on lists.

use super::body::Body;
use super::text::{self, joined};
use crate::ir::{ListOp, Type, Value};

impl Body<'_, '_> {
    pub fn list(&mut self, op: &ListOp, inputs: &[Value], outputs: &[Value]) {
        let (site, names) =
            (self.site.clone(), inputs.iter().map(|&input| self.name(input)).collect::<Vec<_>>());
        let mut row = |buffers: &[bool]| {
            let fields = inputs[inputs.len() - buffers.len()..].iter().zip(buffers);
            let items = fields.map(|(&field, &buffer)| {
                format!(
                    "rt::Item::from({}){}",
                    self.owned(field),
                    if buffer { ".buffer()" } else { "" }
                )
            });
            (joined(items.collect::<Vec<_>>()), self.owned(inputs[0]))
        };
        let value = match op {
            ListOp::Push(buffers) => {
                let (items, list) = row(buffers);
                format!("{list}.push([{items}], {site})?")
            }
            ListOp::Set(buffers) => {
                let (items, list) = row(buffers);
                format!("{list}.set({}, [{items}])", names[1])
            }
            ListOp::New => "rt::List::new()".into(),
            ListOp::Len => format!("{}.len()", names[0]),
            ListOp::Get(field) => match self.graph.type_of(outputs[0]) {
                Type::List => format!("{}.list({}, {field})", names[0], names[1]),
                ty => text::from_array(&format!("{}.array({}, {field})", names[0], names[1]), &ty),
            },
            ListOp::Vacate => format!("{}.vacate({})", self.owned(inputs[0]), names[1]),
            ListOp::ZerosLike => format!("{}.zeros_like()", names[0]),
            ListOp::JoinLeaves(dtype) => format!(
                "{}.join_leaves({}, {}, {site})?",
                self.owned(inputs[0]),
                text::dtype(*dtype),
                self.owned(inputs[1])
            ),
            ListOp::SplitLeaves(dtype) => {
                let list = self.owned(inputs[0]);
                return self.line(format!(
                    "let ({}) = {list}.split_leaves({}, {site})?",
                    self.names(outputs),
                    text::dtype(*dtype)
                ));
            }
            ListOp::RequireLike => {
                return self.line(format!("{}.require_like(&{}, {site})?", names[0], names[1]));
            }
        };
        self.line(format!("let {} = {value}", self.name(outputs[0])));
    }
}
