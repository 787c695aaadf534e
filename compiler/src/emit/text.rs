//! Numbers, sizes and types as Rust source. In it, `rt` is the runtime's engine.

use crate::ir::{DType, Number, Storage, Type, View, ViewAxis};
use crate::size::{Factor, Size, Term};
use std::fmt::Display;

/// Each item followed by a comma, which also makes a tuple of one.
pub(super) fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item},")).collect()
}

pub(super) fn element(dtype: DType) -> String {
    if dtype.is_half() || dtype.is_quantised() {
        format!("rt::{dtype}")
    } else {
        format!("::core::primitive::{dtype}")
    }
}

pub(super) fn dtype(dtype: DType) -> String {
    format!("rt::DType::{dtype:?}")
}

pub(super) fn rust_type(ty: &Type) -> String {
    let element = || element(ty.dtype().expect("a tensor"));
    match Storage::of(ty) {
        Storage::Scalar => element(),
        Storage::Small(len) => format!("[{}; {len}]", element()),
        Storage::Array => "rt::Array<'a>".into(),
        Storage::List => "rt::List<'a>".into(),
        Storage::Generator => "&mut rt::Generator<'_>".into(),
    }
}

pub(super) fn literal(number: Number, dtype: DType) -> String {
    let value = number.as_f64();
    match number {
        _ if dtype.is_half() => {
            format!("rt::{dtype}::from_f64_const({})", literal(Number::float(value), DType::F64))
        }
        Number::Bool(flag) => flag.to_string(),
        Number::Integer(integer) => format!("({integer}{dtype})"),
        _ if value.is_nan() => format!("{dtype}::NAN"),
        _ if value.is_infinite() => {
            format!("{dtype}::{}INFINITY", if value < 0.0 { "NEG_" } else { "" })
        }
        _ if dtype == DType::F32 => format!("({:?}f32)", value as f32),
        _ => format!("({value:?}f64)"),
    }
}

/// An `i64`, which is `OVERFLOW` if any step overflows.
pub(super) fn size(size: &Size) -> String {
    polynomial(size, "rt::size::", |number| {
        i64::try_from(number).map_or("rt::size::OVERFLOW".into(), |number| format!("{number}i64"))
    })
}

/// A size that is known to fit an `i64`, as a checked index does. Wrapping arithmetic then gives it
/// exactly, and is quicker.
pub(super) fn index(size: &Size) -> String {
    polynomial(size, "i64::wrapping_", |number| format!("{}i64", number as i64))
}

/// `prefix` completes the names of the functions `add` and `mul`.
fn polynomial(size: &Size, prefix: &str, number: fn(i128) -> String) -> String {
    let call = |function: &'static str| {
        move |a: String, b: String| format!("{prefix}{function}({a}, {b})")
    };
    let term = |Term { factors, coefficient }: &Term| {
        let factors = factors.iter().map(|factor| match factor {
            Factor::Symbol(symbol) => format!("s{}", symbol.id),
            Factor::Quotient(a, b) => {
                format!("rt::size::div({}, {})", self::size(a), self::size(b))
            }
            Factor::Product(a, b) => {
                call("mul")(polynomial(a, prefix, number), polynomial(b, prefix, number))
            }
        });
        factors
            .chain((*coefficient != 1).then(|| number(*coefficient)))
            .reduce(call("mul"))
            .unwrap_or("1i64".into())
    };
    size.terms().iter().map(term).reduce(call("add")).unwrap_or("0i64".into())
}

pub(super) fn shape(shape: &[Size]) -> String {
    format!("&[{}]", joined(shape.iter().map(size)))
}

/// A static shape as `usize`s.
pub(super) fn numbers(shape: &[Size]) -> String {
    format!("&[{}]", joined(shape.iter().filter_map(Size::constant)))
}

/// The two arguments that describe a view.
pub(super) fn view(view: &View) -> String {
    let starts = view.starts.iter().map(|(axis, start)| format!("({axis}, {})", size(start)));
    let axes = view.axes.iter().map(|axis| match axis {
        ViewAxis::Whole(source) => format!("rt::Axis::Whole({source})"),
        ViewAxis::Walk { source, size: len, step } => {
            format!("rt::Axis::Walk({source}, {}, {})", size(len), size(step))
        }
        ViewAxis::Repeat(count) => format!("rt::Axis::Repeat({})", size(count)),
    });
    format!("&[{}], &[{}]", joined(starts), joined(axes))
}

/// An array that borrows a value held in a variable.
pub(super) fn borrowed_array(name: &str, ty: &Type) -> String {
    match Storage::of(ty) {
        Storage::Scalar => format!("rt::Array::scalar(&{name})"),
        Storage::Small(_) => format!("rt::Array::from_slice(&{name}, {})", numbers(ty.shape())),
        _ => name.into(),
    }
}

/// The value of type `ty` that an array holds.
pub(super) fn from_array(array: &str, ty: &Type) -> String {
    match (Storage::of(ty), ty.dtype().map(element)) {
        (Storage::Scalar, Some(element)) => format!("{array}.item::<{element}>()"),
        (Storage::Small(len), Some(element)) => {
            format!("rt::small::load::<{element}, {len}>(&{array})")
        }
        _ => array.into(),
    }
}
