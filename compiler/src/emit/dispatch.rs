//! Choosing among the bodies of a function, by its element types and by the rank of its `..S`.
//!
//! Each test is a constant, so rustc makes machine code only for the bodies that some call takes.

use super::module::{Written, site_value};
use super::text;
use super::types::{Names, element_name, pack_axis};
use super::wrapper::{Frame, Wrapper};
use crate::check::{Element, Export, Program, Variant};
use crate::ir::Site;

/// The code of the function that Rust calls. `bodies` has the path of each variant's body. In the
/// result, `__parameter_0` and so on stand for the user's names.
pub(super) fn dispatch(
    program: &Program,
    export: &Export,
    names: &Names,
    bodies: Vec<(String, Written)>,
) -> String {
    let (item, function) = (export.declared.item, program.function(export.declared.item));
    let (operation, file) = (function.name.to_string(), program.units[0].file.clone());
    let owner = program.owner(item).map(|id| program.structure(id).name.text.clone());
    let own = Site { operation, owner, file, line: function.name.loc.line, ..Site::default() };
    let site = site_value(&own.operation, &own, None);
    // The one `..S` of a function that has a body for each rank.
    let pack = export.declared.packs.first().filter(|_| !export.is_batched);
    let rank = pack.map(|axes| format!("<{} as rt::Shape>::STATIC.rank()", names.0[&axes[0]]));

    let branch = |(variant, body): (&Variant, _)| {
        let key = &variant.instance.key;
        let is_element = |(&(name, bound), &dtype)| {
            let name = element_name(program, Element::Variable(name, bound));
            format!("rt::is_element::<{name}>({})", text::dtype(dtype))
        };
        let tests = export.declared.variables.iter().zip(&key.elements).map(is_element);
        let tests: Vec<_> =
            tests.chain(rank.iter().map(|rank| format!("{rank} == {}", key.ranks[0]))).collect();
        let hints = hints(program, export, variant, names);
        let (call, frame) = Wrapper::call(program, export, variant, (&site, hints), body);
        Branch { test: tests.join(" && "), call, frame }
    };
    let branches: Vec<_> = export.variants.iter().zip(bodies).map(branch).collect();
    let whole = |branch: &Branch| branch.frame.around(&branch.call);
    let choice = match (&branches[..], rank) {
        (all, Some(rank)) => choose(
            all,
            whole,
            format!("::core::result::Result::Err(rt::wrong_rank({rank}, __site))"),
        ),
        // A function with a mistake has no bodies.
        ([], None) => String::new(),
        // Types of weights seldom change the frame, and rustc need then check it only once.
        ([others @ .., last], None) if others.iter().all(|other| other.frame == last.frame) => {
            let call = choose(others, |branch| branch.call.clone(), last.call.clone());
            last.frame.around(&call)
        }
        ([others @ .., last], None) => choose(others, whole, whole(last)),
    };
    let code = format!("let __site: &rt::Site = &{site}; {choice}");
    if function.header.attributes_named("track_caller").is_empty() {
        return code;
    }
    format!("rt::tracked({:?}, move || {{ {code} }})", own.name())
}

/// The call of one body.
struct Branch {
    /// The constant condition on which it is taken.
    test: String,
    call: String,
    frame: Frame,
}

/// An expression that is the `code` of the first branch whose test holds.
fn choose(branches: &[Branch], code: impl Fn(&Branch) -> String, otherwise: String) -> String {
    if branches.is_empty() {
        return otherwise;
    }
    let arm =
        |branch: &Branch| format!("if const {{ {} }} {{ {} }} else ", branch.test, code(branch));
    format!("{} {{ {otherwise} }}", branches.iter().map(arm).collect::<String>())
}

/// The first arguments of a body: what Rust's types say of its hinted sizes.
fn hints(program: &Program, export: &Export, variant: &Variant, names: &Names) -> String {
    let (declared, instance) = (&export.declared, &variant.instance);
    let hint = |&name| {
        let in_pack = instance.packs.iter().zip(&declared.packs).find_map(|(axes, pack)| {
            Some(pack_axis(&names.0[&pack[0]], axes.iter().position(|&axis| axis == name)?))
        });
        let ty = in_pack.unwrap_or_else(|| names.size(&export.declared_size(program, name)));
        format!("rt::dims::known::<{ty}>().unwrap_or(-1)")
    };
    text::joined(variant.entry.hinted.iter().map(hint))
}
