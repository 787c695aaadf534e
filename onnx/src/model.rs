//! A whole model: its inputs, its graph and its outputs.

use crate::builder::Builder;
use crate::error::{Fault, RANK_DEPENDS, Result, quoted, refusal, require};
use crate::file::{DType, proto};
use crate::graph::Walker;
use crate::scalar::Scalar;
use crate::source::code::{joined, list, tuple};
use crate::source::items::{Interface, assemble};
use crate::source::names::snake_case;
use crate::value::Value;
use crate::{Import, Imported};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// How many names are tried alone, to find the one that does not fit.
const MOST_SUSPECTS: usize = 6;

/// A declared size promises that any size will do. Exporters also name dimensions that must equal a
/// number or one another, and those become `?`, which is checked at run time.
pub fn translate(model: &proto::Model, import: &Import) -> Result<Imported> {
    let settings = &import.sizes;
    let mut inputs = Inputs { settings, ..Inputs::default() };
    let misfit = match attempt(model, import, &mut inputs) {
        Err(misfit @ Fault::Misfit(_)) if !inputs.by_name.is_empty() => misfit,
        outcome => return outcome,
    };
    let names = Vec::from_iter(inputs.by_name.into_keys());
    let mut suspects = names.chunks(1).take(MOST_SUSPECTS).chain([&names[..]]);
    let without = |undeclared| {
        attempt(model, import, &mut Inputs { settings, undeclared, ..Inputs::default() }).ok()
    };
    suspects.find_map(without).ok_or(misfit)
}

fn attempt(model: &proto::Model, import: &Import, inputs: &mut Inputs<'_>) -> Result<Imported> {
    let graph = model.graph.as_ref().ok_or_else(|| {
        refusal!("it has no graph, so it is empty, cut short, or not an ONNX model")
    })?;
    require!(!graph.outputs.is_empty(), "it has no outputs");
    let mut walker =
        Walker::new(model, import.path.parent().unwrap_or(Path::new("")), import.precision)?;
    // Old files list their weights among the inputs.
    let initialized: HashSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
    let mut arguments = Vec::new();
    for input in graph.inputs.iter().filter(|input| !initialized.contains(&input.name)) {
        let declared = inputs.declare(&mut walker.builder, input);
        let refused = |cause| walker.record("An input".into(), quoted(&input.name), cause);
        arguments.push((&*input.name, declared.map_err(refused).ok()));
    }
    let settable = joined(inputs.dimensions.iter().map(|name| quoted(name)));
    if let Some((name, _)) = inputs
        .settings
        .iter()
        .find(|(name, _)| !inputs.places.contains(name) && !inputs.dimensions.contains(name))
    {
        let others = if settable.is_empty() {
            "all are fixed".into()
        } else {
            format!("those that can be set are: {settable}")
        };
        return Err(refusal!("its inputs have no dimension {}; {others}", quoted(name)));
    }

    let outputs = walker.graph(graph, arguments);
    walker.require_no_refusals().map_err(|refused| match refused.to_string() {
        text if text.contains(RANK_DEPENDS) && !settable.is_empty() => {
            refusal!("{text}\nhelp: fix a size with `--size NAME=NUMBER`, where the name is one of {settable}")
        }
        _ => refused,
    })?;
    let mut results = Vec::new();
    for (value, output) in outputs?.iter().zip(&graph.outputs) {
        let code = output.tensor().map_or(0, |ty| ty.element);
        let declared = if code == 0 { value.declared() } else { DType::from_onnx(code.into())? };
        let (name, dtype) = (quoted(&output.name), value.dtype);
        require!(declared.computed() == dtype, "{name} is declared as {declared}, but is {dtype}");
        results.push(if declared == dtype {
            value.to_string()
        } else {
            format!("{value} as {declared}")
        });
    }
    let (sizes, parameters) = (inputs.sizes.clone(), inputs.parameters.clone());
    assemble(walker.builder, &Interface { sizes, parameters, results: tuple(&results) })
}

#[derive(Default)]
struct Inputs<'a> {
    settings: &'a [(String, String)],
    /// The names by which a setting can fix a dimension.
    dimensions: Vec<String>,
    /// Each of those as `INPUT:AXIS`.
    places: Vec<String>,
    undeclared: &'a [String],
    by_name: BTreeMap<String, Scalar>,
    sizes: Vec<String>,
    parameters: Vec<String>,
}

impl Inputs<'_> {
    fn declare(&mut self, builder: &mut Builder, input: &proto::ValueInfo) -> Result<Value> {
        let ty = input.tensor().ok_or_else(|| refusal!("it is not a tensor"))?;
        let dtype = DType::from_onnx(ty.element.into())?;
        let dimensions =
            &ty.shape.as_ref().ok_or_else(|| refusal!("its rank is not given"))?.dimensions;
        require!(dimensions.len() <= 8, "a tensor has at most 8 axes");
        let name = builder.names.fresh(&snake_case(&input.name, "input"));
        let (mut written, mut shape) = (Vec::new(), Vec::new());
        for (axis, dimension) in dimensions.iter().enumerate() {
            written.push(self.size(builder, dimension, format!("{}:{axis}", input.name))?);
            shape.push(builder.size_of(&name, axis, written[axis].clone()));
        }
        self.parameters.push(format!("{name}: {dtype}{}", list(written)));
        let value = builder.declare(&name, dtype, shape.into());
        match dtype.is_half() {
            true => {
                Ok(Value { half: Some(dtype), ..builder.bind(&name, format!("{name} as f32"))? })
            }
            false => Ok(value),
        }
    }

    /// A dimension as the signature spells it. `place` stands for its name if it has none.
    fn size(
        &mut self,
        builder: &mut Builder,
        dimension: &proto::Dimension,
        place: String,
    ) -> Result<String> {
        if let Some(size @ 0..) = dimension.size {
            return Ok(size.to_string());
        }
        // Some exporters call every unknown dimension `?`, `-1` or `None`.
        let is_named = dimension.name.contains(char::is_alphabetic) && dimension.name != "None";
        let own = if is_named { dimension.name.clone() } else { place.clone() };
        let setting = |key: &String| {
            self.settings.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
        };
        let setting = setting(&place).or(setting(&own));
        self.places.push(place);
        if !self.dimensions.contains(&own) {
            self.dimensions.push(own.clone());
        }
        let name =
            setting.or(is_named.then_some(&own)).filter(|name| !self.undeclared.contains(name));
        let Some(name) = name else { return Ok("?".into()) };
        if setting.is_some() && !name.starts_with(char::is_alphabetic) {
            let size = name
                .parse::<u32>()
                .map_err(|_| refusal!("{} is neither a size nor a name", quoted(name)));
            return Ok(size?.to_string());
        }
        let size = self.by_name.entry(name.clone()).or_insert_with(|| {
            let declared = builder.names.fresh_size(name);
            self.sizes.push(declared.to_string());
            builder.declare_size(declared)
        });
        Ok(size.to_string())
    }
}
