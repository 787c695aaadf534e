//! Types, sizes and checks: from the syntax tree to the IR.
//!
//! A function's body is evaluated symbolically. An expression gives a `Val`, appending IR as it goes,
//! and a variable is a name for one. Structs and tuples exist only here. Each folder adds its own
//! methods to the one `Checker`.
//!
//! | Folder | Checks |
//! |---|---|
//! | `items` | Functions, structs and consts, and what Rust can call of them |
//! | `control` | Statements, `if` and loops |
//! | `variables` | Scopes and assignment |
//! | `expressions` | Operators, indexing, calls and closures |
//! | `ops` | The named operations, in a table for each family |
//! | `debug` | Prints, assertions, and the arguments of a `#[find_nan]` function |
//! | `values` | Literals, tensors and structs as the checker holds them |
//! | `types` | Whether a value fits a type, whether two sizes agree, and which instance a call takes |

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
pub(crate) use items::exports::{Export, GraphOnly, Variant};
pub(crate) use items::function::Instance;
pub(crate) use items::program::{Item, ItemId, Program};
pub(crate) use observe::Observations;
pub(crate) use types::ty::{Element, ListKind, Ty};

use crate::diagnostic::{Diagnostic, listed};
use crate::ir::{self, DType, FunctionId, MAX_RANK, callees_first, specialise};
use crate::link::Unit;
use items::function::InstanceKey;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

/// A block that has been checked.
pub(crate) struct Checked {
    pub program: Program,
    /// Indexed by `FunctionId`. Meaningful only if the program has no errors.
    pub functions: Vec<ir::Function>,
    /// The functions that Rust can call.
    pub exported: Vec<Export>,
    /// Those that it cannot, by index.
    pub graph_only: BTreeMap<usize, GraphOnly>,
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
    for (index, alias) in module.aliases.iter().enumerate() {
        let _ = program
            .alias_type(own(index), alias.name.loc)
            .map_err(|error| program.report(0, error));
    }
    let (mut written, mut broken) = (Vec::new(), HashSet::new());
    for item in (0..module.functions.len()).map(own) {
        let mut instances = Vec::new();
        let declared = program.declared(item);
        let checked = declared
            .clone()
            .and_then(|declared| check_function(&program, &declared, &mut instances));
        if let Err(error) = checked {
            if declared.is_err() {
                program.observe_despite_signature(item);
            }
            broken.insert(item);
            program.report(0, error);
        }
        written.extend(declared.ok().map(|declared| (declared, instances)));
    }
    let mut is_complete = check_callees(&program, &broken) && broken.is_empty();

    // What `show_shape` says of the ranks that only Rust may ask for is of no interest.
    let notices = program.notices.take();
    let (mut exported, mut graph_only) = (Vec::new(), BTreeMap::new());
    for (declared, instances) in written {
        let index = declared.item.index;
        if declared.takes_function() {
            graph_only.insert(index, GraphOnly::TakesFunction);
        } else if declared.packs.is_empty() {
            exported.push(program.export(declared, instances));
        } else if let Some(export) = program.export_any_rank(declared, is_complete && !observes) {
            exported.push(export);
        } else if !broken.contains(&own(index)) {
            graph_only.insert(index, GraphOnly::AnyRank);
        }
    }
    program.notices.replace(notices);
    is_complete &= exported.iter().all(|export| !export.variants.is_empty());
    program.report_exhaustion();

    let body =
        |instance: &Rc<Instance>| instance.body.take().and_then(Result::ok).unwrap_or_default();
    let mut functions: Vec<_> = program.instances.borrow().iter().map(body).collect();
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
    Checked { program, functions, exported, graph_only, is_complete }
}

/// Checks a function as written, for each choice of element types, and stops at its first mistake.
fn check_function(
    program: &Program,
    declared: &Instance,
    instances: &mut Vec<Rc<Instance>>,
) -> Result<(), Diagnostic> {
    for elements in program.element_combinations(declared)? {
        let (instance, mistake) = first_sound_instance(program, declared, &elements)?;
        instances.push(instance);
        let Some(mistake) = mistake else { continue };
        if elements.is_empty() || program.function(declared.item).body.is_err() {
            return Err(mistake);
        }
        let names = declared.variables.iter().map(|(name, _)| program.graph.describe(*name));
        let chosen =
            listed(names.zip(&elements).map(|(name, dtype)| format!("`{name}` is {dtype}")));
        return Err(mistake
            .unsealed()
            .note(format!("the body must suit every type of a bound, and here {chosen}")));
    }
    Ok(())
}

/// A function with `..S` has a mistake only if no rank suits it. Then this gives the first.
fn first_sound_instance(
    program: &Program,
    declared: &Instance,
    elements: &[DType],
) -> Result<(Rc<Instance>, Option<Diagnostic>), Diagnostic> {
    let (packs, mut first_failure) = (declared.packs.len(), None);
    for rank in [1, 0].into_iter().chain(2..=MAX_RANK).take(if packs == 0 { 1 } else { usize::MAX })
    {
        let (ranks, elements) = (vec![rank; packs], elements.to_vec());
        let instance = match program.instance(InstanceKey {
            ranks,
            elements,
            ..InstanceKey::plain(declared.item)
        }) {
            Ok(instance) => instance,
            Err(error) => return first_failure.ok_or(error),
        };
        program.check_body(&instance);
        let mistake = instance.mistake();
        if mistake.is_none() {
            return Ok((instance, None));
        }
        first_failure.get_or_insert((instance, mistake));
    }
    Ok(first_failure.expect("a rank was tried"))
}

/// Checks the bodies that calls have asked for. Returns whether all that are called are sound.
fn check_callees(program: &Program, broken: &HashSet<ItemId>) -> bool {
    let instances = (0..).map_while(|id| program.instances.borrow().get(id).cloned());
    let instances: Vec<_> = instances.inspect(|instance| program.check_body(instance)).collect();
    let mut called = Vec::new();
    for instance in &instances {
        let caller = instance.caller.get().filter(|_| !broken.contains(&instance.item));
        match (&*instance.body.borrow(), caller) {
            (Some(Ok(function)), _) => called.extend(function.body.callees()),
            (Some(Err(error)), Some(caller)) if !error.is_silent() => {
                let name = &program.function(instance.item).name;
                let at_call =
                    caller.error(format!("`{name}` does not work for arguments of this rank"));
                program.report(0, at_call.note(error.text()));
            }
            _ => {}
        }
    }
    called.iter().all(|id| instances[id.0].mistake().is_none())
}
