//! The checker's answers, for tools that write `graph!` source.

use crate::check::{self, Ty, ops};
use crate::ir::DType;
use crate::link::Unit;
use crate::parse::parse;
use proc_macro2::TokenStream;

/// A tensor's type, as source spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InferredType {
    /// Such as `f32`.
    pub element: String,
    /// Each is a number, a formula in the declared sizes, or `?`. Equal formulas have equal text.
    pub sizes: Vec<String>,
}

/// Checks a block that has no imports, and gives the tensors that its last function returns.
///
/// # Errors
/// The message of the block's first mistake.
pub fn infer_results(block: &str) -> Result<Vec<InferredType>, String> {
    let tokens: TokenStream = block.parse().map_err(|error| format!("{error}"))?;
    let checked = check::check(vec![Unit::alone(parse(tokens, None).0)], false);
    let program = &checked.program;
    if let Some(error) = program.errors.borrow().iter().find(|error| !error.is_silent()) {
        return Err(error.text());
    }
    let variant = checked.exported.last().and_then(|export| export.variants.first());
    let (result, _) = variant.and_then(|last| last.instance.result.get()).ok_or("no result")?;
    let parts =
        if let Ty::Tuple(parts) = result { &parts[..] } else { std::slice::from_ref(result) };
    let infer = |ty: &Ty| match ty {
        Ty::Size(_) => Ok((DType::I64, Vec::new())),
        Ty::Tensor { dtype, shape, .. } => {
            Ok((*dtype, shape.iter().map(|size| program.show_size(size)).collect()))
        }
        _ => Err(format!("{} is not a tensor", program.show_type(ty))),
    };
    let spell = |(dtype, sizes): (DType, _)| InferredType { element: dtype.to_string(), sizes };
    parts.iter().map(|ty| infer(ty).map(spell)).collect()
}

/// Whether a variable of this name would be an error, or would hide an operation or a type.
pub fn is_reserved(name: &str) -> bool {
    syn::parse_str::<syn::Ident>(name).is_err()
        || ops::find(name).is_some()
        || DType::named(name).is_some()
}
