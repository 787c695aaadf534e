//! A random function, grown a statement at a time.
//!
//! A statement is kept if the checker accepts it and, nearly always, if the program still runs on
//! one sample of arguments. `show_shape` tells the type of each new variable.

use super::arguments::{Oddity, Parameter, arguments, names, signature};
use super::blanks::{Filler, Origin, Variable, pick};
use super::interpret::{Settings, Stop, Tensor, interpret};
use super::templates::{
    ASSIGNMENTS, BLOCKS, CALLS, EFFECTS, EXACT, EXITS, IMAGES, INEXACT, LIBRARY, SETTLED, UPDATES,
};
use super::{checked, in_context};
use crate::ir::DType;
use fastrand::Rng;

/// How many fillings of a template are tried.
const ATTEMPTS: usize = 6;
const SAMPLE_FUEL: usize = 30_000;
/// Starts the line of a print or an assertion. A variable that only those read is still returned.
const EFFECT: &str = "/* effect */";

/// What a function is for, which decides the statements that it gets.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The main function calls it.
    Helper,
    /// It returns its variables.
    Values,
    /// It returns a loss and gradients of it.
    Gradients,
}

/// A function that is being written.
pub(super) struct Draft<'a> {
    pub rng: &'a mut Rng,
    pub purpose: Purpose,
    /// The structs and functions that stand before it.
    pub items: String,
    /// Its statements, each on a line of its own.
    pub body: String,
    /// How many blocks may be open at once.
    pub deepest: usize,
    pub scope: Vec<Variable>,
    signature: String,
    open_blocks: usize,
    names: usize,
    sample: Vec<Tensor>,
}

impl<'a> Draft<'a> {
    pub fn new(
        rng: &'a mut Rng,
        purpose: Purpose,
        items: String,
        parameters: &[Parameter],
        result: &str,
    ) -> Self {
        let variable = |(name, parameter): (String, &Parameter)| Variable {
            name,
            dtype: parameter.dtype,
            sizes: parameter.sizes(),
            is_exact: !parameter.dtype.is_float()
                || (purpose != Purpose::Helper && !parameter.is_lent),
            is_mutable: parameter.is_lent,
            origin: Origin::Fresh,
            bound_at: 0,
        };
        let scope = names(parameters).zip(parameters).map(variable).collect();
        let signature = signature("fn draft", parameters, result);
        let sample = arguments(rng, parameters, [6, 4], Oddity::None);
        let (body, deepest, open_blocks, names) = (String::new(), 1, 0, 0);
        Self { rng, purpose, items, body, deepest, scope, signature, open_blocks, names, sample }
    }

    fn is_helper(&self) -> bool {
        self.purpose == Purpose::Helper
    }

    pub fn is_unread(&self, variable: &Variable) -> bool {
        let mut later = self.body[variable.bound_at..].lines();
        !later.any(|line| line.contains(&variable.name) && !line.starts_with(EFFECT))
    }

    pub fn statement(&mut self) {
        let in_helper = self.is_helper();
        let has_helper = self.items.contains("fn helper");
        let has_images = self.scope.iter().any(|x| x.bound_at == 0 && x.sizes.len() == 4);
        let is_lent = self.scope[0].is_mutable;
        match self.rng.u8(..28) {
            0..=2 if self.open_blocks < self.deepest => self.block(),
            3 => self.mutable_variable(),
            4..=5 => self.add_one_of(ASSIGNMENTS, "{}", false),
            6..=8 if self.open_blocks > 0 || in_helper => {
                // `f` returns a tuple that is chosen last, so it cannot return early.
                self.add_one_of(&EXITS[..if in_helper { 4 } else { 2 }], "{}", false)
            }
            6..=8 if has_helper => self.add_one_of(CALLS, "let $# = {};", false),
            9..=13 => self.add_one_of(EXACT, "let $# = {};", true),
            14..=15 if !in_helper => self.aggregate(),
            16..=17 => self.copy(),
            18..=20 if is_lent => self.add_one_of(UPDATES, "{}", false),
            18 if self.purpose == Purpose::Gradients => self.add_one_of(SETTLED, "{}", false),
            21..=24 if has_images => self.add_one_of(IMAGES, "let $# = {};", false),
            _ => self.add_one_of(INEXACT, "let $# = {};", false),
        }
        self.perhaps_effect();
    }

    /// It draws from a generator of its own, so that the program is the one it would be without.
    fn perhaps_effect(&mut self) {
        let own = self.rng.clone().fork();
        let outer = std::mem::replace(self.rng, own);
        if self.rng.u8(..6) == 0 {
            self.add_one_of(EFFECTS, &format!("{EFFECT} {{}}"), false);
        }
        *self.rng = outer;
    }

    fn mutable_variable(&mut self) {
        let drawn = [(); 2].map(|()| &self.scope[self.rng.usize(..self.scope.len())]);
        let source =
            drawn.into_iter().max_by_key(|x| (x.dtype.is_float(), x.sizes.len())).unwrap().clone();
        let grows = self.rng.bool();
        let size =
            |size: &'_ String| if grows && self.rng.bool() { "?".into() } else { size.clone() };
        let sizes: Vec<String> = source.sizes.iter().map(size).collect();
        let (dtype, sizes) = (source.dtype, sizes.join(", "));
        if self.add(&format!("let mut $#: {dtype}[{sizes}] = {};", source.name), false) {
            self.scope.last_mut().unwrap().is_mutable = true;
        }
    }

    fn block(&mut self) {
        if !self.scope.iter().any(|x| x.is_mutable) {
            self.mutable_variable();
        }
        let (outer, template) = (self.scope.len(), pick(self.rng, BLOCKS));
        self.open_blocks += 1;
        if self.add(template, true) {
            let arms = if template.starts_with("if") { self.rng.u8(1..=2) } else { 1 };
            for arm in 0..arms {
                self.body += if arm == 0 { "" } else { "} else {\n" };
                (0..self.rng.u8(1..4)).for_each(|_| self.statement());
                self.add_one_of(ASSIGNMENTS, "{}", false);
                for variable in self.scope.split_off(outer) {
                    if !self.is_helper() && self.is_unread(&variable) {
                        self.body += &format!("total += sum(tanh({} as f64));\n", variable.name);
                    }
                }
            }
            self.body += "}\n";
        }
        self.open_blocks -= 1;
    }

    /// Adds one of the templates, put in place of the `{}` of `frame`.
    pub fn add_one_of(&mut self, templates: &[&str], frame: &str, keeps_exact: bool) {
        for _ in 0..ATTEMPTS {
            let template = frame.replace("{}", pick(self.rng, templates));
            // Finite differences cannot see through rounding to 16 bits or fewer.
            let is_rounded = ["f16", "as q"].iter().any(|narrow| template.contains(narrow));
            let is_suitable = self.purpose == Purpose::Values || !is_rounded;
            if is_suitable && self.add(&template, keeps_exact) {
                return;
            }
        }
    }

    /// Returns whether some filling of the template was kept.
    pub fn add(&mut self, template: &str, keeps_exact: bool) -> bool {
        let name = self.next_name();
        let declares = template.contains("$#");
        let needs_float = self.purpose == Purpose::Gradients
            && template.starts_with("let $#")
            && self.rng.u8(..4) != 0;
        let may_hand_on =
            ["{", "[$a, $=, $=]", "helper(", "repeated("].iter().any(|x| template.contains(x));
        let shown = if declares { format!("show_shape({name});") } else { String::new() };
        let template = template.replace("$#", &name);
        let is_new =
            |(call, item): &&(&str, &str)| template.contains(call) && !self.items.contains(item);
        let called: String = LIBRARY.iter().filter(is_new).map(|(_, item)| *item).collect();
        for _ in 0..ATTEMPTS {
            let mut filler = Filler::new(self.rng, &self.scope);
            let Some(line) = filler.fill(&template) else { continue };
            let is_exact = keeps_exact && filler.is_exact;
            let Some(notice) = self.try_out(&called, &format!("{line} {shown}")) else { continue };
            let mut declared = Vec::new();
            if declares {
                let Some((dtype, sizes)) = shown_type(&notice) else { continue };
                if needs_float && !dtype.is_float() {
                    continue;
                }
                declared.push(Variable {
                    name,
                    dtype,
                    sizes,
                    is_exact: is_exact || !dtype.is_float(),
                    is_mutable: false,
                    origin: if may_hand_on { Origin::PerhapsCopy } else { Origin::Fresh },
                    bound_at: 0,
                });
            }
            self.items += &called;
            self.keep(&line, declared);
            return true;
        }
        false
    }

    /// All names have one length, so that none contains another.
    pub fn next_name(&self) -> String {
        format!("v{:02}", self.names)
    }

    /// Appends a statement, and brings the variables that it declares into scope.
    pub fn keep(&mut self, line: &str, declared: Vec<Variable>) {
        self.body += &format!("{line}\n");
        self.names += usize::from(!declared.is_empty());
        let bound_at = self.body.len();
        self.scope.extend(declared.into_iter().map(|x| Variable { bound_at, ..x }));
    }

    /// What `show_shape` said, if the program is worth keeping with these items and statements.
    pub fn try_out(&mut self, new_items: &str, statements: &str) -> Option<String> {
        let Self { items, signature, body, .. } = &*self;
        let closers = "; }".repeat(self.open_blocks);
        let ending = if self.is_helper() { "p0" } else { "k" };
        let source =
            format!("{items}{new_items}{signature} {{\n{body}{statements} {closers} {ending} }}");
        in_context(&source, || {
            let checked = checked(&source)?;
            let settings = Settings { fuel: SAMPLE_FUEL, ..Settings::default() };
            match interpret(&checked, &self.sample, settings).results {
                Ok(_) => {}
                Err(Stop::Error(_)) if self.rng.u8(..100) == 0 => {}
                Err(_) => return None,
            }
            Some(checked.program.notices.take().pop().map(|(_, text)| text).unwrap_or_default())
        })
    }
}

/// Reads "`x` is f32[N, 3], of shape ..".
fn shown_type(notice: &str) -> Option<(DType, Vec<String>)> {
    let (ty, _) = notice.split_once(" is ")?.1.split_once("], of shape")?;
    let (dtype, sizes) = ty.split_once('[')?;
    let sizes = sizes.split(", ").filter(|size| !size.is_empty()).map(String::from);
    Some((DType::named(dtype)?, sizes.collect()))
}
