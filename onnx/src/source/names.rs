//! Rust identifiers for the names in a model, which may hold any text.

use super::code::{RNG, mentions, replaced_words, words};
use heck::{ToSnakeCase, ToUpperCamelCase};
use shapewise_compiler::is_reserved;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// Other words that the source uses with their own meaning.
const TAKEN: [&str; 20] = [
    RNG,
    "layer",
    "zip",
    "enumerate",
    "rev",
    "leaves",
    "usize",
    "dim",
    "none",
    "nearest",
    "bilinear",
    "panic",
    "gen",
    "try",
    "Model",
    "Rng",
    "Vec",
    "Option",
    "None",
    "Dyn",
];
const LONGEST: usize = 64;

/// The identifiers that are in use in one namespace.
#[derive(Default)]
pub struct Names {
    used: HashSet<Rc<str>>,
    next_numbers: HashMap<String, usize>,
}

impl Names {
    /// A new variable. The name must have come from [`snake_case`] or be a literal of ours.
    pub fn fresh(&mut self, name: &str) -> Rc<str> {
        self.numbered(name, "_")
    }

    /// A new field.
    pub fn fresh_field(&mut self, name: &str) -> Rc<str> {
        self.numbered(&snake_case(name, "weight"), "_")
    }

    /// A new declared size.
    pub fn fresh_size(&mut self, name: &str) -> Rc<str> {
        self.numbered(&snake_case(name, "n").to_upper_camel_case(), "")
    }

    fn numbered(&mut self, name: &str, separator: &str) -> Rc<str> {
        let is_struct =
            matches!(name.trim_end_matches(|c: char| c.is_ascii_digit()), "Layer" | "Part");
        let name = if is_struct { format!("{name}Size") } else { name.to_owned() };
        let next = self.next_numbers.entry(name.clone()).or_insert(0);
        loop {
            *next += 1;
            let candidate =
                if *next == 1 { name.clone() } else { format!("{name}{separator}{next}") };
            if !(self.used.contains(&*candidate)
                || TAKEN.contains(&&*candidate)
                || is_reserved(&candidate))
            {
                self.used.insert(candidate.as_str().into());
                return candidate.into();
            }
        }
    }
}

/// The ASCII words of `name`. `fallback` goes first if they do not start with a letter.
pub fn snake_case(name: &str, fallback: &str) -> String {
    let ascii: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { ' ' }).collect();
    let words = ascii.to_snake_case();
    // The end of a long path tells more than its start.
    let end = &words[words.len().saturating_sub(LONGEST)..];
    let words = if end.len() < words.len() {
        end.split_once('_').map_or(end, |(_, rest)| rest)
    } else {
        end
    };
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
    let is_telling =
        (2..=24).contains(&module.len()) && !module.starts_with('_') && module != "self";
    if is_telling { module } else { snake_case(operator, "x") }
}

/// What to call a constant that `node` is the first to read. Exporters name some just by a number.
pub fn of_constant(constant: &str, node: &str) -> String {
    let is_anonymous =
        constant.starts_with("onnx::") || constant.bytes().all(|c| c.is_ascii_digit());
    match node.rsplit_once('/') {
        Some((module, _)) if is_anonymous => format!("{module}/weight"),
        _ => constant.into(),
    }
}

/// Whether a constant of one element is named as a weight is.
pub fn is_of_weight(name: &str) -> bool {
    let words = snake_case(name, "");
    words
        .split('_')
        .any(|word| matches!(word, "weight" | "bias" | "w" | "b" | "alpha" | "beta" | "gamma"))
}

/// A body in which the variables are numbered afresh, without the gaps that dropped ones have left.
/// `kept` is the text that declares its parameters.
pub fn renumbered(body: &str, kept: &str) -> String {
    fn stem(word: &str) -> Option<&str> {
        let (stem, number) = word.rsplit_once('_')?;
        (!word.contains('.') && !stem.is_empty() && number.parse::<u32>().is_ok()).then_some(stem)
    }
    let (mut names, mut new) = (Names::default(), HashMap::new());
    let kept: HashSet<_> = mentions(kept).collect();
    names.used.extend(
        words(body).filter(|word| stem(word).is_none()).chain(kept.iter().copied()).map(Rc::from),
    );
    replaced_words(body, |word| {
        let stem = stem(word).filter(|_| !kept.contains(word))?;
        Some(new.entry(word.to_owned()).or_insert_with(|| names.fresh(stem)).to_string())
    })
}
