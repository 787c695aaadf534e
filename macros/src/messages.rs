//! Writes the traits whose absence words a size error at a Rust call.
//!
//! rustc prints a const argument in decimal, so a size is passed as one argument for its leading
//! one or two digits and one for each further digit. A placeholder cannot print as nothing, so
//! each pair of lengths has a trait of its own.

use proc_macro::TokenStream;

/// Enough pairs of digits for sizes below 10^14.
const MOST_PAIRS: usize = 6;

/// The ways in which a size of one length is written in the generated code.
#[derive(Default)]
struct Size {
    pattern: String,
    placeholders: String,
    parameters: String,
    arguments: String,
}

impl Size {
    fn new(side: char, pairs: usize) -> Self {
        let mut size = Self { pattern: format!("Digit<{side}0>"), ..Self::default() };
        for low in (2..=2 * pairs).step_by(2) {
            let high = low - 1;
            size.pattern = format!("Pair<{}, {side}{high}, {side}{low}>", size.pattern);
        }
        for digit in 0..=2 * pairs {
            size.placeholders += &format!("{{{side}{digit}}}");
            size.parameters += &format!("const {side}{digit}: u8,");
            size.arguments += &format!("{side}{digit},");
        }
        size
    }

    /// Every length of a size that the message shows, or just zero for one that it does not.
    fn all(side: char, message: &str) -> Vec<Self> {
        if message.contains(&format!("#{side}")) {
            (0..=MOST_PAIRS).map(|pairs| Self::new(side, pairs)).collect()
        } else if message.contains(&format!("#{}", side.to_ascii_lowercase())) {
            vec![Self::new(side, 0)]
        } else {
            vec![Self { pattern: "Digit<0>".into(), ..Self::default() }]
        }
    }
}

/// Expands `Kind "message"`, where `#A` and `#B` stand for the two sizes, or `#a` and `#b` if
/// they are below 100.
pub(crate) fn expand(input: TokenStream) -> TokenStream {
    let [kind, message] = &Vec::from_iter(input)[..] else {
        panic!("expected a name and a string")
    };
    let message = message.to_string();
    let mut code = format!("pub enum {kind} {{}}");
    let (lefts, rights) = (Size::all('A', &message), Size::all('B', &message));
    for (m, a) in lefts.iter().enumerate() {
        for (n, b) in rights.iter().enumerate() {
            let text = message.replace("#A", &a.placeholders).replace("#B", &b.placeholders);
            let text = text.replace("#a", &a.placeholders).replace("#b", &b.placeholders);
            let parameters =
                format!("const I: isize, const J: isize, {} {}", a.parameters, b.parameters);
            code += &format!(
                "#[diagnostic::on_unimplemented(message = {text}, label = \"in this call\")]
                pub trait {kind}{m}{n}<P, Q, {parameters}> {{}}
                impl<T, F, const P: usize, const Q: usize, {parameters}>
                    Allows<Fail<{kind}, At<F, P, I, Q, J>, {}, {}>> for T
                where
                    F: Parameter<P> + Parameter<Q>,
                    (): {kind}{m}{n}<<F as Parameter<P>>::Name, <F as Parameter<Q>>::Name, I, J, {} {}>
                {{}}",
                a.pattern, b.pattern, a.arguments, b.arguments
            );
        }
    }
    code.parse().expect("the template is valid Rust")
}
