//! What to say of names and layouts that people bring from other libraries.

use super::Operation;
use super::foreign::{LACKING, OPTIONS, RECIPES, UNLIKE_NUMPY, UNLIKE_PYTORCH};
use crate::check::advice::{code, operand};
use crate::check::checker::Checker;
use crate::check::values::value::{Argument, Val};
use crate::diagnostic::Diagnostic;
use crate::ir::{DType, Number};
use crate::parse::ast;
use crate::parse::ast::{Expr, ExprKind, Name};
use crate::size::Size;

const PARAMETERS: &[(&str, &str)] = &[
    ("min a_min minval", "low"),
    ("max a_max maxval", "high"),
    ("dim dims axes", "axis"),
    ("axis", "axes"),
    ("dims axes", "perm"),
    ("keepdim keep_dims", "keepdims"),
    ("shape size", "dims"),
    ("kernel_size ksize", "size"),
    ("attn_mask", "mask"),
    ("negative_slope", "alpha"),
    ("epsilon", "eps"),
    ("diagonal", "k"),
    ("stddev", "std"),
    ("shifts", "shift"),
    ("constant_values", "value"),
    ("pad_width", "widths"),
    ("interpolation", "method"),
    ("weight", "weights"),
    ("num_groups", "groups"),
    ("enable_gqa", "grouped"),
    ("ignore_class", "ignore_index"),
    ("target targets", "labels"),
];

/// `float` is not here, since it is `f32` in PyTorch and `f64` in NumPy.
const ELEMENT_TYPES: &[(&str, &str)] = &[
    ("usize isize int long int64", "i64"),
    ("int32", "i32"),
    ("uint8", "u8"),
    ("float16", "f16"),
    ("bfloat16", "bf16"),
    ("float32", "f32"),
    ("double float64", "f64"),
];

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

fn translate(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(theirs, _)| is_among(theirs, name)).map(|(_, ours)| *ours)
}

/// The error for an argument called `name`, which is not among the `parameters` of `function`.
pub(super) fn unknown_parameter(function: &Name, name: &Name, parameters: &[&str]) -> Diagnostic {
    let error = name.loc.error(format!("`{function}` has no parameter `{name}`"));
    // A function of the user's may have an operation's name.
    let operation = super::find(&function.text)
        .filter(|operation| parameters.iter().all(|own| operation.signature.contains(own)))
        .map_or("", Operation::name);
    let option =
        OPTIONS.iter().find(|&&(of, theirs, _)| of == operation && is_among(theirs, &name.text));
    let is_from_pytorch = is_among("dim keepdim index", &name.text);
    let unlike = translate(UNLIKE_PYTORCH, operation).filter(|_| is_from_pytorch);
    let renamed = PARAMETERS
        .iter()
        .find(|(theirs, ours)| is_among(theirs, &name.text) && parameters.contains(ours));
    match (option.map(|&(.., help)| help).or(unlike), renamed) {
        (Some(help), _) => error.help(help),
        (_, Some((_, ours))) => error.help(format!("write `{ours} =`")),
        _ => error.suggest(&name.text, parameters.iter().copied()),
    }
}

/// The help for `max(x, second)` or `min(x, second)`, where `second` is an axis or another value.
pub(super) fn unnamed_axis(function: &Name, x: &Expr, second: &Expr) -> String {
    let pairwise = if &*function.text == "max" { "maximum" } else { "minimum" };
    let is_axis = match &second.kind {
        ExprKind::Number(number, _) => matches!(number, Number::Integer(_)),
        _ => true,
    };
    let [x, second] = [x, second].map(|expr| expr.snippet().unwrap_or("..".into()));
    let compared = format!("to compare two values, write `{pairwise}({x}, {second})`");
    if is_axis {
        format!("write `{function}({x}, axis = {second})`, or {compared}")
    } else {
        compared
    }
}

pub(in crate::check) fn element_type(name: &str) -> Option<&'static str> {
    translate(ELEMENT_TYPES, name)
}

/// The help for a bare word that is a type or an option in other libraries.
pub(in crate::check) fn word(name: &str) -> Option<String> {
    match name {
        "float" => Some("write `f32` for PyTorch's, or `f64` for NumPy's".into()),
        "bicubic" | "cubic" | "lanczos" | "trilinear" => {
            Some("Shapewise lacks this method: `resize` has only `bilinear` and `nearest`".into())
        }
        _ => element_type(name).map(|ours| format!("write `{ours}`")),
    }
}

/// The help for an operation of other libraries that we do not have by that name.
fn foreign(name: &str) -> Option<String> {
    if let Some(help) = translate(RECIPES, name) {
        return Some(if help.starts_with('`') { format!("write {help}") } else { help.into() });
    }
    if is_among(LACKING, name) {
        return Some(
            "Shapewise lacks this operation: write it as a function of this block, from the \
             operations that there are"
                .into(),
        );
    }
    // PyTorch's `relu_` changes its argument, so `relu` in its place would do nothing.
    if name.ends_with('_') && !name.starts_with('_') {
        return Some("no operation changes its argument: assign a result, as in `x = ..`".into());
    }
    let plain = name.trim_start_matches("reduce_").trim_end_matches("_axis");
    let operation = super::find(plain).filter(|_| plain != name)?;
    Some(format!("write `{}`", operation.signature))
}

/// The error for calling `name`, which is neither an operation nor one of `items`.
pub(in crate::check) fn unknown<'a>(
    name: &Name,
    items: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    if is_among("zip enumerate leaves iter iter_mut into_iter", &name.text) {
        return name.loc.error(format!("`{name}` stands only after `for .. in`"));
    }
    let error = name.loc.error(format!("there is no operation or graph function `{name}`"));
    if let Some(help) = foreign(&name.text) {
        return error.help(help);
    }
    error
        .help("a graph calls only operations, and functions that its block declares or imports with `use`")
        .suggest(&name.text, items.chain(super::all().map(|operation| -> &str { operation.name() })))
}

/// The error for a call such as `np.exp(x)`, if `module` is such a library.
pub(in crate::check) fn prefixed(module: &Name, name: &Name) -> Option<Diagnostic> {
    let unlike = match &*module.text {
        "torch" | "F" => UNLIKE_PYTORCH,
        "np" | "jnp" => UNLIKE_NUMPY,
        "tf" => &[],
        _ => return None,
    };
    let error = module.loc.error(format!("operations need no `{module}.` before them"));
    let help = translate(unlike, &name.text).map(String::from).or_else(|| foreign(&name.text));
    Some(help.into_iter().fold(error, Diagnostic::help))
}

/// Adds help for a call with too many or too few arguments.
pub(super) fn miscounted(
    error: Diagnostic,
    operation: &Operation,
    written: &[ast::Argument],
    is_generator: impl Fn(&Name) -> bool,
) -> Diagnostic {
    if written.iter().any(|argument| argument.name.is_some()) {
        return error;
    }
    let first = written.first().and_then(|first| first.value.as_name());
    let has_generator = first.is_some_and(is_generator);
    match operation.name() {
        "size" | "shape" if written.len() == 2 => {
            error.help("for the size of one axis, write `shape(x)[axis]`")
        }
        "repeat" if written.len() > 3 => unlike_pytorch(error, operation),
        "transpose" if written.len() == 3 => {
            error.help("to swap two axes, write `swap_axes(x, a, b)`")
        }
        "transpose" | "reshape" | "tile" | "broadcast_to" | "zeros" | "ones"
            if written.len() > 2 =>
        {
            error.help(IN_BRACKETS)
        }
        _ if operation.signature.contains("(rng,") && !has_generator => {
            error.help("pass a generator first, from a parameter `rng: &mut Rng`")
        }
        _ => error,
    }
}

fn unlike_pytorch(error: Diagnostic, operation: &Operation) -> Diagnostic {
    translate(UNLIKE_PYTORCH, operation.name()).into_iter().fold(error, Diagnostic::help)
}

const IN_BRACKETS: &str = "put the list in brackets, as in `[3, 2]`";

/// The shape of a tensor, or of numbers in brackets.
fn shape_of(value: &Val) -> Option<Vec<Size>> {
    match value {
        Val::Tensor(node) => Some(node.shape().to_vec()),
        Val::Literal(_) => Some(Vec::new()),
        _ => {
            let rows = value.elements()?;
            Some([vec![(rows.len() as i64).into()], shape_of(rows.first()?)?].concat())
        }
    }
}

/// Adds help for operands that would fit if they were arranged otherwise.
pub(super) fn misarranged<'g>(
    error: Diagnostic,
    checker: &Checker<'g>,
    operation: &Operation,
    operands: &[Argument<'g>],
) -> Diagnostic {
    let [first, second, ..] = operands else { return error };
    // No other arrangement of the axes would help.
    if [first, second]
        .iter()
        .any(|operand| operand.value.dtype().is_some_and(|dtype| dtype.is_quantised()))
    {
        return error;
    }
    if let ("zeros" | "ones", Val::Literal(_)) = (operation.name(), &second.value) {
        return error.help(IN_BRACKETS);
    }
    // PyTorch's `gather` and `scatter` take the axis before the ids.
    if let ("gather", [_, _, third])
    | ("scatter", [_, _, third, Argument { value: Val::Tensor(_), .. }]) =
        (operation.name(), operands)
        && shape_of(&second.value).is_some_and(|shape| shape.is_empty())
        && shape_of(&third.value).is_some_and(|shape| !shape.is_empty())
    {
        return unlike_pytorch(error, operation);
    }
    let (Some(a), Some(b)) = (shape_of(&first.value), shape_of(&second.value)) else {
        return error;
    };
    let same = |a, b| checker.is_same_size(a, b);
    let (x, y) = (code(&first.label), code(&second.label));
    match (operation.name(), &a[..], &b[..]) {
        ("matmul", [m, k], [rows, columns])
            if !same(k, rows) && same(k, columns) && same(m, rows) =>
        {
            error.help(format!(
                "write `matmul({x}, transpose({y}))` to pair their rows, or \
                 `matmul(transpose({x}), {y})` to pair their columns"
            ))
        }
        ("matmul", [.., k], [rows, columns]) if !same(k, rows) && same(k, columns) => {
            error.help(format!("`transpose({y})` would fit"))
        }
        ("matmul", [.., k], [.., rows, columns]) if !same(k, rows) && same(k, columns) => {
            error.help(format!("`swap_axes({y}, -1, -2)` would fit"))
        }
        ("matmul", [rows, columns], [k, _] | [k]) if !same(k, columns) && same(k, rows) => {
            error.help(format!("`transpose({x})` would fit"))
        }
        ("conv2d", [_, c, _, last], [_, wanted, _, _])
            if !same(c, wanted) && same(last, wanted) =>
        {
            // TensorFlow's weights may fit by chance, once the image does.
            error.help(format!(
                "images are `[N, C, H, W]`: write `transpose({x}, [0, 3, 1, 2])`, and for weights \
                 that are `[KH, KW, C, O]`, `transpose({y}, [3, 2, 0, 1])`"
            ))
        }
        // A column of labels beside several logits holds class numbers.
        ("cross_entropy", [.., classes], [.., labels])
            if a.len() == b.len()
                && !classes.is(1)
                && !labels.is(1)
                && second.value.dtype().is_some_and(|dtype| !dtype.is_float()) =>
        {
            let (floats, cast) = (first.value.dtype().unwrap_or(DType::F32), operand(y));
            error.help(format!(
                "for one-hot labels along the last axis, write \
                 `cross_entropy({x}, {cast} as {floats})`; where each logit is a yes or no of its \
                 own, `binary_cross_entropy({x}, {y})`"
            ))
        }
        _ => error,
    }
}
