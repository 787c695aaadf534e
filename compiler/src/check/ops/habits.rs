//! What to say of names and layouts that people bring from other libraries.

use super::Operation;
use crate::check::advice::code;
use crate::check::checker::Checker;
use crate::check::value::{Argument, Val};
use crate::diagnostic::Diagnostic;
use crate::parse::ast::{self, Name};

const OPERATIONS: &[(&str, &str)] = &[
    ("pack vstack dstack", "stack([a, b])"),
    ("unpack unbind", "unstack(x)"),
    ("cat concatenate hstack", "concat([a, b], axis)"),
    ("dot mm bmm tensordot", "matmul(a, b)"),
    ("view", "reshape(x, dims)"),
    ("flatten ravel", "reshape(x, [-1])"),
    ("permute permuted_axes", "transpose(x, perm)"),
    ("t", "transpose(x)"),
    ("swapaxes moveaxis", "swap_axes(x, a, b)"),
    ("unsqueeze insert_axis", "expand_dims(x, axis)"),
    ("expand broadcast", "broadcast_to(x, dims)"),
    ("chunk", "split(x, count)"),
    ("flip", "reverse(x, axis)"),
    ("where r#where masked_fill", "select(condition, a, b)"),
    ("clamp clip_by_value", "clip(x, low, high)"),
    ("cast astype to to_dtype float double long", "x as f32"),
    ("arange", "range(start, stop)"),
    ("full", "fill(dims, value)"),
    ("constant tensor array", "[1.0, 2.0]"),
    ("rand uniform", "random_uniform(rng, dims)"),
    ("randn normal", "random_normal(rng, dims)"),
    ("numel", "size(x)"),
    ("ndim dim", "rank(x)"),
    ("ln", "log(x)"),
    ("power powf powi", "pow(a, b)"),
    ("add", "a + b"),
    ("sub subtract", "a - b"),
    ("mul multiply", "a * b"),
    ("div divide", "a / b"),
    ("recip reciprocal", "1.0 / x"),
    ("norm", "sqrt(sum(square(x)))"),
    ("take index_select", "gather(x, ids, axis)"),
    ("embedding", "embedding_lookup(table, ids)"),
    ("detach", "stop_gradient(x)"),
    ("backward gradient", "grad(loss, wrt)"),
    ("inv inverse", "solve(a, eye(n))"),
    ("append", "list.push(x)"),
    ("Axis", "axis = 0"),
    ("Ok clone copy contiguous item to_owned eval", "x"),
    ("unwrap unwrap_or expect", "if let Some(x) = option { x } else { .. }"),
    ("is_none", "!is_some(option)"),
    ("is_empty", "len(list) == 0"),
    ("first", "list[0]"),
    ("last pop", "list[-1]"),
    ("slice narrow strided_slice", "x[.., a..b]"),
    ("roll", "concat([x[-k..], x[..-k]])"),
    ("neg negative", "-x"),
    ("eq equal", "a == b"),
    ("ne not_equal", "a != b"),
    ("lt less", "a < b"),
    ("le less_equal", "a <= b"),
    ("gt greater", "a > b"),
    ("ge greater_equal", "a >= b"),
    ("logical_and", "a & b"),
    ("logical_or", "a | b"),
    ("logical_not", "!x"),
    ("is_inf isinf is_infinite", "abs(x) == f32::INFINITY"),
    ("log2", "log(x) / log(2.0)"),
    ("log10", "log(x) / log(10.0)"),
    ("exp2", "pow(2.0, x)"),
    ("asin arcsin", "atan2(x, sqrt((1.0 - x) * (1.0 + x)))"),
    ("acos arccos", "atan2(sqrt((1.0 - x) * (1.0 + x)), x)"),
    ("atan arctan", "atan2(x, 1.0)"),
    ("sinh", "(expm1(x) - expm1(-x)) / 2.0"),
    ("cosh", "(exp(x) + exp(-x)) / 2.0"),
    ("atanh arctanh", "(log1p(x) - log1p(-x)) / 2.0"),
    ("elu", "select(x > 0.0, x, expm1(minimum(x, 0.0)))"),
    ("relu6", "clip(x, 0.0, 6.0)"),
    ("mse_loss", "mean(square(a - b))"),
    ("outer", "einsum(\"i,j->ij\", a, b)"),
    ("trace", "einsum(\"ii->\", x)"),
    ("diag diagonal", "einsum(\"ii->i\", x)"),
    ("median", "(sort(x)[(len(x) - 1) / 2] + sort(x)[len(x) / 2]) / 2.0"),
];

const PARAMETERS: [(&str, &str); 8] = [
    ("min a_min minval", "low"),
    ("max a_max maxval", "high"),
    ("dim dims axes", "axis"),
    ("keepdim keep_dims", "keepdims"),
    ("shape size", "dims"),
    ("kernel_size ksize", "size"),
    ("is_causal", "causal"),
    ("stddev", "std"),
];

const ELEMENT_TYPES: [(&str, &str); 6] = [
    ("usize isize int long int64", "i64"),
    ("int32", "i32"),
    ("uint8", "u8"),
    ("float16", "f16"),
    ("float float32", "f32"),
    ("double float64", "f64"),
];

fn translate(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(theirs, _)| theirs.split(' ').any(|word| word == name))
        .map(|(_, ours)| *ours)
}

pub(super) fn parameter(name: &str) -> Option<&'static str> {
    translate(&PARAMETERS, name)
}

pub(in crate::check) fn element_type(name: &str) -> Option<&'static str> {
    translate(&ELEMENT_TYPES, name)
}

/// The error for calling `name`, which is neither an operation nor one of `items`.
pub(in crate::check) fn unknown<'a>(
    name: &Name,
    items: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    let error = name.loc.error(format!("there is no operation or graph function `{name}`"));
    let plain = name.text.trim_start_matches("reduce_").trim_end_matches("_axis");
    match (translate(OPERATIONS, &name.text), super::find(plain)) {
        (Some(ours), _) => error.help(format!("write `{ours}`")),
        (_, Some(operation)) => error.help(format!("write `{}`", operation.signature)),
        _ if ["zip", "enumerate", "leaves", "iter", "iter_mut", "into_iter"].contains(&&*name.text) => {
            name.loc.error(format!("`{name}` stands only after `for .. in`"))
        }
        // A name that is spelt alike would be a different function.
        _ if ["cumprod", "cummax", "cummin", "asinh", "acosh", "selu", "conv3d"].contains(&&*name.text) => {
            error.help("write it as a function of this block, from the operations that there are")
        }
        _ => error
            .help("a graph calls only operations, and functions that its block declares or imports with `use`")
            .suggest(&name.text, items.chain(super::all().map(|operation| -> &str { operation.name() }))),
    }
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

const IN_BRACKETS: &str = "put the list in brackets, as in `[3, 2]`";

/// Adds help for operands that would fit if they were arranged otherwise.
pub(super) fn misarranged<'g>(
    error: Diagnostic,
    checker: &Checker<'g>,
    operation: &Operation,
    operands: &[Argument<'g>],
) -> Diagnostic {
    let [first, second, ..] = operands else { return error };
    let (a, b) = match (operation.name(), &first.value, &second.value) {
        ("zeros" | "ones", _, Val::Literal(_)) => return error.help(IN_BRACKETS),
        (_, Val::Tensor(a), Val::Tensor(b)) => (a.shape(), b.shape()),
        _ => return error,
    };
    let same = |a, b| checker.is_same_size(a, b);
    match (operation.name(), &a[..], &b[..]) {
        ("matmul", [.., k], [rows, columns]) if !same(k, rows) && same(k, columns) => {
            error.help(format!("`transpose({})` would fit", code(&second.label)))
        }
        ("matmul", [.., k], [.., rows, columns]) if !same(k, rows) && same(k, columns) => {
            error.help(format!("`swap_axes({}, -1, -2)` would fit", code(&second.label)))
        }
        ("matmul", [rows, columns], [k, _] | [k]) if !same(k, columns) && same(k, rows) => {
            error.help(format!("`transpose({})` would fit", code(&first.label)))
        }
        ("conv2d", [_, c, _, last], [_, wanted, _, _])
            if !same(c, wanted) && same(last, wanted) =>
        {
            let x = code(&first.label);
            error.help(format!("images are `[N, C, H, W]`: write `transpose({x}, [0, 3, 1, 2])`"))
        }
        _ => error,
    }
}
