//! Types, sizes and checks: from the syntax tree to the IR.
//!
//! A function's body is evaluated symbolically. An expression gives a `Val`, appending IR as it goes,
//! and a variable is a name for one. Structs and tuples exist only here. Each folder adds its own
//! methods to the one `Checker`.
//!
//! | Folder | Checks |
//! |---|---|
//! | `items` | Functions, structs and consts, and the entry that Rust calls |
//! | `control` | Statements, `if` and loops |
//! | `variables` | Scopes and assignment |
//! | `expressions` | Operators, indexing and calls |
//! | `ops` | The named operations, in a table for each family |
//! | `debug` | Prints, assertions, and the arguments of a `#[find_nan]` function |
//! | `values` | Literals, tensors and structs as the checker holds them |
//! | `types` | Whether a value fits a type, and whether two sizes agree |

mod advice;
mod checker;
mod control;
mod debug;
mod expressions;
mod items;
mod limits;
mod observe;
pub(crate) mod ops;
mod types;
mod values;
mod variables;

pub(crate) use items::entry::{Entry, untrusted};
pub(crate) use items::function::Instance;
pub(crate) use items::program::{Item, ItemId, Program};
pub(crate) use observe::Observations;
pub(crate) use types::ty::{ListKind, Ty};

use crate::diagnostic::Diagnostic;
use crate::ir::{self, FunctionId, MAX_RANK, callees_first, specialise};
use crate::link::Unit;
use crate::parse::ast::GenericKind;
use std::collections::HashSet;
use std::rc::Rc;

/// A block that has been checked.
pub(crate) struct Checked {
    pub program: Program,
    /// Indexed by `FunctionId`. Meaningful only if the program has no errors.
    pub functions: Vec<ir::Function>,
    /// The functions that Rust can call, with the way in unless it has a mistake.
    pub exported: Vec<(Rc<Instance>, Option<Entry>)>,
    /// The functions that only graphs can call, by index, since they take a function.
    pub higher_order: HashSet<usize>,
    /// False if something that it needs has a mistake, even one that another block has reported.
    pub is_complete: bool,
}

/// If it `observes`, it also records the types that an editor shows.
pub(crate) fn check(units: Vec<Unit>, observes: bool) -> Checked {
    let mut program = Program::new(units);
    program.observations = observes.then(Observations::default);
    let (module, own) = (&program.units[0].module, |index| ItemId { unit: 0, index });
    module.errors.iter().for_each(|error| program.report(0, error.clone()));
    for (index, constant) in module.consts.iter().enumerate() {
        let _ = program
            .constant(own(index), constant.name.loc)
            .map_err(|error| program.report(0, error));
    }
    for (index, structure) in module.structs.iter().enumerate() {
        let _ = program
            .struct_type(own(index), structure.name.loc)
            .map_err(|error| program.report(0, error));
    }
    let (mut exported, mut broken, mut higher_order) = (Vec::new(), HashSet::new(), HashSet::new());
    for (index, function) in module.functions.iter().enumerate() {
        let packs =
            function.generics.iter().filter(|generic| generic.kind == GenericKind::Axes).count();
        match first_sound_instance(&program, own(index), packs) {
            Ok(instance) if instance.takes_function() => _ = higher_order.insert(index),
            Ok(instance) if packs == 0 => exported.push(instance),
            Ok(_) => {}
            Err((instance, error)) => {
                if instance.is_none() {
                    program.observe_despite_signature(own(index), packs);
                }
                exported
                    .extend(instance.filter(|instance| packs == 0 && !instance.takes_function()));
                broken.insert(own(index));
                program.report(0, error);
            }
        }
    }
    let entry = |instance: Rc<Instance>| {
        let entry = program.entry(&instance).map_err(|error| program.report(0, error)).ok();
        (instance, entry)
    };
    let exported: Vec<_> = exported.into_iter().map(entry).collect();
    let functions = remaining_bodies(&program, &broken);
    let mut called = functions.iter().flatten().flat_map(|function| function.body.callees());
    let is_complete = broken.is_empty()
        && exported.iter().all(|(_, entry)| entry.is_some())
        && called.all(|id| functions[id.0].is_some());
    let mut functions: Vec<_> = functions.into_iter().map(Option::unwrap_or_default).collect();
    if let Err(FunctionId(id)) = callees_first(&functions, (0..functions.len()).map(FunctionId)) {
        let name = &program.function(program.instances.borrow()[id].item).name;
        program.report(
            0,
            name.loc
                .error(format!("`{name}` calls itself"))
                .help("graphs have no recursion: use a loop"),
        );
    } else if is_complete && !observes {
        let _ =
            specialise(&program.graph, &mut functions).map_err(|error| program.report(0, error));
    }
    Checked { program, functions, exported, higher_order, is_complete }
}

/// Checks a function as written. One with `..S` has a mistake only if no rank suits it.
fn first_sound_instance(
    program: &Program,
    item: ItemId,
    packs: usize,
) -> Result<Rc<Instance>, (Option<Rc<Instance>>, Diagnostic)> {
    let mut first_failure = None;
    for rank in [1, 0].into_iter().chain(2..=MAX_RANK).take(if packs == 0 { 1 } else { usize::MAX })
    {
        let instance = match program.instance(item, vec![rank; packs], false) {
            Ok(instance) => instance,
            Err(error) => return Err(first_failure.unwrap_or((None, error))),
        };
        program.check_body(&instance);
        let failure = instance.body.borrow().as_ref().and_then(|body| body.as_ref().err().cloned());
        let Some(error) = failure else { return Ok(instance) };
        first_failure.get_or_insert((Some(instance), error));
    }
    Err(first_failure.expect("a rank was tried"))
}

/// Checks the bodies that calls have asked for, and returns them all.
fn remaining_bodies(program: &Program, broken: &HashSet<ItemId>) -> Vec<Option<ir::Function>> {
    let instances = (0..).map_while(|id| program.instances.borrow().get(id).cloned());
    let instances: Vec<_> = instances.inspect(|instance| program.check_body(instance)).collect();
    let body = |instance: &Rc<Instance>| {
        instance
            .body
            .take()
            .expect("checked above")
            .map_err(|error| {
                if let Some(caller) =
                    instance.caller.get().filter(|_| !broken.contains(&instance.item))
                {
                    let (name, reason) = (&program.function(instance.item).name, error.text());
                    let at_call = caller
                        .error(format!("`{name}` does not work for arguments of this rank"))
                        .note(reason);
                    program.report(0, if error.is_silent() { error } else { at_call });
                }
            })
            .ok()
    };
    instances.iter().map(body).collect()
}
