//! The negative log-likelihood, with or without a softmax first.

use crate::error::Result;
use crate::file::DType;
use crate::node::Node;
use crate::operands::{bind, integer};
use crate::value::Value;

pub fn likelihood(n: &mut Node<'_, '_>) -> Result<Vec<Value>> {
    let (mut logs, mut labels) = (n.ranked(0, 2..)?, n.cast(&n.input(1)?, DType::I64)?);
    if n.is("SoftmaxCrossEntropyLoss") {
        logs = super::norm::log_softmax(n, &logs, 1)?;
    }
    let ignored = n.attribute("ignore_index").map(|index| integer(index.int));
    let is_counted = ignored.map(|ignored| bind!(n, "{labels} != {ignored}")).transpose()?;
    let counted = |terms: String| {
        is_counted.as_ref().map_or(terms.clone(), |mask| format!("select({mask}, {terms}, 0)"))
    };
    labels = n.bind(counted(labels.to_string()))?;
    let terms = bind!(n, "-squeeze(take_along_axis({logs}, expand_dims({labels}, 1), 1), 1)")?;
    let weights = n
        .optional(2)
        .map_or(format!("ones_like({terms})"), |table| format!("gather({table}, {labels})"));
    let weights = n.bind(counted(weights))?;
    let losses = n.bind(counted(format!("{terms} * {weights}")))?;
    let loss = match n.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => bind!(n, "sum({losses}) / sum({weights})")?,
        "sum" => bind!(n, "sum({losses})")?,
        _ => losses,
    };
    Ok(vec![loss, logs])
}
