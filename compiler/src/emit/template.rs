//! Prints and failed assertions. Both go through Rust's own formatting, so tests capture the one,
//! and values look the same as outside a graph.

use super::body::Body;
use super::text::{self, joined};
use crate::ir::{
    Count, ErrorKind, Form, MAX_COUNT, Segment, Spec, Storage, Stream, Template, Value,
};

impl Body<'_, '_> {
    pub fn print(&mut self, stream: Stream, template: &Template, inputs: &[Value]) {
        let name = if stream == Stream::Stdout { "print" } else { "eprint" };
        let arguments = self.format_arguments(template, inputs);
        self.line(format!("::std::{name}!({arguments})"));
    }

    pub fn fail(&mut self, kind: ErrorKind, template: &Template, inputs: &[Value]) {
        let arguments = self.format_arguments(template, inputs);
        let arguments = format!("rt::ErrorKind::{kind:?}, &::std::format!({arguments}),");
        self.line(self.fallible("rt::fail", arguments));
    }

    /// A format string and its arguments. The user's words enter it only with their braces doubled.
    fn format_arguments(&mut self, template: &Template, mut inputs: &[Value]) -> String {
        let (mut format, mut arguments) = (String::new(), Vec::new());
        let mut take = |count| inputs.split_off(..count).expect("an input for each leaf");
        let mut named = |expression: String| {
            let name = format!("a{}", arguments.len());
            arguments.push(format!("{name} = {expression}"));
            name
        };
        for segment in template {
            match segment {
                Segment::Text(text) => format += &text.replace('{', "{{").replace('}', "}}"),
                Segment::Value(form, Spec { flags, width, precision, style }) => {
                    let [width, precision] =
                        [("", width), (".", precision)].map(|(mark, count)| match count {
                            None => String::new(),
                            Some(Count::Number(number)) => format!("{mark}{number}"),
                            Some(Count::Argument(())) => {
                                let count = self.name(take(1)[0]);
                                format!(
                                    "{mark}{}$",
                                    named(format!("{count}.clamp(0, {MAX_COUNT}) as usize"))
                                )
                            }
                        });
                    let value = named(self.shown(form, take(form.leaf_count())));
                    let spec = format!("{flags}{width}{precision}{style}");
                    // In `{a:}>` Rust would take the brace for a fill.
                    let colon = if spec.is_empty() { "" } else { ":" };
                    format += &format!("{{{value}{colon}{spec}}}");
                }
            }
        }
        format!("{format:?}, {}", joined(arguments))
    }

    /// An expression that formats as the value with these leaves.
    fn shown(&mut self, form: &Form, leaves: &[Value]) -> String {
        match form {
            Form::Text(text) => format!("{text:?}"),
            Form::Tensor(_) if self.storage(leaves[0]) == Storage::Scalar => self.name(leaves[0]),
            _ => {
                let items =
                    leaves.iter().map(|&leaf| format!("rt::Item::from({})", self.owned(leaf)));
                let items = joined(items.collect::<Vec<_>>());
                self.fallible(
                    "rt::Shown::new",
                    format!("const {{ &{} }}, [{items}],", form_value(form)),
                )
            }
        }
    }
}

fn form_value(form: &Form) -> String {
    let all = |parts: &[Form]| joined(parts.iter().map(form_value));
    let variant = match form {
        Form::Text(text) => format!("Text({text:?})"),
        Form::Tensor(dtype) => format!("Tensor(rt::show::<{}>)", text::element(*dtype)),
        Form::Tuple(name, parts) => format!("Tuple({name:?}, &[{}])", all(parts)),
        Form::Items(parts) => format!("Items(&[{}])", all(parts)),
        Form::Struct { name, fields, hidden } => {
            let fields =
                fields.iter().map(|(name, form)| format!("({name:?}, {})", form_value(form)));
            format!("Struct {{ name: {name:?}, fields: &[{}], hidden: {hidden} }}", joined(fields))
        }
        Form::List(row) => format!("List(&{})", form_value(row)),
        Form::Option(row) => format!("Option(&{})", form_value(row)),
        Form::Packed(row) => format!("Packed(&{})", form_value(row)),
    };
    format!("rt::Form::{variant}")
}
