//! Programs that end in a `grad`, and their texts without it.
//!
//! The perturbed text adds one more parameter to each variable of `wrt`, right where the variable is
//! bound. So the derivatives that it gives owe nothing to how the compiler tells variables apart.

use super::arguments::{Extent, Parameter, names, signature};
use super::blanks::{Origin, Variable, pick};
use super::draft::{Draft, Purpose};
use super::programs::{Program, grow};
use super::templates::GRADIENTS;
use crate::ir::DType;
use fastrand::Rng;

/// Each variable adds to the time of both rustc and the interpreter.
const MOST_VARIABLES: usize = 4;

/// One tensor of `wrt`.
struct Leaf {
    variable: Variable,
    /// The path of its gradient, such as `g.1.w`.
    gradient: String,
}

/// `f` returns a loss, and then its gradient by each of a few variables.
pub(super) fn program(rng: &mut Rng, items: String, parameters: Vec<Parameter>) -> Program {
    // Some programs take the gradient in a callee that is given `p0` for two of its parameters.
    let mut inner = parameters.clone();
    if rng.u8(..4) == 0 {
        inner.push(parameters[0].clone());
    }
    let mut draft = Draft::new(rng, Purpose::Gradients, items, &inner, "_");
    // Copies that are made first are read by the most statements.
    if draft.rng.u8(..3) == 0 {
        draft.copy()
    } else {
        draft.aggregate()
    }
    grow(&mut draft, 4..11);
    let (wrt, leaves) = choose_wrt(&mut draft);
    let loss = loss(&draft, &leaves);
    let is_tensor = matches!(&leaves[..], [only] if only.gradient == "g");
    let gradient = if is_tensor { pick(draft.rng, GRADIENTS) } else { GRADIENTS[0] };

    let block = |extra: &[Parameter], body: &str, results: Vec<&str>| {
        let outer = [&parameters[..], extra].concat();
        let (items, results) = (&draft.items, results.join(", "));
        let (main, body) = (signature("pub fn f", &outer, "_"), format!("{body}(loss, {results})"));
        if inner.len() == parameters.len() {
            return format!("{items}{main} {{\n{body}\n}}\n");
        }
        let mut passed: Vec<_> = names(&outer).collect();
        passed.insert(parameters.len(), "p0".into());
        let callee = signature("fn inner", &[&inner[..], extra].concat(), "_");
        format!("{items}{callee} {{\n{body}\n}}\n{main} {{ inner({}) }}\n", passed.join(", "))
    };
    let body = format!("{}{loss}", draft.body);
    let gradients = leaves.iter().map(|leaf| &*leaf.gradient).collect();
    let source =
        block(&[], &format!("{body}let g = {};\n", gradient.replace("WRT", &wrt)), gradients);
    let reference = block(&[], &body, leaves.iter().map(|leaf| &*leaf.variable.name).collect());
    let steps = vec![Parameter::new(DType::F64, [Extent::Unknown(0)]); leaves.len()];
    let perturbed = block(&steps, &perturbed(&draft, &leaves, body, inner.len()), Vec::new());
    let results = 1 + leaves.len();
    Program { source, parameters, results, reference, perturbed: Some(perturbed) }
}

/// The text of `wrt`, and its tensors. It is one variable or aggregate, or a tuple of several.
fn choose_wrt(draft: &mut Draft) -> (String, Vec<Leaf>) {
    let scope = &draft.scope;
    let candidates: Vec<_> = scope.iter().filter(|x| x.dtype.is_float() && !x.is_mutable).collect();
    let (mut places, mut variables) = (Vec::new(), Vec::<&Variable>::new());
    for _ in 0..pick(draft.rng, &[1, 2, 2, 3, 4]) {
        // Most is learnt from a copy beside its relatives, and otherwise from what is read.
        let wants_relatives = draft.rng.u8(..3) != 0;
        let is_preferred = |x: &&Variable| match variables.first() {
            _ if !wants_relatives => !draft.is_unread(x),
            None => scope.iter().any(|other| are_relatives(scope, x, other)),
            Some(first) => are_relatives(scope, x, first),
        };
        let preferred: Vec<_> = candidates.iter().copied().filter(is_preferred).collect();
        let chosen = pick(draft.rng, if preferred.is_empty() { &candidates } else { &preferred });
        let place = pick(draft.rng, &chosen.places());
        let parts: Vec<_> = scope.iter().filter(|x| x.name.starts_with(place)).collect();
        let is_new = parts.iter().all(|part| variables.iter().all(|x| x.name != part.name));
        // Where the text does not show what a variable is a copy of, it is all of `wrt`.
        let is_plain = |x: &Variable| !x.is_mutable && x.origin != Origin::PerhapsCopy;
        let is_clear = |x: &&Variable| is_plain(x) && sources(scope, x).all(is_plain);
        let fits = variables.len() + parts.len() <= MOST_VARIABLES
            && variables.iter().chain(&parts).all(is_clear);
        if places.is_empty() || (is_new && fits) {
            places.push(place);
            variables.extend(parts);
        }
    }
    let leaf = |variable: &Variable| {
        let at = places.iter().position(|place| variable.name.starts_with(place)).unwrap();
        let start = if places.len() == 1 { "g".into() } else { format!("g.{at}") };
        Leaf { variable: variable.clone(), gradient: variable.name.replacen(places[at], &start, 1) }
    };
    let wrt = if places.len() == 1 { places[0].into() } else { format!("({})", places.join(", ")) };
    (wrt, variables.into_iter().map(leaf).collect())
}

/// The variable that `x` is a plain copy of, then the one that this is a copy of, and so on.
fn sources<'a>(scope: &'a [Variable], x: &Variable) -> impl Iterator<Item = &'a Variable> {
    let source = |x: &Variable| scope.iter().find(|other| x.is_copy_of(other));
    std::iter::successors(source(x), move |x| source(x))
}

/// Whether two different variables start as plain copies of one, which may be either of them.
fn are_relatives(scope: &[Variable], a: &Variable, b: &Variable) -> bool {
    let [first, second] = [a, b].map(|x| sources(scope, x).last().unwrap_or(x));
    a.name != b.name && first.name == second.name
}

/// The statement that binds `loss`. It reads each tensor of `wrt`, so the `grad` must compile, and
/// their relatives, so that to confuse two of them changes a gradient.
fn loss(draft: &Draft, leaves: &[Leaf]) -> String {
    let is_term = |x: &&Variable| {
        let is_result = x.bound_at > 0 && (x.is_mutable || draft.is_unread(x));
        let is_related = |Leaf { variable, .. }: &Leaf| {
            variable.name == x.name || are_relatives(&draft.scope, variable, x)
        };
        x.dtype.is_float() && (is_result || leaves.iter().any(is_related))
    };
    // A sine lets no term outweigh the others, and its phase gives equal variables unequal slopes.
    let term = |(x, phase): (&Variable, _)| format!(" + sum(sin({} + {phase})) as f64", x.name);
    let terms: String = draft.scope.iter().filter(is_term).zip(1..).map(term).collect();
    format!("let loss = total{terms};\n")
}

/// `body` with a step added to each leaf. The steps are the parameters from position `first` on, and
/// each is repeated to fill its leaf.
fn perturbed(draft: &Draft, leaves: &[Leaf], mut body: String, first: usize) -> String {
    let mut variables: Vec<_> = leaves.iter().map(|leaf| &leaf.variable).zip(first..).collect();
    variables.sort_by_key(|(x, _)| x.bound_at);
    for &(x @ Variable { name, dtype, .. }, position) in variables.iter().rev() {
        let step = |position: usize| {
            let step = format!("p{position:X}");
            let repeated = format!("gather({step}, range(size({name})) % len({step})) as {dtype}");
            format!("reshape({repeated}, shape({name}))")
        };
        // Where `wrt` holds a copy and its source, the step of the source does not reach the copy.
        // A step of whatever the source was computed from still does.
        let position_of = |x: &Variable| variables.iter().find(|(leaf, _)| leaf.name == x.name);
        let sum = match sources(&draft.scope, x).find_map(position_of) {
            Some(&(_, source)) => format!("{name} - {} + {}", step(source), step(position)),
            None => format!("{name} + {}", step(position)),
        };
        let root = x.places()[0];
        let line = match root == name {
            true => format!("let {name} = {sum};\n"),
            false => format!("let mut {root} = {root}; {name} = {sum};\n"),
        };
        body.insert_str(x.bound_at, &line);
    }
    body
}
