//! A row group: a closure that runs its steps on one block of rows.

use super::body::Body;
use super::text::{self, joined};
use crate::ir::{Instruction, Op, Part, Rows, Source};
use crate::plan::Liveness;
use crate::size::Size;
use std::fmt::Write;

impl Body<'_, '_> {
    pub fn rows(&mut self, rows: &Rows, instruction: &Instruction, liveness: &Liveness) {
        let Instruction { inputs, outputs, regions, .. } = instruction;
        let (steps, dying) = (&regions[0], std::mem::take(&mut self.dying));
        let results: Vec<_> = (0..outputs.len()).map(|index| format!("r{index}")).collect();
        let _ = writeln!(self.code, "let [{}] = {{", joined(&results));
        let mut cuts = String::new();
        for (index, (&input, (part, &parameter))) in
            inputs.iter().zip(rows.parts.iter().zip(&steps.parameters)).enumerate()
        {
            self.line(format!("let whole{index} = {}", self.array(input)));
            let name = self.name(parameter);
            match part {
                Part::Cut { missing, count } => {
                    _ = write!(cuts, "let {name} = block.part(whole{index}, {missing}, {count});")
                }
                Part::Weights { summed } => {
                    let count = text::size(&Size::product(&rows.domain));
                    let packed = self
                        .fallible("rt::prepack_rhs", format!("whole{index}, {summed}, {count},"));
                    let packing = || {
                        let matmul =
                            steps.instructions.iter().find(|step| step.inputs.contains(&parameter));
                        let source = matmul.unwrap_or(instruction).site.source();
                        vec![Source {
                            operation: format!("packing for {}", source.operation),
                            ..source
                        }]
                    };
                    self.timed(packing, |this| this.line(format!("let {name} = {packed}")));
                    self.packed.insert(parameter);
                }
            }
        }
        let bytes = rows
            .bytes
            .iter()
            .map(text::size)
            .reduce(|a, b| format!("i64::max({a}, {b})"))
            .expect("a step");
        let shared =
            inputs.iter().zip(&rows.parts).filter(|(_, part)| matches!(part, Part::Weights { .. }));
        let weights =
            shared.map(|(&input, _)| self.graph.node(input)).fold("0".into(), |most: String, w| {
                format!(
                    "i64::max({most}, {})",
                    text::size(&(Size::product(&*w.shape()) * w.dtype().width()))
                )
            });
        let weights =
            match steps.instructions.iter().any(|step| matches!(step.op, Op::Contract { .. })) {
                true => format!("Some({weights})"),
                false => "None".into(),
            };
        let cost = format!(
            "rt::RowCost {{ bytes: {bytes}, work: {}, weights: {weights} }}",
            text::size(&rows.work)
        );
        let outs = joined(outputs.iter().map(|&output| self.out(output)).collect::<Vec<_>>());
        let parts = joined((0..outputs.len()).map(|index| format!("out{index}")));
        let timer = self.time_row_group(&steps.instructions);
        let _ = writeln!(
            self.code,
            "let filled = rt::rows({}, {cost}, [{outs}], &|block, [{parts}]| {{ {timer}{cuts}",
            text::shape(&rows.domain)
        );
        for (axis, symbol) in rows.block.iter().enumerate() {
            self.line(format!("let s{} = block.size({axis})", symbol.id));
        }
        self.outs = steps
            .results
            .iter()
            .enumerate()
            .map(|(index, &result)| (result, format!("out{index}")))
            .collect();
        let filled = self.region(steps, liveness, &self.types(&steps.results));
        self.can_fail.set(true);
        self.line(format!("Ok([{filled}]) }})?; filled }}"));
        self.line(self.bindings(outputs, results));
        self.dying = dying;
    }
}
