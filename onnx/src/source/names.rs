//! Rust identifiers for the names in a model, which may hold any text.

use super::code::RNG;
use heck::{ToSnakeCase, ToUpperCamelCase};
use shapewise_compiler::is_reserved;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// Other words that the source uses with their own meaning.
const TAKEN: [&str; 20] = [
    RNG, "layer", "zip", "enumerate", "rev", "leaves", "usize", "dim", "none", "nearest", "bilinear",
    "panic", "gen", "try", "Model", "Rng", "Vec", "Option", "None", "Dyn",
];
const LONGEST: usize = 72;

/// The identifiers that are in use in one namespace.
#[derive(Default)]
pub struct Names {
    used: HashSet<Rc<str>>,
    next_numbers: HashMap<String, usize>,
}

impl Names {
    /// A new variable. The name must have come from [`snake_case`] or be a literal of ours.
    pub fn fresh(&mut self, name: &str) -> Rc<str> {
        self.numbered(name, "_", |name| !is_reserved(name))
    }

    /// A new field, which hides no operation.
    pub fn fresh_field(&mut self, name: &str) -> Rc<str> {
        self.numbered(&snake_case(name, "weight"), "_", |name| !is_reserved(name))
    }

    /// A new declared size.
    pub fn fresh_size(&mut self, name: &str) -> Rc<str> {
        let name = snake_case(name, "n").to_upper_camel_case();
        self.numbered(&name, "", |name| !is_reserved(name) && !name.starts_with("Layer"))
    }

    fn numbered(&mut self, name: &str, separator: &str, is_free: fn(&str) -> bool) -> Rc<str> {
        // No number would free a name whose start is the trouble.
        let is_hopeless = !is_free(&format!("{name}{separator}2x"));
        let name = if is_hopeless { format!("N{name}") } else { name.to_owned() };
        let next = self.next_numbers.entry(name.clone()).or_insert(0);
        loop {
            *next += 1;
            let candidate = if *next == 1 { name.clone() } else { format!("{name}{separator}{next}") };
            if is_free(&candidate) && !TAKEN.contains(&&*candidate) && !self.used.contains(&*candidate) {
                self.used.insert(candidate.as_str().into());
                return candidate.into();
            }
        }
    }
}

/// The ASCII words of `name`. `fallback` goes first if they do not start with a letter.
pub fn snake_case(name: &str, fallback: &str) -> String {
    let ascii: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { ' ' }).collect();
    let words = ascii.to_snake_case();
    // The end of a long path tells more than its start.
    let words = words[words.len().saturating_sub(LONGEST)..].trim_matches('_');
    match words.chars().next() {
        Some(first) if first.is_ascii_alphabetic() => words.into(),
        Some(_) => format!("{fallback}_{words}"),
        None => fallback.into(),
    }
}

/// What to call the results of a node: its module if its name is a path such as
/// `/encoder/query/MatMul`, and else its operator.
pub fn of_results(node: &str, operator: &str) -> String {
    let module = node.rsplit('/').nth(1).unwrap_or_default();
    let module = snake_case(module.trim_end_matches(|c: char| !c.is_ascii_alphabetic()), "");
    let is_telling = (2..=24).contains(&module.len()) && !module.starts_with('_') && module != "self";
    if is_telling { module } else { snake_case(operator, "x") }
}

/// What to call a constant that `node` is the first to read. Exporters name some just by a number.
pub fn of_constant(constant: &str, node: &str) -> String {
    let is_anonymous = constant.starts_with("onnx::") || constant.bytes().all(|c| c.is_ascii_digit());
    match node.rsplit_once('/') {
        Some((module, _)) if is_anonymous => format!("{module}/weight"),
        _ => constant.into(),
    }
}
