//! What shadows refer to in the runtime: above all, a documented stub for each operation.

use crate::Reader;
use crate::check::ops;
use proc_macro2::TokenStream;

/// What a graph can call besides the operations, in the form of their table.
const OTHERS: [(&str, &str); 9] = [
    ("push(list, value)", "Appends a value to a `Vec`."),
    ("iter(list)", "In a `for`, each element of a list or each row of a tensor."),
    ("into_iter(list)", "In a `for`, the same as `iter`."),
    ("iter_mut(list)", "In a `for`, each element as a `&mut`."),
    ("rev(list)", "In a `for`, the elements from last to first."),
    ("step_by(list, step)", "In a `for`, every `step`th element."),
    ("enumerate(list)", "In a `for`, each position and its element."),
    ("zip(first, ..others)", "In a `for`, the elements of lists of one length, side by side."),
    ("leaves(..trees)", "In a `for`, each float tensor of structs or lists that are alike."),
];

/// The signature and summary of each function. Rust has its own `Some`.
fn functions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let operations = ops::all().filter(|operation| operation.name() != "Some");
    operations.map(|operation| (operation.signature, operation.summary)).chain(OTHERS)
}

fn name(signature: &str) -> &str {
    signature.split('(').next().unwrap_or_default()
}

/// The parameters that have no default.
fn required(signature: &'static str) -> impl Iterator<Item = &'static str> {
    let parameters = ops::parameters(signature).into_iter();
    let required =
        parameters.filter(|&(name, default)| default.is_none() && !name.starts_with('*'));
    required.map(|(name, _)| name.trim_start_matches('.'))
}

/// The words that are options, such as `nearest`.
fn words() -> impl Iterator<Item = &'static str> {
    ops::WORDS.into_iter().filter(|&word| word != "None" && ops::find(word).is_none())
}

/// The name of every stub.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    functions().map(|(signature, _)| name(signature)).chain(words())
}

pub(super) fn is_stub(word: &str) -> bool {
    method_arguments(word).is_some()
}

/// How many arguments the stub of this method takes after its receiver.
pub(super) fn method_arguments(word: &str) -> Option<usize> {
    let other = || OTHERS.iter().map(|other| other.0).find(|&other| name(other) == word);
    let signature = ops::find(word).filter(|_| word != "Some").map(|operation| operation.signature);
    Some(required(signature.or_else(other)?).count() - 1)
}

/// Whether this method gives the elements that its receiver has.
pub(super) fn keeps_elements(word: &str) -> bool {
    ["iter", "into_iter", "iter_mut", "rev", "step_by"].contains(&word)
}

/// The runtime's module `editor`. Only an editor pays for it.
pub fn editor_support(reader: Reader) -> TokenStream {
    if reader != Reader::Editor {
        return TokenStream::new();
    }
    let (mut stubs, mut methods) = (String::new(), String::new());
    for (signature, summary) in functions() {
        let (name, doc) = (name(signature), format!("```text\n{signature}\n```\n{summary}"));
        let parameters: Vec<_> =
            required(signature).map(|name| format!("r#{name}: Value,")).collect();
        let stub = |parameters: String| {
            format!("#[doc = {doc:?}] pub fn r#{name}({parameters}) -> Value {{ any() }}")
        };
        stubs += &stub(parameters.concat());
        methods += &stub(format!("self, {}", parameters[1..].concat()));
    }
    for word in words() {
        stubs += &format!("#[doc = \"An option of an operation.\"] pub fn {word}() {{}}");
    }
    let code = format!(
        "pub struct Value;
        impl Value {{ {methods} }}
        pub mod operations {{ use super::{{Value, any}}; {stubs} }}
        pub fn any<T>() -> T {{ loop {{}} }}
        pub trait Numbered<const NUMBER: u64, T> {{}}
        impl Numbered<0, Value> for () {{}}
        pub fn value<const NUMBER: u64, T>() -> T where (): Numbered<NUMBER, T> {{ any() }}
        pub trait Mention {{ #[doc(hidden)] const MENTION: () = (); }}
        impl<T> Mention for T {{}}
        #[doc(hidden)] #[macro_export] macro_rules! __nothing {{ ($($tokens:tt)*) => {{}}; }}
        pub use __nothing as nothing;"
    );
    code.parse().expect("the template is valid Rust")
}
