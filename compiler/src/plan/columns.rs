//! Holding a list of small tensors as one tensor for each field, its *column*.
//!
//! A list allocates for each row. That is slow beside a pass of scalar code, so the tape of such a
//! loop, and a list that it collects, become tensors with a row for each pass. This needs a loop that
//! is never left early, that pushes once in every pass, and whose list is afterwards only read.

use crate::ir::{Graph, Instruction, ListOp, MAX_RANK, Node, Number, Op, Region, Storage, Value};
use crate::size::{Size, SymbolKind};
use std::collections::HashMap;

/// A list that has been replaced.
struct Columns<'g> {
    len: Size,
    fields: Vec<Node<'g>>,
}

pub(super) fn store_as_columns(graph: &Graph, body: &mut Region) {
    // For each list, how often it is used other than by reading a field or its length.
    let (mut other_uses, mut has_loop) = (HashMap::<Value, usize>::new(), false);
    let mut note =
        |values: &[Value]| values.iter().for_each(|&x| *other_uses.entry(x).or_default() += 1);
    body.walk(&mut |instruction| {
        has_loop |=
            instruction.op == Op::Loop && instruction.outputs.iter().any(|&x| is_list(graph, x))
    });
    if !has_loop {
        return;
    }
    note(&body.results);
    body.walk(&mut |Instruction { op, inputs, regions, .. }| {
        regions.iter().for_each(|region| note(&region.results));
        if !matches!(op, Op::List(ListOp::Get(_) | ListOp::Len)) {
            note(inputs);
        }
    });
    Rewriter { graph, other_uses, replaced: HashMap::new() }.region(body);
}

fn is_list(graph: &Graph, value: Value) -> bool {
    Storage::of(&graph.type_of(value)) == Storage::List
}

struct Rewriter<'g> {
    graph: &'g Graph,
    other_uses: HashMap<Value, usize>,
    replaced: HashMap<Value, Columns<'g>>,
}

impl Rewriter<'_> {
    fn region(&mut self, region: &mut Region) {
        let (graph, instructions) = (self.graph, std::mem::take(&mut region.instructions));
        graph.extend(region, || {
            for mut instruction in instructions {
                instruction.regions.iter_mut().for_each(|inner| self.region(inner));
                graph.set_site(instruction.site.clone());
                if instruction.op == Op::Loop {
                    for position in (0..instruction.outputs.len()).rev() {
                        self.replace(&mut instruction, position);
                    }
                }
                match self.read(&instruction) {
                    Some(value) => graph.add(
                        Op::Alias,
                        &[value],
                        &graph.nodes(&instruction.outputs),
                        Vec::new(),
                    ),
                    None => graph.append(instruction),
                }
            }
        });
        region.forget_uses();
    }

    /// What the instruction gives, if it reads a list that has been replaced.
    fn read(&self, Instruction { op, inputs, .. }: &Instruction) -> Option<Node<'_>> {
        let Columns { len, fields } = self.replaced.get(inputs.first()?)?;
        Some(match *op {
            Op::List(ListOp::Get(field)) => {
                let row =
                    self.graph.read(self.graph.node(inputs[1]), SymbolKind::Unknown, "is an index");
                fields[field].at(0, row)
            }
            _ => self.graph.size_value(len),
        })
    }

    /// Replaces the loop's variable at this position, if it is such a list.
    fn replace(&mut self, repetition: &mut Instruction, position: usize) -> Option<()> {
        let (graph, body) = (self.graph, &repetition.regions[0]);
        let (start, end, last) = (
            body.parameters[position + 1],
            body.results[position + 1],
            repetition.outputs[position],
        );
        let (Op::List(ListOp::New), _) = graph.node(repetition.inputs[position + 2]).producer()?
        else {
            return None;
        };
        let (Op::List(ListOp::Push(_)), pushed) = graph.node(end).producer()? else { return None };
        let (users, uses) = (body.users(), |list| self.other_uses.get(&list).copied().unwrap_or(0));
        let is_only_pushed = pushed[0].value == start
            && [start, end].iter().all(|list| users[list].len() == 1)
            && uses(last) == 0;
        let is_whole = graph.node(body.results[0]).number() == Some(Number::Bool(true))
            && graph.node(repetition.inputs[0]).number() == Some(Number::Integer(0));
        let is_small = pushed[1..].iter().all(|field| Storage::of(&field.ty()).is_on_stack());
        // A column has one more axis than its field.
        let fits = pushed[1..].iter().all(|field| field.rank() < MAX_RANK);
        (is_only_pushed && is_whole && is_small && fits).then_some(())?;

        let is_kept: Vec<_> =
            (0..repetition.outputs.len()).map(|other| other != position).collect();
        repetition.retain_outputs(&is_kept);
        let len = graph.pass_count(graph.node(repetition.inputs[1]));
        let Instruction { inputs, outputs, regions, .. } = repetition;
        let (body, mut fields) = (&mut regions[0], Vec::new());
        body.instructions.retain(|instruction| instruction.outputs != [end]);
        let index = graph.node(body.parameters[0]);
        let row =
            graph.extend(body, || graph.read(index, SymbolKind::Unknown, "is the index of a loop"));
        for &field in &pushed[1..] {
            let [start, column] = [(); 2].map(|()| graph.declare(field.stacked_type(&len)));
            let end = graph.extend(body, || start.with_row(row.clone(), field));
            inputs.push(graph.zeros(field.dtype(), &column.shape()).value);
            body.parameters.push(start.value);
            body.results.push(end.value);
            outputs.push(column.value);
            fields.push(column);
        }
        body.forget_uses();
        self.replaced.insert(last, Columns { len, fields });
        Some(())
    }
}
