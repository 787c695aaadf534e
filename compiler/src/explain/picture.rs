//! The planned steps as a Graphviz picture.

use super::names::Names;
use super::steps::step;
use crate::ir::{Function, Op, Region, Type, Value};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

const STATIC: &str = "<font color=\"#0b5cad\"><b>{}</b></font>";
const DYNAMIC: &str = "<font color=\"#c2410c\"><i>{}</i></font>";

struct Picture<'a> {
    names: &'a Names<'a>,
    /// The boxes that each value comes from, through whatever is not drawn.
    sources: HashMap<Value, BTreeSet<Value>>,
    boxes: String,
    arrows: String,
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn picture(names: &Names, function: &Function) -> String {
    let mut picture =
        Picture { names, sources: HashMap::new(), boxes: String::new(), arrows: String::new() };
    for (value, path) in &names.parameters {
        picture.draw(&[*value], &escaped(path), "plaintext");
    }
    picture.region(&function.body);
    let (name, Picture { boxes, arrows, .. }) =
        (&names.program.function(names.instance.item).name, picture);
    let key = format!(
        "{name}: {} and {} axes",
        STATIC.replace("{}", "static"),
        DYNAMIC.replace("{}", "dynamic")
    );
    format!(
        "digraph {{\n  graph [fontname=Helvetica, labelloc=b, label=<{key}>]\n  \
         node [fontname=Helvetica, style=rounded]\n{boxes}{arrows}}}\n"
    )
}

impl Picture<'_> {
    fn typed(&self, value: Value) -> String {
        let Type::Tensor(dtype, shape) = self.names.program.graph.type_of(value) else {
            return escaped(&self.names.type_of(value));
        };
        let axes = shape.iter().map(|size| {
            // The name decides, since an argument's static axis is a symbol until it is checked.
            let name = self.names.size(size);
            if name.parse::<u64>().is_ok() { STATIC } else { DYNAMIC }.replace("{}", &name)
        });
        // Graphviz loses a `]` that stands alone between tags.
        format!("{dtype}[{}&#93;", axes.collect::<Vec<_>>().join(", "))
    }

    fn draw(&mut self, outputs: &[Value], title: &str, shape: &str) {
        let types: Vec<_> = outputs.iter().map(|&output| self.typed(output)).collect();
        let _ = writeln!(
            self.boxes,
            "  v{} [shape={shape}, label=<{title}<br/>{}>]",
            outputs[0].0,
            types.join("<br/>")
        );
        self.sources.extend(outputs.iter().map(|&output| (output, BTreeSet::from([outputs[0]]))));
    }

    fn sources_of(&self, values: &[Value]) -> BTreeSet<Value> {
        values.iter().filter_map(|value| self.sources.get(value)).flatten().copied().collect()
    }

    /// Has the last of `to` come from the last of `from`, and so on backwards.
    fn pass(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().rev().zip(to.iter().rev()) {
            let sources = self.sources_of(&[from]);
            self.sources.entry(to).or_default().extend(sources);
        }
    }

    fn region(&mut self, region: &Region) {
        for instruction in &region.instructions {
            let (sources, outputs) = (self.sources_of(&instruction.inputs), &instruction.outputs);
            match step(&self.names.program.graph, instruction).filter(|_| !outputs.is_empty()) {
                Some(step) => {
                    self.draw(
                        outputs,
                        &format!(
                            "<b>{}</b>  {}",
                            escaped(&step.operations.join(" ")),
                            step.place()
                        ),
                        "box",
                    );
                    sources.iter().for_each(|source| {
                        _ = writeln!(self.arrows, "  v{} -> v{}", source.0, outputs[0].0)
                    });
                }
                None if instruction.regions.is_empty() => {
                    self.sources.extend(outputs.iter().map(|&output| (output, sources.clone())))
                }
                None => {}
            }
            for (arm, inner) in instruction.regions.iter().enumerate() {
                let title = match &instruction.op {
                    Op::Rows(_) => "one block of rows at a time",
                    Op::If => ["if", "else"][arm],
                    _ => "loop",
                };
                let id = self.boxes.len();
                let _ = writeln!(
                    self.boxes,
                    "  subgraph cluster{id} {{\n  graph [label=\"{title}\", labelloc=t, labeljust=l, style=dashed, color=gray40]"
                );
                self.pass(&instruction.inputs, &inner.parameters);
                self.region(inner);
                self.pass(&inner.results, outputs);
                self.boxes += "  }\n";
            }
        }
    }
}
