//! The items of a block and of those it imports, and what has been worked out about them.

use super::function::{Instance, InstanceKey};
use crate::check::checker::Checker;
use crate::check::limits::Effort;
use crate::check::observe::Observations;
use crate::check::types::aliases::AliasType;
use crate::check::types::ty::{Bindings, Ty};
use crate::diagnostic::{Diagnostic, Loc, Result};
use crate::ir::{DType, Graph, Number, Role};
use crate::link::Unit;
use crate::parse::ast;
use crate::parse::ast::{Name, TypeKind};
use crate::size::Symbol;
use proc_macro2::LineColumn;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// How long a chain of items may be in which each is needed to work out the one before.
const MAX_CHAIN: usize = 64;
const MOST_SUGGESTIONS: usize = 20;

/// A position in one of a unit's lists of items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ItemId {
    pub unit: usize,
    pub index: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
    Function(ItemId),
    Struct(ItemId),
    Const(ItemId),
    Alias(ItemId),
    /// An import or a declaration that failed, which has been reported.
    Broken,
}

/// A use of another block's field or method, which only rustc can allow: it knows the modules.
pub(crate) struct PrivacyCheck {
    pub owner: ItemId,
    pub header: ast::Header,
    pub error: Diagnostic,
}

pub(crate) struct StructType {
    pub names: Vec<Symbol>,
    /// The written fields, and then one for the `hidden` sizes if there are any.
    pub fields: Vec<Ty>,
    /// The sizes that no written field mentions, such as a number of heads.
    pub hidden: Vec<Symbol>,
    pub roles: Vec<Role>,
    pub positions: HashMap<Rc<str>, usize>,
    pub leaves: usize,
}

/// `None` while an item is being worked out, and for good if it has a mistake.
type Cache<T> = RefCell<HashMap<ItemId, Option<T>>>;

#[derive(Default)]
pub(crate) struct Program {
    pub graph: Graph,
    pub units: Vec<Unit>,
    scopes: Vec<HashMap<Rc<str>, Item>>,
    methods: HashMap<(ItemId, Rc<str>), ItemId>,
    structs: Cache<Rc<StructType>>,
    consts: Cache<(Number, DType)>,
    aliases: Cache<Rc<AliasType>>,
    /// The signatures in which element types are variables.
    pub(crate) declared: Cache<Rc<Instance>>,
    /// The items being worked out, innermost last.
    chain: RefCell<Vec<Item>>,
    /// Indexed by `FunctionId`.
    pub(crate) instances: RefCell<Vec<Rc<Instance>>>,
    pub(crate) instance_ids: RefCell<HashMap<InstanceKey, Option<usize>>>,
    pub(crate) effort: Effort,
    pub errors: RefCell<Vec<Diagnostic>>,
    /// The place and text of each error and warning, so that none is given twice.
    said: RefCell<HashSet<(LineColumn, String)>>,
    pub privacy_checks: RefCell<Vec<PrivacyCheck>>,
    /// What `show_shape` has to say.
    pub notices: RefCell<Vec<(Loc, String)>>,
    /// Variables that nothing reads, with their function's index.
    pub unused: RefCell<Vec<(usize, Name)>>,
    /// Kept only for an editor.
    pub observations: Option<Observations>,
}

impl Program {
    pub fn new(units: Vec<Unit>) -> Self {
        let mut program = Self { units, ..Self::default() };
        program.scopes = (0..program.units.len()).map(|unit| program.own_items(unit)).collect();
        for unit in 0..program.units.len() {
            program.add_imports(unit);
            program.add_methods(unit);
        }
        program
    }

    fn own_items(&self, unit: usize) -> HashMap<Rc<str>, Item> {
        let (module, id) = (&self.units[unit].module, |index| ItemId { unit, index });
        let free = module.functions.iter().enumerate().filter(|(_, f)| f.owner.is_none());
        let functions = free.map(|(i, f)| (&f.name, Item::Function(id(i))));
        let structs =
            module.structs.iter().enumerate().map(|(i, s)| (&s.name, Item::Struct(id(i))));
        let consts = module.consts.iter().enumerate().map(|(i, c)| (&c.name, Item::Const(id(i))));
        let aliases = module.aliases.iter().enumerate().map(|(i, a)| (&a.name, Item::Alias(id(i))));
        let mut scope = HashMap::new();
        for (name, item) in consts.chain(structs).chain(aliases).chain(functions) {
            if *scope.entry(name.text.clone()).or_insert(item) != item {
                self.report(unit, name.loc.error(format!("`{name}` is defined twice")));
            }
        }
        for name in &module.broken {
            scope.entry(name.clone()).or_insert(Item::Broken);
        }
        scope
    }

    fn add_imports(&mut self, unit: usize) {
        let Unit { module, imports, .. } = &self.units[unit];
        for (import, source) in module.imports.iter().zip(imports) {
            let found = source.as_ref().and_then(|(unit, name)| self.scopes[*unit].get(name));
            let (item, name) = (found.copied().unwrap_or(Item::Broken), &import.alias);
            if *self.scopes[unit].entry(name.text.clone()).or_insert(item) != item {
                self.report(unit, name.loc.error(format!("`{name}` is defined twice")));
            }
        }
    }

    fn add_methods(&mut self, unit: usize) {
        for (index, function) in self.units[unit].module.functions.iter().enumerate() {
            let (id, name) = (ItemId { unit, index }, &function.name);
            let Some(owner) = self.owner(id) else { continue };
            if *self.methods.entry((owner, name.text.clone())).or_insert(id) != id {
                self.report(unit, name.loc.error(format!("`{name}` is defined twice")));
            }
        }
    }

    /// Records a mistake once. Those in other blocks were reported when they were compiled.
    pub fn report(&self, unit: usize, error: Diagnostic) {
        if unit == 0 && !error.is_silent() && self.is_first_report(error.loc(), error.text()) {
            self.errors.borrow_mut().push(error);
        }
    }

    /// Whether this has not been said of this place before.
    pub(crate) fn is_first_report(&self, loc: Loc, text: String) -> bool {
        self.said.borrow_mut().insert((loc.first.start(), text))
    }

    pub fn item(&self, unit: usize, name: &str) -> Option<Item> {
        self.scopes[unit].get(name).copied()
    }

    /// Fails with `error`, now or in rustc, unless a unit may use this field or method of a struct.
    pub fn require_visible(
        &self,
        user: usize,
        (owner, header): (ItemId, &ast::Header),
        error: impl FnOnce() -> Diagnostic,
    ) -> Result<()> {
        // Other blocks were checked when they were compiled.
        if user != 0 || owner.unit == 0 {
            return Ok(());
        }
        match header.visibility.to_string().replace(' ', "").as_str() {
            "pub" => Ok(()),
            _ if self.units[owner.unit].is_foreign => Err(error()),
            "pub(crate)" => Ok(()),
            _ if self.name_of(Item::Struct(owner)).is_none() => {
                let name = &self.structure(owner).name;
                Err(error()
                    .help(format!("if this module may see it, import `{name}` in the block")))
            }
            _ => {
                let check = PrivacyCheck { owner, header: header.clone(), error: error() };
                self.privacy_checks.borrow_mut().push(check);
                Ok(())
            }
        }
    }

    /// What the block being compiled calls an item, if it can name it.
    pub fn name_of(&self, item: Item) -> Option<&str> {
        self.scopes[0].iter().filter(|(_, other)| **other == item).map(|(name, _)| &**name).min()
    }

    /// The names to suggest from. Each search is through them all, so only early errors get one.
    pub fn item_names(&self, unit: usize) -> impl Iterator<Item = &str> {
        let is_early = self.errors.borrow().len() < MOST_SUGGESTIONS;
        self.scopes[unit].keys().take_while(move |_| is_early).map(|name| &**name)
    }

    pub fn function(&self, id: ItemId) -> &ast::Function {
        &self.units[id.unit].module.functions[id.index]
    }

    pub fn structure(&self, id: ItemId) -> &ast::Struct {
        &self.units[id.unit].module.structs[id.index]
    }

    pub fn alias(&self, id: ItemId) -> &ast::Alias {
        &self.units[id.unit].module.aliases[id.index]
    }

    /// The generics of a function, after those of its `impl`.
    pub fn generics(&self, function: ItemId) -> impl Iterator<Item = &ast::Generic> {
        let inherited =
            self.implementation(function).map(|implementation| &implementation.generics);
        inherited.into_iter().flatten().chain(&self.function(function).generics)
    }

    /// The `impl` that a function stands in.
    pub fn implementation(&self, function: ItemId) -> Option<&ast::Impl> {
        Some(&self.units[function.unit].module.impls[self.function(function).owner?])
    }

    /// The struct of that `impl`, if it is one of the same block.
    pub fn owner(&self, function: ItemId) -> Option<ItemId> {
        let TypeKind::Named(name, _) = &self.implementation(function)?.target.kind else {
            return None;
        };
        match self.item(function.unit, &name.text)? {
            Item::Struct(id) if id.unit == function.unit => Some(id),
            _ => None,
        }
    }

    pub fn method(&self, owner: ItemId, name: &Rc<str>) -> Option<ItemId> {
        self.methods.get(&(owner, name.clone())).copied()
    }

    pub fn method_names(&self, owner: ItemId) -> impl Iterator<Item = &str> {
        self.methods.keys().filter(move |(id, _)| *id == owner).map(|(_, name)| &**name)
    }

    /// Runs `work` for an item that is needed at `loc`, unless that would never end.
    pub(crate) fn needing<T>(
        &self,
        item: Item,
        name: &Name,
        loc: Loc,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        if self.chain.borrow().contains(&item) {
            let error = loc.error(format!("`{name}` depends on itself"));
            return Err(error.help("graphs have no recursion: use a loop or a `Vec`"));
        }
        if self.chain.borrow().len() == MAX_CHAIN {
            return Err(
                loc.error(format!("`{name}` is reached through more than {MAX_CHAIN} other items"))
            );
        }
        self.chain.borrow_mut().push(item);
        let done = work();
        self.chain.borrow_mut().pop();
        Ok(done)
    }

    fn cached<'g, T: Clone>(
        &'g self,
        cache: &Cache<T>,
        (id, item, name): (ItemId, Item, &'g Name),
        loc: Loc,
        work: impl FnOnce(&mut Checker<'g>) -> Result<T>,
    ) -> Result<T> {
        if !cache.borrow().contains_key(&id) {
            let (_, worked) =
                self.needing(item, name, loc, || Checker::run(self, id.unit, name, work))?;
            let worked = worked.map_err(|error| self.report(id.unit, error));
            cache.borrow_mut().insert(id, worked.ok());
        }
        cache.borrow()[&id].clone().ok_or_else(Diagnostic::silent)
    }

    pub fn struct_type(&self, id: ItemId, loc: Loc) -> Result<Rc<StructType>> {
        let structure = self.structure(id);
        let key = (id, Item::Struct(id), &structure.name);
        self.cached(&self.structs, key, loc, |checker| checker.struct_type(structure).map(Rc::new))
    }

    pub fn constant(&self, id: ItemId, loc: Loc) -> Result<(Number, DType)> {
        let constant = &self.units[id.unit].module.consts[id.index];
        let key = (id, Item::Const(id), &constant.name);
        self.cached(&self.consts, key, loc, |checker| checker.const_item(constant))
    }

    pub fn alias_type(&self, id: ItemId, loc: Loc) -> Result<Rc<AliasType>> {
        let alias = self.alias(id);
        let key = (id, Item::Alias(id), &alias.name);
        self.cached(&self.aliases, key, loc, |checker| checker.alias_type(alias).map(Rc::new))
    }

    /// Whether a parameter of a function in `unit` is declared to be a function.
    pub fn is_function_type(&self, unit: usize, ty: &ast::Type) -> bool {
        let TypeKind::Named(name, _) = &ty.kind else {
            return matches!(ty.kind, TypeKind::Function(_));
        };
        let Some(Item::Alias(id)) = self.item(unit, &name.text) else { return false };
        self.alias_type(id, name.loc).is_ok_and(|alias| alias.ty.is_function())
    }

    /// The definition of a struct that is part of some type, and so has no mistake.
    pub fn known_struct(&self, id: ItemId) -> Rc<StructType> {
        self.structs.borrow()[&id].clone().expect("a struct with a mistake is in no type")
    }

    /// The types of a struct's fields, for these arguments.
    pub fn fields(&self, id: ItemId, arguments: &[Ty]) -> Vec<Ty> {
        let definition = self.known_struct(id);
        let bindings = Bindings::of(&definition.names, arguments);
        definition.fields.iter().map(|field| field.substitute(&bindings)).collect()
    }

    pub(crate) fn field(&self, id: ItemId, arguments: &[Ty], position: usize) -> Ty {
        let definition = self.known_struct(id);
        definition.fields[position].substitute(&Bindings::of(&definition.names, arguments))
    }
}
