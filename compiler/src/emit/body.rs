//! A function's statements: its regions, and the moves and drops that planning has decided.

use super::module::Module;
use super::profile::is_step;
use super::small::Run;
use super::small_parts::Access;
use super::stages::Stage;
use super::text::{self, joined};
use crate::ir::{Graph, Instruction, Region, Site, Storage, Type, Value};
use crate::plan::{Buffers, LastUses, Liveness, Plan, SmallLists};
use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::{Display, Write};
use std::rc::Rc;

pub(super) struct Body<'a, 'g> {
    pub graph: &'g Graph,
    pub module: &'a mut Module<'g>,
    pub buffers: &'a Buffers,
    pub small_lists: &'a SmallLists,
    pub code: String,
    /// The site of the current instruction.
    pub site: Rc<Site>,
    /// The values that die at the current instruction, and that it has not yet moved or dropped.
    pub dying: BTreeSet<Value>,
    /// Those that it may move.
    pub movable: HashSet<Value>,
    /// Small parameters, which stay where the caller has them.
    pub referenced: HashSet<Value>,
    /// Inside a row group: where each result goes, and the operands that are packed.
    pub outs: HashMap<Value, String>,
    pub packed: HashSet<Value>,
    pub run: Run,
    /// The values that the loops around this code reach through `e{value}`, and how.
    pub opened: HashMap<Value, Access>,
    /// Whether this code is inside a loop that is compiled for each level of vector instructions.
    pub is_vectorized: bool,
    /// How many runs have been written that are compiled for each level of vector instructions.
    pub vector_runs: usize,
    /// Whether any work has been written that is not on the stack.
    pub calls_kernels: bool,
    /// Whether a call has been written that may return an error.
    pub can_fail: Cell<bool>,
}

impl<'a, 'g> Body<'a, 'g> {
    pub fn new(graph: &'g Graph, module: &'a mut Module<'g>, plan: &'a Plan) -> Self {
        Self {
            graph,
            module,
            buffers: &plan.buffers,
            small_lists: &plan.small_lists,
            code: String::new(),
            site: Rc::default(),
            dying: BTreeSet::new(),
            movable: HashSet::new(),
            referenced: HashSet::new(),
            outs: HashMap::new(),
            packed: HashSet::new(),
            run: Run::default(),
            opened: HashMap::new(),
            is_vectorized: false,
            vector_runs: 0,
            calls_kernels: false,
            can_fail: Cell::new(false),
        }
    }

    /// A call of the runtime that may fail, and so takes the site as its last argument. Each of
    /// `arguments` is followed by a comma.
    pub fn fallible(&self, function: impl Display, arguments: impl Display) -> String {
        self.can_fail.set(true);
        format!("{function}({arguments} {})?", self.module.site(&self.site))
    }

    pub fn line(&mut self, statement: impl Display) {
        let _ = writeln!(self.code, "{statement};");
    }

    pub fn storage(&self, value: Value) -> Storage {
        Storage::of(&self.graph.type_of(value))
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
        format!("&{}", text::borrowed_array(&self.name(value), &self.graph.type_of(value)))
    }

    /// An array or list that borrows no local variable.
    pub fn owned(&mut self, value: Value) -> String {
        let (name, node) = (self.name(value), self.graph.node(value));
        match self.storage(value) {
            Storage::Generator => format!("&mut *{name}"),
            Storage::Array | Storage::List
                if self.movable.contains(&value) && self.dying.remove(&value) =>
            {
                name
            }
            Storage::Array | Storage::List => format!("{name}.clone()"),
            _ if node.number().is_some() => format!("rt::Array::scalar(const {{ &{name} }})"),
            _ => self.fallible(format!("({}).copied", self.array(value)), ""),
        }
    }

    /// The value, in the form that belongs to `ty`.
    pub fn converted(&mut self, value: Value, ty: &Type) -> String {
        match (self.storage(value), Storage::of(ty)) {
            (own, wanted) if own == wanted && own.is_on_stack() => self.name(value),
            (_, wanted) if wanted.is_on_stack() => {
                text::from_array(&format!("({})", self.array(value)), ty)
            }
            _ => self.owned(value),
        }
    }

    /// Writes a region's statements, and returns the list of its results as `types`.
    pub fn region(&mut self, region: &Region, liveness: &Liveness, types: &[Type]) -> String {
        self.staged_region(region, liveness, types, None)
    }

    /// As [`Self::region`]. With a `stage`, it is a function's own region, and may be cut.
    pub fn staged_region(
        &mut self,
        region: &Region,
        liveness: &Liveness,
        types: &[Type],
        mut stage: Option<Stage>,
    ) -> String {
        let users = region.users();
        self.dying = liveness.unused.clone();
        self.release();
        let steps = region.instructions.iter().zip(&liveness.instructions);
        for (position, (instruction, uses)) in steps.enumerate() {
            if let Some(stage) = &mut stage {
                self.end_stage(stage, region, position, &users);
            }
            self.begin(uses);
            self.site = instruction.site.clone();
            if !self.add_to_run(instruction, position, &users) {
                self.end_run(position);
                match is_step(instruction) {
                    true => self.timed(
                        || instruction.sources(),
                        |this| this.instruction(instruction, uses),
                    ),
                    false => self.instruction(instruction, uses),
                }
                self.dying.extend(&uses.unused);
                self.release();
            }
        }
        self.end_run(region.instructions.len());
        self.begin(&liveness.results);
        let results = region.results.iter().zip(types);
        joined(results.map(|(&result, ty)| self.converted(result, ty)))
    }

    fn begin(&mut self, uses: &LastUses) {
        (self.dying, self.movable) = (uses.dying.clone(), uses.movable.clone());
    }

    pub fn release(&mut self) {
        for value in std::mem::take(&mut self.dying) {
            self.line(format!("drop(v{})", value.0));
        }
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.graph.type_of(value)).collect()
    }

    /// Each arm releases the values that die here.
    pub fn branch(&mut self, instruction: &Instruction, uses: &LastUses) {
        let Instruction { inputs, outputs, regions, .. } = instruction;
        let types = self.types(outputs);
        let _ = write!(self.code, "let ({}) = if {} {{", self.names(outputs), self.name(inputs[0]));
        for ((arm, liveness), ending) in regions.iter().zip(&uses.regions).zip(["} else {", "};\n"])
        {
            let results = self.region(arm, liveness, &types);
            let _ = write!(self.code, "({results}) {ending}");
        }
        self.dying.clear();
    }

    /// Where a kernel writes this value.
    pub fn out(&mut self, value: Value) -> String {
        let node = self.graph.node(value);
        self.outs.remove(&value).unwrap_or_else(|| {
            let is_result = self.buffers.is_result(value);
            let function = if is_result { "rt::Out::result" } else { "rt::Out::temporary" };
            self.fallible(
                function,
                joined([text::dtype(node.dtype()), text::shape(&node.ty().stored_shape())]),
            )
        })
    }
}
