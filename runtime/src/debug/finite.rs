//! The check that `#[find_nan]` puts after each operation.

use crate::Element;
use crate::engine::{Array, DType, Error, ErrorKind, Result, Site, vectorized};

/// The worst that an array holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worst {
    Finite,
    Infinity,
    Nan,
}

/// Fails if `result` has a NaN and no operand has, or has an infinity and all operands are finite.
// Inline, so that only a program that looks for NaNs compiles it.
#[inline]
pub fn require_finite(
    result: &Array<'_>,
    operands: &[&Array<'_>],
    is_backward: bool,
    site: &Site,
) -> Result<()> {
    let made = worst(result, site)?;
    if made == Worst::Finite {
        return Ok(());
    }
    for operand in operands {
        if worst(operand, site)? >= made {
            return Ok(());
        }
    }
    let subject = if is_backward { "the gradient of " } else { "" };
    let what = if made == Worst::Nan { "a NaN" } else { "an infinity" };
    let message = format!("{subject}`{}` makes {what}", site.operation);
    Err(Error::new(ErrorKind::Value, message).called_at(site))
}

#[inline]
fn worst(array: &Array<'_>, site: &Site) -> Result<Worst> {
    let array = &array.row_major(site)?;
    Ok(match array.dtype() {
        DType::F32 => worst_of(array, f32::is_finite, f32::is_nan),
        DType::F64 => worst_of(array, f64::is_finite, f64::is_nan),
        #[cfg(feature = "half")]
        DType::F16 => worst_of(array, half::f16::is_finite, half::f16::is_nan),
        #[cfg(feature = "half")]
        DType::BF16 => worst_of(array, half::bf16::is_finite, half::bf16::is_nan),
        _ => Worst::Finite,
    })
}

fn worst_of<T: Element>(
    array: &Array<'_>,
    is_finite: impl Fn(T) -> bool,
    is_nan: impl Fn(T) -> bool,
) -> Worst {
    let elements = array.as_slice::<T>().expect("the array is row-major");
    // Without an early exit the loop vectorises.
    if vectorized(
        #[inline(always)]
        |_| elements.iter().fold(true, |all, &x| all & is_finite(x)),
    ) {
        Worst::Finite
    } else if elements.iter().any(|&x| is_nan(x)) {
        Worst::Nan
    } else {
        Worst::Infinity
    }
}
