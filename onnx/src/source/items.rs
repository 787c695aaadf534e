//! The structs of `model.rs`, and `forward`.

use super::code::{RNG, Statement, block, indented, joined, list, live, mentions, replaced, tuple};
use super::names::renumbered;
use super::repeats::{Layers, roll};
use crate::Imported;
use crate::builder::{Builder, Weight};
use crate::error::{Fault, Result};
use heck::ToUpperCamelCase;
use shapewise_compiler::infer_results;
use std::collections::{HashMap, HashSet};

/// More weights are put in several structs, since the time to compile one grows faster than its fields.
const MOST_FIELDS: usize = 192;

/// All of `forward` but its statements.
pub struct Interface {
    pub sizes: Vec<String>,
    pub parameters: Vec<String>,
    pub results: String,
}

/// Puts the model together, and has the compiler check all of it.
pub fn assemble(mut builder: Builder, interface: &Interface) -> Result<Imported> {
    let statements = live(builder.statements, &interface.results);
    let (rolled, results, arrays) =
        roll(statements.clone(), &interface.results, &builder.weights, &mut builder.names);
    let checked = |statements: Vec<Statement>, results: &str, arrays: &[Layers]| {
        let body = renumbered(&block(statements, results), &joined(&interface.parameters));
        checked(interface, &body, &builder.weights, arrays)
    };
    // A variable keeps its type in a loop, which the compiler cannot always prove.
    match arrays.is_empty() {
        true => checked(rolled, &results, &[]),
        false => checked(rolled, &results, &arrays)
            .or_else(|_| checked(statements, &interface.results, &[])),
    }
}

fn checked(
    interface: &Interface,
    body: &str,
    weights: &[Weight],
    arrays: &[Layers],
) -> Result<Imported> {
    let read: HashSet<_> = mentions(body).collect();
    let (mut structs, mut fields, mut saved) = (String::new(), Vec::new(), Vec::new());
    let own = Vec::from_iter(
        weights.iter().filter(|weight| read.contains(&*format!("self.{}", weight.name))),
    );
    let mut paths = HashMap::new();
    for (number, part) in
        (1..).zip(own.chunks(if own.len() > MOST_FIELDS { MOST_FIELDS / 4 } else { MOST_FIELDS }))
    {
        let (mut lines, mut prefix) =
            (Vec::from_iter(part.iter().map(|one| field(&one.name, one))), String::new());
        if part.len() < own.len() {
            structs += &structure(
                "/// Some of the weights, in the order of their use.",
                &format!("Part{number}"),
                lines,
            );
            (lines, prefix) =
                (vec![format!("pub part_{number}: Part{number},")], format!("part_{number}."));
        }
        fields.extend(lines);
        for Weight { name, stored, .. } in part {
            paths.insert(format!("self.{name}"), format!("self.{prefix}{name}"));
            saved.push((format!("{prefix}{name}"), stored.clone()));
        }
    }
    let body = replaced(body, |name| paths.get(name).cloned());
    for Layers { name, fields: own } in arrays {
        let ty = name.replacen("layers", "layer", 1).to_upper_camel_case();
        let lines = own.iter().map(|(name, indices)| field(name, &weights[indices[0]]));
        structs += &structure(
            &format!("/// The weights of one of `Model::{name}`."),
            &ty,
            lines.collect(),
        );
        fields.push(format!("pub {name}: [{ty}; {}],", own[0].1.len()));
        for (field, indices) in own {
            let keyed = |(layer, &index): (usize, &usize)| {
                (format!("{name}.{layer}.{field}"), weights[index].stored.clone())
            };
            saved.extend(indices.iter().enumerate().map(keyed));
        }
    }
    structs += &structure("/// Load it with `Model::from_safetensors`.", "Model", fields);

    let generics = match interface.sizes.is_empty() {
        true => String::new(),
        false => format!("<{}>", joined(&interface.sizes)),
    };
    let rng = read.contains(RNG).then(|| format!("{RNG}: &mut Rng"));
    // Rust warns of a parameter that is not read, unless it has this form.
    let is_read =
        |parameter: &str| parameter.split_once(':').is_some_and(|(name, _)| read.contains(name));
    let given = interface
        .parameters
        .iter()
        .map(|one| format!("{}{one}", if is_read(one) { "" } else { "_" }));
    let parameters = joined(["&self".into()].into_iter().chain(rng).chain(given));
    let signature = |results: &str| format!("pub fn forward{generics}({parameters}) -> {results}");
    let items = |results: &str| {
        let function = format!(
            "/// Gives the model's outputs, in their order.\n{} {body}",
            signature(results)
        );
        format!("{structs}impl Model {{\n{}\n}}", indented(&function))
    };
    let types = infer_results(&items("_")).map_err(Fault::Misfit)?;
    let results =
        tuple(&Vec::from_iter(types.iter().map(|ty| format!("{}{}", ty.element, list(&ty.sizes)))));
    let source = format!("shapewise::graph! {{\n{}\n}}\n", indented(&items(&results)));
    Ok(Imported { source, signature: signature(&results), weights: saved })
}

fn field(name: &str, Weight { stored, is_buffer, .. }: &Weight) -> String {
    let attribute = match (stored.dtype.is_quantised(), is_buffer) {
        (true, _) => "#[frozen]\n",
        (false, true) => "#[buffer]\n",
        (false, false) => "",
    };
    format!("{attribute}pub {name}: {}{},", stored.dtype, list(&stored.sizes))
}

fn structure(comment: &str, name: &str, fields: Vec<String>) -> String {
    let fields = if fields.is_empty() {
        String::new()
    } else {
        format!("\n{}\n", indented(&fields.join("\n")))
    };
    format!("{comment}\npub struct {name} {{{fields}}}\n\n")
}
