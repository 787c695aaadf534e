//! A function's statements: its regions, and when each value is moved or dropped.
//!
//! An array is released at its last use. That returns its memory to the pool while it is still in
//! cache, and lets a kernel that holds the only reference write in place.

use super::module::Module;
use super::small::Run;
use super::text::{self, Form, joined};
use crate::ir::{Graph, Instruction, ListOp, Op, Part, Region, Rows, Type, Value};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

pub(super) struct Body<'a, 'g> {
    pub graph: &'g Graph,
    pub module: &'a mut Module<'g>,
    pub code: String,
    /// The site of the current instruction.
    pub site: String,
    /// Values that this instruction reads last, and those of them that it reads only once.
    pub dying: BTreeSet<Value>,
    movable: HashSet<Value>,
    /// Values that will be handed to the caller, and so are not taken from the pool.
    pub returned: HashSet<Value>,
    /// Parameters that are never worth trying to overwrite.
    pub read_only: HashSet<Value>,
    /// Small parameters, which stay where the caller has them.
    pub referenced: HashSet<Value>,
    /// Inside a block of rows: where each result goes, and the operands that are packed.
    pub outs: HashMap<Value, String>,
    pub packed: HashSet<Value>,
    /// The outputs of sweeps and blocks of rows.
    pub computed: HashSet<Value>,
    pub run: Run,
}

impl<'a, 'g> Body<'a, 'g> {
    pub fn new(graph: &'g Graph, module: &'a mut Module<'g>) -> Self {
        let (code, site, dying, movable, returned, read_only) = Default::default();
        let (referenced, outs, packed, computed, run) = Default::default();
        Self {
            graph,
            module,
            code,
            site,
            dying,
            movable,
            returned,
            read_only,
            referenced,
            outs,
            packed,
            computed,
            run,
        }
    }

    pub fn line(&mut self, statement: impl std::fmt::Display) {
        let _ = writeln!(self.code, "{statement};");
    }

    pub fn form(&self, value: Value) -> Form {
        Form::of(&self.graph.type_of(value))
    }

    pub fn name(&self, value: Value) -> String {
        let node = self.graph.node(value);
        match node.number() {
            Some(number) => text::literal(number, node.dtype()),
            None if self.referenced.contains(&value) => format!("(*v{})", value.0),
            None => format!("v{}", value.0),
        }
    }

    pub fn names(&self, values: &[Value]) -> String {
        joined(values.iter().map(|&value| self.name(value)))
    }

    /// `&Array`, for the length of a statement.
    pub fn array(&self, value: Value) -> String {
        format!("&{}", text::lent_array(&self.name(value), &self.graph.type_of(value)))
    }

    pub fn can_move(&self, value: Value) -> bool {
        self.movable.contains(&value) && self.dying.contains(&value)
    }

    /// An array or list that borrows no local variable.
    pub fn owned(&mut self, value: Value) -> String {
        let (name, node) = (self.name(value), self.graph.node(value));
        match self.form(value) {
            Form::Generator => format!("&mut *{name}"),
            Form::Array | Form::List if self.can_move(value) && self.dying.remove(&value) => name,
            Form::Array | Form::List => format!("{name}.clone()"),
            _ if node.number().is_some() => format!("rt::Array::scalar(const {{ &{name} }})"),
            _ => format!("({}).copied({})?", self.array(value), self.site),
        }
    }

    /// The value, in the form that belongs to `ty`.
    pub fn converted(&mut self, value: Value, ty: &Type) -> String {
        match (self.form(value), Form::of(ty)) {
            (own, wanted) if own == wanted && own.is_on_stack() => self.name(value),
            (_, wanted) if wanted.is_on_stack() => {
                text::from_array(&format!("({})", self.array(value)), ty)
            }
            _ => self.owned(value),
        }
    }

    /// Writes a region's statements, and returns the list of its results as `types`. It releases
    /// its parameters and the outer values in `inherited`.
    pub fn region(
        &mut self,
        region: &Region,
        inherited: &BTreeSet<Value>,
        types: &[Type],
    ) -> String {
        let users = region.users();
        let defined = region.instructions.iter().flat_map(|instruction| &instruction.outputs);
        // Index 0 is for what is never read, and index `i + 1` for what instruction `i` reads last.
        let mut deaths = vec![BTreeSet::new(); region.instructions.len() + 2];
        let unread: HashSet<_> =
            defined.clone().filter(|value| !users.contains_key(value)).collect();
        for &value in inherited
            .iter()
            .chain(&region.parameters)
            .chain(defined)
            .filter(|value| !unread.contains(value))
        {
            if matches!(self.form(value), Form::Array | Form::List) && !self.packed.contains(&value)
            {
                deaths[users.get(&value).map_or(0, |users| users[users.len() - 1] + 1)]
                    .insert(value);
            }
        }
        self.dying = std::mem::take(&mut deaths[0]);
        self.release();
        for position in 0..=region.instructions.len() {
            self.dying = std::mem::take(&mut deaths[position + 1]);
            let is_read_once = |value: &Value| users[value].iter().rev().nth(1) != Some(&position);
            self.movable = self.dying.iter().copied().filter(is_read_once).collect();
            let Some(instruction) = region.instructions.get(position) else { break };
            self.site = self.module.site(&instruction.site);
            if !self.add_to_run(instruction, position, &users) {
                self.end_run(position);
                self.instruction(instruction);
                if matches!(instruction.op, Op::Sweep(_) | Op::Rows(_)) {
                    self.computed.extend(&instruction.outputs);
                }
                let is_held =
                    |output: &&Value| unread.contains(output) && !self.form(**output).is_on_stack();
                self.dying.extend(instruction.outputs.iter().filter(is_held).collect::<Vec<_>>());
                self.release();
            }
        }
        self.end_run(region.instructions.len());
        joined(
            region
                .results
                .iter()
                .zip(types)
                .map(|(&result, ty)| self.converted(result, ty))
                .collect::<Vec<_>>(),
        )
    }

    pub fn release(&mut self) {
        for value in std::mem::take(&mut self.dying) {
            self.line(format!("drop(v{})", value.0));
        }
    }

    fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.graph.type_of(value)).collect()
    }

    /// Each arm takes over the values that end here.
    pub fn branch(&mut self, Instruction { inputs, outputs, regions, .. }: &Instruction) {
        let (inherited, types) = (std::mem::take(&mut self.dying), self.types(outputs));
        let _ = write!(self.code, "let ({}) = if {} {{", self.names(outputs), self.name(inputs[0]));
        for (arm, ending) in regions.iter().zip(["} else {", "};\n"]) {
            let results = self.region(arm, &inherited, &types);
            let _ = write!(self.code, "({results}) {ending}");
        }
        self.dying.clear();
    }

    pub fn repetition(&mut self, Instruction { inputs, outputs, regions, .. }: &Instruction) {
        let (body, site) = (&regions[0], self.site.clone());
        let (index, carried) = (body.parameters[0], &body.parameters[1..]);
        for (&parameter, &start) in carried.iter().zip(&inputs[2..]) {
            let start = self.converted(start, &self.graph.type_of(parameter));
            self.line(format!("let mut {} = {start}", self.name(parameter)));
        }
        let dying = std::mem::take(&mut self.dying);
        let _ = writeln!(
            self.code,
            "for {} in {}..{} {{ let next = {{",
            self.name(index),
            self.name(inputs[0]),
            self.name(inputs[1])
        );
        let types = [vec![Type::scalar(crate::ir::DType::Bool)], self.types(carried)].concat();
        let results = self.region(body, &BTreeSet::new(), &types);
        let _ = writeln!(
            self.code,
            "({results}) }}; let go_on; (go_on, {}) = next; if !go_on {{ break; }} }}",
            self.names(carried)
        );
        self.site = site;
        for (&parameter, &output) in carried.iter().zip(outputs) {
            self.dying = [parameter]
                .into_iter()
                .filter(|&parameter| !self.form(parameter).is_on_stack())
                .collect();
            self.movable = HashSet::from([parameter]);
            let end = self.converted(parameter, &self.graph.type_of(output));
            self.line(format!("let {} = {end}", self.name(output)));
            self.release();
        }
        self.dying = dying;
    }

    pub fn rows(
        &mut self,
        rows: &Rows,
        Instruction { inputs, outputs, regions, .. }: &Instruction,
    ) {
        let (steps, site, dying) =
            (&regions[0], self.site.clone(), std::mem::take(&mut self.dying));
        let results = joined((0..outputs.len()).map(|index| format!("r{index}")));
        let _ = writeln!(self.code, "let [{results}] = {{");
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
                    let count = text::size(&crate::size::Size::product(&rows.domain));
                    self.line(format!(
                        "let {name} = rt::weights(whole{index}, {summed}, {count}, {site})?"
                    ));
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
        let product = steps.instructions.iter().any(|step| matches!(step.op, Op::Contract { .. }));
        let mut cost = format!(
            "rt::RowCost {{ bytes: {bytes}, work: {}, product: {product} }}",
            text::size(&rows.work)
        );
        for (index, part) in rows.parts.iter().enumerate().filter(|_| !product) {
            if matches!(part, Part::Cut { missing: 0, count: 1.. }) {
                _ = write!(cost, ".given(whole{index}, {})", text::shape(&rows.domain));
            }
        }
        let outs = joined(outputs.iter().map(|&output| self.out(output)).collect::<Vec<_>>());
        let parts = joined((0..outputs.len()).map(|index| format!("out{index}")));
        let _ = writeln!(
            self.code,
            "let filled = rt::rows({}, {cost}, [{outs}], &|block, [{parts}]| {{ {cuts}",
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
        self.read_only.extend(&steps.parameters);
        let filled = self.region(steps, &BTreeSet::new(), &self.types(&steps.results));
        self.line(format!("Ok([{filled}]) }})?; filled }}"));
        for (index, &output) in outputs.iter().enumerate() {
            self.line(format!(
                "let {} = {}",
                self.name(output),
                text::from_array(&format!("r{index}"), &self.graph.type_of(output))
            ));
        }
        self.dying = dying;
    }

    /// Where a kernel writes this value.
    pub fn out(&mut self, value: Value) -> String {
        let node = self.graph.node(value);
        let kind = if self.returned.contains(&value) && self.form(value) == Form::Array {
            "result"
        } else {
            "temporary"
        };
        let fresh = || {
            format!(
                "rt::Out::{kind}({}, {}, {})?",
                text::dtype(node.dtype()),
                text::shape(&node.shape()),
                self.site
            )
        };
        self.outs.remove(&value).unwrap_or_else(fresh)
    }

    /// Finds the values whose memory can become one of `returned` without a copy.
    pub fn trace_returned(&mut self, region: &Region) {
        for instruction in region.instructions.iter().rev() {
            let Instruction { op, inputs, outputs, regions, .. } = instruction;
            for (position, output) in outputs.iter().enumerate() {
                if !self.returned.contains(output) {
                    continue;
                }
                let is_overwritten = |input: &&Value| {
                    let is_heavy = |(op, _): (Op, _)| {
                        matches!(
                            op,
                            Op::Contract { .. } | Op::Convolve(_) | Op::Routine(_) | Op::Gather(_)
                        )
                    };
                    self.is_like(**input, *output)
                        && self.graph.node(**input).producer().is_some_and(is_heavy)
                };
                let sources = match op {
                    Op::If => regions.iter().map(|arm| arm.results[position]).collect(),
                    Op::List(ListOp::Push(_)) => inputs.clone(),
                    Op::Sweep(sweep) if sweep.joined.is_some() => Vec::new(),
                    Op::Kernel(_) | Op::Sweep(_) => {
                        inputs.iter().find(is_overwritten).copied().into_iter().collect()
                    }
                    Op::Reshape | Op::Alias => inputs.clone(),
                    Op::View(view)
                        if view.starts.is_empty()
                            && view.axes.iter().filter_map(|axis| axis.source()).is_sorted() =>
                    {
                        inputs.clone()
                    }
                    _ if op.is_update() => vec![inputs[0]],
                    _ => Vec::new(),
                };
                self.returned.extend(sources);
            }
            regions.iter().filter(|_| *op == Op::If).for_each(|arm| self.trace_returned(arm));
        }
    }
}
