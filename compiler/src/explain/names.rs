//! What to call the values and sizes of a planned function.

use crate::check::{Instance, Program, Ty};
use crate::ir::{Function, Op, Type, Value};
use crate::size::{Size, Symbol, SymbolKind};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

pub(super) struct Names<'a> {
    pub program: &'a Program,
    pub instance: &'a Instance,
    /// The path of each of the entry's parameters, such as `self.weight`.
    pub parameters: Vec<(Value, String)>,
    /// The size that each size of a block of rows is a part of.
    blocks: HashMap<Symbol, Size>,
    sizes: RefCell<HashMap<Symbol, String>>,
    /// Where each of `?1`, `?2` and so on comes from.
    unknowns: RefCell<Vec<String>>,
    /// The unknown sizes that have been named, and have not yet met their copy in the plan.
    originals: RefCell<Vec<(Rc<str>, String)>>,
    first_planned: u32,
}

fn leaf_paths(program: &Program, ty: &Ty, path: String) -> Vec<String> {
    let within = |(name, ty): (String, &Ty)| leaf_paths(program, ty, format!("{path}.{name}"));
    match ty {
        Ty::Struct(id, arguments) => {
            let names = program.structure(*id).fields.iter().map(|field| field.name.to_string());
            names
                .chain(["_sizes".into()])
                .zip(&program.fields(*id, arguments))
                .flat_map(within)
                .collect()
        }
        Ty::Tuple(parts) => {
            (0..).map(|index: usize| index.to_string()).zip(parts).flat_map(within).collect()
        }
        _ => vec![path],
    }
}

impl<'a> Names<'a> {
    /// `entry` is planned. Symbols from `first_planned` on were made after checking.
    pub fn new(
        program: &'a Program,
        instance: &'a Instance,
        (checked, entry): (&Function, &Function),
        first_planned: u32,
    ) -> Self {
        let written = program.function(instance.item).parameters.iter().zip(&instance.parameters);
        let paths =
            written.flat_map(|(parameter, ty)| leaf_paths(program, ty, parameter.name.to_string()));
        let parameters: Vec<_> = entry.body.parameters.iter().copied().zip(paths).collect();
        let mut names = Self {
            blocks: HashMap::new(),
            program,
            instance,
            parameters,
            sizes: RefCell::default(),
            unknowns: RefCell::default(),
            originals: RefCell::default(),
            first_planned,
        };
        // The entry measures each axis afresh, and it is the signature that names them.
        let declared = checked.body.parameters.iter().map(|&value| program.graph.type_of(value));
        for ((value, path), declared) in names.parameters.iter().zip(declared) {
            for (axis, (measured, declared)) in
                program.graph.type_of(*value).shape().iter().zip(declared.shape()).enumerate()
            {
                let Some(measured) = measured.symbol() else { continue };
                let name = match declared.symbol() {
                    _ if declared.is_nameable() => program.show_size(declared),
                    own => {
                        let name = names.new_unknown(format!("is axis {axis} of `{path}`"));
                        names.sizes.borrow_mut().extend(own.map(|own| (own, name.clone())));
                        name
                    }
                };
                names
                    .sizes
                    .borrow_mut()
                    .insert(measured, if name.contains(' ') { format!("({name})") } else { name });
            }
        }
        entry.body.walk(&mut |instruction| {
            if let Op::Rows(rows) = &instruction.op {
                names.blocks.extend(rows.block.iter().copied().zip(rows.domain.iter().cloned()));
            }
        });
        names
    }

    fn new_unknown(&self, origin: String) -> String {
        self.unknowns.borrow_mut().push(origin);
        format!("?{}", self.unknowns.borrow().len())
    }

    fn new_name(&self, symbol: Symbol) -> String {
        if let Some(whole) = self.blocks.get(&symbol) {
            return format!("part({})", self.size(whole));
        }
        let (origin, originals) =
            (self.program.graph.describe(symbol), &mut *self.originals.borrow_mut());
        // Inlining gives a symbol a new id, but the copy shares its description.
        match originals.iter().position(|(other, _)| Rc::ptr_eq(other, &origin)) {
            _ if symbol.kind == SymbolKind::Declared => origin.to_string(),
            Some(original) => originals.remove(original).1,
            None => {
                let name = self.new_unknown(origin.to_string());
                originals.extend((symbol.id < self.first_planned).then(|| (origin, name.clone())));
                name
            }
        }
    }

    pub fn size(&self, size: &Size) -> String {
        size.display(&|symbol| {
            let known = self.sizes.borrow().get(&symbol).cloned();
            let name = known.unwrap_or_else(|| self.new_name(symbol));
            self.sizes.borrow_mut().insert(symbol, name.clone());
            name
        })
    }

    pub fn shape(&self, shape: &[Size]) -> String {
        format!("[{}]", shape.iter().map(|size| self.size(size)).collect::<Vec<_>>().join(", "))
    }

    pub fn type_of(&self, value: Value) -> String {
        match self.program.graph.type_of(value) {
            Type::Tensor(dtype, shape) => format!("{dtype}{}", self.shape(&shape)),
            Type::List => "a list".into(),
            Type::Generator => "&mut Rng".into(),
            Type::Function => "a function".into(),
        }
    }

    /// One line for each unknown size that has been named so far.
    pub fn legend(&self) -> Vec<String> {
        let origin = |origin: &str| {
            if origin.is_empty() { "is found at run time".into() } else { origin.to_string() }
        };
        (1..)
            .zip(&*self.unknowns.borrow())
            .map(|(number, text)| format!("?{number} {}", origin(text)))
            .collect()
    }
}
