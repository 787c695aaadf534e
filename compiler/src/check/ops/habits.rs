//! What to say of names that people bring from other libraries.

use crate::diagnostic::Diagnostic;
use crate::parse::ast::Name;

const OPERATIONS: [(&str, &str); 37] = [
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
    ("clone copy contiguous item to_owned unwrap eval", "x"),
];

const PARAMETERS: [(&str, &str); 6] = [
    ("dim dims axes", "axis"),
    ("keepdim keep_dims", "keepdims"),
    ("shape size", "dims"),
    ("kernel_size ksize", "size"),
    ("is_causal", "causal"),
    ("stddev", "std"),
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

/// The error for calling `name`, which is neither an operation nor one of `items`.
pub(in crate::check) fn unknown<'a>(
    name: &Name,
    items: impl Iterator<Item = &'a str>,
) -> Diagnostic {
    let error = name.loc.error(format!("there is no operation or graph function `{name}`"));
    let plain = name.text.trim_start_matches("reduce_").trim_end_matches("_axis");
    match (translate(&OPERATIONS, &name.text), super::find(plain)) {
        (Some(ours), _) => error.help(format!("write `{ours}`")),
        (_, Some(operation)) => error.help(format!("write `{}`", operation.signature)),
        _ if ["zip", "enumerate", "leaves"].contains(&&*name.text) => {
            name.loc.error(format!("`{name}` stands only after `for .. in`"))
        }
        _ => error
            .help("a graph calls only operations, and functions that its block declares or imports with `use`")
            .suggest(&name.text, items.chain(super::all().map(|operation| -> &str { operation.name() }))),
    }
}
