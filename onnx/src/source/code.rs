//! Statements as text. Every variable has a name of its own, so a name tells what is read.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

/// The parameter that random numbers come from.
pub const RNG: &str = "rng";
/// An expression takes in the one that feeds it if it stays this short, and so on one line.
const LONGEST_EXPRESSION: usize = 68;

#[derive(Clone)]
pub struct Statement {
    /// What it binds. With no names, `code` is a whole statement, which is never dropped.
    pub names: Vec<Rc<str>>,
    /// The type of each name, unless it is a size.
    pub types: Vec<String>,
    pub code: String,
}

impl Statement {
    pub fn binding(names: Vec<Rc<str>>, code: String) -> Self {
        Self { names, types: Vec::new(), code }
    }

    pub fn whole(code: String) -> Self {
        Self::binding(Vec::new(), code)
    }
}

pub fn joined<T: Display>(parts: impl IntoIterator<Item = T>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn list<T: Display>(parts: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", joined(parts))
}

/// A tuple, or its only part.
pub fn tuple<T: Display>(parts: &[T]) -> String {
    if let [only] = parts { only.to_string() } else { format!("({})", joined(parts)) }
}

/// An expression, in parentheses unless it binds as tightly as a name.
pub fn grouped(code: &str) -> String {
    let mut depth = 0;
    let has_operator = code.chars().any(|c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        depth == 0 && c == ' '
    });
    if has_operator || code.starts_with(['-', '!']) { format!("({code})") } else { code.into() }
}

/// Where `code` reads a variable or a field, or has some other word that is not called or assigned to.
fn mention_spans(code: &str) -> impl Iterator<Item = Range<usize>> {
    word_spans(code)
        .filter(|span| !code[span.end..].starts_with(" = ") && !code[span.end..].starts_with('('))
}

/// The identifiers outside strings. A field is one word with its owner.
fn word_spans(code: &str) -> impl Iterator<Item = Range<usize>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + code[at..].find(|c| is_word(c) || c == '"')?;
            let rest = &code[start..];
            if let Some(text) = rest.strip_prefix('"') {
                at = start + text.find('"')? + 2;
                continue;
            }
            let owner = ["self.", "layer."].into_iter().find(|owner| rest.starts_with(owner));
            let skipped = owner.map_or(0, str::len);
            at = start
                + rest[skipped..].find(|c| !is_word(c)).map_or(rest.len(), |end| skipped + end);
            if !rest.starts_with(|c: char| c.is_ascii_digit()) {
                return Some(start..at);
            }
        }
    })
}

pub fn mentions(code: &str) -> impl Iterator<Item = &str> {
    mention_spans(code).map(|span| &code[span])
}

/// `code` with each mention replaced by what `replacement` gives for it.
pub fn replaced(code: &str, replacement: impl FnMut(&str) -> Option<String>) -> String {
    replaced_in(code, mention_spans(code), replacement)
}

pub fn words(code: &str) -> impl Iterator<Item = &str> {
    word_spans(code).map(|span| &code[span])
}

/// As [`replaced`], also where a name is bound or assigned to.
pub fn replaced_words(code: &str, replacement: impl FnMut(&str) -> Option<String>) -> String {
    replaced_in(code, word_spans(code), replacement)
}

fn replaced_in(
    code: &str,
    spans: impl Iterator<Item = Range<usize>>,
    mut replacement: impl FnMut(&str) -> Option<String>,
) -> String {
    let (mut text, mut copied) = (String::new(), 0);
    for span in spans {
        if let Some(new) = replacement(&code[span.clone()]) {
            text.extend([&code[copied..span.start], &new]);
            copied = span.end;
        }
    }
    text + &code[copied..]
}

/// The statements that `tail` needs. A name that nothing reads becomes `_`.
pub fn live(statements: Vec<Statement>, tail: &str) -> Vec<Statement> {
    let mut needed: HashSet<String> = mentions(tail).map(String::from).collect();
    let mut kept = Vec::new();
    for mut statement in statements.into_iter().rev() {
        let is_needed = |name: &Rc<str>| needed.contains(&**name);
        if statement.names.is_empty() || statement.names.iter().any(is_needed) {
            statement
                .names
                .iter_mut()
                .filter(|name| !is_needed(name))
                .for_each(|name| *name = "_".into());
            needed.extend(mentions(&statement.code).map(String::from));
            kept.push(statement);
        }
    }
    kept.reverse();
    kept
}

/// A block in braces that ends with `tail`. Short expressions that are read once stand in place.
pub fn block(statements: Vec<Statement>, tail: &str) -> String {
    let mut statements = live(statements, tail);
    statements.push(Statement::whole(tail.into()));
    let mut reads = HashMap::<String, usize>::new();
    for name in statements.iter().flat_map(|statement| mentions(&statement.code)) {
        *reads.entry(name.into()).or_default() += 1;
    }
    let (mut lines, mut inlinable) =
        (Vec::<Option<Statement>>::new(), HashMap::<Rc<str>, usize>::new());
    for mut statement in statements {
        let read: Vec<String> = mentions(&statement.code).map(String::from).collect();
        for at in read.iter().filter_map(|name| inlinable.remove(name.as_str())) {
            if let Some(code) =
                lines[at].as_ref().and_then(|earlier| inlined(earlier, &statement.code))
            {
                (statement.code, lines[at]) = (code, None);
            }
        }
        if let [name] = &statement.names[..]
            && reads.get(&**name) == Some(&1)
            && !mentions(&statement.code).any(|name| name == RNG)
        {
            inlinable.insert(name.clone(), lines.len());
        }
        lines.push(Some(statement));
    }
    let spell = |Statement { names, code, .. }| match names.len() {
        0 => code,
        _ => format!("let {} = {code};", tuple(&names)),
    };
    let text = lines.into_iter().flatten().map(spell).collect::<Vec<_>>().join("\n");
    format!("{{\n{}\n}}", indented(text.trim_end()))
}

/// `code` with the expression of `earlier` in the place of its name, if that reads well.
fn inlined(earlier: &Statement, code: &str) -> Option<String> {
    let span = mention_spans(code).find(|span| code[span.clone()] == *earlier.names[0])?;
    let (before, after) = (&code[..span.start], &code[span.end..]);
    let is_delimited = (before.is_empty()
        || ["(", ", ", " = "].iter().any(|end| before.ends_with(end)))
        && (after.is_empty() || after.starts_with([',', ')', ';']));
    let part = if is_delimited { earlier.code.clone() } else { grouped(&earlier.code) };
    let text = format!("{before}{part}{after}");
    let is_short = text.len() <= LONGEST_EXPRESSION && !text.contains('\n');
    (is_short || text == earlier.code).then_some(text)
}

pub fn indented(text: &str) -> String {
    let indent = |line: &str| if line.is_empty() { String::new() } else { format!("    {line}") };
    text.lines().map(indent).collect::<Vec<_>>().join("\n")
}
