//! Random programs, grown a statement at a time.
//!
//! A statement is kept if the checker accepts it and, nearly always, if the program still runs on
//! one sample of arguments. `show_shape` tells the type of each new variable.

use super::arguments::{Oddity, Parameter, arguments, parameters};
use super::blanks::{Filler, Variable, pick};
use super::interpret::{Stop, Tensor, interpret};
use super::templates::{ASSIGNMENTS, BLOCKS, CALLS, EXACT, EXITS, INEXACT};
use super::{checked, in_context};
use crate::ir::DType;
use fastrand::Rng;

/// How many fillings of a template are tried.
const ATTEMPTS: usize = 6;
const SAMPLE_FUEL: usize = 30_000;

pub(super) struct Program {
    /// A block whose last function is `f`.
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub results: usize,
}

pub(super) fn program(rng: &mut Rng) -> Program {
    let parameters = parameters(rng);
    let source = if rng.bool() { helper(rng, &parameters) } else { String::new() };
    let mut draft = Draft::new(rng, source, "pub fn f", &parameters, "_", "k");
    draft.text += "let mut total = 0f64;\n";
    // Straight-line code gives the planner most to do.
    draft.deepest = pick(draft.rng, &[0, 0, 1, 2]);
    for _ in 0..draft.rng.u8(6..16) {
        draft.statement();
    }
    let is_wanted = |x: &&Variable| x.is_mutable || draft.is_unread(x);
    let unread = draft.scope[parameters.len()..].iter().rev().filter(is_wanted);
    let results: Vec<_> = unread.take(7).map(|x| format!("{}, ", x.name)).collect();
    let source = format!("{}({}total, k)\n}}\n", draft.text, results.concat());
    Program { source, parameters, results: results.len() + 2 }
}

/// A function that may return early, and may change its first argument.
fn helper(rng: &mut Rng, outer: &[Parameter]) -> String {
    use super::arguments::Extent::{Named, Unknown};
    let dtype = outer[0].dtype;
    let second = pick(rng, &[&[Named(1)][..], &[Unknown(1)], &[Named(0), Unknown(1)]]);
    let parameters = [(dtype, &[Named(0), Named(1)][..]), (dtype, second), (DType::I64, &[])]
        .map(|(dtype, extents)| Parameter { dtype, extents: extents.to_vec() });
    let result = format!("{dtype}[{}]", pick(rng, &["N, M", "?, ?", "?, M"]));
    let result = if rng.u8(..4) == 0 { "_" } else { &result };
    let mut draft = Draft::new(rng, String::new(), "fn helper", &parameters, result, "p0");
    draft.scope.iter_mut().for_each(|x| x.is_exact = !x.dtype.is_float());
    if draft.rng.u8(..3) == 0 {
        draft.text = draft.text.replace("p0: ", "p0: &mut ");
        draft.scope[0].is_mutable = true;
    }
    for _ in 0..draft.rng.u8(3..7) {
        draft.statement();
    }
    draft.add("return $a;", false);
    format!("{}p0\n}}\n", draft.text)
}

/// A function that is being written.
struct Draft<'a> {
    rng: &'a mut Rng,
    text: String,
    /// A last expression that makes it whole.
    ending: &'a str,
    open_blocks: usize,
    /// How many blocks may be open at once.
    deepest: usize,
    scope: Vec<Variable>,
    names: usize,
    sample: Vec<Tensor>,
}

impl<'a> Draft<'a> {
    fn new(
        rng: &'a mut Rng,
        before: String,
        start: &str,
        parameters: &[Parameter],
        result: &str,
        ending: &'a str,
    ) -> Self {
        let variable = |(position, parameter): (usize, &Parameter)| Variable {
            name: if position + 1 == parameters.len() {
                "k".into()
            } else {
                format!("p{position}")
            },
            dtype: parameter.dtype,
            sizes: parameter.sizes(),
            is_exact: true,
            is_mutable: false,
        };
        let scope: Vec<_> = parameters.iter().enumerate().map(variable).collect();
        let written = scope.iter().zip(parameters);
        let written: Vec<_> =
            written.map(|(x, p)| format!("{}: {}", x.name, p.written_type())).collect();
        let text = format!("{before}{start}<N, M>({}) -> {result} {{\n", written.join(", "));
        let sample = arguments(rng, parameters, [6, 4], Oddity::None);
        Self { rng, text, ending, open_blocks: 0, deepest: 1, scope, names: 0, sample }
    }

    fn is_helper(&self) -> bool {
        self.ending != "k"
    }

    fn is_unread(&self, variable: &Variable) -> bool {
        self.text.rsplit("fn ").next().unwrap().matches(&variable.name).count() == 1
    }

    fn statement(&mut self) {
        let in_helper = self.is_helper();
        let has_helper = !in_helper && self.text.starts_with("fn helper");
        match self.rng.u8(..20) {
            0..=2 if self.open_blocks < self.deepest => self.block(),
            3 => self.mutable_variable(),
            4..=5 => self.add_one_of(ASSIGNMENTS, "{}", false),
            6..=8 if self.open_blocks > 0 || in_helper => {
                // `f` returns a tuple that is chosen last, so it cannot return early.
                self.add_one_of(&EXITS[..if in_helper { 4 } else { 2 }], "{}", false)
            }
            6..=8 if has_helper => self.add_one_of(CALLS, "let $# = {};", false),
            9..=13 => self.add_one_of(EXACT, "let $# = {};", true),
            _ => self.add_one_of(INEXACT, "let $# = {};", false),
        }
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
                self.text += if arm == 0 { "" } else { "} else {\n" };
                (0..self.rng.u8(1..4)).for_each(|_| self.statement());
                self.add_one_of(ASSIGNMENTS, "{}", false);
                for variable in self.scope.split_off(outer) {
                    if !self.is_helper() && self.is_unread(&variable) {
                        self.text += &format!("total += sum(tanh({} as f64));\n", variable.name);
                    }
                }
            }
            self.text += "}\n";
        }
        self.open_blocks -= 1;
    }

    /// Adds one of the templates, put in place of the `{}` of `frame`.
    fn add_one_of(&mut self, templates: &[&str], frame: &str, keeps_exact: bool) {
        for _ in 0..ATTEMPTS {
            let template = frame.replace("{}", pick(self.rng, templates));
            if self.add(&template, keeps_exact) {
                return;
            }
        }
    }

    /// Returns whether some filling of the template was kept.
    fn add(&mut self, template: &str, keeps_exact: bool) -> bool {
        let name = format!("v{:02}", self.names);
        let declares = template.contains("$#");
        let shown = if declares { format!("show_shape({name});") } else { String::new() };
        let (template, closers) = (template.replace("$#", &name), "; }".repeat(self.open_blocks));
        for _ in 0..ATTEMPTS {
            let mut filler = Filler::new(self.rng, &self.scope);
            let Some(line) = filler.fill(&template) else { continue };
            let is_exact = keeps_exact && filler.is_exact;
            let source = format!("{}{line} {shown} {closers} {} }}", self.text, self.ending);
            let Some(notice) = in_context(&source, || self.try_out(&source)) else { continue };
            if declares {
                let Some((dtype, sizes)) = shown_type(&notice) else { continue };
                let is_exact = is_exact || !dtype.is_float();
                self.scope.push(Variable { name, dtype, sizes, is_exact, is_mutable: false });
                self.names += 1;
            }
            self.text += &format!("{line}\n");
            return true;
        }
        false
    }

    /// What `show_shape` said, if the program is worth keeping.
    fn try_out(&mut self, source: &str) -> Option<String> {
        let checked = checked(source)?;
        match interpret(&checked, &self.sample, SAMPLE_FUEL, None) {
            Ok(_) => {}
            Err(Stop::Error) if self.rng.u8(..100) == 0 => {}
            Err(_) => return None,
        }
        Some(checked.program.notices.take().pop().map(|(_, text)| text).unwrap_or_default())
    }
}

/// Reads "`x` is f32[N, 3], of shape ..".
fn shown_type(notice: &str) -> Option<(DType, Vec<String>)> {
    let (ty, _) = notice.split_once(" is ")?.1.split_once("], of shape")?;
    let (dtype, sizes) = ty.split_once('[')?;
    let sizes = sizes.split(", ").filter(|size| !size.is_empty()).map(String::from);
    Some((DType::named(dtype)?, sizes.collect()))
}
